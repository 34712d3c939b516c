/* The last stage of a job: from the runners that are left to records in the world. */
#include <stdlib.h>

#include "base/clock.h"
#include "kernel/background/background.h"

/* Of CPU time. A native library has no place to be unwound at, and may never return. */
#define UNWINDING_PATIENCE (500 * MILLISECOND)

static bool has_native_stack(const runner *who) {
    return !needs_no_stack(who) && !who->stay.frames.is_whole;
}

static bool cannot_unwind(const struct kernel *self, const runner *who) {
    (void)self;
    return who->stay.is_lost || who->owner->is_in_preamble ||
           (has_native_stack(who) && !who->live->is_unwindable);
}

/* True if the job must be repeated for those that it lists. A repeat also copies whole memories
 * when it forks, so that equal runs leave equal states. */
static bool list_for_repeat(struct kernel *self) {
    struct job *job = &self->job;
    if (job->spec.unwound.length || (log_has_gap(self->log) && !log_lacked_memory(self->log)))
        return false;
    for (const runner *each = job->others.first; each; each = each->next) {
        if (!cannot_unwind(self, each) && !each->stay.has_stray_bytes)
            continue;
        buffer_add_u32(&job->report.unwound, each->pid);
        buffer_add_u32(&job->report.unwound, each->stay.programs);
    }
    return job->report.unwound.length || job->report.unwound.failed;
}

/* Giving up depends on the clock, so a run that does cannot be repeated, and one that has not must
 * not do so in a repeat. */
static void lose_if_overdue(struct kernel *self, runner *who) {
    if (who->stay.frames.motion != FRAMES_AT_REST || who->stay.unwinding_cpu < UNWINDING_PATIENCE ||
        (log_is_playing(self->log) && !self->job.spec.is_first_repeat))
        return;
    who->stay.is_lost = true;
    ortet__log_abandon(self->log);
}

/* False if the host must hear of something first. */
static bool unwind(struct kernel *self, runner *who) {
    struct job *job = &self->job;
    job->caller = who;
    ortet__call_set_fuel(who->live->executor, UINT64_MAX);
    uint64_t cpu = who->owner->usage.cpu;
    call_state reached = ortet__frames_unwind(self, who);
    who->stay.unwinding_cpu += who->owner->usage.cpu - cpu;
    if (reached == CALL_SUSPENDED)
        lose_if_overdue(self, who);
    if (reached == CALL_REFUSED)
        ortet__note_refusal(self, who->live->executor);
    else if (reached == CALL_OUT_OF_FUEL)
        job->state = JOB_OUT_OF_FUEL;
    if (job->state == JOB_TRAPPED)
        job->state = JOB_PREEMPTED;
    if (job->state != JOB_PREEMPTED || reached == CALL_SUSPENDED)
        return false;
    if (who->stay.frames.motion == FRAMES_UNWINDING)
        who->stay.is_lost = true;
    else if (!who->stay.frames.is_whole) /* it came to its end before it came to a site */
        ortet__runner_end(self, who, reached == CALL_RETURNED ? 0 : SIGNAL_SEGV);
    return job->state == JOB_PREEMPTED;
}

/* The input of a later run is not for them, so they get the end of a pipe that nobody writes. */
static int end_input(struct kernel *self, process *owner, uint32_t *ended) {
    world *state = &self->state;
    int failure = 0;
    for (uint32_t fd = 0; fd < owner->descriptor_count && !failure; fd++) {
        const open_file *present = descriptor_file(state, owner, fd);
        if (!present || present->device != DEVICE_STDIN)
            continue;
        open_file file = {.device = DEVICE_PIPE, .readable = true};
        if (!*ended && !(failure = ortet__pipe_find(&file.offset, state, 0)))
            failure = ortet__file_add(ended, state, &file);
        if (failure != ENOMEM)
            failure = ortet__descriptor_close(state, owner, fd);
        if (!failure && *ended)
            failure = ortet__descriptor_set(state, owner, fd, *ended);
    }
    return failure;
}

static uint32_t flags_of(const struct kernel *self, const runner *who) {
    const wait_state *waits = &who->waits;
    bool unwinds =
        who->stay.frames.count || (who->stay.counts_ticks && who->stay.entry != ENTRY_TURN);
    bool has_peer = waits->held && self->state.pipes[waits->subject].openings != waits->seen;
    return (unwinds ? PARKED_UNWINDS : 0) | (who->is_stopped ? PARKED_STOPPED : 0) |
           (who->has_news ? PARKED_HAS_NEWS : 0) | (waits->timed_out ? PARKED_TIMED_OUT : 0) |
           (has_peer ? PARKED_HAS_PEER : 0) | (who->words ? PARKED_HAS_WORDS : 0) |
           (who->message.data ? PARKED_HAS_MESSAGE : 0) |
           (who->owner->guesses_paths ? PARKED_GUESSES_PATHS : 0) |
           (who->owner->is_stock ? PARKED_STOCK : 0);
}

static uint32_t parent_of(const struct kernel *self, const runner *who) {
    if (who->parent == &self->job.root)
        return LAST_PID + 1 + self->job.process;
    return who->parent ? who->parent->pid : 0;
}

