/* The lives of sockets, and their connections. */
#include "world/sockets.h"

#include <errno.h>
#include <stdlib.h>

int ortet__check_socket_kind(uint32_t family, uint32_t type) {
    if (family != ORTET_AF_UNIX && family != ORTET_AF_INET && family != ORTET_AF_INET6)
        return EAFNOSUPPORT;
    bool is_known = type == ORTET_SOCK_STREAM || type == ORTET_SOCK_DGRAM ||
                    (type == ORTET_SOCK_SEQPACKET && family == ORTET_AF_UNIX);
    return is_known ? 0 : EPROTONOSUPPORT;
}

int ortet__socket_new(uint32_t *out, world *self, int family, int type, uint64_t room) {
    if (!self->network && !(self->network = calloc(1, sizeof *self->network)))
        return ENOMEM;
    struct network *all = self->network;
    uint32_t index = 0;
    while (index < all->count && all->sockets[index].family)
        index++;
    if (index == MAX_SOCKETS || room < SOCKET_COST)
        return index == MAX_SOCKETS ? ENFILE : ENOBUFS;
    if (index == all->count) {
        socket_state *grown = realloc(all->sockets, (index + 1) * sizeof *grown);
        if (!grown)
            return ENOMEM;
        all->sockets = grown;
        all->count++;
    }
    all->sockets[index] = (socket_state){
        .family = (uint8_t)family, .type = (uint8_t)type, .local = ortet__any_endpoint(family)};
    all->cost += SOCKET_COST;
    *out = index;
    return 0;
}

/* A connection that is closed with data unread is reset, and so is one that was never accepted. */
static void tell_peer(socket_state *peer, const socket_state *closing) {
    peer->peer = 0;
    if (peer->type == ORTET_SOCK_DGRAM)
        return;
    bool is_reset = queue_length(&closing->input) || closing->listener ||
                    (is_tcp(closing) && closing->options[OPTION_LINGER] == 2);
    if (is_reset)
        peer->error = is_tcp(peer) && peer->input_ended ? WAS_BROKEN : WAS_RESET;
    peer->input_ended = true;
    peer->output_ended |= is_reset || !is_tcp(peer);
}

static int free_socket(world *self, uint32_t index) {
    struct network *all = self->network;
    for (socket_state *each = all->sockets; each < all->sockets + all->count; each++) {
        if (each->peer == index + 1)
            tell_peer(each, &all->sockets[index]);
        each->is_closed |= each->listener == index + 1;
    }
    int failure = ortet__queue_discard(self, index);
    all->sockets[index] = (socket_state){0};
    all->cost -= SOCKET_COST;
    return failure;
}

/* Its packets may hold the last use of other sockets, and theirs of yet others. Those are only
 * marked, so that the depth of such a chain costs no stack. */
int ortet__socket_close(world *self, uint32_t index) {
    struct network *all = self->network;
    all->sockets[index].is_closed = true;
    if (all->is_freeing)
        return 0;
    all->is_freeing = true;
    int failure = 0;
    while (index < all->count && !failure) {
        failure = free_socket(self, index);
        for (index = 0; index < all->count && !all->sockets[index].is_closed;)
            index++;
    }
    while (all->count && !all->sockets[all->count - 1].family)
        all->count--;
    all->is_freeing = false;
    self->pipe_changes++;
    return failure;
}

void ortet__socket_join(world *self, uint32_t one, uint32_t other) {
    socket_state *first = socket_at(self, one), *second = socket_at(self, other);
    first->stage = second->stage = SOCKET_CONNECTED;
    first->peer = other + 1;
    second->peer = one + 1;
    first->remote = second->local;
    second->remote = first->local;
    self->pipe_changes++;
}

int ortet__socket_listen(world *self, uint32_t index) {
    socket_state *me = socket_at(self, index);
    if (me->type == ORTET_SOCK_DGRAM)
        return EOPNOTSUPP;
    if (me->stage == SOCKET_CONNECTED || (!is_tcp(me) && !me->holds_name))
        return EINVAL;
    int failure = ortet__socket_ensure_port(self, index);
    if (!failure && is_tcp(me) && ortet__name_is_taken(self, index, &me->local))
        failure = EADDRINUSE;
    if (!failure)
        me->stage = SOCKET_LISTENING;
    return failure;
}

