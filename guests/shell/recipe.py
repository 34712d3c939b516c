"""The shell: GNU bash as the resident guest, and the GNU tools and others as its programs."""

import io
import shutil
import tarfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath

from builder import BuildError, jobs, lock, pack, sources, words, zig
from builder.cache import file_sha256, files_under, step

from . import archivers, git, gnu, musl, others, ripgrep, toolchain, utilities

HERE = Path(__file__).parent
MEBIBYTE = 1 << 20
COMMAND_MAGIC = "\177ortet "

# Commands that are guests, and the language of each.
LANGUAGES = {"bash": "shell", "sh": "shell", "python": "python", "python3": "python", "node": "js"}
LANGUAGES |= dict.fromkeys(("pip", "pip3", "pytest"), "python")
LANGUAGES |= {"npm": "js", "npx": "js", "tsc": "typescript"}

LINKS = {
    "/bin": "/opt/shell/bin",
    "/usr/bin": "/opt/shell/bin",
    "/usr/share/zoneinfo": "/opt/shell/zoneinfo",
    **{
        f"/etc/{file.name}": f"/opt/shell/etc/{file.name}"
        for file in sorted(HERE.glob("files/etc/*"))
        if file.name != "gitconfig"  # git reads it in the pack, so that no sandbox pays for a link
    },
}

LIBRARIES = words("""coreutils find xargs grep sed awk diff patch tar gzip bc jq sqlite3 tree xxd
git make rg zip unzip xz zstd file column curl wget tool python3 pip node""")

GNU = words("bash coreutils findutils grep sed gawk diffutils patch tar gzip bc")
SOURCES = (
    *GNU,
    *words("jq sqlite-shell pcre2 util-linux procps tree xxd yyjson musl wasi-libc tzdata zig"),
    *words("git zlib curl make zip unzip xz-programs bzip2 zstd-programs file file-magic"),
    *words("strings envsubst libiconv glibc-locales ripgrep"),
)


@dataclass(frozen=True)
class Program:
    objects: list[Path]
    commands: list[str]  # in bin/, or at a path from the top of the pack
    stack: int = MEBIBYTE
    options: Sequence[str] = ()  # for the linker


@step
def _link(out: Path, name: str, cc: toolchain.Clang, inputs: list[str | Path], stack: int) -> None:
    toolchain.link(cc, out / "module.wasm", inputs, stack=stack, heap=MEBIBYTE)


def link(name: str, objects: list[Path], stack: int = MEBIBYTE, *first: str | Path) -> Path:
    """Takes the objects and options in `first`, and of the others those that are needed."""
    lazy: list[str | Path] = ["--start-lib", *objects, *musl.system_layer(), "--end-lib"]
    inputs = [*first, *lazy, musl.archive(), "--start-lib", toolchain.builtins(), "--end-lib"]
    return _link(name, toolchain.compiler(), inputs, stack) / "module.wasm"


def bash_build() -> gnu.Build:
    return gnu.Build("bash", ["-include", str(HERE / "src/bash.h"), "-DNEED_EXTERN_PC"])


def bash_flags(build: gnu.Build) -> list[str]:
    """For our files that include bash's headers."""
    flags = build.flags_of("shell.o")[len(build.flags) :]
    return [f"-isystem{flag[2:]}" if flag.startswith("-I") else flag for flag in flags]


def _bash() -> Path:
    build, matcher = bash_build(), "lib/sh/shmatch.o"
    objects = build.objects("bash", skip=[matcher, "lib/sh/netopen.o", "lib/sh/strtoimax.o"])
    objects += [build.compile(matcher, f"-I{gnu.regex_headers()}"), *gnu.regex()]
    ours = toolchain.compiler().compile_all(
        HERE.glob("src/bash_*.c"), [*bash_flags(build), "-Wall", "-Werror"]
    )
    return link("bash", [*objects, *others.own("json local_address")], 4 * MEBIBYTE, *ours)


def _gnu(package: str, *programs: str) -> dict[str, Program]:
    build = gnu.Build(package)
    return {Path(p).name: Program(build.objects(p), [Path(p).name]) for p in programs}


def _coreutils() -> dict[str, Program]:
    return {name: Program(*parts) for name, parts in gnu.coreutils().items()}


def _gawk() -> dict[str, Program]:
    return {"gawk": Program(gnu.Build("gawk").objects("gawk"), ["awk", "gawk"], 4 * MEBIBYTE)}


def _grep() -> dict[str, Program]:
    objects = gnu.Build("grep", [f"-I{others.pcre2_headers()}"]).objects("src/grep")
    return {"grep": Program([*objects, *others.pcre2()], ["grep"])}


def _named(names: str, make: Callable[[], list[Path]], stack: int = MEBIBYTE) -> dict[str, Program]:
    """A module with the first of its commands' names."""
    return {words(names)[0]: Program(make(), list(words(names)), stack)}


