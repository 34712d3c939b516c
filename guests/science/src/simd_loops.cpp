/* 128-bit inner loops for the commonest ufuncs. numpy's own SIMD has no WebAssembly back end.
 *
 * The host checks for a timeout at the head of every loop, so each turn does many vectors. */
#include "simd_loops.h"

#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <wasm_simd128.h>

/* The constants of the C library's exp. Each row of the table is a correction and a power of 2. */
extern "C" const struct {
    double steps_in_one, rounder, minus_step[2], terms[4], for_exp2[6];
    std::uint64_t table[128][2];
} __exp_data; /* NOLINT(bugprone-reserved-identifier) */

namespace ortet {
namespace {

using Size = std::ptrdiff_t;

template <class T> struct VectorOf {
    typedef T type __attribute__((vector_size(16)));
};
template <class T> using Vector = typename VectorOf<T>::type;
template <class T> constexpr Size size = sizeof(T);
template <class T> constexpr Size lanes = 16 / size<T>;

template <class T> Vector<T> load(const T *from) {
    Vector<T> vector;
    std::memcpy(&vector, from, sizeof vector);
    return vector;
}

template <class T, class V> void store(T *to, V vector) {
    std::memcpy(to, &vector, sizeof vector);
}

/* An operand is a contiguous array, or one value for every element. */
template <class T> struct Array {
    const T *values;
    explicit Array(const char *data) : values(reinterpret_cast<const T *>(data)) {}
    Vector<T> vector(Size at) const {
        return load(values + at);
    }
    T scalar(Size at) const {
        return values[at];
    }
    void advance(Size count) {
        values += count;
    }
};

template <class T> struct Constant {
    Vector<T> repeated;
    explicit Constant(const char *data) {
        for (Size lane = 0; lane < lanes<T>; lane++)
            repeated[lane] = *reinterpret_cast<const T *>(data);
    }
    Vector<T> vector(Size) const {
        return repeated;
    }
    T scalar(Size) const {
        return repeated[0];
    }
    void advance(Size) {}
};

/* Vectors may run ahead of the stores only if an input is the output itself or apart from it. */
bool independent(const char *in, Size in_bytes, const char *out, Size out_bytes) {
    return (in == out && in_bytes == out_bytes) || in + in_bytes <= out || out + out_bytes <= in;
}

/* ---- Operations. Each takes scalars and vectors alike. */

#define BINARY(Name, expression)                         \
    struct Name {                                        \
        template <class X> static auto apply(X a, X b) { \
            return expression;                           \
        }                                                \
    }
BINARY(Add, a + b);
BINARY(Subtract, a - b);
BINARY(Multiply, (a * b));
BINARY(Divide, a / b);
BINARY(Less, a < b);
BINARY(LessEqual, a <= b);
BINARY(Greater, a > b);
BINARY(GreaterEqual, a >= b);
BINARY(Equal, a == b);
BINARY(NotEqual, a != b);
/* NaN in `a` stays, NaN in `b` is lost: one instruction each. */
BINARY(Larger, a < b ? b : a);
BINARY(Smaller, b < a ? b : a);
/* NaN in either wins. */
BINARY(Maximum, ((a >= b) | (a != a)) ? a : b);
BINARY(Minimum, ((a <= b) | (a != a)) ? a : b);
#undef BINARY

/* These ignore their second operand. */
#define UNARY(Name, expression)                        \
    struct Name {                                      \
        template <class X> static auto apply(X a, X) { \
            return expression;                         \
        }                                              \
    }
UNARY(Negative, -a);
UNARY(Square, (a * a));
UNARY(Absolute, __builtin_elementwise_abs(a));
UNARY(Sqrt, __builtin_elementwise_sqrt(a));
UNARY(Floor, __builtin_elementwise_floor(a));
UNARY(Ceil, __builtin_elementwise_ceil(a));
UNARY(Trunc, __builtin_elementwise_trunc(a));
UNARY(Rint, __builtin_elementwise_rint(a));
UNARY(IsNan, a != a);
UNARY(IsFinite, a - a == a - a);
#undef UNARY

/* Each lane has the same operations as in the C library's exp, and so the same result. */
struct Exp {
    static double apply(double x, double) {
        return std::exp(x);
    }
    static Vector<double> apply(Vector<double> x, Vector<double>) {
        if (__builtin_expect(!wasm_i64x2_all_true((v128_t)(__builtin_elementwise_abs(x) < 512)), 0))
            return Vector<double>{std::exp(x[0]), std::exp(x[1])};
        const auto &data = __exp_data;
        Vector<double> steps = data.steps_in_one * x + data.rounder;
        auto whole = (Vector<std::uint64_t>)steps;
        steps -= data.rounder;
        auto first = load(data.table[whole[0] % 128]), second = load(data.table[whole[1] % 128]);
        auto correction = (Vector<double>)__builtin_shufflevector(first, second, 0, 2);
        auto scale = (Vector<double>)(__builtin_shufflevector(first, second, 1, 3) + (whole << 45));
        Vector<double> rest = x + steps * data.minus_step[0] + steps * data.minus_step[1];
        Vector<double> square = rest * rest;
        return scale +
               scale * (correction + rest + square * (data.terms[0] + rest * data.terms[1]) +
                        square * square * (data.terms[2] + rest * data.terms[3]));
    }
};

/* ---- Element by element. */

template <class T, class Op> struct SameType {
    using Out = T;
    static constexpr Size block = 8 * lanes<T>;

    /* Returns the sum of the results, which is finite only if they all are. */
    template <class A, class B> static Vector<T> run_block(const A &a, const B &b, T *out) {
        Vector<T> r[8];
#pragma unroll
        for (Size i = 0; i < 8; i++) {
            r[i] = Op::apply(a.vector(i * lanes<T>), b.vector(i * lanes<T>));
            store(out + i * lanes<T>, r[i]);
        }
        return ((r[0] + r[1]) + (r[2] + r[3])) + ((r[4] + r[5]) + (r[6] + r[7]));
    }
    static T run_one(T a, T b) {
        return Op::apply(a, b);
    }
};

template <class T, class Op> struct ToBool {
    using Out = std::uint8_t;
    static constexpr Size block = 32;

    /* The masks of the next 16 / Width elements, in lanes of Width bytes. */
    template <Size Width, class A, class B> static v128_t masks(const A &a, const B &b, Size at) {
        if constexpr (Width == size<T>) {
            return (v128_t)Op::apply(a.vector(at), b.vector(at));
        } else {
            v128_t low = masks<2 * Width>(a, b, at), high = masks<2 * Width>(a, b, at + 8 / Width);
            /* Every part of a mask is 0 or -1, so packing any wider lanes halves it. */
            return Width == 1 ? wasm_i8x16_narrow_i16x8(low, high)
                              : wasm_i16x8_narrow_i32x4(low, high);
        }
    }
    template <class A, class B> static void run_block(const A &a, const B &b, Out *out) {
#pragma unroll
        for (Size at = 0; at < block; at += 16)
            store(out + at, wasm_i8x16_abs(masks<1>(a, b, at)));
    }
    static Out run_one(T a, T b) {
        return Op::apply(a, b);
    }
};

template <class Map, class A, class B> Outcome each(A a, B b, char *data, Size count) {
    using Out = typename Map::Out;
    constexpr bool is_float = std::is_floating_point_v<Out>;
    auto *out = reinterpret_cast<Out *>(data);
    Vector<Out> sum = {};
    for (; count >= Map::block; count -= Map::block, out += Map::block) {
        if constexpr (is_float)
            sum += Map::run_block(a, b, out);
        else
            Map::run_block(a, b, out);
        a.advance(Map::block);
        b.advance(Map::block);
    }
#pragma clang loop vectorize(disable) unroll(disable)
    for (Size at = 0; at < count; at++)
        sum[0] += out[at] = Map::run_one(a.scalar(at), b.scalar(at));
    if constexpr (is_float)
        return wasm_v128_any_true((v128_t)(sum - sum != 0)) ? DONE : DONE_FINITE;
    return DONE;
}

template <class T, class Map> Outcome binary(char **args, Size count, const Size *steps) {
    constexpr Size out_step = size<typename Map::Out>;
    if (count < Map::block || steps[2] != out_step)
        return DECLINED;
    for (int i = 0; i < 2; i++)
        if (!independent(args[i], steps[i] ? count * size<T> : size<T>, args[2], count * out_step))
            return DECLINED;
    if (steps[0] == size<T> && steps[1] == size<T>)
        return each<Map>(Array<T>(args[0]), Array<T>(args[1]), args[2], count);
    if (steps[0] == size<T> && steps[1] == 0)
        return each<Map>(Array<T>(args[0]), Constant<T>(args[1]), args[2], count);
    if (steps[0] == 0 && steps[1] == size<T>)
        return each<Map>(Constant<T>(args[0]), Array<T>(args[1]), args[2], count);
    return DECLINED;
}

template <class T, class Map> Outcome unary(char **args, Size count, const Size *steps) {
    constexpr Size out_step = size<typename Map::Out>;
    if (count < Map::block || steps[0] != size<T> || steps[1] != out_step ||
        !independent(args[0], count * size<T>, args[1], count * out_step))
        return DECLINED;
    return each<Map>(Array<T>(args[0]), Array<T>(args[0]), args[1], count);
}

/* ---- Reductions. */

template <class T> bool is_contiguous_reduction(char **args, const Size *steps) {
    return args[0] == args[2] && steps[0] == 0 && steps[2] == 0 && steps[1] == size<T>;
}

/* numpy's pairwise sum in numpy's order: eight running sums over runs of at most 128 values. */
template <class T> T pairwise_sum(const T *values, Size count) {
    if (count > 128) {
        Size half = count / 2 - count / 2 % 8;
        return pairwise_sum(values, half) + pairwise_sum(values + half, count - half);
    }
    constexpr Size width = 8 / lanes<T>;
    Vector<T> sums[width];
    for (Size i = 0; i < width; i++)
        sums[i] = load(values + i * lanes<T>);
#pragma unroll
    for (Size at = 8; at < 128; at += 8) {
        if (at + 8 > count)
            break;
        for (Size i = 0; i < width; i++)
            sums[i] += load(values + at + i * lanes<T>);
    }
    T r[8];
    std::memcpy(r, sums, sizeof r);
    T sum = ((r[0] + r[1]) + (r[2] + r[3])) + ((r[4] + r[5]) + (r[6] + r[7]));
#pragma clang loop vectorize(disable) unroll(disable)
    for (Size at = count - count % 8; at < count; at++)
        sum += values[at];
    return sum;
}

template <class T> Outcome add(char **args, Size count, const Size *steps) {
    if (count < 8 || !is_contiguous_reduction<T>(args, steps))
        return binary<T, SameType<T, Add>>(args, count, steps);
    *reinterpret_cast<T *>(args[0]) += pairwise_sum(reinterpret_cast<const T *>(args[1]), count);
    return DONE;
}

/* `Pick` may lose a NaN, so the values are also summed: the sum is NaN if any of them is, and
 * otherwise only where infinities meet. Either way numpy's loop then decides. */
template <class T, class Pick, class Op>
Outcome extreme(char **args, Size count, const Size *steps) {
    constexpr Size L = lanes<T>, block = 8 * L;
    if (count < block || !is_contiguous_reduction<T>(args, steps))
        return binary<T, SameType<T, Op>>(args, count, steps);
    const T *values = reinterpret_cast<const T *>(args[1]);
    Vector<T> best[2] = {load(values), load(values)}, sum[2] = {};
    for (; count >= block; count -= block, values += block) {
#pragma unroll
        for (Size i = 0; i < 2; i++) {
            const T *from = values + 4 * i * L;
            Vector<T> a = load(from), b = load(from + L), c = load(from + 2 * L),
                      d = load(from + 3 * L);
            best[i] = Pick::apply(best[i], Pick::apply(Pick::apply(a, b), Pick::apply(c, d)));
            if constexpr (std::is_floating_point_v<T>)
                sum[i] += (a + b) + (c + d);
        }
    }
    T result = *reinterpret_cast<T *>(args[0]);
    for (Size lane = 0; lane < L; lane++) {
        T total = sum[0][lane] + sum[1][lane];
        if (total != total)
            return DECLINED;
        result = Op::apply(result, Op::apply(best[0][lane], best[1][lane]));
    }
#pragma clang loop vectorize(disable) unroll(disable)
    for (Size at = 0; at < count; at++)
        result = Op::apply(result, values[at]);
    *reinterpret_cast<T *>(args[0]) = result;
    return DONE;
}

template <class T> bool finite(const T *values, Size count) {
    constexpr Size L = lanes<T>, block = 8 * L;
    /* A sum is finite only if all of its terms are. Its overflow costs just a second look. */
    Vector<T> sum = {};
    for (; count >= block; count -= block, values += block) {
        Vector<T> parts[4];
        for (Size i = 0; i < 4; i++)
            parts[i] = load(values + 2 * i * L) + load(values + (2 * i + 1) * L);
        sum += (parts[0] + parts[1]) + (parts[2] + parts[3]);
    }
    T total = 0;
    for (Size lane = 0; lane < L; lane++)
        total += sum[lane];
#pragma clang loop vectorize(disable) unroll(disable)
    for (Size at = 0; at < count; at++)
        total += values[at];
    return __builtin_isfinite(total);
}

/* ---- The table. */

struct Entry {
    const char *ufunc;
    Kernel kernel;
};

template <Size N> Kernel look_up(const Entry (&entries)[N], const char *ufunc) {
    for (const Entry &entry : entries)
        if (std::strcmp(entry.ufunc, ufunc) == 0)
            return entry.kernel;
    return nullptr;
}

template <class T> Kernel ordering_kernel(const char *ufunc) {
    static const Entry entries[] = {
        {"less", binary<T, ToBool<T, Less>>},
        {"less_equal", binary<T, ToBool<T, LessEqual>>},
        {"greater", binary<T, ToBool<T, Greater>>},
        {"greater_equal", binary<T, ToBool<T, GreaterEqual>>},
        {"equal", binary<T, ToBool<T, Equal>>},
        {"not_equal", binary<T, ToBool<T, NotEqual>>},
        {"maximum", extreme<T, Larger, Maximum>},
        {"minimum", extreme<T, Smaller, Minimum>},
    };
    return look_up(entries, ufunc);
}

template <class T> Kernel integer_kernel(const char *ufunc) {
    using Wrapping = std::make_unsigned_t<T>;
    if constexpr (size<T> >= 4) {
        static const Entry entries[] = {
            {"add", binary<Wrapping, SameType<Wrapping, Add>>},
            {"subtract", binary<Wrapping, SameType<Wrapping, Subtract>>},
        };
        if (Kernel kernel = look_up(entries, ufunc))
            return kernel;
    }
    return ordering_kernel<T>(ufunc);
}

template <class T> Kernel float_kernel(const char *ufunc) {
    static const Entry entries[] = {
        {"add", add<T>},
        {"subtract", binary<T, SameType<T, Subtract>>},
        {"multiply", binary<T, SameType<T, Multiply>>},
        {"divide", binary<T, SameType<T, Divide>>},
        {"negative", unary<T, SameType<T, Negative>>},
        {"square", unary<T, SameType<T, Square>>},
        {"absolute", unary<T, SameType<T, Absolute>>},
        {"sqrt", unary<T, SameType<T, Sqrt>>},
        {"floor", unary<T, SameType<T, Floor>>},
        {"ceil", unary<T, SameType<T, Ceil>>},
        {"trunc", unary<T, SameType<T, Trunc>>},
        {"rint", unary<T, SameType<T, Rint>>},
        {"isnan", unary<T, ToBool<T, IsNan>>},
        {"isfinite", unary<T, ToBool<T, IsFinite>>},
    };
    Kernel kernel = look_up(entries, ufunc);
    return kernel ? kernel : ordering_kernel<T>(ufunc);
}

} // namespace

Kernel find_kernel(const char *ufunc, char type) {
    switch (type) {
    case 'd':
        if (std::strcmp(ufunc, "exp") == 0)
            return unary<double, SameType<double, Exp>>;
        return float_kernel<double>(ufunc);
    case 'f':
        return float_kernel<float>(ufunc);
    case 'q':
        return integer_kernel<std::int64_t>(ufunc);
    case 'i':
    case 'l':
        return integer_kernel<std::int32_t>(ufunc);
    case 'h':
        return integer_kernel<std::int16_t>(ufunc);
    case 'b':
        return integer_kernel<std::int8_t>(ufunc);
    case 'B':
        return integer_kernel<std::uint8_t>(ufunc);
    default:
        return nullptr;
    }
}

bool all_finite(const float *values, Size count) {
    return finite(values, count);
}

bool all_finite(const double *values, Size count) {
    return finite(values, count);
}

} // namespace ortet
