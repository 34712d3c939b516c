"""An overlay's changes reach the host whole or not at all, and cost it no more than the sandbox."""

import contextlib
import errno
import os
import random
import resource
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import ortet
import pytest
from support import GUESTS

NOBODY = 65534


def fill(root, files):
    for name, data in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)


def tree(root, modes=0o7777):
    def describe(path):
        if path.is_symlink():
            return os.readlink(path)
        return path.stat().st_mode & modes, path.is_file() and path.read_bytes()

    return {str(path.relative_to(root)): describe(path) for path in root.rglob("*")}


@pytest.fixture
def root(request):
    """Where another user can reach it, as pytest's own folders are private."""
    before = os.umask(0o022)
    with tempfile.TemporaryDirectory(dir=getattr(request, "param", None)) as folder:
        Path(folder).chmod(0o755)
        (Path(folder) / "root").mkdir()
        yield Path(folder) / "root"
    os.umask(before)


@pytest.fixture
def mounts(root):
    return [ortet.Mount(root, "/w", "overlay")]


@pytest.fixture
def after(open_box, mounts):
    """A sandbox in which some code has run, in the overlay."""

    def make(code, **options):
        box = open_box(mounts=mounts, **options)
        box.python(f"import os, shutil; from pathlib import Path; os.chdir('/w')\n{code}").check()
        return box

    return make


@contextlib.contextmanager
def unprivileged(root):
    """As the owner of all in `root`, and not as root, whom no mode stops."""
    if os.geteuid():
        yield
        return
    for path in root, *root.rglob("*"):
        os.chown(path, NOBODY, NOBODY, follow_symlinks=False)
    os.setegid(NOBODY)
    os.seteuid(NOBODY)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)


def assert_refused(box, root, number, words):
    before, changes = tree(root), box.files.changes()
    with pytest.raises(ortet.FileError, match=f"nothing was applied: {words}") as caught:
        box.files.apply()
    assert caught.value.errno == number
    assert (tree(root), box.files.changes()) == (before, changes)


# ---- Nothing is lost.


def test_a_full_disk_leaves_the_folder_as_it_was(after, root):
    fill(root, {"a": b"a", "thesis": b"x" * 2**21})
    box = after("os.rename('thesis', 'z'); open('z', 'a').write('!'); Path('a').write_text('A')")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, limits[1]))
    try:
        assert_refused(box, root, errno.EFBIG, "/w/z")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    box.files.apply()
    assert tree(root) == {"a": (0o644, b"A"), "z": (0o644, b"x" * 2**21 + b"!")}


def test_a_fifo_in_a_renamed_folder_is_named(after, root):
    fill(root, {"d/a": b"a"})
    os.mkfifo(root / "d/pipe")
    assert_refused(after("os.rename('d', 'e')"), root, errno.ENOTEMPTY, "/w/d holds a FIFO")


@pytest.mark.parametrize("code", ["os.rename('a', 'locked/a')", "os.rename('locked/b', 'b')"])
def test_a_read_only_folder_stops_all_of_it(after, root, code):
    fill(root, {"a": b"a", "c": b"c", "locked/b": b"b"})
    (root / "locked").chmod(0o555)
    box = after(f"os.remove('c'); {code}")
    with unprivileged(root):
        assert_refused(box, root, errno.EACCES, "/w/locked/. is in a folder that")


def test_a_read_only_folder_can_be_renamed_or_unlocked(after, root):
    fill(root, {"d/locked/a": b"a", "other/b": b"b"})
    (root / "d/locked").chmod(0o555)
    (root / "other").chmod(0o555)
    box = after("os.rename('d', 'e'); os.chmod('other', 0o750); os.remove('other/b')")
    with unprivileged(root):
        box.files.apply()
    folders = {"e": (0o755, False), "e/locked": (0o555, False), "other": (0o750, False)}
    assert tree(root) == {**folders, "e/locked/a": (0o644, b"a")}


