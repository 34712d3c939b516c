/* What changes for a paused job when a fork takes it up: its limits, and its random numbers. Each
 * change is an event, so a repeat makes it at the same point. */
#include "base/clock.h"
#include "kernel/processes.h"

void ortet__kernel_bound(kernel *self, bounds wanted, bounds ceiling) {
    ortet_limits next = *self->limits;
    next.output = min_u64(wanted.output, ceiling.output);
    next.memory = min_u64(wanted.memory, ceiling.memory);
    next.disk = min_u64(wanted.disk, ceiling.disk);
    next.processes = (uint32_t)min_u64(wanted.processes, ceiling.processes);
    self->bounded = next;
    self->limits = &self->bounded;
    self->wanted = wanted;
    self->ceiling = ceiling;
    self->state.files.own.limit = next.disk;
}

const char *ortet__job_shortfall(const kernel *self) {
    const job *task = &self->task;
    if (task->shortfall)
        return task->shortfall;
    if ((task->was_short_of_memory || task->hit_memory) &&
        self->wanted.memory > self->ceiling.memory)
        return "memory";
    if (task->hit_disk && self->wanted.disk > self->ceiling.disk)
        return "disk";
    return task->hit_processes && self->wanted.processes > self->ceiling.processes ? "processes"
                                                                                   : NULL;
}

static void change_bounds(kernel *self, bounds wanted) {
    job *task = &self->task;
    task->shortfall = ortet__job_shortfall(self);
    ortet__kernel_bound(self, wanted, self->ceiling);
    uint64_t kept = task->streams[0].length + task->streams[1].length +
                    (task->spec.streams_all ? 0 : task->displays.length);
    /* Output that was dropped stays dropped, and what follows it would leave a hole. */
    task->output_left =
        task->truncated && !task->output_left ? 0 : time_until(self->limits->output, kept);
}

static void ask_to_reseed(kernel *self) {
    job *task = &self->task;
    for (const runner *each = task->others.has_formed ? task->others.first : &task->root; each;
         each = each->next)
        if (each->live->memory)
            (void)ortet__raise_flags(each->live->memory, each->owner->guest, RESEED_FLAGS);
}

void ortet__job_take_up(kernel *self, bounds wanted, bool reseeds) {
    if (!bounds_equal(wanted, self->wanted)) {
        ortet__turn_record(self, TURN_LIMITS, 0);
        ortet__journal_record(&self->door.log, EVENT_LIMITS, &wanted, sizeof wanted);
        change_bounds(self, wanted);
    }
    if (reseeds) {
        ortet__turn_record(self, TURN_RESEED, 0);
        ask_to_reseed(self);
    }
}

bool ortet__take_up_again(kernel *self, turn_kind kind) {
    bounds wanted;
    if (kind == TURN_RESEED)
        ask_to_reseed(self);
    else if (ortet__journal_play_into(&self->door.log, EVENT_LIMITS, &wanted, sizeof wanted))
        change_bounds(self, wanted);
    return !self->door.log.diverged;
}
