/* Threads that take turns on one C stack.
 *
 * CPython runs a call from Python to Python inside one invocation of its evaluator, and keeps the
 * frames in the thread state. A thread that has only such calls in progress can therefore be
 * parked: the frame of `park()` is relinked to the evaluator's entry frame, so that its return
 * leaves the evaluator with the frames above still standing. Resuming is the reverse. A thread with
 * a C function in progress cannot be parked; _ortetlib.scheduler then runs the others on top of it.
 */
#include "runtime.h"

#include <stddef.h>

#include "internal/pycore_ceval.h"
#include "internal/pycore_frame.h"

typedef struct fiber {
    PyObject ob_base;
    PyThreadState *thread;             /* NULL once it has ended */
    PyObject *function;                /* until it starts */
    _PyInterpreterFrame *top, *bottom; /* while it is parked */
    PyObject *result, *error;          /* the main fiber's, from the end of its code */
    int holds;                         /* locks and semaphores */
    bool background, working;          /* see _ortetlib.scheduler.Strand */
    bool parkable;                     /* its outermost evaluator was entered from this file */
} fiber;

/* What resuming costs of the C recursion count, besides the evaluator's own share. */
#define RESUME_LEVELS 2

static fiber *main_fiber, *current;
static PyObject *resume_function, *drive_function;
static uint32_t company;

bool fiber_has_company(void) {
    return company > 0;
}

PyObject *fiber_current(void) {
    /* A finalizer may ask while the driver runs, which is no object. */
    return (PyObject *)(Py_TYPE(current) ? current : main_fiber);
}

bool fiber_outlasts_run(void) {
    const fiber *self = (fiber *)fiber_current();
    return self->background || !self->working;
}

bool fiber_holds_lock(void) {
    return ((const fiber *)fiber_current())->holds > 0;
}

void fiber_count_hold(PyObject *holder, int change) {
    ((fiber *)holder)->holds += change;
}

static PyObject *fiber_new(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    PyObject *function;
    if (!PyArg_ParseTuple(arguments, "O", &function))
        return NULL;
    if (main_fiber && !PyFunction_Check(function))
        return PyErr_Format(PyExc_TypeError, "a fiber needs a Python function");
    fiber *self = (fiber *)type->tp_alloc(type, 0);
    if (!self)
        return NULL;
    if (!main_fiber) {
        self->thread = PyThreadState_Get();
        main_fiber = current = (fiber *)Py_NewRef(self);
        return (PyObject *)self;
    }
    self->thread = PyThreadState_New(PyInterpreterState_Get());
    if (!self->thread) {
        Py_DECREF(self);
        return PyErr_NoMemory();
    }
    self->function = Py_NewRef(function);
    company++;
    return Py_NewRef(self); /* the second reference lasts until it ends */
}

static void switch_to(fiber *next) {
    PyThreadState_Swap(next->thread);
    stop_follow(next->thread);
    current = next;
}

static void end_thread(fiber *self) {
    PyThreadState *thread = self->thread;
    self->thread = NULL;
    company--;
    PyThreadState_Clear(thread);
    PyThreadState_Delete(thread);
    Py_DECREF(self);
}

/* True if the evaluator's outcome only says that the fiber is parked. A stop may have struck inside
 * park() or resume(); the scheduler hears of it by the flag that stays set. */
static bool settle_parked(fiber *self, PyObject *result) {
    if (!self->top)
        return false;
    Py_XDECREF(result);
    PyErr_Clear();
    return true;
}

/* The final expression must follow the statements at once: in between, the scheduler would take the
 * main thread for ended. */
static PyObject *go_on_to_expression(PyObject *result) {
    PyObject *expression = guest.expression;
    if (main_fiber->top || !result || !expression)
        return result;
    guest.expression = NULL;
    Py_DECREF(result);
    return PyEval_EvalCode(expression, guest.globals, guest.globals);
}

