/* What a transfer waits for: descriptors, and a deadline. */
#ifndef ORTET_BASE_WAIT_SET_H
#define ORTET_BASE_WAIT_SET_H

#include <poll.h>
#include <stdbool.h>

#include "base/clock.h"

/* A run has at most 32 HTTP transfers and 8 store operations, each with up to three sockets. */
enum { MOST_AWAITED = 128 };

typedef struct wait_set {
    uint64_t deadline; /* a clock_now() time or NEVER */
    nfds_t count;
    struct pollfd fds[MOST_AWAITED];
} wait_set;

static inline void wait_init(wait_set *self, uint64_t deadline) {
    self->deadline = deadline;
    self->count = 0;
}

static inline void wait_until(wait_set *self, uint64_t deadline) {
    self->deadline = min_u64(self->deadline, deadline);
}

/* Sets the events that `fd` is awaited for; none removes it. If the set is full, its wait ends at
 * once, and the result is false. */
bool ortet__wait_for(wait_set *self, int fd, short events);

/* Blocks until a descriptor is ready, the deadline has passed or a signal has come. */
void ortet__wait(wait_set *self);

/* A new descriptor that is readable while any in the set is ready. -1 with errno set. */
int ortet__wait_descriptor(const wait_set *self);

#endif
