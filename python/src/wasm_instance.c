/* Instances of plain modules. One is made empty, so that its start can be interrupted. */
#include "plain.h"

#include <string.h>

/* ---- Its life. */

static PyObject *instance_new(PyTypeObject *type, PyObject *Py_UNUSED(args),
                              PyObject *Py_UNUSED(keywords)) {
    return object_new(type);
}

static int instance_traverse(PyObject *object, visitproc visit, void *arg) {
    instance_object *self = (instance_object *)object;
    Py_VISIT((PyObject *)Py_TYPE(object));
    Py_VISIT(self->references);
    return heritage_visit(&self->held, visit, arg);
}

/* Carries out a close, if nothing uses the instance. */
static void settle(instance_object *self) {
    if (!self->closed || self->users)
        return;
    ortet_instance *instance = self->instance;
    self->instance = NULL;
    ortet_instance_free(instance);
    heritage_release(&self->held);
    Py_CLEAR(self->references);
}

static void instance_dealloc(PyObject *object) {
    PyObject *type = (PyObject *)Py_TYPE(object);
    PyObject_GC_UnTrack(object);
    ((instance_object *)object)->closed = true;
    settle((instance_object *)object);
    PyObject_GC_Del(object);
    Py_DECREF(type);
}

static bool is_usable(const instance_object *self) {
    if (self->closed)
        raise_error("ClosedError", "the instance is closed");
    else if (!self->instance || (self->starter && self->starter != PyThread_get_thread_ident()))
        raise_error("BusyError", "the instance is still starting");
    else
        return true;
    return false;
}

static PyThreadState *begin_use(instance_object *self) {
    self->users++;
    return gil_release();
}

/* False if it has raised the call's failure, or what a callback raised. It is to be settled. */
static bool end_use(instance_object *self, PyThreadState *thread, ortet_status status,
                    const ortet_error *err) {
    gil_take(thread);
    self->users--;
    /* A second caller that was turned away has no part in the first one's exception. */
    PyObject *raised = status == ORTET_BUSY ? NULL : self->raised;
    if (raised) {
        self->raised = NULL;
        PyErr_SetObject((PyObject *)Py_TYPE(raised), raised);
        Py_DECREF(raised);
    } else if (status != ORTET_OK) {
        raise_status(err);
    }
    return !raised && status == ORTET_OK;
}

static PyObject *instance_interrupt(PyObject *object, PyObject *Py_UNUSED(args)) {
    instance_object *self = (instance_object *)object;
    if (self->users) {
        self->stopping = true;
        ortet_instance_interrupt(self->instance);
    }
    Py_RETURN_NONE;
}

static PyObject *instance_close(PyObject *object, PyObject *args) {
    PyObject *none = instance_interrupt(object, args);
    ((instance_object *)object)->closed = true;
    settle((instance_object *)object);
    return none;
}

static PyObject *instance_closed(PyObject *object, PyObject *Py_UNUSED(args)) {
    return PyBool_FromLong(((instance_object *)object)->closed);
}

/* ---- Starting. */

typedef struct parsed_start {
    parsed_options sandbox;
    ortet_instance_options options;
    ortet_value files, args;
    PyObject *on_output;
} parsed_start;

static bool parse_import(void *out, PyObject *fields, arena *memory) {
    ortet_import *each = out;
    PyObject *module, *name, *callable;
    if (!PyArg_ParseTuple(fields, "OOO", &module, &name, &callable))
        return false;
    *each = (ortet_import){.size = sizeof *each, .call = call_import, .user = callable};
    return name_from_python(&each->module, module, "an import's module", memory) &&
           name_from_python(&each->name, name, "an import's name", memory);
}

/* `extras` is (imports, store_module, wasi, files, name, args, stdin, on_output). */
static bool parse_extras(parsed_start *out, PyObject *extras) {
    ortet_instance_options *options = &out->options;
    arena *memory = &out->sandbox.memory;
    PyObject *imports, *store_module, *files, *name, *args, *input, *on_output;
    int wasi;
    if (!PyArg_ParseTuple(extras, "O!OpOOOOO", &PyTuple_Type, &imports, &store_module, &wasi,
                          &files, &name, &args, &input, &on_output))
        return false;
    options->no_wasi = !wasi;
    out->on_output = on_output == Py_None ? NULL : on_output;
    options->on_output = out->on_output ? pass_output : NULL;
    options->imports = (const ortet_import *const *)structs_from_python(
        &options->import_count, imports, sizeof(ortet_import), parse_import, memory);
    return options->imports &&
           (store_module == Py_None ||
            name_from_python(&options->store_module, store_module, "store_module", memory)) &&
           optional_from_python(&options->files, &out->files, files, "files", memory) &&
           (name == Py_None || path_from_python(&options->name, name, "name", memory)) &&
           optional_from_python(&options->args, &out->args, args, "args", memory) &&
           (input == Py_None || span_from_python(&options->input, input, "stdin", memory));
}

