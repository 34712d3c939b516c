"""What is inside a sandbox, through E2B's own SDKs: commands, files and run_code."""

import asyncio
import base64
import io
import os
import random
import shutil
import urllib.error
import urllib.request

import e2b
import pytest
from e2b_code_interpreter import AsyncSandbox, Sandbox
from e2b_support import serve_e2b
from manual import examples_of
from serving import KEY, until
from support import BUILD, PATIENCE, ROOT, run

SETTINGS = "E2B_API_URL", "E2B_SANDBOX_URL", "E2B_API_KEY"


@pytest.fixture(scope="module")
def served():
    with serve_e2b() as running:
        yield running


@pytest.fixture
def box(served):
    with Sandbox.create(envs={"SHARED": "by all"}) as made:
        yield made


# ---- Commands.


def test_a_command_has_its_output_status_environment_and_folder(box):
    done = box.commands.run("echo $SHARED $OWN $HOME; pwd >&2", envs={"OWN": "é"}, cwd="/tmp")
    assert (done.stdout, done.stderr, done.exit_code) == ("by all é /home/user\n", "/tmp\n", 0)
    assert box.commands.run("echo $OWN; pwd; cat").stdout == "\n/home/user\n"
    with pytest.raises(e2b.CommandExitException) as caught:
        box.commands.run("echo so far; exit 3")
    assert (caught.value.exit_code, caught.value.stdout) == (3, "so far\n")
    with pytest.raises(e2b.InvalidArgumentException, match="cwd '/none' does not exist"):
        box.commands.run("true", cwd="/none")


def test_files_and_commands_serve_while_a_command_runs(box):
    script = "echo waiting; until [ -e go ]; do sleep 0.02; done; cat go"
    waiter = box.commands.run(script, background=True)
    assert box.commands.run("echo beside").stdout == "beside\n"
    assert box.run_code("6 * 7").text == "42"
    [listed] = [each for each in box.commands.list() if each.pid == waiter.pid]
    assert (listed.cmd, listed.args) == ("/bin/bash", ["-l", "-c", script])
    box.files.write("draft", "now\n")
    box.files.rename("draft", "go")
    assert waiter.wait().stdout == "waiting\nnow\n"


def test_output_arrives_before_the_command_ends(box):
    script = "echo first; until [ -e go ]; do sleep 0.02; done; echo second"
    done = box.commands.run(script, on_stdout=lambda text: box.files.write("go", ""))
    assert done.stdout == "first\nsecond\n"


def test_what_a_command_leaves_behind_goes_on_between_requests(box):
    box.commands.run("(sleep 0.1; date +%s.%N > woke) > /dev/null 2>&1 &")
    run(["sleep", "1.5"])
    woke, now = map(float, box.commands.run("cat woke; date +%s.%N").stdout.split())
    assert now - woke > 0.2


def test_standard_input(box):
    counter = box.commands.run("wc -c", background=True, stdin=True)
    counter.send_stdin(bytes(1_500_000))
    box.commands.stream_input(counter.pid, ["é", b"\xff"])
    counter.close_stdin()
    assert counter.wait().stdout == "1500003\n"
    deaf = box.commands.run("sleep 100", background=True)
    with pytest.raises(e2b.InvalidArgumentException, match="stdin=True"):
        deaf.send_stdin("x")


def test_killing_and_connecting_again(box):
    echo = box.commands.run("cat | cat", background=True, stdin=True)
    echo.disconnect()
    again = box.commands.connect(echo.pid)
    box.commands.send_stdin(echo.pid, "heard\n")
    assert next(events := iter(again))[0] == "heard\n"
    assert box.commands.kill(echo.pid) and not box.commands.kill(echo.pid)
    assert list(events) == [] and box.commands.list() == []
    with pytest.raises(e2b.CommandExitException, match="code -1"):
        again.wait()
    assert box.commands.run("pgrep -c cat || :").stdout == "0\n"
    with pytest.raises(e2b.NotFoundException):
        box.commands.connect(echo.pid)