def _procps() -> dict[str, Program]:
    commands = {name: [name] for name in others.PROCPS} | {"pgrep": ["pgrep", "pkill"]}
    return {name: Program(others.procps(name), names) for name, names in commands.items()}


def _git() -> dict[str, Program]:
    return {"git": Program(git.program(), git.COMMANDS, 4 * MEBIBYTE)}


def _ripgrep() -> dict[str, Program]:
    return {"rg": Program(ripgrep.program(), ["rg"], options=ripgrep.LINK_OPTIONS)}


# The longest come first.
PARTS: list[Callable[[], dict[str, Program]]] = [
    _ripgrep,
    partial(_named, "sqlite3", others.sqlite),
    _git,
    _coreutils,
    _gawk,
    _grep,
    partial(_named, "jq", others.jq, 16 * MEBIBYTE),  # as its own tests of depth need
    partial(_gnu, "sed", "sed/sed"),
    partial(_gnu, "findutils", "find/find", "xargs/xargs"),
    partial(_gnu, "diffutils", "src/cmp", "src/diff", "src/diff3", "src/sdiff"),
    partial(_gnu, "patch", "src/patch"),
    partial(_gnu, "tar", "src/tar"),
    partial(_gnu, "gzip", "gzip"),
    _procps,
    partial(_named, "zstd unzstd zstdcat", archivers.zstd),
    partial(_named, "xz unxz xzcat lzma unlzma lzcat", archivers.xz),
    partial(_named, "bzip2 bunzip2 bzcat", archivers.bzip2),
    partial(_named, "zip", archivers.zip_),
    partial(_named, "unzip zipinfo", archivers.unzip),
    partial(_named, "nc netcat", others.netcat),
    partial(_named, "make", utilities.make, 8 * MEBIBYTE),
    *(
        partial(_named, name, getattr(utilities, name))
        for name in words("file iconv strings envsubst")
    ),
    *(partial(_named, name, getattr(others, name)) for name in words("bc tree xxd tool curl")),
    *(partial(_named, name, partial(others.util_linux, name)) for name in others.UTIL_LINUX),
]


def _write_tar(out: Path, files: dict[str, bytes]) -> None:
    programs = "bin/", f"{git.PROGRAMS}/", f"{git.TEMPLATES}/hooks/"
    folders = {str(parent) for name in files for parent in PurePosixPath(name).parents} - {"."}
    with tarfile.open(out, "w", format=tarfile.USTAR_FORMAT) as archive:
        for name in sorted(folders | files.keys()):
            entry, content = tarfile.TarInfo(name), files.get(name, b"")
            entry.mtime, entry.size = pack.FILE_TIME, len(content)
            entry.type = tarfile.DIRTYPE if name in folders else tarfile.REGTYPE
            entry.mode = 0o755 if name in folders or name.startswith(programs) else 0o644
            archive.addfile(entry, io.BytesIO(content))


@step
def _files(
    out: Path,
    modules: dict[str, Path],
    commands: dict[str, str],
    layers: list[Path],
    trees: list[Path],
) -> None:
    gzip, bzip2, tzdata = trees
    files = {name: file.read_bytes() for each in layers for name, file in files_under(each).items()}
    files |= {f"libexec/{name}.wasm": module.read_bytes() for name, module in modules.items()}
    for name, to in commands.items():
        path = str(PurePosixPath("/bin", name))[1:]
        files.setdefault(path, f"{COMMAND_MAGIC}{to}\n".encode())  # our hostname has more options
    files["bin/more"] = files["bin/less"]
    for name in words("gunzip zcat zgrep zdiff"):
        script = (gzip / f"{name}.in").read_text().replace("@GREP@", "grep")
        files[f"bin/{name}"] = script.replace(" @VERSION@", "").encode()
    files["bin/bzgrep"] = (bzip2 / "bzgrep").read_bytes()
    for name in (tzdata / "tzdata/zones").read_text().split():
        files[f"zoneinfo/{name}"] = (tzdata / "tzdata/zoneinfo" / name).read_bytes()
    _write_tar(out / "files.tar", files)


@step
def _pins(out: Path, pinned: list[lock.Source], recipe: Path, abi: list[Path]) -> None:
    """What the GPL asks for beside the binaries: where the sources are, and how they are built."""
    lines = ["# The sources of this pack. recipe.tar holds Ortet's changes and build scripts.\n"]
    for source in pinned:
        fields = {key: value for key, value in vars(source).items() if value and key != "name"}
        lines += [
            f"\n[{source.name}]\n",
            *(f"{k} = {' '.join(v.split())}\n" for k, v in fields.items()),
        ]
    (out / "sources.lock").write_text("".join(lines))
    files = {f"guests/shell/{name}": file for name, file in files_under(recipe).items()}
    files |= {f"guests/{file.relative_to(recipe.parent)}": file for file in abi}
    pack.write_tar(out / "recipe.tar", files)


