/* The imports that make, name and connect sockets. */
#include "base/clock.h"
#include "kernel/net/net.h"
#include "vfs/contents.h"

enum { OPEN_FLAGS = ORTET_OPEN_NONBLOCK | ORTET_OPEN_CLOEXEC };

uint64_t ortet__socket_room(const struct kernel *self) {
    return time_until(self->limits->memory, ortet__kernel_memory_size(self, true));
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
    return ortet__block(self, WAIT_SIGNAL, 0) == BLOCKED;
}

static int open_as(struct kernel *self, uint32_t fd, uint32_t index, uint64_t flags) {
    open_file file = {.device = DEVICE_SOCKET,
                      .readable = true,
                      .writable = true,
                      .nonblocking = flags & ORTET_OPEN_NONBLOCK,
                      .offset = index};
    return ortet__descriptor_open(&self->state, caller_process(self), fd, &file,
                                  flags & ORTET_OPEN_CLOEXEC);
}

int ortet__socket_open(uint32_t *fd, struct kernel *self, const uint64_t *args) {
    enum { TCP = 6, UDP = 17 };
    uint32_t family = (uint32_t)args[0], type = (uint32_t)args[1] & ~(uint32_t)OPEN_FLAGS;
    uint32_t protocol = type == ORTET_SOCK_STREAM ? TCP : UDP, index = 0;
    int failure = ortet__check_socket_kind(family, type);
    if (!failure && args[2] && args[2] != (family == ORTET_AF_UNIX ? family : protocol))
        failure = EPROTONOSUPPORT;
    *fd = ortet__descriptor_vacant(caller_process(self), 0);
    if (failure || *fd == MAX_DESCRIPTORS)
        return failure ? failure : EMFILE;
    failure =
        ortet__socket_new(&index, &self->state, (int)family, (int)type, ortet__socket_room(self));
    return failure ? failure : open_as(self, *fd, index, args[1]);
}

static int make_socket(struct kernel *self, const uint64_t *args) {
    uint32_t fd = 0;
    int failure = ortet__socket_open(&fd, self, args);
    return failure ? failure : give(self, fd);
}

