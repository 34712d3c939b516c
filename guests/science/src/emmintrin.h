/* The part of SSE2 that pandas' CSV tokenizer is written in, on WebAssembly's SIMD. */
#ifndef ORTET_EMMINTRIN_H
#define ORTET_EMMINTRIN_H

#include <wasm_simd128.h>

#define __m128i v128_t
#define _mm_cmpeq_epi8 wasm_i8x16_eq
#define _mm_loadu_si128 wasm_v128_load
#define _mm_movemask_epi8 (int)wasm_i8x16_bitmask
#define _mm_or_si128 wasm_v128_or
#define _mm_set1_epi8 wasm_i8x16_splat
#define _mm_setzero_si128() wasm_i8x16_splat(0)

#endif
