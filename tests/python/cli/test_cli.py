import json
import os
import pty
import signal
import subprocess
import sys
import tty

import ortet
import pytest
from command_line import ORTET, cli, start
from support import ENDLESS, PATIENCE, SLEEP, after_printing, run

pytestmark = pytest.mark.usefixtures("in_a_scratch_folder")


def test_code_from_an_option_a_file_and_standard_input(tmp_path):
    code = "import sys; print('out'); print('err', file=sys.stderr); 42"
    (tmp_path / "a.py").write_text(code)
    for args, given in (["-c", code], ""), (["a.py"], ""), (["-"], code), ([], code):
        assert cli("run", *args, input=given) == (0, "out\n", "err\n")
    assert cli("run", "-p", "-c", "'4' + '2'") == (0, "'42'\n", "")


@pytest.mark.parametrize(
    ("name", "first_line", "options", "expected"),
    [
        ("a.js", "", [], "js"),
        ("A.JS", "", [], "js"),
        ("a.Mjs", "", [], "js"),
        ("A.PY", "#!/usr/bin/env node", [], "python"),
        ("a", "#!/usr/bin/env node", [], "js"),
        ("a.txt", "\ufeff#! /usr/local/bin/node --harmony\r", [], "js"),
        ("a", "#!/usr/bin/env -S ortet run --lang js", [], "js"),
        ("a", "#!/usr/bin/python3.12", [], "python"),
        ("a", "", [], "python"),
        ("a.py", "", ["--lang", "JS"], "js"),
        ("a.py", "", ["--lang=javascript"], "js"),
    ],
)
def test_the_language(tmp_path, name, first_line, options, expected):
    (tmp_path / name).write_bytes(f"{first_line}\n7 // 2\n".encode())
    assert cli("run", name, "-p", *options) == (0, {"js": "7\n", "python": "3\n"}[expected], "")


