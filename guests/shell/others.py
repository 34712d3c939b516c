"""The programs that need no configure: jq, sqlite3, bc, a few small tools and Ortet's own."""

import os
import re
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from builder import jobs, sources, words
from builder.cache import step

from . import toolchain
from .gnu import common_flags

HERE = Path(__file__).parent


def compile_all(files: Iterable[Path], flags: Sequence[str], label: str) -> list[Path]:
    every = [*common_flags(), "-std=gnu17", "-D_GNU_SOURCE", "-w", *flags]
    return toolchain.compiler().compile_all(files, every, label=f"compiling {label}")


def has(names: str) -> list[str]:
    return [f"-DHAVE_{name.upper()}=1" for name in words(names)]


ZLIB = words("adler32 compress crc32 deflate inffast inflate inftrees trees uncompr zutil")


def zlib() -> list[Path]:
    return compile_all([sources.unpack("zlib") / f"{name}.c" for name in ZLIB], [], "zlib")


# ---- PCRE2, for grep, git and rg.

PCRE2 = words("""
    auto_possess chkdint compile compile_class config context error extuni find_bracket jit_compile
    maketables match match_data newline ord2utf pattern_info script_run string_utils study
    substring tables ucd valid_utf xclass
""")


@step
def _pcre2(out: Path, source: Path) -> None:
    for name in "config.h.generic", "pcre2.h.generic", "pcre2_chartables.c.dist":
        shutil.copyfile(source / "src" / name, out / Path(name).stem)
    (out / "include").mkdir()
    shutil.copyfile(out / "pcre2.h", out / "include/pcre2.h")


def pcre2_headers() -> Path:
    return _pcre2(sources.unpack("pcre2")) / "include"


def pcre2() -> list[Path]:
    source, made = sources.unpack("pcre2"), pcre2_headers().parent
    files = [made / "pcre2_chartables.c", *(source / f"src/pcre2_{name}.c" for name in PCRE2)]
    flags = [f"-I{made}", f"-I{source}/src", "-DPCRE2_CODE_UNIT_WIDTH=8", "-DSUPPORT_UNICODE"]
    return compile_all(files, [*flags, *has("config_h memmove")], "PCRE2")


# ---- jq.

JQ_HAS = """memmem isatty strptime strftime setenv timegm gmtime_r gmtime localtime_r localtime
    gettimeofday tm_tm_gmt_off setlocale getentropy pthread_key_create pthread_once atexit libonig
    alloca_h"""

ONIGURUMA = words("""
    regparse regcomp regexec regenc regerror regsyntax regtrav regversion st onig_init ascii utf8
    unicode unicode_unfold_key unicode_fold1_key unicode_fold2_key unicode_fold3_key
""")

ONIGURUMA_CONFIG = "".join(
    f"#define {setting}\n"
    for setting in [
        *(f"HAVE_{name}_H 1" for name in words("ALLOCA STDINT SYS_TIME SYS_TYPES UNISTD INTTYPES")),
        *("SIZEOF_INT 4", "SIZEOF_LONG 4", "SIZEOF_LONG_LONG 8", "SIZEOF_VOIDP 4"),
    ]
)


@step
def _jq_tree(out: Path, sdist: Path) -> None:
    (archive,) = sdist.glob("deps/jq-*.tar.gz")
    jobs.run(["tar", "-xzf", archive, "--strip-components=1", "--no-same-owner"], cwd=out)
    builtins = (out / "src/builtin.jq").read_bytes()
    (out / "src/builtin.inc").write_text("".join(f"{byte}," for byte in builtins))
    (out / "src/config_opts.inc").write_text('#define JQ_CONFIG "--with-oniguruma=builtin"\n')
    (out / "vendor/oniguruma/src/config.h").write_text(ONIGURUMA_CONFIG)


def jq_tree() -> Path:
    return _jq_tree(sources.unpack("jq"))


def jq() -> list[Path]:
    tree = jq_tree()
    onig = tree / "vendor/oniguruma/src"
    mathematics = re.findall(r"AC_CHECK_MATH_FUNC\(\[?(\w+)", (tree / "configure.ac").read_text())
    found = [name for name in mathematics if name not in ("gamma", "__exp10", "pow10")]
    flags = [f"-I{tree}", f"-I{tree}/src", f"-I{tree}/vendor", f"-I{onig}", "-DUSE_DECNUM=1"]
    flags += ["-DIEEE_8087=1", *has(JQ_HAS), *has(" ".join(found))]
    files = [file for file in tree.glob("src/*.c") if file.stem != "inject_errors"]
    files += tree.glob("vendor/decNumber/*.c")
    regex = compile_all([onig / f"{name}.c" for name in ONIGURUMA], [f"-I{onig}"], "Oniguruma")
    return [*compile_all(files, flags, "jq"), *regex]


