/* WASI: environment, clocks, randomness, waiting and exit. */
#include "base/clock.h"
#include "base/value.h"
#include "kernel/machine/machine.h"
#include "kernel/net/net.h"
#include "quick_abi.h"
#include "thread_abi.h"

enum { CLOCK_KINDS = 4, MOST_SUBSCRIPTIONS = 1024, SUBSCRIPTION_SIZE = 48, EVENT_SIZE = 32 };
enum { ON_CLOCK, ON_READ, ON_WRITE, ON_ANSWER = ORTET_POLL_ANSWER, EVENT_HANGUP = 1 };

static size_t count_strings(ortet_span list) {
    size_t count = 0;
    for (size_t i = 0; i < list.length; i++)
        count += !list.data[i];
    return count;
}

static int measure_list(struct kernel *self, const uint64_t *args, ortet_span list) {
    if (!guest_range(caller_memory(self), args[1], 4) ||
        copy_out_u32(self, args[0], count_strings(list)))
        return EFAULT;
    return copy_out_u32(self, args[1], list.length);
}

static int write_list(struct kernel *self, const uint64_t *args, ortet_span list) {
    char *pointers = guest_range(caller_memory(self), args[0], 4 * count_strings(list));
    if (!pointers || copy_out(self, args[1], list.data, list.length))
        return EFAULT;
    for (size_t at = 0, i = 0; at < list.length; at += strlen(list.data + at) + 1)
        put_field(pointers, 4 * i++, args[1] + at, 4);
    return 0;
}

/* A resident guest gets its arguments with each request, so here it has none. */
static ortet_span arguments_of(const struct kernel *self) {
    return self->job.caller->words ? self->job.caller->words->args : ortet_text("");
}

static int args_sizes_get(struct kernel *self, const uint64_t *args) {
    return measure_list(self, args, arguments_of(self));
}

static int args_get(struct kernel *self, const uint64_t *args) {
    return write_list(self, args, arguments_of(self));
}

static int sched_yield_import(struct kernel *self, const uint64_t *args) {
    (void)args;
    ortet__yield(self);
    return 0;
}

void ortet__add_environment(buffer *out, const struct kernel *self, const runner *who) {
    if (who->words)
        buffer_add_span(out, who->words->env);
    for (size_t i = 0; !who->words && self->setup.env && i < value_item_count(self->setup.env);
         i++) {
        buffer_add_span(out, value_span(&self->setup.env->as.items[i]));
        buffer_add_u8(out, i % 2 ? 0 : '=');
    }
}

static int with_environment(struct kernel *self, const uint64_t *args,
                            int (*use)(struct kernel *, const uint64_t *, ortet_span)) {
    buffer list = {0};
    ortet__add_environment(&list, self, self->job.caller);
    int failure = list.failed ? ENOMEM : use(self, args, buffer_span(&list));
    ortet__buffer_free(&list);
    return failure;
}

static int environ_sizes_get(struct kernel *self, const uint64_t *args) {
    return with_environment(self, args, measure_list);
}

static int environ_get(struct kernel *self, const uint64_t *args) {
    return with_environment(self, args, write_list);
}

static int clock_res_get(struct kernel *self, const uint64_t *args) {
    return args[0] < CLOCK_KINDS ? copy_out(self, args[1], &(uint64_t){1}, 8) : EINVAL;
}

/* In a plain module's call, and in older journals, the clocks of CPU time read as the monotonic
 * one. */
static int clock_time_get(struct kernel *self, const uint64_t *args) {
    if (args[0] >= CLOCK_KINDS || !guest_range(caller_memory(self), args[2], 8))
        return args[0] >= CLOCK_KINDS ? EINVAL : EFAULT;
    ortet_usage usage;
    if (args[0] >= 2 && self->job.turn.began && ortet__usage_of(&usage, self, self->job.caller))
        return copy_out(self, args[2], &usage.cpu, 8);
    uint64_t time = 0;
    int failure = ortet__read_clock(&time, self, args[0] == 0);
    return failure ? failure : copy_out(self, args[2], &time, 8);
}

/* A repeat forms its crowd at the same call, so it declines the same ones. */
static int quick_clock(struct kernel *self, const uint64_t *args) {
    return self->job.others.has_formed ? give(self, ORTET_CLOCK_DECLINED)
                                       : clock_time_get(self, args);
}

