/* Signals. The host keeps those that are caught until they are fetched: by a look (see preempt.c),
 * or when they have made a call fail with EINTR. A process that nothing can signal fetches none.
 *
 * A blocked signal is caught too, and waits here, where sigpending() and sigwait() can find it. */
#include "fiber.h"

#include <errno.h>
#include <signal.h>

#include "background_abi.h"

#include "../system/mappings.h"

enum { SIGNAL_COUNT = 64 };

typedef void signal_handler(int number);

static signal_handler *handlers[SIGNAL_COUNT + 1];

static struct {
    uint64_t blocked, pending;
    uint64_t interval; /* of the alarm */
    uint32_t delivered;
    bool is_heard, has_family, watches_children, has_news;
    bool alarm_is_set, bell_is_set;
} state;

static uint64_t bit_of(int number) {
    return (uint64_t)1 << (number - 1);
}

static bool is_own(int number) {
    return number == RESEED_SIGNAL || number == STOP_SIGNAL;
}

bool signals_are_heard(void) {
    return state.is_heard;
}

bool signals_are_timed(void) {
    return state.alarm_is_set || state.bell_is_set;
}

bool signals_may_come(void) {
    return state.has_family || signals_are_timed();
}

/* Tells the host what the handlers ask of it. */
static void publish(void) {
    ortet_signal_state to = {.caught = state.blocked | bit_of(ORTET_SIGNAL_BELL)};
    to.caught |= state.watches_children ? bit_of(SIGCHLD) | bit_of(ORTET_SIGNAL_RECALL) : 0;
    for (int number = 1; number <= SIGNAL_COUNT; number++) {
        if (handlers[number] == SIG_IGN)
            to.ignored |= bit_of(number) & ~state.blocked;
        else if (handlers[number] != SIG_DFL)
            to.caught |= bit_of(number);
    }
    (void)ortet_signal_swap(&to, NULL);
    state.is_heard = true;
    preempt_rewind();
}

static void hear(void) {
    if (!state.is_heard)
        publish();
}

void signals_expect(void) {
    state.has_family = true;
    hear();
}

void signals_inherit(void) {
    ortet_signal_state given;
    (void)ortet_signal_swap(NULL, &given);
    for (int number = 1; number <= SIGNAL_COUNT; number++) {
        if (!(given.ignored & bit_of(number)) || is_own(number))
            continue;
        handlers[number] = SIG_IGN;
        _PyRuntime.signals.handlers[number].func = Py_NewRef(_PyRuntime.signals.ignore_handler);
    }
    signals_expect();
}

static void set_alarm(uint64_t delay, uint64_t *left) {
    (void)ortet_alarm(delay, left);
    state.alarm_is_set = delay > 0;
    preempt_rewind();
}

static void on_alarm(void) {
    uint64_t left = 0;
    set_alarm(0, &left); /* some is left if another process sent the signal */
    if (left || state.interval)
        set_alarm(left ? left : state.interval, NULL);
}

static void deliver(int number) {
    if (state.blocked & bit_of(number)) {
        state.pending |= bit_of(number);
    } else if (handlers[number] != SIG_DFL && handlers[number] != SIG_IGN) {
        state.delivered++;
        handlers[number](number);
    }
    state.has_news = true;
}

void signals_collect(void) {
    for (int number; state.is_heard && (number = ortet_signal_take()) > 0;) {
        if (number == ORTET_SIGNAL_BELL)
            state.bell_is_set = false;
        else if (number == ORTET_SIGNAL_RECALL)
            state.has_news = true;
        else
            deliver(number);
        if (number == SIGALRM && state.alarm_is_set)
            on_alarm();
        preempt_look_soon(number == ORTET_SIGNAL_BELL);
    }
}

static void forget_signals(void) {
    for (int number = 1; number <= SIGNAL_COUNT; number++)
        if (_PyRuntime.signals.handlers[number].tripped && !is_own(number))
            _PyRuntime.signals.handlers[number].tripped = 0;
    state.alarm_is_set = state.bell_is_set = false;
    state.interval = 0;
}

/* Timers end with their run, as with a process, and what they sent too late is dropped. */
void signals_begin_run(void) {
    if (!signals_are_timed() && !(state.is_heard && _PyRuntime.signals.is_tripped))
        return;
    while (ortet_signal_take() > 0)
        continue;
    forget_signals();
}

void signals_after_fork(void) {
    forget_signals();
    state.pending = 0;
    signals_expect();
}

/* ---- In place of the C library's emulation. */

/* NOLINTBEGIN(bugprone-reserved-identifier): its header takes their addresses for constants. */
void __SIG_IGN(int Py_UNUSED(number)) {}

_Noreturn void __SIG_ERR(int Py_UNUSED(number)) {
    __builtin_trap();
}
/* NOLINTEND(bugprone-reserved-identifier) */

signal_handler *signal(int number, signal_handler *handler) {
    bool is_fixed = number == SIGKILL || number == SIGSTOP || is_own(number);
    if (number < 1 || number > SIGNAL_COUNT || (is_fixed && main_fiber)) {
        errno = EINVAL;
        return SIG_ERR;
    }
    signal_handler *old = handlers[number];
    handlers[number] = handler;
    if (handler == SIG_IGN && (state.pending & bit_of(number)))
        state.pending &= ~bit_of(number);
    if (old != handler && main_fiber) /* not while the interpreter starts */
        publish();
    return old;
}

