"""The service process.Process, behind the SDKs' `commands`."""

import base64
import signal
from collections.abc import AsyncIterator
from typing import Any, Literal

from pydantic import ConfigDict
from starlette.requests import Request
from starlette.routing import Route

from .._errors import Refusal
from .access import Access, ask
from .forms import Environment, Form, Text, lacking
from .machine import PIECE, Event, Head
from .registry import Running
from .rpc import Service, timeout_of

_NO_TERMINALS = "terminals (pty); use commands.run"


class _Config(Form):
    cmd: Text
    args: list[Text] = []
    envs: Environment = {}
    cwd: Text | None = None


class _Start(Form):
    process: _Config
    pty: Any = None
    tag: str | None = None
    stdin: bool = True


class _Selector(Form):
    pid: int | None = None
    tag: str | None = None


class _Selected(Form):
    process: _Selector


class _Signal(_Selected):
    signal: Literal["SIGNAL_SIGTERM", "SIGNAL_SIGKILL", 15, 9]


class _Update(_Selected):
    pty: Any = None


class _Bytes(Form):
    model_config = ConfigDict(val_json_bytes="base64")

    stdin: bytes = b""
    pty: Any = None


class _Data(Form):
    input: _Bytes = _Bytes()


class _Input(_Selected, _Data):
    pass


class _StreamedInput(Form):
    start: _Selected | None = None
    data: _Data | None = None
    keepalive: Any = None


def _ending(code: int) -> dict[str, object]:
    """In the words of Go's library, as E2B has them."""
    status = f"exit status {code}" if code >= 0 else f"signal: {signal.strsignal(-code)}".lower()
    end = {"exitCode": max(code, -1), "exited": code >= 0, "status": status}
    return {**end, "error": status} if code else end


def _translate(event: Event | None) -> object:
    if event is None:
        return {"event": {"keepalive": {}}}
    head, data = event
    if head["kind"] == "start":
        return {"event": {"start": {"pid": head["pid"]}}}
    if head["kind"] == "done":
        return {"event": {"end": _ending(head["code"])}}
    return {"event": {"data": {head["kind"]: base64.b64encode(data).decode()}}}


async def _list(sandbox: Running, asked: Form) -> object:
    return (await ask(sandbox, "commands"))[0]


async def _write(sandbox: Running, process: _Selector, given: _Bytes) -> object:
    if given.pty is not None:
        raise lacking(_NO_TERMINALS)
    for at in range(0, len(given.stdin) or 1, PIECE):
        await ask(sandbox, "send_input", given.stdin[at : at + PIECE], **process.model_dump())
    return {}


async def _stream_input(sandbox: Running, messages: AsyncIterator[_StreamedInput]) -> None:
    process = None
    async for message in messages:
        if message.start:
            process = message.start.process
        elif not process:
            raise Refusal(400, "the first message must say which command the input is for")
        await _write(sandbox, process, (message.data or _Data()).input)


async def _close_input(sandbox: Running, asked: _Selected) -> object:
    await ask(sandbox, "close_input", **asked.process.model_dump())
    return {}


async def _send_signal(sandbox: Running, asked: _Signal) -> object:
    number = 9 if asked.signal in ("SIGNAL_SIGKILL", 9) else 15
    await ask(sandbox, "send_signal", signal=number, **asked.process.model_dump())
    return {}


async def _update(sandbox: Running, asked: _Update) -> object:
    raise lacking(_NO_TERMINALS)


def routes(access: Access) -> list[Route]:
    def start(request: Request, asked: _Start) -> Head:
        if asked.pty is not None:
            raise lacking(_NO_TERMINALS)
        return {
            "op": "start",
            "config": asked.process.model_dump(exclude_none=True),
            "tag": asked.tag,
            "stdin": asked.stdin,
            "timeout": access.time_allowed(timeout_of(request)),
        }

    def connect(request: Request, asked: _Selected) -> Head:
        return {"op": "connect", **asked.process.model_dump()}

    def translate_and_count(event: Event | None) -> object:
        if event and event[0]["kind"] == "done":
            access.count_run("shell", "exit" if event[0]["code"] else "ok")
        return _translate(event)

    service = Service("process.Process", access)
    service.server_stream("Start", _Start, start, translate_and_count)
    service.server_stream("Connect", _Selected, connect, _translate)
    service.unary("List", Form, _list)
    service.unary("SendInput", _Input, lambda box, asked: _write(box, asked.process, asked.input))
    service.client_stream("StreamInput", _StreamedInput, _stream_input)
    service.unary("CloseStdin", _Selected, _close_input)
    service.unary("SendSignal", _Signal, _send_signal)
    service.unary("Update", _Update, _update)
    return service.routes
