/* The imports that make, name and connect sockets. */
#include "base/clock.h"
#include "kernel/net/net.h"
#include "vfs/contents.h"

enum { OPEN_FLAGS = ORTET_OPEN_NONBLOCK | ORTET_OPEN_CLOEXEC };

int ortet__caller_socket(uint32_t *out, const struct kernel *self, uint64_t fd) {
    const open_file *file = caller_file(self, fd);
    if (!file || file->device != DEVICE_SOCKET)
        return file ? ENOTSOCK : EBADF;
    *out = (uint32_t)file->offset;
    return 0;
}

uint64_t ortet__socket_room(const struct kernel *self) {
    return time_until(self->limits->memory, ortet__kernel_memory_size(self, true));
}

int64_t ortet__socket_result(struct kernel *self, int failure, bool may_wait) {
    runner *me = self->job.caller;
    if (failure == ENOBUFS)
        ortet__refuse_memory(self);
    if (failure == EAGAIN && !may_wait)
        ortet__yield(self);
    if (failure != EAGAIN || !may_wait)
        return ortet__wasi_result(self, failure);
    if (is_interrupted(self, me))
        return ortet__wasi_result(self, EINTR);
    me->waits.seen = self->state.pipe_changes;
    return ortet__block(self, WAIT_PIPES, 0);
}

bool ortet__awaits_listener(struct kernel *self) {
    enum { NAP = 5 * MILLISECOND, MOST_NAPS = 400 }; /* in a whole job */
    crowd *all = &self->job.others;
    runner *me = self->job.caller;
    bool is_busy = false;
    for (const runner *each = all->first; each && !me->stay.is_background; each = each->next)
        is_busy |= each->stay.is_background && ortet__is_ready(self, each);
    me->waits.timed_out = false;
    me->waits.limit = (countdown){0};
    if (!is_busy || all->listener_waits == MOST_NAPS || is_interrupted(self, me))
        return false;
    all->listener_waits++;
    ortet__timer_set(self, &me->waits.limit, NAP);
    return ortet__block(self, WAIT_SIGNAL, 0) == IMPORT_BLOCKED;
}

static int64_t finish(struct kernel *self, int failure, int64_t value) {
    return signed_result(ortet__socket_result(self, failure, false), value);
}

/* The lowest closed descriptor from `lowest` up. */
static int find_vacant(uint32_t *fd, const struct kernel *self, uint32_t lowest) {
    *fd = ortet__descriptor_vacant(caller_process(self), lowest);
    return *fd == MAX_DESCRIPTORS ? EMFILE : 0;
}

static int open_as(struct kernel *self, uint32_t fd, uint32_t index, uint64_t flags) {
    open_file file = {.device = DEVICE_SOCKET,
                      .readable = true,
                      .writable = true,
                      .nonblocking = flags & ORTET_OPEN_NONBLOCK,
                      .offset = index};
    int failure = ortet__descriptor_open(&self->state, caller_process(self), fd, &file);
    if (!failure)
        set_closes_on_exec(caller_process(self), fd, flags & ORTET_OPEN_CLOEXEC);
    return failure;
}

int ortet__socket_open(uint32_t *fd, uint32_t *index, struct kernel *self, const uint64_t *args) {
    enum { TCP = 6, UDP = 17 };
    uint32_t family = (uint32_t)args[0], type = (uint32_t)args[1] & ~(uint32_t)OPEN_FLAGS;
    uint32_t protocol = type == ORTET_SOCK_STREAM ? TCP : UDP;
    int failure = ortet__check_socket_kind(family, type);
    if (!failure && args[2] && args[2] != (family == ORTET_AF_UNIX ? family : protocol))
        failure = EPROTONOSUPPORT;
    if (!failure)
        failure = find_vacant(fd, self, 0);
    if (!failure)
        failure = ortet__socket_new(index, &self->state, (int)family, (int)type,
                                    ortet__socket_room(self));
    return failure ? failure : open_as(self, *fd, *index, args[1]);
}