def test_a_file_replaces_a_folder_that_holds_a_read_only_one(after, root):
    fill(root, {"d/a": b"a", "d/e/b": b"b", "z": b"z"})
    (root / "d/locked").mkdir(0o555)
    box = after("os.replace('d/e/b', 'z'); shutil.rmtree('d'); Path('d').write_text('d')")
    with unprivileged(root):
        box.files.apply()
    assert tree(root) == {"d": (0o644, b"d"), "z": (0o644, b"b")}


KILLED = """
import ortet, sys
box = ortet.Sandbox(mounts=[ortet.Mount(sys.argv[1], "/w", "overlay")])
box.python(f"import os; os.chdir('/w')\\nfor i in range(150): {sys.argv[2]}").check()
box.files.apply()
"""


def kill_while_applying(root, code, has_begun, temporary):
    env = {**os.environ, "ORTET_GUESTS": str(GUESTS / "python"), "TMPDIR": str(temporary)}
    with subprocess.Popen([sys.executable, "-c", KILLED, root, code], env=env) as host:
        while host.poll() is None and not has_begun():
            pass
        host.kill()
    assert host.returncode in (0, -signal.SIGKILL)


def test_a_kill_leaves_no_stray_among_files_that_swap_names(root):
    fill(root, {f"{side}{i}": f"{side}{i}".encode() for side in "ab" for i in range(150)})
    code = "os.rename(f'a{i}', 't'); os.rename(f'b{i}', f'a{i}'); os.rename('t', f'b{i}')"
    kill_while_applying(root, code, lambda: (root / "a10").read_text() == "b10", root.parent)
    assert len(os.listdir(root)) == 300
    for i in range(150):
        assert {(root / f"{side}{i}").read_text() for side in "ab"} == {f"a{i}", f"b{i}"}


@pytest.mark.parametrize("temporary", ["{root}/..", "/dev/shm"])
def test_a_kill_leaves_each_file_in_one_place_and_no_stray(root, temporary):
    names = [f"{kind}{i}" for kind in ("edit", "old") for i in range(150)]
    fill(root, {name: name.encode() for name in names})
    code = "open(f'edit{i}', 'a').write('!'); os.rename(f'old{i}', f'new{i}')"
    kill_while_applying(root, code, (root / "new0").exists, temporary.format(root=root))
    found = {name.replace("new", "old"): data for name, (_, data) in tree(root).items()}
    assert len(os.listdir(root)) == len(names)
    assert {name: data.rstrip(b"!") for name, data in found.items()} == {
        name: name.encode() for name in names
    }


def test_drafts_that_a_kill_left_are_cleared_away(after, root):
    fill(root, {".ortet-draft-0123456789abcdef-1": b"", ".ortet-kept-0123456789abcdef-1.old": b""})
    (root / ".ortet-draft-0123456789abcdef-2.old").mkdir()
    after("Path('a').touch()").files.apply()
    assert sorted(os.listdir(root)) == [".ortet-kept-0123456789abcdef-1.old", "a"]
    box = after("os.rename('a', '.ortet-draft-1')")
    assert_refused(box, root, errno.EINVAL, "/w/.ortet-draft-1 has a name that is reserved")


def test_two_spellings_of_one_file_are_refused(after, root):
    fill(root, {"name": b"a"})
    os.link(root / "name", root / "Name")  # as a host that ignores letter case shows it
    assert_refused(after("os.rename('name', 'Name')"), root, errno.EEXIST, "/w/name is on the host")


@pytest.mark.parametrize("root", ["/dev/shm"], indirect=True)
def test_drafts_wait_in_the_folder_if_the_temporary_one_is_out_of_reach(after, root, monkeypatch):
    monkeypatch.delenv("TMPDIR", raising=False)
    fill(root, {f"d/{i}": b"old" for i in range(100)})
    code = "for i in range(100): Path(f'd/{i}').write_text('new')\n"
    after(code + "os.remove('d/0'); os.symlink('1', 'd/0'); os.link('d/1', 'twin')").files.apply()
    files = {name: (0o644, b"new") for name in ["twin", *(f"d/{i}" for i in range(1, 100))]}
    assert tree(root) == {**files, "d": (0o755, False), "d/0": "1"}


