"""The command when its output is long, its reader goes away, or it may write no more."""

import json
import resource
import signal
import subprocess
from pathlib import Path

import pytest
from command_line import ORTET, cli, start
from support import PATIENCE

pytestmark = pytest.mark.usefixtures("in_a_scratch_folder")

PATIENT = ("--timeout", f"{PATIENCE}s")
LINES = "".join(f"{n:0999}\n" for n in range(10_000))
LONG = {
    "python": "for n in range(10_000): print(f'{n:0999}')",
    "js": "for (let n = 0; n < 1e4; n++) console.log(String(n).padStart(999, 0))",
    "shell": "seq -f %0999g 0 9999 | cat",
}
ENDLESS = "x = 41\nwhile True: print('line')"
# Writes its first MiB as one vector, and then the same twice over as two, three times in all.
NINE_MIB = """(module
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (memory (export "memory") 40)
  (data (i32.const 0) "\\00\\00\\00\\00\\00\\00\\10\\00\\00\\00\\00\\00\\00\\00\\10\\00")
  (func $put (param i32)
    (drop (call $write (i32.const 1) (i32.const 0) (local.get 0) (i32.const 0x200000))))
  (func $both (call $put (i32.const 1)) (call $put (i32.const 2)))
  (func (export "_start") (call $both) (call $both) (call $both)))"""


def is_whole(outcome, errors=""):
    """A truth value, since a failed comparison of ten megabytes takes long to explain."""
    return outcome == (0, LINES, errors)


@pytest.mark.parametrize("language", LONG)
def test_all_output_is_streamed_and_replayed(language):
    assert is_whole(cli("run", *PATIENT, "--record", "j", "-l", language, "-c", LONG[language]))
    assert is_whole(cli("replay", *PATIENT, "j"))
    assert Path("j").stat().st_size < 1 << 20


def test_one_long_write_and_what_follows_it_arrive():
    code = "import sys; print('x' * 9_000_000); print('late', file=sys.stderr); display('shown')"
    status, output, errors = cli("run", "-c", code)
    assert (status, output.count("x"), errors) == (0, 9_000_000, "late\n")
    assert "shown" in output[9_000_000:]


def test_the_repl_and_a_plain_module_stream_all_too():
    assert is_whole(cli("repl", *PATIENT, input=LONG["python"] + "\n\n"))
    Path("nine.wat").write_text(NINE_MIB)
    status, output, errors = cli("wasm", *PATIENT, "nine.wat")
    assert (status, len(output), errors) == (0, 9 << 20, "")
    assert output.count(output[: 1 << 20]) == 9


@pytest.mark.parametrize(
    "args",
    [
        ("--json", "-c", LONG["python"]),
        ("-p", "-c", "'x' * 9_000_000"),
        ("-c", "for _ in range(9): display('x' * 1_000_000)"),
    ],
    ids=["json", "value", "displays"],
)
def test_what_a_default_limit_cuts_is_no_success(args):
    status, _, errors = cli("run", *PATIENT, *args)
    assert status == 125 and ("dropped" in errors or "cut" in errors)


def test_a_chosen_limit_is_no_fault():
    status, output, errors = cli("run", "--json", "--output", "10", "-c", "print('x' * 99)")
    assert (status, json.loads(output)["truncated"], errors) == (0, True, "")


@pytest.mark.parametrize("ending", [signal.SIGPIPE, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("command", ["run", "repl"])
def test_a_session_and_a_journal_are_saved_before_a_signal_ends_the_command(command, ending):
    code = ("-c", ENDLESS) if command == "run" else ()
    with start(command, "--timeout", "1h", "--session", "s", "--record", "j", *code) as child:
        child.stdin.write(ENDLESS.encode() + b"\n\n")
        child.stdin.flush()
        assert child.stdout.readline() == b"line\n"
        if ending == signal.SIGPIPE:
            child.stdout.close()
        else:
            child.send_signal(ending)
            child.stdout.read()
        assert (child.wait(PATIENCE), child.stderr.read()) == (-ending, b"")
    assert sorted(path.name for path in Path().iterdir()) == ["j", "s"]
    assert cli("run", "--session", "s", "-p", "-c", "x + 1") == (0, "42\n", "")
    assert json.loads(cli("inspect", "j", "--json")[1])["complete"]


def limited(*args, size=1 << 20, **options):
    """Runs the command under `ulimit -f`, with its guest in the cache."""
    cli("run", "-c", "1")
    options.setdefault("stdout", subprocess.PIPE)
    return subprocess.run(
        [ORTET, *args],
        stdin=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)),
        **options,
    )


@pytest.mark.parametrize("option", ["--session", "--record"])
def test_a_file_past_the_size_limit_is_an_error_that_keeps_the_earlier_one(option):
    assert cli("run", option, "kept", "-c", "x = 1")[0] == 0
    earlier = Path("kept").read_bytes()
    done = limited("run", option, "kept", "-c", "import os; x = os.urandom(2 << 20); print('ran')")
    assert (done.returncode, done.stdout) == (125, "ran\n") and "too large" in done.stderr
    assert Path("kept" if option == "--session" else "kept.1").read_bytes() == earlier
    assert not list(Path().glob("*.tmp")) and not Path("kept.lock").exists()


def test_output_past_the_size_limit_stops_the_run_and_saves_its_session():
    with open("out", "w") as out:
        done = limited("run", "--timeout", "1h", "--session", "s", "-c", ENDLESS, stdout=out)
    assert done.returncode == 125 and "cannot write the output" in done.stderr
    assert cli("run", "--session", "s", "-p", "-c", "x") == (0, "41\n", "")


def test_a_replay_does_not_save_over_its_journal():
    cli("run", "--record", "j", "-c", "print(1)")
    assert cli("replay", "j", "--save", "j")[0] == 2
    assert cli("replay", "j") == (0, "1\n", "")


def test_a_journal_is_made_portable_as_it_is_recorded_or_later(rpn_guest, monkeypatch):
    with monkeypatch.context() as here:
        here.setenv("ORTET_GUESTS", str(rpn_guest))
        here.setenv("ORTET_PIN_DIR", str(Path("pins").absolute()))
        assert cli("run", "-l", "rpn", "--record", "plain", "-c", "6 7 *")[0] == 0
        assert cli("run", "-l", "rpn", "--record", "born", "--portable", "-c", "6 7 *")[0] == 0
        assert cli("replay", "plain", "--make-portable", "made") == (0, "", "")
    status, _, errors = cli("replay", "plain")
    assert status == 125 and "--make-portable" in errors
    for name in "born", "made":
        assert cli("replay", name, "-p", "--embedded-guests") == (0, "42\n", "")
