/* What the files that run threads and signals share. scheduler.py makes the decisions. */
#ifndef ORTET_PYTHON_FIBER_H
#define ORTET_PYTHON_FIBER_H

#include "../runtime.h"

#include "checks.h"
#include "internal/pycore_ceval.h"
#include "internal/pycore_frame.h"
#include "internal/pycore_runtime.h"
#include "thread_abi.h"

typedef struct fiber fiber;

/* ---- stacks.c */

/* A native stack, with a range of memory for C's own. The first is the main thread's alone. */
typedef struct stack {
    struct stack *next;
    fiber *holder; /* the topmost thread that waits on it, or NULL */
    char *low;     /* NULL for the first */
    size_t size;
    uint32_t number; /* the host's; 0 until it has been used */
    bool is_spare;
    bool is_abandoned; /* its thread has been parked, and nothing points into it */
} stack;

/* What every stack keeps free for the scheduler. */
#define SCHEDULER_LEVELS 64

extern stack first_stack, *current_stack;

/* The C recursion count for a thread whose turn begins on that stack. */
int stack_levels(const stack *self);

/* Where the next turn of a parked thread can run: the largest spare stack, or a new one, or else
 * the one with the most room above its holder. NULL if there is none. */
stack *stack_for_turn(void);

/* Returns when another stack has switched back to this one. */
void stack_switch(stack *to);

/* For when the host has dropped all native stacks but the first. */
void stacks_forget(void);

/* The same, once no frame points into them: their ranges become spare. */
void stacks_reuse(void);

/* ---- fiber.c */

struct fiber {
    PyObject ob_base;
    PyThreadState *thread;             /* NULL once it has ended */
    PyObject *function;                /* until it starts */
    _PyInterpreterFrame *top, *bottom; /* while it is parked */
    stack *stack;                      /* while it waits on one */
    fiber *below;                      /* the thread on top of which it waits there */
    PyObject *to_raise;                /* as soon as it can */
    unsigned long ident;
    int holds;                             /* locks and semaphores */
    bool background, working, interrupted; /* see Strand in scheduler.py */
    bool ended;
    bool is_buried;    /* another's turn is in progress on top of it */
    bool parkable;     /* its outermost evaluator was entered from fiber.c */
    bool is_preempted; /* it has left between two instructions, and not in a wait */
};

extern fiber *main_fiber;

/* NULL while the scheduler runs. */
extern fiber *running_fiber;

/* Calls the scheduler's `look`, on a thread state of its own. True if the turn is to end. */
bool fiber_ask_scheduler(bool is_over, bool has_rung);

bool fiber_can_park(void);

/* Ends the running thread's turn. True if it is parked, and the evaluator must return; else its
 * next turn has begun. */
bool fiber_preempt(bool is_at_jump);

/* Raises what the scheduler has for the running thread, if anything. */
int fiber_raise(void);

/* For when the host has dropped every native stack. The first ends the scheduler's call, if one was
 * in progress, and sets its thread state. Once all threads are parked, the second goes on until the
 * main one's code has ended. */
void fiber_restart_scheduler(void);
PyObject *fiber_go_on(void);

/* ---- background.c */

/* Just before the import in which all threads wait, which is given `block`. `arguments` are those
 * of the C function that the scheduler has called. */
void background_before_wait(PyObject *arguments, void *block);

/* At each look of a command. True if it wants another at the very next check. */
bool background_look(void);

/* Just before a command's read blocks, without the GIL. */
void background_before_read(int fd, size_t size);

/* ---- rereading.c */

/* After each read of a command. */
void rereading_note(int fd, const char *data, size_t size);

/* Whether the thread's innermost instruction, which is about to block in such a read, has had no
 * effect yet. If its stack is then dropped, the second undoes what its C code held. */
bool rereading_is_possible(PyThreadState *thread, int fd, size_t size);
int rereading_begin(void);

/* ---- preempt.c */

/* The count goes on in the thread whose turn begins. */
void preempt_hand_over(PyThreadState *from, PyThreadState *to);

/* Has the scheduler look at the running thread before long. */
void preempt_look_soon(bool has_rung);

/* Has the very next check of the evaluator's call ortet_look. */
void preempt_look_next(PyThreadState *thread);

/* For when there is more to be looked for than there was. */
void preempt_rewind(void);

/* ---- signals.c */

/* Whether the host keeps signals for this process; and whether a timer is about to send one. */
bool signals_are_heard(void);
bool signals_are_timed(void);

/* Takes those that the host has, and trips their handlers. */
void signals_collect(void);

void signals_begin_run(void);
void signals_after_fork(void);

/* ---- idle.c */

/* A length of time as the host takes it. Sets an exception and returns -1 for what is no number. */
int64_t nanoseconds_of(PyObject *seconds);

#endif
