"""Measures workloads/PACK.txt beside native CPython, node or bash: broad.py PACK. Prints JSON rows.

No profile is trained on these. A file has its set-up, and then each program under `#### name`. The
sides take turns, their outputs must agree, and a time is the least of the rounds. Pyodide, under
node, runs Python's too.
"""

import contextlib
import functools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import ortet
from programs import native_python, pinned
from run import Figures, wall_and_cpu

HERE = Path(__file__).resolve().parent
ROUNDS = 5

Measured = tuple[float, float, str]  # wall time, CPU time and the last output
Side = Callable[[str, int], Measured]  # runs code so many times


@contextlib.contextmanager
def native_side(command: Sequence[str | Path]) -> Iterator[Side]:
    env, pipe = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}, subprocess.PIPE
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(
            command, cwd=folder, env=env, stdin=pipe, stdout=pipe, text=True
        ) as worker,
    ):

        def ask(code: str, times: int) -> Measured:
            print(json.dumps([code, times]), file=worker.stdin, flush=True)
            answer = next(iter(worker.stdout or ()), "") or sys.exit(f"failed natively:\n{code}")
            wall, cpu, output = json.loads(answer)
            return wall, cpu, output

        yield ask


def side_of(run: Callable[[str], ortet.Result]) -> Side:
    def ask(code: str, times: int) -> Measured:
        wall, cpu = time.perf_counter(), time.process_time()
        outputs = [run(code).check().stdout for _ in range(times)]
        return time.perf_counter() - wall, time.process_time() - cpu, outputs[-1]

    return ask


def race(sides: Sequence[Side], code: str, times: int = 1, rounds: int = ROUNDS) -> list[Figures]:
    """The time of one run on each side."""
    turns = [[side(code, times) for side in sides] for _ in range(rounds)]
    for turn in turns:
        if len(answers := {output for *_, output in turn}) > 1:
            sys.exit(f"the answers differ, {sorted(answers)}, from:\n{code}")
    return [
        {
            "wall": min(each[0] for each in side) / times,
            "cpu": min(each[1] for each in side) / times,
        }
        for side in zip(*turns, strict=True)
    ]


def compare(
    ours: Side, theirs: Side, code: str, times: int = 1, rounds: int = ROUNDS
) -> tuple[Figures, Figures]:
    first, second = race([ours, theirs], code, times, rounds)
    return first, second


def times_as_long(pairs: Sequence[tuple[Figures, Figures]]) -> str:
    """The geometric mean, of wall time and of CPU time."""
    return " / ".join(
        f"{statistics.geometric_mean(one[key] / other[key] for one, other in pairs):.2f}x"
        for key in ("wall", "cpu")
        if pairs
    )


def native_command(pack: str) -> list[str | Path]:
    if pack == "js":
        return ["node", HERE / "workloads/native.js"]
    python = native_python() if pack == "python" else sys.executable  # which has pandas
    return [
        python,
        "-B",
        "-E",
        HERE / "workloads/native.py",
        "shell" if pack == "shell" else "python",
    ]


def rows_for(pack: str) -> list[list[str]]:
    setup, *programs = (HERE / f"workloads/{pack}.txt").read_text().split("\n#### ")
    rows, ours, rivals = [], [], []
    with contextlib.ExitStack() as stack:
        box = stack.enter_context(ortet.Sandbox(limits=ortet.Limits(timeout=600)))
        commands = [native_command(pack)]
        if pack == "python":
            commands.append(["node", HERE / "workloads/pyodide.mjs", pinned("pyodide")])
        language = "python" if pack == "science" else pack
        sides = [side_of(functools.partial(box.run, language=language))]
        sides += [stack.enter_context(native_side(command)) for command in commands]
        race(sides, setup, rounds=1)
        for name, _, code in (each.partition("\n") for each in programs):
            racing = sides.copy()
            if "hashlib" in code:  # conda-forge's CPython is unpacked without its OpenSSL
                racing[1] = stack.enter_context(native_side(native_command("science")))
                racing[1](setup, 1)
            guest, native, *others = race(racing, code)
            ours.append((guest, native))
            rivals += [(each, native) for each in others]
            ratios = times_as_long(ours[-1:]), times_as_long(rivals[-1:])
            rows.append([pack, name, wall_and_cpu(guest), wall_and_cpu(native), *ratios])
    means = [f"**{times_as_long(pairs)}**" if pairs else "" for pairs in (ours, rivals)]
    return [*rows, [pack, "**geometric mean**", "", "", *means]]


if __name__ == "__main__":
    print(json.dumps(rows_for(sys.argv[1])))
