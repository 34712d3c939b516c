"""What runs in Ray's worker processes."""

from __future__ import annotations

import contextvars
import functools
import pickle
import time
from typing import TYPE_CHECKING

import ray
from ray.experimental import internal_kv

from .._map import run_program
from .._result import Result
from .._sandbox import Snapshot, _unpickle
from ._job import Job, State

if TYPE_CHECKING:
    from .._types import Program

_WATCH_SECONDS = 0.1

_task_key: contextvars.ContextVar[str | None] = contextvars.ContextVar("task_key", default=None)


def task_key() -> str | None:
    """In a tool: a name for the piece of code that called it, which a retry keeps.

    It is None outside ortet.ray.map() and ortet.ray.beam_search().
    """
    return _task_key.get()


def abandon(call: str) -> None:
    """Tells the workers to skip what is left of a call.

    ray.cancel() is no way to do that: in Ray 2.61 it aborts the driver if the task is just ending.
    """
    internal_kv._internal_kv_put(f"ortet-abandoned-{call}", b"1")


class _Watch:
    """Looking costs as much as a short run, so it is done only now and then."""

    def __init__(self, call: str) -> None:
        self._key = f"ortet-abandoned-{call}"
        self._due = time.monotonic() + _WATCH_SECONDS
        self._is_abandoned = False

    def is_abandoned(self) -> bool:
        if not self._is_abandoned and time.monotonic() >= self._due:
            self._is_abandoned = internal_kv._internal_kv_exists(self._key)
            self._due = time.monotonic() + _WATCH_SECONDS
        return self._is_abandoned


_watch_of = functools.lru_cache(64)(_Watch)

# The caches hold references, and with them the stored objects, so they are small.


@functools.lru_cache(4)
def base_of(stored: ray.ObjectRef[bytes]) -> Snapshot:
    return _unpickle(ray.get(stored))


@functools.lru_cache(4)
def job_of(stored: ray.ObjectRef[bytes]) -> Job:
    job: Job = pickle.loads(ray.get(stored))
    return job


def snapshot_of(state: State) -> Snapshot:
    base = base_of(state.base)
    return _unpickle(ray.get(state.difference), base) if state.difference else base


@functools.lru_cache(8)
def _granted(state: State, job: ray.ObjectRef[bytes]) -> Snapshot:
    return job_of(job).granted(snapshot_of(state))


def run_batch(
    state: State,
    jobs: list[ray.ObjectRef[bytes]],
    language: str,
    call: str,
    codes: list[tuple[int, Program]],
    keeps_states: bool,
) -> object:
    """Runs each piece of code, given with its number in the call, in a fork of its own.

    The results are one object. Each state that is kept is another, which stays where it is unless
    the driver asks for it. `jobs` is a list of one, which Ray does not fetch for every task.
    """
    job, parent = job_of(jobs[0]), _granted(state, jobs[0])
    results: list[Result] = []
    states: list[bytes | None] = []
    for number, code in codes:
        if _watch_of(call).is_abandoned():
            return [None] * (1 + len(codes)) if keeps_states else None
        token = _task_key.set(f"{call}-{number}")
        try:
            with parent.fork(fresh=job.is_fresh) as box:
                results.append(run_program(box, code, language, job.run_options))
                if keeps_states:
                    after = box.snapshot() if results[-1].ok else None
                    states.append(after.to_bytes(base=base_of(state.base)) if after else None)
        finally:
            _task_key.reset(token)
    return (results, *states) if keeps_states else results
