/* Which socket has which address. */
#include <errno.h>
#include <stdio.h>

#include "world/sockets.h"

enum { IPV4_AT = 12, LOOPBACK_NET = 127, FIRST_FREE_PORT = 32768, LAST_FREE_PORT = 60999 };

static const char ipv4_prefix[IPV4_AT] = {[10] = '\xff', '\xff'};

endpoint ortet__ipv4_endpoint(const void *four_bytes, uint16_t port) {
    endpoint made = {.port = port, .length = IP_SIZE};
    memcpy(made.bytes, ipv4_prefix, IPV4_AT);
    memcpy(made.bytes + IPV4_AT, four_bytes, IP_SIZE - IPV4_AT);
    return made;
}

endpoint ortet__any_endpoint(int family) {
    if (family == ORTET_AF_INET)
        return ortet__ipv4_endpoint((char[4]){0}, 0);
    return (endpoint){.length = family == ORTET_AF_UNIX ? 0 : IP_SIZE};
}

bool ortet__is_ipv4(const endpoint *self) {
    return !memcmp(self->bytes, ipv4_prefix, IPV4_AT);
}

static bool same_host(const endpoint *a, const endpoint *b) {
    return a->length == b->length && !memcmp(a->bytes, b->bytes, a->length);
}

static bool is_any(const endpoint *self) {
    endpoint any = ortet__any_endpoint(ortet__is_ipv4(self) ? ORTET_AF_INET : ORTET_AF_INET6);
    return same_host(self, &any);
}

static endpoint loopback_like(const endpoint *other, uint16_t port) {
    if (ortet__is_ipv4(other))
        return ortet__ipv4_endpoint((char[]){LOOPBACK_NET, 0, 0, 1}, port);
    return (endpoint){.port = port, .length = IP_SIZE, .bytes[IP_SIZE - 1] = 1};
}

bool ortet__route(endpoint *to) {
    endpoint usual = loopback_like(to, to->port);
    if (is_any(to))
        *to = usual;
    return ortet__is_ipv4(to) ? to->bytes[IPV4_AT] == LOOPBACK_NET : same_host(to, &usual);
}

endpoint ortet__source_for(const socket_state *from, const endpoint *to) {
    if (from->family == ORTET_AF_UNIX ||
        (!is_any(&from->local) && ortet__is_ipv4(&from->local) == ortet__is_ipv4(to)))
        return from->local;
    return loopback_like(to, from->local.port);
}

/* Whether `owner`, if it had the address `name`, would take traffic for that host. */
static bool covers(const socket_state *owner, const endpoint *name, const endpoint *host) {
    if (!is_any(name))
        return same_host(name, host);
    return ortet__is_ipv4(name) == ortet__is_ipv4(host) ||
           (ortet__is_ipv4(host) && !is_switched_on(owner, OPTION_ONLY_IPV6));
}

static bool may_share(const socket_state *me, const socket_state *other) {
    return (is_switched_on(me, OPTION_REUSE_PORT) && is_switched_on(other, OPTION_REUSE_PORT)) ||
           (is_switched_on(me, OPTION_REUSE_ADDRESS) &&
            is_switched_on(other, OPTION_REUSE_ADDRESS) && other->stage != SOCKET_LISTENING);
}

static bool is_of_kind(const socket_state *other, const socket_state *me) {
    return other->holds_name && other->type == me->type &&
           (other->family == ORTET_AF_UNIX) == (me->family == ORTET_AF_UNIX);
}

bool ortet__name_is_taken(const world *self, uint32_t index, const endpoint *name) {
    const socket_state *me = socket_at(self, index);
    for (uint32_t i = 0; i < self->network->count; i++) {
        const socket_state *other = socket_at(self, i);
        if (other->local.port != name->port || i == index || !is_of_kind(other, me))
            continue;
        if (me->family == ORTET_AF_UNIX
                ? !name->bytes[0] && same_host(name, &other->local)
                : !may_share(me, other) &&
                      (covers(me, name, &other->local) || covers(other, &other->local, name)))
            return true;
    }
    return false;
}

