"""One measurement in a process of its own: measure.py JOB PRODUCT LANGUAGE. Prints JSON."""

import itertools
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from products import PRODUCTS, Product
from run import TURN

Figures = dict[str, float]

BATCH_SECONDS = 0.05
LEAD_SECONDS = 0.01
REFILL_SECONDS = 0.005
BATCHES = 11
RECORDS = 10_000
CACHE_PLACES = ("HOME", "TMPDIR", "XDG_CACHE_HOME", "ORTET_CACHE_DIR")

CODE = {
    "python": {
        "load": "rows = [{'id': i, 'name': 'user' + str(i)} for i in range(%d)]",
        "count": "len(rows)",
        "varied": "len([str(n) for n in range(%d)])",
        "fib": "def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)",
        "append": "rows.append({'id': -1}) or len(rows)",
    },
    "js": {
        "load": "var rows = Array.from({length: %d}, (_, i) => ({id: i, name: 'user' + i})); 0",
        "count": "rows.length",
        "varied": "Array.from({length: %d}, (_, n) => String(n)).length",
        "fib": "function fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2) }",
        "append": "rows.push({id: -1})",
    },
}


def wait_for_turn() -> None:
    """run.py lets the rivals in a job go batch by batch, so the machine's moods touch all alike."""
    if TURN in os.environ:
        print(TURN, flush=True)
        sys.stdin.readline()


def cpu_of_children() -> float:
    """Some peers work in other processes."""
    ended = resource.getrusage(resource.RUSAGE_CHILDREN)
    total = ended.ru_utime + ended.ru_stime
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            if int(stat.read_text().rpartition(")")[2].split()[1]) == os.getpid():
                tasks = stat.parent.glob("task/*/schedstat")
                total += sum(int(task.read_text().split()[0]) for task in tasks) / 1e9
        except OSError:  # It ended meanwhile.
            continue
    return total


def repeat(operation: Callable[[], object], seconds: float) -> tuple[float, int]:
    """The wall time taken, and the number of calls."""
    calls, start = 0, time.perf_counter()
    while (wall := time.perf_counter() - start) < seconds:
        operation()
        calls += 1
    return wall, calls


def summary(walls: list[float], cpu: float) -> Figures:
    rounds = {f"round {number}": wall for number, wall in enumerate(walls)}
    return {"wall": statistics.median(walls), "cpu": cpu, **rounds}


def timed(operation: Callable[[], object]) -> Figures:
    """Seconds for each call. A batch is long enough to include the work that a product amortises
    or does on other threads. Wall is the median batch, CPU the mean."""
    for _ in range(3):
        wall, calls = repeat(operation, LEAD_SECONDS)
    is_short = calls > 1
    walls, cpu, total_calls = [], 0.0, 0
    for _ in range(BATCHES):
        wait_for_turn()
        cpu -= cpu_of_children() + time.process_time()
        if is_short:  # Uses up what a pool made ready during the wait.
            total_calls += repeat(operation, LEAD_SECONDS)[1]
        wall, calls = repeat(operation, BATCH_SECONDS)
        time.sleep(REFILL_SECONDS)
        cpu += time.process_time() + cpu_of_children()
        walls.append(wall / calls)
        total_calls += calls
    return summary(walls, cpu / total_calls)


def expect(answer: object, wanted: object) -> None:
    if answer != wanted:
        sys.exit(f"wrong answer: {answer!r} in place of {wanted!r}")


def with_records(product: Product, records: int = RECORDS) -> Any:
    session = product.new()
    product.run(session, CODE[product.language]["load"] % records)
    snapshot = product.snapshot(session)
    product.close(session)
    return snapshot


def fork_cycle(product: Product, snapshot: Any, records: int = RECORDS) -> Callable[[], None]:
    count = CODE[product.language]["count"]

    def cycle() -> None:
        session = product.fork(snapshot)
        expect(product.value(session, count), records)
        product.close(session)

    return cycle


# ---- Jobs that peers do too.