static int random_get(struct kernel *self, const uint64_t *args) {
    char *to = guest_range(caller_memory(self), args[0], args[1]);
    if (!to)
        return EFAULT;
    wait_state *waits = &self->job.caller->waits;
    size_t length = args[1];
    for (; waits->progress < length; waits->progress += RANDOM_PIECE) {
        /* Hundreds of megabytes take seconds, so the clock gets its turn between pieces. */
        if (waits->progress && *self->setup.attention)
            return BLOCKED;
        gate_outcome outcome = ortet__gate_random(self->gate, to + waits->progress,
                                                  min_u64(RANDOM_PIECE, length - waits->progress));
        if (outcome)
            return ortet__gate_result(self, outcome);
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
static int measure(uint64_t *shortest, struct kernel *self, subscription *all, size_t count) {
    *shortest = NEVER;
    for (subscription *each = all; each < all + count; each++) {
        uint64_t *start = &self->job.caller->waits.began[each->subject == 0];
        if (each->kind != ON_CLOCK)
            each->timeout = readiness_of(self, each).is_ready ? 0 : NEVER;
        else if (each->is_absolute && !*start && ortet__read_clock(start, self, each->subject == 0))
            return EIO;
        else if (each->is_absolute)
            each->timeout = time_until(each->timeout, *start);
        *shortest = min_u64(*shortest, each->timeout);
    }
    return 0;
}

static void write_event(struct kernel *self, char *record, const subscription *fired) {
    bool is_bad = is_to_descriptor(fired) && !caller_file(self, fired->subject);
    readiness found = readiness_of(self, fired);
    memset(record, 0, EVENT_SIZE);
    put_field(record, 0, fired->user_data, 8);
    put_field(record, 8, (uint64_t)ortet__wasi_errno(is_bad ? EBADF : 0), 2);
    put_field(record, 10, fired->kind, 1);
    put_field(record, 16, found.bytes, 8);
    put_field(record, 24, found.has_hung_up ? EVENT_HANGUP : 0, 2);
}

/* These two return 0 once `length` has passed. */
static int sleep_alone(struct kernel *self, uint64_t length) {
    if (is_interrupted(self, self->job.caller))
        return EINTR;
    int failure = ortet__gate_result(self, ortet__gate_sleep(self->gate, length));
    tree *own = &self->state.files.own;
    own->now = time_add(own->now, failure ? 0 : length);
    return failure;
}

static int sleep_in_crowd(struct kernel *self, uint64_t length, bool watches_pipes) {
    runner *me = self->job.caller;
    if (me->waits.timed_out)
        return ortet__read_clock(&(uint64_t){0}, self, true);
    if (is_interrupted(self, me))
        return EINTR;
    if (!me->waits.limit.is_set && (length != NEVER || !watches_pipes))
        ortet__timer_set(self, &me->waits.limit, length);
    return ortet__block(self, watches_pipes ? WAIT_PIPES : WAIT_SIGNAL, 0);
}

static int poll_oneoff(struct kernel *self, const uint64_t *args) {
    const slot *memory = caller_memory(self);
    size_t count = args[2];
    if (count == 0 || count > MOST_SUBSCRIPTIONS)
        return EINVAL;
    const char *records = guest_range(memory, args[0], count * SUBSCRIPTION_SIZE);
    char *events = guest_range(memory, args[1], count * EVENT_SIZE);
    if (!records || !events || !guest_range(memory, args[3], 4))
        return EFAULT;
    subscription all[MOST_SUBSCRIPTIONS];
    bool watches_pipes = false, takes_answer = false;
    for (size_t i = 0; i < count; i++) {
        all[i] = read_subscription(records + i * SUBSCRIPTION_SIZE);
        if (all[i].kind > ON_ANSWER || (all[i].kind == ON_CLOCK && all[i].subject >= CLOCK_KINDS))
            return EINVAL;
        watches_pipes |= channel_behind(self, &all[i]) != NULL;
        takes_answer |= all[i].kind == ON_ANSWER;
    }
    uint64_t length = 0;
    int failure = measure(&length, self, all, count);
    if (!failure && length && (watches_pipes || takes_answer || self->job.others.has_formed))
        failure = sleep_in_crowd(self, length, watches_pipes || takes_answer);
    else if (!failure && length)
        failure = sleep_alone(self, length);
    self->job.caller->waits.takes_answer = takes_answer && failure == BLOCKED;
    if (failure != BLOCKED)
        memset(self->job.caller->waits.began, 0, sizeof self->job.caller->waits.began);
    if (failure)
        return failure;
    size_t fired = 0;
    for (size_t i = 0; i < count; i++)
        if (all[i].timeout == length)
            write_event(self, events + EVENT_SIZE * fired++, &all[i]);
    return copy_out_u32(self, args[3], fired);
}

static int proc_exit(struct kernel *self, const uint64_t *args) {
    if (self->job.others.has_formed || caller_process(self)->executable->is_unix) {
        if (!ortet__crowd_form(self))
            ortet__doom(self->job.caller, (int)(args[0] & 255) << 8);
        return BLOCKED;
    }
    self->job.report.exit_code = (uint32_t)args[0];
    self->job.state = JOB_EXITED;
    return ABORTED;
}

static int proc_raise(struct kernel *self, const uint64_t *args) {
    (void)self, (void)args;
    return ENOSYS;
}

/* No descriptor is ever a socket. A stock program that was given no folder takes the preopened
 * one's number for unused, as the WASI test suite does. */
static int socket_call(struct kernel *self, const uint64_t *args) {
    return caller_file(self, args[0])->preopened && caller_process(self)->is_stock ? EBADF
                                                                                   : ENOTSOCK;
}

const import ortet__process_imports[] = {
    {WASI, "args_get", "ii", true, false, 0, args_get},
    {WASI, "args_sizes_get", "ii", true, false, 0, args_sizes_get},
    {WASI, "environ_get", "ii", true, false, 0, environ_get},
    {WASI, "environ_sizes_get", "ii", true, false, 0, environ_sizes_get},
    {WASI, "clock_res_get", "ii", true, false, 0, clock_res_get},
    {WASI, "clock_time_get", "iIi", true, true, 0, clock_time_get},
    {"ortet", "clock", "iIi", true, false, 0, quick_clock},
    {WASI, "random_get", "ii", true, true, 0, random_get},
    {WASI, "poll_oneoff", "iiii", true, true, 0, poll_oneoff},
    {WASI, "sched_yield", "", true, true, 0, sched_yield_import},
    {WASI, "proc_exit", "i", false, true, 0, proc_exit},
    {WASI, "proc_raise", "i", true, false, 0, proc_raise},
    {WASI, "sock_accept", "iii", true, false, ON_DESCRIPTOR, socket_call},
    {WASI, "sock_recv", "iiiiii", true, false, ON_DESCRIPTOR, socket_call},
    {WASI, "sock_send", "iiiii", true, false, ON_DESCRIPTOR, socket_call},
    {WASI, "sock_shutdown", "ii", true, false, ON_DESCRIPTOR, socket_call},
    {0}};