static PyObject *fiber_resume(PyObject *object, PyObject *Py_UNUSED(ignored)) {
    fiber *self = (fiber *)object, *caller = current;
    if (!self->thread)
        Py_RETURN_TRUE; /* a stop may have kept the scheduler from noting it */
    if (!self->top && !self->function)
        return PyErr_Format(PyExc_RuntimeError, "the fiber is not parked");
    PyObject *function = self->function ? self->function : Py_NewRef(resume_function);
    self->function = NULL;

    int own_levels = self->thread->c_recursion_remaining;
    self->thread->c_recursion_remaining = caller->thread->c_recursion_remaining - RESUME_LEVELS;
    switch_to(self);
    self->parkable = true;
    PyObject *result = PyObject_CallNoArgs(function);
    if (self == main_fiber)
        result = go_on_to_expression(result);
    self->parkable = false;
    bool parked = settle_parked(self, result);
    PyObject *error = PyErr_GetRaisedException();
    self->thread->c_recursion_remaining = own_levels;
    switch_to(caller);
    Py_DECREF(function);

    if (parked)
        Py_RETURN_FALSE;
    if (self == main_fiber) {
        self->result = result;
        self->error = error;
    } else {
        Py_XDECREF(result);
        Py_XDECREF(error);
        end_thread(self);
    }
    Py_RETURN_TRUE;
}

/* Drops the frames of the parked main fiber without running their handlers. */
static PyObject *fiber_abandon(PyObject *object, PyObject *error) {
    fiber *self = (fiber *)object, *caller = current;
    if (self != main_fiber || !self->top)
        return PyErr_Format(PyExc_RuntimeError, "only the parked main fiber can be abandoned");
    switch_to(self);
    _PyInterpreterFrame *frame = self->top;
    self->top = self->bottom = NULL;
    while (frame) {
        _PyInterpreterFrame *previous = frame->previous;
        _PyEval_FrameClearAndPop(self->thread, frame);
        self->thread->py_recursion_remaining++;
        frame = previous;
    }
    Py_CLEAR(self->thread->exc_state.exc_value);
    switch_to(caller);
    self->error = Py_NewRef(error);
    Py_RETURN_NONE;
}

static PyObject *fiber_has_failed(PyObject *self, PyObject *Py_UNUSED(ignored)) {
    return PyBool_FromLong(((fiber *)self)->error != NULL);
}

static PyMethodDef fiber_methods[] = {
    {"resume", fiber_resume, METH_NOARGS, "Run until it parks (False) or ends (True)."},
    {"has_failed", fiber_has_failed, METH_NOARGS, "Whether the main fiber's code raised."},
    {"abandon", fiber_abandon, METH_O, "End with that exception, and run no handler."},
    {0},
};

static PyMemberDef fiber_members[] = {
    {"holds", Py_T_INT, offsetof(fiber, holds), 0, NULL},
    {"background", Py_T_BOOL, offsetof(fiber, background), 0, NULL},
    {"working", Py_T_BOOL, offsetof(fiber, working), 0, NULL},
    {0},
};

PyTypeObject fiber_type = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "_ortet.Fiber",
    .tp_doc = "Fiber(function). The first one made stands for the main thread.",
    .tp_basicsize = sizeof(fiber),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_methods = fiber_methods,
    .tp_members = fiber_members,
    .tp_new = fiber_new,
};

/* The main thread has parked and left the C stack empty. A fiber that never parks runs the
 * scheduler until the main thread's code has ended. */
static PyObject *await_main(void) {
    fiber driver = {.thread = PyThreadState_New(PyInterpreterState_Get())};
    PyObject *driven = NULL;
    if (driver.thread) {
        driver.thread->c_recursion_remaining = main_fiber->thread->c_recursion_remaining;
        switch_to(&driver);
        /* Again, if a stop lands where the scheduler cannot catch it. */
        while (!(driven = PyObject_CallNoArgs(drive_function)) &&
               PyErr_ExceptionMatches(PyExc_KeyboardInterrupt))
            PyErr_Clear();
        PyThreadState_Clear(driver.thread);
        switch_to(main_fiber);
        PyThreadState_Delete(driver.thread);
    }
    Py_XDECREF(driven);
    if (main_fiber->top) {
        PyErr_NoMemory();
        PyObject *error = PyErr_GetRaisedException();
        Py_XDECREF(fiber_abandon((PyObject *)main_fiber, error));
        Py_DECREF(error);
    }
    PyObject *result = main_fiber->result;
    if (!result)
        PyErr_SetRaisedException(main_fiber->error);
    main_fiber->result = main_fiber->error = NULL;
    return result;
}

