"""Preemption, signals and timers."""

import asyncio
import json
import re
import threading
import time

import ortet
import pytest
from support import DATA, PATIENCE

# Model-written, each with what native CPython 3.13 printed for it on Linux.
PROGRAMS = re.findall(
    r"^#### (.*?)\n(.*?)^#### prints\n(.*?)(?=^#### |\Z)",
    (DATA / "signal-programs.txt").read_text("utf-8"),
    re.DOTALL | re.MULTILINE,
)

RACE = """
import signal, threading, time
order, go = [], True
def work(name):
    count = 0
    while go:
        count += 1
        if order[-1:] != [name]: order.append(name)
    order.append(count)
signal.signal(signal.SIGALRM, lambda *_: order.append(len(order)))
signal.setitimer(signal.ITIMER_REAL, 0.003, 0.003)
threads = [threading.Thread(target=work, args=("a",)), threading.Thread(target=eval, args=(
    "work('b')", globals()))]
for thread in threads: thread.start()
time.sleep(0.03)
while len(order) < 20: pass
"""
FINISH = "go = False\nfor thread in threads: thread.join()\nsignal.alarm(0)\norder"


@pytest.mark.parametrize(("name", "code", "expected"), PROGRAMS, ids=[p[0] for p in PROGRAMS])
def test_programs_print_what_linux_does(open_box, name, code, expected):
    result = open_box().python(code).check()
    assert (result.stdout.rstrip(), result.stderr) == (expected.rstrip(), "")


def test_a_race_of_threads_and_timers_replays_and_rolls_back(open_box, runtime, tmp_path):
    box = open_box(record=tmp_path / "journal")
    order = box.python(RACE + FINISH).check().value
    assert {"a", "b"} < set(order)
    assert box.python("order.clear(); import os; os.abort()").rolled_back
    assert box.python("order").value == order
    assert ortet.replay(tmp_path / "journal", runtime=runtime)[0].value == order


def test_a_pause_amid_busy_threads_forks_and_saves(open_box, runtime):
    grants = {"tools": {"ask": lambda: 1}, "policy": {"tools": {"ask": {"approve": True}}}}
    box = open_box(**grants)
    held = "t = threading.Thread(target=list, args=(iter(gate.wait, True),)); t.start()\n"
    code = f"gate = threading.Event()\n{held}tools.ask(); gate.set(); t.join(); order"
    (call,) = box.python(f"{RACE}{FINISH}\n{code}").pending
    saved = ortet.Snapshot.from_bytes(box.snapshot().to_bytes(), runtime=runtime)
    with saved.fork(**grants) as copy:
        assert copy.resume({call.id: True}).check().value == box.resume({call.id: True}).value


def test_the_schedulers_alarm_stands_still_in_a_pause(open_box):
    box = open_box(tools={"ask": lambda: 1}, policy={"tools": {"ask": {"approve": True}}})
    code = """
import _ortet, time
from _ortetlib.concurrency import scheduler
rung = []
scheduler._forget_bell = lambda: rung.append(time.monotonic())
began = time.monotonic()
_ortet.set_bell(0.2)
tools.ask()
while not rung: pass
rung[0] - began"""
    (call,) = box.python(code).pending
    time.sleep(0.3)
    assert box.resume({call.id: True}).check().value > 0.15


def test_a_preempted_daemon_lasts_between_runs_and_forks(open_box):
    box = open_box()
    code = """
import threading
count = 0
def spin():
    global count
    while True: count += 1
threading.Thread(target=spin, daemon=True).start()"""
    box.python(code).check()
    later = "seen = count\nwhile count == seen: pass\nthreading.active_count()"
    assert [result.value for result in box.snapshot().map([later, later])] == [2, 2]
    stopped = box.python("while True: pass", timeout=0.1)
    assert (stopped.error.kind, stopped.rolled_back) == ("timeout", False)
    assert box.python(later).value == 2


@pytest.mark.parametrize(
    "work",
    ["sum(1 for _ in iter(int, 1))", "os.read(os.pipe()[0], 1)", "sorted([0], key=stubborn)"],
)
def test_a_daemon_under_c_code_ends_with_its_run(open_box, work):
    box = open_box()
    code = f"""
import os, threading, time
def stubborn(_):
    while True:
        try: time.sleep(99)
        except BaseException: pass
thread = threading.Thread(target=lambda: {work}, daemon=True)
thread.start(); thread.join(0.01); thread.is_alive()"""
    assert box.python(code).check().value is True
    after = "t = threading.Thread(target=sorted, args=([0],), kwargs={'key': time.sleep})\n"
    assert box.python(f"{after}t.start(); t.join(); thread.is_alive()").check().value is False


@pytest.mark.parametrize("memory", [32, 512])
def test_many_threads_wait_under_c_code_within_the_memory_limit(open_box, memory):
    code = """
import threading
meet, places = threading.Barrier(300), []
def work(): places.extend(map(meet.wait, [None]))
threads = [threading.Thread(target=work) for _ in range(300)]
for thread in threads: thread.start()
for thread in threads: thread.join()
len(set(places))"""
    box = open_box(limits=ortet.Limits(timeout=PATIENCE, memory=memory << 20))
    assert box.python(code).check().value == 300


