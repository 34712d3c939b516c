/* Quick ways for plain numbers. musl's strtod works in long double, which is software here, and its
 * fmod goes bit by bit. */
#include <math.h>
#include <stdint.h>
#include <stdlib.h>

double __exact_strtod(const char *restrict text, char **restrict end);
double __general_fmod(double x, double y);

enum { EXACT_DIGITS = 15 };

/* Up to 15 digits and their power of ten are both exact, so one division rounds correctly. */
double strtod(const char *restrict text, char **restrict end) {
    static const double powers[EXACT_DIGITS + 1] = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                                    1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
    const char *at = text + (*text == '-'), *point = NULL;
    uint64_t value = 0;
    int digits = 0;
    for (;; at++) {
        if (*at >= '0' && *at <= '9' && digits++ < EXACT_DIGITS)
            value = value * 10 + (uint64_t)(*at - '0');
        else if (*at == '.' && !point)
            point = at + 1;
        else
            break;
    }
    if (digits == 0 || digits > EXACT_DIGITS || (*at | ' ') == 'e' || (*at | ' ') == 'x')
        return __exact_strtod(text, end);
    if (end)
        *end = (char *)at;
    double size = (double)(int64_t)value / powers[point ? at - point : 0];
    return *text == '-' ? -size : size;
}

double fmod(double x, double y) {
    const double exact = 0x1p53;
    if (x > 0 && x < exact && y > 0 && y < exact && x == __builtin_trunc(x) &&
        y == __builtin_trunc(y))
        return (double)((int64_t)x % (int64_t)y);
    return __general_fmod(x, y);
}