def new(product: Product) -> Figures:
    def cycle() -> None:
        session = product.new()
        expect(product.value(session, "1+1"), 2)
        product.close(session)

    return timed(cycle)


def varied(product: Product) -> Figures:
    """These runs write pages that the pool has not made ready."""
    sizes = itertools.cycle(range(100, 3000, 170))

    def cycle() -> None:
        session, size = product.new(), next(sizes)
        expect(product.value(session, CODE[product.language]["varied"] % size), size)
        product.close(session)

    return timed(cycle)


def fork(product: Product) -> Figures:
    return timed(fork_cycle(product, with_records(product)))


def live(product: Product) -> Figures:
    session = product.new()
    return timed(lambda: expect(product.value(session, "1+1"), 2))


def fib(product: Product) -> Figures:
    session = product.new()
    product.run(session, CODE[product.language]["fib"])
    return timed(lambda: expect(product.value(session, "fib(27)"), 196418))


def launch(product: Product, has_run_before: bool = True) -> Figures:
    """Wall is up to the answer; CPU is the whole process, its exit included."""
    command = [sys.executable, "-c", product.launch.format(language=product.language)]
    walls, cpus = [], []
    for _ in range(BATCHES + 1):
        wait_for_turn()
        with tempfile.TemporaryDirectory() as empty:
            env = os.environ | ({} if has_run_before else dict.fromkeys(CACHE_PLACES, empty))
            start = time.perf_counter()
            with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as process:
                expect(process.stdout and process.stdout.readline(), "2\n")
                walls.append(time.perf_counter() - start)
        ended = resource.getrusage(resource.RUSAGE_CHILDREN)
        cpus.append(ended.ru_utime + ended.ru_stime)
    cpus = [after - before for before, after in zip(cpus, cpus[1:], strict=False)]
    return summary(walls[1:], statistics.median(cpus))


def first(product: Product) -> Figures:
    return launch(product, has_run_before=False)


# ---- How Ortet's forks scale.


def heap(product: Product) -> Figures:
    return timed(fork_cycle(product, with_records(product, 10 * RECORDS), 10 * RECORDS))


def depth(product: Product) -> Figures:
    chain = [with_records(product)]
    for level in range(1, 1001):
        with product.fork(chain[-1]) as box:
            expect(product.value(box, CODE[product.language]["append"]), RECORDS + level)
            chain.append(box.snapshot())
    return timed(fork_cycle(product, chain[-1], RECORDS + 1000))


def threads(product: Product) -> Figures:
    """Forks a second, with one thread and with two in turn."""
    cycle = fork_cycle(product, with_records(product))

    def rate(count: int) -> float:
        done: list[int] = []
        start = time.perf_counter()

        def work() -> None:
            cycles = 0
            while time.perf_counter() - start < 4 * BATCH_SECONDS:
                cycle()
                cycles += 1
            done.append(cycles)

        workers = [threading.Thread(target=work) for _ in range(count)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
        expect(len(done), count)
        return sum(done) / (time.perf_counter() - start)

    one, two = zip(*((rate(1), rate(2)) for _ in range(5)), strict=True)
    return {"one": statistics.median(one), "two": statistics.median(two)}


def memory(product: Product) -> Figures:
    """Bytes of the whole process, with 10,000 forks alive that have each run code."""
    snapshot, alive = with_records(product), []
    for _ in range(10_000):
        alive.append(product.fork(snapshot))
        expect(product.value(alive[-1], CODE[product.language]["count"]), RECORDS)

    def field(file: str, name: str) -> float:
        return int(Path("/proc/self", file).read_text().partition(f"\n{name}:")[2].split()[0]) << 10

    return {"pss": field("smaps_rollup", "Pss"), "tables": field("status", "VmPTE")}


JOBS: dict[str, Callable[[Product], Figures]] = {
    job.__name__: job
    for job in (new, varied, fork, live, fib, launch, first, heap, depth, threads, memory)
}

if __name__ == "__main__":
    job, name, language = sys.argv[1:]
    print(json.dumps(JOBS[job](PRODUCTS[name](language))))
