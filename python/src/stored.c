/* Snapshots as bytes and files. All of it runs without the GIL, as a state may be large. */
#include "binding.h"

bool parse_key(ortet_span *out, PyObject *key, arena *memory) {
    if (key == Py_None)
        return true;
    if (!span_from_python(out, key, "key", memory))
        return false;
    if (!out->length) /* The library would take it for none, and authenticate nothing. */
        raise_error("InvalidError", "the key is empty");
    return out->length > 0;
}

static bool parse_base(ortet_snapshot **out, PyObject *base) {
    if (Py_TYPE(base) == snapshot_type)
        *out = ((snapshot_object *)base)->snapshot;
    else if (base != Py_None)
        raise_error("InvalidTypeError", "base must be a Snapshot, not %R", base);
    return *out || base == Py_None;
}

/* The path of a file, or else the key of `store`. */
static bool parse_place(const char **out, PyObject *place, const ortet_store *store,
                        arena *memory) {
    return store ? name_from_python(out, place, "the key", memory)
                 : path_from_python(out, place, "path", memory);
}

/* `args` is (path, portable, key), and maybe a base and a store. With ... for the path it returns
 * the bytes. */
PyObject *snapshot_save(PyObject *object, PyObject *args) {
    ortet_snapshot *snapshot = ((snapshot_object *)object)->snapshot;
    PyObject *path, *key, *base = Py_None, *holder = Py_None;
    int portable;
    if (!PyArg_ParseTuple(args, "OpO|OO", &path, &portable, &key, &base, &holder))
        return NULL;
    ortet_store *store = store_of(holder);
    ortet_error err, warning = {0};
    ortet_save_options options = {
        .size = sizeof options, .portable = portable, .warning = &warning};
    arena memory = {0};
    const char *file = NULL;
    ortet_buffer bytes = {0};
    PyObject *saved = NULL;
    if (parse_base(&options.base, base) && parse_key(&options.key, key, &memory) &&
        ((path == Py_Ellipsis && !store) || parse_place(&file, path, store, &memory))) {
        PyThreadState *thread = gil_release();
        ortet_status status = store  ? ortet_snapshot_put(snapshot, store, file, &options, &err)
                              : file ? ortet_snapshot_save(snapshot, file, &options, &err)
                                     : ortet_snapshot_to_bytes(&bytes, snapshot, &options, &err);
        gil_take(thread);
        if (status != ORTET_OK)
            raise_status(&err);
        else if (!warning.status ||
                 PyErr_WarnFormat(PyExc_RuntimeWarning, 2, "%s", warning.message) == 0)
            saved = PyBytes_FromStringAndSize(bytes.data, (Py_ssize_t)bytes.length);
    }
    ortet_buffer_free(&bytes);
    arena_free(&memory);
    return saved;
}

PyObject *snapshot_hash(PyObject *object, PyObject *Py_UNUSED(args)) {
    ortet_hash hash;
    ortet_error err;
    PyThreadState *thread = gil_release();
    ortet_status status = ortet_snapshot_hash(&hash, ((snapshot_object *)object)->snapshot, &err);
    gil_take(thread);
    return status == ORTET_OK ? PyUnicode_FromString(hash.text) : raise_status(&err);
}

bool parse_load(parsed_load *out, PyObject *args, bool is_path) {
    PyObject *source, *key, *limits, *base = Py_None, *holder = Py_None;
    int embedded_guests, files_only;
    *out = (parsed_load){.options.size = sizeof out->options};
    if (!PyArg_ParseTuple(args, "OpOOp|OO", &source, &embedded_guests, &key, &limits, &files_only,
                          &base, &holder) ||
        !parse_base(&out->options.base, base))
        return false;
    out->store = store_of(holder);
    out->options.embedded_guests = embedded_guests;
    out->options.files_only = files_only;
    if ((is_path ? parse_place(&out->path, source, out->store, &out->memory)
                 : span_from_python(&out->data, source, "data", &out->memory)) &&
        parse_key(&out->options.key, key, &out->memory) &&
        limits_from_python(&out->options.limits, &out->limits, limits))
        return true;
    arena_free(&out->memory);
    return false;
}

static PyObject *load(PyObject *object, PyObject *args, bool is_path) {
    ortet_runtime *runtime = runtime_of(object);
    parsed_load parsed;
    if (!parse_load(&parsed, args, is_path))
        return NULL;
    ortet_snapshot *snapshot;
    ortet_error err;
    PyThreadState *thread = gil_release();
    if (parsed.store)
        ortet_snapshot_get(&snapshot, runtime, parsed.store, parsed.path, &parsed.options, &err);
    else if (is_path)
        ortet_snapshot_load(&snapshot, runtime, parsed.path, &parsed.options, &err);
    else
        ortet_snapshot_from_bytes(&snapshot, runtime, parsed.data, &parsed.options, &err);
    gil_take(thread);
    arena_free(&parsed.memory);
    return snapshot_wrap(snapshot, NULL, &err);
}

PyObject *runtime_load(PyObject *object, PyObject *args) {
    return load(object, args, true);
}

PyObject *runtime_from_bytes(PyObject *object, PyObject *args) {
    return load(object, args, false);
}

PyObject *module_inspect(PyObject *Py_UNUSED(module), PyObject *args) {
    parsed_load parsed;
    if (!parse_load(&parsed, args, true))
        return NULL;
    ortet_value *facts;
    ortet_error err;
    PyThreadState *thread = gil_release();
    ortet_status status = ortet_inspect(&facts, parsed.path, &parsed.options, &err);
    gil_take(thread);
    arena_free(&parsed.memory);
    return value_take(status, &facts, &err);
}
