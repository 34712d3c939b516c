"""Measures forks beside os.fork() of a warm native CPython, and prints Markdown.

Each side makes a state, and then again and again forks it, runs a little code, takes its output
and ends the fork. They take turns, and a time is the least of the rounds.
"""

import ortet
from broad import HERE, compare, native_side, side_of
from programs import native_python
from run import table, wall_and_cpu

RECORDS = "rows = [{'id': n, 'name': f'user {n}', 'score': n %% 100 / 4} for n in range(%d)]"
FEW, MANY = RECORDS % 10_000, RECORDS % 300_000
BYTES = "data = bytearray(b'x') * (100 << 20)"
SUM = "print(sum(row['score'] for row in rows))"
CELL = """
def top(rows, k=3):
    best = {}
    for row in rows[:50]:
        key = row["id"] % 5
        if row["score"] > best.get(key, -1):
            best[key] = row["score"]
    return sorted(best.items(), key=lambda item: -item[1])[:k]
print(f"top: {top(rows)}")
"""
WRITE = "data[: {0} << 20 : 4096] = bytes({0} << 8); print(data[0], data[-1])"

# The state, the code, the forks in a round, and the rounds.
JOBS = {
    "counts 10,000 records, in the first 300 forks": (FEW, "print(len(rows))", 300, 1),
    "counts 10,000 records": (FEW, "print(len(rows))", 300, 9),
    "runs a cell of nine lines": (FEW, CELL, 50, 7),
    "sums 300,000 records": (MANY, SUM, 2, 5),
    **{f"writes {n} MB of 100": (BYTES, WRITE.format(n), 2 + 20 // n, 5) for n in (1, 10, 100)},
    **{
        f"allocates {n} MB": (FEW, f"print(len(b'x' * ({n} << 20)))", 2 + 20 // n, 5)
        for n in (1, 10, 100)
    },
}


def measure(setup: str, code: str, times: int, rounds: int) -> list[str]:
    with ortet.Sandbox() as box:
        box.python(setup).check()
        base = box.snapshot()

    def in_fork(code: str) -> ortet.Result:
        with base.fork() as fork:
            return fork.python(code)

    with native_side([native_python(), "-B", "-E", HERE / "workloads/native.py", "fork"]) as theirs:
        theirs(setup, 1)
        ours, native = compare(side_of(in_fork), theirs, code, times, rounds)
    ratios = " / ".join(f"{native[key] / ours[key]:.1f}x" for key in ("wall", "cpu"))
    return [wall_and_cpu(ours), wall_and_cpu(native), ratios]


if __name__ == "__main__":
    head = ["the fork", "Ortet, wall / CPU", "`os.fork()`", "times faster"]
    print("### Forks, beside `os.fork()` of a warm CPython\n")
    print(table(head, [[name, *measure(*job)] for name, job in JOBS.items()]))
