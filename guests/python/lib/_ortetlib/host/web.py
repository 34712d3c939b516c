"""HTTP through the host, for http.client and so for urllib. A server that listens on the sandbox's
own loopback comes first, and is reached by a real socket."""

import errno
import io
import socket
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any
from urllib.parse import urlsplit

import _ortet

from ..system import sockets
from . import calls

NO_PROXIES = "this sandbox cannot use a proxy: its host makes the connections"

# The host frames the message.
_THE_HOSTS = frozenset(("connection", "content-length", "keep-alive", "transfer-encoding"))


class NothingListens(calls.HTTPDenied, ConnectionRefusedError):
    """Neither the sandbox nor its host offers that port of localhost."""

    __module__ = "tools"


def is_refusal(error: BaseException | None) -> bool:
    """Whether a library's error stands for a connection that found no listener."""
    while error and not isinstance(error, ConnectionRefusedError):
        is_group = isinstance(error, ExceptionGroup)
        error = error.exceptions[0] if is_group else error.__cause__ or error.__context__  # type: ignore[attr-defined]
    return error is not None


def _decode(field: bytes) -> str:
    return field.decode("latin-1")  # which the host undoes, so the same bytes go out


def _encode(field: str, encoding: str = "utf-8") -> bytes:
    return field.replace("\r", " ").replace("\n", " ").encode(encoding, "surrogateescape")


def start(
    method: str, url: str, headers: Iterable[tuple[bytes, bytes]], body: bytes, decodes: bool
) -> int:
    """Starts a request and returns the call's id. Each library follows redirects its own way.

    One that `decodes` bodies would take a cut stream for a whole one, so the host checks for it.
    """
    authority = urlsplit(url).netloc.lower()
    fields = [
        (name, value)
        for name, value in (map(_decode, header) for header in headers)
        if name.lower() not in _THE_HOSTS and (name.lower(), value.lower()) != ("host", authority)
    ]
    request = {"method": method, "url": url, "headers": fields, "body": body, "redirect": False}
    return _ortet.start_call(
        {"kind": "http", "content": "checked" if decodes else "raw", **request}
    )


def headers_of(answer: dict[str, Any]) -> list[tuple[bytes, bytes]]:
    return [
        (_encode(name), _encode(value, "latin-1"))
        for name, value in answer["headers"]
        if name.lower() != "transfer-encoding"
    ]


def _join_chunks(stream: io.BytesIO) -> bytes:
    chunks = []
    while size := int(stream.readline().partition(b";")[0], 16):
        chunks.append(stream.read(size))
        stream.readline()
    return b"".join(chunks)


class Channel:
    """Takes the place of a connection's socket. It collects a request, and makes it through the
    host when the response is asked for."""

    def __init__(self, scheme: str, connection: Any, decodes: bool = False) -> None:
        if connection._tunnel_host:
            raise OSError(errno.ENOTSUP, NO_PROXIES)
        host = connection.host if connection.host.isascii() else connection.host.encode("idna")
        host = host if isinstance(host, str) else host.decode()
        port = "" if connection.port == connection.default_port else f":{connection.port}"
        self._origin = f"{scheme}://{f'[{host}]' if ':' in host else host}{port}"
        self._is_local = sockets.is_local(host)
        self._decodes = decodes
        self._sent = io.BytesIO()
        self.settimeout(connection.timeout)

    def settimeout(self, timeout: Any) -> None:
        is_default = not (timeout is None or isinstance(timeout, int | float))
        self._timeout = socket.getdefaulttimeout() if is_default else timeout

    def gettimeout(self) -> Any:
        return self._timeout

    def sendall(self, data: bytes) -> None:
        self._sent.write(data)

    def _start(self) -> int:
        sent, self._sent = self._sent, io.BytesIO()
        sent.seek(0)
        method, target, _ = sent.readline().decode("ascii").split(" ")
        if not target.startswith("/"):
            if not target.startswith(self._origin + "/"):
                raise OSError(errno.ENOTSUP, NO_PROXIES)
            target = target.removeprefix(self._origin)
        headers: list[tuple[bytes, bytes]] = []
        while line := sent.readline().rstrip(b"\r\n"):
            if line[0] in b" \t":
                name, value = headers.pop()
                value += b" " + line.strip()
            else:
                name, _, value = line.partition(b":")
            headers.append((name, value.strip()))
        chunked = (b"transfer-encoding", b"chunked") in ((n.lower(), v.lower()) for n, v in headers)
        body = _join_chunks(sent) if chunked else sent.read()
        return start(method, self._origin + target, headers, body, self._decodes)

    def makefile(self, mode: str = "rb", *args: object, **kwargs: object) -> "Pending":
        return Pending(self)

    def exchange(self) -> io.BufferedReader:
        try:
            answer = calls.finish_call(self._start(), self._timeout)
        except calls.HTTPDenied as error:
            if not self._is_local:
                raise
            cause = f"Connection refused: nothing in this sandbox serves that, and {error}"
            raise NothingListens(errno.ECONNREFUSED, cause) from None
        lines = [b"HTTP/1.1 %d %b" % (answer["status"], _encode(answer.get("reason") or ""))]
        lines += [b"%b: %b" % header for header in headers_of(answer)]
        return io.BufferedReader(io.BytesIO(b"\r\n".join([*lines, b"", answer.get("body") or b""])))

    def close(self) -> None:
        self._sent = io.BytesIO()


class Pending(io.BytesIO):
    """A response's file until it is first read: HTTPResponse must not fail as it is made."""

    def __init__(self, channel: Channel) -> None:
        self.channel = channel


def connect_http(connection: Any, by_socket: Callable[[Any], None], decodes: bool = False) -> None:
    """`by_socket` is the library's own way to connect."""
    if sockets.is_local(connection.host):
        try:
            return by_socket(connection)
        except Exception as error:
            if not is_refusal(error):
                raise
    connection.sock = Channel("http", connection, decodes)


def connect_https(connection: Any) -> None:
    connection.sock = Channel("https", connection)


def adapt_http_client(client: Any) -> None:
    begin, connect = client.HTTPResponse.begin, client.HTTPConnection.connect

    def exchange_and_begin(self: Any) -> None:
        if isinstance(self.fp, Pending):
            self.fp = self.fp.channel.exchange()
        begin(self)

    client.HTTPResponse.begin = exchange_and_begin
    client.HTTPConnection.connect = lambda self: connect_http(self, connect)
    client.HTTPSConnection.connect = connect_https


def adapt_urllib(request: Any) -> None:
    do_open = request.AbstractHTTPHandler.do_open

    @wraps(do_open)
    def open_or_raise_url_error(self: Any, http_class: Any, req: Any, **options: Any) -> Any:
        # urllib expects these when it connects, and they come when it reads.
        try:
            return do_open(self, http_class, req, **options)
        except (calls.HTTPDenied, calls.HTTPFailed) as error:
            raise request.URLError(error) from None

    request.AbstractHTTPHandler.do_open = open_or_raise_url_error
