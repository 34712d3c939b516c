/* SHA-256's compression function (FIPS 180-4), with x86's instructions for it where they exist. */
#include <sha2.h>

#include "base/hash.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>
#include <stdatomic.h>

static const uint32_t round_constants[64] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};

static bool has_instructions(void) {
    static atomic_int known; /* asking is slow in a virtual machine */
    if (!known) {
        unsigned a = 0, b = 0, c = 0, d = 0;
        bool has = __get_cpuid(1, &a, &b, &c, &d) && c & bit_SSE4_1 &&
                   __get_cpuid_count(7, 0, &a, &b, &c, &d) && b & bit_SHA;
        known = has ? 1 : -1;
    }
    return known > 0;
}

static __m128i load(const void *from) {
    return _mm_loadu_si128(from);
}

/* The instructions hold the words A to H as ABEF and CDGH, with A and C in the highest lanes. */
__attribute__((target("sha,sse4.1"))) static void
compress_by_instructions(uint32_t *state, const uint8_t *blocks, size_t count) {
    enum { REVERSED = 0x1b, UPPER_HALF = 0x0e };
    const __m128i big_endian = _mm_set_epi8(12, 13, 14, 15, 8, 9, 10, 11, 4, 5, 6, 7, 0, 1, 2, 3);
    __m128i abcd = _mm_shuffle_epi32(load(state), REVERSED);
    __m128i efgh = _mm_shuffle_epi32(load(state + 4), REVERSED);
    __m128i abef = _mm_unpackhi_epi64(efgh, abcd), cdgh = _mm_unpacklo_epi64(efgh, abcd);
    for (; count > 0; count--, blocks += SHA256_BLOCK_LENGTH) {
        __m128i abef_before = abef, cdgh_before = cdgh;
        /* The next sixteen words of the schedule. */
        __m128i first = _mm_shuffle_epi8(load(blocks), big_endian);
        __m128i second = _mm_shuffle_epi8(load(blocks + 16), big_endian);
        __m128i third = _mm_shuffle_epi8(load(blocks + 32), big_endian);
        __m128i fourth = _mm_shuffle_epi8(load(blocks + 48), big_endian);
#pragma GCC unroll 16
        for (size_t round = 0; round < 64; round += 4) {
            __m128i added = _mm_add_epi32(first, load(round_constants + round));
            cdgh = _mm_sha256rnds2_epu32(cdgh, abef, added);
            abef = _mm_sha256rnds2_epu32(abef, cdgh, _mm_shuffle_epi32(added, UPPER_HALF));
            __m128i partial = _mm_add_epi32(_mm_sha256msg1_epu32(first, second),
                                            _mm_alignr_epi8(fourth, third, 4));
            first = second;
            second = third;
            third = fourth;
            fourth = _mm_sha256msg2_epu32(partial, fourth);
        }
        abef = _mm_add_epi32(abef, abef_before);
        cdgh = _mm_add_epi32(cdgh, cdgh_before);
    }
    _mm_storeu_si128((void *)state, _mm_shuffle_epi32(_mm_unpackhi_epi64(cdgh, abef), REVERSED));
    _mm_storeu_si128((void *)(state + 4),
                     _mm_shuffle_epi32(_mm_unpacklo_epi64(cdgh, abef), REVERSED));
}
#endif

void ortet__sha256_blocks(uint32_t state[8], const uint8_t *blocks, size_t count) {
#ifdef __x86_64__
    if (has_instructions()) {
        compress_by_instructions(state, blocks, count);
        return;
    }
#endif
    for (size_t i = 0; i < count; i++)
        SHA256Transform(state, blocks + i * SHA256_BLOCK_LENGTH);
}
