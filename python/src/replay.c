/* A journal being replayed. The wrapper's lock keeps it to one caller at a time. */
#include "binding.h"

typedef struct replay_object {
    PyObject ob_base;
    ortet_replay *replay;
} replay_object;

METHOD(runtime_replay) {
    const char *path = read_path(in, "path");
    ortet_load_options options = read_load_options(in);
    replay_object *self = object_new(&replay_class);
    if (!self)
        return NULL;
    PyThreadState *thread = gil_release();
    ortet_status status = ortet_replay_open(&self->replay, runtime_of(object), path, &options, err);
    gil_take(thread);
    return object_or_raise(self, status, err);
}

METHOD(runtime_make_portable) {
    const char *path = read_path(in, "path");
    const char *to = read_path(in, "to");
    ortet_load_options options = {.size = sizeof options, .embedded_guests = read_flag(in)};
    if (PyErr_Occurred())
        return NULL;
    PyThreadState *thread = gil_release();
    ortet_status status = ortet_journal_make_portable(runtime_of(object), path, to, &options, err);
    gil_take(thread);
    return none_or_raise(status, err);
}

static void replay_dealloc(PyObject *object) {
    ortet_replay_free(((replay_object *)object)->replay);
    object_free(object);
}

/* The fields of an ortet.Replayed, or None after the last run. */
static PyObject *replay_next(PyObject *object, PyObject *Py_UNUSED(args)) {
    const ortet_replayed *run;
    ortet_error err;
    PyThreadState *thread = gil_release();
    ortet_status status = ortet_replay_next(&run, ((replay_object *)object)->replay, &err);
    gil_take(thread);
    if (status != ORTET_OK || !run)
        return none_or_raise(status, &err);
    return Py_BuildValue("NKKKNNNN", result_wrap(run->result), (unsigned long long)run->number,
                         (unsigned long long)run->sandbox, (unsigned long long)run->parent,
                         text_to_python(ortet_text(run->language)), text_to_python(run->code),
                         PyBool_FromLong(run->resumed), PyBool_FromLong(run->applied));
}

static PyObject *replay_snapshot(PyObject *object, PyObject *Py_UNUSED(args)) {
    snapshot_object *made = object_new(&snapshot_class);
    if (!made)
        return NULL;
    ortet_error err;
    PyThreadState *thread = gil_release();
    ortet_status status =
        ortet_replay_snapshot(&made->snapshot, ((replay_object *)object)->replay, &err);
    gil_take(thread);
    return object_or_raise(made, status, &err);
}

static PyObject *replay_is_complete(PyObject *object, PyObject *Py_UNUSED(args)) {
    return PyBool_FromLong(ortet_replay_is_complete(((replay_object *)object)->replay));
}

static PyMethodDef replay_methods[] = {
    {"next", replay_next, METH_NOARGS, NULL},
    {"snapshot", replay_snapshot, METH_NOARGS, NULL},
    {"is_complete", replay_is_complete, METH_NOARGS, NULL},
    {0},
};

object_class replay_class = {"ortet._core.Replay", sizeof(replay_object), replay_dealloc,
                             .methods = replay_methods};
