"""The native side of broad.py and forks.py: native.py python|shell|fork. It never imports ortet.

Each line of input is [code, times], and is answered with [wall, CPU, output]. With `fork`, the
first line's code makes the state, and each later one runs in a child of this process.
"""

import contextlib
import gc
import io
import json
import os
import resource
import subprocess
import sys
import time
from typing import Any

state: dict[str, Any] = {"__name__": "__main__"}


def cpu() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def in_python(code: str) -> str:
    with contextlib.redirect_stdout(io.StringIO()) as text:
        exec(code, state)
    return text.getvalue()


def in_bash(code: str) -> str:
    env = {**os.environ, "LC_ALL": "C.UTF-8"}
    return subprocess.check_output(["bash", "-c", code], env=env, text=True)


def in_child(code: str) -> str:
    if not gc.get_freeze_count():
        output = in_python(code)
        gc.freeze()  # as a server that forks does, to keep the collector off the shared pages
        return output
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            os.write(writer, in_python(code).encode())
        finally:
            os._exit(0)
    os.close(writer)
    output = os.read(reader, 65536).decode()
    os.close(reader)
    os.waitpid(child, 0)
    return output


if __name__ == "__main__":
    run = {"python": in_python, "shell": in_bash, "fork": in_child}[sys.argv[1]]
    for code, times in map(json.loads, sys.stdin):
        wall, used = time.perf_counter(), cpu()
        outputs = [run(code) for _ in range(times)]
        print(json.dumps([time.perf_counter() - wall, cpu() - used, outputs[-1]]), flush=True)
