#include "base/wait_set.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>
#ifdef __APPLE__
#include <sys/event.h>
#else
#include <sys/epoll.h>
#endif

bool ortet__wait_for(wait_set *self, int fd, short events) {
    nfds_t at = 0;
    while (at < self->count && self->fds[at].fd != fd)
        at++;
    if (at < self->count)
        self->fds[at] = self->fds[--self->count];
    if (self->count == MOST_AWAITED && events) {
        self->deadline = 0;
        return false;
    }
    if (events)
        self->fds[self->count++] = (struct pollfd){.fd = fd, .events = events};
    return true;
}

void ortet__wait(wait_set *self) {
    uint64_t left = time_add(time_until(self->deadline, clock_now()), MILLISECOND - 1);
    (void)poll(self->fds, self->count, (int)min_u64(left / MILLISECOND, INT_MAX));
}

#ifdef __APPLE__
static int new_queue(void) {
    return kqueue();
}

static int add_to_queue(int queue, struct pollfd each) {
    struct kevent changes[2];
    int count = 0;
    if (each.events & POLLIN)
        EV_SET(&changes[count++], (uintptr_t)each.fd, EVFILT_READ, EV_ADD, 0, 0, NULL);
    if (each.events & POLLOUT)
        EV_SET(&changes[count++], (uintptr_t)each.fd, EVFILT_WRITE, EV_ADD, 0, 0, NULL);
    return kevent(queue, changes, count, NULL, 0, NULL);
}
#else
static int new_queue(void) {
    return epoll_create1(EPOLL_CLOEXEC);
}

static int add_to_queue(int queue, struct pollfd each) {
    _Static_assert(POLLIN == EPOLLIN && POLLOUT == EPOLLOUT, "the events are passed on");
    return epoll_ctl(queue, EPOLL_CTL_ADD, each.fd,
                     &(struct epoll_event){.events = (uint32_t)each.events});
}
#endif

int ortet__wait_descriptor(const wait_set *self) {
    int queue = new_queue();
    for (nfds_t i = 0; queue >= 0 && i < self->count; i++) {
        if (add_to_queue(queue, self->fds[i])) {
            int failure = errno;
            (void)close(queue);
            errno = failure;
            return -1;
        }
    }
    return queue;
}
