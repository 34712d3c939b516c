/* Runtimes, sandboxes and snapshots: making, copying and freeing them. */
#include "binding.h"

#include <time.h>
#include <unistd.h>

/* Takes `box`, which is NULL if making it failed with `err`, and frees `parsed`. */
static PyObject *sandbox_wrap(ortet_sandbox *box, parsed_options *parsed, PyObject *inherited,
                              const ortet_error *err) {
    PyObject *kept = Py_XNewRef(parsed->borrowed ? parsed->borrowed : inherited);
    arena_free(&parsed->memory);
    sandbox_object *self = box ? object_new(sandbox_type) : (void *)raise_status(err);
    if (self) {
        self->box = box;
        self->kept = kept;
    } else {
        ortet_sandbox_free(box);
        Py_XDECREF(kept);
    }
    return (PyObject *)self;
}

PyObject *snapshot_wrap(ortet_snapshot *snapshot, PyObject *kept, const ortet_error *err) {
    snapshot_object *self = snapshot ? object_new(snapshot_type) : (void *)raise_status(err);
    if (self) {
        self->snapshot = snapshot;
        self->kept = Py_XNewRef(kept);
    } else {
        ortet_snapshot_free(snapshot);
    }
    return (PyObject *)self;
}

/* ---- Runtime */

static PyObject *runtime_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    ortet_runtime_options options = {.size = sizeof options};
    PyObject *cache_dir, *pin_dir, *guests;
    if (!PyArg_ParseTuple(args, "OOO!IIz", &cache_dir, &pin_dir, &PyTuple_Type, &guests,
                          &options.pool, &options.max_live, &options.engine))
        return NULL;
    arena memory = {0};
    bool parsed =
        (cache_dir == Py_None ||
         path_from_python(&options.cache_dir, cache_dir, "cache_dir", &memory)) &&
        (pin_dir == Py_None || path_from_python(&options.pin_dir, pin_dir, "pin_dir", &memory)) &&
        paths_from_python(&options.guests, &options.guest_count, guests, "each of guests", &memory);
    runtime_object *self = parsed ? object_new(type) : NULL;
    ortet_error err;
    if (self && ortet_runtime_new(&self->runtime, &options, &err) != ORTET_OK) {
        Py_CLEAR(self);
        raise_status(&err);
    }
    arena_free(&memory);
    return (PyObject *)self;
}

static void runtime_dealloc(PyObject *object) {
    ortet_runtime_free(runtime_of(object));
    object_free(object);
}

static PyObject *runtime_sandbox(PyObject *object, PyObject *args) {
    parsed_options parsed;
    if (!parse_options(&parsed, args))
        return NULL;
    ortet_sandbox *box;
    ortet_error err;
    ortet_sandbox_new(&box, runtime_of(object), &parsed.options, &err);
    return sandbox_wrap(box, &parsed, NULL, &err);
}

static PyObject *describe_guest(const ortet_guest_info *guest) {
    PyObject *libraries = PyTuple_New((Py_ssize_t)guest->library_count);
    for (size_t i = 0; libraries && i < guest->library_count; i++) {
        PyObject *library = text_to_python(ortet_text(guest->libraries[i]));
        if (!library || PyTuple_SetItem(libraries, (Py_ssize_t)i, library) < 0)
            Py_CLEAR(libraries);
    }
    if (!libraries)
        return NULL;
    return Py_BuildValue("zzzNN", guest->name, guest->pack, guest->description,
                         PyUnicode_DecodeFSDefault(guest->folder), libraries);
}

static PyObject *runtime_guest(PyObject *object, PyObject *index) {
    size_t position = PyLong_AsSize_t(index);
    if (PyErr_Occurred())
        return NULL;
    const ortet_guest_info *guest = ortet_runtime_guest(runtime_of(object), position);
    return guest ? describe_guest(guest) : Py_NewRef(Py_None);
}

static PyObject *runtime_prepare(PyObject *object, PyObject *name) {
    arena memory = {0};
    const char *language;
    PyObject *none = NULL;
    if (name_from_python(&language, name, "language", &memory)) {
        ortet_error err;
        PyThreadState *thread = gil_release();
        ortet_status status = ortet_runtime_prepare(runtime_of(object), language, NULL, &err);
        gil_take(thread);
        none = none_or_raise(status, &err);
    }
    arena_free(&memory);
    return none;
}

static PyObject *runtime_live(PyObject *object, PyObject *Py_UNUSED(args)) {
    return PyLong_FromSize_t(ortet_runtime_live(runtime_of(object)));
}

