/* ortet_fork_each, with a Python function that uses each fork. */
#include "binding.h"

typedef struct batch_call {
    PyObject *snapshots, *use;
    PyObject *raised;
} batch_call;

static ortet_status use(ortet_sandbox *box, size_t index, void *user, ortet_error *Py_UNUSED(err)) {
    batch_call *self = user;
    /* A thread of the library's keeps its state from one fork to the next. */
    PyThreadState *thread = PyGILState_GetThisThreadState();
    if (thread)
        gil_take(thread);
    else
        (void)PyGILState_Ensure();
    sandbox_object *lent = object_new(&sandbox_class);
    if (lent) {
        PyObject *parent = PyTuple_GetItem(self->snapshots, (Py_ssize_t)index);
        lent->held = heritage_share(&((snapshot_object *)parent)->held);
        lent->box = box;
        Py_XDECREF(PyObject_CallFunction(self->use, "nO", (Py_ssize_t)index, lent));
        lent->box = NULL;
        lent->closed = true;
        Py_DECREF(lent);
    }
    bool has_failed = exception_keep(&self->raised);
    (void)gil_release();
    return has_failed ? ORTET_INTERRUPTED : ORTET_OK;
}

static void end_thread(void *Py_UNUSED(user)) {
    PyThreadState *thread = PyGILState_GetThisThreadState();
    if (thread) {
        PyEval_RestoreThread(thread);
        PyGILState_Release(PyGILState_UNLOCKED);
    }
}

/* `use(index, sandbox)` must not close the sandbox. */
METHOD(core_fork_each) {
    batch_call self = {0};
    ortet_options options = {.size = sizeof options};
    ortet_batch batch = {sizeof batch, .options = &options, .use = use, .on_thread_end = end_thread,
                         .user = &self};
    self.snapshots = read_object(in);
    options.fresh = read_flag(in);
    batch.threads = (unsigned)read_number(in);
    self.use = read_object(in);
    batch.count = (size_t)PyTuple_Size(self.snapshots);
    ortet_snapshot **parents =
        PyErr_Occurred() ? NULL : arena_zeroed(in->memory, batch.count, sizeof *parents);
    if (!parents)
        return NULL;
    for (size_t i = 0; i < batch.count; i++)
        parents[i] = snapshot_of(PyTuple_GetItem(self.snapshots, (Py_ssize_t)i));
    batch.snapshots = parents;
    PyThreadState *thread = gil_release();
    ortet_status status = ortet_fork_each(&batch, err);
    gil_take(thread);
    return self.raised ? exception_raise(&self.raised) : none_or_raise(status, err);
}