def test_a_command_is_killed_at_its_timeout(box):
    with pytest.raises(e2b.TimeoutException):
        box.commands.run("while :; do :; done", timeout=0.3)
    until(lambda: box.commands.list() == [])


def test_a_client_that_does_not_read_holds_back_only_its_command(box):
    flood = box.commands.run("head -c 60000000 /dev/zero; touch over", background=True)
    assert box.commands.run("sleep 1; ls").stdout == ""
    assert len(flood.wait().stdout) == 60_000_000


def test_no_command_can_kill_the_sandbox(box):
    box.run_code("kept = 1")
    server = box.commands.run("python3 -m http.server 8000", background=True)
    box.files.write("page", "written meanwhile")
    assert box.commands.run("curl -s --retry 9 --retry-connrefused localhost:8000/page").stdout
    box.commands.run("pkill -9 python")
    with pytest.raises(e2b.CommandExitException):
        server.wait()
    assert box.run_code("kept").text == "1"
    box.commands.run("sleep 600", background=True)
    box.commands.run("pkill -STOP envd")
    box.commands.run("kill -9 -1")
    after = box.run_code("open('page').read()")
    assert after.text == "written meanwhile" and "variables are lost" in after.logs.stderr[0]


def test_a_fork_bomb_costs_no_other_work(box):
    server = box.commands.run("sleep 600", background=True)
    box.files.write("work", "kept")
    box.run_code("kept = 1")
    with pytest.raises(e2b.CommandExitException, match="fork bomb"):
        box.commands.run("b() { b & b & wait; }; b")
    assert [each.pid for each in box.commands.list()] == [server.pid]
    assert (box.commands.run("cat work").stdout, box.run_code("kept").text) == ("kept", "1")


# ---- Files.


def test_writing_and_reading(box):
    data = random.Random(1).randbytes(3 << 20)
    assert box.files.write("a/b/é 1.bin", data).path == "/home/user/a/b/é 1.bin"
    assert box.files.read("~/a/b/é 1.bin", format="bytes") == data
    box.files.write("/tmp/streamed", io.BytesIO(data), gzip=True)
    assert b"".join(box.files.read("/tmp/streamed", format="stream")) == data
    written = box.files.write_files([{"path": "x/1", "data": "é"}, {"path": "/tmp/2", "data": ""}])
    assert [each.path for each in written] == ["/home/user/x/1", "/tmp/2"]
    assert [box.files.read(each.path) for each in written] == ["é", ""]
    with pytest.raises(e2b.FileNotFoundException, match="/home/user/none"):
        box.files.read("none")
    with pytest.raises(e2b.InvalidArgumentException, match="is a directory"):
        box.files.write("x", "")


def test_folders_and_entries(box):
    assert box.files.make_dir("d/e") and not box.files.make_dir("d/e")
    box.commands.run("printf abc > d/e/f; chmod 640 d/e/f; ln -s e d/link; ln -s none d/broken")
    assert [each.name for each in box.files.list("d")] == ["broken", "e", "link"]
    assert [each.name for each in box.files.list("d", depth=2)] == ["broken", "e", "f", "link"]
    info, link = box.files.get_info("d/e/f"), box.files.get_info("d/link")
    assert (info.type, info.size, info.permissions) == (e2b.FileType.FILE, 3, "-rw-r-----")
    assert (link.type, link.symlink_target) == (e2b.FileType.SYMLINK, "/home/user/d/e")
    assert box.files.rename("d/e", "new/place").type == e2b.FileType.DIR
    box.files.remove("d")
    box.files.remove("d")
    assert (box.files.exists("d"), box.files.exists("new/place/f")) == (False, True)
    with pytest.raises(e2b.FileNotFoundException):
        box.files.list("d")