/* Ports go round, so that one is not soon used again. There are more of them than sockets. An
 * abstract name is five hex digits, as on Linux. */
static void choose_name(endpoint *name, struct network *all, bool is_unix) {
    enum { PORTS = LAST_FREE_PORT + 1 - FIRST_FREE_PORT };
    bool is_used[PORTS] = {0};
    for (uint32_t i = 0; i < all->count; i++) {
        uint16_t port = all->sockets[i].local.port;
        if (port >= FIRST_FREE_PORT && port <= LAST_FREE_PORT)
            is_used[port - FIRST_FREE_PORT] = true;
    }
    do {
        bool wraps = all->last_port < FIRST_FREE_PORT || all->last_port >= LAST_FREE_PORT;
        all->last_port = wraps ? FIRST_FREE_PORT : (uint16_t)(all->last_port + 1);
    } while (is_used[all->last_port - FIRST_FREE_PORT]);
    if (is_unix)
        name->length = (uint8_t)(1 + snprintf(name->bytes + 1, sizeof name->bytes - 1, "%05x",
                                              all->last_port));
    else
        name->port = all->last_port;
}

int ortet__socket_bind(world *self, uint32_t index, const endpoint *name) {
    socket_state *me = socket_at(self, index);
    bool is_unix = me->family == ORTET_AF_UNIX;
    endpoint chosen = *name, routed = *name;
    if (!is_unix && !ortet__route(&routed))
        return EADDRNOTAVAIL;
    if (is_unix ? me->local.length : me->local.port)
        return EINVAL;
    if (!(is_unix ? name->length : name->port))
        choose_name(&chosen, self->network, is_unix);
    if (ortet__name_is_taken(self, index, &chosen))
        return EADDRINUSE;
    me->local = chosen;
    me->holds_name = true;
    return 0;
}

int ortet__socket_ensure_port(world *self, uint32_t index) {
    const socket_state *me = socket_at(self, index);
    bool needs_none = me->family == ORTET_AF_UNIX || me->local.port;
    return needs_none ? 0 : ortet__socket_bind(self, index, &me->local);
}

/* A socket that is bound to a path holds that file open. */
static int find_by_file(uint32_t *out, const world *self, const socket_state *from, uint64_t file) {
    for (uint32_t i = 0; i < self->open_count; i++) {
        const open_file *each = &self->open[i];
        if (each->users && each->device == DEVICE_SOCKET && each->node.number == file) {
            *out = (uint32_t)each->offset;
            return is_of_kind(socket_at(self, *out), from) ? 0 : EPROTOTYPE;
        }
    }
    return ECONNREFUSED;
}

/* 0 if `other` would not take it. The socket that names the address most closely does. */
static int closeness(const socket_state *other, const socket_state *from, const endpoint *to) {
    if (other->local.port != to->port || !is_of_kind(other, from))
        return 0;
    if (from->family == ORTET_AF_UNIX)
        return same_host(&other->local, to);
    if (!covers(other, &other->local, to) || (is_tcp(from) && other->stage != SOCKET_LISTENING))
        return 0;
    if (other->stage != SOCKET_CONNECTED)
        return is_any(&other->local) ? 1 : 2;
    endpoint source = ortet__source_for(from, to);
    return other->remote.port == source.port && same_host(&other->remote, &source) ? 3 : 0;
}

int ortet__socket_find(uint32_t *out, const world *self, const socket_state *from,
                       const endpoint *to, uint64_t file) {
    int failure = file ? find_by_file(out, self, from, file) : ECONNREFUSED, best = 0;
    for (uint32_t i = 0; !file && self->network && i < self->network->count; i++) {
        int score = closeness(socket_at(self, i), from, to);
        if (score > best) {
            best = score;
            failure = 0;
            *out = i;
        }
    }
    if (failure || from->type == ORTET_SOCK_DGRAM)
        return failure;
    const socket_state *found = socket_at(self, *out);
    return found->stage == SOCKET_LISTENING && !found->input_ended ? 0 : ECONNREFUSED;
}
