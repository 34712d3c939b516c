"""`ortet-serve`'s /run_code on loopback. Prints tables; `make bench` runs it.

The baseline is the same HTTP server, starting this Python in a subprocess for each request.
"""

import argparse
import asyncio
import collections
import contextlib
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import uvloop
from ortet.serve._http import Http, listen, url_of
from run import duration, table
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

KEY = "bench"
CLIENTS, MANY_CLIENTS = 16, 512
ROUNDS, ROUND_SECONDS = 5, 1.0

Verdict = tuple[str, str, int | None, str]  # both statuses, the return code and the output


class Case(NamedTuple):
    code: str
    stdin: str
    verdict: Verdict
    seconds: float = 10

    def request(self) -> bytes:
        fields = {"code": self.code, "stdin": self.stdin, "run_timeout": self.seconds}
        body = json.dumps({"language": "python", "memory_limit_MB": 1024, **fields})
        head = f"POST /run_code HTTP/1.1\r\nHost: bench\r\nX-API-Key: {KEY}\r\n"
        return f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode()


def passes(output: object) -> Verdict:
    return "Success", "Finished", 0, f"{output}\n"


SUM = Case("a, b = map(int, input().split())\nprint(a + b)", "20 22\n", passes(42))
# verl wraps a function in such imports, and passes its arguments as JSON.
MODULES = """string re datetime collections heapq bisect copy math random statistics itertools
    functools operator io sys json builtins typing""".split()
WRAPPED = Case(
    "".join(f"from {module} import *\n" for module in MODULES)
    + "def most_common(words: List[str]) -> str:\n    return Counter(words).most_common(1)[0][0]\n"
    + "print(dumps(most_common(loads(stdin.read()))))",
    json.dumps([f"w{n * n % 7}" for n in range(200)]),
    passes('"w1"'),
)
SORT = Case(
    "print(sorted(map(int, input().split()))[5000])",
    " ".join(str(n * 7919 % 10007) for n in range(10007)),
    passes(5000),
)
JOBS = {
    "add two numbers": SUM,
    "a function in verl's imports": WRAPPED,
    "sort 10,000 numbers": SORT,
}

FAILS = Case("print('before')\n1 / 0", "", ("Failed", "Finished", 1, "before\n"))
LATE: Verdict = "Failed", "TimeLimitExceeded", None, ""
# Each of the last two needs a part of its limit, and would pass it if waiting were counted.
MIX = [
    *[SUM, WRAPPED, FAILS] * 60,
    *[SORT] * 16,
    Case("while True: pass", "", LATE, 0.05),
    Case("import time; time.sleep(9)", "", LATE, 0.05),
    Case("print(sum(i * i for i in range(100_000)))", "", passes(333328333350000), 0.1),
    Case("import time; time.sleep(0.05); print(1)", "", passes(1), 0.1),
]


async def in_a_subprocess(request: Request) -> JSONResponse:
    job = await request.json()
    pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with tempfile.NamedTemporaryFile("w", suffix=".py") as file:
        file.write(job["code"])
        file.flush()
        # Without site, which would cost it more.
        process = await asyncio.create_subprocess_exec(sys.executable, "-S", file.name, **pipes)
        stdout, _ = await process.communicate(job["stdin"].encode())
    run = {"status": "Finished", "return_code": process.returncode, "stdout": stdout.decode()}
    return JSONResponse(
        {"status": "Failed" if process.returncode else "Success", "run_result": run}
    )


async def baseline() -> None:
    app = Starlette(routes=[Route("/run_code", in_a_subprocess, methods=["POST"])])
    with listen("127.0.0.1", 0) as listener:
        http = Http(app, asyncio.Event(), 1)
        print(f"Listening on {url_of(listener)}", flush=True)
        await http.serve(listener)


class Server(NamedTuple):
    pid: int
    port: int

    def _processes(self) -> list[Path]:
        children = Path(f"/proc/{self.pid}").glob("task/*/children")
        pids = [self.pid, *(pid for each in children for pid in each.read_text().split())]
        return [Path(f"/proc/{pid}") for pid in pids]

    def cpu(self) -> float:
        """Of its processes, and of those that it has waited for."""
        stats = ((each / "stat").read_text().rpartition(")")[2] for each in self._processes())
        return sum(sum(map(int, stat.split()[11:15])) for stat in stats) / os.sysconf("SC_CLK_TCK")

    def memory(self) -> int:
        rollups = ((each / "smaps_rollup").read_text() for each in self._processes())
        return sum(int(text.partition("\nPss:")[2].split()[0]) << 10 for text in rollups)


