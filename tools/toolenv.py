#!/usr/bin/env python3
"""Make the virtual environment of tools/requirements/NAME.txt in the build cache, and link to it.

An environment is named by its requirements and its interpreter, so checkouts share it and a
changed pin makes a new one.
"""

import argparse
import fcntl
import hashlib
import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

REQUIREMENTS = Path(__file__).resolve().parent / "requirements"


def cache_folder() -> Path:
    return Path(os.environ.get("ORTET_BUILD_CACHE") or Path.home() / ".cache" / "ortet-build")


def create(folder: Path, requirements: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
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


def ensure(name: str) -> Path:
    requirements = REQUIREMENTS / f"{name}.txt"
    identity = requirements.read_bytes() + f"{sys.version} {sys.base_prefix}".encode()
    folder = (
        cache_folder().resolve() / "envs" / f"{name}-{hashlib.sha256(identity).hexdigest()[:16]}"
    )
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            lines = requirements.with_suffix(".in").read_text().splitlines()
            wanted = [line.partition(";")[0] for line in lines]
            print(f"[{name} tools] installing {', '.join(wanted)}", file=sys.stderr, flush=True)
            create(folder, requirements)
            (folder / "complete").touch()
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=sorted(path.stem for path in REQUIREMENTS.glob("*.txt")))
    parser.add_argument("link", type=Path, help="the symbolic link to make")
    args = parser.parse_args()
    try:
        folder = ensure(args.name)
    except subprocess.CalledProcessError:
        sys.exit(f"the {args.name} tools could not be installed; the cause is above")
    if args.link.resolve() != folder:
        args.link.parent.mkdir(parents=True, exist_ok=True)
        args.link.unlink(missing_ok=True)
        args.link.symlink_to(folder)


if __name__ == "__main__":
    main()
