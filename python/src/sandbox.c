/* Runtimes, sandboxes and snapshots: making, copying and freeing them. */
#include "binding.h"

#include <time.h>
#include <unistd.h>

/* ---- What forks inherit, and the options that replace it. */

heritage heritage_share(const heritage *self) {
    return (heritage){Py_XNewRef(self->mounts), Py_XNewRef(self->store), Py_XNewRef(self->module),
                      Py_XNewRef(self->imports), Py_XNewRef(self->on_output)};
}

void heritage_release(heritage *self) {
    Py_CLEAR(self->mounts);
    Py_CLEAR(self->store);
    Py_CLEAR(self->module);
    Py_CLEAR(self->imports);
    Py_CLEAR(self->on_output);
}

void heritage_replace(PyObject **field, PyObject *given) {
    if (given == Py_None)
        return;
    PyObject *before = *field;
    *field = Py_NewRef(given);
    Py_XDECREF(before);
}

int heritage_visit(const heritage *self, PyObject *owner, visitproc visit, void *arg) {
    Py_VISIT((PyObject *)Py_TYPE(owner));
    Py_VISIT(self->mounts);
    Py_VISIT(self->store);
    Py_VISIT(self->imports);
    Py_VISIT(self->on_output);
    return 0;
}

/* What few sandboxes have. */
static void read_access(ortet_options *out, heritage *held, reader *in) {
    heritage_replace(&held->mounts, PyTuple_GetItem(in->tuple, 0));
    out->mounts = read_structs(&out->mount_count, in, sizeof(ortet_mount), read_mount);
    out->grants = grants_of(read_object(in));
    out->narrow = read_value(in, "narrow");
    out->packages = read_paths(&out->package_count, in, "each of packages");
    out->record = read_optional_path(in, "record");
    out->grants_of = snapshot_of(read_object(in));
    PyObject *store = read_object(in);
    heritage_replace(&held->store, store);
    out->store = store_of(store);
}

static const uint64_t *read_seed(reader *in) {
    PyObject *given = read_object(in);
    uint64_t *seed = PyLong_Check(given) ? arena_zeroed(in->memory, 1, sizeof *seed) : NULL;
    if (seed)
        *seed = PyLong_AsUnsignedLongLongMask(given);
    else if (given != Py_None)
        wrong_type(given, "seed", "must be an int");
    return seed;
}

void read_options(ortet_options *out, heritage *held, reader *in) {
    *out = (ortet_options){.size = sizeof *out};
    out->limits = read_limits(in);
    out->env = read_value(in, "env");
    out->seed = read_seed(in);
    out->fresh = read_flag(in);
    reader access = reader_of(read_object(in), in->memory);
    if (access.count)
        read_access(out, held, &access);
}

/* An object for the sandbox that `options` will make. */
static sandbox_object *sandbox_new(ortet_options *options, reader *in, const heritage *inherited) {
    sandbox_object *self = object_new(&sandbox_class);
    if (!self)
        return NULL;
    self->held = heritage_share(inherited);
    read_options(options, &self->held, in);
    if (PyErr_Occurred())
        Py_CLEAR(self);
    return self;
}

/* ---- Runtime */

typedef struct runtime_object {
    PyObject ob_base;
    ortet_runtime *runtime;
} runtime_object;

ortet_runtime *runtime_of(PyObject *object) {
    return ((runtime_object *)object)->runtime;
}

METHOD(core_new_runtime) {
    ortet_runtime_options options = {.size = sizeof options};
    options.cache_dir = read_optional_path(in, "cache_dir");
    options.pin_dir = read_optional_path(in, "pin_dir");
    options.guests = read_paths(&options.guest_count, in, "each of guests");
    options.pool = (uint32_t)read_number(in);
    options.max_live = (uint32_t)read_number(in);
    options.engine = read_optional_name(in, "engine");
    runtime_object *self = object_new(&runtime_class);
    return self ? object_or_raise(self, ortet_runtime_new(&self->runtime, &options, err), err)
                : NULL;
}

