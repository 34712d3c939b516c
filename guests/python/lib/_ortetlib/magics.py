"""The magics of Jupyter that programs use. cells.py turns each use into a call of this module."""

import ast
import contextlib
import io
import os
import re
import runpy
import shlex
import subprocess
import sys
import time
import timeit
import types
from collections.abc import Callable
from typing import Any

from . import cells


class UsageError(Exception):
    """A magic that does not exist here, or that was used wrongly."""


class Scope:
    """The variables and the place of the code that used a magic."""

    def __init__(self, frame: types.FrameType) -> None:
        self.globals, self.locals = frame.f_globals, frame.f_locals
        self._file, self._line = frame.f_code.co_filename, frame.f_lineno

    def evaluate(self, code: str, lines_below: int = 0) -> Any:
        """Runs a cell's text, and returns the value of its last expression."""
        text = "\n" * (self._line - 1 + lines_below) + cells.translate(code)[1]
        tree = ast.parse(text, self._file)
        last = tree.body[-1] if tree.body else None
        if isinstance(last, ast.Expr):
            tree.body.pop()
        exec(compile(tree, self._file, "exec"), self.globals, self.locals)
        if not isinstance(last, ast.Expr):
            return None
        final = compile(ast.Expression(last.value), self._file, "eval")
        return eval(final, self.globals, self.locals)

    def expand(self, text: str) -> str:
        """Fills in `{expression}` and `$name`. If one means nothing to Python, all are the
        shell's."""

        def value(found: re.Match[str]) -> str:
            if found[0] in ("$$", "{{", "}}"):
                return found[0][0]
            if found[2] and text.count("'", 0, found.start()) % 2:
                return found[0]
            return str(eval(found[1] or found[2], self.globals, self.locals))

        try:
            return re.sub(r"\$\$|{{|}}|{([^{}]*)}|\$([A-Za-z_]\w*)", value, text)
        except Exception:
            return text


class Lines(list[str]):
    """What `lines = !command` gives."""

    @property
    def s(self) -> str:
        return " ".join(self)

    @property
    def n(self) -> str:
        return "\n".join(self)


def _start(scope: Scope, words: list[str], text: str | None = None) -> int:
    for stream in sys.stdout, sys.stderr:
        stream.flush()
    is_redirected = (sys.stdout, sys.stderr) != (sys.__stdout__, sys.__stderr__)
    done = subprocess.run(words, input=text, text=True, check=False, capture_output=is_redirected)
    if is_redirected:
        sys.stdout.write(done.stdout)
        sys.stderr.write(done.stderr)
    scope.globals["_exit_code"] = done.returncode
    return done.returncode


def _system(scope: Scope, command: str) -> None:
    _start(scope, ["bash", "-c", scope.expand(command)])


def _sx(scope: Scope, command: str) -> Lines:
    return Lines(subprocess.getoutput(scope.expand(command)).splitlines())


def _pip(scope: Scope, argument: str) -> None:
    _start(scope, ["python3", "-m", "pip", *shlex.split(scope.expand(argument))])


def _cd(scope: Scope, argument: str) -> None:
    os.chdir(os.path.expanduser(shlex.split(scope.expand(argument) or "~")[-1]))
    print(os.getcwd())


def _env(scope: Scope, argument: str) -> Any:
    name, *value = re.split(r"[= ]", scope.expand(argument), maxsplit=1)
    if not value:
        return os.environ[name] if name else dict(os.environ)
    os.environ[name] = value[0].strip()
    print(f"env: {name}={os.environ[name]}")
    return None


def _run(scope: Scope, argument: str) -> None:
    words = shlex.split(scope.expand(argument))
    if not words or words[0].startswith("-"):
        raise UsageError("%run takes a file and its arguments, and no options")
    before, sys.argv[:] = sys.argv[:], words
    try:
        names = runpy.run_path(words[0], run_name="__main__")
    finally:
        sys.argv[:] = before
    scope.globals.update((name, value) for name, value in names.items() if name[:2] != "__")


def _duration(seconds: float) -> str:
    units = (("s", 1.0), ("ms", 1e-3), ("μs", 1e-6))
    unit, size = next((each for each in units if seconds >= each[1]), ("ns", 1e-9))
    return f"{seconds / size:.3g} {unit}"