def test_watching(box):
    box.files.make_dir("w/inner")
    watch = box.files.watch_dir("w", recursive=True)
    box.files.write("w/inner/a", "1")
    box.files.write("w/inner/a", "2")
    box.commands.run("mv w/inner/a w/b")
    box.commands.run("chmod +x w/b")
    box.run_code("import os; os.remove('w/b')")
    assert [f"{each.type.value} {each.name}" for each in watch.get_new_events()] == [
        *("create inner/a", "write inner/a", "write inner/a", "rename inner/a", "create b"),
        *("chmod b", "remove b"),
    ]
    assert watch.get_new_events() == []
    watch.stop()


DEEP = "n=$(printf x%.0s {1..200}); for i in {1..25}; do mkdir $n; cd $n; done"
# Takes all the memory but a few MiB, and holds it.
GREEDY = """
hoard = []
for size in 1 << 20, 1 << 12:
    try:
        while True:
            hoard.append(bytearray(size))
    except MemoryError:
        pass
del hoard[:SPARE]
"""


@pytest.fixture
def small_box(served):
    """It is in one long run, so a rollback would lose its file."""
    with Sandbox.create(memory_mb=64) as made:
        server = made.commands.run("sleep 600", background=True, timeout=0)
        made.files.write("work", "kept")
        yield made
        assert [each.pid for each in made.commands.list()] == [server.pid]
        assert made.files.read("work") == "kept"


def test_a_folder_that_cannot_be_scanned_ends_only_its_watch(small_box):
    watch = small_box.files.watch_dir(".", recursive=True)
    small_box.commands.run(DEEP)
    with pytest.raises(e2b.InvalidArgumentException, match="too long"):
        watch.get_new_events()


def test_a_lack_of_memory_ends_only_the_watch(small_box):
    watch = small_box.files.watch_dir(".")
    code = f"SPARE = 2{GREEDY}for n in range(40_000): open(str(n), 'w').close()"
    assert not small_box.run_code(code).error
    with pytest.raises(e2b.SandboxException, match="out of memory"):
        watch.get_new_events()


def test_a_watch_reports_no_file_that_stayed(box):
    """A scan of so many takes several turns, between which the command removes some."""
    box.commands.run("seq 10000 39999 | xargs touch")
    watch = box.files.watch_dir(".")
    box.commands.run("for n in $(seq 39000 39099); do rm $n; sleep 0.002; done")
    assert sorted(int(each.name) for each in watch.get_new_events()) == list(range(39000, 39100))


def test_a_large_result_needs_no_room_for_a_second_copy(small_box):
    assert not small_box.run_code("len(bytearray(40_000_000))").error  # The kernel keeps that room.
    other = small_box.create_code_context()
    assert not small_box.run_code(f"SPARE = 1{GREEDY}", context=other).error
    code = "type('Page', (), {'_repr_html_': lambda self: 'x' * 7_000_000})()"
    assert len(small_box.run_code(code).results[0].html) == 7_000_000


def test_signed_urls(box):
    fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    binary = {"Content-Type": "application/octet-stream"}
    fetch(urllib.request.Request(box.upload_url("up"), b"sent", binary)).close()
    url = box.download_url("up", use_signature_expiration=600)
    with fetch(url) as response:
        assert response.read() == b"sent"
    for wrong in (
        url.replace("path=up", "path=other"),
        box.upload_url("up"),
        box.download_url("up", use_signature_expiration=-5),
    ):
        with pytest.raises(urllib.error.HTTPError, match="401") as caught:
            fetch(wrong)
        caught.value.close()


# ---- run_code.


def test_cells_share_state_and_report_like_a_notebook(box):
    first = box.run_code("import os, sys; x = 1; print('é'); print('no', file=sys.stderr)")
    assert ("".join(first.logs.stdout), "".join(first.logs.stderr)) == ("é\n", "no\n")
    assert (first.results, first.execution_count) == ([], 1)
    assert box.run_code("x += 1; {'x': x}").results[0].json == {"x": 2}
    code = "os.environ['SHARED'] + os.getenv('OWN', '')"
    assert box.run_code(code, envs={"OWN": "!"}).text == "by all!"
    assert box.run_code(code).text == "by all"
    assert box.run_code("import asyncio\nawait asyncio.sleep(0.01, x)").text == "2"
    assert box.run_code("!echo {x}").logs.stdout == ["2\n"]
    assert box.run_code("x;").results == []
    error = box.run_code("def f():\n    return 1 / 0\nf()").error
    assert (error.name, error.value) == ("ZeroDivisionError", "division by zero")
    assert "return 1 / 0" in error.traceback and error.traceback.count("File") == 2
    assert box.run_code("def (").error.name == "SyntaxError"
    assert box.run_code("sys.exit(3)").error.name == "SystemExit"
    assert box.run_code("x").text == "2"


