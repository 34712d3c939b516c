/* Works out the floating-point flags that a processor would have raised, from operands and results.
 *
 * A NaN made from no NaN is "invalid". An infinity made from finite values is a division by zero at
 * a pole of the function, and otherwise an overflow. A zero or subnormal made from non-zero values
 * is an underflow; unlike the real flag, that includes the rare subnormal that is exact.
 *
 * Loops run in blocks, each checked while it is still in the cache. */
#define NPY_NO_DEPRECATED_API NPY_API_VERSION
#define _MULTIARRAYMODULE
#define _UMATHMODULE
#include "numpy_hooks.h"
#include "simd_loops.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numpy/arrayobject.h>
#include <numpy/halffloat.h>
#include <numpy/ufuncobject.h>

int ortet_float_errmask = -1;

namespace {

constexpr int UNDERFLOW_MODE = 07 << 6;
constexpr npy_intp BLOCK_BYTES = 8192;
constexpr int MOST_OPERANDS = 4;

/* numpy skips fetching the errstate for lone scalars, so the one that we saw may be stale. */
constexpr npy_intp ALWAYS_CHECKED = 4;

/* A complex number has a trait if either part has it, but is zero only if both are. */
enum Trait { IS_NAN = 1, IS_INFINITE = 2, IS_NONZERO = 4, IS_NORMAL = 8 };

template <class T> int traits_of_real(const char *data) {
    T value;
    std::memcpy(&value, data, sizeof value);
    T magnitude = std::fabs(value);
    if (magnitude <= std::numeric_limits<T>::max())
        return (magnitude >= std::numeric_limits<T>::min() ? IS_NORMAL : 0) |
               (magnitude != 0 ? IS_NONZERO : 0);
    return IS_NONZERO | IS_NORMAL | (value != value ? IS_NAN : IS_INFINITE);
}

template <class T> int traits_of_complex(const char *data) {
    return traits_of_real<T>(data) | traits_of_real<T>(data + sizeof(T));
}

int traits_of(int type, const char *data) {
    switch (type) {
    case NPY_DOUBLE:
        return traits_of_real<double>(data);
    case NPY_FLOAT:
        return traits_of_real<float>(data);
    case NPY_LONGDOUBLE:
        return traits_of_real<long double>(data);
    case NPY_CFLOAT:
        return traits_of_complex<float>(data);
    case NPY_CDOUBLE:
        return traits_of_complex<double>(data);
    case NPY_CLONGDOUBLE:
        return traits_of_complex<long double>(data);
    case NPY_HALF: { /* as a float it is never subnormal; the rounding to half flags that itself */
        npy_half half;
        std::memcpy(&half, data, sizeof half);
        float value = npy_half_to_float(half);
        return traits_of_real<float>(reinterpret_cast<const char *>(&value));
    }
    default: /* the exponent of ldexp */
        return IS_NONZERO | IS_NORMAL;
    }
}

enum class Pole { NONE, ANY_INFINITY, FIRST_IS_ZERO, SECOND_IS_ZERO };

struct Rule {
    const char *ufunc;
    Pole pole = Pole::NONE;
    bool can_underflow = false;
};

/* Ufuncs that are not listed never make an infinity or a NaN of their own. */
constexpr Rule RULES[] = {
    {"add"},
    {"subtract"},
    {"multiply", Pole::NONE, true},
    {"divide", Pole::SECOND_IS_ZERO, true},
    {"power", Pole::FIRST_IS_ZERO, true},
    {"floor_divide", Pole::SECOND_IS_ZERO},
    {"divmod", Pole::SECOND_IS_ZERO},
    {"remainder"},
    {"fmod"},
    {"float_power", Pole::FIRST_IS_ZERO, true},
    {"reciprocal", Pole::FIRST_IS_ZERO, true},
    {"square", Pole::NONE, true},
    {"sqrt"},
    {"exp", Pole::NONE, true},
    {"exp2", Pole::NONE, true},
    {"expm1"},
    {"ldexp", Pole::NONE, true},
    {"log", Pole::ANY_INFINITY},
    {"log2", Pole::ANY_INFINITY},
    {"log10", Pole::ANY_INFINITY},
    {"log1p", Pole::ANY_INFINITY},
    {"arctanh", Pole::ANY_INFINITY},
    {"arcsin"},
    {"arccos"},
    {"arccosh"},
    {"sin"},
    {"cos"},
    {"tan"},
    {"sinh"},
    {"cosh"},
    {"hypot"},
    {"degrees"},
    {"rad2deg"},
    {"nextafter"},
};

const Rule *find_rule(const char *ufunc) {
    for (const Rule &rule : RULES)
        if (std::strcmp(rule.ufunc, ufunc) == 0)
            return &rule;
    return nullptr;
}

/* A function of one operand passes it as both. */
int flags_of(const Rule &rule, int first, int second, int result) {
    int given = first | second, flags = 0;
    if (given & IS_NAN)
        return 0;
    if (result & IS_NAN)
        flags |= NPY_FPE_INVALID;
    if ((result & IS_INFINITE) && !(given & IS_INFINITE)) {
        bool at_pole = rule.pole == Pole::ANY_INFINITY ||
                       (rule.pole == Pole::FIRST_IS_ZERO && !(first & IS_NONZERO)) ||
                       (rule.pole == Pole::SECOND_IS_ZERO && !(second & IS_NONZERO));
        flags |= at_pole ? NPY_FPE_DIVIDEBYZERO : NPY_FPE_OVERFLOW;
    }
    if (rule.can_underflow && !(result & IS_NORMAL) && (first & second & IS_NONZERO) &&
        !(given & IS_INFINITE))
        flags |= NPY_FPE_UNDERFLOW;
    return flags;
}

/* What stands in a ufunc's table in place of one of numpy's loops. */
struct Loop {
    PyUFuncGenericFunction original;
    void *original_data;
    ortet::Kernel kernel;
    const Rule *rule;
    int inputs, operands;
    int types[MOST_OPERANDS];
    npy_intp sizes[MOST_OPERANDS];

