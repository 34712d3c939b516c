"""ortet.ray on a real cluster of two nodes on loopback, which all the tests share."""

import asyncio
import contextlib
import os
import random
import signal
import threading
import time
from pathlib import Path

import ortet
import ortet.ray
import pytest
import ray
from manual import examples_of
from ortet.ray._job import Job
from support import PATIENCE, ROOT

NOISE = random.Random(1).randbytes(2 << 20)
STEPS = [f"n {step}; tools.note(n); -abs(n - 38)" for step in ("+= 3", "*= 2", "-= 1")]


@pytest.fixture(scope="module", autouse=True)
def cluster():
    with pytest.raises(ortet.InvalidError, match=r"ray\.init"):
        ortet.ray.map(ortet.Sandbox().snapshot(), ["1"])
    with ortet.ray.loopback_cluster(nodes=2) as started:
        yield started


@pytest.fixture(scope="module")
def start():
    with ortet.Sandbox(files={"noise": NOISE}) as box:
        box.python("n = 1").check()
        box.js("var n = 2").check()
        return box.snapshot()


def on(node):
    return {"resources": {f"node{node}": 0.01}}


def test_map_gives_what_the_local_one_gives(start, capsys):
    codes = [f"n += {i}; print(n); 6 // (n - 4)" for i in range(40)] + ["while True: pass"]
    options = {"limits": ortet.Limits(timeout=2), "files": {"extra": "x"}}

    def facts(results):
        return [(r.ok, r.value, r.stdout, r.error and r.error.kind) for r in results]

    results = ortet.ray.map(start, codes, progress=True, **options)
    assert facts(results) == facts(start.map(codes, **options))
    assert [results[3].error.type, results[-1].error.kind] == ["ZeroDivisionError", "timeout"]
    assert "41/41 runs" in capsys.readouterr().err
    assert ortet.ray.map(start, ["n + m"], language="js", inputs={"m": 5})[0].value == 7
    assert ortet.ray.map(start, []) == []


def test_both_nodes_work_and_are_on_loopback(start):
    tools = {"node": lambda: ray.get_runtime_context().get_node_id()}
    seen = {
        ortet.ray.map(start, ["tools.node()"], tools=tools, ray_options=on(node))[0].value
        for node in (0, 1)
    }
    assert {node["NodeID"]: node["NodeManagerAddress"] for node in ray.nodes()} == dict.fromkeys(
        seen, "127.0.0.1"
    )
    assert len(seen) == 2


def test_a_base_is_sent_once_and_then_only_differences(start, monkeypatch):
    with start.fork() as box:
        base = box.snapshot()
        box.python("n = 5")
        later = box.snapshot()
    sizes, put = [], ray.put
    monkeypatch.setattr(ray, "put", lambda data: sizes.append(len(data)) or put(data))
    assert ortet.ray.map(base, ["n"])[0].value == ortet.ray.map(base, ["n"])[0].value == 1
    assert ortet.ray.map(later, ["n"], base=base)[0].value == 5
    ortet.ray.beam_search(base, lambda node: ["n += 1; n"] * 2, depth=2)
    assert [size > len(NOISE) for size in sizes if size > 100_000] == [True]


def test_tools_and_policies_go_with_the_job_and_fresh_tasks_have_their_own_budgets(start):
    tools = {"pay": lambda amount: amount, "wipe": lambda: "wiped"}
    policy = {"tools": {"pay": {"max_calls": 2}, "wipe": {}}}
    with start.fork(tools=tools, policy=policy) as box:
        box.python("tools.pay(1)").check()
        wide = box.snapshot()
        narrow = box.fork(narrow={"tools": {"pay": {"max_calls": 1}}}).snapshot()
    spend = "for i in range(5): tools.pay(i)"
    for snapshot, options, allowed, wipes in [
        (wide, {"batch": 3}, 2, True),
        (start, {"tools": tools, "policy": policy}, 2, True),
        (narrow, {"batch": 3}, 1, False),
        (narrow, {"policy": {}}, 1, False),
    ]:
        *spent, wiped = ortet.ray.map(
            snapshot, [spend] * 3 + ["tools.wipe()"], fresh=True, **options
        )
        assert [(len(r.calls), r.error.type) for r in spent] == [(allowed, "ToolDenied")] * 3
        assert wiped.ok == wipes


