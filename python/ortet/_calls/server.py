"""Answers a run's calls to the host's tools and steps.

Under run(), a sync function is called on the caller's thread unless it asks for a worker.
Under arun() the loop must stay free, so it gets a worker unless it asks not to.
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
from .._result import Call
from .._signatures.signature import TakesPlainForms
from . import WAIT, Deny
from .errors import c_text, message_of, type_of
from .workers import BackgroundLoop, background_loop, on_worker

if TYPE_CHECKING:
    import asyncio

    from .. import _core
    from .._types import Question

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


class Handler:
    """A tool or a step."""

    __slots__ = ("blocks", "function", "name", "place")

    def __init__(self, function: Callable[..., Any], place: Place, name: str) -> None:
        self.function = function
        self.place = place
        self.name = name
        self.blocks = place in (Place.USUAL, Place.WORKER)  # under arun(), any worker may call it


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

    `handlers` has the tools or the steps for each type of event. The rest is for arun(): its loop,
    what ends its sleep, and what a worker calls in place of that to get further calls to make.
    """

    def __init__(
        self,
        run: _core.Run,
        handlers: dict[type, list[Handler]],
        loop: asyncio.AbstractEventLoop | None = None,
        wake: Callable[[], None] | None = None,
        carry_on: Callable[[], list[Question]] | None = None,
    ) -> None:
        self.run = run
        self.handlers = handlers
        self._context = contextvars.copy_context()
        self._wake = wake
        self._carry_on = carry_on
        self._vacancies = [None] * _MOST_THREADS  # for workers; popping and appending are atomic
        self._is_worker_coming = False
        self._has_answers = False  # from workers, which the run has not been stepped for
        self._queue: collections.deque[Question] = collections.deque()
        self._person = threading.Lock()
        self._loop = loop
        self._background: BackgroundLoop | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._fatal: BaseException | None = None
        self._over = False

    def take(self, question: Question) -> None:
        """Has a question answered."""
        place = self.handlers[type(question)][question.number].place
        if place is _LOOP:
            self._schedule(question, None)
        elif not (place is _WORKER or (self._wake and place is not _CALLER)):
            self._perform(question)
        elif place is Place.PERSON:
            self._on_worker(self._ask_person, question)
        else:
            self._queue.append(question)
            self._summon_worker()

    # ---- On any thread.

    def _call(self, question: Question) -> Any:
        handler, args = self.handlers[type(question)][question.number], question.args
        if type(args) is not dict:
            args = _joined(args, handler.function, is_step=not isinstance(question, CallEvent))
        if isinstance(question, CallEvent):
            return handler.function(**args)
        return handler.function(Call(question.id, question.tool, args, step=handler.name))

    def _perform(self, question: Question) -> None:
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
            self._abort(error)
        elif isinstance(question, CallEvent):
            self.run.fail(question.id, c_text(type_of(error)), c_text(message_of(error)))
        else:
            reason = f"{type(error).__name__}: {message_of(error)}"
            self.run.decide(question.id, _DENY, c_text(reason))

    def _abort(self, error: BaseException) -> None:
        self._fatal = self._fatal or error
        self.run.interrupt()
        self._replied()

    def _replied(self) -> None:
        if self._wake and not self._over:
            self._wake()

    # ---- On workers.

    def _on_worker(self, job: Callable[..., None], *args: object) -> None:
        try:
            on_worker(functools.partial(self._context.copy().run, job, *args))
        except RuntimeError as error:  # The process may have no more threads.
            self._abort(error)

    def _summon_worker(self) -> None:
        """Only one is on its way at a time, and it summons the next if there is still work.

        So slow calls overlap, and a batch of quick ones costs one waking of a thread.
        """
        if self._is_worker_coming:
            return
        try:
            self._vacancies.pop()
        except IndexError:
            return self._replied()  # The loop steps the run, and the calls wait their turn.
        self._is_worker_coming = True
        self._on_worker(self._work)

    def _work(self) -> None:
        self._is_worker_coming = False
        while question := self._next_question():
            if self._queue or self._has_answers:  # which must not wait for this call
                self._summon_worker()
            self._perform(question)
            if self._over:
                return  # It leaves no vacancy, so calls that were waiting for one are dropped.
            self._has_answers = self._carry_on is not None
        self._vacancies.append(None)
        if self._queue:  # Whoever queued it may have found no vacancy.
            self._summon_worker()

    def _next_question(self) -> Question | None:
        if self._carry_on and self._has_answers and not self._queue:
            self._has_answers = False
            self._queue.extend(self._carry_on())
        try:
            return self._queue.popleft()
        except IndexError:
            return None

    def _ask_person(self, question: Question) -> None:
        with self._person:
            if not self._over:
                self._perform(question)
        self._replied()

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
            self._replied()

        def begin() -> None:
            task = loop.create_task(finish())
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
            if self._over:
                loop.call_soon(task.cancel)

        loop.call_soon_threadsafe(begin, context=self._context.copy())

    # ---- The end.

    def cancel(self) -> list[asyncio.Task[None]]:
        """On the loop: cancels the async calls that the run has left behind."""
        return [task for task in list(self._tasks) if task.cancel()]

    def close(self) -> None:
        """Raises what a tool raised for the host, such as Ctrl-C."""
        self._over = True
        if self._background and self._tasks:
            self._background.loop.call_soon_threadsafe(self.cancel)
            self._background.probe()
            self._background.responds_within(_CANCEL_SECONDS)
        if self._fatal:
            raise self._fatal