/* Takes on what its source holds, and what the library will point to in `args`. */
static bool inherit(instance_object *self, PyObject *source, const parsed_start *parsed,
                    PyObject *extras) {
    self->held = Py_TYPE(source) == module_type
                     ? (heritage){.module = Py_NewRef(source)}
                     : heritage_share(&((instance_snapshot_object *)source)->held);
    if (parsed->on_output) {
        Py_XDECREF(self->held.on_output);
        self->held.on_output = Py_NewRef(parsed->on_output);
    }
    PyObject *before = self->held.kept, *mounts = parsed->sandbox.borrowed;
    if (!mounts && !parsed->options.import_count)
        return true;
    self->held.kept =
        PyTuple_Pack(3, before ? before : Py_None, mounts ? mounts : Py_None,
                     parsed->options.import_count ? PyTuple_GetItem(extras, 0) : Py_None);
    Py_XDECREF(before);
    return self->held.kept != NULL;
}

/* Runs without the GIL. */
static ortet_status begin(ortet_instance **instance, ortet_result **result, PyObject *source,
                          bool is_command, const ortet_instance_options *options,
                          ortet_error *err) {
    if (Py_TYPE(source) != module_type)
        return ortet_instance_snapshot_fork(
            instance, ((instance_snapshot_object *)source)->snapshot, options, err);
    ortet_module *module = ((module_object *)source)->module;
    return is_command ? ortet_module_run(result, module, options, err)
                      : ortet_instance_new(instance, module, options, err);
}

/* `args` is (module or snapshot, is_command, a sandbox's options, extras or None). Returns a
 * command's result. */
static PyObject *instance_open(PyObject *object, PyObject *args) {
    instance_object *self = (instance_object *)object;
    PyObject *source, *sandbox, *extras;
    int is_command;
    parsed_start parsed;
    if (!PyArg_ParseTuple(args, "OpOO", &source, &is_command, &sandbox, &extras) ||
        !parse_options(&parsed.sandbox, sandbox))
        return NULL;
    parsed.on_output = NULL;
    parsed.options = (ortet_instance_options){.size = sizeof parsed.options,
                                              .sandbox = &parsed.sandbox.options,
                                              .should_stop = should_stop,
                                              .user = self};
    ortet_instance *instance = NULL;
    ortet_result *result = NULL;
    bool opened = (extras == Py_None || parse_extras(&parsed, extras));
    if (opened && (self->closed || self->held.module))
        opened = raise_error("ClosedError", "the instance is closed");
    if (opened && (opened = inherit(self, source, &parsed, extras))) {
        ortet_error err;
        self->starter = PyThread_get_thread_ident();
        PyThreadState *thread = begin_use(self);
        opened =
            end_use(self, thread,
                    begin(&instance, &result, source, is_command, &parsed.options, &err), &err);
        self->starter = 0;
        self->instance = instance;
    }
    arena_free(&parsed.sandbox.memory);
    self->closed |= !opened || is_command;
    settle(self);
    if (opened)
        return result ? result_wrap(result) : Py_NewRef(Py_None);
    ortet_result_free(result);
    return NULL;
}

/* ---- Calls. */

static const ortet_function *find_function(const instance_object *self, PyObject *name) {
    Py_ssize_t length;
    const char *text =
        name && PyUnicode_Check(name) ? PyUnicode_AsUTF8AndSize(name, &length) : NULL;
    if (!text || strlen(text) != (size_t)length) {
        PyErr_Clear();
        raise_error("InvalidTypeError", "call() takes the name of an export first");
        return NULL;
    }
    const ortet_function *function;
    ortet_error err;
    if (ortet_module_function(&function, ((module_object *)self->held.module)->module, text, &err))
        raise_status(&err);
    return function;
}

