"""The CPU time and memory that this process and its children have used."""

import os
import time
from collections import namedtuple

import _ortet

from ..concurrency import scheduler

RUSAGE_SELF, RUSAGE_CHILDREN, RUSAGE_THREAD = 0, -1, 1

_FIELDS = """utime stime maxrss ixrss idrss isrss minflt majflt nswap inblock oublock msgsnd msgrcv
    nsignals nvcsw nivcsw"""
struct_rusage = namedtuple(  # type: ignore[misc]
    "struct_rusage", [f"ru_{name}" for name in _FIELDS.split()], module="resource"
)


class _Clock:
    """The host's count starts again when a snapshot is loaded, and this one must not go back."""

    def __init__(self) -> None:
        self.last = self.offset = self.pid = 0

    def follow(self, reading: int) -> int:
        if self.pid != os.getpid():  # a child of a fork does start again
            self.last, self.offset, self.pid = 0, 0, os.getpid()
        self.offset = max(self.offset, self.last - reading)
        self.last = reading + self.offset
        return self.last


_own, _children = _Clock(), _Clock()


def process_time_ns() -> int:
    """Process time for profiling as nanoseconds."""
    return _own.follow(_ortet.usage()[0])


def process_time() -> float:
    """Process time for profiling."""
    return process_time_ns() / 1e9


_turn_began = 0


def _charge(strand: scheduler.Strand) -> None:
    global _turn_began
    now = process_time_ns()
    strand.cpu = strand.cpu + now - _turn_began if now >= _turn_began else now  # as after a fork
    _turn_began = now


def thread_time_ns() -> int:
    """Thread time for profiling as nanoseconds."""
    # Each turn pays for a reading only from here on, so the time until now is the main thread's.
    if scheduler.on_turn_end is None:
        scheduler.on_turn_end = _charge
        _charge(scheduler.main)
    _charge(me := scheduler.current())
    return me.cpu


def thread_time() -> float:
    """Thread time for profiling."""
    return thread_time_ns() / 1e9


def times() -> os.times_result:
    """Return a collection containing process timing information."""
    own, children, _, _ = _ortet.usage()
    clocks = _own.follow(own), 0, _children.follow(children), 0, time.monotonic_ns()
    return os.times_result([each // 10**7 / 100 for each in clocks])


def getrusage(who: int, /) -> struct_rusage:
    """Return an object describing the resources consumed."""
    if who not in (RUSAGE_SELF, RUSAGE_CHILDREN, RUSAGE_THREAD):
        raise ValueError("invalid who parameter")
    own, children, memory, children_memory = _ortet.usage()
    if who == RUSAGE_CHILDREN:
        cpu, memory = _children.follow(children), children_memory
    else:
        cpu = _own.follow(own) if who == RUSAGE_SELF else thread_time_ns()
    return struct_rusage._make([cpu // 1000 / 1e6, 0.0, memory >> 10, *[0] * 13])
