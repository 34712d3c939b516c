"""A beam search whose nodes are snapshots. ortet.ray runs the same one on a cluster."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any

from ._display.progress import Progress
from ._errors import InvalidError, InvalidTypeError
from ._map import in_forks, programs_of, root_of, run_program
from ._record import Record, count
from ._result import Result
from ._sandbox import Sandbox, Snapshot


class Node(Record):
    """A state in a search: the `steps` of code that led to it, and the last one's `result`.

    The root has no steps, no result, and the score minus infinity.
    """

    snapshot: Snapshot
    steps: tuple[Any, ...]
    result: Result | None
    score: float


Propose = Callable[[Node], Iterable[str | bytes]]
Score = Callable[[Result], float | None]
Stop = Callable[[Node], bool]
Step = tuple[Snapshot, str | bytes]
# A step's result, and a function that gives the state after it. Few of those states are wanted.
Child = tuple[Result, Callable[[], Snapshot]]
Expand = Callable[[list[Step], Callable[[int], None]], list[Child]]


def _score_of(result: Result, score: Score | None) -> float | None:
    """None drops the step. A guest's value may be anything, but the host's function may not err."""
    if not result.ok:
        return None
    value = score(result) if score else result.value
    if score and value is not None and not isinstance(value, int | float):
        if not hasattr(value, "__float__"):
            raise InvalidTypeError(f"score must return a number or None, not {value!r}")
        value = float(value)
    if type(value).__name__ in ("Decimal", "Fraction"):
        try:
            value = float(value)  # type: ignore[arg-type]
        except OverflowError:
            return None
    return value if isinstance(value, int | float) and value == value else None


class Beam:
    """The search itself, whoever runs its steps."""

    def __init__(
        self, propose: Propose, score: Score | None, stop: Stop | None, width: int, depth: int
    ) -> None:
        if not callable(propose) or not all(
            each is None or callable(each) for each in (score, stop)
        ):
            raise InvalidTypeError("propose, score and stop must be functions")
        self._propose, self._score, self._stop = propose, score, stop
        self._width, self._depth = count("width", width, 32), count("depth", depth, 32)
        if not self._width or not self._depth:
            raise InvalidError("width and depth must be at least 1")

    def search(self, root: Snapshot, expand: Expand, progress: bool | None) -> list[Node]:
        beam = [Node(root, (), None, -math.inf)]
        with Progress(progress, self._depth, "levels") as bar:
            for _ in range(self._depth):
                if not (better := self._level(beam, expand, bar)):
                    break
                beam = better
                if self._stop and self._stop(beam[0]):
                    break
        return [node for node in beam if node.steps]

    def _level(self, beam: list[Node], expand: Expand, bar: Progress) -> list[Node]:
        """The next beam, or nothing if no step succeeded."""
        proposed = [(node, programs_of(self._propose(node), "a proposal")) for node in beam]
        tries = [(node, code) for node, codes in proposed for code in codes]
        steps = [(node.snapshot, code) for node, code in tries]
        children = expand(steps, lambda done: bar.advance(done / len(steps))) if steps else []
        scores = (_score_of(result, self._score) for result, _ in children)
        scored = [(score, index) for index, score in enumerate(scores) if score is not None]
        if not scored:
            return []
        # Sorts are stable, so ties go by the order of the proposals, however the runs were timed.
        scored.sort(key=lambda pair: pair[0], reverse=True)
        nodes = [node for node, codes in proposed if not codes]
        for score, index in scored[: self._width]:
            (parent, code), (result, state) = tries[index], children[index]
            nodes.append(Node(state(), (*parent.steps, code), result, score))
        return sorted(nodes, key=lambda node: node.score, reverse=True)[: self._width]


def check_snapshot(snapshot: object, name: str = "snapshot") -> None:
    if not isinstance(snapshot, Snapshot):
        raise InvalidTypeError(f"{name} must be a Snapshot, as box.snapshot() gives: {snapshot!r}")


def beam_search(
    snapshot: Snapshot,
    propose: Propose,
    score: Score | None = None,
    *,
    width: int = 4,
    depth: int = 4,
    stop: Stop | None = None,
    language: str = "python",
    threads: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> list[Node]:
    """Returns the last beam, best first. It is empty if no first step succeeded.

    At each of `depth` levels, `propose(node)` gives pieces of code for each node of the beam, each
    runs in a fork of that node, and the `width` best go on. A node with no proposals stays in the
    running. `score(result)` is a number, of which higher is better, or None to drop the step; by
    default it is the code's value. Failed runs are dropped. The search ends early once
    `stop(best)` is true or no step succeeds.

    The options are those of fork(), which make the root, and those of run(). All the steps share
    the snapshot's budgets; with `fresh=True`, each has full ones of its own.
    """
    check_snapshot(snapshot)
    beam = Beam(propose, score, stop, width, depth)
    root, fresh = root_of(snapshot, options)

    def expand(steps: list[Step], advance: Callable[[int], None]) -> list[Child]:
        def run(box: Sandbox, code: str | bytes) -> Child:
            result, after = run_program(box, code, language, options), box.snapshot()
            advance(1)
            return result, lambda: after

        parents, codes = zip(*steps, strict=True)
        return in_forks(parents, codes, run, fresh, threads)

    return beam.search(root, expand, progress)
