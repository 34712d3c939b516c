/* Snapshots as bytes and files. All of it runs without the GIL, as a state may be large. */
#include "binding.h"

ortet_span read_key(reader *in) {
    ortet_span key = read_optional_span(in, "key");
    if (key.data && !key.length) /* The library would take it for none, and authenticate nothing. */
        raise_error("InvalidError", "the key is empty");
    return key;
}

static ortet_snapshot *read_base(reader *in) {
    PyObject *base = read_object(in);
    if (base != Py_None && !snapshot_of(base))
        raise_error("InvalidTypeError", "base must be a Snapshot, not %R", base);
    return snapshot_of(base);
}

/* Reads a store and a key of it, or else None and the path of a file. */
static const char *read_place(ortet_store **store, reader *in) {
    *store = store_of(read_object(in));
    return *store ? read_name(in, "the key") : read_path(in, "path");
}

/* It returns the bytes if its arguments end before a place. */
METHOD(snapshot_save) {
    ortet_snapshot *snapshot = snapshot_of(object);
    ortet_error warning = {0};
    ortet_save_options options = {.size = sizeof options, .warning = &warning};
    options.portable = read_flag(in);
    options.key = read_key(in);
    options.base = read_base(in);
    ortet_store *store = NULL;
    const char *place = in->next < in->count ? read_place(&store, in) : NULL;
    if (PyErr_Occurred())
        return NULL;
    ortet_buffer bytes = {0};
    PyThreadState *thread = gil_release();
    ortet_status status = store   ? ortet_snapshot_put(snapshot, store, place, &options, err)
                          : place ? ortet_snapshot_save(snapshot, place, &options, err)
                                  : ortet_snapshot_to_bytes(&bytes, snapshot, &options, err);
    gil_take(thread);
    PyObject *saved = bytes_take(status, &bytes, err);
    if (saved && warning.status && PyErr_WarnFormat(PyExc_RuntimeWarning, 2, "%s", warning.message))
        Py_CLEAR(saved);
    return saved;
}

METHOD(snapshot_hash) {
    ortet_snapshot *snapshot = snapshot_of(object);
    ortet_hash hash;
    PyThreadState *thread = gil_release();
    ortet_status status = ortet_snapshot_hash(&hash, snapshot, err);
    gil_take(thread);
    return status == ORTET_OK ? PyUnicode_FromString(hash.text) : raise_status(err);
}

ortet_load_options read_load_options(reader *in) {
    ortet_load_options options = {.size = sizeof options};
    options.key = read_key(in);
    options.limits = read_limits(in);
    options.embedded_guests = read_flag(in);
    options.files_only = read_flag(in);
    options.base = read_base(in);
    return options;
}

METHOD(runtime_load) {
    ortet_runtime *runtime = runtime_of(object);
    ortet_store *store;
    const char *place = read_place(&store, in);
    ortet_load_options options = read_load_options(in);
    snapshot_object *self = object_new(&snapshot_class);
    if (!self)
        return NULL;
    PyThreadState *thread = gil_release();
    ortet_status status =
        store ? ortet_snapshot_get(&self->snapshot, runtime, store, place, &options, err)
              : ortet_snapshot_load(&self->snapshot, runtime, place, &options, err);
    gil_take(thread);
    return object_or_raise(self, status, err);
}

METHOD(runtime_from_bytes) {
    ortet_span data = read_span(in, "data");
    ortet_load_options options = read_load_options(in);
    snapshot_object *self = object_new(&snapshot_class);
    if (!self)
        return NULL;
    PyThreadState *thread = gil_release();
    ortet_status status =
        ortet_snapshot_from_bytes(&self->snapshot, runtime_of(object), data, &options, err);
    gil_take(thread);
    return object_or_raise(self, status, err);
}

METHOD(core_inspect) {
    const char *path = read_path(in, "path");
    ortet_load_options options = read_load_options(in);
    if (PyErr_Occurred())
        return NULL;
    ortet_value *facts;
    PyThreadState *thread = gil_release();
    ortet_status status = ortet_inspect(&facts, path, &options, err);
    gil_take(thread);
    return value_take(status, &facts, err);
}
