"""Calls to the host, and the exceptions that their errors become."""

import builtins
from typing import Any, NoReturn

import _ortet

from .. import crossing
from ..concurrency import scheduler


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


class StoreDenied(ToolDenied):
    """The store's grants do not allow the call, or there is no store."""

    __module__ = "tools"


class StoreFailed(ToolError, OSError):
    """The store could not do what was asked."""

    __module__ = "tools"


GATE_ERRORS = (
    HTTPDenied,
    HTTPFailed,
    LimitError,
    StoreDenied,
    StoreFailed,
    ToolDenied,
    ToolError,
    ToolNotFound,
    ToolTimeout,
)
_families: dict[str, type[ToolError]] = {kind.__name__: kind for kind in GATE_ERRORS}
_classes: dict[tuple[str, str], type[ToolError]] = {(k.__name__, ""): k for k in GATE_ERRORS}


class _Family(type):
    def __call__(cls, /, *args: Any, **kwargs: Any) -> Any:
        # Code that calls this has taken it for a tool, and the host says why it is none.
        if cls in _families.values():
            return _ortet.Tool(cls.__name__)(*args, **kwargs)
        return super().__call__(*args, **kwargs)


def error_class(name: str) -> type[ToolError]:
    """The class that catches all of a tool's exceptions of that name, as `tools.Name`."""
    if name not in _families:
        family: Any = _Family(name, (ToolError,), {"__module__": "tools"})
        _families[name] = family
    return _families[name]


def _builtin_for(name: str) -> type[Exception]:
    builtin = getattr(builtins, name, None)
    if not (isinstance(builtin, type) and issubclass(builtin, Exception)):
        return Exception
    if issubclass(builtin, UnicodeError):
        return UnicodeError  # its subclasses need more than a message
    if issubclass(builtin, (BaseExceptionGroup, StopIteration, StopAsyncIteration)):
        return Exception  # likewise; or it would end the caller's loop in silence
    return builtin


def _make_error(name: str, base: str, args: tuple[Any, ...]) -> ToolError:
    """Its class derives from the built-in one that `base` names, or else that `name` does."""
    if (name, base) not in _classes:
        builtin = _builtin_for(base or name)
        members = {
            "__module__": "builtins" if builtin.__name__ == name else "tools",
            # The message is the host's str() of it, which KeyError would quote again.
            "__str__": Exception.__str__,
            "__reduce__": lambda self: (_make_error, (name, base, self.args)),
        }
        family = error_class(name)
        bases = (family,) if family in GATE_ERRORS else (family, builtin)
        _classes[name, base] = type(name, bases, members)
    return _classes[name, base](*args)


def raise_call_error(error: dict[str, str]) -> NoReturn:
    name = (error.get("type") or "ToolError").encode(errors="replace").decode()
    raise _make_error(name.replace("\0", ""), error.get("base", ""), (error.get("message", ""),))


def _value_of(answer: dict[str, Any]) -> Any:
    if "error" in answer:
        raise_call_error(answer["error"])
    value = answer.get("value")
    return crossing.join(value, answer["value_types"]) if "value_types" in answer else value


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
        scheduler.until(answers.__len__, timeout=timeout)
    finally:
        scheduler.calls.pop(call, None)
    if not answers:
        raise TimeoutError("timed out")
    return _ortet.note_answer(_value_of(answers[0]))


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
