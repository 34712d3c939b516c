"""make, file, strings, envsubst and iconv. A few settings stand in for each one's configure."""

import json
import re
import shutil
from pathlib import Path

from builder import deb, sources, words
from builder.cache import step
from builder.edits import Edit, before, replace

from . import gnu, others
from .edits import edited
from .others import compile_all, has


@step
def _headers(out: Path, name: str, texts: dict[str, str]) -> None:
    for file, text in texts.items():
        (out / file).write_text(text)


def _defines(**settings: str) -> list[str]:
    return [f'-D{name}="{text}"' for name, text in settings.items()]


# ---- make.

MAKE = words("""
    ar arscan commands default dir expand file function getopt getopt1 guile hash implicit job load
    main misc output posixos read remake remote-stub rule shuffle signame strcache variable version
    vpath
""")

MAKE_HAS = """alloca_h atexit clock_gettime dirent_h dup dup2 fcntl_h fdopen getcwd gettimeofday
    inttypes_h isatty limits_h locale_h lstat memory_h mempcpy memrchr mkfifo mkstemp pipe
    posix_spawn posix_spawnattr_setsigmask pselect readlink realpath sa_restart setvbuf sigaction
    sig_atomic_t spawn_h stdint_h stdlib_h stpcpy strcasecmp strcoll strdup strerror strings_h
    string_h strncasecmp strndup strsignal strtoll struct_dirent_d_type sys_param_h sys_select_h
    sys_time_h sys_wait_h ttyname umask unistd_h waitpid config_h decl_getloadavg decl_bsd_signal"""

MAKE_CONFIG = """\
#include <stdbool.h>
#include <stdlib.h>
#define _GL_ATTRIBUTE_MALLOC
#define _GL_ATTRIBUTE_DEALLOC_FREE
#define _GL_ATTRIBUTE_RETURNS_NONNULL
#define getloadavg(...) (-1)
#include "mkcustom.h"
"""

MAKE_EDITS = [
    Edit(
        "two arguments",
        "In WebAssembly, main has no third.",
        {
            "src/main.c": [
                replace("char **argv, char **envp)\n#endif\n{", "char **argv)\n#endif\n{"),
                before("  int makefile_status = MAKE_SUCCESS;", "  char **envp = environ;\n"),
            ]
        },
    )
]


def make() -> list[Path]:
    source = sources.unpack("make")
    tree = edited("make", {"source": source}, MAKE_EDITS) / "source"
    own = {f"{name}.h": (source / f"lib/{name}.in.h").read_text() for name in ("glob", "fnmatch")}
    made = _headers("make", own | {"config.h": MAKE_CONFIG})
    flags = ["-Os", f"-I{made}", f"-I{tree}/src", f"-I{tree}/lib", *has(MAKE_HAS)]
    switches = "STDC_HEADERS USE_POSIX_SPAWN MAKE_JOBSERVER MAKE_SYMLINKS FILE_TIMESTAMP_HI_RES"
    flags += [f"-D{switch}=1" for switch in words(switches)]
    flags += ["-DST_MTIM_NSEC=st_mtim.tv_nsec", "-DPATH_SEPARATOR_CHAR=':'"]
    flags += _defines(PACKAGE="make", PACKAGE_VERSION=sources.version("make"), SCCS_GET="get")
    flags += _defines(MAKE_HOST="wasm32-unknown-linux-musl", MAKE_CXX="g++", LOCALEDIR="")
    flags += _defines(LIBDIR="/usr/lib", INCLUDEDIR="/usr/include")
    files = [tree / f"src/{name}.c" for name in MAKE]
    files += [tree / f"lib/{name}.c" for name in words("concat-filename findprog-in fnmatch glob")]
    return compile_all(files, flags, "make")


# ---- file.

FILE = words("""apprentice ascmagic buffer cdf cdf_time compress der encoding file fmtcheck fsmagic
    funcs is_csv is_json is_tar magic print readcdf readelf softmagic""")

FILE_HAS = """stdint_h inttypes_h unistd_h fcntl_h getopt_h getopt_long struct_option wchar_h
    wctype_h sys_wait_h sys_ioctl_h sys_time_h sys_sysmacros_h utime_h utimes mbrtowc mbstate_t
    wcwidth mkstemp pread asprintf vasprintf dprintf strlcpy strlcat strcasestr strndup getline
    ctime_r asctime_r gmtime_r localtime_r memmem fork pipe2 zlib_h sig_t
    struct_stat_st_rdev struct_tm_tm_gmtoff struct_tm_tm_zone newlocale uselocale freelocale"""

FILE_EDITS = [
    Edit(
        "no copying child",
        "file -z forks to feed a pipe's data to a decompressor other than its own zlib.",
        {"src/compress.c": [replace("pid = fork();", "pid = (errno = ENOSYS, -1);")]},
    ),
    Edit(
        "decompressed length",
        "This release loses it when it looks for the decompressor's complaints.",
        {"src/compress.c": [before("if ((r = sread(fdp[STDERR", "if (r > 0)\n\t\tgoto ok;\n\t")]},
    ),
]

