/* The types and the run-time library that f2c's output expects, as far as LAPACK uses them. */
#ifndef ORTET_F2C_H
#define ORTET_F2C_H

#include <math.h>
#include <string.h>

typedef int integer, logical, ftnlen;
typedef float real, E_f;
typedef double doublereal;
typedef char *address;
typedef struct {
    float r, i;
} complex;
typedef struct {
    double r, i;
} doublecomplex;
typedef logical (*L_fp)();

#define VOID void
#define TRUE_ 1
#define FALSE_ 0

#define abs(x) _Generic((x), int: __builtin_abs, float: fabsf, double: fabs)(x)
#define min(a, b) ((a) <= (b) ? (a) : (b))
#define max(a, b) ((a) >= (b) ? (a) : (b))
#define dabs abs
#define dmin min
#define dmax max

/* x to the power n, by squaring. */
#define POWER(x, n)                                           \
    for (unsigned left = __builtin_abs(n); left; left /= 2) { \
        if (left & 1)                                         \
            product = product * x;                            \
        x = x * x;                                            \
    }

static inline integer pow_ii(integer *base, integer *n) {
    unsigned x = *base, product = 1;
    POWER(x, *n)
    return *n < 0 && __builtin_abs(*base) != 1 ? 0 : (integer)product;
}

static inline double pow_dd(double *x, double *y) {
    return pow(*x, *y);
}

static inline integer i_dnnt(double *x) {
    return (integer)round(*x);
}

static inline integer i_nint(float *x) {
    return (integer)roundf(*x);
}

static inline integer i_len(char *text, ftnlen length) {
    return length;
}

/* R and C are the letters of the real and the complex type, T and Z the types, and F ends the
 * names of libm's functions. */
#define FUNCTIONS(R, C, T, Z, F, MAXLOC)                              \
    static inline double pow_##R##i(T *x, integer *n) {               \
        return pow(*x, *n);                                           \
    }                                                                 \
    static inline double R##_sign(T *size, T *sign) {                 \
        return copysign(*size, *sign);                                \
    }                                                                 \
    static inline double R##_lg10(T *x) {                             \
        return log10(*x);                                             \
    }                                                                 \
    static inline double R##_imag(Z *z) {                             \
        return z->i;                                                  \
    }                                                                 \
    static inline void R##_cnjg(Z *out, Z *z) {                       \
        *out = (Z){z->r, -z->i};                                      \
    }                                                                 \
    static inline double C##_abs(Z *z) {                              \
        return hypot##F(z->r, z->i);                                  \
    }                                                                 \
    static inline _Complex T C##_value(const Z *z) {                  \
        return __builtin_complex(z->r, z->i);                         \
    }                                                                 \
    static inline void C##_store(Z *out, _Complex T value) {          \
        *out = (Z){__real__ value, __imag__ value};                   \
    }                                                                 \
    static inline void C##_div(Z *out, Z *a, Z *b) {                  \
        int is_wide = abs(b->r) >= abs(b->i); /* Smith's method */    \
        T ratio = is_wide ? b->i / b->r : b->r / b->i;                \
        T size = is_wide ? b->r + b->i * ratio : b->i + b->r * ratio; \
        T r = is_wide ? a->r + a->i * ratio : a->r * ratio + a->i;    \
        T i = is_wide ? a->i - a->r * ratio : a->i * ratio - a->r;    \
        *out = (Z){r / size, i / size};                               \
    }                                                                 \
    static inline void C##_sqrt(Z *out, Z *z) {                       \
        C##_store(out, __builtin_csqrt##F(C##_value(z)));             \
    }                                                                 \
    static inline void C##_exp(Z *out, Z *z) {                        \
        C##_store(out, __builtin_cexp##F(C##_value(z)));              \
    }                                                                 \
    static inline void pow_##C##i(Z *out, Z *z, integer *n) {         \
        _Complex T x = C##_value(z), product = 1;                     \
        POWER(x, *n)                                                  \
        C##_store(out, *n < 0 ? 1 / product : product);               \
    }                                                                 \
    static inline integer MAXLOC(T *x, integer *count) {              \
        integer best = 0;                                             \
        for (integer at = 1; at < *count; at++)                       \
            if (x[at] > x[best] || (isnan(x[best]) && !isnan(x[at]))) \
                best = at;                                            \
        return best + 1;                                              \
    }

FUNCTIONS(r, c, float, complex, f, inner_ismaxl)
FUNCTIONS(d, z, double, doublecomplex, , inner_idmaxl)

static inline integer inner_iceil(double *x) {
    return (integer)ceil(*x);
}

static inline integer inner_iexpon(double *x) {
    int exponent;
    (void)frexp(*x, &exponent);
    return exponent;
}

/* Fortran's strings are padded with blanks. */
static inline int s_copy(char *to, char *from, ftnlen room, ftnlen length) {
    length = min(length, room);
    memmove(to, from, length);
    memset(to + length, ' ', room - length);
    return 0;
}

static inline integer s_cmp(char *a, char *b, ftnlen a_length, ftnlen b_length) {
    for (ftnlen at = 0; at < max(a_length, b_length); at++) {
        int difference = (at < a_length ? a[at] : ' ') - (at < b_length ? b[at] : ' ');
        if (difference)
            return difference;
    }
    return 0;
}

static inline int s_cat(char *to, char **parts, integer *lengths, integer *count, ftnlen room) {
    for (integer at = 0; at < *count; at++) {
        ftnlen length = min(lengths[at], room);
        s_copy(to, parts[at], room, length);
        to += length;
        room -= length;
    }
    return 0;
}

static inline logical inner_lsame(char *a, char *b, ftnlen a_length, ftnlen b_length) {
    return (*a | 0x20) == (*b | 0x20);
}

#endif
