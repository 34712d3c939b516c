"""The HTTP server: uvicorn, with the settings and the signals that suit us."""

import asyncio
import contextlib
import resource
import signal
import socket
from collections.abc import Iterator

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from .. import InvalidError

_BACKLOG = 4096
_KEEP_ALIVE_SECONDS = 600  # longer than clients keep a connection, or their requests would race it
_MOST_HEAD = 256 << 10
_HEAD_SECONDS = 60


class _Protocol(HttpToolsProtocol):
    """uvicorn would keep headers and trailers at any length, and wait for them for any time,
    before any key is checked."""

    _held = 0  # bytes since the parser last handed on a head or a part of a body
    _deadline: asyncio.TimerHandle | None = None

    def _await_head(self) -> None:
        if not self._deadline:
            self._deadline = self.loop.call_later(_HEAD_SECONDS, self.transport.close)

    def _stop_waiting(self) -> None:
        if self._deadline:
            self._deadline.cancel()
            self._deadline = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._await_head()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_waiting()
        super().connection_lost(exc)

    def on_message_begin(self) -> None:
        self._await_head()
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._stop_waiting()
        self._held = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._held = 0
        super().on_body(body)

    def data_received(self, data: bytes) -> None:
        self._held += len(data)
        super().data_received(data)
        if self._held > _MOST_HEAD and not self.transport.is_closing():
            self.send_400_response("The request's headers are too long.")


class _Uvicorn(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Its own handlers would end the process by the signal, before our part of the drain."""
        yield


def listen(host: str, port: int) -> socket.socket:
    # Each client takes a descriptor, and the usual soft limit is 1,024.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host.strip("[]"), port), family=family, backlog=_BACKLOG)
    except OSError as error:
        raise InvalidError(f"cannot listen on {host}, port {port}: {error.strerror}") from None


def url_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class Http:
    """The first SIGTERM or SIGINT sets `draining`, and a second ends the wait for requests."""

    def __init__(self, app: ASGIApp, draining: asyncio.Event, drain: float) -> None:
        config = uvicorn.Config(
            app,
            interface="asgi3",
            http=_Protocol,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            backlog=_BACKLOG,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=drain,  # type: ignore[arg-type]
        )
        self._uvicorn = _Uvicorn(config)
        self._draining = draining
        for number in signal.SIGTERM, signal.SIGINT:
            asyncio.get_running_loop().add_signal_handler(number, self._stop)

    def _stop(self) -> None:
        self._uvicorn.force_exit = self._draining.is_set()
        self._uvicorn.should_exit = True
        self._draining.set()

    async def serve(self, listener: socket.socket) -> None:
        await self._uvicorn.serve([listener])
        if late := self._uvicorn.server_state.tasks:
            for task in late:
                task.cancel()
            await asyncio.wait(late, timeout=1)  # They tell their clients.
