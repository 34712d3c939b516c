/* memcmp, on which every dict lookup and sort of strings rests, strlen, and the searches for one
 * character. zig's take a byte or a word at a time. */
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <wasm_simd128.h>
#include <wchar.h>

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

static uint32_t matching_bytes(const unsigned char *bytes, v128_t wanted) {
    return wasm_i8x16_bitmask(wasm_i8x16_eq(wasm_v128_load(bytes), wanted));
}

/* A loop's turn costs more than a comparison does, so long stretches are passed over in strides. */
enum { STRIDE = 8 * sizeof(v128_t) };

static inline __attribute__((always_inline)) bool stride_has(const void *start, v128_t wanted,
                                                             bool is_wide) {
    v128_t any = wasm_i8x16_splat(0);
#pragma unroll
    for (size_t at = 0; at < STRIDE; at += sizeof any) {
        v128_t some = wasm_v128_load((const char *)start + at);
        any =
            wasm_v128_or(any, is_wide ? wasm_i32x4_eq(some, wanted) : wasm_i8x16_eq(some, wanted));
    }
    return wasm_v128_any_true(any);
}

/* `length` may overstate the object if the byte is in it, as strnlen's does. So no load passes the
 * end of a page. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
__attribute__((no_builtin)) void *memchr(const void *start, int byte, size_t length) {
    const unsigned char *at = start;
    v128_t wanted = wasm_i8x16_splat((int8_t)byte);
    while (length > 0) {
        size_t step = has_vector_at(at) ? sizeof(v128_t) : 1;
        uint32_t found = step > 1 ? matching_bytes(at, wanted) : *at == (unsigned char)byte;
        if (found)
            return (size_t)__builtin_ctz(found) < length ? (void *)(at + __builtin_ctz(found))
                                                         : NULL;
        if (length <= step)
            break;
        at += step;
        length -= step;
        /* Most searches end soon, so strides begin only at their own boundaries. */
        for (; length >= STRIDE && (uintptr_t)at % STRIDE < sizeof(v128_t) &&
               (uintptr_t)at % WASM_PAGE <= WASM_PAGE - STRIDE && !stride_has(at, wanted, false);
             length -= STRIDE)
            at += STRIDE;
    }
    return NULL;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
__attribute__((no_builtin)) void *memrchr(const void *start, int byte, size_t length) {
    const unsigned char *bytes = start;
    v128_t wanted = wasm_i8x16_splat((int8_t)byte);
    while (length >= STRIDE && !stride_has(bytes + length - STRIDE, wanted, false))
        length -= STRIDE;
    while (length >= sizeof(v128_t)) {
        length -= sizeof(v128_t);
        uint32_t found = matching_bytes(bytes + length, wanted);
        if (found)
            return (void *)(bytes + length + 31 - __builtin_clz(found));
    }
    while (length-- > 0)
        if (bytes[length] == (unsigned char)byte)
            return (void *)(bytes + length);
    return NULL;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
__attribute__((no_builtin)) wchar_t *wmemchr(const wchar_t *at, wchar_t letter, size_t length) {
    enum { LETTERS = STRIDE / sizeof(wchar_t) };
    for (; length >= LETTERS && !stride_has(at, wasm_i32x4_splat(letter), true); length -= LETTERS)
        at += LETTERS;
    for (; length > 0; at++, length--)
        if (*at == letter)
            return (wchar_t *)at;
    return NULL;
}
