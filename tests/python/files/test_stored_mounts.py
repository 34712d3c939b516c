"""Mounts and archives, from Python."""

import errno
import gc
import pickle

import ortet
import pytest

READ = {"python": "open({!r}).read()", "js": "require('fs').readFileSync({!r}, 'utf8')"}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "kept.txt").write_text("old\n")
    (tmp_path / "gone.txt").write_text("gone\n")
    return tmp_path


class Numbers(ortet.FileSource):
    """A large file that exists nowhere, and one that cannot be read."""

    def __init__(self):
        self.bytes_read = 0

    def stat(self, path):
        if path == "broken":
            raise RuntimeError("a secret of the host")
        if not path:
            return ortet.FileInfo(is_dir=True)
        return {"big": ortet.FileInfo(1 << 31), "locked": ortet.FileInfo(1)}.get(path)

    def list(self, path):
        yield from ["locked", "big"]

    def read(self, path, offset, size):
        if path == "locked":
            raise PermissionError
        self.bytes_read += size
        return bytearray(position % 251 for position in range(offset, offset + size))


def test_each_mode_treats_writes_its_own_way(open_box, folder):
    write = "open('/data/kept.txt', 'w').write('new')"
    box = open_box(mounts=[ortet.Mount(folder, "/data")])
    assert "Read-only" in box.python(write).error.message
    for mode, on_host in ("overlay", "old\n"), ("rw", "new"):
        fork = box.fork(mounts=[ortet.Mount(str(folder), "/data", mode=mode)])
        fork.python(write).check()
        assert fork.files.read("/data/kept.txt") == b"new"
        assert (folder / "kept.txt").read_text() == on_host


def test_a_fork_inherits_mounts_unless_it_is_given_some(open_box, folder):
    box = open_box(mounts=ortet.Mount(folder, "/data"))
    assert box.fork(narrow={}).files.exists("/data/kept.txt")
    assert not box.fork(mounts=[]).files.exists("/data/kept.txt")


def test_an_overlays_changes_fork_and_are_listed_diffed_and_applied(open_box, folder):
    box = open_box(mounts=[ortet.Mount(folder, "/data", "overlay")])
    fork = box.fork(files={"/data/kept.txt": "new\n", "/data/made.txt": "made\n"})
    fork.python("import os; os.remove('/data/gone.txt')").check()
    assert box.files.changes() == []
    assert fork.snapshot().files.changes("/data") == [
        ortet.Change("/data/gone.txt", "removed"),
        ortet.Change("/data/kept.txt", "modified"),
        ortet.Change("/data/made.txt", "added"),
    ]
    assert "-old\n+new\n" in fork.files.diff()
    fork.files.apply()
    on_host = {path.name: path.read_text() for path in folder.iterdir()}
    assert on_host == {"kept.txt": "new\n", "made.txt": "made\n"}


def test_a_stored_snapshot_holds_an_overlays_changes_and_not_the_folder(open_box, folder):
    mount = pickle.loads(pickle.dumps(ortet.Mount(folder, "/data", "overlay")))
    box = open_box(mounts=[mount], files={"/data/made.txt": "made"})
    loaded = ortet.Snapshot.from_bytes(box.snapshot().to_bytes())
    with pytest.raises(ortet.FileError, match="give the mount to the fork again"):
        loaded.fork().files.read("/data/kept.txt")
    assert loaded.fork(mounts=[mount]).files.list("/data") == ["gone.txt", "kept.txt", "made.txt"]


def test_a_source_is_read_only_where_the_guest_reads(open_box):
    numbers = Numbers()
    box = open_box(mounts=[ortet.Mount(numbers, "/n")])
    code = "f = open('/n/big', 'rb', 0); f.seek(251 * 8_000_000)\n"
    code += "import os; f.read(3), os.listdir('/n')"
    assert box.python(code).check().value == [b"\0\1\2", ["big", "locked"]]
    assert 0 < numbers.bytes_read <= 1 << 20


@pytest.mark.parametrize(
    "name, number", [("absent", errno.ENOENT), ("locked", errno.EACCES), ("broken", errno.EIO)]
)
def test_a_sources_exception_is_an_errno(open_box, name, number):
    box = open_box(mounts=[ortet.Mount(Numbers(), "/n")])
    assert box.python(f"open('/n/{name}').read()").error.message.startswith(f"[Errno {number}]")
    with pytest.raises(ortet.FileError) as raised:
        box.files.read(f"/n/{name}")
    assert raised.value.errno == number


def test_a_dict_is_a_tree_with_lazy_contents(open_box, language):
    asked = []
    tree = {"a/é.txt": "plain", "/b": lambda: asked.append("b") or b"lazy"}
    box = open_box(mounts=[ortet.Mount(tree, "/t", "overlay")])
    snapshot = box.fork().snapshot()
    box.close()
    del box, tree
    gc.collect()
    assert snapshot.files.read("/t/a/é.txt") == b"plain" and not asked
    results = snapshot.map([READ[language].format("/t/b")] * 2, language, threads=1)
    assert [result.value for result in results] == ["lazy"] * 2 and asked == ["b"]


@pytest.mark.parametrize("by_guest", [False, True])
def test_a_source_may_close_its_own_sandbox(open_box, by_guest):
    box = open_box(mounts=[ortet.Mount({"a": lambda: box.close() or "x"}, "/t")])
    if by_guest:
        box.python("open('/t/a').read()")
    else:
        assert box.files.read("/t/a") == b"x"
    assert box.closed


@pytest.mark.parametrize(
    "make",
    [
        lambda: ortet.Mount("/tmp", "/t", "write"),
        lambda: ortet.Mount(3, "/t"),
        lambda: ortet.Mount({"a": "", "a/b": ""}, "/t"),
        lambda: ortet.Mount({"../a": ""}, "/t"),
        lambda: ortet.Mount({}, "/t", "rw"),
        lambda: "/tmp",
    ],
)
def test_a_wrong_mount_is_refused(open_box, make):
    with pytest.raises(ortet.InvalidError):
        open_box(mounts=[make()])


def test_a_missing_folder_is_named(open_box, tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        open_box(mounts=[ortet.Mount(tmp_path / "absent", "/t")])


@pytest.mark.parametrize(
    "name, format, magic",
    [("a.tgz", None, b"\x1f\x8b"), ("a.DB", None, b"SQLite"), ("a.tar", "agentfs", b"SQLite")],
)
def test_an_archives_format_is_given_or_follows_its_name(open_box, tmp_path, name, format, magic):
    open_box(files={"in/a": "text"}).snapshot().files.export(tmp_path / name, "in", format)
    assert (tmp_path / name).read_bytes().startswith(magic)
    box = open_box()
    box.files.import_(tmp_path / name, "out", format)
    assert box.files.read("out/a") == b"text"
    with pytest.raises(ortet.InvalidError, match="format"):
        box.files.export(tmp_path / name, format="zip")
