"""The Connect protocol, in JSON, by which the SDKs ask about processes and files."""

import base64
import contextlib
import json
import struct
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from .._errors import Refusal
from .access import Access, Streamed, check_user, talk
from .forms import Kind, lacking, parse
from .machine import Event, Head
from .registry import Running

_ENVELOPE = struct.Struct(">BI")
_END_OF_STREAM = 2
_STREAM_TYPE = "application/connect+json"
_CODES = {
    400: "invalid_argument",
    401: "unauthenticated",
    403: "permission_denied",
    404: "not_found",
    409: "already_exists",
    413: "invalid_argument",
    423: "failed_precondition",
    429: "resource_exhausted",
    501: "unimplemented",
    502: "unavailable",
    503: "unavailable",
    504: "deadline_exceeded",
    507: "failed_precondition",
}


def _error(refusal: Refusal) -> dict[str, str]:
    return {"code": _CODES.get(refusal.status, "internal"), "message": refusal.message}


def _envelope(message: object, flags: int = 0) -> bytes:
    data = json.dumps(message).encode()
    return _ENVELOPE.pack(flags, len(data)) + data


def _end(refusal: Refusal | None = None) -> bytes:
    return _envelope({"error": _error(refusal)} if refusal else {}, _END_OF_STREAM)


async def _messages(request: Request, kind: type[Kind]) -> AsyncIterator[Kind]:
    received = bytearray()
    async for data in request.stream():
        received += data
        while len(received) >= _ENVELOPE.size:
            flags, size = _ENVELOPE.unpack_from(received)
            if flags:
                raise lacking("compression of messages")
            if len(received) < (end := _ENVELOPE.size + size):
                break
            yield parse(bytes(received[_ENVELOPE.size : end]), kind)
            del received[:end]
    if received:
        raise Refusal(400, "the request ends within a message")


def timeout_of(request: Request) -> float | None:
    text = request.headers.get("connect-timeout-ms")
    if text and not (text.isascii() and text.isdecimal() and len(text) <= 18):
        raise Refusal(400, "Connect-Timeout-Ms must be a number")
    return int(text) / 1000 if text else None


class Service:
    def __init__(self, name: str, access: Access) -> None:
        self.routes: list[Route] = []
        self._name = name
        self._access = access

    def _add(self, method: str, endpoint: Callable[[Request], Awaitable[Response]]) -> None:
        self.routes.append(Route(f"/{self._name}/{method}", endpoint, methods=["POST"]))

    async def _sandbox(self, request: Request) -> Running:
        sandbox = await self._access.sandbox(request)
        if "json" not in request.headers.get("content-type", ""):
            raise lacking("binary form of Connect; send JSON")
        scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
        if scheme == "Basic":
            try:
                check_user(base64.b64decode(credentials).decode().partition(":")[0])
            except ValueError:
                raise Refusal(400, "the user's name is not in Base64") from None
        return sandbox

    def unary(
        self, method: str, kind: type[Kind], answer: Callable[[Running, Kind], Awaitable[object]]
    ) -> None:
        async def endpoint(request: Request) -> Response:
            try:
                sandbox = await self._sandbox(request)
                return JSONResponse(await answer(sandbox, parse(await request.body(), kind)))
            except Refusal as refusal:
                return JSONResponse(_error(refusal), refusal.status)

        self._add(method, endpoint)

    def client_stream(
        self,
        method: str,
        kind: type[Kind],
        take: Callable[[Running, AsyncIterator[Kind]], Awaitable[None]],
    ) -> None:
        async def endpoint(request: Request) -> Response:
            try:
                await take(await self._sandbox(request), _messages(request, kind))
                return Response(_envelope({}) + _end(), media_type=_STREAM_TYPE)
            except Refusal as refusal:
                return Response(_end(refusal), media_type=_STREAM_TYPE)

        self._add(method, endpoint)

    def server_stream(
        self,
        method: str,
        kind: type[Kind],
        begin: Callable[[Request, Kind], Head],
        translate: Callable[[Event | None], object],
    ) -> None:
        """`translate` gives the message for an event, or for a long silence. None is left out."""

        async def pieces(sandbox: Running, head: Head) -> AsyncGenerator[tuple[bytes, bool], None]:
            try:
                async with contextlib.aclosing(talk(sandbox, head)) as batches:
                    async for events in batches:
                        messages = map(translate, events) if events else [translate(None)]
                        piece = b"".join(map(_envelope, filter(None, messages)))
                        is_last = bool(events) and events[-1][0]["kind"] == "done"
                        yield piece + _end() * is_last, is_last
            except Refusal as refusal:
                yield _end(refusal), True

        async def endpoint(request: Request) -> Response:
            try:
                sandbox = await self._sandbox(request)
                with sandbox.tenant.admit():
                    asked = [message async for message in _messages(request, kind)]
                if len(asked) != 1:
                    raise Refusal(400, f"{method} takes one message")
                return Streamed(pieces(sandbox, begin(request, asked[0])), _STREAM_TYPE)
            except Refusal as refusal:
                return Response(_end(refusal), media_type=_STREAM_TYPE)

        self._add(method, endpoint)
