"""WASI commands, from Python and as `ortet wasm`."""

import json
import signal

import ortet
import pytest
from command_line import cli, start
from support import PATIENCE
from wasm_support import PATIENT, built_from_c, wat


@pytest.fixture(scope="module")
def probe():
    return ortet.Module(built_from_c("probe"))


@pytest.fixture
def run(probe):
    return lambda words, **options: probe.run(words.split(), **{"limits": PATIENT, **options})


def test_a_command_gets_arguments_input_and_environment(probe, run):
    assert probe.run(["echo", "", "é b"], limits=PATIENT).stdout == "[probe.wasm][echo][][é b]"
    result = run("env stdin say oops", stdin=b"x" * 100_000, env={"A": "1", "B": ""})
    assert (result.stdout, result.stderr) == ("A=1\nB=\n" + "x" * 100_000, "oops\n")
    assert (result.ok, result.exit_code, result.error, result.value) == (True, 0, None, None)
    assert 0 < result.stats.peak_memory <= 16 << 20
    assert run("random", seed=1).stdout == run("random", seed=1).stdout != run("random").stdout


def test_wasi_reaches_nothing_by_default(run):
    assert run("env stdin ls /home/user ls /tmp").stdout == ""
    assert run(f"cat /etc/passwd cat {__file__}").stdout == "No such file or directory\n" * 2


def test_files_are_found_by_relative_and_absolute_paths(run):
    files = {"in/a.txt": "a", "/data/b.txt": b"b"}
    words = "cat in/a.txt cat /home/user/in/a.txt cat /data/b.txt write out cat /home/user/out"
    assert run(words, files=files).stdout == "aabwritten"


def test_mounts_keep_their_modes(run, tmp_path):
    (tmp_path / "a.txt").write_text("a")
    words = "cat /m/a.txt write /m/new"
    assert run(words, mounts=[ortet.Mount(tmp_path, "/m")]).stdout == "aRead-only file system\n"
    assert run(words, mounts=[ortet.Mount(tmp_path, "/m", "rw")]).stdout == "a"
    assert (tmp_path / "new").read_text() == "written"


@pytest.mark.parametrize(
    ("words", "limits", "kind", "code", "cause"),
    [
        ("exit 3", {}, "exit", 3, "status 3"),
        ("exit 256", {}, "exit", 1, "status 256"),
        ("abort", {}, "trap", 134, "unreachable"),
        ("hoard", {}, "memory", 137, "16 MiB"),
        ("spin", {"timeout": 1}, "timeout", 124, "1 s"),
        ("sleep 1000000", {"timeout": 1}, "timeout", 124, "1 s"),
        ("spin", {"fuel": 10**6}, "fuel", 124, "1000000"),
    ],
)
def test_a_failure_is_a_result_with_the_output_so_far(run, words, limits, kind, code, cause):
    result = run(f"say before {words}", limits=ortet.Limits(**{"timeout": PATIENCE, **limits}))
    assert (result.ok, result.error.kind, result.exit_code) == (False, kind, code)
    assert cause in str(result.error)
    assert (result.stderr, result.rolled_back) == ("before\n", False)


def test_output_is_streamed_and_limited(run):
    seen = []
    limits = ortet.Limits(output=6, timeout=PATIENCE)
    result = run("say hi stdin", stdin="abcdef", limits=limits, on_output=lambda *x: seen.append(x))
    assert (result.ok, result.truncated, result.stdout) == (True, True, "abc")
    assert (seen[0][0], seen[-1]) == ("stderr", ("stdout", "abc"))
    with pytest.raises(ZeroDivisionError):
        run("say hi spin", on_output=lambda *_: 1 / 0)


def test_an_instance_of_a_command_keeps_its_files(probe):
    with probe.start(PATIENT, args="write out sleep 1".split()) as instance:
        before = instance.snapshot()
        assert instance.call("_start") is None
        assert instance.files.read("out") == b"written"
    assert not before.fork().files.exists("out")
    with pytest.raises(ortet.Exit, match="its stderr: last words") as raised:
        before.fork(args=["say", "last words", "exit", "7"]).call("_start")
    assert raised.value.code == 7


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "[old][echo][a]"),
        ({"name": "new"}, "[new][echo][a]"),
        ({"args": ["echo", "b"]}, "[old][echo][b]"),
    ],
)
def test_a_fork_inherits_its_name_and_its_arguments_apart(probe, options, words):
    seen = []
    parent = probe.start(PATIENT, name="old", args=["echo", "a"])
    parent.fork(on_output=lambda _, text: seen.append(text), **options).call("_start")
    assert "".join(seen) == words


