/* Plain modules, and the snapshots of their instances. */
#include "plain.h"

/* ---- InstanceSnapshot */

static int snapshot_traverse(PyObject *object, visitproc visit, void *arg) {
    return heritage_visit(&((instance_snapshot_object *)object)->held, object, visit, arg);
}

static void snapshot_dealloc(PyObject *object) {
    instance_snapshot_object *self = (instance_snapshot_object *)object;
    PyObject_GC_UnTrack(object);
    ortet_instance_snapshot_free(self->snapshot);
    heritage_release(&self->held);
    object_free(object);
}

static METHOD(snapshot_to_bytes) {
    ortet_save_options options = {.size = sizeof options, .key = read_key(in)};
    if (PyErr_Occurred())
        return NULL;
    ortet_buffer bytes;
    PyThreadState *thread = gil_release();
    ortet_status status = ortet_instance_snapshot_to_bytes(
        &bytes, ((instance_snapshot_object *)object)->snapshot, &options, err);
    gil_take(thread);
    return bytes_take(status, &bytes, err);
}

static PyMethodDef snapshot_methods[] = {{"to_bytes", snapshot_to_bytes, METH_VARARGS, NULL}, {0}};

object_class instance_snapshot_class = {"ortet._core.InstanceSnapshot",
                                        sizeof(instance_snapshot_object), snapshot_dealloc,
                                        snapshot_methods, .traverse = snapshot_traverse};

/* ---- Module */

/* From a location, or else None and the module itself. */
METHOD(runtime_module) {
    ortet_module_options options = {.size = sizeof options};
    options.sha256 = read_optional_name(in, "sha256");
    options.memory64 = read_flag(in);
    const char *location = read_optional_path(in, "the module");
    ortet_span wasm = location ? (ortet_span){0} : read_span(in, "the module");
    module_object *made = object_new(&module_class);
    if (!made)
        return NULL;
    ortet_runtime *home = runtime_of(object);
    PyThreadState *thread = gil_release();
    ortet_status status = location ? ortet_module_open(&made->module, home, location, &options, err)
                                   : ortet_module_new(&made->module, home, wasm, &options, err);
    gil_take(thread);
    return object_or_raise(made, status, err);
}

static void module_dealloc(PyObject *object) {
    ortet_module_free(((module_object *)object)->module);
    object_free(object);
}

static PyObject *module_sha256(PyObject *object, PyObject *Py_UNUSED(args)) {
    return PyUnicode_FromString(ortet_module_sha256(((module_object *)object)->module));
}

/* The import or export with an index, or None past the last. */
static METHOD(module_function) {
    bool imported = read_flag(in);
    const ortet_function *each = (imported ? ortet_module_import : ortet_module_export)(
        ((module_object *)object)->module, read_number(in));
    return each ? Py_BuildValue("zsss", each->module, each->name, each->parameters, each->results)
                : Py_NewRef(Py_None);
}

static METHOD(module_restore) {
    ortet_span data = read_span(in, "data");
    ortet_load_options options = read_load_options(in);
    instance_snapshot_object *made = object_new(&instance_snapshot_class);
    if (!made)
        return NULL;
    made->held.module = Py_NewRef(object);
    PyThreadState *thread = gil_release();
    ortet_status status = ortet_instance_snapshot_from_bytes(
        &made->snapshot, ((module_object *)object)->module, data, &options, err);
    gil_take(thread);
    return object_or_raise(made, status, err);
}

static PyMethodDef module_methods[] = {
    {"sha256", module_sha256, METH_NOARGS, NULL},
    {"function", module_function, METH_VARARGS, NULL},
    {"restore", module_restore, METH_VARARGS, NULL},
    {0},
};

object_class module_class = {"ortet._core.Module", sizeof(module_object), module_dealloc,
                             .methods = module_methods};
