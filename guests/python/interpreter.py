"""Compiles CPython and its built-in modules into static libraries."""

import shutil
from collections.abc import Callable
from pathlib import Path

from builder import GUESTS, edits, words, zig
from builder.cache import step
from builder.edits import Edit, after, replace

from . import config, threads, tuning

POSIX_HEADER = GUESTS / "common/posix.h"
SHORTCUTS = GUESTS / "python/src/shortcuts.h"
SOCKETS = GUESTS / "python/src/system/sockets.h"
OPEN_FLAGS = GUESTS / "python/src/system/open_flags.h"

# Files of the core's folders that are for other systems, inputs to generators, or built later.
NOT_CORE = words("""
    bytecodes.c optimizer_bytecodes.c dup2.c dynload_hpux.c dynload_shlib.c dynload_win.c
    emscripten_signal.c emscripten_trampoline.c frozen.c frozenmain.c
""")

# The modules that the core itself calls into, and so the bytecode compiler needs.
CORE_MODULE_FILES = words("""
    atexitmodule.c faulthandler.c gcmodule.c getbuildinfo.c posixmodule.c signalmodule.c
    unicodedata.c _io/*.c _datetimemodule.c
""")

# "module=file,file", under Modules/.
MODULES = words("""
    _abc=_abc.c _asyncio=_asynciomodule.c _bisect=_bisectmodule.c _bz2=_bz2module.c
    _blake2=_blake2/blake2module.c,_blake2/blake2?_impl.c _codecs=_codecsmodule.c
    _codecs_cn=cjkcodecs/_codecs_cn.c _codecs_hk=cjkcodecs/_codecs_hk.c
    _codecs_iso2022=cjkcodecs/_codecs_iso2022.c _codecs_jp=cjkcodecs/_codecs_jp.c
    _codecs_kr=cjkcodecs/_codecs_kr.c _codecs_tw=cjkcodecs/_codecs_tw.c
    _collections=_collectionsmodule.c _contextvars=_contextvarsmodule.c _csv=_csv.c
    _datetime=_datetimemodule.c _decimal=_decimal/_decimal.c,_decimal/libmpdec/*.c
    _elementtree=_elementtree.c _functools=_functoolsmodule.c _heapq=_heapqmodule.c _io=_io/*.c
    _json=_json.c _locale=_localemodule.c _lsprof=_lsprof.c,rotatingtree.c _lzma=_lzmamodule.c
    _md5=md5module.c,_hacl/Hacl_Hash_MD5.c _multibytecodec=cjkcodecs/multibytecodec.c
    _opcode=_opcode.c _operator=_operator.c _pickle=_pickle.c _queue=_queuemodule.c
    _random=_randommodule.c _sha1=sha1module.c,_hacl/Hacl_Hash_SHA1.c
    _sha2=sha2module.c,_hacl/Hacl_Hash_SHA2.c _sha3=sha3module.c,_hacl/Hacl_Hash_SHA3.c
    _signal=signalmodule.c _socket=socketmodule.c _sqlite3=_sqlite/*.c _sre=_sre/sre.c
    _stat=_stat.c _statistics=_statisticsmodule.c _struct=_struct.c _suggestions=_suggestions.c
    _symtable=symtablemodule.c _sysconfig=_sysconfig.c _thread=_threadmodule.c
    _tracemalloc=_tracemalloc.c _typing=_typingmodule.c _weakref=_weakref.c _zoneinfo=_zoneinfo.c
    array=arraymodule.c atexit=atexitmodule.c binascii=binascii.c cmath=cmathmodule.c
    errno=errnomodule.c faulthandler=faulthandler.c grp=grpmodule.c itertools=itertoolsmodule.c
    math=mathmodule.c mmap=mmapmodule.c posix=posixmodule.c pwd=pwdmodule.c
    pyexpat=pyexpat.c,expat/xmlparse.c,expat/xmlrole.c,expat/xmltok.c select=selectmodule.c
    time=timemodule.c unicodedata=unicodedata.c zlib=zlibmodule.c
""")
NOT_MODULES = ("bench.c", "bench_full.c", "mpsignal.c")

# Where programs spend their time. The rest is built for size, which also shortens both compiles.
HOT = words("""
    abstract.c boolobject.c bytesobject.c call.c cellobject.c classobject.c descrobject.c
    dictobject.c enumobject.c floatobject.c frameobject.c funcobject.c genobject.c iterobject.c
    listobject.c longobject.c methodobject.c object.c obmalloc.c rangeobject.c setobject.c
    sliceobject.c tupleobject.c typeobject.c unicodeobject.c bltinmodule.c dtoa.c errors.c frame.c
    gc.c pyhash.c pystate.c _bisectmodule.c _collectionsmodule.c _csv.c _functoolsmodule.c
    _heapqmodule.c _json.c _randommodule.c itertoolsmodule.c mathmodule.c sre.c Hacl_Hash_MD5.c
    Hacl_Hash_SHA1.c Hacl_Hash_SHA2.c unicodectype.c hashes.c sizes.c range_iterator.c
""")

