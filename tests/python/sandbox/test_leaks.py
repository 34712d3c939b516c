"""A run that keeps nothing leaves nothing, however it ends."""

import os
import struct

import pytest
from support import PATIENCE

pytestmark = pytest.mark.full  # They are slow, and some start the shell's commands.

# In each stretch. ORTET_LEAK_RUNS=5000 finds smaller leaks.
RUNS = int(os.environ.get("ORTET_LEAK_RUNS", "200"))
SLACK = 16 << 10
STRETCHES = 12

FILES = {
    "good.py": "v = 1",
    "bad.py": "raise ValueError",
    "good.mjs": "import './other.mjs'; export * as all from './other.mjs'; export const v = 1",
    "other.mjs": "export const w = 2",
    "bad.mjs": "import './other.mjs'; throw new Error('no')",
    "cycle.mjs": "import './back.mjs'; import 'absent'",
    "back.mjs": "import './cycle.mjs'",
    "good.cjs": "exports.v = 1",
    "lib.sh": "for a in 1; do return 2; done",
}

# N stands for the run's number.
CODE = {
    "python": [
        "def f(): return N\nclass C: pass\nf(), C()",
        "raise ValueError(N)",
        "N +",
        "import sys; sys.exit(N)",
        "import os; os._exit(3)",
        "import bad",
        "import absent",
        "import good, importlib; importlib.reload(good)",
        "import warnings; warnings.warn('N')",
        "tools.same([N]); tools.fail()",
        "import asyncio; await asyncio.gather(tools.same(N), tools.same.aio(N))",
        "import asyncio; asyncio.run(asyncio.to_thread(abs, N))",
        "import threading; threading.Thread(target=abs, args=[N]).start()",
        "import subprocess; subprocess.run('exit 3', shell=True, capture_output=True)",
        "import sqlite3; sqlite3.connect(':memory:').execute('select N').connection.close()",
        "import random; open('f', 'w').write(str(random.Random().random()))",
        "import inspect, traceback\ndef f(): traceback.format_stack()\nf(); inspect.getsource(f)",
    ],
    "js": [
        "import fs from 'node:fs'; N",
        "import { argv } from 'node:process'; N",
        "import { v, all } from './good.mjs'; v + all.w",
        "import { absent } from './good.mjs'",
        "import 'absent_N'",
        "import './bad.mjs'",
        "import './cycle.mjs'",
        "require('fs').writeFileSync('new.mjs', 'export let v = N'); await import('./new.mjs')",
        "require('fs').writeFileSync('new.cjs', 'exports.v = N'); require('./new.cjs')",
        "const a = N; class C {}; function f() {}; new C()",
        "throw new Error('N')",
        "N +",
        "setInterval(() => {}, 1e6); Promise.reject(N); process.exit(3)",
        "await new Promise(() => {})",
        "await tools.same([N]); await tools.fail()",
        "require('child_process').execSync('exit 3')",
        "await fetch('http://denied.invalid/N')",
    ],
    "shell": [
        'f() { for a in 1 2; do eval "exit 3"; done; }; f > out.txt',
        "set -e; f() { local v=N; case $v in *) false ;; esac; }; f 2> out.txt",
        "for a in {1..9}; do echo $a{1..9} ${absent?N}; done",
        "echo {1..9} $((N / 0))",
        "if true; then for a in N 2 3; do echo $a; fi",
        "f() { for a in {1..9}; do . ./lib.sh; return 1; done; }; f",
        "trap 'echo N; exit 1' EXIT; [[ N =~ ([0-9]+) ]]",
        "x=$(echo N | cat); absent_N; (exit 3) &",
    ],
}

STOPPED = {
    "python": [
        "print()\nwhile True: pass",
        "import asyncio; print(); await asyncio.gather(asyncio.sleep(1e6), asyncio.sleep(1e6))",
        "import threading, time; threading.Thread(target=time.sleep, args=[1e6]).start(); print()",
    ],
    "js": [
        "import 'fs'; console.log(); for (;;);",
        "console.log(); await new Promise((wake) => setTimeout(wake, 1e9))",
    ],
    "shell": ["f() { for a in {1..99}; do echo; while :; do :; done; done; }; eval f 2> out.txt"],
}

# Cycles are garbage, not leaks. JavaScript collects when its heap has grown.
COLLECT = {
    "python": "import gc; gc.collect()",
    "js": "{ const a = [new ArrayBuffer(2 ** 22)]; a.push(a) } [].length",
    "shell": ":",
}


def state_size(box):
    """The size of the saved state before compression, as docs/formats.md lays it out."""
    data, at, total = box.snapshot().to_bytes(), 24, 0
    while at < len(data) - 8:
        length, stored = struct.unpack_from("<8xQQ", data, at)
        at, total = at + 24 + stored, total + length
    return total


def levels_off(open_box, language, code, **options):
    """Whether a stretch of runs adds next to nothing. Caches and free lists fill first."""

    def fail():
        raise KeyError("no")

    box = open_box(files=FILES, tools={"same": lambda value: value, "fail": fail})
    if options:
        options["on_output"] = lambda *_: box.interrupt()
    last = 0
    for stretch in range(1, STRETCHES):
        for number in range(stretch * RUNS, (stretch + 1) * RUNS):
            result = box.run(code.replace("N", str(number)), language, **options)
            assert not result.rolled_back or options, "a rollback would hide a leak"
            if number % 50 == 0:
                box.run(COLLECT[language], language).check()
        size = state_size(box)
        if stretch > 2 and size - last < SLACK:
            return True
        last = size
    return False


def each(table):
    return [(language, code) for language, codes in table.items() for code in codes]


@pytest.mark.parametrize(("language", "code"), each(CODE))
def test_a_run_leaves_nothing(open_box, language, code):
    assert levels_off(open_box, language, code)


@pytest.mark.parametrize(("language", "code"), each(STOPPED))
def test_a_stopped_run_leaves_nothing(open_box, language, code):
    assert levels_off(open_box, language, code, timeout=PATIENCE)


def test_the_measure_sees_a_leak(open_box):
    assert not levels_off(open_box, "js", "(globalThis.all ??= []).push('x'.repeat(200) + N)")
