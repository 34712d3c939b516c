/* What the files that implement guests/socket_abi.h share, and offer the rest of the kernel. */
#ifndef ORTET_KERNEL_NET_NET_H
#define ORTET_KERNEL_NET_NET_H

#include "kernel/processes.h"
#include "world/sockets.h"

extern const import ortet__socket_imports[], ortet__transfer_imports[], ortet__exchange_imports[];

/* For an import that is ON_SOCKET: the index of the socket behind the caller's descriptor. */
static inline uint32_t socket_index(const struct kernel *self, uint64_t fd) {
    return (uint32_t)caller_file(self, fd)->offset;
}

static inline socket_state *caller_socket(const struct kernel *self, uint64_t fd) {
    return socket_at(&self->state, socket_index(self, fd));
}

static inline bool may_wait(const open_file *file, uint64_t flags) {
    return !file->nonblocking && !(flags & ORTET_MSG_DONTWAIT);
}

/* ---- calls.c */

/* Gives a new socket the caller's lowest closed descriptor. `args` are a family, a type and a
 * protocol. */
int ortet__socket_open(uint32_t *fd, struct kernel *self, const uint64_t *args);

/* What the memory limit leaves for sockets. */
uint64_t ortet__socket_room(const struct kernel *self);

/* After a connection was refused: true if the caller has blocked, and is to try again. Between runs
 * nothing moves, so a server that an earlier run started may have had no time to listen yet. */
bool ortet__awaits_listener(struct kernel *self);

/* ---- addresses.c: Linux's struct sockaddr. */

/* `address` is from caller_span. */
int ortet__read_address(endpoint *out, int family, ortet_span address);

/* The same for a destination, which is routed, or looked up as a `file` if it is a path. */
int ortet__read_destination(endpoint *out, uint64_t *file, struct kernel *self,
                            const socket_state *from, ortet_span address);

/* Stores as much as fits in a range that has been checked, and returns the whole size. */
uint32_t ortet__write_address(ortet_span to, int family, const endpoint *address);

static inline bool is_path(int family, const endpoint *name) {
    return family == ORTET_AF_UNIX && name->length && name->bytes[0];
}

/* ---- transfer.c: fd_read and fd_write. */

int ortet__socket_read(uint64_t *done, struct kernel *self, const open_file *file,
                       const ortet_span *parts, size_t count);
int ortet__socket_write(uint64_t *done, struct kernel *self, const open_file *file,
                        const ortet_span *parts, size_t count);

#endif
