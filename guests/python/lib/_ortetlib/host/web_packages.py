"""HTTP through the host, for urllib3 (and so requests) and httpx, if the user brings them."""

import asyncio
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import wraps
from typing import Any

from ..system import sockets
from . import calls, web


def adapt_urllib3_warnings(exceptions: Any) -> None:
    if hasattr(exceptions, "NotOpenSSLWarning"):  # about a library that it will not be using
        warnings.filterwarnings("ignore", category=exceptions.NotOpenSSLWarning)


def adapt_urllib3(module: Any) -> None:
    plain, secure = module.HTTPConnection, module.HTTPSConnection
    getresponse, connect = plain.getresponse, plain.connect
    is_connected: Any = vars(plain).get("is_connected")

    def connect_http(self: Any) -> None:
        web.connect_http(self, connect, decodes=True)

    def connect_https(self: Any) -> None:
        if self.cert_file or self.assert_fingerprint:
            raise sys.modules["ssl"].SSLError(
                "this sandbox cannot use client certificates or pin a server's: its host does TLS"
            )
        self.sock = web.Channel("https", self, decodes=True)
        self.is_verified = True

    @wraps(getresponse)
    def getresponse_or_refusal(self: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return getresponse(self, *args, **kwargs)
        except calls.HTTPDenied as error:
            raise sys.modules["urllib3.exceptions"].NewConnectionError(self, str(error)) from None

    plain.connect, secure.connect = connect_http, connect_https
    plain.getresponse = getresponse_or_refusal
    # It would ask select() about the socket. A new channel costs nothing.
    plain.is_connected = property(
        lambda self: not isinstance(self.sock, web.Channel) and is_connected.fget(self)
    )


class _NoPool(nullcontext[None]):
    def close(self) -> None:
        pass

    async def aclose(self) -> None:
        pass


def adapt_httpx(module: Any) -> None:
    package = module.__name__.partition(".")[0]  # httpx2 is a fork, which openai uses
    errors = sys.modules[f"{package}._exceptions"]

    plain, eager = module.HTTPTransport, module.AsyncHTTPTransport
    by_socket, by_socket_async = plain.handle_request, eager.handle_async_request
    make_pool = {plain: plain.__init__, eager: eager.__init__}

    def initialize(self: Any, *args: Any, proxy: Any = None, cert: Any = None, **how: Any) -> None:
        self._pool = _NoPool()
        self._pool_options = {name: how[name] for name in ("limits", "uds") if name in how}
        self._refusal = web.NO_PROXIES if proxy else None
        if cert:
            self._refusal = "this sandbox cannot use client certificates: its host does TLS"

    def may_be_local(transport: Any, url: Any) -> bool:
        """Gives the transport its real pool, which only such requests use."""
        is_local = transport._pool_options.get("uds") or sockets.is_local(url.host)
        if transport._refusal or url.scheme != "http" or not is_local:
            return False
        if isinstance(transport._pool, _NoPool):
            kind = plain if isinstance(transport, plain) else eager
            make_pool[kind](transport, verify=False, **transport._pool_options)
        return True

    @contextmanager
    def unless_refused(transport: Any) -> Iterator[None]:
        try:
            yield
        except errors.ConnectError as error:
            if transport._pool_options.get("uds") or not web.is_refusal(error):
                raise

    def start(transport: Any, request: Any, body: bytes) -> int:
        url = request.url
        if url.scheme not in ("http", "https"):
            raise errors.UnsupportedProtocol(
                "Request URL is missing an 'http://' or 'https://' protocol."
            )
        if transport._refusal:
            raise errors.ConnectError(transport._refusal)
        address = b"%b://%b%b" % (url.raw_scheme, url.netloc, url.raw_path)
        return web.start(request.method, address.decode(), request.headers.raw, body, decodes=True)

    def timeout_of(request: Any) -> Any:
        return request.extensions.get("timeout", {}).get("read")

    @contextmanager
    def own_errors() -> Iterator[None]:
        try:
            yield
        except (calls.HTTPDenied, calls.HTTPFailed) as error:
            raise errors.ConnectError(str(error)) from None
        except TimeoutError as error:
            raise errors.ReadTimeout(str(error) or "timed out") from None

    def response_of(answer: dict[str, Any]) -> Any:
        reason = (answer.get("reason") or "").encode(errors="replace")
        return module.Response(
            answer["status"],
            headers=web.headers_of(answer),
            stream=sys.modules[f"{package}._content"].ByteStream(answer.get("body") or b""),
            extensions={
                "http_version": b"HTTP/1.1",
                **({"reason_phrase": reason} if reason else {}),
            },
        )

    def handle_request(self: Any, request: Any) -> Any:
        if may_be_local(self, request.url):
            with unless_refused(self):
                return by_socket(self, request)
        call = start(self, request, b"".join(request.stream))
        with own_errors():
            return response_of(calls.finish_call(call, timeout_of(request)))

    async def handle_async_request(self: Any, request: Any) -> Any:
        if may_be_local(self, request.url):
            with unless_refused(self):
                return await by_socket_async(self, request)
        call = start(self, request, b"".join([part async for part in request.stream]))
        with own_errors():
            async with asyncio.timeout(timeout_of(request)):
                return response_of(await calls.await_call(call))

    plain.__init__ = eager.__init__ = initialize
    plain.handle_request = handle_request
    eager.handle_async_request = handle_async_request
