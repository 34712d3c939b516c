/* What the files that implement guests/socket_abi.h share, and offer the rest of the kernel. */
#ifndef ORTET_KERNEL_NET_NET_H
#define ORTET_KERNEL_NET_NET_H

#include "kernel/processes.h"
#include "world/sockets.h"

extern const import ortet__socket_imports[], ortet__transfer_imports[], ortet__exchange_imports[];

/* ---- calls.c */

/* The socket behind a descriptor of the caller's. Returns an errno value. */
int ortet__caller_socket(uint32_t *out, const struct kernel *self, uint64_t fd);

/* Gives a new socket the caller's lowest closed descriptor. `args` are a family, a type and a
 * protocol. Returns an errno value. */
int ortet__socket_open(uint32_t *fd, uint32_t *index, struct kernel *self, const uint64_t *args);

/* What the memory limit leaves for sockets. */
uint64_t ortet__socket_room(const struct kernel *self);

/* What a WASI handler returns for an errno value of world/sockets.h. If that is EAGAIN and the call
 * `may_wait`, the caller blocks. */
int64_t ortet__socket_result(struct kernel *self, int failure, bool may_wait);

/* After a connection was refused: true if the caller has blocked, and is to try again. Between runs
 * nothing moves, so a server that an earlier run started may have had no time to listen yet. */
bool ortet__awaits_listener(struct kernel *self);

/* What an import of socket_abi.h returns for that. */
static inline int64_t signed_result(int64_t result, int64_t value) {
    if (result == IMPORT_BLOCKED || result == IMPORT_TRAP)
        return result;
    return result ? -result : value;
}

/* ---- addresses.c: Linux's struct sockaddr. These return an errno value. */

/* `args` are its address and size. */
int ortet__read_address(endpoint *out, const struct kernel *self, int family, const uint64_t *args);

/* The same for a destination, which is routed, or looked up as a `file` if it is a path. */
int ortet__read_destination(endpoint *out, uint64_t *file, struct kernel *self, uint32_t index,
                            const uint64_t *args);

/* Stores as much as fits in a range that has been checked, and returns the whole size. */
uint32_t ortet__write_address(ortet_span to, int family, const endpoint *address);

static inline bool is_path(int family, const endpoint *name) {
    return family == ORTET_AF_UNIX && name->length && name->bytes[0];
}

/* ---- transfer.c: fd_read and fd_write. These return what a WASI handler does. */

int64_t ortet__socket_read(uint64_t *done, struct kernel *self, const open_file *file,
                           const ortet_span *parts, size_t count);
int64_t ortet__socket_write(uint64_t *done, struct kernel *self, const open_file *file,
                            const ortet_span *parts, size_t count);

#endif