static PyMethodDef runtime_methods[] = {
    {"live", runtime_live, METH_NOARGS, NULL},
    {"sandbox", runtime_sandbox, METH_VARARGS, NULL},
    {"guest", runtime_guest, METH_O, NULL},
    {"prepare", runtime_prepare, METH_O, NULL},
    {"compile", runtime_compile, METH_VARARGS, NULL},
    {"compilers", runtime_compilers, METH_VARARGS, NULL},
    {"add_compiler", runtime_add_compiler, METH_VARARGS, NULL},
    {"replay", runtime_replay, METH_VARARGS, NULL},
    {"make_portable", runtime_make_portable, METH_VARARGS, NULL},
    {"load", runtime_load, METH_VARARGS, NULL},
    {"from_bytes", runtime_from_bytes, METH_VARARGS, NULL},
    {0},
};

static PyType_Slot runtime_slots[] = {
    {Py_tp_new, runtime_new},
    {Py_tp_dealloc, runtime_dealloc},
    {Py_tp_methods, runtime_methods},
    {0},
};

PyType_Spec runtime_spec = {"ortet._core.Runtime", sizeof(runtime_object), 0, SEALED_TYPE,
                            runtime_slots};

/* ---- Sandbox */

bool sandbox_enter(sandbox_object *self, bool idle) {
    /* Threads that fork one sandbox take turns. After os.fork() there is no one to wait for. */
    while (self->copying && self->copying == getpid()) {
        PyThreadState *thread = gil_release();
        nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
        gil_take(thread);
    }
    if (self->closed) {
        raise_error("ClosedError", "the sandbox is closed");
        return false;
    }
    if (self->copying || self->stepping || (idle && self->run)) {
        raise_error("BusyError", "the sandbox is running code; to run two things at once, fork it "
                                 "beforehand");
        return false;
    }
    return true;
}

/* Fails if the sandbox's journal could not be written. */
static ortet_status free_if_unused(sandbox_object *self, ortet_error *err) {
    if (!self->closed || !self->box || self->run || self->copying)
        return ORTET_OK;
    ortet_sandbox *box = self->box;
    self->box = NULL;
    PyThreadState *thread = gil_release();
    ortet_status status = ortet_record_finish(box, err);
    ortet_sandbox_free(box);
    gil_take(thread);
    return status == ORTET_BUSY ? ORTET_OK : status; /* closed by one of its own file sources */
}

void sandbox_settle(sandbox_object *self) {
    (void)free_if_unused(self, NULL);
}

static void sandbox_dealloc(PyObject *object) {
    ortet_sandbox_free(((sandbox_object *)object)->box);
    Py_XDECREF(((sandbox_object *)object)->kept);
    object_free(object);
}

static PyObject *sandbox_interrupt(PyObject *object, PyObject *Py_UNUSED(args)) {
    sandbox_object *self = (sandbox_object *)object;
    if (self->run)
        run_stop(self->run);
    Py_RETURN_NONE;
}

static PyObject *sandbox_close(PyObject *object, PyObject *Py_UNUSED(args)) {
    sandbox_object *self = (sandbox_object *)object;
    self->closed = true;
    if (self->run)
        run_stop(self->run);
    ortet_error err;
    return none_or_raise(free_if_unused(self, &err), &err);
}

static PyThreadState *begin_copy(sandbox_object *self) {
    self->copying = getpid();
    return gil_release();
}

static void end_copy(sandbox_object *self, PyThreadState *thread) {
    gil_take(thread);
    self->copying = 0;
    sandbox_settle(self);
}

static PyObject *sandbox_fork(PyObject *object, PyObject *args) {
    sandbox_object *self = (sandbox_object *)object;
    parsed_options parsed;
    if (!parse_options(&parsed, args))
        return NULL;
    if (!sandbox_enter(self, true)) {
        arena_free(&parsed.memory);
        return NULL;
    }
    ortet_sandbox *box;
    ortet_error err;
    PyThreadState *thread = begin_copy(self);
    ortet_sandbox_fork(&box, self->box, &parsed.options, &err);
    end_copy(self, thread);
    return sandbox_wrap(box, &parsed, self->kept, &err);
}

static PyObject *sandbox_snapshot(PyObject *object, PyObject *Py_UNUSED(args)) {
    sandbox_object *self = (sandbox_object *)object;
    if (!sandbox_enter(self, true))
        return NULL;
    ortet_snapshot *snapshot;
    ortet_error err;
    PyThreadState *thread = begin_copy(self);
    ortet_sandbox_snapshot(&snapshot, self->box, &err);
    end_copy(self, thread);
    return snapshot_wrap(snapshot, self->kept, &err);
}

static PyObject *sandbox_describe(PyObject *object, PyObject *Py_UNUSED(args)) {
    sandbox_object *self = (sandbox_object *)object;
    ortet_buffer text;
    ortet_error err;
    if (!sandbox_enter(self, false))
        return NULL;
    return text_take(ortet_sandbox_describe(&text, self->box, &err), &text, &err);
}

static PyObject *sandbox_processes(PyObject *object, PyObject *Py_UNUSED(args)) {
    sandbox_object *self = (sandbox_object *)object;
    ortet_value *list;
    ortet_error err;
    if (!sandbox_enter(self, true))
        return NULL;
    PyThreadState *thread = begin_copy(self);
    ortet_status status = ortet_sandbox_processes(&list, self->box, &err);
    end_copy(self, thread);
    return value_take(status, &list, &err);
}

