"""The modules and files that programs written for Linux reach for.

The host's CPython says what each program of data/python-posix.txt should print.
"""

import subprocess
import sys
from pathlib import Path

import ortet
import pytest

PRELUDE = """
import os, sys
def show(attempt):
    try:
        print(attempt())
    except Exception as error:
        print(type(error).__name__, getattr(error, "errno", ""))
"""
TEXT = (Path(__file__).parents[1] / "data/python-posix.txt").read_text("utf-8")
PROGRAMS = dict(part.split("\n", 1) for part in TEXT.split("#### ")[1:])


def value_of(box, code, **options):
    return box.python(code, **options).check().value


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_prints_what_it_does_on_linux(open_box, tmp_path, name):
    code = PRELUDE + PROGRAMS[name]
    native = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, env={}, capture_output=True, check=True
    )
    assert open_box().python(code).check().stdout == native.stdout.decode()


def test_a_mapping_and_its_file_agree_between_runs_and_part_in_a_fork(box):
    box.files.write("f", b"abcd")
    box.python("import mmap, os; m = mmap.mmap(os.open('f', os.O_RDWR), 0); m[0] = 65").check()
    assert box.files.read("f") == b"Abcd"
    with box.snapshot().fork() as branch:
        branch.python("m[1] = 66").check()
        assert (branch.files.read("f"), value_of(box, "m[:]")) == (b"ABcd", b"Abcd")


def test_a_mapping_writes_to_a_mounted_file_and_replays(runtime, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/f").write_bytes(b"abcd")
    mounts = [ortet.Mount(tmp_path / "data", "/data", "rw")]
    with ortet.Sandbox(runtime=runtime, mounts=mounts, record=tmp_path / "journal") as box:
        box.python("import mmap, os; m = mmap.mmap(os.open('/data/f', os.O_RDWR), 0)").check()
        assert value_of(box, "m[1] = 66; m[:]") == b"aBcd"
    assert (tmp_path / "data/f").read_bytes() == b"aBcd"
    assert ortet.replay(tmp_path / "journal", runtime=runtime)[-1].value == b"aBcd"


def test_a_mapping_never_writes_to_a_file_that_took_its_descriptor(box):
    code = """
import mmap, os
for name in 'ab': open(name, 'w').write('....')
m = mmap.mmap(os.open('a', os.O_RDWR), 0)
os.closerange(4, 20)
kept = [os.open('b', os.O_RDWR) for _ in range(9)]
m[0] = 33"""
    box.python(code).check()
    assert box.files.read("b") == b"...."


def test_a_mapping_that_does_not_fit_is_an_error(open_box):
    box = open_box(limits=ortet.Limits(memory=64 << 20, timeout=60))
    assert not box.python("import mmap; mmap.mmap(-1, 1 << 30)").ok
    assert value_of(box, "import mmap; len(mmap.mmap(-1, 1 << 20))") == 1 << 20


@pytest.mark.parametrize(
    "code",
    ["CDLL('libc.so.6')", "CDLL(None).printf", "pythonapi.Py_IncRef", "CFUNCTYPE(None)(8)()"],
)
def test_ctypes_says_why_it_calls_no_native_code(box, code):
    error = box.python(f"import ctypes; ctypes.{code}").error
    assert "cannot load or call native code" in error.message


def test_modules_that_ask_for_the_platform_can_be_imported_anew(box):
    code = """
import sys
del sys.modules['subprocess'], sys.modules['sysconfig']
import subprocess, sysconfig
version = sysconfig.get_config_var('VERSION')
subprocess.call([sys.executable, '-c', 'import os; os._exit(3)']), version"""
    assert value_of(box, code) == [3, "3.13"]


def test_the_disk_is_the_limit(open_box):
    box = open_box(limits=ortet.Limits(disk=8 << 20, timeout=60), files={"f": bytes(3 << 20)})
    total, used, free = value_of(box, "import shutil; tuple(shutil.disk_usage('.'))")
    assert (total, used >> 20, used + free) == (8 << 20, 3, total)


def test_media_types_are_those_of_a_linux_machine(box):
    code = (
        "import mimetypes; [mimetypes.guess_type('a.' + end)[0] for end in ('odt', 'woff2', '7z')]"
    )
    assert value_of(box, code) == [
        "application/vnd.oasis.opendocument.text",
        "font/woff2",
        "application/x-7z-compressed",
    ]


def test_file_names_the_code_while_the_run_lasts(box):
    code = "import pathlib; __file__, pathlib.Path(__file__).read_text()"
    assert value_of(box, code) == ["/home/user/main.py", code]
    assert box.files.list("/home/user") == []
    assert value_of(box, "import os; '__fil' + 'e__' in globals(), os.listdir()") == [False, []]


def test_file_serves_a_function_of_an_earlier_run(box):
    box.python("import os\ndef here():\n    return os.path.exists(__file__)").check()
    assert value_of(box, "here()") is True


def test_file_leaves_the_programs_own_alone(box):
    box.python("open(__file__, 'w').write('mine')").check()
    assert value_of(box, "open(__file__).read()") == "mine"
    assert box.files.read("main.py") == b"mine"


def test_file_is_unset_where_it_would_be_written_to_the_host(open_box, tmp_path):
    box = open_box(mounts=[ortet.Mount(tmp_path, "/home/user", "rw")])
    assert box.python("__file__").error.type == "NameError"
    (tmp_path / "job.py").write_text("")
    assert value_of(box, "__file__", name="job.py") == "job.py"
    assert [path.name for path in tmp_path.iterdir()] == ["job.py"]


@pytest.mark.full
@pytest.mark.parametrize(
    "code",
    [
        "os.path.exists(sys.executable)",
        "open('/etc/passwd').read().startswith('root:')",
        "platform.freedesktop_os_release()['ID'] == 'ortet'",
        "'passwd' in os.listdir('/etc')",
    ],
)
def test_the_systems_files_are_there_before_any_command_has_run(box, code):
    assert value_of(box, f"import os, platform, sys; {code}") is True