static int64_t make_socket(void *owner, const uint64_t *args) {
    uint32_t fd = 0, index = 0;
    int failure = ortet__socket_open(&fd, &index, owner, args);
    return finish(owner, failure, fd);
}

static int64_t make_pair(void *owner, const uint64_t *args) {
    struct kernel *self = owner;
    uint32_t ends[2] = {0}, indices[2] = {0};
    if (!guest_range(caller_memory(self), args[3], sizeof ends))
        return finish(self, EFAULT, 0);
    int failure = args[0] == ORTET_AF_UNIX ? ortet__socket_open(&ends[0], &indices[0], self, args)
                                           : EOPNOTSUPP;
    if (failure)
        return finish(self, failure, 0);
    failure = ortet__socket_open(&ends[1], &indices[1], self, args);
    if (failure) {
        int closing = ortet__descriptor_close(&self->state, caller_process(self), ends[0]);
        return finish(self, closing ? closing : failure, 0);
    }
    ortet__socket_join(&self->state, indices[0], indices[1]);
    (void)guest_write(caller_memory(self), args[3], ends, sizeof ends);
    return 0;
}

/* The socket's open file holds the new file, by which others find it. */
static int make_file(struct kernel *self, uint64_t fd, const endpoint *name) {
    location found;
    int failure = ortet__resolve(&found, self, (uint32_t)ORTET_CWD,
                                 (ortet_span){name->bytes, name->length}, false);
    if (!failure)
        failure = ortet__make_device(self, &found, DEVICE_SOCKET, 0777);
    if (!failure)
        failure = ortet__vfs_hold(&self->state.files, found.at.node);
    if (!failure)
        caller_file(self, fd)->node = found.at.node;
    return failure == EEXIST ? EADDRINUSE : failure;
}

static int bind_socket(struct kernel *self, const uint64_t *args) {
    uint32_t index = 0;
    int failure = ortet__caller_socket(&index, self, args[0]);
    if (failure)
        return failure;
    const socket_state *me = socket_at(&self->state, index);
    endpoint name;
    failure = ortet__read_address(&name, self, me->family, args + 1);
    if (!failure && is_path(me->family, &name))
        failure = me->local.length || caller_file(self, args[0])->node.number
                      ? EINVAL
                      : make_file(self, args[0], &name);
    return failure ? failure : ortet__socket_bind(&self->state, index, &name);
}

static int64_t bind_call(void *owner, const uint64_t *args) {
    return finish(owner, bind_socket(owner, args), 0);
}

static int64_t listen_call(void *owner, const uint64_t *args) {
    struct kernel *self = owner;
    uint32_t index = 0;
    int failure = ortet__caller_socket(&index, self, args[0]);
    return finish(self, failure ? failure : ortet__socket_listen(&self->state, index), 0);
}

/* EAGAIN if the caller has blocked. */
static int connect_socket(struct kernel *self, const uint64_t *args) {
    uint32_t index = 0;
    uint64_t file = 0;
    endpoint to;
    int failure = ortet__caller_socket(&index, self, args[0]);
    if (!failure)
        failure = ortet__read_destination(&to, &file, self, index, args + 1);
    if (failure)
        return failure == ENOENT && ortet__awaits_listener(self) ? EAGAIN : failure;
    if (socket_at(&self->state, index)->error == WAS_REFUSED)
        return ortet__socket_take_error(socket_at(&self->state, index));
    failure = ortet__socket_connect(&self->state, index, &to, file, ortet__socket_room(self));
    if (failure == ECONNREFUSED && ortet__awaits_listener(self))
        return EAGAIN;
    /* Whoever tries until a server is up must let it start. */
    if (failure == ECONNREFUSED && self->job.others.has_formed)
        ortet__yield(self);
    socket_state *me = socket_at(&self->state, index);
    if (!is_tcp(me) || !caller_file(self, args[0])->nonblocking ||
        (failure && failure != ECONNREFUSED))
        return failure;
    me->error = failure ? WAS_REFUSED : NO_ERROR;
    return EINPROGRESS;
}

