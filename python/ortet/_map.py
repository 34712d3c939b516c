"""Snapshot.map: the library forks on its threads, and each fork's run is driven here."""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Mapping

from . import _core
from ._calls.workers import on_worker
from ._display.progress import Progress
from ._errors import Interrupted, InvalidTypeError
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

FORK_OPTIONS = NAMES | {"files", "env", "limits", "seed", "fresh"}
RUN_OPTIONS = ("timeout", "stdin", "inputs", "on_output", "name", "args", "check")
_ITEM_KEYS = ("code", "language", *RUN_OPTIONS)

# After Ctrl-C, runs are interrupted this often and this far apart. A guest ends within 2 s.
_STOPS, _STOP_SECONDS = 60, 0.05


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


def root_of(snapshot: Snapshot, options: dict[str, Any]) -> tuple[Snapshot, bool]:
    """Takes the options of fork() out of `options`. Returns the parent of all forks, and `fresh`.

    So the forks share one journal, and the budgets of a policy that is given here.
    """
    fresh = options.pop("fresh", False)
    if forking := {name: options.pop(name) for name in FORK_OPTIONS & options.keys()}:
        with snapshot.fork(**forking) as root:
            snapshot = root.snapshot()
    return snapshot, fresh


def map_forks(
    snapshot: Snapshot,
    codes: Iterable[Program],
    language: str,
    threads: int | None,
    progress: bool | None,
    options: dict[str, Any],
) -> list[Result]:
    programs = programs_of(codes, "codes")
    root, fresh = root_of(snapshot, options)
    with Progress(progress, len(programs), "runs") as bar:

        def run(box: Sandbox, program: Program) -> Result:
            result = run_program(box, program, language, options)
            bar.advance()
            return result

        return in_forks([root] * len(programs), programs, run, fresh, threads)


def in_forks(
    parents: Sequence[Snapshot],
    programs: Sequence[Item],
    run: Callable[[Sandbox, Item], Kept],
    fresh: bool,
    threads: int | None,
) -> list[Kept]:
    """Returns in order what `run` makes of each program in a fork of its parent."""
    results: list[Any] = [None] * len(programs)
    context = contextvars.copy_context()
    in_use: set[_core.Sandbox] = set()
    is_stopped = False

    def use(index: int, fork: _core.Sandbox) -> None:
        if is_stopped:
            raise Interrupted
        in_use.add(fork)
        results[index] = context.copy().run(run, parents[index]._adopt(fork), programs[index])
        in_use.remove(fork)

    def stop() -> None:
        nonlocal is_stopped
        is_stopped = True
        for fork in in_use.copy():
            fork.interrupt()

    cores = tuple(parent._snapshot for parent in parents)
    most = count("threads", threads, 16)
    if most == 1 or len(cores) < 2 or threading.current_thread() is not threading.main_thread():
        _core.fork_each(cores, fresh, most, use)
    else:
        _interruptibly(lambda: _core.fork_each(cores, fresh, most, use), stop)
    return results


def _interruptibly(work: Callable[[], None], stop: Callable[[], None]) -> None:
    """The library waits for all its threads, and a tool may hang on one. So Ctrl-C needs the main
    thread to stay outside. It waits a while for the work to stop, or until a second Ctrl-C."""
    raised: list[BaseException] = []
    working = threading.Lock()

    def work_apart() -> None:
        try:
            work()
        except BaseException as error:
            raised.append(error)
        working.release()

    working.acquire()
    try:
        try:
            on_worker(work_apart)
        except RuntimeError:  # No thread can start, as while Python exits.
            work_apart()
        while not working.acquire(timeout=SLICE):  # A signal that another thread got ends no wait.
            pass
    except BaseException:
        for _ in range(_STOPS):
            stop()
            if working.acquire(timeout=_STOP_SECONDS):
                break
        raise
    if raised:
        raise raised.pop()
