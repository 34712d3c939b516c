/* Redirections to /dev/tcp/HOST/PORT and /dev/udp/HOST/PORT, on the sandbox's loopback. */
#include "config.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdio.h>
#include <unistd.h>

#include "shell.h"

#include "../../socket_abi.h"

long __from_wasi(int error); /* the C library's */

static int fail(int error) {
    errno = error;
    return -1;
}

/* Returns the size of the address, or 0 if the host's name is unknown. */
static size_t find_host(struct sockaddr_storage *out, const char *host, unsigned short port) {
    struct sockaddr_in four = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    struct sockaddr_in6 six = {AF_INET6, htons(port), .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    unsigned char *part = (unsigned char *)&four.sin_addr;
    if (STREQ(host, "::1")) {
        memcpy(out, &six, sizeof six);
        return sizeof six;
    }
    char rest;
    if (!STREQ(host, "localhost") && !STREQ(host, current_host_name) &&
        sscanf(host, "%hhu.%hhu.%hhu.%hhu%c", part, part + 1, part + 2, part + 3, &rest) != 4)
        return 0;
    memcpy(out, &four, sizeof four);
    return sizeof four;
}

int netopen(char *path) {
    char host[256], rest;
    unsigned port = 0;
    struct sockaddr_storage address;
    if (sscanf(path + strlen("/dev/tcp/"), "%255[^/]/%u%c", host, &port, &rest) != 2 ||
        port > UINT16_MAX) {
        internal_error("%s: bad network path specification", path);
        return fail(EINVAL);
    }
    size_t size = find_host(&address, host, port);
    int type = path[strlen("/dev/")] == 't' ? ORTET_SOCK_STREAM : ORTET_SOCK_DGRAM;
    int fd = size ? ortet_socket(address.ss_family, type, 0) : 0;
    if (fd < 0)
        return fail(-__from_wasi(-fd));
    int error = size ? -__from_wasi(-ortet_socket_connect(fd, &address, size)) : ENETUNREACH;
    if (!error)
        return fd;
    if (size)
        (void)close(fd);
    if (error == ENETUNREACH)
        internal_error("%s: this sandbox's sockets reach only localhost; for HTTP use curl", host);
    else
        internal_error("connect: %s", strerror(error));
    return fail(error);
}
