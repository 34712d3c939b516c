#!/usr/bin/env python3
"""Run every linter on the checkout: lint.py BUILD [PATH...]. `make lint` sets this up.

With paths, only the linters' runs that touch files under them are made.
"""

import concurrent.futures
import hashlib
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import guest_flags
from toolenv import cache_folder

ROOT = Path(__file__).resolve().parent.parent


class Check(NamedTuple):
    label: str
    command: list[str | Path]
    mark: Path | None = None  # made when the check passes, which it then need not do again


def source_files(paths: list[str]) -> list[Path]:
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", *paths]
    names = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split("\0")
    return [Path(name) for name in names if Path(name).is_file()]


def is_shell(file: Path) -> bool:
    with file.open("rb") as opened:
        first = opened.readline(80).strip()
    return file.suffix in (".sh", ".bash") or (first.startswith(b"#!") and first.endswith(b"sh"))


def mypy_checks(files: list[Path], build: Path) -> Iterator[Check]:
    """Folders whose modules could clash by name, or that have other imports, are checked apart."""
    groups: dict[Path, list[Path]] = {}
    for file in files:
        if file.parts[0] != "tests":
            group = Path(*file.parts[: file.parts.index("lib") + 1 if "lib" in file.parts else 1])
            groups.setdefault(group, []).append(file)
    for group, members in groups.items():
        options = [f"--cache-dir={build / 'lint/mypy' / group}", "--explicit-package-bases"]
        search = [str(group), "python", "guests"]
        if group.name == "lib":  # runs inside a Python guest
            options.append("--python-version=3.13")
            search = [str(group), "guests/python/lib"]
        if group.name in ("python", "examples", "bench", "guests"):  # these reach the extras
            options.append(f"--python-executable={build / 'env/extras/bin/python'}")
        mypy = ["env", f"MYPYPATH={':'.join(search)}", "mypy", *options]
        yield Check(f"mypy {group}", [*mypy, *members])


def javascript_checks(files: list[Path], build: Path) -> Iterator[Check]:
    """What runs on the host. The guest's own library is made of function bodies, not modules."""
    tools = build / "env/node"
    node: list[str | Path] = [tools / "bin/node"]
    chosen = [
        file
        for file in files
        if file.suffix in (".mjs", ".ts")
        or (
            file.suffix == ".js"
            and (file.parts[0] == "node" or file.parts[:2] == ("tests", "node"))
        )
    ]
    if chosen:
        biome = tools / "node_modules/@biomejs/biome/bin/biome"
        yield Check("biome", [*node, biome, "ci", "--error-on-warnings", "--colors=off", *chosen])
    if any(file.parts[0] == "node" for file in chosen):
        modules = tools / "node_modules"
        options = {
            "typeRoots": [f"{modules}/@types"],
            "paths": {"ai": [f"{modules}/ai/dist/index.d.ts"]},
        }
        project = build / "lint/tsconfig.json"
        project.parent.mkdir(exist_ok=True)
        settings = {"extends": str(ROOT / "node/tsconfig.json"), "compilerOptions": options}
        project.write_text(json.dumps(settings))
        yield Check("tsc", [*node, modules / "typescript/bin/tsc", "-p", project])


def digest(files: list[Path]) -> str:
    return hashlib.sha256(repr([(file, file.read_bytes()) for file in files]).encode()).hexdigest()


def tidy_checks(files: list[Path], build: Path) -> Iterator[Check]:
    """clang-tidy takes minutes, so a file is checked again only if it, a header, a pin or the
    build has changed."""
    common = [".clang-tidy", "tools", "guests/sources.lock"]
    host = digest(source_files([*common, "*.h", "*.cmake", "*CMakeLists.txt"]))
    guest = digest(source_files([*common, "guests/*.h", "guests/*.py", ":!guests/*/lib/*"]))
    marks = cache_folder() / "tidy"
    marks.mkdir(parents=True, exist_ok=True)
    compiled = {item["file"] for item in json.loads((build / "compile_commands.json").read_text())}
    for file in files:
        how: list[str | Path] = ["-p", build]
        context = host
        if str(ROOT / file) not in compiled:
            how = ["--", *guest_flags.flags_for(file, build / "lint")]
            context = guest
        mark = marks / f"{digest([file])[:24]}-{context[:24]}"
        yield Check(f"clang-tidy {file}", ["clang-tidy", "--quiet", file, *how], mark)


def checks(files: list[Path], build: Path) -> Iterator[Check]:
    def ending(*suffixes: str) -> list[Path]:
        return [file for file in files if file.suffix in suffixes]

    for command, chosen in (
        ("clang-format --dry-run --Werror", ending(".c", ".h", ".cpp")),
        ("ruff check --quiet", ending(".py", ".pyi")),
        ("ruff format --diff --quiet", ending(".py", ".pyi")),
        ("shellcheck", list(filter(is_shell, files))),
    ):
        if chosen:
            yield Check(command.partition(" -")[0], [*command.split(), *chosen])
    yield from mypy_checks(ending(".py", ".pyi"), build)
    yield from javascript_checks(files, build)
    yield from tidy_checks(ending(".c"), build)


def passes(check: Check) -> bool:
    label, command, mark = check
    if mark and mark.exists():
        return True
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    print(f"{label}: " + (f"FAILED\n{done.stdout}" if done.returncode else "ok"), flush=True)
    if mark and done.returncode == 0:
        mark.touch()
    return done.returncode == 0


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    os.chdir(ROOT)
    files = source_files(sys.argv[2:])
    if not files:
        sys.exit("lint: there is nothing to check")
    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        failed = list(pool.map(passes, checks(files, build))).count(False)
    print(f"lint: {failed} checks failed" if failed else "lint: all clean")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
