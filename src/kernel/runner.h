/* A runner is a process during a job: what it waits for, and its place among the others.
 *
 * A job begins with one, its resident process, whose calls go straight to the gate. Once that
 * starts another or waits for one, the job is *crowded* and scheduler.c gives out turns. No runner
 * outlives its job: background/background.h says what becomes of those that are left. */
#ifndef ORTET_KERNEL_RUNNER_H
#define ORTET_KERNEL_RUNNER_H

#include "world/world.h"

/* What a process has only while it is live. */
typedef struct body {
    slot *memory;
    struct executor *executor;
    bool changed;          /* since the process's image was captured */
    bool is_dear_to_share; /* that image has large changes, and was captured only to be kept */
    bool is_unwindable;    /* its executor runs that variant of the module */
    uint32_t jobs;
    size_t fork_debt; /* pages that forks have copied, and could have shared on a newer backing */
    size_t copies;    /* inherited pages that it had written when it was last weighed */
    bool is_weighed;  /* and it has not run since */
} body;

/* Arguments and environment. Each list is its strings one after another, each with its NUL. */
typedef struct command_line {
    uint32_t users;
    ortet_span args, env;
    char bytes[];
} command_line;

/* NULL for lack of memory. */
command_line *ortet__command_line_new(ortet_span args, ortet_span env);
void ortet__command_line_release(command_line *self);

typedef struct countdown {
    bool is_set;
    uint64_t length;
    uint64_t due; /* on the host's clock; 0 while an event log plays */
} countdown;

/* These numbers are stored. */
typedef enum wait_kind {
    WAIT_NOTHING,
    WAIT_SIGNAL,
    WAIT_CHILD,
    WAIT_DATA, /* in the pipe `subject`, as the next two */
    WAIT_ROOM,
    WAIT_PEER,
    WAIT_PIPES, /* for any of them to change */
    WAIT_INPUT,
    WAIT_ANSWER, /* to the call `subject`, or to any if that is 0 */
    WAIT_OUTPUT  /* for the process `subject` to let go of it */
} wait_kind;

/* The state of the import that is suspended. It is zero between imports. */
typedef struct wait_state {
    wait_kind kind;
    uint32_t subject;
    uint64_t seen; /* the count of changes, or of a FIFO's openings, when it began to wait */
    countdown limit;
    bool timed_out, answered;
    bool takes_answer; /* an answer to any call ends it too */
    bool may_restart;  /* see ortet_restartable */
    bool gives_way;    /* see ortet__yield */
    uint32_t yields;
    uint32_t held;     /* an open file that has no descriptor yet */
    size_t progress;   /* bytes done */
    uint64_t began[2]; /* the two clocks */
    int64_t value;     /* what the import is to return, if it succeeds */

    /* An import that waits to be served on the caller's stack, and then what its handler returned.
     */
    import_handler *deferred;
    const uint64_t *deferred_args;
    int outcome;
    bool has_outcome;
} wait_state;

typedef enum frame_motion { FRAMES_AT_REST, FRAMES_UNWINDING, FRAMES_REWINDING } frame_motion;

/* The frames of a process's native stacks, innermost first. A stack that is live has none. */
typedef struct frame_store {
    buffer *stacks;
    uint32_t count, active, moving;
    uint64_t bytes;
    frame_motion motion;
    buffer aside;   /* the start of its memory, while frames pass through it */
    size_t used;    /* how much of that they have overwritten */
    bool has_begun; /* its executor has called an import */
    bool is_whole;  /* all its stacks have been unwound */
} frame_store;

/* What decides whether and how a process outlives the job. */
typedef struct stay_state {
    bool is_background;     /* it, or an ancestor, comes from an earlier job */
    bool is_other_resident; /* another language's, which lingers or has children */
    bool counts_ticks;      /* it is unwindable whether or not the job is a repeat for that */
    bool has_run;           /* its executor has had a turn */
    bool has_stray_bytes;   /* a fork has left bytes in its memory that differ in a repeat */
    bool is_held;           /* its import waits for a later job */
    bool is_lost;           /* its stack could not be unwound */
    uint8_t detachment, entry;
    uint32_t argument;      /* of its entry */
    uint32_t programs;      /* how many it has executed in this job */
    uint64_t unwinding_cpu; /* spent on the way to a place where it can be unwound */
    frame_store frames;
} stay_state;

typedef struct runner {
    process *owner; /* a resident, or the one that is allocated with the runner */
    body *live;
    command_line *words; /* NULL for a resident and its forks: no arguments, the sandbox's `env` */
    ortet_span message;  /* for ortet_take */
    wait_state waits;
    stay_state stay;

    uint32_t pid, group;
    struct runner *parent; /* NULL for the first, and for an orphan */
    struct runner *next;   /* in order of birth */

    bool in_import;            /* it is suspended inside a handler, and not between two */
    bool is_doomed;            /* it ends with `status` when the scheduler next sees it */
    bool is_stopped, has_news; /* news: of a child, since it last looked */
    bool was_starved, was_full, was_refused; /* by the limits on memory, disk and processes */
    int status;                              /* as waitpid gives it */
    int unreported;                          /* the same, of a stop or a continuation; or 0 */
    countdown alarm, bell;
    uint64_t alarm_at; /* on the guests' monotonic clock */
    uint32_t open_calls;
    buffer answer;
    uint64_t fuel_mark; /* its executor's fuel when that was last read */
} runner;

typedef enum job_stage { FOREGROUND, SETTLING, HALTING, PARKING } job_stage;

typedef struct crowd {
    bool has_formed;
    runner *first;
    runner *running; /* NULL between turns */
    runner *last;    /* whose turn came last; NULL to begin with the first */
    uint32_t count, refused;
    uint64_t steps; /* turns and imports so far: the place in the run that the event log names */
    uint64_t next_tick;
    uint32_t ticks;      /* within this turn */
    uint64_t idle_since; /* 0 unless the job was last left with nothing to do */
    bool must_look;      /* at the clock and the host's answers */
    bool is_marked;      /* the event log says that the job is idle here */
    bool asked_for_input;
    uint32_t first_call;
    buffer callers; /* a process id for each call from `first_call` on */
    int blamed;     /* the exit status of the last process that a limit ended; or 0 */
    bool blames_memory;
    bool must_weigh, is_overweight; /* see ortet__copies_fit */
    uint64_t fuel_used;

    /* Background processes have turns of their own: when no other is ready, and now and then. */
    bool has_background, shares_turn;
    runner *last_behind;
    uint32_t lingering; /* other residents in the list */
    uint32_t unshared_ticks;
    uint32_t listener_waits; /* see ortet__awaits_listener */

    job_stage stage;
    bool is_hurried;
    uint32_t stage_ticks, last_opening; /* and that count when a path was last used */
    uint32_t last_calls;                /* to the host, since it began to close */
} crowd;

#endif
