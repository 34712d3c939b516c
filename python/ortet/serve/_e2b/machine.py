"""A sandbox with its supervisor (lib/envd.py), as a worker drives it.

A message in either direction is three 32-bit numbers, a head in JSON, and data. The numbers are how
many messages the supervisor has taken in this run, and the sizes of the other two parts. The head
of a request has an "op" and an "id". Each event has that id and a "kind", and a "done" or "failed"
is the last. A run ends when the sandbox has nothing to do. What it has not taken is sent again.
"""

import asyncio
import collections
import contextlib
import json
import secrets
import struct
from collections.abc import AsyncGenerator, AsyncIterator, Collection
from pathlib import Path
from typing import Any

from ... import Sandbox, Snapshot
from ..._output import Output
from .._errors import Refusal

Head = dict[str, Any]
Event = tuple[Head, bytes]

PIECE = 1 << 20  # the most data in one request, which the supervisor must hold in memory

_HEADER = struct.Struct("<III")
_MODULES = ("envd_link", "envd_processes", "envd_contexts", "envd_files", "envd")
_KERNELS = {"python": "kernel.py", "javascript": "kernel.js", "bash": "kernel.sh"}
_BOOT = """\
import sys
del sys.path[0]  # the user's files
for name, source in modules.items():
    sys.modules[name] = envd = type(sys)(name)
    exec(compile(source, name, "exec"), vars(envd))
del modules, source
envd.boot(kernels)
"""
_SERVE = "envd.serve(globals().pop('first'))"

_FOR_EVER = 1e8  # A sandbox's own timeout ends it, and each command has another.
_PARKING_SECONDS = 600
_SILENCE_SECONDS = 30
_MOST_REQUESTS = 1024
# Bytes that wait for a client: its command is held back past the first, until they have been taken.
_HOLD_BYTES, _MOST_BYTES = 4 << 20, 256 << 20
_STATUSES = {
    **dict.fromkeys(
        ("EINVAL", "EISDIR", "ENOTDIR", "ENAMETOOLONG", "ELOOP", "EPIPE", "E2BIG"), 400
    ),
    **dict.fromkeys(("EACCES", "EPERM", "EROFS"), 403),
    **dict.fromkeys(("ENOENT", "ESRCH"), 404),
    "EEXIST": 409,
    "EAGAIN": 429,
    "ETIMEDOUT": 504,
    **dict.fromkeys(("ENOSPC", "EFBIG"), 507),
}


async def boot(box: Sandbox) -> None:
    """Starts the supervisor in a sandbox that has no processes."""
    folder = Path(__file__).with_name("lib")
    inputs = {
        "modules": {name: (folder / f"{name}.py").read_text() for name in _MODULES},
        "kernels": {language: (folder / name).read_text() for language, name in _KERNELS.items()},
    }
    result = await box.arun(_BOOT, inputs=inputs, timeout=_PARKING_SECONDS)
    if result.error:
        raise Refusal(500, f"the sandbox did not start: {result.error}")


def _message(head: Head, data: bytes = b"") -> bytes:
    text = json.dumps(head).encode()
    return b"".join((_HEADER.pack(0, len(text), len(data)), text, data))


class _Listener:
    def __init__(self, op: str) -> None:
        self.op = op
        self.events: list[Event] = []
        self.size = 0
        self.parts = bytearray()  # of a reply whose end has yet to come
        self.has_started = self.is_held = False
        self.failure: Refusal | None = None
        self.has_news = asyncio.Event()