def test_workers_and_the_driver_share_a_budget(start):
    def paying(most):
        policy = {"tools": {"pay": {"max_calls": most}}}
        return start.fork(tools={"pay": lambda: 1}, policy=policy)

    def paid(results):
        return [len(result.calls) for result in results]

    twice = "tools.pay() + tools.pay()"
    with paying(6) as box:
        box.python("tools.pay()").check()
        assert paid(ortet.ray.map(box.snapshot(), [twice])) == [2]
        assert paid(ortet.ray.map(box.snapshot(), [twice] * 4, batch=1)) == [2, 1, 0, 0]
        assert not box.python("tools.pay()").ok
    with paying(9) as box:
        narrow = {"tools": {"pay": {"max_calls": 3}}}
        assert paid(ortet.ray.map(box.snapshot(), [twice] * 3, narrow=narrow)) == [2, 1, 0]
        beam = ortet.ray.beam_search(box.snapshot(), lambda node: [twice] * 2, width=2, depth=5)
        assert [len(node.steps) for node in beam] == [2]
        assert not beam[0].snapshot.fork().python("tools.pay()").ok
    with paying(3) as box:
        box.python("tools.pay()").check()
        with ortet.ray.Sandbox(box.snapshot()) as actor:
            assert paid([actor.python("tools.pay()"), actor.python(twice)]) == [1, 1]
        assert not box.python("tools.pay()").ok


def test_stores_go_to_the_workers_with_their_grants(start, tmp_path):
    folder, memory = ortet.DirStore(tmp_path), ortet.MemoryStore()
    codes = ["store.put('out/b', store.get('in/a'))", "store.get('in/a')", "store.get('other')"]
    for store, writable in (folder, "out/"), (memory, ()):
        store.put("in/a", "value")
        put, got, denied = ortet.ray.map(start, codes, store=store.grant("in/", writable))
        assert (put.ok, got.value, denied.ok) == (bool(writable), b"value", False)
    assert folder.get("out/b") == b"value"
    with pytest.raises(ortet.InvalidTypeError, match="MemoryStore cannot be pickled"):
        ortet.ray.map(start, codes, store=memory)


def test_mounts_are_given_again(start, tmp_path):
    (tmp_path / "a").write_text("mounted")
    mounts = [ortet.Mount(tmp_path, "/host"), ortet.Mount({"b": "served"}, "/dict")]
    code = "open('/host/a').read(), open('/dict/b').read()"
    assert ortet.ray.map(start, [code], mounts=mounts)[0].value == ["mounted", "served"]


def test_wrong_calls_raise_what_they_do_locally(start):
    lock = threading.Lock()
    for options, error, cause in [
        ({"language": "cobol"}, ortet.NoGuestError, "cobol"),
        ({"colour": 1}, ortet.InvalidTypeError, "colour"),
        ({"policy": {"tool": {}}}, ortet.PolicyError, "tool"),
        ({"on_output": print}, ortet.InvalidError, "on_output"),
        ({"record": "journal"}, ortet.InvalidError, "record"),
        ({"tools": {"f": lambda: lock.locked()}}, ortet.InvalidTypeError, "cannot be sent"),
    ]:
        with pytest.raises(error, match=cause):
            ortet.ray.map(start, ["1"], **options)


def noting(folder, fatal=None):
    """A tool with an effect. It kills its own worker, once, after its effect for `fatal`."""

    def note(n: int):
        with open(folder / "effects", "a") as effects:
            print(ortet.ray.task_key(), n, file=effects)
        if n == fatal and not (folder / "killed").exists():
            (folder / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)

    return [note]


def test_with_retries_a_search_survives_a_killed_worker_and_repeats_effects(
    start, tmp_path_factory
):
    calm, rough = tmp_path_factory.mktemp("calm"), tmp_path_factory.mktemp("rough")
    options = {"propose": lambda node: STEPS, "width": 2, "depth": 5}
    local = ortet.beam_search(start, tools=noting(calm), **options)
    remote = ortet.ray.beam_search(start, tools=noting(rough, fatal=16), retries=3, **options)
    assert (rough / "killed").exists()
    assert [(node.steps, node.score) for node in remote] == [(n.steps, n.score) for n in local]
    effects = (rough / "effects").read_text().splitlines()
    assert len(set(effects)) == len(effects) - 1 == len((calm / "effects").read_text().splitlines())
    with remote[0].snapshot.fork() as box:
        assert box.python("tools.note(0); -abs(n - 38)").value == local[0].score
        assert box.files.read("noise") == NOISE


def test_an_effect_happens_once(start, tmp_path):
    with pytest.raises(ortet.HostError, match="died"):
        ortet.ray.map(start, ["tools.note(1)"], tools=noting(tmp_path, fatal=1))
    assert len((tmp_path / "effects").read_text().splitlines()) == 1
    with pytest.raises(ortet.InvalidError, match="max_restarts"):
        ortet.ray.Sandbox(start, ray_options={"max_restarts": 1})


