"""Makes sockets wait. The C module's calls never do, so that other threads can run meanwhile."""

import _socket
import errno
import io
import os
import struct
from collections.abc import Callable
from functools import wraps
from time import monotonic
from types import SimpleNamespace
from typing import Any

import _ortet

from ..concurrency import scheduler
from . import errnos

ONLY_LOOPBACK = (
    "this sandbox's sockets reach only its own localhost. For other hosts use urllib, http.client, "
    "requests or httpx, which work for the URLs that its host allows"
)

_Socket = _socket.socket
_send, _recv_into = _Socket.send, _Socket.recv_into
_connect_ex, _getsockopt, _setsockopt = _Socket.connect_ex, _Socket.getsockopt, _Socket.setsockopt

# The kernel keeps SO_RCVTIMEO and SO_SNDTIMEO under these numbers, in milliseconds.
_RECEIVE_LIMIT, _SEND_LIMIT = 66, 67
_LIMITS = {
    (_socket.SOL_SOCKET, _socket.SO_RCVTIMEO): _RECEIVE_LIMIT,
    (_socket.SOL_SOCKET, _socket.SO_SNDTIMEO): _SEND_LIMIT,
}
_TIMEVAL = struct.Struct("qq")

# The position of `flags` among each method's arguments.
_READERS = {
    "_accept": 0,
    "recv": 1,
    "recv_into": 2,
    "recvfrom": 1,
    "recvfrom_into": 2,
    "recvmsg": 2,
    "recvmsg_into": 2,
}


def _flags(position: int, args: tuple[Any, ...], kwargs: dict[str, Any]) -> int:
    flags = args[position] if len(args) > position else kwargs.get("flags")
    return flags if isinstance(flags, int) else 0


def _never_waits(sock: Any, flags: int) -> bool:
    return bool(sock.timeout == 0 or (sock.timeout is None and flags & _socket.MSG_DONTWAIT))


def _failure(number: int) -> OSError:
    return OSError(number, os.strerror(number))


def _kernel_timeout(sock: Any, writes: bool) -> float | None:
    limit = _getsockopt(sock, _socket.SOL_SOCKET, _SEND_LIMIT if writes else _RECEIVE_LIMIT)
    return limit / 1000 or None


def _wait(sock: Any, writes: bool, deadline: float | None) -> float | None:
    """Returns the deadline, which is set by a call's first wait."""
    left = _kernel_timeout(sock, writes) if sock.timeout is None else sock.timeout
    if left is not None:
        now = monotonic()
        deadline = now + left if deadline is None else deadline
        if (left := deadline - now) <= 0:
            raise _failure(errno.EAGAIN) if sock.timeout is None else TimeoutError("timed out")
    ends = (_Socket.fileno(sock),)
    scheduler.wait(() if writes else ends, ends if writes else (), left)
    return deadline


def _explain(error: OSError) -> None:
    is_unknown = isinstance(error, _socket.gaierror) and error.errno == _socket.EAI_NONAME
    if is_unknown or error.errno == errno.ENETUNREACH:
        error.strerror = f"{error.strerror}: {ONLY_LOOPBACK}"
        error.args = (error.errno, error.strerror)


