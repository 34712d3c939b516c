"""Host folders as real programs use them. tests/c has the canaries, the models and the costs."""

import os
import random
import shutil
import subprocess

import ortet
import pytest
from support import run, run_host

# Prints what each step gives, which must be the same on Linux itself.
STEPS = r"""
import errno, os, shutil, sqlite3, stat, tempfile
from pathlib import Path
def look(path):
    found = os.lstat(path)
    counts = () if stat.S_ISDIR(found.st_mode) else (found.st_nlink, found.st_size)
    return stat.filemode(found.st_mode), *counts
def query(sql):
    with sqlite3.connect("data.db") as db:
        return db.execute(sql).fetchall()
for step in '''
    look("tool"), look("src"), look("link"), os.readlink("link"), os.stat("tool").st_mtime_ns
    os.path.samefile("link", "src/a.txt"), os.path.samefile("tool", "src/a.txt")
    sorted((e.name, e.is_symlink(), e.inode() == os.lstat(e).st_ino) for e in os.scandir())
    (number := os.stat("src/a.txt").st_ino) and (held := open("src/a.txt")).read(2)
    open("link", "a").write("more"), held.read(), os.stat("src/a.txt").st_ino == number
    os.stat("src/a.txt").st_mtime > os.stat("tool").st_mtime
    os.rename("src", "lib"), Path("lib/deep/b.txt").read_text(), os.path.exists("link")
    os.remove("lib/a.txt"), held.seek(0), held.read()
    os.link("tool", "twin"), look("tool"), os.path.samefile("tool", "twin")
    Path("twin").write_text("new"), Path("tool").read_text(), look("twin")
    os.rename("tool", "twin"), look("tool")
    os.utime("tool", ns=(1, 2000000003)), os.stat("twin").st_mtime_ns
    os.chmod("lib/deep", 0o750), os.chmod("tool", 0o640), look("lib/deep"), look("twin")
    os.symlink("../../tool", "lib/deep/up"), Path("lib/deep/up").read_text()
    shutil.copytree("lib", "copy", symlinks=True), look("copy/deep"), look("copy/deep/b.txt")
    os.stat("copy/deep/b.txt").st_mtime_ns
    os.rename("lib", "lib/deep/x")
    os.rename("lib/deep/b.txt", "lib")
    os.rename("lib", "copy")
    os.rename("lib", "tool")
    os.rename("tool", "copy")
    os.rename("tool", "absent/")
    os.rmdir("lib")
    os.remove("lib")
    os.mkdir("link")
    open("tool/")
    open("tool", "x")
    os.open("link", os.O_RDONLY | os.O_NOFOLLOW)
    open("link", "w")
    shutil.rmtree("lib"), os.mkdir("src"), os.listdir("src")
    open("link", "w").write("x"), os.listdir("src")
    os.truncate("tool", 5), Path("tool").read_bytes()
    (spare := tempfile.TemporaryFile(dir=".")).write(b"gone"), spare.seek(0), spare.read()
    query("create table t (x)"), query("insert into t values (7)"), query("select * from t")
    [os.remove(each) for each in os.scandir("many")].count(None), os.rmdir("many")
    sorted(map(str, Path().rglob("*")))
'''.strip().splitlines():
    try:
        print(step, "->", eval(step))
    except OSError as error:
        print(step, "->", errno.errorcode[error.errno])
"""


def make_project(root):
    (root / "src/deep").mkdir(parents=True)
    (root / "many").mkdir()
    for name in ["src/a.txt", "src/deep/b.txt", "tool", *(f"many/{i:040}" for i in range(300))]:
        (root / name).write_text(name)
        os.utime(root / name, ns=(0, 1_500_000_000_123_456_789))
    (root / "tool").chmod(0o755)
    (root / "link").symlink_to("src/a.txt")
    return root


