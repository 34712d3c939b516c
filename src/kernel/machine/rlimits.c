/* Setting and enforcing the limits of guests/machine_abi.h. Passing some of them raises a signal,
 * which takes a crowded job. */
#include "base/clock.h"
#include "kernel/machine/machine.h"

bool ortet__has_passed_cpu_limit(const runner *who) {
    const process_usage *usage = &who->owner->usage;
    uint64_t seconds = soft_limit(&who->owner->limits, ORTET_RLIMIT_CPU);
    return !who->is_doomed && seconds != ORTET_RLIMIT_NONE &&
           time_until(usage->cpu, usage->earlier_cpu) / SECOND >= max_u64(seconds, 1);
}

/* As on Linux, the soft limit moves on by a second with each warning. */
bool ortet__enforce_cpu_limit(runner *who) {
    if (soft_limit(&who->owner->limits, ORTET_RLIMIT_CPU) == ORTET_RLIMIT_NONE)
        return false;
    ortet_rlimit *limit = &who->owner->limits.each[ORTET_RLIMIT_CPU];
    bool is_final = limit->soft == limit->hard;
    limit->soft += !is_final;
    ortet__signal_post(who, is_final ? SIGNAL_KILL : SIGNAL_CPU);
    return true;
}

int ortet__refuse_file_size(struct kernel *self) {
    if (ortet__crowd_form(self))
        return BLOCKED;
    ortet__signal_post(self->job.caller, SIGNAL_FILE_SIZE);
    return PAST_OWN_LIMIT;
}

static int swap_limit(struct kernel *self, const uint64_t *args) {
    const slot *memory = caller_memory(self);
    runner *me = self->job.caller, *who = ortet__runner_named(self, args[0]);
    if (!who || args[1] >= ORTET_RLIMIT_COUNT)
        return who ? EINVAL : ESRCH;
    uint32_t resource = (uint32_t)args[1];
    ortet_rlimit old = ortet__rlimit_get(&who->owner->limits, resource), to;
    if ((args[2] && !guest_read(memory, args[2], &to, sizeof to)) ||
        !guest_range(memory, args[3], sizeof old))
        return EFAULT;
    if (args[2] && who != me && who == &self->job.root && self->job.spec.supervises)
        return EPERM;
    if (args[2] && ortet__crowd_form(self))
        return BLOCKED;
    int failure = args[2] ? ortet__rlimit_set(&who->owner->limits, resource, to) : 0;
    return failure || !args[3] ? failure : copy_out(self, args[3], &old, sizeof old);
}

const import ortet__rlimit_imports[] = {{"ortet", "rlimit", "iiii", true, true, SIGNED, swap_limit},
                                        {0}};
