/* WASI: environment, clocks, randomness, waiting and exit. */
#include "base/clock.h"
#include "base/value.h"
#include "kernel/machine/machine.h"
#include "kernel/net/net.h"
#include "kernel/processes.h"
#include "quick_abi.h"
#include "thread_abi.h"

enum { CLOCK_KINDS = 4, MOST_SUBSCRIPTIONS = 1024, SUBSCRIPTION_SIZE = 48, EVENT_SIZE = 32 };
enum { ON_CLOCK, ON_READ, ON_WRITE, ON_ANSWER = ORTET_POLL_ANSWER, EVENT_HANGUP = 1 };

static int64_t write_sizes(struct kernel *self, const uint64_t *args, size_t count, size_t bytes) {
    const slot *memory = caller_memory(self);
    bool fits = guest_range(memory, args[1], 4) &&
                guest_write_u32(memory, args[0], (uint32_t)count) &&
                guest_write_u32(memory, args[1], (uint32_t)bytes);
    return ortet__wasi_result(self, fits ? 0 : EFAULT);
}

static int64_t measure_list(struct kernel *self, const uint64_t *args, ortet_span list) {
    size_t count = 0;
    for (size_t i = 0; i < list.length; i++)
        count += !list.data[i];
    return write_sizes(self, args, count, list.length);
}

static int64_t write_list(struct kernel *self, const uint64_t *args, ortet_span list) {
    const slot *memory = caller_memory(self);
    bool fits = !list.length || guest_write(memory, args[1], list.data, list.length);
    for (uint64_t at = 0, pointer = args[0]; fits && at < list.length; pointer += 4) {
        fits = guest_write_u32(memory, pointer, (uint32_t)(args[1] + at));
        at += strlen(list.data + at) + 1;
    }
    return ortet__wasi_result(self, fits ? 0 : EFAULT);
}

/* A resident guest gets its arguments with each request, so here it has none. */
static ortet_span arguments_of(const struct kernel *self) {
    return self->job.caller->words ? self->job.caller->words->args : ortet_text("");
}

static int64_t args_sizes_get(void *owner, const uint64_t *args) {
    return measure_list(owner, args, arguments_of(owner));
}

static int64_t args_get(void *owner, const uint64_t *args) {
    return write_list(owner, args, arguments_of(owner));
}

static int64_t sched_yield_import(void *owner, const uint64_t *args) {
    (void)args;
    ortet__yield(owner);
    return 0;
}

static size_t environment_size(const ortet_value *env) {
    size_t bytes = 0;
    for (size_t i = 0; env && i < value_item_count(env); i++)
        bytes += env->as.items[i].length + 1;
    return bytes;
}

static int64_t environ_sizes_get(void *owner, const uint64_t *args) {
    struct kernel *self = owner;
    if (self->job.caller->words)
        return measure_list(self, args, self->job.caller->words->env);
    return write_sizes(self, args, self->env ? self->env->length : 0, environment_size(self->env));
}

static int64_t environ_get(void *owner, const uint64_t *args) {
    struct kernel *self = owner;
    if (self->job.caller->words)
        return write_list(self, args, self->job.caller->words->env);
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
    struct kernel *self = owner;
    if (args[0] >= CLOCK_KINDS)
        return ortet__wasi_result(self, EINVAL);
    return ortet__wasi_result(self, guest_write_u64(caller_memory(self), args[1], 1) ? 0 : EFAULT);
}

/* In a plain module's call, and in older journals, the clocks of CPU time read as the monotonic
 * one. */
static int64_t clock_time_get(void *owner, const uint64_t *args) {
    struct kernel *self = owner;
    if (args[0] >= CLOCK_KINDS || !guest_range(caller_memory(self), args[2], 8))
        return ortet__wasi_result(self, args[0] >= CLOCK_KINDS ? EINVAL : EFAULT);
    ortet_usage usage;
    if (args[0] >= 2 && self->job.turn.began && ortet__usage_of(&usage, self, self->job.caller)) {
        (void)guest_write_u64(caller_memory(self), args[2], usage.cpu);
        return 0;
    }
    uint64_t time = 0;
    gate_outcome outcome = ortet__read_clock(&time, self, args[0] == 0);
    if (outcome)
        return ortet__gate_result(self, outcome, JOB_WAITING);
    (void)guest_write_u64(caller_memory(self), args[2], time);
    return 0;
}

/* A repeat forms its crowd at the same call, so it declines the same ones. */
static int64_t quick_clock(void *owner, const uint64_t *args) {
    const struct kernel *self = owner;
    return self->job.others.has_formed ? ORTET_CLOCK_DECLINED : clock_time_get(owner, args);
}

