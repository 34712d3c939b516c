"""Decides which thread runs, and waits for descriptors, the clock and the host when none can.

A turn ends when its thread waits, has done its share of work, or is in the way of one whose time
has come. fiber.c then calls `_choose`, and preempt.c calls `_look` during a turn. Nothing
else runs between two statements of this package, so it needs no locks.

Any wait may end early, as it does for a signal's handler. Whoever waits must look again.
"""

from collections.abc import Callable, Collection
from math import inf
from time import monotonic
from typing import Any

import _ortet

# A turn whose steps are slow ends by the clock, after one or two of these.
_BELL_INTERVAL = 0.02
# For what nothing announces.
_NAP = 0.005
# As a run ends, a thread that has a stack gets some turns to leave it, and then some to unwind.
_TURNS_TO_PARK, _TURNS_TO_END = 4, 12

_DEADLOCK = (
    "deadlock: every thread and task is waiting, and no timer or tool call is left to wake one"
)
_CROWDED = (
    "deadlock: so many threads wait inside calls made by C code (such as list() or map()) that "
    "they share stacks, and one that could go on lies under one that cannot"
)
_OUTLIVED = (
    "the run has ended, and a thread cannot wait for the next inside a call made by C code (such "
    "as list(), map() or os.read())"
)


class Strand(_ortet.Fiber):
    """A thread as the scheduler sees it."""

    def __init__(self, function: Callable[[], None] | None) -> None:
        self.daemon = False
        self.background = False  # no run waits for it at its end
        self.pooled = False
        self.working = True  # false for a pool's thread between jobs
        self.interrupted = False  # a stop ends each of its waits, as it does the main thread's
        self.waiting = False
        self.blocked_signals = 0
        self.cpu = 0  # in nanoseconds; see usage.py
        self.joiners: list[Strand] = []


current: Callable[[], Strand] = _ortet.current_fiber
main = Strand(None)
threads: dict[Strand, None] = {}  # all but the main one

# From the id of each open call to what takes its answer.
calls: dict[int, Callable[[dict[str, Any]], None]] = {}

# While one of these is true, the run does not end. They are asked after each turn.
obligations: list[Callable[[], bool]] = []

on_turn_end: Callable[[Strand], None] | None = None

stops = 0  # how many runs have been stopped
is_draining = False  # to the other threads, the main one has then ended

_ready: dict[Strand, None] = {}  # but for the one that runs
_urgent: list[Strand] = []
_deadlines: dict[Strand | Callable[[], None], float] = {}
_earliest = inf  # no deadline is before this
_watchers: dict[Strand, tuple[Collection[int], Collection[int]]] = {}
_awaiting_news: dict[Strand, None] = {}
_started_this_run: set[Strand] = set()

_turns = 0
_round_ends = 0  # at that turn
_bell_at = inf
_turns_at_bell = -1  # unless the bell is set to end a slow turn


def spawn(function: Callable[[], None]) -> Strand:
    strand = Strand(function)
    strand.blocked_signals = current().blocked_signals
    threads[strand] = _ready[strand] = None
    _started_this_run.add(strand)
    _ortet.look_soon()
    return strand


def wake(strand: Strand) -> None:
    if strand.waiting:
        strand.waiting = False
        _deadlines.pop(strand, None)
        _ready[strand] = None
        if threads:
            _ortet.look_soon()


def is_ready(strand: Strand) -> bool:
    return strand in _ready


def is_watching(strand: Strand) -> bool:
    """Whether it waits for a descriptor."""
    return strand in _watchers and strand.waiting


def make_ready(strand: Strand) -> None:
    """For a thread whose turn the host has cut short."""
    _ready[strand] = None


def has_work() -> bool:
    """Whether a thread could go on without the main one's help."""
    return bool(_ready or _deadlines or _watchers or _awaiting_news)


def call_at(deadline: float | None, function: Callable[[], None]) -> None:
    """Has the scheduler call a function, which must not wait, if this run lasts that long. It
    replaces any earlier request for that function."""
    global _earliest
    if deadline is None:
        _deadlines.pop(function, None)
    else:
        _deadlines[function] = deadline
        _earliest = min(_earliest, deadline)
        _ortet.look_soon()


# ---- Choosing.


def _poll(timeout: float) -> None:
    reading = {fd: None for fds, _ in _watchers.values() for fd in fds}
    writing = {fd: None for _, fds in _watchers.values() for fd in fds}
    limit = None if timeout == inf else timeout
    if found := _ortet.poll([*reading], [*writing], limit, bool(calls)):
        for strand, (reads, writes) in _watchers.items():
            if not (found.keys().isdisjoint(reads) and found.keys().isdisjoint(writes)):
                wake(strand)


def _heed_signals() -> None:
    if _awaiting_news and _ortet.take_news():
        for strand in _awaiting_news:
            wake(strand)
    if _ortet.has_signals():
        wake(main)


