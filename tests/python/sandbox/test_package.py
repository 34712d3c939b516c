"""The Python package's values, results, files, options and errors."""

import array
import collections
import copy
import errno
import inspect
import math
import pathlib
import pickle
import sys
import types
import typing

import ortet
import pytest
from support import GUESTS, run, run_host

VALUES = [
    *(None, True, False, 0, -1, 2**53 - 1, 2**63, -(2**63) - 1, 7**300, -(7**300), 0.5, math.inf),
    *("", "a\0b", "naïve 🌲", "\ud800", b"", b"\0\xff"),
    *([], {}, [1, [2.5, None]], {"a": {"b": [b"c"]}}),
]


def nested(depth):
    value = 0
    for _ in range(depth):
        value = [value]
    return value


@pytest.mark.parametrize("value", VALUES, ids=lambda value: ascii(value)[:20])
def test_values_cross_intact(box, language, value):
    back = box.run("given", language, inputs={"given": value}).check().value
    assert (back, type(back)) == (value, type(value))


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ((1, 2), [1, 2]),
        (bytearray(b"ab"), b"ab"),
        (memoryview(b"abcd")[::2], b"ac"),
        (array.array("i", [1, 2]), [1, 2]),
        (collections.OrderedDict(a=1), {"a": 1}),
        ({1: "a", None: "b"}, {1: "a", None: "b"}),
        (nested(199), nested(199)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_kindred_inputs_are_converted(box, given, expected):
    assert box.python("given", inputs=types.MappingProxyType({"given": given})).value == expected


def test_inputs_past_the_limits_are_refused(box):
    cycle = []
    cycle.append(cycle)
    huge = [[[0] * 1000] * 1000] * 1000
    for value, cause in (cycle, "contains itself"), (nested(5000), "deep"), (huge, "more than"):
        with pytest.raises(ortet.LimitError, match=cause):
            box.python("", inputs={"given": value})
    assert box.python("1").value == 1


def test_a_value_with_no_host_form_still_has_text(box):
    result = box.python("range(3)")
    assert (result.ok, result.value, result.text) == (True, None, "range(0, 3)")


def test_result_fields(box):
    result = box.python("import sys\nprint('out'); print('err', file=sys.stderr)\n[1, 'a']")
    assert (result.stdout, result.stderr, result.text) == ("out\n", "err\n", "[1, 'a']")
    assert (result.truncated, result.rolled_back, result.displays) == (False, False, [])
    assert result.value is result.value
    assert result.check() is result
    assert result.stats.duration > 0 and result.stats.peak_memory > 1 << 20
    assert (result.stats.fuel, result.stats.tool_calls) == (0, 0)
    assert repr(result) == """Result(ok=True, text="[1, 'a']", stdout='out\\n', stderr='err\\n')"""


def test_output_that_is_not_utf8_is_repaired(box):
    assert box.python("import os; os.write(1, b'a\\xffb')").stdout == "a\ufffdb"


def test_a_failure_names_the_users_line(box):
    error = box.python("x = 1\nx['key']", name="cell.py").error
    assert (error.kind, error.type, error.line) == ("exception", "TypeError", 2)
    assert 'File "cell.py", line 2' in error.traceback
    assert error.traceback.strip() in str(error)


def test_check_raises_guest_error(box):
    with pytest.raises(ortet.GuestError, match="ZeroDivisionError") as caught:
        box.python("print('so far'); 1 / 0").check()
    assert isinstance(caught.value, ortet.Error)
    assert caught.value.result.stdout == "so far\n"
    assert caught.value.error.type == "ZeroDivisionError"


def test_results_outlive_their_sandbox_and_pickle(box):
    result = box.python("print('out'); 1 / 0")
    box.close()
    again = pickle.loads(pickle.dumps(ortet.GuestError(result))).result
    assert (again.stdout, again.error, again.stats) == ("out\n", result.error, result.stats)
    assert str(again.error) == str(result.error)


@pytest.mark.parametrize("status", [0, 3])
def test_exit(box, language, status):
    code = {"python": "import sys; sys.exit(%d)", "js": "process.exit(%d)"}[language] % status
    result = box.run(code, language)
    assert (result.ok, result.exit_code) == (status == 0, status)
    assert (result.error and result.error.kind) == ("exit" if status else None)


def test_stdin_and_args_belong_to_one_run(box):
    code = "import sys; [sys.stdin.read(), sys.argv[1:]]"
    assert box.python(code, stdin="é\n", args=("a", "b c")).value == ["é\n", ["a", "b c"]]
    assert box.python(code, stdin=b"bytes").value == ["bytes", []]
    assert box.python(code).value == ["", []]


@pytest.mark.parametrize("prefix", ["\ufeff", "#!/usr/bin/env x\r\n", "\ufeff#!/usr/bin/env x\r\n"])
def test_a_bom_a_shebang_and_crlf_change_nothing(box, language, prefix):
    code = {"python": '"""a\r\nb"""\r\n', "js": "`a\r\nb`\r\n"}[language]
    assert box.run(prefix + code, language).check().value == "a\nb"
    assert box.run((prefix + code).encode(), language).check().value == "a\nb"


def test_the_guest_sees_nothing_of_the_host(runtime, monkeypatch):
    monkeypatch.setenv("HOST_SECRET", "1")
    code = f"import os; [dict(os.environ), os.getcwd(), os.path.exists({__file__!r})]"
    assert ortet.Sandbox(runtime=runtime).python(code).value == [{}, "/home/user", False]


def test_forks_inherit_options_unless_given_new_ones(runtime):
    limits = ortet.Limits(timeout=7, memory=64e6)
    box = ortet.Sandbox(runtime=runtime, env={"A": "1"}, limits=limits, files={"a": ""})
    code = "import os; dict(os.environ)"
    assert box.fork().python(code).value == {"A": "1"}
    fork = box.fork(env={"B": "2"}, limits=ortet.Limits(timeout=9), files={"b": ""})
    assert fork.python(code).value == {"B": "2"}
    assert (fork.limits.timeout, fork.limits.memory, fork.limits.fuel) == (9, 64_000_000, None)
    assert (fork.files.list(), box.files.list()) == (["a", "b"], ["a"])


def test_unset_limits_are_bounded(box):
    assert box.limits == ortet.Limits(
        timeout=30, output=8 << 20, memory=512 << 20, disk=256 << 20, tool_calls=10000, processes=64
    )


def test_limits_are_values():
    limits = ortet.Limits(timeout=2, disk=1024)
    assert repr(limits) == "Limits(timeout=2, disk=1024)"
    assert {limits} == {pickle.loads(pickle.dumps(limits))} != {ortet.Limits(timeout=2)}
    with pytest.raises(AttributeError):
        limits.timeout = 3


def test_a_records_constructor_has_the_types_of_its_fields():
    assert str(inspect.signature(ortet.Process)) == "(pid: int, command: str) -> None"
    assert typing.get_type_hints(ortet.Bundle.__init__)["diagnostics"] == list[ortet.Diagnostic]


WRONG_CALLS = [
    ("ortet.Limits(timeout=0)", ValueError, "timeout"),
    ("ortet.Limits(timeout=math.nan)", ValueError, "timeout"),
    ("ortet.Limits(memory=-1)", ValueError, "memory"),
    ("ortet.Limits(memory='1G')", TypeError, "memory"),
    ("ortet.Limits(processes=2**32)", ValueError, "processes"),
    ("ortet.Runtime(max_live=0)", ValueError, "max_live"),
    ("ortet.Runtime(guests=3)", TypeError, "guests"),
    ("ortet.Sandbox(limits={'timeout': 1})", TypeError, "limits"),
    ("ortet.Sandbox(runtime='default')", TypeError, "runtime"),
    ("ortet.Sandbox(seed='x')", TypeError, "seed"),
    ("ortet.Sandbox(env={'A': 1})", ValueError, "env"),
    ("ortet.Sandbox(files=['a'])", TypeError, "files"),
    ("ortet.Sandbox(files={'a': 1})", TypeError, "contents"),
    ("box.python(None)", TypeError, "code"),
    ("box.python('1', timeout=-1)", ValueError, "timeout"),
    ("box.python('1', timeout='5s')", TypeError, "timeout"),
    ("box.python('1', timout=1)", TypeError, "timout"),
    ("box.python('1', inputs={'a': [object()]})", TypeError, "object"),
    ("box.python('1', args='ab')", ValueError, "args"),
    ("box.python('1', on_output=1)", TypeError, "on_output"),
    ("box.run('1', 'cobol')", ortet.NoGuestError, "cobol"),
    ("box.fork(sead=1)", TypeError, "sead"),
    ("box.files.read('a\\0b')", ValueError, "NUL"),
    ("box.files.read(3)", TypeError, "path"),
    ("box.snapshot().map('1 + 1')", TypeError, "codes"),
    ("copy.copy(box)", TypeError, "fork"),
]


@pytest.mark.parametrize(("call", "kind", "cause"), WRONG_CALLS)
def test_a_wrong_call_raises_an_ortet_error_that_names_the_cause(box, call, kind, cause):
    with pytest.raises(ortet.Error, match=cause) as caught:
        eval(call, {"ortet": ortet, "box": box, "math": math, "copy": copy})
    assert isinstance(caught.value, kind)
    assert box.python("1").value == 1


def test_files(box):
    files = box.files
    files.write("data/a.csv", "é")
    files.write(pathlib.PurePosixPath("/home/user/data/deep/b.csv"), bytearray(b"\xff\r\n"))
    files.mkdir("empty")
    assert (files.read("data/a.csv"), files.read("data/deep/b.csv")) == ("é".encode(), b"\xff\r\n")
    assert (files.list(), files.list("data")) == (["data", "empty"], ["a.csv", "deep"])
    assert files.glob("**/*.csv") == ["data/a.csv", "data/deep/b.csv"]
    found, folder = files.stat("data/a.csv"), files.stat("data")
    assert (found.kind, found.size, found.mode, folder.kind) == ("file", 2, 0o644, "folder")
    assert found.modified > 1e9 and files.stat("/dev/null").kind == "device"
    with pytest.raises(FileNotFoundError, match="absent"):
        files.stat("absent")
    files.remove("data/a.csv")
    assert (files.exists("data/a.csv"), files.exists("data")) == (False, True)
    files.remove("data", recursive=True)
    assert files.list() == ["empty"]


def test_file_errors_are_the_built_in_ones_too(box):
    box.files.write("folder/file", "")
    for call, path, kind, number in [
        (box.files.read, "absent", FileNotFoundError, errno.ENOENT),
        (box.files.read, "folder", IsADirectoryError, errno.EISDIR),
        (box.files.list, "folder/file", NotADirectoryError, errno.ENOTDIR),
        (box.files.remove, "folder", OSError, errno.ENOTEMPTY),
    ]:
        with pytest.raises(ortet.FileError, match=path) as caught:
            call(path)
        assert isinstance(caught.value, kind) and caught.value.errno == number


def test_the_languages_share_files(box):
    box.python("open('/tmp/note', 'w').write('from Python')").check()
    box.js("require('fs').appendFileSync('/tmp/note', ' and JavaScript')").check()
    assert box.files.read("/tmp/note") == b"from Python and JavaScript"


def test_open_files_fork_with_their_offsets(box):
    box.files.write("digits", "0123456789")
    box.python("file = open('digits', 'rb', buffering=0); file.read(2)")
    fork = box.fork()
    assert box.python("file.read(5)").value == b"23456"
    assert fork.python("file.read(2)").value == b"23"


def test_a_snapshots_files_are_read_only(box):
    box.files.write("note", "kept")
    files = box.snapshot().files
    box.close()
    with pytest.raises(ortet.Error):
        files.write("note", "changed")
    assert files.read("note") == b"kept"


def test_map_gives_each_program_a_fork_and_keeps_the_order(box):
    box.python("seen = []")
    codes = [f"seen.append({n} * factor); seen" for n in range(50)]
    results = box.snapshot().map([*codes, "1 / 0"], inputs={"factor": 2}, threads=4)
    assert [result.value for result in results[:-1]] == [[2 * n] for n in range(50)]
    assert results[-1].error.type == "ZeroDivisionError"


def test_map_takes_the_options_of_fork_and_run(box):
    snapshot = box.snapshot()
    codes = iter(["process.env.A", "for (;;) {}"])
    assert snapshot.map(codes, "js", env={"A": "1"}, timeout=2)[0].value == "1"
    assert snapshot.map([]) == []
    with pytest.raises(ortet.NoGuestError):
        snapshot.map(["1"] * 9, language="cobol")


def test_the_cap_on_live_sandboxes():
    runtime = ortet.Runtime(max_live=2, pool=0)
    with pytest.raises(ortet.Error) as kept:  # Its traceback must not hold a place.
        ortet.Sandbox(runtime=runtime, files={"/": ""})
    first, second = ortet.Sandbox(runtime=runtime), ortet.Sandbox(runtime=runtime)
    with pytest.raises(ortet.LimitError, match="live"):
        first.fork()
    del second, kept
    assert first.fork().js("1").value == 1


def test_a_runtime_with_its_own_cache_and_guest(rpn_guest, tmp_path):
    runtime = ortet.Runtime(cache_dir=tmp_path / "cache", guests=str(rpn_guest))
    guests = {guest.name: guest for guest in runtime.guests}
    assert guests.keys() >= {"js", "python", "rpn"}
    assert pathlib.Path(guests["js"].folder).samefile(GUESTS / "js")
    assert "sqlite3" in " ".join(guests["python"].libraries)
    runtime.prepare("rpn")
    assert any(path.is_file() for path in (tmp_path / "cache").rglob("*"))
    box = ortet.Sandbox(runtime=runtime)
    del runtime
    assert box.run("6 7 *", "rpn").value == 42


def test_a_broken_guest_is_named(tmp_path):
    (tmp_path / "guest.json").write_text('{"abi": 1, "name": "broken", "module": "guest.wasm"}')
    (tmp_path / "guest.wasm").write_text("not WebAssembly")
    with pytest.raises(ortet.BadGuestError, match="broken|guest.wasm"):
        ortet.Sandbox(runtime=ortet.Runtime(guests=tmp_path)).run("", "broken")


def test_a_first_run_imports_next_to_nothing():
    script = """
before = set(__import__("sys").modules)
import ortet, sys
assert ortet.Sandbox().js("1").value == 1
print(*(name for name in set(sys.modules) - before if not name.startswith("ortet")))
"""
    assert set(run([sys.executable, "-S", "-c", script]).split()) <= {"__future__", "errno"}


def test_the_binding_leaks_no_objects():
    run_host("""
        import gc, sys, ortet

        snapshot = ortet.Sandbox().snapshot()

        def blocks_after(rounds):
            for n in range(rounds):
                with snapshot.fork(env={"A": f"{n}"}, files={f"f{n}": "\\ud800"}) as box:
                    given = {"x": [2**70 + n, bytearray(3), {"k": f"{n}"}]}
                    box.js("console.log(1); x", inputs=given, on_output=max).__getstate__()
                    box.js("null.x").__getstate__()
                    box.files.list()
                    for wrong in [object()], {"a": [object()]}:
                        try:
                            box.js("", inputs=wrong)
                        except ortet.Error:
                            pass
            gc.collect()
            return sys.getallocatedblocks()

        before = blocks_after(100)
        assert blocks_after(1000) - before < 500
    """)