static int64_t random_get(void *owner, const uint64_t *args) {
    struct kernel *self = owner;
    char *to = guest_range(caller_memory(self), args[0], args[1]);
    if (!to)
        return ortet__wasi_result(self, EFAULT);
    wait_state *waits = &self->job.caller->waits;
    size_t length = args[1];
    for (; waits->progress < length; waits->progress += RANDOM_PIECE) {
        /* Hundreds of megabytes take seconds, so the clock gets its turn between pieces. */
        if (waits->progress && *self->attention)
            return IMPORT_BLOCKED;
        gate_outcome outcome = ortet__gate_random(self->gate, to + waits->progress,
                                                  min_u64(RANDOM_PIECE, length - waits->progress));
        if (outcome)
            return ortet__gate_result(self, outcome, JOB_WAITING);
    }
    waits->progress = 0;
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

static bool is_to_descriptor(const subscription *each) {
    return each->kind == ON_READ || each->kind == ON_WRITE;
}

/* NULL unless the subscription is to a pipe or a socket. */
static const open_file *channel_behind(const struct kernel *self, const subscription *each) {
    const open_file *file = is_to_descriptor(each) ? caller_file(self, each->subject) : NULL;
    return file && (file->device == DEVICE_PIPE || file->device == DEVICE_SOCKET) ? file : NULL;
}

typedef struct readiness {
    bool is_ready, has_hung_up;
    uint32_t bytes; /* that can be moved without a wait; 0 if that is not known */
} readiness;

static readiness pipe_readiness(const pipe_state *shared, bool reads) {
    if (reads)
        return (readiness){pipe_is_readable(shared), !shared->writers && !shared->length,
                           shared->length};
    return (readiness){pipe_is_writable(shared), !shared->readers, PIPE_CAPACITY - shared->length};
}

static readiness socket_readiness(const world *state, uint64_t index, bool reads) {
    unsigned events = ortet__socket_events(state, index);
    const socket_state *socket = socket_at(state, index);
    uint32_t room = socket->type == ORTET_SOCK_STREAM ? PIPE_ATOM : 0;
    return (readiness){events & ((reads ? SOCKET_IN : SOCKET_OUT) | SOCKET_FAILED | SOCKET_HUNG_UP),
                       events & SOCKET_HUNG_UP, reads ? ortet__socket_unread(socket) : room};
}

/* Files and the run's streams are always ready. */
static readiness readiness_of(const struct kernel *self, const subscription *each) {
    const open_file *file = channel_behind(self, each);
    if (!file)
        return (readiness){.is_ready = each->kind != ON_ANSWER || self->job.caller->waits.answered};
    return file->device == DEVICE_PIPE
               ? pipe_readiness(&self->state.pipes[file->offset], each->kind == ON_READ)
               : socket_readiness(&self->state, file->offset, each->kind == ON_READ);
}

/* Turns timeouts into lengths of time, and finds the shortest. */
static gate_outcome measure(uint64_t *shortest, struct kernel *self, subscription *all,
                            size_t count) {
    *shortest = NEVER;
    for (subscription *each = all; each < all + count; each++) {
        uint64_t *start = &self->job.caller->waits.began[each->subject == 0];
        if (each->kind != ON_CLOCK)
            each->timeout = readiness_of(self, each).is_ready ? 0 : NEVER;
        else if (each->is_absolute && !*start && ortet__read_clock(start, self, each->subject == 0))
            return GATE_FAILED;
        else if (each->is_absolute)
            each->timeout = time_until(each->timeout, *start);
        *shortest = min_u64(*shortest, each->timeout);
    }
    return GATE_DONE;
}

static void write_event(struct kernel *self, char *record, const subscription *fired) {
    bool is_bad = is_to_descriptor(fired) && !caller_file(self, fired->subject);
    readiness found = readiness_of(self, fired);
    memset(record, 0, EVENT_SIZE);
    put_field(record, 0, fired->user_data, 8);
    put_field(record, 8, (uint64_t)ortet__wasi_result(self, is_bad ? EBADF : 0), 2);
    put_field(record, 10, fired->kind, 1);
    put_field(record, 16, found.bytes, 8);
    put_field(record, 24, found.has_hung_up ? EVENT_HANGUP : 0, 2);
}

/* These two return 0 once `length` has passed, and else what the handler is to. */
static int64_t sleep_alone(struct kernel *self, uint64_t length) {
    bool is_cut = is_interrupted(self, self->job.caller);
    gate_outcome outcome = is_cut ? GATE_DONE : ortet__gate_sleep(self->gate, length);
    if (outcome)
        return ortet__gate_result(self, outcome, JOB_WAITING);
    tree *own = &self->state.files.own;
    own->now = time_add(own->now, is_cut ? 0 : length);
    return ortet__wasi_result(self, is_cut ? EINTR : 0);
}

static int64_t sleep_in_crowd(struct kernel *self, uint64_t length, bool watches_pipes) {
    runner *me = self->job.caller;
    uint64_t now = 0;
    if (me->waits.timed_out)
        return ortet__read_clock(&now, self, true)
                   ? ortet__gate_result(self, GATE_FAILED, JOB_WAITING)
                   : 0;
    if (is_interrupted(self, me))
        return ortet__wasi_result(self, EINTR);
    if (!me->waits.limit.is_set && (length != NEVER || !watches_pipes))
        ortet__timer_set(self, &me->waits.limit, length);
    me->waits.seen = self->state.pipe_changes;
    return ortet__block(self, watches_pipes ? WAIT_PIPES : WAIT_SIGNAL, 0);
}

static int64_t poll_oneoff(void *owner, const uint64_t *args) {
    struct kernel *self = owner;
    const slot *memory = caller_memory(self);
    size_t count = args[2];
    if (count == 0 || count > MOST_SUBSCRIPTIONS)
        return ortet__wasi_result(self, EINVAL);
    const char *records = guest_range(memory, args[0], count * SUBSCRIPTION_SIZE);
    char *events = guest_range(memory, args[1], count * EVENT_SIZE);
    if (!records || !events || !guest_range(memory, args[3], 4))
        return ortet__wasi_result(self, EFAULT);
    subscription all[MOST_SUBSCRIPTIONS];
    bool watches_pipes = false, takes_answer = false;
    for (size_t i = 0; i < count; i++) {
        all[i] = read_subscription(records + i * SUBSCRIPTION_SIZE);
        if (all[i].kind > ON_ANSWER || (all[i].kind == ON_CLOCK && all[i].subject >= CLOCK_KINDS))
            return ortet__wasi_result(self, EINVAL);
        watches_pipes |= channel_behind(self, &all[i]) != NULL;
        takes_answer |= all[i].kind == ON_ANSWER;
    }
    uint64_t length = 0;
    if (measure(&length, self, all, count))
        return ortet__gate_result(self, GATE_FAILED, JOB_WAITING);
    int64_t result = 0;
    if (length && (watches_pipes || takes_answer || self->job.others.has_formed))
        result = sleep_in_crowd(self, length, watches_pipes || takes_answer);
    else if (length)
        result = sleep_alone(self, length);
    self->job.caller->waits.takes_answer = takes_answer && result == IMPORT_BLOCKED;
    if (result != IMPORT_BLOCKED)
        memset(self->job.caller->waits.began, 0, sizeof self->job.caller->waits.began);
    if (result)
        return result;
    size_t fired = 0;
    for (size_t i = 0; i < count; i++)
        if (all[i].timeout == length)
            write_event(self, events + EVENT_SIZE * fired++, &all[i]);
    (void)guest_write_u32(memory, args[3], (uint32_t)fired);
    return 0;
}

static int64_t proc_exit(void *owner, const uint64_t *args) {
    struct kernel *self = owner;
    if (self->job.others.has_formed || caller_process(self)->executable->is_unix) {
        if (!ortet__crowd_form(self))
            ortet__doom(self->job.caller, (int)(args[0] & 255) << 8);
        return IMPORT_BLOCKED;
    }
    self->job.report.exit_code = (uint32_t)args[0];
    self->job.state = JOB_EXITED;
    return IMPORT_TRAP;
}

static int64_t proc_raise(void *owner, const uint64_t *args) {
    (void)args;
    return ortet__wasi_result(owner, ENOSYS);
}

/* No descriptor is ever a socket. A stock program that was given no folder takes the preopened
 * one's number for unused, as the WASI test suite does. */
static int64_t socket_call(void *owner, const uint64_t *args) {
    const open_file *file = caller_file(owner, args[0]);
    bool is_open = file && !(file->preopened && caller_process(owner)->is_stock);
    return ortet__wasi_result(owner, is_open ? ENOTSOCK : EBADF);
}

const import ortet__process_imports[] = {
    {WASI, "args_get", "ii", true, false, args_get},
    {WASI, "args_sizes_get", "ii", true, false, args_sizes_get},
    {WASI, "environ_get", "ii", true, false, environ_get},
    {WASI, "environ_sizes_get", "ii", true, false, environ_sizes_get},
    {WASI, "clock_res_get", "ii", true, false, clock_res_get},
    {WASI, "clock_time_get", "iIi", true, true, clock_time_get},
    {"ortet", "clock", "iIi", true, false, quick_clock},
    {WASI, "random_get", "ii", true, true, random_get},
    {WASI, "poll_oneoff", "iiii", true, true, poll_oneoff},
    {WASI, "sched_yield", "", true, true, sched_yield_import},
    {WASI, "proc_exit", "i", false, true, proc_exit},
    {WASI, "proc_raise", "i", true, false, proc_raise},
    {WASI, "sock_accept", "iii", true, false, socket_call},
    {WASI, "sock_recv", "iiiiii", true, false, socket_call},
    {WASI, "sock_send", "iiiii", true, false, socket_call},
    {WASI, "sock_shutdown", "ii", true, false, socket_call},
    {0}};
