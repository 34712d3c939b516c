"""Runs programs, no more at once than there are cores, and reports progress."""

import os
import shlex
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from . import BuildError

Item = TypeVar("Item")
Result = TypeVar("Result")


def _core_count() -> int:
    setting = os.environ.get("ORTET_BUILD_JOBS", "")
    if setting.isdecimal() and int(setting) > 0:
        return int(setting)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


COUNT = _core_count()

# These would let the user's machine into a guest's bytes.
_UNSET = (
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "LIBRARY_PATH",
    "ZIG_LIB_DIR",
    "PYTHONPATH",
)
_FIXED = {
    "SOURCE_DATE_EPOCH": "1750000000",
    "PYTHONHASHSEED": "0",
    "PYTHONDONTWRITEBYTECODE": "1",
    "TZ": "UTC",
}

_slots = threading.Semaphore(COUNT)
_stopping = threading.Event()
_started = time.monotonic()


class Stopped(BuildError):
    """A job did not start, because another had failed."""


def say(message: str) -> None:
    minutes, seconds = divmod(int(time.monotonic() - _started), 60)
    sys.stderr.write(f"[{minutes:2}:{seconds:02}] {message}\n")
    sys.stderr.flush()


def run(
    command: Sequence[str | Path], *, cwd: Path | None = None, env: Mapping[str, str] | None = None
) -> str:
    """Returns the program's standard output. A failure carries the end of all its output."""
    words = [str(word) for word in command]
    inherited = {name: value for name, value in os.environ.items() if name not in _UNSET}
    with _slots:
        if _stopping.is_set():
            raise Stopped("stopped")
        try:
            done = subprocess.run(
                words,
                cwd=cwd,
                env={**inherited, **_FIXED, **(env or {})},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                check=False,
            )
        except OSError as error:
            raise BuildError(f"cannot run {words[0]}: {error.strerror}") from None
    if done.returncode != 0:
        output = "\n".join((done.stdout + done.stderr).splitlines()[-60:])
        raise BuildError(f"{shlex.join(words)[:2000]}\nended with {done.returncode}:\n{output}")
    return done.stdout


def each(
    function: Callable[[Item], Result], items: Iterable[Item], *, label: str = "", width: int = 0
) -> list[Result]:
    """Maps on threads, keeping the order. With a label, a long wait shows its count."""
    work = list(items)
    finished: list[Item] = []
    failures: list[BaseException] = []
    last_report = time.monotonic()

    def attempt(item: Item) -> Result:
        nonlocal last_report
        try:
            result = function(item)
        except BaseException as error:
            failures.append(error)
            _stopping.set()
            raise
        finished.append(item)
        if label and time.monotonic() - last_report > 10:
            last_report = time.monotonic()
            say(f"{label}: {len(finished)} of {len(work)}")
        return result

    try:
        with ThreadPoolExecutor(width or COUNT) as pool:
            try:
                return list(pool.map(attempt, work))
            except BaseException:
                _stopping.set()
                raise
    except Stopped as stopped:
        raise next((e for e in failures if not isinstance(e, Stopped)), stopped) from None


def together(*tasks: Callable[[], Result]) -> list[Result]:
    """Runs independent parts of a build side by side."""
    return each(lambda task: task(), tasks, width=len(tasks))