def _listen(timeout: float) -> None:
    """Wakes whoever is due, waiting that long for the first. Only here does the process block."""
    global _earliest
    # A wait for answers alone is cheaper, but nothing else can end it.
    if _watchers or (timeout > 0 and (not calls or _ortet.may_be_signalled())):
        _poll(timeout)
        timeout = 0
    while calls and (answer := _ortet.wait(None if timeout == inf else timeout)):
        timeout = 0
        if receiver := calls.pop(answer["id"], None):
            receiver(answer)
    if _deadlines and (now := monotonic()) >= _earliest:
        due = [each for each, deadline in _deadlines.items() if deadline <= now]
        for each in sorted(due, key=_deadlines.__getitem__):
            if _deadlines.pop(each, None) is not None:
                wake(each) if isinstance(each, Strand) else each()
        _earliest = min(_deadlines.values(), default=inf)
    _heed_signals()


def _forget_bell() -> None:
    global _bell_at, _turns_at_bell
    _bell_at, _turns_at_bell = inf, -1


def _idle() -> None:
    global _earliest
    if not (_deadlines or calls or _watchers or _awaiting_news or _ortet.expects_signal()):
        is_crowded = any(strand.is_buried and not strand.waiting for strand in threads)
        raise RuntimeError(_CROWDED if is_crowded else _DEADLOCK)  # in the main thread
    if _bell_at < inf:
        _forget_bell()
        _ortet.set_bell(None)
        _ortet.look_soon()
    _earliest = min(_deadlines.values(), default=inf)
    _listen(max(_earliest - monotonic(), 0) if _deadlines else inf)


def _forget(strand: Strand) -> None:
    for table in threads, _ready, _deadlines, _watchers, _awaiting_news:
        table.pop(strand, None)
    _started_this_run.discard(strand)
    for joiner in strand.joiners:
        wake(joiner)


def _next_ready() -> Strand | None:
    """A thread that is buried (see stacks.c) becomes ready again when it is uncovered."""
    while _urgent or _ready or _ortet.is_stopped():
        chosen = _urgent.pop() if _urgent else main if _ortet.is_stopped() else next(iter(_ready))
        _ready.pop(chosen, None)
        if not chosen.is_buried:
            return chosen
    return None


def _choose(last: Strand, uncovered: Strand | None) -> Strand:
    """The thread whose turn comes after that one's."""
    global _turns, _round_ends
    _turns += 1
    if on_turn_end:
        on_turn_end(last)
    if last.ended:
        _forget(last)
    if is_draining and last is not main:
        wake(main)
    if uncovered and not uncovered.waiting:
        _ready[uncovered] = None
    if not (_urgent or _ortet.is_stopped()):
        _heed_signals()
        if _turns >= _round_ends and (_ready or not (last.ended or last.waiting)):
            _listen(0)
            _round_ends = _turns + len(_ready) + 1
    if not (last.ended or last.waiting):
        _ready[last] = None
    while not (chosen := _next_ready()):
        _idle()
    return chosen


def _look(is_over: bool, has_rung: bool) -> bool:
    """Whether the turn is to end. If not, the bell is set for when it may have to."""
    global _bell_at, _turns_at_bell
    were_ready = len(_ready)
    is_slow = has_rung and _turns == _turns_at_bell
    if has_rung:
        _forget_bell()
    if has_rung or (is_over and (calls or _watchers)):
        _listen(0)
    else:
        _heed_signals()
    if _ready and (is_over or is_slow or len(_ready) > were_ready):
        return True
    has_rivals = bool(threads and (_ready or calls or _watchers or _awaiting_news))
    if (_deadlines and _earliest < _bell_at) or (has_rivals and _turns_at_bell < 0):
        now = monotonic()
        _bell_at = min(
            _earliest if _deadlines else inf, now + _BELL_INTERVAL if has_rivals else inf
        )
        _turns_at_bell = _turns if has_rivals else -1
        _ortet.set_bell(_bell_at - now)
    return False


def _park(exit_request: SystemExit | None = None) -> None:
    _ortet.detach(exit_request)


def _resume() -> None:
    _ortet.attach()


_ortet.set_scheduler(_resume, _choose, _look)


# ---- Waiting.


def _end_turn() -> None:
    if _ortet.can_park():
        _park()
    else:
        _ortet.hold()


def _heed_stop(me: Strand) -> None:
    if me.interrupted or (me is main and _ortet.is_stopped()):
        _ortet.raise_stop()


