/* WASI: environment, clocks, randomness, waiting and exit. */
#include "base/clock.h"
#include "base/value.h"
#include "kernel/syscall.h"

enum { CLOCK_KINDS = 4, MOST_SUBSCRIPTIONS = 1024, SUBSCRIPTION_SIZE = 48, EVENT_SIZE = 32 };
enum { WAIT_CLOCK = 0, WAIT_WRITE = 2 };

static int64_t write_sizes(kernel *self, const uint64_t *args, size_t count, size_t bytes) {
    const slot *memory = caller_memory(self);
    bool fits = guest_range(memory, args[1], 4) &&
                guest_write_u32(memory, args[0], (uint32_t)count) &&
                guest_write_u32(memory, args[1], (uint32_t)bytes);
    return ortet__wasi_result(self, fits ? 0 : EFAULT);
}

/* A resident guest gets its arguments with each request, so here it has none. */
static int64_t args_sizes_get(void *owner, const uint64_t *args) {
    return write_sizes(owner, args, 0, 0);
}

static int64_t succeed(void *owner, const uint64_t *args) {
    (void)owner;
    (void)args;
    return 0;
}

static size_t environment_size(const ortet_value *env) {
    size_t bytes = 0;
    for (size_t i = 0; env && i < value_item_count(env); i++)
        bytes += env->as.items[i].length + 1;
    return bytes;
}

static int64_t environ_sizes_get(void *owner, const uint64_t *args) {
    kernel *self = owner;
    return write_sizes(self, args, self->env ? self->env->length : 0, environment_size(self->env));
}

static int64_t environ_get(void *owner, const uint64_t *args) {
    kernel *self = owner;
    const slot *memory = caller_memory(self);
    size_t count = self->env ? self->env->length : 0;
    if (!guest_range(memory, args[0], 4 * count) ||
        !guest_range(memory, args[1], environment_size(self->env)))
        return ortet__wasi_result(self, EFAULT);
    for (uint64_t i = 0, at = args[1]; i < 2 * count; i++) {
        ortet_span text = value_span(&self->env->as.items[i]);
        if (i % 2 == 0)
            (void)guest_write_u32(memory, args[0] + 2 * i, (uint32_t)at);
        (void)guest_write(memory, at, text.data, text.length);
        (void)guest_write(memory, at + text.length, i % 2 ? "" : "=", 1);
        at += text.length + 1;
    }
    return 0;
}

static int64_t clock_res_get(void *owner, const uint64_t *args) {
    kernel *self = owner;
    if (args[0] >= CLOCK_KINDS)
        return ortet__wasi_result(self, EINVAL);
    return ortet__wasi_result(self, guest_write_u64(caller_memory(self), args[1], 1) ? 0 : EFAULT);
}

/* The clocks of CPU time read as the monotonic one. */
static int64_t clock_time_get(void *owner, const uint64_t *args) {
    kernel *self = owner;
    if (args[0] >= CLOCK_KINDS || !guest_range(caller_memory(self), args[2], 8))
        return ortet__wasi_result(self, args[0] >= CLOCK_KINDS ? EINVAL : EFAULT);
    uint64_t time = 0;
    gate_outcome outcome = ortet__read_clock(&time, self, args[0] == 0);
    if (outcome)
        return ortet__gate_result(self, outcome, JOB_WAITING);
    (void)guest_write_u64(caller_memory(self), args[2], time);
    return 0;
}

static int64_t random_get(void *owner, const uint64_t *args) {
    kernel *self = owner;
    char *to = guest_range(caller_memory(self), args[0], args[1]);
    if (!to)
        return ortet__wasi_result(self, EFAULT);
    size_t length = args[1];
    for (; self->task.progress < length; self->task.progress += RANDOM_PIECE) {
        /* Hundreds of megabytes take seconds, so the clock gets its turn between pieces. */
        if (self->task.progress && *self->attention)
            return IMPORT_BLOCKED;
        gate_outcome outcome =
            ortet__gate_random(&self->door, to + self->task.progress,
                               min_u64(RANDOM_PIECE, length - self->task.progress));
        if (outcome)
            return ortet__gate_result(self, outcome, JOB_WAITING);
    }
    self->task.progress = 0;
    return 0;
}

typedef struct subscription {
    uint64_t user_data;
    uint8_t kind;
    bool is_absolute;
    uint32_t subject; /* a clock or a descriptor */
    uint64_t timeout;
} subscription;

static subscription read_subscription(const char *record) {
    return (subscription){.user_data = get_field(record, 0, 8),
                          .kind = (uint8_t)get_field(record, 8, 1),
                          .subject = (uint32_t)get_field(record, 16, 4),
                          .timeout = get_field(record, 24, 8),
                          .is_absolute = get_field(record, 40, 2) & 1};
}