def test_a_second_overlay_that_fails_undoes_the_first(open_box, root):
    fill(root, {"a": b"old", "b": b"b"})
    box = open_box(mounts=[ortet.Mount(root, path, "overlay") for path in ("/v", "/w")])
    box.python("import os; os.rename('/v/b', '/v/c')").check()
    box.files.write("/v/a", "one")
    box.files.write("/w/a", "another")
    assert_refused(box, root, errno.ESTALE, "/w/a has changed")


# ---- Owners and attributes.


def acl(user):
    entries = [(1, 6, -1), (2, 4, user), (4, 4, -1), (16, 4, -1), (32, 4, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *each) for each in entries)


def attributes(path):
    info = path.stat()
    return info.st_uid, info.st_gid, {name: os.getxattr(path, name) for name in os.listxattr(path)}


@pytest.mark.parametrize(
    ("code", "file", "folder"),
    [
        ("open('d/a', 'a').write('!')", "d/a", "d"),
        ("Path('t').write_text('!'); os.replace('t', 'd/a')", "d/a", "d"),
        ("os.rename('d/a', 'b'); Path('d/a').touch()", "b", "d"),
        ("os.rename('d', 'e')", "e/a", "e"),
        ("os.rename('d', 'e'); open('e/a', 'a').write('!')", "e/a", "e"),
    ],
)
def test_owners_and_attributes_are_kept(after, root, code, file, folder):
    fill(root, {"d/a": b"a"})
    for number, path in enumerate([root / "d/a", root / "d"], 1000):
        os.setxattr(path, "user.note", b"%d" % number)
        if os.geteuid() == 0:
            os.chown(path, number, number + 10)
    os.setxattr(root / "d/a", "system.posix_acl_access", acl(77))
    (root / "d").chmod(0o2755)
    os.setxattr(root, "system.posix_acl_default", acl(88))
    before = attributes(root / "d/a"), attributes(root / "d")
    after(code).files.apply()
    assert (attributes(root / file), attributes(root / folder)) == before
    assert (root / folder).stat().st_mode & 0o7777 == 0o2755


def test_the_hosts_write_to_a_writable_mount_keeps_them_too(open_box, root):
    fill(root, {"a": b"a"})
    os.setxattr(root / "a", "user.note", b"kept")
    if os.geteuid() == 0:
        os.chown(root / "a", 1234, 4321)
    before = attributes(root / "a")
    open_box(mounts=[ortet.Mount(root, "/w", "rw")]).files.write("/w/a", "new")
    assert (attributes(root / "a"), (root / "a").read_text()) == (before, "new")


def test_a_renamed_file_is_the_same_file_and_an_edited_one_parts_from_its_links(after, root):
    fill(root, {"a": b"a", "b": b"b"})
    for name in "ab":
        os.link(root / name, root.parent / name)
    after("os.rename('a', 'c'); open('b', 'a').write('!')").files.apply()
    assert (root / "c").samefile(root.parent / "a")
    assert ((root / "b").read_text(), (root.parent / "b").read_text()) == ("b!", "b")


# ---- Conflicts.

READ = "text = Path('a').read_text()"
WRITE = "Path('a').write_text(text.upper())"


def edit_unnoticeably(path):
    before = path.stat()
    path.write_bytes(path.read_bytes()[::-1])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    "meanwhile",
    [lambda a: a.write_text("longer"), edit_unnoticeably, lambda a: a.chmod(0o600), Path.unlink],
)
@pytest.mark.parametrize("code", [WRITE, "Path('t').write_text('x'); os.replace('t', 'a')"])
def test_a_change_on_the_host_after_the_first_read_is_a_conflict(after, root, meanwhile, code):
    fill(root, {"a": b"one"})
    box = after(READ)
    meanwhile(root / "a")
    box.python(f"os.path.exists('a') and Path('a').read_text(); {code}").check()
    assert_refused(box, root, errno.ESTALE, "/w/a has changed on the host")
    with pytest.raises(OSError, match="would undo the host's edit: /w/a has changed") as caught:
        box.files.diff()
    assert caught.value.errno == errno.ESTALE


