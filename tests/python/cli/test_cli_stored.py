"""The command line's sessions, mounts, policies, journals and `inspect`."""

import http.server
import json
import subprocess
import tarfile
import threading
from pathlib import Path

import ortet
import pytest
from command_line import ORTET, cli, start

pytestmark = pytest.mark.usefixtures("in_a_scratch_folder")


def in_session(code, *options):
    return cli("run", "--session", "s", "-p", *options, "-c", code)


def test_a_session_keeps_each_language_and_the_files():
    assert in_session("x = 6; open('note', 'w').write('hi')") == (0, "2\n", "")
    assert in_session("var y = 7", "--lang", "js")[0] == 0
    assert in_session("x * 7, open('note').read()") == (0, "(42, 'hi')\n", "")
    assert in_session("y * 6", "--lang", "js") == (0, "42\n", "")
    assert [path.name for path in Path().iterdir()] == ["s"]


def test_a_session_outlives_failures_and_does_not_keep_limits():
    assert in_session("x = 1; 1 / 0", "-e", "COLOUR=red")[0] == 1
    assert in_session("x += 1\nwhile True: pass", "--timeout", "200ms", "--output", "1")[0] == 124
    code = "import os, time; time.sleep(0.3); print(x, os.environ['COLOUR'])"
    assert in_session(code) == (0, "2 red\n", "")


def test_an_empty_file_starts_a_session_and_a_wrong_one_is_left_alone():
    Path("s").touch()
    assert in_session("x = 1")[0] == 0
    damaged = bytearray(Path("s").read_bytes())
    damaged[len(damaged) // 2] ^= 1
    for contents, cause in (bytes(damaged), "damaged"), (b"my thesis\n" * 20, "not a"):
        Path("s").write_bytes(contents)
        status, output, errors = in_session("print('ran')")
        assert (status, output) == (125, "") and cause in errors
        assert Path("s").read_bytes() == contents


def test_a_session_that_could_not_be_saved_runs_nothing():
    status, output, errors = cli("run", "--session", "missing/s", "-c", "print('ran')")
    assert (status, output) == (2, "") and "missing/s" in errors


def test_commands_on_one_session_take_turns():
    assert in_session("seen = []")[0] == 0
    Path("link").symlink_to("s")
    first = start("run", "--session", "s", "-c", "print('go', flush=True); seen.append(input())")
    assert first.stdout.readline() == b"go\n"
    others = [
        start("run", "--session", name, "-c", f"seen.append('{name}')") for name in ("s", "link")
    ]
    for other in others:
        assert b"waiting for another command" in other.stderr.readline()
    first.communicate(b"first\n")
    for other in others:
        other.communicate()
    assert in_session("seen[0], sorted(seen[1:])") == (0, "('first', ['link', 's'])\n", "")


def test_commands_take_turns_on_a_new_session_behind_a_link():
    Path("link").symlink_to("s")
    first = start("run", "--session", "link", "-c", "print('go', flush=True); seen = [input()]")
    assert first.stdout.readline() == b"go\n"
    other = start("run", "--session", "s", "-c", "seen.append('other')")
    assert b"waiting for another command" in other.stderr.readline()
    first.communicate(b"first\n")
    other.communicate()
    assert in_session("seen") == (0, "['first', 'other']\n", "")


def test_a_session_that_another_program_replaced_is_saved_beside_it(box):
    assert in_session("x = 'before'")[0] == 0
    command = start("run", "--session", "s", "-c", "print('go', flush=True); x = input()")
    assert command.stdout.readline() == b"go\n"
    box.python("x = 'theirs'")
    box.snapshot().save("s")
    _, errors = command.communicate(b"ours\n")
    assert command.returncode == 125 and b"s.conflict-1" in errors
    assert in_session("x")[1] == "'theirs'\n"
    assert cli("run", "--session", "s.conflict-1", "-pc", "x")[1] == "'ours'\n"


def test_a_key_authenticates_a_session():
    Path("key").write_text("one")
    Path("other").write_text("two")
    assert in_session("x = 5", "--key-file", "key")[0] == 0
    for options in [], ["--key-file", "other"]:
        status, _, errors = in_session("x", *options)
        assert status == 125 and "key" in errors
    assert in_session("x", "--key-file", "key") == (0, "5\n", "")


@pytest.fixture
def folder():
    Path("a:b").mkdir()
    Path("a:b/file").write_text("old\n")
    return Path("a:b")


EDIT = "print(open('/m/file').read(), end=''); open('/m/file', 'w').write('new\\n')"


@pytest.mark.parametrize(
    ("mode", "status", "left"),
    [("", 1, "old\n"), (":ro", 1, "old\n"), (":RW", 0, "new\n"), (":overlay", 0, "old\n")],
)
def test_mounts(folder, mode, status, left):
    assert cli("run", "--mount", f"{folder}:/m{mode}", "-c", EDIT)[:2] == (status, "old\n")
    assert (folder / "file").read_text() == left


@pytest.mark.parametrize("word", ["a", "a:", ":/m", "a:/m:rx", "a:ro", "missing:/m"])
def test_a_wrong_mount_is_named(word):
    Path("a").mkdir()
    status, output, errors = cli("run", "--mount", word, "-c", "print('ran')")
    assert (status, output) == (2, "") and word.partition(":")[0] in errors


def test_an_overlay_lasts_in_a_session_and_can_be_shown_and_applied(folder):
    mount = ["--mount", f"{folder}:/m:overlay"]
    assert in_session(EDIT, *mount)[0] == 0
    status, output, _ = in_session("1 / 0", *mount, "--diff", "--apply")
    assert status == 1 and "-old\n+new\n" in output
    assert (folder / "file").read_text() == "old\n"
    assert "+new" in json.loads(in_session("", *mount, "--diff", "--json")[1])["diff"]
    assert in_session("", *mount, "--apply")[0] == 0
    assert (folder / "file").read_text() == "new\n"
    assert cli("run", "--diff", "-c", "")[0] == 2


@pytest.fixture
def server():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.paths.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"answer %d" % len(self.server.paths))

        def log_message(self, *args):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as running:
        running.paths, running.url = [], f"http://127.0.0.1:{running.server_port}"
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()