static void runtime_dealloc(PyObject *object) {
    ortet_runtime_free(runtime_of(object));
    object_free(object);
}

static METHOD(runtime_sandbox) {
    ortet_options options;
    sandbox_object *made = sandbox_new(&options, in, &(heritage){0});
    if (!made)
        return NULL;
    ortet_status status = ortet_sandbox_new(&made->box, runtime_of(object), &options, err);
    return object_or_raise(made, status, err);
}

/* The fields of an ortet.Guest, or None past the last. */
static METHOD(runtime_guest) {
    const ortet_guest_info *guest = ortet_runtime_guest(runtime_of(object), read_number(in));
    if (!guest)
        Py_RETURN_NONE;
    PyObject *libraries = PyList_New((Py_ssize_t)guest->library_count);
    for (size_t i = 0; libraries && i < guest->library_count; i++)
        list_fill(&libraries, i, text_to_python(ortet_text(guest->libraries[i])));
    if (!arena_keep(in->memory, libraries))
        return NULL;
    return Py_BuildValue("zzzNN", guest->name, guest->pack, guest->description,
                         PyUnicode_DecodeFSDefault(guest->folder), PyList_AsTuple(libraries));
}

static METHOD(runtime_prepare) {
    const char *language = read_name(in, "language");
    if (!language)
        return NULL;
    PyThreadState *thread = gil_release();
    ortet_status status = ortet_runtime_prepare(runtime_of(object), language, NULL, err);
    gil_take(thread);
    return none_or_raise(status, err);
}

static PyObject *runtime_live(PyObject *object, PyObject *Py_UNUSED(args)) {
    return PyLong_FromSize_t(ortet_runtime_live(runtime_of(object)));
}

static PyMethodDef runtime_methods[] = {
    {"live", runtime_live, METH_NOARGS, NULL},
    {"sandbox", runtime_sandbox, METH_VARARGS, NULL},
    {"guest", runtime_guest, METH_VARARGS, NULL},
    {"prepare", runtime_prepare, METH_VARARGS, NULL},
    {"module", runtime_module, METH_VARARGS, NULL},
    {"compile", runtime_compile, METH_VARARGS, NULL},
    {"compilers", runtime_compilers, METH_VARARGS, NULL},
    {"add_compiler", runtime_add_compiler, METH_VARARGS, NULL},
    {"replay", runtime_replay, METH_VARARGS, NULL},
    {"make_portable", runtime_make_portable, METH_VARARGS, NULL},
    {"load", runtime_load, METH_VARARGS, NULL},
    {"from_bytes", runtime_from_bytes, METH_VARARGS, NULL},
    {0},
};

object_class runtime_class = {"ortet._core.Runtime", sizeof(runtime_object), runtime_dealloc,
                              .methods = runtime_methods};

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

static int sandbox_traverse(PyObject *object, visitproc visit, void *arg) {
    return heritage_visit(&((sandbox_object *)object)->held, object, visit, arg);
}

