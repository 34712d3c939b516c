/* The matrix products that numpy's LAPACK does not use, and so fortran_blas.cpp lacks. */
#include "blas.h"

using namespace ortet;

namespace {

Transpose to_transpose(const char *option) {
    char letter = static_cast<char>(*option | 0x20);
    return letter == 'n' ? NO_TRANSPOSE : letter == 't' ? TRANSPOSE : CONJUGATE_TRANSPOSE;
}

} // namespace

extern "C" {

void cblas_sgemm(Order order, Transpose ta, Transpose tb, int m, int n, int k, float alpha,
                 const float *a, int lda, const float *b, int ldb, float beta, float *c, int ldc);
void cblas_cgemm(Order order, Transpose ta, Transpose tb, int m, int n, int k,
                 const Complex64 *alpha, const Complex64 *a, int lda, const Complex64 *b, int ldb,
                 const Complex64 *beta, Complex64 *c, int ldc);

int sgemm_(char *ta, char *tb, int *m, int *n, int *k, float *alpha, float *a, int *lda, float *b,
           int *ldb, float *beta, float *c, int *ldc) {
    cblas_sgemm(COLUMN_MAJOR, to_transpose(ta), to_transpose(tb), *m, *n, *k, *alpha, a, *lda, b,
                *ldb, *beta, c, *ldc);
    return 0;
}

int cgemm_(char *ta, char *tb, int *m, int *n, int *k, Complex64 *alpha, Complex64 *a, int *lda,
           Complex64 *b, int *ldb, Complex64 *beta, Complex64 *c, int *ldc) {
    cblas_cgemm(COLUMN_MAJOR, to_transpose(ta), to_transpose(tb), *m, *n, *k, alpha, a, *lda, b,
                *ldb, beta, c, *ldc);
    return 0;
}
}
