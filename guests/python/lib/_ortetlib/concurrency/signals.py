"""What `signal` and `faulthandler` lack in a WASI build: timers, masks and waits."""

import errno
import os
import sys
import time
from collections.abc import Iterable
from functools import reduce
from math import ceil
from operator import and_, index
from typing import Any, NamedTuple

import _ortet

from . import scheduler

ITIMER_REAL, ITIMER_VIRTUAL, ITIMER_PROF = range(3)
SIG_BLOCK, SIG_UNBLOCK, SIG_SETMASK = range(3)

_signal: Any = sys.modules["_signal"]
_SECOND = 10**9
_LONGEST = 1 << 63
_VALID = frozenset(range(1, 65)) - {32, 33}
_UNBLOCKABLE = frozenset({_signal.SIGKILL, _signal.SIGSTOP})


class ItimerError(OSError):
    __module__ = "signal"


class struct_siginfo(NamedTuple):
    si_signo: int
    si_code: int = 0
    si_errno: int = 0
    si_pid: int = 0
    si_uid: int = 1000
    si_status: int = 0
    si_band: int = 0


def _invalid(kind: type[OSError] = OSError) -> OSError:
    return kind(errno.EINVAL, os.strerror(errno.EINVAL))


# ---- Timers.


class _RealTimer:
    @staticmethod
    def swap(delay: int, interval: int) -> tuple[int, int]:
        return _ortet.swap_alarm(delay, interval)


class _ProcessorTimer:
    """Processor time passes no faster than the clock's, so it is enough to look when that is up."""

    def __init__(self, number: int) -> None:
        self._number = number
        self._due = self._interval = self._run = 0

    def swap(self, delay: int, interval: int) -> tuple[int, int]:
        now = time.process_time_ns()
        is_set = self._due and self._run == _ortet.run_number()
        old = (max(self._due - now, 1), self._interval) if is_set else (0, 0)
        self._due, self._interval = (now + delay, interval) if delay else (0, 0)
        self._run = _ortet.run_number()
        self._look_after(delay)
        return old

    def _look_after(self, delay: int) -> None:
        wait = max(delay / _SECOND, 0.001)
        scheduler.call_at(time.monotonic() + wait if delay else None, self._look)

    def _look(self) -> None:
        if (left := self._due - time.process_time_ns()) > 0:
            self._look_after(left)
        else:
            self.swap(self._interval, self._interval)
            _signal.raise_signal(self._number)


_timers: dict[int, _RealTimer | _ProcessorTimer] = {
    ITIMER_REAL: _RealTimer(),
    ITIMER_VIRTUAL: _ProcessorTimer(_signal.SIGVTALRM),
    ITIMER_PROF: _ProcessorTimer(_signal.SIGPROF),
}


def _nanoseconds(seconds: float) -> int:
    microseconds = ceil(seconds * 1e6) if isinstance(seconds, float) else index(seconds) * 10**6
    if abs(microseconds * 1000) >= _LONGEST:
        raise OverflowError("timestamp too large to convert to C PyTime_t")
    return microseconds * 1000


def _in_seconds(times: tuple[int, int]) -> tuple[float, float]:
    left, interval = times
    return ceil(left / 1000) / 1e6, interval / _SECOND


