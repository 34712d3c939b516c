"""The user's own Python packages: wheels, folders and single modules."""

import struct

import ortet
import pytest
from native_support import value, wheel, write


def test_a_wheel_imports_with_its_metadata_and_data(open_box, tmp_path):
    files = {
        "greet/words.txt": "hello " * 10000,
        "greet/empty.py": "",
        "greet-1.0.data/purelib/extra.py": "N = 7",
        "greet-1.0.data/scripts/greet": "#!python",
    }
    path = wheel(tmp_path, files=files)
    box = open_box(packages=[path])
    path.unlink()
    assert value(box, "import greet, greet.empty, extra; greet.VERSION, extra.N") == ["1.0", 7]
    box.python("from importlib import metadata, resources").check()
    assert value(box, "metadata.version('greet')") == "1.0"
    assert value(box, "[e.load() for e in metadata.entry_points(group='plugins')]") == ["1.0"]
    assert value(box, "len(resources.files('greet').joinpath('words.txt').read_text())") == 60000
    assert box.files.list("/opt/packages") == ["extra.py", "greet", "greet-1.0.dist-info"]


def test_each_kind_of_folder_and_a_module(open_box, tmp_path):
    site = write(
        tmp_path / "site",
        {"space/a.py": "N = 1", "fast/__init__.py": "N = 2", "fast/_c.so": "", ".env": "KEY=1"},
    )
    package = write(tmp_path / "mine", {"__init__.py": "from .sub import N", "sub.py": "N = 3"})
    module = write(tmp_path, {"single.py": "N = 4"}) / "single.py"
    (tmp_path / "house").mkdir()
    wheel(tmp_path / "house", files={"space/b.py": "N = 5"})
    box = open_box(packages=[site, f"{package}/", module, tmp_path / "house"])
    code = "import space.a, fast, mine, single, space.b\n"
    assert value(box, code + "space.a.N, fast.N, mine.N, single.N, space.b.N") == [1, 2, 3, 4, 5]
    assert not box.files.exists("/opt/packages/.env")
    assert box.python("import fast._c").error.type == "ModuleNotFoundError"


def test_a_folder_gives_packages_with_their_data_and_no_stray_file(open_box, tmp_path):
    wanted = [
        *("helpers.py", "space/a.py", "space/real/__init__.py", "space/real/table.csv"),
        *("pkg/__init__.py", "pkg/data/words.txt", "old.egg-info/PKG-INFO"),
        *("lib-1.dist-info/METADATA", "space/listed.json", 'share/a,"b".txt'),
    ]
    strays = [
        *("credentials.json", "pkg-notes/key.txt", "pkg.txt", "space/token.json", "keys/id_rsa"),
        *("settings.local.py", "pkg.bak/__init__.py", "deep/x.dist-info/key", "deep/x.whl"),
    ]
    rows = 'space/listed.json,sha256=x,1\r\n"share/a,""b"".txt",,\r\n../../bin/tool,,\r\n'
    site = write(tmp_path, {**dict.fromkeys(wanted + strays, ""), "lib-1.dist-info/RECORD": rows})
    (site / "alias").symlink_to("pkg")
    (site / "secret").symlink_to("credentials.json")
    files = open_box(packages=[site]).files
    found = {path.removeprefix("/opt/packages/") for path in files.glob("/opt/packages/**/*")}
    folders = {"space", "space/real", "pkg", "pkg/data", "old.egg-info", "lib-1.dist-info", "share"}
    assert found == {*wanted, *folders, "lib-1.dist-info/RECORD", "alias"}
    assert files.exists("/opt/packages/alias/data/words.txt")


def test_a_link_in_a_folder_does_not_lead_out(open_box, tmp_path):
    site = write(tmp_path, {"site/real.py": "N = 1", "secret.py": "N = 2"}) / "site"
    (site / "inside.py").symlink_to(site / "real.py")
    (site / "outside.py").symlink_to(tmp_path / "secret.py")
    (site / "above.py").symlink_to("../secret.py")
    box = open_box(packages=[site])
    assert value(box, "import inside; inside.N") == 1
    for name in ("outside", "above"):
        assert box.python(f"import {name}").error.type == "ModuleNotFoundError"


def test_forks_share_them_read_only_and_outside_the_disk_limit(open_box, tmp_path):
    path = wheel(tmp_path, files={"greet/big": "x" * 2**21})
    box = open_box(packages=[path], limits=ortet.Limits(disk=2**20))
    with box.fork() as fork:
        assert value(fork, "import greet; len(open(greet.__path__[0] + '/big').read())") == 2**21
        assert "Read-only" in fork.python("open(greet.__file__, 'w')").error.message
    assert open_box().python("import greet").error.type == "ModuleNotFoundError"


