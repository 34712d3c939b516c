/* Searching strings, sixteen bytes at a time. */
#include <wasm_simd128.h>

/* Skips whole blocks that lack `c`, which leaves QuickJS's own loop at most one to search. */
static int skip_to_character(JSString *text, int c, int from) {
    int shift = text->is_wide_char, stride = 16 >> shift;
    const uint8_t *bytes = str8(text);
    v128_t wanted = shift ? wasm_u16x8_splat(c) : wasm_u8x16_splat(c);
    for (; from + stride <= (int)text->len; from += stride) {
        v128_t block = wasm_v128_load(bytes + (from << shift));
        uint32_t found =
            wasm_i8x16_bitmask(shift ? wasm_i16x8_eq(block, wanted) : wasm_i8x16_eq(block, wanted));
        if (found)
            return from + (ctz32(found) >> shift);
    }
    return from;
}

/* Skips whole blocks of ASCII. */
static int skip_ascii(const uint8_t *bytes, int length) {
    int at = 0;
    while (at + 16 <= length && !wasm_i8x16_bitmask(wasm_v128_load(bytes + at)))
        at += 16;
    return at;
}