def test_a_diff_never_undoes_the_hosts_edit(after, root):
    fill(root, {"a": b"1\n2\n", "b": b"b\n", "other": b""})
    box = after("open('a', 'a').write('guest\\n'); Path('b').write_text('B\\n')")
    os.utime(root / "a", (1, 1))
    (root / "other").write_text("no conflict")
    assert " 2\n+guest\n" in box.files.diff()
    (root / "a").write_text("host\n1\n2\n")
    with pytest.raises(OSError, match="/w/a has changed on the host"):
        box.files.diff()
    assert [change.path for change in box.files.changes()] == ["/w/a", "/w/b"]
    box.files.write("/w/a", (root / "a").read_text())
    diff = box.files.diff()
    assert "-b\n+B\n" in diff and "host" not in diff


@pytest.mark.parametrize("code", ["Path('d/a').write_text('!')", "shutil.rmtree('d')"])
@pytest.mark.parametrize("name", ["d/a", "d"])
def test_so_is_a_new_mode_on_what_was_changed_unread(after, root, code, name):
    fill(root, {"d/a": b"a"})
    box = after(f"os.utime('d'); {code}")
    (root / name).chmod(0o700)
    assert_refused(box, root, errno.ESTALE, f"/w/{name} has changed")


def test_so_is_a_change_to_the_part_that_was_read_out_of_order(after, root):
    fill(root, {"a": b"0123456789"})
    os.utime(root / "a", (1, 1))
    box = after("fd = os.open('a', os.O_RDWR); os.pread(fd, 2, 8)")
    with (root / "a").open("r+b") as file:
        os.pwrite(file.fileno(), b"xx", 8)
    box.python("os.pwrite(fd, b'!', 9)").check()
    assert_refused(box, root, errno.ESTALE, "/w/a has changed")


def test_so_is_a_new_version_when_the_old_one_is_read_afterwards(after, root):
    fill(root, {"a": b"one", "b": b"the user's"})
    box = after("old = open('a')")
    (root / "b").replace(root / "a")
    assert box.python(f"os.stat('a'); text = old.read(); {WRITE}; text").value == "one"
    assert_refused(box, root, errno.ESTALE, "/w/a has changed")


@pytest.mark.parametrize("by_host", [False, True])
def test_an_open_file_follows_its_changes_to_the_host(after, runtime, root, tmp_path, by_host):
    fill(root, {"a": b"one"})
    box = after("fd = os.open('a', os.O_RDWR | os.O_APPEND)", record=tmp_path / "journal")
    if by_host:
        box.files.write("/w/a", "one two")
    else:
        box.python("os.write(fd, b' two')").check()
    box.files.apply()
    box.files.write("note", "the same record goes on")
    assert box.python("os.write(fd, b' six'); os.pread(fd, 99, 0)").value == b"one two six"
    box.files.apply()
    assert (root / "a").read_text() == "one two six"
    box.close()
    assert ortet.replay(tmp_path / "journal", runtime=runtime)[-1].value == b"one two six"


def test_a_read_by_the_host_counts(open_box, mounts, root):
    fill(root, {"a": b"one"})
    box = open_box(mounts=mounts)
    text = box.files.read("/w/a")
    assert box.python("import os; os.abort()").rolled_back
    (root / "a").write_text("the user's")
    box.files.write("/w/a", text.upper())
    assert_refused(box, root, errno.ESTALE, "/w/a has changed")


@pytest.mark.parametrize("way", ["fork", "load", "difference", "rollback", "replay", "timeout"])
def test_the_first_read_is_remembered(after, runtime, mounts, root, tmp_path, way):
    fill(root, {"a": b"one", "b": b"b"})
    box = after("open('b').read()", record=tmp_path / "journal")
    base = box.snapshot()
    if way == "timeout":
        assert not box.python(f"{READ}\nwhile True: pass", timeout=1).ok
    else:
        box.python(READ).check()
    box.files.write("note", "a record of the host's own")
    (root / "a").write_text("the user's")
    saved = box.snapshot()
    if way == "rollback":
        assert box.python("os.abort()").rolled_back
    elif way in ("load", "difference"):
        base = base if way == "difference" else None
        saved = ortet.Snapshot.from_bytes(saved.to_bytes(base=base), runtime=runtime, base=base)
    elif way != "fork":
        box.close()
        with ortet.Replay(tmp_path / "journal", runtime=runtime) as replay:
            list(replay)
            saved = replay.snapshot()
    with box if way == "rollback" else saved.fork(mounts=mounts) as copy:
        copy.files.write("/w/a", "ONE")
        assert_refused(copy, root, errno.ESTALE, "/w/a has changed")


