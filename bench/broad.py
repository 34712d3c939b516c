"""Measures workloads/PACK.txt beside native CPython, node or bash: broad.py PACK. Prints JSON rows.

No guest is tuned with these. A file has its set-up, and then each program under `#### name`. The
sides take turns, their outputs must agree, and a time is the least of the rounds.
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
from programs import native_python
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


def compare(
    ours: Side, theirs: Side, code: str, times: int = 1, rounds: int = ROUNDS
) -> tuple[Figures, Figures]:
    """The time of one run on each side."""
    pairs = [(ours(code, times), theirs(code, times)) for _ in range(rounds)]
    for (*_, found), (*_, expected) in pairs:
        if found != expected:
            sys.exit(f"wrong answer, {found!r} in place of {expected!r}, from:\n{code}")
    first, second = (
        {
            "wall": min(each[0] for each in side) / times,
            "cpu": min(each[1] for each in side) / times,
        }
        for side in zip(*pairs, strict=True)
    )
    return first, second


def native_command(pack: str) -> list[str | Path]:
    if pack == "js":
        return ["node", HERE / "native.js"]
    python = native_python() if pack == "python" else sys.executable  # which has pandas
    return [python, "-B", "-E", HERE / "native.py", "shell" if pack == "shell" else "python"]


def rows_for(pack: str) -> list[list[str]]:
    setup, *programs = (HERE / f"workloads/{pack}.txt").read_text().split("\n#### ")
    rows, walls, cpus = [], [], []
    with (
        native_side(native_command(pack)) as usual,
        native_side(native_command("science")) as with_openssl,
        ortet.Sandbox(limits=ortet.Limits(timeout=600)) as box,
    ):
        language = "python" if pack == "science" else pack
        ours = side_of(functools.partial(box.run, language=language))
        compare(ours, usual, setup, rounds=1)
        for name, _, code in (each.partition("\n") for each in programs):
            theirs = usual
            if "hashlib" in code:  # conda-forge's CPython is unpacked without its OpenSSL
                theirs = with_openssl
                theirs(setup, 1)
            guest, native = compare(ours, theirs, code)
            walls.append(guest["wall"] / native["wall"])
            cpus.append(guest["cpu"] / native["cpu"])
            ratios = f"{walls[-1]:.2f}x / {cpus[-1]:.2f}x"
            rows.append([pack, name, wall_and_cpu(guest), wall_and_cpu(native), ratios])
    means = " / ".join(f"{statistics.geometric_mean(each):.2f}x" for each in (walls, cpus))
    return [*rows, [pack, "**geometric mean**", "", "", f"**{means}**"]]


if __name__ == "__main__":
    print(json.dumps(rows_for(sys.argv[1])))