/* Turns timeouts into lengths of time, and finds the shortest. Files are always ready. */
static gate_outcome measure(uint64_t *shortest, kernel *self, subscription *all, size_t count) {
    *shortest = NEVER;
    for (subscription *each = all; each < all + count; each++) {
        uint64_t *start = &self->task.wait_began[each->subject == 0];
        if (each->kind != WAIT_CLOCK)
            each->timeout = 0;
        else if (each->is_absolute && !*start && ortet__read_clock(start, self, each->subject == 0))
            return GATE_FAILED;
        else if (each->is_absolute)
            each->timeout = time_until(each->timeout, *start);
        *shortest = min_u64(*shortest, each->timeout);
    }
    return GATE_DONE;
}

static void write_event(kernel *self, char *record, const subscription *fired) {
    bool is_bad = fired->kind != WAIT_CLOCK && !caller_file(self, fired->subject);
    memset(record, 0, EVENT_SIZE);
    put_field(record, 0, fired->user_data, 8);
    put_field(record, 8, (uint64_t)ortet__wasi_result(self, is_bad ? EBADF : 0), 2);
    put_field(record, 10, fired->kind, 1);
}

static int64_t poll_oneoff(void *owner, const uint64_t *args) {
    kernel *self = owner;
    const slot *memory = caller_memory(self);
    size_t count = args[2];
    if (count == 0 || count > MOST_SUBSCRIPTIONS)
        return ortet__wasi_result(self, EINVAL);
    const char *records = guest_range(memory, args[0], count * SUBSCRIPTION_SIZE);
    char *events = guest_range(memory, args[1], count * EVENT_SIZE);
    if (!records || !events || !guest_range(memory, args[3], 4))
        return ortet__wasi_result(self, EFAULT);
    subscription all[MOST_SUBSCRIPTIONS];
    for (size_t i = 0; i < count; i++) {
        all[i] = read_subscription(records + i * SUBSCRIPTION_SIZE);
        if (all[i].kind > WAIT_WRITE ||
            (all[i].kind == WAIT_CLOCK && all[i].subject >= CLOCK_KINDS))
            return ortet__wasi_result(self, EINVAL);
    }
    uint64_t length = 0;
    gate_outcome outcome = measure(&length, self, all, count);
    if (!outcome && length && !self->task.stopping)
        outcome = ortet__gate_sleep(&self->door, length);
    if (outcome)
        return ortet__gate_result(self, outcome, JOB_WAITING);
    self->task.wait_began[0] = self->task.wait_began[1] = 0;
    if (length && self->task.stopping)
        return ortet__wasi_result(self, EINTR);
    tree *own = &self->state.files.own;
    own->now = time_add(own->now, length);
    size_t fired = 0;
    for (size_t i = 0; i < count; i++)
        if (all[i].timeout == length)
            write_event(self, events + EVENT_SIZE * fired++, &all[i]);
    (void)guest_write_u32(memory, args[3], (uint32_t)fired);
    return 0;
}

static int64_t proc_exit(void *owner, const uint64_t *args) {
    kernel *self = owner;
    self->task.exit_code = (uint32_t)args[0];
    self->task.state = JOB_EXITED;
    return IMPORT_TRAP;
}

static int64_t proc_raise(void *owner, const uint64_t *args) {
    (void)args;
    return ortet__wasi_result(owner, ENOSYS);
}

/* No descriptor is ever a socket. */
static int64_t socket_call(void *owner, const uint64_t *args) {
    return ortet__wasi_result(owner, caller_file(owner, args[0]) ? ENOTSOCK : EBADF);
}

const import ortet__process_imports[] = {
    {WASI, "args_get", "ii", true, false, succeed},
    {WASI, "args_sizes_get", "ii", true, false, args_sizes_get},
    {WASI, "environ_get", "ii", true, false, environ_get},
    {WASI, "environ_sizes_get", "ii", true, false, environ_sizes_get},
    {WASI, "clock_res_get", "ii", true, false, clock_res_get},
    {WASI, "clock_time_get", "iIi", true, false, clock_time_get},
    {WASI, "random_get", "ii", true, true, random_get},
    {WASI, "poll_oneoff", "iiii", true, true, poll_oneoff},
    {WASI, "sched_yield", "", true, false, succeed},
    {WASI, "proc_exit", "i", false, false, proc_exit},
    {WASI, "proc_raise", "i", true, false, proc_raise},
    {WASI, "sock_accept", "iii", true, false, socket_call},
    {WASI, "sock_recv", "iiiiii", true, false, socket_call},
    {WASI, "sock_send", "iiiii", true, false, socket_call},
    {WASI, "sock_shutdown", "ii", true, false, socket_call},
    {0}};