def test_only_code_that_can_have_no_effect_is_retried(start, tmp_path):
    store = ortet.DirStore(tmp_path)
    for options, has_effects in [
        ({"policy": {"http": {"allow": ["http://127.0.0.1:1"]}}}, True),
        ({"mounts": ortet.Mount(tmp_path, "/host", "rw")}, True),
        ({"store": store}, True),
        ({"store": store.grant(write="out/")}, True),
        ({"store": store.grant(read="")}, False),
        ({"mounts": [ortet.Mount(tmp_path, "/host", "overlay")]}, False),
    ]:
        assert Job.of(start, options)[0].has_effects == has_effects

    def dying_once():
        if not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return "read"

    mounts = [ortet.Mount({"a": dying_once}, "/host")]
    assert ortet.ray.map(start, ["open('/host/a').read()"], mounts=mounts)[0].value == "read"
    assert (tmp_path / "killed").exists()


def test_a_failure_drops_the_work_that_is_left(start, tmp_path):
    codes = ["import time; tools.note(0); time.sleep(0.2)"] * 60
    with pytest.raises(ortet.InvalidError):
        ortet.ray.map(start, [5, *codes], tools=noting(tmp_path))
    tools = noting(tmp_path)
    assert all(r.ok for r in ortet.ray.map(start, ["tools.note(0)"] * 4, tools=tools))
    assert len((tmp_path / "effects").read_text().splitlines()) < 50


def test_an_actor_keeps_its_state(start, tmp_path):
    tools = {"pay": lambda: "paid", "began": (tmp_path / "began").touch, "pid": lambda: os.getpid()}
    policy = {"tools": {"pay": {"approve": True}, "began": {}, "pid": {}}}
    with ortet.ray.Sandbox(start, tools=tools, policy=policy, ray_options=on(1)) as box:
        queued = [box.submit("n *= 2; n") for _ in range(4)]
        assert [result.value for result in ray.get(queued)] == [2, 4, 8, 16]
        box.files.write("note", "hello")
        assert asyncio.run(box.arun("open('note').read()")).value == "hello"
        with pytest.raises(FileNotFoundError):
            box.files.read("absent")
        assert box.python("tools.pay()").pending == box.pending != []
        assert box.resume({box.pending[0].id: True}).value == "paid"
        assert box.snapshot().fork().python("n, tools.pid()").value == [16, os.getpid()]

        endless = box.submit("tools.began()\nwhile True: pass", timeout=PATIENCE)
        while not ray.wait([endless], timeout=0.05)[0] and not (tmp_path / "began").exists():
            pass
        box.interrupt()
        assert ray.get(endless).error.kind == "interrupted"

        elsewhere = ray.remote(lambda box: box.snapshot().fork().python("n").value)
        assert ray.get(elsewhere.remote(box)) == 16
        os.kill(box.python("tools.pid()").value, signal.SIGKILL)
        with pytest.raises(ortet.HostError, match="died"):
            box.python("n")
    with pytest.raises(ortet.ClosedError):
        box.python("n")


def test_the_example(capsys):
    example = {"__name__": "example"}
    exec((ROOT / "examples/ray_search.py").read_text(), example)
    example["search"]()
    assert "The same answer on this machine alone: True" in capsys.readouterr().out


def test_the_manual():
    with examples_of("ray.md") as page:
        page.patch.setattr(ortet.ray, "loopback_cluster", lambda nodes: contextlib.nullcontext())
        page.python("Ray")
        assert [result.value for result in page["results"]] == [n * n for n in range(1000)]
        page.python("A sandbox actor", orders=ortet.Tool(lambda: [], name="orders"))
        later = page["later"].fork()
        assert (later.python("table[7]").value, later.files.read("note.txt")) == (0, b"hello")


def test_a_search_survives_a_lost_node(start, cluster, tmp_path):
    """Last, as it leaves one node."""
    (doomed,) = cluster.worker_nodes
    doomed_id = doomed.node_id

    def note(n: int):
        if n > 8 and not Path(tmp_path, "lost").exists():
            if ray.get_runtime_context().get_node_id() == doomed_id:
                Path(tmp_path, "stuck").touch()
            while not Path(tmp_path, "lost").exists():
                time.sleep(0.05)

    def remove_node():
        deadline = time.monotonic() + PATIENCE / 2
        while not (tmp_path / "stuck").exists() and time.monotonic() < deadline:
            time.sleep(0.05)
        cluster.remove_node(doomed, allow_graceful=False)
        (tmp_path / "lost").touch()

    options = {"propose": lambda node: STEPS, "width": 3, "depth": 5}
    remover = threading.Thread(target=remove_node)
    remover.start()
    remote = ortet.ray.beam_search(start, tools=[note], retries=3, **options)
    remover.join()
    local = ortet.beam_search(start, tools=[note], **options)
    assert (tmp_path / "stuck").exists()
    assert [(node.steps, node.score) for node in remote] == [(n.steps, n.score) for n in local]
