"""Configures GNU packages, and learns from their makefiles what to compile and link.

make runs with a compiler that only takes notes. The real compiling then goes through the builder,
on all cores and cached file by file, and a change to a patch or to libc configures nothing anew.
"""

import os
import re
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from builder import jobs, words
from builder.cache import files_under, step

from . import toolchain

# musl has these, but they cannot work here, and the programs have other ways.
ABSENT = words("""
    mmap mremap madvise posix_madvise mincore timer_create timer_settime inotify_init dlopen dlclose
    dlsym dlerror socket getaddrinfo gethostbyname getservbyname getservent getpeername sigaltstack
    getloadavg copy_file_range fallocate posix_fallocate splice sendfile syncfs prctl getxattr
    setxattr listxattr lgetxattr llistxattr posix_fadvise iconv iconv_open
""")

NOTE_TAKER = """#!/bin/sh
case " $* " in *" -E "*) exec "${0%/*}/cc" "$@" ;; esac
{ printf '%s\\t' "$PWD" "$@"; echo; } >> "${0%/*}/notes"
case $1 in cr | cru | crD | rc) : > "$2"; exit ;; esac
for word; do
    [ "$last" = -o ] && { : > "$word"; chmod +x "$word"; exit; }
    case $word in *.c) source=${word##*/} ;; esac
    last=$word
done
: > "${source%.c}.o"
"""


@dataclass(frozen=True)
class Package:
    options: Sequence[str]
    # Each is the arguments of one run of make.
    goals: Sequence[Sequence[str]]


def _script(path: Path, text: str) -> Path:
    path.write_text(text)
    path.chmod(0o755)
    return path


def _libc_names(cc: toolchain.Clang) -> set[str]:
    listed = re.findall(r"(?m)^(?:\.globl|\.weak|WEAKTIME64) (\w+)", _musl_symbols(cc).read_text())
    return {name for name in listed if not name.endswith("64")} - set(ABSENT)


def _musl_symbols(cc: toolchain.Clang) -> Path:
    return cc.root / "lib/libc/musl/libc.S"


def _probe_compiler(folder: Path, cc: toolchain.Clang, headers: Path) -> Path:
    """A compiler for configure. It links against a list of names, so it needs no libc yet."""
    arithmetic = [f"__{op}tf{n}" for op in words("add sub mul div") for n in "3"]
    arithmetic += [f"__{op}tf2" for op in words("eq ne lt le gt ge unord extendsf extenddf")]
    arithmetic += words("__trunctfdf2 __trunctfsf2 __fixtfsi __floatsitf __floatditf __multi3")
    (folder / "names").write_text("\n".join([*sorted(_libc_names(cc)), *arithmetic]) + "\n")
    for library in "m", "pthread":
        (folder / f"lib{library}.a").write_text("!<arch>\n")
    zig = shlex.quote(str(cc.program))
    _script(folder / "wasm-ld", f'#!/bin/sh\nexec {zig} wasm-ld --threads=1 "$@"\n')
    clang = [str(cc.program), "clang", *toolchain.TARGET, "-Qunused-arguments"]
    includes = ["-isystem", str(headers), "-isystem", str(cc.root / "lib/include")]
    linking = ["-nostdlib", f"-fuse-ld={folder}/wasm-ld", f"-L{folder}", "-Wl,--no-entry"]
    linking += ["-Wl,--no-gc-sections", f"-Wl,--allow-undefined-file={folder}/names"]
    command = shlex.join([*clang, *includes, *linking])
    return _script(folder / "cc", f'#!/bin/sh\nexec {command} "$@"\n')


def _known_answers(cc: toolchain.Clang, headers: Path, script: str) -> dict[str, str]:
    """What can be read off musl, which spares configure half of its probes."""
    asked = set(re.findall(r"\w+", script))
    files = files_under(headers)
    declared = {w for file in files.values() for w in re.findall(r"(\w+) ?\(", file.read_text())}
    answers = {f"ac_cv_func_{name}": "no" for name in ABSENT}
    for name in sorted(_libc_names(cc) & asked):
        answers[f"ac_cv_func_{name}"] = "yes"
        if name in declared:
            answers[f"ac_cv_have_decl_{name}"] = "yes"
    for name in files:
        if name in script:
            answers["ac_cv_header_" + re.sub(r"\W", "_", name)] = "yes"
    return answers


