#include "base/wakeup.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define UNWOKEN_SLEEP (4 * MILLISECOND)

/* In a forked child the condition may still count a thread of the parent, and is of no use. */
static bool has_condition(const wakeup *self) {
    return self->generation == ortet__generation();
}

static void close_pipe(wakeup *self) {
    if (self->joined != self->pipe[0])
        (void)close(self->joined);
    (void)close(self->pipe[0]);
    (void)close(self->pipe[1]);
    self->is_polled = false;
}

/* The pipe is empty and its reading end is open, so this neither blocks nor raises SIGPIPE. */
static void make_readable(const wakeup *self) {
    while (write(self->pipe[1], "", 1) < 0 && errno == EINTR) {
    }
}

void ortet__wakeup_destroy(wakeup *self) {
    if (self->is_polled)
        close_pipe(self);
    if (has_condition(self))
        (void)pthread_cond_destroy(&self->rung);
}

void ortet__wakeup_ring(wakeup *self, lock *guard) {
    lock_take(guard);
    if (self->is_polled && !self->has_rung)
        make_readable(self);
    self->has_rung = true;
    if (has_condition(self))
        (void)pthread_cond_broadcast(&self->rung);
    lock_release(guard);
}

static int open_pipe(wakeup *self, lock *guard) {
    if (self->is_polled)
        return 0;
    if (pipe2(self->pipe, O_CLOEXEC | O_NONBLOCK))
        return errno;
    self->joined = self->pipe[0];
    lock_take(guard);
    self->is_polled = true;
    if (self->has_rung)
        make_readable(self);
    lock_release(guard);
    return 0;
}

static void sleep_among(wakeup *self, lock *guard, wait_set *others) {
    bool was_polled = self->is_polled;
    /* A process that has no descriptor left still hears of a ring, a little later. */
    if (open_pipe(self, guard))
        wait_until(others, clock_now() + UNWOKEN_SLEEP);
    else
        (void)ortet__wait_for(others, self->pipe[0], POLLIN);
    ortet__wait(others);
    if (!was_polled)
        ortet__wakeup_end_polling(self, guard);
}

void ortet__wakeup_sleep(wakeup *self, lock *guard, wait_set *others) {
    uint64_t deadline = others->deadline;
    if (others->count && deadline > clock_now()) {
        sleep_among(self, guard, others);
        return;
    }
    lock_take(guard);
    if (!has_condition(self))
        ortet__condition_init(&self->rung);
    self->generation = ortet__generation();
    while (!self->has_rung && clock_now() < deadline)
        ortet__condition_wait(&self->rung, guard, deadline);
    if (!self->is_polled) /* or the next ring would write a second byte */
        self->has_rung = false;
    lock_release(guard);
}

int ortet__wakeup_begin_polling(int *fd, wakeup *self, lock *guard, wait_set *others) {
    int failure = open_pipe(self, guard);
    if (failure)
        return failure;
    if (others->count && self->joined == self->pipe[0]) {
        (void)ortet__wait_for(others, self->pipe[0], POLLIN);
        int joined = ortet__wait_descriptor(others);
        if (joined < 0)
            return errno;
        self->joined = joined;
    }
    *fd = self->joined;
    return 0;
}

void ortet__wakeup_end_polling(wakeup *self, lock *guard) {
    if (!self->is_polled)
        return;
    lock_take(guard);
    close_pipe(self);
    self->has_rung = false;
    lock_release(guard);
}
