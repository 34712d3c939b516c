/* The imports that send and receive, and their waits. */
#include "base/clock.h"
#include "kernel/net/net.h"

/* A call that has done part of its work says so, unless it is to wait for the rest. */
static int conclude(uint64_t *done, struct kernel *self, int failure, bool waits) {
    runner *me = self->job.caller;
    *done = me->waits.progress;
    bool goes_on = failure == EAGAIN && waits && !is_interrupted(self, me);
    if (failure == ENOBUFS)
        ortet__refuse_memory(self);
    if (*done && !goes_on && failure != ENOMEM)
        failure = 0;
    if (failure == EAGAIN)
        failure = ortet__await_or_fail(self, waits, WAIT_PIPES, 0);
    if (failure != BLOCKED)
        me->waits.progress = 0;
    return failure;
}

static int send_parts(uint64_t *done, struct kernel *self, const open_file *file, sending *what,
                      uint64_t flags) {
    runner *me = self->job.caller;
    uint64_t sent = 0;
    /* A stored process may claim any progress. */
    what->skipped = me->waits.progress =
        min_u64(me->waits.progress, total_length(what->parts, what->count));
    what->entries.length = what->skipped ? 0 : what->entries.length;
    what->room = ortet__socket_room(self);
    int failure = ortet__socket_send(&sent, &self->state, (uint32_t)file->offset, what);
    me->waits.progress += sent;
    if (!failure && me->waits.progress < total_length(what->parts, what->count))
        failure = EAGAIN;
    if (failure == EPIPE && !me->waits.progress && !(flags & ORTET_MSG_NOSIGNAL) &&
        heeds_signals(self, me)) {
        if (ortet__crowd_form(self))
            return BLOCKED;
        ortet__signal_post(me, SIGNAL_PIPE);
    }
    return conclude(done, self, failure, may_wait(file, flags));
}

static int receive_parts(uint64_t *done, struct kernel *self, const open_file *file,
                         receiving *into, uint64_t flags) {
    wait_state *waits = &self->job.caller->waits;
    const socket_state *me = socket_at(&self->state, file->offset);
    uint64_t taken = 0;
    into->skipped = waits->progress =
        min_u64(waits->progress, total_length(into->parts, into->count));
    into->peeks = flags & ORTET_MSG_PEEK;
    int failure = ortet__socket_receive(&taken, &self->state, (uint32_t)file->offset, into);
    waits->progress += taken;
    if (!failure && (flags & ORTET_MSG_WAITALL) && me->type == ORTET_SOCK_STREAM && !into->peeks &&
        !into->entry_count && !me->input_ended && taken &&
        waits->progress < total_length(into->parts, into->count))
        failure = EAGAIN;
    return conclude(done, self, failure, may_wait(file, flags));
}

/* Gives the caller descriptors for what was passed, while `message` has room. The rest is lost. */
static int take_entries(ortet_message *message, struct kernel *self, const receiving *from,
                        bool closes) {
    process *me = caller_process(self);
    uint32_t room = message->descriptor_count;
    int failure = 0;
    message->descriptor_count = 0;
    for (uint32_t i = 0; i < from->entry_count && !failure; i++) {
        uint32_t fd = ortet__descriptor_vacant(me, 0);
        if (i >= room || fd == MAX_DESCRIPTORS) {
            message->flags |= ORTET_MSG_CTRUNC;
        } else if (!(failure = ortet__descriptor_set(&self->state, me, fd, from->entries[i]))) {
            set_closes_on_exec(me, fd, closes);
            (void)guest_write_u32(caller_memory(self), message->descriptors + (uint64_t)4 * i, fd);
            message->descriptor_count++;
        }
        failure = failure ? failure : ortet__file_drop(&self->state, from->entries[i]);
    }
    return failure;
}

int ortet__socket_read(uint64_t *done, struct kernel *self, const open_file *file,
                       const ortet_span *parts, size_t count) {
    receiving into = {.parts = parts, .count = count};
    int failure = total_length(parts, count) ? receive_parts(done, self, file, &into, 0) : 0;
    return failure ? failure : take_entries(&(ortet_message){0}, self, &into, false);
}

