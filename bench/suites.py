"""Measures real projects' pytest suites beside native CPython, and prints Markdown.

Each side starts with nothing imported, and with the bytecode that a first, untimed run left. The
two must pass the same number of tests, and a time is the least of the rounds.
"""

import re
import shlex
import shutil
import tempfile
from pathlib import Path

import ortet
from broad import HERE, Measured, Side, compare, native_side, side_of, times_as_long
from programs import native_python, pinned
from run import Figures, table, wall_and_cpu

ROUNDS = 2
TOOLS = ("pytest", "pluggy", "iniconfig", "packaging", "pygments")

# Each project's folder of modules, and its files of tests.
SUITES = {
    "click": (
        "src",
        [f"tests/test_{name}.py" for name in ("options", "arguments", "commands", "formatting")],
    ),
    "mpmath": (
        ".",
        [f"mpmath/tests/test_{name}.py" for name in ("convert", "interval", "matrices", "str")],
    ),
}


def counted(side: Side) -> Side:
    def ask(code: str, times: int) -> Measured:
        wall, cpu, output = side(code, times)
        return wall, cpu, re.findall(r"(\d+) passed", output)[-1]

    return ask


def measure(name: str, tools: Path, project: Path) -> tuple[str, tuple[Figures, Figures]]:
    """The number of tests, and the times in Ortet and natively."""
    modules, files = SUITES[name]
    words = ["-q", "-p", "no:cacheprovider", *files]
    code = (
        f"import os, sys, pytest; os.chdir('/work'); sys.path.insert(0, '/work/{modules}')\n"
        f"assert pytest.main({words}) == 0"
    )
    command = shlex.join(
        ["env", "-i", "-C", str(project), "LC_ALL=C.UTF-8", f"PYTHONPATH={tools}:{modules}"]
        + [str(native_python()), "-m", "pytest", *words]
    )
    mounts = [ortet.Mount(project, "/work", "overlay")]
    with (
        native_side([native_python(), "-B", "-E", HERE / "workloads/native.py", "shell"]) as shell,
        ortet.Sandbox(limits=ortet.Limits(timeout=600), packages=[tools], mounts=mounts) as box,
    ):

        def in_fork(code: str) -> ortet.Result:
            with box.fork() as fork:
                return fork.python(code)

        ours, theirs = counted(side_of(in_fork)), counted(lambda _, times: shell(command, times))
        tests = theirs(code, 1)[2]
        ours(code, 1)
        return tests, compare(ours, theirs, code, rounds=ROUNDS)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        tools = Path(folder, "tools")
        for name in TOOLS:
            shutil.copytree(pinned(name), tools, dirs_exist_ok=True)
        results = {
            name: measure(name, tools, shutil.copytree(pinned(name), Path(folder, name)))
            for name in SUITES
        }
    rows = [
        [name, tests, *map(wall_and_cpu, pair), times_as_long([pair])]
        for name, (tests, pair) in results.items()
    ]
    means = times_as_long([pair for _, pair in results.values()])
    head = ["project", "tests", "Ortet, wall / CPU", "native", "times as long"]
    print("### Real pytest suites, beside native CPython\n")
    print(table(head, [*rows, ["**geometric mean**", "", "", "", f"**{means}**"]]))


if __name__ == "__main__":
    main()
