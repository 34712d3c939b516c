/* Comparing with no call through the type, as tuning.py makes CPython do. */
#ifndef ORTET_SHORTCUTS_H
#define ORTET_SHORTCUTS_H

#include <Python.h>
#include <stdbool.h>

#include "internal/pycore_code.h"

static inline bool is_small_int(PyObject *object) {
    return PyLong_CheckExact(object) && PyUnstable_Long_IsCompact((PyLongObject *)object);
}

/* How two ints, floats or ASCII strings stand, as a COMPARISON_BIT; 0 for any other pair. */
static inline __attribute__((always_inline)) int order_of(PyObject *a, PyObject *b) {
    if (!a || !b || Py_TYPE(a) != Py_TYPE(b))
        return 0;
    if (is_small_int(a) && is_small_int(b))
        return COMPARISON_BIT(PyUnstable_Long_CompactValue((PyLongObject *)a),
                              PyUnstable_Long_CompactValue((PyLongObject *)b));
    if (PyFloat_CheckExact(a))
        return COMPARISON_BIT(PyFloat_AS_DOUBLE(a), PyFloat_AS_DOUBLE(b));
    if (!PyUnicode_CheckExact(a) || !PyUnicode_IS_COMPACT_ASCII(a) ||
        !PyUnicode_IS_COMPACT_ASCII(b))
        return 0;
    Py_ssize_t left = PyUnicode_GET_LENGTH(a), right = PyUnicode_GET_LENGTH(b);
    int sign = memcmp((PyASCIIObject *)a + 1, (PyASCIIObject *)b + 1, Py_MIN(left, right));
    return sign ? COMPARISON_BIT(sign, 0) : COMPARISON_BIT(left, right);
}

static inline __attribute__((always_inline)) bool satisfies(int order, int op) {
    static const uint8_t orders[] = {
        [Py_LT] = COMPARISON_LESS_THAN,    [Py_LE] = COMPARISON_LESS_THAN | COMPARISON_EQUALS,
        [Py_EQ] = COMPARISON_EQUALS,       [Py_NE] = COMPARISON_NOT_EQUALS,
        [Py_GT] = COMPARISON_GREATER_THAN, [Py_GE] = COMPARISON_GREATER_THAN | COMPARISON_EQUALS,
    };
    return orders[op] & order;
}

#endif