def wait(
    reading: Collection[int] = (),
    writing: Collection[int] = (),
    timeout: float | None = None,
    *,
    children: bool = False,
) -> None:
    """Waits until the thread is woken, a descriptor may be ready, the time is up or, with
    `children`, a child has news or any other signal comes."""
    global _earliest
    me = current()
    _heed_stop(me)
    try:
        me.waiting = True
        if reading or writing:
            _watchers[me] = reading, writing
        if children:
            _awaiting_news[me] = None
            if not _ortet.watch_children():
                timeout = _NAP if timeout is None else min(timeout, _NAP)
        if timeout is not None:
            _deadlines[me] = deadline = monotonic() + timeout
            _earliest = min(_earliest, deadline)
        _end_turn()
    finally:
        me.waiting = False
        _deadlines.pop(me, None)
        _ready.pop(me, None)
        _watchers.pop(me, None)
        _awaiting_news.pop(me, None)
    _heed_stop(me)
    _ortet.check_signals()


def block(timeout: float | None = None) -> None:
    wait((), (), timeout)


def nap() -> None:
    wait((), (), _NAP)


def until(
    attempt: Callable[[], Any],
    reading: Collection[int] = (),
    writing: Collection[int] = (),
    timeout: float | None = None,
    *,
    children: bool = False,
) -> Any:
    """The first result that is true, or the last one when the time is up. It waits in between."""
    deadline = None
    while not (result := attempt()):
        if timeout is not None:
            if deadline is None:
                deadline = monotonic() + timeout
            else:
                timeout = deadline - monotonic()
            if timeout <= 0:
                break
        wait(reading, writing, timeout, children=children)
    return result


def give_way() -> None:
    """Lets whatever is ready have a turn."""
    global _round_ends
    if _ortet.is_stopped():
        if current() is not main and _ortet.can_park():
            block(0)
    elif threads or calls:
        _round_ends = 0
        _end_turn()
        _heed_stop(current())
        _ortet.check_signals()


# ---- The end of a run.


def exit_now(request: SystemExit) -> None:
    """Ends the run without running any handler, or returns if that cannot be done."""
    if current() is main and _ortet.can_park():
        _park(request)


def _will_go_on(strand: Strand) -> bool:
    if strand.daemon or (strand.background and not strand.is_held) or strand.ended:
        return False
    if strand in _ready or strand in _deadlines:
        return True
    if strand.is_held and any(isinstance(each, Strand) for each in _deadlines):
        return True
    return strand.working and bool(
        _ready or calls or strand in _watchers or strand in _awaiting_news
    )


def drain(patience: float = inf) -> None:
    """Waits for the threads as a process does before it exits, but not for those that only another
    run can wake."""
    global is_draining
    give_up = monotonic() + patience if patience < inf else inf
    is_draining = True
    try:
        for joiner in main.joiners:
            wake(joiner)
        while not _ortet.is_stopped() and (
            (is_obliged := any(each() for each in obligations)) or any(map(_will_go_on, threads))
        ):
            if (left := inf if give_up == inf else give_up - monotonic()) <= 0:
                break
            wait(timeout=None if left == inf else left, children=is_obliged)
    finally:
        is_draining = False


def _run(strand: Strand) -> None:
    _urgent.append(strand)
    _end_turn()


def interrupt_threads() -> None:
    """Passes a stop on to the threads that this run set to work."""
    global stops
    stops += 1
    for strand in list(threads):
        if strand.working if strand.pooled else strand in _started_this_run:
            strand.interrupted = True
            _run(strand)


def release_stacks(has_failed: bool) -> None:
    """No stack outlasts the run, so a thread that cannot leave its own has to end."""
    for turn in range(_TURNS_TO_END):
        if not (held := [strand for strand in threads if strand.is_held and not strand.let_go()]):
            return
        for strand in reversed(held):  # the later ones may lie on the earlier
            if turn >= _TURNS_TO_PARK:
                is_stuck = strand.waiting and not (strand.daemon or has_failed)
                strand.to_raise = RuntimeError(_OUTLIVED) if is_stuck else SystemExit()
                if _ortet.is_stopped() and not strand.interrupted:
                    _ortet.ask_for_rollback()
            _run(strand)


def _forget_timers() -> None:
    _forget_bell()
    for timer in [each for each in _deadlines if not isinstance(each, Strand)]:
        del _deadlines[timer]


def end_run() -> None:
    _forget_timers()
    # os._exit() drops the main thread's frames wherever they are, and lets no other thread unwind.
    _ready.pop(main, None)
    for strand in [strand for strand in threads if strand.is_held and not strand.let_go()]:
        _forget(strand)
    for strand in _started_this_run:
        strand.background |= not strand.pooled
    _started_this_run.clear()


def abandon_threads() -> None:
    """As a process exits. Its daemons get no further turn."""
    for strand in threads:
        strand.waiting = False
        for table in _ready, _deadlines, _watchers, _awaiting_news:
            table.pop(strand, None)


def after_fork() -> None:
    """In a fork's child, where the thread that forked is the only one."""
    global main, is_draining
    main = current()
    main.daemon = main.background = main.pooled = is_draining = False
    main.working = True
    main.joiners.clear()
    for table in threads, calls, _ready, _deadlines, _watchers, _awaiting_news, _started_this_run:
        table.clear()
    _forget_bell()
    _ortet.become_main()
