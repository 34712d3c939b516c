/* memcmp, on which every dict lookup and sort of strings rests, and strlen. zig's take a byte at a
 * time. */
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <wasm_simd128.h>

enum { WASM_PAGE = 65536 };

/* Memory ends at the end of a page, so a load that stays within one cannot trap. */
static bool has_vector_at(const unsigned char *bytes) {
    return (uintptr_t)bytes % WASM_PAGE <= WASM_PAGE - sizeof(v128_t);
}

static uint32_t differing_bytes(const unsigned char *a, const unsigned char *b) {
    return wasm_i8x16_bitmask(wasm_i8x16_ne(wasm_v128_load(a), wasm_v128_load(b)));
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
__attribute__((no_builtin)) int memcmp(const void *left, const void *right, size_t length) {
    const unsigned char *a = left, *b = right;
    for (; length >= sizeof(v128_t); length -= sizeof(v128_t)) {
        uint32_t differing = differing_bytes(a, b);
        if (differing)
            return a[__builtin_ctz(differing)] - b[__builtin_ctz(differing)];
        a += sizeof(v128_t);
        b += sizeof(v128_t);
    }
    if (length && has_vector_at(a) && has_vector_at(b)) {
        size_t first = __builtin_ctz(differing_bytes(a, b) | 1u << length);
        return first < length ? a[first] - b[first] : 0;
    }
    for (size_t i = 0; i < length; i++)
        if (a[i] != b[i])
            return a[i] - b[i];
    return 0;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
__attribute__((no_builtin)) size_t strlen(const char *text) {
    /* An aligned load stays within a page. */
    uintptr_t skipped = (uintptr_t)text % sizeof(v128_t), at = (uintptr_t)text - skipped;
    for (uint32_t wanted = UINT32_MAX << skipped;; wanted = UINT32_MAX, at += sizeof(v128_t)) {
        v128_t some = wasm_v128_load((const void *)at);
        uint32_t ends = wasm_i8x16_bitmask(wasm_i8x16_eq(some, wasm_i8x16_splat(0))) & wanted;
        if (ends)
            return at + __builtin_ctz(ends) - (uintptr_t)text;
    }
}
