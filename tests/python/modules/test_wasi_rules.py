"""What WASI preview 1 asks of a host, as stock programs meet it."""

import struct

import pytest
from wasm_support import PATIENT, built_from_c, wat
from wasmtime import wat2wasm

CALLS = {
    "path_open": "iiiiiIIii",
    "path_create_directory": "iii",
    "path_remove_directory": "iii",
    "path_unlink_file": "iii",
    "path_rename": "iiiiii",
    "path_link": "iiiiiii",
    "path_symlink": "iiiii",
    "path_readlink": "iiiiii",
    "path_filestat_get": "iiiii",
    "path_filestat_set_times": "iiiiIIi",
    "fd_fdstat_get": "ii",
    "fd_fdstat_set_flags": "ii",
    "fd_fdstat_set_rights": "iII",
    "fd_filestat_set_size": "iI",
    "fd_allocate": "iII",
    "fd_advise": "iIIi",
    "fd_readdir": "iiiIi",
    "fd_write": "iiii",
    "fd_read": "iiii",
    "sock_shutdown": "ii",
}
BADF, EXIST, INVAL, LOOP, NOENT, NOTDIR, NOTSOCK, NOTCAPABLE = 8, 20, 28, 32, 44, 54, 57, 76
CREATE, FOLDER, TRUNCATE = 1, 2, 8
APPEND, SYNC = 1, 16
READ, SEEK, WRITE, TRUNCATE_PATH, SET_SIZE = 1 << 1, 1 << 2, 1 << 6, 1 << 19, 1 << 22
ALL = (1 << 30) - 1
ROOT, OUT = 3, 8192


@pytest.fixture(scope="module")
def module():
    types = {"i": "i32", "I": "i64"}
    imports = [
        f'(import "wasi_snapshot_preview1" "{name}"'
        f" (func ${name} (param {' '.join(map(types.get, letters))}) (result i32)))"
        for name, letters in CALLS.items()
    ]
    exports = [f'(export "{name}" (func ${name}))' for name in CALLS]
    return wat(" ".join([*imports, "(memory 1)", *exports]))


class Wasi:
    """Calls the imports. A text among the arguments becomes its address and length."""

    def __init__(self, instance):
        self.instance = instance

    def __call__(self, name, *args):
        numbers = []
        for place, each in enumerate(args):
            if isinstance(each, str):
                self.instance.write(256 * place, each.encode())
            numbers += [256 * place, len(each)] if isinstance(each, str) else [each]
        return self.instance.call(name, *numbers)

    def try_open(self, folder, path, how=0, base=READ, inheriting=ALL, flags=0):
        return self("path_open", folder, 1, path, how, base, inheriting, flags, OUT)

    def open(self, *args, **options):
        assert self.try_open(*args, **options) == 0
        return int.from_bytes(self.instance.read(OUT, 4), "little")

    def folder(self, path, base=ALL & ~WRITE, **options):
        return self.open(ROOT, path, FOLDER, base, **options)

    def state(self, fd):
        """Its flags, rights and inheriting rights."""
        assert self("fd_fdstat_get", fd, OUT) == 0
        return struct.unpack("<2xH4xQQ", self.instance.read(OUT, 24))


@pytest.fixture
def wasi(module):
    files = {"d/file": "mine", "/tmp/out": "precious", "/tmp/sub/out": "precious"}
    with module.start(PATIENT, files=files) as instance:
        yield Wasi(instance)


