/* Instances of plain modules. One is made empty, so that its start can be interrupted. */
#include "plain.h"

#include <string.h>

/* ---- Its life. */

PyObject *core_new_instance(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    return object_new(&instance_class);
}

static int instance_traverse(PyObject *object, visitproc visit, void *arg) {
    instance_object *self = (instance_object *)object;
    Py_VISIT(self->references);
    return heritage_visit(&self->held, object, visit, arg);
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
    PyObject_GC_UnTrack(object);
    ((instance_object *)object)->closed = true;
    settle((instance_object *)object);
    object_free(object);
}

/* False if an exception is set, even an earlier one. */
static bool is_usable(const instance_object *self) {
    if (PyErr_Occurred())
        return false;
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
    if (self->raised && status != ORTET_BUSY)
        exception_raise(&self->raised);
    else if (status != ORTET_OK)
        raise_status(err);
    return !PyErr_Occurred();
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

static void read_import(void *out, reader *fields) {
    ortet_import *each = out;
    *each = (ortet_import){.size = sizeof *each, .call = call_import};
    each->module = read_name(fields, "an import's module");
    each->name = read_name(fields, "an import's name");
    each->user = read_object(fields);
}

/* Takes on what its source holds. New imports leave the inherited ones of other names in force. */
static void inherit(instance_object *self, PyObject *source, PyObject *imports) {
    instance_snapshot_object *parent = object_as(source, &instance_snapshot_class);
    self->held = parent ? heritage_share(&parent->held) : (heritage){.module = Py_NewRef(source)};
    PyObject *before = self->held.imports;
    if (imports != Py_None && !PyErr_Occurred()) {
        self->held.imports = PyTuple_Pack(2, before ? before : Py_None, imports);
        Py_XDECREF(before);
    }
}

/* Runs without the GIL. */
static ortet_status begin(ortet_instance **instance, ortet_result **result, PyObject *source,
                          bool is_command, const ortet_instance_options *options,
                          ortet_error *err) {
    if (!object_as(source, &module_class))
        return ortet_instance_snapshot_fork(
            instance, ((instance_snapshot_object *)source)->snapshot, options, err);
    ortet_module *module = ((module_object *)source)->module;
    return is_command ? ortet_module_run(result, module, options, err)
                      : ortet_instance_new(instance, module, options, err);
}

/* Starts a new object, once, from a module or a snapshot. Returns a command's result. */
static METHOD(instance_open) {
    instance_object *self = (instance_object *)object;
    ortet_options sandbox;
    ortet_instance_options options = {
        .size = sizeof options, .sandbox = &sandbox, .should_stop = should_stop, .user = self};
    PyObject *imports = PyTuple_GetItem(in->tuple, 0);
    options.imports = read_structs(&options.import_count, in, sizeof(ortet_import), read_import);
    PyObject *source = read_object(in);
    bool is_command = read_flag(in);
    inherit(self, source, imports);
    read_options(&sandbox, &self->held, in);
    options.store_module = read_optional_name(in, "store_module");
    options.no_wasi = !read_flag(in);
    options.files = read_value(in, "files");
    options.name = read_optional_path(in, "name");
    options.args = read_value(in, "args");
    options.input = read_optional_span(in, "stdin");
    PyObject *on_output = read_object(in);
    options.on_output = on_output == Py_None ? NULL : pass_output;
    heritage_replace(&self->held.on_output, on_output);
    if (PyErr_Occurred())
        return NULL;

    ortet_instance *instance = NULL;
    ortet_result *result = NULL;
    self->starter = PyThread_get_thread_ident();
    PyThreadState *thread = begin_use(self);
    ortet_status status = begin(&instance, &result, source, is_command, &options, err);
    bool opened = end_use(self, thread, status, err);
    self->starter = 0;
    self->instance = instance;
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

static METHOD(instance_snapshot) {
    instance_object *self = (instance_object *)object;
    instance_snapshot_object *made = object_new(&instance_snapshot_class);
    if (!made || !is_usable(self)) {
        Py_XDECREF((PyObject *)made);
        return NULL;
    }
    made->held = heritage_share(&self->held);
    /* With the GIL, so that threads that fork one instance take turns. */
    return object_or_raise(made, ortet_instance_save(&made->snapshot, self->instance, err), err);
}

/* ---- Memory, globals and files. The GIL is held throughout. */

static PyObject *instance_memory_size(PyObject *object, PyObject *Py_UNUSED(args)) {
    instance_object *self = (instance_object *)object;
    return is_usable(self) ? PyLong_FromUnsignedLongLong(ortet_instance_memory_size(self->instance))
                           : NULL;
}

static METHOD(instance_read) {
    instance_object *self = (instance_object *)object;
    uint64_t address = read_number(in);
    uint64_t length = read_number(in);
    if (!is_usable(self))
        return NULL;
    /* A length that is out of bounds gets the library's error, and no room. */
    bool may_fit = length <= ortet_instance_memory_size(self->instance);
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, may_fit ? (Py_ssize_t)length : 0);
    if (!bytes)
        return NULL;
    ortet_status status = ortet_instance_read(PyBytes_AsString(bytes), self->instance,
                                              may_fit ? address : UINT64_MAX, length, err);
    return object_or_raise(bytes, status, err);
}

static METHOD(instance_write) {
    instance_object *self = (instance_object *)object;
    uint64_t address = read_number(in);
    ortet_span data = read_span(in, "the data");
    if (!is_usable(self))
        return NULL;
    return none_or_raise(ortet_instance_write(self->instance, address, data, err), err);
}

static METHOD(instance_global) {
    instance_object *self = (instance_object *)object;
    const char *name = read_name(in, "a global's name");
    if (!is_usable(self))
        return NULL;
    ortet_value value;
    return ortet_instance_global(&value, self->instance, name, err) ? raise_status(err)
                                                                    : value_to_python(&value);
}

static void end_loan(PyObject *loan) {
    instance_object *self = PyCapsule_GetPointer(loan, NULL);
    self->users--;
    settle(self);
}

ortet_files *instance_lend_files(PyObject *object, arena *memory) {
    instance_object *self = (instance_object *)object;
    PyObject *loan = is_usable(self) ? PyCapsule_New(self, NULL, end_loan) : NULL;
    if (loan)
        self->users++;
    return arena_keep(memory, loan) ? ortet_instance_files(self->instance) : NULL;
}

static PyMethodDef instance_methods[] = {
    {"open", instance_open, METH_VARARGS, NULL},
    {"call", (PyCFunction)(void (*)(void))instance_call, METH_FASTCALL, NULL},
    {"snapshot", instance_snapshot, METH_VARARGS, NULL},
    {"memory_size", instance_memory_size, METH_NOARGS, NULL},
    {"read_memory", instance_read, METH_VARARGS, NULL},
    {"write_memory", instance_write, METH_VARARGS, NULL},
    {"get_global", instance_global, METH_VARARGS, NULL},
    {"interrupt", instance_interrupt, METH_NOARGS, NULL},
    {"close", instance_close, METH_NOARGS, NULL},
    {"closed", instance_closed, METH_NOARGS, NULL},
    {0},
};

object_class instance_class = {
    "ortet._core.Instance", sizeof(instance_object),       instance_dealloc,
    instance_methods,       .traverse = instance_traverse, .has_files = true};
