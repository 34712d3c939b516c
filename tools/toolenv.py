#!/usr/bin/env python3
"""Make an environment of pinned tools in the build cache, and link to it.

tools/requirements/NAME.txt gives a virtual environment of Python. The package-lock.json in
tools/requirements/NAME gives a folder with node_modules, and the pinned Node.js in bin.

An environment is named by its requirements and its interpreter, so checkouts share it and a
changed pin makes a new one.
"""

import argparse
import fcntl
import hashlib
import importlib.util
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "guests"))

from builder import BuildError, conda  # noqa: E402

REQUIREMENTS = Path(__file__).resolve().parent / "requirements"
NODEJS = ("nodejs", "nodejs-icu", "nodejs-libuv", "nodejs-openssl", "nodejs-libstdcxx")


def cache_folder() -> Path:
    return Path(os.environ.get("ORTET_BUILD_CACHE") or Path.home() / ".cache" / "ortet-build")


def create_for_python(folder: Path, requirements: Path) -> None:
    python = str(folder / "bin" / "python")
    if importlib.util.find_spec("ensurepip"):
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        pip = [python, "-m", "pip"]
    elif importlib.util.find_spec("pip"):  # Debian packages ensurepip apart from Python.
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
        pip = [sys.executable, "-m", "pip", "--python", python]
    else:
        sys.exit(f"{sys.executable} has neither pip nor ensurepip (Debian: install python3-venv)")
    options = ["--quiet", "--disable-pip-version-check", "--require-hashes", "--only-binary=:all:"]
    subprocess.run([*pip, "install", *options, "-r", requirements], check=True)


def create_for_node(folder: Path, lock: Path) -> None:
    shutil.copytree(lock.parent, folder)
    (folder / "bin").symlink_to(conda.install(*NODEJS) / "bin")
    options = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"]
    npm = [folder / "bin/node", folder / "bin/npm"]
    subprocess.run([*npm, "ci", "--loglevel=error", *options], cwd=folder, check=True)


def ensure(name: str) -> Path:
    create: Callable[[Path, Path], None]
    if (pins := REQUIREMENTS / name / "package-lock.json").exists():
        create, interpreter = create_for_node, str(conda.install(*NODEJS))
        wanted = list(json.loads(pins.with_name("package.json").read_text())["dependencies"])
    else:
        pins = REQUIREMENTS / f"{name}.txt"
        create, interpreter = create_for_python, f"{sys.version} {sys.base_prefix}"
        lines = pins.with_suffix(".in").read_text().splitlines()
        wanted = [line.partition(";")[0] for line in lines]
    identity = hashlib.sha256(pins.read_bytes() + interpreter.encode()).hexdigest()
    folder = cache_folder().resolve() / "envs" / f"{name}-{identity[:16]}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            print(f"[{name} tools] installing {', '.join(wanted)}", file=sys.stderr, flush=True)
            shutil.rmtree(folder, ignore_errors=True)
            create(folder, pins)
            (folder / "complete").touch()
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=sorted({path.stem for path in REQUIREMENTS.iterdir()}))
    parser.add_argument("link", type=Path, help="the symbolic link to make")
    args = parser.parse_args()
    try:
        folder = ensure(args.name)
    except subprocess.CalledProcessError:
        sys.exit(f"the {args.name} tools could not be installed; the cause is above")
    except BuildError as error:
        sys.exit(f"the {args.name} tools could not be installed: {error}")
    if args.link.resolve() != folder:
        args.link.parent.mkdir(parents=True, exist_ok=True)
        args.link.unlink(missing_ok=True)
        args.link.symlink_to(folder)


if __name__ == "__main__":
    main()