def state_of(root, modes=0o777, folders=True):
    def describe(path):
        if path.is_symlink():
            return os.readlink(path)
        return path.stat().st_mode & modes, path.is_file() and path.read_bytes()

    paths = [path for path in root.rglob("*") if folders or path.is_symlink() or path.is_file()]
    return {str(path.relative_to(root)): describe(path) for path in paths}


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture
def project(tmp_path):
    return make_project(tmp_path / "project")


@pytest.mark.parametrize("mode", ["rw", "overlay", "imported"])
def test_files_behave_as_on_linux(open_box, project, tmp_path, mode):
    expected = run_host(STEPS, cwd=make_project(tmp_path / "native"))
    if mode == "imported":
        run(["tar", "--format=pax", "-cf", "../project.tar", "."], cwd=project)
        box = open_box()
        box.files.import_(tmp_path / "project.tar", "/work")
    else:
        box = open_box(mounts=[ortet.Mount(project, "/work", mode)])
    result = box.python(f"import os; os.chdir('/work')\n{STEPS}").check()
    assert result.stdout.splitlines() == expected.splitlines()
    if mode != "imported":
        box.files.apply()
        ours, theirs = state_of(project), state_of(tmp_path / "native")
        assert ours.pop("data.db")[0] == theirs.pop("data.db")[0]
        assert ours == theirs


def test_the_hosts_changes_show_at_once(open_box, project):
    box = open_box(mounts=[ortet.Mount(project, "/work")])
    box.python("import os; log = open('/work/tool'); log.read(); os.listdir('/work/src')").check()
    with (project / "tool").open("a") as log:
        log.write(" grew")
    shutil.rmtree(project / "src/deep")
    (project / "src/deep").write_text("a file now")
    code = "log.read(), open('/work/src/deep').read(), os.path.exists('/work/src/deep/b.txt')"
    assert box.python(code).value == [" grew", "a file now", False]


def test_mounts_nest_and_may_cover_the_working_directory(open_box, project, tmp_path):
    (tmp_path / "out").mkdir()
    mounts = [ortet.Mount(tmp_path / "out", "build/out", "rw"), ortet.Mount(project, "/home/user")]
    box = open_box(mounts=mounts)
    box.python("import shutil; shutil.copy('build/out/../../tool', 'build/out')").check()
    assert (tmp_path / "out/tool").read_text() == "tool"
    assert box.files.list() == ["build", "link", "many", "src", "tool"]
    assert box.files.glob("**/b.*") == ["src/deep/b.txt"]
    assert not (project / "build").exists()


@pytest.mark.parametrize("mode", ["rw", "overlay"])
def test_the_disk_limit_bounds_what_is_written(open_box, project, mode):
    box = open_box(mounts=[ortet.Mount(project, "/work", mode)], limits=ortet.Limits(disk=2**20))
    result = box.python("with open('/work/big', 'wb') as f:\n while True: f.write(bytes(2**16))")
    assert result.error.kind == "limit"
    assert 2**19 < len(box.files.read("/work/big")) <= 2**20
    box.python(
        "import os; os.remove('/work/big'); open('/work/b', 'wb').write(bytes(2**19))"
    ).check()


def test_a_rollback_undoes_an_overlays_changes(open_box, project):
    box = open_box(mounts=[ortet.Mount(project, "/work", "overlay")])
    box.python("import os; os.remove('/work/tool')").check()
    assert box.python("os.remove('/work/link'); os.abort()").rolled_back
    assert [(each.path, each.kind) for each in box.files.changes()] == [("/work/tool", "removed")]


def test_what_ends_as_it_began_is_no_change(open_box, project):
    box = open_box(mounts=[ortet.Mount(project, "/work", "overlay")])
    box.python(
        "import os; os.chdir('/work'); os.rename('src', 'x'); os.rename('x', 'src')\n"
        "with open('tool', 'w') as f: f.write('tool')"
    ).check()
    assert (box.files.changes(), box.files.diff()) == ([], "")


