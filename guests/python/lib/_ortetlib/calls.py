"""Calls to the host, and the exceptions that their errors become."""

import builtins
from typing import Any, NoReturn

import _ortet

from . import scheduler


class ToolError(Exception):
    """A call failed. Each exception that a tool raises is also one of these."""

    __module__ = "tools"


class ToolDenied(ToolError, PermissionError):
    """The host's policy does not allow the call."""

    __module__ = "tools"


class ToolNotFound(ToolError, LookupError):
    """The host has no tool of that name."""

    __module__ = "tools"


class ToolTimeout(ToolError, TimeoutError):
    """The tool did not answer in time."""

    __module__ = "tools"


class LimitError(ToolError):
    """A limit on calls was reached."""

    __module__ = "tools"


class HTTPDenied(ToolDenied):
    """The host's policy does not allow the request."""

    __module__ = "tools"


class HTTPFailed(ToolError, ConnectionError):
    """The host could not make the request, or got no whole response."""

    __module__ = "tools"


GATE_ERRORS = (HTTPDenied, HTTPFailed, LimitError, ToolDenied, ToolError, ToolNotFound, ToolTimeout)
_classes: dict[str, type[ToolError]] = {kind.__name__: kind for kind in GATE_ERRORS}


def error_class(name: str) -> type[ToolError]:
    """The class for a tool's exceptions of that name. It derives from the built-in one, if any."""
    if name not in _classes:
        builtin = getattr(builtins, name, None)
        if not (isinstance(builtin, type) and issubclass(builtin, Exception)):
            builtin = Exception
        elif issubclass(builtin, UnicodeError):
            builtin = UnicodeError  # its subclasses need more than a message
        elif issubclass(builtin, (BaseExceptionGroup, StopIteration, StopAsyncIteration)):
            builtin = Exception  # likewise; or it would end the caller's loop in silence
        is_builtin = builtin.__name__ == name
        members = {
            "__module__": "builtins" if is_builtin else "tools",
            # The message is the host's str() of it, which KeyError would quote again.
            "__str__": Exception.__str__,
            "__reduce__": lambda self: (_rebuild_error, (name, self.args)),
        }
        _classes[name] = type(name, (ToolError, builtin), members)
    return _classes[name]


def _rebuild_error(name: str, args: tuple[Any, ...]) -> ToolError:
    return error_class(name)(*args)


def raise_call_error(error: dict[str, str]) -> NoReturn:
    name = (error.get("type") or "ToolError").encode(errors="replace").decode()
    raise error_class(name.replace("\0", ""))(error.get("message", ""))


def _value_of(answer: dict[str, Any]) -> Any:
    if "error" in answer:
        raise_call_error(answer["error"])
    return answer.get("value")


def finish_call(call: int, timeout: float | None = None) -> Any:
    """Waits for a call while other threads run."""
    me = scheduler.current()
    answers: list[dict[str, Any]] = []

    def receive(answer: dict[str, Any]) -> None:
        answers.append(answer)
        scheduler.wake(me)

    scheduler.calls[call] = receive
    _ortet.tidy_later()
    try:
        scheduler.block(timeout, alone=True)
    finally:
        scheduler.calls.pop(call, None)
    if not answers:
        raise TimeoutError("timed out")
    return _value_of(answers[0])


async def await_call(call: int) -> Any:
    import asyncio

    loop = asyncio.get_running_loop()
    future = loop.create_future()

    def settle(answer: dict[str, Any]) -> None:
        if not future.done():
            future.set_result(answer)

    def receive(answer: dict[str, Any]) -> None:
        if not loop.is_closed():
            loop.call_soon_threadsafe(settle, answer)

    scheduler.calls[call] = receive
    _ortet.tidy_later()
    try:
        return _value_of(await future)
    finally:
        scheduler.calls.pop(call, None)


def drop_open_calls() -> None:
    """The host forgets them when the run ends, so whoever waits must hear of it."""
    error = {"type": "ToolError", "message": "the run that made this call ended before its answer"}
    while scheduler.calls:
        call, receive = scheduler.calls.popitem()
        receive({"id": call, "error": error})