FILE_FLAGS = {
    "Python/ceval.c": ["-O3"],
    "Python/getplatform.c": ['-DPLATFORM="wasi"'],
    "Python/sysmodule.c": ['-DABIFLAGS=""', f'-DMULTIARCH="{config.MULTIARCH}"'],
    "_decimal/*.c": ["-DCONFIG_64", "-DANSI"],
    "libmpdec/*.c": ["-DCONFIG_64", "-DANSI"],
    "_sqlite/*.c": ["-DPY_SQLITE_HAVE_SERIALIZE"],
    # A clockid_t is a pointer here.
    "Modules/timemodule.c": ["-Wno-int-conversion", "-DHAVE_WORKING_TZSET"],
    "Modules/mmapmodule.c": ["-D_WASI_EMULATED_MMAN", "-DHAVE_MREMAP", "-DHAVE_MADVISE"],
    "Modules/pwdmodule.c": ["-DHAVE_GETPWENT"],
    "Modules/binascii.c": ["-DUSE_ZLIB_CRC32"],
}

_CLEARED = "Py_CLEAR(mc->vectorcall_kwnames);\n    }\n"
_AUDIT_FAILED = "Py_None, flags) < 0) {\n        return -1;\n    }\n"
_FOR_PYTHON = "linux_flags(flags) | LINUX_O_CLOEXEC"
_MKTIME = """\
    struct tm asked = tm;
    tt = mktime(&tm);
    if (asked.tm_isdst < 0) {
        struct tm given = tm;
        tt += Py_MAX(timegm(&asked) - timegm(&given), 0);
    }
"""
MENDS = [
    Edit(
        "tzset",
        "WASI's headers leave it out. zones.py supplies it.",
        {"Modules/timemodule.c": [after('#include "Python.h"\n', "void tzset(void);\n")]},
    ),
    Edit(
        "glibc's times",
        "musl calls gmtime's zone UTC, and moves a time that the clocks skip back, not forward.",
        {
            "Modules/timemodule.c": [
                after(
                    "_PyTime_gmtime(when, &buf) != 0)\n        return NULL;\n",
                    '    buf.tm_zone = "GMT";\n',
                ),
                replace("    tt = mktime(&tm);\n", _MKTIME),
            ]
        },
    ),
    Edit(
        "Linux's flags of open",
        "Programs test them bit by bit, or write their numbers. machine.py has the constants.",
        {
            "Modules/posixmodule.c": [
                after('#include "Python.h"\n', OPEN_FLAGS.read_text()),
                after(_AUDIT_FAILED, "    flags = wasi_flags(flags);\n"),
            ],
            "Modules/_io/fileio.c": [
                after('#include "Python.h"\n', OPEN_FLAGS.read_text()),
                replace("nameobj, mode, flags)", f"nameobj, mode, {_FOR_PYTHON})"),
                replace('"Oi", nameobj, flags)', f'"Oi", nameobj, {_FOR_PYTHON})'),
            ],
        },
    ),
    Edit(
        "EAGAIN from a buffer",
        "It comes with words of its own, so patches.c cannot tell that the number is WASI's.",
        {"Modules/_io/bufferedio.c": [replace("errno, msg, written);", "11, msg, written);")]},
    ),
    Edit(
        "a link to a link",
        "libc's linkat mixes up its two paths. common/posix.c has another.",
        {
            "Modules/posixmodule.c": [
                after('#include "Python.h"\n', "__typeof__(linkat) ortet_linkat;\n"),
                replace("result = linkat(", "result = ortet_linkat("),
            ]
        },
    ),
    Edit(
        "listing a descriptor",
        "CPython turns it off for WASI, as some hosts get it wrong.",
        {"Modules/posixmodule.c": [after('#include "Python.h"\n', "#define HAVE_FDOPENDIR 1\n")]},
    ),
    Edit(
        "Linux's pages",
        "A mapping is a copy (src/system/mappings.c), so WebAssembly's 64 KiB do not bind it.",
        {"Modules/mmapmodule.c": [replace("return sysconf(_SC_PAGESIZE);", "return 4096;")]},
    ),
    Edit(
        "Linux's sockets",
        "WASI has hardly any. A call must not wait in C, where it would stop every thread.",
        {
            "Modules/socketmodule.c": [
                after('#include "Python.h"\n', SOCKETS.read_text()),
                replace("int has_timeout = (timeout > 0);", "int has_timeout = 0;"),
                replace("if (s->sock_timeout > 0\n            && (CHECK_", "if (0 && (CHECK_"),
            ]
        },
    ),
    Edit(
        "methodcaller_clear's type",
        "A call through a pointer of the wrong type traps, and the collector makes one of this.",
        {
            "Modules/_operator.c": [
                replace("void\nmethodcaller_clear", "int\nmethodcaller_clear"),
                after(_CLEARED, "    return 0;\n"),
            ]
        },
    ),
]
EDITS = [*MENDS, *tuning.EDITS, *threads.EDITS]


