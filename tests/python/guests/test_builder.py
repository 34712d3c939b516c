"""The guest builder, run from a read-only copy with a small pack of the test's own."""

import hashlib
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile

import pytest
from support import ROOT

RECIPE = """
import os
from pathlib import Path
from builder import pack, sources
from builder.cache import step

HERE = Path(__file__).parent
SUFFIX = "!"

def decorated(text):
    return text + SUFFIX

@step
def make(out, source, ours):
    (out / "guest.wasm").write_text(decorated((source / "a.txt").read_text() + ours.read_text()))
    if os.environ.get("DIE"):
        os._exit(9)

def build():
    source = sources.unpack("toy")
    module = make(source, HERE / "ours.txt") / "guest.wasm"
    return pack.assemble({"name": "toy"}, module, licenses={}, files=[source])
"""


def write_archive(path, files):
    with tarfile.open(path, "w:gz") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return hashlib.sha256(path.read_bytes()).hexdigest()


class Project:
    def __init__(self, folder):
        self.folder, self.guests = folder, folder / "a checkout"
        shutil.copytree(ROOT / "guests/builder", self.guests / "builder")
        shutil.copy(ROOT / "guests/build.py", self.guests)
        (self.guests / "toy").mkdir()
        self.write("toy/recipe.py", RECIPE)
        self.write("toy/ours.txt", "ours")
        self.archive = folder / "toy.tar.gz"
        self.sha256 = write_archive(self.archive, {"toy-1/a.txt": b"theirs ", "toy-1/b/c": b""})
        self.pin(f"url = {self.archive.as_uri()}\nsha256 = {self.sha256}")

    def write(self, name, text):
        (self.guests / name).write_text(text)

    def pin(self, entry):
        self.write("sources.lock", f"[toy]\n{entry}\n")

    def start(self, pack="toy", cache="the cache", **env):
        return subprocess.Popen(
            [sys.executable, self.guests / "build.py", "build", pack, "--out", self.folder / "out"],
            env={**os.environ, "ORTET_BUILD_CACHE": str(self.folder / cache), **env},
            stderr=subprocess.PIPE,
            text=True,
        )

    def build(self, status=0, **options):
        process = self.start(**options)
        log = process.communicate()[1]
        assert process.returncode == status, log
        return log

    def result(self, name="guest.wasm"):
        return (self.folder / "out/toy" / name).read_bytes()


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_a_pack_is_made_without_writing_to_the_checkout(project):
    before = sorted(project.guests.rglob("*"))
    project.build()
    assert project.result() == b"theirs ours!"
    manifest = json.loads(project.result("guest.json"))
    assert manifest["files_sha256"] == hashlib.sha256(project.result("files.tar")).hexdigest()
    with tarfile.open(fileobj=io.BytesIO(project.result("files.tar"))) as files:
        assert files.getnames() == ["a.txt", "b", "b/c"]
    assert sorted(project.guests.rglob("*")) == before


def test_another_cache_gives_the_same_bytes(project):
    project.build()
    first = project.result("guest.json")
    project.build(cache="another")
    assert project.result("guest.json") == first


def test_neither_a_move_nor_a_comment_rebuilds(project):
    project.build()
    project.guests = project.guests.rename(project.folder / "elsewhere")
    project.write("toy/recipe.py", RECIPE.replace("SUFFIX\n", "SUFFIX  # a comment\n"))
    assert project.build() == ""


@pytest.mark.parametrize(
    "name, text, expected",
    [
        ("toy/ours.txt", "mine", b"theirs mine!"),
        ("toy/recipe.py", RECIPE.replace('"!"', '"?"'), b"theirs ours?"),
        ("toy/recipe.py", RECIPE.replace("text + SUFFIX", "SUFFIX + text"), b"!theirs ours"),
    ],
    ids=["file", "constant", "helper"],
)
def test_a_change_rebuilds_what_rests_on_it(project, name, text, expected):
    project.build()
    project.write(name, text)
    assert "source-toy" not in project.build()
    assert project.result() == expected


EDITING = RECIPE.replace(
    'SUFFIX = "!"',
    """
from builder import edits
SUFFIX = edits.Edit("louder", "It is quiet.", {
    "a": [edits.replace("s", "S", 2), edits.before("our", "<"), edits.after("our", ">")],
    "b": [edits.replace("absent", "")],
})
LAST = [edits.Edit("stop", "It runs on.", {"a": [edits.append(".")]})]
""",
).replace("text + SUFFIX", 'edits.apply([SUFFIX, *LAST], "a", text)')


