"""A run that supervises processes while it waits for streamed input, as ortet-serve's does."""

import time

import ortet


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
