"""Snapshots as bytes beside the peers, and the cost of recording: stored.py JOB PRODUCT LANGUAGE.

Prints JSON, as measure.py does.
"""

import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from measure import BATCH_SECONDS, BATCHES, CODE, RECORDS, Figures, expect, timed
from products import PRODUCTS, Eryx, Ortet, Product

Workload = Callable[[Ortet, Path | None], Callable[[], None]]

CALLS = {
    "python": "sum(tools.double(n=n) for n in range(100))",
    "js": "var t = 0; for (let n = 0; n < 100; n++) t += await tools.double({n}); t",
}


def to_bytes(product: Product, session: Any) -> Any:
    if isinstance(product, Eryx):
        return session.snapshot_state()
    saved = product.snapshot(session)
    return saved.to_bytes() if isinstance(product, Ortet) else saved


def from_bytes(product: Product, data: bytes) -> Any:
    if isinstance(product, Eryx):
        session = product.new()
        session.restore_state(data)
        return session
    if isinstance(product, Ortet):
        return product.fork(product.ortet.Snapshot.from_bytes(data))
    return product.fork(data)


def round_trip(product: Product, records: int = RECORDS) -> Figures:
    """The session runs before each save, so that no product can give its last bytes again."""
    code, session = CODE[product.language], product.new()
    product.run(session, code["load"] % records)

    def cycle() -> None:
        expect(product.value(session, code["count"]), records)
        copy = from_bytes(product, to_bytes(product, session))
        expect(product.value(copy, code["count"]), records)
        product.close(copy)

    return {**timed(cycle), "bytes": len(to_bytes(product, session))}


def small_round_trip(product: Product) -> Figures:
    return round_trip(product, 10)


# ---- Workloads, each with or without a journal.


def new(product: Ortet, journal: Path | None) -> Callable[[], None]:
    def cycle() -> None:
        with product.ortet.Sandbox(record=journal) as box:
            expect(product.value(box, "1+1"), 2)

    return cycle


def fork(product: Ortet, journal: Path | None) -> Callable[[], None]:
    code, box = CODE[product.language], product.ortet.Sandbox(record=journal)
    product.run(box, code["load"] % RECORDS)
    snapshot = box.snapshot()

    def cycle() -> None:
        with snapshot.fork() as branch:
            expect(product.value(branch, code["count"]), RECORDS)

    return cycle


def live(product: Ortet, journal: Path | None) -> Callable[[], None]:
    box = product.ortet.Sandbox(record=journal)
    return lambda: expect(product.value(box, "1+1"), 2)


def fib(product: Ortet, journal: Path | None) -> Callable[[], None]:
    box = product.ortet.Sandbox(record=journal)
    product.run(box, CODE[product.language]["fib"])
    return lambda: expect(product.value(box, "fib(27)"), 196418)


def calls(product: Ortet, journal: Path | None) -> Callable[[], None]:
    def double(n: int) -> int:
        return 2 * n

    box = product.ortet.Sandbox(tools=[double], record=journal)
    return lambda: expect(product.value(box, CALLS[product.language]), 9900)


def batch(operation: Callable[[], None]) -> tuple[float, float]:
    """Wall and CPU seconds for each call."""
    count, start, cpu = 0, time.perf_counter(), time.process_time()
    while (wall := time.perf_counter() - start) < BATCH_SECONDS:
        operation()
        count += 1
    return wall / count, (time.process_time() - cpu) / count


def recording(product: Ortet, workload: Workload) -> Figures:
    """Batches with and without a journal take turns, and each figure is a median over the pairs."""
    with tempfile.TemporaryDirectory() as folder:
        plain, recorded = workload(product, None), workload(product, Path(folder, "journal"))
        pairs = [(batch(plain), batch(recorded)) for _ in range(2 * BATCHES)][3:]
    figures = {}
    for index, clock in enumerate(["wall", "cpu"]):
        figures[clock] = statistics.median(without[index] for without, _ in pairs)
        figures[f"{clock}_ratio"] = statistics.median(b[index] / a[index] for a, b in pairs)
    return figures


TRIPS: dict[str, Callable[[Product], Figures]] = {"trip": round_trip, "small": small_round_trip}
WORKLOADS: dict[str, Workload] = {job.__name__: job for job in (new, fork, live, fib, calls)}

if __name__ == "__main__":
    job, name, language = sys.argv[1:]
    if job in TRIPS:
        print(json.dumps(TRIPS[job](PRODUCTS[name](language))))
    else:
        print(json.dumps(recording(Ortet(language), WORKLOADS[job])))