def alarm(seconds: int, /) -> int:
    """Arrange for SIGALRM to arrive after the given number of seconds."""
    if not -(1 << 31) <= index(seconds) < 1 << 31:
        raise OverflowError("Python int too large to convert to C int")
    left, _ = _ortet.swap_alarm(index(seconds) % (1 << 32) * _SECOND, 0)
    return max((left + _SECOND // 2) // _SECOND, 1) if left else 0


def setitimer(which: int, seconds: float, interval: float = 0.0, /) -> tuple[float, float]:
    """Set an interval timer, and return its old delay and interval."""
    times = _nanoseconds(seconds), _nanoseconds(interval)
    if index(which) not in _timers or min(times) < 0:
        raise _invalid(ItimerError)
    return _in_seconds(_timers[which].swap(*times))


def getitimer(which: int, /) -> tuple[float, float]:
    """Return the delay and the interval of an interval timer."""
    if index(which) not in _timers:
        raise _invalid(ItimerError)
    times = _timers[which].swap(0, 0)
    _timers[which].swap(*times)
    return _in_seconds(times)


# ---- Masks.


def _mask_of(numbers: Iterable[int]) -> int:
    chosen = set()
    for number in numbers:
        if not 0 < index(number) < _signal.NSIG:
            raise ValueError(f"signal number {index(number)} out of range [1; {_signal.NSIG - 1}]")
        chosen.add(index(number))
    return sum(1 << number - 1 for number in (chosen & _VALID) - _UNBLOCKABLE)


def _numbers_in(mask: int) -> set[int]:
    return {number for number in _VALID if mask >> number - 1 & 1}


def _apply_masks() -> None:
    """A signal goes to any thread that does not block it, and its handler runs all the same."""
    strands = scheduler.main, *scheduler.threads
    _ortet.block_signals(reduce(and_, (strand.blocked_signals for strand in strands)))


def pthread_sigmask(how: int, mask: Iterable[int], /) -> set[int]:
    """Fetch and/or change the signal mask of the calling thread."""
    me, given = scheduler.current(), _mask_of(mask)
    old = me.blocked_signals
    choices = {SIG_BLOCK: old | given, SIG_UNBLOCK: old & ~given, SIG_SETMASK: given}
    if index(how) not in choices:
        raise _invalid()
    me.blocked_signals = choices[how]
    _apply_masks()
    return _numbers_in(old)


def sigpending() -> set[int]:
    """Return the signals that were raised while they were blocked."""
    return _numbers_in(_ortet.take_pending(0))


def valid_signals() -> set[int]:
    """Return the signal numbers that a program may use."""
    return set(_VALID)


# ---- Waits.


def _take(sigset: Iterable[int], timeout: float | None) -> int:
    """One of those signals, or 0 when the time is up."""
    wanted = _mask_of(sigset)
    others = scheduler.main, *scheduler.threads
    _ortet.block_signals(wanted | reduce(and_, (strand.blocked_signals for strand in others)))
    try:
        found: int = scheduler.until(
            lambda: _ortet.take_pending(wanted) & wanted, timeout=timeout, children=True
        )
    finally:
        _apply_masks()
    return (found & -found).bit_length()


def sigwait(sigset: Iterable[int], /) -> int:
    """Wait for one of the signals, and return its number."""
    return _take(sigset, None)


def sigwaitinfo(sigset: Iterable[int], /) -> struct_siginfo:
    """Wait for one of the signals, and return what is known of it."""
    return struct_siginfo(_take(sigset, None))


def sigtimedwait(sigset: Iterable[int], timeout: float, /) -> struct_siginfo | None:
    """Like sigwaitinfo(), but return None after that many seconds."""
    if timeout < 0:
        raise ValueError("timeout must be non-negative")
    return struct_siginfo(number) if (number := _take(sigset, timeout)) else None


def pause() -> None:
    """Wait until a signal arrives."""
    seen = _ortet.count_delivered()
    scheduler.until(lambda: _ortet.count_delivered() != seen, children=True)


def pthread_kill(thread_id: int, signalnum: int, /) -> None:
    """Send a signal to a thread."""
    if not isinstance(thread_id, int):
        raise TypeError(f"pthread_kill() argument 1 must be int, not {type(thread_id).__name__}")
    if all(strand.ident != thread_id for strand in (scheduler.main, *scheduler.threads)):
        raise OSError(errno.ESRCH, os.strerror(errno.ESRCH))
    _signal.raise_signal(signalnum)


def siginterrupt(signalnum: int, flag: bool, /) -> None:
    """Accepted for any signal. Its handler always runs at once, and the system call goes on."""
    if not 0 < index(signalnum) < _signal.NSIG:
        raise ValueError("signal number out of range")


# ---- faulthandler, whose own watchdog needs a native thread.

_watchdog: Any = None


def cancel_dump_traceback_later() -> None:
    """Cancel the previous call to dump_traceback_later()."""
    scheduler.call_at(None, _watchdog)


def dump_traceback_later(
    timeout: float, repeat: bool = False, file: Any = None, exit: bool = False
) -> None:
    """Dump the traceback of all threads in timeout seconds."""
    global _watchdog
    from datetime import timedelta

    if _nanoseconds(timeout) <= 0:
        raise ValueError("timeout must be greater than 0")
    file = sys.stderr if file is None else file
    fd = file if isinstance(file, int) else file.fileno()
    heading = f"Timeout ({timedelta(seconds=timeout)})!\n".encode()

    def dump() -> None:
        os.write(fd, heading)
        for ident, innermost in sys._current_frames().items():
            if ident:  # not the scheduler's own
                os.write(fd, _describe_thread(ident, innermost).encode(errors="backslashreplace"))
        if exit:
            sys.modules["posix"]._exit(1)
        if repeat and file is not None:  # naming the file keeps it open
            scheduler.call_at(time.monotonic() + timeout, dump)

    cancel_dump_traceback_later()
    _watchdog = dump
    scheduler.call_at(time.monotonic() + timeout, dump)


def _describe_thread(ident: int, frame: Any) -> str:
    lines = [f"Thread {ident:#018x} (most recent call first):\n"]
    while frame:
        code = frame.f_code
        if not str(frame.f_globals.get("__package__")).startswith("_ortetlib"):
            lines.append(f'  File "{code.co_filename}", line {frame.f_lineno} in {code.co_name}\n')
        frame = frame.f_back
    return "".join(lines)


_strsignal = _signal.strsignal
_GLIBC_WORDS = {_signal.SIGFPE: "Floating point exception", _signal.SIGCHLD: "Child exited"}


def strsignal(signalnum: int, /) -> str | None:
    """Return the system description of the given signal."""
    usual: str | None = _strsignal(signalnum)
    return _GLIBC_WORDS.get(signalnum, usual)


def install() -> None:
    import faulthandler

    assert "signal" not in sys.modules
    functions = (alarm, setitimer, getitimer, pthread_sigmask, sigpending, valid_signals, sigwait)
    for each in *functions, sigwaitinfo, sigtimedwait, pause, pthread_kill, siginterrupt, strsignal:
        each.__module__ = "signal"
        setattr(_signal, each.__name__, each)
    names = {name: value for name, value in globals().items() if name.startswith(("SIG_", "ITI"))}
    vars(_signal).update(names, ItimerError=ItimerError, struct_siginfo=struct_siginfo)
    vars(_signal).update(SIGRTMIN=34, SIGRTMAX=64)
    for watcher in dump_traceback_later, cancel_dump_traceback_later:
        setattr(faulthandler, watcher.__name__, watcher)
