"""The command line of `python3`. commands.c runs what `begin_command` returns."""

import atexit
import builtins
import os
import signal
import sys
from contextlib import suppress
from typing import Any

import _ortet

from . import environments, imports, runs, streams, teardown
from .system import machine

_USAGE = "usage: python3 [option] ... [-c cmd | -m mod | file | -] [arg] ...\n"
# They change nothing here: output is not buffered, no bytecode is written, and the mode is UTF-8.
_WITHOUT_EFFECT = frozenset("BqRsSu")
_TAKES_A_VALUE = frozenset("cmWX")
_LONG = {"--help": "-h", "--version": "-V"}

Program = tuple[bytes, str]


class _UsageError(Exception):
    pass


def _split(strings: bytes) -> list[str]:
    return os.fsdecode(strings).split("\0")[:-1]


def _parse(words: list[str]) -> tuple[list[tuple[str, str]], list[str]]:
    """The options, each with its value, and the words after them."""
    options: list[tuple[str, str]] = []
    while words and words[0].startswith("-") and words[0] != "-":
        word, *words = words
        if word == "--":
            break
        letters = _LONG.get(word, word)[1:]
        if letters.startswith("-"):
            raise _UsageError(f"unknown option {word}")
        while letters:
            letter, letters, value = letters[0], letters[1:], ""
            if letter in _TAKES_A_VALUE:
                if not letters and not words:
                    raise _UsageError(f"Argument expected for the -{letter} option")
                value, letters = letters or words.pop(0), ""
            options.append((letter, value))
            if letter in "cm":
                return options, words
    return options, words


def _apply(letter: str, value: str) -> None:
    if letter == "W":
        import warnings

        sys.warnoptions.append(value)
        warnings._processoptions([value])  # type: ignore[attr-defined]
    elif letter == "X" and value.startswith("int_max_str_digits="):
        sys.set_int_max_str_digits(int(value.partition("=")[2]))
    elif letter == "X" and value not in ("utf8", "utf8=1", "faulthandler"):
        raise _UsageError(f"the option -X {value} is not available in this sandbox")
    elif letter in "divx":
        raise _UsageError(f"the option -{letter} is not available in this sandbox")
    elif letter not in _WITHOUT_EFFECT and letter not in "bcmEIOPX":
        raise _UsageError(f"Unknown option: -{letter}")


def _set_flag(name: str, level: int) -> None:
    _ortet.set_flag(sys.flags.__match_args__.index(name), level)


def _optimize(options: int, variable: str) -> None:
    if level := max(options, int(variable) if variable.isdecimal() else int(bool(variable))):
        _set_flag("optimize", level)
        vars(builtins)["__debug__"] = False


def _module(name: str, *more: object) -> Program:
    """Its file is in this package, so tracebacks leave its frame out."""
    arguments = ", ".join(map(repr, (name, *more)))
    return f"__import__('runpy')._run_module_as_main({arguments})".encode(), __file__ + "/main"


def _script(path: str) -> tuple[Program, str]:
    whole = os.path.abspath(path)
    if os.path.isdir(path) or path.endswith((".zip", ".pyz")):
        return _module("__main__", False), whole
    try:
        with open(path, "rb") as file:
            text = file.read()
    except OSError as error:
        cause = f"[Errno {error.errno}] {error.strerror}"
        raise _UsageError(f"python3: can't open file {whole!r}: {cause}") from None
    sys.modules["__main__"].__file__ = whole
    return (text, whole), os.path.dirname(os.path.realpath(path))


def _choose(options: dict[str, str], words: list[str]) -> tuple[Program, str]:
    """Sets sys.argv. Returns the program, and the folder that leads sys.path."""
    if "c" in options:
        sys.argv[:] = "-c", *words
        return (os.fsencode(options["c"]), "<string>"), ""
    if "m" in options:
        sys.argv[:] = "-m", *words
        return _module(options["m"]), os.getcwd()
    sys.argv[:] = words or [""]
    if words and words[0] != "-":
        return _script(words[0])
    sys.modules["__main__"].__file__ = "<stdin>"
    return (sys.stdin.buffer.read(), "<stdin>"), ""


