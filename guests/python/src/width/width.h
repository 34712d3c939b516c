/* What width.py's edits make CPython's own files call. This folder is compiled as part of CPython.
 *
 * Py_ssize_t and Py_hash_t have 32 bits, as native wheels expect. Python code must meet 64. */
#ifndef ORTET_WIDTH_H
#define ORTET_WIDTH_H

#include <Python.h>
#include <stdbool.h>

/* ---- sizes.c. Each function that can fail gives -1, with an exception set. */

/* For an int whose value matters, where Linux takes a Py_ssize_t. */
int64_t ortet_as_size(PyObject *number);
int ortet_convert_optional_size(PyObject *index_or_none, int64_t *out);

/* For a limit or a place. Nothing in memory reaches the ends of Py_ssize_t, so they stand for any
 * value beyond them. These take the place of PyLong_AsSsize_t and PyNumber_AsSsize_t. */
Py_ssize_t ortet_as_bound(PyObject *number);
Py_ssize_t ortet_index_as_bound(PyObject *index, PyObject *error);

static inline Py_ssize_t ortet_clamp(int64_t size) {
    return (Py_ssize_t)Py_MAX(PY_SSIZE_T_MIN, Py_MIN(size, PY_SSIZE_T_MAX));
}

/* A range or a class of Python's may be longer than a slot can say. C code that asks the slot is
 * about to store the items, so it gets a MemoryError. */
Py_ssize_t ortet_narrow_length(int64_t length);
int64_t ortet_length(PyObject *sized);
int64_t ortet_length_hint(PyObject *iterable, int64_t otherwise);
PyObject *ortet_item(PyObject *sequence, int64_t index);

extern const lenfunc ortet_length_slot; /* that of a class with __len__ */
int64_t ortet_length_by_method(PyObject *sized);
int64_t ortet_range_length(PyObject *range);

static inline int64_t ortet_call_length(lenfunc slot, PyObject *sized) {
    if (slot == ortet_length_slot)
        return ortet_length_by_method(sized);
    return PyRange_Check(sized) ? ortet_range_length(sized) : slot(sized);
}

/* read(n) allocates n bytes first. Linux lends untouched memory for nothing, and a sandbox does
 * not, so it asks for no more than this at once unless the file is known to hold more. */
enum { LARGE_READ = 1 << 24 };
Py_ssize_t ortet_read_size(int descriptor, Py_ssize_t wanted);

/* ---- range_iterator.c */

/* NULL with no exception set if the range needs more than 64 bits. */
PyObject *ortet_iterate_range(PyObject *start, PyObject *step, PyObject *length, bool backwards);

/* ---- hashes.c. An object's *wide* hash is that of Linux: hash() gives it, and sets store it. Its
 * tp_hash, which dicts store, is always the wide one folded. */

enum { WIDE_HASH_BITS = 61 };
#define WIDE_HASH_MODULUS ((UINT64_C(1) << WIDE_HASH_BITS) - 1)

/* Odd, and scatters neighbours: pairs that are packed as x << 32 | y must not collide. */
#define FOLD_FACTOR UINT32_C(0x9E3779B1)

/* Leaves alone whatever fits 32 bits, and so also the -1 of a failure. */
static inline Py_hash_t ortet_fold_hash(int64_t wide) {
    int32_t low = (int32_t)wide;
    uint32_t high = (uint32_t)(((uint64_t)wide - (uint64_t)low) >> 32);
    int32_t folded = (int32_t)((uint32_t)low + high * FOLD_FACTOR);
    return folded == -1 && high ? -2 : folded;
}

/* Other types written in C have only their tp_hash. One whose objects equal ints or strings gets
 * that from PyObject_Hash or _Py_HashDouble, so the wide hash is overheard on its way there. */
extern struct hash_tap {
    bool is_on;
    int64_t heard;
} ortet_hash_tap;

static inline Py_hash_t ortet_tell_hash(int64_t wide) {
    if (ortet_hash_tap.is_on)
        ortet_hash_tap.heard = wide;
    return ortet_fold_hash(wide);
}

Py_hash_t ortet_hash_overheard(PyObject *object);

extern const hashfunc ortet_hash_slot; /* that of a class with __hash__ */
int64_t ortet_hash_by_method(PyObject *object);
int64_t ortet_int_hash(PyLongObject *number);
int64_t ortet_double_hash(PyObject *owner, double value);
int64_t ortet_tuple_hash(PyTupleObject *tuple);
int64_t ortet_frozenset_hash(PyObject *set);
int64_t ortet_call_hash(hashfunc slot, PyObject *object);

static inline int64_t ortet_hash(PyObject *object) {
    if (PyLong_CheckExact(object) && PyUnstable_Long_IsCompact((PyLongObject *)object)) {
        Py_ssize_t value = PyUnstable_Long_CompactValue((PyLongObject *)object);
        return value == -1 ? -2 : value;
    }
    return ortet_call_hash(Py_TYPE(object)->tp_hash, object);
}

#endif
