/* Sizes, limits and lengths of up to 64 bits. */
#include "width.h"

#include <sys/stat.h>

#include "pycore_abstract.h"

int64_t ortet_as_size(PyObject *number) {
    if (!PyLong_Check(number))
        return PyLong_AsSsize_t(number); /* for its TypeError */
    int overflow;
    int64_t size = PyLong_AsLongLongAndOverflow(number, &overflow);
    return overflow ? PyLong_AsSsize_t(number) : size;
}

int ortet_convert_optional_size(PyObject *index_or_none, int64_t *out) {
    if (!PyIndex_Check(index_or_none)) {
        Py_ssize_t unused;
        return _Py_convert_optional_to_ssize_t(index_or_none, &unused);
    }
    *out = PyLong_AsLongLong(index_or_none);
    return *out != -1 || !PyErr_Occurred();
}

Py_ssize_t ortet_as_bound(PyObject *number) {
    if (PyLong_CheckExact(number) && PyUnstable_Long_IsCompact((PyLongObject *)number))
        return PyUnstable_Long_CompactValue((PyLongObject *)number);
    return ortet_clamp(ortet_as_size(number));
}

Py_ssize_t ortet_index_as_bound(PyObject *index, PyObject *error) {
    int overflow;
    int64_t size = PyLong_AsLongLongAndOverflow(index, &overflow);
    return overflow ? PyNumber_AsSsize_t(index, error) : ortet_clamp(size);
}

Py_ssize_t ortet_narrow_length(int64_t length) {
    if (length <= PY_SSIZE_T_MAX)
        return (Py_ssize_t)length;
    PyErr_NoMemory();
    return -1;
}

int64_t ortet_length(PyObject *sized) {
    const PySequenceMethods *methods = Py_TYPE(sized)->tp_as_sequence;
    if (methods && methods->sq_length)
        return ortet_call_length(methods->sq_length, sized);
    return PyMapping_Size(sized);
}

PyObject *ortet_item(PyObject *sequence, int64_t index) {
    if (index <= PY_SSIZE_T_MAX)
        return PySequence_GetItem(sequence, (Py_ssize_t)index);
    PyObject *key = PyLong_FromLongLong(index);
    PyObject *item = key ? PyObject_GetItem(sequence, key) : NULL;
    Py_XDECREF(key);
    return item;
}

Py_ssize_t ortet_read_size(int descriptor, Py_ssize_t wanted) {
    struct stat file;
    if (wanted <= LARGE_READ || fstat(descriptor, &file) != 0)
        return Py_MIN(wanted, LARGE_READ);
    return (Py_ssize_t)Py_MIN(wanted, Py_MAX(file.st_size, LARGE_READ));
}
