"""Includes and calls point one way, as docs/architecture.md says."""

import re

import pytest
from support import BUILD, ROOT, run

# Each may use only those before it.
LAYERS = """base image engine vfs archive hostfs schema http store policy gate world kernel
    runtime sandbox format replay module check""".split()
KNOW_NO_WASM = LAYERS[LAYERS.index("vfs") : LAYERS.index("world")]
MOST_SOURCES = 22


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


@pytest.mark.parametrize("layer", LAYERS)
def test_no_folder_is_crowded(layer):
    assert len([*(ROOT / "src" / layer).glob("*.c")]) <= MOST_SOURCES


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_includes_only_those_below_it(layer):
    forbidden = forbidden_to(layer) | {".."}
    assert [pair for pair in includes(f"src/{layer}") if pair[1].split("/")[0] in forbidden] == []


@pytest.mark.parametrize("folder", ["cli", "python", "bench"])
def test_front_ends_use_the_public_header_alone(folder):
    private = {*LAYERS, "..", "abi.h"}
    assert [pair for pair in includes(folder) if pair[1].split("/")[0] in private] == []


def test_only_the_engine_includes_wasmtime():
    users = {
        path.parent.as_posix()
        for folder in ("src", "include", "cli", "python")
        for path, name in includes(folder)
        if name.startswith("wasm")
    }
    assert users == {"src/engine"}
