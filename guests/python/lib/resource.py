"""Limits on a process's resources, and its use of them."""

import errno
from collections.abc import Iterable
from operator import index

import _ortet
from _ortetlib.system.usage import RUSAGE_CHILDREN as RUSAGE_CHILDREN
from _ortetlib.system.usage import RUSAGE_SELF as RUSAGE_SELF
from _ortetlib.system.usage import RUSAGE_THREAD as RUSAGE_THREAD
from _ortetlib.system.usage import getrusage as getrusage
from _ortetlib.system.usage import struct_rusage as struct_rusage

error = OSError

RLIM_INFINITY = -1
RLIMIT_CPU, RLIMIT_FSIZE, RLIMIT_DATA, RLIMIT_STACK, RLIMIT_CORE, RLIMIT_RSS = range(6)
RLIMIT_NPROC, RLIMIT_NOFILE, RLIMIT_MEMLOCK, RLIMIT_AS = range(6, 10)
RLIMIT_SIGPENDING, RLIMIT_MSGQUEUE, RLIMIT_NICE, RLIMIT_RTPRIO, RLIMIT_RTTIME = range(11, 16)
RLIMIT_OFILE = RLIMIT_NOFILE

_STACK_SIZE = 8 << 20


def _checked(resource: int) -> int:
    if not 0 <= index(resource) <= RLIMIT_RTTIME:
        raise ValueError("invalid resource specified")
    return resource


def _pair(limits: Iterable[int]) -> tuple[int, int]:
    numbers = tuple(limits)
    if len(numbers) != 2:
        raise ValueError("expected a tuple of 2 integers")
    soft, hard = map(index, numbers)
    if not all(-(1 << 63) <= each < 1 << 63 for each in (soft, hard)):
        raise OverflowError("int too big to convert")
    return soft, hard


def prlimit(pid: int, resource: int, limits: Iterable[int] | None = None, /) -> tuple[int, int]:
    """Return the soft and the hard limit of a process, and then set them if `limits` is given."""
    if limits is None:
        return _ortet.swap_limit(pid, _checked(resource))
    soft, hard = _pair(limits)
    if resource == RLIMIT_STACK and 0 <= soft < _STACK_SIZE:
        raise ValueError("the stack cannot be limited to less than 8 MiB in this sandbox")
    try:
        return _ortet.swap_limit(pid, _checked(resource), (soft, hard))
    except OSError as failure:
        if failure.errno != errno.EINVAL:
            raise
    raise ValueError("current limit exceeds maximum limit")


def getrlimit(resource: int, /) -> tuple[int, int]:
    """Return the soft and the hard limit."""
    return prlimit(0, resource)


def setrlimit(resource: int, limits: Iterable[int], /) -> None:
    """Set the soft and the hard limit, for this process and those that it starts."""
    try:
        prlimit(0, resource, _pair(limits))
    except PermissionError:
        raise ValueError("not allowed to raise maximum limit") from None


def getpagesize() -> int:
    """Return the number of bytes in a page of memory."""
    return 4096
