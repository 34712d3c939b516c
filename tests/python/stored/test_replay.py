"""Recording and replay, from Python."""

import asyncio
import itertools
import random

import ortet
import pytest
from http_mock import Mock
from support import ENDLESS

NOISY = {
    "python": "import random, time; print(time.time(), random.random()); x = tools.roll(); x",
    "js": "console.log(Date.now(), Math.random()); var x = await tools.roll(); x",
}


@pytest.fixture
def journal(tmp_path):
    return tmp_path / "journal"


def told(results):
    return [(each.ok, each.value, each.stdout, each.error and each.error.kind) for each in results]


def test_a_replay_gives_the_same_results_and_state(open_box, journal, language):
    box = open_box(tools={"roll": lambda: random.random()}, record=journal)
    results = [box.run(code, language) for code in (NOISY[language], "x + y", "x")]
    final = box.snapshot().hash()
    box.close()
    assert told(ortet.replay(journal)) == told(results)
    with ortet.Replay(journal) as replay:
        runs = [(run.number, run.language, run.code) for run in replay]
        assert replay.complete and replay.snapshot().hash() == final
    assert runs == [(1, language, NOISY[language]), (2, language, "x + y"), (3, language, "x")]
    with pytest.raises(ortet.ClosedError):
        next(replay)


def test_concurrent_tools_timeouts_forks_and_pauses_replay(open_box, journal):
    async def race(n: int):
        await asyncio.sleep(random.random() / 100)
        return n

    policy = {"tools": {"race": {}, "pay": {"approve": True}}}
    box = open_box(tools={"race": race, "pay": lambda: "paid"}, policy=policy, record=journal)
    racing = """var order = [];
    await Promise.all([1, 2, 3, 4].map((n) => tools.race(n).then((n) => order.push(n)))); order"""
    results = [box.js(racing), box.python("n = 0\nwhile True: n += 1", timeout=0.1)]
    with box.fork() as fork:
        results += [fork.python("n"), fork.python("tools.pay()")]
        results.append(fork.resume({fork.pending[0].id: True}))
    box.close()
    assert told(ortet.replay(journal)) == told(results)
    runs = [(run.sandbox, run.parent, run.resumed, run.applied) for run in ortet.Replay(journal)]
    assert runs == [
        (1, 0, False, False),
        (1, 0, False, True),
        *[(2, 1, False, False)] * 2,
        (2, 1, True, False),
    ]


def test_a_replay_needs_no_host_files(open_box, journal, tmp_path):
    (data := tmp_path / "data").mkdir()
    (data / "a").write_text("from a folder")
    mounts = [ortet.Mount(data, "/d"), ortet.Mount({"b": "from a dict"}, "/s")]
    with open_box(mounts=mounts, record=journal) as box:
        box.python("open('/d/a').read(), open('/s/b').read()").check()
    (data / "a").unlink()
    assert ortet.replay(journal)[0].value == ["from a folder", "from a dict"]


def test_a_replay_needs_no_server_and_nothing_stored_holds_a_secret(open_box, journal):
    with Mock() as mock:
        secrets = {mock.url: {"X-Key": (token := random.randbytes(12).hex())}}
        box = open_box(policy={"http": {"allow": [mock.url]}}, secrets=secrets, record=journal)
        result = box.js("await (await fetch(url)).text()", inputs={"url": mock.url})
        stored = box.snapshot().to_bytes()
        box.close()
    assert mock.requests[0].values("x-key") == [token]
    assert [(call.kind, call.args["method"]) for call in result.calls] == [("http", "GET")]
    (replayed,) = ortet.replay(journal)
    assert (replayed.value, replayed.calls) == ("hello", result.calls)
    assert mock.url.encode() in journal.read_bytes()
    assert token.encode() not in journal.read_bytes() + stored


def test_one_can_replay_to_a_run_and_fork_from_there(open_box, journal):
    with open_box(record=journal) as box:
        for n in 1, 2, 3:
            box.python(f"n = {n}")
    replay = ortet.Replay(journal)
    assert replay.snapshot(0).fork().python("n").error.type == "NameError"
    fork = replay.snapshot(2).fork(tools={"ten": lambda: 10})
    assert fork.python("n * tools.ten()").value == 20
    for run, words in (1, "past run 1"), (4, "has 3 runs"), (3, "past run 3"):
        with pytest.raises(ortet.InvalidError, match=words):
            replay.snapshot(run)


def test_a_map_writes_one_journal(box, journal):
    results = box.snapshot().map([f"{n} * 2" for n in range(6)], record=journal)
    replayed = ortet.replay(journal)
    assert sorted(each.value for each in replayed) == [each.value for each in results]


def test_a_journal_cut_short_replays_its_whole_runs(open_box, journal):
    box = open_box(record=journal)
    box.python("1")
    box.python("2")
    written = journal.read_bytes()
    box.python(ENDLESS["python"], timeout=0.05)
    (cut := journal.with_name("cut")).write_bytes(journal.read_bytes()[: len(written) + 9])
    assert [each.value for each in ortet.replay(cut)] == [1, 2]
    assert not ortet.Replay(cut).complete


def test_a_difference_raises_diverged(open_box, journal):
    with open_box(record=journal) as box:
        box.python("1")
        box.python("len(bytes(64 << 20))").check()
    replay = ortet.Replay(journal, limits=ortet.Limits(memory=8 << 20))
    assert [run.result.value for run in itertools.islice(replay, 1)] == [1]
    with pytest.raises(ortet.Diverged, match="run 2"):
        next(replay)


def test_what_is_no_journal_is_refused(journal):
    with pytest.raises(FileNotFoundError):
        ortet.replay(journal)
    journal.write_bytes(b"something else" * 9)
    with pytest.raises(ortet.SnapshotError):
        ortet.replay(journal)


def test_a_journal_can_be_made_portable(rpn_guest, journal, tmp_path):
    here = ortet.Runtime(guests=[rpn_guest], pin_dir=tmp_path / "pins")
    elsewhere = ortet.Runtime(pin_dir=tmp_path / "other")
    with ortet.Sandbox(runtime=here, record=journal) as box:
        box.run("6 =x", "rpn").check()
        with box.fork() as fork:
            fork.run("x 7 *", "rpn")
        with pytest.raises(ortet.BusyError):
            ortet.make_portable(journal, journal, runtime=here)
    plain = journal.read_bytes()
    with pytest.raises(ortet.SnapshotError, match="make_portable"):
        ortet.replay(journal, runtime=elsewhere)
    with pytest.raises(ortet.SnapshotError, match="rpn"):
        ortet.make_portable(journal, journal, runtime=elsewhere)
    assert journal.read_bytes() == plain

    # The pin is enough, as after an upgrade.
    ortet.make_portable(journal, journal, runtime=ortet.Runtime(pin_dir=tmp_path / "pins"))
    assert (tmp_path / "journal.1").read_bytes() == plain and ortet.inspect(journal)["complete"]
    with pytest.raises(ortet.SnapshotError, match="consent"):
        ortet.replay(journal, runtime=elsewhere)
    assert ortet.replay(journal, runtime=elsewhere, embedded_guests=True)[-1].value == 42
