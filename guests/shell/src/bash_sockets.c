/* Redirections to /dev/tcp/HOST/PORT and /dev/udp/HOST/PORT, on the sandbox's loopback. */
#include "config.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

#include "shell.h"

#include "../../socket_abi.h"

long __from_wasi(int error); /* the C library's */

static int fail(int error) {
    errno = error;
    return -1;
}

/* Takes a number and the letter `end` after it. Negative if there is none up to `most`. */
static long take_number(const char **text, char end, long most) {
    char *rest = NULL;
    long number = strtol(*text, &rest, 10);
    bool is_good = rest != *text && *rest == end && number <= most;
    *text = rest + (is_good && end);
    return is_good ? number : -1;
}

/* Returns the size of the address, or 0 if the host's name is unknown. */
static size_t find_host(struct sockaddr_storage *out, const char *host, unsigned short port) {
    struct sockaddr_in four = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    struct sockaddr_in6 six = {AF_INET6, htons(port), .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    if (STREQ(host, "::1")) {
        memcpy(out, &six, sizeof six);
        return sizeof six;
    }
    bool is_named = STREQ(host, "localhost") || STREQ(host, current_host_name);
    for (size_t i = 0; !is_named && i < sizeof four.sin_addr; i++) {
        long part = take_number(&host, i + 1 < sizeof four.sin_addr ? '.' : 0, UINT8_MAX);
        if (part < 0)
            return 0;
        ((uint8_t *)&four.sin_addr)[i] = (uint8_t)part;
    }
    memcpy(out, &four, sizeof four);
    return sizeof four;
}

int netopen(char *path) {
    char host[256];
    struct sockaddr_storage address;
    const char *name = path + strlen("/dev/tcp/"), *rest = name + strcspn(name, "/");
    (void)snprintf(host, sizeof host, "%.*s", (int)(rest - name), name);
    rest += *rest == '/';
    long port = take_number(&rest, 0, UINT16_MAX);
    if (port < 0) {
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
