"""examples/git_objects: a Rust guest reads a repository that git made."""

import hashlib
import os
import random
import subprocess
import sys
import zlib

import ortet
import pytest
from command_line import cli
from support import PATIENCE, ROOT, run
from wasm_support import PATIENT

EXAMPLE = ROOT / "examples/git_objects"
ABSENT, STORE_FAILED, GARBAGE = -1, -2, -3

# The first of these may have to fetch Rust and build the guest.
pytestmark = [pytest.mark.full, pytest.mark.timeout(1800)]


@pytest.fixture(scope="module")
def guest_path():
    return run([sys.executable, EXAMPLE / "build.py"]).strip()


@pytest.fixture
def git(tmp_path):
    """Runs git in a new repository with two commits and a tag."""
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "GIT_CONFIG_NOSYSTEM": "1"}
    settings = "-c user.name=Tester -c user.email=tester@example.com -c core.quotePath=false"

    def ask(*words):
        return subprocess.check_output(["git", *settings.split(), *words], cwd=tmp_path, env=env)

    ask("init", "-q")
    (tmp_path / "src").mkdir()
    (tmp_path / "link").symlink_to("src")
    files = {"empty": b"", "src/é b.bin": random.Random(1).randbytes(300_000), "src/a.py": b"a\n"}
    for message in "First", "Second\n\nWith a body.":
        for name, data in files.items():
            (tmp_path / name).write_bytes(data and data + message.encode())
        (tmp_path / "src/a.py").chmod(0o755)
        ask("add", ".")
        ask("commit", "-qm", message)
    ask("tag", "-am", "A release", "v1")
    return ask


@pytest.fixture
def store(git, tmp_path):
    return ortet.DirStore(tmp_path / ".git")


def show(instance, name):
    address = instance.call("alloc", len(name))
    instance.write(address, name)
    answer = instance.call("show", address, len(name))
    if answer < 0:
        return answer
    text = instance.read(answer >> 32, answer & 0xFFFFFFFF)
    instance.call("dealloc", answer >> 32, len(text))
    return text


def test_it_reads_every_object_as_git_does(guest_path, git, store):
    listing = git("cat-file", "--batch-all-objects", "--batch-check").decode().splitlines()
    objects = {name: kind for name, kind, _ in map(str.split, listing)}
    assert set(objects.values()) == {"blob", "tree", "commit", "tag"}
    with ortet.Module(guest_path).start(PATIENT, False, store.grant(read="objects/")) as instance:
        for name, kind in objects.items():
            wanted = f"{kind}\n".encode() + git("cat-file", "-p", name)
            assert show(instance, name) == show(instance.fork(), name) == wanted
        assert show(instance, "0" * 40) == ABSENT
        assert show(instance.fork(store=store.grant(read="refs/")), name) == STORE_FAILED


def test_it_rejects_garbage(guest_path, store):
    def plant(loose, stored=None):
        name = hashlib.sha1(loose).hexdigest()
        store.put(
            f"objects/{name[:2]}/{name[2:]}", zlib.compress(loose) if stored is None else stored
        )
        return name

    names = [
        plant(b"garbage"),
        plant(b"blob 99\0short"),
        plant(b"tree 9\0" + b"100644 a\0"),
        plant(b"commit 8\0no tree\n"),
        plant(b"blob 1\0a", stored=b"not deflated"),
        plant(b"blob 1\0b", stored=b""),
        plant(b"blob 1\0c", stored=zlib.compress(b"blob 1\0d")),
        plant(b"blob 30000000\0" + bytes(30_000_000)),
    ]
    with ortet.Module(guest_path).start(PATIENT, store=store) as instance:
        assert {show(instance, name) for name in [*names, "../HEAD"]} == {GARBAGE}
        assert instance.call("fsck") == len(names)
    assert store.get("reports/rejected").decode().split() == sorted(names)


def test_the_example_and_the_command_line_run_it(guest_path, git, tmp_path):
    output = run([sys.executable, EXAMPLE / "log.py", guest_path, tmp_path])
    assert output == git("log", "--format=%H %s").decode() + git("ls-tree", "HEAD").decode()
    words = ["--store", tmp_path / ".git", "--timeout", f"{PATIENCE}s", "--invoke", "fsck"]
    assert cli("wasm", guest_path, *words) == (0, "0\n", "")
