#ifndef ORTET_SIMD_LOOPS_H
#define ORTET_SIMD_LOOPS_H

#include <cstddef>

namespace ortet {

enum Outcome {
    DECLINED, /* it does not cover this layout, and has done nothing */
    DONE,
    DONE_FINITE, /* and no result is an infinity or a NaN */
};

/* An inner loop as numpy calls it. Its results are bit for bit those of numpy's own loop, NaN
 * payloads aside. */
using Kernel = Outcome (*)(char **args, std::ptrdiff_t count, const std::ptrdiff_t *steps);

/* For a ufunc whose inputs all have one type, given by its character. Null if there is none. */
Kernel find_kernel(const char *ufunc, char type);

/* Whether a contiguous run of floats holds no infinity and no NaN. */
bool all_finite(const float *values, std::ptrdiff_t count);
bool all_finite(const double *values, std::ptrdiff_t count);

} // namespace ortet

#endif