static int make_pair(struct kernel *self, const uint64_t *args) {
    uint32_t ends[2] = {0};
    if (!guest_range(caller_memory(self), args[3], sizeof ends))
        return EFAULT;
    int failure = args[0] == ORTET_AF_UNIX ? ortet__socket_open(&ends[0], self, args) : EOPNOTSUPP;
    if (failure)
        return failure;
    failure = ortet__socket_open(&ends[1], self, args);
    if (failure)
        return ortet__descriptor_close(&self->state, caller_process(self), ends[0]) ? ENOMEM
                                                                                    : failure;
    ortet__socket_join(&self->state, socket_index(self, ends[0]), socket_index(self, ends[1]));
    return copy_out(self, args[3], ends, sizeof ends);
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

static int bind_call(struct kernel *self, const uint64_t *args) {
    const socket_state *me = caller_socket(self, args[0]);
    endpoint name;
    int failure = ortet__read_address(&name, me->family, caller_span(self, args + 1));
    if (!failure && is_path(me->family, &name))
        failure = me->local.length || caller_file(self, args[0])->node.number
                      ? EINVAL
                      : make_file(self, args[0], &name);
    return failure ? failure : ortet__socket_bind(&self->state, socket_index(self, args[0]), &name);
}

static int listen_call(struct kernel *self, const uint64_t *args) {
    return ortet__socket_listen(&self->state, socket_index(self, args[0]));
}

static int connect_call(struct kernel *self, const uint64_t *args) {
    socket_state *me = caller_socket(self, args[0]);
    uint64_t file = 0;
    endpoint to;
    int failure = ortet__read_destination(&to, &file, self, me, caller_span(self, args + 1));
    if (failure)
        return failure == ENOENT && ortet__awaits_listener(self) ? BLOCKED : failure;
    if (me->error == WAS_REFUSED)
        return ortet__socket_take_error(me);
    failure = ortet__socket_connect(&self->state, socket_index(self, args[0]), &to, file,
                                    ortet__socket_room(self));
    if (failure == ECONNREFUSED && ortet__awaits_listener(self))
        return BLOCKED;
    /* Whoever tries until a server is up must let it start. */
    if (failure == ECONNREFUSED)
        ortet__yield(self);
    me = caller_socket(self, args[0]);
    if (!is_tcp(me) || !caller_file(self, args[0])->nonblocking ||
        (failure && failure != ECONNREFUSED))
        return failure;
    me->error = failure ? WAS_REFUSED : NO_ERROR;
    return EINPROGRESS;
}

static int accept_call(struct kernel *self, const uint64_t *args) {
    uint32_t accepted = 0, fd = ortet__descriptor_vacant(caller_process(self), 0);
    if (fd == MAX_DESCRIPTORS)
        return EMFILE;
    int failure = ortet__socket_accept(&accepted, &self->state, socket_index(self, args[0]));
    if (failure == EAGAIN)
        return ortet__await_or_fail(self, may_wait(caller_file(self, args[0]), args[1]), WAIT_PIPES,
                                    0);
    if (!failure)
        failure = open_as(self, fd, accepted, args[1]);
    return failure ? failure : give(self, fd);
}

static int shutdown_call(struct kernel *self, const uint64_t *args) {
    enum { INPUT, OUTPUT, BOTH };
    if (args[1] > BOTH)
        return EINVAL;
    return ortet__socket_shutdown(&self->state, socket_index(self, args[0]), args[1] != OUTPUT,
                                  args[1] != INPUT);
}

static int name_call(struct kernel *self, const uint64_t *args) {
    const socket_state *me = caller_socket(self, args[0]);
    ortet_span to = caller_span(self, args + 2);
    if (!to.data || (args[1] && me->stage != SOCKET_CONNECTED))
        return to.data ? ENOTCONN : EFAULT;
    return give(self, ortet__write_address(to, me->family, args[1] ? &me->remote : &me->local));
}

static int get_option(struct kernel *self, const uint64_t *args) {
    enum { OF_SOCKET = 1, ASK_ERROR = 4 };
    socket_state *me = caller_socket(self, args[0]);
    if (args[1] == OF_SOCKET && args[2] == ASK_ERROR)
        return give(self, ortet__wasi_errno(ortet__socket_take_error(me)));
    uint32_t value = 0;
    int failure = ortet__socket_option(&value, me, (uint32_t)args[1], (uint32_t)args[2]);
    return failure ? failure : give(self, value);
}

static int set_option(struct kernel *self, const uint64_t *args) {
    self->state.pipe_changes++;
    return ortet__socket_set_option(caller_socket(self, args[0]), (uint32_t)args[1],
                                    (uint32_t)args[2], (int32_t)args[3]);
}

const import ortet__socket_imports[] = {
    {"ortet", "socket", "iii", true, true, SIGNED, make_socket},
    {"ortet", "socket_pair", "iiii", true, true, SIGNED, make_pair},
    {"ortet", "socket_bind", "iii", true, true, SIGNED | ON_SOCKET | ON_PATH, bind_call},
    {"ortet", "socket_listen", "i", true, true, SIGNED | ON_SOCKET, listen_call},
    {"ortet", "socket_connect", "iii", true, true, SIGNED | ON_SOCKET | ON_PATH, connect_call},
    {"ortet", "socket_accept", "ii", true, true, SIGNED | ON_SOCKET, accept_call},
    {"ortet", "socket_shutdown", "ii", true, true, SIGNED | ON_SOCKET, shutdown_call},
    {"ortet", "socket_name", "iiii", true, true, SIGNED | ON_SOCKET, name_call},
    {"ortet", "socket_option", "iii", true, true, SIGNED | ON_SOCKET, get_option},
    {"ortet", "socket_set_option", "iiii", true, true, SIGNED | ON_SOCKET, set_option},
    {0}};
