/* The CBLAS routines that numpy calls for dot and matmul, on a packed 128-bit matrix product.
 *
 * There is no fused multiply-add, so every host computes the same bits. */
#include "blas.h"

#include <algorithm>
#include <cstring>

namespace ortet {
namespace {

/* A complex number fills a "vector" by itself. */
template <class T> struct VectorOf {
    using type = T;
};
template <> struct VectorOf<float> {
    typedef float type __attribute__((vector_size(16)));
};
template <> struct VectorOf<double> {
    typedef double type __attribute__((vector_size(16)));
};
template <class T> using Vector = typename VectorOf<T>::type;
template <class T> constexpr int lanes = sizeof(Vector<T>) / sizeof(T);

template <class T> Vector<T> load(const T *from) {
    Vector<T> vector;
    std::memcpy(static_cast<void *>(&vector), from, sizeof vector);
    return vector;
}

template <class T> void store(T *to, Vector<T> vector) {
    std::memcpy(static_cast<void *>(to), &vector, sizeof vector);
}

template <class Out, class T> Out spread(T value) {
    if constexpr (sizeof(Out) == sizeof(T))
        return value;
    else
        return value - Out{}; /* unlike adding zero, this keeps the sign of a zero */
}

template <class T> T conjugate_if(bool, T x) {
    return x;
}

template <class T> std::complex<T> conjugate_if(bool wanted, std::complex<T> x) {
    return wanted ? std::conj(x) : x;
}

template <class T> struct Matrix {
    const T *values;
    int row_step, column_step;
    bool conjugate;

    Matrix(Order order, Transpose transpose, const T *values, int leading)
        : values(values), row_step(leading), column_step(1),
          conjugate(transpose == CONJUGATE_TRANSPOSE) {
        if ((order == ROW_MAJOR) != (transpose == NO_TRANSPOSE))
            std::swap(row_step, column_step);
    }
    Matrix transposed() const {
        Matrix result = *this;
        std::swap(result.row_step, result.column_step);
        return result;
    }
    Matrix from(int row, int column) const {
        Matrix result = *this;
        result.values += row * row_step + column * column_step;
        return result;
    }
    T at(int row, int column) const {
        return conjugate_if(conjugate, values[row * row_step + column * column_step]);
    }
};

/* As BLAS has it, a factor of zero also clears NaN. */
template <class T> void scale(int n, T factor, T *y, int step) {
    if (factor == T(0) && step == 1)
        std::memset(static_cast<void *>(y), 0, n * sizeof *y);
    else if (factor != T(1))
        for (int i = 0; i < n; i++)
            y[i * step] = factor == T(0) ? T(0) : factor * y[i * step];
}

template <class T> T dot(int n, const T *x, int incx, const T *y, int incy, bool conjugate) {
    constexpr int L = lanes<T>;
    T sum{};
    int i = 0;
    if constexpr (L > 1) {
        Vector<T> sums[4] = {};
        for (; incx == 1 && incy == 1 && i + 4 * L <= n; i += 4 * L)
            for (int j = 0; j < 4; j++)
                sums[j] += load(x + i + j * L) * load(y + i + j * L);
        Vector<T> all = (sums[0] + sums[1]) + (sums[2] + sums[3]);
        for (int lane = 0; lane < L; lane++)
            sum += all[lane];
    }
    for (; i < n; i++)
        sum += conjugate_if(conjugate, x[i * incx]) * y[i * incy];
    return sum;
}

template <class T> void axpy(int n, T a, const T *x, int incx, T *y, int incy, bool conjugate) {
    constexpr int L = lanes<T>;
    int i = 0;
    if constexpr (L > 1)
        for (; incx == 1 && incy == 1 && i + 4 * L <= n; i += 4 * L)
            for (int j = i; j < i + 4 * L; j += L)
                store(y + j, load(y + j) + a * load(x + j));
    for (; i < n; i++)
        y[i * incy] += a * conjugate_if(conjugate, x[i * incx]);
}

template <class T>
void gemv(int m, int n, T alpha, Matrix<T> a, const T *x, int incx, T beta, T *y, int incy) {
    scale(m, beta, y, incy);
    if (a.column_step == 1)
        for (int i = 0; i < m; i++)
            y[i * incy] += alpha * dot(n, a.from(i, 0).values, 1, x, incx, a.conjugate);
    else
        for (int j = 0; j < n; j++)
            axpy(m, alpha * x[j * incx], a.from(0, j).values, 1, y, incy, a.conjugate);
}

/* C += alpha * A * B, with C row-major.
 *
 * A tile of C stays in registers while DEPTH columns of A meet DEPTH rows of B. Both are first
 * copied into strips in the order in which the tile reads them: A's strip stays in the first-level
 * cache, and B's strips in the second. */
template <class T> class Product {
    static constexpr int L = lanes<T>;
    static constexpr int ROWS = L > 1 ? 4 : 2, VECTORS = 2, COLUMNS = VECTORS * L;
    static constexpr int DEPTH = 256, STRIPS = 32, UNROLLED = L > 1 ? 16 : 2;

    /* Width rows of `from`, column by column. Rows past `rows` are zero. A's values each fill a
     * vector, as spreading one in the inner loop would take the multipliers' time. */
    template <int Width, class Out> static void pack(Out *to, Matrix<T> from, int rows, int depth) {
        if (rows >= Width) {
            for (int k = 0; k < depth; k++, to += Width)
#pragma unroll
                for (int row = 0; row < Width; row++)
                    to[row] = spread<Out>(from.at(row, k));
            return;
        }
        std::memset(static_cast<void *>(to), 0, depth * Width * sizeof *to);
        for (int row = 0; row < rows; row++)
            for (int k = 0; k < depth; k++)
                to[k * Width + row] = spread<Out>(from.at(row, k));
    }

    /* The host's timeout check at the head of a loop sends the sums through memory, hence the
     * unrolling. The exit after each turn keeps its compiler from putting off all the arithmetic.
     */
    __attribute__((noinline)) static void add_tile(const Vector<T> *a, const T *b, int depth,
                                                   T alpha, T *c, int ldc) {
        Vector<T> sums[ROWS][VECTORS] = {};
        const Vector<T> *end = a + depth * ROWS;
#pragma nounroll
        while (true) {
#pragma unroll
            for (int turn = 0; turn < UNROLLED; turn++) {
#pragma unroll
                for (int row = 0; row < ROWS; row++)
#pragma unroll
                    for (int v = 0; v < VECTORS; v++)
                        sums[row][v] += a[row] * load(b + v * L);
                a += ROWS;
                b += COLUMNS;
                if (a == end)
                    goto done;
            }
        }
    done:
#pragma unroll
        for (int row = 0; row < ROWS; row++, c += ldc)
#pragma unroll
            for (int v = 0; v < VECTORS; v++)
                store(c + v * L, load(c + v * L) + alpha * sums[row][v]);
    }

    static void add_partial_tile(const Vector<T> *a, const T *b, int depth, T alpha, T *c, int ldc,
                                 int rows, int columns) {
        T tile[ROWS][COLUMNS] = {};
        add_tile(a, b, depth, alpha, tile[0], COLUMNS);
        for (int row = 0; row < std::min(rows, ROWS); row++)
            for (int column = 0; column < std::min(columns, COLUMNS); column++)
                c[row * ldc + column] += tile[row][column];
    }

    static void add_panel(int m, int n, int depth, T alpha, Matrix<T> a, Matrix<T> b, T *c,
                          int ldc) {
        struct alignas(64) Strips {
            char a[sizeof(Vector<T>) * ROWS * DEPTH], b[sizeof(T) * STRIPS * COLUMNS * DEPTH];
        } memory;
        auto *strip_a = reinterpret_cast<Vector<T> *>(memory.a);
        T *strips_b = reinterpret_cast<T *>(memory.b);
        for (int j = 0; j < n; j += COLUMNS)
            pack<COLUMNS>(strips_b + j * depth, b.from(0, j).transposed(), n - j, depth);
        for (int i = 0; i < m; i += ROWS) {
            pack<ROWS>(strip_a, a.from(i, 0), m - i, depth);
            for (int j = 0; j < n; j += COLUMNS) {
                T *tile = c + i * ldc + j;
                if (i + ROWS <= m && j + COLUMNS <= n)
                    add_tile(strip_a, strips_b + j * depth, depth, alpha, tile, ldc);
                else
                    add_partial_tile(strip_a, strips_b + j * depth, depth, alpha, tile, ldc, m - i,
                                     n - j);
            }
        }
    }

  public:
    static void add(int m, int n, int k, T alpha, Matrix<T> a, Matrix<T> b, T *c, int ldc) {
        for (int j = 0; j < n; j += STRIPS * COLUMNS)
            for (int p = 0; p < k; p += DEPTH)
                add_panel(m, std::min(STRIPS * COLUMNS, n - j), std::min(DEPTH, k - p), alpha,
                          a.from(0, p), b.from(p, j), c + j, ldc);
    }
};

template <class T>
void gemm(Order order, int m, int n, int k, T alpha, Matrix<T> a, Matrix<T> b, T beta, T *c,
          int ldc) {
    if (order == COLUMN_MAJOR)
        return gemm(ROW_MAJOR, n, m, k, alpha, b.transposed(), a.transposed(), beta, c, ldc);
    for (int i = 0; i < m; i++)
        scale(n, beta, c + i * ldc, 1);
    Product<T>::add(m, n, k, alpha, a, b, c, ldc);
}

/* Real scalars arrive by value and complex ones by address. */
template <class T> T value_of(T scalar) {
    return scalar;
}

template <class T> T value_of(const T *scalar) {
    return *scalar;
}

} // namespace

/* syrk fills the whole square: numpy passes a beta of 0, and mirrors one triangle afterwards. */
#define ROUTINES(prefix, T, Scalar)                                                                \
    void cblas_##prefix##axpy(int n, Scalar a, const T *x, int incx, T *y, int incy) {             \
        axpy(n, value_of(a), x, incx, y, incy, false);                                             \
    }                                                                                              \
    void cblas_##prefix##gemv(Order order, Transpose t, int m, int n, Scalar alpha, const T *a,    \
                              int lda, const T *x, int incx, Scalar beta, T *y, int incy) {        \
        if (t != NO_TRANSPOSE)                                                                     \
            std::swap(m, n);                                                                       \
        gemv(m, n, value_of(alpha), Matrix<T>(order, t, a, lda), x, incx, value_of(beta), y,       \
             incy);                                                                                \
    }                                                                                              \
    void cblas_##prefix##gemm(Order order, Transpose ta, Transpose tb, int m, int n, int k,        \
                              Scalar alpha, const T *a, int lda, const T *b, int ldb, Scalar beta, \
                              T *c, int ldc) {                                                     \
        gemm(order, m, n, k, value_of(alpha), Matrix<T>(order, ta, a, lda),                        \
             Matrix<T>(order, tb, b, ldb), value_of(beta), c, ldc);                                \
    }                                                                                              \
    void cblas_##prefix##syrk(Order order, int, Transpose t, int n, int k, Scalar alpha,           \
                              const T *a, int lda, Scalar beta, T *c, int ldc) {                   \
        Matrix<T> left(order, t, a, lda);                                                          \
        gemm(order, n, n, k, value_of(alpha), left, left.transposed(), value_of(beta), c, ldc);    \
    }

#define REAL_ROUTINES(prefix, T)                                               \
    ROUTINES(prefix, T, T)                                                     \
    T cblas_##prefix##dot(int n, const T *x, int incx, const T *y, int incy) { \
        return dot(n, x, incx, y, incy, false);                                \
    }

#define COMPLEX_ROUTINES(prefix, T)                                                            \
    ROUTINES(prefix, T, const T *)                                                             \
    void cblas_##prefix##dotu_sub(int n, const T *x, int incx, const T *y, int incy, T *out) { \
        *out = dot(n, x, incx, y, incy, false);                                                \
    }                                                                                          \
    void cblas_##prefix##dotc_sub(int n, const T *x, int incx, const T *y, int incy, T *out) { \
        *out = dot(n, x, incx, y, incy, true);                                                 \
    }

extern "C" {
REAL_ROUTINES(s, float)
REAL_ROUTINES(d, double)
COMPLEX_ROUTINES(c, Complex64)
COMPLEX_ROUTINES(z, Complex128)
}

} // namespace ortet
