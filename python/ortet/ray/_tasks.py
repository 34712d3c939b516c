"""map and beam_search as Ray tasks."""

from __future__ import annotations

import functools
import itertools
import math
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import ray

from .._display.progress import Progress
from .._map import programs_of
from .._record import count
from .._result import Result
from .._runtime import Runtime
from .._sandbox import Snapshot
from .._search import Beam, Child, Node, Propose, Score, Step, Stop
from ._job import Job, State, charge, own_errors, send, send_with_budgets
from ._worker import abandon, run_batch

if TYPE_CHECKING:
    from .._types import Program

_RETRIES = 3
_LARGEST_BATCH = 64
_LEAST_WINDOW = 256  # tasks under way; those that wait tell an autoscaler what is wanted

_remote_batch: Any = ray.remote(run_batch)


class _Tasks:
    """Runs pieces of code for one job."""

    def __init__(
        self,
        job: Job,
        root: Snapshot,
        base: Snapshot,
        language: str,
        batch: int | None,
        retries: int | None,
        ray_options: Mapping[str, Any] | None,
    ) -> None:
        # Code that reaches the host may take long, and a retry repeats its whole batch.
        self._batch = count("batch", batch, 32) or int(bool(job.access))
        if retries is None:
            retries = 0 if job.has_effects else _RETRIES
        self._options = {"max_retries": count("retries", retries, 31, 0), **(ray_options or {})}
        self._root, self._base, self._shares_budgets = root, base, job.shares_budgets
        self._language = language
        self._job = job.send()
        self._cpus = max(int(ray.cluster_resources().get("CPU", 1)), 1)
        self._call = uuid.uuid4().hex
        self._numbers = itertools.count()

    def _states_of(self, snapshot: Snapshot) -> Iterator[State]:
        """For each task that starts from the snapshot, made when it is due."""
        while self._shares_budgets:
            yield send_with_budgets(self._root, snapshot, self._base)
        yield from itertools.repeat(send(snapshot, self._base))

    def _submit(
        self, groups: Sequence[tuple[Snapshot, Sequence[Program]]], keeps_states: bool
    ) -> Iterator[list[Any]]:
        total = sum(len(codes) for _, codes in groups)
        size = self._batch or min(math.ceil(total / (4 * self._cpus)), _LARGEST_BATCH) or 1
        with_returns = functools.cache(
            lambda number: _remote_batch.options(**self._options, num_returns=number)
        )
        for snapshot, codes in groups:
            states = self._states_of(snapshot)
            for start in range(0, len(codes), size):
                keyed = [(next(self._numbers), code) for code in codes[start : start + size]]
                task = with_returns(1 + keeps_states * len(keyed))
                returned = task.remote(
                    next(states), [self._job], self._language, self._call, keyed, keeps_states
                )
                yield returned if keeps_states else [returned]

    def run(
        self,
        groups: Sequence[tuple[Snapshot, Sequence[Program]]],
        keeps_states: bool,
        advance: Callable[[int], None],
    ) -> tuple[list[Result], list[ray.ObjectRef[bytes]]]:
        """The results and the states kept, in order. A failure, or Ctrl-C, drops the rest."""
        waiting = self._submit(groups, keeps_states)
        # Each task must know what those before it have spent.
        window = 1 if self._shares_budgets else max(8 * self._cpus, _LEAST_WINDOW)
        running: dict[Any, int] = {}
        batches: list[list[Result]] = []
        states = []
        try:
            with own_errors():
                while True:
                    for results, *kept in itertools.islice(waiting, window - len(running)):
                        running[results] = len(batches)
                        batches.append([])
                        states += kept
                    if not running:
                        return [result for batch in batches for result in batch], states
                    ray.wait([*running])
                    ready, _ = ray.wait([*running], num_returns=len(running), timeout=0)
                    for task, batch in zip(ready, ray.get(ready), strict=True):
                        batches[running.pop(task)] = batch
                        if self._shares_budgets:
                            charge(self._root, (call for result in batch for call in result.calls))
                        advance(len(batch))
        finally:
            if running:
                abandon(self._call)


def map(
    snapshot: Snapshot,
    codes: Iterable[Program],
    language: str = "python",
    *,
    base: Snapshot | None = None,
    batch: int | None = None,
    retries: int | None = None,
    ray_options: Mapping[str, Any] | None = None,
    progress: bool | None = None,
    **options: Any,
) -> list[Result]:
    """Snapshot.map() on the cluster.

    The snapshot reaches each node once, with its tools and policies. Give `mounts`, `packages` and
    `store` again; their paths are the workers'. Code that shares a budget runs one task at a time;
    with `fresh=True`, each piece has full budgets of its own.

    Keywords:
        base: an earlier snapshot, which the nodes may have; only the difference from it is sent.
        batch: pieces of code in a task. By default 1 if code can reach the host, else up to 64.
        retries: how often a task whose worker died is run again, effects and all. By default 3,
            or never if code has tools, HTTP, or a mount or store that it can write to.
        ray_options: for each task, as for Ray's options(): num_cpus, resources and the like.
        progress: whether to show a bar; by default after a second, in a terminal or notebook.
    """
    programs = programs_of(codes, "codes")
    job, start, root = Job.of(snapshot, options)
    tasks = _Tasks(job, root, base or snapshot, language, batch, retries, ray_options)
    with Progress(progress, len(programs), "runs") as bar:
        return tasks.run([(start, programs)], False, bar.advance)[0]


def beam_search(
    snapshot: Snapshot,
    propose: Propose,
    score: Score | None = None,
    *,
    width: int = 4,
    depth: int = 4,
    stop: Stop | None = None,
    language: str = "python",
    base: Snapshot | None = None,
    batch: int | None = None,
    retries: int | None = None,
    ray_options: Mapping[str, Any] | None = None,
    progress: bool | None = None,
    runtime: Runtime | None = None,
    **options: Any,
) -> list[Node]:
    """ortet.beam_search() on the cluster, with the keywords of map().

    `propose`, `score` and `stop` run here. The states in the beam come here too, as differences, so
    a lost node costs no earlier level. `runtime` is the snapshot's, if that is not the default.
    """
    beam = Beam(propose, score, stop, width, depth)
    job, _, root = Job.of(snapshot, options)
    origin = base or snapshot
    tasks = _Tasks(job, root, origin, language, batch, retries, ray_options)

    def fetch(difference: ray.ObjectRef[bytes]) -> Snapshot:
        with own_errors():
            return job.receive(ray.get(difference), origin, runtime, root)

    def expand(steps: list[Step], advance: Callable[[int], None]) -> list[Child]:
        groups = [
            (parent, [code for _, code in group])
            for parent, group in itertools.groupby(steps, lambda step: step[0])
        ]
        results, states = tasks.run(groups, True, advance)
        return [
            (result, functools.partial(fetch, state))
            for result, state in zip(results, states, strict=True)
        ]

    return beam.search(root, expand, progress)
