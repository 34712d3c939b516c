/* Processes that outlive a job (guests/background_abi.h).
 *
 * Between jobs each is a record in the world, with no executor. A job that begins makes runners of
 * them, and wakes one when it first has a turn. Once nothing keeps the job going, it closes in
 * stages, each of which begins at a step that the event log names:
 *
 *   settling  Whoever is ready goes on for a short while, so that a server comes up.
 *   halting   Only those go on who will soon have no need of their native stack.
 *   parking   The other stacks are unwound, and the records are made.
 *
 * A stack can be unwound only if its process runs the unwindable variant of its module. One that
 * does not is named to the kernel's owner, who repeats the job with that variant in its place. */
#ifndef ORTET_KERNEL_BACKGROUND_BACKGROUND_H
#define ORTET_KERNEL_BACKGROUND_BACKGROUND_H

#include "background_abi.h"
#include "kernel/processes.h"
#include "world/parked.h"

extern const import ortet__background_imports[], ortet__unwind_imports[];

/* ---- waking.c */

/* Makes runners of the background processes and of the other residents, for a job that has begun
 * and must be crowded from its start. False for lack of memory. */
bool ortet__crowd_gather(struct kernel *self);

/* Gives a runner that has no executor a call to go on with. */
int ortet__runner_wake(struct kernel *self, runner *who);

/* Decides which variant of its module a body that is about to get an executor runs, and has that
 * loaded. */
ortet_status ortet__choose_variant(struct kernel *self, runner *who);

/* What ortet__crowd_gather added that is in no list. */
void ortet__gathered_free(struct kernel *self);

/* ---- closing.c */

/* Whether the job must wait for it. */
bool ortet__is_awaited(const struct kernel *self, const runner *who);

/* Whether the stage that the job has come to lets it have a turn. */
bool ortet__stage_admits(const struct kernel *self, const runner *who);

/* Counts a tick. True if the running process must give way, so that the job can close. */
bool ortet__closing_tick(struct kernel *self);

/* Between turns, and not in a repeat: records and carries out what has become due. True if that
 * may change whose turn it is. */
bool ortet__closing_look(struct kernel *self);

/* Carries out a turn of one of those kinds. False if it cannot come here. */
bool ortet__closing_turn(struct kernel *self, turn_kind kind);

/* When all processes are blocked for good: kills some, or lets them stay in the background. False
 * if there is nothing to be done. */
bool ortet__break_deadlock(struct kernel *self);

/* While the job closes, before an import is served: true if it must wait for a later job. */
bool ortet__holds_back(struct kernel *self, const import *called);

/* ---- frames.c */

/* Before an import of an unwindable module is served: true if `*outcome` is what it returns. */
bool ortet__frames_intercept(int64_t *outcome, struct kernel *self, const import *called);

/* For a call that has begun, and for the stack that it is about to go on with: has the stored
 * frames entered again, if there are any. Returns 0 or ENOMEM. */
int ortet__frames_rewind(runner *who);

/* Goes on with unwinding its stacks. CALL_RETURNED once all are in `frames`. */
call_state ortet__frames_unwind(struct kernel *self, runner *who);

/* To and from PARKED_STACKS. The second is false for lack of memory. */
void ortet__frames_write(buffer *out, const frame_store *from);
bool ortet__frames_read(frame_store *out, const parked_record *from);
void ortet__frames_free(frame_store *self);

/* ---- parking.c */

/* The last stage. Returns what choosing a turn does. */
job_state ortet__crowd_park(struct kernel *self);

/* In the order of a record's `timers`. */
static inline countdown *timer_at(runner *who, size_t index) {
    countdown *all[PARKED_TIMERS] = {&who->waits.limit, &who->alarm, &who->bell};
    return all[index];
}

/* Whether it can be parked as it is, with no frames. */
static inline bool needs_no_stack(const runner *who) {
    return !who->stay.has_run || (who->in_import && who->waits.may_restart);
}

#endif
