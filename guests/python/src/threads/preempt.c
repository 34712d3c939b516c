/* Looks: what happens when a thread's countdown of work (see checks.h) runs out.
 *
 * A look fetches signals, and ends a turn that has done its share of work. Time comes in only
 * through the host's timers, whose signals are in the event log, so all of it repeats.
 *
 * _ortetlib and the import system count on running undisturbed from one wait to the next. Neither
 * a handler nor another thread runs between two of their instructions. */
#include "fiber.h"

#include <errno.h>
#include <signal.h>

#include "../system/mappings.h"

enum {
    SHORT_SPAN = 512, /* of work between two looks, while a timer runs */
    LONG_SPAN = 8192,
    WORK_PER_MICROSECOND = 20, /* of sys.getswitchinterval() */
    PATIENCE = 64              /* checks for which a thread may go on, to find a place to park */
};

static struct {
    int64_t left;  /* the countdown, between two turns */
    int64_t spent; /* in this turn, once the countdown has run out */
    int put_off;
    bool is_wanted, is_due; /* a look of the scheduler's: at the countdown's end, and at once */
    bool has_rung, is_ending;
    bool is_retry; /* the countdown was cut short, so there is nothing new to fetch */
} turn;

static bool handlers_wait;

#define NOT_COUNTING INT64_MAX

static void set_countdown(PyThreadState *thread, int64_t left) {
    *countdown_of(thread) = left;
    if (left <= LONG_SPAN)
        _Py_set_eval_breaker_bit(thread, COUNTING_BIT);
    else
        _Py_unset_eval_breaker_bit(thread, COUNTING_BIT);
}

static void wind(PyThreadState *thread) {
    if (!fiber_has_company() && !signals_are_heard() && !turn.is_wanted) {
        set_countdown(thread, NOT_COUNTING);
        return;
    }
    int span = turn.is_wanted || signals_are_timed() ? SHORT_SPAN : LONG_SPAN;
    set_countdown(thread, span);
    turn.spent += span;
}

static bool is_over(void) {
    return fiber_has_company() &&
           turn.spent >= (int64_t)_PyEval_GetSwitchInterval() * WORK_PER_MICROSECOND;
}

static void run_out(PyThreadState *thread) {
    if (turn.is_retry) {
        turn.is_retry = false;
    } else {
        signals_collect();
        mappings_tick();
    }
    if (turn.is_wanted || is_over()) {
        turn.is_wanted = false;
        turn.is_due = true;
    }
    wind(thread);
}

static void shorten(PyThreadState *thread, int64_t to) {
    int64_t *left = countdown_of(thread);
    if (*left > to && *left <= LONG_SPAN)
        turn.spent -= *left - to;
    set_countdown(thread, Py_MIN(*left, to));
}

void preempt_rewind(void) {
    if (running_fiber)
        shorten(running_fiber->thread, SHORT_SPAN);
    else
        turn.left = Py_MIN(turn.left, SHORT_SPAN);
}

void preempt_look_soon(bool has_rung) {
    turn.is_wanted = true;
    turn.has_rung |= has_rung;
    preempt_rewind();
}

void preempt_look_next(PyThreadState *thread) {
    turn.is_retry = true;
    shorten(thread, 0);
}

void preempt_hand_over(PyThreadState *from, PyThreadState *to) {
    if (running_fiber) {
        turn.left = *countdown_of(from);
        return;
    }
    set_countdown(to, fiber_has_company() ? Py_MIN(turn.left, SHORT_SPAN) : turn.left);
    turn.is_wanted |= fiber_has_company() || turn.is_due;
    turn.is_due = turn.is_ending = false;
    turn.spent = turn.put_off = 0;
}

void preempt_begin_run(void) {
    signals_begin_run();
    if (!fiber_has_company())
        return;
    turn.is_due = turn.is_ending = turn.has_rung = false;
    preempt_look_soon(false);
    turn.spent = 0;
}

