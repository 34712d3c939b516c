"""The `python` pack: CPython with its standard library, SQLite and the compression libraries.

Another Python guest calls `base()` and hands its own modules and files to `assemble()`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from builder import GUESTS, deb, jobs, libc, pack, side, sources, zig
from builder.cache import step

from . import (
    bridge,
    bytecode,
    installers,
    interpreter,
    libraries,
    media_types,
    native,
    stdlib,
    zones,
)

HERE = Path(__file__).parent
STACK_SIZE = 8 << 20
LIBRARIES = ("sqlite3", "zlib", "bz2", "lzma", "decimal", "hashlib", "zoneinfo", "asyncio")


@dataclass(frozen=True)
class Base:
    """All of a Python guest but the last link."""

    cc: zig.Toolchain
    include: Path
    compiler: bytecode.Compiler
    link_inputs: Sequence[Path]
    layers: Sequence[Path]
    licenses: Mapping[str, Path]
    offered: Path  # see native.loader


def headers() -> Path:
    """Lets extensions compile while the interpreter itself is still being built."""
    return interpreter.headers(bridge.bridged_headers(sources.unpack("cpython")))


def sqlite_headers() -> Path:
    return sources.unpack("sqlite-amalgamation") / "sqlite"


def base() -> Base:
    names = ["zig", "cpython", "wasmtime", "zlib", "bzip2", "xz", "sqlite-amalgamation", "tzdata"]
    trees = dict(zip(names, jobs.each(sources.unpack, names, width=len(names)), strict=True))
    cc, source, include = zig.toolchain(), trees["cpython"], headers()
    bridged = bridge.bridged(source)

    # The two longest single jobs go first.
    sqlite, _, core = jobs.together(
        lambda: libraries.sqlite(cc, trees["sqlite-amalgamation"]),
        lambda: libc.prepare(cc),
        lambda: interpreter.core(cc, bridged, include),
    )
    fixes = [*libc.fixes(cc, own=["memchr"]), libc.posix(cc), libc.exp_and_log(cc)]
    tool, loader, runtimes, *parts = jobs.together(
        lambda: bytecode.tool(cc, include, [*fixes, core / "lib.a"], trees["wasmtime"]),
        lambda: native.loader(cc, include, core / "lib.a", native.compatibility_headers()),
        lambda: native.runtime_libraries(cc, native.UNWINDER, side.MARK),
        lambda: interpreter.modules(cc, bridged, include, libraries.header_folders()),
        lambda: libraries.zlib(cc, trees["zlib"]),
        lambda: libraries.bzip2(cc, trees["bzip2"]),
        lambda: libraries.xz(cc, trees["xz"]),
    )
    compiler = bytecode.Compiler(tool, trees["wasmtime"], bytecode.magic_number(source))
    changed = stdlib.overlaid(source / "Lib", HERE / "lib")
    frozen, *layers = jobs.together(
        lambda: stdlib.frozen(
            cc, compiler, source, include, stdlib.frozen_sources(source, changed)
        ),
        lambda: stdlib.library(compiler, source, trees["tzdata"]),
        lambda: stdlib.changes(compiler, changed),
        lambda: installers.layer(compiler, source),
    )
    types = deb.unpack("media-types")
    layers.append(media_types.layer(types))
    licenses = {
        **libc.licenses(cc),
        "cpython": source / "LICENSE",
        "cpython-bundled": source / "Doc/license.rst",
        "pythoncapi-compat": native.compatibility_headers() / "COPYING",
        "libc++": cc.root / "lib/libcxx/LICENSE.TXT",
        "pip": installers.pip_license(),
        "zlib": trees["zlib"] / "LICENSE",
        "bzip2": trees["bzip2"] / "LICENSE",
        "xz": trees["xz"] / "COPYING.0BSD",
        "media-types": types / "usr/share/doc/media-types/copyright",
        "sqlite": sqlite / "LICENSE",
        "tzdata": min(trees["tzdata"].glob("*.dist-info/**/LICENSE")),
    }
    archives = [part / "lib.a" for part in (frozen, core, *parts, sqlite)]
    inputs = [*fixes, zones.reader(cc), loader / "lib.a", *archives]
    return Base(cc, include, compiler, inputs, [*layers, runtimes], licenses, loader / "offered")


@step
def _link(
    out: Path,
    cc: zig.Toolchain,
    include: Path,
    ours: Sequence[Path],
    modules: Sequence[str],
    inputs: Sequence[Path],
    cxx: bool,
) -> None:
    """`ours` is the folder of the runtime's sources, abi.h, common/, and what else they include."""
    lines = [f'MODULE("{name}", PyInit_{name.replace(".", "_")})\n' for name in modules]
    (out / "modules.inc").write_text("".join(lines))
    flags = [*interpreter.core_flags(include), "-DPy_BUILD_CORE", "-O2", f"-I{out}"]
    flags += [
        "-fno-strict-aliasing",  # heap.c uses a block as words and as links
        "-Wall",
        "-Werror=implicit-function-declaration",
        f"-I{ours[1].parent}",
        *(f"-I{folder}" for folder in ours[2:] if folder.is_dir()),
    ]
    own = [file for part in (".", "system", "threads") for file in (ours[0] / part).glob("*.c")]
    objects = cc.compile_all([*own, *ours[2].glob("sqlite/*.c")], flags)
    # Some of ours replace members of libc too, so they come before CPython's archives.
    at = [path.suffix for path in inputs].index(".a")
    ordered: list[str | Path] = [
        *inputs[:at],
        *objects,
        *inputs[at:],
        *bytecode.EMULATIONS,
        *native.LINK_FLAGS,
    ]
    cc.link(out / "guest.wasm", ordered, stack=STACK_SIZE, cxx=cxx)