def test_more_threads_than_stacks_wait_for_one_lock(open_box):
    code = """
import threading, time
lock, done = threading.Lock(), []
def work():
    with lock: time.sleep(0); done.append(1)
threads = [threading.Thread(target=work) for _ in range(200)]
with lock:
    for thread in threads: thread.start()
for thread in threads: thread.join()
len(done)"""
    assert open_box().python(code).check().value == 200


def test_a_stop_ends_more_threads_than_there_are_stacks(open_box):
    box = open_box()
    box.python("import threading, time\nnap = lambda: list(map(time.sleep, [999]))").check()
    code = "for _ in range(100): threading.Thread(target=nap).start()"
    assert box.python(code, timeout=0.3).error.kind == "timeout"
    assert box.python("threading.active_count()").value == 1


def test_timers_end_with_their_run_and_handlers_last(open_box):
    box = open_box()
    code = "import signal, time\nseen = []\nsignal.signal(14, lambda *_: seen.append(1))\n"
    box.python(code + "signal.alarm(1); signal.setitimer(signal.ITIMER_PROF, 1)").check()
    later = "left = signal.alarm(0), signal.getitimer(2); signal.raise_signal(14); left, seen"
    assert box.python(later).value == [[0, [0, 0]], [1]]


def test_a_timer_cuts_short_a_call_of_a_tool(open_box):
    done = threading.Event()

    async def slow():
        await asyncio.to_thread(done.wait, PATIENCE)

    code = """
import signal
signal.signal(signal.SIGALRM, lambda *_: 1 / 0)
signal.setitimer(signal.ITIMER_REAL, 0.02)
tools.slow()"""
    try:
        assert open_box(tools=[slow]).python(code).error.type == "ZeroDivisionError"
    finally:
        done.set()


# What node 20 prints, and how it ends, when it is sent SIGTERM once it has said "up".
NODE = {
    "a timer": (
        "process.on('SIGTERM', (...a) => process.exit(a[1], log(a[0]))); idle()",
        "SIGTERM",
        15,
    ),
    "immediates": ("process.on('SIGTERM', bye); (function go() { setImmediate(go) })()", "bye", 0),
    "input": ("process.on('SIGTERM', bye); process.stdin.resume()", "bye", 0),
    "no listener": ("idle()", "", -15),
    "a removed one": ("process.on('SIGTERM', bye).off('SIGTERM', bye); idle()", "", -15),
    "raised again": (
        "process.once('SIGTERM', () => { log('once'); process.kill(process.pid) }); idle()",
        "once",
        -15,
    ),
}


@pytest.mark.parametrize(("code", "printed", "status"), NODE.values(), ids=NODE)
def test_node_runs_its_listeners(open_box, code, printed, status):
    program = f"""
const log = (text) => console.log(`${{text}}`), idle = () => setTimeout(() => {{}}, 1e6);
const bye = () => {{ log('bye'); process.exit() }};
{code}; log('up')"""
    parent = f"""
import subprocess
child = subprocess.Popen(["node", "-e", {json.dumps(program)}], stdin=-1, stdout=-1, text=True)
child.stdout.readline(); child.terminate()
child.stdout.read().strip(), child.wait()"""
    assert open_box().python(parent).check().value == [printed, status]


def test_the_resident_node_hears_itself_and_forgets_its_listeners(open_box):
    box = open_box(tools={"one": lambda: 1})
    code = """
const timer = setTimeout(() => {}, 1e6);
const heard = new Promise((wake) => process.on('SIGUSR2', wake));
process.kill(process.pid, 'SIGUSR2');
[await tools.one(), await heard, clearTimeout(timer)].slice(0, 2)"""
    assert box.js(code).check().value == [1, "SIGUSR2"]
    assert box.js("process.on('SIGKILL', () => {})").error.message.startswith("EINVAL")
    assert box.js("require('os').constants.signals.SIGTERM").value == 15
    assert not box.js("process.kill(process.pid, 'SIGUSR2')").ok
    box.js("process.on('SIGINT', () => {}); setTimeout(() => {}, 1e6)", timeout=0.1)
    assert box.js("1").value == 1


@pytest.mark.parametrize("wait", ["child.communicate()", "child.stdout.readline()", "child.wait()"])
def test_a_childs_signal_is_handled_before_what_it_does_next_is_seen(open_box, wait):
    code = f"""
import signal, subprocess, sys
got = []
signal.signal(signal.SIGUSR1, lambda *_: got.append(1))
script = 'import os, signal; os.kill(os.getppid(), signal.SIGUSR1); print()'
child = subprocess.Popen([sys.executable, '-c', script], stdout=subprocess.PIPE)
{wait}
signal.signal(signal.SIGUSR1, signal.SIG_DFL)
child.wait()
got
"""
    assert open_box().python(code).check().value == [1]