static PyObject *results_to_python(const instance_object *self, const ortet_value *results,
                                   const char *types) {
    if (!types[0] || !types[1])
        return types[0] ? wasm_value_to_python(self, results, types[0]) : Py_NewRef(Py_None);
    PyObject *tuple = PyTuple_New((Py_ssize_t)strlen(types));
    for (Py_ssize_t i = 0; tuple && types[i]; i++) {
        PyObject *item = wasm_value_to_python(self, &results[i], types[i]);
        if (!item || PyTuple_SetItem(tuple, i, item) < 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *call(instance_object *self, const ortet_function *function,
                      const ortet_value *args, size_t count) {
    ortet_value results[MAX_VALUES];
    ortet_error err;
    ortet_instance *instance = self->instance;
    PyThreadState *thread = begin_use(self);
    ortet_status status = ortet_instance_call(results, instance, function, args, count, &err);
    return end_use(self, thread, status, &err) ? results_to_python(self, results, function->results)
                                               : NULL;
}

static PyObject *instance_call(PyObject *object, PyObject *const *given, Py_ssize_t count) {
    instance_object *self = (instance_object *)object;
    const ortet_function *function =
        is_usable(self) ? find_function(self, count ? given[0] : NULL) : NULL;
    if (!function)
        return NULL;
    if (self->stopping && !self->users)
        self->stopping = false;
    /* Converting may run Python code, and so a close. */
    self->users++;
    ortet_value args[MAX_VALUES];
    arena memory = {0};
    bool converted = true;
    for (Py_ssize_t i = 0; converted && i < count - 1 && i < MAX_VALUES && function->parameters[i];
         i++)
        converted =
            wasm_value_from_python(&args[i], self, given[i + 1], function->parameters[i], &memory);
    PyObject *returned = converted ? call(self, function, args, (size_t)count - 1) : NULL;
    arena_free(&memory);
    self->users--;
    settle(self);
    return returned;
}

static PyObject *instance_snapshot(PyObject *object, PyObject *Py_UNUSED(args)) {
    instance_object *self = (instance_object *)object;
    if (!is_usable(self))
        return NULL;
    ortet_instance_snapshot *snapshot;
    ortet_error err;
    /* With the GIL, so that threads that fork one instance take turns. */
    ortet_instance_save(&snapshot, self->instance, &err);
    return instance_snapshot_wrap(snapshot, &self->held, &err);
}

/* ---- Memory, globals and files. The GIL is held throughout. */

static PyObject *instance_memory_size(PyObject *object, PyObject *Py_UNUSED(args)) {
    instance_object *self = (instance_object *)object;
    return is_usable(self) ? PyLong_FromUnsignedLongLong(ortet_instance_memory_size(self->instance))
                           : NULL;
}

static PyObject *instance_read(PyObject *object, PyObject *args) {
    instance_object *self = (instance_object *)object;
    unsigned long long address, length;
    if (!PyArg_ParseTuple(args, "KK", &address, &length) || !is_usable(self))
        return NULL;
    /* A length that is out of bounds gets the library's error, and no room. */
    bool may_fit = length <= ortet_instance_memory_size(self->instance);
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, may_fit ? (Py_ssize_t)length : 0);
    ortet_error err;
    if (bytes && ortet_instance_read(PyBytes_AsString(bytes), self->instance,
                                     may_fit ? address : UINT64_MAX, length, &err)) {
        Py_CLEAR(bytes);
        raise_status(&err);
    }
    return bytes;
}

static PyObject *instance_write(PyObject *object, PyObject *args) {
    instance_object *self = (instance_object *)object;
    unsigned long long address;
    PyObject *contents, *none = NULL;
    arena memory = {0};
    ortet_span data;
    ortet_error err;
    if (PyArg_ParseTuple(args, "KO", &address, &contents) &&
        span_from_python(&data, contents, "the data", &memory) && is_usable(self))
        none = ortet_instance_write(self->instance, address, data, &err) ? raise_status(&err)
                                                                         : Py_NewRef(Py_None);
    arena_free(&memory);
    return none;
}

static PyObject *instance_global(PyObject *object, PyObject *name) {
    instance_object *self = (instance_object *)object;
    PyObject *converted = NULL;
    arena memory = {0};
    const char *text;
    ortet_value value;
    ortet_error err;
    if (name_from_python(&text, name, "a global's name", &memory) && is_usable(self))
        converted = ortet_instance_global(&value, self->instance, text, &err)
                        ? raise_status(&err)
                        : value_to_python(&value);
    arena_free(&memory);
    return converted;
}

ortet_files *instance_lend_files(PyObject *object) {
    instance_object *self = (instance_object *)object;
    if (!is_usable(self))
        return NULL;
    self->users++;
    return ortet_instance_files(self->instance);
}

void instance_return_files(PyObject *object) {
    ((instance_object *)object)->users--;
    settle((instance_object *)object);
}

static PyMethodDef instance_methods[] = {
    {"open", instance_open, METH_VARARGS, NULL},
    {"call", (PyCFunction)(void (*)(void))instance_call, METH_FASTCALL, NULL},
    {"snapshot", instance_snapshot, METH_NOARGS, NULL},
    {"memory_size", instance_memory_size, METH_NOARGS, NULL},
    {"read", instance_read, METH_VARARGS, NULL},
    {"write", instance_write, METH_VARARGS, NULL},
    {"get_global", instance_global, METH_O, NULL},
    {"interrupt", instance_interrupt, METH_NOARGS, NULL},
    {"close", instance_close, METH_NOARGS, NULL},
    {"closed", instance_closed, METH_NOARGS, NULL},
    {0},
};

static PyType_Slot instance_slots[] = {
    {Py_tp_new, instance_new},
    {Py_tp_dealloc, instance_dealloc},
    {Py_tp_traverse, instance_traverse},
    {Py_tp_methods, instance_methods},
    {0},
};

PyType_Spec instance_spec = {"ortet._core.Instance", sizeof(instance_object), 0,
                             SEALED_TYPE | Py_TPFLAGS_HAVE_GC, instance_slots};
