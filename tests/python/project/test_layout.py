"""Includes and calls point one way, and structs stay private, as docs/architecture.md says."""

import json
import re
import shlex
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from support import BUILD, ROOT, run

# Each may use only those before it.
LAYERS = """base image engine vfs archive hostfs git schema http store policy gate world kernel
    runtime packages sandbox format replay module check""".split()
KNOW_NO_WASM = LAYERS[LAYERS.index("vfs") : LAYERS.index("world")]
MOST_SOURCES = 22
SOURCE_SUFFIXES = {".c", ".cpp", ".go", ".js", ".py"}

# Beside each folder's private.h.
PRIVATE_HEADERS = {
    f"kernel/{name}.h" for name in ("runner", "syscall", "processes", "stock", "machine/machine")
}

# Structs that others hold by value: the header, the folders that may use the fields, and the
# fields that anyone may.
HELD_BY_VALUE = {
    "event_log": ("gate/event_log.h", {"gate"}, []),
    "call_table": ("gate/call_table.h", {"gate"}, []),
    "gate_state": ("gate/gate_state.h", {"gate"}, []),
    "world": ("world/world.h", {"world", "kernel"}, ["files"]),
    "history": ("sandbox/history.h", {"sandbox"}, []),
    "run": ("sandbox/run.h", {"sandbox"}, []),
}


def forbidden_to(layer):
    above = LAYERS[LAYERS.index(layer) + 1 :]
    return {*above, *(["image", "engine"] if layer in KNOW_NO_WASM else [])}


@pytest.fixture(scope="module")
def calls():
    """(source, symbol, the source that defines it), whichever header declares it."""
    defined, used = {}, []
    for path in sorted((ROOT / "src").rglob("*.c")):
        source = path.relative_to(ROOT / "src")
        for line in run(
            ["nm", "-gP", BUILD / f"src/CMakeFiles/ortet_objects.dir/{source}.o"]
        ).splitlines():
            symbol, kind = line.split()[:2]
            if kind == "U":
                used.append((source, symbol))
            else:
                defined[symbol] = source
    found = [(source, symbol, defined[symbol]) for source, symbol in used if symbol in defined]
    assert len(found) > 1000
    return found


def mark_fields(text, struct, public):
    """The header, with the compiler told to name the struct at each use of a private field."""
    body = re.search(rf"struct {struct} \{{\n(.*?)\n\}}", text, re.S)
    fields = re.sub(r"/\*.*?\*/", "", body[1], flags=re.S).split(";")[:-1]
    mark = f'__attribute__((deprecated("field of {struct}")))'
    marked = [f"{'' if field.split()[-1] in public else mark} {field};" for field in fields]
    return text[: body.start(1)] + "".join(marked) + text[body.end(1) :]


@pytest.fixture(scope="module")
def field_uses(tmp_path_factory):
    """(struct, the file that uses a private field of it), as the compiler finds them."""
    marked = tmp_path_factory.mktemp("headers")
    for struct, (header, _, public) in HELD_BY_VALUE.items():
        (marked / header).parent.mkdir(exist_ok=True)
        (marked / header).write_text(
            mark_fields((ROOT / "src" / header).read_text(), struct, public)
        )
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    entry = next(each for each in entries if each["file"].endswith("src/sandbox/run.c"))
    compiler, *flags = shlex.split(entry["command"].partition(" -o ")[0])
    sources = [
        path
        for layer in LAYERS[LAYERS.index("gate") :]
        for path in (ROOT / "src" / layer).glob("*.c")
    ]
    done = subprocess.run(
        [compiler, f"-I{marked}", *flags, "-fsyntax-only", "-Wno-error", *sources],
        cwd=entry["directory"],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-2000:]
    found = re.findall(r"^(.+?):\d+:\d+: .*: field of (\w+)", done.stderr, re.M)
    return {(struct, Path(path)) for path, struct in found}


