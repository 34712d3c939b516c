"""Answers a run's calls to the host's tools and steps.

Under run(), a sync function is called on the caller's thread unless it asks for a worker.

Under arun(), the loop must stay free. But to pass each call to another thread and back would cost
many times the call itself, so the whole run is passed instead. At a blocking call a worker takes
the run over, and makes that call and the following ones between its own steps of the guest. The
loop only watches, and takes the run back if it finds the worker in one call twice running. The
worker is then left to post its answer whenever it has one.
"""

from __future__ import annotations

import collections
import contextvars
import enum
import functools
import sys
import threading
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from .._core import CallEvent
from .._crossing.plain import simplify
from .._limits import SLICE
from .._result import Call
from .._signatures.signature import TakesPlainForms
from . import WAIT, Deny
from .errors import c_text, message_of, type_of
from .workers import BackgroundLoop, background_loop, on_worker

if TYPE_CHECKING:
    import asyncio

    from .. import _core
    from .._types import Event, Question

_MOST_THREADS = 32  # in one run's slow calls; the others wait their turn
_CANCEL_SECONDS = 0.05
_COMMON = frozenset((type(None), bool, int, float, str, bytes, list, tuple, dict))
_PASS, _DENY, _WAIT = 1, 2, 3


class Place(enum.Enum):
    USUAL = enum.auto()  # the caller's thread under run(), and a worker under arun()
    WORKER = enum.auto()
    CALLER = enum.auto()
    LOOP = enum.auto()
    # It may prompt: one call at a time, and on the caller's thread unless that is a loop's.
    PERSON = enum.auto()


# Every call passes these tests, and a member of an enum is slow to look up.
_LOOP, _WORKER, _CALLER = Place.LOOP, Place.WORKER, Place.CALLER
_RELAYED = (Place.USUAL, Place.WORKER)


class Handler:
    """A tool or a step."""

    __slots__ = ("function", "name", "place")

    def __init__(self, function: Callable[..., Any], place: Place, name: str) -> None:
        self.function = function
        self.place = place
        self.name = name


def _joined(sent: Any, function: object, is_step: bool) -> dict[str, Any]:
    """Arguments that came with types, or else the reason why they could not be converted."""
    from .._crossing.typed import Joiner

    if isinstance(sent, Exception):
        raise sent
    is_plain = isinstance(function, TakesPlainForms)
    args: dict[str, Any] = sent[0] if is_plain else Joiner(only_numbers=is_step).join(*sent)
    return args


def _verdict_of(returned: object) -> tuple[int, str]:
    if isinstance(returned, Deny):
        return _DENY, returned.reason
    if returned is WAIT:
        return _WAIT, ""
    if type(returned).__module__ == "numpy":
        returned = simplify(returned)
    if isinstance(returned, int) and returned in (0, 1):
        return _PASS if returned else _DENY, ""
    return _DENY, f"it returned {type(returned).__name__} in place of True or False"


