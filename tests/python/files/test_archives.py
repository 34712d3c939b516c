"""Export and import, against Python's tarfile and AgentFS's own SDK."""

import asyncio
import bz2
import contextlib
import gzip
import lzma
import os
import random
import sqlite3
import subprocess
import tarfile

import ortet
import pytest
from agentfs_sdk import AgentFS, AgentFSOptions
from support import run_host

FILES = {
    "empty": b"",
    "chunk": b"c" * 4096,
    "a/b/random.bin": random.Random(1).randbytes(3 * 4096 + 5),
    "café ☕/it's.txt": "é\r\n".encode(),
}


def with_sdk(path, use):
    async def session():
        async with await AgentFS.open(AgentFSOptions(path=str(path))) as agent:
            return await use(agent)

    return asyncio.run(session())


def contents(box, top="."):
    code = f"from pathlib import Path; top = Path({top!r})\n"
    code += "{str(p.relative_to(top)): p.read_bytes() for p in top.rglob('*') if p.is_file()}"
    return box.python(code).check().value


@pytest.mark.parametrize("format", ["tar", "agentfs"])
def test_an_export_may_have_the_longest_of_names(open_box, tmp_path, format):
    path = tmp_path / ("n" * 255)
    open_box(files={"note": b"kept"}).files.export(path, format=format)
    assert [*tmp_path.iterdir()] == [path] and b"kept" in path.read_bytes()


def test_the_sdk_reads_and_extends_an_export(open_box, tmp_path):
    path = tmp_path / "agent.db"
    # A database is gone, and its log would otherwise be played into the export.
    crash = "db.executescript('PRAGMA journal_mode = WAL; CREATE TABLE t (x)'); os._exit(0)"
    run_host(f"import os, sqlite3; db = sqlite3.connect({str(path)!r}); {crash}")
    assert (tmp_path / "agent.db-wal").stat().st_size
    path.unlink()
    box = open_box(files=FILES)
    box.python(
        "import os; os.link('chunk', 'twin'); os.symlink('chunk', 'link')\n"
        "os.chmod('chunk', 0o750); os.utime('chunk', (5, 1700000000))"
    ).check()
    box.files.export(path)

    async def check(agent):
        assert await agent.fs.readdir("/") == ["a", "café ☕", "chunk", "empty", "link", "twin"]
        for name, data in FILES.items():
            assert await agent.fs.read_file(name, encoding=None) == data
        found = await agent.fs.stat("/twin")
        assert (found.mode, found.nlink, found.size, found.mtime) == (0o100750, 2, 4096, 1700000000)
        assert (await agent.fs.stat("/link")).is_symbolic_link()
        await agent.fs.write_file("/a/new.txt", "from the SDK")
        await agent.fs.unlink("/twin")
        await agent.kv.set("key", 1)

    with_sdk(path, check)
    other = open_box()
    other.files.import_(path)
    assert contents(other) == {**FILES, "link": FILES["chunk"], "a/new.txt": b"from the SDK"}
    assert other.files.read_link("link") == "chunk"


def test_a_database_of_the_sdk_is_imported_and_left_as_it_was(open_box, tmp_path):
    async def fill(agent):
        for name, data in FILES.items():
            await agent.fs.write_file(name, data)
        await agent.fs.mkdir("/nothing")
        await agent.tools.start("search", {})

    path = tmp_path / "agent.db"
    with_sdk(path, fill)
    before = path.read_bytes()
    box = open_box(files={"data/chunk": "replaced", "data/kept": "kept"})
    box.files.import_(path, "data")
    assert contents(box, "data") == {**FILES, "kept": b"kept"}
    assert box.files.list("data/nothing") == []
    assert path.read_bytes() == before


def commit_to_the_log(path, script):
    code = f"db = sqlite3.connect({str(path)!r}); db.execute('PRAGMA journal_mode = WAL')"
    run_host(f"import os, sqlite3; {code}; db.executescript({script!r}); os._exit(0)")