def includes(folder):
    found = [
        (path.relative_to(ROOT), name)
        for path in sorted((ROOT / folder).rglob("*.[ch]"))
        for name in re.findall(r'^\s*#\s*include\s*["<]([^">]+)', path.read_text(), re.M)
    ]
    assert found, folder
    return found


def test_every_folder_of_the_library_has_a_rule():
    assert {path.name for path in (ROOT / "src").iterdir() if path.is_dir()} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_calls_only_those_below_it(calls, layer):
    forbidden = forbidden_to(layer) | {"ortet.c"}
    ours = [call for call in calls if call[0].parts[0] == layer]
    assert ours and [call for call in ours if call[2].parts[0] in forbidden] == []


@pytest.mark.parametrize("top", ["src", "cli", "python", "guests", "tools", "tests", "bench"])
def test_no_folder_is_crowded(top):
    sources = [path for path in (ROOT / top).rglob("*") if path.suffix in SOURCE_SUFFIXES]
    ((folder, count),) = Counter(path.parent for path in sources).most_common(1)
    assert count <= MOST_SOURCES, folder


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_includes_only_those_below_it(layer):
    forbidden = forbidden_to(layer) | {".."}
    assert [pair for pair in includes(f"src/{layer}") if pair[1].split("/")[0] in forbidden] == []


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_includes_no_private_header_of_another(layer):
    foreign = [pair for pair in includes(f"src/{layer}") if not pair[1].startswith(f"{layer}/")]
    assert [
        (path, name)
        for path, name in foreign
        if name in PRIVATE_HEADERS or name.endswith("/private.h")
    ] == []


@pytest.mark.parametrize(
    ("struct", "layer"),
    [
        ("kernel", "kernel"),
        ("job", "kernel"),
        ("gate", "gate"),
        ("calls", "gate"),
        ("ortet_sandbox", "sandbox"),
    ],
)
def test_the_sandbox_the_kernel_and_the_gate_are_opaque(struct, layer):
    headers = (ROOT / "src").rglob("*.h")
    defining = [path for path in headers if f"struct {struct} {{" in path.read_text()]
    assert defining == [ROOT / "src" / layer / "private.h"]


@pytest.mark.parametrize("struct", HELD_BY_VALUE)
def test_only_its_owner_uses_the_fields_of_a_struct_held_by_value(field_uses, struct):
    owners = HELD_BY_VALUE[struct][1]
    users = [path for name, path in field_uses if name == struct]
    assert users and [path for path in users if path.parent.name not in owners] == []


@pytest.mark.parametrize("layer", ["vfs", "runtime", "sandbox", "format"])
def test_a_source_is_declared_in_the_header_of_its_own_name(calls, layer):
    private = {
        word
        for path in (ROOT / "src" / layer).glob("private.h")
        for word in re.findall(r"(\w+)\(", path.read_text())
    }
    ours = {
        (ROOT / "src" / source.with_suffix(".h"), symbol)
        for _, symbol, source in calls
        if source.parts[0] == layer and symbol.startswith("ortet__") and symbol not in private
    }
    declared = {pair for pair in ours if pair[0].is_file() and pair[1] in pair[0].read_text()}
    assert ours and ours - declared == set()


def test_the_architecture_page_lists_the_layers_in_order():
    page = (ROOT / "docs/architecture.md").read_text()
    assert re.findall(r"^\| `src/(\w+)/` \|", page, re.M) == LAYERS


@pytest.mark.parametrize("folder", ["cli", "python", "node", "bench"])
def test_front_ends_use_the_public_header_alone(folder):
    private = {*LAYERS, "..", "abi.h"}
    assert [pair for pair in includes(folder) if pair[1].split("/")[0] in private] == []


def test_only_the_engine_includes_wasmtime():
    users = {
        path.parent.as_posix()
        for folder in ("src", "include", "cli", "python", "node")
        for path, name in includes(folder)
        if name.startswith("wasm")
    }
    assert users == {"src/engine"}
