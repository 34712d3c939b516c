"""The third-party code that the host library is built with."""

import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import urljoin

from . import edits, jobs, sources, words
from .cache import files_under, step
from .edits import Edit, replace

# What the makers' own builds of the library have.
WASMTIME_FEATURES = words("""
    PROFILING WAT CACHE PARALLEL_COMPILATION WASI LOGGING COREDUMP ADDR2LINE DEMANGLE THREADS GC
    GC_DRC GC_NULL ASYNC CRANELIFT WINCH DEBUG_BUILTINS POOLING_ALLOCATOR COMPONENT_MODEL COMPILER
""")

# All that libmd's hashes would take from its configure script and its private header.
LIBMD_CONFIG = """\
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
#define WORDS_BIGENDIAN 1
#endif
#ifdef __APPLE__
#define libmd_strong_alias(alias, to) __asm__(".set _" #alias ", _" #to)
#else
#define libmd_strong_alias(alias, to) extern __typeof__(to) alias __attribute__((__alias__(#to)))
#endif
"""
LIBMD = Edit(
    "libmd without configure",
    "Its hashes are compiled alone, with none of its build.",
    {
        "sha1.c": [replace("#include <config.h>\n", LIBMD_CONFIG)],
        "sha2.c": [replace('#include <config.h>\n#include "local-link.h"\n', LIBMD_CONFIG)],
    },
)


def _default_registries(pip: Path, npm: Path) -> str:
    """Where each pinned installer looks unless it is told otherwise."""
    text = (pip / "pip/_internal/models/index.py").read_text("utf-8")
    (site,) = re.findall(r'^PyPI = PackageIndex\("([^"]+)"', text, re.MULTILINE)
    text = (npm / "node_modules/@npmcli/config/lib/definitions/definitions.js").read_text("utf-8")
    (registry,) = re.findall(r"new Definition\('registry', {\s+default: '([^']+)'", text)
    defaults = {"PYPI": urljoin(site, "simple"), "NPM": registry}
    return "".join(f'#define DEFAULT_{kind}_REGISTRY "{url}"\n' for kind, url in defaults.items())


# All that libedit would take from its configure script. cli/terminal/termcap.c has the functions.
LIBEDIT_CONFIG = """\
#define HAVE_GETLINE 1
#define HAVE_SIZE_MAX 1
#define HAVE_STDINT_H 1
#define HAVE_TERMCAP_H 1
#define HAVE_WCSDUP 1
#ifdef __APPLE__
#define HAVE_ISSETUGID 1
#define HAVE_STRLCAT 1
#define HAVE_STRLCPY 1
#else
#define HAVE_SECURE_GETENV 1
#endif
#include <stdint.h>
#include "sys.h"
#define lint
"""


def _lay_out_libedit(out: Path, source: Path) -> None:
    """Its sources, and the headers that its own script makes from them."""
    left_out = shutil.ignore_patterns("readline.[ch]", "filecomplete.c", "getline.c", "wcsdup.c")
    shutil.copytree(source, out, ignore=left_out, copy_function=shutil.copyfile)
    (out / "config.h").write_text(LIBEDIT_CONFIG)
    for header, arguments in {
        **{f"{name}.h": f"-h ./{name}.c" for name in ("vi", "emacs", "common")},
        "fcns.h": "-fh vi.h emacs.h common.h",
        "func.h": "-fc vi.h emacs.h common.h",
        "help.h": "-bh ./vi.c ./emacs.c ./common.c",
    }.items():
        command = ["env", "AWK=awk", "LC_ALL=C", "sh", "makelist", *arguments.split()]
        (out / header).write_bytes(subprocess.check_output(command, cwd=out))