def _explained(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except OSError as error:
            _explain(error)
            raise

    return call


def _patient(attempt: Callable[..., Any], position: int, writes: bool) -> Callable[..., Any]:
    @wraps(attempt)
    def call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        deadline = None
        while True:
            try:
                return attempt(self, *args, **kwargs)
            except BlockingIOError:
                if _never_waits(self, _flags(position, args, kwargs)):
                    raise
            deadline = _wait(self, writes, deadline)

    return call


def _send_from(sock: Any, data: Any, done: int, flags: int) -> int:
    with memoryview(data) as given, given.cast("B") as whole:
        deadline = None
        while True:
            try:
                done += _send(sock, whole[done:], flags)
            except BlockingIOError:
                if _never_waits(sock, flags):
                    raise
            if done == len(whole):
                return done
            if not _never_waits(sock, flags):
                deadline = _wait(sock, True, deadline)


@wraps(_Socket.sendall)
def sendall(self: Any, data: Any, flags: int = 0, /) -> None:
    try:
        done = _send(self, data, flags)
    except BlockingIOError:
        done = -1
    if done < (len(data) if type(data) is bytes else memoryview(data).nbytes):
        _send_from(self, data, max(done, 0), flags)


_send_some = _patient(_send, 1, writes=True)


@wraps(_send)
def send(self: Any, data: Any, flags: int = 0, /) -> int:
    done: int = _send_some(self, data, flags)
    # With no timeout, Linux returns only once it has taken everything.
    if self.timeout is None and not _never_waits(self, flags) and done < memoryview(data).nbytes:
        return done if _kernel_timeout(self, True) else _send_from(self, data, done, flags)
    return done


def _fill(sock: Any, space: memoryview, flags: int) -> int:
    """What MSG_WAITALL does."""
    done, deadline = 0, None
    while done < len(space):
        try:
            taken = _recv_into(sock, space[done:], 0, flags)
        except BlockingIOError:
            try:
                deadline = _wait(sock, False, deadline)
            except BlockingIOError:
                break
            continue
        done += taken
        if not taken:
            break
    return done


def _waits_for_all(sock: Any, flags: int) -> bool:
    wanted = flags & (_socket.MSG_WAITALL | _socket.MSG_PEEK | _socket.MSG_DONTWAIT)
    is_blocking_stream = sock.timeout is None and sock.type == _socket.SOCK_STREAM
    return bool(wanted == _socket.MSG_WAITALL and is_blocking_stream)


_readers = {name: _patient(getattr(_Socket, name), at, False) for name, at in _READERS.items()}


@wraps(_Socket.recv)
def recv(self: Any, size: int, flags: int = 0, /) -> bytes:
    data: bytes = _readers["recv"](self, size, flags)
    if flags and 0 < len(data) < size and _waits_for_all(self, flags):
        rest = memoryview(bytearray(size - len(data)))
        data += rest[: _fill(self, rest, flags)]
    return data


@wraps(_recv_into)
def recv_into(self: Any, /, buffer: Any, nbytes: int = 0, flags: int = 0) -> int:
    done: int = _readers["recv_into"](self, buffer, nbytes, flags)
    if flags and done and _waits_for_all(self, flags):
        done += _fill(self, memoryview(buffer).cast("B")[done : nbytes or None], flags)
    return done


@wraps(_connect_ex)
def connect_ex(self: Any, address: Any, /) -> int:
    number = _connect_ex(self, address)
    return errnos.from_wasi.get(number, number)


@wraps(_getsockopt)
def getsockopt(self: Any, level: int, option: int, /, *size: int) -> Any:
    if limit := _LIMITS.get((level, option)):
        seconds, milliseconds = divmod(_getsockopt(self, level, limit), 1000)
        return _TIMEVAL.pack(seconds, milliseconds * 1000)[: size[0]] if size else seconds
    value = _getsockopt(self, level, option, *size)
    is_error = (level, option) == (_socket.SOL_SOCKET, _socket.SO_ERROR) and not size
    return errnos.from_wasi.get(value, value) if is_error else value


@wraps(_setsockopt)
def setsockopt(self: Any, level: int, option: int, value: Any, /, *size: int) -> None:
    if limit := _LIMITS.get((level, option)):
        if isinstance(value, int | None) or len(value) < _TIMEVAL.size:
            raise _failure(errno.EINVAL)
        seconds, microseconds = _TIMEVAL.unpack_from(value)
        if not 0 <= microseconds < 10**6:
            raise _failure(errno.EDOM)
        milliseconds = seconds * 1000 - microseconds // -1000
        option, value = limit, min(max(milliseconds, 0), 2**31 - 2)
    _setsockopt(self, level, option, value, *size)


def _offer_nothing(buffer: Any) -> None:
    return None


class BufferedReader(io.BufferedReader):
    """Waits for its first byte in Python. A thread that waits under a call made by C code cannot be
    kept between runs, and a server with an idle connection waits just here."""

    def _await_input(self) -> None:
        raw: Any = self.raw
        if raw.closed or raw._timeout_occurred or raw._sock.timeout == 0:
            return
        raw.readinto = _offer_nothing
        try:
            is_empty = not self.peek(1)
        finally:
            del raw.readinto
        try:
            if is_empty and isinstance(raw._sock, _Socket):
                recv(raw._sock, 1, _socket.MSG_PEEK)
        except TimeoutError:
            raw._timeout_occurred = True
            raise
        except BlockingIOError:  # SO_RCVTIMEO, which the read itself reports in its own way
            pass

    def read(self, size: int | None = -1, /) -> bytes:
        if size != 0:
            self._await_input()
        return super().read(size)

    def readline(self, size: int | None = -1, /) -> bytes:
        if size != 0:
            self._await_input()
        return super().readline(size)

    def __next__(self) -> bytes:
        self._await_input()
        return super().__next__()


def is_local(host: str) -> bool:
    """Whether a connection to it would stay on the loopback."""
    try:
        address = _socket.getaddrinfo(host, None)[0][4][0]
    except (OSError, UnicodeError):
        return False
    return str(address).startswith("127.") or address in ("::1", "0.0.0.0", "::")


def adapt_socket(socket: Any) -> None:
    socket.io = SimpleNamespace(**vars(io) | {"BufferedReader": BufferedReader})
    methods = _readers | {
        "connect": _explained(_Socket.connect),
        "sendto": _explained(_patient(_Socket.sendto, 1, writes=True)),
        "sendmsg": _explained(_patient(_Socket.sendmsg, 2, writes=True)),
    }
    own: list[Callable[..., Any]] = [send, sendall, recv, recv_into, connect_ex]
    own += getsockopt, setsockopt
    methods |= {method.__name__: method for method in own}
    if "__wrapped__" not in dir(_Socket.send):
        for name, method in methods.items():
            _ortet.set_type_attribute(_Socket, name, method)
    for name in "getaddrinfo", "gethostbyname", "gethostbyname_ex":
        setattr(socket, name, _explained(getattr(socket, name)))
    for name in [name for name in vars(socket) if name.startswith("INADDR_")]:
        vars(socket)[name] &= 0xFFFFFFFF  # They were made from a long of 32 bits.
