"""What the adapters share: a sandbox that callers use in turns, and commands run in it."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import json
import os
import shlex
import threading
import weakref
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from typing import Any

from .._errors import InvalidError, InvalidTypeError
from .._result import Result
from .._sandbox import Sandbox, Snapshot

HOME = "/home/user"
OUTPUT_WAS_CUT = "[The rest of the output passed the sandbox's limit.]"
Source = Sandbox | Snapshot | None


def check_source(source: object, options: Mapping[str, Any]) -> None:
    if source is not None and not isinstance(source, Sandbox | Snapshot):
        raise InvalidTypeError(f"the source must be a Sandbox, a Snapshot or None, not {source!r}")
    if isinstance(source, Sandbox) and options:
        raise InvalidError("a Sandbox is used as it is; to give options, pass its snapshot()")


def open_sandbox(source: Source, options: Mapping[str, Any]) -> Sandbox:
    """A new sandbox, a fork of a snapshot, or the very sandbox that is given."""
    check_source(source, options)
    if isinstance(source, Sandbox):
        return source
    return source.fork(**options) if source else Sandbox(**options)


class _Queue:
    """Frameworks make a model's calls side by side, from threads or from tasks. A sandbox does one
    thing at a time, so they are served in the order of their coming."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._line: collections.deque[Future[None]] = collections.deque()

    @contextlib.contextmanager
    def place(self) -> Iterator[Future[None]]:
        """Gives what to wait for. One who gives up waiting lets nobody past those ahead."""
        ours: Future[None] = Future()
        ours.set_running_or_notify_cancel()  # so that a cancelled waiter cannot cancel it
        self._change(self._line.append, ours)
        try:
            yield ours
        finally:
            self._change(self._line.remove, ours)

    def _change(self, change: Callable[[Future[None]], None], place: Future[None]) -> None:
        with self._lock:
            change(place)
            if self._line and not self._line[0].done():
                self._line[0].set_result(None)


_queues: weakref.WeakKeyDictionary[Sandbox, _Queue] = weakref.WeakKeyDictionary()


@contextlib.contextmanager
def turn(box: Sandbox) -> Iterator[None]:
    with _queues.setdefault(box, _Queue()).place() as ours:
        ours.result()
        yield


@contextlib.asynccontextmanager
async def async_turn(box: Sandbox) -> AsyncIterator[None]:
    with _queues.setdefault(box, _Queue()).place() as ours:
        if not ours.done():
            await asyncio.wrap_future(ours)
        yield


def _denials(result: Result) -> dict[int, bool]:
    """No framework could resume a paused run, so a call that has no approver is denied."""
    return {call.id: False for call in result.pending}


def run(box: Sandbox, code: str, language: str, **options: Any) -> Result:
    with turn(box):
        result = box.run(code, language, **options)
        while result.pending:
            result = box.resume(_denials(result))
        return result


async def arun(box: Sandbox, code: str, language: str, **options: Any) -> Result:
    async with async_turn(box):
        result = await box.arun(code, language, **options)
        while result.pending:
            result = await box.aresume(_denials(result))
        return result


def as_script(argv: Sequence[str], env: Mapping[str, str] | None = None, folder: str = HOME) -> str:
    """Frameworks expect each command to be a new process that starts in the working directory."""
    for name in env or ():
        if not name or "=" in name:
            raise InvalidError(f"{name!r} cannot be the name of an environment variable")
    if env:
        argv = ["/usr/bin/env", "--", *(f"{name}={value}" for name, value in env.items()), *argv]
    if any("\0" in word for word in (*argv, folder)):
        raise InvalidError("a command cannot hold a NUL character")
    return f"(cd {shlex.quote(folder)} && exec -- {shlex.join(argv)})"


def os_error(number: int, path: str) -> OSError:
    return OSError(number, os.strerror(number), path)


def timed_out(result: Result) -> bool:
    return result.error is not None and result.error.kind == "timeout"


def stderr_of(result: Result) -> str:
    """A command's standard error, and the reason if it was the sandbox that ended it."""
    if result.error is None or result.error.kind == "exit":
        return result.stderr
    return join_lines(result.stderr, str(result.error))


def changes_of(result: Result, most: int = 20) -> str | None:
    """A line that tells a model which files its code has changed."""
    named = [
        f"{each.kind} {json.dumps(each.path[-200:], ensure_ascii=False)}"
        for each in result.changes[:most]
    ]
    if len(result.changes) > most:
        named.append(f"and {len(result.changes) - most} more")
    return f"[Files: {', '.join(named)}]".encode(errors="replace").decode() if named else None


def join_lines(*parts: str | None) -> str:
    """Starts each part that is not empty on a line of its own."""
    text = ""
    for part in filter(None, parts):
        text += part if not text or text.endswith("\n") else f"\n{part}"
    return text
