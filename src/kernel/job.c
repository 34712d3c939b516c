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

uint64_t ortet__job_loading(const struct kernel *self) {
    return self->job.loading;
}

bool ortet__job_left_slots(const struct kernel *self) {
    return self->job.left_slots;
}

void ortet__job_set_streams_output(struct kernel *self, bool streams_output) {
    self->job.spec.streams_output = streams_output;
}

void ortet__job_set_shows_overflow(struct kernel *self, bool shows_overflow) {
    self->job.spec.shows_overflow = shows_overflow;
}

ortet_span ortet__job_fresh(ortet_stream *stream, const struct kernel *self) {
    *stream = self->job.fresh_stream;
    return self->job.fresh;
}

const ortet_error *ortet__job_fault(const struct kernel *self) {
    return &self->fault;
}

ortet_status ortet__job_fail(const struct kernel *self, ortet_error *err) {
    return FAIL(err, self->fault.status, "%s", self->fault.message);
}

uint32_t ortet__job_result(const struct kernel *self) {
    return ortet__call_result(kernel_body(self)->executor);
}

void ortet__job_keep_globals(struct kernel *self) {
    ortet__executor_globals(&kernel_process(self)->registers, kernel_body(self)->executor);
}

const job_report *ortet__job_report(const struct kernel *self) {
    return &self->job.report;
}

buffer ortet__job_take_stream(struct kernel *self, size_t index) {
    buffer taken = self->job.report.streams[index];
    self->job.report.streams[index] = (buffer){0};
    return taken;
}

buffer ortet__job_take_reply(struct kernel *self) {
    buffer taken = self->job.report.reply;
    self->job.report.reply = (buffer){0};
    return taken;
}

uint64_t ortet__job_peak_memory(const struct kernel *self) {
    return max_u64(self->job.peak_memory, ortet__kernel_memory_size(self, false));
}

buffer ortet__job_take_unwound(struct kernel *self) {
    buffer taken = self->job.unwound;
    self->job.unwound = (buffer){0};
    return taken;
}

void ortet__job_set_fuel_used(struct kernel *self, uint64_t fuel) {
    self->job.others.fuel_used = fuel;
}
