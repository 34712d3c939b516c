/* `nc`: the usual options of OpenBSD's netcat, on the sandbox's loopback. */
#include <err.h>
#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#include "../../socket_abi.h"
#include "local_address.h"

long __from_wasi(int error); /* the C library's */

#define USAGE \
    "usage: nc [-46CdhklNnUuvz] [-p port] [-q seconds] [-w timeout] [destination] [port]\n"

static bool has[UCHAR_MAX + 1];                   /* by the option's letter */
static long idle_seconds = -1, quit_seconds = -1; /* -w and -q */

/* Turns a result of the host's into one of the C library's. */
static int checked(int32_t result) {
    if (result < 0)
        errno = -__from_wasi(-result);
    return result < 0 ? -1 : result;
}

static long number_from(const char *text, long most, const char *what) {
    const char *rest = text;
    long number = take_number(&rest, 0, most);
    if (number < 0)
        errx(1, "%s invalid: %s", what, text);
    return number;
}

static int64_t milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* ---- Copying. */

/* What has been read from standard input, and not yet sent. */
typedef struct outbox {
    char data[2 << 14];
    size_t start, end;
} outbox;

/* False at the end of the input. */
static bool fill(outbox *self) {
    char piece[sizeof self->data / 2];
    ssize_t got = read(STDIN_FILENO, piece, sizeof piece);
    self->start = self->end = 0;
    for (ssize_t i = 0; i < got; i++) {
        if (has['C'] && piece[i] == '\n' && !(i && piece[i - 1] == '\r'))
            self->data[self->end++] = '\r';
        self->data[self->end++] = piece[i];
    }
    return got > 0;
}

/* It never waits, since the peer may be waiting to be read from. False if the peer has gone. */
static bool send_some(outbox *self, int fd) {
    ortet_message message = {.data = (uintptr_t)(self->data + self->start),
                             .data_size = self->end - self->start};
    int sent = checked(ortet_socket_send(fd, &message, ORTET_MSG_DONTWAIT | ORTET_MSG_NOSIGNAL));
    self->start += sent > 0 ? sent : 0;
    return sent >= 0 || errno == EAGAIN;
}

static bool show_received(int fd) {
    char piece[1 << 16];
    ssize_t got = read(fd, piece, sizeof piece);
    return got > 0 && fwrite(piece, got, 1, stdout) && !fflush(stdout);
}

/* Ends once the peer has no more to say, and all the input that is at hand has been sent. */
static void converse(int fd) {
    outbox out = {0};
    bool has_input = !has['d'], has_peer = true;
    for (int64_t quits_at = -1;;) {
        bool is_sending = out.start < out.end;
        struct pollfd waits[] = {
            {has_input && !is_sending ? STDIN_FILENO : -1, POLLIN, 0},
            {has_peer ? fd : -1, POLLIN, 0},
            {is_sending ? fd : -1, POLLOUT, 0},
        };
        int64_t patience = idle_seconds < 0 ? -1 : idle_seconds * 1000;
        if (quits_at >= 0 && (patience = quits_at - milliseconds()) <= 0)
            return;
        if (poll(waits, 3, has_peer || is_sending ? (int)patience : 0) <= 0)
            return;
        if (waits[0].revents && !(has_input = fill(&out))) {
            if (has['N'] || quit_seconds >= 0)
                (void)ortet_socket_shutdown(fd, SHUT_WR);
            quits_at = quit_seconds < 0 ? -1 : milliseconds() + quit_seconds * 1000;
        }
        if (waits[1].revents)
            has_peer = show_received(fd);
        if (waits[2].revents && !send_some(&out, fd)) {
            has_input = false;
            out.start = out.end;
        }
    }
}

/* ---- Connecting. */

typedef struct address {
    struct sockaddr_storage bytes;
    size_t size;
} address;

static address address_of(const char *host, long port) {
    address found = {0};
    if (has['U']) {
        struct sockaddr_un *named = (struct sockaddr_un *)&found.bytes;
        named->sun_family = AF_UNIX;
        found.size = sizeof *named;
        if (strlcpy(named->sun_path, host, sizeof named->sun_path) >= sizeof named->sun_path)
            errx(1, "%s: %s", host, strerror(ENAMETOOLONG));
    } else if (!(found.size = find_host(
                     &found.bytes, has['6'] && !strcmp(host, "localhost") ? "::1" : host, port))) {
        errx(1, "%s: %s", host, ONLY_LOCALHOST);
    }
    return found;
}

