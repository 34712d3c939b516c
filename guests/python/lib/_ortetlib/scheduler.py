"""Decides which thread runs, and waits for the clock and the host when none can.

A thread runs until it waits. If it can, it then parks (see fiber.c) and may be resumed from
anywhere. If it cannot, it is *pinned*: it runs the others on top of its own C stack, and is buried
until they park or end. A pinned thread that waits for a buried one would wait for ever, so pinned
threads are choosy about whom they run.
"""

from collections.abc import Callable
from itertools import count
from math import inf
from time import monotonic
from typing import Any

import _ortet

# How long a pinned thread holds back others that might come to bury it.
_PATIENCE = 1.0
# A pinned thread that has slept this often in a row, and for that long, is taken to be polling.
_POLLS = 10
_DRAIN_INTERVAL = 0.005

_DEADLOCK = (
    "deadlock: every thread and task is waiting, and no timer or tool call is left to wake one"
)
_BURIED = (
    "deadlock: this thread waits for another that cannot go on before it does. Threads in this "
    "sandbox take turns on one stack, and one that waits inside a call made by C code (such as "
    "list(), sorted() or __init__) holds up those that were already waiting in the same way"
)
_OUTLIVED = (
    "the run has ended, and a thread cannot wait for the next inside a call made by C code (such "
    "as iter(queue.get, None) or __init__)"
)

_idents = count(1)


class Strand(_ortet.Fiber):
    """A thread as the scheduler sees it."""

    def __init__(self, function: Callable[[], None] | None) -> None:
        self.ident = next(_idents)
        self.daemon = False
        self.background = False  # no run waits for it at its end
        self.pooled = False
        self.working = True  # false for a pool's thread between jobs
        self.interrupted = False  # a stop ends each of its waits, as it does the main thread's
        self.waiting = False
        self.pinned = False
        self.ended = False
        self.naps = 0
        self.napping_since = 0.0
        self.to_raise: BaseException | None = None
        self.joiners: list[Strand] = []


current: Callable[[], Strand] = _ortet.current_fiber
main = Strand(None)
threads: dict[Strand, None] = {}  # all but the main one
pinned: list[Strand] = []  # from the bottom of the C stack up

# From the id of each open call to what takes its answer.
calls: dict[int, Callable[[dict[str, Any]], None]] = {}

stops = 0  # how many runs have been stopped

_ready: dict[Strand, None] = {}
_deadlines: dict[Strand, float] = {}
_earliest = inf  # no deadline is before this
_started_this_run: set[Strand] = set()
_exit_request: SystemExit | None = None


def _park() -> None:
    _ortet.detach()


def _resume() -> None:
    _ortet.attach()


def spawn(function: Callable[[], None]) -> Strand:
    strand = Strand(function)
    threads[strand] = _ready[strand] = None
    _started_this_run.add(strand)
    _ortet.tidy_later()
    return strand


def wake(strand: Strand) -> None:
    if strand.waiting:
        strand.waiting = False
        _deadlines.pop(strand, None)
        if not strand.pinned:
            _ready[strand] = None
            _ortet.tidy_later()


def _throw(strand: Strand, error: BaseException) -> None:
    strand.to_raise = error
    _run(strand)


def _run(strand: Strand) -> None:
    _ready.pop(strand, None)
    if not strand.resume():
        return
    strand.ended = True
    threads.pop(strand, None)
    _started_this_run.discard(strand)
    for joiner in strand.joiners:
        wake(joiner)


def _listen(timeout: float) -> None:
    """Takes the host's answers, waiting that long for the first, and wakes whoever is due."""
    global _earliest
    if calls or timeout > 0:
        answer = _ortet.wait(None if timeout == inf else timeout)
        while answer:
            if receiver := calls.pop(answer["id"], None):
                receiver(answer)
            answer = _ortet.wait(0) if calls else None
    if _deadlines and (now := monotonic()) >= _earliest:
        due = [strand for strand, deadline in _deadlines.items() if deadline <= now]
        for strand in sorted(due, key=_deadlines.__getitem__):
            wake(strand)
        _earliest = min(_deadlines.values(), default=inf)


def _idle(until: float = inf) -> None:
    global _earliest
    _earliest = min(_deadlines.values(), default=inf)
    _listen(min(_earliest, until) - monotonic())


def _run_round(strands: list[Strand]) -> None:
    for strand in strands:
        if strand in _ready and not _ortet.is_stopped():
            _run(strand)
    if not _ortet.is_stopped():
        _listen(0)


def _drive() -> None:
    """Runs on an empty C stack from when the main thread parks until its code has ended."""
    global _exit_request
    while not main.ended:
        if _exit_request:
            request, _exit_request = _exit_request, None
            main.abandon(request)
            break
        if _ortet.is_stopped():
            _run(main)
        elif _ready:
            _run_round(list(_ready))
        elif _deadlines or calls:
            _idle()
        else:
            _throw(main, RuntimeError(_DEADLOCK))
    main.ended = False


