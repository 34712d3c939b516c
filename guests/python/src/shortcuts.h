/* What tuning.py's edits make CPython's own files call. */
#ifndef ORTET_SHORTCUTS_H
#define ORTET_SHORTCUTS_H

#include <Python.h>
#include <stdbool.h>
#include <wasm_simd128.h>

#include "internal/pycore_code.h"
#include "internal/pycore_frame.h"
#include "internal/pycore_long.h"
#include "internal/pycore_runtime.h"

#define STEP static inline __attribute__((always_inline, flatten))

/* No module that makes another is built. */
#define INTERPRETER (&_PyRuntime._main_interpreter)

/* ---- The way into sprint.c. An opcode plus OPCODES is one that CPython must run itself. */

enum { OPCODES = 256 };
extern const bool ortet_starts_sprint[2 * OPCODES];

/* Runs what it can, perhaps into another frame, which is then the thread's current one. */
uint64_t ortet_sprint(_PyInterpreterFrame *frame, _Py_CODEUNIT *at, PyObject **top);

STEP uint64_t sprint_end(_Py_CODEUNIT *at, PyObject **top) {
    return (uint64_t)(uintptr_t)top << 32 | (uintptr_t)at;
}

/* ---- Numbers. An int of one digit is as large as a float, so it shares the floats' free list. */

_Static_assert(sizeof(PyLongObject) == sizeof(PyFloatObject), "one block serves both");
static struct _Py_float_freelist *const spares = &INTERPRETER->object_state.freelists.floats;

STEP void *take_spare(void) {
    PyObject *block = (PyObject *)spares->items;
    spares->items = (PyFloatObject *)block->ob_type;
    spares->numfree--;
    return block;
}

STEP void keep_spare(PyObject *block) {
    block->ob_type = (PyTypeObject *)spares->items;
    spares->items = (PyFloatObject *)block;
    spares->numfree++;
}

STEP bool is_int(PyObject *object) {
    return PyLong_CheckExact(object) && _PyLong_IsCompact((PyLongObject *)object);
}

STEP int32_t int_of(PyObject *object) {
    return _PyLong_CompactValue((PyLongObject *)object);
}

STEP void *new_int_block(void) {
    return spares->items ? take_spare() : PyObject_Malloc(sizeof(PyLongObject));
}

STEP bool keep_dead_int(PyObject *dead) {
    if (!is_int(dead) || spares->numfree < 0 || spares->numfree >= PyFloat_MAXFREELIST)
        return false;
    keep_spare(dead);
    return true;
}

/* ---- Comparing with no call through the type. */

/* How two ints, floats or ASCII strings stand, as a COMPARISON_BIT; 0 for any other pair. */
STEP int order_of(PyObject *a, PyObject *b) {
    if (!a || !b || Py_TYPE(a) != Py_TYPE(b))
        return 0;
    if (is_int(a) && is_int(b))
        return COMPARISON_BIT(int_of(a), int_of(b));
    if (PyFloat_CheckExact(a))
        return COMPARISON_BIT(PyFloat_AS_DOUBLE(a), PyFloat_AS_DOUBLE(b));
    if (!PyUnicode_CheckExact(a) || !PyUnicode_IS_COMPACT_ASCII(a) ||
        !PyUnicode_IS_COMPACT_ASCII(b))
        return 0;
    Py_ssize_t left = PyUnicode_GET_LENGTH(a), right = PyUnicode_GET_LENGTH(b);
    int sign = memcmp((PyASCIIObject *)a + 1, (PyASCIIObject *)b + 1, Py_MIN(left, right));
    return sign ? COMPARISON_BIT(sign, 0) : COMPARISON_BIT(left, right);
}

STEP bool satisfies(int order, int op) {
    static const uint8_t orders[] = {
        [Py_LT] = COMPARISON_LESS_THAN,    [Py_LE] = COMPARISON_LESS_THAN | COMPARISON_EQUALS,
        [Py_EQ] = COMPARISON_EQUALS,       [Py_NE] = COMPARISON_NOT_EQUALS,
        [Py_GT] = COMPARISON_GREATER_THAN, [Py_GE] = COMPARISON_GREATER_THAN | COMPARISON_EQUALS,
    };
    return orders[op] & order;
}

/* ---- JSON. */

/* A place in `text`, from `at` on, before which JSON escapes nothing. */
STEP Py_ssize_t skip_plain_json(PyObject *text, Py_ssize_t at) {
    if (PyUnicode_KIND(text) != PyUnicode_1BYTE_KIND)
        return at;
    const Py_UCS1 *bytes = PyUnicode_1BYTE_DATA(text);
    for (; PyUnicode_GET_LENGTH(text) - at >= (Py_ssize_t)sizeof(v128_t); at += sizeof(v128_t)) {
        v128_t some = wasm_v128_load(bytes + at);
        /* One more than a byte from DEL up is negative or zero. */
        v128_t unprintable =
            wasm_i8x16_lt(wasm_i8x16_add(some, wasm_i8x16_splat(1)), wasm_i8x16_splat(' ' + 1));
        v128_t marks = wasm_v128_or(wasm_i8x16_eq(some, wasm_i8x16_splat('"')),
                                    wasm_i8x16_eq(some, wasm_i8x16_splat('\\')));
        uint32_t found = wasm_i8x16_bitmask(wasm_v128_or(unprintable, marks));
        if (found)
            return at + __builtin_ctz(found);
    }
    return at;
}

#endif
