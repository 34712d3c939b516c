"""Measures imports and pip beside native Python, and prints Markdown.

Each figure is the least CPU time of several tries. Native Python has its bytecode on disk.
"""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ortet

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("ORTET_BUILD", ROOT / "build"))
sys.path.insert(0, str(ROOT / "guests"))

from builder import lock, sources  # noqa: E402

TRIES = 5
SMALL_RUNS = 2000
LIMITS = ortet.Limits(timeout=300)
IMPORT = "import sympy; assert str(sympy.factorial(5)) == '120'"


def cpu_time() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def least(job: Callable[[], object], tries: int = TRIES) -> float:
    times = []
    for _ in range(tries):
        start = cpu_time()
        job()
        times.append(cpu_time() - start)
    return min(times)


def native(folder: Path, *words: str) -> float:
    """Less the time that the interpreter takes to start."""

    def run(*arguments: str) -> None:
        command = [sys.executable, "-S", *arguments]
        subprocess.run(command, env={"PYTHONPATH": str(folder)}, check=True, capture_output=True)

    return least(lambda: run(*words)) - least(lambda: run("-c", ""))


def row(title: str, ours: float, theirs: float) -> str:
    return f"| {title} | {ours * 1e3:.0f} | {theirs * 1e3:.0f} | {ours / theirs:.1f}x |"


def unpacked(folder: Path, *names: str) -> Path:
    for name in names:
        shutil.copytree(sources.unpack(name), folder, dirs_exist_ok=True)
    return folder


def import_rows(runtime: ortet.Runtime, libraries: Path, cache: Path) -> list[str]:
    def timed(code: str, tries: int, **options: Any) -> float:
        with ortet.Sandbox(runtime=runtime, limits=LIMITS, **options) as box:
            box.python("1").check()
            return least(lambda: box.fork(fresh=True).python(code).check(), tries)

    first = timed(IMPORT, 1, packages=[libraries])
    if not any(cache.glob("bytecode/*/*")):
        sys.exit("nothing was cached")
    given = timed(IMPORT, TRIES, packages=[libraries])
    mounted = timed(IMPORT, TRIES, mounts=[ortet.Mount(libraries, "/home/user")])
    theirs = native(libraries, "-c", IMPORT)
    return [
        row("`import sympy`, from `packages`", given, theirs),
        row("the same from a mount", mounted, theirs),
        row("the same with an empty cache", first, theirs),
    ]


def pip_rows(runtime: ortet.Runtime, scratch: Path) -> list[str]:
    name, pip = lock.source("mpmath").pypi, unpacked(scratch / "pip", "pip")
    data = sources.download("mpmath").read_bytes()
    (scratch / name).write_bytes(data)
    install = ["install", "--no-index", "--no-compile", "--upgrade", "--target"]

    def ours(*words: str) -> float:
        code = f"import subprocess; subprocess.run({['pip', *words]}, check=True)"
        with ortet.Sandbox(runtime=runtime, limits=LIMITS, files={name: data}) as box:
            return least(lambda: box.fork().python(code).check())

    return [
        row("`pip --version`", ours("--version"), native(pip, "-m", "pip", "--version")),
        row(
            "`pip install` of mpmath's wheel",
            ours(*install, "out", name),
            native(pip, "-m", "pip", *install, str(scratch / "out"), str(scratch / name)),
        ),
    ]


def unused(runtime: ortet.Runtime, libraries: Path) -> str:
    def fork_time(**options: Any) -> float:
        with ortet.Sandbox(runtime=runtime, **options) as box:
            box.python("1").check()
            snapshot = box.snapshot()

        def forks() -> None:
            for _ in range(SMALL_RUNS):
                with snapshot.fork() as fork:
                    fork.python("1+1")

        return least(forks) / SMALL_RUNS * 1e6

    def new_time(*packages: Path) -> float:
        def new() -> None:
            with ortet.Sandbox(runtime=runtime, packages=packages) as box:
                box.python("1+1")

        return least(new, 100) * 1e6

    wheels = sources.download("sympy"), sources.download("mpmath")
    return (
        f"A new sandbox and a small run take {new_time():.0f} µs with no packages, "
        f"{new_time(*wheels):.0f} µs with sympy's wheels, and {new_time(libraries):.0f} µs with "
        "their files in a folder. "
        f"A fork and a small run take {fork_time(packages=[libraries]):.0f} µs with sympy given "
        f"and not imported, and {fork_time():.0f} µs without it."
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        guests = [BUILD / "share/ortet/guests/python"]
        runtime = ortet.Runtime(guests=guests, cache_dir=scratch / "cache")
        libraries = unpacked(scratch / "libraries", "sympy", "mpmath")
        rows = import_rows(runtime, libraries, scratch / "cache") + pip_rows(runtime, scratch)
        print("### Imports and pip\n")
        print("| job | Ortet, ms | native, ms | times native |")
        print("| --- " * 4 + "|", *rows, "", unused(runtime, libraries), sep="\n")


if __name__ == "__main__":
    main()