def fetch(url):
    return ["--lang", "js", "-c", f"console.log(await (await fetch('{url}')).text())"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_policy_allows_requests(server, encoding):
    policy = json.dumps({"http": {"allow": [f"{server.url}/open/*"]}}, indent=2)
    Path("p.json").write_text(f"\n{policy}\n\n", encoding, newline="\r\n")
    options = ["run", "--policy", "p.json", "--audit", "log", "--json"]
    allowed = json.loads(cli(*options, *fetch(f"{server.url}/open/1"))[1])
    assert allowed["stdout"] == "answer 1\n"
    assert [(call["args"]["url"], call["status"]) for call in allowed["calls"]] == [
        (f"{server.url}/open/1", "ok")
    ]
    denied = json.loads(cli(*options, *fetch(f"{server.url}/shut"))[1])
    assert not denied["ok"] and len(denied["denied"]) == 1 and denied["pending"] == []
    assert cli("run", *fetch(f"{server.url}/open/2"))[0] == 1
    assert server.paths == ["/open/1"]
    assert "/open/1" in Path("log").read_text() and "/shut" in Path("log").read_text()


@pytest.mark.parametrize(
    ("text", "cause"), [('{"htp": {}}', "htp"), ('{"http": ', "JSON"), ("", "JSON")]
)
def test_a_wrong_policy_is_named(text, cause):
    Path("p.json").write_text(text)
    status, output, errors = cli("run", "--policy", "p.json", "-c", "print('ran')")
    assert (status, output) == (2, "") and "p.json" in errors and cause in errors


def test_a_replay_needs_no_input_host_file_or_server(server, folder):
    Path("p.json").write_text(json.dumps({"http": {"allow": [server.url]}}))
    code = f"""import random, time, urllib.request
print(random.random(), time.time(), input(), open('/m/file').read())
print(urllib.request.urlopen('{server.url}').read())
1 / 0"""
    options = ["--record", "j", "--policy", "p.json", "--mount", f"{folder}:/m"]
    status, output, errors = cli("run", *options, "-c", code, input="typed\n")
    assert status == 1 and "typed old" in output and "answer 1" in output
    (folder / "file").unlink()
    assert cli("replay", "j") == (0, output, errors)
    assert len(server.paths) == 1


def test_a_run_in_a_session_replays_without_the_session():
    in_session("x = 41")
    assert in_session("print(x + 1)", "--record", "j")[1] == "42\n"
    Path("s").unlink()
    assert cli("replay", "j") == (0, "42\n", "")


@pytest.fixture
def journal(runtime):
    with ortet.Sandbox(record="j", runtime=runtime) as box:
        box.python("x = 1; print('first')")
        with box.fork() as branch:
            branch.python("x = 2; x")
        box.python("print('third', x)")
    return Path("j")


def test_replay_as_json_and_up_to_a_run(journal):
    runs = [json.loads(line) for line in cli("replay", "j", "--json")[1].splitlines()]
    assert [(run["run"], run["sandbox"], run["parent"], run["value"]) for run in runs] == [
        (1, 1, 0, None),
        (2, 2, 1, 2),
        (3, 1, 0, None),
    ]
    assert cli("replay", "j", "--until", "2", "--save", "s") == (0, "first\n", "")
    assert in_session("x")[1] == "2\n"
    status, _, errors = cli("replay", "j", "--until", "4", "--save", "t")
    assert status == 2 and "no run 4" in errors and not Path("t").exists()


def test_a_journal_that_was_cut_short_says_so(journal):
    journal.write_bytes(journal.read_bytes()[:-5])
    status, output, errors = cli("replay", "j")
    assert status == 0 and output.startswith("first\n") and "cut short" in errors
    assert "complete  no" in cli("inspect", "j")[1]


def test_a_page_comes_with_the_pictures_and_the_code():
    code = "display(type('P', (), {'_repr_png_': lambda self: b'PNG'})()); print('shown')"
    assert cli("run", "--json", "--record", "j", "-c", code)[0] == 0
    status, output, errors = cli("replay", "j", "--html", "page", "--displays", "out", "-v")
    assert (status, output) == (0, "") and code in errors
    assert Path("out/j-1.png").read_bytes() == b"PNG" and "shown" in Path("page").read_text()


@pytest.mark.parametrize(
    "words",
    [
        "run -c 1 --mount .:/m:overlay --ignored",
        "run -c 1 --mount .:/m:overlay --diff --git-config",
        "run -c 1 --record other --key-file=key",
        "replay j --html --json",
        "inspect j --path=/tmp",
        "inspect j --key-file=key",
        "inspect s --cat note --json",
        "inspect s --cat note --path=/tmp",
    ],
)
def test_an_option_that_would_mislead_is_refused(words, journal, box):
    box.files.write("note", "text")
    box.snapshot().save("s")
    Path("key").write_text("secret")
    *others, last = words.split()
    status, output, errors = cli(*others, last)
    assert (status, output) == (2, "") and not Path("other").exists()
    assert last.partition("=")[0] in errors
    assert cli(*others)[0] == 0


def test_inspect_a_journal(journal):
    facts = json.loads(cli("inspect", "j", "--json")[1])
    assert (facts["kind"], facts["runs"], facts["sandboxes"]) == ("journal", 3, 2)
    assert cli("inspect", "j", "--cat", "file")[0] == 2


@pytest.fixture
def stored():
    code = """import os
os.makedirs('deep/empty')
open('deep/data', 'wb').write(bytes(range(256)))
open('/tmp/\\x1b[2J', 'w').write('x')
os.symlink('/', 'loop')"""
    assert in_session(code)[0] == 0


def test_inspect_lists_guests_sizes_and_files(stored):
    status, output, _ = cli("inspect", "s")
    assert status == 0 and f"{Path('s').stat().st_size} bytes" in output and "python" in output
    assert "/home/user/deep/data, 256 bytes" in output and "/home/user/loop -> /\n" in output
    facts = json.loads(cli("inspect", "s", "--json", "--path", "/home")[1])
    assert [guest["name"] for guest in facts["guests"]] == ["python"]
    assert facts["files"] == [
        {"path": "/home/user/deep/data", "bytes": 256},
        {"path": "/home/user/loop", "bytes": 0, "link": "/"},
    ]


def test_inspect_extracts(stored):
    data = bytes(range(256))
    assert subprocess.check_output([ORTET, "inspect", "s", "--cat", "deep/data"]) == data
    status, _, errors = cli("inspect", "s", "--extract", "out")
    assert status == 0 and "loop" in errors
    assert Path("out/home/user/deep/data").read_bytes() == data
    assert Path("out/home/user/deep/empty").is_dir()
    assert not Path("out/home/user/loop").is_symlink()
    assert cli("inspect", "s", "--extract", "out")[0] == 2
    assert cli("inspect", "s", "--path", "/home/user/", "--tar", "out.tar")[0] == 0
    with tarfile.open("out.tar") as archive:
        assert archive.extractfile("deep/data").read() == data


def test_inspect_takes_names_that_are_not_utf8():
    name = b"caf\xe9/\xed\xb3\xa9\xed\x95\x9c\x80"
    code = f"import os; os.mkdir({name[:4]}); open({name}, 'w').write('x')"
    assert in_session(code)[0] == 0
    assert name + b", 1 bytes" in subprocess.check_output([ORTET, "inspect", "s"])
    assert cli("inspect", "s", "--json")[0] == 0
    assert cli("inspect", "s", "--path", "/home/user", "--extract", "out")[0] == 0
    with open(b"out/" + name) as file:
        assert file.read() == "x"


@pytest.mark.parametrize("option", ["--tar", "--agentfs"])
def test_inspect_does_not_export_over_its_snapshot(stored, option):
    before = Path("s").read_bytes()
    status, _, errors = cli("inspect", "s", "--path", "/tmp", option, "./s")
    assert status == 2 and "would overwrite" in errors and Path("s").read_bytes() == before


def test_inspect_shows_what_waits_for_approval(runtime):
    def refund(amount: int):
        raise AssertionError

    policy = {"tools": {"refund": {"approve": True}}}
    with ortet.Sandbox(tools=[refund], policy=policy, runtime=runtime) as box:
        box.python("tools.refund(250)")
        box.snapshot().save("s")
    assert 'refund {"amount":250}' in cli("inspect", "s")[1]
    before = Path("s").read_bytes()
    status, _, errors = in_session("1")
    assert status != 0 and "paused" in errors and Path("s").read_bytes() == before


@pytest.mark.parametrize("command", ["replay", "inspect"])
def test_wrong_calls(command):
    Path("text").write_text("neither a snapshot nor a journal\n" * 9)
    assert cli(command, "--help")[1].startswith(f"Usage: ortet {command}")
    for args in [], ["missing"], ["text", "text"], ["text", "--nope"]:
        assert cli(command, *args)[0] == 2
    status, _, errors = cli(command, "text")
    assert status == 125 and "text" in errors
