/* Threads that take turns. Between its turns a thread is either parked or held.
 *
 * CPython runs a call from Python to Python inside one invocation of its evaluator, and keeps the
 * frames in the thread state. A thread that has only such calls in progress can therefore be
 * *parked*: the frame of `park()` is relinked to the evaluator's entry frame, so that its return
 * leaves the evaluator with the frames above still standing. Resuming is the reverse. A parked
 * thread is only memory, so it outlasts the run.
 *
 * A thread with a C function in progress is *held*: it keeps its stack, and the others go on with
 * another (see stacks.c). The main thread always keeps the first, on which the run has to end. */
#include "fiber.h"

#include <stddef.h>

#include "frames.h"

fiber *main_fiber, *running_fiber;

static fiber *chosen; /* for the stack that is being switched to */
static PyObject *resume_function, *choose_function, *look_function;
static PyObject *exit_request;
static PyThreadState *scheduler_thread;
static uint32_t company;
static fiber *leaving; /* it has ended, and is released once the next thread is chosen */
static bool gc_was_on; /* before the scheduler was called */
static unsigned long last_ident;

bool fiber_has_company(void) {
    return company > 0;
}

PyObject *fiber_current(void) {
    /* A finalizer may ask while the scheduler runs. */
    return (PyObject *)(running_fiber ? running_fiber : main_fiber);
}

bool ortet_is_main_thread(void) {
    return running_fiber == main_fiber;
}