def test_an_export_keeps_the_sdks_other_tables(open_box, tmp_path):
    async def fill(agent):
        await agent.fs.write_file("/old.txt", "a private draft" * 1000)
        await agent.kv.set("user", "ann")
        await agent.tools.start("search", {})

    async def check(agent):
        assert await agent.fs.readdir("/") == ["new.txt"]
        assert await agent.kv.get("user") == "ann"
        assert [call.name for call in await agent.tools.get_by_name("search")] == ["search"]
        await agent.fs.write_file("/more.txt", "more")

    path = tmp_path / "agent.db"
    with_sdk(path, fill)
    open_box(files={"new.txt": "new"}).files.export(path)
    assert b"a private draft" not in path.read_bytes()
    with_sdk(path, check)


@pytest.mark.parametrize("fails", [False, True])
def test_an_export_keeps_what_a_log_or_an_open_connection_holds(open_box, tmp_path, fails):
    path = tmp_path / "agent.db"
    open_box(files={"old": "old"}).files.export(path)
    commit_to_the_log(path, "CREATE TABLE notes (x); INSERT INTO notes VALUES (1)")
    (tmp_path / "latest.db").symlink_to(path)
    box = open_box(files={"new": "new", **({os.fsdecode(b"\xff"): ""} if fails else {})})
    with contextlib.closing(sqlite3.connect(path)) as db:
        with pytest.raises(ortet.InvalidError) if fails else contextlib.nullcontext():
            box.files.export(tmp_path / "latest.db")
        assert db.execute("SELECT x FROM notes").fetchall() == [(1,)]
        assert db.execute("SELECT name FROM fs_dentry").fetchall() == [("old" if fails else "new",)]


def test_an_overlays_database_is_not_exported_to(open_box, tmp_path):
    script = "CREATE TABLE fs_whiteout (path); INSERT INTO fs_whiteout VALUES ('/x')"
    path = edited_database(open_box, tmp_path / "agent.db", script)
    before = path.read_bytes()
    with pytest.raises(ortet.InvalidError, match="an overlay"):
        open_box().files.export(path)
    assert path.read_bytes() == before


def test_a_database_behind_a_link_is_read_with_its_log(open_box, tmp_path):
    open_box(files={"a": "old"}).files.export(tmp_path / "run.db")
    commit_to_the_log(tmp_path / "run.db", "UPDATE fs_data SET data = CAST('new' AS BLOB)")
    (tmp_path / "latest.db").symlink_to("run.db")
    box = open_box()
    box.files.import_(tmp_path / "latest.db")
    assert box.files.read("a") == b"new"


@pytest.mark.parametrize("name", ["out.tar", "out.db"])
def test_an_export_keeps_the_old_files_owner_and_attributes(open_box, tmp_path, name):
    path = tmp_path / name
    path.write_text("neither a tar file nor a database")
    path.chmod(0o640)
    os.setxattr(path, "user.note", b"kept")
    if os.geteuid() == 0:
        os.chown(path, 1234, 4321)
    before = path.stat()
    open_box(files={"a": "a"}).files.export(path)
    after = path.stat()
    assert (after.st_uid, after.st_gid, after.st_mode) == (before.st_uid, before.st_gid, 0o100640)
    assert os.getxattr(path, "user.note") == b"kept"
    assert after.st_size > before.st_size


def test_an_export_into_a_mounted_folder_does_not_hold_itself(open_box, tmp_path):
    (tmp_path / "a").touch()
    open_box(mounts=[ortet.Mount(tmp_path, "/w")]).files.export(tmp_path / "out.tar", "/w")
    with tarfile.open(tmp_path / "out.tar") as archive:
        assert archive.getnames() == ["a"]


