/* What threads.py's edits make CPython's own files call. */
#ifndef ORTET_CHECKS_H
#define ORTET_CHECKS_H

#include <Python.h>
#include <stdbool.h>

/* Work is counted, not timed, so a repeat of a run stops each thread at the same place. A step is a
 * backward jump or a call of Python code. A call of C code may take far longer. */
enum { COST_OF_STEP = 1, COST_OF_C_CALL = 16 };

/* The work that the thread may do before the next look. Only builds without a GIL use the field,
 * and every run writes its page anyway. */
static inline int64_t *countdown_of(PyThreadState *thread) {
    return (int64_t *)&thread->dict_global_version;
}

static inline __attribute__((always_inline)) bool countdown_ends(PyThreadState *thread, int cost) {
    return (*countdown_of(thread) -= cost) < 0;
}

/* A bit of the eval breaker that CPython leaves free. Work is counted only while it is set, so a
 * program with no threads and no signals pays nothing. */
enum { COUNTING_BIT = 1 << 7 };

/* `events` are the bits of the eval breaker that would make CPython leave its fast path. */
static inline __attribute__((always_inline)) bool is_to_look(PyThreadState *thread,
                                                             uintptr_t events, int cost) {
    return __builtin_expect(events != 0, 0) &&
           (events != COUNTING_BIT || countdown_ends(thread, cost));
}

/* In place of _Py_HandlePending. Only at a backward jump can the thread be parked: the evaluator
 * then returns, and is later called for its outermost frame with RESUMES_PARKED as `throwflag`. */
enum { LOOK_FAILED = -1, LOOK_PARKED = 1, RESUMES_PARKED = 2 };
int ortet_look(PyThreadState *thread, bool is_at_jump);

/* Returns the innermost frame of the thread that is being resumed so. */
struct _PyInterpreterFrame *ortet_unpark(void);

/* What PyErr_CheckSignals does first. Returns -1 with an exception. */
int ortet_before_handlers(PyThreadState *thread);

/* Whether the handler of that signal may run here and now. If not, the signal stays tripped. */
bool ortet_handler_may_run(int signal);

bool ortet_is_main_thread(void);
unsigned long ortet_thread_ident(void);

/* open(), which lets other threads run while a FIFO waits for its other end. */
int ortet_open_in_turn(const char *path, int flags, int mode);

/* Lets other threads run for a moment. Returns -1 with an exception. */
int ortet_nap(void);

#endif
