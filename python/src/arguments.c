/* A method's arguments as what the library takes. */
#include "binding.h"

#include <math.h>
#include <string.h>

PyObject *call_method(method_body *body, PyObject *object, PyObject *args) {
    arena memory = {0};
    reader in = reader_of(args, &memory);
    ortet_error err;
    PyObject *returned = body(object, &in, &err);
    arena_free(&memory);
    return returned;
}

reader reader_of(PyObject *tuple, arena *memory) {
    return (reader){tuple, tuple == Py_None ? 0 : PyTuple_Size(tuple), 0, memory};
}

PyObject *read_object(reader *in) {
    Py_ssize_t index = in->next++;
    return index < in->count && !PyErr_Occurred() ? PyTuple_GetItem(in->tuple, index) : Py_None;
}

bool read_none(reader *in) {
    bool is_none = read_object(in) == Py_None;
    if (!is_none)
        in->next--;
    return is_none;
}

bool read_flag(reader *in) {
    return PyObject_IsTrue(read_object(in)) > 0;
}

uint64_t read_number(reader *in) {
    PyObject *number = read_object(in);
    return number == Py_None ? 0 : PyLong_AsUnsignedLongLongMask(number);
}

double read_timeout(reader *in) {
    PyObject *timeout = read_object(in);
    if (timeout == Py_None)
        return 0;
    double seconds = PyFloat_AsDouble(timeout);
    if (PyErr_Occurred()) {
        PyErr_Clear();
        raise_error("InvalidTypeError", "timeout must be a number of seconds, not %R", timeout);
    } else if (!(seconds > 0 && isfinite(seconds))) {
        raise_error("InvalidError", "timeout must be finite and above 0, not %R", timeout);
    }
    return seconds;
}

ortet_span read_span(reader *in, const char *what) {
    ortet_span span = {0};
    PyObject *object = read_object(in);
    if (!PyErr_Occurred())
        span_from_python(&span, object, what, in->memory);
    return span;
}

static const char *c_string(PyObject *object, const char *what, arena *memory) {
    ortet_span span;
    if (PyErr_Occurred() || !span_from_python(&span, object, what, memory))
        return NULL;
    if (strlen(span.data) == span.length)
        return span.data;
    raise_error("InvalidError", "%s contains a NUL character", what);
    return NULL;
}

const char *read_name(reader *in, const char *what) {
    PyObject *name = read_object(in);
    if (!PyUnicode_Check(name) && !PyErr_Occurred())
        wrong_type(name, what, "must be a str");
    return c_string(name, what, in->memory);
}

const char *read_path(reader *in, const char *what) {
    PyObject *given = read_object(in);
    if (PyErr_Occurred())
        return NULL;
    PyObject *path = arena_keep(in->memory, PyOS_FSPath(given));
    if (path && PyUnicode_Check(path)) {
        path = arena_keep(in->memory, PyUnicode_AsEncodedString(path, "utf-8", "surrogateescape"));
    } else if (!path && PyErr_ExceptionMatches(PyExc_TypeError)) {
        PyErr_Clear();
        wrong_type(given, what, "must be a str or a path");
    }
    return c_string(path, what, in->memory);
}

ortet_span read_optional_span(reader *in, const char *what) {
    return read_none(in) ? (ortet_span){0} : read_span(in, what);
}

const char *read_optional_name(reader *in, const char *what) {
    return read_none(in) ? NULL : read_name(in, what);
}

const char *read_optional_path(reader *in, const char *what) {
    return read_none(in) ? NULL : read_path(in, what);
}

const ortet_value *read_value(reader *in, const char *what) {
    ortet_value *value = read_none(in) ? NULL : arena_zeroed(in->memory, 1, sizeof *value);
    return value && value_from_python(value, read_object(in), what, in->memory) ? value : NULL;
}

/* From the packed form of an ortet.Limits. */
const ortet_limits *read_limits(reader *in) {
    ortet_limits *limits = read_none(in) ? NULL : arena_zeroed(in->memory, 1, sizeof *limits);
    if (!limits ||
        !PyArg_ParseTuple(read_object(in), "dKKKKIIdd", &limits->timeout, &limits->fuel,
                          &limits->output, &limits->memory, &limits->disk, &limits->tool_calls,
                          &limits->processes, &limits->tool_wait, &limits->cpu))
        return NULL;
    limits->size = sizeof *limits;
    return limits;
}

/* Begins to read a tuple into an array, with `size` bytes for each item. NULL for None. */
static void *begin_array(reader *items, size_t *count, reader *in, size_t size) {
    *items = reader_of(read_object(in), in->memory);
    if (items->tuple == Py_None || PyErr_Occurred())
        return NULL;
    *count = (size_t)items->count;
    return arena_zeroed(in->memory, *count, size);
}

const char *const *read_paths(size_t *count, reader *in, const char *what) {
    reader items;
    const char **paths = begin_array(&items, count, in, sizeof *paths);
    for (size_t i = 0; paths && i < *count; i++)
        paths[i] = read_path(&items, what);
    return paths;
}

void *read_structs(size_t *count, reader *in, size_t size, struct_reader *read) {
    reader items;
    void **pointers = begin_array(&items, count, in, sizeof *pointers + size);
    for (size_t i = 0; pointers && i < *count; i++) {
        reader fields = reader_of(read_object(&items), in->memory);
        pointers[i] = (char *)(pointers + *count) + i * size;
        read(pointers[i], &fields);
    }
    return pointers;
}

void give_names(PyObject *reply, const char *what, ortet_name_fn *each, void *sink) {
    arena memory = {0};
    reader names = reader_of(reply ? reply : Py_None, &memory);
    for (const char *name; names.next < names.count && (name = read_path(&names, what));)
        each(name, sink);
    arena_free(&memory);
}

void give_bytes(PyObject *reply, const char *what, ortet_bytes_fn *give, void *sink) {
    arena memory = {0};
    ortet_span data;
    if (reply && reply != Py_None && span_from_python(&data, reply, what, &memory))
        give(data, sink);
    arena_free(&memory);
}