@pytest.mark.parametrize("in_pax", [False, True])
@pytest.mark.parametrize(
    "kind", [tarfile.DIRTYPE, tarfile.AREGTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE]
)
def test_no_data_follows_a_folder_or_link_with_a_size(open_box, tmp_path, kind, in_pax):
    def file(name):
        info = tarfile.TarInfo(name)
        info.size = 1
        return info.tobuf() + b"x".ljust(512, b"\0")

    odd = tarfile.TarInfo("odd/" if kind == tarfile.AREGTYPE else "odd")
    odd.type, odd.linkname = kind, "a"
    odd.size, odd.pax_headers = (0, {"size": "1024"}) if in_pax else (1024, {})
    (tmp_path / "t.tar").write_bytes(file("a") + odd.tobuf() + file("b") + file("c") + bytes(1024))
    box = open_box()
    box.files.import_(tmp_path / "t.tar")
    assert box.files.list() == ["a", "b", "c", "odd"]


def edited_database(open_box, path, script):
    open_box(files={"d/f": b"x" * 5000}).files.export(path)
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.executescript(script)
    return path


def test_older_schemas_other_chunk_sizes_and_holes(open_box, tmp_path):
    script = """
        ALTER TABLE fs_inode DROP COLUMN mtime_nsec;
        UPDATE fs_config SET value = '10' WHERE key = 'chunk_size';
        DELETE FROM fs_data; INSERT INTO fs_data VALUES (3, 1, 'text');
        UPDATE fs_inode SET size = 16 WHERE ino = 3;"""
    box = open_box()
    box.files.import_(edited_database(open_box, tmp_path / "old.db", script))
    assert box.files.read("d/f") == bytes(10) + b"text" + bytes(2)


UNINDEXED = """
    ALTER TABLE fs_dentry RENAME TO old; CREATE TABLE fs_dentry (name, parent_ino, ino);
    WITH RECURSIVE n(i) AS (SELECT 9 UNION SELECT i + 1 FROM n WHERE i < 20000)
    INSERT INTO fs_dentry SELECT 'd' || i, 1, i FROM n;
    INSERT INTO fs_inode (ino, mode, atime, mtime, ctime)
    SELECT ino, 16877, 0, 0, 0 FROM fs_dentry"""


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("UPDATE fs_dentry SET name = '..' WHERE name = 'f'", "name is malformed"),
        ("UPDATE fs_dentry SET name = '../../x' WHERE name = 'f'", "name is malformed"),
        ("UPDATE fs_dentry SET name = x'610062' WHERE name = 'f'", "name is malformed"),
        ("UPDATE fs_dentry SET ino = 1 WHERE name = 'f'", "folder with two names"),
        ("UPDATE fs_dentry SET ino = 2 WHERE name = 'f'", "folder with two names"),
        ("UPDATE fs_dentry SET ino = 99 WHERE name = 'f'", "/d/f is no file"),
        ("UPDATE fs_inode SET mode = 4516 WHERE ino = 3", "/d/f is no file"),
        ("UPDATE fs_inode SET mode = 41471 WHERE ino = 3", "malformed target"),
        ("UPDATE fs_inode SET size = 1 << 62 WHERE ino = 3", "disk limit"),
        ("UPDATE fs_inode SET size = 10 WHERE ino = 3", "does not fit its size"),
        ("UPDATE fs_data SET chunk_index = 1 << 62 WHERE chunk_index", "does not fit its size"),
        ("UPDATE fs_config SET value = '0'", "no chunk size"),
        ("DROP TABLE fs_data; CREATE VIEW fs_data AS SELECT 1", "not an AgentFS database"),
        ("CREATE TABLE fs_whiteout (path); INSERT INTO fs_whiteout VALUES ('/x')", "an overlay"),
        pytest.param(UNINDEXED, "too long to read", id="unindexed"),
    ],
)
def test_a_hostile_database_is_refused(open_box, tmp_path, script, reason):
    box = open_box()
    with pytest.raises(ortet.Error, match=reason):
        box.files.import_(edited_database(open_box, tmp_path / "bad.db", script))
    assert box.files.list() == []


def test_tarfile_reads_an_export(open_box, tmp_path):
    files = {**FILES, "n" * 200 + os.fsdecode(b"\xff"): b"long", "big": bytes(range(256)) * 9000}
    open_box(files=files).snapshot().files.export(tmp_path / "out.tar.gz")
    with tarfile.open(tmp_path / "out.tar.gz", "r:gz") as tar:
        assert {each.name: tar.extractfile(each).read() for each in tar if each.isfile()} == files


