/* The sandbox's loopback, as guests/socket_abi.h describes it. It is part of the world, and no
 * socket of the host stands behind any of it. Nothing here waits: what would, returns EAGAIN.
 *
 * A socket is named by its index. Functions return an errno value, and after ENOMEM the world is in
 * no state to keep. A `room` is the bytes that the memory limit has left; past it is ENOBUFS. */
#ifndef ORTET_WORLD_SOCKETS_H
#define ORTET_WORLD_SOCKETS_H

#include "socket_abi.h"
#include "world/world.h"

enum { MAX_SOCKETS = 4096, MAX_IN_FLIGHT = 1024, MAX_SOCKET_NAME = 108, IP_SIZE = 16 };
enum { MAX_QUEUE = 512 << 20, TCP_CAPACITY = 4 << 20, USUAL_CAPACITY = 208 << 10 };

/* What each counts as in memory, with its open file. Stored runs rely on these very numbers. */
enum { SOCKET_COST = 1024, IN_FLIGHT_COST = 512 };

/* An IP address has 16 bytes, with IPv4 mapped into IPv6. A Unix name has any number. */
typedef struct endpoint {
    uint16_t port;
    uint8_t length;
    char bytes[MAX_SOCKET_NAME];
} endpoint;

/* What was sent and has yet to be read. It holds a use of each of the open files in `entries`. */
typedef struct packet {
    endpoint sender; /* of a datagram */
    ortet_span entries, data;
} packet;

/* Packets one after another, in the form in which they are stored. */
typedef struct packet_queue {
    char *bytes;
    uint32_t start, last, end, capacity;
} packet_queue;

typedef enum socket_stage { SOCKET_NEW, SOCKET_LISTENING, SOCKET_CONNECTED } socket_stage;
typedef enum socket_error { NO_ERROR, WAS_REFUSED, WAS_RESET, WAS_BROKEN } socket_error;

/* Options that have an effect come first. */
enum {
    OPTION_REUSE_ADDRESS,
    OPTION_REUSE_PORT,
    OPTION_ONLY_IPV6,
    OPTION_SEND_BUFFER,
    OPTION_RECEIVE_BUFFER,
    OPTION_LINGER,
    OPTION_COUNT = 24
};

typedef struct socket_state {
    uint8_t family; /* 0 if the entry is free */
    uint8_t type, stage, error;
    bool holds_name; /* it was bound, and not accepted */
    bool input_ended, output_ended;
    bool is_closed;    /* and about to be freed */
    uint32_t peer;     /* one more than an index, as the next is; 0 once that has closed */
    uint32_t listener; /* until it is accepted */
    uint32_t place;    /* in that listener's queue, from 0 */
    uint32_t waiting;  /* the length of its own */
    uint32_t examined; /* input that is no news, and takes no room: see kernel/net/exchanges.c */
    uint32_t parsed;   /* see http/exchange.h; 0 once input is taken, and not stored */
    endpoint local, remote;
    uint32_t options[OPTION_COUNT]; /* one more than what was set, or 0 */
    packet_queue input;
} socket_state;

struct network {
    socket_state *sockets;
    uint32_t count, in_flight;
    uint16_t last_port;
    bool is_freeing;
    uint64_t cost; /* in memory */
};

static inline socket_state *socket_at(const world *self, uint64_t index) {
    return &self->network->sockets[index];
}

static inline uint64_t network_cost(const world *self) {
    return self->network ? self->network->cost : 0;
}

static inline bool is_tcp(const socket_state *self) {
    return self->family != ORTET_AF_UNIX && self->type == ORTET_SOCK_STREAM;
}

static inline bool is_switched_on(const socket_state *self, int option) {
    return self->options[option] > 1;
}

static inline uint32_t queue_length(const packet_queue *self) {
    return self->end - self->start;
}

/* ---- sockets.c: their lives and connections. */

int ortet__check_socket_kind(uint32_t family, uint32_t type);

