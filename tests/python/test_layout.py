"""Includes point one way, as docs/architecture.md says."""

import re

import pytest
from support import ROOT

LOWER = {"base", "image", "engine", "vfs", "gate"}
ALLOWED = {
    "base": set(),
    "image": {"base"},
    "engine": {"base", "image"},
    "vfs": {"base"},
    "gate": {"base", "vfs"},
    "kernel": LOWER,
    "sandbox": LOWER | {"kernel"},
    "check": LOWER | {"kernel", "sandbox"},
}


def includes(folder):
    found = [
        (path.relative_to(ROOT), name)
        for path in sorted((ROOT / folder).rglob("*.[ch]"))
        for name in re.findall(r'^\s*#\s*include\s*["<]([^">]+)', path.read_text(), re.M)
    ]
    assert found, folder
    return found


def test_every_folder_of_the_library_has_a_rule():
    assert {path.name for path in (ROOT / "src").iterdir() if path.is_dir()} == set(ALLOWED)


@pytest.mark.parametrize("layer", ALLOWED)
def test_a_layer_includes_only_those_below_it(layer):
    forbidden = (set(ALLOWED) | {".."}) - ALLOWED[layer] - {layer}
    assert [pair for pair in includes(f"src/{layer}") if pair[1].split("/")[0] in forbidden] == []


@pytest.mark.parametrize("folder", ["cli", "python", "bench"])
def test_front_ends_use_the_public_header_alone(folder):
    private = set(ALLOWED) | {"..", "abi.h"}
    assert [pair for pair in includes(folder) if pair[1].split("/")[0] in private] == []


def test_only_the_engine_includes_wasmtime():
    users = {
        path.parent.as_posix()
        for folder in ("src", "include", "cli", "python")
        for path, name in includes(folder)
        if name.startswith("wasm")
    }
    assert users == {"src/engine"}