@step
def _notices(out: Path, files: dict[str, Path]) -> None:
    """Licences that head a source file."""
    for name, file in files.items():
        (out / name).write_bytes(b"*/".join(file.read_bytes().split(b"*/")[:1]) + b"*/\n")


def _licenses() -> dict[str, Path]:
    tree = sources.unpack
    headed = {"xxd": tree("xxd") / "src/xxd/xxd.c", "yyjson": tree("yyjson") / "yyjson/yyjson.h"}
    (tzdata,) = tree("tzdata").glob("*.dist-info/licenses/LICENSE")
    util_linux = tree("util-linux") / "Documentation/licenses"
    return {
        **{name: tree(name) / "COPYING" for name in GNU},
        **{name: _notices(headed) / name for name in headed},
        **{
            f"util-linux-{kind}": util_linux / f"COPYING.{kind}"
            for kind in words("GPL-2.0-or-later LGPL-2.1-or-later BSD-4-Clause-UC")
        },
        **{name: tree(name) / "COPYING" for name in words("git make file envsubst")},
        **{name: tree(name) / "LICENSE" for name in words("zlib zip unzip bzip2 zstd-programs")},
        "xz": tree("xz-programs") / "COPYING.0BSD",
        "strings": tree("strings") / "COPYING3",
        "libiconv-and-glibc": tree("glibc-locales") / "COPYING.LIB",
        "ripgrep": ripgrep.licenses(),
        "procps": tree("procps") / "COPYING",
        "procps-library": tree("procps") / "COPYING.LIB",
        "jq": others.jq_tree() / "COPYING",
        "oniguruma": others.jq_tree() / "vendor/oniguruma/COPYING",
        "pcre2": tree("pcre2") / "LICENCE.md",
        "tree": tree("tree") / "LICENSE",
        "musl": tree("musl") / "COPYRIGHT",
        "tzdata": tzdata,
        "zig": zig.toolchain().root / "LICENSE",
    }


def _require_tools() -> None:
    if missing := [name for name in words("make cc tar") if not shutil.which(name)]:
        raise BuildError(f"the shell pack needs {' and '.join(missing)}")


def build(*more: Callable[[], dict[str, Program]]) -> Path:
    """`more` make further programs, such as those that the upstream test suites need."""
    _require_tools()

    def make(part: Callable[[], dict[str, Program]]) -> dict[str, tuple[Path, list[str]]]:
        return {
            name: (link(name, p.objects, p.stack, *p.options), p.commands)
            for name, p in part().items()
        }

    def make_bash() -> dict[str, tuple[Path, list[str]]]:
        return {"bash": (_bash(), [])}

    # What many parts need comes first, so that they do not queue for it.
    toolchain.headers()
    shared_steps: list[Callable[[], object]] = [musl.archive, musl.system_layer, toolchain.builtins]
    jobs.together(*(partial(gnu.Build, name) for name in ("coreutils", "gawk")), *shared_steps)
    parts = jobs.together(make_bash, *(partial(make, part) for part in (*PARTS, *more)))
    built = {name: made for part in parts for name, made in sorted(part.items())}
    bash, _ = built.pop("bash")
    modules = {name: module for name, (module, _) in built.items()}
    commands = {command: name for name, (_, names) in built.items() for command in names}
    trees = [sources.unpack(name) for name in words("gzip bzip2 tzdata")]
    files = _files(
        modules, commands | LANGUAGES, [HERE / "files", git.files(), utilities.files()], trees
    )
    shared = [*HERE.parent.glob("*abi.h"), HERE.parent / "common/wire.h", HERE.parent / "build.py"]
    shared += [HERE.parent / "common/reserve.h", HERE.parent / "python/libraries.py"]
    shared += [*HERE.parent.glob("builder/*.py"), *HERE.parent.glob("common/sqlite/*")]
    pins = _pins([lock.source(name) for name in SOURCES], HERE, sorted(shared))
    return pack.assemble(
        {
            "name": "shell",
            "aliases": ["bash", "sh"],
            "pack": "shell",
            "description": f"GNU bash {sources.version('bash')}",
            "license": "GPL-3.0-or-later",
            "libraries": list(LIBRARIES),
            "warmup": ":",
            "programs": [
                {
                    "name": name,
                    "module": f"libexec/{name}.wasm",
                    "module_sha256": file_sha256(module),
                }
                for name, module in modules.items()
            ],
            "links": LINKS,
        },
        bash,
        licenses=_licenses(),
        extra={"files.tar": files / "files.tar", **files_under(pins)},
    )