    ortet::Outcome compute(char **args, npy_intp count, const npy_intp *steps) const {
        if (ortet::Outcome outcome = kernel ? kernel(args, count, steps) : ortet::DECLINED)
            return outcome;
        original(args, &count, steps, original_data);
        return ortet::DONE;
    }

    bool plainly_finite(const char *results, npy_intp count, npy_intp step) const {
        if (step != sizes[inputs])
            return false;
        switch (types[inputs]) {
        case NPY_DOUBLE:
        case NPY_CDOUBLE:
            return ortet::all_finite(reinterpret_cast<const double *>(results), count * step / 8);
        case NPY_FLOAT:
        case NPY_CFLOAT:
            return ortet::all_finite(reinterpret_cast<const float *>(results), count * step / 4);
        default:
            return false;
        }
    }

    void inspect(char *const *args, npy_intp count, const npy_intp *steps) const {
        auto traits = [&](int operand, npy_intp at) {
            return traits_of(types[operand], args[operand] + at * steps[operand]);
        };
        for (npy_intp at = 0; at < count; at++) {
            int result = traits(inputs, at);
            if (operands > inputs + 1) /* divmod */
                result |= traits(inputs + 1, at);
            if (result != (IS_NONZERO | IS_NORMAL))
                ortet_float_flags |= flags_of(*rule, traits(0, at), traits(inputs - 1, at), result);
        }
    }

    /* The steps of a reduction are not kept, so its inputs count as one operand. */
    void reduce(char **args, npy_intp count, const npy_intp *steps) const {
        int start = traits_of(types[0], args[0]);
        compute(args, count, steps);
        int result = traits_of(types[0], args[0]);
        if (!(result & (IS_NAN | IS_INFINITE)) && (result & IS_NORMAL || !rule->can_underflow))
            return;
        int any = 0, all = IS_NONZERO;
        for (npy_intp at = 0; at < count && !(any & IS_NAN); at++) {
            int traits = traits_of(types[1], args[1] + at * steps[1]);
            any |= traits;
            all &= traits;
        }
        ortet_float_flags |= flags_of(*rule, start, (any & ~IS_NONZERO) | all, result);
    }

