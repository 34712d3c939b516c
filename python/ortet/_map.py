"""Snapshot.map. It runs on Python's threads, as ortet_snapshot_map could not yield to Ctrl-C."""

from __future__ import annotations

import os
import threading

from ._errors import InvalidTypeError
from ._options import NAMES, Access
from ._record import count
from ._sandbox import SLICE, Sandbox

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    from ._result import Result
    from ._sandbox import Snapshot

_PLAIN_OPTIONS = frozenset(("files", "env", "limits", "seed", "fresh"))


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def map_forks(
    snapshot: Snapshot,
    codes: Iterable[str | bytes],
    language: str,
    threads: int | None,
    options: dict[str, Any],
) -> list[Result]:
    if isinstance(codes, str | bytes) or not hasattr(codes, "__iter__"):
        raise InvalidTypeError(f"codes must be a list of programs, not {type(codes).__name__}")
    programs = list(codes)
    if (journal := options.pop("record", None)) is not None:  # one for all the forks
        with snapshot.fork(record=journal) as root:
            return map_forks(root.snapshot(), programs, language, threads, options)
    plain = {name: options.pop(name) for name in _PLAIN_OPTIONS & options.keys()}
    rare = {name: options.pop(name) for name in NAMES & options.keys()}
    parent = (snapshot._snapshot.fork, snapshot._grants)
    access = Access(snapshot._grants, rare) if rare else None
    jobs = enumerate(programs)  # next() on it is atomic
    results: dict[int, Result] = {}
    failures: list[BaseException] = []
    running: set[Sandbox] = set()

    def fail(failure: BaseException) -> None:
        failures.append(failure)
        # Unlike an interrupt, a close also stops a run that is just about to begin.
        for box in running.copy():
            box.close()

    def work() -> None:
        try:
            for index, code in jobs:
                with object.__new__(Sandbox)._open(*parent, access, **plain) as box:
                    running.add(box)
                    if failures:
                        return
                    results[index] = box.run(code, language, **options)
                    running.remove(box)
        except BaseException as failure:
            fail(failure)

    wanted = min(count("threads", threads, 16) or _cores(), len(programs))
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
    return [results[index] for index in range(len(programs))]
