/* The options of a new sandbox or a fork. The wrappers have checked their numbers. */
#include "binding.h"

bool limits_from_python(const ortet_limits **out, ortet_limits *storage, PyObject *packed) {
    *storage = (ortet_limits){.size = sizeof *storage};
    *out = packed == Py_None ? NULL : storage;
    return !*out || PyArg_ParseTuple(packed, "dKKKKIIdd", &storage->timeout, &storage->fuel,
                                     &storage->output, &storage->memory, &storage->disk,
                                     &storage->tool_calls, &storage->processes, &storage->tool_wait,
                                     &storage->cpu);
}

PyObject *limits_to_python(const ortet_limits *limits) {
    return Py_BuildValue("dKKKKIIdd", limits->timeout, (unsigned long long)limits->fuel,
                         (unsigned long long)limits->output, (unsigned long long)limits->memory,
                         (unsigned long long)limits->disk, limits->tool_calls, limits->processes,
                         limits->tool_wait, limits->cpu);
}

static bool parse_mount(void *out, PyObject *fields, arena *memory) {
    ortet_mount *mount = out;
    PyObject *host_path, *source, *guest_path;
    int mode;
    if (!PyArg_ParseTuple(fields, "OOOi", &host_path, &source, &guest_path, &mode))
        return false;
    *mount = (ortet_mount){.size = sizeof *mount, .mode = (ortet_mount_mode)mode};
    if (!path_from_python(&mount->guest_path, guest_path, "a mount's guest_path", memory))
        return false;
    if (source == Py_None)
        return path_from_python(&mount->host_path, host_path, "a mount's host_path", memory);
    ortet_file_source *served = arena_zeroed(memory, 1, sizeof *served);
    if (served)
        *served = source_from_python(source);
    mount->source = served;
    return served != NULL;
}

bool paths_from_python(const char *const **out, size_t *count, PyObject *tuple, const char *what,
                       arena *memory) {
    *count = (size_t)PyTuple_Size(tuple);
    const char **paths = (const char **)arena_zeroed(memory, *count, sizeof *paths);
    *out = paths;
    for (size_t i = 0; paths && i < *count; i++)
        if (!path_from_python(&paths[i], PyTuple_GetItem(tuple, (Py_ssize_t)i), what, memory))
            return false;
    return paths != NULL;
}

void give_names(PyObject *tuple, const char *what, ortet_name_fn *each, void *sink) {
    arena memory = {0};
    const char *const *names;
    size_t count;
    if (paths_from_python(&names, &count, tuple, what, &memory))
        for (size_t i = 0; i < count; i++)
            each(names[i], sink);
    arena_free(&memory);
}

void give_bytes(PyObject *reply, const char *what, ortet_bytes_fn *give, void *sink) {
    arena memory = {0};
    ortet_span data;
    if (reply && reply != Py_None && span_from_python(&data, reply, what, &memory))
        give(data, sink);
    arena_free(&memory);
}

/* What few sandboxes have: (grants, narrow, mounts, packages, record, grants_of, store), each
 * maybe None. The two lists are tuples. */
static bool parse_access(parsed_options *out, PyObject *access) {
    ortet_options *options = &out->options;
    arena *memory = &out->memory;
    PyObject *grants, *narrow, *mounts, *packages, *record, *grants_of, *store;
    if (!PyArg_ParseTuple(access, "OOOOOOO", &grants, &narrow, &mounts, &packages, &record,
                          &grants_of, &store))
        return false;
    options->store = store_of(store);
    if (Py_TYPE(grants) == grants_type)
        options->grants = ((grants_object *)grants)->grants;
    if (Py_TYPE(grants_of) == snapshot_type)
        options->grants_of = ((snapshot_object *)grants_of)->snapshot;
    if (mounts != Py_None) {
        out->borrowed = mounts;
        options->mounts = (const ortet_mount *const *)structs_from_python(
            &options->mount_count, mounts, sizeof(ortet_mount), parse_mount, memory);
    }
    return (mounts == Py_None || options->mounts) &&
           (packages == Py_None || paths_from_python(&options->packages, &options->package_count,
                                                     packages, "each of packages", memory)) &&
           optional_from_python(&options->narrow, &out->narrow, narrow, "narrow", memory) &&
           (record == Py_None || path_from_python(&options->record, record, "record", memory));
}

static bool parse_seed(parsed_options *out, PyObject *seed) {
    if (!PyLong_Check(seed)) {
        raise_error("InvalidTypeError", "seed must be an int, not %R", Py_TYPE(seed));
        return false;
    }
    out->seed = PyLong_AsUnsignedLongLongMask(seed);
    out->options.seed = &out->seed;
    return true;
}

bool parse_options(parsed_options *out, PyObject *args) {
    PyObject *limits, *env, *seed, *access;
    int fresh;
    *out = (parsed_options){.options.size = sizeof out->options};
    if (!PyArg_ParseTuple(args, "OOOpO", &limits, &env, &seed, &fresh, &access))
        return false;
    out->options.fresh = fresh;
    if (limits_from_python(&out->options.limits, &out->limits, limits) &&
        (seed == Py_None || parse_seed(out, seed)) &&
        optional_from_python(&out->options.env, &out->env, env, "env", &out->memory) &&
        (access == Py_None || parse_access(out, access)))
        return true;
    arena_free(&out->memory);
    return false;
}
