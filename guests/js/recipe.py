"""JavaScript: QuickJS-ng without its libc, with lib/ and node's library embedded as source."""

import json
import shutil
import zlib
from pathlib import Path

from builder import edits, libc, pack, sources, words, zig
from builder.cache import files_under, step

from . import c_libraries, icu, library, npm, patches, tuning

HERE = Path(__file__).parent

# src/engine.c lets scripts use 4 MiB. The rest is for the frames that report an overflow.
STACK = (4 << 20) + (256 << 10)

LIBRARIES = words("""fetch URL Intl crypto Buffer process node:fs node:path node:util node:assert
node:child_process node:events node:os node:readline node:crypto node:timers/promises
node:stream node:zlib node:http node:net node:vm node:test""")


@step
def _engine(out: Path, upstream: Path, changes: list[edits.Edit]) -> None:
    shutil.copytree(upstream, out, dirs_exist_ok=True)
    for name in edits.files(changes):
        text = edits.apply(changes, name, (upstream / name).read_text("utf-8"))
        (out / name).write_text(text, "utf-8")
    # The sdist's LICENSE is that of the Python binding. The engine's own heads its source.
    notice = (upstream / "quickjs.c").read_text("utf-8").partition("*/")[0]
    (out / "LICENSE").write_text(notice + "*/\n", "utf-8")


def quickjs() -> Path:
    """Its sources, with our edits."""
    return _engine(sources.unpack("quickjs") / "upstream-quickjs", patches.EDITS + tuning.EDITS)


def _zones(tzdata: Path) -> dict[str, bytes]:
    """Each distinct TZif file, and an index of them by zone name."""
    numbers: dict[bytes, int] = {}
    index = {}
    for name in (tzdata / "tzdata/zones").read_text().split():
        content = (tzdata / "tzdata/zoneinfo" / name).read_bytes()
        index[name] = numbers.setdefault(content, len(numbers))
    files = {f"zones/{number}": content for content, number in numbers.items()}
    return {"zones.json": json.dumps(index, sort_keys=True).encode(), **files}


@step
def _embedded(out: Path, ours: Path, theirs: Path, tzdata: Path) -> None:
    files = {name: path.read_bytes() for name, path in files_under(ours).items()}
    for name, path in files_under(theirs).items():
        files[f"{name}.z"] = zlib.compress(path.read_bytes(), 9)
    files |= _zones(tzdata)
    (out / "files.bin").write_bytes(b"".join(content + b"\0" for content in files.values()))
    rows, offset = [], 0
    for name, content in files.items():
        rows.append(f'    {{"{name}", bytes + {offset}, {len(content)}}},\n')
        offset += len(content) + 1
    (out / "embedded.c").write_text(
        '#include "guest.h"\n'
        'static const unsigned char bytes[] = {\n#embed "files.bin"\n};\n'
        f"const embedded_file embedded_files[] = {{\n{''.join(rows)}    {{0}},\n}};\n"
    )


@step
def _module(out: Path, cc: zig.Toolchain, objects: list[Path]) -> None:
    cc.link(out / "guest.wasm", objects, stack=STACK)


def build() -> Path:
    cc, engine = zig.toolchain(), quickjs()
    tzdata = sources.unpack("tzdata")
    embedded = _embedded(HERE / "lib", library.collect(cc.root), tzdata)
    ours = [*(HERE / "src").glob("*.c"), embedded / "embedded.c"]
    theirs = [engine / f"{name}.c" for name in ("dtoa", "libunicode")]

    def flags(file: Path) -> list[str]:
        common = ["-std=gnu23", "-O2", "-DNDEBUG", "-D_GNU_SOURCE", "-funsigned-char"]
        common += [f"-I{engine}"]
        if file in theirs:
            return [*common, "-w"]
        if file.name == "intl.c":
            common += icu.include_flags()
        if file.name == "engine.c":
            # A load of two values at once stalls while the stores of each are under way.
            common += ["-fno-slp-vectorize"]
        includes_theirs = file.name in ("engine.c", "regexp.c")
        warnings = ["-Wall", "-Werror", "-Wno-unused" if includes_theirs else "-Wextra"]
        headers = [f"-I{HERE / 'src'}", *c_libraries.headers_for(file.name)]
        return [*common, *warnings, "-Wno-unused-parameter", *headers]

    objects = cc.compile_all(ours + theirs, flags, label="compiling QuickJS")
    objects.append(icu.library(cc))
    (tzdata_license,) = tzdata.glob("*.dist-info/licenses/LICENSE")
    return pack.assemble(
        {
            "name": "js",
            "aliases": ["javascript", "node"],
            "pack": "js",
            "description": f"JavaScript (QuickJS-ng {sources.version('quickjs')})",
            "libraries": list(LIBRARIES),
        },
        _module(cc, [*libc.fixes(cc), *objects, *c_libraries.objects(cc)]) / "guest.wasm",
        files=[icu.data(), npm.files()],
        licenses={
            "icu": sources.unpack("icu") / "LICENSE",
            "npm": sources.unpack("npm") / "LICENSE",
            "quickjs": engine / "LICENSE",
            **library.licenses(),
            **c_libraries.licenses(),
            "tzdata": tzdata_license,
            **libc.licenses(cc),
        },
    )
