/* The one call in which the process waits for descriptors, time, answers and signals at once. */
#include "fiber.h"

#include <errno.h>
#include <wasi/api.h>

/* Room for the time to be added to a clock's reading. */
#define WAIT_MAX_SECONDS 1e9

/* Linux's bits for poll(), which are not the C library's. */
enum { READABLE = 1, WRITABLE = 4, FAILED = 8, HUNG_UP = 16, CLOSED = 32 };

int64_t nanoseconds_of(PyObject *seconds) {
    double length = PyFloat_AsDouble(seconds);
    if (length == -1 && PyErr_Occurred())
        return -1;
    return length > 0 ? (int64_t)ceil(fmin(length, WAIT_MAX_SECONDS) * 1e9) : 0;
}

static bool is_socket(__wasi_fd_t fd) {
    __wasi_fdstat_t status;
    return __wasi_fd_fdstat_get(fd, &status) == 0 &&
           (status.fs_filetype == __WASI_FILETYPE_SOCKET_STREAM ||
            status.fs_filetype == __WASI_FILETYPE_SOCKET_DGRAM);
}

static long bits_of(const __wasi_event_t *event) {
    bool reads = event->type == __WASI_EVENTTYPE_FD_READ;
    if (event->error)
        return event->error == __WASI_ERRNO_BADF ? CLOSED : FAILED;
    if (!(event->fd_readwrite.flags & __WASI_EVENTRWFLAGS_FD_READWRITE_HANGUP))
        return reads ? READABLE : WRITABLE;
    if (!reads)
        return WRITABLE | FAILED;
    return is_socket((__wasi_fd_t)event->userdata) ? READABLE : HUNG_UP;
}

/* Fills in a subscription for each of the list's descriptors. Returns the next, or NULL. */
static __wasi_subscription_t *subscribe(__wasi_subscription_t *to, PyObject *list, uint8_t type) {
    for (Py_ssize_t i = 0; to && i < PyList_GET_SIZE(list); i++) {
        PyObject *item = PyList_GET_ITEM(list, i);
        int fd = PyLong_Check(item) ? PyLong_AsInt(item) : -1;
        if (PyErr_Occurred())
            return NULL;
        *to++ = (__wasi_subscription_t){(uint32_t)fd, {type, {.fd_read = {(__wasi_fd_t)fd}}}};
    }
    return to;
}

static PyObject *list_events(const __wasi_event_t *events, size_t count) {
    PyObject *found = PyDict_New();
    for (const __wasi_event_t *each = events; found && each < events + count; each++) {
        if (each->type != __WASI_EVENTTYPE_FD_READ && each->type != __WASI_EVENTTYPE_FD_WRITE)
            continue;
        PyObject *fd = PyLong_FromLong((long)each->userdata);
        PyObject *known = fd ? PyDict_GetItemWithError(found, fd) : NULL;
        long bits = bits_of(each) | (known ? PyLong_AsLong(known) : 0);
        if (!fd || PyDict_SetItem(found, fd, PyLong_FromLong(bits)) < 0) /* a small int */
            Py_CLEAR(found);
        Py_XDECREF(fd);
    }
    return found;
}

static int idle_poll(const __wasi_subscription_t *all, __wasi_event_t *events, size_t count,
                     size_t *fired) {
    int failure = __wasi_poll_oneoff(all, events, count, fired);
    /* A wait that an event has ended does not fail, though a signal may have come with it. */
    if (failure == EINTR || signals_may_come())
        signals_collect();
    if (failure == EINTR)
        *fired = 0;
    return failure == EINTR ? 0 : failure;
}

static PyObject *poll_descriptors(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *reading, *writing, *timeout;
    int takes_answer;
    if (!PyArg_ParseTuple(arguments, "O!O!Op", &PyList_Type, &reading, &PyList_Type, &writing,
                          &timeout, &takes_answer))
        return NULL;
    int64_t length = timeout == Py_None ? 0 : nanoseconds_of(timeout);
    if (length < 0)
        return NULL;
    size_t most = (size_t)(PyList_GET_SIZE(reading) + PyList_GET_SIZE(writing)) + 2;
    __wasi_subscription_t *all = PyMem_Calloc(most, sizeof *all + sizeof(__wasi_event_t));
    if (!all)
        return PyErr_NoMemory();
    __wasi_event_t *events = (__wasi_event_t *)(all + most);
    __wasi_subscription_t *end = subscribe(subscribe(all, reading, __WASI_EVENTTYPE_FD_READ),
                                           writing, __WASI_EVENTTYPE_FD_WRITE);
    PyObject *found = NULL;
    if (end) {
        if (takes_answer || timeout == Py_None) /* the list must not be empty */
            end++->u.tag = ORTET_POLL_ANSWER;
        if (timeout != Py_None)
            end++->u.u.clock = (__wasi_subscription_clock_t){.id = __WASI_CLOCKID_MONOTONIC,
                                                             .timeout = (uint64_t)length};
        size_t fired = 0;
        if (!running_fiber && (timeout == Py_None || length) && !takes_answer)
            background_before_wait(arguments, all);
        errno = idle_poll(all, events, (size_t)(end - all), &fired);
        found = errno ? PyErr_SetFromErrno(PyExc_OSError) : list_events(events, fired);
    }
    PyMem_Free(all);
    return found;
}

PyMethodDef idle_functions[] = {
    {"poll", poll_descriptors, METH_VARARGS,
     "(reading, writing, timeout, takes_answer): the bits of each descriptor that is ready. All "
     "threads wait, and a signal or a stop ends the wait."},
    {0},
};
