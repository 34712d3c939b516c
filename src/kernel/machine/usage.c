/* Counting the CPU time and memory of each process. */
#include "base/clock.h"
#include "kernel/machine/machine.h"
#include "vfs/mounts.h"

static uint64_t memory_of(const runner *who) {
    return who->live->memory ? who->live->memory->size : who->owner->memory->size;
}

/* Returns the time. */
static uint64_t charge(struct kernel *self, const runner *who) {
    uint64_t now = clock_now();
    who->owner->usage.cpu += ortet__cpu_timer_read(self->job.turn, now);
    return now;
}

call_state ortet__runner_resume(struct kernel *self, runner *who) {
    process_usage *usage = &who->owner->usage;
    self->job.turn = ortet__cpu_timer_start(clock_now());
    usage->born = usage->born ? usage->born : self->job.turn.began;
    call_state reached = ortet__call_resume(who->live->executor);
    (void)charge(self, who);
    self->job.turn.began = 0;
    usage->memory = max_u64(usage->memory, memory_of(who));
    return reached;
}

void ortet__usage_bequeath(const runner *who) {
    if (!who->parent)
        return;
    const process_usage *own = &who->owner->usage;
    process_usage *heir = &who->parent->owner->usage;
    heir->children_cpu += own->cpu + own->children_cpu;
    heir->children_memory =
        max_u64(heir->children_memory, max_u64(own->memory, own->children_memory));
}

bool ortet__usage_of(ortet_usage *out, struct kernel *self, const runner *who) {
    if (who == self->job.caller && self->job.turn.began)
        self->job.turn = ortet__cpu_timer_start(charge(self, who));
    const process_usage *usage = &who->owner->usage;
    *out = (ortet_usage){usage->cpu, usage->children_cpu, memory_of(who), usage->children_memory};
    return ortet__gate_observe(self->gate, out, sizeof *out);
}

bool ortet__capacity_of(ortet_capacity *out, struct kernel *self) {
    const tree *own = ortet__vfs_edit(&self->state.files, 0);
    const ortet_limits *limits = self->limits;
    *out = (ortet_capacity){limits->memory,
                            min_u64(limits->memory, ortet__kernel_memory_size(self, true)),
                            limits->disk, min_u64(limits->disk, own->used + own->elsewhere)};
    return ortet__gate_observe(self->gate, out, sizeof *out);
}

static int diverge(struct kernel *self) {
    log_diverge(self->log);
    return EIO;
}

static int get_usage(struct kernel *self, const uint64_t *args) {
    ortet_usage usage;
    bool is_known = ortet__usage_of(&usage, self, self->job.caller);
    return is_known ? copy_out(self, args[0], &usage, sizeof usage) : diverge(self);
}

static int get_capacity(struct kernel *self, const uint64_t *args) {
    ortet_capacity capacity;
    bool is_known = ortet__capacity_of(&capacity, self);
    return is_known ? copy_out(self, args[0], &capacity, sizeof capacity) : diverge(self);
}

const import ortet__usage_imports[] = {{"ortet", "usage", "i", true, true, SIGNED, get_usage},
                                       {"ortet", "capacity", "i", true, true, SIGNED, get_capacity},
                                       {0}};
