"""Drives a run from asyncio: steps go to the loop's executor, and sleeps stay on the loop."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import time
from typing import TYPE_CHECKING

from . import _core
from ._errors import HostError
from ._output import Output

if TYPE_CHECKING:
    from ._calls.server import Server
    from ._grants.grants import Grants
    from ._types import Event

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
        self._step: asyncio.Future[Event] | None = None  # under way, or its event is still unseen
        self._over = False
        self._own = 0.0  # seconds since the last step that were the run's own

    def wake(self) -> None:
        """Ends the guest's sleep. From any thread."""
        with contextlib.suppress(RuntimeError):  # The loop is closed.
            self._loop.call_soon_threadsafe(self._woken.set)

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
                            self._kind, self._run, self._loop, self.wake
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
        cancelled = server.cancel()
        server.close()
        if cancelled and self._over:
            await asyncio.wait(cancelled, timeout=_CANCEL_SECONDS)

    async def _nap(self, seconds: float) -> None:
        began = time.monotonic()
        alarm = self._loop.call_later(seconds, self._woken.set)
        try:
            await self._woken.wait()
        finally:
            alarm.cancel()
            self._woken.clear()
            self._own += min(time.monotonic() - began, seconds + _TIMER_SECONDS)

    async def _wait(self, seconds: float) -> None:
        """Replies and interrupts come through wake(), so only a transfer costs descriptors."""
        try:
            descriptor = self._run.transfer_descriptor()
        except HostError:  # The process has none left.
            descriptor, seconds = None, min(seconds, _TIMER_SECONDS)
        if descriptor is None:
            return await self._nap(seconds)
        self._loop.add_reader(descriptor, self._woken.set)
        try:
            await self._nap(seconds)
        finally:
            self._loop.remove_reader(descriptor)

    async def _from_worker(self, server: Server) -> Event:
        while True:
            self._over = True  # as it stays if the step failed
            event = server.look()
            self._over = isinstance(event, _core.Result)
            if event is not None:
                return event
            await self._nap(server.WATCH)

    async def _from_step(self) -> Event:
        if self._step is None:
            own, self._own = self._own + _TURN_SECONDS, 0.0
            self._step = self._loop.run_in_executor(None, self._run.step_in_turn, SLICE, own)
        if not self._step.done():  # or cancelling at every turn of the loop would keep us here
            await asyncio.wait([self._step])  # Unlike a plain await, it leaves the step running.
        step, self._step = self._step, None
        self._over = True  # as it stays if the step failed
        event = step.result()
        self._over = isinstance(event, _core.Result)
        return event

    async def _next_event(self) -> Event:
        server = self._server
        if server and server.relay:
            event = await self._from_worker(server)
            self._own = min(self._own, 2 * server.WATCH)  # The worker has stepped it since.
            self._woken.set()  # Our naps may have used up the wake that came with a reply.
        else:
            event = await self._from_step()
        if isinstance(event, float) and event > 0:
            await self._wait(event)
        return event

    async def _stop(self) -> None:
        """Steps the run to its end, which the library bounds, however often we are cancelled."""
        if not self._over:
            self._run.interrupt()
            self._woken.set()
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
