/* Sandboxes and snapshots.
 *
 * A sandbox's state is its last checkpoint plus the runs since then. A checkpoint costs more than a
 * small run, so it is taken only now and then; rolling back loads it and repeats those runs from
 * their journals. */
#ifndef ORTET_SANDBOX_SANDBOX_H
#define ORTET_SANDBOX_SANDBOX_H

#include "sandbox/settings.h"

/* An immutable world, shared by snapshots and by the sandboxes that may return to it. */
typedef struct checkpoint {
    refcount refs;
    world state;
} checkpoint;

checkpoint *ortet__checkpoint_new(void);
void ortet__checkpoint_release(checkpoint *self);

static inline checkpoint *checkpoint_share(checkpoint *self) {
    ref_take(&self->refs);
    return self;
}

/* A run as it was asked for and, once over, all that it takes to repeat it. */
typedef struct script {
    guest *target;
    buffer request; /* the message, and then standard input */
    size_t message_length;
    bool reseeds, streams_input;
    buffer events;
    struct script *next;
} script;

void ortet__script_free(script *self);

typedef struct history {
    checkpoint *start;
    script *first, *last;
    size_t bytes;
    uint64_t repeat_cost, checkpoint_cost; /* in time */
    bool has_gap; /* the state has changed in a way that cannot be repeated */
    bool stale;   /* the kernel is not loaded; it is brought up to date on next use */
} history;

/* The run in progress. */
typedef struct run {
    script *asked; /* NULL if there is none */
    double timeout;
    uint64_t began, deadline;
    uint64_t busy;           /* time spent in the guest */
    ortet_failure_kind stop; /* why it was told to stop, or 0 */
    uint64_t kill_at, grace_left;
} run;

struct ortet_files {
    ortet_sandbox *box; /* one of these is set */
    ortet_snapshot *snapshot;
};

struct ortet_sandbox {
    atomic_uint use; /* IN_USE, DOOMED */
    settings chosen;
    kernel machine;
    history past;
    run current;
    alarm_clock alarm;
    atomic_bool interrupted;
    bool roused; /* under the runtime's lock: a sleep should end */
    ortet_files files;
};

struct ortet_snapshot {
    settings chosen;
    checkpoint *saved;
    ortet_files files;
};

/* ---- sandbox.c. Public functions hold the sandbox between these two. Leaving may free it. */

ortet_status ortet__enter(ortet_sandbox *box, ortet_error *err);
void ortet__leave(ortet_sandbox *box);
bool ortet__is_doomed(const ortet_sandbox *box);

/* ---- history.c */

/* Loads the kernel if it is stale. */
ortet_status ortet__settle(ortet_sandbox *box, ortet_error *err);

/* Makes `past.start` the present state. Unless `forced`, only when the history has grown dear. */
ortet_status ortet__take_checkpoint(ortet_sandbox *box, bool forced, ortet_error *err);

/* Takes a finished run's script, with the journal that is in the gate. */
void ortet__history_add(ortet_sandbox *box, script *done, uint64_t cost);

/* Returns to the state before the run in progress. */
void ortet__roll_back(ortet_sandbox *box);
void ortet__history_clear(history *self);

/* ---- job.c */

job_spec ortet__eval_job(ortet_span message, bool reseeds);
ortet_status ortet__script_new(script **out, const ortet_sandbox *box, guest *target,
                               const ortet_request *request, ortet_error *err);

/* Begins the script's job. On failure the sandbox must be rolled back. */
ortet_status ortet__script_begin(ortet_sandbox *box, const script *asked, bool streams_output,
                                 ortet_error *err);

/* Resumes the kernel's job until it has something to report, or `deadline` comes. */
ortet_status ortet__drive(job_state *out, kernel *machine, watchdog *timer, alarm_clock *alarm,
                          uint64_t deadline, ortet_error *err);

/* ---- result.c */

/* Describes the run in progress, which has ended in `state`, and takes its output. */
ortet_status ortet__result_new(ortet_result **out, ortet_sandbox *box, job_state state,
                               ortet_error *err);

#endif
