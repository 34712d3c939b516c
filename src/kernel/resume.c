/* What changes for a paused job when a fork takes it up: its limits, and its random numbers. Each
 * change is an event, so a repeat makes it at the same point. */
#include "base/clock.h"
#include "kernel/processes.h"

void ortet__kernel_bound(struct kernel *self, bounds wanted, bounds ceiling) {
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

void ortet__kernel_unbound(struct kernel *self) {
    self->limits = self->setup.limits;
}

const char *ortet__job_shortfall(const struct kernel *self) {
    const struct job *job = &self->job;
    if (job->shortfall)
        return job->shortfall;
    if ((job->was_short_of_memory || job->report.hit_memory) &&
        self->wanted.memory > self->ceiling.memory)
        return "memory";
    if (job->report.hit_disk && self->wanted.disk > self->ceiling.disk)
        return "disk";
    return job->report.hit_processes && self->wanted.processes > self->ceiling.processes
               ? "processes"
               : NULL;
}

static void change_bounds(struct kernel *self, bounds wanted) {
    struct job *job = &self->job;
    job->shortfall = ortet__job_shortfall(self);
    ortet__kernel_bound(self, wanted, self->ceiling);
    uint64_t kept = job->report.streams[0].length + job->report.streams[1].length +
                    (job->spec.streams_all ? 0 : job->report.displays.length);
    /* Output that was dropped stays dropped, and what follows it would leave a hole. */
    job->output_left =
        job->report.truncated && !job->output_left ? 0 : time_until(self->limits->output, kept);
}

static void ask_to_reseed(struct kernel *self) {
    struct job *job = &self->job;
    for (const runner *each = job->others.has_formed ? job->others.first : &job->root; each;
         each = each->next)
        if (each->live->memory)
            (void)ortet__raise_flags(each->live->memory, each->owner->executable, RESEED_FLAGS);
        else
            each->owner->seed_epoch = 0; /* it is asked when it is woken */
}

void ortet__job_take_up(struct kernel *self, bounds wanted, bool reseeds, bool streams_output) {
    self->job.spec.streams_output = streams_output;
    if (!bounds_equal(wanted, self->wanted)) {
        ortet__turn_record(self, TURN_LIMITS, 0);
        ortet__log_record(self->log, EVENT_LIMITS, &wanted, sizeof wanted);
        change_bounds(self, wanted);
    }
    if (reseeds) {
        ortet__turn_record(self, TURN_RESEED, 0);
        ask_to_reseed(self);
    }
}

bool ortet__take_up_again(struct kernel *self, turn_kind kind) {
    bounds wanted;
    if (kind == TURN_RESEED)
        ask_to_reseed(self);
    else if (ortet__log_play_into(self->log, EVENT_LIMITS, &wanted, sizeof wanted))
        change_bounds(self, wanted);
    return !log_has_diverged(self->log);
}
