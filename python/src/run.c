/* One run, in steps. The wrappers hold the loops, blocking and asynchronous.
 *
 * A run has its sandbox from __enter__ until it is done. Leaving the `with` block early, or losing
 * the object, stops the guest and steps it to its end, so the sandbox is always usable again. */
#include "binding.h"

#include <stdatomic.h>

typedef struct run_object {
    PyObject ob_base;
    sandbox_object *sandbox;
    ortet_request request;
    ortet_decision *decisions; /* NULL unless it goes on from a pause */
    size_t decision_count;
    PyObject *input; /* see run_converse */
    PyObject *arguments;
    arena memory;
    bool started;
    double stepped_at;    /* when the last step ended */
    atomic_bool stopping; /* also read without the GIL */
} run_object;

static bool has_sandbox(const run_object *self) {
    return self->sandbox->run == self;
}

static void release_sandbox(run_object *self) {
    self->sandbox->run = NULL;
    sandbox_settle(self->sandbox);
}

void run_stop(run_object *self) {
    if (!atomic_exchange(&self->stopping, true))
        ortet_interrupt(self->sandbox->box);
}

static PyThreadState *begin_step(run_object *self) {
    self->sandbox->stepping = true;
    return gil_release();
}

static void end_step(run_object *self, PyThreadState *thread) {
    gil_take(thread);
    self->sandbox->stepping = false;
}

static void drain(ortet_sandbox *box) {
    ortet_event event;
    while (ortet_step(&event, box, 0, NULL) == ORTET_OK) {
        if (event.kind == ORTET_EVENT_DONE) {
            ortet_result_free(event.result);
            return;
        }
        if (event.kind == ORTET_EVENT_SLEEP)
            ortet_sleep(box, event.wait);
    }
}

static void abandon(run_object *self) {
    if (!has_sandbox(self))
        return;
    run_stop(self);
    if (self->sandbox->stepping)
        return; /* That thread holds a reference, and we come here again when it lets go. */
    if (self->started) {
        PyThreadState *thread = begin_step(self);
        drain(self->sandbox->box);
        end_step(self, thread);
    }
    release_sandbox(self);
}

static int run_traverse(PyObject *object, visitproc visit, void *arg) {
    run_object *self = (run_object *)object;
    Py_VISIT((PyObject *)Py_TYPE(object));
    Py_VISIT((PyObject *)self->sandbox);
    Py_VISIT(self->arguments);
    Py_VISIT(self->memory.objects);
    return 0;
}

/* A guest that is stopping may still read from its file sources, so they must be whole. */
static void run_finalize(PyObject *object) {
    abandon((run_object *)object);
}

static void run_dealloc(PyObject *object) {
    run_object *self = (run_object *)object;
    PyObject_GC_UnTrack(object);
    abandon(self);
    /* Still ours only after os.fork(), which drops other threads in mid-step. The sandbox stays
     * busy for good, and both objects stay allocated. */
    if (has_sandbox(self))
        return;
    arena_free(&self->memory);
    Py_XDECREF(self->input);
    Py_DECREF(self->arguments);
    Py_DECREF(self->sandbox);
    object_free(object);
}

/* The arguments must last until the run starts, so it keeps them and all that is read from them. */
static run_object *run_new(PyObject *sandbox, reader *in) {
    run_object *self = object_new(&run_class);
    if (!self)
        return NULL;
    self->sandbox = (sandbox_object *)Py_NewRef(sandbox);
    self->arguments = Py_NewRef(in->tuple);
    in->memory = &self->memory;
    self->request.size = sizeof self->request;
    self->request.stream_output = read_flag(in);
    return self;
}

static PyObject *unless_raised(run_object *self) {
    if (PyErr_Occurred())
        Py_CLEAR(self);
    return (PyObject *)self;
}

METHOD(sandbox_run) {
    run_object *self = run_new(object, in);
    if (!self)
        return NULL;
    ortet_request *request = &self->request;
    request->language = read_name(in, "language");
    request->code = read_span(in, "code");
    request->timeout = read_timeout(in);
    request->http = read_value(in, "the request");
    request->input = read_optional_span(in, "stdin");
    if (!read_none(in))
        request->inputs =
            typed_from_python(&request->input_types, read_object(in), "inputs", in->memory);
    request->name = read_optional_name(in, "name");
    request->args = read_value(in, "args");
    request->check_types = read_flag(in);
    return unless_raised(self);
}