MAGIC = "share/magic"


def file() -> list[Path]:
    source, version = sources.unpack("file"), sources.version("file")
    tree = edited("file", {"source": source}, FILE_EDITS) / "source"
    header = (source / "src/magic.h.in").read_text().replace("X.YY", version.replace(".", ""))
    flags = ["-Os", f"-I{_headers('file', {'magic.h': header})}", f"-I{gnu.regex_headers()}"]
    flags += [f"-I{sources.unpack('zlib')}", *has(FILE_HAS), "-DMAJOR_IN_SYSMACROS"]
    flags += ["-DBUILTIN_ELF", "-DELFCORE", "-DZLIBSUPPORT"]
    flags += _defines(VERSION=version, MAGIC=f"/opt/shell/{MAGIC}")
    objects = compile_all([tree / f"src/{name}.c" for name in FILE], flags, "file")
    return [*objects, *gnu.regex(), *others.zlib()]


@step
def _magic(out: Path, package: Path) -> None:
    (out / MAGIC).parent.mkdir()
    shutil.copyfile(package / "usr/lib/file/magic.mgc", out / f"{MAGIC}.mgc")


def files() -> Path:
    return _magic(deb.unpack("file-magic"))


# ---- strings and envsubst: one file each, with src/stand_ins.h for their packages' libraries.


def _alone(name: str, path: str, *flags: str) -> list[Path]:
    source = sources.unpack(name) / path
    missing = re.findall(r'(?m)^#include "(?!getopt)(.+)"', source.read_text("latin-1"))
    empty = _headers(name, dict.fromkeys(missing, ""))
    every = ["-Os", f"-I{empty}", "-include", str(others.HERE / "src/stand_ins.h"), *flags]
    return compile_all([source], [*every, *_defines(VERSION=sources.version(name))], name)


def strings() -> list[Path]:
    return _alone("strings", "binutils/strings.c", "-DDEFAULT_STRINGS_ALL=1")


def envsubst() -> list[Path]:
    return _alone("envsubst", "gettext-runtime/src/envsubst.c")


# ---- iconv.


@step
def _replacements(out: Path, locales: Path) -> None:
    """What //TRANSLIT does in glibc's C.UTF-8: the choices for each character, best first."""
    table: dict[int, list[str]] = {}

    def read(name: str) -> None:
        text = (locales / name).read_text("utf-8")
        for code, choices in re.findall(r"(?m)^<U(\w+)>\s+([^\s%]+)", text):
            table.setdefault(int(code, 16), choices.split(";"))
        for included in re.findall(r'(?m)^include "(\w+)"', text):
            read(included)

    read("translit_neutral")
    read("translit_combining")
    rows = []
    for code, choices in sorted(table.items()):
        texts = [
            "".join(chr(int(c, 16)) for c in re.findall(r"<U(\w+)>", each)) for each in choices
        ]
        escaped = "".join(f"\\{byte:o}" for byte in "\n".join(texts).encode())
        rows.append(f'{{{code}, "{escaped}"}},\n')
    (out / "replacements.inc").write_text("".join(rows))


@step
def _code_pages(out: Path, charmaps: Path) -> None:
    """The names and characters of each of glibc's encodings with one byte to a character."""
    rows = []
    for file in sorted(charmaps.iterdir()):
        text = file.read_text("latin-1")
        pairs = re.findall(r"(?m)^<U(\w{4})>\s+/x(\w\w)(\S*)", text)
        if pairs and not any(more for _, _, more in pairs) and "><U" not in text:
            codes = {int(byte, 16): int(code, 16) for code, byte, _ in reversed(pairs)}
            names = [file.name, *re.findall(r"(?m)^% alias (\S+)", text)]
            listed = ",".join(str(codes.get(byte, 0xFFFF)) for byte in range(256))
            rows.append(f"{{(const char *[]){{{json.dumps(names)[1:-1]}, NULL}}, {{{listed}}}}},\n")
    (out / "code_pages.inc").write_text("".join(rows))


def iconv_flags() -> list[str]:
    data = sources.unpack("glibc-locales") / "localedata"
    tables = _replacements(data / "locales"), _code_pages(data / "charmaps")
    return [*(f"-isystem{table}" for table in tables), f"-I{sources.unpack('libiconv')}/support"]


def iconv() -> list[Path]:
    tree = sources.unpack("libiconv")
    flags = ["-Os", f"-I{tree}/support", "-DICONV_CONST=const", "-DENABLE_EXTRA=1"]
    files = [tree / "deps/libiconv/lib/iconv.c", tree / "support/localcharset.c"]
    ours = others.own("iconv", *iconv_flags())
    return [*ours, *others.own("gate"), *compile_all(files, flags, "libiconv")]