# ---- sqlite3.

SQLITE_OPTIONS = words("""
    THREADSAFE=0 OMIT_LOAD_EXTENSION MAX_MMAP_SIZE=0 DEFAULT_MEMSTATUS=0 ENABLE_FTS4 ENABLE_FTS5
    ENABLE_RTREE ENABLE_MATH_FUNCTIONS ENABLE_DBSTAT_VTAB EXTRA_INIT=ortet_vfs_register
""")

SQLITE_END = "/************************** End of sqlite3.c ******************************/\n"


@step
def _sqlite(out: Path, source: Path) -> None:
    # The sdist appends extensions of its own.
    text, end, _ = (source / "sqlite/sqlite3.c").read_text("utf-8").partition(SQLITE_END)
    (out / "sqlite3.c").write_text(text + end, "utf-8")
    for name in "shell.c", "sqlite3.h":
        shutil.copyfile(source / "sqlite" / name, out / name)


def sqlite() -> list[Path]:
    tree = _sqlite(sources.unpack("sqlite-shell"))
    flags = ["-Os", *(f"-DSQLITE_{option}" for option in SQLITE_OPTIONS)]
    theirs = compile_all(tree.glob("*.c"), [*flags, *has("usleep localtime_r")], "sqlite3")
    flags = [*own_flags(), f"-isystem{tree}", "-Wall", "-Wextra", "-Werror"]
    return theirs + toolchain.compiler().compile_all(HERE.parent.glob("common/sqlite/*.c"), flags)


# ---- bc.

BC_FILES = words("""
    bc/bc.c bc/execute.c bc/load.c bc/main.c bc/scan.c bc/storage.c bc/util.c bc/warranty.c
    lib/number.c lib/getopt.c lib/getopt1.c
""")

BC_HAS = words("ERRNO_H LIMITS_H STDARG_H STDDEF_H STDLIB_H STRING_H UNISTD_H VPRINTF SETVBUF")


@step
def _bc(out: Path, source: Path, version: str) -> None:
    """bc holds its library in compiled form, and a bc for this machine has to compile it."""
    notice = re.search(r'BC_COPYRIGHT\],\s*\[?(".*?")', (source / "configure.ac").read_text())
    settings = ['PACKAGE "bc"', f'VERSION "{version}"', f"BC_COPYRIGHT {notice and notice[1]}"]
    settings += ["STDC_HEADERS 1", *(f"HAVE_{name} 1" for name in BC_HAS)]
    (out / "config.h").write_text("".join(f"#define {setting}\n" for setting in settings))
    (out / "libmath.h").write_text("{0}")
    files = [source / name for name in (*BC_FILES, "bc/global.c")]
    flags = ["-std=gnu17", "-w", "-DHAVE_CONFIG_H", f"-I{out}", f"-I{source}/h", f"-I{source}/bc"]
    jobs.run([*os.environ.get("CC", "cc").split(), *flags, *files, "-o", out / "native"])
    lines = jobs.run([out / "native", "-c", source / "bc/libmath.b"]).splitlines()
    (out / "libmath.h").write_text("{" + "".join(f'"{line}",\n' for line in lines) + "0}")


def bc() -> list[Path]:
    source = sources.unpack("bc")
    made = _bc(source, sources.version("bc"))
    flags = ["-DHAVE_CONFIG_H", f"-I{made}", f"-I{source}/h", f"-I{source}/bc"]
    return compile_all([source / name for name in (*BC_FILES, "bc/global.c")], flags, "bc")


# ---- Small tools.

UTIL_LINUX = {
    "rev": "text-utils/rev.c",
    "setsid": "sys-utils/setsid.c",
    "flock": "sys-utils/flock.c lib/strutils.c lib/timer.c lib/monotonic.c",
    "getopt": "misc-utils/getopt.c lib/strutils.c",
    "hexdump": """text-utils/hexdump*.c lib/colors.c lib/color-names.c lib/strutils.c""",
    "column": """text-utils/column.c libsmartcols/src/*.c lib/strutils.c lib/strv.c lib/mbsalign.c
        lib/ttyutils.c lib/buffer.c lib/jsonwrt.c lib/color-names.c""",
}