class Server:
    """Serves one run.

    `handlers` has the tools or the steps for each type of event. `loop` and `wake` are those of
    arun().
    """

    WATCH = 0.004  # seconds between two looks at a worker that has the run

    def __init__(
        self,
        run: _core.Run,
        handlers: dict[type, list[Handler]],
        loop: asyncio.AbstractEventLoop | None = None,
        wake: Callable[[], None] | None = None,
    ) -> None:
        self.run = run
        self.handlers = handlers
        self.context = contextvars.copy_context()
        self.wake = wake
        self.relay: Relay | None = None  # while a worker has the run
        self.slow: set[object] = set()  # a mark for each thread that the run goes on without
        self._queue: collections.deque[Question] = collections.deque()
        self._person = threading.Lock()
        self._loop = loop
        self._background: BackgroundLoop | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._fatal: BaseException | None = None
        self._over = False

    def take(self, question: Question) -> None:
        """Has a question answered. If `relay` is then set, the run is no longer ours to step."""
        place = self.handlers[type(question)][question.number].place
        if place is _LOOP:
            self._schedule(question, None)
        elif not (place is _WORKER or (self.wake and place is not _CALLER)):
            self.perform(question)
        elif place is Place.PERSON:
            self._apart(functools.partial(self._ask_person, question))
        elif self.wake and not self.slow:
            self.relay = Relay(self, question)
            self.relay.start()
        else:
            self._queue.append(question)
            if len(self.slow) < _MOST_THREADS:
                self._apart(self.work_off_queue)

    def look(self) -> Event | None:
        """The event at which the run came back from the worker, or None while it has not."""
        assert self.relay
        outcome = self.relay.look()
        if outcome is not None:
            self.relay = None
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    # ---- On any thread.

    def _call(self, question: Question) -> Any:
        handler, args = self.handlers[type(question)][question.number], question.args
        if type(args) is not dict:
            args = _joined(args, handler.function, is_step=not isinstance(question, CallEvent))
        if isinstance(question, CallEvent):
            return handler.function(**args)
        return handler.function(Call(question.id, question.tool, args, step=handler.name))

    def perform(self, question: Question) -> None:
        try:
            returned = self._call(question)
            if type(returned) in _COMMON and isinstance(question, CallEvent):
                self.run.answer(question.id, returned)
            elif hasattr(type(returned), "__await__"):  # as from a lambda around an async function
                self._schedule(question, returned)
            else:
                self._reply(question, returned)
        except BaseException as error:
            self._fail(question, error)

    def _reply(self, question: Question, returned: object) -> None:
        if isinstance(question, CallEvent):
            self.run.answer(question.id, returned)
        else:
            verdict, reason = _verdict_of(returned)
            self.run.decide(question.id, verdict, c_text(reason))

    def _fail(self, question: Question, error: BaseException) -> None:
        # A guest can make a tool call sys.exit(), as by a wrong option to argparse.
        cancelled = getattr(sys.modules.get("asyncio"), "CancelledError", Exception)
        if not isinstance(error, Exception | SystemExit | cancelled):
            self._fatal = self._fatal or error
            self.run.interrupt()
        elif isinstance(question, CallEvent):
            self.run.fail(question.id, c_text(type_of(error)), c_text(message_of(error)))
        else:
            reason = f"{type(error).__name__}: {message_of(error)}"
            self.run.decide(question.id, _DENY, c_text(reason))

    def replied(self) -> None:
        if self.wake and not self._over:
            self.wake()

    # ---- Blocking calls that the run goes on without.

    def _apart(self, job: Callable[[], None]) -> None:
        mark = object()
        self.slow.add(mark)

        def work() -> None:
            job()
            self.retire(mark)

        on_worker(functools.partial(self.context.copy().run, work))

    def work_off_queue(self) -> None:
        while not self._over:
            try:
                question = self._queue.popleft()
            except IndexError:
                return
            self.perform(question)
            self.replied()

    def retire(self, mark: object) -> None:
        self.slow.discard(mark)
        self.replied()
        # take() queues before it counts, so either it sees the free place or we see its question.
        self.work_off_queue()

    def _ask_person(self, question: Question) -> None:
        with self._person:
            if not self._over:
                self.perform(question)

    # ---- Async calls.

    def _find_loop(self) -> asyncio.AbstractEventLoop:
        if not self._loop:
            self._background = background_loop()
            self._loop = self._background.loop
        return self._loop

    def _schedule(self, question: Question, started: Awaitable[Any] | None) -> None:
        loop = self._find_loop()

        async def finish() -> None:
            if self._background:
                self._background.enter()
            try:
                self._reply(question, await (started or self._call(question)))
            except BaseException as error:
                self._fail(question, error)
            self.replied()

        def begin() -> None:
            task = loop.create_task(finish())
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
            if self._over:
                loop.call_soon(task.cancel)

        loop.call_soon_threadsafe(begin, context=self.context.copy())

    # ---- The end.

    def cancel(self) -> list[asyncio.Task[None]]:
        """On the loop: cancels the async calls that the run has left behind."""
        return [task for task in list(self._tasks) if task.cancel()]

    def close(self) -> None:
        """Takes the run back, and raises what a tool raised for the host, such as Ctrl-C."""
        self._over = True
        if self.relay:
            self.run.interrupt()
            self.relay.recall()
            self.relay = None
        if self._background and self._tasks:
            self._background.loop.call_soon_threadsafe(self.cancel)
            self._background.probe()
            self._background.responds_within(_CANCEL_SECONDS)
        if self._fatal:
            raise self._fatal


class Relay:
    """A stretch of a run that a worker steps, from one blocking call to the first other event.

    Whoever holds `_baton` may step. The worker puts it down for each call, and for good at its end.
    """

    def __init__(self, server: Server, question: Question) -> None:
        self._server = server
        self._question = question
        self._baton = threading.RLock()  # so recall() need not know whether look() has taken it
        self._calls = self._seen = 0
        self._outcome: Event | BaseException | None = None

    def start(self) -> None:
        on_worker(functools.partial(self._server.context.copy().run, self._work))

    def _work(self) -> None:
        server, baton = self._server, self._baton
        perform, step, handlers = server.perform, server.run.step, server.handlers
        event: Any = self._question
        while True:
            self._calls += 1
            perform(event)
            if not baton.acquire(False):
                return server.retire(self)
            try:
                event = step(SLICE)
            except BaseException as error:
                event = error
            kind = type(event)
            if kind not in handlers or handlers[kind][event.number].place not in _RELAYED:
                break
            baton.release()
        self._outcome = event
        baton.release()
        server.replied()

    def look(self) -> Event | BaseException | None:
        seen, self._seen = self._seen, self._calls
        if self._outcome is None and seen == self._seen != 0:
            self._server.slow.add(self)  # first, as the worker may retire at any moment after
            if self._baton.acquire(False) and self._outcome is None:
                return 0.0
            self._server.slow.discard(self)
        return self._outcome

    def recall(self) -> None:
        """Waits until the worker has let go of a run that is being stopped."""
        self._baton.acquire()
