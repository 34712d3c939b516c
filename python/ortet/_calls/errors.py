"""A host's exception as a guest is told of it."""

from __future__ import annotations

from .._errors import InvalidTypeError


def c_text(text: str) -> str:
    return text.replace("\0", "\ufffd").encode(errors="backslashreplace").decode()


def message_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return "<exception str() failed>"


def type_of(error: BaseException) -> str:
    """The class's name, and that of the built-in class that it derives from."""
    kinds = type(error).__mro__
    if isinstance(error, InvalidTypeError):  # as for an answer that cannot cross
        return "TypeError"
    base = next(kind for kind in kinds if kind.__module__ == "builtins")
    if base in (kinds[0], Exception, BaseException):
        return kinds[0].__name__
    return f"{kinds[0].__name__}({base.__name__})"
