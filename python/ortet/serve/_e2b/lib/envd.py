"""The supervisor: what E2B's `envd` is in its machines. It runs in the sandbox's resident Python.

A run of serve() lasts for as long as anything in the sandbox has work to do, so processes go on
while no request is in progress. Users' code runs only in other processes.
"""

import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress

import _ortet
import envd_contexts as contexts
import envd_files as files
import envd_link as link
import envd_processes as processes
from _ortetlib.concurrency import scheduler
from envd_link import Head
from envd_processes import running

_QUICK_SECONDS = 0.005  # A run that is over by then needs no pump, and writes only once.
_WATCH_SECONDS = 0.1
_SPARE_BYTES = 6 << 20
_WARMING_CELLS = 3

_session = ""
_must_leave = False


def _greet(request: Head, data: bytes) -> None:
    """Each run's first request. In a fork, or after a pause, nobody listens to the earlier ones."""
    global _session
    if request["session"] == _session:
        return
    _session, processes.sandbox_env = request["session"], request["env"]
    link.held.clear()
    files.forget(None)
    contexts.forget(None)
    contexts.follow_environment()
    for process in running.values():
        process.listeners.clear()
        if request["after_failure"] and process.is_busy:
            process.signal(signal.SIGKILL)


def _cancel(request: Head, data: bytes) -> None:
    id = request["request"]
    link.held.discard(id)
    files.forget(id)
    contexts.forget(id)
    for process in running.values():
        process.forget(id)


def _hold(request: Head, data: bytes) -> None:
    (link.held.add if request["held"] else link.held.discard)(request["request"])


def _leave(request: Head, data: bytes) -> None:
    global _must_leave
    _must_leave = True


_HANDLERS: dict[str, Callable[[Head, bytes], None]] = {
    handler.__name__.lstrip("_"): handler
    for handler in (
        *(_greet, _cancel, _hold, _leave),
        *(*processes.HANDLERS, *contexts.HANDLERS, *files.HANDLERS),
    )
}


def _answer(request: Head, data: bytes) -> None:
    try:
        _HANDLERS[request["op"]](request, data)
    except (OSError, ValueError, RecursionError, MemoryError) as error:
        link.send(request["id"], "failed", **link.failure_of(error))


def _is_busy() -> bool:
    if any(process.is_busy for process in running.values()):
        return True
    known = {os.getpid(), link.pump_pid, *running}
    return any(name.isdecimal() and int(name) not in known for name in os.listdir("/proc"))


def _tend_processes(timeout: float | None) -> None:
    """Waits until one has something for us, and serves all that do."""
    all = list(running.values())
    readers = {
        fd: each for each in all if link.held.isdisjoint(each.listeners) for fd in each.outputs
    }
    writers = {each.input: each for each in all if each.unwritten and each.input is not None}
    reading = [*readers, link.pump_output] if link.pump_pid else [*readers]
    writing = [*writers]
    ready: dict[int, int] = {}

    def has_news() -> bool:
        link.continue_pump()
        ready.update(_ortet.poll(reading, writing, 0, False))
        return any([each.has_ended() for each in all]) or bool(ready)

    now = time.monotonic()
    waits = [max(each.deadline - now, 0) for each in all if each.deadline]
    waits += [] if timeout is None else [timeout]
    scheduler.until(has_news, reading, writing, min(waits, default=None), children=True)
    for fd in ready:
        if fd in writers:
            writers[fd].go_on_writing()
        elif fd in readers:
            if fd in readers[fd].outputs:
                readers[fd].read(fd)
        elif not link.receive():
            _leave({}, b"")
    for each in all:
        if each.is_over:
            each.finish()
        elif each.deadline and each.deadline <= now:
            each.deadline = None
            each.on_deadline()


def serve(first: bytes) -> bool:
    """Returns whether there is still work to do."""
    global _must_leave
    _must_leave = False
    link.begin(first)
    looked = began = time.monotonic()
    try:
        while True:
            for request, data in link.requests():
                _answer(request, data)
            now = time.monotonic()
            if link.has_finished or now >= looked + _WATCH_SECONDS:
                for watcher in list(files.watchers.values()):
                    watcher.look()
                link.has_finished, looked = False, now
            is_busy = _is_busy()
            if _must_leave or not is_busy:
                return is_busy
            if now >= began + _QUICK_SECONDS:
                link.flush()
                with suppress(OSError):  # There is no room for it yet.
                    link.start_pump()
            is_unheard = not link.pump_pid or now < began + _QUICK_SECONDS
            timeout = _WATCH_SECONDS if files.watchers else None
            _tend_processes(_QUICK_SECONDS if is_unheard else timeout)
    except MemoryError:  # If it ended the run, that would be rolled back, with all its work.
        link.drop_input()
        raise RuntimeError("the sandbox is out of memory") from None
    finally:
        link.send("", "left")  # with the count of what was taken
        link.flush()
        link.stop_pump()


def boot(kernels: dict[str, str]) -> None:
    # Memory never shrinks, so this stays ours when the other processes have taken all the rest.
    bytearray(_SPARE_BYTES)
    contexts.sources.update(kernels)
    contexts.boot()
    serve(b"")
    # CPython speeds up the code that it has run often, and every fork then has that.
    for _ in range(_WARMING_CELLS):
        cell: Head = {"context": None, "language": "python", "code": "0", "timeout": None}
        contexts.execute({"id": "", "env": {}, **cell}, b"")
        serve(b"")
    contexts.contexts["python"].count = 0