def _time(scope: Scope, argument: str, body: str | None = None) -> Any:
    wall, cpu = time.perf_counter(), time.process_time()
    value = scope.evaluate(argument) if body is None else scope.evaluate(body, 1)
    wall, used = time.perf_counter() - wall, _duration(time.process_time() - cpu)
    print(f"CPU times: user {used}, sys: 0 ns, total: {used}\nWall time: {_duration(wall)}")
    return value


def _timeit(scope: Scope, argument: str, body: str | None = None) -> None:
    counts = {"n": 0, "r": 7}
    while found := re.match(r"-([nr])\s*(\d+)\s*", argument):
        counts[found[1]], argument = int(found[2]), argument[found.end() :]
    timed, setup = (argument, "") if body is None else (cells.translate(body)[1], argument)
    timer = timeit.Timer(timed, setup, globals={**scope.globals, **scope.locals})
    loops, runs = counts["n"] or timer.autorange()[0], counts["r"]
    times = [seconds / loops for seconds in timer.repeat(runs, loops)]
    mean = sum(times) / runs
    spread = (sum((each - mean) ** 2 for each in times) / runs) ** 0.5
    print(
        f"{_duration(mean)} ± {_duration(spread)} per loop (mean ± std. dev. of {runs} "
        f"run{'s' * (runs > 1)}, {loops:,} loop{'s' * (loops > 1)} each)"
    )


def _script(program: str) -> Callable[[Scope, str, str], None]:
    def run(scope: Scope, argument: str, body: str) -> None:
        if status := _start(scope, [program, *shlex.split(scope.expand(argument))], body):
            raise subprocess.CalledProcessError(status, program)

    return run


def _writefile(scope: Scope, argument: str, body: str) -> None:
    *options, path = shlex.split(scope.expand(argument)) or [""]
    if not path or options not in ([], ["-a"], ["--append"]):
        raise UsageError("%%writefile takes a file's name, with -a to append")
    verb = "Appending to" if options else "Overwriting"
    print(verb if os.path.exists(path) else "Writing", path)
    with open(os.path.expanduser(path), "a" if options else "w", encoding="utf-8") as file:
        file.write(body if body.endswith("\n") else f"{body}\n")


def _capture(scope: Scope, argument: str, body: str) -> None:
    if argument and not argument.isidentifier():
        raise UsageError("%%capture takes only a variable's name")
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        scope.evaluate(body, 1)
    if argument:
        scope.globals[argument] = types.SimpleNamespace(
            stdout=out.getvalue(), stderr=err.getvalue()
        )


def _alias(command: str) -> Callable[[Scope, str], None]:
    return lambda scope, argument: _system(scope, f"{command} {argument}")


_LINE_MAGICS: dict[str, Callable[[Scope, str], Any]] = {
    "system": _system,
    "sx": _sx,
    "pip": _pip,
    "cd": _cd,
    "pwd": lambda *_: os.getcwd(),
    "env": _env,
    "run": _run,
    "time": _time,
    "timeit": _timeit,
    # These choose how a notebook shows figures, which here are always displays.
    "matplotlib": lambda *_: None,
    "config": lambda *_: None,
    **{name: _alias(name) for name in ("ls", "cat", "cp", "mv", "rm", "mkdir", "rmdir")},
}
_CELL_MAGICS: dict[str, Callable[[Scope, str, str], Any]] = {
    "time": _time,
    "timeit": _timeit,
    "writefile": _writefile,
    "capture": _capture,
    **{name: _script(name) for name in ("bash", "sh", "python", "python3")},
}


def _find(magics: dict[str, Any], mark: str, name: str) -> Any:
    if name not in magics:
        known = ", ".join(mark + each for each in sorted(magics))
        raise UsageError(f"there is no {mark}{name} in this sandbox, which has {known}")
    return magics[name]


def line_magic(name: str, argument: str) -> Any:
    return _find(_LINE_MAGICS, "%", name)(Scope(sys._getframe(1)), argument)


def cell_magic(name: str, argument: str, body: str) -> Any:
    return _find(_CELL_MAGICS, "%%", name)(Scope(sys._getframe(1)), argument, body)
