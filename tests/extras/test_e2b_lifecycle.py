"""Sandboxes' lives through E2B's SDK: timeouts, pauses, forks, keys, replicas and lost workers."""

import concurrent.futures
import json
import os
import signal
import sys

import e2b
import pytest
from e2b_code_interpreter import Sandbox
from e2b_support import addressed, everything, serve_e2b
from http_mock import Mock
from serving import OTHER_KEY, serve, until
from support import ROOT

PAUSED, RUNNING = e2b.SandboxState.PAUSED, e2b.SandboxState.RUNNING


@pytest.fixture(scope="module")
def api():
    with Mock() as running:
        yield running


@pytest.fixture(scope="module")
def served(api, tmp_path_factory):
    policy = tmp_path_factory.mktemp("policy") / "policy.json"
    policy.write_text(json.dumps({"http": {"allow": [f"{api.url}/*"]}}))
    with serve_e2b("--policy", policy, "--max-sandboxes=8", "--disk=16M") as running:
        yield running


@pytest.fixture
def box(served):
    with Sandbox.create() as made:
        made.run_code("x = 1")
        yield made


def test_listing_filters_and_pages(served):
    tags = [{"kind": "a&b=é %", "number": str(number)} for number in range(5)]
    made = [Sandbox.create(metadata=tag) for tag in tags]
    made[1].pause()

    def numbers(order=None, **query):
        pages = Sandbox.list(e2b.SandboxQuery(**query), limit=2, order=order)
        return "".join(each.metadata["number"] for each in everything(pages))

    assert numbers(metadata={"kind": "a&b=é %"}) == "43210"
    assert numbers("asc", state=[RUNNING], template="code-interpreter-v1") == "0234"
    assert (numbers(state=[PAUSED]), numbers(metadata={"number": "3"})) == ("1", "3")
    assert numbers(started_after=made[2].get_info().started_at).startswith("43")
    assert [each.kill() for each in made * 2] == [True] * 5 + [False] * 5 and numbers() == ""


def test_a_sandbox_ends_at_its_timeout(box):
    sleeper = box.commands.run("sleep 100", background=True)
    before = box.get_info().end_at
    assert box.connect(timeout=1).get_info().end_at == before
    box.set_timeout(0)
    with pytest.raises(e2b.TimeoutException, match="reached its timeout"):
        sleeper.wait()
    assert not box.is_running()
    with pytest.raises(e2b.SandboxNotFoundException):
        Sandbox.connect(box.sandbox_id)


def test_it_can_pause_at_its_timeout_and_resume_by_itself(served):
    with Sandbox.create(lifecycle={"on_timeout": "pause", "auto_resume": True}) as box:
        box.run_code("x = 1")
        box.set_timeout(0)
        until(lambda: box.get_info().state == PAUSED)
        assert box.run_code("x").text == "1" and box.get_info().state == RUNNING


def test_a_pause_keeps_variables_and_commands(box):
    reader = box.commands.run("read line; echo got $line", background=True, stdin=True, timeout=0)
    assert box.pause() and not box.pause() and not box.is_running()
    with pytest.raises(e2b.TimeoutException, match="paused"):
        box.run_code("x = 2")
    again = Sandbox.connect(box.sandbox_id)
    reader = again.commands.connect(reader.pid)
    reader.send_stdin("it\n")
    assert (reader.wait().stdout, again.run_code("x").text) == ("got it\n", "1")


@pytest.mark.parametrize("when", ["pause", "resume"])
def test_a_sandbox_can_keep_its_files_alone(box, when):
    box.files.write("kept", "yes")
    for module in "ast", "json", "shlex", "shutil":
        box.files.write(f"{module}.py", "raise SystemExit('the wrong module')")
    box.commands.run("python3 -c 'import time; time.sleep(99)'", background=True)
    box.pause(mode="filesystem" if when == "pause" else None)
    box.connect(on_resume="reboot" if when == "resume" else "restore")
    assert (box.files.read("kept"), box.commands.list()) == ("yes", [])
    assert box.run_code("x").error.name == "NameError"


