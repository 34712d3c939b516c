/* Sockets on the sandbox's own loopback. This adds to process_abi.h, and any process may use it.
 *
 * Families, types, flags, options and the layout of addresses are Linux's, and so is the behaviour:
 * TCP and UDP on 127.0.0.0/8 and ::1, and Unix sockets of all three types, with paths or abstract
 * names. Any other address is ENETUNREACH. Nothing here reaches the host.
 *
 * A socket is a descriptor. WASI's fd_read, fd_write, fd_close and poll_oneoff work on it, and its
 * file type is "socket_stream". A backlog never fills, so connecting never waits; without blocking,
 * TCP still says EINPROGRESS. There is no urgent data and no TIME_WAIT. A path can be bound only in
 * the sandbox's own tree, and not on a mount.
 *
 * Past the limit on sockets a call fails with ENFILE, and past that on memory with ENOBUFS. */
#ifndef ORTET_SOCKET_ABI_H
#define ORTET_SOCKET_ABI_H

#include "process_abi.h"

enum ortet_socket_family { ORTET_AF_UNIX = 1, ORTET_AF_INET = 2, ORTET_AF_INET6 = 10 };

/* A type may be ORed with ORTET_OPEN_NONBLOCK and ORTET_OPEN_CLOEXEC. */
enum ortet_socket_type { ORTET_SOCK_STREAM = 1, ORTET_SOCK_DGRAM = 2, ORTET_SOCK_SEQPACKET = 5 };

#define ORTET_MSG_OOB 0x1u
#define ORTET_MSG_PEEK 0x2u
#define ORTET_MSG_CTRUNC 0x8u
#define ORTET_MSG_TRUNC 0x20u
#define ORTET_MSG_DONTWAIT 0x40u
#define ORTET_MSG_WAITALL 0x100u
#define ORTET_MSG_NOSIGNAL 0x4000u
#define ORTET_MSG_CLOEXEC 0x40000000u

/* The size of the largest address, and how many descriptors one message may carry. */
#define ORTET_ADDRESS_MAX 110u
#define ORTET_PASSED_MAX 253u

/* Pointers are 32-bit addresses, and may be 0 where the size is. To receive, the sizes say how much
 * room there is; the host overwrites the last three fields. */
typedef struct ortet_message {
    uint32_t data, data_size;
    uint32_t address, descriptors; /* the second is SCM_RIGHTS: an array of int32_t */
    uint32_t address_size, descriptor_count;
    uint32_t flags; /* TRUNC and CTRUNC, of what was received */
} ortet_message;

#ifdef __wasm__
/* Each returns a result from 0 up, or a negated WASI errno. */

ORTET_IMPORT(socket) int32_t ortet_socket(int32_t family, int32_t type, int32_t protocol);
ORTET_IMPORT(socket_pair)
int32_t ortet_socket_pair(int32_t family, int32_t type, int32_t protocol, int32_t ends[2]);
ORTET_IMPORT(socket_bind) int32_t ortet_socket_bind(int32_t fd, const void *address, uint32_t size);
ORTET_IMPORT(socket_listen) int32_t ortet_socket_listen(int32_t fd);
ORTET_IMPORT(socket_connect)
int32_t ortet_socket_connect(int32_t fd, const void *address, uint32_t size);

/* `flags` may have NONBLOCK and CLOEXEC for the new descriptor, and ORTET_MSG_DONTWAIT. */
ORTET_IMPORT(socket_accept) int32_t ortet_socket_accept(int32_t fd, uint32_t flags);

/* 0 ends reading, 1 writing and 2 both. */
ORTET_IMPORT(socket_shutdown) int32_t ortet_socket_shutdown(int32_t fd, uint32_t how);

/* Stores as much as fits of its own address or its peer's, and returns the whole size. */
ORTET_IMPORT(socket_name)
int32_t ortet_socket_name(int32_t fd, uint32_t of_peer, void *address, uint32_t capacity);

ORTET_IMPORT(socket_send)
int32_t ortet_socket_send(int32_t fd, const ortet_message *message, uint32_t flags);
ORTET_IMPORT(socket_receive)
int32_t ortet_socket_receive(int32_t fd, ortet_message *message, uint32_t flags);

/* Each option is one number from 0 up. SO_ERROR is a WASI errno, and SO_LINGER is one more than its
 * seconds, or 0 if it is off. One that would have no effect here, though it would on Linux's
 * loopback, is ENOPROTOOPT. */
ORTET_IMPORT(socket_option) int32_t ortet_socket_option(int32_t fd, int32_t level, int32_t name);
ORTET_IMPORT(socket_set_option)
int32_t ortet_socket_set_option(int32_t fd, int32_t level, int32_t name, int32_t value);

/* ---- HTTP to a server in the sandbox, for clients that otherwise use ortet_call. Both take its
 * "http" message. Neither the policy nor the host's secrets have any part in this. */

/* Sends the request, and returns a descriptor to close afterwards. ECONNREFUSED says that this is
 * no request for a port on which something here listens, and so is one for ortet_call. */
ORTET_IMPORT(http_begin) int32_t ortet_http_begin(const void *message, uint32_t length);

/* Fails with EAGAIN until the response is whole; the descriptor is ready to read when it is worth
 * asking again. Returns the length of the answer, and stores it if it fits; if not, ask again. It
 * is {value} or {error} as for ortet_wait, or after a redirect {next}: the message to send instead.
 */
ORTET_IMPORT(http_finish)
int32_t ortet_http_finish(int32_t fd, const void *message, uint32_t length, void *answer,
                          uint32_t capacity);
#endif

#endif
