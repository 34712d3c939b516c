"""What happens to every request: the checks before its route, and its errors, count and log."""

import asyncio
import contextlib
import re
import time
import traceback

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse
from starlette.types import Message, Receive, Scope, Send

from ._errors import Refusal
from ._log import log
from ._server import Server, declared_size

_LOCAL_ORIGIN = re.compile(r"https?://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?")
_CLIENT_LEFT = 499  # as nginx logs it
_AT_ONCE = 413, 429, 503  # These wait for no body.
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}


def _refusal_of(error: BaseException, scope: Scope) -> Refusal:
    while len(inner := getattr(error, "exceptions", [])) == 1:  # from a library's group of tasks
        error = inner[0]
    if isinstance(error, Refusal):
        return error
    if isinstance(error, HTTPException):
        request = f"{scope['method']} {scope['path'][:200]}"
        return Refusal(error.status_code, f"{request}: {error.detail}")
    if isinstance(error, ClientDisconnect):
        return Refusal(_CLIENT_LEFT, "the client has left")
    if isinstance(error, asyncio.CancelledError):
        return Refusal(503, "the server has shut down before this request's end")
    log("fault", level="error", error="".join(traceback.format_exception(error)))
    return Refusal(500, "the server has failed; its log says why")


class App:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._max_body = server.options.max_body

    def _check_origin(self, scope: Scope) -> None:
        """A page of any site can make a browser send requests to loopback. This tells them."""
        for name, value in scope["headers"]:
            if name == b"origin":
                origin = value.decode("latin-1").lower()
                if not (_LOCAL_ORIGIN.fullmatch(origin) or origin in self._server.options.origins):
                    raise Refusal(403, f"the origin {origin[:200]!r} needs --allow-origin")

    def _check_size(self, size: int) -> None:
        if size > self._max_body:
            raise Refusal(413, f"a request's body may have {self._max_body} bytes (--max-body)")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began = time.perf_counter()
        status = received = 0
        has_more = True

        async def receive_within_limit() -> Message:
            nonlocal received, has_more
            message = await receive()
            has_more = message.get("more_body", False)
            received += len(message.get("body", b""))
            self._check_size(received)
            return message

        async def send_and_note(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        scope["app"] = self  # With one, the router raises where it would answer in plain text.
        try:
            self._check_origin(scope)
            self._check_size(declared_size(scope))
            await self._server.router(scope, receive_within_limit, send_and_note)
        except (Exception, asyncio.CancelledError) as error:
            refusal = _refusal_of(error, scope)
            if not status:  # Otherwise the connection is cut, which tells the client.
                # A client that is still sending may report a broken connection, and not our words.
                with contextlib.suppress(Refusal):
                    while has_more and "tenant" in scope and refusal.status not in _AT_ONCE:
                        await receive_within_limit()
                body = {"code": refusal.status, "message": refusal.message}
                headers = getattr(error, "headers", None) or _HEADERS.get(refusal.status)
                await JSONResponse(body, refusal.status, headers)(scope, receive, send_and_note)
        self._note(scope, status or _CLIENT_LEFT, time.perf_counter() - began)

    def _note(self, scope: Scope, status: int, seconds: float) -> None:
        route, tenant, client = scope.get("route"), scope.get("tenant"), scope["client"]
        method = scope["method"]
        self._server.metrics.count_request(route.path if route else "", method, status, seconds)
        log(
            "request",
            method=method,
            path=scope["path"][:1000],  # Never the query, which may hold a key.
            status=status,
            seconds=round(seconds, 6),
            tenant=tenant and tenant.name,
            client=client and client[0],
        )
