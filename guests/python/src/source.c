/* The text of a run, for tracebacks and inspect.
 *
 * It hangs on the file name of the run's code objects, so it lives exactly as long as something can
 * ask for it, and two runs of one name each keep their own. */
#include "runtime.h"

#include <stddef.h>

struct source {
    PyUnicodeObject name;
    PyObject *text;  /* bytes */
    PyObject *lines; /* linecache's, once it has asked */
    source *older, **link;
};

PyObject *source_new(PyObject *name, const char *text, uint32_t length) {
    PyObject *arguments = PyTuple_Pack(1, name);
    source *self =
        arguments ? (source *)PyUnicode_Type.tp_new(&source_type, arguments, NULL) : NULL;
    Py_XDECREF(arguments);
    if (!self)
        return NULL;
    self->link = &guest.sources;
    self->older = guest.sources;
    if (self->older)
        self->older->link = &self->older;
    guest.sources = self;
    self->lines = Py_None;
    self->text = PyBytes_FromStringAndSize(text, (Py_ssize_t)length);
    if (!self->text)
        Py_CLEAR(self);
    return (PyObject *)self;
}

static void source_dealloc(PyObject *object) {
    source *self = (source *)object;
    if (self->link) {
        *self->link = self->older;
        if (self->older)
            self->older->link = self->link;
    }
    Py_XDECREF(self->text);
    Py_XDECREF(self->lines);
    PyUnicode_Type.tp_dealloc(object);
}

/* Copies and pickles are plain strings. */
static PyObject *source_reduce(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    return Py_BuildValue("O(N)", &PyUnicode_Type, PyUnicode_FromObject(self));
}

static PyMethodDef source_methods[] = {
    {"__reduce__", source_reduce, METH_NOARGS, NULL},
    {0},
};

static PyMemberDef source_members[] = {
    {"text", Py_T_OBJECT_EX, offsetof(source, text), Py_READONLY, NULL},
    {"lines", Py_T_OBJECT_EX, offsetof(source, lines), 0, NULL},
    {0},
};

PyTypeObject source_type = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "_ortet.Source",
    .tp_basicsize = sizeof(source),
    .tp_dealloc = source_dealloc,
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_methods = source_methods,
    .tp_members = source_members,
    .tp_base = &PyUnicode_Type,
};

static PyObject *find_source(PyObject *Py_UNUSED(module), PyObject *name) {
    if (Py_IS_TYPE(name, &source_type))
        return Py_NewRef(name);
    for (source *s = guest.sources; s && PyUnicode_Check(name); s = s->older)
        if (PyUnicode_Compare((PyObject *)s, name) == 0)
            return Py_NewRef(s);
    Py_RETURN_NONE;
}

static PyObject *newest_source(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    return Py_NewRef(guest.sources ? (PyObject *)guest.sources : Py_None);
}

PyMethodDef source_functions[] = {
    {"find_source", find_source, METH_O, "The newest live Source of that name, or None."},
    {"newest_source", newest_source, METH_NOARGS, "The Source of the run in progress."},
    {0},
};