int raise(int number) {
    hear();
    int result =
        is_own(number) ? -EINVAL : ortet_kill(ortet_process_id(0, ORTET_ID_PROCESS), number);
    signals_collect();
    errno = result < 0 ? -result : errno;
    return result < 0 ? -1 : 0;
}

/* ---- The module's functions. */

static PyObject *check_signals(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    return PyErr_CheckSignals() < 0 ? NULL : Py_None;
}

static PyObject *has_signals(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    if (main_fiber->to_raise)
        Py_RETURN_TRUE;
    if (!_PyRuntime.signals.is_tripped || stop_is_held())
        Py_RETURN_FALSE;
    for (int number = 1; number <= SIGNAL_COUNT; number++)
        if (_PyRuntime.signals.handlers[number].tripped && !is_own(number))
            Py_RETURN_TRUE;
    Py_RETURN_FALSE;
}

static PyObject *may_be_signalled(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    return PyBool_FromLong(signals_may_come());
}

/* A command may wait just to be killed. If nothing is left that could do so, the host says so. */
static PyObject *expects_signal(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    bool has_handler = false;
    for (int number = 1; number <= SIGNAL_COUNT; number++) {
        PyObject *handler = _PyRuntime.signals.handlers[number].func;
        has_handler |= number != SIGINT && !is_own(number) && handler && PyCallable_Check(handler);
    }
    return PyBool_FromLong(guest.is_command || state.alarm_is_set ||
                           (has_handler && state.has_family));
}

static PyObject *watch_children(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    if (!state.watches_children) {
        state.watches_children = state.has_news = true; /* one may have just ended */
        publish();
    }
    return PyBool_FromLong(handlers[SIGCHLD] != SIG_IGN);
}

static PyObject *take_news(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    bool had_news = state.has_news;
    state.has_news = false;
    return PyBool_FromLong(had_news);
}

static PyObject *count_delivered(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    return PyLong_FromUnsignedLong(state.delivered);
}

static PyObject *block_signals(PyObject *Py_UNUSED(module), PyObject *mask) {
    uint64_t blocked = PyLong_AsUnsignedLongLong(mask);
    if (PyErr_Occurred())
        return NULL;
    signals_collect();
    uint64_t released = state.pending & ~blocked;
    state.blocked = blocked;
    state.pending &= blocked;
    publish();
    for (; released; released &= released - 1)
        (void)raise(__builtin_ctzll(released) + 1);
    return PyErr_CheckSignals() < 0 ? NULL : Py_None;
}

static PyObject *take_pending(PyObject *Py_UNUSED(module), PyObject *mask) {
    uint64_t wanted = PyLong_AsUnsignedLongLong(mask);
    if (PyErr_Occurred())
        return NULL;
    signals_collect();
    uint64_t pending = state.pending, found = pending & wanted;
    state.pending &= ~(found & -found);
    return PyLong_FromUnsignedLongLong(pending);
}

static PyObject *swap_alarm(PyObject *Py_UNUSED(module), PyObject *arguments) {
    unsigned long long delay, interval;
    if (!PyArg_ParseTuple(arguments, "KK", &delay, &interval))
        return NULL;
    hear();
    signals_collect();
    uint64_t left = 0, old_interval = state.interval;
    set_alarm(delay, &left);
    state.interval = delay ? interval : 0;
    return Py_BuildValue("KK", left, old_interval);
}

static PyObject *set_bell(PyObject *Py_UNUSED(module), PyObject *delay) {
    int64_t nanoseconds = delay == Py_None ? 0 : nanoseconds_of(delay);
    if (nanoseconds < 0)
        return NULL;
    hear();
    state.bell_is_set = delay != Py_None;
    (void)ortet_bell(state.bell_is_set ? (uint64_t)Py_MAX(nanoseconds, 1) : 0);
    preempt_rewind();
    Py_RETURN_NONE;
}

static PyObject *send_signal(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int pid, number;
    if (!PyArg_ParseTuple(arguments, "ii", &pid, &number))
        return NULL;
    hear();
    (void)mappings_sync();
    int32_t result = ortet_kill(pid, number);
    signals_collect();
    if (result >= 0)
        return PyErr_CheckSignals() < 0 ? NULL : Py_None;
    errno = -result;
    return PyErr_SetFromErrno(PyExc_OSError);
}

PyMethodDef signal_functions[] = {
    {"check_signals", check_signals, METH_NOARGS, "Run the handlers that are due, if this may."},
    {"has_signals", has_signals, METH_NOARGS, "Whether the main thread has a handler to run."},
    {"may_be_signalled", may_be_signalled, METH_NOARGS, "Whether any signal can come."},
    {"expects_signal", expects_signal, METH_NOARGS, "Whether the program may be waiting for one."},
    {"watch_children", watch_children, METH_NOARGS, "Make children news. False if they cannot be."},
    {"take_news", take_news, METH_NOARGS, "Whether a signal has come since this was last asked."},
    {"count_delivered", count_delivered, METH_NOARGS, "How many signals have reached a handler."},
    {"block_signals", block_signals, METH_O, "Set the mask of blocked signals."},
    {"take_pending", take_pending, METH_O,
     "Return the mask of pending signals, and then drop the lowest that is in the given mask."},
    {"swap_alarm", swap_alarm, METH_VARARGS, "(delay, interval), in nanoseconds: the old ones."},
    {"set_bell", set_bell, METH_O, "Have the scheduler look after so many seconds, or never."},
    {"kill", send_signal, METH_VARARGS, "Kill a process with a signal."},
    {0},
};