def test_descriptors_fork_and_are_saved():
    module = wat("""
        (import "wasi_snapshot_preview1" "path_open"
            (func $open (param i32 i32 i32 i32 i32 i64 i64 i32 i32) (result i32)))
        (import "wasi_snapshot_preview1" "fd_read"
            (func $read (param i32 i32 i32 i32) (result i32)))
        (memory 1) (data (i32.const 0) "f") (data (i32.const 16) "\\20\\00\\00\\00\\01")
        (func (export "_initialize")
          (drop (call $open (i32.const 3) (i32.const 0) (i32.const 0) (i32.const 1)
            (i32.const 0) (i64.const 2) (i64.const 0) (i32.const 0) (i32.const 8))))
        (func (export "next") (result i32)
            (drop (call $read (i32.load (i32.const 8)) (i32.const 16) (i32.const 1) (i32.const 12)))
            (i32.load8_u (i32.const 32)))""")
    instance = module.start(files={"f": b"\1\2\3"})
    assert instance.call("next") == 1
    copies = [instance.fork(), module.restore(instance.snapshot().to_bytes()).fork(), instance]
    assert [[each.call("next"), each.call("next")] for each in copies] == [[2, 3]] * 3


def test_a_module_that_is_no_command_says_so():
    with pytest.raises(ortet.InvalidError, match='no function "_start"; it has f'):
        wat('(func (export "f"))').run()
    write = '"wasi_snapshot_preview1" "fd_write" (func $w (param i32 i32 i32 i32) (result i32))'
    instance = wat(f'(import {write}) (export "write" (func $w))').start()
    assert instance.call("write", 1, 0, 1, 0) == 21  # EFAULT, as it has no memory


# ---- ortet wasm

SLOW = ("--timeout", f"{PATIENCE}s")

MATH = """(module (memory 1)
    (func (export "add") (param i32 i32) (result i32) (i32.add (local.get 0) (local.get 1)))
    (func (export "id") (param i64 f32 f64) (result i64 f32 f64)
        (local.get 0) (local.get 1) (local.get 2))
    (func (export "spin") (loop (br 0)))
    (func (export "trap") unreachable))"""


@pytest.fixture
def math(tmp_path):
    (tmp_path / "math.wat").write_text(MATH)
    return tmp_path / "math.wat"


def test_the_command_line_runs_a_command(tmp_path):
    (tmp_path / "a").write_text("mounted ")
    words = ["--mount", f"{tmp_path}:/m", "-e", "A=1", "env", "cat", "/m/a", "stdin", "exit", "3"]
    assert cli("wasm", built_from_c("probe"), *SLOW, *words, input="typed") == (
        3,
        "A=1\nmounted typed",
        "",
    )
    assert (
        cli("wasm", *SLOW, built_from_c("probe"), "echo", "-1", "--", "-l")[1]
        == "[probe.wasm][echo][-1][-l]"
    )
    status, out, _ = cli("wasm", built_from_c("probe"), *SLOW, "--json", "say", "hi", "abort")
    assert (status, json.loads(out)["stderr"], json.loads(out)["error"]["kind"]) == (
        134,
        "hi\n",
        "trap",
    )


def test_the_command_line_calls_an_export(math):
    assert cli("wasm", math, "--invoke", "add", "-2", "0x2c") == (0, "42\n", "")
    assert (
        cli("wasm", math, "--invoke", "id", str(2**64 - 1), "0.1", "-1e300")[1]
        == "-1\n0.1\n-1e+300\n"
    )
    assert cli("wasm", "--invoke", "add", math, "010", "1", "--json")[1] == "[11]\n"
    assert "export add (param i32 i32) (result i32)\n" in cli("wasm", math, "--list")[1]


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ("--invoke spin --timeout 50ms", 124, "time limit"),
        ("--invoke trap", 134, "unreachable"),
        ("--invoke add 1", 2, "takes 2 arguments"),
        ("--invoke add 1 1.5", 2, "'1.5' is not a whole number"),
        ("--invoke add 1 2 --memory 1K", 2, "needs 64 KiB"),
        ("--invoke sub", 2, "it has add, id"),
        ("", 2, "--invoke NAME"),
        (f"--sha256 {'0' * 64}", 2, "its sha256 is"),
    ],
)
def test_the_command_line_explains_a_failure(math, words, status, cause):
    outcome = cli("wasm", math, *words.split())
    assert outcome[:2] == (status, "") and cause in outcome[2]


def test_the_command_line_can_decline_wasi_and_allow_memory64(tmp_path):
    assert "WASI was declined" in cli("wasm", built_from_c("probe"), "--no-wasi")[2]
    (tmp_path / "wide.wat").write_text('(module (memory i64 1) (func (export "_start")))')
    assert "--memory64" in cli("wasm", tmp_path / "wide.wat")[2]
    assert cli("wasm", tmp_path / "wide.wat", "--memory64") == (0, "", "")


@pytest.mark.parametrize("waiting", ["spin", "stdin"])
def test_ctrl_c_ends_the_command(waiting):
    with start("wasm", built_from_c("probe"), "--timeout", "1h", "say", "go", waiting) as process:
        assert process.stderr.readline() == b"go\n"
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) == 130
