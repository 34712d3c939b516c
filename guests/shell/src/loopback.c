#include "loopback.h"

#include <errno.h>
#include <poll.h>
#include <time.h>
#include <unistd.h>

#include "../../socket_abi.h"

long __from_wasi(int error); /* the C library's */

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static int64_t time_left(int64_t deadline) {
    int64_t left = deadline < 0 ? -1 : deadline - now();
    return deadline >= 0 && left < 0 ? 0 : left;
}

/* Makes `reply` the answer, or sets `*failure` to a negated errno. */
static bool await_reply(wire_writer *reply, long *failure, int fd, const wire_writer *message,
                        int64_t deadline) {
    for (;;) {
        int32_t length =
            ortet_http_finish(fd, message->data, message->length, reply->data, reply->length);
        if (reply->data && length >= 0 && (uint32_t)length <= reply->length)
            return true;
        if (length > 0) {
            free(reply->data);
            *reply = (wire_writer){.data = malloc(length), .length = length};
            *failure = -ENOMEM;
            if (!reply->data)
                return false;
            continue;
        }
        int64_t left = time_left(deadline);
        *failure = left ? __from_wasi(-length) : -ETIMEDOUT;
        if (*failure != -EAGAIN)
            return false;
        struct timespec patience = {left / 1000000000, left % 1000000000};
        (void)ppoll(&(struct pollfd){fd, POLLIN, 0}, 1, left < 0 ? NULL : &patience, NULL);
    }
}

answer http_call(const wire_writer *message, int64_t timeout) {
    int64_t deadline = timeout < 0 ? -1 : now() + timeout;
    for (wire_writer hop = *message;;) {
        int32_t fd = hop.failed ? -1 : ortet_http_begin(hop.data, hop.length);
        long failure = fd < 0 ? __from_wasi(-fd) : 0;
        if (hop.failed || failure == -ECONNREFUSED)
            return gate_call(&hop, time_left(deadline));
        wire_writer reply = {0};
        bool is_answered = fd >= 0 && await_reply(&reply, &failure, fd, &hop, deadline);
        if (fd >= 0)
            (void)close(fd);
        if (!is_answered) {
            free(reply.data);
            return (answer){NULL, failure == -ETIMEDOUT ? "Timeout" : "HTTPFailed",
                            strerror(-failure), NULL};
        }
        const uint8_t *next = wire_find(reply.data, "next");
        if (!next)
            return answer_of(reply.data);
        hop = (wire_writer){.data = (uint8_t *)next, .length = reply.data + reply.length - next};
    }
}
