"""zip, unzip, xz, bzip2 and zstd, from lists of files."""

from pathlib import Path

from builder import sources, words
from builder.edits import Edit, replace
from python.libraries import XZ_FEATURES, XZ_FILTERS, XZ_UNUSED

from .edits import edited
from .others import compile_all, has

INFO_ZIP = words("UNIX LARGE_FILE_SUPPORT UNICODE_SUPPORT NO_LCHMOD HAVE_DIRENT_H HAVE_TERMIOS_H")

ZIP = words("zip zipfile zipup fileio util globals crypt ttyio crc32 deflate trees unix/unix")

UNZIP = words("""unzip crc32 crypt envargs explode extract fileio globals inflate list match process
    ttyio unreduce unshrink zipinfo unix/unix""")

UNZIP_OPTIONS = words("""UNICODE_WCHAR UTF8_MAYBE_NATIVE NO_WORKING_ISPRINT DATE_FORMAT=DF_YMD
    ACORN_FTYPE_NFS WILD_STOP_AT_DIR""")


ZIP_EDITS = [
    Edit(
        "our locale",
        "zip marks names as UTF-8 only if it finds a locale with it.",
        {"zip.c": [replace('"en_US.UTF-8"', '"C.UTF-8"')]},
    )
]


def _info_zip(tree: Path, files: tuple[str, ...], options: tuple[str, ...]) -> list[Path]:
    flags = ["-Os", "-std=gnu89", "-Dlinux", f"-I{tree}", *(f"-D{o}" for o in INFO_ZIP + options)]
    return compile_all([tree / f"{file}.c" for file in files], flags, files[0])


def zip_() -> list[Path]:
    tree = edited("zip", {"source": sources.unpack("zip")}, ZIP_EDITS) / "source"
    return _info_zip(tree, ZIP, ("UIDGID_NOT_16BIT",))


def unzip() -> list[Path]:
    return _info_zip(sources.unpack("unzip"), UNZIP, UNZIP_OPTIONS)


def bzip2() -> list[Path]:
    names = words("bzip2 blocksort huffman crctable randtable compress decompress bzlib")
    return compile_all([sources.unpack("bzip2") / f"{name}.c" for name in names], [], "bzip2")


def xz() -> list[Path]:
    tree = sources.unpack("xz-programs") / "src"
    folders = [tree / "common", *sorted(filter(Path.is_dir, (tree / "liblzma").iterdir()))]
    flags = ["-Os", "-DNDEBUG", *(f"-I{folder}" for folder in folders), *has(" ".join(XZ_FEATURES))]
    flags += [f"-DHAVE_{way}CODER_{name}" for way in ("EN", "DE") for name in XZ_FILTERS]
    flags += has("""clock_gettime clock_monotonic futimens struct_stat_st_atim_tv_nsec mbrtowc
        wcwidth vasprintf program_invocation_name""")
    flags += ['-DPACKAGE_NAME="XZ Utils"', '-DPACKAGE_BUGREPORT="xz@tukaani.org"', '-DPACKAGE="xz"']
    flags += ['-DPACKAGE_URL="https://tukaani.org/xz/"', "-DASSUME_RAM=256"]
    flags += ["-Dmythread_sigmask=sigprocmask"]  # it takes WebAssembly to have no signals
    files = [file for file in tree.glob("liblzma/*/*.c") if not any(map(file.match, XZ_UNUSED))]
    files += [tree / "liblzma/common/hardware_physmem.c", *tree.glob("common/tuklib_*.c")]
    return compile_all([*files, *tree.glob("xz/*.c")], flags, "xz")


def zstd() -> list[Path]:
    tree = sources.unpack("zstd-programs")
    files = [tree / f"programs/{n}.c" for n in words("zstdcli fileio fileio_asyncio util timefn")]
    files += [
        f for part in words("common compress decompress") for f in tree.glob(f"lib/{part}/*.c")
    ]
    options = words("NOBENCH NODICT NOTRACE LEGACY_SUPPORT=0 DISABLE_ASM NO_INLINE")
    flags = ["-Os", "-DBACKTRACE_ENABLE=0", *(f"-DZSTD_{option}" for option in options)]
    return compile_all(files, flags, "zstd")