def test_an_edit_rebuilds_for_its_changes_but_not_for_its_words(project):
    project.write("toy/recipe.py", EDITING)
    project.build()
    assert project.result() == b"theirS <our>S."
    project.write("toy/recipe.py", EDITING.replace("louder", "loud").replace("It ", "The text "))
    assert project.build() == ""
    project.write("toy/recipe.py", EDITING.replace('"S"', '"z"'))
    project.build()
    assert project.result() == b"theirz <our>z."


def test_an_edit_that_has_drifted_is_named(project):
    project.write("toy/recipe.py", EDITING)
    project.write("toy/ours.txt", "our")
    log = project.build(status=1)
    assert """the edit "louder" does not fit a: expected 2 of 's', found 1""" in log
    assert "It is quiet." in log


def test_a_step_that_was_cut_off_runs_again(project):
    project.build(status=9, DIE="1")
    assert "toy-make ..." in project.build()


def test_builds_at_once_do_each_step_once(project):
    processes = [project.start() for _ in range(4)]
    logs = "".join(process.communicate()[1] for process in processes)
    assert [process.returncode for process in processes] == [0] * 4
    assert logs.count("toy-make ...") == logs.count("source-toy ...") == 1


def test_changed_bytes_are_refused(project):
    found = write_archive(project.archive, {"toy-1/a.txt": b"tampered"})
    assert f"sha256 {found}, but sources.lock pins {project.sha256}" in project.build(status=1)


@pytest.mark.full  # slow
def test_the_makers_archive_stands_in_for_a_missing_registry(project):
    entry = f"debian = pool/toy\nsha256 = {'0' * 64}\narchive = {project.archive.as_uri()}\n"
    entry += "only = *.txt\nfiles_sha256 = "
    no_mirror = {"ORTET_DEBIAN_MIRROR": (project.folder / "empty").as_uri()}
    listing = f"{hashlib.sha256(b'theirs ').hexdigest()}  a.txt\n"
    digest = hashlib.sha256(listing.encode()).hexdigest()
    project.pin(entry + "1" * 64)
    assert f"have the digest {digest}" in project.build(status=1, **no_mirror)
    project.pin(entry + digest)
    project.build(**no_mirror)
    assert project.result() == b"theirs ours!"


def test_a_path_outside_the_archive_is_refused(project):
    digest = write_archive(project.archive, {"toy-1/../../escaped": b""})
    project.pin(f"url = {project.archive.as_uri()}\nsha256 = {digest}")
    assert "a path outside itself" in project.build(status=1)


def test_mistakes_are_named(project):
    assert "there is no pack 'tyo'; the packs are toy" in project.build(status=1, pack="tyo")
    project.pin("ulr = x")
    assert "unknown key, ulr" in project.build(status=1)


@pytest.mark.parametrize("section", ["global", "install"])
def test_pypi_is_reached_through_the_index_that_pip_uses(project, monkeypatch, section):
    for name in "PIP_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL":
        monkeypatch.delenv(name, raising=False)
    index, settings = (project.folder / "index").as_uri(), project.folder / "pip.conf"
    settings.write_text(f"[{section}]\nindex-url = {index}\n")
    project.pin(f"pypi = toy-1.tar.gz\nsha256 = {project.sha256}")
    assert f"{index}/toy/" in project.build(status=1, PIP_CONFIG_FILE=str(settings))


def test_a_package_of_npm_is_fetched_on_a_machine_without_npm(project):
    registry = project.folder / "registry"
    (registry / "@scope/toy/-").mkdir(parents=True)
    project.archive.rename(registry / "@scope/toy/-/toy-1.0.tgz")
    node = project.folder / "node.tar.gz"
    notice = f"The npm public registry at {registry.as_uri()}\n".encode()
    sha256 = write_archive(node, {"node/LICENSE": notice})
    project.pin(
        f"npm = @scope/toy@1.0\nsha256 = {project.sha256}\n"
        f"[node]\nurl = {node.as_uri()}\nsha256 = {sha256}"
    )
    project.build(PATH="", NPM_CONFIG_REGISTRY="")
    assert (project.folder / "out/toy/guest.wasm").read_text() == "theirs ours!"
