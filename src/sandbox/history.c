/* Checkpoints, and rolling back to the state before a run. */
#include <stdlib.h>

#include "base/clock.h"
#include "kernel/drive.h"
#include "sandbox/sandbox.h"

/* A checkpoint is due once repeating the history would take this long, or longer than the last
 * checkpoint did; or once the history is this large. */
#define MOST_REPEAT_COST (2 * MILLISECOND)
enum { MOST_HISTORY_BYTES = 128 << 10 };

/* Beyond the sandbox's timeout. A run that has ended once already can pass it only by a fault of
 * ours; a paused one may have come from a hostile file. */
#define REPEAT_SLACK (60 * SECOND)
#define PAUSE_SLACK (5 * SECOND)

void ortet__history_clear(history *self) {
    while (self->first) {
        script *next = self->first->next;
        ortet__script_free(self->first);
        self->first = next;
    }
    self->last = NULL;
    self->bytes = 0;
    self->repeat_cost = 0;
    self->has_gap = false;
}

void ortet__history_add(ortet_sandbox *box, script *done, uint64_t cost) {
    history *past = &box->past;
    journal *log = &box->machine.door.log;
    past->bytes += sizeof *done + done->request.capacity + log->events.capacity;
    past->repeat_cost += cost;
    /* A large script would only be dropped at the next checkpoint, which is due anyway. */
    if (log->has_gap || past->bytes > MOST_HISTORY_BYTES) {
        ortet__history_clear(past);
        past->has_gap = true;
        ortet__script_free(done);
        return;
    }
    done->events = log->events;
    log->events = (buffer){0};
    *(past->last ? &past->last->next : &past->first) = done;
    past->last = done;
}

void ortet__roll_back(ortet_sandbox *box) {
    box->chosen.owner->left_slots = true;
    ortet__kernel_unload(&box->machine, true);
    box->past.stale = true;
}

ortet_status ortet__script_repeat(ortet_sandbox *box, const script *asked, job_state expected,
                                  ortet_error *err) {
    kernel *machine = &box->machine;
    ortet_runtime *runtime = box->chosen.runtime;
    ortet_status status =
        ortet__guest_load(runtime, asked->target, box->chosen.limits.fuel != 0, err);
    if (!status)
        status = ortet__script_begin(box, asked, false, err);
    job_state state = JOB_PREEMPTED;
    uint64_t allowed = time_add(REPEAT_SLACK, time_from_seconds(box->chosen.limits.timeout));
    if (expected == JOB_WAITING)
        allowed = time_add(PAUSE_SLACK, time_from_seconds(2 * box->current.left.timeout));
    uint64_t deadline = time_add(clock_now(), allowed);
    /* An interrupt meant for the next run may ring the alarm early. */
    box->chosen.owner->left_slots = true;
    while (!status && state == JOB_PREEMPTED && clock_now() < deadline) {
        status = ortet__drive(&state, machine, &runtime->timer, &box->alarm, deadline, err);
        deadline = time_add(deadline, machine->task.loading);
    }
    if (status)
        return status;
    if (state == JOB_FAULTED)
        return FAIL(err, machine->fault.status, "%s", machine->fault.message);
    if (state != expected || machine->door.log.past.length)
        return FAIL(err, ORTET_DIVERGED,
                    "cannot restore the sandbox: a run did not repeat exactly");
    return ORTET_OK;
}

static ortet_status repeat(ortet_sandbox *box, const script *done, ortet_error *err) {
    box->machine.door.log = (journal){.past = buffer_span(&done->events), .only_past = true};
    ortet_status status = ortet__script_repeat(box, done, JOB_RETURNED, err);
    if (!status)
        ortet__job_end(&box->machine, true);
    return status;
}

ortet_status ortet__settle(ortet_sandbox *box, ortet_error *err) {
    history *past = &box->past;
    if (!past->stale)
        return ORTET_OK;
    kernel *machine = &box->machine;
    ortet_status status =
        ortet__kernel_load(machine, &past->start->state) ? ORTET_OK : FAIL_NOMEM(err);
    for (const script *each = past->first; each && !status; each = each->next)
        status = repeat(box, each, err);
    if (!status && box->current.is_paused)
        status = ortet__pause_reach(box, err);
    if (status) {
        ortet__roll_back(box);
        return status;
    }
    /* One failure is often followed by another, which then has nothing to repeat. */
    if (past->first)
        past->repeat_cost = NEVER / 16;
    past->stale = false;
    return ORTET_OK;
}

static ortet_status take_checkpoint(ortet_sandbox *box, bool forced, capture_use use,
                                    ortet_error *err) {
    history *past = &box->past;
    if (!past->first && !past->has_gap &&
        !(use == CAPTURE_TO_SHARE && ortet__kernel_is_dear_to_share(&box->machine)))
        return ORTET_OK;
    ortet_status status = ortet__settle(box, err);
    bool is_due =
        past->has_gap || past->repeat_cost > max_u64(MOST_REPEAT_COST, past->checkpoint_cost);
    if (status || !(forced || is_due))
        return status;
    uint64_t began = clock_now();
    checkpoint *fresh = ortet__checkpoint_new();
    status = fresh ? ortet__kernel_save(&fresh->state, &box->machine, use, err) : FAIL_NOMEM(err);
    if (status) {
        ortet__checkpoint_release(fresh);
        return status;
    }
    ortet__checkpoint_release(past->start);
    past->start = fresh;
    ortet__history_clear(past);
    past->checkpoint_cost = min_u64(clock_now() - began, 10 * MOST_REPEAT_COST);
    return ORTET_OK;
}

ortet_status ortet__take_checkpoint(ortet_sandbox *box, bool forced, ortet_error *err) {
    return take_checkpoint(box, forced, CAPTURE_TO_KEEP, err);
}

ortet_status ortet__checkpoint_to_share(ortet_sandbox *box, ortet_error *err) {
    return take_checkpoint(box, true, CAPTURE_TO_SHARE, err);
}
