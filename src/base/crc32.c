/* zlib's CRC-32, with x86's carry-less multiplication where it exists. */
#include <zlib.h>

#include "base/hash.h"

#ifdef __x86_64__
#include <immintrin.h>

enum { LANES = 4, STRIDE = LANES * sizeof(__m128i) };

/* Each stride is folded into the next, until one is left that has the same remainder as all. */
__attribute__((target("pclmul"))) static uint32_t sum_strides(uint32_t sum, const char *data,
                                                              size_t count) {
    /* x^(512-32) and x^(512+32) modulo the polynomial, reflected and shifted by one. */
    const __m128i powers = _mm_set_epi64x(0x1c6e41596, 0x154442bd4);
    const __m128i *next = (const void *)data;
    __m128i lanes[LANES];
    for (size_t i = 0; i < LANES; i++)
        lanes[i] = _mm_loadu_si128(next++);
    lanes[0] ^= _mm_cvtsi32_si128((int)~sum);
    while (--count) {
#pragma GCC unroll 4
        for (size_t i = 0; i < LANES; i++)
            lanes[i] = _mm_clmulepi64_si128(lanes[i], powers, 0x00) ^
                       _mm_clmulepi64_si128(lanes[i], powers, 0x11) ^ _mm_loadu_si128(next++);
    }
    return (uint32_t)crc32_z(UINT32_MAX, (const Bytef *)lanes, sizeof lanes);
}
#endif

uint32_t ortet__crc32(uint32_t sum, ortet_span data) {
#ifdef __x86_64__
    size_t count = data.length / STRIDE;
    if (count > 1 && __builtin_cpu_supports("pclmul")) {
        sum = sum_strides(sum, data.data, count);
        data = (ortet_span){data.data + count * STRIDE, data.length % STRIDE};
    }
#endif
    return data.length ? (uint32_t)crc32_z(sum, (const Bytef *)data.data, data.length) : sum;
}
