"""Snapshot.map. It runs on Python's threads, as ortet_snapshot_map could not yield to Ctrl-C."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Mapping

from ._display.progress import Progress
from ._errors import InvalidTypeError
from ._grants.options import NAMES
from ._limits import SLICE
from ._record import count

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence
    from typing import Any, TypeVar

    from ._result import Result
    from ._sandbox import Sandbox, Snapshot
    from ._types import Program

    Item = TypeVar("Item", bound=Program)
    Kept = TypeVar("Kept")

_PLAIN_OPTIONS = frozenset(("files", "env", "limits", "seed", "fresh"))
FORK_OPTIONS = _PLAIN_OPTIONS | NAMES
_ITEM_KEYS = (
    "code",
    "language",
    "timeout",
    "stdin",
    "inputs",
    "on_output",
    "name",
    "args",
    "check",
)


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def programs_of(codes: Iterable[Item], what: str) -> list[Item]:
    is_one = isinstance(codes, str | bytes) or (isinstance(codes, Mapping) and "code" in codes)
    if is_one or not hasattr(codes, "__iter__"):
        raise InvalidTypeError(f"{what} must be a list of programs, not {type(codes).__name__}")
    programs = list(codes)
    for index, program in enumerate(programs):
        if not isinstance(program, Mapping):
            continue
        if "code" not in program:
            raise InvalidTypeError(f'item {index} of {what} has no "code"')
        if unknown := [key for key in program if key not in _ITEM_KEYS]:
            raise InvalidTypeError(
                f"item {index} of {what} has {unknown[0]!r}, but may have {', '.join(_ITEM_KEYS)}"
            )
    return programs


def run_program(box: Sandbox, program: Program, language: str, options: dict[str, Any]) -> Result:
    """A program's own keywords win over those that all share."""
    if isinstance(program, Mapping):
        return box.run(**{"language": language, **options, **program})
    return box.run(program, language, **options)


def map_forks(
    snapshot: Snapshot,
    codes: Iterable[Program],
    language: str,
    threads: int | None,
    progress: bool | None,
    options: dict[str, Any],
) -> list[Result]:
    programs = programs_of(codes, "codes")
    plain = {name: options.pop(name) for name in _PLAIN_OPTIONS & options.keys()}
    # All the forks share one journal, and the budgets of a policy that is given here.
    if shared := {name: options.pop(name) for name in NAMES & options.keys()}:
        with snapshot.fork(**shared) as root:
            snapshot = root.snapshot()
    fork = functools.partial(snapshot.fork, **plain)
    forks = [(fork, code) for code in programs]
    with Progress(progress, len(forks), "runs") as bar:
        return run_forks(forks, language, threads, options, lambda _, result: result, bar.advance)


def run_forks(
    forks: Sequence[tuple[Callable[[], Sandbox], Program]],
    language: str,
    threads: int | None,
    options: dict[str, Any],
    keep: Callable[[Sandbox, Result], Kept],
    advance: Callable[[int], None],
) -> list[Kept]:
    """Opens each fork and runs its code, and returns in order what `keep` makes of them."""
    jobs = enumerate(forks)  # next() on it is atomic
    results: dict[int, Kept] = {}
    failures: list[BaseException] = []
    running: set[Sandbox] = set()

    def fail(failure: BaseException) -> None:
        failures.append(failure)
        # Unlike an interrupt, a close also stops a run that is just about to begin.
        for box in running.copy():
            box.close()

    def work() -> None:
        try:
            for index, (fork, code) in jobs:
                with fork() as box:
                    running.add(box)
                    if failures:
                        return
                    results[index] = keep(box, run_program(box, code, language, options))
                    running.remove(box)
                advance(1)
        except BaseException as failure:
            fail(failure)

    wanted = min(count("threads", threads, 16) or _cores(), len(forks))
    helpers = [threading.Thread(target=work, name="ortet-map") for _ in range(wanted - 1)]
    try:
        for helper in helpers:
            helper.start()
        work()
        for helper in helpers:
            while helper.is_alive():
                helper.join(SLICE)
    except BaseException as failure:
        fail(failure)
        for helper in helpers:
            if helper.is_alive():
                helper.join()
    if failures:
        raise failures[0]
    return [results[index] for index in range(len(forks))]
