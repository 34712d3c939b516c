/* memcmp, on which every dict lookup and sort of strings rests. zig's takes a byte at a time. */
#include <stdint.h>
#include <string.h>
#include <wasm_simd128.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
__attribute__((no_builtin)) int memcmp(const void *left, const void *right, size_t length) {
    const unsigned char *a = left, *b = right;
    for (; length >= sizeof(v128_t); length -= sizeof(v128_t)) {
        uint32_t differing =
            wasm_i8x16_bitmask(wasm_i8x16_ne(wasm_v128_load(a), wasm_v128_load(b)));
        if (differing)
            return a[__builtin_ctz(differing)] - b[__builtin_ctz(differing)];
        a += sizeof(v128_t);
        b += sizeof(v128_t);
    }
    for (size_t i = 0; i < length; i++)
        if (a[i] != b[i])
            return a[i] - b[i];
    return 0;
}