def test_forks_go_their_own_ways(box):
    server = box.commands.run("python3 -m http.server 8000", background=True)
    box.run_code("import random, urllib.request as web")
    forks = box.fork(count=2)
    for number, each in enumerate([box, *forks]):
        each.files.write("page", str(number))
        code = "x += int(web.urlopen('http://localhost:8000/page').read()); x"
        each.commands.run("curl -s --retry 9 --retry-connrefused localhost:8000")
        assert each.run_code(code).text == str(1 + number)
    assert len({each.run_code("random.random()").text for each in [box, *forks]}) == 3
    assert all(each.kill() for each in forks) and server.kill()


def test_snapshots(box):
    box.create_snapshot(name="start")
    box.run_code("x = 2")
    named, unnamed = box.create_snapshot(name="start"), box.create_snapshot()
    assert everything(box.list_snapshots(limit=1)) == [unnamed, named]
    for name in "start", named.snapshot_id, "start", unnamed.snapshot_id:
        with Sandbox.create(name, envs={"NEW": "1"}) as copy:
            assert copy.run_code("import os; x += int(os.environ['NEW']); x").text == "3"
    names = "start", "start", unnamed.snapshot_id
    assert [Sandbox.delete_snapshot(name) for name in names] == [True, False, True]
    with pytest.raises(e2b.SandboxException, match="no snapshot"):
        Sandbox.create("start")
    assert box.create_snapshot(name="start") == named and Sandbox.delete_snapshot("start")


def test_a_repeated_request_makes_one_sandbox(served):
    with Sandbox.create(idempotency_key="once") as box:
        assert Sandbox.create(idempotency_key="once").sandbox_id == box.sandbox_id


def test_a_sandbox_keeps_to_its_own_limits_after_a_pause(box, api):
    fetch = f"import urllib.request as web; web.urlopen('{api.url}/').read()"
    assert box.run_code(fetch).text == "b'hello'"
    with Sandbox.create(allow_internet_access=False, memory_mb=64) as small:
        for _ in range(2):
            assert small.run_code(fetch).error.name == "URLError"
            assert small.run_code("len(bytes(80 << 20))").error.name == "MemoryError"
            small.pause()
            small.connect()
    with pytest.raises(e2b.NotEnoughSpaceException):
        box.files.write("big", bytes(17 << 20))


def test_the_cap_counts_running_sandboxes(box):
    with pytest.raises(e2b.RateLimitException, match="cap of 8"):
        box.fork(count=8, retries=0)
    forks = box.fork(count=7)
    with pytest.raises(e2b.RateLimitException):
        Sandbox.create(retries=0)
    forks[0].pause()
    assert Sandbox.create().kill() and all(each.kill() for each in forks)


def test_keys_are_apart(box, served):
    other = addressed(served, OTHER_KEY)
    snapshot = box.create_snapshot().snapshot_id
    assert everything(Sandbox.list(**other)) == everything(Sandbox.list_snapshots(**other)) == []
    assert not Sandbox.kill(box.sandbox_id, **other)
    for call in Sandbox.connect, Sandbox.get_info, Sandbox.pause, Sandbox.fork:
        with pytest.raises(e2b.NotFoundException):
            call(box.sandbox_id, **other)
    with pytest.raises(e2b.SandboxException, match="no snapshot"):
        Sandbox.create(snapshot, **other)
    with Sandbox.create(**other) as theirs, Sandbox.create() as sibling:
        tokens = ["", theirs._envd_access_token, sibling._envd_access_token]
        for method, path in [
            *(("GET", path) for path in ("/health", "/files?path=/etc/passwd", "/contexts")),
            *(("POST", path) for path in ("/execute", "/files?path=a", "/process.Process/List")),
        ]:
            for token in tokens:
                headers = {"E2b-Sandbox-Id": box.sandbox_id, "X-Access-Token": token}
                assert served.request(method, path, headers=headers)[0] in (401, 502)
    assert Sandbox.delete_snapshot(snapshot) and box._envd_access_token not in served.log


