"""A mounted file that a guest has open stays one version, whatever the host does to its name."""

import os
import shutil
import tarfile
import threading

import ortet
import pytest
from support import ROOT

OPEN = "import os; f = open('/d/a', 'rb', 0); f.read(2)"


def replace(file, data):
    file.with_name("draft").write_bytes(data)
    os.replace(file.with_name("draft"), file)


def descriptors_in(folder):
    links = [f"/proc/self/fd/{name}" for name in os.listdir("/proc/self/fd")]
    return sum(os.path.realpath(link).startswith(str(folder)) for link in links)


@pytest.fixture
def file(tmp_path):
    (tmp_path / "d").mkdir()
    (tmp_path / "d/a").write_bytes(b"old old")
    return tmp_path / "d/a"


@pytest.mark.parametrize("access", ["ro", "rw", "overlay"])
@pytest.mark.parametrize(
    ("language", "begin", "go_on"),
    [
        ("python", OPEN, "tools.publish(); print(f.read().decode(), open('/d/a').read())"),
        (
            "js",
            "const fs = require('fs'), fd = fs.openSync('/d/a'); fs.readSync(fd, Buffer.alloc(2))",
            "await tools.publish(); const rest = Buffer.alloc(5); fs.readSync(fd, rest);"
            "console.log(String(rest), fs.readFileSync('/d/a', 'utf8'))",
        ),
        (
            "shell",
            "exec 3< /d/a; read -N2 <&3",
            "tool publish >&-; echo $(< /d/a) > n; echo $(cat <&3) $(< n)",
        ),
    ],
    ids=["python", "js", "shell"],
)
def test_an_open_file_outlives_its_replacement(open_box, file, access, language, begin, go_on):
    tools = {"publish": lambda: replace(file, b"the new one")}
    box = open_box(mounts=[ortet.Mount(file.parent, "/d", access)], tools=tools)
    box.run(begin, language).check()
    assert box.run(go_on, language).stdout == "d old the new one\n"


def test_a_write_goes_to_the_file_that_was_opened(open_box, file):
    box = open_box(mounts=[ortet.Mount(file.parent, "/d", "rw")])
    box.python("import os; f = open('/d/a', 'a', 1); f.write('1\\n')").check()
    file.rename(file.with_name("rotated"))
    file.write_text("new")
    code = "f.write('2\\n'); os.path.getsize('/d/a'), os.fstat(f.fileno()).st_size"
    assert box.python(code).value == [3, 11]
    assert (file.read_text(), file.with_name("rotated").read_text()) == ("new", "old old1\n2\n")


def test_changes_in_place_show(open_box, file):
    box = open_box(mounts=[ortet.Mount(file.parent, "/d")])
    box.python(OPEN).check()
    with file.open("ab") as same:
        same.write(b" more")
    file.unlink()
    assert box.python("f.read()").value == b"d old more"


def test_a_copy_of_the_sandbox_reads_on_or_fails(open_box, runtime, file, tmp_path):
    mounts = [ortet.Mount(file.parent, "/d")]
    box = open_box(mounts=mounts)
    box.python(OPEN).check()
    saved = ortet.Snapshot.from_bytes(box.snapshot().to_bytes(), runtime=runtime)
    box.close()
    elsewhere = shutil.copytree(file.parent, tmp_path / "copy")
    for given in mounts, [ortet.Mount(elsewhere, "/d")]:
        with saved.fork(mounts=given) as fork:
            assert fork.python("f.read()").value == b"d old"
    # The new file may get the old one's number. Its time of birth is in ticks of the clock.
    born = file.stat().st_ctime_ns
    while file.stat().st_ctime_ns == born:
        file.unlink()
        file.write_bytes(b"new new")
    with saved.fork(mounts=mounts) as fork:
        assert "Stale file handle" in fork.python("f.read()").error.message
        assert fork.python("open('/d/a').read()").value == "new new"
        assert "Stale file handle" in fork.python("f.read()").error.message


def test_a_replacement_rolls_back_and_replays(open_box, runtime, file, tmp_path):
    box = open_box(mounts=[ortet.Mount(file.parent, "/d", "rw")], record=tmp_path / "journal")
    box.python(OPEN).check()
    box.files.write("/d/a", "new")
    box.python("seen = open('/d/a', 'rb').read() + f.read(2)").check()
    assert box.python("os.abort()").rolled_back
    assert box.python("seen").value == b"newd "
    box.close()
    assert list(ortet.replay(tmp_path / "journal", runtime=runtime))[-1].value == b"newd "


def test_a_journal_without_versions_repeats_as_it_was_recorded():
    """Its guest opens a file, and in each run shows four more bytes, the last one overwritten with
    the error of `fd_allocate` on a folder. The host replaced the file in between."""
    results = ortet.replay(ROOT / "tests/c/fixtures/1-mounted.journal", embedded_guests=True)
    assert [each.stdout for each in results] == ["oldL", "newL"]


def test_a_source_that_changes_makes_its_open_file_stale(open_box):
    class Source(ortet.FileSource):
        data, time = b"old old", 1

        def stat(self, path):
            return ortet.FileInfo(len(self.data), modified=self.time) if path else None

        def read(self, path, offset, size):
            return self.data[offset : offset + size]

    source = Source()
    box = open_box(mounts=[ortet.Mount(source, "/d")])
    box.python(OPEN).check()
    source.data, source.time = b"new new", 2
    assert "Stale file handle" in box.python("f.read()").error.message
    assert box.python("open('/d/a').read()").value == "new new"


def test_whole_files_are_one_version_too(open_box, file, tmp_path):
    versions = [b"a" * (3 << 20), b"b" * (2 << 20)]
    for number, data in enumerate(versions):
        (tmp_path / str(number)).write_bytes(data)
    done = threading.Event()

    def publish(number):
        os.link(tmp_path / str(number), tmp_path / "draft")
        os.replace(tmp_path / "draft", file)

    def keep_publishing():
        while not done.is_set():
            publish(1)
            publish(0)

    publish(0)
    box = open_box(mounts=[ortet.Mount(file.parent, "/d", "overlay")])
    thread = threading.Thread(target=keep_publishing)
    thread.start()
    try:
        for _ in range(10):
            box.files.export(tmp_path / "all.tar", "/d")
            with tarfile.open(tmp_path / "all.tar") as archive, box.fork() as fork:
                fork.js("require('fs').chmodSync('/d/a', 0o600)").check()
                seen = [
                    archive.extractfile("a").read(),
                    box.files.read("/d/a"),
                    fork.files.read("/d/a"),
                ]
            assert [each in versions for each in seen] == [True] * 3
    finally:
        done.set()
        thread.join()


def test_the_hosts_descriptors_are_bounded_and_given_back(open_box, file):
    for number in range(500):
        file.with_name(str(number)).write_text(str(number))
    box = open_box(mounts=[ortet.Mount(file.parent, "/d")])
    code = "files = [open(f'/d/{n}') for n in range(500)]; sum(int(f.read()) for f in files)"
    assert box.python(code).value == sum(range(500))
    assert 0 < descriptors_in(file.parent) <= 128
    box.python("for f in files: f.close()").check()
    assert descriptors_in(file.parent) == 0
    box.python(OPEN).check()
    box.close()
    assert descriptors_in(file.parent) == 0
