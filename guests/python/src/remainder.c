/* fmod, for `%` on floats. zig's finds one bit at a time, and this finds eleven or more. */
#include <math.h>
#include <stdint.h>
#include <string.h>

enum { FRACTION_BITS = 52, EXPONENT_MASK = 0x7ff, LEAST_EXPONENT = -1074 };

/* A finite number's size is `digits` times two to the `exponent`. */
typedef struct binary {
    uint64_t digits;
    int exponent;
} binary;

static binary binary_of(double number) {
    uint64_t bits, one = UINT64_C(1) << FRACTION_BITS;
    memcpy(&bits, &number, sizeof bits);
    int field = (int)(bits >> FRACTION_BITS & EXPONENT_MASK);
    return field ? (binary){bits % one + one, LEAST_EXPONENT + field - 1}
                 : (binary){bits % one, LEAST_EXPONENT};
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
double fmod(double x, double y) {
    if (!isfinite(x) || isnan(y) || y == 0)
        return NAN;
    if (fabs(x) < fabs(y))
        return x;
    binary a = binary_of(x), b = binary_of(y);
    unsigned gap = a.exponent - b.exponent, zeros = __builtin_ctzll(b.digits);
    unsigned dropped = zeros < gap ? zeros : gap;
    uint64_t divisor = b.digits >> dropped, rest = a.digits % divisor;
    gap -= dropped;
    for (unsigned step = __builtin_clzll(divisor); gap > 0; gap -= step) {
        step = gap < step ? gap : step;
        rest = (rest << step) % divisor;
    }
    return copysign(scalbn((double)rest, b.exponent + (int)dropped), x);
}
