"""The cache of compiled code drops what is not used."""

import os
import shutil
import time

import pytest
from support import BUILD, GUESTS, run, run_host

DAY = 86400

# A command that does nothing, with a name that makes each one's code an entry of its own.
HOST = r"""
import ortet, sys
def command(name):
    return (b"\0asm\1\0\0\0\1\4\1\x60\0\0\3\2\1\0\5\3\1\0\1\7\x13\2\6memory\2\0\6_start\0\0"
            b"\x0a\4\1\2\0\x0b\0\2\1" + name.encode())
box = ortet.Sandbox(runtime=ortet.Runtime(cache_dir=sys.argv[1]))
exec(sys.argv[2])
"""


def install(cache, name):
    run_host(HOST, cache, f"box.install('c', command({name!r}))")


def make_old(path, days):
    os.utime(path, (time.time() - days * DAY,) * 2)


def plant(cache, name, days, size=0):
    with open(cache / name, "wb") as file:
        file.truncate(size)
    make_old(cache / name, days)
    return name


@pytest.fixture
def cache(tmp_path):
    (folder := tmp_path / "cache").mkdir(0o700)
    return folder


@pytest.mark.parametrize("is_full", [False, True])
def test_adding_an_entry_prunes_by_age_and_sooner_when_full(cache, is_full):
    stale = [
        plant(cache, "a" * 32 + ".image", 31),
        plant(cache, "a" * 32 + ".image.lock", 31),
        plant(cache, "b" * 32 + ".code", 31),
        plant(cache, "c" * 32 + ".code.0123456789abcdef.tmp", 31),
    ]
    recent = plant(cache, "d" * 32 + ".code", 2)
    kept = [
        plant(cache, "e" * 32 + ".code", 0.5, (3 if is_full else 1) << 30),
        plant(cache, "notes.code", 400),
        plant(cache, "f" * 32 + ".txt", 400),
    ]
    install(cache, "a")
    left = set(os.listdir(cache))
    assert left >= set(kept) and left.isdisjoint(stale) and (recent in left) is not is_full


def test_using_an_entry_keeps_it(cache):
    install(cache, "a")
    (entry,) = cache.glob("*.code")
    make_old(entry, 31)
    install(cache, "a")
    install(cache, "b")
    assert entry.exists() and not list(cache.glob("*.pruned"))


def test_an_installed_command_still_runs_once_its_code_is_pruned(cache, tmp_path):
    install(cache, "a")
    (entry,) = cache.glob("*.code")
    make_old(entry, 31)
    install(cache, "b")
    assert not entry.exists()

    pack = shutil.copytree(GUESTS / "js", tmp_path / "js")  # for its code, which is slow to compile
    run([BUILD / "bin/ortet", "guests", "prepare", "--in-place", pack])
    for made in *pack.glob("*.code"), *pack.glob("*.image"):
        shutil.move(made, cache)
    script = """
for name in "az":
    box.files.write(name, command(name))
    box.js(f"require('fs').chmodSync('{name}', 0o755)").check()
    print(box.js(f"require('child_process').spawnSync('./{name}').status").check().value == 0)
"""
    assert run_host(HOST, cache, script).split() == ["True", "False"]
