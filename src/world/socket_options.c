/* Options of sockets, by Linux's numbers. */
#include <errno.h>

#include "base/clock.h"
#include "world/sockets.h"

enum { OF_IP = 0, OF_SOCKET = 1, OF_TCP = 6, OF_UDP = 17, OF_IPV6 = 41 };
enum { ASK_TYPE = 3, ASK_LISTENING = 30, ASK_PROTOCOL = 38, ASK_FAMILY = 39 };
enum { LEAST_BUFFER = 2304, TCP_RECEIVE_BUFFER = 128 << 10, TCP_SEND_BUFFER = 2560 << 10 };

/* Their order is stored. Those without a name are only remembered: on a loopback that loses nothing
 * and delays nothing, a program cannot tell. */
static const struct known_option {
    uint8_t level, name;
    bool is_switch;
    uint16_t at_first;
} known[OPTION_COUNT] = {
    [OPTION_REUSE_ADDRESS] = {OF_SOCKET, 2, true, 0},
    [OPTION_REUSE_PORT] = {OF_SOCKET, 15, true, 0},
    [OPTION_ONLY_IPV6] = {OF_IPV6, 26, true, 0},
    [OPTION_SEND_BUFFER] = {OF_SOCKET, 7, false, 0},
    [OPTION_RECEIVE_BUFFER] = {OF_SOCKET, 8, false, 0},
    [OPTION_LINGER] = {OF_SOCKET, 13, false, 0},
    {OF_SOCKET, 5, true, 0},   /* SO_DONTROUTE */
    {OF_SOCKET, 6, true, 0},   /* SO_BROADCAST */
    {OF_SOCKET, 9, true, 0},   /* SO_KEEPALIVE */
    {OF_SOCKET, 10, true, 0},  /* SO_OOBINLINE */
    {OF_SOCKET, 12, false, 0}, /* SO_PRIORITY */
    {OF_TCP, 1, true, 0},      /* TCP_NODELAY */
    {OF_TCP, 3, true, 0},      /* TCP_CORK */
    {OF_TCP, 4, false, 7200},  /* TCP_KEEPIDLE */
    {OF_TCP, 5, false, 75},    /* TCP_KEEPINTVL */
    {OF_TCP, 6, false, 9},     /* TCP_KEEPCNT */
    {OF_TCP, 12, true, 1},     /* TCP_QUICKACK */
    {OF_TCP, 18, false, 0},    /* TCP_USER_TIMEOUT */
    {OF_TCP, 25, false, 0},    /* TCP_NOTSENT_LOWAT */
    {OF_IP, 1, false, 0},      /* IP_TOS */
    {OF_IP, 2, false, 64},     /* IP_TTL */
    {OF_IPV6, 16, false, 64},  /* IPV6_UNICAST_HOPS */
    /* In milliseconds, for a guest that does its own waiting. */
    {OF_SOCKET, 66, false, 0}, /* SO_RCVTIMEO_NEW */
    {OF_SOCKET, 67, false, 0}, /* SO_SNDTIMEO_NEW */
};

static int find_option(int *out, const socket_state *self, uint32_t level, uint32_t name) {
    if (level != OF_SOCKET && self->family == ORTET_AF_UNIX)
        return EOPNOTSUPP;
    if ((level == OF_TCP && !is_tcp(self)) || (level == OF_IPV6 && self->family != ORTET_AF_INET6))
        return ENOPROTOOPT;
    for (*out = 0; *out < OPTION_COUNT; ++*out)
        if (known[*out].level == level && known[*out].name == name)
            return 0;
    return ENOPROTOOPT;
}

static bool is_buffer(int option) {
    return option == OPTION_SEND_BUFFER || option == OPTION_RECEIVE_BUFFER;
}

/* Linux doubles what it is given, within bounds. */
uint32_t ortet__buffer_size(const socket_state *self, int option) {
    bool sends = option == OPTION_SEND_BUFFER;
    if (self->options[option])
        return (uint32_t)max_u64(2 * min_u64(self->options[option] - 1, USUAL_CAPACITY),
                                 sends ? 2 * LEAST_BUFFER : LEAST_BUFFER);
    if (is_tcp(self))
        return sends ? TCP_SEND_BUFFER : TCP_RECEIVE_BUFFER;
    return USUAL_CAPACITY;
}

int ortet__socket_option(uint32_t *out, const socket_state *self, uint32_t level, uint32_t name) {
    switch (level == OF_SOCKET ? name : 0) {
    case ASK_TYPE:
        *out = self->type;
        return 0;
    case ASK_LISTENING:
        *out = self->stage == SOCKET_LISTENING;
        return 0;
    case ASK_PROTOCOL:
        *out = self->family == ORTET_AF_UNIX ? 0 : (is_tcp(self) ? OF_TCP : OF_UDP);
        return 0;
    case ASK_FAMILY:
        *out = self->family;
        return 0;
    default:
        break;
    }
    int option = 0, failure = find_option(&option, self, level, name);
    if (!failure && is_buffer(option))
        *out = ortet__buffer_size(self, option);
    else if (!failure)
        *out = self->options[option] ? self->options[option] - 1 : known[option].at_first;
    return failure;
}

int ortet__socket_set_option(socket_state *self, uint32_t level, uint32_t name, int32_t value) {
    int option = 0, failure = find_option(&option, self, level, name);
    if (failure)
        return failure;
    if (known[option].is_switch)
        value = value != 0;
    else if (value < 0 && is_buffer(option))
        value = INT32_MAX;
    if (value < 0 || (option == OPTION_ONLY_IPV6 && self->local.port))
        return EINVAL;
    self->options[option] = (uint32_t)value + 1;
    return 0;
}
