"""Turns the exception that ended a run into the reply's `exit` and `error`."""

import errno
import sys
import traceback
from contextlib import suppress
from typing import Any, NamedTuple

import _ortet

from . import sources
from .host import calls

_LIMIT_ERRNOS = (errno.ENOSPC, errno.EFBIG, errno.EMFILE, errno.EAGAIN)
_SQLITE_FULL = 13


class Report(NamedTuple):
    exit: int | None
    kind: str = ""  # empty if there is no error
    type: str = ""
    message: str = ""
    traceback: str = ""
    line: int = 0


def _text_of(value: object) -> str:
    try:
        return str(value)
    except BaseException:
        return "<exception str() failed>"


def failed_repr(value: object, error: BaseException) -> str:
    cause = f"{type(error).__name__}: {_text_of(error)}"
    return f"<{type(value).__qualname__} object; its repr() raised {cause}>"


def _kind_of(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    if not isinstance(error, calls.ToolError) and (
        isinstance(error, MemoryError) or isinstance(error, OSError) and error.errno == errno.ENOMEM
    ):
        return "memory"  # even after a stop, since the run must be rolled back
    if _ortet.is_stopped():
        return "interrupted"
    if isinstance(error, calls.ToolError):
        return "limit" if isinstance(error, calls.LimitError) else "exception"
    if isinstance(error, OSError) and error.errno in _LIMIT_ERRNOS:
        return "limit"
    if type(error).__module__ == "sqlite3" and vars(error).get("sqlite_errorcode") == _SQLITE_FULL:
        return "limit"
    return "exception"


def _line_in(source: Any, error: BaseException) -> int:
    """The innermost line of this run's code that the error passed through."""
    if isinstance(error, SyntaxError) and source is not None and error.filename is source:
        return error.lineno or 0
    line = 0
    for frame, number in traceback.walk_tb(error.__traceback__):
        if frame.f_code.co_filename is source:
            line = number or line
    return line


def _show_line(error: SyntaxError) -> None:
    """CPython looks for the line in a file of that name, which is absent or another."""
    if type(error.filename) is _ortet.Source and error.lineno:
        lines = sources.lines_of(error.filename)
        if error.lineno <= len(lines):
            error.text = lines[error.lineno - 1]


def _describe_exit(request: SystemExit, source: Any) -> Report:
    if request.code is None or isinstance(request.code, int):
        status = (request.code or 0) & 0xFF
        message = f"exited with status {status}"
    else:
        status, message = 1, _text_of(request.code)
        with suppress(OSError):
            print(message, file=sys.stderr)
    if status == 0:
        return Report(0)
    return Report(status, "exit", "SystemExit", message, "", _line_in(source, request))


def describe(error: BaseException, source: Any) -> Report:
    if isinstance(error, SystemExit):
        return _describe_exit(error, source)
    message = _text_of(error)
    if isinstance(error, SyntaxError):
        _show_line(error)
        message = _text_of(error.msg or message)
    limit = traceback.BUILTIN_EXCEPTION_LIMIT  # type: ignore[attr-defined]
    text = "".join(traceback.format_exception(error, limit=limit))
    if not _ortet.is_resident() and sys.excepthook is not sys.__excepthook__:
        try:
            sys.excepthook(type(error), error, error.__traceback__)
            text = ""
        except SystemExit as request:
            return _describe_exit(request, source)
        except BaseException as second:
            shown = "".join(traceback.format_exception(second, limit=limit, chain=False))
            text = f"Error in sys.excepthook:\n{shown}\nOriginal exception was:\n{text}"
    name = type(error).__name__
    return Report(None, _kind_of(error), name, message, text, _line_in(source, error))