UTIL_LINUX_HAS = """err_h err errx warn warnx widechar locale_h langinfo_h nanosleep usleep fsync
    __fpending stdio_ext_h program_invocation_short_name sys_ioctl_h strndup strnlen mempcpy dirfd
    sys_ttydefaults_h sysconf getdtablesize open_memstream byteswap_h endian_h
    sys_sysmacros_h"""


@step
def _smartcols_header(out: Path, source: Path, version: str) -> None:
    text = (source / "libsmartcols/src/libsmartcols.h.in").read_text()
    (out / "libsmartcols.h").write_text(text.replace("@LIBSMARTCOLS_VERSION@", version))


def util_linux(name: str) -> list[Path]:
    source, version = sources.unpack("util-linux"), sources.version("util-linux")
    flags = [
        f"-I{source}/include",
        f"-I{_smartcols_header(source, version)}",
        *has(UTIL_LINUX_HAS),
    ]
    flags += [f'-DPACKAGE_STRING="util-linux {version}"', '-DPACKAGE="util-linux"', "-Os"]
    flags += [f'-DPACKAGE_VERSION="{version}"', '-DLOCALEDIR=""']
    files = [file for pattern in words(UTIL_LINUX[name]) for file in source.glob(pattern)]
    return compile_all(files, flags, name)


PROCPS = {
    "ps": "src/ps/*.c",
    **{name: f"src/{name}.c" for name in words("pgrep pidof free uptime")},
}
PROCPS_SHARED = "library/*.c local/fileutils.c local/signals.c local/strutils.c"
PROCPS_HAS = """locale_h langinfo_h stdio_ext_h __fpending program_invocation_name
    program_invocation_short_name"""


@step
def _procps_config(out: Path, version: str, found: str) -> None:
    settings = [f'PACKAGE_STRING "procps-ng {version}"', f'PACKAGE_VERSION "{version}"']
    settings += ['PACKAGE "procps-ng"', 'PACKAGE_NAME "procps-ng"', 'LOCALEDIR ""', "NUMA_DISABLE"]
    settings += ["__thread", *(f"HAVE_{name.upper()} 1" for name in words(found))]
    # ps maps its buffer only to put guard pages around it.
    settings += ["mmap(at, size, ...) calloc(1, size)", "mprotect(...) 0"]
    lines = [
        "#include <stdlib.h>",
        "#include <sys/mman.h>",
        *(f"#define {setting}" for setting in settings),
    ]
    (out / "config.h").write_text("".join(f"{line}\n" for line in lines))


def procps(name: str) -> list[Path]:
    source, made = sources.unpack("procps"), _procps_config(sources.version("procps"), PROCPS_HAS)
    flags = ["-Os", f"-I{made}", f"-I{source}/local", f"-I{source}/library/include"]
    patterns = words(f"{PROCPS[name]} {PROCPS_SHARED}")
    files = [file for each in patterns for file in source.glob(each)]
    return compile_all(files, [*flags, "-include", "config.h"], name)


def tree() -> list[Path]:
    return compile_all(sources.unpack("tree").glob("*.c"), ["-Os", "-U__linux__"], "tree")


def xxd() -> list[Path]:
    return compile_all([sources.unpack("xxd") / "src/xxd/xxd.c"], ["-Os"], "xxd")


# ---- Ortet's own.


def own_flags() -> list[str]:
    flags = [*common_flags(), "-std=gnu17", "-D_GNU_SOURCE"]
    return [*flags, f"-isystem{sources.unpack('yyjson')}/yyjson"]


def own(names: str, *more: str) -> list[Path]:
    files = [HERE / f"src/{name}.c" for name in words(names)]
    flags = [*more, *own_flags(), "-Wall", "-Wextra", "-Werror"]
    return toolchain.compiler().compile_all(files, flags)


def tool() -> list[Path]:
    unused = words("WRITER UTILS NON_STANDARD FAST_FP_CONV")
    flags = ["-Os", *(f"-DYYJSON_DISABLE_{part}=1" for part in unused)]
    parser = compile_all([sources.unpack("yyjson") / "yyjson/yyjson.c"], flags, "yyjson")
    return [*own("tool gate json"), *parser]


def curl() -> list[Path]:
    return own("curl curl_options request loopback gate json")


def netcat() -> list[Path]:
    return own("nc local_address")
