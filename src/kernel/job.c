/* What the kernel's owner may learn of its job, and change in it. */
#include "base/clock.h"
#include "kernel/private.h"

uint64_t ortet__job_next_tick(const struct kernel *self) {
    return self->job.others.has_formed ? self->job.others.next_tick : NEVER;
}

bool ortet__job_is_crowded(const struct kernel *self) {
    return self->job.others.has_formed;
}

engine *ortet__job_engine(const struct kernel *self) {
    return kernel_process(self)->executable->engines[self->job.spec.fuel != 0];
}

job_state ortet__job_state(const struct kernel *self) {
    return self->job.state;
}

void ortet__job_set_shows_overflow(struct kernel *self, bool shows_overflow) {
    self->job.spec.shows_overflow = shows_overflow;
}

ortet_status ortet__job_fail(const struct kernel *self, ortet_error *err) {
    if (err)
        *err = self->fault;
    return self->fault.status;
}

uint32_t ortet__job_result(const struct kernel *self) {
    return ortet__call_result(kernel_body(self)->executor);
}

void ortet__job_keep_globals(struct kernel *self) {
    ortet__executor_globals(&kernel_process(self)->registers, kernel_body(self)->executor);
}

job_report *ortet__job_report(struct kernel *self) {
    return &self->job.report;
}

uint64_t ortet__job_peak_memory(const struct kernel *self) {
    return max_u64(self->job.peak_memory, ortet__kernel_memory_size(self, false));
}

void ortet__job_set_fuel_used(struct kernel *self, uint64_t fuel) {
    self->job.others.fuel_used = fuel;
}
