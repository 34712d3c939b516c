/* Keeps the 32-bit index type from giving other answers than a 64-bit one would.
 *
 * np.intp is C's long here and np.int32 is C's int, so NPY_LONG marks just those values that would
 * have 64 bits on the caller's machine: what argsort, nonzero, bincount and the like return. */
#define NPY_NO_DEPRECATED_API NPY_API_VERSION
#define _MULTIARRAYMODULE
#define _UMATHMODULE
#include "numpy_hooks.h"

#include <numpy/arrayobject.h>
#include <numpy/arrayscalars.h>
#include <numpy/ufuncobject.h>
#include <stdbool.h>

static PyObject *error_of_both(PyObject **kept, const char *name, PyObject *first,
                               PyObject *second) {
    if (!*kept) {
        PyErr_Clear(); /* the caller is about to replace it */
        PyObject *bases = PyTuple_Pack(2, first, second);
        *kept = bases ? PyErr_NewException(name, bases, NULL) : NULL;
        Py_XDECREF(bases);
    }
    return *kept ? *kept : first;
}

static PyObject *index_overflow_error(void) {
    static PyObject *type;
    return error_of_both(&type, "builtins.IndexError", PyExc_IndexError, PyExc_OverflowError);
}

PyObject *ortet_too_big_error(void) {
    static PyObject *type;
    return error_of_both(&type, "builtins.MemoryError", PyExc_MemoryError, PyExc_ValueError);
}

/* Non-zero unless all of the int64 values fit 32 bits. */
static uint64_t excess_bits(const char *data, Py_ssize_t count, Py_ssize_t step) {
    uint64_t bits = 0;
#pragma clang loop unroll_count(8) vectorize(disable)
    for (Py_ssize_t i = 0; i < count; i++) {
        uint64_t value;
        memcpy(&value, data + i * step, sizeof value);
        bits |= value + 0x80000000u;
    }
    return bits >> 32;
}

int ortet_check_index_cast(int from, const char *data, Py_ssize_t count, Py_ssize_t step) {
    if (from == NPY_LONGLONG && !excess_bits(data, count, step))
        return 0;
    bool wide = from == NPY_LONGLONG || from == NPY_ULONGLONG;
    for (Py_ssize_t i = 0; i < count; i++) {
        int64_t value = 0;
        memcpy(&value, data + i * step, wide ? 8 : 4);
        /* A huge uint64 counts as negative, as it does with 64-bit indices. */
        if (value < NPY_MIN_INTP || value > NPY_MAX_INTP) {
            PyErr_Format(index_overflow_error(),
                         "index %lld is out of bounds for np.intp (32 bits)", (long long)value);
            return -1;
        }
    }
    return 0;
}

/* The type number of a plain array or scalar. Python's int takes the type of the other operand. */
static int type_of(PyObject *operand) {
    if (PyArray_CheckExact(operand))
        return PyArray_TYPE((PyArrayObject *)operand);
    if (PyLong_CheckExact(operand) || PyBool_Check(operand))
        return NPY_BOOL;
    if (Py_IS_TYPE(operand, &PyLongArrType_Type))
        return NPY_LONG;
    bool narrow = PyArray_IsScalar(operand, Int) || PyArray_IsScalar(operand, Short) ||
                  PyArray_IsScalar(operand, UShort) || PyArray_IsScalar(operand, Byte) ||
                  PyArray_IsScalar(operand, UByte) || PyArray_IsScalar(operand, Bool);
    return narrow ? NPY_INT : NPY_NOTYPE;
}

static bool yields_index_type(PyObject *const *operands, int count) {
    bool any = false;
    for (int i = 0; i < count; i++) {
        int type = type_of(operands[i]);
        if (type > NPY_INT && type != NPY_LONG)
            return false;
        any |= type == NPY_LONG;
    }
    return any;
}

static bool is_beyond_index(PyObject *operand) {
    int overflow = 0;
    if (PyLong_CheckExact(operand))
        (void)PyLong_AsLongAndOverflow(operand, &overflow);
    return overflow != 0;
}

static bool can_outgrow_operands(const char *name) {
    static const char *const names[] = {"add",    "subtract", "multiply", "power",
                                        "square", "lcm",      "matmul",   "left_shift",
                                        "vecdot", "matvec",   "vecmat"};
    for (size_t i = 0; i < Py_ARRAY_LENGTH(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

static bool has_keyword(PyObject *keywords, const char *name) {
    for (Py_ssize_t i = 0; keywords && i < PyTuple_GET_SIZE(keywords); i++)
        if (PyUnicode_EqualToUTF8(PyTuple_GET_ITEM(keywords, i), name))
            return true;
    return false;
}

/* Takes a fresh result, and gives it the index type if its values allow. */
static PyObject *narrowed(PyObject *result) {
    if (Py_IS_TYPE(result, &PyLongLongArrType_Type)) {
        npy_longlong value = PyArrayScalar_VAL(result, LongLong);
        npy_intp index = (npy_intp)value;
        if (index == value) {
            Py_SETREF(result, PyArrayScalar_New(Long));
            if (result)
                PyArrayScalar_ASSIGN(result, Long, index);
        }
        return result;
    }
    PyArrayObject *array = (PyArrayObject *)result;
    if (PyArray_CheckExact(result) && PyArray_TYPE(array) == NPY_LONGLONG &&
        !excess_bits(PyArray_BYTES(array), PyArray_SIZE(array), sizeof(npy_longlong))) {
        result = PyArray_NewLikeArray(array, NPY_KEEPORDER, PyArray_DescrFromType(NPY_INTP), 0);
        if (result && PyArray_CopyInto((PyArrayObject *)result, array) < 0)
            Py_CLEAR(result);
        Py_DECREF(array);
    }
    return result;
}

PyObject *ortet_call_widened(ortet_ufunc_call call, void *ufunc, PyObject *const *args,
                             Py_ssize_t count, PyObject *keywords, unsigned char outer) {
    enum { MOST_ARGUMENTS = 12 };
    const PyUFuncObject *self = ufunc;
    int inputs = self->nin;
    Py_ssize_t total = count + (keywords ? PyTuple_GET_SIZE(keywords) : 0);
    bool widen = inputs >= 1 && inputs <= 2 && count >= inputs && total <= MOST_ARGUMENTS &&
                 yields_index_type(args, inputs) && self->name &&
                 (can_outgrow_operands(self->name) || is_beyond_index(args[0]) ||
                  is_beyond_index(args[inputs - 1])) &&
                 !has_keyword(keywords, "dtype") && !has_keyword(keywords, "signature") &&
                 !has_keyword(keywords, "casting");
    if (!widen)
        return call(ufunc, args, count, keywords, outer);

    /* One wide operand makes the loop wide. An `out` of np.intp gets the checked cast. */
    PyObject *wide[MOST_ARGUMENTS];
    memcpy(wide, args, total * sizeof *wide);
    int first = type_of(args[0]) == NPY_LONG ? 0 : 1;
    wide[first] = PyArray_FROM_OT(args[first], NPY_LONGLONG);
    if (!wide[first])
        return NULL;
    PyObject *result = call(ufunc, wide, count, keywords, outer);
    Py_DECREF(wide[first]);
    bool fresh =
        count == inputs && !has_keyword(keywords, "out") && !has_keyword(keywords, "where");
    return result && fresh ? narrowed(result) : result;
}