@contextlib.contextmanager
def started(*words: str) -> Iterator[Server]:
    with subprocess.Popen(
        [sys.executable, *words], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as process:
        try:
            assert process.stdout
            yield Server(process.pid, int(process.stdout.readline().rpartition(":")[2]))
        finally:
            process.terminate()


class Load:
    """Clients that each keep a connection, and send a request when the last is answered."""

    def __init__(self, server: Server, cases: list[Case]) -> None:
        self.outcomes: collections.Counter[str] = collections.Counter()
        self.waits: list[float] = []
        self._port = server.port
        self._cases = itertools.cycle([(case.request(), case.verdict) for case in cases])

    async def _ask(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> str:
        request, verdict = next(self._cases)
        writer.write(request)
        head = await reader.readuntil(b"\r\n\r\n")
        body = await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
        answer = json.loads(body)
        if not (run := answer.get("run_result")):
            return "lost"
        found = answer["status"], run["status"], run["return_code"], run["stdout"]
        return "right" if found == verdict else "changed"

    async def _client(self, until: float) -> None:
        try:
            reader, writer = await asyncio.open_connection("127.0.0.1", self._port)
            with contextlib.closing(writer):
                while (began := time.perf_counter()) < until:
                    self.outcomes[await self._ask(reader, writer)] += 1
                    self.waits.append(time.perf_counter() - began)
        except (OSError, EOFError):
            self.outcomes["lost"] += 1

    async def apply(self, clients: int, seconds: float) -> None:
        until = time.perf_counter() + seconds
        await asyncio.gather(*(self._client(until) for _ in range(clients)))


async def one_round(
    server: Server, case: Case, seconds: float = ROUND_SECONDS
) -> tuple[float, float]:
    """Requests a second, and the server's CPU time for each."""
    load, cpu, began = Load(server, [case]), server.cpu(), time.perf_counter()
    await load.apply(CLIENTS, seconds)
    wall, done = time.perf_counter() - began, load.outcomes["right"]
    if done != load.outcomes.total():
        sys.exit(f"wrong answers: {load.outcomes}")
    return done / wall, (server.cpu() - cpu) / done


async def race(ours: Server, theirs: Server, rounds: int) -> str:
    rows = []
    for title, case in JOBS.items():
        for server in ours, theirs:
            await one_round(server, case, ROUND_SECONDS / 4)
        pairs = [
            (*await one_round(ours, case), *await one_round(theirs, case)) for _ in range(rounds)
        ]
        rate, cpu, their_rate, their_cpu = map(statistics.median, zip(*pairs, strict=True))
        figures = [f"{r:,.0f} / {duration(c)}" for r, c in ((rate, cpu), (their_rate, their_cpu))]
        rows.append([title, *figures, f"{rate / their_rate:.1f}x / {their_cpu / cpu:.1f}x"])
    head = ["job", "Ortet, requests a second / CPU each", "a subprocess", "times faster"]
    return f"### /run_code, with {CLIENTS} clients\n\n" + table(head, rows)


async def crowd(server: Server, seconds: float) -> str:
    load = Load(server, MIX)
    work = asyncio.ensure_future(load.apply(MANY_CLIENTS, seconds))
    memory = []
    for _ in range(6):
        await asyncio.wait([work], timeout=seconds / 6 * 0.99)
        memory.append(f"{server.memory() / 1e6:.0f}")
    await work
    waits = statistics.quantiles(load.waits, n=100)
    rows = [
        ["requests", f"{load.outcomes.total():,}"],
        ["lost", str(load.outcomes["lost"])],
        ["with another verdict", str(load.outcomes["changed"])],
        ["wait, median and 99th percentile", f"{duration(waits[49])}, {duration(waits[98])}"],
        ["memory (PSS) after each sixth of the time", f"{', '.join(memory)} MB"],
    ]
    return f"### /run_code, with {MANY_CLIENTS} clients for {seconds:g} s\n\n" + table(
        ["", ""], rows
    )


async def measure(rounds: int, seconds: float) -> None:
    with started("-m", "ortet.serve", "--port=0", f"--api-key={KEY}") as ours:
        if rounds:
            with started(__file__, "--baseline") as theirs:
                print(await race(ours, theirs, rounds), end="\n\n")
        if seconds:
            print(await crowd(ours, seconds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=ROUNDS, help="beside the baseline")
    parser.add_argument("--seconds", type=float, default=60, help=f"with {MANY_CLIENTS} clients")
    parser.add_argument("--baseline", action="store_true", help="be that server")
    given = parser.parse_args()
    uvloop.run(baseline() if given.baseline else measure(given.rounds, given.seconds))


if __name__ == "__main__":
    main()