def test_tools_mounts_and_approvals_last_through_a_pause(tmp_path):
    shop = {"command": sys.executable, "args": [str(ROOT / "tests/extras/shop_server.py")]}
    policy = {"tools": {"shop_orders": {}, "shop_refund": {"approve": True}}}
    for name, value in ("servers", {"mcpServers": {"shop": shop}}), ("policy", policy):
        (tmp_path / name).write_text(json.dumps(value))
    options = [f"--{name}={tmp_path / name}" for name in ("servers", "policy")]
    with serve_e2b(*options, f"--mount={tmp_path}:/data:overlay", workers=1):
        box = Sandbox.create()
        box.files.write("/data/new", "")
        for _ in range(2):
            assert box.run_code("tools.shop_orders('ada')['o-1']").text == "120"
            assert box.run_code("tools.shop_refund('o-1', 1)").error.name == "ToolDenied"
            assert box.commands.run("ls /data").stdout == "new\npolicy\nservers\n"
            box.pause()
            box.connect()


def test_the_servers_limits_on_time_hold():
    with serve_e2b("--timeout=0.5s", workers=1), Sandbox.create() as box:
        with pytest.raises(e2b.TimeoutException, match=r"timeout of 0\.5 s"):
            box.commands.run("sleep 50")
        assert box.run_code("while True: pass").error.name == "TimeoutError"
    with serve_e2b("--cpu=0.5s", workers=1), Sandbox.create() as box:
        with pytest.raises(e2b.TimeoutException, match="CPU"):
            box.commands.run("touch made; while :; do :; done")
        assert "CPU" in box.run_code("while True: pass").error.value
        assert box.run_code("import os; os.listdir()").text == "['made']"


def test_a_killed_worker_leaves_paused_sandboxes_whole():
    with serve_e2b(workers=1) as served:
        paused, resumed, running = boxes = [Sandbox.create() for _ in range(3)]
        for box in boxes:
            box.run_code("x = 1")
        assert paused.pause() and resumed.pause()
        resumed.connect().run_code("x = 2")
        sleeper = running.commands.run("sleep 100", background=True)
        os.kill(*served.workers(), signal.SIGKILL)
        with pytest.raises(e2b.SandboxException, match="worker"):
            sleeper.wait()
        until(lambda: not running.is_running() and not resumed.is_running())
        assert [box.connect().run_code("x").text for box in (paused, resumed)] == ["1", "1"]


def test_replicas_lose_no_update(tmp_path):
    def add(place):
        for _ in range(10):
            while True:
                try:
                    box = Sandbox.connect(id, **place)
                    break
                except e2b.SandboxException as error:
                    assert "another replica" in str(error)
            assert box.run_code("x += 1").error is None and box.pause()

    with serve_e2b("--store", tmp_path, workers=1) as first:
        with serve("--store", tmp_path, workers=1) as second:
            here, there = addressed(first), addressed(second)
            box = Sandbox.create(**there)
            id = box.sandbox_id
            box.run_code("x = 0")
            snapshot = box.create_snapshot().snapshot_id
            box.pause()
            with concurrent.futures.ThreadPoolExecutor(2) as pool:
                list(pool.map(add, [here, there]))
            assert box.connect().run_code("x += 1; x").text == "21"
            assert Sandbox.get_info(id).state == RUNNING
            with pytest.raises(e2b.SandboxException, match="another replica"):
                Sandbox.kill(id)
        # The second has drained, and left what it was running.
        with Sandbox.connect(id) as box, Sandbox.create(snapshot) as copy:
            assert (box.run_code("x").text, copy.run_code("x").text) == ("21", "0")
        assert Sandbox.delete_snapshot(snapshot)
    assert [path for path in tmp_path.glob("e2b/**/*") if path.is_file()] == []
