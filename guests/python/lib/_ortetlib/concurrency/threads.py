"""What `threading` needs of `_thread`, on our scheduler. The standard library does the rest."""

import _thread
import os
import reprlib
import sys
import time
from collections.abc import Callable
from contextvars import Context
from functools import partial, wraps
from operator import index
from time import monotonic
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any

import _ortet

from . import scheduler
from .scheduler import Strand, block, current, give_way, wake

_LEAST_STACK = 32 << 10

_sleep_alone = time.sleep


def sleep(seconds: float, /) -> None:
    """Delay execution for a given number of seconds, and let other threads run."""
    if not isinstance(seconds, int | float) and hasattr(seconds, "__index__"):
        seconds = seconds.__index__()
    if not isinstance(seconds, int | float) or not 0 <= seconds <= _thread.TIMEOUT_MAX:
        _sleep_alone(seconds)  # for its error
    elif seconds:
        scheduler.until(bool, timeout=seconds)
    else:
        give_way()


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

    def _at_fork_reinit(self) -> None:
        self._waiters.clear()
        self._reset()

    def __reduce__(self) -> Any:
        raise TypeError(f"cannot pickle '_thread.{type(self).__name__}' object")

    def __repr__(self) -> str:
        state = "locked" if self._holder else "unlocked"
        return f"<{state} _thread.{type(self).__name__} object at {id(self):#x}>"


class Lock(_WaitingLock):
    """A lock that threads wait for without holding up the others."""

    __slots__ = ()
    __module__ = "_thread"

    def locked(self) -> bool:
        return self._holder is not None


Lock.__name__ = Lock.__qualname__ = "lock"


class RLock(_WaitingLock):
    """A lock that its holder may acquire again."""

    __slots__ = ()
    __module__ = "_thread"

    def __init__(self, *ignored: object, **also_ignored: object) -> None:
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
        self._is_done = False  # for the main thread

    @property
    def ident(self) -> int:
        return self.strand.ident if self.strand else 0

    def is_done(self) -> bool:
        strand = self.strand
        if strand is None or strand is scheduler.main:
            return self._is_done or (strand is not None and scheduler.is_draining)
        return strand.ended or strand not in scheduler.threads  # a fork's child has no others

    def _set_done(self) -> None:
        if self.strand is None:
            raise RuntimeError("thread not started")
        self._is_done = True
        for joiner in scheduler.main.joiners:
            wake(joiner)

    def join(self, timeout: float | None = None) -> None:
        if self.strand is None:
            raise RuntimeError("thread not started")
        if self.is_done():
            return
        me = current()
        if self.strand is me:
            raise RuntimeError("Cannot join current thread")
        self.strand.joiners.append(me)
        try:
            scheduler.until(self.is_done, timeout=None if timeout == -1 else timeout)
        finally:
            self.strand.joiners.remove(me)


def _call_unpinned(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`function(*args)` goes through C for all but a plain function, and the thread cannot park."""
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


def start_joinable_thread(
    function: Any, handle: ThreadHandle | None = None, daemon: bool = True
) -> ThreadHandle:
    """Start a new thread and return its handle."""
    if not callable(function):
        raise TypeError("thread function must be callable")
    handle = handle or ThreadHandle()
    if handle.strand:
        raise RuntimeError("thread already started")
    handle.strand = strand = scheduler.spawn(lambda: _call_unpinned(function))
    strand.daemon = daemon
    return handle


def _start_thread_object(bootstrap: Any, handle: ThreadHandle, daemon: bool) -> None:
    thread = bootstrap.__self__
    thread._target = unpinned(thread._target)
    strand = start_joinable_thread(bootstrap, handle, daemon).strand
    if strand and getattr(thread._target, "serves_a_pool", False):
        strand.pooled, strand.working = True, False


def start_new_thread(function: Any, args: tuple[Any, ...], kwargs: Any = None, /) -> int:
    """Start a new thread and return its identifier."""
    if not callable(function):
        raise TypeError("first arg must be callable")
    if not isinstance(args, tuple):
        raise TypeError("2nd arg must be a tuple")
    if not isinstance(kwargs, dict | None):
        raise TypeError("optional 3rd arg must be a dictionary")
    return start_joinable_thread(partial(function, *args, **(kwargs or {}))).ident


def _make_thread_handle(ident: int) -> ThreadHandle:
    strands = scheduler.main, *scheduler.threads
    return ThreadHandle(next(strand for strand in strands if strand.ident == ident))


def get_native_id() -> int:
    """Return the thread's number among processes. The main thread has the process's own."""
    me = current()
    return os.getpid() if me is scheduler.main else me.ident


_stack_size = 0


def stack_size(size: int = 0, /) -> int:
    """Return the size last given. Threads share the stacks that stacks.c makes."""
    global _stack_size
    if index(size) < 0:
        raise ValueError("size must be 0 or a positive value")
    if 0 < size < _LEAST_STACK:
        raise ValueError(f"size not valid: {size} bytes")
    _stack_size, old = size, _stack_size
    return old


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


def _quiet_when_stopped(make_hook: Callable[[], Any]) -> Callable[[], Any]:
    def make_quiet_hook() -> Any:
        hook = make_hook()
        return lambda thread: None if _ortet.is_stopped() else hook(thread)

    return make_quiet_hook


def adapt_threading(threading: Any) -> None:
    threading._start_joinable_thread = _start_thread_object
    threading._make_invoke_excepthook = _quiet_when_stopped(threading._make_invoke_excepthook)
    # The golden image's main thread serves many processes.
    threading._MainThread.native_id = property(lambda self: os.getpid())
    _adapt_semaphores(threading)


def adapt_queue(queue: Any) -> None:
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
    assert "threading" not in sys.modules
    sleep.__module__ = "time"
    vars(sys.modules["time"])["sleep"] = sleep
    vars(reprlib)["get_ident"] = _ortet.get_ident
    vars(_thread).update(
        LockType=Lock,
        RLock=RLock,
        _ThreadHandle=ThreadHandle,
        _count=scheduler.threads.__len__,
        _get_main_thread_ident=lambda: scheduler.main.ident,
        _make_thread_handle=_make_thread_handle,
        _shutdown=scheduler.drain,
        allocate_lock=Lock,
        get_ident=_ortet.get_ident,
        get_native_id=get_native_id,
        lock=Lock,
        stack_size=stack_size,
        start_joinable_thread=start_joinable_thread,
        start_new=start_new_thread,
        start_new_thread=start_new_thread,
    )