@pytest.mark.parametrize(
    ("bit", "call"),
    [
        (9, lambda d: ("path_create_directory", d, "new")),
        (10, lambda d: ("path_open", d, 1, "new", CREATE, 0, 0, 0, OUT)),
        (11, lambda d: ("path_link", d, 0, "file", ROOT, "new")),
        (12, lambda d: ("path_link", ROOT, 0, "d/file", d, "new")),
        (13, lambda d: ("path_open", d, 1, "file", 0, 0, 0, 0, OUT)),
        (14, lambda d: ("fd_readdir", d, OUT, 100, 0, 0)),
        (15, lambda d: ("path_readlink", d, "link", OUT, 100, 0)),
        (16, lambda d: ("path_rename", d, "file", ROOT, "new")),
        (17, lambda d: ("path_rename", ROOT, "d/file", d, "new")),
        (18, lambda d: ("path_filestat_get", d, 0, "file", OUT)),
        (19, lambda d: ("path_open", d, 1, "file", TRUNCATE, 0, 0, 0, OUT)),
        (20, lambda d: ("path_filestat_set_times", d, 0, "file", 0, 0, 1)),
        (24, lambda d: ("path_symlink", "file", d, "new")),
        (25, lambda d: ("path_remove_directory", d, "empty")),
        (26, lambda d: ("path_unlink_file", d, "file")),
    ],
)
def test_each_call_in_a_folder_needs_its_right(module, wasi, bit, call):
    assert wasi("path_create_directory", ROOT, "d/empty") == 0
    assert wasi("path_symlink", "file", ROOT, "d/link") == 0
    never_had, gave_up = wasi.folder("d", ALL & ~(READ | WRITE | 1 << bit)), wasi.folder("d")
    _, base, inheriting = wasi.state(gave_up)
    assert wasi("fd_fdstat_set_rights", gave_up, base & ~(1 << bit), inheriting) == 0
    assert wasi("fd_fdstat_set_rights", gave_up, base, inheriting) == NOTCAPABLE
    with module.restore(wasi.instance.snapshot().to_bytes()).fork() as loaded:
        for each in wasi, Wasi(loaded):
            assert [each(*call(never_had)), each(*call(gave_up))] == [NOTCAPABLE] * 2
            assert each.state(gave_up)[1] == base & ~(1 << bit)
    assert wasi(*call(wasi.folder("d"))) == 0


def test_a_folder_has_no_rights_to_contents(wasi):
    for folder in ROOT, wasi.folder("d"):
        _, base, inheriting = wasi.state(folder)
        assert (base & (READ | SEEK | WRITE | SET_SIZE), inheriting) == (0, ALL)
        assert wasi("fd_allocate", folder, 0, 1) == BADF


def test_files_get_no_more_than_they_ask_for_and_inherit(wasi):
    asked = READ | WRITE | SET_SIZE
    assert wasi("fd_filestat_set_size", wasi.open(ROOT, "d/file", 0, READ | WRITE), 0) == NOTCAPABLE
    limited = wasi.open(wasi.folder("d", inheriting=READ), "file", 0, asked)
    assert wasi.state(limited)[1] & asked == READ
    assert wasi("fd_write", limited, 0, 0, OUT) == NOTCAPABLE
    assert wasi.instance.files.read("d/file") == b"mine"
    file = wasi.open(ROOT, "d/file", 0, asked)
    assert (wasi("fd_filestat_set_size", file, 2), wasi("fd_read", file, 0, 0, OUT)) == (0, 0)
    assert wasi("fd_fdstat_set_rights", file, SEEK, 0) == 0
    assert wasi("fd_read", file, 0, 0, OUT) == NOTCAPABLE


def test_folders_work_as_gos_and_zigs_libraries_open_them(wasi):
    in_folders = sum(1 << bit for bit in [*range(9, 21), 24, 25, 26])
    for base, inheriting in (in_folders & ~TRUNCATE_PATH | READ, ALL), (in_folders, in_folders):
        file = wasi.open(wasi.folder("d", base, inheriting=inheriting), "file", TRUNCATE, ALL)
        assert wasi("fd_write", file, 0, 0, OUT) == wasi("fd_filestat_set_size", file, 1) == 0


def test_paths_are_relative_and_stay_in_their_folder(wasi):
    folder = wasi.folder("d")
    for start, path in (ROOT, "/tmp/out"), (folder, "/file"), (folder, "./../d/file"):
        assert wasi.try_open(start, path) == NOTCAPABLE
        assert wasi("path_unlink_file", start, path) == NOTCAPABLE
    assert wasi("path_symlink", "/", folder, "link") == NOTCAPABLE
    assert wasi("path_create_directory", folder, "sub/") == 0
    assert wasi.try_open(folder, "sub/.//../file") == wasi.try_open(ROOT, "../user/d/file") == 0


def test_a_trailing_slash_means_a_folder(wasi):
    assert wasi.try_open(ROOT, "d/file/") == wasi("path_unlink_file", ROOT, "d/file/") == NOTDIR
    assert wasi("path_link", ROOT, 0, "d/file", ROOT, "new/") == NOENT
    assert wasi("path_symlink", "d", ROOT, "new/") == NOENT
    assert wasi("path_symlink", "x", ROOT, "d/") == EXIST
    assert wasi("path_rename", ROOT, "d/", ROOT, "e/") == 0
    assert wasi("path_symlink", "e", ROOT, "link") == 0
    assert wasi("path_open", ROOT, 0, "link", FOLDER, 0, 0, 0, OUT) == LOOP


