/* The C library's socket calls, on guests/socket_abi.h. None of them waits, since that would stop
 * every thread: sockets.py does the waiting. */
#include "sockets.h"

#include <errno.h>
#include <stdbool.h>

#include "mappings.h"
#include "paths.h"
#include "socket_abi.h"

static int result_of(int32_t result) {
    if (result >= 0)
        return result;
    errno = -result;
    return -1;
}

/* The name of a Unix socket may be a relative path. */
static void prepare_for(const struct sockaddr *address) {
    if (address && address->sa_family == AF_UNIX)
        paths_tell_host();
}

int socket(int family, int type, int protocol) {
    return result_of(ortet_socket(family, type, protocol));
}

int socketpair(int family, int type, int protocol, int ends[2]) {
    return result_of(ortet_socket_pair(family, type, protocol, ends));
}

int bind(int fd, const struct sockaddr *address, socklen_t size) {
    prepare_for(address);
    return result_of(ortet_socket_bind(fd, address, size));
}

int listen(int fd, int Py_UNUSED(backlog)) {
    return result_of(ortet_socket_listen(fd));
}

int connect(int fd, const struct sockaddr *address, socklen_t size) {
    prepare_for(address);
    return result_of(ortet_socket_connect(fd, address, size));
}

int shutdown(int fd, int how) {
    return result_of(ortet_socket_shutdown(fd, (uint32_t)how));
}

static int get_name(int fd, bool of_peer, struct sockaddr *address, socklen_t *size) {
    int found = result_of(ortet_socket_name(fd, of_peer, address, *size));
    if (found < 0)
        return -1;
    *size = (socklen_t)found;
    return 0;
}

int getsockname(int fd, struct sockaddr *address, socklen_t *size) {
    return get_name(fd, false, address, size);
}

int getpeername(int fd, struct sockaddr *address, socklen_t *size) {
    return get_name(fd, true, address, size);
}

int accept4(int fd, struct sockaddr *address, socklen_t *size, int flags) {
    int accepted = result_of(ortet_socket_accept(fd, (uint32_t)flags | ORTET_MSG_DONTWAIT));
    if (accepted >= 0 && address)
        (void)getpeername(accepted, address, size);
    return accepted;
}

int accept(int fd, struct sockaddr *address, socklen_t *size) {
    return accept4(fd, address, size, 0);
}

/* ---- Options. */

int getsockopt(int fd, int level, int name, void *value, socklen_t *size) {
    int number = result_of(ortet_socket_option(fd, level, name));
    if (number < 0)
        return -1;
    struct linger pair = {number > 0, number > 0 ? number - 1 : 0};
    bool is_pair = level == SOL_SOCKET && name == SO_LINGER;
    *size = Py_MIN(*size, is_pair ? sizeof pair : sizeof number);
    memcpy(value, is_pair ? (void *)&pair : &number, *size);
    return 0;
}

int setsockopt(int fd, int level, int name, const void *value, socklen_t size) {
    struct linger pair = {0};
    bool is_pair = level == SOL_SOCKET && name == SO_LINGER;
    size_t needed = is_pair ? sizeof pair : sizeof pair.l_onoff;
    if (size < needed || !value)
        return result_of(size < needed ? -EINVAL : -EFAULT);
    memcpy(&pair, value, needed);
    int number = is_pair && pair.l_onoff ? (int)Py_MIN((unsigned)pair.l_linger, INT_MAX - 1U) + 1
                                         : pair.l_onoff;
    return result_of(ortet_socket_set_option(fd, level, name, number));
}

/* ---- Sending and receiving. */

static ssize_t send_message(int fd, const ortet_message *message, int flags) {
    prepare_for((const struct sockaddr *)(uintptr_t)message->address);
    (void)mappings_sync();
    return result_of(ortet_socket_send(fd, message, (uint32_t)flags | MSG_DONTWAIT | MSG_NOSIGNAL));
}

static ssize_t receive_message(int fd, ortet_message *message, int flags) {
    int32_t result = ortet_socket_receive(fd, message, (uint32_t)flags | MSG_DONTWAIT);
    (void)mappings_sync();
    return result_of(result);
}

ssize_t sendto(int fd, const void *data, size_t size, int flags, const struct sockaddr *address,
               socklen_t address_size) {
    ortet_message message = {(uintptr_t)data, size, (uintptr_t)address, 0, address_size, 0, 0};
    return send_message(fd, &message, flags);
}

