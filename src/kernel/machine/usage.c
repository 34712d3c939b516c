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

static int64_t give(struct kernel *self, bool is_known, uint64_t address, const void *figures,
                    size_t size) {
    if (is_known)
        return unix_result(
            self, guest_write(caller_memory(self), address, figures, size) ? 0 : EFAULT, 0);
    log_diverge(self->log);
    return ortet__gate_result(self, GATE_FAILED, JOB_WAITING);
}

static int64_t get_usage(void *owner, const uint64_t *args) {
    struct kernel *self = owner;
    ortet_usage usage;
    return give(self, ortet__usage_of(&usage, self, self->job.caller), args[0], &usage,
                sizeof usage);
}

static int64_t get_capacity(void *owner, const uint64_t *args) {
    ortet_capacity capacity;
    return give(owner, ortet__capacity_of(&capacity, owner), args[0], &capacity, sizeof capacity);
}

const import ortet__usage_imports[] = {{"ortet", "usage", "i", true, true, get_usage},
                                       {"ortet", "capacity", "i", true, true, get_capacity},
                                       {0}};