int ortet__socket_write(uint64_t *done, struct kernel *self, const open_file *file,
                        const ortet_span *parts, size_t count) {
    return send_parts(done, self, file, &(sending){.parts = parts, .count = count}, 0);
}

/* `args` are a descriptor, a message and flags. */
static int read_message(ortet_message *out, const struct kernel *self, const uint64_t *args) {
    const slot *memory = caller_memory(self);
    if (!guest_read(memory, args[1], out, sizeof *out) ||
        !guest_range(memory, out->data, out->data_size) ||
        !guest_range(memory, out->address, out->address_size) ||
        !guest_range(memory, out->descriptors, (uint64_t)4 * out->descriptor_count))
        return EFAULT;
    if (out->data_size > INT32_MAX)
        return EINVAL;
    return args[2] & ORTET_MSG_OOB ? EOPNOTSUPP : 0;
}

static int find_entries(uint32_t *out, const struct kernel *self, const ortet_message *message) {
    for (uint32_t i = 0; i < message->descriptor_count; i++) {
        uint32_t fd = 0;
        (void)guest_read(caller_memory(self), message->descriptors + (uint64_t)4 * i, &fd,
                         sizeof fd);
        if (!caller_file(self, fd))
            return EBADF;
        out[i] = caller_process(self)->descriptors[fd];
    }
    return 0;
}

static int send_call(struct kernel *self, const uint64_t *args) {
    ortet_message message;
    uint32_t entries[ORTET_PASSED_MAX];
    int failure = read_message(&message, self, args);
    if (failure)
        return failure;
    const socket_state *me = caller_socket(self, args[0]);
    if (message.descriptor_count > (me->family == ORTET_AF_UNIX ? ORTET_PASSED_MAX : 0))
        return EINVAL;
    ortet_span data = caller_span(self, (uint64_t[]){message.data, message.data_size});
    ortet_span address = caller_span(self, (uint64_t[]){message.address, message.address_size});
    endpoint to;
    sending what = {.parts = &data,
                    .count = 1,
                    .entries = {(char *)entries, message.descriptor_count * sizeof *entries},
                    .to = message.address_size && me->type == ORTET_SOCK_DGRAM ? &to : NULL};
    failure = find_entries(entries, self, &message);
    if (!failure && what.to)
        failure = ortet__read_destination(&to, &what.file, self, me, address);
    uint64_t done = 0;
    if (!failure)
        failure = send_parts(&done, self, caller_file(self, args[0]), &what, args[2]);
    return failure ? failure : give(self, (int64_t)done);
}

static int receive_call(struct kernel *self, const uint64_t *args) {
    ortet_message message;
    int failure = read_message(&message, self, args);
    if (failure)
        return failure;
    ortet_span data = caller_span(self, (uint64_t[]){message.data, message.data_size});
    ortet_span address = caller_span(self, (uint64_t[]){message.address, message.address_size});
    receiving into = {.parts = &data, .count = 1};
    uint64_t done = 0;
    failure = receive_parts(&done, self, caller_file(self, args[0]), &into, args[2]);
    if (failure)
        return failure;
    const socket_state *me = caller_socket(self, args[0]);
    if (me->family == ORTET_AF_UNIX && me->type == ORTET_SOCK_STREAM)
        into.sender = me->remote;
    message.address_size =
        into.sender.length ? ortet__write_address(address, me->family, &into.sender) : 0;
    message.flags = into.length > done ? ORTET_MSG_TRUNC : 0;
    if (args[2] & message.flags)
        done = into.length;
    failure = take_entries(&message, self, &into, args[2] & ORTET_MSG_CLOEXEC);
    (void)guest_write(caller_memory(self), args[1], &message, sizeof message);
    return failure ? failure : give(self, (int64_t)done);
}

const import ortet__transfer_imports[] = {
    {"ortet", "socket_send", "iii", true, true, SIGNED | ON_SOCKET | ON_PATH, send_call},
    {"ortet", "socket_receive", "iii", true, true, SIGNED | ON_SOCKET, receive_call},
    {0}};
