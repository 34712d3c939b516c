/* The routines of BLAS and LAPACK that f2c cannot read: norms, plane rotations, the constants of
 * the arithmetic, and the report of a bad argument. See lapack.py for the two names of each. */
#include <cmath>
#include <complex>
#include <cstdio>
#include <cstring>
#include <limits>

namespace {

template <class T> using Limits = std::numeric_limits<T>;
template <class T> using Complex = std::complex<T>;

template <class T> bool has_safe_root(T sum) {
    return sum > Limits<T>::min() / Limits<T>::epsilon() && sum < Limits<T>::max();
}

/* A sum of squares, as scale * scale * sum. */
template <class T> struct Squares {
    T scale, sum;

    T root() const {
        return scale * std::sqrt(sum);
    }
};

/* An element is PARTS numbers. `earlier` counts as one more. */
template <int PARTS, class T> Squares<T> squares(int n, const T *x, int step, T earlier) {
    x -= step < 0 && n > 0 ? (n - 1) * step * PARTS : 0;
    auto each = [&](auto use) {
        use(earlier);
        for (int i = 0; i < n; i++)
            for (int part = 0; part < PARTS; part++)
                use(x[i * step * PARTS + part]);
    };
    double sum = 0;
    each([&](double value) { sum += value * value; });
    if (has_safe_root(static_cast<T>(sum)) || std::isnan(sum))
        return {1, static_cast<T>(sum)};
    T largest = 0;
    each([&](T value) { largest = std::fmax(largest, std::fabs(value)); });
    if (largest == 0 || std::isinf(largest))
        return {1, largest};
    sum = 0;
    each([&](T value) { sum += (value / largest) * (value / largest); });
    return {largest, static_cast<T>(sum)};
}

template <int PARTS, class T> void add_squares(int n, const T *x, int step, T *scale, T *sum) {
    if (std::isnan(*scale) || std::isnan(*sum))
        return;
    if (*sum == 0 || *scale == 0)
        *scale = 1, *sum = 0;
    if (n <= 0)
        return;
    Squares<T> all = squares<PARTS>(n, x, step, Squares<T>{*scale, *sum}.root());
    *scale = all.scale;
    *sum = all.sum;
}

template <class T> T length(T a, T b) {
    T sum = a * a + b * b;
    return has_safe_root(sum) ? std::sqrt(sum) : std::hypot(a, b);
}

/* The rotation that takes (f, g) to (r, 0), with c >= 0. */
template <class T> void rotation(T f, T g, T *c, T *s, T *r) {
    T size = g == 0 ? std::fabs(f) : length(f, g);
    *r = f == 0 && g != 0 ? size : std::copysign(size, f);
    *c = g == 0 ? 1 : std::fabs(f) / size;
    *s = g == 0 ? 0 : g / *r;
}

template <class T> T magnitude(Complex<T> z) {
    return length(z.real(), z.imag());
}

template <class T> void rotation(Complex<T> f, Complex<T> g, T *c, Complex<T> *s, Complex<T> *r) {
    if (g == T{0}) {
        *c = 1, *s = 0, *r = f;
        return;
    }
    T first = magnitude(f), size = length(first, magnitude(g));
    Complex<T> phase = first == 0 ? 1 : f / first;
    *c = first / size;
    *s = phase * (std::conj(g) / size);
    *r = phase * size;
}

/* The BLAS gives r the sign of the larger number, and leaves in b what recovers c and s. */
template <class T> void blas_rotation(T *a, T *b, T *c, T *s) {
    bool is_first_larger = std::fabs(*a) > std::fabs(*b);
    if (*b == 0) {
        *c = 1, *s = 0;
        return;
    }
    T r = std::copysign(length(*a, *b), is_first_larger ? *a : *b);
    *c = *a / r;
    *s = *b / r;
    *a = r;
    *b = is_first_larger ? *s : *c == 0 ? 1 : 1 / *c;
}

template <class T> T machine(char which) {
    const char letters[] = "esbpnrmulo";
    const T values[] = {Limits<T>::epsilon() / 2, Limits<T>::min(),  Limits<T>::radix,
                        Limits<T>::epsilon(),     Limits<T>::digits, 1,
                        Limits<T>::min_exponent,  Limits<T>::min(),  Limits<T>::max_exponent,
                        Limits<T>::max()};
    for (int at = 0; letters[at]; at++)
        if (letters[at] == (which | 0x20))
            return values[at];
    return 0;
}

} // namespace

#define EXPORT __attribute__((visibility("default")))

#define FUNCTION(T, name, parameters, value) \
    T inner_##name parameters {              \
        return value;                        \
    }                                        \
    EXPORT T name##_ parameters {            \
        return value;                        \
    }

#define SUBROUTINE(name, parameters, work) \
    int inner_##name parameters {          \
        return work, 0;                    \
    }                                      \
    EXPORT void name##_ parameters {       \
        work;                              \
    }

#define ROUTINES(T, R, C)                                                                         \
    FUNCTION(T, R##nrm2, (int *n, T *x, int *step), squares<1>(*n, x, *step, T{}).root())         \
    FUNCTION(T, R##C##nrm2, (int *n, T *x, int *step), squares<2>(*n, x, *step, T{}).root())      \
    SUBROUTINE(R##lassq, (int *n, T *x, int *step, T *scale, T *sum),                             \
               add_squares<1>(*n, x, *step, scale, sum))                                          \
    SUBROUTINE(C##lassq, (int *n, T *x, int *step, T *scale, T *sum),                             \
               add_squares<2>(*n, x, *step, scale, sum))                                          \
    SUBROUTINE(R##lartg, (T * f, T * g, T * c, T * s, T * r), rotation(*f, *g, c, s, r))          \
    SUBROUTINE(C##lartg, (Complex<T> * f, Complex<T> * g, T * c, Complex<T> * s, Complex<T> * r), \
               rotation(*f, *g, c, s, r))                                                         \
    SUBROUTINE(R##rotg, (T * a, T * b, T * c, T * s), blas_rotation(a, b, c, s))                  \
    SUBROUTINE(C##rotg, (Complex<T> * a, Complex<T> * b, T * c, Complex<T> * s),                  \
               rotation(*a, *b, c, s, a))                                                         \
    T inner_##R##lamch(char *which, int) {                                                        \
        return machine<T>(*which);                                                                \
    }                                                                                             \
    EXPORT T R##lamch_(char *which) {                                                             \
        return machine<T>(*which);                                                                \
    }                                                                                             \
    FUNCTION(T, R##lamc3, (T * a, T * b), *a + *b)

extern "C" {

ROUTINES(float, s, c)
ROUTINES(double, d, z)

EXPORT int lsame_(char *a, char *b) {
    return (*a | 0x20) == (*b | 0x20);
}

/* As OpenBLAS does, this returns, and the caller reports the argument in INFO. */
int inner_xerbla(char *routine, int *argument, int length) {
    std::printf(" ** On entry to %.*s parameter number %2d had an illegal value\n", length, routine,
                *argument);
    return std::fflush(stdout);
}

EXPORT void xerbla_(char *routine, int *argument) {
    inner_xerbla(routine, argument, static_cast<int>(strnlen(routine, 6)));
}
}