def test_reads_are_no_part_of_the_state_hash_nor_of_a_base(open_box, runtime, mounts, root):
    fill(root, {"a": b"one", "b": b"b"})
    box = open_box(mounts=mounts)
    unread = box.snapshot()
    box.files.read("/w/a")
    base = box.snapshot()
    assert base.hash() == unread.hash()
    box.files.read("/w/b")
    loaded = ortet.Snapshot.from_bytes(
        box.snapshot().to_bytes(base=base), runtime=runtime, base=unread
    )
    (root / "a").write_text("the user's")
    with loaded.fork(mounts=mounts) as copy:
        copy.files.write("/w/a", "ONE")
        assert_refused(copy, root, errno.ESTALE, "/w/a has changed")


def test_a_new_time_or_a_change_to_another_file_is_no_conflict(after, root):
    fill(root, {"a": b"one", "b": b"b"})
    box = after(f"Path('b').read_text(); {READ}; {WRITE}")
    os.utime(root / "a", (1, 1))
    (root / "b").write_text("the user's")
    box.files.apply()
    assert tree(root) == {"a": (0o644, b"ONE"), "b": (0o644, b"the user's")}


def test_a_folder_that_the_host_has_removed_comes_back_only_for_new_files(after, root):
    fill(root, {"d/e/a": b"a", "d/f/a": b"a", "g/a": b"a"})
    box = after("os.remove('d/e/a'); os.remove('g/a'); Path('d/f/b').write_text('b')")
    for name in "dg":
        shutil.rmtree(root / name)
    assert [change.path for change in box.files.changes()] == ["/w/d", "/w/d/f", "/w/d/f/b"]
    box.files.apply()
    assert sorted(tree(root)) == ["d", "d/f", "d/f/b"]


def test_after_an_apply_the_next_read_counts_and_until_then_the_last(after, root):
    fill(root, {"a": b"one"})
    box = after(f"{READ}; {WRITE}")
    box.files.apply()
    box.python("Path('a').write_text('two')").check()
    box.files.apply()
    (root / "a").write_text("six")
    with box.fork() as stale:
        stale.python(WRITE).check()
        assert_refused(stale, root, errno.ESTALE, "/w/a has changed")
        stale.files.write("/w/a", "six")
        stale.files.apply()
    box.python(f"{READ}; {WRITE}").check()
    box.files.apply()
    assert (root / "a").read_text() == "SIX"


# ---- Diffs.

RANDOM = random.Random(1).randbytes(5000)
BEFORE = {
    **{"bin": b"\0old", "text": b"one\r\ntwo", "empty": b"", "d/f": b"f\n", "random": RANDOM},
    "large": b"a line of some length\n" * 400_000,
}
TEXT_CHANGES = [
    "os.remove('empty')",
    "os.rename('empty', 'with space')",
    "Path('text').write_bytes(b'')",
    "Path('text').write_bytes(b'one\\r\\ntwo\\r\\n\\r')",
    "Path('empty').write_bytes(b'\\xff\\r\\n'); os.chmod('empty', 0o755)",
    "os.chmod('bin', 0o755); os.chmod('large', 0o755)",
    "os.chmod('text', 0o600); Path('key').write_text('k'); os.chmod('key', 0o600)",
    "os.remove('text'); os.symlink('d', 'text'); os.remove('empty'); os.symlink('x', 'empty')",
    "os.remove('link'); Path('link').touch()",
    "os.link('text', 'twin')",
]
OTHER_CHANGES = [
    "Path('new').write_bytes(b'\\0new'); Path('bin').write_bytes(b'\\0newer')",
    "Path('bin').write_bytes(b''); Path('empty').write_bytes(b'\\0'); os.chmod('empty', 0o755)",
    "Path('bin').write_text('text'); Path('text').write_bytes(b'\\0')",
    "os.remove('bin'); os.symlink('text', 'bin')",
    "os.rename('random', 'é \"\\n')",
    "[Path(f'n{i}').write_bytes(b'\\0' + os.urandom(i)) for i in range(110)]",
    "open('large', 'a').write('end')",
    "os.remove('large')",
    "shutil.rmtree('d'); Path('d').write_text('d')",
    "os.remove('text'); os.mkdir('text'); Path('text/f').write_text('f')",
]


