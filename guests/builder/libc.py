"""Repairs to zig's C library. Its symbols are weak, so objects that are linked first win."""

from pathlib import Path

from . import GUESTS, sources, zig
from .cache import step

# zig's own log2 and log10 are far off on subnormals, and its acosh misses domain errors.
MUSL_MATH = ("log2", "log2_data", "log10", "acosh", "acoshf")


@step
def _fixes(out: Path, cc: zig.Toolchain, wasi_libc: Path) -> None:
    # zig's malloc rounds each block up to a power of two and never merges free ones.
    errors = out / "errors.h"
    errors.write_text("const int __ENOMEM = 48, __EINVAL = 28;\n")
    dlmalloc = wasi_libc / "dlmalloc"
    allocator = cc.compile(
        dlmalloc / "src/dlmalloc.c", ["-O2", "-include", str(errors), f"-I{dlmalloc}/include"]
    )
    musl = wasi_libc / "libc-top-half/musl"
    folders = ("src/include", "src/internal", "arch/wasm32", "arch/generic")
    math = cc.compile_all(
        [musl / f"src/math/{name}.c" for name in MUSL_MATH],
        ["-O2", "-w", "-ffreestanding", *(f"-I{musl / folder}" for folder in folders)],
    )
    cc.combine(out / "fixes.o", [allocator, *math])


def fixes(cc: zig.Toolchain) -> list[Path]:
    """Objects that every guest links before its own: dlmalloc and parts of musl's libm."""
    return [_fixes(cc, sources.unpack("wasi-libc")) / "fixes.o"]


@step
def _posix(out: Path, cc: zig.Toolchain, source: Path, headers: list[Path]) -> None:
    cc.combine(out / "posix.o", [cc.compile(source, ["-O2", "-D_GNU_SOURCE", "-Wall", "-Werror"])])


def posix(cc: zig.Toolchain) -> Path:
    """The object behind common/posix.h: dup, modes and a user."""
    headers = [GUESTS / "common/posix.h", GUESTS / "abi.h"]
    return _posix(cc, GUESTS / "common/posix.c", headers) / "posix.o"


@step
def prepare(out: Path, cc: zig.Toolchain) -> None:
    """zig builds its libc at the first link. This does so early, beside other work."""
    (out / "empty.c").write_text("int main(void) { return 0; }\n")
    cc.link(out / "empty.wasm", [cc.compile(out / "empty.c", [])], stack=1 << 16, reactor=False)


def licenses(cc: zig.Toolchain) -> dict[str, Path]:
    """Of the code that the toolchain and `fixes` put into every guest."""
    wasi_libc = sources.unpack("wasi-libc")
    return {
        "musl": wasi_libc / "libc-top-half/musl/COPYRIGHT",
        "wasi-libc": wasi_libc / "LICENSE-MIT",
        "cloudlibc": wasi_libc / "libc-bottom-half/cloudlibc/LICENSE",
        "zig": cc.root / "LICENSE",
    }
