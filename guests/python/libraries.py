"""The C libraries under CPython's modules. Each result holds a `lib.a`."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from builder import BuildError, sources, words, zig
from builder.cache import step

SQLITE_OPTIONS = words("""
    THREADSAFE=0 OMIT_LOAD_EXTENSION OMIT_SHARED_CACHE TEMP_STORE=3 MAX_MMAP_SIZE=0
    DEFAULT_MEMSTATUS=0 ENABLE_MATH_FUNCTIONS ENABLE_FTS3_PARENTHESIS ENABLE_FTS4 ENABLE_FTS5
    ENABLE_RTREE ENABLE_GEOPOLY ENABLE_DBSTAT_VTAB ENABLE_STMTVTAB SOUNDEX
    MAX_VARIABLE_NUMBER=250000 EXTRA_INIT=ortet_vfs_register
""")
SQLITE_END = "/************************** End of sqlite3.c ******************************/\n"

XZ_FILTERS = words("LZMA1 LZMA2 DELTA X86 ARM ARMTHUMB ARM64 POWERPC IA64 SPARC RISCV")
XZ_FEATURES = words("""
    STDBOOL_H STDINT_H INTTYPES_H ENCODERS DECODERS LZIP_DECODER CHECK_CRC32 CHECK_CRC64
    CHECK_SHA256 MF_HC3 MF_HC4 MF_BT2 MF_BT3 MF_BT4
""")
# Generators of tables, other forms of a file, and what needs threads.
XZ_UNUSED = ("*gen.c", "*_small.c", "*_mt.c", "outqueue.c", "hardware_*.c")


def _library(out: Path, cc: zig.Toolchain, files: Iterable[Path], flags: Sequence[str]) -> None:
    cc.archive(out / "lib.a", cc.compile_all(files, ["-DNDEBUG", "-w", *flags]))


@step
def zlib(out: Path, cc: zig.Toolchain, source: Path) -> None:
    files = [file for file in source.glob("*.c") if not file.name.startswith("gz")]
    _library(out, cc, files, ["-O2"])


@step
def bzip2(out: Path, cc: zig.Toolchain, source: Path) -> None:
    names = words("blocksort huffman crctable randtable compress decompress bzlib")
    _library(out, cc, [source / f"{name}.c" for name in names], ["-Os"])


@step
def xz(out: Path, cc: zig.Toolchain, source: Path) -> None:
    root = source / "src/liblzma"
    folders = sorted(filter(Path.is_dir, root.iterdir()))
    flags = ["-Os", f"-I{source}/src/common", *(f"-I{part}" for part in folders)]
    flags += [f"-DHAVE_{name}" for name in XZ_FEATURES]
    flags += [f"-DHAVE_{way}CODER_{name}" for way in ("EN", "DE") for name in XZ_FILTERS]
    files = [file for file in root.glob("*/*.c") if not any(map(file.match, XZ_UNUSED))]
    _library(out, cc, files, flags)


@step
def sqlite(out: Path, cc: zig.Toolchain, source: Path) -> None:
    # The package that carries the amalgamation has added a hook for its extensions to the end.
    text, end, _ = (source / "sqlite/sqlite3.c").read_text("utf-8").partition(SQLITE_END)
    if not end:
        raise BuildError("sqlite3.c does not end as SQLite's amalgamation does")
    (out / "sqlite3.c").write_text(text, "utf-8")
    flags = [
        "-Os",
        "-DHAVE_LOCALTIME_R",
        "-DHAVE_USLEEP",
        *(f"-DSQLITE_{o}" for o in SQLITE_OPTIONS),
    ]
    _library(out, cc, [out / "sqlite3.c"], flags)
    (out / "LICENSE").write_text("SQLite is in the public domain.\n")


def header_folders() -> list[Path]:
    """The libraries' headers where they lie, so that CPython need not wait for the archives."""
    return [
        sources.unpack("zlib"),
        sources.unpack("bzip2"),
        sources.unpack("xz") / "src/liblzma/api",
        sources.unpack("sqlite-amalgamation") / "sqlite",
    ]