static int new_socket(const address *at) {
    int type = has['u'] ? ORTET_SOCK_DGRAM : ORTET_SOCK_STREAM;
    int fd = checked(ortet_socket(at->bytes.ss_family, type, 0));
    if (fd < 0)
        err(1, "socket");
    return fd;
}

static bool call(const char *host, long port) {
    address to = address_of(host, port);
    int fd = new_socket(&to);
    const char *protocol = has['u'] ? "udp" : "tcp";
    bool is_connected = !checked(ortet_socket_connect(fd, &to.bytes, to.size));
    if (!is_connected && errno == ENETUNREACH)
        errx(1, "%s: %s", host, ONLY_LOCALHOST);
    if (!is_connected && has['U'])
        warn("%s", host);
    else if (!is_connected && has['v'])
        warn("connect to %s port %ld (%s) failed", host, port, protocol);
    else if (has['v'] && !has['U'])
        (void)fprintf(stderr, "Connection to %s %ld port [%s/*] succeeded!\n", host, port,
                      protocol);
    if (is_connected && !has['z'])
        converse(fd);
    (void)close(fd);
    return is_connected;
}

/* Datagrams go on with whoever sent the first. */
static int await_sender(int fd) {
    address from = {0};
    ortet_message message = {.address = (uintptr_t)&from.bytes, .address_size = sizeof from.bytes};
    if (checked(ortet_socket_receive(fd, &message, ORTET_MSG_PEEK)) < 0)
        return -1;
    if (!has['k'])
        (void)ortet_socket_connect(fd, &from.bytes, message.address_size);
    return dup(fd);
}

static void serve(const char *host, long port) {
    address at = address_of(host, port);
    int listener = new_socket(&at);
    if (checked(ortet_socket_bind(listener, &at.bytes, at.size)) < 0 ||
        (!has['u'] && checked(ortet_socket_listen(listener)) < 0))
        err(1, NULL);
    if (has['v'])
        (void)fprintf(stderr, has['U'] ? "Listening on %s\n" : "Listening on %s %ld\n", host, port);
    do {
        int fd = has['u'] ? await_sender(listener) : checked(ortet_socket_accept(listener, 0));
        if (fd < 0)
            err(1, "accept");
        converse(fd);
        (void)close(fd);
    } while (has['k']);
}

/* Each word is a port, or a range such as 20-30. True if any took the call. */
static bool call_each(const char *host, char **ports) {
    bool is_taken = false;
    for (; *ports; ports++) {
        const char *first = strsep(ports, "-"), *last = *ports ?: first;
        for (long port = number_from(first, UINT16_MAX, "port number");
             port <= number_from(last, UINT16_MAX, "port number"); port++)
            is_taken |= call(host, port);
    }
    return is_taken;
}

int main(int argc, char **argv) {
    enum { MOST_SECONDS = INT_MAX / 1000 };
    const char *own_port = NULL;
    for (int option; (option = getopt_long(argc, argv, "46CdhklNnp:q:Uuvw:z", &(struct option){0},
                                           NULL)) >= 0;) {
        has[option] = true;
        if (option == 'p')
            own_port = optarg;
        else if (option == 'w')
            idle_seconds = number_from(optarg, MOST_SECONDS, "timeout");
        else if (option == 'q' && *optarg != '-')
            quit_seconds = number_from(optarg, MOST_SECONDS, "quit timer");
    }
    char **words = argv + optind;
    int count = argc - optind;
    if (own_port && !has['l'])
        errx(1, "option -p: only a listener's port can be chosen in this sandbox");
    bool is_whole = has['U']   ? count == 1
                    : has['l'] ? count + !!own_port == 1 || count + !!own_port == 2
                               : count >= 2;
    if (has['?'] || has['h'] || !is_whole) {
        (void)fputs(USAGE, stderr);
        return !has['h'];
    }
    if (!has['l'])
        return !(has['U'] ? call(words[0], 0) : call_each(words[0], words + 1));
    const char *port = has['U'] ? "0" : own_port ?: words[--count];
    serve(count      ? words[0]
          : has['6'] ? "::"
                     : "0.0.0.0",
          number_from(port, UINT16_MAX, "port number"));
    return 0;
}
