/* Arithmetic that may give a NaN, as the very instructions that Cranelift chooses.
 *
 * WebAssembly leaves a NaN's sign and payload open, and so does C: a compiler may swap operands,
 * move a negation or fold 0/0 to another NaN than the processor's. A guest can read those bits. */

#define UNARY(type, instruction, a)              \
    ({                                           \
        type r;                                  \
        __asm__(instruction : "=x"(r) : "x"(a)); \
        r;                                       \
    })
#define BINARY(type, name, a, b)                                    \
    ({                                                              \
        type r;                                                     \
        __asm__("v" name " %2, %1, %0" : "=x"(r) : "x"(a), "x"(b)); \
        r;                                                          \
    })

#define FLOAT_F(name, a, b) a = BINARY(f32, #name "ss", a, b)
#define FLOAT_D(name, a, b) a = BINARY(f64, #name "sd", a, b)

#define wasm_sqrtf(a) UNARY(f32, "vsqrtss %1, %1, %0", a)
#define wasm_sqrt(a) UNARY(f64, "vsqrtsd %1, %1, %0", a)
#define wasm_nearbyintf(a) UNARY(f32, "vroundss $0, %1, %1, %0", a)
#define wasm_nearbyint(a) UNARY(f64, "vroundsd $0, %1, %1, %0", a)
#define wasm_floorf(a) UNARY(f32, "vroundss $1, %1, %1, %0", a)
#define wasm_floor(a) UNARY(f64, "vroundsd $1, %1, %1, %0", a)
#define wasm_ceilf(a) UNARY(f32, "vroundss $2, %1, %1, %0", a)
#define wasm_ceil(a) UNARY(f64, "vroundsd $2, %1, %1, %0", a)
#define wasm_truncf(a) UNARY(f32, "vroundss $3, %1, %1, %0", a)
#define wasm_trunc(a) UNARY(f64, "vroundsd $3, %1, %1, %0", a)
#define demote(a) UNARY(f32, "vcvtsd2ss %1, %1, %0", a)
#define promote(a) UNARY(f64, "vcvtss2sd %1, %1, %0", a)

/* These only move bits. */
#define wasm_fabsf __builtin_fabsf
#define wasm_fabs __builtin_fabs
#define copysignf __builtin_copysignf
#define copysign __builtin_copysign

#define DEFINE_EXTREME(name, type, size, pick, merge) \
    INLINE type name(type a, type b) {                \
        if (UNLIKELY(__builtin_isunordered(a, b)))    \
            return BINARY(type, "adds" size, b, a);   \
        if (UNLIKELY(a == b)) /* as 0 and -0 are */   \
            return BINARY(type, merge size, a, b);    \
        return BINARY(type, pick size, a, b);         \
    }
DEFINE_EXTREME(FMIN_f, f32, "s", "mins", "orp")
DEFINE_EXTREME(FMAX_f, f32, "s", "maxs", "andp")
DEFINE_EXTREME(FMIN_d, f64, "d", "mins", "orp")
DEFINE_EXTREME(FMAX_d, f64, "d", "maxs", "andp")

/* ---- Vectors. */

#define VECTOR(name, a, b) BINARY(v128, name, a, b)
#define simde_wasm_f32x4_add(a, b) VECTOR("addps", a, b)
#define simde_wasm_f64x2_add(a, b) VECTOR("addpd", a, b)
#define simde_wasm_f32x4_sub(a, b) VECTOR("subps", a, b)
#define simde_wasm_f64x2_sub(a, b) VECTOR("subpd", a, b)
#define simde_wasm_f32x4_mul(a, b) VECTOR("mulps", a, b)
#define simde_wasm_f64x2_mul(a, b) VECTOR("mulpd", a, b)
#define simde_wasm_f32x4_div(a, b) VECTOR("divps", a, b)
#define simde_wasm_f64x2_div(a, b) VECTOR("divpd", a, b)
#define simde_wasm_f32x4_pmin(a, b) VECTOR("minps", b, a)
#define simde_wasm_f64x2_pmin(a, b) VECTOR("minpd", b, a)
#define simde_wasm_f32x4_pmax(a, b) VECTOR("maxps", b, a)
#define simde_wasm_f64x2_pmax(a, b) VECTOR("maxpd", b, a)
#define simde_wasm_f32x4_sqrt(a) UNARY(v128, "vsqrtps %1, %0", a)
#define simde_wasm_f64x2_sqrt(a) UNARY(v128, "vsqrtpd %1, %0", a)
#define simde_wasm_f32x4_nearest(a) UNARY(v128, "vroundps $0, %1, %0", a)
#define simde_wasm_f64x2_nearest(a) UNARY(v128, "vroundpd $0, %1, %0", a)
#define simde_wasm_f32x4_floor(a) UNARY(v128, "vroundps $1, %1, %0", a)
#define simde_wasm_f64x2_floor(a) UNARY(v128, "vroundpd $1, %1, %0", a)
#define simde_wasm_f32x4_ceil(a) UNARY(v128, "vroundps $2, %1, %0", a)
#define simde_wasm_f64x2_ceil(a) UNARY(v128, "vroundpd $2, %1, %0", a)
#define simde_wasm_f32x4_trunc(a) UNARY(v128, "vroundps $3, %1, %0", a)
#define simde_wasm_f64x2_trunc(a) UNARY(v128, "vroundpd $3, %1, %0", a)
#define simde_wasm_f32x4_demote_f64x2_zero(a) UNARY(v128, "vcvtpd2ps %1, %0", a)
#define simde_wasm_f64x2_promote_low_f32x4(a) UNARY(v128, "vcvtps2pd %1, %0", a)

/* The processor's minimum gives its second operand for a NaN or two zeros, so both orders are
 * merged. Then a NaN loses its payload, which `shift` covers. */
#define DEFINE_VECTOR_EXTREMES(shape, size, shift)                             \
    INLINE v128 shape##_min(v128 a, v128 b) {                                  \
        v128 one = VECTOR("minp" size, a, b), two = VECTOR("minp" size, b, a); \
        v128 both = one | two, is_nan = VECTOR("cmpunordp" size, both, two);   \
        return (both | is_nan) & ~(shift);                                     \
    }                                                                          \
    INLINE v128 shape##_max(v128 a, v128 b) {                                  \
        v128 one = VECTOR("maxp" size, a, b), two = VECTOR("maxp" size, b, a); \
        v128 unlike = one ^ two, both = one | unlike;                          \
        v128 is_nan = VECTOR("cmpunordp" size, both, both);                    \
        return VECTOR("subp" size, both, unlike) & ~(shift);                   \
    }
DEFINE_VECTOR_EXTREMES(f32x4, "s", simde_wasm_u32x4_shr(is_nan, 10))
DEFINE_VECTOR_EXTREMES(f64x2, "d", simde_wasm_u64x2_shr(is_nan, 13))
#define simde_wasm_f32x4_min f32x4_min
#define simde_wasm_f32x4_max f32x4_max
#define simde_wasm_f64x2_min f64x2_min
#define simde_wasm_f64x2_max f64x2_max

/* SIMDe's gives 2^31 for every number from there up to 2^32. */
#define SATURATE_LANE(a, lane) I32_TRUNC_SAT_U_F32(simde_wasm_f32x4_extract_lane(a, lane))
#define simde_wasm_u32x4_trunc_sat_f32x4(a)                                              \
    simde_wasm_u32x4_make(SATURATE_LANE(a, 0), SATURATE_LANE(a, 1), SATURATE_LANE(a, 2), \
                          SATURATE_LANE(a, 3))
