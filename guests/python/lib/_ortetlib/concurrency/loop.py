"""asyncio on the scheduler, and `await` at the top level."""

import contextlib
import selectors
import signal
from functools import wraps
from types import CodeType
from typing import Any

import _ortet

from . import awaiting, scheduler

_lasting_loop: Any = None
asyncio: Any = None

# The open loops that the run of that number has used, each with the tasks that it had before.
_earlier_tasks: dict[Any, set[Any]] = {}
_noted_run = 0


class _Selector(selectors.PollSelector):
    """Waits in the scheduler, which also serves other threads and the host's answers. So a loop
    needs no pipe to be woken by, and one that uses no descriptor asks nothing of the kernel."""

    sleeper: scheduler.Strand | None = None
    is_woken = heeds_news = False
    children: tuple[Any, ...] = ()  # see async_children

    def wake(self) -> None:
        self.is_woken = True
        if self.sleeper:
            scheduler.wake(self.sleeper)

    def select(self, timeout: float | None = None) -> Any:
        keys = self._fd_to_key  # type: ignore[attr-defined]
        for child in self.children:
            self.is_woken |= child.notice_end()
        ready = super().select(0) if keys else []
        if ready or timeout == 0 or self.is_woken:
            self.is_woken = False
            scheduler.give_way()
            return ready
        reading = [fd for fd, key in keys.items() if key.events & selectors.EVENT_READ]
        writing = [fd for fd, key in keys.items() if key.events & selectors.EVENT_WRITE]
        self.sleeper = scheduler.current()
        try:
            scheduler.wait(
                reading, writing, timeout, children=self.heeds_news or bool(self.children)
            )
        finally:
            self.sleeper, self.is_woken = None, False
        return super().select(0) if keys else []


def _children() -> Any:
    from ..process import async_children

    return async_children


def _note_use(loop: Any) -> None:
    global _noted_run
    if _noted_run != (run := _ortet.run_number()):
        _noted_run = run
        _earlier_tasks.clear()
    if loop not in _earlier_tasks:
        _earlier_tasks[loop] = asyncio.all_tasks(loop)


def _was_ended_by_stop(task: Any) -> bool:
    return bool(task.cancelled() or task.cancelling() or type(task._exception) is KeyboardInterrupt)


def _drop_stale_stops(loop: Any) -> None:
    """What would have ended a run_until_complete() that was cut short would end the next."""
    for handle in loop._ready:
        if handle._callback is asyncio.base_events._run_until_complete_cb:
            handle.cancel()


def interrupt_tasks() -> None:
    """Passes a stop on to the tasks that this run started. It must spare all others."""
    if _noted_run != _ortet.run_number():
        return
    for loop, earlier in list(_earlier_tasks.items()):
        if loop.is_running():
            continue  # in a thread, whose fate it shares
        _drop_stale_stops(loop)
        if started := asyncio.all_tasks(loop) - earlier:
            for task in started:
                task.cancel()
            with contextlib.suppress(BaseException):
                loop.run_until_complete(asyncio.wait(started))
            _drop_stale_stops(loop)
        if asyncio.all_tasks(loop) - earlier or any(map(_was_ended_by_stop, earlier)):
            _ortet.ask_for_rollback()


def _define_loop() -> type:
    class EventLoop(asyncio.SelectorEventLoop):  # type: ignore[misc]
        def __init__(self, selector: object = None) -> None:
            super().__init__(_Selector())

        def _make_self_pipe(self) -> None:
            pass

        _close_self_pipe = _make_self_pipe

        def add_signal_handler(self, sig: int, callback: Any, *args: Any) -> None:
            if asyncio.iscoroutine(callback) or asyncio.iscoroutinefunction(callback):
                raise TypeError("coroutines cannot be used with add_signal_handler()")
            self._check_signal(sig)
            self._check_closed()
            try:
                signal.signal(sig, lambda number, frame: self._handle_signal(number))
            except (ValueError, OSError) as error:
                raise RuntimeError(str(error)) from error
            self._signal_handlers[sig] = asyncio.Handle(callback, args, self, None)

        def create_task(self, coro: Any, **how: Any) -> Any:
            self._check_closed()
            _note_use(self)
            return super().create_task(awaiting.awaitable(coro), **how)

        def _run_forever_setup(self) -> None:
            super()._run_forever_setup()
            _note_use(self)

        def close(self) -> None:
            super().close()
            _earlier_tasks.pop(self, None)

        def default_exception_handler(self, context: dict[str, Any]) -> None:
            # The stopped run has reported it, and a later one would not know what it meant.
            if type(context.get("exception")) is not KeyboardInterrupt:
                super().default_exception_handler(context)

        def _write_to_self(self) -> None:
            if self._selector:
                self._selector.wake()

        async def _make_subprocess_transport(self, *args: Any, **kwargs: Any) -> Any:
            return await _children().start(self, *args, **kwargs)

        def _make_read_pipe_transport(self, *args: Any) -> Any:
            return _children().Reader(self, *args)

        def _make_write_pipe_transport(self, *args: Any) -> Any:
            return _children().Writer(self, *args)

        async def shutdown_default_executor(self, timeout: float | None = None) -> None:
            # The standard way starts one more thread, only to wait in it.
            self._executor_shutdown_called = True
            if self._default_executor:
                self._default_executor.shutdown(wait=not _ortet.is_stopped())

    return EventLoop