@pytest.mark.parametrize("newline", ["\n", "\r\n"], ids=["lf", "crlf"])
@pytest.mark.parametrize("bom", ["", "\ufeff"], ids=["bare", "bom"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
def test_files_as_editors_save_them(tmp_path, language, encoding, bom, newline):
    text = {
        "python": '#!/usr/bin/env python3\nprint("""é\n🌲""")\n\n1 / 0\n',
        "js": "#!/usr/bin/env node\nconsole.log(`é\n🌲`)\n\nnull.x\n",
    }[language]
    (tmp_path / "program").write_text(text, "utf-8")
    clean = cli("run", "program")
    assert clean[:2] == (1, "é\n🌲\n") and "5" in clean[2]
    (tmp_path / "program").write_bytes((bom + text.replace("\n", newline)).encode(encoding))
    assert cli("run", "program") == clean


def test_another_encoding_is_declared_or_named(tmp_path):
    (tmp_path / "a.py").write_bytes(b"# -*- coding: latin-1 -*-\nprint('\xe9')\n")
    assert cli("run", "a.py") == (0, "é\n", "")
    (tmp_path / "a.py").write_bytes(b"\nprint('\xe9')\n")
    message = "ortet: a.py is not valid UTF-8 at line 2; save it as UTF-8\n"
    assert cli("run", "a.py") == (2, "", message)


def test_arguments_and_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("PASSED", "yes")
    (tmp_path / "a.py").write_text("import os, sys; print(sys.argv, dict(os.environ))")
    options = ["--env", "A=0", "-e", "A=1=2", "--env=PASSED"]
    assert cli("run", "a.py", "one", *options, "--", "--json")[1] == (
        "['a.py', 'one', '--json'] {'A': '1=2', 'PASSED': 'yes'}\n"
    )
    assert cli("run", "-c", "import sys; print(sys.argv[1:])", "one")[1] == "['one']\n"


def test_a_seed_fixes_randomness():
    draw = ["run", "-pc", "import random; random.random()"]
    assert cli(*draw, "--seed", "0") == cli(*draw, "--seed", "0") != cli(*draw, "--seed", "1")
    assert cli(*draw) != cli(*draw)


@pytest.mark.parametrize(
    ("code", "options", "status", "message"),
    [
        ("raise SystemExit(3)", [], 3, ""),
        ("raise SystemExit('why')", [], 1, "why"),
        ("1 / 0", [], 1, "ZeroDivisionError"),
        (ENDLESS["python"], ["--timeout", "500ms"], 124, "time"),
        ("input()", ["--timeout", "0.5"], 124, "time"),
        (ENDLESS["python"], ["--fuel", "100000000"], 124, "fuel"),
        ("bytearray(64 << 20)", ["--memory", "32M"], 137, "emory"),
        ("open('a', 'wb').write(bytes(1 << 20))", ["--disk", "64KiB"], 1, "No space"),
        ("import os; os.abort()", [], 134, "trap"),
    ],
)
def test_exit_statuses(code, options, status, message):
    with start("run", "-c", after_printing("so far", code), *options) as process:
        assert process.wait(PATIENCE) == status
        assert process.stdout.read() == b"so far\n"
        errors = process.stderr.read().decode()
    assert message in errors if message else errors == ""


def test_a_traceback_names_the_file(tmp_path):
    (tmp_path / "a.py").write_text("\n1 / 0\n")
    status, _, errors = cli("run", "a.py")
    assert errors.startswith('Traceback (most recent call last):\n  File "a.py", line 2')
    assert errors.endswith("ZeroDivisionError: division by zero\n")


def test_dropped_output_is_reported():
    status, output, errors = cli("run", "--output", "1k", "-c", "print('x' * 5000)")
    assert (status, output) == (0, "x" * 1024) and "1024 bytes was dropped" in errors


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ([], "Usage"),
        (["walk"], "walk"),
        (["run", "absent.py"], "absent.py"),
        (["run", "."], "directory"),
        (["run", "/dev/zero"], "64 MiB"),
        (["run", "-c"], "-c needs a value"),
        (["run", "-c", "1", "--frob"], "--frob"),
        (["run", "-c", "1", "--lang", "cobol"], "cobol"),
        (["run", "-c", "1", "--timeout", "0"], "--timeout"),
        (["run", "-c", "1", "--timeout", "inf"], "--timeout"),
        (["run", "-c", "1", "--timeout", "5 parsecs"], "--timeout"),
        (["run", "-c", "1", "--memory", "-1G"], "--memory"),
        (["run", "-c", "1", "--seed", "-1"], "--seed"),
        (["run", "-c", "1", "--env", "NO_SUCH_VARIABLE"], "--env"),
        (["guests", "grow"], "grow"),
        (["guests", "build"], "needs a NAME"),
        (["guests", "build", "cobol"], "cobol"),
        (["guests", "prepare", "."], "guest"),
    ],
)
def test_a_wrong_call_is_status_2(args, cause):
    status, _, errors = cli(*args)
    assert status == 2 and cause in errors


def test_a_fault_of_ortets_own_is_status_125(tmp_path, monkeypatch):
    with open("/dev/full", "w") as full:
        assert subprocess.run([ORTET, "run", "-c", "print(1)"], stdout=full).returncode == 125
    (tmp_path / "guest.json").write_text('{"abi": 1, "name": "broken", "module": "guest.json"}')
    monkeypatch.setenv("ORTET_GUESTS", str(tmp_path))
    assert cli("run", "--lang", "broken", "-c", "")[0] == 125


def test_json():
    code = "import os; os.write(1, b'a\\xff'); {'big': 2**70, 'bytes': b'hi', 'list': (1, None)}"
    status, output, errors = cli("run", "--json", "-c", code)
    result = json.loads(output)
    assert (status, errors, result.pop("stats")["duration"] > 0) == (0, "", True)
    assert result.pop("text").startswith("{'big': 1180591620717411303424")
    assert result == {
        "ok": True,
        "value": {"big": 2**70, "bytes": "aGk=", "list": [1, None]},
        "stdout": "a\ufffd",
        "stderr": "",
        "truncated": False,
        "exit_code": 0,
        "error": None,
        "rolled_back": False,
        "displays": [],
        "changes": [],
        "calls": [],
        "denied": [],
        "pending": [],
    }
    status, output, errors = cli("run", "--json", "-c", "\n1 / 0")
    error = json.loads(output)["error"]
    assert (status, errors, error["kind"], error["line"]) == (1, "", "exception", 2)


def test_output_streams_and_input_is_read_on_demand():
    with start("run", "-c", "print('name?'); print('hello', input())") as process:
        assert process.stdout.readline() == b"name?\n"
        process.stdin.write(b"you\n")
        process.stdin.flush()
        assert process.wait(PATIENCE) == 0  # with standard input still open
        assert process.stdout.read() == b"hello you\n"