def test_a_tar_file_goes_through_pipes(open_box, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with subprocess.Popen(["dd", "if=pipe", "of=copy"], cwd=tmp_path):
        open_box(files=FILES).files.export(tmp_path / "pipe")
    box = open_box()
    with subprocess.Popen(["dd", "if=copy", "of=pipe", "bs=100"], cwd=tmp_path):
        box.files.import_(tmp_path / "pipe")
    assert contents(box) == FILES


def member(name, kind=tarfile.REGTYPE, **fields):
    info = tarfile.TarInfo(name)
    for field, value in {"type": kind, **fields}.items():
        setattr(info, field, value)
    return info.tobuf()


END = bytes(1024)
OUT = member("out", tarfile.SYMTYPE, linkname="/tmp")


def test_a_member_stays_below_the_folder_and_replaces_a_link(open_box, tmp_path):
    link = member("l", tarfile.SYMTYPE, linkname="/tmp/target")
    (tmp_path / "in.tar").write_bytes(member("/tmp/absolute") + link + member("l") + END)
    box = open_box()
    box.files.import_(tmp_path / "in.tar")
    assert contents(box) == {"tmp/absolute": b"", "l": b""}
    assert box.files.list("/tmp") == []


def test_an_import_into_an_overlay_is_a_change(open_box, tmp_path):
    open_box(files={"d/f": "new"}).files.export(tmp_path / "in.tar")
    (tmp_path / "work/d").mkdir(parents=True)
    (tmp_path / "work/d/f").write_text("old")
    box = open_box(mounts=[ortet.Mount(tmp_path / "work", "/work", "overlay")])
    (tmp_path / "work/d").chmod(0o755)
    box.files.import_(tmp_path / "in.tar", "/work")
    assert [(each.path, each.kind) for each in box.files.changes()] == [("/work/d/f", "modified")]


HOSTILE = {
    r'has "\.\."': member("a/../../x") + END,
    "leads through a link": OUT + member("out/x") + END,
    "out/f leads through a link": OUT + member("h", tarfile.LNKTYPE, linkname="out/f") + END,
    "which is not there": member("h", tarfile.LNKTYPE, linkname="/tmp/f") + END,
    "no file, folder or link": member("tty", tarfile.CHRTYPE) + END,
    "is sparse": member("s", pax_headers={"GNU.sparse.major": "1"}) + END,
    "overlong name": member("d/" * 3000) + END,
    "huge does not fit": member("huge", size=2**50) + END,
    "bomb does not fit": gzip.compress(member("bomb", size=2**24) + bytes(2**24) + END, 1),
    "disk limit": b"".join(member(str(i)) for i in range(5000)) + END,
    "cut short": member("first") + member("second", size=600) + bytes(512),
    "not a tar file": b"name,value\n" * 100,
    "with bzip2": bz2.compress(END, 1),
    "with xz": lzma.compress(END),
}


@pytest.mark.parametrize("reason", HOSTILE)
def test_a_hostile_tar_file_is_refused(open_box, tmp_path, reason):
    (tmp_path / "bad.tar").write_bytes(HOSTILE[reason])
    box = open_box(files={"/tmp/f": "canary"}, limits=ortet.Limits(disk=2**20))
    with pytest.raises(ortet.Error, match=reason):
        box.files.import_(tmp_path / "bad.tar")
    assert (box.files.list(), box.files.list("/tmp")) == ([], ["f"])


def test_any_kind_of_path_names_the_format(open_box, tmp_path):
    open_box(files={"a": "kept"}).files.export(os.fsencode(tmp_path / "agent.db"))
    assert (tmp_path / "agent.db").read_bytes().startswith(b"SQLite format 3")
    box = open_box()
    box.files.import_(*os.scandir(tmp_path))
    assert box.files.read("a") == b"kept"