static void read_decisions(run_object *self, reader *in) {
    reader pairs = reader_of(read_object(in), in->memory);
    self->decision_count = (size_t)pairs.count;
    self->decisions = arena_zeroed(in->memory, self->decision_count, sizeof *self->decisions);
    for (size_t i = 0; self->decisions && i < self->decision_count; i++) {
        reader pair = reader_of(read_object(&pairs), in->memory);
        self->decisions[i].id = (uint32_t)read_number(&pair);
        self->decisions[i].approved = read_flag(&pair);
    }
}

/* Of (id, None, None, value), or (id, an error's type, its message). */
static void read_answer(void *out, reader *fields) {
    ortet_pending_answer *answer = out;
    answer->size = sizeof *answer;
    answer->id = (uint32_t)read_number(fields);
    answer->error_type = read_optional_name(fields, "an error's type");
    answer->error_message = read_optional_name(fields, "its message");
    if (!answer->error_type)
        answer->value =
            typed_from_python(&answer->types, read_object(fields), "an answer", fields->memory);
}

/* A Run that goes on from a pause. */
METHOD(sandbox_resumption) {
    run_object *self = run_new(object, in);
    if (!self)
        return NULL;
    read_decisions(self, in);
    self->request.answers =
        read_structs(&self->request.answer_count, in, sizeof(ortet_pending_answer), read_answer);
    return unless_raised(self);
}

/* Makes it a supervisor's run, whose output is all streamed. Whenever the guest wants input, a step
 * moves what this bytearray holds to it. */
static PyObject *run_converse(PyObject *object, PyObject *input) {
    run_object *self = (run_object *)object;
    if (!PyByteArray_Check(input) || self->started || self->input)
        return PyErr_Format(PyExc_TypeError, "it takes one bytearray, before the first step");
    self->input = Py_NewRef(input);
    self->request.stream_input = self->request.stream_output = true;
    self->request.flags = ORTET_STREAM_ALL | ORTET_SUPERVISOR;
    Py_RETURN_NONE;
}

static PyObject *run_enter(PyObject *object, PyObject *Py_UNUSED(args)) {
    run_object *self = (run_object *)object;
    if (!sandbox_enter(self->sandbox, true))
        return NULL;
    self->sandbox->run = self;
    return Py_NewRef(object);
}

static PyObject *run_exit(PyObject *object, PyObject *Py_UNUSED(args)) {
    abandon((run_object *)object);
    Py_RETURN_NONE;
}

static bool ready_to_step(run_object *self, double *seconds, PyObject *argument) {
    *seconds = PyFloat_AsDouble(argument);
    if (PyErr_Occurred())
        return false;
    if (has_sandbox(self) && !self->sandbox->stepping)
        return true;
    raise_error("InvalidError", "the run is over, or in another thread's hands");
    return false;
}

/* Runs without the GIL. */
static ortet_status advance(ortet_event *out, run_object *self, double slice, ortet_error *err) {
    ortet_sandbox *box = self->sandbox->box;
    if (!self->started) {
        ortet_status status = self->decisions
                                  ? ortet_start_resume(box, self->decisions, self->decision_count,
                                                       &self->request, err)
                                  : ortet_start(box, &self->request, err);
        if (status != ORTET_OK)
            return status;
        self->started = true;
        if (atomic_load(&self->stopping)) /* It came too early for the library to see. */
            ortet_interrupt(box);
    }
    return ortet_step(out, box, slice, err);
}

/* The seconds to wait before the next step. */
static PyObject *pass_input(run_object *self, double wait) {
    ortet_span data = {PyByteArray_AsString(self->input), (size_t)PyByteArray_Size(self->input)};
    ortet_error err;
    if (data.length && ortet_give_input(self->sandbox->box, data, &err))
        return raise_status(&err);
    return PyByteArray_Resize(self->input, 0) ? NULL : PyFloat_FromDouble(data.length ? 0 : wait);
}

/* The result, another event, or the seconds to wait before the next step. */
static PyObject *run_step(PyObject *object, PyObject *argument) {
    run_object *self = (run_object *)object;
    double slice;
    if (!ready_to_step(self, &slice, argument))
        return NULL;
    ortet_event event;
    ortet_error err;
    PyThreadState *thread = begin_step(self);
    ortet_status status = advance(&event, self, slice, &err);
    self->stepped_at = monotonic_seconds();
    end_step(self, thread);

    if (status != ORTET_OK) {
        release_sandbox(self);
        return raise_status(&err);
    }
    if (event.kind == ORTET_EVENT_DONE) {
        release_sandbox(self);
        return result_wrap(event.result);
    }
    return event.kind == ORTET_EVENT_INPUT ? pass_input(self, event.wait) : event_to_python(&event);
}

