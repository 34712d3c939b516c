"""The routes of E2B's code interpreter, behind `run_code` and its contexts."""

import codecs
import contextlib
import json
import re
import time
from collections.abc import AsyncGenerator, Awaitable, Callable

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from .._errors import Refusal
from .access import Access, Streamed, ask, talk
from .forms import Environment, Form, Text, body_of, lacking
from .machine import Head
from .registry import Running

_LANGUAGES = {name: name for name in ("python", "javascript", "typescript", "bash")}
_LANGUAGES |= {"js": "javascript", "ts": "typescript"}
_OUR_NAMES = {"python": "python", "javascript": "js", "typescript": "ts", "bash": "shell"}
_ERROR = re.compile(rb'{"type": ?"error"')
_Decoder = codecs.getincrementaldecoder("utf-8")


class _Execute(Form):
    code: str
    context_id: str | None = None
    language: str | None = None
    env_vars: Environment | None = None


class _Context(Form):
    language: str | None = None
    cwd: Text | None = None


def _language(name: str | None) -> str:
    if language := _LANGUAGES.get((name or "python").strip().lower()):
        return language
    raise lacking(f"language {name!r:.80}; it has python, javascript, typescript and bash")


def _line(type: str, **fields: object) -> bytes:
    return json.dumps({"type": type, **fields}).encode() + b"\n"


def _error(name: str, value: str) -> bytes:
    return _line("error", name=name, value=value, traceback="")


class _Lines:
    """Turns a cell's events into the lines that the SDKs read."""

    def __init__(self) -> None:
        self._decoders = {"stdout": _Decoder("replace"), "stderr": _Decoder("replace")}
        self.language = ""  # as Ortet names it, once the cell has been taken
        self.outcome = "ok"

    def _output(self, stream: str, data: bytes, is_last: bool = False) -> bytes:
        text = self._decoders[stream].decode(data, is_last)
        return _line(stream, text=text, timestamp=time.time_ns()) if text else b""

    def of(self, head: Head, data: bytes) -> bytes:
        if head["kind"] == "start":
            self.language = _OUR_NAMES[head["language"]]
            return _line("number_of_executions", execution_count=head["count"])
        if head["kind"] == "reply":
            self.outcome = "exception" if _ERROR.match(data) else self.outcome
            return data
        if head["kind"] != "done":
            return self._output(head["kind"], data)
        rest = self._output("stdout", b"", True) + self._output("stderr", b"", True)
        if "name" not in head:
            return rest
        self.outcome = "timeout" if head["name"] == "TimeoutError" else "exit"
        return rest + _error(head["name"], head["value"])


async def _execute(
    access: Access, sandbox: Running, head: Head
) -> AsyncGenerator[tuple[bytes, bool], None]:
    lines = _Lines()
    try:
        with sandbox.tenant.admit(len(head["code"])):
            async with contextlib.aclosing(talk(sandbox, head)) as batches:
                async for events in batches:
                    # Nothing is sent in a silence, since the SDK's timeout would begin anew.
                    if events:
                        piece = b"".join(lines.of(*event) for event in events)
                        if is_last := events[-1][0]["kind"] == "done":
                            access.count_run(lines.language, lines.outcome)
                        yield piece, is_last
    except Refusal as refusal:
        if not lines.language:
            raise
        name = "TimeoutError" if refusal.status == 504 else "SandboxError"
        yield _error(name, refusal.message), True


def routes(access: Access) -> list[Route]:
    async def execute(request: Request) -> Response:
        sandbox, asked = await access.sandbox(request), await body_of(request, _Execute)
        if asked.context_id and asked.language:
            raise Refusal(400, "give a context or a language, and not both")
        head = {
            "op": "execute",
            "code": asked.code,
            "context": asked.context_id,
            "language": _language(asked.language),
            "env": asked.env_vars or {},
            "timeout": access.time_allowed(None),
        }
        return Streamed(_execute(access, sandbox, head), "application/x-ndjson")

    async def create(request: Request) -> Response:
        sandbox = await access.sandbox(request, takes_traffic_token=True)
        asked = await body_of(request, _Context)
        language, cwd = _language(asked.language), asked.cwd or ""
        answer, _ = await ask(sandbox, "create_context", language=language, cwd=cwd)
        return JSONResponse(answer["context"])

    def about_contexts(op: str) -> Callable[[Request], Awaitable[Response]]:
        async def endpoint(request: Request) -> Response:
            sandbox = await access.sandbox(request, takes_traffic_token=True)
            answer, _ = await ask(sandbox, op, **request.path_params)
            return JSONResponse(answer.get("contexts"))

        return endpoint

    return [
        Route("/execute", execute, methods=["POST"]),
        Route("/contexts", create, methods=["POST"]),
        Route("/contexts", about_contexts("list_contexts")),
        Route("/contexts/{context}", about_contexts("remove_context"), methods=["DELETE"]),
        Route("/contexts/{context}/restart", about_contexts("restart_context"), methods=["POST"]),
    ]
