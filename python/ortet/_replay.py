"""Repeats the runs that `record=` wrote to a journal."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING

from ._errors import ClosedError, InvalidError
from ._limits import Limits, pack
from ._record import Record, count
from ._result import Result
from ._runtime import Runtime, core_of
from ._sandbox import Snapshot

if TYPE_CHECKING:
    from . import _core
    from ._types import StrPath


class Replayed(Record):
    """One run of a journal. A run that paused has one more for each resume.

    `number` counts from 1. `sandbox` is 1 for the first, and then forks in the order of their
    making; `parent` is the one that it came from, or 0. `applied` means that the run cannot be
    repeated, as after a timeout, so its stored effects were applied.
    """

    result: Result
    number: int
    sandbox: int
    parent: int
    language: str
    code: str
    resumed: bool
    applied: bool


class Replay:
    """An iterator that repeats a journal's runs one by one, in the order in which they ended.

    It needs no tools, network or host files, and raises Diverged at the first difference. The
    journal may be hostile; the keywords are those of Snapshot.load().
    """

    def __init__(
        self,
        path: StrPath,
        *,
        embedded_guests: bool = False,
        limits: Limits | None = None,
        runtime: Runtime | None = None,
    ) -> None:
        opened = core_of(runtime).replay(path, None, pack(limits), embedded_guests)
        self._replay: _core.Replay | None = opened
        self._complete = opened.is_complete()
        self._lock = threading.RLock()
        self._position = 0
        self._ended = False

    def _open(self) -> _core.Replay:
        if self._replay is None:
            raise ClosedError("the replay is closed")
        return self._replay

    @property
    def complete(self) -> bool:
        """False if the journal was cut short, or is still being written."""
        return self._complete

    def __iter__(self) -> Replay:
        return self

    def __next__(self) -> Replayed:
        with self._lock:
            fields = self._open().next()
            if fields is None:
                self._ended = True
                raise StopIteration
            run = Replayed(Result(fields[0]), *fields[1:])
            self._position = run.number
            return run

    def snapshot(self, run: int | None = None) -> Snapshot:
        """Replays up to that run, and returns the state of its sandbox after it, to fork from.

        The default is the run just replayed. Before the first and after the last, it is the state
        of the first sandbox. Like a loaded snapshot, it has no grants.
        """
        with self._lock:
            if run is not None:
                wanted = count("run", run, 63, lowest=0)
                while self._position < wanted and next(self, None):
                    pass
                if self._position < wanted:
                    raise InvalidError(f"the journal has {self._position} runs, and no run {run}")
                if self._position > wanted or self._ended:
                    raise InvalidError(f"the replay is past run {run}; open the journal again")
            return Snapshot(self._open().snapshot())

    def close(self) -> None:
        """Frees the sandboxes of the replay. Its results and snapshots stay valid."""
        self._replay = None

    def __enter__(self) -> Replay:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def replay(
    path: StrPath,
    *,
    embedded_guests: bool = False,
    limits: Limits | None = None,
    runtime: Runtime | None = None,
) -> list[Result]:
    """The results of all the runs in a journal, or Diverged. Replay goes one run at a time."""
    with Replay(path, embedded_guests=embedded_guests, limits=limits, runtime=runtime) as runs:
        return [run.result for run in runs]


def make_portable(
    path: StrPath,
    to: StrPath,
    *,
    embedded_guests: bool = False,
    runtime: Runtime | None = None,
) -> None:
    """Writes a copy of a journal that embeds its guests, for a machine that lacks them.

    `to` is treated as `record=` is: a journal that is there is kept under another name.
    """
    core_of(runtime).make_portable(path, to, embedded_guests)
