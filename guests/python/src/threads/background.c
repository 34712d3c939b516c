/* Python beyond the end of a run (guests/background_abi.h).
 *
 * A command lets the host drop its native stacks whenever each thread's frames can go on without
 * them, so a server is parked as memory alone. The resident asks for turns for its threads. */
#include "fiber.h"

#include "background_abi.h"
#include "frames.h"
#include "opcode.h"

__asm__(".globaltype __stack_pointer, i32");

extern char __stack_high; /* NOLINT(bugprone-reserved-identifier): the linker's */

/* A busy command makes its offer at one in so many looks, or within so many checks after that. */
enum { LOOKS_PER_OFFER = 16, PATIENCE = 64 };

/* What the wait in progress holds, and nobody would free if it never returned. */
static struct {
    PyObject *arguments;
    void *block;
    bool is_reading; /* the running thread waits by itself */
} waiting;

/* A look at a backward jump or at the start of a call comes before its instruction has any effect.
 */
static bool can_look_again(const PyThreadState *thread) {
    _PyInterpreterFrame *frame = thread->current_frame;
    int opcode = _Py_GetBaseOpcode(_PyFrame_GetCode(frame), _PyInterpreterFrame_LASTI(frame));
    return opcode == JUMP_BACKWARD || opcode == RESUME;
}

static bool can_leave_stack(const fiber *self) {
    if (self->below || self->is_buried)
        return false;
    if (self->top)
        return true;
    /* Otherwise C code that is not the scheduler's waits for what its frames return. */
    if (!(self == main_fiber ? guest.main_is_parkable : self->parkable))
        return false;
    if (self == running_fiber)
        return frames_can_repeat(self->thread);
    return self->is_preempted ? can_look_again(self->thread) && frames_can_repeat(self->thread)
                              : frames_can_rejoin(self->thread);
}

static int leave_stack(fiber *self) {
    self->stack = NULL;
    self->parkable = false;
    if (!self->top && (self->is_preempted ? frames_repeat : frames_rejoin)(self->thread, &self->top,
                                                                           &self->bottom) < 0)
        return -1;
    self->thread->current_frame = self->top;
    return 0;
}

/* ---- Commands. */

static bool offer_stacks(void) {
    if (!guest.is_command || !guest.can_go_on || stop_is_held() ||
        (running_fiber && !can_leave_stack(running_fiber)))
        return false;
    for (const stack *each = &first_stack; each; each = each->next)
        if (each->holder && !can_leave_stack(each->holder))
            return false;
    ortet_restartable();
    return true;
}

void background_before_wait(PyObject *arguments, void *block) {
    waiting.arguments = arguments;
    waiting.block = block;
    waiting.is_reading = false;
    (void)offer_stacks();
}

bool background_look(void) {
    static unsigned looks;
    if (++looks < LOOKS_PER_OFFER)
        return false;
    bool is_possible = can_look_again(running_fiber->thread);
    if (!is_possible && looks < LOOKS_PER_OFFER + PATIENCE)
        return true;
    looks = 0;
    waiting.is_reading = false;
    if (is_possible && offer_stacks())
        (void)ortet_process_id(0, ORTET_ID_PROCESS); /* any import that can block */
    return false;
}

void background_before_read(int fd, size_t size) {
    PyEval_RestoreThread(running_fiber->thread);
    waiting.is_reading = rereading_is_possible(running_fiber->thread, fd, size) && offer_stacks();
    PyEval_SaveThread();
}

/* The evaluator's stack had a reference to each argument too. */
static void forget_wait(void) {
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(waiting.arguments); i++)
        Py_DECREF(PyTuple_GET_ITEM(waiting.arguments, i));
    Py_DECREF(waiting.arguments);
    PyMem_Free(waiting.block);
}

/* The old stacks are read, so this runs below them. */
__attribute__((noinline)) static bool leave_stacks(fiber *busy) {
    if (busy)
        busy->is_preempted = true;
    else
        forget_wait();
    fiber_restart_scheduler();
    int collects = PyGC_Disable();
    bool is_whole = !busy || leave_stack(busy) == 0;
    if (waiting.is_reading && is_whole)
        is_whole = rereading_begin() == 0;
    for (const stack *each = &first_stack; each && is_whole; each = each->next)
        is_whole = !each->holder || leave_stack(each->holder) == 0;
    if (busy && is_whole)
        is_whole = call_hook("make_ready", "(O)", busy) != NULL;
    if (collects)
        PyGC_Enable();
    stacks_reuse();
    return is_whole;
}

__attribute__((noinline)) static void go_on_as_command(bool is_whole) {
    if (!is_whole)
        Py_FatalError("there is no memory for a background process to go on");
    PyObject *value = fiber_go_on();
    if (value && guest.concludes_with) {
        PyErr_SetRaisedException(guest.concludes_with);
        value = NULL;
    }
    command_finish(value);
}

/* ---- The resident. */

static void call_unraisably(const char *hook) {
    if (!call_hook(hook, "()")) /* it returns None */
        PyErr_WriteUnraisable(NULL);
}

static bool last_wanted_turns;

void background_linger(void) {
    if (!fiber_has_company() && !last_wanted_turns)
        return;
    stop_hold(true);
    call_unraisably("linger");
    stop_hold(false);
}

__attribute__((noinline)) static void give_threads_turns(void) {
    begin_run(false);
    call_unraisably("take_turn");
    if (patches_flush_files() < 0)
        PyErr_WriteUnraisable(NULL);
    fiber_end_call();
    background_linger();
}

void ortet_turn(void) {
    if (!guest.is_command) {
        give_threads_turns();
        return;
    }
    bool is_whole = leave_stacks(running_fiber);
    __asm__ volatile("local.get %0\nglobal.set __stack_pointer" : : "r"(&__stack_high));
    go_on_as_command(is_whole);
}

/* ---- The module's functions. */

static PyObject *linger(PyObject *Py_UNUSED(module), PyObject *wanted) {
    last_wanted_turns = wanted == Py_True;
    return PyBool_FromLong(ortet_linger(wanted == Py_True) > 0);
}

static PyObject *detach_process(PyObject *Py_UNUSED(module), PyObject *always) {
    (void)ortet_detach(always == Py_True ? ORTET_DETACH_ALWAYS : ORTET_DETACH_WHEN_STUCK);
    Py_RETURN_NONE;
}

PyMethodDef background_functions[] = {
    {"linger", linger, METH_O,
     "Say whether threads want turns in other languages' runs. True if this turn must end."},
    {"detach_process", detach_process, METH_O,
     "Let a run end although this process holds its output: always, or else once all are blocked."},
    {0},
};