@step
def _layout(out: Path, trees: dict[str, Path]) -> None:
    (library,) = trees["wasmtime"].glob("wasmtime/*/_libwasmtime.*")
    (wasmtime_license,) = trees["wasmtime"].glob("*.dist-info/licenses/LICENSE")
    xxhash, yyjson = trees["xxhash"] / "deps/xxhash", trees["yyjson"] / "yyjson"
    zstd, libmd, curl = trees["zstd"] / "zstd", trees["libmd"], trees["curl"]
    zlib, brotli, pcre2 = trees["zlib"], trees["brotli"], trees["pcre2"] / "src"
    llhttp = trees["llhttp"] / "vendor/llhttp"
    copies = {
        **files_under(trees["wasmtime-headers"]),
        f"lib/libwasmtime{library.suffix}": library,
        "include/xxhash.h": xxhash / "xxhash.h",
        "include/yyjson.h": yyjson / "yyjson.h",
        "include/zstd.h": zstd / "zstd.h",
        "include/zstd_errors.h": zstd / "zstd_errors.h",
        "include/sha1.h": libmd / "include/sha1.h",
        "include/sha2.h": libmd / "include/sha2.h",
        **{f"include/{name}": file for name, file in files_under(curl / "include").items()},
        "include/histedit.h": trees["libedit"] / "src/histedit.h",
        "include/zlib.h": zlib / "zlib.h",
        "include/zconf.h": zlib / "zconf.h",
        "include/sqlite3.h": trees["sqlite-amalgamation"] / "sqlite/sqlite3.h",
        **{f"src/zlib/{file.name}": file for file in sorted(zlib.glob("*.[ch]"))},
        **{f"include/{name}": file for name, file in files_under(brotli / "c/include").items()},
        **{f"src/brotli/{name}": file for name, file in files_under(brotli / "c").items()},
        "include/llhttp.h": llhttp / "include/llhttp.h",
        **{f"src/llhttp/{name}": file for name, file in files_under(llhttp / "src").items()},
        "include/pcre2.h": pcre2 / "pcre2.h.generic",
        **{f"src/pcre2/{file.name}": file for file in sorted(pcre2.glob("pcre2_*.[ch]"))},
        "src/pcre2/config.h": pcre2 / "config.h.generic",
        "src/pcre2/pcre2_chartables.c": pcre2 / "pcre2_chartables.c.dist",
        "src/yyjson.c": yyjson / "yyjson.c",
        "src/zstd.c": zstd / "zstd.c",
        "licenses/wasmtime.txt": wasmtime_license,
        "licenses/xxhash.txt": xxhash / "LICENSE",
        "licenses/zstd.txt": zstd / "LICENSE",
        "licenses/libmd.txt": libmd / "COPYING",
        "licenses/curl.txt": curl / "COPYING",
        "licenses/libedit.txt": trees["libedit"] / "COPYING",
        "licenses/brotli.txt": brotli / "LICENSE",
        "licenses/llhttp.txt": llhttp / "LICENSE",
        "licenses/zlib.txt": zlib / "LICENSE",
        "licenses/pcre2.txt": trees["pcre2"] / "LICENCE.md",
    }
    for name, file in copies.items():
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, out / name)
    (out / f"lib/libwasmtime{library.suffix}").chmod(0o755)

    _lay_out_libedit(out / "src/libedit", trees["libedit"] / "src")

    # The sdist's LICENSE is that of the Python binding. yyjson's own heads its header.
    notice = (yyjson / "yyjson.h").read_bytes().partition(b"*/")[0]
    (out / "licenses/yyjson.txt").write_bytes(notice + b"*/\n")
    defines = "".join(f"#define WASMTIME_FEATURE_{name}\n" for name in WASMTIME_FEATURES)
    (out / "include/wasmtime/conf.h").write_text(f"#pragma once\n{defines}")
    (out / "include/default_registries.h").write_text(
        _default_registries(trees["pip"], trees["npm"])
    )
    for name in edits.files([LIBMD]):
        text = (libmd / "src" / name).read_text("utf-8")
        (out / "src" / name).write_text(edits.apply([LIBMD], name, text), "utf-8")


def build(platform: str | None = None) -> Path:
    names = words("""
        wasmtime wasmtime-headers xxhash yyjson zstd brotli libmd curl zlib pcre2
        sqlite-amalgamation libedit llhttp pip npm
    """)
    trees = jobs.each(lambda name: sources.unpack(name, platform), names, width=6)
    return _layout(dict(zip(names, trees, strict=True)))
