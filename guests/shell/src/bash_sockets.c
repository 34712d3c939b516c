/* Redirections to /dev/tcp/HOST/PORT and /dev/udp/HOST/PORT, on the sandbox's loopback. */
#include "config.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "shell.h"

#include "../../socket_abi.h"
#include "local_address.h"

long __from_wasi(int error); /* the C library's */

static int fail(int error) {
    errno = error;
    return -1;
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
        internal_error("%s: %s", host, ONLY_LOCALHOST);
    else
        internal_error("connect: %s", strerror(error));
    return fail(error);
}