def test_a_large_input(language):
    code = {
        "python": "import sys; len(sys.stdin.read())",
        "js": "require('fs').readFileSync(0, 'utf8').length",
    }[language]
    assert cli("run", "-l", language, "-pc", code, input="é" * 10**6) == (0, "1000000\n", "")


@pytest.mark.parametrize("code", [ENDLESS["python"], SLEEP["python"], "input()"])
def test_ctrl_c(code):
    code = f"try:\n print('go')\n {code}\nfinally:\n print('cleaned up')"
    with start("run", "--timeout", "1h", "-c", code) as process:
        assert process.stdout.readline() == b"go\n"
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) == 130


def on_a_terminal(*args):
    ours, theirs = pty.openpty()
    tty.setraw(theirs)
    subprocess.run([ORTET, *args], stdout=theirs, stderr=theirs)
    os.write(theirs, b"\0")
    shown = b""
    while not shown.endswith(b"\0"):
        shown += os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    return shown[:-1].decode()


def test_control_bytes_are_escaped_on_a_terminal_only():
    data = b"\x1b]0;x\x07 \xc2\x9b \x9b \xe0\x80\x9b \xf0\x9f\x8c\xb2\t\n\xe2"
    code = f"import os, time\nfor b in {data!r}: os.write(1, bytes([b])); time.sleep(1e-4)"
    shown = "\\x1b]0;x\\x07 \\u009b \\x9b \\xe0\\x80\\x9b 🌲\t\n\\xe2"
    assert on_a_terminal("run", "-c", code) == shown
    assert subprocess.run([ORTET, "run", "-c", code], capture_output=True).stdout == data
    assert "OSError: \\x1b[2J" in on_a_terminal("run", "-c", "raise OSError('\\x1b[2J')")
    shown = on_a_terminal("run", "--json", "-c", "'\\x1b\\x7f\\x9b'")
    assert shown.strip().isprintable() and json.loads(shown)["value"] == "\x1b\x7f\x9b"


def test_displays_are_saved_without_overwriting(tmp_path):
    (tmp_path / "plot.py").write_text(
        "class Picture:\n"
        "    def _repr_png_(self): return b'\\x89PNG'\n"
        "class Table:\n"
        "    def _repr_html_(self): return '<table>'\n"
        "    def __repr__(self): return 'a table'\n"
        "display(Picture()); display(Table())\n"
    )
    (tmp_path / "plot-1.png").write_text("mine")
    assert cli("run", "plot.py") == (0, "a table\n", "ortet: saved ./plot-2.png\n")
    assert (tmp_path / "plot-1.png").read_text() == "mine"
    assert (tmp_path / "plot-2.png").read_bytes() == b"\x89PNG"
    assert cli("run", "plot.py", "--displays", "out")[2] == "ortet: saved out/plot-1.png\n"
    assert cli("run", "plot.py", "--displays", "plot.py")[0] == 125


def test_help_and_version():
    assert cli("--version") == (0, f"ortet {ortet.__version__}\n", "")
    assert run([sys.executable, "-m", "ortet", "--version"]) == f"ortet {ortet.__version__}\n"
    for args in ["--help"], ["run", "--help"], ["guests", "-h"], ["help", "run"]:
        status, output, _ = cli(*args)
        assert status == 0 and output.startswith("Usage: ortet") and "Examples:" in output


@pytest.mark.parametrize("words", ["run -c 1", "replay j", "wasm m.wat", "guests"])
def test_a_wrong_engine_is_wrong_usage(words, monkeypatch):
    monkeypatch.setenv("ORTET_ENGINE", "steam")
    status, _, errors = cli(*words.split())
    assert status == 2 and "steam" in errors


def test_a_guest_of_ones_own(rpn_guest, tmp_path, monkeypatch):
    monkeypatch.setenv("ORTET_GUESTS", str(rpn_guest))
    listed = [line.split()[0] for line in cli("guests")[1].splitlines() if line[0] != " "]
    assert {"js", "python", "rpn"} <= set(listed)
    (tmp_path / "a.rpn").write_text("6 7 * print")
    assert cli("run", "a.rpn") == (0, "42\n", "")
