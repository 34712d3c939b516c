"""`ortet install`, and the options that grant registries."""

# ruff: noqa: F811  (fixtures are imported by name)

from pathlib import Path

import pytest
from command_line import cli
from index_server import home, index, pinned, sdist, wheel  # noqa: F401
from manual import examples_of
from native_support import TAGS, libraries

pytestmark = pytest.mark.usefixtures("in_a_scratch_folder")


def names(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def succeed(*words):
    status, out, err = cli(*words)
    assert status == 0, out + err
    return out


def test_it_fills_a_folder_that_a_sandbox_takes(index, home, monkeypatch):
    index.needs_login = True
    index.add(wheel("zones", requires=["tzdata", "base<2"]))
    monkeypatch.setenv("PIP_INDEX_URL", index.url_with_login)
    assert "already satisfied: tzdata" in succeed("install", "--target", "new/libs", "zones")
    assert names("new/libs") == ["base", "base-1.0.dist-info", "zones", "zones-1.0.dist-info"]

    Path("needs").mkdir()
    Path("needs/all.txt").write_text("greet\n-r more.txt\n")
    Path("needs/more.txt").write_text("base>=2\n")
    succeed("install", "-t", "new/libs", "-r", "needs/all.txt")
    assert [name for name in names("new/libs") if "base" in name] == ["base", "base-2.0.dist-info"]
    assert (
        succeed("run", "--package", "new/libs", "-c", "import greet; greet.main()") == "hello 2.0\n"
    )


def test_the_page_on_installing(index, home, monkeypatch):
    index.add(wheel("tabulate"))
    monkeypatch.setenv("PIP_INDEX_URL", index.url)
    with examples_of("installing.md") as page:
        page.shell("ortet install")
        page.python("pip in the sandbox")


def test_a_packages_code_runs_only_in_the_sandbox(index, tmp_path):
    script = f"""
import os, setuptools
os.makedirs({str(tmp_path)!r}, exist_ok=True)
open({str(tmp_path / "mark")!r}, "w").close()
setuptools.setup(name="old", version="3", py_modules=["old"])
"""
    index.add(pinned("setuptools"), sdist("old", "3", {"setup.py": script, "old.py": ""}))
    succeed("install", "-t", "libs", "-i", index.url, "old")
    assert names(".") == ["libs"] and names("libs") == ["old-3.dist-info", "old.py"]


def test_native_wheels_from_an_index_and_from_a_file(index):
    name, data = wheel("native", files={"native/__init__.py": "", **libraries()}, tags=TAGS)
    index.add((name, data))
    Path(name).write_bytes(data)
    for folder, words in {"a": ["-i", index.url, "native"], "b": ["--no-index", name]}.items():
        assert cli("install", "-q", "-t", folder, *words) == (0, "", "")
        succeed("run", "--package", folder, "-c", "import native.counter")


def test_a_failure_leaves_the_target_as_it_was(index):
    status, _, err = cli("install", "-t", "libs", "-i", index.url, "base", "absent")
    assert status == 1 and "No matching distribution found for absent" in err and names(".") == []


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["install", "greet"], "give --target"),
        (["install", "-t", "libs"], "what to install"),
        (["install", "-t", "libs", "-r", "absent.txt"], "absent.txt: No such file"),
        (["install", "-t", "libs", "-i", "nonsense", "greet"], "the URL for pypi is refused"),
        (["run", "-c", "", "--registry", "cargo"], "takes pypi or npm"),
    ],
)
def test_a_wrong_call(words, cause):
    status, _, err = cli(*words)
    assert status == 2 and cause in err and names(".") == []


def test_a_program_may_be_granted_registries(index, home, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", index.url)
    code = f"import urllib.request as u; print(u.urlopen('{index.url}/a').status)"
    for words in ["--registries"], ["--registry", "pypi"], ["--registry", f"npm={index.url}"]:
        assert succeed("run", "-c", code, *words) == "200\n"
    assert cli("run", "-c", code, "--registry", "npm")[0] == 1
