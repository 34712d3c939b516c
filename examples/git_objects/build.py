#!/usr/bin/env python3
"""Builds the guest with a pinned Rust toolchain, and prints the module's path."""

import shutil
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent.parent / "guests"))

from builder import BuildError, cache, rust  # noqa: E402

TARGET = "wasm32-unknown-unknown"


def build() -> Path:
    tools = rust.toolchain()

    def fill(out: Path) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            choices = ["--release", "--locked", f"--target={TARGET}", f"--target-dir={scratch}"]
            tools.cargo("build", *choices, cwd=HERE)
            shutil.copy(Path(scratch, TARGET, "release/git_objects.wasm"), out)

    key = cache.key_of(tools, HERE / "Cargo.toml", HERE / "Cargo.lock", HERE / "src")
    return cache.cached("git-objects", key, fill) / "git_objects.wasm"


if __name__ == "__main__":
    try:
        print(build())
    except BuildError as error:
        sys.exit(str(error))
