"""The Python guest's threads, event loop and stops, where they go beyond one native process."""

import pytest

IMPORTS = "import asyncio, queue, re, sqlite3, threading, time\nfrom concurrent.futures import *"


@pytest.fixture(autouse=True)
def imports(box):
    box.python(IMPORTS).check()


def value_of(box, code):
    return box.python(code).check().value


def test_one_loop_lasts_between_runs(box):
    code = """
import contextvars
var, inbox = contextvars.ContextVar('var'), asyncio.Queue()
task = asyncio.create_task(inbox.get())
var.set(await asyncio.sleep(0, 'kept'))"""
    box.python(code).check()
    assert value_of(box, "asyncio.run(asyncio.sleep(0, var.get()))") == "kept"
    assert value_of(box, "await inbox.put(5); await task") == 5


def test_asyncio_run_beside_top_level_await(box):
    code = "a = await asyncio.sleep(0, 1)\nb = asyncio.run(asyncio.sleep(0.001, 2))\n"
    assert value_of(box, code + "a, b, await asyncio.sleep(0, 3)") == [1, 2, 3]


def test_waiting_threads_last_between_runs_and_fork(box):
    code = """
there, back, pool = queue.Queue(), queue.Queue(), ThreadPoolExecutor(2)
def add_up():
    total = 0
    while True:
        total += there.get()
        back.put(total)
threading.Thread(target=add_up).start()
there.put(10); back.get(), pool.submit(abs, -1).result()"""
    assert value_of(box, code) == [10, 1]
    results = box.snapshot().map(
        [f"there.put({n}); pool.submit(back.get).result()" for n in (1, 2)]
    )
    assert [result.value for result in results] == [11, 12]


def test_a_run_waits_for_its_threads_but_not_for_daemons(box):
    code = """
def later(seconds, text): time.sleep(seconds); print(text)
threading.Thread(target=later, args=(3600, 'daemon'), daemon=True).start()
threading.Thread(target=later, args=(0.05, 'thread')).start()
pool = ThreadPoolExecutor(); pool.submit(later, 0, 'job'); print('main')"""
    assert sorted(box.python(code).check().stdout.split()) == ["job", "main", "thread"]


def test_a_failed_run_does_not_wait_for_ever(box):
    code = "def beat():\n  while True: time.sleep(0.01)\nthreading.Thread(target=beat).start()\n1/0"
    assert box.python(code).error.type == "ZeroDivisionError"
    assert value_of(box, "time.sleep(0.02); threading.active_count()") == 2


@pytest.mark.parametrize(
    "code",
    [
        "threading.Event().wait()",
        "queue.Queue().get()",
        "lock = threading.Lock()\nwith lock, lock: pass",
        "t = threading.Thread(target=threading.Event().wait); t.start(); t.join()",
        "q = queue.Queue(); t = threading.Thread(target=list, args=(iter(q.get, 0),))\n"
        "t.start(); t.join()",
        "await asyncio.Event().wait()",
        "asyncio.run(asyncio.Queue().get())",
    ],
)
def test_a_deadlock_is_an_error(box, code):
    error = box.python(code).error
    assert (error.type, error.line) == ("RuntimeError", code.count("\n") + 1)
    assert error.message.startswith("deadlock")
    assert value_of(box, "await asyncio.to_thread(abs, -1)") == 1


def test_threads_that_wait_under_c_code_can_talk(box):
    code = """
one, two = queue.Queue(), queue.Queue()
def echo():
    for n in iter(one.get, None): two.put(n)
def talk():
    for n in iter(two.get, 100): one.put(n + 1)
threading.Thread(target=echo, daemon=True).start()
talker = threading.Thread(target=talk); talker.start()
one.put(1); list(map(threading.Thread.join, [talker])); talker.is_alive()"""
    assert value_of(box, code) is False


def test_a_thousand_threads_overlap(box):
    code = """
meet = threading.Barrier(1000)
with ThreadPoolExecutor(1000) as pool:
    places = list(pool.map(lambda _: meet.wait(), range(1000)))
sorted(places) == list(range(1000))"""
    assert value_of(box, code) is True


SPIN = "def spin():\n  while True: pass\n"
ENDLESS = {
    "logging": "import logging\nwhile True: logging.getLogger('quiet')",
    "regex": "re.match('(a+)+$', 'a' * 99 + 'b')",
    "power": "7 ** 10**9",
    "sqlite": "sqlite3.connect(':memory:').execute('with recursive n(i) as "
    "(select 1 union all select i from n) select count(*) from n')",
    "repr": SPIN + "type('T', (), {'__repr__': lambda self: spin()})()",
    "await": "await asyncio.sleep(3600)",
    "busy task": SPIN + "async def main(): spin()\nasyncio.run(main())",
    "busy thread": SPIN + "t = threading.Thread(target=spin); t.start(); t.join()",
    "busy pool": SPIN + "with ThreadPoolExecutor(2) as p: list(p.map(lambda _: spin(), range(5)))",
    "sleeping thread": "threading.Thread(target=time.sleep, args=(3600,)).start()",
    "to_thread": SPIN + "await asyncio.to_thread(spin)",
    "ping-pong": """
a, b = queue.Queue(), queue.Queue()
def relay(source, sink):
    while True: sink.put(source.get())
threading.Thread(target=relay, args=(a, b)).start(); a.put(1); relay(b, a)""",
}


@pytest.mark.parametrize("code", ENDLESS.values(), ids=ENDLESS)
def test_a_timeout_raises_and_leaves_nothing_running(box, code):
    result = box.python("kept = 1\n" + code, timeout=0.3)
    assert (result.error.kind, result.rolled_back, result.stderr) == ("timeout", False, "")
    after = "time.sleep(0.01); kept, await asyncio.to_thread(abs, -2)"
    assert value_of(box, after) == [1, 2]


def test_a_timeout_shows_where_the_code_was_waiting(box):
    error = box.python("x = 1\nawait asyncio.sleep(3600)", timeout=0.3).error
    assert error.line == 2
    assert "    await asyncio.sleep(3600)\n" in error.traceback
    assert "run_until_complete" not in error.traceback


def test_a_stop_may_land_anywhere_in_the_scheduler(box):
    code = """
async def churn():
    while True:
        t = threading.Thread(target=time.sleep, args=(0,)); t.start(); t.join()
        with ThreadPoolExecutor(2) as pool: list(pool.map(abs, range(3)))
        await asyncio.sleep(0)
"""
    box.python(code).check()
    check = (
        "with ThreadPoolExecutor(2) as p: r = list(p.map(abs, [-1]))\nr, await asyncio.sleep(0, 2)"
    )
    for step in range(60):
        start = ("await churn()", "asyncio.run(churn())")[step % 2]
        assert box.python(start, timeout=0.005 + step / 7919).error.kind == "timeout"
        assert value_of(box, check) == [[1], 2]
