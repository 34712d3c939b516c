#!/usr/bin/env python3
"""Run every linter on every source file of the checkout. `make lint` sets this up."""

import concurrent.futures
import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def tracked_files() -> list[Path]:
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split("\0")
    return [Path(name) for name in names if Path(name).is_file()]


def is_shell(file: Path) -> bool:
    with file.open("rb") as opened:
        first = opened.readline(80).strip()
    return file.suffix == ".sh" or (first.startswith(b"#!") and first.endswith(b"sh"))


def commands(build: Path) -> list[list[str]]:
    files = tracked_files()

    def ending(*suffixes: str) -> list[str]:
        return [str(file) for file in files if file.suffix in suffixes]

    compiled = {
        entry["file"] for entry in json.loads((build / "compile_commands.json").read_text())
    }
    found = [
        ["clang-format", "--dry-run", "--Werror", *ending(".c", ".h", ".cpp")],
        ["ruff", "check", "--quiet", *ending(".py", ".pyi")],
        ["ruff", "format", "--check", "--quiet", *ending(".py", ".pyi")],
        ["shellcheck", *(str(file) for file in files if is_shell(file))],
        ["mypy", "python/ortet", "tools"],
    ]
    for name in ending(".c"):
        if str(ROOT / name) in compiled:
            found.append(["clang-tidy", "--quiet", "-p", str(build), name])
    return found


def passes(command: list[str]) -> bool:
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    label = command[0] + (f" {command[-1]}" if command[0] == "clang-tidy" else "")
    print(f"{label}: ok" if done.returncode == 0 else f"{label}: FAILED\n{done.stdout}", flush=True)
    return done.returncode == 0


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    os.chdir(ROOT)
    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        failed = list(pool.map(passes, commands(build))).count(False)
    print(f"lint: {failed} checks failed" if failed else "lint: all clean")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
