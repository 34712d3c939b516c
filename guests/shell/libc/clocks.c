/* System calls that read clocks or wait. A time is two 64-bit words: seconds and nanoseconds. */
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>

#include "../../machine_abi.h"
#include "system.h"

#define FOREVER UINT64_MAX

static uint64_t to_nanoseconds(const int64_t *time) {
    const int64_t longest = INT64_MAX / NANOSECONDS - 1;
    return (uint64_t)(time[0] < longest ? time[0] : longest) * NANOSECONDS + (uint32_t)time[1];
}

static void from_nanoseconds(int64_t *out, uint64_t time) {
    out[0] = (int64_t)(time / NANOSECONDS);
    out[1] = (int64_t)(time % NANOSECONDS);
}

static uint64_t read_clock(clockid_t clock) {
    ortet_usage used = {0};
    if (clock == CLOCK_PROCESS_CPUTIME_ID || clock == CLOCK_THREAD_CPUTIME_ID)
        return ortet_get_usage(&used) < 0 ? 0 : used.cpu;
    uint64_t time = 0;
    wasi_clock_time_get(clock != CLOCK_REALTIME && clock != CLOCK_REALTIME_COARSE, 1, &time);
    return time;
}

static uint64_t time_until(uint64_t end, uint64_t now) {
    return end > now ? end - now : 0;
}

/* Waits until a descriptor is ready or the time is up, and counts those that are ready. */
static long wait_for(struct pollfd *files, size_t count, uint64_t timeout) {
    if (count == 0 && timeout == FOREVER)
        return from_ortet(ortet_pause());
    if (count > FD_SETSIZE)
        return -EINVAL;
    wasi_subscription waits[2 * count + 1];
    wasi_event events[2 * count + 1];
    size_t used = 0, fired = 0;
    for (size_t i = 0; i < count; i++) {
        files[i].revents = 0;
        if (files[i].fd >= 0 && (files[i].events & POLLIN))
            waits[used++] = (wasi_subscription){i, WASI_WAIT_READ, .subject = files[i].fd};
        /* To learn at once whether a pipe is broken, as `tail -f` does, it must seem to write. */
        bool probes = timeout == 0 && !(files[i].events & POLLIN);
        if (files[i].fd >= 0 && ((files[i].events & POLLOUT) || probes))
            waits[used++] = (wasi_subscription){i, WASI_WAIT_WRITE, .subject = files[i].fd};
    }
    if (timeout != FOREVER || used == 0)
        waits[used++] = (wasi_subscription){.subject = CLOCK_MONOTONIC, .timeout = timeout};
    long ready = __from_wasi(wasi_poll_oneoff(waits, events, used, &fired));
    for (wasi_event *event = events; ready >= 0 && event < events + fired; event++) {
        if (event->kind == WASI_WAIT_CLOCK || event->user_data >= count)
            continue;
        bool is_asked = files[event->user_data].events & (POLLIN | POLLOUT);
        if (!is_asked && !event->error && !(event->flags & WASI_HANGUP))
            continue;
        short *found = &files[event->user_data].revents;
        ready += *found == 0;
        *found |= event->error ? POLLNVAL : event->kind == WASI_WAIT_READ ? POLLIN : POLLOUT;
        *found |= event->flags & WASI_HANGUP ? POLLHUP : 0;
    }
    return ready;
}

/* The same under another signal mask. Handlers must run before the old one is back. */
static long wait_masked(struct pollfd *files, size_t count, const int64_t *timeout,
                        const sigset_t *mask) {
    sigset_t before;
    if (mask) {
        sigprocmask(SIG_SETMASK, mask, &before);
        __signals_publish();
    }
    long result = wait_for(files, count, timeout ? to_nanoseconds(timeout) : FOREVER);
    if (mask) {
        __poll_signals();
        sigprocmask(SIG_SETMASK, &before, NULL);
    }
    return result;
}

static long select_files(int limit, fd_set *const sets[3], const int64_t *timeout,
                         const sigset_t *mask) {
    static const short kinds[3] = {POLLIN, POLLOUT, 0};
    struct pollfd files[FD_SETSIZE];
    size_t count = 0;
    for (int fd = 0; fd < limit && fd < FD_SETSIZE; fd++) {
        files[count] = (struct pollfd){.fd = fd};
        for (int i = 0; i < 3; i++)
            files[count].events |= sets[i] && FD_ISSET(fd, sets[i]) ? kinds[i] : 0;
        count += files[count].events != 0;
    }
    long result = wait_masked(files, count, timeout, mask), ready = 0;
    if (result < 0)
        return result;
    for (int i = 0; i < 3; i++) {
        if (sets[i])
            FD_ZERO(sets[i]);
        for (size_t at = 0; at < count; at++) {
            if (files[at].revents & POLLNVAL)
                return -EBADF;
            if (files[at].revents & kinds[i]) {
                FD_SET(files[at].fd, sets[i]);
                ready++;
            }
        }
    }
    return ready;
}

static long sleep_for(clockid_t clock, int flags, const int64_t *time, int64_t *left) {
    if (time[0] < 0 || (uint32_t)time[1] >= NANOSECONDS)
        return -EINVAL;
    uint64_t began = left || (flags & TIMER_ABSTIME) ? read_clock(clock) : 0;
    uint64_t length = time_until(to_nanoseconds(time), flags & TIMER_ABSTIME ? began : 0);
    long result = wait_for(NULL, 0, length);
    if (result == -EINTR && left)
        from_nanoseconds(left, time_until(began + length, read_clock(clock)));
    return result;
}

/* Each timer is four 32-bit words: an interval and a delay, in seconds and microseconds. */
static long set_timer(int which, const long *to, long *old) {
    if (which != ITIMER_REAL || to[0] || to[1])
        return -EINVAL;
    uint64_t left = 0;
    ortet_alarm(to_nanoseconds((int64_t[]){to[2], to[3] * 1000LL}), &left);
    old[0] = old[1] = 0;
    old[2] = (long)(left / NANOSECONDS);
    old[3] = (long)(left % NANOSECONDS / 1000);
    return 0;
}

long __time_call(long number, const long *a) {
    switch (number) {
    case SYS_clock_gettime64:
        from_nanoseconds((int64_t *)a[1], read_clock(a[0]));
        return 0;
    case SYS_clock_getres_time64:
        if (a[1])
            from_nanoseconds((int64_t *)a[1], 1);
        return 0;
    case SYS_clock_settime64:
        return -EPERM;
    case SYS_clock_nanosleep_time64:
        return sleep_for(a[0], a[1], (int64_t *)a[2], (int64_t *)a[3]);
    case SYS_ppoll_time64:
        return wait_masked((struct pollfd *)a[0], a[1], (int64_t *)a[2], (sigset_t *)a[3]);
    case SYS_pselect6_time64:
        return select_files(a[0], (fd_set *[]){(fd_set *)a[1], (fd_set *)a[2], (fd_set *)a[3]},
                            (int64_t *)a[4], a[5] ? *(sigset_t **)a[5] : NULL);
    case SYS_setitimer:
        return set_timer(a[0], (long *)a[1], (long *)a[2]);
    default:
        return NOT_MINE;
    }
}
