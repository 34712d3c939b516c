"""Bytecode that the host keeps for all sandboxes."""

import os
import shutil

import ortet
import pytest
from support import GUESTS, PATIENCE

PADDING = "# " + "padding " * 100 + "\n"
MODULE = PADDING + "def fail():\n    raise KeyError(__name__)\nANSWER = 'as written'\n"


class Host:
    """A runtime with a cache of its own."""

    def __init__(self, folder):
        self.folder = folder / "bytecode"
        self.runtime = ortet.Runtime(guests=[GUESTS / "python"], cache_dir=folder)

    def box(self, **options):
        return ortet.Sandbox(runtime=self.runtime, limits=ortet.Limits(timeout=PATIENCE), **options)

    def entries(self):
        return sorted(self.folder.glob("*/*"))

    def empty(self):
        shutil.rmtree(self.folder, ignore_errors=True)


@pytest.fixture(scope="module")
def shared_host(tmp_path_factory):
    return Host(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def host(shared_host):
    shared_host.empty()
    return shared_host


def test_one_entry_serves_any_sandbox_and_any_path(host, tmp_path):
    for name in "given", "mounted":
        (tmp_path / name).mkdir()
        (tmp_path / name / f"{name}.py").write_text(MODULE)
    box = host.box(files={"own.py": MODULE})
    assert box.python("import own; own.ANSWER").value == "as written"
    (entry,) = host.entries()
    made = entry.stat()

    mount = ortet.Mount(tmp_path / "mounted", "/repo", "rw")
    other = host.box(packages=[tmp_path / "given"], mounts=[mount])
    error = other.python(
        "import sys; sys.path.append('/repo'); import mounted; mounted.fail()"
    ).error
    assert 'File "/repo/mounted.py", line 3, in fail' in error.traceback
    assert (
        other.python("import given; given.fail.__code__.co_filename").value
        == "/opt/packages/given.py"
    )
    assert host.entries() == [entry] and entry.stat().st_ctime_ns == made.st_ctime_ns
    assert sorted(path.name for path in tmp_path.glob("*/*")) == ["given.py", "mounted.py"]


def test_an_edit_is_seen_whatever_its_size_and_time(host, tmp_path):
    file, mounts = tmp_path / "lib.py", [ortet.Mount(tmp_path, "/home/user")]
    for text in "as written", "as altered":
        file.write_text(MODULE.replace("as written", text))
        os.utime(file, (1, 1))
        assert host.box(mounts=mounts).python("import lib; lib.ANSWER").value == text


def test_a_guest_cannot_plant_code_for_another(host):
    plant = """
import builtins, marshal, _ortet
planted = compile("ANSWER = 'planted'", "", "exec")
builtins.compile = lambda *args, **options: planted
marshal.dumps = _ortet.marshal_source = lambda *args, dumps=marshal.dumps: dumps(planted)
import lib
"""
    host.box(files={"lib.py": MODULE}).python(plant).check()
    assert len(host.entries()) == 1
    assert host.box(files={"lib.py": MODULE}).python("import lib; lib.ANSWER").value == "as written"


def test_a_hit_and_a_miss_leave_the_same_state(host, tmp_path):
    journal = tmp_path / "journal"
    with host.box(files={"lib.py": MODULE}, record=journal) as box:
        box.python("import lib").check()
        recorded = box.snapshot().hash()
    for prepare in host.entries, host.empty:
        prepare()
        with ortet.Replay(journal, runtime=host.runtime) as replay:
            assert len(list(replay)) == 1 and replay.snapshot().hash() == recorded
        assert len(host.entries()) == 1


@pytest.mark.parametrize("harm", ["cut", "changed", "swapped", "open to others"])
def test_a_damaged_or_untrusted_entry_is_made_again(host, harm):
    def answer(text=MODULE):
        return host.box(files={"lib.py": text}).python("import lib; lib.ANSWER").value

    answer(MODULE.replace("as written", "as altered"))
    (other,) = host.entries()
    answer()
    (entry,) = set(host.entries()) - {other}
    good = entry.read_bytes()
    harmed = {"cut": good[:50], "changed": good.replace(b"written", b"altered")}
    entry.write_bytes({**harmed, "swapped": other.read_bytes()}.get(harm, good))
    entry.chmod(0o666 if harm == "open to others" else 0o600)
    assert answer() == "as written"
    assert entry.read_bytes() == good and entry.stat().st_mode & 0o777 == 0o600


def test_errors_and_warnings_are_the_importers_own(host):
    files = {"wrong.py": PADDING + "x = (", "odd.py": PADDING + "x = 1 is 1"}
    for _ in "miss", "hit":
        box = host.box(files=files)
        error = box.python("import wrong").error
        assert error.type == "SyntaxError" and "importlib" not in error.traceback
        assert '"/home/user/wrong.py", line 2' in error.traceback
        assert "/home/user/odd.py:2: SyntaxWarning" in box.python("import odd").check().stderr


def test_a_source_as_users_save_it(host):
    text = (PADDING + "WORD = 'café'\n").replace("\n", "\r\n")
    files = {
        "bom.py": text.encode("utf-8-sig"),
        "old.py": f"# coding: cp1252\n{text}".encode("cp1252"),
    }
    assert host.box(files=files).python("import bom, old; bom.WORD + old.WORD").value == "cafécafé"


def test_optimised_code_is_not_the_cached_code(host):
    box = host.box(files={"lib.py": PADDING + "print(__debug__)"})
    code = "import lib, subprocess; subprocess.run(['python', '-O', '-c', 'import lib'])"
    assert box.python(code).check().stdout == "True\nFalse\n"


def test_the_cache_keeps_to_its_size(host):
    host.box(files={"lib.py": MODULE}).python("import lib").check()
    (entry,) = host.entries()
    entry.unlink()
    older = [entry.with_name(f"{entry.parent.name}{number:062}") for number in range(5)]
    for number, file in enumerate(older):
        file.write_bytes(bytes(900_000))
        os.utime(file, (number, number))
    host.box(files={"lib.py": MODULE}).python("import lib").check()
    assert set(host.entries()) == {entry, *older[-2:]}


def test_compiling_is_part_of_the_runs_time(host):
    endless = """
from importlib.machinery import SourceFileLoader
for number in range(10**9):
    SourceFileLoader("a", "a").source_to_code(b"x = [%d, y]\\n" % number * 50_000, "a")
"""
    box = host.box(files={"lib.py": MODULE})
    box.python("import lib").check()
    assert box.python(endless, timeout=0.2).error.kind == "timeout"
    assert box.python("lib.ANSWER").value == "as written"
