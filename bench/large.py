"""Measures large results, and small runs beside a large heap. Prints Markdown.

A result's time is the least of several, each in a new sandbox with default settings. It runs from
asking for a variable that is already there to having its value in the host's Python.
"""

import statistics
import time

import ortet
from measure import expect
from run import duration, table, wall_and_cpu

ROUNDS = 3
SIZE, ITEMS = 50_000_000, 1_000_000
SMALL_RUNS = 20_000

# The length of each value, and what makes it in Python and in JavaScript.
RESULTS = {
    "50 MB of bytes": (SIZE, f"b'x' * {SIZE}", f"new Uint8Array({SIZE}).fill(120)"),
    "50 MB of text": (SIZE, f"'x' * {SIZE}", f"'x'.repeat(50).repeat({ITEMS})"),
    "50 MB in a million strings": (
        ITEMS,
        f"['x' * 50] * {ITEMS}",
        f"Array({ITEMS}).fill('x'.repeat(50))",
    ),
    "a million integers": (ITEMS, f"list(range({ITEMS}))", f"[...Array({ITEMS}).keys()]"),
}


def result_time(language: str, making: str, length: int) -> str:
    walls, cpus = [], []
    for _ in range(ROUNDS):
        with ortet.Sandbox() as box:
            box.run(f"made = {making}; 0", language).check()
            box.run("0", language)  # which takes the checkpoint
            wall, cpu = time.perf_counter(), time.process_time()
            value = box.run("made", language).value
            walls.append(time.perf_counter() - wall)
            cpus.append(time.process_time() - cpu)
        expect(len(value), length)
        del value
    return wall_and_cpu({"wall": min(walls), "cpu": min(cpus)})


def pauses(records: int) -> list[str]:
    with ortet.Sandbox() as box:
        code = f"rows = [{{'id': n, 'name': str(n)}} for n in range({records})]"
        memory = box.python(code).check().stats.peak_memory
        times = []
        for _ in range(SMALL_RUNS):
            start = time.perf_counter()
            expect(box.python("len(rows)").value, records)
            times.append(time.perf_counter() - start)
    figures = times[0], statistics.mean(times[1:]), max(times[1:])
    return [f"{memory / 1e6:.0f} MB", *map(duration, figures)]


def main() -> None:
    rows = [
        [title, result_time("python", python, length), result_time("js", js, length)]
        for title, (length, python, js) in RESULTS.items()
    ]
    print("### Large results\n")
    print(table(["value", "python, wall / CPU", "js, wall / CPU"], rows))
    print("\n### Small runs after building a large heap\n")
    head = ["memory", "the first run", "the mean of later ones", "the longest of them"]
    print(table(head, [pauses(records) for records in (1000, 1_300_000)]))


if __name__ == "__main__":
    main()
