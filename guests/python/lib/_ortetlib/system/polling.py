"""What `select` offers, on our scheduler and with Linux's numbers."""

import errno
import math
import os
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress
from operator import index
from typing import Any

import _ortet

from ..concurrency import scheduler

POLLIN, POLLPRI, POLLOUT, POLLERR, POLLHUP, POLLNVAL = 1, 2, 4, 8, 16, 32
POLLRDNORM, POLLRDBAND, POLLWRNORM, POLLWRBAND, POLLMSG, POLLRDHUP = 64, 128, 256, 512, 1024, 8192
PIPE_BUF = 4096

_READS, _WRITES = POLLIN | POLLRDNORM, POLLOUT | POLLWRNORM
_ALWAYS = POLLERR | POLLHUP | POLLNVAL
_GET_FLAGS = 3  # F_GETFL


def _descriptor(file: Any) -> int:
    if not isinstance(file, int):
        if not hasattr(file, "fileno"):
            raise TypeError("argument must be an int, or have a fileno() method.")
        file = file.fileno()
        if not isinstance(file, int):
            raise TypeError("fileno() returned a non-integer")
    if file < 0:
        raise ValueError(f"file descriptor cannot be a negative integer ({file})")
    if file >= 1 << 31:
        raise OverflowError("Python int too large to convert to C int")
    return int(file)


def _length_of_time(timeout: Any, complaint: str) -> float:
    if not isinstance(timeout, float):
        try:
            return index(timeout)
        except TypeError:
            raise TypeError(complaint) from None
    if math.isnan(timeout):
        raise ValueError("Invalid value NaN (not a number)")
    return timeout


def _await_any(reading: list[int], writing: list[int], timeout: float | None) -> dict[int, int]:
    found: dict[int, int] = scheduler.until(
        lambda: _ortet.poll(reading, writing, 0, False), reading, writing, timeout
    )
    if timeout == 0 and not found:
        scheduler.give_way()  # the caller is polling, and for another thread's work
    return found


def select(
    rlist: Iterable[Any], wlist: Iterable[Any], xlist: Iterable[Any], timeout: Any = None, /
) -> tuple[list[Any], list[Any], list[Any]]:
    """Wait until one or more file descriptors are ready for some kind of I/O."""
    if timeout is not None:
        timeout = _length_of_time(timeout, "timeout must be a float or None")
        if timeout < 0:
            raise ValueError("timeout must be non-negative")
    readers, writers, others = (
        [(file, _descriptor(file)) for file in files] for files in (rlist, wlist, xlist)
    )
    for _, fd in others:
        os.fstat(fd)
    found = _await_any([fd for _, fd in readers], [fd for _, fd in writers], timeout)
    if any(bits & POLLNVAL for bits in found.values()):
        raise OSError(errno.EBADF, os.strerror(errno.EBADF))
    return (
        [file for file, fd in readers if found.get(fd, 0) & (POLLIN | POLLHUP | POLLERR)],
        [file for file, fd in writers if found.get(fd, 0) & (POLLOUT | POLLERR)],
        [],
    )


def _event_mask(eventmask: int) -> int:
    if index(eventmask) < 0:
        raise ValueError("value must be positive")
    if eventmask > 0xFFFF:
        raise OverflowError("Python int too large for C unsigned short")
    return eventmask


class poll:
    """A set of file descriptors that can be polled for I/O events."""

    __module__ = "select"

    def __init__(self) -> None:
        self._masks: dict[int, int] = {}

    def register(self, fd: Any, eventmask: int = POLLIN | POLLPRI | POLLOUT, /) -> None:
        self._masks[_descriptor(fd)] = _event_mask(eventmask)

    def modify(self, fd: Any, eventmask: int, /) -> None:
        if _descriptor(fd) not in self._masks:
            raise OSError(errno.ENOENT, os.strerror(errno.ENOENT))
        self.register(fd, eventmask)

    def unregister(self, fd: Any, /) -> None:
        del self._masks[_descriptor(fd)]

    def poll(self, timeout: Any = None, /) -> list[tuple[int, int]]:
        if timeout is not None:
            timeout = _length_of_time(timeout, "timeout must be an integer or None")
            if abs(timeout) >= 1 << 31:
                raise OverflowError("timeout is too large")
        masks = {fd: _possible(fd, mask) for fd, mask in self._masks.items()}
        found = _await_any(
            [fd for fd, mask in masks.items() if mask & _READS],
            [fd for fd, mask in masks.items() if mask & _WRITES],
            None if timeout is None or timeout < 0 else timeout / 1000,
        )
        return [(fd, _revents(found[fd], mask)) for fd, mask in masks.items() if fd in found]


def _possible(fd: int, mask: int) -> int:
    """The default mask asks for both ways, and the host calls a pipe's wrong way ready."""
    if mask & _READS and mask & _WRITES:
        with suppress(OSError):  # closed, which the poll reports
            if stat.S_ISFIFO(os.fstat(fd).st_mode):
                mode = _ortet.fcntl(fd, _GET_FLAGS, 0) & os.O_ACCMODE
                return mask & ~{os.O_RDONLY: _WRITES, os.O_WRONLY: _READS}.get(mode, 0)
    return mask


def _revents(bits: int, mask: int) -> int:
    bits |= (_READS if bits & POLLIN else 0) | (_WRITES if bits & POLLOUT else 0)
    return bits & (mask | _ALWAYS)


def install() -> None:
    import select as module

    constants = {name: value for name, value in globals().items() if name.startswith("POLL")}
    select.__module__ = "select"
    vars(module).update(constants, PIPE_BUF=PIPE_BUF, select=select, poll=poll)
    assert "selectors" not in sys.modules
    import selectors

    vars(selectors)["SelectSelector"]._select = staticmethod(select)
