/* Plain modules, and the snapshots of their instances. */
#include "plain.h"

PyTypeObject *instance_type, *module_type, *store_type;
static PyTypeObject *instance_snapshot_type;

/* ---- InstanceSnapshot */

heritage heritage_share(const heritage *self) {
    return (heritage){Py_XNewRef(self->module), Py_XNewRef(self->kept),
                      Py_XNewRef(self->on_output)};
}

void heritage_release(heritage *self) {
    Py_CLEAR(self->module);
    Py_CLEAR(self->kept);
    Py_CLEAR(self->on_output);
}

int heritage_visit(const heritage *self, visitproc visit, void *arg) {
    Py_VISIT(self->kept);
    Py_VISIT(self->on_output);
    return 0;
}

PyObject *instance_snapshot_wrap(ortet_instance_snapshot *snapshot, const heritage *held,
                                 const ortet_error *err) {
    if (!snapshot)
        return raise_status(err);
    instance_snapshot_object *self = object_new(instance_snapshot_type);
    if (!self) {
        ortet_instance_snapshot_free(snapshot);
        return NULL;
    }
    self->snapshot = snapshot;
    self->held = heritage_share(held);
    return (PyObject *)self;
}

static int snapshot_traverse(PyObject *object, visitproc visit, void *arg) {
    Py_VISIT((PyObject *)Py_TYPE(object));
    return heritage_visit(&((instance_snapshot_object *)object)->held, visit, arg);
}

static void snapshot_dealloc(PyObject *object) {
    instance_snapshot_object *self = (instance_snapshot_object *)object;
    PyObject *type = (PyObject *)Py_TYPE(object);
    PyObject_GC_UnTrack(object);
    ortet_instance_snapshot_free(self->snapshot);
    heritage_release(&self->held);
    PyObject_GC_Del(object);
    Py_DECREF(type);
}

static PyObject *snapshot_to_bytes(PyObject *object, PyObject *key) {
    ortet_save_options options = {.size = sizeof options};
    arena memory = {0};
    PyObject *saved = NULL;
    if (parse_key(&options.key, key, &memory)) {
        ortet_buffer bytes;
        ortet_error err;
        PyThreadState *thread = gil_release();
        ortet_status status = ortet_instance_snapshot_to_bytes(
            &bytes, ((instance_snapshot_object *)object)->snapshot, &options, &err);
        gil_take(thread);
        saved = status ? raise_status(&err)
                       : PyBytes_FromStringAndSize(bytes.data, (Py_ssize_t)bytes.length);
        ortet_buffer_free(&bytes);
    }
    arena_free(&memory);
    return saved;
}

static PyMethodDef snapshot_methods[] = {{"to_bytes", snapshot_to_bytes, METH_O, NULL}, {0}};

static PyType_Slot snapshot_slots[] = {
    {Py_tp_dealloc, snapshot_dealloc},
    {Py_tp_traverse, snapshot_traverse},
    {Py_tp_methods, snapshot_methods},
    {0},
};

static PyType_Spec instance_snapshot_spec = {"ortet._core.InstanceSnapshot",
                                             sizeof(instance_snapshot_object), 0,
                                             INTERNAL_TYPE | Py_TPFLAGS_HAVE_GC, snapshot_slots};

/* ---- Module */

/* `args` is (runtime, source, is_location, sha256, memory64). */
static PyObject *module_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *runtime, *source, *sha256;
    int is_location, memory64;
    if (!PyArg_ParseTuple(args, "O!OpOp", runtime_type, &runtime, &source, &is_location, &sha256,
                          &memory64))
        return NULL;
    ortet_module_options options = {.size = sizeof options, .memory64 = memory64};
    arena memory = {0};
    const char *location = NULL;
    ortet_span wasm = {0};
    bool parsed =
        (is_location ? path_from_python(&location, source, "the module", &memory)
                     : span_from_python(&wasm, source, "the module", &memory)) &&
        (sha256 == Py_None || name_from_python(&options.sha256, sha256, "sha256", &memory));
    module_object *self = parsed ? object_new(type) : NULL;
    if (self) {
        ortet_runtime *home = runtime_of(runtime);
        ortet_error err;
        PyThreadState *thread = gil_release();
        ortet_status status = location
                                  ? ortet_module_open(&self->module, home, location, &options, &err)
                                  : ortet_module_new(&self->module, home, wasm, &options, &err);
        gil_take(thread);
        self = object_or_raise(self, status, &err);
    }
    arena_free(&memory);
    return (PyObject *)self;
}

static void module_dealloc(PyObject *object) {
    ortet_module_free(((module_object *)object)->module);
    object_free(object);
}

static PyObject *module_sha256(PyObject *object, PyObject *Py_UNUSED(args)) {
    return PyUnicode_FromString(ortet_module_sha256(((module_object *)object)->module));
}

/* `args` is (imported, index). None past the last. */
static PyObject *module_function(PyObject *object, PyObject *args) {
    int imported;
    Py_ssize_t index;
    if (!PyArg_ParseTuple(args, "pn", &imported, &index))
        return NULL;
    const ortet_function *each = (imported ? ortet_module_import : ortet_module_export)(
        ((module_object *)object)->module, (size_t)index);
    return each ? Py_BuildValue("zsss", each->module, each->name, each->parameters, each->results)
                : Py_NewRef(Py_None);
}

static PyObject *module_restore(PyObject *object, PyObject *args) {
    parsed_load parsed;
    if (!parse_load(&parsed, args, false))
        return NULL;
    ortet_instance_snapshot *snapshot;
    ortet_error err;
    PyThreadState *thread = gil_release();
    ortet_instance_snapshot_from_bytes(&snapshot, ((module_object *)object)->module, parsed.data,
                                       &parsed.options, &err);
    gil_take(thread);
    arena_free(&parsed.memory);
    return instance_snapshot_wrap(snapshot, &(heritage){.module = object}, &err);
}

static PyMethodDef module_methods[] = {
    {"sha256", module_sha256, METH_NOARGS, NULL},
    {"function", module_function, METH_VARARGS, NULL},
    {"restore", module_restore, METH_VARARGS, NULL},
    {0},
};

static PyType_Slot module_slots[] = {
    {Py_tp_new, module_new},
    {Py_tp_dealloc, module_dealloc},
    {Py_tp_methods, module_methods},
    {0},
};

static PyType_Spec module_spec = {"ortet._core.Module", sizeof(module_object), 0, SEALED_TYPE,
                                  module_slots};

PyObject *module_add_wasm_types(PyObject *module, PyObject *Py_UNUSED(args)) {
    bool added =
        store_type || (add_type(&instance_snapshot_type, module, &instance_snapshot_spec) &&
                       add_type(&instance_type, module, &instance_spec) &&
                       add_type(&module_type, module, &module_spec) &&
                       add_type(&store_type, module, &store_spec));
    return added ? Py_NewRef(Py_None) : NULL;
}