static bool is_in_runtime(PyThreadState *thread) {
    static const char own[] = "/_ortetlib/", imports[] = "<frozen importlib._bootstrap";
    _PyInterpreterFrame *frame = _PyThreadState_GetFrame(thread);
    PyObject *file = frame ? _PyFrame_GetCode(frame)->co_filename : NULL;
    if (!file || !PyUnicode_CheckExact(file) || !PyUnicode_IS_ASCII(file))
        return false;
    const char *name = PyUnicode_DATA(file);
    return strncmp(name, imports, sizeof imports - 1) == 0 ||
           (strncmp(name, "/opt/", 5) == 0 && strstr(name, own));
}

/* True if the thread is parked. */
static bool offer_turn(PyThreadState *thread, bool is_at_jump) {
    bool can_park = running_fiber != main_fiber && fiber_can_park();
    if (guest.stopped) {
        /* A stop is meant for the run's own threads, so any other steps aside if it can. */
        turn.is_due = turn.is_ending = false;
        return is_at_jump && can_park && fiber_outlasts_run() && fiber_preempt(true);
    }
    if (turn.is_due && !turn.is_ending) {
        bool was_over = is_over(), has_rung = turn.has_rung;
        turn.is_due = turn.has_rung = false;
        turn.spent = was_over ? 0 : turn.spent;
        turn.is_ending = fiber_ask_scheduler(was_over, has_rung);
        if (turn.is_wanted || signals_are_timed())
            preempt_rewind();
    }
    if (!turn.is_ending)
        return false;
    if (can_park && !is_at_jump && turn.put_off++ < PATIENCE) {
        preempt_look_next(thread);
        return false;
    }
    turn.is_ending = false;
    return fiber_preempt(is_at_jump);
}

int ortet_look(PyThreadState *thread, bool is_at_jump) {
    fiber *self = running_fiber;
    bool looks_again = guest.is_command && self && !is_in_runtime(thread) &&
                       !thread->interp->gc.collecting && background_look();
    if (*countdown_of(thread) < 0)
        run_out(thread);
    if (looks_again)
        preempt_look_next(thread);
    bool was_waiting = handlers_wait;
    bool has_business = self && (turn.is_due || turn.is_ending || self->to_raise || guest.stopped);
    bool is_guarded = (has_business || _PyRuntime.signals.is_tripped) &&
                      (stop_is_held() || is_in_runtime(thread));
    if (has_business && (is_guarded || thread->interp->gc.collecting)) {
        if (!guest.stopped)
            preempt_look_next(thread);
    } else if (has_business && offer_turn(thread, is_at_jump)) {
        return LOOK_PARKED;
    } else if (has_business && fiber_raise() < 0) {
        return LOOK_FAILED;
    }
    if (!_Py_eval_breaker_bit_is_set(thread, _PY_EVAL_EVENTS_MASK & ~COUNTING_BIT))
        return 0;
    if (is_guarded != was_waiting)
        handlers_wait = is_guarded;
    int outcome = _Py_HandlePending(thread);
    if (handlers_wait != was_waiting)
        handlers_wait = was_waiting;
    if (is_guarded && self == main_fiber && _PyRuntime.signals.is_tripped)
        _Py_set_eval_breaker_bit(thread, _PY_SIGNALS_PENDING_BIT);
    return outcome;
}

int ortet_before_handlers(PyThreadState *thread) {
    if (errno == EINTR) {
        errno = 0; /* or each later check would ask the host too */
        signals_collect();
    } else if (countdown_ends(thread, COST_OF_C_CALL)) {
        run_out(thread);
    }
    return fiber_raise();
}

bool ortet_handler_may_run(int signal) {
    if (!running_fiber)
        return !main_fiber;
    if (signal == RESEED_SIGNAL || signal == STOP_SIGNAL || (signal == SIGINT && guest.stopped))
        return true;
    if (running_fiber == main_fiber)
        return !handlers_wait;
    preempt_look_soon(false);
    return false;
}

static PyObject *look_soon(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    guest.needs_tidying = true;
    preempt_look_soon(false);
    Py_RETURN_NONE;
}

PyMethodDef preempt_functions[] = {
    {"look_soon", look_soon, METH_NOARGS, "Have the scheduler look, though nobody waits."},
    {0},
};