class Machine(Output):
    def __init__(self, box: Sandbox, env: dict[str, str]) -> None:
        self._box = box
        self._env = env
        self._begin_session(after_failure=False)
        self._listeners: dict[str, _Listener] = {}
        self._untaken: collections.deque[bytes] = collections.deque()
        self._taken = 0
        self._input: bytearray | None = None  # what the run in progress will read next
        self._output = bytearray()
        self._turn = asyncio.Lock()  # held for each run, and for each snapshot
        self._driver: asyncio.Task[None] | None = None
        self._is_busy = self._is_frozen = False

    def _begin_session(self, *, after_failure: bool) -> None:
        head = {"session": secrets.token_hex(8), "env": self._env, "after_failure": after_failure}
        self._greeting = _message({"op": "greet", "id": "", **head})

    # ---- Requests.

    def _send(self, head: Head, data: bytes = b"") -> None:
        self._untaken.append(message := _message(head, data))
        if self._input is not None:
            self._input += message
            if self._box._wake:
                self._box._wake()
        self._drive()

    async def talk(self, head: Head, data: bytes = b"") -> AsyncGenerator[list[Event], None]:
        """A request's events, as many at a time as have come, or none after a long silence that
        follows the first."""
        if len(self._listeners) >= _MOST_REQUESTS:
            raise Refusal(429, f"the sandbox has {_MOST_REQUESTS} requests under way")
        id = secrets.token_hex(8)
        self._listeners[id] = listener = _Listener(head["op"])
        self._send({**head, "id": id}, data)
        loop, patience = asyncio.get_running_loop(), _FOR_EVER
        try:
            while True:
                alarm = loop.call_later(patience, listener.has_news.set)
                await listener.has_news.wait()
                alarm.cancel()
                patience = _SILENCE_SECONDS
                listener.has_news.clear()
                events, listener.events, listener.size = listener.events, [], 0
                failure, is_last = listener.failure, id not in self._listeners
                if listener.is_held and not is_last:
                    self._hold(id, listener, False)
                if events or not is_last:
                    yield events
                if failure:
                    raise failure
                if is_last:
                    return
        finally:
            if self._listeners.pop(id, None):
                self._send({"op": "cancel", "id": "", "request": id})

    def _hold(self, id: str, listener: _Listener, is_held: bool) -> None:
        listener.is_held = is_held
        self._send({"op": "hold", "id": "", "request": id, "held": is_held})

    def _fail(self, id: str, status: int, message: str) -> None:
        listener = self._listeners.pop(id)
        listener.failure = Refusal(status, message)
        listener.has_news.set()

    def fail_requests(self, status: int, message: str, ops: Collection[str] = ()) -> None:
        """Only their clients are told. What they have started goes on."""
        for id in [id for id, each in self._listeners.items() if not ops or each.op in ops]:
            self._fail(id, status, message)

    # ---- Events.

    def _deliver(self, head: Head, data: bytes, size: int) -> None:
        id = head.pop("id")
        if not (listener := self._listeners.get(id)):
            return
        if head["kind"] == "failed":
            return self._fail(id, _STATUSES.get(head["error"], 500), head["message"])
        listener.has_started |= head["kind"] == "start"
        if head["kind"] == "reply" and listener.parts:
            data, size = b"".join((listener.parts, data)), size + len(listener.parts)
            listener.parts.clear()
        if head["kind"] == "part":
            listener.parts += data
        else:
            listener.events.append((head, data))
            listener.size += size
            listener.has_news.set()
        if head["kind"] == "done":
            del self._listeners[id]
        elif listener.size + len(listener.parts) > _MOST_BYTES:
            self._fail(id, 429, "more output is waiting than the server keeps for a client")
            self._send({"op": "cancel", "id": "", "request": id})
        elif listener.size > _HOLD_BYTES and not listener.is_held:
            self._hold(id, listener, True)

    def feed(self, stream: str, data: bytes, final: bool = False) -> None:
        if stream == "stderr":  # The library names a process that it had to kill.
            for id in [id for id, each in self._listeners.items() if each.has_started]:
                self._deliver({"id": id, "kind": "stderr"}, data, len(data))
            return
        output = self._output
        output += data
        while len(output) >= _HEADER.size:
            taken, head_size, data_size = _HEADER.unpack_from(output)
            middle = _HEADER.size + head_size
            if len(output) < (end := middle + data_size):
                return
            head, data = json.loads(output[_HEADER.size : middle]), bytes(output[middle:end])
            del output[:end]
            for _ in range(self._taken, taken):
                self._untaken.popleft()
            self._taken = taken
            self._deliver(head, data, end)

    def finish(self) -> Any:
        return ()

    # ---- Runs.

    def _drive(self) -> None:
        if not self._driver and not self._is_frozen:
            self._driver = asyncio.create_task(self._keep_running())

    async def _keep_running(self) -> None:
        try:
            while (self._untaken or self._is_busy) and not self._is_frozen:
                async with self._turn:
                    if not self._is_frozen and (failure := await self._run()):
                        self._untaken.clear()
                        self._is_busy = False
                        self._begin_session(after_failure=True)
                        self.fail_requests(*failure)
        finally:
            self._driver = None

    async def _run(self) -> tuple[int, str] | None:
        """Returns a status and a message if it fails."""
        self._taken = 1
        self._output.clear()
        first = b"".join((self._greeting, *self._untaken))
        self._input = bytearray()
        try:
            run, _ = self._box._request(_SERVE, "python", _FOR_EVER, inputs={"first": first})
            run.converse(self._input)
            result = await self._box._drive_async(run, self, "python")
        except Exception as error:  # Whatever it is, no request may be left waiting.
            return 500, f"the sandbox failed: {error}"
        finally:
            self._input = None
        if result.error:
            loss = "; it is back in its state from when it was last idle" * result.rolled_back
            status = 504 if result.error.kind == "timeout" else 500
            return status, f"the sandbox's processes were ended: {result.error.message}{loss}"
        self._is_busy = result.value is True
        return None

    def wake(self) -> None:
        """For a new sandbox whose processes may have work to do."""
        self._is_frozen, self._is_busy = False, True
        self._drive()

    @contextlib.asynccontextmanager
    async def _at_rest(self) -> AsyncIterator[None]:
        if self._driver:
            self._send({"op": "leave", "id": ""})
        try:
            await asyncio.wait_for(self._turn.acquire(), _PARKING_SECONDS)
        except asyncio.TimeoutError:
            raise Refusal(503, "the sandbox's processes did not come to rest") from None
        try:
            yield
        finally:
            self._turn.release()

    async def snapshot(self, *, freeze: bool = False) -> Snapshot:
        """After `freeze`, the sandbox stays in that very state until wake()."""
        async with self._at_rest():
            state = await asyncio.to_thread(self._box.snapshot)
            self._is_frozen |= freeze
            return state

    def close(self, why: str) -> None:
        self._is_frozen = True
        self.fail_requests(502, why)
        self._box.close()