    void run_block(char **args, npy_intp count, const npy_intp *steps, bool underflow) const {
        /* An input that is also an output is saved, to be looked at afterwards. */
        alignas(16) char saved[2][BLOCK_BYTES];
        char *seen[MOST_OPERANDS];
        npy_intp seen_steps[MOST_OPERANDS];
        for (int i = 0; i < operands; i++) {
            seen[i] = args[i];
            seen_steps[i] = steps[i];
            if (i >= inputs || (args[i] != args[inputs] && args[i] != args[operands - 1]))
                continue;
            seen[i] = saved[i];
            seen_steps[i] = sizes[i];
            if (steps[i] == sizes[i])
                std::memcpy(saved[i], args[i], count * sizes[i]);
            else
                for (npy_intp at = 0; at < count; at++)
                    std::memcpy(saved[i] + at * sizes[i], args[i] + at * steps[i], sizes[i]);
        }
        char *pointers[MOST_OPERANDS]; /* some of numpy's loops advance them */
        std::copy_n(args, operands, pointers);
        bool finite = compute(pointers, count, steps) == ortet::DONE_FINITE ||
                      plainly_finite(args[inputs], count, steps[inputs]);
        if (underflow || operands > inputs + 1 || !finite)
            inspect(seen, count, seen_steps);
    }

    void run(char **args, npy_intp count, const npy_intp *steps) const {
        int errmask = count <= ALWAYS_CHECKED ? -1 : ortet_float_errmask;
        if (!rule || !errmask) {
            compute(args, count, steps);
            return;
        }
        if (operands == 3 && args[0] == args[2] && steps[0] == 0 && steps[2] == 0)
            return reduce(args, count, steps);
        bool underflow = rule->can_underflow && (errmask & UNDERFLOW_MODE);
        npy_intp block = BLOCK_BYTES / *std::max_element(sizes, sizes + inputs);
        for (npy_intp done = 0; done < count; done += block) {
            char *part[MOST_OPERANDS];
            for (int i = 0; i < operands; i++)
                part[i] = args[i] + done * steps[i];
            run_block(part, std::min(block, count - done), steps, underflow);
        }
    }
};

void run_loop(char **args, const npy_intp *dimensions, const npy_intp *steps, void *loop) {
    static_cast<const Loop *>(loop)->run(args, dimensions[0], steps);
}

bool is_inexact(int type) {
    return PyTypeNum_ISFLOAT(type) || PyTypeNum_ISCOMPLEX(type);
}

bool tune(PyUFuncObject *ufunc, int index) {
    Loop loop{
        ufunc->functions[index], ufunc->data[index], nullptr, nullptr, ufunc->nin, ufunc->nargs};
    char first_type = 0;
    for (int i = 0; i < loop.operands; i++) {
        loop.types[i] = ufunc->types[index * loop.operands + i];
        if (!PyTypeNum_ISNUMBER(loop.types[i]))
            return true;
        PyArray_Descr *descriptor = PyArray_DescrFromType(loop.types[i]);
        loop.sizes[i] = PyDataType_ELSIZE(descriptor);
        first_type = i == 0 ? descriptor->type : first_type;
        Py_DECREF(descriptor);
    }
    if (loop.types[0] == loop.types[loop.inputs - 1])
        loop.kernel = ortet::find_kernel(ufunc->name, first_type);
    if (is_inexact(loop.types[0]) && is_inexact(loop.types[loop.inputs]))
        loop.rule = find_rule(ufunc->name);
    if (!loop.kernel && !loop.rule)
        return true;
    auto *kept = static_cast<Loop *>(PyMem_RawMalloc(sizeof loop)); /* lasts as the ufunc does */
    if (!kept)
        return false;
    *kept = loop;
    ufunc->functions[index] = run_loop;
    const_cast<void **>(ufunc->data)[index] = kept;
    return true;
}

template <class T> bool all_within(const char *data, npy_intp count, npy_intp step, T low, T high) {
    bool within = true;
#pragma clang loop unroll_count(4) vectorize(disable)
    for (npy_intp at = 0; at < count; at++) {
        T value;
        std::memcpy(&value, data + at * step, sizeof value);
        within &= (value >= low) & (value < high);
    }
    return within;
}

template <class T> void check_cast(int to, const char *data, npy_intp count, npy_intp step) {
    if (PyTypeNum_ISINTEGER(to)) {
        /* Processors convert to 32 or 64 bits, and cut that down without a flag. */
        T limit = to <= NPY_INT || to == NPY_LONG ? T(0x1p31) : T(0x1p63);
        if (!all_within<T>(data, count, step, -limit, to == NPY_ULONGLONG ? 2 * limit : limit))
            ortet_float_flags |= NPY_FPE_INVALID;
        return;
    }
    bool to_single = to == NPY_FLOAT || to == NPY_CFLOAT;
    if (sizeof(T) <= (to_single ? 4 : 8) || !(to_single || to == NPY_DOUBLE || to == NPY_CDOUBLE))
        return;
    if (to_single && all_within<T>(data, count, step, T(-0x1p127), T(0x1p127)))
        return;
    for (npy_intp at = 0; at < count; at++) {
        T value;
        std::memcpy(&value, data + at * step, sizeof value);
        bool infinite = to_single ? std::isinf(float(value)) : std::isinf(double(value));
        if (infinite && std::isfinite(value))
            ortet_float_flags |= NPY_FPE_OVERFLOW;
    }
}

} // namespace