static int64_t connect_call(void *owner, const uint64_t *args) {
    int failure = connect_socket(owner, args);
    return failure == EAGAIN ? IMPORT_BLOCKED : finish(owner, failure, 0);
}

static int64_t accept_call(void *owner, const uint64_t *args) {
    struct kernel *self = owner;
    uint32_t index = 0, accepted = 0, fd = 0;
    int failure = ortet__caller_socket(&index, self, args[0]);
    if (failure)
        return finish(self, failure, 0);
    bool may_wait = !caller_file(self, args[0])->nonblocking && !(args[1] & ORTET_MSG_DONTWAIT);
    failure = find_vacant(&fd, self, 0);
    if (!failure)
        failure = ortet__socket_accept(&accepted, &self->state, index);
    if (!failure)
        failure = open_as(self, fd, accepted, args[1]);
    return signed_result(ortet__socket_result(self, failure, may_wait), fd);
}

static int64_t shutdown_call(void *owner, const uint64_t *args) {
    enum { INPUT, OUTPUT, BOTH };
    struct kernel *self = owner;
    uint32_t index = 0;
    int failure = ortet__caller_socket(&index, self, args[0]);
    if (!failure && args[1] > BOTH)
        failure = EINVAL;
    if (!failure)
        failure = ortet__socket_shutdown(&self->state, index, args[1] != OUTPUT, args[1] != INPUT);
    return finish(self, failure, 0);
}

static int64_t name_call(void *owner, const uint64_t *args) {
    struct kernel *self = owner;
    uint32_t index = 0;
    ortet_span to = {guest_range(caller_memory(self), args[2], args[3]), args[3]};
    int failure = ortet__caller_socket(&index, self, args[0]);
    if (failure || !to.data)
        return finish(self, failure ? failure : EFAULT, 0);
    const socket_state *me = socket_at(&self->state, index);
    if (args[1] && me->stage != SOCKET_CONNECTED)
        return finish(self, ENOTCONN, 0);
    return ortet__write_address(to, me->family, args[1] ? &me->remote : &me->local);
}

static int64_t get_option(void *owner, const uint64_t *args) {
    enum { OF_SOCKET = 1, ASK_ERROR = 4 };
    struct kernel *self = owner;
    uint32_t index = 0, value = 0;
    int failure = ortet__caller_socket(&index, self, args[0]);
    if (failure)
        return finish(self, failure, 0);
    socket_state *me = socket_at(&self->state, index);
    if (args[1] == OF_SOCKET && args[2] == ASK_ERROR)
        return ortet__wasi_result(self, ortet__socket_take_error(me));
    failure = ortet__socket_option(&value, me, (uint32_t)args[1], (uint32_t)args[2]);
    return finish(self, failure, value);
}

static int64_t set_option(void *owner, const uint64_t *args) {
    struct kernel *self = owner;
    uint32_t index = 0;
    int failure = ortet__caller_socket(&index, self, args[0]);
    if (!failure)
        failure = ortet__socket_set_option(socket_at(&self->state, index), (uint32_t)args[1],
                                           (uint32_t)args[2], (int32_t)args[3]);
    self->state.pipe_changes++;
    return finish(self, failure, 0);
}

FILE_CALL(bind_call, true)
FILE_CALL(connect_call, true)

const import ortet__socket_imports[] = {
    {"ortet", "socket", "iii", true, true, make_socket},
    {"ortet", "socket_pair", "iiii", true, true, make_pair},
    {"ortet", "socket_bind", "iii", true, true, bind_call_import},
    {"ortet", "socket_listen", "i", true, true, listen_call},
    {"ortet", "socket_connect", "iii", true, true, connect_call_import},
    {"ortet", "socket_accept", "ii", true, true, accept_call},
    {"ortet", "socket_shutdown", "ii", true, true, shutdown_call},
    {"ortet", "socket_name", "iiii", true, true, name_call},
    {"ortet", "socket_option", "iii", true, true, get_option},
    {"ortet", "socket_set_option", "iiii", true, true, set_option},
    {0}};
