/* Mounts, and the file trees that Python serves. Such a tree is an ortet._mounts.Served, whose
 * methods return an errno value in place of raising. They are called with or without the GIL. */
#include "binding.h"

#include <errno.h>
#include <string.h>

/* Releases the reply and the GIL, and returns the errno value. */
static int conclude(PyObject *reply, PyGILState_STATE gil) {
    int failure = reply && PyLong_Check(reply) ? (int)PyLong_AsLong(reply) : 0;
    if (PyErr_Occurred()) {
        failure = EIO;
        bool was_interrupted = PyErr_ExceptionMatches(PyExc_KeyboardInterrupt);
        PyErr_Clear();
        if (was_interrupted) /* It cannot pass through the library, so it is raised again after. */
            PyErr_SetInterrupt();
    }
    Py_XDECREF(reply);
    PyGILState_Release(gil);
    return failure;
}

static int source_stat(ortet_file_info *out, const char *path, void *user) {
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *reply = PyObject_CallMethod(user, "stat", "N", path_to_python(path));
    int is_folder;
    *out = (ortet_file_info){0};
    if (reply && !PyLong_Check(reply) &&
        PyArg_ParseTuple(reply, "pIKK", &is_folder, &out->mode, &out->length, &out->modified))
        out->type = is_folder ? ORTET_FOLDER : ORTET_REGULAR;
    return conclude(reply, gil);
}

static int source_list(const char *path, ortet_name_fn *each, void *sink, void *user) {
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *reply = PyObject_CallMethod(user, "list", "N", path_to_python(path));
    if (reply && PyTuple_Check(reply))
        give_names(reply, "a file's name", each, sink);
    return conclude(reply, gil);
}

static int source_read(const char *path, uint64_t offset, char *to, size_t *length, void *user) {
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *reply = PyObject_CallMethod(user, "read", "NKK", path_to_python(path),
                                          (unsigned long long)offset, (unsigned long long)*length);
    char *data;
    Py_ssize_t given;
    if (reply && !PyLong_Check(reply) && PyBytes_AsStringAndSize(reply, &data, &given) == 0) {
        if ((size_t)given < *length)
            *length = (size_t)given;
        memcpy(to, data, *length);
    }
    return conclude(reply, gil);
}

void read_mount(void *out, reader *fields) {
    ortet_mount *mount = out;
    mount->size = sizeof *mount;
    mount->guest_path = read_path(fields, "a mount's guest_path");
    mount->mode = (ortet_mount_mode)read_number(fields);
    mount->host_path = read_optional_path(fields, "a mount's host_path");
    ortet_file_source *source =
        mount->host_path ? NULL : arena_zeroed(fields->memory, 1, sizeof *source);
    if (source)
        *source = (ortet_file_source){sizeof *source, source_stat, source_list, source_read,
                                      .user = read_object(fields)};
    mount->source = source;
}