@pytest.mark.parametrize("code", TEXT_CHANGES + OTHER_CHANGES)
def test_a_diff_gives_the_same_tree_or_fails(after, root, code):
    fill(root, {name: data for name, data in BEFORE.items() if name != "large" or name in code})
    (root / "link").symlink_to("text")
    box = after(code)
    diff = box.files.diff().encode(errors="surrogateescape")
    git, patch = (shutil.copytree(root, root.parent / name, symlinks=True) for name in "gp")
    box.files.apply()
    outside_git = {**os.environ, "GIT_CEILING_DIRECTORIES": str(root.parent)}
    subprocess.run(["git", "apply"], input=diff, cwd=git, env=outside_git, check=True)
    assert tree(git, 0o100) == tree(root, 0o100)
    done = subprocess.run(["patch", "-p1"], input=diff, cwd=patch, start_new_session=True)
    assert tree(patch) == tree(root) if done.returncode == 0 else code in OTHER_CHANGES


# ---- Costs.


def test_hard_links_stay_links_and_are_not_repeated_without_end(after, root):
    fill(root, {"old": b"x" * 2**20, "replaced": b""})
    links = "for i in range(300): os.link('old', f'o{i}'); os.link('new', f'n{i}')"
    box = after(f"Path('new').write_bytes(b'y' * 2**20); os.remove('replaced')\n{links}")
    box.python("os.link('new', 'replaced')").check()
    with pytest.raises(ortet.LimitError, match="hard links repeat more than 16 MiB"):
        box.files.diff()
    box.files.apply()
    assert ((root / "old").stat().st_nlink, (root / "replaced").stat().st_nlink) == (301, 302)
    assert (box.files.read("/w/n7"), box.files.changes()) == (b"y" * 2**20, [])


def test_holes_stay_holes_and_a_huge_removal_is_not_read(after, root):
    with (root / "huge").open("wb") as file:
        file.truncate(2**40)
    box = after("os.remove('huge'); f = open('sparse', 'wb'); f.truncate(2**26); f.close()")
    with pytest.raises(ortet.LimitError, match="remove or replace more than 1 GiB"):
        box.files.diff()
    box.files.apply()
    assert os.listdir(root) == ["sparse"]
    assert (
        (root / "sparse").stat().st_size == 2**26 > 100 * 512 * (root / "sparse").stat().st_blocks
    )


def test_long_paths_to_many_names_are_refused(after, tmp_path):
    code = """
Path('f').touch(); os.mkdir('many')
for i in range(35000): os.link('f', f'many/{i}')
deep = '/'.join(['d' * 250] * 16)
os.makedirs(deep); os.rename('many', deep + '/many')"""
    files = after(code).files
    for call in files.changes, files.apply, lambda: files.export("/dev/null", "/w", "tar"):
        with pytest.raises(ortet.FileError, match="more than 128 MiB of paths"):
            call()


def test_a_glob_through_links_is_answered_or_refused(box):
    code = "for i in range(300): os.symlink('.', f'l{i}'); open(f'f{i}', 'w').close()"
    box.python(f"import os\n{code}").check()
    assert box.files.glob("*/*/*.csv") == []
    assert len(box.files.glob("*/*/f7")) == 300**2
    slow = "os.mkdir('s'); os.symlink('./' * 2000, 's/0')\n"
    slow += "for i in range(1, 6000): os.symlink('0/0/0/0', f's/{i}')"
    box.python(slow).check()
    for pattern in "*/*/*/*/*.csv", "s/*/none":
        with pytest.raises(ortet.FileError, match="more than 128 MiB of paths and links"):
            box.files.glob(pattern)
