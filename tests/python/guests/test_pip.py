"""The real pip inside a sandbox, against an index on loopback."""

# ruff: noqa: F811  (fixtures are imported by name)

import ortet
import pytest
from index_server import home, index, pinned, sdist, wheel  # noqa: F401
from native_support import TAGS, libraries
from support import GUESTS, PATIENCE

RUN = """
def _run(command):
    import subprocess
    done = subprocess.run(command, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr
_run(_command)
"""
SITE = "/usr/local/lib/python3.13/site-packages"
PROJECT = """
[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"
[project]
name = "mine"
version = "0.1"
dependencies = ["base<2"]
scripts.mine = "mine:main"
"""


def run(box, command, status=0):
    code, output = box.python(RUN, inputs={"_command": command.split()}).check().value
    assert code == status, output
    return output


def value(box, code):
    return box.python(code).check().value


@pytest.fixture
def granted(open_box, index):
    return open_box(registries={"pypi": index.url})


def test_what_is_installed_imports_at_once_forks_saves_and_replays(
    open_box, index, runtime, tmp_path
):
    index.needs_login = index.speaks_json = True
    journal = tmp_path / "journal"
    box = open_box(registries={"pypi": index.url_with_login}, record=journal)
    assert box.python("import greet").error.type == "ModuleNotFoundError"
    before = box.fork()
    output = run(box, "pip install greet")
    assert "Successfully installed base-2.0 greet-1.0" in output and "warning" not in output.lower()
    saved = box.snapshot().to_bytes()
    for each in box.fork(), ortet.Snapshot.from_bytes(saved, runtime=runtime).fork(), box:
        assert each.python("import greet; greet.main()").check().stdout == "hello 2.0\n"
        assert run(each, "greet") == "hello 2.0\n"
    assert before.python("import greet").error.type == "ModuleNotFoundError"
    assert value(box, "import importlib.metadata as m; m.version('base')") == "2.0"
    assert not box.files.exists(f"{SITE}/greet/__pycache__")
    box.close()
    asked = len(index.pages.requests)
    assert any(repr(output) in repr(each.value) for each in ortet.replay(journal, runtime=runtime))
    assert len(index.pages.requests) == asked


def test_requirements_list_show_freeze_and_uninstall(granted):
    granted.files.write("requirements.txt", "\ufeffbase==1.0\r\n\r\ngreet  # a comment\r\n")
    run(granted, "python -m pip install --user -r requirements.txt")
    assert {"base==1.0", "greet==1.0"} <= set(run(granted, "pip freeze").split())
    assert f"Location: {SITE}\nRequires: base\n" in run(granted, "pip3 show greet")
    assert run(granted, "pip list --outdated").split()[-4:] == ["base", "1.0", "2.0", "wheel"]
    assert "Successfully uninstalled greet-1.0" in run(granted, "pip uninstall -y greet")
    assert not granted.files.exists("/usr/local/bin/greet")
    assert granted.python("import greet").error.type == "ModuleNotFoundError"


def test_without_a_grant(open_box, index, tmp_path):
    name, data = wheel("given")
    (tmp_path / name).write_bytes(data)
    box = open_box(packages=[tmp_path / name], env={"PIP_INDEX_URL": index.url})
    output = run(box, "pip install --upgrade given pip")
    assert "already satisfied: given in /opt/packages" in output and "satisfied: pip in" in output
    output = run(box, "pip install given absent", 1)
    assert output.count("registries=True") == 1 and "ortet install --target" in output
    assert "No matching distribution found for absent" in output and not index.pages.requests


def test_without_settings_the_hosts_index_is_pips_own(open_box, home, monkeypatch):
    monkeypatch.setenv("PIP_CONFIG_FILE", "/dev/null")
    box = open_box(registries=True)
    usual = value(box, "from pip._internal.models.index import PyPI; PyPI.simple_url")
    assert f"pip can read {usual}/ " in box.describe()


def test_failures_say_why(granted, index):
    index.needs_login = True
    assert "answered 401 Unauthorized" in run(granted, "pip install greet", 1)
    output = run(granted, f"pip install -i {index.files.url}/simple greet", 1)
    assert f"pip can read {index.url}/" in output and not index.files.requests
    assert "built into this sandbox" in run(granted, "pip install pip==20.0", 1)


