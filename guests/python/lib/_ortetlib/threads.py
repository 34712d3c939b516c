"""What `threading` needs of `_thread`, on our scheduler. The standard library does the rest."""

import _thread
import sys
import time
from collections import deque
from collections.abc import Callable
from contextvars import Context
from functools import partial, wraps
from time import monotonic
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any

import _ortet

from . import scheduler
from .scheduler import Strand, block, current, give_way, wake

# An Event that is asked this often is being polled, perhaps by a loop that never waits.
_POLLS = 20

_sleep_alone = time.sleep


def sleep(seconds: float, /) -> None:
    """Delay execution for a given number of seconds, and let other threads run."""
    if not scheduler.threads or not isinstance(seconds, int | float) or not seconds >= 0:
        try:
            _sleep_alone(seconds)
        except OSError:
            if not _ortet.is_stopped():
                raise
        if _ortet.is_stopped():
            _ortet.raise_stop()
    else:
        block(seconds, alone=True)


def get_ident() -> int:
    """Return a non-zero integer that identifies the current thread."""
    return current().ident


class _WaitingLock(_ortet.Lock):
    __slots__ = ("__weakref__",)

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        if timeout != -1:
            if not blocking:
                raise ValueError("can't specify a timeout for a non-blocking call")
            if timeout < 0:
                raise ValueError("timeout value must be a non-negative number")
            if timeout > _thread.TIMEOUT_MAX:
                raise OverflowError("timeout value is too large")
        return self._take() or (bool(blocking) and self._wait(timeout) and self._take())

    def _wait(self, timeout: float = -1) -> bool:
        """Whether the lock became free in time."""
        me = current()
        deadline = monotonic() + timeout
        # A condition's waiter is a lock that its own holder waits for, and that nobody else wants.
        is_signal = self._holder is me
        self._waiters.append(me)
        me.holds -= is_signal
        try:
            while self._holder is not None:
                left = None if timeout < 0 else deadline - monotonic()
                if left is not None and left <= 0:
                    return False
                block(left)
            return True
        finally:
            me.holds += is_signal
            self._waiters.remove(me)

    def _wake_waiters(self) -> None:
        for waiter in self._waiters:
            wake(waiter)

    def __reduce__(self) -> Any:
        raise TypeError(f"cannot pickle '_thread.{type(self).__name__}' object")

    def __repr__(self) -> str:
        state = "locked" if self._holder else "unlocked"
        return f"<{state} _thread.{type(self).__name__} object at {id(self):#x}>"


class Lock(_WaitingLock):
    """A lock that threads wait for without holding up the others."""

    __slots__ = ()

    def locked(self) -> bool:
        return self._holder is not None


Lock.__name__ = "lock"


class RLock(_WaitingLock):
    """A lock that its holder may acquire again."""

    __slots__ = ()

    def __init__(self) -> None:
        super().__init__(True)

    def _is_owned(self) -> bool:
        return self._holder is current()

    def _recursion_count(self) -> int:
        return self._depth if self._is_owned() else 0

    def _release_save(self) -> int:
        depth = self._recursion_count()
        if depth:
            self._depth = 1
        self.release()
        return depth

    def _acquire_restore(self, depth: int) -> None:
        self.acquire()
        self._depth = depth


class ThreadHandle:
    def __init__(self, strand: Strand | None = None) -> None:
        self.strand = strand

    @property
    def ident(self) -> int:
        return self.strand.ident if self.strand else 0

    def is_done(self) -> bool:
        return self.strand is not None and self.strand is not scheduler.main and self.strand.ended

    def join(self, timeout: float | None = None) -> None:
        if self.strand is None:
            raise RuntimeError("thread not started")
        if self.is_done():
            return
        me = current()
        self.strand.joiners.append(me)
        try:
            block(timeout)
        finally:
            self.strand.joiners.remove(me)


