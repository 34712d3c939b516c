/* Polite stops. The host sets the words that a signal would, and CPython calls us at its next
 * check.
 *
 * Little code survives an exception between any two of its statements. So a stop becomes a SIGINT
 * only where an exception may come anyway: in the user's own code, in a wait, or in a long call of
 * C code. Elsewhere it is put off, and if that does not help, the run is rolled back. */
#include "runtime.h"

#include <signal.h>

#include "../../common/patience.h"
#include "internal/pycore_ceval.h"
#include "internal/pycore_code.h"
#include "internal/pycore_frame.h"
#include "internal/pycore_runtime.h"
#include "opcode.h"

/* C code that checks this often with no bytecode in between is taken to be in one long call. */
#define LONG_CALL_CHECKS 64

enum { FLAG_STOPPED, FLAG_SIGNAL, FLAG_ANY_SIGNAL, FLAG_EVAL_BREAKER, FLAG_COUNT };
enum { RESEED_FLAG_SIGNAL = FLAG_COUNT, RESEED_FLAG_ANY, RESEED_FLAG_EVAL_BREAKER, ALL_FLAGS };

static ortet_stop_table table = {
    .count = FLAG_COUNT + ORTET_RESEED_FLAGS(ALL_FLAGS - FLAG_COUNT),
    .flags[FLAG_STOPPED] = {&guest.stopped, 1},
    .flags[FLAG_SIGNAL] = {&_PyRuntime.signals.handlers[STOP_SIGNAL].tripped, 1},
    .flags[FLAG_ANY_SIGNAL] = {&_PyRuntime.signals.is_tripped, 1},
    .flags[FLAG_EVAL_BREAKER] = {NULL, _PY_SIGNALS_PENDING_BIT},
    .flags[RESEED_FLAG_SIGNAL] = {&_PyRuntime.signals.handlers[RESEED_SIGNAL].tripped, 1},
    .flags[RESEED_FLAG_ANY] = {&_PyRuntime.signals.is_tripped, 1},
    .flags[RESEED_FLAG_EVAL_BREAKER] = {NULL, _PY_SIGNALS_PENDING_BIT},
};

static PyThreadState *running; /* even while it has let go of the GIL */

static struct stop_state {
    patience left;
    uint32_t checks_by_c;
    bool needs_rollback;
} stop;

const ortet_stop_table *ortet_stop_flags(void) {
    return &table;
}

bool stop_is_pending(void) {
    return guest.stopped && _Py_atomic_load_int(&_PyRuntime.signals.handlers[STOP_SIGNAL].tripped);
}

void stop_ask_for_rollback(void) {
    stop.needs_rollback = true;
}

bool stop_needs_rollback(void) {
    return guest.stopped && stop.needs_rollback;
}

void stop_follow(PyThreadState *thread) {
    running = thread;
    *(volatile void *volatile *)&table.flags[FLAG_EVAL_BREAKER].address = &thread->eval_breaker;
    table.flags[RESEED_FLAG_EVAL_BREAKER].address = &thread->eval_breaker;
    if (_Py_atomic_load_int(&_PyRuntime.signals.is_tripped))
        _Py_set_eval_breaker_bit(thread, _PY_SIGNALS_PENDING_BIT);
}

void stop_clear(void) {
    if (!guest.stopped)
        return; /* and leave the pages of the other flags clean */
    guest.stopped = 0;
    stop = (struct stop_state){0};
    _PyRuntime.signals.handlers[STOP_SIGNAL].tripped = 0;
    _PyRuntime.signals.handlers[SIGINT].tripped = 0;
}

bool stop_is_held(void) {
    return _PyRuntime.main_thread != PyThread_get_thread_ident();
}

void stop_hold(bool held) {
    /* CPython runs signal handlers only on the thread that it takes for the main one. */
    _PyRuntime.main_thread = held ? _PyRuntime.main_thread + 1 : _PyRuntime.main_thread - 1;
    if (!held && _Py_atomic_load_int(&_PyRuntime.signals.is_tripped))
        _Py_set_eval_breaker_bit(PyThreadState_Get(), _PY_SIGNALS_PENDING_BIT);
}

/* ---- Where the stop has found the thread. */

static bool file_starts_with(_PyInterpreterFrame *frame, const char *prefix) {
    PyObject *file = _PyFrame_GetCode(frame)->co_filename;
    return PyUnicode_CheckExact(file) && PyUnicode_KIND(file) == PyUnicode_1BYTE_KIND &&
           strncmp(PyUnicode_DATA(file), prefix, strlen(prefix)) == 0;
}

static bool is_in_library(_PyInterpreterFrame *frame) {
    return file_starts_with(frame, "/opt/") || file_starts_with(frame, "<frozen ");
}

