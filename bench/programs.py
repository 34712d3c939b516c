"""Measures the programs of mix.py in the Python guest and in native CPython, and prints Markdown.

The two take turns on one core. Times are CPU times, taken outside the sandbox, and a row is the
pair of runs with the median ratio.
"""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import ortet
from run import table
from workloads import mix

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "guests"))

from builder import conda, sources  # noqa: E402

ROUNDS = 7

NATIVE = """
import sys, time
from workloads import mix
for name in sys.stdin:
    start = time.process_time()
    value = getattr(mix, name.strip())()
    print(time.process_time() - start, repr(value), flush=True)
"""


def native_python() -> Path:
    return conda.install("native-cpython") / "bin/python3.13"


def pinned(name: str) -> Path:
    return sources.unpack(name)


def race(box: ortet.Sandbox, native: "subprocess.Popen[str]", name: str) -> tuple[float, float]:
    assert native.stdin and native.stdout
    ours, theirs = [], []
    for _ in range(ROUNDS):
        print(name, file=native.stdin, flush=True)
        seconds, _, expected = native.stdout.readline().strip().partition(" ")
        theirs.append(float(seconds))
        start = time.process_time()
        found = box.python(f"repr({name}())").check().value
        ours.append(time.process_time() - start)
        if found != expected:
            sys.exit(f"{name}: wrong answer, {found!r} in place of {expected!r}")
    return sorted(zip(ours, theirs, strict=True), key=lambda pair: pair[0] / pair[1])[ROUNDS // 2]


def main() -> None:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    command: list[str | Path] = [native_python(), "-B", "-E", "-c", NATIVE]
    pipe = subprocess.PIPE
    with (
        subprocess.Popen(command, cwd=HERE, stdin=pipe, stdout=pipe, text=True) as native,
        ortet.Sandbox() as box,
    ):
        box.python((HERE / "workloads/mix.py").read_text()).check()
        times = {each.__name__: race(box, native, each.__name__) for each in mix.PROGRAMS}
    rows = [
        [
            name.replace("_", " "),
            f"{ours * 1e3:.3g}",
            f"{theirs * 1e3:.3g}",
            f"{ours / theirs:.2f}x",
        ]
        for name, (ours, theirs) in times.items()
    ]
    mean = statistics.geometric_mean(ours / theirs for ours, theirs in times.values())
    rows.append(["geometric mean", "", "", f"{mean:.2f}x"])
    print("### Ten programs, beside native CPython of the same version\n")
    print(table(["program", "Ortet, ms", "native, ms", "times as long"], rows))


if __name__ == "__main__":
    main()