ssize_t send(int fd, const void *data, size_t size, int flags) {
    return sendto(fd, data, size, flags, NULL, 0);
}

ssize_t recvfrom(int fd, void *data, size_t size, int flags, struct sockaddr *address,
                 socklen_t *address_size) {
    ortet_message message = {
        (uintptr_t)data, size, (uintptr_t)address, 0, address ? *address_size : 0, 0, 0};
    ssize_t taken = receive_message(fd, &message, flags);
    if (taken >= 0 && address)
        *address_size = message.address_size;
    return taken;
}

ssize_t recv(int fd, void *data, size_t size, int flags) {
    return recvfrom(fd, data, size, flags, NULL, NULL);
}

/* One block as large as all the parts, or NULL with errno set. */
static char *flat_block(uint32_t *size, const struct msghdr *header) {
    uint64_t total = 0;
    for (int i = 0; i < header->msg_iovlen; i++)
        total += header->msg_iov[i].iov_len;
    errno = header->msg_iovlen > IOV_MAX ? EMSGSIZE : ENOMEM;
    *size = (uint32_t)total;
    return header->msg_iovlen > IOV_MAX || total > INT32_MAX ? NULL : malloc(*size + 1);
}

/* Returns their count, or -1. */
static int gather_descriptors(int32_t *out, const struct msghdr *header) {
    size_t count = 0;
    for (struct cmsghdr *each = CMSG_FIRSTHDR(header); each; each = CMSG_NXTHDR(header, each)) {
        size_t more = (each->cmsg_len - CMSG_LEN(0)) / sizeof *out;
        if (each->cmsg_level != SOL_SOCKET || each->cmsg_type != SCM_RIGHTS ||
            more > ORTET_PASSED_MAX - count)
            return result_of(-EINVAL);
        memcpy(out + count, CMSG_DATA(each), more * sizeof *out);
        count += more;
    }
    return (int)count;
}

ssize_t sendmsg(int fd, const struct msghdr *header, int flags) {
    int32_t descriptors[ORTET_PASSED_MAX];
    int count = gather_descriptors(descriptors, header);
    uint32_t size = 0;
    char *block = count < 0 ? NULL : flat_block(&size, header), *at = block;
    if (!block)
        return -1;
    for (int i = 0; i < header->msg_iovlen; i++)
        at = mempcpy(at, header->msg_iov[i].iov_base, header->msg_iov[i].iov_len);
    ortet_message message = {.data = (uintptr_t)block,
                             .data_size = size,
                             .address = (uintptr_t)header->msg_name,
                             .address_size = header->msg_namelen,
                             .descriptors = (uintptr_t)descriptors,
                             .descriptor_count = (uint32_t)count};
    ssize_t sent = send_message(fd, &message, flags);
    free(block);
    return sent;
}

ssize_t recvmsg(int fd, struct msghdr *header, int flags) {
    uint32_t size = 0;
    char *block = flat_block(&size, header);
    if (!block)
        return -1;
    struct cmsghdr *control = CMSG_FIRSTHDR(header);
    ortet_message message = {
        .data = (uintptr_t)block,
        .data_size = size,
        .address = (uintptr_t)header->msg_name,
        .address_size = header->msg_namelen,
        .descriptors = control ? (uintptr_t)CMSG_DATA(control) : 0,
        .descriptor_count = control ? (header->msg_controllen - CMSG_LEN(0)) / sizeof(int32_t) : 0};
    ssize_t taken = receive_message(fd, &message, flags);
    size_t left = taken < 0 ? 0 : Py_MIN((size_t)taken, size);
    const char *at = block;
    for (const struct iovec *part = header->msg_iov; left; part++) {
        size_t piece = Py_MIN(left, part->iov_len);
        memcpy(part->iov_base, at, piece);
        at += piece;
        left -= piece;
    }
    free(block);
    if (taken < 0)
        return -1;
    header->msg_namelen = message.address_size;
    header->msg_flags = (int)message.flags;
    header->msg_controllen =
        message.descriptor_count ? CMSG_LEN(message.descriptor_count * sizeof(int32_t)) : 0;
    if (control && message.descriptor_count)
        *control = (struct cmsghdr){header->msg_controllen, SOL_SOCKET, SCM_RIGHTS};
    return taken;
}
