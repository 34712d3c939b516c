/* Checkpoints, and rolling back to the state before a run. */
#include "sandbox/history.h"

#include "base/clock.h"
#include "kernel/drive.h"
#include "runtime/load.h"
#include "sandbox/pause.h"
#include "sandbox/private.h"

/* A checkpoint is due once repeating the history would take this long, or longer than the last
 * checkpoint did; or once the history is this large. After a slow checkpoint it may be larger, or
 * small runs beside a large memory would spend most of their time on checkpoints. */
#define MOST_REPEAT_COST (2 * MILLISECOND)
enum { MOST_HISTORY_BYTES = 128 << 10, NANOSECONDS_PER_FURTHER_BYTE = 16 };

/* Beyond the sandbox's timeout. A run that has ended once already can pass it only by a fault of
 * ours; a paused one may have come from a hostile file. */
#define REPEAT_SLACK (60 * SECOND)
#define PAUSE_SLACK (5 * SECOND)

/* A run that is repeated to park its processes runs them in slower code. */
enum { UNWINDABLE_SLOWNESS = 8 };

void ortet__history_clear(struct history *self) {
    while (self->first) {
        run_spec *next = self->first->next;
        ortet__spec_free(self->first);
        self->first = next;
    }
    self->last = NULL;
    self->bytes = 0;
    self->repeat_cost = 0;
    self->has_gap = false;
}

checkpoint *ortet__history_start(const ortet_sandbox *box) {
    return box->history.start;
}

void ortet__history_leave_gap(ortet_sandbox *box) {
    ortet__history_clear(&box->history);
    box->history.has_gap = true;
}

void ortet__history_add(ortet_sandbox *box, run_spec *done, uint64_t cost) {
    struct history *history = &box->history;
    event_log *log = ortet__gate_log(box->gate);
    history->bytes += sizeof *done + done->request.capacity + log_events(log)->capacity;
    history->repeat_cost += cost;
    /* A large spec would only be dropped at the next checkpoint, which is due anyway. */
    uint64_t further = history->checkpoint_cost / NANOSECONDS_PER_FURTHER_BYTE;
    if (log_has_gap(log) || history->bytes > max_u64(MOST_HISTORY_BYTES, further)) {
        ortet__history_leave_gap(box);
        ortet__spec_free(done);
        return;
    }
    done->events = ortet__log_take(log);
    *(history->last ? &history->last->next : &history->first) = done;
    history->last = done;
}

void ortet__roll_back(ortet_sandbox *box) {
    box->settings.owner->left_slots = true;
    ortet__watch_end(&box->watch);
    ortet__kernel_unload(box->kernel, true);
    box->history.stale = true;
}

void ortet__history_restart(ortet_sandbox *box, checkpoint *start) {
    ortet__roll_back(box);
    ortet__history_clear(&box->history);
    ortet__checkpoint_release(box->history.start);
    box->history.start = start;
}

ortet_status ortet__repeat_until(job_state *out, ortet_sandbox *box, uint64_t *deadline,
                                 ortet_error *err) {
    ortet_status status = ORTET_OK;
    box->settings.owner->left_slots = true;
    /* An interrupt meant for the next run may ring the alarm early. */
    for (*out = JOB_PREEMPTED; !status && *out == JOB_PREEMPTED && clock_now() < *deadline;) {
        status = ortet__drive(out, box->kernel, &box->settings.runtime->timer, &box->alarm,
                              *deadline, err);
        *deadline = time_add(*deadline, ortet__job_report(box->kernel)->loading);
    }
    return *out == JOB_FAULTED ? ortet__job_fail(box->kernel, err) : status;
}

ortet_status ortet__spec_repeat(ortet_sandbox *box, const run_spec *spec, job_state expected,
                                ortet_error *err) {
    ortet_status status =
        ortet__guest_load(box->settings.runtime, spec->target, box->settings.limits.fuel != 0, err);
    if (!status)
        status = ortet__spec_begin(box, spec, false, err);
    job_state state = JOB_PREEMPTED;
    uint64_t allowed = time_add(REPEAT_SLACK, time_from_seconds(box->settings.limits.timeout));
    allowed = time_add(allowed, UNWINDABLE_SLOWNESS * box->run.busy);
    if (expected == JOB_WAITING)
        allowed = time_add(PAUSE_SLACK, time_from_seconds(2 * box->run.left.timeout));
    uint64_t deadline = time_add(clock_now(), allowed);
    if (!status)
        status = ortet__repeat_until(&state, box, &deadline, err);
    if (!status && (state != expected || log_unplayed(ortet__gate_log(box->gate)).length))
        return FAIL(err, ORTET_DIVERGED,
                    "cannot restore the sandbox: a run did not repeat exactly");
    return status;
}

static ortet_status repeat(ortet_sandbox *box, const run_spec *done, ortet_error *err) {
    ortet__log_repeat(ortet__gate_log(box->gate), buffer_span(&done->events));
    ortet_status status = ortet__spec_repeat(box, done, JOB_RETURNED, err);
    ortet__watch_end(&box->watch);
    if (!status)
        ortet__job_end(box->kernel, true);
    return status;
}

ortet_status ortet__settle(ortet_sandbox *box, ortet_error *err) {
    struct history *history = &box->history;
    if (!history->stale)
        return ORTET_OK;
    struct kernel *kernel = box->kernel;
    ortet_status status =
        ortet__kernel_load(kernel, &history->start->state) ? ORTET_OK : FAIL_NOMEM(err);
    for (const run_spec *each = history->first; each && !status; each = each->next)
        status = repeat(box, each, err);
    if (!status && box->run.is_paused)
        status = ortet__pause_reach(box, err);
    if (status) {
        ortet__roll_back(box);
        return status;
    }
    /* One failure is often followed by another, which then has nothing to repeat. */
    if (history->first)
        history->repeat_cost = NEVER / 16;
    history->stale = false;
    return ORTET_OK;
}

static ortet_status take_checkpoint(ortet_sandbox *box, bool forced, capture_use use,
                                    ortet_error *err) {
    struct history *history = &box->history;
    if (!history->first && !history->has_gap &&
        !(use == CAPTURE_TO_SHARE && ortet__kernel_is_dear_to_share(box->kernel)))
        return ORTET_OK;
    ortet_status status = ortet__settle(box, err);
    bool is_due = history->has_gap ||
                  history->repeat_cost > max_u64(MOST_REPEAT_COST, history->checkpoint_cost);
    if (status || !(forced || is_due))
        return status;
    uint64_t began = clock_now();
    checkpoint *fresh = ortet__checkpoint_new();
    status = fresh ? ortet__kernel_save(&fresh->state, box->kernel, use, err) : FAIL_NOMEM(err);
    if (status) {
        ortet__checkpoint_release(fresh);
        return status;
    }
    ortet__checkpoint_release(history->start);
    history->start = fresh;
    ortet__history_clear(history);
    history->checkpoint_cost = min_u64(clock_now() - began, 10 * MOST_REPEAT_COST);
    return ORTET_OK;
}

ortet_status ortet__take_checkpoint(ortet_sandbox *box, bool forced, ortet_error *err) {
    return take_checkpoint(box, forced, CAPTURE_TO_KEEP, err);
}

ortet_status ortet__checkpoint_to_share(ortet_sandbox *box, ortet_error *err) {
    return take_checkpoint(box, true, CAPTURE_TO_SHARE, err);
}
