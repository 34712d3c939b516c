/* For git's own protocol and its daemons. The shell's programs reach a network only by HTTP. */
#include <errno.h>
#include <netdb.h>
#include <sys/socket.h>

#pragma clang diagnostic ignored "-Wc23-extensions"

int getaddrinfo(const char *, const char *, const struct addrinfo *, struct addrinfo **) {
    return EAI_FAIL;
}

const char *gai_strerror(int) {
    return "the sandbox reaches other hosts only by http:// and https://";
}

void freeaddrinfo(struct addrinfo *) {}

int getnameinfo(const struct sockaddr *, socklen_t, char *, socklen_t, char *, socklen_t, int) {
    return EAI_FAIL;
}

#define REFUSED(name, ...)  \
    int name(__VA_ARGS__) { \
        errno = ENOSYS;     \
        return -1;          \
    }
REFUSED(socket, int, int, int)
REFUSED(shutdown, int, int)
REFUSED(connect, int, const struct sockaddr *, socklen_t)
REFUSED(setsockopt, int, int, int, const void *, socklen_t)