def test_flags_and_errors(module, wasi):
    file = wasi.open(ROOT, "d/file", 0, READ | WRITE, flags=APPEND | SYNC)
    with module.restore(wasi.instance.snapshot().to_bytes()).fork() as loaded:
        assert wasi.state(file)[0] == Wasi(loaded).state(file)[0] == APPEND | SYNC
    assert (wasi("fd_fdstat_set_flags", file, 0), wasi.state(file)[0]) == (0, 0)
    assert [wasi("sock_shutdown", fd, 1) for fd in (1, file, ROOT, 99)] == [NOTSOCK] * 2 + [
        BADF
    ] * 2
    assert wasi("fd_allocate", wasi.open(ROOT, "d/file"), 0, 9) == BADF
    assert wasi("fd_allocate", file, 0, 0) == wasi("fd_advise", file, 0, 0, 6) == INVAL


def test_our_own_guests_keep_linuxs_paths(box):
    code = "import os; os.symlink('/tmp', 'link'); os.stat('../user/link', dir_fd=os.open('.', 0))"
    assert box.python(code).ok


# ---- Paths that may or may not be absolute.


def test_a_guess_never_costs_a_file_outside_the_working_directory(wasi):
    folder = wasi.folder("tmp")
    attempts = [
        wasi.try_open(ROOT, "tmp/out", TRUNCATE),
        wasi.try_open(ROOT, "tmp/out", CREATE, WRITE),
        wasi("path_unlink_file", ROOT, "tmp/out"),
        wasi("path_rename", ROOT, "d/file", ROOT, "tmp/out"),
        wasi("path_rename", ROOT, "tmp/out", ROOT, "moved"),
        wasi("path_rename", ROOT, "tmp/sub", ROOT, "moved"),
        wasi("path_unlink_file", folder, "out"),
        wasi("path_unlink_file", wasi.open(folder, "sub", FOLDER, ALL & ~WRITE), "out"),
        wasi("fd_filestat_set_size", wasi.open(ROOT, "tmp/out", 0, ALL, flags=APPEND), 0),
    ]
    assert attempts == [NOTCAPABLE] * len(attempts)
    assert wasi.instance.files.read("/tmp/out") == b"precious"
    for path in "home/user/d/file", "dev/null", "../../tmp/out":
        assert wasi.try_open(ROOT, path, TRUNCATE, WRITE) == 0
    assert wasi.try_open(ROOT, "tmp/new", CREATE, WRITE) == 0


@pytest.mark.full
def test_a_program_may_replace_what_it_made_or_was_given(open_box):
    box = open_box(files={"/tmp/out": "precious"})
    box.install("probe", built_from_c("probe"))
    result = box.shell("probe write tmp/out; cat /tmp/out")
    assert result.stdout.endswith("precious") and 'refused to replace "out"' in result.stderr
    assert box.shell("probe write tmp/new write tmp/new; probe write /tmp/out").stderr == ""
    assert box.files.read("/tmp/out") == box.files.read("/tmp/new") == b"written"


# ---- Installed commands.

EXIT = '(import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))'
COUNT = "(global.set 39 (i32.add (global.get 39) (i32.const 1)))"
GLOBALS = "(memory 1)" + "(global (mut i32) (i32.const 5))" * 40


@pytest.mark.full
@pytest.mark.parametrize(
    ("fields", "body", "status"),
    [
        ("(memory 0)", "(drop (memory.grow (i32.const 3))) (call $exit (memory.size))", 3),
        ("", "(call $exit (i32.const 4))", 4),
        (GLOBALS, f"{COUNT} (if (i32.ne (global.get 39) (i32.const 6)) (then unreachable))", 0),
        (f"{GLOBALS} (func $f {COUNT}) (start $f)", f"{COUNT} (call $exit (global.get 39))", 7),
        ("(memory 1) (global (mut v128) (v128.const i64x2 0 0))", "", 0),
        ("(memory 1)", "unreachable", 128 + 6),
        ("(memory 1)", "(drop (i32.div_u (i32.const 1) (i32.const 0)))", 128 + 8),
        ("(memory 0)", "(drop (i32.load (i32.const 0)))", 128 + 11),
    ],
    ids=["no pages", "no memory", "globals", "start", "vector", "abort", "division", "fault"],
)
def test_a_command_starts_afresh_and_ends_as_on_linux(open_box, fields, body, status):
    box = open_box()
    box.install("it", wat2wasm(f'(module {EXIT} {fields} (func (export "_start") {body}))'))
    assert box.shell("for i in 1 2 3; do it; echo $?; done").stdout == f"{status}\n" * 3
