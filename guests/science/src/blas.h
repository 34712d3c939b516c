/* The CBLAS routines that fortran_blas.cpp shares with numpy. Increments must be positive. */
#ifndef ORTET_BLAS_H
#define ORTET_BLAS_H

#include <complex>

namespace ortet {

using Complex64 = std::complex<float>;
using Complex128 = std::complex<double>;

enum Order { ROW_MAJOR = 101, COLUMN_MAJOR };
enum Transpose { NO_TRANSPOSE = 111, TRANSPOSE, CONJUGATE_TRANSPOSE };

extern "C" {
double cblas_ddot(int n, const double *x, int incx, const double *y, int incy);
void cblas_dgemv(Order order, Transpose transpose, int m, int n, double alpha, const double *a,
                 int lda, const double *x, int incx, double beta, double *y, int incy);
void cblas_dgemm(Order order, Transpose ta, Transpose tb, int m, int n, int k, double alpha,
                 const double *a, int lda, const double *b, int ldb, double beta, double *c,
                 int ldc);
void cblas_zgemm(Order order, Transpose ta, Transpose tb, int m, int n, int k,
                 const Complex128 *alpha, const Complex128 *a, int lda, const Complex128 *b,
                 int ldb, const Complex128 *beta, Complex128 *c, int ldc);
}

} // namespace ortet

#endif
