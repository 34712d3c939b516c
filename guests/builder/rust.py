"""The pinned Rust, with its libraries for WebAssembly."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from . import conda, jobs, lock, sources


@dataclass(frozen=True)
class Toolchain:
    version: str
    root: Path | None  # None for rustup's

    def cargo(self, *arguments: str | Path, cwd: Path, flags: Sequence[str] = ()) -> str:
        """Builds go to the folder `target` in `cwd`."""
        env = {"CARGO_ENCODED_RUSTFLAGS": "\x1f".join(flags), "CARGO_TARGET_DIR": "target"}
        if not self.root:
            return jobs.run(["rustup", "run", self.version, "cargo", *arguments], cwd=cwd, env=env)
        env["RUSTC"] = str(self.root / "bin/rustc")
        return jobs.run([self.root / "bin/cargo", *arguments], cwd=cwd, env=env)


def toolchain() -> Toolchain:
    """conda-forge's, or on a platform for which none is pinned, rustup's of that version."""
    version = sources.version("rust-std-wasm")
    if not lock.has(f"rust {lock.this_platform()}"):
        return Toolchain(version, None)
    names = "rust", "rust-std", "rust-std-wasm", "rust-std-emscripten"
    return Toolchain(version, conda.install(*names))
