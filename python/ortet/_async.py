"""Drives a run from asyncio: steps go to the loop's executor, and sleeps stay on the loop.

Blocking tools are called on workers. To pass each answer back through the loop would cost many
times the call itself, so the run is lent to the workers while the loop sleeps. One that has
answered steps the run, and makes the next calls. It wakes the loop only for another kind of event,
or if the guest is now due sooner than the loop's alarm.
"""

from __future__ import annotations

import asyncio
import collections
import contextlib
import inspect
import math
import threading
import time
from typing import TYPE_CHECKING, Any

from . import _core
from ._errors import HostError
from ._output import Output

if TYPE_CHECKING:
    from ._calls.server import Server
    from ._grants.grants import Grants
    from ._types import Event, Question

# Short, so that busy guests take turns on the executor with each other and with its other work.
SLICE = 0.02

# Between two steps, a run is charged for its own sleeps and callbacks and for this much more, which
# is what passing it to the executor and back may take. The rest of that time it was in a queue.
_TURN_SECONDS = 0.0005
_TIMER_SECONDS = 0.001  # how late the timers of an idle loop are

# Seconds that a run's end waits for the async tools that it cancels.
_CANCEL_SECONDS = 0.05


class AsyncRun:
    def __init__(self, run: _core.Run, grants: Grants | None, kind: type[Server] | None) -> None:
        self._run = run
        self._grants = grants
        self._kind = kind
        self._server: Server | None = None
        self._loop = asyncio.get_running_loop()
        self._woken = asyncio.Event()
        self._handlers = grants.handlers if grants else {}
        self._has_news = False  # wake() has been called since the last step began
        self._baton = threading.RLock()  # held to step, and to change the next two
        self._unseen: collections.deque[Event | Exception] = collections.deque()
        self._lent_until: float | None = None  # the loop's alarm, while workers may step
        self._step: asyncio.Future[None] | None = None  # on the executor, and not yet awaited
        self._stepped_at = 0.0
        self._over = False
        self._own = 0.0  # seconds since the last step that were the run's own

    def wake(self) -> None:
        """Ends the guest's sleep. From any thread."""
        if not self._has_news:
            self._has_news = True
            with contextlib.suppress(RuntimeError):  # The loop is closed.
                self._loop.call_soon_threadsafe(self._woken.set)

    # ---- On other threads.

    def _advance(self, own: float) -> tuple[list[Question], Event | Exception, float | None]:
        """Steps past any blocking calls, to learn what else the guest has to do meanwhile.

        Returns those calls, the next event, and when that sleep ends if it is one that needs no
        descriptor watched.
        """
        run, handlers, calls = self._run, self._handlers, []
        self._has_news = False
        end = time.monotonic() + SLICE
        try:
            event: Any = run.step_in_turn(SLICE, own)
            while (now := time.monotonic()) < end and type(event) in handlers:
                if not handlers[type(event)][event.number].blocks:
                    break
                calls.append(event)
                event = run.step(SLICE)
        except Exception as error:
            return calls, error, None
        self._stepped_at = now
        is_idle = type(event) is float and not run.is_transferring()
        return calls, event, now + event if is_idle else None

    def _step_for_loop(self, own: float) -> None:
        with self._baton:
            if not self._unseen:  # or else a worker was first
                calls, event, self._lent_until = self._advance(own)
                self._unseen += *calls, event

    def _carry_on(self) -> list[Question]:
        """For a worker that has answered: the calls that it is to see to next."""
        with self._baton:
            if self._lent_until is not None:
                calls, event, due = self._advance(math.inf)
                if due is not None and due >= self._lent_until - _TIMER_SECONDS:
                    return calls
                self._lent_until = None
                self._unseen += *calls, event
        self.wake()
        return []

    # ---- On the loop.

    async def finish(self, output: Output | None) -> _core.Result:
        try:
            while not isinstance(event := await self._next_event(), _core.Result):
                began = time.monotonic()
                if isinstance(event, _core.OutputEvent):
                    assert output
                    await _settle(output.feed(event.stream, event.data))
                elif not isinstance(event, float):
                    assert self._grants
                    if not self._server:
                        self._server = self._grants.server(
                            self._kind, self._run, self._loop, self.wake, self._carry_on
                        )
                    self._server.take(event)
                self._own += time.monotonic() - began
        except (Exception, asyncio.CancelledError):
            await self._stop()
            raise
        finally:
            if self._server:
                await self._close(self._server)
        if output:
            for returned in output.finish():
                await _settle(returned)
        return event

    async def _close(self, server: Server) -> None:
        if not self._over:
            self._run.interrupt()
        with self._baton:  # Waits for a step under way, so that the run can be left.
            self._lent_until = None
        self._server = None  # It refers to us, and the cycle would keep the sandbox alive.
        cancelled = server.cancel()
        server.close()
        if cancelled and self._over:
            await asyncio.wait(cancelled, timeout=_CANCEL_SECONDS)

    async def _nap(self, seconds: float) -> None:
        began = time.monotonic()
        self._woken.clear()
        alarm = self._loop.call_later(seconds, self._woken.set)
        try:
            await self._woken.wait()
        finally:
            alarm.cancel()
            ended = min(time.monotonic(), began + seconds + _TIMER_SECONDS)
            self._own += max(ended - max(began, self._stepped_at), 0)

    async def _wait(self, seconds: float) -> None:
        """Replies and interrupts come through wake(), so only a transfer costs descriptors."""
        if self._lent_until is not None or not self._run.is_transferring():
            return await self._nap(seconds)
        try:
            descriptor = self._run.wake_descriptor()
        except HostError:  # The process has none left.
            return await self._nap(min(seconds, _TIMER_SECONDS))
        self._loop.add_reader(descriptor, self._woken.set)
        try:
            await self._nap(seconds)
        finally:
            self._loop.remove_reader(descriptor)

    async def _next_event(self) -> Event:
        if not (self._unseen or self._step):
            own, self._own = self._own + _TURN_SECONDS, 0.0
            self._step = self._loop.run_in_executor(None, self._step_for_loop, own)
        if step := self._step:
            if not step.done():  # or cancelling at every turn of the loop would keep us here
                await asyncio.wait([step])  # Unlike a plain await, it leaves the step running.
            self._step = None
            step.result()
        event = self._unseen.popleft()
        self._over = isinstance(event, _core.Result | Exception)
        if isinstance(event, Exception):
            raise event
        if isinstance(event, float) and event > 0 and not self._has_news:
            await self._wait(event)
        return event

    async def _stop(self) -> None:
        """Steps the run to its end, which the library bounds, however often we are cancelled."""
        if not self._over:
            self._run.interrupt()
            self._has_news = True
        while not self._over:
            try:
                await self._next_event()
            except asyncio.CancelledError:
                continue
            except Exception:  # The first failure is the one to report.
                return


async def _settle(returned: object) -> None:
    if inspect.isawaitable(returned):
        await returned