_ortet.set_scheduler(_resume, _drive)


def _choose(me: Strand, alone: bool, patient: bool) -> list[Strand]:
    """The ready threads that the pinned thread `me` may run on top of itself."""
    if me is main:
        return list(_ready)
    if alone:
        # It needs nobody. A pool's jobs overlap if they can: they rarely wait for each other.
        return [s for s in _ready if s.pooled] if me.pooled and not me.holds else []
    others = [strand for strand in _ready if strand is not main]
    if others and patient:
        return others
    may_be_woken = calls or any(strand is not me for strand in _deadlines)
    return others if patient and may_be_woken else list(_ready)


def _is_polling(me: Strand) -> bool:
    if me.naps == 0:
        me.napping_since = monotonic()
    me.naps += 1
    return me.naps > _POLLS and monotonic() - me.napping_since > _PATIENCE


def _wait_pinned(me: Strand, timeout: float | None, alone: bool) -> None:
    polling = alone and me is not main and _is_polling(me)
    patience = _PATIENCE if timeout is None else min(_PATIENCE, timeout / 2)
    patient_until = monotonic() + (0 if polling else patience)
    while me.waiting:
        if _ortet.is_stopped():
            _ortet.raise_stop()
        # The C stack does not outlast the run, so a pinned thread has to end with it.
        if main.ended and (me.daemon or (main.has_failed() and (polling or not alone))):
            raise SystemExit
        patient = monotonic() < patient_until
        buried = any(not strand.waiting for strand in pinned)
        if chosen := _choose(me, alone and not polling, patient):
            _run_round(chosen)
        elif me in _deadlines or alone or ((_deadlines or calls) and (patient or not buried)):
            _idle(patient_until if patient and (_ready or buried) else inf)
        elif main.ended:
            raise RuntimeError(_OUTLIVED)
        elif me is main or main.pinned or buried:
            raise RuntimeError(_BURIED if buried else _DEADLOCK)
        else:
            _throw(main, RuntimeError(_DEADLOCK))


def _heed_stop(me: Strand) -> None:
    if me.interrupted or (me is main and _ortet.is_stopped()):
        _ortet.raise_stop()


def block(timeout: float | None = None, *, alone: bool = False) -> None:
    """Waits until the thread is woken or the time is up. `alone` says that no other thread has to
    run for that to happen."""
    global _earliest
    me = current()
    _heed_stop(me)
    try:
        me.waiting = True
        if timeout is not None:
            _deadlines[me] = deadline = monotonic() + timeout
            _earliest = min(_earliest, deadline)
        if threads and _ortet.can_park():
            me.naps = 0
            _park()
        else:
            me.pinned = True
            pinned.append(me)
            _wait_pinned(me, timeout, alone)
    finally:
        if me.pinned:
            me.pinned = False
            if me in pinned:
                pinned.remove(me)
        me.waiting = False
        _deadlines.pop(me, None)
        _ready.pop(me, None)
    if me.to_raise:
        error, me.to_raise = me.to_raise, None
        raise error
    _heed_stop(me)


def give_way() -> None:
    """Lets whatever is ready have a turn."""
    if _ortet.is_stopped():
        if current() is not main and _ortet.can_park():
            block(0)
    elif threads:
        block(0, alone=True)
    elif calls:
        _listen(0)


def exit_now(request: SystemExit) -> None:
    """Ends the run without running any handler, or returns if that cannot be done."""
    global _exit_request
    if current() is main and not pinned and _ortet.can_park():
        _exit_request = request
        _park()


def drain(patience: float = inf) -> None:
    """Waits for the threads as a process does before it exits, but not for those that only another
    run can wake."""
    give_up = monotonic() + patience
    while not _ortet.is_stopped() and monotonic() < give_up:
        awaited = [s for s in threads if not (s.daemon or s.background)]
        if any(s in _ready or (s.working and _ready) for s in awaited):
            give_way()
        elif any(s.pinned or s in _deadlines or (s.working and calls) for s in awaited):
            block(_DRAIN_INTERVAL)
        else:
            break


def interrupt_threads() -> None:
    """Passes a stop on to the threads that this run set to work."""
    global stops
    stops += 1
    for strand in list(threads):
        if strand.working if strand.pooled else strand in _started_this_run:
            strand.interrupted = True
            _run(strand)


def end_run() -> None:
    # os._exit() drops the main thread's frames before block() has put these back.
    pinned.clear()
    main.pinned = main.waiting = False
    _ready.pop(main, None)
    _deadlines.pop(main, None)

    for strand in _started_this_run:
        strand.background = not strand.pooled
    _started_this_run.clear()
