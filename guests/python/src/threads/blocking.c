/* The C library's calls that may block. While there are other threads, they wait in the scheduler.
 *
 * CPython lets go of the GIL around such a call, so another thread may run there. An exception
 * cannot pass through it: the call fails with EINTR, and the check that follows raises it. */
#include "fiber.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <wasi/api.h>

static bool must_not_block(void) {
    return running_fiber && (fiber_has_company() || signals_are_timed()) &&
           !PyThreadState_GetUnchecked();
}

/* False unless the descriptor is ready now. */
static bool poll_one(__wasi_event_fd_readwrite_t *out, int fd, uint8_t type) {
    __wasi_subscription_t asked[] = {{.u = {type, {.fd_read = {(__wasi_fd_t)fd}}}},
                                     {.u.u.clock.id = __WASI_CLOCKID_MONOTONIC}};
    __wasi_event_t events[Py_ARRAY_LENGTH(asked)] = {{.type = type}};
    size_t fired = 0;
    (void)__wasi_poll_oneoff(asked, events, Py_ARRAY_LENGTH(asked), &fired);
    *out = events[0].fd_readwrite;
    return events[0].type == type;
}

/* How many bytes can be moved without a wait. */
static size_t room_in(int fd, uint8_t type) {
    __wasi_event_fd_readwrite_t found;
    if (!poll_one(&found, fd, type))
        return 0;
    return found.nbytes ? (size_t)found.nbytes : SIZE_MAX;
}

/* Calls one of the scheduler's waits. False if the thread has an exception to raise. */
static bool wait_in(const char *hook, const char *format, int fd) {
    fiber *self = running_fiber;
    if (self->to_raise)
        return false;
    PyEval_RestoreThread(self->thread);
    if (!call_hook(hook, format, fd)) { /* it returns None */
        Py_XSETREF(self->to_raise, PyErr_GetRaisedException());
        preempt_look_next(self->thread);
    }
    PyEval_SaveThread();
    return !self->to_raise;
}

/* The same, once there is any. Returns 0 with an exception for the thread to raise. */
static size_t await_room(int fd, uint8_t type) {
    size_t room = room_in(fd, type);
    __wasi_fdstat_t status;
    if (!room && (__wasi_fd_fdstat_get((__wasi_fd_t)fd, &status) != 0 ||
                  (status.fs_flags & __WASI_FDFLAGS_NONBLOCK)))
        return SIZE_MAX;
    const char *format = type == __WASI_EVENTTYPE_FD_READ ? "((i)())" : "(()(i))";
    while (!room && wait_in("wait", format, fd))
        room = room_in(fd, type);
    return room;
}

static ssize_t result_of(__wasi_errno_t failure, size_t done) {
    if (!failure)
        return (ssize_t)done;
    errno = failure == ENOTCAPABLE ? EBADF : failure;
    return -1;
}

ssize_t read(int fd, void *to, size_t size) {
    if (size && must_not_block() && !await_room(fd, __WASI_EVENTTYPE_FD_READ))
        return result_of(EINTR, 0);
    if (guest.is_command && running_fiber && !PyThreadState_GetUnchecked() &&
        !room_in(fd, __WASI_EVENTTYPE_FD_READ))
        background_before_read(fd, size);
    size_t done = 0;
    __wasi_errno_t failure = __wasi_fd_read((__wasi_fd_t)fd, &(__wasi_iovec_t){to, size}, 1, &done);
    if (guest.is_command)
        rereading_note(fd, to, done);
    if (!failure && signals_may_come())
        signals_collect(); /* one may have come just before the data */
    return result_of(failure, done);
}

ssize_t write(int fd, const void *from, size_t size) {
    size_t total = 0, piece, done;
    do {
        size_t room = size && must_not_block() ? await_room(fd, __WASI_EVENTTYPE_FD_WRITE) : size;
        piece = Py_MIN(room, size - total);
        __wasi_ciovec_t part = {(const uint8_t *)from + total, piece};
        __wasi_errno_t failure =
            size && !room ? EINTR : __wasi_fd_write((__wasi_fd_t)fd, &part, 1, &done);
        if (failure)
            return result_of(total ? 0 : failure, total);
        total += done;
    } while (done == piece && total < size);
    return (ssize_t)total;
}

static bool lacks_writer(int fd) {
    __wasi_event_fd_readwrite_t found;
    return poll_one(&found, fd, __WASI_EVENTTYPE_FD_READ) &&
           (found.flags & __WASI_EVENTRWFLAGS_FD_READWRITE_HANGUP);
}

/* Nothing announces the other end of a FIFO, so this looks for it now and then. */
int ortet_open_in_turn(const char *path, int flags, int mode) {
    struct stat status;
    if (!must_not_block() || !fiber_has_company() || (flags & O_NONBLOCK) ||
        stat(path, &status) < 0 || !S_ISFIFO(status.st_mode) || strncmp(path, "/dev/", 5) == 0)
        return open(path, flags, mode);
    int fd = open(path, flags | O_NONBLOCK, mode);
    while (fd < 0 ? errno == ENXIO : !(flags & O_WRONLY) && lacks_writer(fd)) {
        if (!wait_in("nap", "()", fd)) {
            if (fd >= 0)
                (void)close(fd);
            return (int)result_of(EINTR, 0);
        }
        fd = fd < 0 ? open(path, flags | O_NONBLOCK, mode) : fd;
    }
    if (fd >= 0)
        (void)fcntl(fd, F_SETFL, flags);
    return fd;
}

int ortet_nap(void) {
    return call_hook("nap", "()") ? 0 : -1;
}
