"""Sandbox.request(): HTTP from the host to a server in the sandbox."""

from __future__ import annotations

import json

from .._errors import (
    GuestError,
    Interrupted,
    InvalidError,
    InvalidTypeError,
    RefusedError,
    RequestError,
    Timeout,
)
from .._record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    from .._result import Result


class Headers(dict[str, str]):
    """A response's headers. Names match in any case, and a repeated one's values are joined."""

    def __init__(self, pairs: Iterable[tuple[str, str]] = ()) -> None:
        self._values: dict[str, list[str]] = {}
        names: dict[str, str] = {}
        for name, value in pairs:
            names.setdefault(name.lower(), name)
            self._values.setdefault(name.lower(), []).append(value)
        super().__init__((name, ", ".join(self._values[key])) for key, name in names.items())

    def get_all(self, name: str) -> list[str]:
        """Each value of that name by itself, as Set-Cookie needs."""
        return list(self._values.get(name.lower(), ()))

    def get(self, name: str, default: Any = None) -> Any:
        return ", ".join(self.get_all(name)) if name in self else default

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name.lower() in self._values

    def __missing__(self, name: str) -> str:
        if name not in self:
            raise KeyError(name)
        return ", ".join(self.get_all(name))


class Response(Record):
    """What a server in the sandbox answered. It is data from the guest, as output is.

    `stdout` and `stderr` are what the sandbox wrote to its own streams meanwhile.
    """

    status: int
    reason: str
    headers: Headers
    body: bytes
    stdout: str
    stderr: str

    def json(self) -> Any:
        """The body, read as JSON."""
        return json.loads(self.body)


def request_of(method: object, url: object, headers: Any, body: object) -> dict[str, object]:
    if not (isinstance(method, str) and isinstance(url, str)):
        raise InvalidTypeError("method and url must be strings")
    if not isinstance(body, str | bytes | bytearray | memoryview | None):
        raise InvalidTypeError(f"body must be bytes or a string, not {type(body).__name__}")
    pairs = list(headers.items()) if hasattr(headers, "items") else headers or []
    if not (isinstance(pairs, list | tuple) and all(isinstance(p, list | tuple) for p in pairs)):
        raise InvalidTypeError("headers must be a mapping, or a list of names with their values")
    data = body.encode() if isinstance(body, str) else bytes(body or b"")
    return {"method": method, "url": url, "headers": [list(pair) for pair in pairs], "body": data}


_BY_TYPE = {
    "ConnectionRefused": RefusedError,
    "HTTPFailed": RequestError,
    "HTTPDenied": InvalidError,
    "TypeError": InvalidTypeError,
}
_BY_KIND = {"timeout": Timeout, "interrupted": Interrupted}


def response_of(result: Result) -> Response:
    if not result.ok:
        error = result.error
        known = error and (_BY_KIND.get(error.kind) or _BY_TYPE.get(error.type))
        raise known(error.message) if error and known else GuestError(result)
    value = result.value
    headers = Headers(value["headers"])
    return Response(
        value["status"], value["reason"], headers, value["body"], result.stdout, result.stderr
    )