/* Moves all sockets. Its open file, or else whoever made it, must close it. */
int ortet__socket_new(uint32_t *out, world *self, int family, int type, uint64_t room);
int ortet__socket_close(world *self, uint32_t index);

void ortet__socket_join(world *self, uint32_t one, uint32_t other);
int ortet__socket_listen(world *self, uint32_t index);

/* `file` is the socket file that a path led to, or 0. A new socket may be made. */
int ortet__socket_connect(world *self, uint32_t index, const endpoint *to, uint64_t file,
                          uint64_t room);
int ortet__socket_accept(uint32_t *out, world *self, uint32_t index);
int ortet__socket_shutdown(world *self, uint32_t index, bool input, bool output);

/* Gives the pending error, and clears it. */
int ortet__socket_take_error(socket_state *self);

/* As Linux's poll has them. */
enum { SOCKET_IN = 1, SOCKET_OUT = 4, SOCKET_FAILED = 8, SOCKET_HUNG_UP = 16 };
unsigned ortet__socket_events(const world *self, uint64_t index);

/* ---- socket_names.c */

endpoint ortet__ipv4_endpoint(const void *four_bytes, uint16_t port);
endpoint ortet__any_endpoint(int family);
bool ortet__is_ipv4(const endpoint *self);

/* Where traffic for an IP address goes. False if that is off the loopback. */
bool ortet__route(endpoint *to);

/* The address from which a socket reaches `to`. */
endpoint ortet__source_for(const socket_state *from, const endpoint *to);

/* Port 0, or an empty name, asks for a free one. A path's file is the caller's to make. */
int ortet__socket_bind(world *self, uint32_t index, const endpoint *name);

/* Gives an IP socket a port, unless it has one. */
int ortet__socket_ensure_port(world *self, uint32_t index);

/* Whether another socket keeps this one from having `name`. */
bool ortet__name_is_taken(const world *self, uint32_t index, const endpoint *name);

/* The socket that takes what `from` sends to that address or file. `from` needs no index. */
int ortet__socket_find(uint32_t *out, const world *self, const socket_state *from,
                       const endpoint *to, uint64_t file);

/* ---- socket_queue.c: sending and receiving. */

/* Copies between `flat` and the parts, from their byte `skipped` on. They must have that many. */
void ortet__copy_parts(const ortet_span *parts, uint64_t skipped, char *flat, size_t length,
                       bool into_parts);

typedef struct sending {
    const ortet_span *parts;
    size_t count;
    uint64_t skipped; /* bytes of the parts that have gone already */
    ortet_span entries;
    const endpoint *to; /* NULL for the peer */
    uint64_t file, room;
    bool overfills; /* a stream's buffer */
} sending;

int ortet__socket_send(uint64_t *sent, world *self, uint32_t index, const sending *what);

typedef struct receiving {
    const ortet_span *parts; /* to be written */
    size_t count;
    uint64_t skipped;
    bool peeks;

    uint64_t length; /* of a datagram, which may be more than was taken */
    endpoint sender;
    uint32_t entry_count, entries[ORTET_PASSED_MAX]; /* uses that the caller must drop */
} receiving;

int ortet__socket_receive(uint64_t *taken, world *self, uint32_t index, receiving *into);

bool ortet__socket_has_room(const socket_state *from, const socket_state *to);

/* The bytes that a read would find. */
uint32_t ortet__socket_unread(const socket_state *self);

/* The data of its first packet, which for TCP is all. */
ortet_span ortet__socket_input(const socket_state *self);

packet ortet__packet_read(reader *in);
int ortet__queue_discard(world *self, uint32_t index);

/* ---- socket_options.c */

int ortet__socket_option(uint32_t *out, const socket_state *self, uint32_t level, uint32_t name);
int ortet__socket_set_option(socket_state *self, uint32_t level, uint32_t name, int32_t value);

/* Of OPTION_SEND_BUFFER or OPTION_RECEIVE_BUFFER. */
uint32_t ortet__buffer_size(const socket_state *self, int option);

#endif
