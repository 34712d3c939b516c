/* Puts numpy's bundled LAPACK on the kernels of blas.cpp. The reference routines that these
 * replace are renamed, and still serve the cases that are small or odd. */
#include "blas.h"

extern "C" {
int reference_dtrsm(char *side, char *triangle, char *transpose, char *diagonal, int *m, int *n,
                    double *alpha, double *a, int *lda, double *b, int *ldb);
int reference_dgemv(char *transpose, int *m, int *n, double *alpha, double *a, int *lda, double *x,
                    int *incx, double *beta, double *y, int *incy);
double reference_ddot(int *n, double *x, int *incx, double *y, int *incy);
}

namespace {

using namespace ortet;

bool is(const char *option, char letter) {
    return (*option | 0x20) == letter;
}

Transpose to_transpose(const char *option) {
    return is(option, 'n') ? NO_TRANSPOSE : is(option, 't') ? TRANSPOSE : CONJUGATE_TRANSPOSE;
}

} // namespace

extern "C" {

int dgemm_(char *ta, char *tb, int *m, int *n, int *k, double *alpha, double *a, int *lda,
           double *b, int *ldb, double *beta, double *c, int *ldc) {
    cblas_dgemm(COLUMN_MAJOR, to_transpose(ta), to_transpose(tb), *m, *n, *k, *alpha, a, *lda, b,
                *ldb, *beta, c, *ldc);
    return 0;
}

int zgemm_(char *ta, char *tb, int *m, int *n, int *k, Complex128 *alpha, Complex128 *a, int *lda,
           Complex128 *b, int *ldb, Complex128 *beta, Complex128 *c, int *ldc) {
    cblas_zgemm(COLUMN_MAJOR, to_transpose(ta), to_transpose(tb), *m, *n, *k, alpha, a, *lda, b,
                *ldb, beta, c, *ldc);
    return 0;
}

int dgemv_(char *transpose, int *m, int *n, double *alpha, double *a, int *lda, double *x,
           int *incx, double *beta, double *y, int *incy) {
    if (*m <= 0 || *n <= 0 || *incx <= 0 || *incy <= 0)
        return reference_dgemv(transpose, m, n, alpha, a, lda, x, incx, beta, y, incy);
    cblas_dgemv(COLUMN_MAJOR, to_transpose(transpose), *m, *n, *alpha, a, *lda, x, *incx, *beta, y,
                *incy);
    return 0;
}

double ddot_(int *n, double *x, int *incx, double *y, int *incy) {
    if (*incx <= 0 || *incy <= 0)
        return reference_ddot(n, x, incx, y, incy);
    return cblas_ddot(*n, x, *incx, y, *incy);
}

/* Halves the triangle until it is small, which leaves nearly all of the work to dgemm. */
int dtrsm_(char *side, char *triangle, char *transpose, char *diagonal, int *m, int *n,
           double *alpha, double *a, int *lda, double *b, int *ldb) {
    bool left = is(side, 'l'), lower = is(triangle, 'l');
    int order = left ? *m : *n, others = left ? *n : *m;
    if (order <= 8 || others < 4 || *alpha != 1)
        return reference_dtrsm(side, triangle, transpose, diagonal, m, n, alpha, a, lda, b, ldb);

    struct Half {
        int size;
        double *a, *b;
    };
    int split = (order / 2 + 3) & ~3;
    Half leading{split, a, b};
    Half trailing{order - split, a + split * (*lda + 1), b + (left ? split : split * *ldb)};
    double *corner = lower ? a + split : a + split * *lda;
    bool forward = (lower == is(transpose, 'n')) == left;
    Half first = forward ? leading : trailing, second = forward ? trailing : leading;

    auto solve = [&](Half half) {
        dtrsm_(side, triangle, transpose, diagonal, left ? &half.size : m, left ? n : &half.size,
               alpha, half.a, lda, half.b, ldb);
    };
    solve(first);
    if (left)
        cblas_dgemm(COLUMN_MAJOR, to_transpose(transpose), NO_TRANSPOSE, second.size, others,
                    first.size, -1, corner, *lda, first.b, *ldb, 1, second.b, *ldb);
    else
        cblas_dgemm(COLUMN_MAJOR, NO_TRANSPOSE, to_transpose(transpose), others, second.size,
                    first.size, -1, first.b, *ldb, corner, *lda, 1, second.b, *ldb);
    solve(second);
    return 0;
}
}
