"""Child processes in Python, beside this machine's. Prints a table; `make bench` runs it."""

import subprocess
import sys
from collections.abc import Callable

import ortet
from measure import Figures, expect, timed
from run import duration, table, wall_and_cpu

PRELUDE = """
import multiprocessing, os
def square(n): return n * n
def pool():
    with multiprocessing.get_context("fork").Pool(4) as workers:
        return sum(workers.map(square, range(1000)))
def process():
    child = multiprocessing.get_context("fork").Process(target=square, args=[2])
    child.start()
    child.join()
    return child.exitcode
def fork():
    return os.waitpid(os.fork() or os._exit(0), 0)[1]
"""

# The title, the code and its value.
JOBS = [
    ("start a `Pool` of four, map 1,000 items, end it", "pool()", 332833500),
    ("start and join a `Process`", "process()", 0),
    ("`os.fork` and `waitpid`", "fork()", 0),
]


def figures_of(python: Callable[[str], object], code: str, value: int) -> Figures:
    return timed(lambda: expect(python(code), value))


def main() -> None:
    box = ortet.Sandbox()
    box.python(PRELUDE).check()
    serve = PRELUDE + "while True: print(eval(input()), flush=True)"
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [sys.executable, "-c", serve], stdin=pipe, stdout=pipe, text=True
    ) as native:

        def ours(code: str) -> object:
            return box.python(code).check().value

        def theirs(code: str) -> object:
            assert native.stdin and native.stdout
            print(code, file=native.stdin, flush=True)
            return int(native.stdout.readline())

        rows = []
        for title, code, value in JOBS:
            print(f"measuring processes: {title}", file=sys.stderr, flush=True)
            mine, real = (figures_of(python, code, value) for python in (ours, theirs))
            speed = f"{real['wall'] / mine['wall']:.1f}x native"
            rows.append([title, wall_and_cpu(mine), duration(real["wall"]), speed])
        native.kill()
    head = ["job", "Ortet, wall / CPU", "native Python", "speed"]
    print("### Child processes in Python, beside native Python\n\n" + table(head, rows))


if __name__ == "__main__":
    main()
