/* One run, in steps. The wrappers hold the loops, blocking and asynchronous.
 *
 * A run has its sandbox from __enter__ until it is done. Leaving the `with` block early, or losing
 * the object, stops the guest and steps it to its end, so the sandbox is always usable again. */
#include "binding.h"

#include <math.h>
#include <stdatomic.h>

typedef struct run_object {
    PyObject ob_base;
    sandbox_object *sandbox;
    ortet_request request;
    typed_value inputs;
    ortet_value args, http;
    ortet_decision *decisions; /* NULL unless it goes on from a pause */
    size_t decision_count;
    PyObject *input; /* see run_converse */
    arena memory;
    bool started;
    double stepped_at;    /* when the last step ended */
    atomic_bool stopping; /* also read without the GIL */
} run_object;

static bool has_sandbox(const run_object *self) {
    return self->sandbox && self->sandbox->run == self;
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

static void run_dealloc(PyObject *object) {
    run_object *self = (run_object *)object;
    abandon(self);
    /* Still ours only after os.fork(), which drops other threads in mid-step. The sandbox stays
     * busy for good, and both objects stay allocated. */
    if (has_sandbox(self))
        return;
    arena_free(&self->memory);
    Py_XDECREF(self->input);
    Py_XDECREF((PyObject *)self->sandbox);
    object_free(object);
}

static bool parse_timeout(double *out, PyObject *timeout) {
    *out = PyFloat_AsDouble(timeout);
    if (PyErr_Occurred()) {
        PyErr_Clear();
        raise_error("InvalidTypeError", "timeout must be a number of seconds, not %R", timeout);
        return false;
    }
    if (*out > 0 && isfinite(*out))
        return true;
    raise_error("InvalidError", "timeout must be finite and above 0, not %R", timeout);
    return false;
}

static bool parse_inputs(run_object *self, PyObject *inputs) {
    if (!typed_from_python(&self->inputs, inputs, "inputs", &self->memory))
        return false;
    self->request.inputs = &self->inputs.value;
    self->request.input_types = self->inputs.types;
    return true;
}

static PyObject *run_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *sandbox, *language, *code, *timeout, *input, *inputs, *name, *arguments,
        *http = Py_None;
    int streaming, checks = 0;
    if (!PyArg_ParseTuple(args, "O!OOOOOOOp|pO", sandbox_type, &sandbox, &language, &code, &timeout,
                          &input, &inputs, &name, &arguments, &streaming, &checks, &http))
        return NULL;
    run_object *self = object_new(type);
    if (!self)
        return NULL;
    self->sandbox = (sandbox_object *)Py_NewRef(sandbox);
    ortet_request *request = &self->request;
    arena *memory = &self->memory;
    request->size = sizeof *request;
    request->check_types = checks;
    request->stream_output = streaming;
    if (name_from_python(&request->language, language, "language", memory) &&
        span_from_python(&request->code, code, "code", memory) &&
        (timeout == Py_None || parse_timeout(&request->timeout, timeout)) &&
        (input == Py_None || span_from_python(&request->input, input, "stdin", memory)) &&
        (name == Py_None || name_from_python(&request->name, name, "name", memory)) &&
        (inputs == Py_None || parse_inputs(self, inputs)) &&
        optional_from_python(&request->http, &self->http, http, "the request", memory) &&
        optional_from_python(&request->args, &self->args, arguments, "args", memory))
        return (PyObject *)self;
    Py_DECREF(self);
    return NULL;
}

static bool parse_decisions(run_object *self, PyObject *decisions) {
    self->decision_count = (size_t)PyTuple_Size(decisions);
    self->decisions = arena_zeroed(&self->memory, self->decision_count, sizeof *self->decisions);
    bool parsed = self->decisions != NULL;
    for (size_t i = 0; parsed && i < self->decision_count; i++) {
        int approved = 0;
        parsed = PyArg_ParseTuple(PyTuple_GetItem(decisions, (Py_ssize_t)i), "Ip",
                                  &self->decisions[i].id, &approved);
        self->decisions[i].approved = approved;
    }
    return parsed;
}

