"""The standard streams. Each stays one object for good, as loggers and the like hold on to it."""

import codecs
import io
import os
import stat
import sys
from contextlib import suppress
from typing import Any

import _ortet


class CommandInput(io.FileIO):
    def seekable(self) -> bool:
        # FileIO would remember its first answer, and a command's input may be a file.
        return stat.S_ISREG(os.fstat(self.fileno()).st_mode)


class StandardInput(CommandInput):
    """Notes that it was read: the layers above then hold input that the next run must not see."""

    was_read = False

    def _note(self) -> None:
        self.was_read = True
        _ortet.tidy_later()

    def read(self, size: int | None = -1, /) -> bytes:
        self._note()
        return super().read(size)

    def readall(self) -> bytes:
        self._note()
        return super().readall()

    def readinto(self, buffer: Any, /) -> int:
        self._note()
        return super().readinto(buffer)


_NAMES = ("stdin", "stdout", "stderr")
_raw: list[Any] = [
    StandardInput.__new__(StandardInput),
    *(io.FileIO.__new__(io.FileIO) for _ in "12"),
]
_text: list[Any] = [io.TextIOWrapper.__new__(io.TextIOWrapper) for _ in _NAMES]
_input_buffer: Any = io.BufferedReader.__new__(io.BufferedReader)


def reopen(descriptor: int) -> None:
    raw, text = _raw[descriptor], _text[descriptor]
    try:
        os.fstat(descriptor)
    except OSError:  # closed, as by open(0).read(); the host opens it anew for the next run
        if (placeholder := os.open(os.devnull, os.O_RDWR)) != descriptor:
            os.dup2(placeholder, descriptor)
            os.close(placeholder)
    vars(raw).clear()  # it would remember that it was closed
    raw.__init__(descriptor, "w" if descriptor else "r", closefd=False)
    raw.name = f"<{_NAMES[descriptor]}>"
    if descriptor == 0:
        raw.was_read = False
        _input_buffer.__init__(raw)
    else:  # for those who reach past the buffer that a stream has elsewhere
        raw.raw = io.FileIO(descriptor, "w", closefd=False)
    text.__init__(
        raw if descriptor else _input_buffer,
        encoding="utf-8",
        errors="backslashreplace" if descriptor == 2 else "surrogateescape",
        newline="\n",
        write_through=True,
    )
    text.mode = "w" if descriptor else "r"


def begin_command() -> None:
    """No run follows, so reads need not be noted. One that is all C can be begun anew (see
    rereading.c)."""
    _raw[0].__class__ = CommandInput


def set_encoding(setting: str) -> None:
    """Follows PYTHONIOENCODING."""
    name, _, errors = setting.partition(":")
    encoding = codecs.lookup(name or "utf-8").name
    for text in _text[:2]:
        text.reconfigure(encoding=encoding, errors=errors or "strict")
    _text[2].reconfigure(encoding=encoding, errors="backslashreplace")


def install() -> None:
    for descriptor, name in enumerate(_NAMES):
        reopen(descriptor)
        setattr(sys, name, _text[descriptor])
        setattr(sys, f"__{name}__", _text[descriptor])


def restore() -> None:
    for name, text in zip(_NAMES, _text, strict=True):
        substitute = getattr(sys, name, None)
        if substitute is not text:
            with suppress(Exception):
                substitute.flush()  # type: ignore[union-attr]
            setattr(sys, name, text)
    del substitute  # a wrapper that dies closes what it wraps, so this comes first
    for descriptor, text in enumerate(_text):
        try:
            spoilt = text.closed
        except ValueError:  # detached
            spoilt = True
        if spoilt or (descriptor == 0 and _raw[0].was_read):
            reopen(descriptor)