unsigned long ortet_thread_ident(void) {
    return ((fiber *)fiber_current())->ident;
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

int fiber_raise(void) {
    if (!running_fiber || !running_fiber->to_raise)
        return 0;
    PyErr_SetRaisedException(running_fiber->to_raise);
    running_fiber->to_raise = NULL;
    return -1;
}

/* ---- Turns. */

static void switch_to(fiber *next, PyThreadState *thread) {
    PyThreadState_Swap(thread);
    stop_follow(thread);
    running_fiber = next;
}

/* The scheduler has a thread state of its own, so that no thread's depth or tracing matters to it.
 * Finalizers may want to wait, so the collector rests meanwhile. If it fails, the main thread gets
 * the error. */
static PyObject *call_scheduler(PyObject *function, PyObject *const *arguments, size_t count) {
    scheduler_thread->c_recursion_remaining = SCHEDULER_LEVELS;
    scheduler_thread->py_recursion_remaining = SCHEDULER_LEVELS;
    switch_to(NULL, scheduler_thread);
    gc_was_on = PyGC_Disable();
    PyObject *result = PyObject_Vectorcall(function, arguments, count, NULL);
    if (gc_was_on)
        PyGC_Enable();
    if (!result)
        Py_XSETREF(main_fiber->to_raise, PyErr_GetRaisedException());
    return result;
}

bool fiber_ask_scheduler(bool is_over, bool has_rung) {
    fiber *self = running_fiber;
    PyObject *arguments[] = {PyBool_FromLong(is_over), PyBool_FromLong(has_rung)};
    bool is_to_end = call_scheduler(look_function, arguments, 2) != Py_False;
    switch_to(self, self->thread);
    return is_to_end;
}

/* Waits for a thread that is ready. It is borrowed: one that has not ended owns itself. */
static fiber *choose_after(fiber *last, fiber *uncovered) {
    PyObject *arguments[] = {(PyObject *)last, uncovered ? (PyObject *)uncovered : Py_None};
    PyObject *next = call_scheduler(choose_function, arguments, 2);
    Py_XDECREF(next);
    return next ? (fiber *)next : main_fiber;
}

static void begin_turn(fiber *self) {
    guest.needs_tidying |= company > 0;
    preempt_hand_over(scheduler_thread, self->thread);
    switch_to(self, self->thread);
    if (self->is_preempted && guest.stopped && (self == main_fiber || self->interrupted))
        stop_again();
    if (self->to_raise)
        preempt_look_next(self->thread);
}

_PyInterpreterFrame *ortet_unpark(void) {
    fiber *self = running_fiber;
    _PyInterpreterFrame *top = self->top;
    self->top = self->bottom = NULL;
    self->is_preempted = false;
    return top;
}

/* Runs the frames of the running thread, which is parked. */
static PyObject *resume(fiber *self) {
    self->thread->current_frame = NULL;
    if (self->is_preempted)
        return _PyEval_EvalFrameDefault(self->thread, self->bottom, RESUMES_PARKED);
    return PyObject_CallNoArgs(resume_function);
}

/* True if the evaluator's outcome only says that the fiber is parked. A stop may have struck inside
 * park() or resume(); the scheduler hears of it by the flag that stays set. */
static bool settle_parked(fiber *self, PyObject *result) {
    if (!self->top)
        return false;
    Py_XDECREF(result);
    PyErr_Clear();
    self->thread->current_frame = self->top; /* for sys._current_frames() */
    return true;
}

static void mark_ended(fiber *self) {
    self->thread = NULL;
    self->stack = NULL;
    self->ended = true;
    self->is_buried = false;
    company--;
}

/* Gives a turn to a thread that is parked or new, and leaves the scheduler's thread state set. */
static void run_turn(fiber *self) {
    PyThreadState *thread = self->thread;
    PyObject *function = self->function;
    self->function = NULL;
    thread->c_recursion_remaining = stack_levels(current_stack);
    begin_turn(self);
    self->parkable = true;
    PyObject *result = function ? PyObject_CallNoArgs(function) : resume(self);
    self->parkable = false;
    bool is_parked = settle_parked(self, result);
    Py_XDECREF(function);
    if (!is_parked) {
        if (!result && !guest.stopped && !PyErr_ExceptionMatches(PyExc_SystemExit))
            PyErr_FormatUnraisable("Exception ignored in thread started by _thread");
        Py_XDECREF(result);
        PyErr_Clear();
        Py_CLEAR(self->to_raise);
        PyThreadState_Clear(thread);
    }
    preempt_hand_over(thread, scheduler_thread);
    switch_to(NULL, scheduler_thread);
    if (!is_parked) {
        mark_ended(self);
        PyThreadState_Delete(thread);
    }
}

/* Gives out turns, from `next` on, until one is for the holder of this stack. */
static void serve(fiber *next) {
    stack *here = current_stack;
    fiber *holder = here->holder;
    while (next != holder) {
        stack *to = next->stack ? next->stack : stack_for_turn();
        if (to != here) {
            chosen = next;
            stack_switch(to);
            next = chosen;
            continue;
        }
        fiber *last = next;
        bool was_alive = !last->ended;
        here->is_spare = false;
        if (holder)
            holder->is_buried = true;
        if (was_alive)
            run_turn(last);
        if (holder)
            holder->is_buried = false;
        here->is_spare = !holder;
        leaving = was_alive && last->ended ? last : NULL;
        next = choose_after(last, holder);
        Py_CLEAR(leaving);
    }
}

void ortet_stack_main(void) {
    serve(chosen);
}

/* Keeps the stack until the running thread's next turn. Fails if the others would have none. */
static int hold(void) {
    fiber *self = running_fiber;
    self->stack = current_stack;
    self->below = current_stack->holder;
    current_stack->holder = self;
    bool has_room = !company || stack_for_turn();
    if (has_room) {
        preempt_hand_over(self->thread, scheduler_thread);
        serve(choose_after(self, NULL));
    }
    current_stack->holder = self->below;
    self->stack = NULL;
    self->below = NULL;
    if (!has_room) {
        PyErr_SetString(PyExc_MemoryError, "there is no room for another thread's stack");
        return -1;
    }
    begin_turn(self);
    return 0;
}

/* The outermost frame of the evaluator that is running, if it is the thread's only one. */
static _PyInterpreterFrame *parkable_bottom(void) {
    fiber *self = running_fiber;
    if (!self || !(self == main_fiber ? guest.main_is_parkable : self->parkable))
        return NULL;
    _PyInterpreterFrame *frame = self->thread->current_frame;
    while (frame->previous->owner != FRAME_OWNED_BY_CSTACK)
        frame = frame->previous;
    return frame->previous->previous ? NULL : frame;
}

bool fiber_can_park(void) {
    return parkable_bottom() != NULL;
}

bool fiber_preempt(bool is_at_jump) {
    fiber *self = running_fiber;
    _PyInterpreterFrame *bottom = is_at_jump && self != main_fiber ? parkable_bottom() : NULL;
    self->is_preempted = true;
    if (bottom) {
        self->top = self->thread->current_frame;
        self->bottom = bottom;
        bottom->previous = NULL;
        return true;
    }
    if (hold() < 0)
        PyErr_Clear(); /* it can do without the others, for now */
    self->is_preempted = false;
    return false;
}

/* The host drops the stacks when the call returns, and a thread that still has one ends there. */
void fiber_end_call(void) {
    if (!first_stack.next)
        return;
    for (stack *each = first_stack.next; each; each = each->next) {
        for (fiber *held = each->holder; held; held = held->below) {
            held->thread->current_frame = NULL;
            mark_ended(held);
        }
    }
    stacks_forget();
}

/* ---- The main thread. */

/* The final expression must follow the statements at once, as a part of the same thread. */
static PyObject *go_on_to_expression(PyObject *result) {
    PyObject *expression = guest.expression;
    if (main_fiber->top || !result || !expression)
        return result;
    guest.expression = NULL;
    Py_DECREF(result);
    return PyEval_EvalCode(expression, guest.globals, guest.globals);
}

/* Drops the frames of the parked main thread without running their handlers. */
static PyObject *abandon_main(void) {
    PyThreadState *thread = main_fiber->thread;
    _PyInterpreterFrame *frame = main_fiber->top;
    thread->current_frame = main_fiber->top = main_fiber->bottom = NULL;
    while (frame) {
        _PyInterpreterFrame *previous = frame->previous;
        _PyEval_FrameClearAndPop(thread, frame);
        thread->py_recursion_remaining++;
        frame = previous;
    }
    thread->exc_info = &thread->exc_state;
    Py_CLEAR(thread->exc_state.exc_value);
    PyErr_SetRaisedException(exit_request);
    exit_request = NULL;
    return NULL;
}

/* Resumes the main thread each time that it has parked, until its code has ended. Its flag is kept
 * in the page that every run writes anyway. */
static PyObject *await_main(PyObject *result) {
    guest.main_is_parkable = false;
    while (settle_parked(main_fiber, result)) {
        if (exit_request)
            return abandon_main();
        if (hold() < 0)
            Py_XSETREF(main_fiber->to_raise, PyErr_GetRaisedException());
        guest.main_is_parkable = true;
        result = go_on_to_expression(resume(main_fiber));
        guest.main_is_parkable = false;
    }
    return result;
}

PyObject *fiber_run_code(PyObject *statements, PyObject *expression) {
    guest.main_is_parkable = true;
    guest.expression = expression == Py_None ? NULL : expression;
    PyObject *result =
        statements == Py_None ? Py_None : PyEval_EvalCode(statements, guest.globals, guest.globals);
    result = await_main(go_on_to_expression(result));
    guest.expression = NULL;
    return result;
}

PyObject *fiber_run_function(PyObject *function, PyObject *arguments) {
    if (PyThreadState_Get()->current_frame || running_fiber != main_fiber)
        return PyObject_Call(function, arguments, NULL);
    guest.main_is_parkable = true;
    return await_main(PyObject_Call(function, arguments, NULL));
}

PyObject *fiber_run_frames(_PyInterpreterFrame *top, _PyInterpreterFrame *bottom) {
    main_fiber->top = top;
    main_fiber->bottom = bottom;
    guest.can_go_on = true;
    guest.concludes_with = NULL;
    guest.main_is_parkable = true;
    return await_main(go_on_to_expression(resume(main_fiber)));
}

void fiber_restart_scheduler(void) {
    bool was_choosing = !running_fiber;
    scheduler_thread->c_recursion_remaining = SCHEDULER_LEVELS;
    switch_to(NULL, scheduler_thread);
    for (_PyInterpreterFrame *frame; (frame = scheduler_thread->current_frame);) {
        scheduler_thread->current_frame = frame->previous;
        if (frame->owner == FRAME_OWNED_BY_CSTACK)
            continue;
        _PyFrame_SetStackPointer(frame, _PyFrame_Stackbase(frame));
        _PyEval_FrameClearAndPop(scheduler_thread, frame);
    }
    scheduler_thread->py_recursion_remaining = SCHEDULER_LEVELS;
    if (was_choosing && gc_was_on)
        PyGC_Enable();
    Py_CLEAR(leaving);
}

PyObject *fiber_go_on(void) {
    main_fiber->thread->c_recursion_remaining = NATIVE_RECURSION_LIMIT;
    switch_to(main_fiber, main_fiber->thread);
    return await_main(NULL);
}

/* ---- The type. */

static PyObject *fiber_new(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    PyObject *function;
    if (!PyArg_ParseTuple(arguments, "O", &function))
        return NULL;
    if (main_fiber && !PyFunction_Check(function))
        return PyErr_Format(PyExc_TypeError, "a fiber needs a Python function");
    fiber *self = (fiber *)type->tp_alloc(type, 0);
    if (!self)
        return NULL;
    self->thread = main_fiber ? PyThreadState_New(PyInterpreterState_Get()) : PyThreadState_Get();
    if (!self->thread) {
        Py_DECREF(self);
        return PyErr_NoMemory();
    }
    /* The main thread keeps the number under which it holds the locks of imports in progress. */
    last_ident = main_fiber ? last_ident + 1 : PyThread_get_thread_ident();
    self->ident = self->thread->thread_id = last_ident;
    if (main_fiber) {
        self->function = Py_NewRef(function);
        company++;
    } else {
        main_fiber = running_fiber = self;
    }
    return Py_NewRef(self); /* the second reference lasts until it ends */
}

static PyObject *fiber_is_held(PyObject *self, void *Py_UNUSED(closure)) {
    return PyBool_FromLong(((fiber *)self)->stack != NULL);
}

/* The stack is not used again, as only the end of the call takes its native half away. */
static PyObject *fiber_let_go(PyObject *object, PyObject *Py_UNUSED(ignored)) {
    fiber *self = (fiber *)object;
    if (!self->stack || self == main_fiber || self->is_preempted || self->is_buried ||
        self->below || !frames_can_rejoin(self->thread))
        Py_RETURN_FALSE;
    if (frames_rejoin(self->thread, &self->top, &self->bottom) < 0)
        return NULL;
    self->thread->current_frame = self->top;
    self->stack->holder = NULL;
    self->stack->is_abandoned = true;
    self->stack = NULL;
    self->parkable = false;
    Py_RETURN_TRUE;
}

static PyMethodDef fiber_methods[] = {
    {"let_go", fiber_let_go, METH_NOARGS, "Park a held thread, if its calls of C code allow it."},
    {0},
};

static int fiber_set_to_raise(PyObject *self, PyObject *error, void *Py_UNUSED(closure)) {
    if (error && error != Py_None && !PyExceptionInstance_Check(error)) {
        PyErr_SetString(PyExc_TypeError, "exceptions must derive from BaseException");
        return -1;
    }
    Py_XSETREF(((fiber *)self)->to_raise, error == Py_None ? NULL : Py_XNewRef(error));
    return 0;
}

static PyGetSetDef fiber_properties[] = {{.name = "to_raise", .set = fiber_set_to_raise},
                                         {.name = "is_held", .get = fiber_is_held},
                                         {0}};

static PyMemberDef fiber_members[] = {
    {"ident", Py_T_ULONG, offsetof(fiber, ident), Py_READONLY, NULL},
    {"holds", Py_T_INT, offsetof(fiber, holds), 0, NULL},
    {"background", Py_T_BOOL, offsetof(fiber, background), 0, NULL},
    {"working", Py_T_BOOL, offsetof(fiber, working), 0, NULL},
    {"interrupted", Py_T_BOOL, offsetof(fiber, interrupted), 0, NULL},
    {"ended", Py_T_BOOL, offsetof(fiber, ended), Py_READONLY, NULL},
    {"is_buried", Py_T_BOOL, offsetof(fiber, is_buried), Py_READONLY, NULL},
    {0},
};

PyTypeObject fiber_type = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "_ortet.Fiber",
    .tp_doc = "Fiber(function). The first one made stands for the main thread.",
    .tp_basicsize = sizeof(fiber),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_methods = fiber_methods,
    .tp_members = fiber_members,
    .tp_getset = fiber_properties,
    .tp_new = fiber_new,
};

