/* ortet_fork_each, with a Python function that uses each fork. */
#include "binding.h"

typedef struct batch_call {
    PyObject *snapshots, *use;
    PyObject *type, *value, *traceback; /* of the first exception */
} batch_call;

/* A thread of the library's keeps its state from one fork to the next. */
static void enter_python(void) {
    PyThreadState *thread = PyGILState_GetThisThreadState();
    if (thread)
        gil_take(thread);
    else
        (void)PyGILState_Ensure();
}

/* False if there was an exception. */
static bool leave_python(batch_call *self) {
    bool has_failed = PyErr_Occurred();
    if (has_failed && !self->type)
        PyErr_Fetch(&self->type, &self->value, &self->traceback);
    PyErr_Clear();
    (void)gil_release();
    return !has_failed;
}

static ortet_status use(ortet_sandbox *box, size_t index, void *user, ortet_error *Py_UNUSED(err)) {
    batch_call *self = user;
    enter_python();
    sandbox_object *lent = object_new(sandbox_type);
    if (lent) {
        PyObject *parent = PyTuple_GetItem(self->snapshots, (Py_ssize_t)index);
        lent->kept = Py_XNewRef(((snapshot_object *)parent)->kept);
        lent->box = box;
        Py_XDECREF(PyObject_CallFunction(self->use, "nO", (Py_ssize_t)index, lent));
        lent->box = NULL;
        lent->closed = true;
        Py_DECREF(lent);
    }
    return leave_python(self) ? ORTET_OK : ORTET_INTERRUPTED;
}

static bool check_signals(void *user) {
    enter_python();
    (void)PyErr_CheckSignals();
    return leave_python(user);
}

static void end_thread(void *Py_UNUSED(user)) {
    PyThreadState *thread = PyGILState_GetThisThreadState();
    if (thread) {
        PyEval_RestoreThread(thread);
        PyGILState_Release(PyGILState_UNLOCKED);
    }
}

/* `args` is (snapshots, fresh, threads, use). `use(index, sandbox)` must not close the sandbox. */
PyObject *module_fork_each(PyObject *Py_UNUSED(module), PyObject *args) {
    batch_call self = {0};
    ortet_options options = {.size = sizeof options};
    ortet_batch batch = {sizeof batch,
                         .options = &options,
                         .use = use,
                         .on_wait = check_signals,
                         .on_thread_end = end_thread,
                         .user = &self};
    int fresh;
    if (!PyArg_ParseTuple(args, "O!pIO", &PyTuple_Type, &self.snapshots, &fresh, &batch.threads,
                          &self.use))
        return NULL;
    options.fresh = fresh;
    batch.count = (size_t)PyTuple_Size(self.snapshots);
    ortet_snapshot **parents = (ortet_snapshot **)PyMem_Calloc(batch.count + 1, sizeof *parents);
    if (!parents)
        return PyErr_NoMemory();
    for (size_t i = 0; i < batch.count; i++) {
        PyObject *each = PyTuple_GetItem(self.snapshots, (Py_ssize_t)i);
        parents[i] = Py_TYPE(each) == snapshot_type ? ((snapshot_object *)each)->snapshot : NULL;
    }
    batch.snapshots = parents;
    ortet_error err;
    PyThreadState *thread = gil_release();
    ortet_status status = ortet_fork_each(&batch, &err);
    gil_take(thread);
    PyMem_Free((void *)parents);
    if (!self.type)
        return none_or_raise(status, &err);
    PyErr_Restore(self.type, self.value, self.traceback);
    return NULL;
}
