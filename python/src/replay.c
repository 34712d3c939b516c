/* A journal being replayed. The wrapper's lock keeps it to one caller at a time. */
#include "binding.h"

typedef struct replay_object {
    PyObject ob_base;
    ortet_replay *replay;
} replay_object;

PyObject *runtime_replay(PyObject *object, PyObject *args) {
    parsed_load parsed;
    if (!parse_load(&parsed, args, true))
        return NULL;
    replay_object *self = object_new(replay_type);
    if (self) {
        ortet_error err;
        PyThreadState *thread = gil_release();
        ortet_status status = ortet_replay_open(&self->replay, runtime_of(object), parsed.path,
                                                &parsed.options, &err);
        gil_take(thread);
        self = object_or_raise(self, status, &err);
    }
    arena_free(&parsed.memory);
    return (PyObject *)self;
}

PyObject *runtime_make_portable(PyObject *object, PyObject *args) {
    PyObject *source, *target, *none = NULL;
    int embedded_guests;
    if (!PyArg_ParseTuple(args, "OOp", &source, &target, &embedded_guests))
        return NULL;
    arena memory = {0};
    const char *path, *to;
    if (path_from_python(&path, source, "path", &memory) &&
        path_from_python(&to, target, "to", &memory)) {
        ortet_load_options options = {.size = sizeof options, .embedded_guests = embedded_guests};
        ortet_error err;
        PyThreadState *thread = gil_release();
        ortet_status status =
            ortet_journal_make_portable(runtime_of(object), path, to, &options, &err);
        gil_take(thread);
        none = none_or_raise(status, &err);
    }
    arena_free(&memory);
    return none;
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
    if (status != ORTET_OK)
        return raise_status(&err);
    if (!run)
        Py_RETURN_NONE;
    return Py_BuildValue("NKKKNNNN", result_wrap(run->result), (unsigned long long)run->number,
                         (unsigned long long)run->sandbox, (unsigned long long)run->parent,
                         text_to_python(ortet_text(run->language)), text_to_python(run->code),
                         PyBool_FromLong(run->resumed), PyBool_FromLong(run->applied));
}

static PyObject *replay_snapshot(PyObject *object, PyObject *Py_UNUSED(args)) {
    ortet_snapshot *snapshot;
    ortet_error err;
    PyThreadState *thread = gil_release();
    ortet_replay_snapshot(&snapshot, ((replay_object *)object)->replay, &err);
    gil_take(thread);
    return snapshot_wrap(snapshot, NULL, &err);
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

static PyType_Slot replay_slots[] = {
    {Py_tp_dealloc, replay_dealloc},
    {Py_tp_methods, replay_methods},
    {0},
};

PyType_Spec replay_spec = {"ortet._core.Replay", sizeof(replay_object), 0, INTERNAL_TYPE,
                           replay_slots};