@step
def configure(
    out: Path,
    name: str,
    source: Path,
    options: Sequence[str],
    cc: toolchain.Clang,
    headers: Path,
    earlier: Path | None,
) -> None:
    """Runs configure in out/build. `earlier` is another's result, whose answers this one reuses."""
    tools, build = out / "tools", out / "build"
    tools.mkdir()
    build.mkdir()
    script = (source / "configure").read_text("utf-8", "replace")
    lines = [f"{k}=${{{k}={v}}}" for k, v in _known_answers(cc, headers, script).items()]
    if earlier:
        shared = r"(?m)^(?:ac|gl|gt|am)_cv_(?!env_|prog_|path_|build|host)\w+=\$\{.*\}$"
        lines += re.findall(shared, (earlier / "answers").read_text())
    (out / "answers").write_text("\n".join(lines) + "\n")
    compiler = _probe_compiler(tools, cc, headers)
    common = ["--host=wasm32-unknown-linux-musl", "--prefix=/usr", f"--cache-file={out}/answers"]
    common += [f"CC={compiler}", "CFLAGS=-std=gnu17", "CPPFLAGS=", "LDFLAGS=", "LIBS="]
    common += ["AR=true", "RANLIB=true", "PKG_CONFIG=false", "cross_compiling=yes"]
    jobs.run([source / "configure", *common, *options], cwd=build, env={"CONFIG_SITE": os.devnull})


@step
def plan(out: Path, name: str, configured: Path, goals: Sequence[Sequence[str]]) -> None:
    """Leaves the generated sources in out/build, and make's commands in out/notes."""
    build = out / "build"
    shutil.copytree(configured / "build", build, symlinks=True)
    shutil.copy(configured / "tools/cc", out / "cc")
    taker = _script(out / "note", NOTE_TAKER)
    # A source's times must not start autoconf, nor a copy's config.status.
    fixed = [f"--assume-old={file}" for file in words("Makefile config.status config.h stamp-h1")]
    fixed += [f"{tool}=true" for tool in words("RANLIB AUTOCONF AUTOMAKE AUTOHEADER ACLOCAL")]
    for goal in goals:
        command = ["make", *fixed, f"CC={taker}", f"AR={taker}", *goal]
        jobs.run(command, cwd=build, env={"MAKEFLAGS": ""})


@dataclass
class Plan:
    """Paths of objects, archives and programs are relative to the build folder."""

    compiles: dict[str, tuple[Path, list[str]]] = field(default_factory=dict)
    members: dict[str, list[str]] = field(default_factory=dict)  # of archives and programs

    def objects(self, made: str) -> list[str]:
        if made in self.compiles:
            return [made]
        return list(dict.fromkeys(o for part in self.members[made] for o in self.objects(part)))


def _inputs(arguments: list[str], folder: Path) -> list[Path]:
    """The objects and archives of a command, with -L and -l looked up."""
    places = [folder / word[2:] for word in arguments if word.startswith("-L")]
    found = []
    for word in arguments:
        if word.startswith("-l"):
            found += [file for place in places if (file := place / f"lib{word[2:]}.a").exists()]
        elif word.endswith((".o", ".a")):
            found.append(folder / word)
    return found


def read_plan(planned: Path) -> Plan:
    build, result = planned / "build", Plan()

    def relative(path: Path) -> str:
        return os.path.relpath(path, build)

    for line in (planned / "notes").read_text().splitlines():
        place, *arguments = line.rstrip("\t").split("\t")
        folder, target = Path(place), ""
        if "-o" in arguments:
            at = arguments.index("-o")
            target = arguments[at + 1]
            del arguments[at : at + 2]
        if "-c" in arguments:
            (source,) = (folder / word for word in arguments if word.endswith(".c"))
            flags = [
                f"-I{os.path.normpath(folder / word[2:])}" if word.startswith("-I") else word
                for word in arguments
                if word.startswith(("-I", "-D", "-U", "-std"))
            ]
            made = relative(folder / (target or f"{source.stem}.o"))
            result.compiles[made] = Path(os.path.normpath(source)), flags
            continue
        if not target:
            target, arguments = arguments[1], arguments[2:]
        result.members[relative(folder / target)] = [*map(relative, _inputs(arguments, folder))]
    return result
