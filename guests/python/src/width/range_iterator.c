/* Iterates over a range that fits 64 bits but not C's long, such as one of timestamps. CPython
 * would do so with arithmetic on objects. */
#include "width.h"

#include "pycore_ceval.h"

typedef struct {
    PyObject ob_base;
    int64_t next, step, left; /* next + step * left does not overflow */
} range_iterator;

static PyObject *next_number(PyObject *self) {
    range_iterator *it = (range_iterator *)self;
    if (it->left == 0)
        return NULL;
    it->left--;
    it->next += it->step;
    return PyLong_FromLongLong(it->next - it->step);
}

static PyObject *length_hint(PyObject *self, PyObject *Py_UNUSED(arguments)) {
    return PyLong_FromLongLong(((range_iterator *)self)->left);
}

static PyObject *reduce(PyObject *self, PyObject *Py_UNUSED(arguments)) {
    const range_iterator *it = (range_iterator *)self;
    PyObject *rest = PyObject_CallFunction((PyObject *)&PyRange_Type, "LLL", it->next,
                                           it->next + it->step * it->left, it->step);
    return rest ? Py_BuildValue("N(N)O", _PyEval_GetBuiltin(&_Py_ID(iter)), rest, Py_None) : NULL;
}

static PyObject *set_state(PyObject *self, PyObject *index) {
    range_iterator *it = (range_iterator *)self;
    int64_t skipped = ortet_as_size(index);
    if (skipped == -1 && PyErr_Occurred())
        return NULL;
    skipped = Py_MAX(0, Py_MIN(skipped, it->left));
    it->next += it->step * skipped;
    it->left -= skipped;
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"__length_hint__", length_hint, METH_NOARGS, NULL},
    {"__reduce__", reduce, METH_NOARGS, NULL},
    {"__setstate__", set_state, METH_O, NULL},
    {0},
};

static PyTypeObject type = {
    .ob_base = {.ob_base = {.ob_refcnt = _Py_IMMORTAL_REFCNT, .ob_type = &PyType_Type}},
    .tp_name = "range_iterator",
    .tp_basicsize = sizeof(range_iterator),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_iter = PyObject_SelfIter,
    .tp_iternext = next_number,
    .tp_methods = methods,
};

static bool fits(PyObject *number, int64_t *out) {
    int overflow;
    *out = PyLong_AsLongLongAndOverflow(number, &overflow);
    return !overflow;
}

PyObject *ortet_iterate_range(PyObject *start, PyObject *step, PyObject *length, bool backwards) {
    int64_t first, stride, count, span, end, before;
    if (!fits(start, &first) || !fits(step, &stride) || !fits(length, &count) ||
        __builtin_mul_overflow(stride, count, &span) || __builtin_add_overflow(first, span, &end))
        return NULL;
    if (backwards) {
        if (stride == INT64_MIN || span == INT64_MIN ||
            __builtin_sub_overflow(first, stride, &before))
            return NULL;
        first = before + span;
        stride = -stride;
    }
    range_iterator *it = PyType_Ready(&type) < 0 ? NULL : PyObject_New(range_iterator, &type);
    if (it) {
        it->next = first;
        it->step = stride;
        it->left = count;
    }
    return (PyObject *)it;
}