static wait_kind lasting_wait(const struct kernel *self, const wait_state *waits) {
    bool has_seen_all = waits->kind != WAIT_PIPES || waits->seen == self->state.pipe_changes;
    return has_seen_all && !waits->answered && waits->kind <= WAIT_ANSWER ? waits->kind
                                                                          : WAIT_NOTHING;
}

static parked_record *record_of(const struct kernel *self, runner *who) {
    const wait_state *waits = &who->waits;
    const stay_state *stay = &who->stay;
    parked_head head = {.pid = who->pid,
                        .group = who->group,
                        .parent = parent_of(self, who),
                        .flags = flags_of(self, who),
                        .unreported = (uint32_t)who->unreported,
                        .entry = stay->entry,
                        .argument = stay->argument,
                        .wait = lasting_wait(self, waits),
                        .subject = waits->subject,
                        .held = waits->held,
                        .stack_count = stay->frames.count,
                        .active_stack = stay->frames.active,
                        .progress = waits->progress,
                        .began = {waits->began[0], waits->began[1]},
                        .alarm_at = who->alarm_at,
                        .inherited = who->owner->inherited};
    for (size_t i = 0; i < PARKED_TIMERS; i++)
        head.timers[i] = timer_at(who, i)->is_set ? time_add(timer_at(who, i)->length, 1) : 0;
    buffer stacks = {0};
    ortet__frames_write(&stacks, &stay->frames);
    ortet_span parts[PARKED_PARTS] = {[PARKED_MESSAGE] = who->message,
                                      [PARKED_STACKS] = buffer_span(&stacks)};
    if (who->words) {
        parts[PARKED_ARGS] = who->words->args;
        parts[PARKED_ENV] = who->words->env;
    }
    parked_record *record = stacks.failed ? NULL : ortet__parked_new(&head, parts);
    ortet__buffer_free(&stacks);
    return record;
}

static void drop_executor(struct kernel *self, runner *who) {
    stay_state *stay = &who->stay;
    if (!who->live->executor)
        return;
    if (stay->has_run && !stay->frames.is_whole) {
        stay->entry = ENTRY_TURN;
        stay->argument = 0;
        ortet__frames_free(&stay->frames);
    }
    who->owner->seed_epoch = self->job.spec.seed_epoch;
    ortet__drop_executor(who->owner, who->live);
}

static int make_records(struct kernel *self) {
    uint32_t ended = 0;
    int failure = 0;
    for (runner *each = self->job.others.first; each && !failure; each = each->next) {
        drop_executor(self, each);
        failure = end_input(self, each->owner, &ended);
    }
    for (runner *each = self->job.others.first; each && !failure; each = each->next)
        failure = (each->owner->parked = record_of(self, each)) ? 0 : ENOMEM;
    return ortet__file_drop(&self->state, ended) ? ENOMEM : failure;
}

static int move_into_world(struct kernel *self) {
    world *state = &self->state;
    crowd *all = &self->job.others;
    size_t count = state->process_count + all->count;
    process *processes = realloc(state->processes, count * sizeof *processes);
    state->processes = processes ? processes : state->processes;
    body *bodies = realloc(self->bodies, count * sizeof *bodies);
    self->bodies = bodies ? bodies : self->bodies;
    if (!self->job.errand) {
        self->job.root.owner = kernel_process(self);
        self->job.root.live = kernel_body(self);
    }
    if (!processes || !bodies)
        return ENOMEM;
    for (runner *each; (each = all->first); all->count--, state->parked_count++) {
        all->first = each->next;
        bodies[state->process_count] = *each->live;
        processes[state->process_count++] = *each->owner;
        *each->live = (body){0};
        *each->owner = (process){0};
        ortet__runner_free(self, each, true);
    }
    all->last = all->last_behind = NULL;
    self->job.caller = &self->job.root;
    return 0;
}

/* False if one is still in its turn, and so has no state that could be kept. */
static bool dismiss_residents(struct kernel *self) {
    for (runner *each = self->job.others.first, *next; each; each = next) {
        next = each->next;
        if (each->stay.is_other_resident && each->stay.has_run) {
            (void)ortet__trap(self, "a thread that the %s guest keeps between runs did not pause",
                              each->owner->executable->name);
            return false;
        }
        if (each->stay.is_other_resident)
            ortet__runner_retire(self, each);
    }
    return true;
}

job_state ortet__crowd_park(struct kernel *self) {
    struct job *job = &self->job;
    if (!dismiss_residents(self))
        return job->state;
    if (list_for_repeat(self)) {
        job->state = JOB_MUST_REPEAT;
        (void)ortet__note_failure(
            self, job->report.unwound.failed || log_has_gap(self->log) ? ENOMEM : 0);
        return job->state;
    }
    for (runner *each = job->others.first, *next; each; each = next) {
        next = each->next;
        if (has_native_stack(each) && !cannot_unwind(self, each) && !unwind(self, each))
            return job->state;
    }
    ortet__crowd_kill(self, cannot_unwind, "could not be kept in the background");
    if (job->state == JOB_PREEMPTED && job->others.count) {
        int failure = make_records(self);
        (void)ortet__note_failure(self, failure ? ENOMEM : move_into_world(self));
    }
    return job->state;
}