@step
def headers(out: Path, source: Path) -> None:
    """What C code needs to compile against this interpreter."""
    shutil.copytree(source / "Include", out, dirs_exist_ok=True)
    defines = "".join(
        f"#ifndef {name}\n#define {name} {value}\n#endif\n"
        for name, value in config.DEFINES.items()
    )
    (out / "pyconfig.h").write_text(
        f"#ifndef Py_PYCONFIG_H\n#define Py_PYCONFIG_H\n{defines}#endif\n"
    )


def core_flags(include: Path) -> list[str]:
    # CPython's own -fno-strict-overflow lets pointers wrap too, and then no field's offset can be
    # folded into a load.
    flags = [
        "-DNDEBUG",
        "-fwrapv",
        "-std=c11",
        "-fvisibility=hidden",
        "-include",
        str(POSIX_HEADER),
    ]
    return [*flags, f"-I{include}", f"-I{include}/internal", f"-I{include}/internal/mimalloc"]


def _flags_for(file: Path, flags: list[str]) -> list[str]:
    own = [flag for pattern, more in FILE_FLAGS.items() if file.match(pattern) for flag in more]
    return [*flags, "-w", "-O2" if file.name in HOT else "-Os", *own]


def _core_module_files(source: Path) -> set[Path]:
    return {file for pattern in CORE_MODULE_FILES for file in source.glob(f"Modules/{pattern}")}


def _compile(
    out: Path,
    cc: zig.Toolchain,
    source: Path,
    files: set[Path],
    flags: Callable[[Path], list[str]],
    label: str,
) -> list[Path]:
    """Compiles each file, or its copy in `out` if it has edits."""
    for name in edits.files(EDITS):
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).write_text(edits.apply(EDITS, name, (source / name).read_text()))
    chosen = {}
    for file in files:
        copy, own = out / file.relative_to(source), _flags_for(file, flags(file))
        if copy.exists():
            chosen[copy] = [*own, f"-I{file.parent}", f"-I{SHORTCUTS.parent}"]
        else:
            chosen[file] = own
    return cc.compile_all(chosen, chosen.__getitem__, label)


@step
def core(out: Path, cc: zig.Toolchain, source: Path, include: Path) -> None:
    files = [*source.glob("Parser/**/*.c"), *source.glob("Objects/*.c"), *source.glob("Python/*.c")]
    in_modules = _core_module_files(source)

    def flags(file: Path) -> list[str]:
        role = "-DPy_BUILD_CORE_BUILTIN" if file in in_modules else "-DPy_BUILD_CORE"
        return [*core_flags(include), role]

    chosen = {file for file in files if file.name not in NOT_CORE} | in_modules
    cc.archive(out / "lib.a", _compile(out, cc, source, chosen, flags, "CPython's core"))


@step
def modules(out: Path, cc: zig.Toolchain, source: Path, include: Path, others: list[Path]) -> None:
    """`others` are the folders of third-party headers."""
    folder = source / "Modules"
    table = dict(entry.split("=") for entry in MODULES)
    patterns = ",".join(table.values()).split(",")
    files = {file for pattern in patterns for file in folder.glob(pattern)}
    files = {file for file in files if file.name not in NOT_MODULES} - _core_module_files(source)

    inittab = (folder / "config.c.in").read_text()
    declarations = "".join(f"PyObject *PyInit_{name}(void);\n" for name in table)
    entries = "".join(f'{{"{name}", PyInit_{name}}},\n' for name in table)
    inittab = inittab.replace("/* -- ADDMODULE MARKER 1 -- */", declarations)
    (out / "config.c").write_text(inittab.replace("/* -- ADDMODULE MARKER 2 -- */", entries))

    bundled = [folder / "_hacl/include", folder / "_decimal/libmpdec", folder / "expat"]
    flags = [*core_flags(include), "-DPy_BUILD_CORE_BUILTIN", "-D_DEFAULT_SOURCE"]
    flags += [f"-I{path}" for path in bundled + others]
    objects = _compile(out, cc, source, files, lambda _: flags, "CPython's modules")
    cc.archive(out / "lib.a", [*objects, cc.compile(out / "config.c", [*flags, "-w", "-Os"])])
