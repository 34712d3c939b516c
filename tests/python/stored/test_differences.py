"""Snapshots stored as their difference from a base."""

import random

import ortet
import pytest
from support import GUESTS

NOISE = random.Random(1).randbytes(1 << 20)


@pytest.fixture
def base():
    with ortet.Sandbox(files={"big": NOISE, "old/a": "a", "b": "b"}) as box:
        box.python("data = open('big', 'rb').read(); file = open('b')").check()
        return box.snapshot()


def after(snapshot, code, language="python", **options):
    with snapshot.fork(**options) as box:
        box.run(code, language)
        return box.snapshot()


def test_a_difference_is_small_and_opens_on_a_copy_of_its_base(base, tmp_path):
    child = after(base, "x = 7; f = open('big', 'r+b'); f.write(b'new'); f.close()")
    assert len(child.to_bytes(base=base)) < 100_000 and len(child.to_bytes()) > 2_000_000
    child.save(tmp_path / "child", base=base, key="k")
    copy = ortet.Snapshot.from_bytes(base.to_bytes())
    loaded = ortet.Snapshot.load(tmp_path / "child", base=copy, key="k")
    assert loaded.hash() == child.hash() and copy.hash() == base.hash()
    assert loaded.files.read("big") == b"new" + NOISE[3:]
    assert loaded.fork().python("x, len(data), file.read()").value == [7, 1 << 20, "b"]


def test_any_state_is_a_difference_from_any_other(base):
    states = [
        base,
        ortet.Sandbox().snapshot(),
        ortet.Sandbox(files={"big/in": "a folder now", "old": bytes(40_000)}).snapshot(),
        after(base, "import os, shutil; shutil.rmtree('old'); os.remove('b'); os.mkdir('new')"),
        after(base, "open('big', 'r+b').truncate(20_000); more = bytearray(30 << 20)"),
        after(base, "open('big', 'r+b', buffering=0).write(bytes(50_000)); open('c', 'w')"),
        after(base, "var n = 1", "js"),
        after(
            base, "tools.f()", tools={"f": lambda: 1}, policy={"tools": {"f": {"approve": True}}}
        ),
    ]
    for one in states:
        for other in states:
            data = one.to_bytes(base=other)
            assert ortet.Snapshot.from_bytes(data, base=other).hash() == one.hash()


def test_a_difference_needs_its_base(base, tmp_path):
    child = after(base, "x = 1")
    data = child.to_bytes(base=base)
    (tmp_path / "child").write_bytes(data)
    for attempt, cause in [
        (lambda: ortet.Snapshot.from_bytes(data), "with its base"),
        (lambda: ortet.Snapshot.from_bytes(data, base=base, files_only=True), "only whole"),
        (lambda: ortet.inspect(tmp_path / "child"), "with its base"),
        (lambda: ortet.Snapshot.from_bytes(data, base=child), "another base"),
    ]:
        with pytest.raises(ortet.SnapshotError, match=cause):
            attempt()
    with pytest.raises(ortet.InvalidTypeError, match="base must be a Snapshot"):
        child.to_bytes(base=data)
    other = ortet.Runtime(guests=[GUESTS / "python"])
    with pytest.raises(ortet.InvalidError, match="another runtime"):
        ortet.Snapshot.from_bytes(data, base=base, runtime=other)
    assert ortet.Snapshot.from_bytes(child.to_bytes(), base=base).hash() == child.hash()
