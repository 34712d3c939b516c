"""A run that supervises processes while it waits for streamed input, as ortet-serve's does."""

import time

import ortet
import pytest
from support import PATIENCE


def supervise(box, code, between_steps=0):
    run, _ = box._request(code, "python")
    run.converse(bytearray())
    with run:
        while not isinstance(event := run.step(0.02), ortet._core.Result):
            time.sleep(between_steps)
    return ortet.Result(event)


def test_a_slow_host_is_not_asked_for_input_at_every_step(open_box):
    code = """
import os, time
if not (reader := os.fork()):
    os.read(0, 1)
time.sleep(0.05)
os.kill(reader, 9)
"woke"
"""
    assert supervise(open_box(), code, between_steps=0.02).value == "woke"


def test_no_child_can_kill_it(open_box):
    code = """
import os
if not (child := os.fork()):
    os.kill(os.getppid(), 9)
    os._exit(0)
os.waitpid(child, 0)[1]
"""
    assert supervise(open_box(), code).value == 0
    assert open_box().python(code).rolled_back


def test_no_child_can_lower_its_limits(open_box):
    code = """
import os, resource
if not (child := os.fork()):
    try:
        resource.prlimit(os.getppid(), resource.RLIMIT_CPU, (1, 1))
    except PermissionError:
        os._exit(1)
    os._exit(0)
os.waitpid(child, 0)[1] >> 8, resource.getrlimit(resource.RLIMIT_CPU)
"""
    assert supervise(open_box(), code).value == [1, [-1, -1]]


# Each is the body of a child that leads a group, with the words that stderr is to have.
OFFENCES = {
    "fork bomb": """
while True:
    with contextlib.suppress(OSError):
        os.fork()
""",
    "memory limit": """
blocks = [bytearray(1 << 20) for _ in range(40)]
if not (copier := os.fork()):
    for block in blocks:
        block[::4096] = b"x" * 256
    time.sleep(600)
os.kill(os.getpid(), os.waitpid(copier, 0)[1])
""",
    "limits on calls": """
while True:
    with contextlib.suppress(Exception):
        tools.nothing("refused")
""",
}


@pytest.mark.parametrize("offence", OFFENCES)
def test_a_limit_kills_the_offender_and_keeps_the_rest(open_box, runtime, tmp_path, offence):
    code = f"""
import contextlib, os, time
open("work", "w").write("kept")
if not (bystander := os.fork()):
    time.sleep(600)
if not (child := os.fork()):
    os.setpgid(0, 0)
    exec({OFFENCES[offence]!r})
status = os.waitpid(child, 0)[1]
os.kill(bystander, 15)
with contextlib.suppress(Exception):
    tools.nothing("the supervisor's own call")
[status, os.waitpid(bystander, 0)[1]]
"""
    limits = ortet.Limits(timeout=PATIENCE, memory=64 << 20, processes=16, tool_calls=1)
    box = open_box(limits=limits, tools={"nothing": lambda: None}, record=tmp_path / "journal")
    result = supervise(box, code)
    assert (result.value, result.rolled_back) == ([9, 15], False)
    assert offence in result.stderr
    assert box.files.read("work") == b"kept"
    box.close()
    [repeat] = ortet.replay(tmp_path / "journal", runtime=runtime, limits=limits)
    assert (repeat.value, repeat.stderr) == (result.value, result.stderr)


def test_refusals_at_different_times_make_no_bomb(open_box):
    code = """
import contextlib, os, signal, time

def fill():
    with contextlib.suppress(BlockingIOError):
        while os.fork():
            pass
        time.sleep(600)

def wave():
    os.setpgid(0, 0)
    go, told = os.pipe()
    if not (second := os.fork()):
        os.read(go, 1)
        fill()
        os._exit(0)
    fill()
    os.write(told, b"x")
    os.waitpid(second, 0)
    os.killpg(0, signal.SIGTERM)

statuses = []
for _ in range(10):
    statuses.append(os.waitpid(os.fork() or wave(), 0)[1])
    time.sleep(0.01)
statuses
"""
    box = open_box(limits=ortet.Limits(timeout=PATIENCE, processes=16))
    assert supervise(box, code).value == [15] * 10
