/* The file tree of a sandbox or snapshot. The GIL is held throughout, so these calls overlap with
 * each other, a step or a close only inside a file source, where the library refuses them. */
#include "binding.h"

typedef struct files_object {
    PyObject ob_base;
    PyObject *owner;
} files_object;

static PyObject *files_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *owner;
    if (!PyArg_ParseTuple(args, "O", &owner))
        return NULL;
    if (Py_TYPE(owner) != sandbox_type && Py_TYPE(owner) != snapshot_type &&
        Py_TYPE(owner) != instance_type)
        return raise_error("InvalidTypeError", "%R has no files", owner);
    files_object *self = object_new(type);
    if (self)
        self->owner = Py_NewRef(owner);
    return (PyObject *)self;
}

PyObject *files_owner(PyObject *object) {
    return ((files_object *)object)->owner;
}

static void files_dealloc(PyObject *object) {
    Py_XDECREF(((files_object *)object)->owner);
    object_free(object);
}

typedef struct file_call {
    ortet_files *files;
    PyObject *lender; /* an instance, or NULL */
    const char *path;
    arena memory;
    ortet_error err;
} file_call;

/* On failure the call is over. Otherwise it goes on to end_call. `path` may be NULL. */
static bool begin_call(file_call *call, PyObject *object, PyObject *path) {
    PyObject *owner = ((files_object *)object)->owner;
    if (!path || path_from_python(&call->path, path, "path", &call->memory)) {
        if (Py_TYPE(owner) == snapshot_type)
            call->files = ortet_snapshot_files(((snapshot_object *)owner)->snapshot);
        else if (Py_TYPE(owner) == instance_type)
            call->files = instance_lend_files(call->lender = owner);
        else if (sandbox_enter((sandbox_object *)owner, false))
            call->files = ortet_sandbox_files(((sandbox_object *)owner)->box);
    }
    if (!call->files)
        arena_free(&call->memory);
    return call->files != NULL;
}

static bool end_call(file_call *call, ortet_status status) {
    arena_free(&call->memory);
    if (call->lender)
        instance_return_files(call->lender);
    if (status != ORTET_OK)
        raise_status(&call->err);
    return status == ORTET_OK;
}

