/* The start of a value's repr. A result's text is cut at the limit on output, so the rest of a
 * large value need not be written. */
#include "runtime.h"

/* A container of fewer items and of no large part is left to its own repr, which is quicker. */
enum { FEW_ITEMS = 64, MOST_DEPTH = 4 };

typedef struct brief {
    _PyUnicodeWriter text;
    Py_ssize_t limit;
} brief;

static int add_value(brief *self, PyObject *value, int depth);

static bool is_full(const brief *self) {
    return self->text.pos > self->limit;
}

static int add_ascii(brief *self, const char *text) {
    return _PyUnicodeWriter_WriteASCIIString(&self->text, text, -1);
}

/* A repr picks its quotes by those that occur anywhere, so the head is given the same ones. */
static PyObject *head_of(PyObject *value, Py_ssize_t length) {
    PyObject *head = PySequence_GetSlice(value, 0, length);
    for (const char *quote = "'\""; head && *quote; quote++) {
        PyObject *mark = PyUnicode_Check(value) ? PyUnicode_FromStringAndSize(quote, 1)
                                                : PyBytes_FromStringAndSize(quote, 1);
        int occurs = mark ? PySequence_Contains(value, mark) : -1;
        if (occurs)
            Py_SETREF(head, occurs > 0 ? PySequence_Concat(head, mark) : NULL);
        Py_XDECREF(mark);
    }
    return head;
}

static bool is_long_string(PyObject *value, Py_ssize_t limit) {
    return (PyUnicode_CheckExact(value) || PyBytes_CheckExact(value) ||
            PyByteArray_CheckExact(value)) &&
           PyObject_Length(value) > limit;
}

static bool is_container(PyObject *value) {
    return PyList_CheckExact(value) || PyTuple_CheckExact(value) || PyDict_CheckExact(value);
}

/* The next item of a container, and its key if it has one. A repr may have changed the container.
 */
static bool next_item(PyObject *container, Py_ssize_t *at, PyObject **key, PyObject **item) {
    if (PyDict_CheckExact(container))
        return PyDict_Next(container, at, key, item);
    if (*at >= PySequence_Fast_GET_SIZE(container))
        return false;
    *item = PySequence_Fast_GET_ITEM(container, *at);
    ++*at;
    return true;
}

/* `budget` bounds the items that are looked at. */
static bool may_be_large(PyObject *value, Py_ssize_t limit, int *budget) {
    if (!is_container(value))
        return is_long_string(value, limit);
    PyObject *key, *item;
    for (Py_ssize_t at = 0; next_item(value, &at, &key, &item);)
        if (--*budget < 0 || may_be_large(item, limit, budget))
            return true;
    return false;
}

static int add_items(brief *self, PyObject *container, int depth) {
    PyObject *key = NULL, *item;
    int status = 0;
    for (Py_ssize_t at = 0, count = 0;
         status == 0 && !is_full(self) && next_item(container, &at, &key, &item); count++) {
        Py_XINCREF(key);
        Py_INCREF(item);
        if ((count > 0 && add_ascii(self, ", ") < 0) ||
            (key && (add_value(self, key, depth) < 0 || add_ascii(self, ": ") < 0)))
            status = -1;
        else
            status = add_value(self, item, depth);
        Py_XDECREF(key);
        Py_DECREF(item);
    }
    bool is_single = PyTuple_CheckExact(container) && PyTuple_GET_SIZE(container) == 1;
    return status == 0 && is_single ? add_ascii(self, ",") : status;
}

static int add_container(brief *self, PyObject *value, int depth) {
    const char *ends = PyList_CheckExact(value) ? "[]" : PyTuple_CheckExact(value) ? "()" : "{}";
    int is_cycle = _PyUnicodeWriter_WriteChar(&self->text, ends[0]) < 0 ? -1 : Py_ReprEnter(value);
    if (is_cycle < 0)
        return -1;
    int status = is_cycle ? add_ascii(self, "...") : add_items(self, value, depth + 1);
    if (!is_cycle)
        Py_ReprLeave(value);
    return status < 0 ? -1 : _PyUnicodeWriter_WriteChar(&self->text, ends[1]);
}

static int add_value(brief *self, PyObject *value, int depth) {
    if (depth < MOST_DEPTH && is_container(value) &&
        may_be_large(value, self->limit, &(int){FEW_ITEMS}))
        return add_container(self, value, depth);
    PyObject *shown =
        is_long_string(value, self->limit) ? head_of(value, self->limit) : Py_NewRef(value);
    PyObject *text = shown ? PyObject_Repr(shown) : NULL;
    int status = text ? _PyUnicodeWriter_WriteStr(&self->text, text) : -1;
    Py_XDECREF(shown);
    Py_XDECREF(text);
    return status;
}

PyObject *brief_repr(PyObject *value, Py_ssize_t limit) {
    if (!may_be_large(value, limit, &(int){FEW_ITEMS}))
        return PyObject_Repr(value);
    brief self = {.limit = limit};
    _PyUnicodeWriter_Init(&self.text);
    self.text.overallocate = is_container(value); /* or else its one piece is not copied */
    if (add_value(&self, value, 0) == 0)
        return _PyUnicodeWriter_Finish(&self.text);
    _PyUnicodeWriter_Dealloc(&self.text);
    return NULL;
}