/* `async with` has no handler between its call of __aexit__ and the `await` of that. */
static bool is_about_to_await(_PyInterpreterFrame *frame) {
    PyCodeObject *code = _PyFrame_GetCode(frame);
    int at = _PyInterpreterFrame_LASTI(frame), next = at + 1 + (int)INLINE_CACHE_ENTRIES_CALL;
    return _Py_GetBaseOpcode(code, at) == CALL && _Py_GetBaseOpcode(code, next) == GET_AWAITABLE;
}

static bool is_guard(_PyInterpreterFrame *frame) {
    PyObject *name = _PyFrame_GetCode(frame)->co_name;
    return name == &_Py_ID(__enter__) || name == &_Py_ID(__exit__) || name == &_Py_ID(__aenter__) ||
           name == &_Py_ID(__aexit__);
}

static bool is_global(PyObject *object) {
    PyObject *value;
    for (Py_ssize_t at = 0; PyDict_Next(guest.globals, &at, NULL, &value);)
        if (value == object)
            return true;
    return false;
}

/* What an exception would end, on its way out of the thread. */
typedef enum damage {
    DAMAGE_NONE,
    DAMAGE_SLIGHT,  /* work under a lock, an __enter__ or __exit__, or a nameless generator */
    DAMAGE_LASTING, /* an import, a generator that has a name, or a thread that later runs need */
} damage;

static damage damage_from(_PyInterpreterFrame *frame) {
    if (fiber_outlasts_run())
        return DAMAGE_LASTING;
    damage found = fiber_holds_lock() ? DAMAGE_SLIGHT : DAMAGE_NONE;
    for (; frame; frame = _PyFrame_GetFirstComplete(frame->previous)) {
        if (file_starts_with(frame, "<frozen importlib._bootstrap"))
            return DAMAGE_LASTING;
        if (is_guard(frame))
            found = DAMAGE_SLIGHT;
        if (frame->owner != FRAME_OWNED_BY_GENERATOR)
            continue;
        PyObject *generator = (PyObject *)_PyFrame_GetGenerator(frame);
        if (PyCoro_CheckExact(generator))
            continue;
        if (Py_REFCNT(generator) > 1 && is_global(generator))
            return DAMAGE_LASTING;
        found = DAMAGE_SLIGHT;
    }
    return found;
}

/* ---- Raising. */

static void trip(int signal) {
    _PyRuntime.signals.handlers[signal].tripped = 1;
    _PyRuntime.signals.is_tripped = 1;
}

void stop_again(void) {
    trip(STOP_SIGNAL);
    stop_follow(running);
}

/* Whether the stop is to strike now. */
static bool strikes(damage found) {
    if (found != DAMAGE_NONE && patience_lasts(&stop.left))
        return false;
    stop.needs_rollback |= found == DAMAGE_LASTING;
    return true;
}

bool stop_is_due(bool does_damage) {
    return stop_is_pending() &&
           strikes(does_damage ? DAMAGE_LASTING : damage_from(_PyThreadState_GetFrame(running)));
}

static PyObject *on_stop(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
    PyThreadState *thread = PyThreadState_Get();
    /* The evaluator clears this bit before it calls a handler, and other C code does not. */
    bool is_from_c = _Py_eval_breaker_bit_is_set(thread, _PY_SIGNALS_PENDING_BIT);
    stop.checks_by_c = is_from_c ? stop.checks_by_c + 1 : 0;
    _PyInterpreterFrame *frame = _PyThreadState_GetFrame(thread);
    bool is_bad_place = frame && stop.checks_by_c < LONG_CALL_CHECKS &&
                        (is_in_library(frame) || is_about_to_await(frame));
    if (!strikes(is_bad_place ? DAMAGE_LASTING : damage_from(frame))) {
        stop_again();
        return Py_None;
    }
    trip(SIGINT);
    return PyErr_CheckSignals() < 0 ? NULL : Py_None;
}

PyObject *stop_raise(void) {
    if (damage_from(_PyThreadState_GetFrame(PyThreadState_Get())) == DAMAGE_LASTING)
        stop_ask_for_rollback();
    if (stop_is_pending()) {
        _PyRuntime.signals.handlers[STOP_SIGNAL].tripped = 0;
        trip(SIGINT);
    }
    if (PyErr_CheckSignals() == 0)
        PyErr_SetNone(PyExc_KeyboardInterrupt);
    return NULL;
}

static PyObject *on_fork(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
    reseed();
    return Py_None;
}

static int handle(int signal, PyMethodDef *entry) {
    PyObject *handler = PyCFunction_New(entry, NULL);
    Py_XSETREF(_PyRuntime.signals.handlers[signal].func, handler);
    return handler ? 0 : -1;
}

int stop_setup(void) {
    static PyMethodDef stopping = {"on_stop", on_stop, METH_VARARGS, NULL},
                       forking = {"on_fork", on_fork, METH_VARARGS, NULL};
    stop_follow(PyThreadState_Get());
    return handle(STOP_SIGNAL, &stopping) < 0 ? -1 : handle(RESEED_SIGNAL, &forking);
}