/* Of the time since the last step, only `own` seconds count against the run's limits. */
static PyObject *run_step_in_turn(PyObject *object, PyObject *args) {
    run_object *self = (run_object *)object;
    PyObject *slice;
    double own;
    if (!PyArg_ParseTuple(args, "Od", &slice, &own))
        return NULL;
    double queued = monotonic_seconds() - self->stepped_at - own;
    ortet_error err;
    if (self->started && queued > 0 && has_sandbox(self) &&
        ortet_exclude_time(self->sandbox->box, queued, &err))
        return raise_status(&err);
    return run_step(object, slice);
}

static PyObject *run_sleep(PyObject *object, PyObject *argument) {
    run_object *self = (run_object *)object;
    double seconds;
    if (!ready_to_step(self, &seconds, argument))
        return NULL;
    PyThreadState *thread = begin_step(self);
    ortet_sleep(self->sandbox->box, seconds);
    end_step(self, thread);
    Py_RETURN_NONE;
}

/* These two are for between steps, and the second only if the first says so. */

static PyObject *run_is_transferring(PyObject *object, PyObject *Py_UNUSED(args)) {
    run_object *self = (run_object *)object;
    return PyBool_FromLong(has_sandbox(self) && ortet_is_transferring(self->sandbox->box));
}

static METHOD(run_wake_descriptor) {
    int fd;
    return ortet_wake_descriptor(&fd, ((run_object *)object)->sandbox->box, err)
               ? raise_status(err)
               : PyLong_FromLong(fd);
}

/* Replies come from any thread, and maybe after the run's end. They keep the GIL from the check
 * that the run still has its sandbox, so the sandbox cannot be freed under them. */

static ortet_sandbox *box_for_reply(PyObject *object) {
    run_object *self = (run_object *)object;
    return has_sandbox(self) && !PyErr_Occurred() ? self->sandbox->box : NULL;
}

static PyObject *replied(bool was_refused, const ortet_error *err) {
    if (was_refused)
        return raise_status(err);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static METHOD(run_answer) {
    uint32_t id = (uint32_t)read_number(in);
    const ortet_value *types = NULL;
    const ortet_value *value =
        typed_from_python(&types, read_object(in), "a tool's answer", in->memory);
    ortet_sandbox *box = box_for_reply(object);
    return replied(box && ortet_answer_typed(box, id, value, types, err), err);
}

static METHOD(run_fail) {
    uint32_t id = (uint32_t)read_number(in);
    const char *type = read_name(in, "an error's type");
    const char *message = read_name(in, "its message");
    ortet_sandbox *box = box_for_reply(object);
    return replied(box && ortet_answer_error(box, id, type, message, err), err);
}

static METHOD(run_decide) {
    uint32_t id = (uint32_t)read_number(in);
    ortet_verdict verdict = (ortet_verdict)read_number(in);
    const char *reason = read_name(in, "the reason");
    ortet_sandbox *box = box_for_reply(object);
    return replied(box && ortet_decide(box, id, verdict, reason, err), err);
}

static PyObject *run_interrupt(PyObject *object, PyObject *Py_UNUSED(args)) {
    if (has_sandbox((run_object *)object))
        run_stop((run_object *)object);
    Py_RETURN_NONE;
}

static PyMethodDef run_methods[] = {
    {"answer", run_answer, METH_VARARGS, NULL},
    {"fail", run_fail, METH_VARARGS, NULL},
    {"decide", run_decide, METH_VARARGS, NULL},
    {"converse", run_converse, METH_O, NULL},
    {"interrupt", run_interrupt, METH_NOARGS, NULL},
    {"__enter__", run_enter, METH_NOARGS, NULL},
    {"__exit__", run_exit, METH_VARARGS, NULL},
    {"step", run_step, METH_O, NULL},
    {"step_in_turn", run_step_in_turn, METH_VARARGS, NULL},
    {"sleep", run_sleep, METH_O, NULL},
    {"is_transferring", run_is_transferring, METH_NOARGS, NULL},
    {"wake_descriptor", run_wake_descriptor, METH_VARARGS, NULL},
    {0},
};

object_class run_class = {"ortet._core.Run", sizeof(run_object),       run_dealloc,
                          run_methods,       .traverse = run_traverse, .finalize = run_finalize};
