/* Runs: starting, stepping and stopping them. docs/architecture.md draws their states. */
#ifndef ORTET_SANDBOX_RUN_H
#define ORTET_SANDBOX_RUN_H

#include "base/clock.h"
#include "sandbox/spec.h"

/* What is left of a run's time. */
typedef struct allowance {
    double timeout; /* the limit itself, for messages */
    uint64_t running, waiting;
    uint64_t cpu_used;
} allowance;

typedef struct paused_run paused_run; /* see pause.h */

/* The run in progress. */
struct run {
    run_spec *spec; /* NULL if there is none */
    allowance left; /* `running` is up to date only during a pause; else see `deadline` */
    uint64_t began, deadline;
    uint64_t busy;          /* time spent in the guest */
    uint64_t waiting_since; /* for the host, while the deadline stands still; or 0 */
    bool wait_is_charged;
    bool hears_transfers;    /* the host has waited through ortet_sleep or the descriptor */
    ortet_failure_kind stop; /* why it was told to stop, or 0 */
    uint64_t kill_at, grace_left;
    bool is_closing; /* its time is up, but only background processes are left */
    bool is_paused;
    paused_run *frozen;  /* the pause as a value, once a fork or snapshot has needed it */
    ortet_calls pending; /* as last shown */
};

/* NULL unless a run is in progress or paused. */
static inline const run_spec *run_spec_of(const struct run *self) {
    return self->spec;
}

static inline bool run_is_paused(const struct run *self) {
    return self->is_paused;
}

static inline ortet_failure_kind run_stop(const struct run *self) {
    return self->stop;
}

static inline const allowance *run_left(const struct run *self) {
    return &self->left;
}

/* The CPU time that the run may still use. */
static inline uint64_t run_cpu_left(const struct run *self, const ortet_limits *limits) {
    return limits->cpu > 0 && !self->is_closing
               ? time_until(time_from_seconds(limits->cpu), self->left.cpu_used)
               : NEVER;
}

/* For a replay, which drives the job itself. The first takes `spec`, which is NULL to go on from a
 * pause. The second says how the job came to rest, after `busy` time. */
void ortet__run_take_up(ortet_sandbox *box, run_spec *spec, allowance left);
void ortet__run_rest(ortet_sandbox *box, bool is_paused, uint64_t busy);

/* Ends the run in progress, and keeps what it did. */
void ortet__conclude(ortet_sandbox *box);

/* Ends it, and returns to the state before it. */
void ortet__abandon(ortet_sandbox *box);

/* Frees what the run in progress holds, and leaves none. */
void ortet__run_clear(struct run *self);

#endif
