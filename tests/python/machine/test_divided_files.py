"""A pack whose archive is in two files, as tools/pack_wheel.py leaves one that is too large."""

import shutil
import sys

import ortet
import pytest
from support import BUILD, GUESTS, ROOT, run

HALVE = "import sys, pathlib, pack_wheel; pack_wheel.halve_archive(pathlib.Path(sys.argv[1]))"
CHECKSUM = """
import pathlib, zlib
files = sorted(file for file in pathlib.Path("/opt/python").rglob("*") if file.is_file())
print(len(files), zlib.crc32(b"".join(file.read_bytes() for file in files)))
"""


@pytest.fixture
def halved(tmp_path):
    pack = shutil.copytree(GUESTS / "python", tmp_path / "share/ortet/guests/python")
    run([sys.executable, "-B", "-c", HALVE, pack], cwd=ROOT / "tools")
    return pack


def test_the_files_are_the_same_from_any_folder_and_beside_the_library(halved, tmp_path, box):
    whole = box.python(CHECKSUM).check().stdout
    with ortet.Sandbox(runtime=ortet.Runtime(guests=[halved])) as other:
        assert other.python(CHECKSUM).check().stdout == whole

    for folder in "bin", "lib":
        (tmp_path / folder).mkdir()
    shutil.copy(BUILD / "bin/ortet", tmp_path / "bin")
    for library in BUILD.glob("lib/libortet*"):
        shutil.copy(library, tmp_path / "lib")
    assert str(halved) in run([tmp_path / "bin/ortet", "guests"])
    assert run([tmp_path / "bin/ortet", "run", "-c", CHECKSUM]) == whole


def test_a_missing_half_is_named(halved):
    (halved / "files.tar.rest").unlink()
    with pytest.raises(ortet.Error, match=r"files\.tar\.rest: No such file"):
        ortet.Sandbox(runtime=ortet.Runtime(guests=[halved])).python("1")
