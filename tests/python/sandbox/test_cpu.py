"""The limit on CPU time, and `map` with each case's own input."""

import os
import pickle
import time

import ortet
import pytest

ENDLESS = {"python": "while True: pass", "js": "for (;;);"}


@pytest.mark.parametrize("language", ENDLESS)
def test_passing_the_limit_is_a_timeout_that_keeps_the_state(language):
    with ortet.Sandbox(limits=ortet.Limits(cpu=0.1)) as box:
        box.run("x = 7", language)
        result = box.run(ENDLESS[language], language)
        assert (result.error.kind, result.exit_code) == ("timeout", 124)
        assert result.error.message == "the run passed its limit of 0.1 s of CPU time"
        assert 0.1 <= result.stats.cpu <= result.stats.duration
        assert box.run("x", language).value == 7


def test_the_limit_covers_all_processes():
    with ortet.Sandbox(limits=ortet.Limits(cpu=0.2)) as box:
        result = box.python(
            "import subprocess; subprocess.run(['python3', '-c', 'while True: pass'])"
        )
    assert "0.2 s of CPU time" in result.error.message


def test_sleeping_and_tools_take_no_cpu_time():
    def wait() -> None:
        time.sleep(0.3)

    with ortet.Sandbox(limits=ortet.Limits(cpu=0.25), tools=[wait]) as box:
        result = box.python("import time; time.sleep(0.3); tools.wait()")
    assert result.ok and 0 < result.stats.cpu < 0.25 and result.stats.duration >= 0.6


def test_waiting_for_a_processor_does_not_count():
    """Sixteen threads on one core, so that each run lasts many times its CPU time."""
    cores = os.sched_getaffinity(0)
    with ortet.Sandbox() as box:
        box.python("def work(): return sum(i * i for i in range(300_000))")
        base = box.snapshot()
    os.sched_setaffinity(0, {min(cores)})
    try:
        before = time.process_time()
        results = base.map(["work()"] * 16, threads=16)
        used = time.process_time() - before
    finally:
        os.sched_setaffinity(0, cores)
    assert used / 4 < sum(result.stats.cpu for result in results) < used * 1.2


def test_a_timeout_that_equals_the_limit_counts_sleep_but_no_wait_for_a_processor():
    cores, work = os.sched_getaffinity(0), "import time\nwhile time.process_time() < 0.05: pass"
    with ortet.Sandbox(limits=ortet.Limits(cpu=0.5, timeout=0.5)) as box:
        base = box.snapshot()
    assert base.fork().python("import time; time.sleep(2)").error.kind == "timeout"
    os.sched_setaffinity(0, {min(cores)})
    try:
        results = base.map([work] * 24, threads=24)
    finally:
        os.sched_setaffinity(0, cores)
    assert all(result.ok for result in results)
    assert max(result.stats.duration for result in results) > 0.5


def test_a_long_limit_is_not_cut_short_by_the_default_timeout():
    with ortet.Sandbox(limits=ortet.Limits(cpu=60)) as box:
        assert (box.limits.cpu, box.limits.timeout) == (60, 600)
        assert "60 seconds of CPU time" in box.describe()
    with ortet.Sandbox(limits=ortet.Limits(cpu=60, timeout=5)) as box:
        assert box.fork(limits=ortet.Limits(cpu=9)).limits.timeout == 5


def test_the_limit_is_saved_and_a_load_may_lower_it():
    with ortet.Sandbox(limits=ortet.Limits(cpu=2), env={"A": "b"}) as box:
        data = box.snapshot().to_bytes()
    for most, expected in ((None, 2), (5, 2), (1, 1)):
        loaded = ortet.Snapshot.from_bytes(data, limits=ortet.Limits(cpu=most))
        assert loaded.fork().limits.cpu == expected


def test_a_saved_pause_keeps_the_time_that_was_used():
    def ask() -> None: ...

    grants = {"tools": [ask], "policy": {"tools": {"ask": {"approve": True}}}}
    with ortet.Sandbox(limits=ortet.Limits(cpu=20), **grants) as box:
        paused = box.python("sum(i * i for i in range(500_000)); tools.ask()")
        data = box.snapshot().to_bytes()
    with ortet.Snapshot.from_bytes(data).fork(**grants) as again:
        result = again.resume({paused.pending[0].id: True})
    assert result.ok and result.stats.cpu >= paused.stats.cpu > 0.001


def test_a_replay_gives_the_recorded_time_and_cause(tmp_path):
    journal = tmp_path / "journal"
    with ortet.Sandbox(record=journal) as box, box.fork(limits=ortet.Limits(cpu=0.05)) as fork:
        results = [fork.python("1"), fork.python(ENDLESS["python"])]
    replayed = list(ortet.replay(journal))
    assert [(r.stats.cpu, r.error) for r in replayed] == [(r.stats.cpu, r.error) for r in results]


def test_a_plain_module_refuses_the_limit():
    with pytest.raises(ortet.InvalidError, match="CPU time"):
        ortet.Module(b"\0asm\1\0\0\0").start(limits=ortet.Limits(cpu=1))


def test_pickles_without_the_field_load():
    limits, stats = ortet.Limits(timeout=3), ortet.Stats(1.0, 2, 3, 4)
    del vars(limits)["cpu"], vars(stats)["cpu"]
    vars(limits)["_packed"] = limits._packed[:8]
    assert pickle.loads(pickle.dumps(limits)) == ortet.Limits(timeout=3)
    assert pickle.loads(pickle.dumps(stats)) == ortet.Stats(1.0, 2, 3, 4)


def test_map_takes_each_items_own_keywords():
    with ortet.Sandbox() as box:
        base = box.snapshot()
    results = base.map(
        [
            "input()",
            {"code": "input()", "stdin": "own"},
            {"code": "n + 1", "inputs": {"n": 1}},
            {"code": "[1].length", "language": "js"},
            {"code": "while True: pass", "timeout": 0.05},
        ],
        stdin="shared",
    )
    assert [result.value for result in results] == ["shared", "own", 2, 1, None]
    assert results[-1].error.kind == "timeout"


@pytest.mark.parametrize(
    ("items", "cause"),
    [
        (["1", {"stdin": ""}], 'item 1 of codes has no "code"'),
        ([{"code": "1", "input": ""}], "item 0 of codes has 'input'"),
        ({"code": "1"}, "must be a list of programs, not dict"),
    ],
)
def test_map_refuses_a_wrong_item_before_any_run(items, cause):
    with ortet.Sandbox() as box, pytest.raises(TypeError, match=cause):
        box.snapshot().map(items)