def test_a_cell_streams_and_can_be_waited_on(box):
    code = "import os, time; print('ready')\nwhile not os.path.exists('go'): time.sleep(0.01)\n1"
    assert box.run_code(code, on_stdout=lambda message: box.files.write("go", "")).text == "1"


def test_a_timeout_interrupts_the_cell_and_keeps_its_state(box):
    box.run_code("n = 0")
    with pytest.raises(e2b.TimeoutException):
        box.run_code("while True: n += 1", timeout=1)
    assert box.run_code("n > 0").text == "True"


def test_a_crash_costs_only_the_context(box):
    crash = box.run_code("x = 1; open('f', 'w').close(); import os; os.abort()")
    assert crash.error.name == "ContextRestarted"
    assert box.run_code("x").error.name == "NameError" and box.files.exists("f")
    assert box.run_code("b = []\nwhile True: b.append(bytes(1 << 20))").error.name == "MemoryError"
    assert box.files.exists("f") and box.run_code("del b; 1").text == "1"


def test_threads_and_tasks_go_on_between_cells(box):
    box.run_code("""
import asyncio, pathlib, threading
threading.Timer(0.05, pathlib.Path("thread").touch).start()
async def later():
    await asyncio.sleep(0.05)
    pathlib.Path("task").touch()
task = asyncio.create_task(later())
await asyncio.sleep(0)""")
    until(lambda: box.files.exists("thread") and box.files.exists("task"))


def test_contexts_are_apart(box):
    box.run_code("x = 1")
    other = box.create_code_context(cwd="/tmp")
    assert box.run_code("x", context=other).error.name == "NameError"
    assert box.run_code("import os; x = 2; os.getcwd()", context=other).text == "/tmp"
    assert [each.id for each in box.list_code_contexts()] == ["python", other.id]
    box.restart_code_context(other)
    assert box.run_code("x", context=other).error.name == "NameError"
    box.remove_code_context(other)
    with pytest.raises(e2b.NotFoundException):
        box.run_code("x", context=other)
    assert box.run_code("x").text == "1"


def test_javascript_and_typescript(box):
    def js(code, language="js", **options):
        return box.run_code(code, language=language, **options)

    assert js("const x = 1; console.log(process.env.SHARED)").logs.stdout == ["by all\n"]
    code = "import { sep } from 'path'; const x = await Promise.resolve(2); [x, sep, '\u2028']"
    assert js(code).results[0].json == [2, "/", "\u2028"]
    assert js("process.env.OWN", envs={"OWN": "a"}).text == "a"
    error = js("null.x").error
    assert error.name == "TypeError" and error.traceback.count("\n    at ") == 1
    assert js("const y: number = x + 1; y", "ts").text == "3"
    js("void setTimeout(() => require('fs').writeFileSync('late', ''), 50)")
    until(lambda: box.files.exists("late"))
    assert js("typeof x", None, context=box.create_code_context(language="js")).text == "undefined"


def test_bash(box):
    def bash(code, **options):
        return box.run_code(code, language="bash", **options)

    assert bash("declare x='it'\\''s'; cd /tmp; f() { echo $x $PWD $OWN; }").error is None
    assert bash("f", envs={"OWN": "a"}).logs.stdout == ["it's /tmp a\n"]
    assert bash("(exit 4)").error.value == "4"
    with pytest.raises(e2b.TimeoutException):
        bash("while :; do sleep 1; done", timeout=0.5)
    assert bash("f").logs.stdout == ["it's /tmp\n"]