/* ---- The module's functions. */

static PyObject *can_park(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    return PyBool_FromLong(fiber_can_park());
}

static PyObject *detach(PyObject *Py_UNUSED(module), PyObject *request) {
    _PyInterpreterFrame *caller = PyThreadState_Get()->current_frame, *bottom = parkable_bottom();
    if (!bottom || bottom == caller)
        return PyErr_Format(PyExc_RuntimeError, "the thread cannot be parked here");
    if (running_fiber == main_fiber && PyExceptionInstance_Check(request))
        exit_request = Py_NewRef(request);
    running_fiber->top = caller->previous;
    running_fiber->bottom = bottom;
    caller->previous = bottom->previous;
    bottom->previous = NULL;
    Py_RETURN_NONE;
}

static PyObject *attach(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    fiber *self = running_fiber;
    if (!self || !self->top)
        return PyErr_Format(PyExc_RuntimeError, "the thread is not being resumed");
    _PyInterpreterFrame *caller = self->thread->current_frame;
    self->bottom->previous = caller->previous;
    caller->previous = self->top;
    self->top = self->bottom = NULL;
    Py_RETURN_NONE;
}

static PyObject *hold_stack(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    if (!running_fiber)
        return PyErr_Format(PyExc_RuntimeError, "a finalizer cannot wait here");
    return hold() < 0 ? NULL : Py_None;
}