static void sandbox_dealloc(PyObject *object) {
    PyObject_GC_UnTrack(object);
    ortet_sandbox_free(((sandbox_object *)object)->box);
    heritage_release(&((sandbox_object *)object)->held);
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

PyThreadState *begin_copy(sandbox_object *self) {
    self->copying = getpid();
    return gil_release();
}

void end_copy(sandbox_object *self, PyThreadState *thread) {
    gil_take(thread);
    self->copying = 0;
    sandbox_settle(self);
}

static METHOD(sandbox_fork) {
    sandbox_object *self = (sandbox_object *)object;
    ortet_options options;
    sandbox_object *made = sandbox_new(&options, in, &self->held);
    if (!made || !sandbox_enter(self, true)) {
        Py_XDECREF((PyObject *)made);
        return NULL;
    }
    PyThreadState *thread = begin_copy(self);
    ortet_status status = ortet_sandbox_fork(&made->box, self->box, &options, err);
    end_copy(self, thread);
    return object_or_raise(made, status, err);
}

static PyObject *sandbox_snapshot(PyObject *object, PyObject *Py_UNUSED(args)) {
    sandbox_object *self = (sandbox_object *)object;
    snapshot_object *made = object_new(&snapshot_class);
    if (!made || !sandbox_enter(self, true)) {
        Py_XDECREF((PyObject *)made);
        return NULL;
    }
    made->held = heritage_share(&self->held);
    ortet_error err;
    PyThreadState *thread = begin_copy(self);
    ortet_status status = ortet_sandbox_snapshot(&made->snapshot, self->box, &err);
    end_copy(self, thread);
    return object_or_raise(made, status, &err);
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
    const ortet_limits *limits = ortet_sandbox_limits(self->box);
    return Py_BuildValue("dKKKKIIdd", limits->timeout, (unsigned long long)limits->fuel,
                         (unsigned long long)limits->output, (unsigned long long)limits->memory,
                         (unsigned long long)limits->disk, limits->tool_calls, limits->processes,
                         limits->tool_wait, limits->cpu);
}

static PyObject *sandbox_closed(PyObject *object, PyObject *Py_UNUSED(args)) {
    return PyBool_FromLong(((sandbox_object *)object)->closed);
}

static METHOD(sandbox_install) {
    sandbox_object *self = (sandbox_object *)object;
    const char *name = read_name(in, "a command's name");
    ortet_span module = read_span(in, "a module");
    if (PyErr_Occurred() || !sandbox_enter(self, true))
        return NULL;
    PyThreadState *thread = begin_copy(self);
    ortet_status status = ortet_sandbox_install(self->box, name, module, err);
    end_copy(self, thread);
    return none_or_raise(status, err);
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
    {"run", sandbox_run, METH_VARARGS, NULL},
    {"resumption", sandbox_resumption, METH_VARARGS, NULL},
    {"limits", sandbox_limits, METH_NOARGS, NULL},
    {"closed", sandbox_closed, METH_NOARGS, NULL},
    {0},
};

object_class sandbox_class = {
    "ortet._core.Sandbox", sizeof(sandbox_object),       sandbox_dealloc,
    sandbox_methods,       .traverse = sandbox_traverse, .has_files = true};

/* ---- Snapshot */

ortet_snapshot *snapshot_of(PyObject *object) {
    snapshot_object *self = object_as(object, &snapshot_class);
    return self ? self->snapshot : NULL;
}

static int snapshot_traverse(PyObject *object, visitproc visit, void *arg) {
    return heritage_visit(&((snapshot_object *)object)->held, object, visit, arg);
}

static void snapshot_dealloc(PyObject *object) {
    PyObject_GC_UnTrack(object);
    ortet_snapshot_free(((snapshot_object *)object)->snapshot);
    heritage_release(&((snapshot_object *)object)->held);
    object_free(object);
}

static METHOD(snapshot_fork) {
    snapshot_object *self = (snapshot_object *)object;
    ortet_options options;
    sandbox_object *made = sandbox_new(&options, in, &self->held);
    if (!made)
        return NULL;
    /* The memory is restored by the fork's first run, so this is too short to release the GIL. */
    ortet_status status = ortet_snapshot_fork(&made->box, self->snapshot, &options, err);
    return object_or_raise(made, status, err);
}

static METHOD(snapshot_spend) {
    const char *tool = read_name(in, "a tool's name");
    if (!tool)
        return NULL;
    ortet_snapshot_spend(snapshot_of(object), tool);
    Py_RETURN_NONE;
}

static PyMethodDef snapshot_methods[] = {
    {"spend", snapshot_spend, METH_VARARGS, NULL},
    {"fork", snapshot_fork, METH_VARARGS, NULL},
    {"save", snapshot_save, METH_VARARGS, NULL},
    {"hash", snapshot_hash, METH_VARARGS, NULL},
    {0},
};

object_class snapshot_class = {
    "ortet._core.Snapshot", sizeof(snapshot_object),       snapshot_dealloc,
    snapshot_methods,       .traverse = snapshot_traverse, .has_files = true};