def test_an_installed_version_comes_before_a_given_one(open_box, index, tmp_path):
    name, data = wheel("base")
    (tmp_path / name).write_bytes(data)
    box = open_box(packages=[tmp_path / name], registries={"pypi": index.url})
    run(box, "pip install base>1")
    found = "import base, importlib.metadata as m; base.VERSION + ' ' + m.version('base')"
    assert value(box, found) == "2.0 2.0"


def test_an_sdist_and_an_editable_project_are_built_by_setuptools(granted, index):
    script = """from setuptools import Extension, setup
fast = Extension("fast", ["fast.c"], optional=True)
setup(name="old", version="3", py_modules=["old"], ext_modules=[fast])"""
    index.add(
        pinned("setuptools"),
        sdist("old", "3", {"setup.py": script, "old.py": "X = 3", "fast.c": ""}),
    )
    granted.files.write("project/pyproject.toml", PROJECT)
    granted.files.write("project/mine/__init__.py", "def main(): print('first')")
    run(granted, "pip install old -e project")
    granted.files.write("project/mine/__init__.py", "def main(): print('second')")
    assert granted.python("import mine, old, base; mine.main()").check().stdout == "second\n"
    assert value(granted, "[old.X, base.VERSION]") == [3, "1.0"]
    assert run(granted, "mine") == "second\n"


def test_a_virtual_environment_keeps_its_own_packages(granted):
    run(granted, "pip install base==1.0")
    run(granted, "python -m venv env")
    assert run(granted, "env/bin/pip freeze") == ""
    run(granted, "env/bin/python -m pip install greet")
    assert run(granted, "env/bin/greet") == "hello 2.0\n"
    assert value(granted, "import base; base.VERSION") == "1.0"
    assert granted.python("import greet").error.type == "ModuleNotFoundError"


def test_a_native_wheel_loads_in_forks_that_have_no_grant(granted, index, runtime):
    files = {"native/__init__.py": "", **libraries()}
    index.add(wheel("native", files=files, tags=TAGS))
    index.add(wheel("native", "2.0", tags="cp313-cp313-manylinux_2_17_x86_64"))
    assert "Successfully installed native-1.0" in run(granted, "pip install native")
    loaded = ortet.Snapshot.from_bytes(granted.snapshot().to_bytes(), runtime=runtime)
    for each in granted.fork(registries=False), loaded.fork():
        assert value(each, "import native.counter as c; c.__file__").startswith(SITE)


def test_a_native_wheel_that_cannot_work_is_refused_by_name(granted, index):
    index.add(wheel("broken", files={"broken/fast.so": b"\0asm\1\0\0\0\xff"}, tags=TAGS))
    assert "fast.so" in run(granted, "pip install broken", 1)


def test_a_library_that_the_host_did_not_fetch_does_not_load(granted):
    name, data = wheel("native", files={"native/__init__.py": "", **libraries()}, tags=TAGS)
    granted.files.write(name, data)
    assert "will not load" in run(granted, f"pip install {name}")
    assert granted.python("import native.counter").error.type == "ImportError"


@pytest.mark.full
def test_from_the_shell(granted):
    script = """
        set -e
        pip install -q greet && greet
        python3 -m venv env && . env/bin/activate
        pip install -q greet 'base<2' && greet
        python -c 'import sys; print(sys.prefix, sys.executable)'
        pip freeze
        deactivate && greet
    """
    assert (
        granted.shell(script).check().stdout.split()
        == (
            "hello 2.0 hello 1.0 /home/user/env /home/user/env/bin/python "
            "base==1.0 greet==1.0 hello 2.0"
        ).split()
    )


@pytest.mark.full
def test_what_the_science_pack_holds(index):
    index.add(wheel("numpy", "99"), wheel("needs", requires=["numpy"]), wheel("packaging", "99"))
    runtime = ortet.Runtime(guests=[GUESTS / "science"])
    limits = ortet.Limits(timeout=PATIENCE)
    with ortet.Sandbox(runtime=runtime, limits=limits, registries={"pypi": index.url}) as box:
        assert "already satisfied: numpy" in run(box, "pip install -U numpy needs packaging")
        assert "built into this sandbox" in run(box, "pip install numpy==99", 1)
        assert value(box, "import packaging; packaging.VERSION") == "99"
