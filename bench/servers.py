"""Forks of a sandbox that has a server in the background. Prints a table; `make bench` runs it."""

import sys
from collections.abc import Callable

import ortet
from measure import expect, timed
from run import table, wall_and_cpu

RECORDS = "rows = [{'id': i, 'name': 'user' + str(i)} for i in range(10000)]"
SERVER = """
import asyncio

async def answer(reader, writer):
    await reader.readuntil(b"\\r\\n\\r\\n")
    writer.write(b"HTTP/1.0 200 OK\\r\\n\\r\\n%d" % len(rows))
    writer.close()

async def main():
    await (await asyncio.start_server(answer, port=8000)).serve_forever()

asyncio.run(main())
"""


def snapshot_with(job: str) -> ortet.Snapshot:
    with ortet.Sandbox(files={"app.py": f"{RECORDS}\n{SERVER}"}) as box:
        box.python(RECORDS).check()
        box.shell(f"{job} >log 2>&1 &").check()
        return box.snapshot()


def run(box: ortet.Sandbox) -> None:
    expect(box.python("len(rows)").value, 10000)


def request(box: ortet.Sandbox) -> None:
    expect(box.request("GET", "http://localhost:8000").body, b"10000")


def in_a_fork(snapshot: ortet.Snapshot, use: Callable[[ortet.Sandbox], None]) -> Callable[[], None]:
    def cycle() -> None:
        with snapshot.fork() as box:
            use(box)

    return cycle


def main() -> None:
    print("measuring forks of a running server", file=sys.stderr, flush=True)
    server, loop = snapshot_with("python3 app.py"), snapshot_with("while sleep 60; do :; done")
    live = server.fork()
    jobs = {
        "fork 10,000 records, first run, close": in_a_fork(snapshot_with("true"), run),
        "the same, with a Python server in the background": in_a_fork(server, run),
        "the same, with a shell loop in the background": in_a_fork(loop, run),
        "fork the server, one request, close": in_a_fork(server, request),
        "one request, with no fork": lambda: request(live),
    }
    figures = {title: timed(job) for title, job in jobs.items()}
    ordinary = next(iter(figures.values()))["wall"]
    rows = [
        [title, wall_and_cpu(each), f"{each['wall'] / ordinary:.1f}x"]
        for title, each in figures.items()
    ]
    print("### Forking a running server\n\n" + table(["job", "wall / CPU", "to the first"], rows))


if __name__ == "__main__":
    main()