def assemble(
    python: Base,
    manifest: Mapping[str, object],
    *,
    modules: Mapping[str, Sequence[Path]] | None = None,
    link_inputs: Sequence[Path] = (),
    layers: Sequence[Path] = (),
    licenses: Mapping[str, Path] | None = None,
    built_in: Mapping[str, Sequence[str]] | None = None,
    cxx: bool = False,
) -> Path:
    """`modules` maps the dotted name of each extension to its objects, whose init function is
    PyInit_ and that name with underscores. `layers` are folders to lay over the guest's prefix.
    `built_in` gives the version and the modules of each project that no package may replace."""
    modules, built_in = modules or {}, built_in or {}
    ours = [HERE / "src", GUESTS / "abi.h", GUESTS / "common", sqlite_headers()]
    ours += [
        GUESTS / "process_abi.h",
        GUESTS / "semaphore_abi.h",
        GUESTS / "socket_abi.h",
        GUESTS / "thread_abi.h",
        GUESTS / "machine_abi.h",
        GUESTS / "bytecode_abi.h",
        GUESTS / "quick_abi.h",
    ]
    # What replaces a member of libc or libc++ must come before anything that calls for it.
    inputs = [*python.link_inputs, *link_inputs, *chain(*modules.values())]
    linked = _link(python.cc, python.include, ours, list(modules), inputs, cxx)
    files = [*python.layers, *layers]
    files.append(
        native.lists(
            sources.unpack("cpython"),
            python.offered,
            files,
            list(built_in),
            native.MANIFEST["wheel_tags"],
        )
    )
    about = {"name": "python", "aliases": ["py", "python3"], "built_in": built_in}
    return pack.assemble(
        {**about, **native.MANIFEST, **manifest},
        linked / "guest.wasm",
        files=files,
        licenses={**python.licenses, **(licenses or {})},
    )


def build() -> Path:
    description = f"CPython {sources.version('cpython')}"
    return assemble(base(), {"pack": "python", "description": description, "libraries": LIBRARIES})