def test_rich_results(box):
    plots = box.run_code("""
import matplotlib.pyplot as plt, pandas
plt.plot([1, 2]); plt.show()
plt.bar([1], [2])
pandas.DataFrame({"a": [1, None]})""")
    shown, table, left_open = plots.results
    for picture in shown, left_open:
        assert base64.b64decode(picture.png)[:4] == b"\x89PNG" and not picture.is_main_result
    assert table.is_main_result and "<table" in table.html and table.data == {"a": [1.0, None]}


# ---- The rest.


def test_what_is_lacking_is_refused_by_name(box):
    attempts = {
        "terminals": lambda: box.pty.create(e2b.PtySize(rows=24, cols=80)),
        "user 'root'": lambda: box.commands.run("id", user="root"),
        "only `user`": lambda: box.files.read("x", user="root"),
        "metadata on files": lambda: box.files.write("x", "", metadata={"a": "b"}),
        "language 'r'": lambda: box.run_code("1", language="r"),
        "metrics": box.get_metrics,
        "network rules": lambda: box.update_network({"deny_out": ["0.0.0.0/0"]}),
        "denyOut": lambda: Sandbox.create(network={"deny_out": ["0.0.0.0/0"]}),
        "no templates but": lambda: Sandbox.create("my-template"),
        "no templates": lambda: e2b.Template.build(e2b.Template().from_base_image(), "name"),
        "volumes": lambda: Sandbox.create(volume_mounts={"/data": "name"}),
        "MCP gateway": lambda: Sandbox.create("base", mcp={"duckduckgo": {}}),
        "one processor": lambda: Sandbox.create(cpu_count=2),
        "--memory": lambda: Sandbox.create(memory_mb=4096),
    }
    for name, attempt in attempts.items():
        with pytest.raises(Exception, match=name):
            attempt()
    assert box.get_host(3000).endswith(".ortet-serves-no-ports.invalid")


def test_commands_and_cells_are_counted(box, served):
    def counts():
        kinds = ("python", "ok"), ("python", "exception"), ("shell", "ok")
        return [served.metric("ortet_runs_total", language=a, outcome=b) for a, b in kinds]

    before = counts()
    box.run_code("1"), box.run_code("1 / 0"), box.commands.run("true")
    assert counts() == [count + 1 for count in before]


def test_the_asynchronous_sdk(served):
    async def use():
        async with await AsyncSandbox.create() as box:
            heard = asyncio.Queue()
            watch = await box.files.watch_dir(".", lambda event: heard.put_nowait(event.name))
            await box.commands.run(
                "sleep 0.1; echo tick; read; touch made; sleep 100",
                background=True,
                stdin=True,
                on_stdout=heard.put_nowait,
            )
            assert await asyncio.wait_for(heard.get(), PATIENCE) == "tick\n"
            [command] = await box.commands.list()
            await box.commands.send_stdin(command.pid, "\n")
            assert await asyncio.wait_for(heard.get(), PATIENCE) == "made"
            await watch.stop()
            await box.run_code("n = 0")
            cells = await asyncio.gather(*(box.run_code("n += 1; n") for _ in range(20)))
            assert sorted(int(cell.text) for cell in cells) == list(range(1, 21))

    asyncio.run(use())


def test_the_manual(served):
    with examples_of("e2b.md") as page:
        ours = {"http://127.0.0.1:8080": served.url, "the-key": f"{KEY}; printenv"}
        exported = page.shell("E2B's SDKs", ours, env={"PATH": "/usr/bin:/bin"}).split()
        assert {f"{name}={os.environ[name]}" for name in SETTINGS} <= set(exported)
        page.python("E2B's SDKs")


def test_the_javascript_sdk(served, tmp_path):
    tools = BUILD / "env/e2b"
    (tmp_path / "node_modules").symlink_to(tools / "node_modules")
    script = shutil.copy(ROOT / "tests/extras/e2b_client.mjs", tmp_path)
    run([tools / "bin/node", script])