/* Of (id, value) or (id, None, an error's type, its message). NULL if it raised. */
static const ortet_pending_answer *parse_answer(PyObject *fields, arena *memory) {
    PyObject *value, *type = NULL, *message = NULL;
    ortet_pending_answer *answer = arena_zeroed(memory, 1, sizeof *answer);
    typed_value *whole = answer ? arena_zeroed(memory, 1, sizeof *whole) : NULL;
    if (!whole || !PyArg_ParseTuple(fields, "IO|OO", &answer->id, &value, &type, &message))
        return NULL;
    answer->size = sizeof *answer;
    if (type)
        return name_from_python(&answer->error_type, type, "an error's type", memory) &&
                       name_from_python(&answer->error_message, message, "its message", memory)
                   ? answer
                   : NULL;
    if (!typed_from_python(whole, value, "an answer", memory))
        return NULL;
    answer->value = &whole->value;
    answer->types = whole->types;
    return answer;
}

static bool parse_answers(run_object *self, PyObject *answers) {
    size_t count = (size_t)PyTuple_Size(answers);
    const ortet_pending_answer **all =
        (const ortet_pending_answer **)arena_zeroed(&self->memory, count, sizeof *all);
    bool parsed = all != NULL;
    for (size_t i = 0; parsed && i < count; i++) {
        all[i] = parse_answer(PyTuple_GetItem(answers, (Py_ssize_t)i), &self->memory);
        parsed = all[i] != NULL;
    }
    self->request.answers = all;
    self->request.answer_count = count;
    return parsed;
}

PyObject *sandbox_resumption(PyObject *object, PyObject *args) {
    PyObject *decisions, *answers;
    int streaming;
    run_object *self = PyArg_ParseTuple(args, "O!O!p", &PyTuple_Type, &decisions, &PyTuple_Type,
                                        &answers, &streaming)
                           ? object_new(run_type)
                           : NULL;
    if (!self)
        return NULL;
    self->sandbox = (sandbox_object *)Py_NewRef(object);
    self->request = (ortet_request){.size = sizeof self->request, .stream_output = streaming};
    if (!parse_decisions(self, decisions) || !parse_answers(self, answers))
        Py_CLEAR(self);
    return (PyObject *)self;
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

/* The descriptor that ends this wait, or None if no transfer is under way. */
static PyObject *run_transfer_descriptor(PyObject *object, PyObject *Py_UNUSED(args)) {
    run_object *self = (run_object *)object;
    if (!has_sandbox(self) || self->sandbox->stepping || !ortet_is_transferring(self->sandbox->box))
        Py_RETURN_NONE;
    int fd;
    ortet_error err;
    return ortet_wake_descriptor(&fd, self->sandbox->box, &err) ? raise_status(&err)
                                                                : PyLong_FromLong(fd);
}

/* Replies come from any thread, and maybe after the run's end. They keep the GIL from the check
 * that the run still has its sandbox, so the sandbox cannot be freed under them. */

static PyObject *run_answer(PyObject *object, PyObject *args) {
    run_object *self = (run_object *)object;
    uint32_t id;
    PyObject *answer;
    arena memory = {0};
    if (!PyArg_ParseTuple(args, "IO", &id, &answer))
        return NULL;
    typed_value whole;
    ortet_error err;
    bool converted = typed_from_python(&whole, answer, "a tool's answer", &memory);
    bool failed = converted && has_sandbox(self) &&
                  ortet_answer_typed(self->sandbox->box, id, &whole.value, whole.types, &err);
    arena_free(&memory);
    if (failed)
        return raise_status(&err);
    return converted ? Py_NewRef(Py_None) : NULL;
}

static PyObject *run_fail(PyObject *object, PyObject *args) {
    run_object *self = (run_object *)object;
    uint32_t id;
    const char *type, *message;
    if (!PyArg_ParseTuple(args, "Iyy", &id, &type, &message))
        return NULL;
    ortet_error err;
    if (has_sandbox(self) && ortet_answer_error(self->sandbox->box, id, type, message, &err))
        return raise_status(&err);
    Py_RETURN_NONE;
}

static PyObject *run_decide(PyObject *object, PyObject *args) {
    run_object *self = (run_object *)object;
    uint32_t id;
    int verdict;
    const char *reason;
    if (!PyArg_ParseTuple(args, "Iiy", &id, &verdict, &reason))
        return NULL;
    ortet_error err;
    if (has_sandbox(self) &&
        ortet_decide(self->sandbox->box, id, (ortet_verdict)verdict, reason, &err))
        return raise_status(&err);
    Py_RETURN_NONE;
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
    {"transfer_descriptor", run_transfer_descriptor, METH_NOARGS, NULL},
    {0},
};

static PyType_Slot run_slots[] = {
    {Py_tp_new, run_new},
    {Py_tp_dealloc, run_dealloc},
    {Py_tp_methods, run_methods},
    {0},
};

PyType_Spec run_spec = {"ortet._core.Run", sizeof(run_object), 0, SEALED_TYPE, run_slots};