int ortet_scalar_flags(const char *name, int type, const void *a, const void *b, const void *out) {
    int result = traits_of(type, static_cast<const char *>(out));
    if (result == (IS_NONZERO | IS_NORMAL))
        return 0;
    return flags_of(*find_rule(name), traits_of(type, static_cast<const char *>(a)),
                    traits_of(type, static_cast<const char *>(b)), result);
}

void ortet_check_float_cast(int from, int to, const char *data, Py_ssize_t count, Py_ssize_t step) {
    int parts = PyTypeNum_ISCOMPLEX(from) && PyTypeNum_ISCOMPLEX(to) ? 2 : 1;
    for (int part = 0; part < parts; part++) {
        if (from == NPY_DOUBLE || from == NPY_CDOUBLE)
            check_cast<double>(to, data + part * sizeof(double), count, step);
        else if (from == NPY_FLOAT || from == NPY_CFLOAT)
            check_cast<float>(to, data + part * sizeof(float), count, step);
        else if (from != NPY_HALF)
            check_cast<long double>(to, data + part * sizeof(long double), count, step);
    }
    for (Py_ssize_t at = 0; from == NPY_HALF && PyTypeNum_ISINTEGER(to) && at < count; at++)
        if (traits_of(from, data + at * step) & (IS_NAN | IS_INFINITE))
            ortet_float_flags |= NPY_FPE_INVALID;
}

int ortet_tune_ufuncs(PyObject *dictionary) {
    PyObject *value;
    for (Py_ssize_t position = 0; PyDict_Next(dictionary, &position, nullptr, &value);) {
        auto *ufunc = reinterpret_cast<PyUFuncObject *>(value);
        if (!Py_IS_TYPE(value, &PyUFunc_Type) || ufunc->core_enabled || ufunc->nin > 2 ||
            ufunc->nargs > MOST_OPERANDS)
            continue;
        for (int index = 0; index < ufunc->ntypes; index++) {
            if (ufunc->functions[index] != run_loop && !tune(ufunc, index)) {
                PyErr_NoMemory();
                return -1;
            }
        }
    }
    return 0;
}
