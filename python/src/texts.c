/* The library's helpers for front ends: reading options, and cutting text for a model. */
#include "binding.h"

#include <string.h>

PyObject *module_parse_duration(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *text;
    double seconds;
    ortet_error err;
    if (!PyArg_ParseTuple(args, "y", &text))
        return NULL;
    return ortet_parse_duration(&seconds, NULL, text, &err) ? raise_status(&err)
                                                            : PyFloat_FromDouble(seconds);
}

PyObject *module_parse_size(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *text;
    uint64_t bytes;
    ortet_error err;
    if (!PyArg_ParseTuple(args, "y", &text))
        return NULL;
    return ortet_parse_size(&bytes, NULL, text, &err) ? raise_status(&err)
                                                      : PyLong_FromUnsignedLongLong(bytes);
}

PyObject *module_parse_mount(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *text;
    if (!PyArg_ParseTuple(args, "y", &text))
        return NULL;
    char *copy = strdup(text);
    if (!copy)
        return PyErr_NoMemory();
    ortet_mount mount = {.size = sizeof mount};
    ortet_error err;
    PyObject *parsed = ortet_parse_mount(&mount, NULL, copy, &err)
                           ? raise_status(&err)
                           : Py_BuildValue("yyi", mount.host_path, mount.guest_path, mount.mode);
    free(copy);
    return parsed;
}

PyObject *module_shorten(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *given, *pair = NULL;
    Py_ssize_t most;
    arena memory = {0};
    ortet_span text;
    if (PyArg_ParseTuple(args, "Un", &given, &most) &&
        span_from_python(&text, given, "text", &memory)) {
        ortet_buffer shown;
        size_t cut;
        ortet_error err;
        ortet_status status = ortet_shorten(&shown, &cut, text, most < 0 ? 0 : (size_t)most, &err);
        pair = Py_BuildValue("Nn", text_take(status, &shown, &err), (Py_ssize_t)cut);
    }
    arena_free(&memory);
    return pair;
}

PyObject *module_picture_type(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *data;
    Py_ssize_t length;
    if (!PyArg_ParseTuple(args, "y#", &data, &length))
        return NULL;
    return Py_BuildValue("z", ortet_picture_type((ortet_span){data, (size_t)length}));
}
