/* Polite stops. The host sets the words that a SIGINT would, and CPython raises at its next check.
 */
#include "runtime.h"

#include <signal.h>

#include "internal/pycore_ceval.h"
#include "internal/pycore_runtime.h"

enum { FLAG_STOPPED, FLAG_SIGINT, FLAG_ANY_SIGNAL, FLAG_EVAL_BREAKER, FLAG_COUNT };

static ortet_stop_table table = {
    .count = FLAG_COUNT,
    .flags[FLAG_STOPPED] = {&guest.stopped, 1},
    .flags[FLAG_SIGINT] = {&_PyRuntime.signals.handlers[SIGINT].tripped, 1},
    .flags[FLAG_ANY_SIGNAL] = {&_PyRuntime.signals.is_tripped, 1},
    .flags[FLAG_EVAL_BREAKER] = {NULL, _PY_SIGNALS_PENDING_BIT},
};

const ortet_stop_table *ortet_stop_flags(void) {
    return &table;
}

bool stop_is_pending(void) {
    return guest.stopped && _Py_atomic_load_int(&_PyRuntime.signals.handlers[SIGINT].tripped);
}

void stop_follow(PyThreadState *thread) {
    *(volatile void *volatile *)&table.flags[FLAG_EVAL_BREAKER].address = &thread->eval_breaker;
    if (stop_is_pending())
        _Py_set_eval_breaker_bit(thread, _PY_SIGNALS_PENDING_BIT);
}

void stop_clear(void) {
    if (!guest.stopped)
        return; /* and leave the pages of the other flags clean */
    guest.stopped = 0;
    _PyRuntime.signals.handlers[SIGINT].tripped = 0;
    _PyRuntime.signals.is_tripped = 0;
    _Py_unset_eval_breaker_bit(PyThreadState_Get(), _PY_SIGNALS_PENDING_BIT);
}

PyObject *stop_raise(void) {
    if (PyErr_CheckSignals() == 0)
        PyErr_SetNone(PyExc_KeyboardInterrupt);
    return NULL;
}

void stop_hold(bool held) {
    /* CPython runs signal handlers only on the thread that it takes for the main one. */
    _PyRuntime.main_thread = held ? _PyRuntime.main_thread + 1 : _PyRuntime.main_thread - 1;
    if (!held && stop_is_pending())
        _Py_set_eval_breaker_bit(PyThreadState_Get(), _PY_SIGNALS_PENDING_BIT);
}
