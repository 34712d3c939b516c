"""What a sandbox says of its packages, and what it imports, agree with what it was given."""

import json
import re

import ortet
import pytest
from native_support import libraries, value, wheel, write
from support import GUESTS, PATIENCE, runtime_for

ELF = b"\x7fELF"
VERSIONS = "import {0}; from importlib import metadata; {0}.{1}, metadata.version('{0}')"


def listed(box):
    sentence = re.search(r"Python can also import (.*?)\.( |$)", box.describe(), re.M)
    return re.findall(r'"(\w+)"', sentence[1]) if sentence else []


def test_a_fork_imports_the_version_that_it_was_given(open_box, tmp_path):
    record = {"greet-2.0.dist-info/RECORD": "extra.py,,\n", "extra.py": "N = 2"}
    first = [wheel(tmp_path, files={"extra.py": "N = 1"}), wheel(tmp_path, "other")]
    box = open_box(packages=first)
    value(box, "import greet, extra, other; other.mark = greet.mark = 1")
    with box.fork(packages=[wheel(tmp_path, version="2.0", files=record), first[1]]) as fork:
        assert value(fork, VERSIONS.format("greet", "VERSION")) == ["2.0", "2.0"]
        assert value(fork, "import extra, other; extra.N, other.mark") == [2, 1]
    with box.fork(packages=first) as fork:
        assert value(fork, "import greet; greet.mark") == 1


def test_a_package_takes_the_place_of_the_guests_own_once_that_is_loaded(box, tmp_path):
    value(box, "import tzdata")
    with box.fork(packages=[wheel(tmp_path, "tzdata", "1.5")]) as fork:
        assert value(fork, VERSIONS.format("tzdata", "VERSION")) == ["1.5", "1.5"]


@pytest.mark.parametrize("pack", ["science"])
def test_the_science_pack_gives_way_or_refuses(pack, tmp_path):
    def sandbox(*packages):
        limits = ortet.Limits(timeout=PATIENCE)
        return ortet.Sandbox(runtime=runtime_for(pack), packages=packages, limits=limits)

    with sandbox(wheel(tmp_path, "packaging", "20.1")) as box:
        assert value(box, VERSIONS.format("packaging", "VERSION")) == ["20.1", "20.1"]
    with pytest.raises(ortet.Error, match=r"numpy-1\.26.*numpy 2\.\S+ is built into the science"):
        sandbox(wheel(tmp_path, "numpy", "1.26"))
    with sandbox(wheel(tmp_path, "native", files=libraries())) as box:
        code = "from native import thrower; import numpy; thrower.parse('x'), numpy.ones(2).sum()"
        assert value(box, code) == ["stoi: no conversion, 1", 2]


@pytest.fixture(scope="module")
def with_built_in(tmp_path_factory):
    """The python pack, which says that its tzdata cannot be replaced."""
    folder = tmp_path_factory.mktemp("guest")
    manifest = json.loads((GUESTS / "python/guest.json").read_text())
    for part in manifest["module"], manifest["files"]:
        (folder / part).symlink_to(GUESTS / "python" / part)
    manifest["built_in"] = {"tz_data": ["7.0", "tzdata"]}
    return ortet.Runtime(guests=[write(folder, {"guest.json": json.dumps(manifest)})])


@pytest.mark.parametrize(
    ("metadata", "is_refused"),
    [
        (["tz_data-7.0.dist-info/METADATA"], False),
        (["TZ_Data-6.0.dist-info/INSTALLER"], False),
        (["tz_data-6.0.dist-info/INSTALLER", "tz_data-6.0.dist-info/REQUESTED"], True),
        (["tz_data-6.0.dist-info/METADATA"], True),
        ([], True),
    ],
)
def test_what_is_built_in_is_never_mixed_with_a_package(
    with_built_in, tmp_path, metadata, is_refused
):
    files = ["tzdata/__init__.py", "tzdata/_c.so", "other.py", *metadata]
    site = write(tmp_path, dict.fromkeys(files, ""))
    if is_refused:
        with pytest.raises(ortet.Error, match="tz_data 7.0 is built into the python pack"):
            ortet.Sandbox(runtime=with_built_in, packages=[site])
        return
    with ortet.Sandbox(runtime=with_built_in, packages=[site]) as box:
        assert box.files.list("/opt/packages") == ["other.py"]


FOREIGN = {
    "fast/__init__.py": "",
    "fast/_c.cpython-311-x86_64-linux-gnu.so": ELF,
    "fast/twin.py": "N = 1",
    "fast/twin.abi3.so": ELF,
    "whole/__init__.cpython-311-x86_64-linux-gnu.so": ELF,
    "alone.so": ELF,
}


@pytest.mark.parametrize("is_mounted", [False, True])
def test_a_library_for_another_machine_is_named_and_hides_nothing(open_box, tmp_path, is_mounted):
    site = write(tmp_path, FOREIGN)
    mounts = [ortet.Mount(site, "/home/user")]
    box = open_box(mounts=mounts) if is_mounted else open_box(packages=[site])
    for code, kind, name in [
        ("import fast._c", "ModuleNotFoundError", "fast/_c.cpython-311-x86_64-linux-gnu.so"),
        ("from fast import _c", "ImportError", "fast/_c.cpython-311-x86_64-linux-gnu.so"),
        ("import whole", "ModuleNotFoundError", "whole/__init__.cpython-311"),
        ("import alone", "ModuleNotFoundError", "alone.so"),
    ]:
        error = box.python(code).error
        assert (error.type, name in error.message) == (kind, True), error
        assert "another machine" in error.message
    code = "import importlib.util, fast.twin; importlib.util.find_spec('fast._c'), fast.twin.N"
    assert value(box, code) == [None, 1]
    assert box.python("import fast.other").error.message == "No module named 'fast.other'"


def test_describe_lists_just_what_imports(open_box, tmp_path):
    files = {
        **FOREIGN,
        **libraries(),
        "optional/__init__.py": "try:\n    import alone\nexcept ImportError:\n    pass\n",
        "needy/__init__.py": "import os, json as j\nfrom .inner import x\n",
        "needy/inner.py": "from fast import (\r\n    twin,  # a, b)\r\n    _c as c,\r\n)\r\n",
        "second_hand.py": "import optional, needy.inner",
        "upward/__init__.py": "from .sub import leaf",
        "upward/sub/__init__.py": "",
        "upward/sub/leaf.py": "from .. import _gone",
        "upward/_gone.pyd": "MZ",
        "lonely.py": "import not_given",
        "documented.py": '"""Use it so:\nimport not_given\n"""\n# import alone\nimport tzdata\n',
        "space/deep/er.py": "",
        "data-1.dist-info/RECORD": "share/table.csv,,\nnot-a-name.py,,\n",
        "share/table.csv": "",
        "not-a-name.py": "",
    }
    box = open_box(packages=[write(tmp_path, files)])
    assert listed(box) == ["documented", "fast", "native", "optional", "space"]
    for name in listed(box):
        box.python(f"import {name}").check()
    for name in "alone whole needy second_hand upward lonely".split():
        assert not box.python(f"import {name}").ok


def test_describe_says_when_it_has_cut_the_list(open_box, tmp_path):
    box = open_box(packages=[write(tmp_path, {f"m{i:03}.py": "" for i in range(130)})])
    assert len(listed(box)) == 100
    assert '"m099" and 30 more, which /opt/packages holds.' in box.describe()