static int aim_datagrams(world *self, uint32_t index, const endpoint *to, uint64_t file) {
    socket_state *me = socket_at(self, index);
    bool is_unix = me->family == ORTET_AF_UNIX;
    uint32_t peer = 0;
    int failure = is_unix ? ortet__socket_find(&peer, self, me, to, file)
                          : ortet__socket_ensure_port(self, index);
    if (failure)
        return failure;
    me->stage = SOCKET_CONNECTED;
    me->peer = is_unix ? peer + 1 : 0;
    me->local = ortet__source_for(me, to);
    me->remote = is_unix ? socket_at(self, peer)->local : *to;
    return 0;
}

int ortet__socket_connect(world *self, uint32_t index, const endpoint *to, uint64_t file,
                          uint64_t room) {
    socket_state *me = socket_at(self, index);
    if (me->type == ORTET_SOCK_DGRAM)
        return aim_datagrams(self, index, to, file);
    if (me->stage != SOCKET_NEW)
        return me->stage == SOCKET_LISTENING && !is_tcp(me) ? EINVAL : EISCONN;
    uint32_t found = 0, made = 0;
    int failure = ortet__socket_find(&found, self, me, to, file);
    if (!failure)
        failure = ortet__socket_ensure_port(self, index);
    if (!failure)
        failure = ortet__socket_new(&made, self, socket_at(self, found)->family, me->type, room);
    if (failure)
        return failure;
    me = socket_at(self, index);
    socket_state *listener = socket_at(self, found), *served = socket_at(self, made);
    me->local = ortet__source_for(me, to);
    served->local = is_tcp(me) ? *to : listener->local;
    served->listener = found + 1;
    served->place = listener->waiting++;
    memcpy(served->options, listener->options, sizeof served->options);
    ortet__socket_join(self, index, made);
    return 0;
}

int ortet__socket_accept(uint32_t *out, world *self, uint32_t index) {
    socket_state *me = socket_at(self, index);
    if (me->stage != SOCKET_LISTENING)
        return me->type == ORTET_SOCK_DGRAM ? EOPNOTSUPP : EINVAL;
    if (!me->waiting)
        return me->input_ended ? EINVAL : EAGAIN;
    me->waiting--;
    for (uint32_t i = 0; i < self->network->count; i++) {
        socket_state *each = socket_at(self, i);
        if (each->listener == index + 1 && each->place) {
            each->place--;
        } else if (each->listener == index + 1) {
            each->listener = 0;
            *out = i;
        }
    }
    return 0;
}

/* Programs do this to wake a thread that waits to accept. */
static int stop_listening(world *self, uint32_t index) {
    int failure = 0;
    socket_at(self, index)->stage = SOCKET_NEW;
    socket_at(self, index)->waiting = 0;
    for (uint32_t i = 0; i < self->network->count && !failure; i++)
        failure = socket_at(self, i)->listener == index + 1 ? ortet__socket_close(self, i) : 0;
    return failure;
}

int ortet__socket_shutdown(world *self, uint32_t index, bool input, bool output) {
    socket_state *me = socket_at(self, index);
    self->pipe_changes++;
    if (is_tcp(me) && me->stage == SOCKET_LISTENING)
        return input ? stop_listening(self, index) : 0;
    if (is_tcp(me) && (me->stage == SOCKET_NEW || (!me->peer && me->output_ended)))
        return ENOTCONN;
    me->input_ended |= input;
    me->output_ended |= output;
    if (me->peer && me->type != ORTET_SOCK_DGRAM) {
        socket_at(self, me->peer - 1)->input_ended |= output;
        socket_at(self, me->peer - 1)->output_ended |= input && !is_tcp(me);
    }
    return me->stage == SOCKET_NEW && me->family != ORTET_AF_UNIX ? ENOTCONN : 0;
}

int ortet__socket_take_error(socket_state *self) {
    static const int numbers[] = {
        [WAS_REFUSED] = ECONNREFUSED, [WAS_RESET] = ECONNRESET, [WAS_BROKEN] = EPIPE};
    int number = numbers[self->error];
    self->error = NO_ERROR;
    return number;
}

unsigned ortet__socket_events(const world *self, uint64_t index) {
    const socket_state *me = socket_at(self, index);
    unsigned events = me->error ? SOCKET_FAILED : 0;
    if (me->waiting || queue_length(&me->input) > me->examined || me->input_ended)
        events |= SOCKET_IN;
    if (me->stage == SOCKET_LISTENING)
        return events;
    if ((me->input_ended && me->output_ended) ||
        (me->stage == SOCKET_NEW && me->type != ORTET_SOCK_DGRAM))
        events |= SOCKET_HUNG_UP;
    if (!me->peer || me->output_ended || ortet__socket_has_room(me, socket_at(self, me->peer - 1)))
        events |= SOCKET_OUT;
    return events;
}
