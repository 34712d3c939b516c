"""Builds libwebp and libtiff for Pillow. Each result holds a `lib.a`."""

from collections.abc import Sequence
from pathlib import Path

from builder import words, zig
from builder.cache import step

from . import extension, templates

OTHER_MACHINES = words("dsp/*_mips* dsp/*_msa* dsp/*_neon* dsp/*_sse*")

TIFF_SETTINGS = {
    **templates.enabled(
        "", "CCITT JPEG LOGLUV LZMA LZW NEXT OJPEG PACKBITS THUNDER WEBP ZIP SUBIFD MDI", "_SUPPORT"
    ),
    **templates.enabled("HAVE_", "ASSERT_H FCNTL_H FSEEKO IEEEFP STRINGS_H SYS_TYPES_H UNISTD_H"),
    **templates.enabled("", "CHECK_JPEG_YCBCR_SUBSAMPLING DEFAULT_EXTRASAMPLE_AS_ALPHA"),
    **{f"TIFF_{s}{n}_T": f"{s.lower()}{n}_t" for s in ("INT", "UINT") for n in (8, 16, 32, 64)},
    "STRIPCHOP_DEFAULT": "1",
    "STRIP_SIZE_DEFAULT": "8192",
    "SIZEOF_SIZE_T": "4",
    "TIFF_SSIZE_T": "int32_t",
    "TIFF_MAX_DIR_COUNT": "1048576",
}


@step
def webp(out: Path, cc: zig.Toolchain, source: Path) -> None:
    files = [*source.glob("src/*/*.c"), *source.glob("sharpyuv/*.c")]
    files = [file for file in files if not any(map(file.match, OTHER_MACHINES))]
    cc.archive(out / "lib.a", cc.compile_all(files, ["-Os", "-w", "-DNDEBUG", f"-I{source}"]))


@step
def tiff_headers(out: Path, source: Path) -> None:
    version = (source / "VERSION").read_text().strip()
    parts = zip(("MAJOR", "MINOR", "MICRO"), version.split("."), strict=True)
    settings = {
        **TIFF_SETTINGS,
        **{f"LIBTIFF_{part}_VERSION": number for part, number in parts},
        "LIBTIFF_VERSION": version,
        "LIBTIFF_RELEASE_DATE": (source / "RELEASE-DATE").read_text().strip(),
    }
    for template in source.glob("libtiff/*.h.cmake.in"):
        templates.fill(template, out / template.name.removesuffix(".cmake.in"), settings)


@step
def tiff(out: Path, cc: zig.Toolchain, source: Path, folders: Sequence[Path]) -> None:
    files = [file for file in source.glob("libtiff/tif_*.c") if file.name != "tif_win32.c"]
    flags = ["-Os", "-w", "-DNDEBUG", *extension.SETJMP, *(f"-I{folder}" for folder in folders)]
    cc.archive(out / "lib.a", cc.compile_all(files, flags))
