/* Converts between the indices of Python, which are int64, and those of C, which have 32 bits. */
#define NPY_NO_DEPRECATED_API NPY_API_VERSION
#define _MULTIARRAYMODULE
#include "numpy_hooks.h"

#include <numpy/arrayobject.h>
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
                         "index %lld is out of bounds for any array that fits in memory",
                         (long long)value);
            return -1;
        }
    }
    return 0;
}

PyObject *ortet_widen_indices(PyObject *fresh) {
    if (fresh && PyTuple_CheckExact(fresh)) {
        for (Py_ssize_t i = 0; fresh && i < PyTuple_GET_SIZE(fresh); i++) {
            PyObject *wide = ortet_widen_indices(PyTuple_GET_ITEM(fresh, i));
            PyTuple_SET_ITEM(fresh, i, wide);
            if (!wide)
                Py_CLEAR(fresh);
        }
        return fresh;
    }
    PyArrayObject *array = (PyArrayObject *)fresh;
    if (!fresh || !PyArray_Check(fresh) || PyArray_TYPE(array) != NPY_INTP)
        return fresh;
    PyObject *wide =
        PyArray_NewLikeArray(array, NPY_KEEPORDER, PyArray_DescrFromType(NPY_INT64), true);
    if (wide && PyArray_IS_C_CONTIGUOUS(array)) {
        const npy_intp *from = PyArray_DATA(array);
        npy_int64 *to = PyArray_DATA((PyArrayObject *)wide);
        for (npy_intp i = 0, count = PyArray_SIZE(array); i < count; i++)
            to[i] = from[i];
    } else if (wide && PyArray_CopyInto((PyArrayObject *)wide, array) < 0) {
        Py_CLEAR(wide);
    }
    Py_DECREF(fresh);
    return wide;
}
