"""What runs in Ray's worker processes."""

from __future__ import annotations

import contextvars
import functools
import pickle

import ray

from .._result import Result
from .._sandbox import Snapshot, _unpickle
from ._job import Job, State

_task_key: contextvars.ContextVar[str | None] = contextvars.ContextVar("task_key", default=None)


def task_key() -> str | None:
    """In a tool: a name for the piece of code that called it, which a retry keeps.

    It is None outside ortet.ray.map() and ortet.ray.beam_search().
    """
    return _task_key.get()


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
    codes: list[tuple[str, str | bytes]],
    keeps_states: bool,
) -> object:
    """Runs each piece of code, given with its key, in a fork of its own.

    The results are one object. Each state that is kept is another, which stays where it is unless
    the driver asks for it. `jobs` is a list of one, which Ray does not fetch for every task.
    """
    job, parent = job_of(jobs[0]), _granted(state, jobs[0])
    results: list[Result] = []
    states: list[bytes | None] = []
    for key, code in codes:
        token = _task_key.set(key)
        try:
            with parent.fork(fresh=job.has_budgets) as box:
                results.append(box.run(code, language, **job.run_options))
                if keeps_states:
                    after = box.snapshot() if results[-1].ok else None
                    states.append(after.to_bytes(base=base_of(state.base)) if after else None)
        finally:
            _task_key.reset(token)
    return (results, *states) if keeps_states else results
