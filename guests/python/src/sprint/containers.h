/* Items of lists, tuples, strings and dicts, and the loops over them. */
#ifndef ORTET_SPRINT_CONTAINERS_H
#define ORTET_SPRINT_CONTAINERS_H

#include "cursor.h"
#include "dicts.h"

#include "internal/pycore_list.h"
#include "internal/pycore_range.h"
#include "internal/pycore_tuple.h"

/* ---- Subscripts. The key is on top, and its container below. */

/* Negative if the key is no index among `count` items. */
STEP int32_t index_among(const cursor *c, Py_ssize_t count) {
    if (!is_int(*slot(c, 1)))
        return -1;
    int32_t index = int_of(*slot(c, 1));
    if (index < 0)
        return index + count;
    return index < count ? index : -1;
}

STEP PyObject **list_item(const cursor *c) {
    PyObject *list = *slot(c, 2);
    int32_t index = PyList_CheckExact(list) ? index_among(c, PyList_GET_SIZE(list)) : -1;
    return index < 0 ? NULL : &_PyList_ITEMS(list)[index];
}

STEP PyObject **tuple_item(const cursor *c) {
    PyObject *tuple = *slot(c, 2);
    int32_t index = PyTuple_CheckExact(tuple) ? index_among(c, PyTuple_GET_SIZE(tuple)) : -1;
    return index < 0 ? NULL : &_PyTuple_ITEMS(tuple)[index];
}

STEP bool load_indexed(cursor *c, PyObject *item) {
    PyObject *index = *slot(c, 1);
    if (!try_let_go(*slot(c, 2)))
        return false;
    drop_number(index);
    return pop(c, 2) && load(c, item, INLINE_CACHE_ENTRIES_BINARY_SUBSCR);
}

STEP bool load_item(cursor *c, PyObject **place) {
    return place && load_indexed(c, *place);
}

STEP bool load_character(cursor *c) {
    PyObject *text = *slot(c, 2);
    if (!PyUnicode_CheckExact(text) || !PyUnicode_IS_COMPACT_ASCII(text))
        return false;
    int32_t index = index_among(c, PyUnicode_GET_LENGTH(text));
    const Py_UCS1 *letters = (Py_UCS1 *)((PyASCIIObject *)text + 1);
    return index >= 0 && load_indexed(c, (PyObject *)&_Py_SINGLETON(strings).ascii[letters[index]]);
}

STEP bool load_field(cursor *c) {
    PyObject *dict = *slot(c, 2), *key = *slot(c, 1), **place = NULL;
    return PyUnicode_CheckExact(key) && look_up(&place, dict, key) && place &&
           try_drop_both(dict, key) && pop(c, 2) &&
           load(c, *place, INLINE_CACHE_ENTRIES_BINARY_SUBSCR);
}

STEP bool store_item(cursor *c) {
    PyObject **place = list_item(c);
    if (!place || !try_drop_both(*slot(c, 2), *place))
        return false;
    *place = *slot(c, 3);
    drop_number(*slot(c, 1));
    return pop(c, 3) && advance(c, INLINE_CACHE_ENTRIES_STORE_SUBSCR);
}

STEP bool unpack_pair(cursor *c) {
    PyObject *pair = *slot(c, 1);
    if (!PyTuple_CheckExact(pair) || PyTuple_GET_SIZE(pair) != 2 || !try_let_go(pair))
        return false;
    *slot(c, 1) = Py_NewRef(PyTuple_GET_ITEM(pair, 1));
    return load(c, PyTuple_GET_ITEM(pair, 0), INLINE_CACHE_ENTRIES_UNPACK_SEQUENCE);
}

/* ---- append and len, with one argument on top of `self` and the callable. */

STEP bool has_room(PyObject *list) {
    return PyList_GET_SIZE(list) < ((PyListObject *)list)->allocated;
}

STEP bool try_append(PyObject *list, PyObject *item) {
    if (!has_room(list))
        return false;
    _PyList_ITEMS(list)[((PyVarObject *)list)->ob_size++] = item;
    return true;
}

/* CPython picks this instruction only before a POP_TOP, which it includes. */
STEP bool call_append(cursor *c) {
    PyObject *method = *slot(c, 3), *list = *slot(c, 2);
    return method == INTERPRETER->callable_cache.list_append && list && PyList_Check(list) &&
           has_room(list) && try_drop_both(list, method) && try_append(list, *slot(c, 1)) &&
           pop(c, 3) && advance(c, INLINE_CACHE_ENTRIES_CALL + 1);
}

STEP Py_ssize_t length_of(PyObject *object) {
    if (PyList_CheckExact(object) || PyTuple_CheckExact(object))
        return Py_SIZE(object);
    if (PyUnicode_CheckExact(object))
        return PyUnicode_GET_LENGTH(object);
    return PyDict_CheckExact(object) ? PyDict_GET_SIZE(object) : -1;
}

STEP bool call_len(cursor *c) {
    if (argument(c) != 1 || *slot(c, 3) != INTERPRETER->callable_cache.len || *slot(c, 2))
        return false;
    Py_ssize_t length = length_of(*slot(c, 1));
    PyObject *result = length < 0 ? NULL : new_int(length);
    if (!result)
        return false;
    if (try_drop_both(*slot(c, 1), *slot(c, 3)))
        return pop(c, 3) && push(c, result) && advance(c, INLINE_CACHE_ENTRIES_CALL);
    drop_number(result);
    return false;
}

/* ---- Loops. Their last turn frees the iterator, so that one is CPython's. */

STEP bool next_in_range(cursor *c) {
    _PyRangeIterObject *range = (_PyRangeIterObject *)*slot(c, 1);
    if (!Py_IS_TYPE(range, &PyRangeIter_Type) || range->len <= 0)
        return false;
    PyObject *number = new_int(range->start);
    if (!number)
        return false;
    range->start += range->step;
    range->len--;
    return produce(c, number, INLINE_CACHE_ENTRIES_FOR_ITER);
}

STEP bool next_in_list(cursor *c) {
    _PyListIterObject *it = (_PyListIterObject *)*slot(c, 1);
    if (!Py_IS_TYPE(it, &PyListIter_Type) || !it->it_seq ||
        (size_t)it->it_index >= (size_t)PyList_GET_SIZE(it->it_seq))
        return false;
    PyObject *item = PyList_GET_ITEM(it->it_seq, it->it_index++);
    return produce(c, Py_NewRef(item), INLINE_CACHE_ENTRIES_FOR_ITER);
}

STEP bool next_in_tuple(cursor *c) {
    _PyTupleIterObject *it = (_PyTupleIterObject *)*slot(c, 1);
    if (!Py_IS_TYPE(it, &PyTupleIter_Type) || !it->it_seq ||
        it->it_index >= PyTuple_GET_SIZE(it->it_seq))
        return false;
    return load(c, PyTuple_GET_ITEM(it->it_seq, it->it_index++), INLINE_CACHE_ENTRIES_FOR_ITER);
}

#endif
