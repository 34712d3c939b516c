/* A sandbox's state is its last checkpoint plus the runs since then. A checkpoint costs more than a
 * small run, so it is taken only now and then; rolling back loads it and repeats those runs from
 * their event logs. */
#ifndef ORTET_SANDBOX_HISTORY_H
#define ORTET_SANDBOX_HISTORY_H

#include "sandbox/spec.h"

struct history {
    checkpoint *start;
    run_spec *first, *last;
    size_t bytes;
    uint64_t repeat_cost, checkpoint_cost; /* in time */
    bool has_gap; /* the state has changed in a way that cannot be repeated */
    bool stale;   /* the kernel is not loaded; it is brought up to date on next use */
};

/* The last checkpoint. */
checkpoint *ortet__history_start(const ortet_sandbox *box);

/* Loads the kernel if it is stale. */
ortet_status ortet__settle(ortet_sandbox *box, ortet_error *err);

/* Makes `history.start` the present state. Unless `forced`, only when the history has grown dear.
 */
ortet_status ortet__take_checkpoint(ortet_sandbox *box, bool forced, ortet_error *err);

/* The same, forced, in the form that forks restore most cheaply. */
ortet_status ortet__checkpoint_to_share(ortet_sandbox *box, ortet_error *err);

/* Takes a finished run's spec, with the event log that is in the gate. */
void ortet__history_add(ortet_sandbox *box, run_spec *done, uint64_t cost);

/* Returns to the state before the run in progress. */
void ortet__roll_back(ortet_sandbox *box);
void ortet__history_clear(struct history *self);

/* The state has changed outside any run, so only a checkpoint can keep it. */
void ortet__history_leave_gap(ortet_sandbox *box);

/* Makes `start`, which it takes, the sandbox's whole state. */
void ortet__history_restart(ortet_sandbox *box, checkpoint *start);

/* Lets a job that is being repeated go on until it has something to report, or the deadline comes.
 * That is put off by the time that loading commands takes. */
ortet_status ortet__repeat_until(job_state *out, ortet_sandbox *box, uint64_t *deadline,
                                 ortet_error *err);

/* Plays the event log in the gate through the spec's job, which must get to `expected` with none of
 * it left over. On failure the sandbox must be rolled back. */
ortet_status ortet__spec_repeat(ortet_sandbox *box, const run_spec *spec, job_state expected,
                                ortet_error *err);

#endif