def _get_lasting_loop() -> Any:
    global _lasting_loop
    if _lasting_loop is None or _lasting_loop.is_closed():
        _lasting_loop = asyncio.new_event_loop()
    return _lasting_loop


def is_serving() -> bool:
    """Whether an `await` at the top level has left the loop with descriptors to watch."""
    loop = _lasting_loop
    return bool(
        loop and not loop.is_closed() and not loop.is_running() and loop._selector.get_map()
    )


def serve_once() -> None:
    """One round of that loop, whose wait also ends on news."""
    loop, selector = _lasting_loop, _lasting_loop._selector
    loop._run_forever_setup()
    selector.heeds_news = True
    try:
        loop._run_once()
    finally:
        selector.heeds_news = False
        loop._run_forever_cleanup()


def _allow_in_top_level_await(run: Any) -> Any:
    @wraps(run)
    def run_inside(main: Any, *, debug: bool | None = None, loop_factory: Any = None) -> Any:
        main = awaiting.awaitable(main)
        outer = asyncio._get_running_loop()
        if outer is None or outer is not _lasting_loop:
            return run(main, debug=debug, loop_factory=loop_factory)
        asyncio._set_running_loop(None)
        try:
            return run(main, debug=debug, loop_factory=loop_factory)
        finally:
            asyncio._set_running_loop(outer)

    return run_inside


def adapt_asyncio(module: Any) -> None:
    global asyncio
    asyncio = module
    policy = asyncio.DefaultEventLoopPolicy
    policy._loop_factory = asyncio.EventLoop = asyncio.SelectorEventLoop = _define_loop()
    get_event_loop = policy.get_event_loop

    @wraps(get_event_loop)
    def get_open_loop(self: Any) -> Any:
        # An earlier run may have closed or unset the loop, which a new program could not know.
        loop = self._local._loop
        if scheduler.current() is scheduler.main and (loop is None or loop.is_closed()):
            self.set_event_loop(_get_lasting_loop())
        return get_event_loop(self)

    def on_stop(self: Any, number: int, frame: Any, main_task: Any) -> None:
        # The standard handler only cancels the task, which a busy one never notices.
        if _ortet.is_stopped():
            raise KeyboardInterrupt
        cancel_task(self, number, frame, main_task)

    cancel_task = asyncio.Runner._on_sigint
    policy.get_event_loop = get_open_loop
    asyncio.Runner._on_sigint = on_stop
    awaiting.adapt_tasks(asyncio)
    asyncio.run = asyncio.runners.run = _allow_in_top_level_await(asyncio.run)


_CO_COROUTINE = 0x80


async def _evaluate(codes: list[CodeType], names: dict[str, Any]) -> tuple[Any, Any]:
    """Returns the value and the error, so that the error passes through no frame of asyncio's."""
    value = None
    try:
        for code in codes:
            value = eval(code, names)
            if code.co_flags & _CO_COROUTINE:
                value = await value
    except BaseException as error:
        return None, error
    return value, None


# None once the image is sealed. A task with a name takes no number, so a user's first is Task-1.
name_of_runs: str | None = "warm-up"


def run_awaiting(statements: Any, expression: Any, names: dict[str, Any]) -> Any:
    loop = _get_lasting_loop()
    codes = [code for code in (statements, expression) if code is not None]
    # In the thread's own context, so that context variables last as other variables do.
    context = _ortet.thread_context()
    task = loop.create_task(_evaluate(codes, names), name=name_of_runs, context=context)
    try:
        value, error = loop.run_until_complete(task)
    except BaseException as failure:
        # A stop, an exit or a deadlock struck outside the task. It must not go on in a later run,
        # and cancelling it shows where it was waiting.
        error = failure
        task.cancel()
        with contextlib.suppress(BaseException):
            _, cancelled = loop.run_until_complete(task)
            if isinstance(cancelled, asyncio.CancelledError):
                error = failure.with_traceback(cancelled.__traceback__)
    if is_serving():
        _ortet.linger(True)
    if error is None:
        return value
    try:
        raise error
    finally:
        del error, task