/* The main fiber's flag is kept in the page that every run writes anyway. */
static PyObject *leave_main(PyObject *result) {
    guest.main_is_parkable = false;
    return settle_parked(main_fiber, result) ? await_main() : result;
}

PyObject *fiber_run_code(PyObject *statements, PyObject *expression) {
    guest.main_is_parkable = true;
    guest.expression = expression == Py_None ? NULL : expression;
    PyObject *result =
        statements == Py_None ? Py_None : PyEval_EvalCode(statements, guest.globals, guest.globals);
    result = leave_main(go_on_to_expression(result));
    guest.expression = NULL;
    return result;
}

PyObject *fiber_run_function(PyObject *function, PyObject *arguments) {
    if (PyThreadState_Get()->current_frame)
        return PyObject_Call(function, arguments, NULL);
    guest.main_is_parkable = true;
    return leave_main(PyObject_Call(function, arguments, NULL));
}

/* The outermost frame of the evaluator that is running, if it is the thread's only one. */
static _PyInterpreterFrame *parkable_bottom(void) {
    if (!current->parkable && !(current == main_fiber && guest.main_is_parkable))
        return NULL;
    _PyInterpreterFrame *frame = current->thread->current_frame;
    while (frame->previous->owner != FRAME_OWNED_BY_CSTACK)
        frame = frame->previous;
    return frame->previous->previous ? NULL : frame;
}

static PyObject *can_park(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    return PyBool_FromLong(parkable_bottom() != NULL);
}

static PyObject *detach(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    _PyInterpreterFrame *caller = current->thread->current_frame, *bottom = parkable_bottom();
    if (!bottom || bottom == caller)
        return PyErr_Format(PyExc_RuntimeError, "the thread cannot be parked here");
    current->top = caller->previous;
    current->bottom = bottom;
    caller->previous = bottom->previous;
    bottom->previous = NULL;
    Py_RETURN_NONE;
}

static PyObject *attach(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    if (!current->top)
        return PyErr_Format(PyExc_RuntimeError, "the thread is not being resumed");
    _PyInterpreterFrame *caller = current->thread->current_frame;
    current->bottom->previous = caller->previous;
    caller->previous = current->top;
    current->top = current->bottom = NULL;
    Py_RETURN_NONE;
}

static PyObject *current_fiber(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    return Py_NewRef(fiber_current());
}

static PyObject *set_scheduler(PyObject *Py_UNUSED(module), PyObject *arguments) {
    if (!PyArg_ParseTuple(arguments, "OO", &resume_function, &drive_function))
        return NULL;
    Py_INCREF(arguments);
    Py_RETURN_NONE;
}

static PyObject *thread_context(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    PyObject *copy = PyContext_CopyCurrent(); /* makes the thread's own if it has none */
    if (!copy)
        return NULL;
    Py_DECREF(copy);
    return Py_NewRef(PyThreadState_Get()->context);
}

static PyObject *enter_context(PyObject *Py_UNUSED(module), PyObject *context) {
    return PyContext_Enter(context) < 0 ? NULL : Py_None;
}

static PyObject *exit_context(PyObject *Py_UNUSED(module), PyObject *context) {
    return PyContext_Exit(context) < 0 ? NULL : Py_None;
}

PyMethodDef fiber_functions[] = {
    {"can_park", can_park, METH_NOARGS, "Whether no C function is in progress in this thread."},
    {"detach", detach, METH_NOARGS, "Make the caller's return park the thread."},
    {"attach", attach, METH_NOARGS, "Make the caller return into the parked frames."},
    {"current_fiber", current_fiber, METH_NOARGS, "The fiber that is running."},
    {"set_scheduler", set_scheduler, METH_VARARGS, "set_scheduler(resume, drive)"},
    {"thread_context", thread_context, METH_NOARGS, "The current Context itself, not a copy."},
    {"enter_context", enter_context, METH_O, "The first half of Context.run."},
    {"exit_context", exit_context, METH_O, "The second half of Context.run."},
    {0},
};
