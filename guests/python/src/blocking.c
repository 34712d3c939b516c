/* The C library's calls that may block. While there are other threads, they wait in the scheduler.
 *
 * CPython lets go of the GIL around such a call, so another thread may run there. An exception
 * cannot pass through it: the call fails with EINTR, and the check that follows raises it. */
#include "fiber.h"

#include <errno.h>
#include <unistd.h>
#include <wasi/api.h>

static bool must_not_block(void) {
    return running_fiber && (fiber_has_company() || signals_are_timed()) &&
           !PyThreadState_GetUnchecked();
}

/* How many bytes can be moved without a wait. */
static size_t room_in(int fd, uint8_t type) {
    __wasi_subscription_t asked[] = {{.u = {type, {.fd_read = {(__wasi_fd_t)fd}}}},
                                     {.u.u.clock.id = __WASI_CLOCKID_MONOTONIC}};
    __wasi_event_t events[Py_ARRAY_LENGTH(asked)];
    size_t fired = 0;
    if (__wasi_poll_oneoff(asked, events, Py_ARRAY_LENGTH(asked), &fired) != 0)
        return SIZE_MAX;
    if (events[0].type != type)
        return 0;
    return events[0].fd_readwrite.nbytes ? (size_t)events[0].fd_readwrite.nbytes : SIZE_MAX;
}

/* The same, once there is any. Returns 0 with an exception for the thread to raise. */
static size_t await_room(int fd, uint8_t type) {
    size_t room = room_in(fd, type);
    __wasi_fdstat_t status;
    if (!room && (__wasi_fd_fdstat_get((__wasi_fd_t)fd, &status) != 0 ||
                  (status.fs_flags & __WASI_FDFLAGS_NONBLOCK)))
        return SIZE_MAX;
    fiber *self = running_fiber;
    while (!room && !self->to_raise) {
        PyEval_RestoreThread(self->thread);
        const char *format = type == __WASI_EVENTTYPE_FD_READ ? "((i)())" : "(()(i))";
        if (!call_hook("wait", format, fd)) { /* it returns None */
            Py_XSETREF(self->to_raise, PyErr_GetRaisedException());
            preempt_look_next(self->thread);
        }
        PyEval_SaveThread();
        room = self->to_raise ? 0 : room_in(fd, type);
    }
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

int ortet_nap(void) {
    return call_hook("nap", "()") ? 0 : -1;
}
