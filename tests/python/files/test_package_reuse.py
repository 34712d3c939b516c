"""A runtime keeps the packages that it has read, and must still see each change to them."""

import os
import time
from pathlib import Path

import pytest
from native_support import wheel, write

FILES = {"site/lib/__init__.py": "", "site/lib/deep/part.py": "X = 1"}


def settle():
    """Files that have only just changed are always read."""
    time.sleep(0.1)


def bytes_read():
    return int(Path("/proc/thread-self/io").read_text().split()[1])


def listing(open_box, *paths):
    files = open_box(packages=paths).files
    return {name: files.read(name) for name in files.glob("/opt/packages/**/*.py")}


def test_a_folder_is_read_once(open_box, tmp_path):
    write(tmp_path, {**FILES, "site/lib/data.bin": bytes(1 << 20)})
    settle()
    counts = [bytes_read()]
    for _ in range(2):
        box = open_box(packages=[tmp_path / "site"])
        counts.append(bytes_read())
    assert counts[1] - counts[0] > 1 << 20 > 1 << 16 > counts[2] - counts[1]
    assert box.python("from lib.deep.part import X; X").value == 1


def edit_in_secret(site):
    file = site / "lib/deep/part.py"
    before = file.stat()
    file.write_text("X = 2")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("waits", [False, True])
@pytest.mark.parametrize(
    "change",
    [
        edit_in_secret,
        lambda site: (site / "lib/deep/new.py").write_text(""),
        lambda site: (site / "lib/deep/part.py").unlink(),
        lambda site: (site / "lib/deep").rename(site / "lib/moved"),
        lambda site: wheel(site),
    ],
)
def test_a_change_is_seen(open_box, tmp_path, change, waits):
    site = write(tmp_path, FILES) / "site"
    settle()
    before = listing(open_box, site)
    change(site)
    if waits:
        settle()
    assert listing(open_box, site) != before


def test_the_order_and_the_working_folder_count(open_box, tmp_path, monkeypatch):
    write(tmp_path, {"a/one.py": "A", "b/one.py": "B"})
    settle()
    for _ in range(2):
        for first, second in "ab", "ba":
            monkeypatch.chdir(tmp_path / first)
            wanted = {"/opt/packages/one.py": first.upper().encode()}
            assert listing(open_box, "one.py") == wanted
            assert listing(open_box, tmp_path / first, tmp_path / second) == wanted
