"""Fixtures for all the tests, which run against a build folder: see `make test`."""

import contextlib
import os
import shutil
import sys
from pathlib import Path

import pytest
from support import BUILD, GUESTS, LATER_PACKS, PATIENCE, ROOT, run, runtime_for

# The tests and their child processes use the build's package and guests, never the user's.
sys.path.insert(0, str(BUILD / "python"))
os.environ["PYTHONPATH"] = str(BUILD / "python")
os.environ["XDG_DATA_HOME"] = str(BUILD / "no-user-data")
os.environ.pop("ORTET_GUESTS", None)

import ortet  # noqa: E402


def pytest_addoption(parser):
    parser.addoption(
        "--guest",
        action="append",
        type=lambda folder: Path(folder).resolve(),
        help="run the conformance suite on the guest in this folder, in place of Ortet's own",
    )


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    """A test needs the pack that its folder is named after, or that it has as a parameter."""
    for item in items:
        values = item.callspec.params.values() if hasattr(item, "callspec") else ()
        if LATER_PACKS & {item.path.parent.name, *(v for v in values if isinstance(v, str))}:
            item.add_marker(pytest.mark.full)


@pytest.fixture(scope="session")
def runtime():
    """Serves Python by the python pack. ortet.Sandbox() alone would prefer the science pack."""
    return runtime_for("python")


@pytest.fixture
def box(runtime):
    with ortet.Sandbox(runtime=runtime) as sandbox:
        yield sandbox


@pytest.fixture
def open_box(runtime):
    """Makes sandboxes with any options, which wait long enough for a loaded machine."""
    with contextlib.ExitStack() as boxes:

        def make(**options):
            options.setdefault("limits", ortet.Limits(timeout=PATIENCE))
            return boxes.enter_context(ortet.Sandbox(runtime=runtime, **options))

        yield make


@pytest.fixture
def in_a_scratch_folder(tmp_path, monkeypatch):
    """For tests of the command, which is to use the python pack."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ORTET_GUESTS", str(GUESTS / "python"))


@pytest.fixture(params=["python", "js"])
def language(request):
    return request.param


@pytest.fixture(scope="session")
def rpn_guest(tmp_path_factory):
    """The folder of the example guest."""
    folder = tmp_path_factory.mktemp("guests") / "rpn"
    run([sys.executable, ROOT / "examples/guest/build.py", folder])
    return folder


@pytest.fixture(scope="session")
def http_wheels(tmp_path_factory):
    """requests and httpx, with what they need."""
    names = "requests urllib3 idna certifi charset-normalizer httpx httpcore h11 anyio"
    script = """
import sys
from builder import lock, sources
for name in sys.argv[1:]:
    print(lock.source(name).pypi, sources.download(name))
"""
    command = [sys.executable, "-B", "-c", script, *names.split(), "typing-extensions"]
    folder = tmp_path_factory.mktemp("wheels")
    listing = (line.split(" ", 1) for line in run(command, cwd=ROOT / "guests").splitlines())
    return [shutil.copyfile(file, folder / name) for name, file in listing]