def test_a_fork_may_have_other_packages(open_box, tmp_path):
    box = open_box(packages=[wheel(tmp_path)])
    assert value(box, "from importlib import metadata; metadata.version('greet')") == "1.0"
    with box.fork(packages=[wheel(tmp_path, version="2.0")]) as fork:
        assert value(fork, "import greet; greet.VERSION, metadata.version('greet')") == ["2.0"] * 2
    assert value(box, "import greet; greet.VERSION") == "1.0"


def test_a_stored_snapshot_holds_what_was_imported_but_no_package(open_box, runtime, tmp_path):
    path = wheel(tmp_path, files={"greet/later.py": "N = 9"})
    box = open_box(packages=[path])
    box.python("import greet").check()
    loaded = ortet.Snapshot.from_bytes(box.snapshot().to_bytes(), runtime=runtime)
    with loaded.fork() as fork:
        assert value(fork, "greet.VERSION") == "1.0"
        assert "give them to the fork again" in str(fork.python("import greet.later").error)
    with loaded.fork(packages=[path]) as fork:
        assert value(fork, "import greet.later; greet.later.N") == 9


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"files": {"greet/_c.cpython-313-x86_64-linux-gnu.so": ""}}, "native code .*_c.cpython"),
        ({"files": {"greet.libs/libz-1a.so.1.3": ""}}, "native code .*libz"),
        ({"files": {"greet/_c.PYD": ""}}, "native code"),
        ({"tags": "py3-none-manylinux2014_x86_64"}, "native code"),
        ({"files": {"../../escape.py": ""}}, r'has "\.\."'),
        ({"files": {"greet/__init__.py/x": ""}}, "Not a directory"),
        ({"files": {"n" * 300: ""}}, "too long"),
    ],
)
def test_a_wheel_is_refused_with_its_name_and_the_reason(open_box, tmp_path, options, reason):
    path = wheel(tmp_path, **options)
    with pytest.raises(ortet.Error, match=f"{path.name}.*{reason}"):
        open_box(packages=[path])


def test_other_wrong_packages(open_box, tmp_path):
    source = write(tmp_path, {"greet-1.0.tar.gz": "\x1f"}) / "greet-1.0.tar.gz"
    for packages, reason in [
        ([tmp_path / "absent.whl"], "absent.whl: No such file"),
        ([source], "not a wheel"),
        ([wheel(tmp_path), wheel(tmp_path, version="2.0")], "two versions.*1.0.*2.0"),
    ]:
        with pytest.raises(ortet.Error, match=reason):
            open_box(packages=packages)


def test_a_wheel_that_claims_to_be_huge_is_refused_unread(open_box, tmp_path):
    path = wheel(tmp_path)
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, data.index(b"PK\1\2") + 24, 2**31)
    path.write_bytes(data)
    with pytest.raises(ortet.Error, match="would pass 512 MiB"):
        open_box(packages=[path])


def test_a_damaged_wheel_never_gives_other_contents(runtime, tmp_path):
    path = wheel(tmp_path)
    whole, refused = path.read_bytes(), 0
    cut = [whole[:end] for end in range(len(whole))]
    flipped = [whole[:at] + bytes([byte ^ 16]) + whole[at + 1 :] for at, byte in enumerate(whole)]
    for data in cut + flipped:
        path.write_bytes(data)
        try:
            box = ortet.Sandbox(runtime=runtime, packages=[path])
        except ortet.Error as error:
            assert path.name in str(error)
            refused += 1
            continue
        with box:
            assert box.files.read("/opt/packages/greet/__init__.py") == b"VERSION = '1.0'\n"
    assert refused > len(cut)


def needing(specifiers):
    text = f"Name: greet\r\nrequires-python: {specifiers}\r\n\r\nRequires-Python: <1\r\n"
    return {"greet-1.0.dist-info/METADATA": text}


@pytest.mark.parametrize(
    "specifiers", [">=3.8", "~=3.9", "==3.13.*", ">= 2.7, != 3.0.*, <4", ">3.13", "<3.14.0a1", "3"]
)
def test_a_wheel_for_this_python_is_taken(open_box, tmp_path, specifiers):
    box = open_box(packages=[wheel(tmp_path, files=needing(specifiers))])
    assert value(box, "import greet; greet.VERSION") == "1.0"


@pytest.mark.parametrize(
    "specifiers",
    [">=3.14", "~=3.9.1", "==3.13", ">=3.8,<3.13", "!=3.13.*", "<=3.13", ">=99999999999"],
)
def test_a_wheel_for_another_python_is_refused(open_box, tmp_path, specifiers):
    with pytest.raises(
        ortet.Error, match=r"greet-1\.0 requires Python .*, and the sandbox has 3\.13"
    ):
        open_box(packages=[wheel(tmp_path, files=needing(specifiers))])


def test_a_folder_is_refused_only_for_needing_a_newer_python(open_box, tmp_path):
    open_box(packages=[write(tmp_path / "capped", needing("<3.13"))])
    with pytest.raises(ortet.Error, match=r"requires Python <4,>=3\.14"):
        open_box(packages=[write(tmp_path / "newer", needing("<4,>=3.14"))])