static PyObject *become_main(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    fiber *self = running_fiber;
    if (self != main_fiber) {
        guest.expression = NULL;
        _PyRuntime.main_tstate = self->thread;
    }
    PyThreadState *each = PyInterpreterState_ThreadHead(PyInterpreterState_Get());
    for (; each; each = PyThreadState_Next(each))
        if (each != self->thread)
            each->current_frame = NULL;
    main_fiber = self;
    company = 0;
    stacks_forget();
    self->parkable = false;
    signals_after_fork();
    Py_RETURN_NONE;
}

static PyObject *current_fiber(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    return Py_NewRef(fiber_current());
}

static PyObject *get_ident(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    return PyLong_FromUnsignedLong(ortet_thread_ident());
}

static PyObject *set_scheduler(PyObject *Py_UNUSED(module), PyObject *arguments) {
    if (!PyArg_ParseTuple(arguments, "OOO", &resume_function, &choose_function, &look_function))
        return NULL;
    Py_INCREF(arguments);
    if (!(scheduler_thread = PyThreadState_New(PyInterpreterState_Get())))
        return PyErr_NoMemory();
    scheduler_thread->thread_id = 0;
    PyThreadState_EnterTracing(scheduler_thread);
    *countdown_of(scheduler_thread) = INT64_MAX;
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
    {"detach", detach, METH_O,
     "Make the caller's return park the thread. Given an exception, the main one ends with that."},
    {"attach", attach, METH_NOARGS, "Make the caller return into the parked frames."},
    {"hold", hold_stack, METH_NOARGS, "End the thread's turn, and return in its next."},
    {"become_main", become_main, METH_NOARGS, "In a fork's child: forget all other threads."},
    {"current_fiber", current_fiber, METH_NOARGS, "The fiber that is running."},
    {"get_ident", get_ident, METH_NOARGS,
     "Return a non-zero integer that identifies the current thread."},
    {"set_scheduler", set_scheduler, METH_VARARGS, "set_scheduler(resume, choose, look)"},
    {"thread_context", thread_context, METH_NOARGS, "The current Context itself, not a copy."},
    {"enter_context", enter_context, METH_O, "The first half of Context.run."},
    {"exit_context", exit_context, METH_O, "The second half of Context.run."},
    {0},
};
