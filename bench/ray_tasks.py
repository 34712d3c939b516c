"""What ortet.ray adds to a task, on two nodes on loopback with one worker each. Prints Markdown.

Wall time is the median of the rounds, divided by the pieces of code in a round. CPU time is the
mean over the driver and all of Ray's processes.
"""

import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import ortet
import ortet.ray
import ray

ROUNDS = 5
TASKS = 400
LOAD = "records = [{'id': n, 'name': f'item {n}', 'price': n % 97} for n in range(10_000)]"
COUNT = "len(records)"
STEP = "records.pop(); len(records)"


def cpu_seconds(pid: int | str) -> float:
    """Of a process and all that descend from it."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        lists = [file.read_text() for file in Path(f"/proc/{pid}/task").glob("*/children")]
    except OSError:  # It has just ended.
        return 0
    own = sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
    return own + sum(cpu_seconds(child) for children in lists for child in children.split())


def timed(job: Callable[[], object], expected: object, pieces: int) -> tuple[float, float]:
    walls, cpu = [], 0.0
    for round_ in range(-1, ROUNDS):  # The first one starts the workers, and loads the base.
        if round_ == 0:
            cpu = cpu_seconds(os.getpid())
        start = time.perf_counter()
        if (answer := job()) != expected:
            raise SystemExit(f"a wrong answer: {str(answer)[:200]}")
        walls.append(time.perf_counter() - start)
    cpu = cpu_seconds(os.getpid()) - cpu
    return statistics.median(walls[1:]) / pieces, cpu / ROUNDS / pieces


def values(results: list[ortet.Result]) -> set[object]:
    return {result.value for result in results}


def nothing() -> int:
    return 10_000


def measure(base: ortet.Snapshot) -> dict[str, tuple[float, float]]:
    few, many, answer = [COUNT] * TASKS, [COUNT] * (10 * TASKS), {10_000}
    empty = ray.remote(nothing)

    def search() -> float:
        return ortet.ray.beam_search(base, lambda node: [STEP] * 8, width=4, depth=4)[0].score

    def call_each(box: ortet.ray.Sandbox) -> set[object]:
        return values([box.python(code) for code in few])

    def call_tools() -> set[object]:
        return values(ortet.ray.map(base, ["tools.nothing()"] * TASKS, tools=[nothing]))

    rows = {
        "an empty Ray task": timed(
            lambda: set(ray.get([empty.remote() for _ in few])), answer, TASKS
        ),
        "`Snapshot.map`, with no Ray": timed(lambda: values(base.map(many)), answer, len(many)),
        "`ortet.ray.map`, default batches": timed(
            lambda: values(ortet.ray.map(base, many)), answer, len(many)
        ),
        "`ortet.ray.map`, one to a task": timed(
            lambda: values(ortet.ray.map(base, few, batch=1)), answer, TASKS
        ),
        "the same, calling a tool": timed(call_tools, answer, TASKS),
        "a step of `ortet.ray.beam_search`": timed(search, 10_000 - 4, 8 + 3 * 4 * 8),
    }
    with ortet.ray.Sandbox(base) as box:
        rows["a run in an actor, there and back"] = timed(lambda: call_each(box), answer, TASKS)
    return rows


def main() -> None:
    with ortet.Sandbox() as box:
        box.python(LOAD).check()
        base = box.snapshot()
        box.python(STEP).check()
        sizes = len(base.to_bytes()), len(box.snapshot().to_bytes(base=base))
    with ortet.ray.loopback_cluster(nodes=2):
        rows = measure(base)
    _, empty = rows["an empty Ray task"]
    print(f"### On Ray {ray.__version__}, for each piece of code\n")
    print("| job | wall | CPU | CPU, in empty tasks |\n| --- | --- | --- | --- |")
    for title, (wall, cpu) in rows.items():
        print(f"| {title} | {wall * 1e6:,.0f} µs | {cpu * 1e6:,.0f} µs | {cpu / empty:.2f} |")
    print(
        f"\nThe base is {sizes[0] / 1e3:,.0f} KB, and a step's difference {sizes[1] / 1e3:.1f} KB."
    )


if __name__ == "__main__":
    main()