static PyObject *sandbox_pending(PyObject *object, PyObject *Py_UNUSED(args)) {
    sandbox_object *self = (sandbox_object *)object;
    if (self->run && !self->closed)
        return PyList_New(0);
    if (!sandbox_enter(self, true))
        return NULL;
    /* The list is the sandbox's, and a collection could let another thread resume or close it. */
    bool was_collecting = PyGC_Disable();
    PyObject *pending = calls_to_python(ortet_sandbox_pending(self->box));
    if (was_collecting)
        PyGC_Enable();
    return pending;
}

static PyObject *sandbox_limits(PyObject *object, PyObject *Py_UNUSED(args)) {
    sandbox_object *self = (sandbox_object *)object;
    if (self->closed)
        return raise_error("ClosedError", "the sandbox is closed");
    ortet_limits limits = *ortet_sandbox_limits(self->box);
    return limits_to_python(&limits);
}

static PyObject *sandbox_closed(PyObject *object, PyObject *Py_UNUSED(args)) {
    return PyBool_FromLong(((sandbox_object *)object)->closed);
}

static PyObject *sandbox_install(PyObject *object, PyObject *args) {
    sandbox_object *self = (sandbox_object *)object;
    const char *name;
    PyObject *module;
    if (!PyArg_ParseTuple(args, "sS", &name, &module) || !sandbox_enter(self, true))
        return NULL;
    ortet_span bytes = {PyBytes_AsString(module), (size_t)PyBytes_Size(module)};
    ortet_error err;
    PyThreadState *thread = begin_copy(self);
    ortet_status status = ortet_sandbox_install(self->box, name, bytes, &err);
    end_copy(self, thread);
    return none_or_raise(status, &err);
}

static PyMethodDef sandbox_methods[] = {
    {"interrupt", sandbox_interrupt, METH_NOARGS, NULL},
    {"close", sandbox_close, METH_NOARGS, NULL},
    {"fork", sandbox_fork, METH_VARARGS, NULL},
    {"snapshot", sandbox_snapshot, METH_NOARGS, NULL},
    {"describe", sandbox_describe, METH_NOARGS, NULL},
    {"install", sandbox_install, METH_VARARGS, NULL},
    {"processes", sandbox_processes, METH_NOARGS, NULL},
    {"pending", sandbox_pending, METH_NOARGS, NULL},
    {"resumption", sandbox_resumption, METH_VARARGS, NULL},
    {"limits", sandbox_limits, METH_NOARGS, NULL},
    {"closed", sandbox_closed, METH_NOARGS, NULL},
    {0},
};

static PyType_Slot sandbox_slots[] = {
    {Py_tp_dealloc, sandbox_dealloc},
    {Py_tp_methods, sandbox_methods},
    {0},
};

PyType_Spec sandbox_spec = {"ortet._core.Sandbox", sizeof(sandbox_object), 0, INTERNAL_TYPE,
                            sandbox_slots};

/* ---- Snapshot */

static void snapshot_dealloc(PyObject *object) {
    ortet_snapshot_free(((snapshot_object *)object)->snapshot);
    Py_XDECREF(((snapshot_object *)object)->kept);
    object_free(object);
}

static PyObject *snapshot_fork(PyObject *object, PyObject *args) {
    parsed_options parsed;
    if (!parse_options(&parsed, args))
        return NULL;
    ortet_sandbox *box;
    ortet_error err;
    /* The memory is restored by the fork's first run, so this is too short to release the GIL. */
    ortet_snapshot_fork(&box, ((snapshot_object *)object)->snapshot, &parsed.options, &err);
    return sandbox_wrap(box, &parsed, ((snapshot_object *)object)->kept, &err);
}

static PyObject *snapshot_spend(PyObject *object, PyObject *args) {
    const char *tool;
    if (!PyArg_ParseTuple(args, "s", &tool))
        return NULL;
    ortet_snapshot_spend(((snapshot_object *)object)->snapshot, tool);
    return Py_NewRef(Py_None);
}

static PyMethodDef snapshot_methods[] = {
    {"spend", snapshot_spend, METH_VARARGS, NULL},
    {"fork", snapshot_fork, METH_VARARGS, NULL},
    {"save", snapshot_save, METH_VARARGS, NULL},
    {"hash", snapshot_hash, METH_NOARGS, NULL},
    {0},
};

static PyType_Slot snapshot_slots[] = {
    {Py_tp_dealloc, snapshot_dealloc},
    {Py_tp_methods, snapshot_methods},
    {0},
};

PyType_Spec snapshot_spec = {"ortet._core.Snapshot", sizeof(snapshot_object), 0, INTERNAL_TYPE,
                             snapshot_slots};