static PyObject *end_change(file_call *call, ortet_status status) {
    return end_call(call, status) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *take_bytes(ortet_buffer *buffer) {
    PyObject *bytes = PyBytes_FromStringAndSize(buffer->data, (Py_ssize_t)buffer->length);
    ortet_buffer_free(buffer);
    return bytes;
}

typedef ortet_status bytes_fn(ortet_buffer *, ortet_files *, const char *, ortet_error *);

static PyObject *find_bytes(PyObject *object, PyObject *path, bytes_fn *find) {
    file_call call = {0};
    ortet_buffer found;
    if (!begin_call(&call, object, path) ||
        !end_call(&call, find(&found, call.files, call.path, &call.err)))
        return NULL;
    return take_bytes(&found);
}

static PyObject *files_read(PyObject *object, PyObject *path) {
    return find_bytes(object, path, ortet_files_read);
}

static PyObject *files_read_link(PyObject *object, PyObject *path) {
    return find_bytes(object, path, ortet_files_read_link);
}

static PyObject *files_write(PyObject *object, PyObject *args) {
    PyObject *path, *contents;
    if (!PyArg_ParseTuple(args, "OO", &path, &contents))
        return NULL;
    file_call call = {0};
    ortet_span data;
    if (!span_from_python(&data, contents, "a file's contents", &call.memory)) {
        arena_free(&call.memory);
        return NULL;
    }
    if (!begin_call(&call, object, path))
        return NULL;
    return end_change(&call, ortet_files_write(call.files, call.path, data, &call.err));
}

static PyObject *files_mkdir(PyObject *object, PyObject *path) {
    file_call call = {0};
    if (!begin_call(&call, object, path))
        return NULL;
    return end_change(&call, ortet_files_mkdir(call.files, call.path, &call.err));
}

static PyObject *files_remove(PyObject *object, PyObject *args) {
    PyObject *path;
    int recursive;
    file_call call = {0};
    if (!PyArg_ParseTuple(args, "Op", &path, &recursive) || !begin_call(&call, object, path))
        return NULL;
    return end_change(&call, ortet_files_remove(call.files, call.path, recursive, &call.err));
}

static PyObject *files_exists(PyObject *object, PyObject *path) {
    file_call call = {0};
    ortet_file_info info;
    if (!begin_call(&call, object, path) ||
        !end_call(&call, ortet_files_stat(&info, call.files, call.path, &call.err)))
        return NULL;
    return PyBool_FromLong(info.type != ORTET_ABSENT);
}

static PyObject *files_stat(PyObject *object, PyObject *path) {
    static const char *const kinds[] = {
        [ORTET_REGULAR] = "file", [ORTET_FOLDER] = "folder", [ORTET_DEVICE] = "device"};
    file_call call = {0};
    ortet_file_info info;
    if (!begin_call(&call, object, path) ||
        !end_call(&call, ortet_files_stat(&info, call.files, call.path, &call.err)))
        return NULL;
    if (info.type == ORTET_ABSENT)
        return Py_NewRef(Py_None);
    return Py_BuildValue("sKId", kinds[info.type], (unsigned long long)info.length, info.mode,
                         (double)info.modified / 1e9);
}

typedef ortet_status names_fn(ortet_value **, ortet_files *, const char *, ortet_error *);

static PyObject *find_names(PyObject *object, PyObject *path, names_fn *find) {
    file_call call = {0};
    ortet_value *names;
    if (!begin_call(&call, object, path) ||
        !end_call(&call, find(&names, call.files, call.path, &call.err)))
        return NULL;
    PyObject *list = PyList_New(names->length);
    for (uint32_t i = 0; list && i < names->length; i++) {
        /* As in os.listdir, a name that is not UTF-8 still leads back to its file. */
        const ortet_value *name = &names->as.items[i];
        PyObject *item = PyUnicode_DecodeUTF8(name->as.data, name->length, "surrogateescape");
        if (!item || PyList_SetItem(list, i, item) < 0)
            Py_CLEAR(list);
    }
    ortet_value_free(names);
    return list;
}

static PyObject *files_list(PyObject *object, PyObject *path) {
    return find_names(object, path, ortet_files_list);
}

static PyObject *files_glob(PyObject *object, PyObject *pattern) {
    return find_names(object, pattern, ortet_files_glob);
}

/* For these four, None means all the overlays. */

typedef ortet_status changes_fn(ortet_value **, ortet_files *, const char *, ortet_error *);

static PyObject *find_changes(PyObject *object, PyObject *path, changes_fn *find) {
    file_call call = {0};
    ortet_value *changes;
    if (!begin_call(&call, object, path == Py_None ? NULL : path) ||
        !end_call(&call, find(&changes, call.files, call.path, &call.err)))
        return NULL;
    return value_take(ORTET_OK, &changes, NULL);
}

static PyObject *files_changes(PyObject *object, PyObject *path) {
    return find_changes(object, path, ortet_files_changes);
}

static PyObject *files_ignored(PyObject *object, PyObject *path) {
    return find_changes(object, path, ortet_files_ignored);
}

/* The arguments are an overlay's path or None, and whether each flag is set. */
static bool begin_with_flags(file_call *call, unsigned *flags, PyObject *object, PyObject *args) {
    PyObject *path;
    int ignored, git_config = 0;
    if (!PyArg_ParseTuple(args, "Op|p", &path, &ignored, &git_config))
        return false;
    *flags = (ignored ? ORTET_WITH_IGNORED : 0) | (git_config ? ORTET_WITH_GIT_CONFIG : 0);
    return begin_call(call, object, path == Py_None ? NULL : path);
}

static PyObject *files_diff(PyObject *object, PyObject *args) {
    file_call call = {0};
    unsigned flags;
    ortet_buffer diff;
    if (!begin_with_flags(&call, &flags, object, args) ||
        !end_call(&call, ortet_files_diff_with(&diff, call.files, call.path, flags, &call.err)))
        return NULL;
    return take_bytes(&diff);
}

static PyObject *files_apply(PyObject *object, PyObject *args) {
    file_call call = {0};
    unsigned flags;
    if (!begin_with_flags(&call, &flags, object, args))
        return NULL;
    return end_change(&call, ortet_files_apply_with(call.files, call.path, flags, &call.err));
}

typedef ortet_status archive_fn(ortet_files *, const char *, const char *, ortet_archive_format,
                                ortet_error *);

static PyObject *move_archive(PyObject *object, PyObject *args, archive_fn *move) {
    PyObject *path, *archive;
    int is_agentfs;
    if (!PyArg_ParseTuple(args, "OOp", &path, &archive, &is_agentfs))
        return NULL;
    file_call call = {0};
    const char *host_path;
    if (!path_from_python(&host_path, archive, "host_path", &call.memory)) {
        arena_free(&call.memory);
        return NULL;
    }
    if (!begin_call(&call, object, path))
        return NULL;
    ortet_archive_format format = is_agentfs ? ORTET_AGENTFS : ORTET_TAR;
    return end_change(&call, move(call.files, call.path, host_path, format, &call.err));
}

static PyObject *files_export(PyObject *object, PyObject *args) {
    return move_archive(object, args, ortet_files_export);
}

static PyObject *files_import(PyObject *object, PyObject *args) {
    return move_archive(object, args, ortet_files_import);
}

static PyMethodDef files_methods[] = {
    {"read", files_read, METH_O, NULL},
    {"read_link", files_read_link, METH_O, NULL},
    {"write", files_write, METH_VARARGS, NULL},
    {"mkdir", files_mkdir, METH_O, NULL},
    {"remove", files_remove, METH_VARARGS, NULL},
    {"exists", files_exists, METH_O, NULL},
    {"stat", files_stat, METH_O, NULL},
    {"list", files_list, METH_O, NULL},
    {"glob", files_glob, METH_O, NULL},
    {"changes", files_changes, METH_O, NULL},
    {"ignored", files_ignored, METH_O, NULL},
    {"diff", files_diff, METH_VARARGS, NULL},
    {"apply", files_apply, METH_VARARGS, NULL},
    {"export", files_export, METH_VARARGS, NULL},
    {"import_", files_import, METH_VARARGS, NULL},
    {0},
};

static PyType_Slot files_slots[] = {
    {Py_tp_new, files_new},
    {Py_tp_dealloc, files_dealloc},
    {Py_tp_methods, files_methods},
    {0},
};

PyType_Spec files_spec = {"ortet._core.Files", sizeof(files_object), 0, SEALED_TYPE, files_slots};
