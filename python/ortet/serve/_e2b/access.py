"""Requests to a sandbox itself. They have no key, but the token that its owner was given."""

import base64
import contextlib
import hashlib
import hmac
import time
from collections.abc import AsyncGenerator, Mapping

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from .._errors import Refusal
from .._server import Server, unless_disconnected
from . import worker as calls
from .forms import lacking
from .machine import Event, Head
from .registry import Running, Sandboxes


def traffic_token(token: str) -> str:
    """The SDKs send only this one with requests about contexts."""
    return f"{token.partition('.')[0]}.{hashlib.sha256(token.encode()).hexdigest()}"


def check_user(name: str | None) -> None:
    if name not in (None, "", "user"):
        raise lacking(f"user {name!r:.80}: a sandbox has only `user`, who owns every file")


def _is_same(offered: str, right: str) -> bool:
    return hmac.compare_digest(offered.encode(errors="replace"), right.encode())


class Access:
    def __init__(self, server: Server, sandboxes: Mapping[str, Sandboxes]) -> None:
        self._sandboxes = sandboxes
        self._timeout: float | None = server.settings.sandbox["limits"].timeout
        self._metrics = server.metrics

    def count_run(self, language: str, outcome: str) -> None:
        """Commands and cells share a run of the library, so none has a CPU time of its own."""
        self._metrics.count_run(language, outcome, 0)

    def time_allowed(self, asked: float | None) -> float | None:
        """For a command or a cell."""
        return min(filter(None, (asked, self._timeout)), default=None)

    async def sandbox(self, request: Request, *, takes_traffic_token: bool = False) -> Running:
        headers = request.headers
        id, offered = headers.get("e2b-sandbox-id", ""), headers.get("x-access-token", "")
        if is_traffic := takes_traffic_token and not offered:
            offered = headers.get("e2b-traffic-access-token", "")
        if not (boxes := self._sandboxes.get(offered.partition(".")[0])):
            raise Refusal(401, "the sandbox's access token is missing or wrong")
        try:
            token = (await boxes.find(id)).token
            if not _is_same(offered, traffic_token(token) if is_traffic else token):
                raise Refusal(401, "the sandbox's access token is wrong")
            request.scope["tenant"] = boxes.tenant  # for the log
            running = boxes.running.get(id)
            return running if running and not running.is_pausing else await boxes.reach(id)
        except Refusal as refusal:
            raise calls.not_found(id) if refusal.status == 404 else refusal from None

    def signed(self, request: Request, operation: str) -> Running:
        """For download_url() and upload_url(), which do not say which sandbox has signed them."""
        query = request.query_params
        expiry = query.get("signature_expiration")
        if expiry and not (expiry.isdecimal() and time.time() <= float(expiry)):
            raise Refusal(401, "the signature has expired")
        start = f"{query.get('path', '')}:{operation}:{query.get('username', '')}"
        for boxes in self._sandboxes.values():
            for running in boxes.running.values():
                text = ":".join(filter(None, (start, running.record.token, expiry)))
                digest = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
                if _is_same(query["signature"], f"v1_{digest.rstrip('=')}"):
                    request.scope["tenant"] = boxes.tenant
                    return running
        raise Refusal(401, "the signature is not that of any running sandbox")


async def ask(sandbox: Running, op: str, data: bytes = b"", /, **fields: object) -> Event:
    """The outcome of a request to the supervisor."""
    with sandbox.tenant.admit(len(data)):
        head, answer = await sandbox.worker.call(
            calls.ask, sandbox.record.id, {"op": op, **fields}, data
        )
    del head["kind"]
    return head, answer


async def talk(sandbox: Running, head: Head) -> AsyncGenerator[list[Event], None]:
    async with sandbox.worker.stream(calls.talk, sandbox.record.id, head) as batches:
        async for events in batches:
            yield events


class Streamed(Response):
    """Its status waits for the first piece, so that a failure before that is an ordinary one. Each
    piece says whether it is the last. The request's body must have been read."""

    def __init__(self, pieces: AsyncGenerator[tuple[bytes, bool], None], media_type: str) -> None:
        self._pieces = pieces
        self.raw_headers = [(b"content-type", media_type.encode())]

    async def _send(self, send: Send) -> None:
        has_begun = False
        async with contextlib.aclosing(self._pieces):
            async for piece, is_last in self._pieces:
                if not has_begun:
                    size = [(b"content-length", b"%d" % len(piece))] if is_last else []
                    start = {"status": 200, "headers": self.raw_headers + size}
                    await send({"type": "http.response.start", **start})
                    has_begun = True
                await send({"type": "http.response.body", "body": piece, "more_body": not is_last})
                if is_last:
                    return

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await unless_disconnected(Request(scope, receive), self._send(send))