def _call_unpinned(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`function(*args)` goes through C, and so pins the thread, for all but a plain function."""
    while True:
        if type(function) is MethodType:
            function, args = function.__func__, (function.__self__, *args)
        elif type(function) is partial:
            args, kwargs = function.args + args, function.keywords | kwargs
            function = function.func
        else:
            break
    context = function.__self__ if type(function) is BuiltinMethodType else None
    if type(context) is not Context or function.__name__ != "run":
        return function(*args, **kwargs)
    _ortet.enter_context(context)
    try:
        return _call_unpinned(*args, **kwargs)
    finally:
        _ortet.exit_context(context)


def unpinned(function: Any) -> Any:
    if function is None or type(function) is FunctionType:
        return function
    return lambda *args, **kwargs: _call_unpinned(function, *args, **kwargs)


def _start_thread(bootstrap: Any, handle: ThreadHandle, daemon: bool) -> None:
    thread = bootstrap.__self__
    thread._target = unpinned(thread._target)
    handle.strand = strand = scheduler.spawn(lambda: bootstrap())
    strand.daemon = daemon
    if getattr(thread._target, "serves_a_pool", False):
        # start() then need not wait, so the jobs begin when their submitter waits for them. It is
        # then at the bottom of the stack, where being pinned does no harm.
        strand.pooled, strand.working = True, False
        thread._ident = strand.ident
        thread._started.set()


def start_new_thread(function: Any, args: tuple[Any, ...], kwargs: Any = None, /) -> int | None:
    """Start a new thread and return its identifier."""
    import threading

    thread = threading.Thread(target=function, args=args, kwargs=kwargs, daemon=True)
    thread.start()
    return thread.ident


def _depth_of_waiter(waiter: Lock) -> int:
    strand = waiter._holder
    return scheduler.pinned[::-1].index(strand) if strand in scheduler.pinned else 0


def _adapt_condition(condition: Any) -> None:
    notify = condition.notify

    @wraps(notify)
    def notify_unburied_first(self: Any, n: int = 1) -> None:
        if len(scheduler.pinned) > 1 and len(self._waiters) > n:
            self._waiters = deque(sorted(self._waiters, key=_depth_of_waiter))
        notify(self, n)

    condition.notify = notify_unburied_first


def _adapt_semaphores(threading: Any) -> None:
    initialize, acquire = threading.Semaphore.__init__, threading.Semaphore.acquire

    @wraps(initialize)
    def initialize_holders(self: Any, value: int = 1) -> None:
        initialize(self, value)
        self._holders = [] if value else None  # one that starts at 0 signals, and guards nothing

    @wraps(acquire)
    def counted_acquire(self: Any, blocking: bool = True, timeout: float | None = None) -> Any:
        acquired = acquire(self, blocking, timeout)
        if acquired and self._holders is not None:
            me = current()
            me.holds += 1
            self._holders.append(me)
        return acquired

    def counted(release: Any) -> Any:
        @wraps(release)
        def counted_release(self: Any, n: int = 1) -> None:
            release(self, n)
            if holders := self._holders:
                me = current()
                holders.pop(holders.index(me) if me in holders else 0).holds -= 1

        return counted_release

    threading.Semaphore.__init__ = initialize_holders
    threading.Semaphore.acquire = threading.Semaphore.__enter__ = counted_acquire
    for kind in threading.Semaphore, threading.BoundedSemaphore:
        kind.release = counted(kind.release)


def _adapt_event(event: Any) -> None:
    @wraps(event.is_set)
    def is_set(self: Any) -> Any:
        self._polls += 1
        if self._polls > _POLLS:
            self._polls = 0
            give_way()
        return self._flag

    event._polls = 0
    event.is_set = is_set


def _quiet_when_stopped(make_hook: Callable[[], Any]) -> Callable[[], Any]:
    def make_quiet_hook() -> Any:
        hook = make_hook()
        return lambda thread: None if _ortet.is_stopped() else hook(thread)

    return make_quiet_hook


def adapt_threading(threading: Any) -> None:
    vars(threading).update(
        Lock=Lock,
        get_ident=get_ident,
        _allocate_lock=Lock,
        _CRLock=RLock,
        _start_joinable_thread=_start_thread,
        _ThreadHandle=ThreadHandle,
        _make_invoke_excepthook=_quiet_when_stopped(threading._make_invoke_excepthook),
    )
    _adapt_condition(threading.Condition)
    _adapt_semaphores(threading)
    _adapt_event(threading.Event)
    first = threading._main_thread
    first._ident, first._handle = scheduler.main.ident, ThreadHandle(scheduler.main)
    threading._active.clear()
    threading._active[first._ident] = first
    vars(_thread).update(start_new_thread=start_new_thread, start_new=start_new_thread)


def adapt_queue(queue: Any) -> None:
    def giving_way_if_empty(method: Any) -> Any:
        @wraps(method)
        def poll(self: Any) -> Any:
            if not self._qsize():
                give_way()
            return method(self)

        return poll

    queue.Queue.empty = giving_way_if_empty(queue.Queue.empty)
    queue.Queue.get_nowait = giving_way_if_empty(queue.Queue.get_nowait)
    queue.SimpleQueue = queue._PySimpleQueue


def adapt_futures(futures: Any) -> None:
    def after_giving_way(method: Any) -> Any:
        @wraps(method)
        def ask(self: Any) -> Any:
            # So that a job has started by the time its state is asked for, and polling ends.
            if self._state in (futures.PENDING, futures.RUNNING):
                give_way()
            return method(self)

        return ask

    futures.Future.done = after_giving_way(futures.Future.done)
    futures.Future.running = after_giving_way(futures.Future.running)


def adapt_thread_pool(pool: Any) -> None:
    class WorkItem(pool._WorkItem):  # type: ignore[misc]
        def __init__(self, future: Any, fn: Any, args: Any, kwargs: Any) -> None:
            super().__init__(future, unpinned(fn), args, kwargs)
            self.stops = scheduler.stops

        def run(self) -> None:
            if _ortet.is_stopped() or self.stops != scheduler.stops:
                self.future.cancel()  # the run that asked for it was stopped
            me = current()
            me.working = True
            try:
                run_item(self)
            except KeyboardInterrupt:
                _ortet.ask_for_rollback()  # it came in a callback, and ends the worker
                raise
            finally:
                me.working = me.interrupted = False

    run_item = pool._WorkItem.run
    pool._WorkItem = WorkItem
    pool._worker.serves_a_pool = True


def install() -> None:
    sleep.__module__ = "time"
    vars(sys.modules["time"])["sleep"] = sleep
