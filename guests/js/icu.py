"""ICU for Intl: the parts that src/intl.c reaches, and the data of the common languages."""

import re
import shutil
import struct
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from builder import edits, sources, words, zig
from builder.cache import step
from builder.edits import Edit, replace

PRELUDE = Path(__file__).parent / "src/one_thread.hpp"

LANGUAGES = words("""
    ar bg bn ca cs da de el en es et fa fi fil fr he hi hr hu id it ja ko lt lv ms nb nl no pl pt
    ro ru sk sl sr sv sw ta th tr uk ur vi zh
""")

UNUSED_CODE = words("""
    anytrans brktrans cpdtrans nortrans nultrans remtrans *trn alphaindex bytestrieiterator
    compactdecimalformat csdetect csmatch csr* cstr currfmt cwchar esctrn filteredbrk
    filterednormalizer2 *_cnv funcrepl gender icudataver icuplug inputext localematcher
    localeprioritylist locdistance measfmt messageformat2* mlbe name2uni normlzr pluralmap propsvec
    punycode quant rbbinode rbbirb rbbis* rbbitblb rbt rbt_* regex* rematch repattrn restrace
    scientificnumberformatter scriptset search serv* strmatch strrepl stsearch tmu* translit
    transreg tridpars ubidi ubidi[ltw]* ucasemap* ucat ucnv* ucoleitr ucsdet uidna uinit ulocale
    ulocbuilder ulocdata uni2name unorm unormcmp unum uregex* uregion usc_impl usearch ushape
    uspoof* usprep ustr_wcs utmscale uts46 utrans vzone win* zrule ztrans
""")
UNUSED_DATA = words("""
    *.cnv *.spp *.cfu cnvalias.icu unames.icu nfkc_* uts46.nrm windowsZones.res translit/*
    brkitr/line* brkitr/burmese* brkitr/khmer* brkitr/lao*
""")

WITHOUT = words("CONVERSION LEGACY_CONVERSION IDNA MF2 REGULAR_EXPRESSIONS SERVICE TRANSLITERATION")
WITHOUT += ("FILTERED_BREAK_ITERATION",)
DEFINES = ["-DU_STATIC_IMPLEMENTATION", *(f"-DUCONFIG_NO_{part}=1" for part in WITHOUT)]

RUNTIME = """\
#include <cstdlib>
#include <mutex>
void std::__call_once(volatile unsigned long &done, void *data, void (*call)(void *)) {
    call(data);
    done = ~0UL;
}
extern "C" void __cxa_pure_virtual() { abort(); }
extern "C" void __cxa_bad_typeid() { abort(); }
void *operator new(size_t size) { if (void *block = malloc(size)) return block; abort(); }
void operator delete(void *block) noexcept { free(block); }
void operator delete(void *block, size_t) noexcept { free(block); }
"""

EDITS = [
    Edit(
        "no zone of the system",
        "WASI has none, and lib/intl/ names the zone of each format.",
        {
            "common/putilimp.h": [
                replace("#   define U_TZSET tzset\n", ""),
                replace("#else\n#   define U_TIMEZONE timezone\n", ""),
                replace("#   define U_TZNAME tzname\n", ""),
            ]
        },
    ),
]


@step
def _tree(out: Path, upstream: Path, prelude: Path, changes: list[Edit]) -> None:
    for folder in "common", "i18n", "stubdata":
        shutil.copytree(upstream / "source" / folder, out / folder)
    shutil.copyfile(prelude, out / prelude.name)
    for name in edits.files(changes):
        (out / name).write_text(
            edits.apply(changes, name, (out / name).read_text("utf-8")), "utf-8"
        )


@step
def _prelude(out: Path, cc: zig.Toolchain, header: Path, flags: list[str]) -> None:
    cc.run("c++", *cc.flags, *flags, "-x", "c++-header", "-c", header, "-o", out / "prelude.pch")


@step
def _library(out: Path, cc: zig.Toolchain, files: list[Path], flags: list[str]) -> None:
    # Of the C++ runtime ICU needs only dynamic_cast, which spares the build of all the rest.
    abi = cc.root / "lib/libcxxabi"
    names = words("private_typeinfo stdlib_typeinfo stdlib_exception")
    (out / "runtime.cpp").write_text(RUNTIME)
    runtime = [out / "runtime.cpp", *(abi / f"src/{name}.cpp" for name in names)]
    own = ["-std=c++23", "-Os", "-w", "-DNDEBUG", "-fno-exceptions", f"-I{abi / 'include'}"]
    own += ["-D_LIBCXXABI_BUILDING_LIBRARY", "-D_LIBCPP_BUILDING_LIBRARY"]
    objects = cc.compile_all(runtime, own) + cc.compile_all(files, flags, "compiling ICU")
    cc.archive(out / "icu.a", objects)


def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def include_flags() -> list[str]:
    source = sources.unpack("icu") / "source"
    return [*DEFINES, f"-isystem{source / 'common'}", f"-isystem{source / 'i18n'}"]


def library(cc: zig.Toolchain) -> Path:
    tree = _tree(sources.unpack("icu"), PRELUDE, EDITS)
    flags = ["-std=c++17", "-Os", "-w", "-DNDEBUG", "-fno-exceptions", *DEFINES]
    flags += ["-DU_COMMON_IMPLEMENTATION", "-DU_I18N_IMPLEMENTATION", "-DU_ALL_IMPLEMENTATION"]
    flags += [
        "-DU_HAVE_MMAP=0",
        "-DU_ENABLE_DYLOAD=0",
        "-DU_CHARSET_IS_UTF8=1",
        "-D_WASI_EMULATED_SIGNAL",
    ]
    # Some files ask for this themselves, which is too late after the prelude.
    flags += ["-DUNISTR_FROM_STRING_EXPLICIT=", "-DUNISTR_FROM_CHAR_EXPLICIT="]
    flags += [f"-I{tree / 'common'}", f"-I{tree / 'i18n'}"]
    compiled = _prelude(cc, tree / PRELUDE.name, flags) / "prelude.pch"
    flags += ["-include-pch", str(compiled), "-Xclang", "-fno-validate-pch"]
    files = [file for file in sorted(tree.glob("*/*.cpp")) if not _matches(file.stem, UNUSED_CODE)]
    return _library(cc, files, flags) / "icu.a"


def _items(package: bytes) -> Iterator[tuple[str, bytes]]:
    """A package has a header, a count, and the offsets of each item's name and bytes."""
    body = package[struct.unpack_from("<H", package)[0] :]
    entries = [*struct.iter_unpack("<II", body[4 : 4 + 8 * struct.unpack_from("<I", body)[0]])]
    for (name, start), (_, end) in zip(entries, [*entries[1:], (0, len(body))], strict=True):
        yield body[name : body.index(0, name)].decode(), body[start:end]


@step
def _data(out: Path, upstream: Path, languages: tuple[str, ...], unused: tuple[str, ...]) -> None:
    (package,) = upstream.glob("source/data/in/*.dat")
    for name, content in _items(package.read_bytes()):
        locale = re.fullmatch(r"([a-z]{2,3})(_[\dA-Z_]\w*|_)?\.res", Path(name).name)
        if _matches(name.partition("/")[2], unused) or (locale and locale[1] not in languages):
            continue
        (out / "icu" / name).parent.mkdir(parents=True, exist_ok=True)
        (out / "icu" / name).write_bytes(content)


def data() -> Path:
    """A layer of the guest's files. Each item is a file, which ICU reads when it needs it."""
    return _data(sources.unpack("icu"), LANGUAGES, UNUSED_DATA)
