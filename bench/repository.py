"""git and searches over a mounted repository, beside native. `make bench` runs it."""

import random
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import ortet
from run import duration, table, wall_and_cpu
from shell import figures_of, native_bash

FILES, LINES = 10_000, 204  # 100 MB

# The code and its output.
JOBS = [
    ("git status --short", ""),
    ("rg needle_ . | wc -l", "100"),
    ("grep -r needle_ p? | wc -l", "100"),
]


def make_repository(top: Path) -> None:
    chance = random.Random(1)
    letters = "abcdefghijklmnopqrstuvwxyz_"
    words = ["".join(chance.choices(letters, k=chance.randint(2, 10))) for _ in range(2000)]
    lines = [" ".join(chance.choices(words, k=7)) + "\n" for _ in range(3000)]
    for number in range(FILES):
        file = top / f"p{number // 1000}/m{number // 25}/f{number}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("".join(chance.choices(lines, k=LINES)) + "needle_\n" * (number % 100 == 0))
    git = "git -c core.compression=0 -c gc.auto=0 -c user.name=a -c user.email=a@example.org"
    # git reads a file again if it is as new as the index.
    script = f"git init -q && sleep 1 && {git} add . && {git} commit -qm first"
    subprocess.run(["sh", "-c", script], cwd=top, check=True)


def output_of(box: ortet.Sandbox, code: str) -> str:
    return box.shell(code).check().stdout


def main() -> None:
    rows, native = [], native_bash()
    with tempfile.TemporaryDirectory() as top:
        make_repository(Path(top))
        box = ortet.Sandbox(mounts=[ortet.Mount(top, "/work", "overlay")])
        box.shell("cd /work")
        native(f"cd {top}")
        for code, output in JOBS:
            name = code.split()[0]
            print(f"measuring a repository: {name}", file=sys.stderr, flush=True)
            mine = figures_of(partial(output_of, box), code, output)
            row = [f"`{code.split(' |')[0]}`", wall_and_cpu(mine), "not installed", ""]
            if program := shutil.which(name):
                real = figures_of(native, program + code.removeprefix(name), output)
                row[2:] = duration(real["wall"]), f"{mine['wall'] / real['wall']:.1f}x as long"
            rows.append(row)
    head = ["job", "Ortet, wall / CPU", "native", "ratio"]
    print(f"### A repository of {FILES:,} files and 100 MB, in an overlay\n\n" + table(head, rows))


if __name__ == "__main__":
    main()
