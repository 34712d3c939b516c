"""The threads on which tools run. All are daemons, so a tool that hangs does not hold up exit.

Ctrl-C may strike the caller between any two instructions. So what runs share is never left waiting
for the caller's next step, and has no Event or Condition, whose lock the interrupt could leak.
"""

from __future__ import annotations

import contextlib
import contextvars
import os
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import asyncio

_IDLE_SECONDS = 30
_STUCK_SECONDS = 1
_POLL_SECONDS = 0.0002

_idle: list[_Worker] = []  # appending, popping and removing are atomic
_loops: dict[int, BackgroundLoop] = {}
_depth = contextvars.ContextVar("ortet_depth", default=0)  # of async tools that wait for this code


def _forget_threads() -> None:
    _idle.clear()
    _loops.clear()


os.register_at_fork(after_in_child=_forget_threads)


class _Worker(threading.Thread):
    def __init__(self, job: Callable[[], object]) -> None:
        super().__init__(name="ortet-tool", daemon=True)
        self.jobs = [job]
        self.bell = threading.Lock()
        self.bell.acquire()

    def run(self) -> None:
        while True:
            self.jobs.pop()()
            _idle.append(self)
            if not self.bell.acquire(timeout=_IDLE_SECONDS):
                try:
                    return _idle.remove(self)
                except ValueError:  # A job is on its way.
                    self.bell.acquire()


def on_worker(job: Callable[[], object]) -> None:
    """Starts `job`, which must not raise, at once on another thread."""
    try:
        worker = _idle.pop()
    except IndexError:
        worker = None
    if worker is None:
        _Worker(job).start()
    else:
        worker.jobs.append(job)
        worker.bell.release()


class BackgroundLoop(threading.Thread):
    """An event loop for the async tools of blocking runs."""

    loop: asyncio.AbstractEventLoop

    def __init__(self, depth: int) -> None:
        super().__init__(name="ortet-loop", daemon=True)
        self._depth = depth
        self._probed = self._answered = 0.0
        self._dismissed = False
        self._failure: Exception | None = None
        self._made = threading.Lock()
        self._made.acquire()

    def start(self) -> None:
        super().start()
        self._made.acquire()
        if self._failure:
            raise self._failure

    def run(self) -> None:
        # Here no Ctrl-C can leave half a loop, which would later close another's descriptors.
        try:
            import asyncio

            self.loop = asyncio.new_event_loop()
        except Exception as error:
            self._failure = error
            return
        finally:
            self._made.release()
        # A tool may stop the loop, or start a task whose SystemExit leaves through it.
        while not self._dismissed:
            with contextlib.suppress(SystemExit, KeyboardInterrupt):
                self.loop.run_forever()
        self.loop.close()

    def dismiss(self) -> None:
        def stop() -> None:
            self._dismissed = True
            self.loop.stop()

        self.loop.call_soon_threadsafe(stop)

    def enter(self) -> None:
        """Marks the current task, and the tools of any run that it makes, as holding this loop."""
        _depth.set(self._depth + 1)

    def probe(self) -> None:
        """Asks for a sign that the loop has dealt with all that it has been sent."""
        now = time.monotonic()
        self.loop.call_soon_threadsafe(self.loop.call_soon, self._answer)
        self._probed = now

    def _answer(self) -> None:
        self._answered = time.monotonic()

    def responds_within(self, seconds: float) -> bool:
        end = time.monotonic() + seconds
        while self._answered < self._probed:
            if time.monotonic() > end:
                return False
            time.sleep(_POLL_SECONDS)
        return True


def background_loop() -> BackgroundLoop:
    """One loop serves all runs, since what async tools share, such as a client, binds to a loop.

    It is replaced if a tool has blocked it past the end of its run. A tool that itself calls run()
    blocks the loop that it is on, so its run gets the next one.
    """
    depth = _depth.get()
    found = _loops.get(depth)
    if found and found.responds_within(_STUCK_SECONDS):
        return found
    made = BackgroundLoop(depth)
    made.start()  # before others can find it
    if found and _loops.get(depth) is found:
        _loops.pop(depth, None)
    chosen = _loops.setdefault(depth, made)
    if chosen is not made:
        made.dismiss()
    return chosen
