"""Linux's clocks and their numbers, in `time`. WASI's C library has two, known by address."""

import errno
import os
import time
from collections.abc import Callable
from operator import index
from types import SimpleNamespace
from typing import Any

from . import usage

_CLOCKS: dict[str, tuple[int, Callable[[], int]]] = {
    "CLOCK_REALTIME": (0, time.time_ns),
    "CLOCK_MONOTONIC": (1, time.monotonic_ns),
    "CLOCK_PROCESS_CPUTIME_ID": (2, usage.process_time_ns),
    "CLOCK_THREAD_CPUTIME_ID": (3, usage.thread_time_ns),
    "CLOCK_MONOTONIC_RAW": (4, time.monotonic_ns),
    "CLOCK_BOOTTIME": (7, time.monotonic_ns),
    "CLOCK_TAI": (11, time.time_ns),
}
_READERS = dict(_CLOCKS.values())
_get_clock_info = time.get_clock_info


def clock_gettime_ns(clk_id: int, /) -> int:
    """Return the time of the specified clock as nanoseconds (int)."""
    if index(clk_id) not in _READERS:
        raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
    return _READERS[index(clk_id)]()


def clock_gettime(clk_id: int, /) -> float:
    """Return the time of the specified clock as a float."""
    return clock_gettime_ns(clk_id) / 1e9


def clock_getres(clk_id: int, /) -> float:
    """Return the resolution (precision) of the specified clock."""
    clock_gettime_ns(clk_id)
    return 1e-9


def clock_settime(clk_id: int, time: float, /) -> None:
    """Set the time of the specified clock."""
    number = errno.EINVAL if clk_id else errno.EPERM
    raise OSError(number, os.strerror(number))


def get_clock_info(name: Any, /) -> Any:
    """Get information of the given clock."""
    if name not in ("process_time", "thread_time"):
        return _get_clock_info(name)
    source = f"clock_gettime(CLOCK_{name.removesuffix('_time').upper()}_CPUTIME_ID)"
    return SimpleNamespace(adjustable=False, implementation=source, monotonic=True, resolution=1e-9)


def install() -> None:
    vars(time).update(
        {name: number for name, (number, _) in _CLOCKS.items()},
        clock_getres=clock_getres,
        clock_gettime=clock_gettime,
        clock_gettime_ns=clock_gettime_ns,
        clock_settime=clock_settime,
        clock_settime_ns=clock_settime,
        get_clock_info=get_clock_info,
        process_time=usage.process_time,
        process_time_ns=usage.process_time_ns,
        thread_time=usage.thread_time,
        thread_time_ns=usage.thread_time_ns,
    )
