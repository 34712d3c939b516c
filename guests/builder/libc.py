"""Repairs to zig's C library. Its symbols are weak, so objects that are linked first win."""

from collections.abc import Collection
from pathlib import Path

from builder.edits import Edit, after

from . import GUESTS, edits, sources, words, zig
from .cache import step

MUSL = "libc-top-half/musl"

# zig's own are far off on subnormals.
LOGARITHMS = words("log2 log2_data log2f log2f_data log10 log10f")

# zig's own measure the whole string first, which makes a parser's loop over a long text quadratic.
SEARCHES = words("""
    memchr strchr strchrnul strcspn strpbrk strsep strspn strstr strtok strtok_r
    wcschr wcscspn wcspbrk wcsspn wcsstr wcstok
""")

# zig has fdlibm's, as V8 does. musl's are faster, and are the ones that glibc has.
AS_IN_GLIBC = words("exp exp2 expf exp2f exp_data exp2f_data log logf log_data logf_data")

ACOSH = Edit(
    "domain of acosh",
    "Both zig's and musl's give a number for some arguments below 1.",
    {name: [after(" x)\n{\n", "\tif (x < 1) return NAN;\n")] for name in ("acosh.c", "acoshf.c")},
)


def _musl_flags(wasi_libc: Path) -> list[str]:
    folders = ("src/include", "src/internal", "arch/wasm32", "arch/generic")
    return ["-O2", "-w", "-ffreestanding", *(f"-I{wasi_libc / MUSL / name}" for name in folders)]


@step
def _fixes(out: Path, cc: zig.Toolchain, wasi_libc: Path, names: list[str]) -> None:
    # zig's malloc rounds each block up to a power of two and never merges free ones.
    errors = out / "errors.h"
    errors.write_text("const int __ENOMEM = 48, __EINVAL = 28;\n")
    dlmalloc = wasi_libc / "dlmalloc"
    allocator = cc.compile(
        dlmalloc / "src/dlmalloc.c", ["-O2", "-include", str(errors), f"-I{dlmalloc}/include"]
    )
    math = [wasi_libc / MUSL / f"src/math/{name}.c" for name in LOGARITHMS]
    for name in edits.files([ACOSH]):
        text = (wasi_libc / MUSL / "src/math" / name).read_text()
        (out / name).write_text(edits.apply([ACOSH], name, text))
        math.append(out / name)
    searches = [wasi_libc / MUSL / f"src/string/{name}.c" for name in names]
    objects = cc.compile_all([*math, *searches], _musl_flags(wasi_libc))
    cc.combine(out / "fixes.o", [allocator, *objects])


def fixes(cc: zig.Toolchain, own: Collection[str] = ()) -> list[Path]:
    """Objects that every guest links before its own: dlmalloc and parts of musl. `own` names the
    searches that the guest defines itself."""
    names = [name for name in SEARCHES if name not in own]
    return [_fixes(cc, sources.unpack("wasi-libc"), names) / "fixes.o"]


@step
def _exp_and_log(out: Path, cc: zig.Toolchain, wasi_libc: Path) -> None:
    files = [wasi_libc / MUSL / f"src/math/{name}.c" for name in AS_IN_GLIBC]
    cc.combine(out / "math.o", cc.compile_all(files, _musl_flags(wasi_libc)))


def exp_and_log(cc: zig.Toolchain) -> Path:
    """For a guest whose users compare its last digits with a Linux program's."""
    return _exp_and_log(cc, sources.unpack("wasi-libc")) / "math.o"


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