def _uncover_modules(folder: str) -> None:
    """A module that is in the image only to save time must not hide one in this folder."""
    with suppress(OSError):
        for name in imports.preloaded & {name.removesuffix(".py") for name in os.listdir(folder)}:
            path = os.path.join(folder, name)
            if os.path.isfile(f"{path}.py") or os.path.isfile(f"{path}/__init__.py"):
                imports.unload(name)


def _prepare(words: list[str]) -> Program | int:
    listed, words = _parse(words)
    options = dict(listed)
    if "V" in options or "h" in options:
        sys.stdout.write(f"Python {sys.version.split()[0]}\n" if "V" in options else _USAGE)
        return 0
    if "I" in options:
        _set_flag("isolated", 1)
        options |= {"E": "", "P": ""}
    if "E" in options:
        _set_flag("ignore_environment", 1)
    variables = {} if "E" in options else os.environ
    if "P" in options or variables.get("PYTHONSAFEPATH"):
        _set_flag("safe_path", True)
    if digits := variables.get("PYTHONINTMAXSTRDIGITS"):
        listed.insert(0, ("X", f"int_max_str_digits={digits}"))
    if encoding := variables.get("PYTHONIOENCODING"):
        streams.set_encoding(encoding)
    if filters := variables.get("PYTHONWARNINGS"):
        listed[:0] = [("W", each) for each in filters.split(",")]
    if level := listed.count(("b", "")):
        _set_flag("bytes_warning", level)
        listed.append(("W", f"{'error' if level > 1 else 'default'}::BytesWarning"))
    for letter, value in listed:
        _apply(letter, value)
    _optimize(listed.count(("O", "")), variables.get("PYTHONOPTIMIZE", ""))
    program, first = _choose(options, words)
    added = variables.get("PYTHONPATH")
    sys.path[:1] = leading = list(map(os.path.abspath, added.split(":"))) if added else []
    for folder in leading:
        _uncover_modules(folder)
    for folder in () if "S" in options else environments.run_site(leading):
        _uncover_modules(folder)
    if not sys.flags.safe_path:
        sys.path.insert(0, first)
        if first:
            _uncover_modules(first)
    return program


def begin_command(args: bytes, env: bytes, folder: bytes, mask: int) -> Program | int:
    """The program to run, or else an exit status."""
    os.umask(mask)
    if not folder:
        sys.stderr.write("python3: the working directory has been removed\n")
        return 1
    os.chdir(folder)
    streams.begin_command()
    with suppress(OSError):  # closed
        if sys.stdin.buffer.seekable():
            streams.reopen(0)  # the layers above it know otherwise
    for entry in _split(env):
        name, _, value = entry.partition("=")
        if name:
            os.environ[name] = value
    machine.follow_environment()
    if os.access(environments.GIVEN_PACKAGES, os.F_OK):
        runs.set_package_paths([environments.GIVEN_PACKAGES])
    sys.orig_argv[:] = _split(args)
    command, *words = sys.orig_argv or [""]
    environments.enter(command)
    if os.path.basename(command) in environments.PIP_COMMANDS:
        words[:0] = "-P", "-m", "pip"
    elif (
        os.path.basename(command) == "pytest"
    ):  # of the pack or of `packages`, which have no scripts
        words[:0] = "-P", "-m", "pytest"
    try:
        return _prepare(words)
    except _UsageError as error:
        is_about_file = str(error).startswith("python3:")
        sys.stderr.write(f"{error}\n{'' if is_about_file else _USAGE}")
        return 2


def end_command(reply: dict[str, Any]) -> int:
    error = reply.get("error", {})
    if error.get("traceback"):
        with suppress(OSError):
            sys.stderr.write(error["traceback"])
    atexit._run_exitfuncs()
    teardown.finalize()
    if error.get("type") == "KeyboardInterrupt":  # so that a shell knows to stop too
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)
    return reply.get("exit", 1 if error else 0)  # type: ignore[no-any-return]