def test_a_link_that_leads_out_is_not_applied(open_box, project):
    box = open_box(mounts=[ortet.Mount(project, "/work", "overlay")])
    box.python("import os; os.remove('/work/tool'); os.symlink('../..', '/work/src/out')").check()
    before = state_of(project)
    with pytest.raises(ortet.FileError, match="/work/src/out is a link that could lead out"):
        box.files.apply()
    assert state_of(project) == before


@pytest.mark.parametrize("program", ["git apply --whitespace=nowarn", "patch --binary -p1"])
def test_the_diff_turns_the_folder_into_the_overlay(open_box, project, tmp_path, program):
    draw = random.Random(1)

    def text(count):
        lines = draw.choices(["a\n", "b\n", "c\r\n", "-- x\n", "\n", "é\n"], k=count)
        return "".join(lines).encode() + draw.choice([b"", b"end"])

    names = [f"f{i}" for i in range(40)] + ["with space", 'q"\\', "é\n--- x", os.fsdecode(b"\xff")]
    for name in names:
        (project / name).write_bytes(text(draw.choice([0, 1, 30, 3000])))
    box = open_box(mounts=[ortet.Mount(project, "/work", "overlay")])
    for name in names:
        old = (project / name).read_bytes().splitlines(keepends=True)
        at, gone = draw.randint(0, len(old)), draw.choice([0, 2, 2000])
        new = [*old[:at], text(draw.choice([0, 3, 1500])), *old[at + gone :]]
        box.files.write(f"/work/{name}", b"".join(new))
    box.python(
        "import os; os.chdir('/work'); os.rename('src', 'new dir'); os.chmod('tool', 0o644)\n"
        "os.remove('link'); os.symlink('tool', 'link'); open('empty', 'w').close(); os.remove('f0')"
    ).check()
    patched = shutil.copytree(project, tmp_path / "patched", symlinks=True)
    diff = box.files.diff("/work").encode(errors="surrogateescape")
    outside_git = {**os.environ, "GIT_CEILING_DIRECTORIES": str(tmp_path)}
    subprocess.run(program.split(), input=diff, cwd=patched, env=outside_git, check=True)
    box.files.apply("/work")
    assert state_of(patched, 0o100, folders=False) == state_of(project, 0o100, folders=False)
    assert box.files.diff() == ""


def test_a_model_is_told_of_mounts_and_packages(open_box, project):
    (project / "src/deep/__init__.py").touch()
    (project / "src/single.py").touch()
    mounts = [ortet.Mount(project, "/data"), ortet.Mount(project, "/work", "overlay")]
    text = open_box(mounts=mounts, packages=[project / "src"]).describe()
    assert '"/data" is a read-only folder' in text
    assert '"/work" is a folder that can be changed' in text
    assert 'Python can also import "deep", "single".' in text


MOVED_FOLDERS = """
import os
def finds(): return os.path.exists('/m/here/f')
seen = set()
for _ in range(200):
    seen.add((finds(), tools.move('m/here', 'out'), finds(), tools.move('out', 'm/here')))
    seen.add((finds(), os.rename('/m/here', '/m/there'), os.mkdir('/m/here'), finds()))
    os.rename('/m/there', '/m/here')
sorted(seen, key=str)
"""


def test_a_folder_that_a_tool_or_the_guest_has_just_moved_is_gone(open_box, tmp_path):
    def move(old: str, new: str) -> None:
        os.rename(f"{tmp_path}/{old}", f"{tmp_path}/{new}")

    (tmp_path / "m/here").mkdir(parents=True)
    (tmp_path / "m/here/f").touch()
    box = open_box(mounts=[ortet.Mount(tmp_path / "m", "/m", "rw")], tools=[move])
    seen = box.python(MOVED_FOLDERS).check().value
    assert [list(each) for each in seen] == [[True, None, False, None], [True, None, None, False]]
