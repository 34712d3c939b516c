"""`ortet-serve` through E2B's Python SDK, on loopback. Prints a table; `make bench` runs it.

The baselines are three requests of the same SDK for which the server has nothing to do. It has one
client for the API, through which a sandbox is created and killed, and a lighter one for a sandbox.
"""

import argparse
import functools
import statistics
import time
from collections.abc import Callable

from e2b_code_interpreter import Sandbox  # type: ignore[import-untyped]
from measure import expect
from run import duration, table
from serving import KEY, Server, started

Job = Callable[[], object]
ROUNDS, ROUND_SECONDS = 9, 0.25
DATA = bytes(range(256)) * 40_000


def jobs_of(address: dict[str, str]) -> dict[str, Job]:
    create = functools.partial(Sandbox.create, **address)
    box = create()

    def empty_to_api() -> None:
        for _ in range(3):
            expect(Sandbox.kill("none", **address), False)

    def empty_to_sandbox() -> None:
        for _ in range(3):
            expect(box.is_running(), True)

    def with_code() -> None:
        with create() as new:
            expect(new.run_code("1 + 1").text, "2")

    def with_command() -> None:
        with create() as new:
            expect(new.commands.run("echo hi").stdout, "hi\n")

    def round_trip() -> None:
        box.files.write("data", DATA)
        expect(len(box.files.read("data", format="bytes")), len(DATA))

    paused = create()
    return {
        "three empty requests to the API": empty_to_api,
        "three empty requests to a sandbox": empty_to_sandbox,
        "create, `run_code`, kill": with_code,
        "create, `commands.run`, kill": with_command,
        "`run_code` in a live sandbox": lambda: expect(box.run_code("1 + 1").text, "2"),
        "pause and resume": lambda: expect(paused.pause() and bool(paused.connect()), True),
        "write and read 10 MB": round_trip,
    }


def one_round(job: Job, server: Server) -> tuple[float, float, float]:
    """The median wall time, and the mean CPU time of the client and of the server."""
    waits: list[float] = []
    client, theirs = time.process_time(), server.cpu()
    while sum(waits) < ROUND_SECONDS:
        began = time.perf_counter()
        job()
        waits.append(time.perf_counter() - began)
    client, theirs = time.process_time() - client, server.cpu() - theirs
    return statistics.median(waits), client / len(waits), theirs / len(waits)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    rounds = parser.parse_args().rounds
    with started("-m", "ortet.serve", "--port=0", f"--api-key={KEY}") as server:
        url = f"http://127.0.0.1:{server.port}"
        jobs = jobs_of({"api_url": url, "sandbox_url": url, "api_key": KEY})
        for job in [*jobs.values()] * 4:
            job()
        figures = [[one_round(job, server) for job in jobs.values()] for _ in range(rounds)]
    rows = []
    for at, title in enumerate(jobs):
        medians = map(statistics.median, zip(*(each[at] for each in figures), strict=True))
        ratios = (statistics.median(each[at][0] / each[to][0] for each in figures) for to in (0, 1))
        rows.append([title, *map(duration, medians), " / ".join(f"{r:.1f}x" for r in ratios)])
    head = ["job", "wall", "the SDK's CPU", "the server's CPU", "wall, to the first two"]
    print("### Through E2B's SDK\n\n" + table(head, rows))


if __name__ == "__main__":
    main()
