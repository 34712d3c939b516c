/* Paused runs as values. */
#ifndef ORTET_SANDBOX_PAUSE_H
#define ORTET_SANDBOX_PAUSE_H

#include "sandbox/sandbox.h"

/* A run that waits for approval, as a value. Its guest sits on a native stack, which cannot be
 * copied, so it is kept as what it takes to get there again from the checkpoint before it. */
struct paused_run {
    refcount refs;
    run_spec *spec; /* with the event log so far */
    call_table table;
    allowance left;
};

/* Makes `run.frozen` the sandbox's paused run as a value. */
ortet_status ortet__pause_freeze(ortet_sandbox *box, ortet_error *err);
void ortet__pause_release(paused_run *self);

/* Makes a new sandbox paused as `from` is. Its guest gets there when it is next settled. */
ortet_status ortet__pause_adopt(ortet_sandbox *box, const ortet_snapshot *from, ortet_error *err);
ortet_status ortet__pause_reach(ortet_sandbox *box, ortet_error *err);

/* Lists the pending calls as soon as a run is paused, since ortet_sandbox_pending cannot report a
 * lack of memory. False for that. */
bool ortet__pause_list(ortet_sandbox *box);

/* The run is no longer paused. */
void ortet__pause_leave(struct run *self);

/* Has the paused run count as begun under the sandbox's own limits. It must have its own copy of
 * the pause, as a fork with no grants to share has. */
void ortet__pause_rebound(ortet_sandbox *box);

#endif
