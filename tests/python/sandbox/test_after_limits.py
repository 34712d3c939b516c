"""Wherever a limit ends a run, the next run gives the right answer."""

import os
import random
import threading
from typing import NamedTuple

import ortet
import pytest
from support import PATIENCE

MIB = 1 << 20
# For each workload. ORTET_STOPS=1000 makes a longer search.
STOPS = int(os.environ.get("ORTET_STOPS", "12"))


class Workload(NamedTuple):
    language: str
    before: str
    endless: str
    after: str
    answer: object


FILES = {
    "pkg/__init__.py": "from . import part\nfor _ in range(2000): pass\nwhole = part.half * 2",
    "pkg/part.py": "half = 21",
    "slow.cjs": "exports.a = 1; for (let i = 0; i < 3e3; i++); exports.b = require('./end.cjs')",
    "end.cjs": "module.exports = 41",
    **{
        f"m{n}.mjs": f"import {{ v as w }} from './m{n + 1}.mjs';"
        "await new Promise(setImmediate); for (let i = 0; i < 1e4; i++); export const v = w + 1"
        for n in range(8)
    },
    "m8.mjs": "export const v = 34",
    "node_modules/guard/index.js": """let busy = false;
        exports.alone = (work) => {
          if (busy) throw new Error('busy');
          busy = true;
          try { return work() } finally { busy = false }
        }""",
    "lib.sh": "twice() { local n=$1; echo $((2 * n)); }",
}

PRELUDE = {
    "python": """
import asyncio, contextlib, decimal, io, logging, multiprocessing, queue, sqlite3, sys
import threading, time
from concurrent.futures import ThreadPoolExecutor
def work(n): return sum(range(n))
async def awork(n):
    await asyncio.sleep(0)
    return work(n)
""",
    "js": "const fs = require('fs'), nap = (ms) => new Promise((wake) => setTimeout(wake, ms));",
    "shell": "x=outer; set -- a b; . ./lib.sh; cat /dev/null",
}

WORKLOADS = {
    "python imports": Workload(
        "python",
        "def forget(): [*map(sys.modules.pop, ('pkg', 'pkg.part'))]",
        "while True:\n import pkg\n forget()",
        "import pkg; pkg.whole, pkg.part.half",
        [42, 21],
    ),
    "asyncio.run": Workload(
        "python",
        "",
        "while True: asyncio.run(awork(5))",
        "await awork(4), asyncio.run(awork(4)), len(asyncio.all_tasks())",
        [6, 6, 1],
    ),
    "asyncio locks and groups": Workload(
        "python",
        "lock, room = asyncio.Lock(), asyncio.Semaphore(2)\n"
        "async def guarded(n):\n async with room, lock: return await awork(n)",
        "while True:\n async with asyncio.TaskGroup() as group:\n"
        "  for n in range(4): group.create_task(guarded(n))",
        "await asyncio.gather(*map(guarded, [3, 4, 5])), room._value, len(asyncio.all_tasks())",
        [[3, 6, 10], 2, 1],
    ),
    "an earlier run's task": Workload(
        "python",
        "jobs = asyncio.Queue()\nasync def serve():\n while True:\n"
        "  n, reply = await jobs.get()\n  reply.put_nowait(work(n))\n"
        "async def ask(n):\n jobs.put_nowait((n, reply := asyncio.Queue()))\n"
        " return await reply.get()\nserver = asyncio.create_task(serve())\nawait ask(1)",
        "while True: await ask(3000)",
        "await ask(4)",
        6,
    ),
    "a loop of the user's": Workload(
        "python",
        "loop = asyncio.get_event_loop()",
        "while True: loop.run_until_complete(asyncio.gather(awork(5), asyncio.to_thread(work, 5)))",
        "loop.run_until_complete(asyncio.to_thread(work, 4)), len(asyncio.all_tasks(loop))",
        [6, 0],
    ),
    "threads": Workload(
        "python",
        "def both():\n ts = [threading.Thread(target=work, args=[50]) for _ in 'ab']\n"
        " for t in ts: t.start()\n for t in ts: t.join()",
        "while True: both()",
        "both(); threading.active_count()",
        1,
    ),
    "a pool": Workload(
        "python",
        "pool = ThreadPoolExecutor(2); meet = threading.Barrier(2)",
        "while True:\n list(pool.map(work, [200] * 4))\n"
        " pool.submit(work, 1).add_done_callback(lambda _: work(300))",
        "sorted(pool.map(lambda _: meet.wait(), 'ab'))",
        [0, 1],
    ),
    "a pool of processes": Workload(
        "python",
        "pool = multiprocessing.Pool(2)",
        "while True: pool.map(work, [200] * 4)",
        "pool.map(work, [3, 4])",
        [3, 6],
    ),
    "an earlier run's thread": Workload(
        "python",
        "jobs = queue.Queue()\ndef serve():\n while True:\n"
        "  n, reply = jobs.get()\n  reply.put(work(n))\n"
        "def ask(n):\n jobs.put((n, reply := queue.Queue()))\n return reply.get()\n"
        "threading.Thread(target=serve, daemon=True).start()",
        "while True: ask(2000)",
        "ask(4)",
        6,
    ),
    "locks": Workload(
        "python",
        "locks = [threading.Lock(), threading.RLock(), threading.Condition(), "
        "threading.BoundedSemaphore()]\ndef hold():\n"
        " with locks[0], locks[1], locks[2], locks[3]: return work(4)",
        "while True: hold()",
        "ThreadPoolExecutor().submit(hold).result()",
        6,
    ),
    "a lock with no handler": Workload(
        "python",
        "lock = threading.Lock()",
        "while True: lock.acquire(); work(50); lock.release()",
        "lock.locked()",
        False,
    ),
    "context managers": Workload(
        "python",
        "log = logging.getLogger('quiet'); log.addHandler(logging.StreamHandler(io.StringIO()))",
        "while True:\n with decimal.localcontext(prec=3), contextlib.chdir('pkg'): log.error('x')",
        "ThreadPoolExecutor().submit(log.error, 'y').result()\n"
        "decimal.getcontext().prec, open('end.cjs').read(6)",
        [28, "module"],
    ),
    "python generators": Workload(
        "python",
        "def count(n=0):\n while True:\n  for _ in range(50): pass\n  yield (n := n + 1)\n"
        "numbers = count()",
        "for n in numbers: pass",
        "next(numbers) - next(numbers)",
        -1,
    ),
    "sqlite": Workload(
        "python",
        "db = sqlite3.connect(':memory:'); db.execute('create table t(n)')\n"
        "db.execute('insert into t values (-1)')",
        "while True: db.execute('with recursive r(i) as (select 1 union all select i + 1 from r "
        "limit 3000) insert into t select i from r')",
        "db.execute('select min(n), count(*) % 3000 from t').fetchone()",
        [-1, 1],
    ),
    "python commands": Workload(
        "python",
        "import os, subprocess\ndef free_fd(): os.close(fd := os.dup(0)); return fd\n"
        "def echo(): return subprocess.run('cat', input=b'a', capture_output=True).stdout\n"
        "echo(); first = free_fd()",
        "while True: echo()",
        "echo(), free_fd() - first",
        [b"a", 0],
    ),
    "js commands": Workload(
        "js",
        "const { exec, execSync } = require('child_process'); execSync('echo');"
        "const run = require('util').promisify(exec), first = fs.openSync('lib.sh');"
        "fs.closeSync(first)",
        "for (;;) { execSync('echo'); await run('echo') }",
        "[`${execSync('echo a')}`, (await run('echo b')).stdout, fs.openSync('lib.sh') - first]",
        ["a\n", "b\n", 0],
    ),
    "require": Workload(
        "js",
        "",
        "for (;;) { require('./slow.cjs'); delete require.cache[require.resolve('./slow.cjs')] }",
        "require('./slow.cjs')",
        {"a": 1, "b": 41},
    ),
    "import": Workload(
        "js", "", "import './m0.mjs'; for (;;);", "import { v } from './m0.mjs'; v", 42
    ),
    "import()": Workload(
        "js", "", "await import('./m0.mjs'); for (;;);", "(await import('./m0.mjs')).v", 42
    ),
    "a package": Workload(
        "js",
        "const { alone } = require('guard')",
        "for (;;) alone(() => { for (let i = 0; i < 100; i++); })",
        "alone(() => 42)",
        42,
    ),
    "promises": Workload(
        "js",
        "let last = Promise.resolve(); const inTurn = (work) => (last = last.then(work))",
        "for (;;) await Promise.all([inTurn(async () => 1), inTurn(() => nap(0))])",
        "await inTurn(() => 42)",
        42,
    ),
    "timers": Workload(
        "js",
        "let ticks = 0",
        "setInterval(() => ticks++); for (;;) { clearTimeout(setTimeout(nap, 9)); await nap(0) }",
        "const seen = [ticks];"
        "await Promise.all([2, 1].map((n) => nap(n).then(() => seen.push(n))));"
        "[ticks - seen[0], ...seen.slice(1)]",
        [0, 1, 2],
    ),
    "js files": Workload(
        "js",
        "const first = fs.openSync('end.cjs'); fs.closeSync(first); fs.writeFileSync('f', 'ab')",
        "for (;;) fs.writeFileSync('f', fs.readFileSync('f'))",
        "[fs.openSync('end.cjs') - first, fs.readFileSync('f', 'utf8')]",
        [0, "ab"],
    ),
    "js generators": Workload(
        "js",
        "const numbers = (function* (n) { for (;; yield n++) for (let i = 0; i < 50; i++); })(0)",
        "for (;;) numbers.next()",
        "numbers.next().value - numbers.next().value",
        -1,
    ),
    **{
        f"shell {name}": Workload(
            "shell",
            "",
            f"f() {{ local x=inner; {body}; }}; while :; do f c d; done",
            'echo "$x $* ${#FUNCNAME[@]} ${#BASH_SOURCE[@]} $(twice 21) ${#IFS} ${y-unset}"\n'
            "for fd in 3 4 10 11 12 63; do [ -e /dev/fd/$fd ] && echo open $fd; done\n"
            "sleep 0 & wait $!; read -r line <<< in; echo $line | cat",
            "outer a b 0 1 42 3 unset\nin\n",
        )
        for name, body in {
            "functions": "for i in 1 2; do y=1 twice $i; eval 'y=2 eval :'; . ./lib.sh e; done",
            "redirections": "{ IFS=: read -r x <&3; twice 1 >&4; } 3< lib.sh 4> out < lib.sh",
            "commands": "x=$(twice 1 | cat); y=1 cat <(twice 2) > out; (:) & wait",
        }.items()
    },
}


def cases(names):
    def needs_shell(name):
        return name.startswith("shell") or name.endswith("commands")

    return [pytest.param(name, marks=[pytest.mark.full] * needs_shell(name)) for name in names]


def timed_out(box, job, chance):
    return box.run(job.endless, job.language, timeout=0.001 + 0.015 * chance.random() ** 2)


def interrupted(box, job, chance):
    start = {"python": "print()\n", "js": "console.log();", "shell": "echo\n"}[job.language]
    timer = threading.Timer(0.004 * chance.random(), box.interrupt)
    result = box.run(
        start + job.endless, job.language, on_output=lambda *_: timer.ident or timer.start()
    )
    timer.join()
    return result


def timed_out_at_once(box, job, chance):
    return box.run(job.endless, job.language, timeout=0.00001 + 0.002 * chance.random() ** 3)


def prepared(runtime, job, **limits):
    limits = ortet.Limits(timeout=PATIENCE, **limits)
    with ortet.Sandbox(runtime=runtime, files=FILES, limits=limits) as box:
        box.run(f"{PRELUDE[job.language]}\n{job.before}", job.language).check()
        return box.snapshot()


def assert_works(box, job, ended):
    result = box.run(job.after, job.language)
    found = result.stdout if job.language == "shell" else result.value
    assert (result.error, found, result.stderr) == (None, job.answer, ""), ended.error.traceback


@pytest.mark.parametrize("name", cases(WORKLOADS))
def test_a_stop_at_any_moment(runtime, name):
    job, chance = WORKLOADS[name], random.Random(name)
    start = prepared(runtime, job)
    for _ in range(STOPS):
        with start.fork() as box:
            for stop in chance.choices([timed_out, interrupted], [3, 1], k=chance.randint(1, 2)):
                ended = stop(box, job, chance)
                assert ended.error.kind in ("timeout", "interrupted"), ended.error.traceback
            assert_works(box, job, ended)


@pytest.mark.parametrize("name", cases(["shell commands"]))
def test_a_stop_before_the_guest_has_taken_its_request(runtime, name):
    job, chance = WORKLOADS[name], random.Random(name)
    start = prepared(runtime, job)
    for _ in range(150):
        with start.fork(fresh=True) as box:
            assert_works(box, job, timed_out_at_once(box, job, chance))


@pytest.mark.parametrize(
    "name", cases(["a pool", "asyncio.run", "import", "promises", "shell functions"])
)
def test_fuel_that_ends_at_any_moment(runtime, name):
    job, chance = WORKLOADS[name], random.Random(name)
    start = prepared(runtime, job)
    for _ in range(STOPS // 3):
        with start.fork(limits=ortet.Limits(fuel=chance.randrange(10**7, 3 * 10**7))) as box:
            ended = box.run(job.endless, job.language)
            assert (ended.error.kind, ended.rolled_back) == ("fuel", True)
            assert_works(box.fork(limits=ortet.Limits(fuel=10**12)), job, ended)


CROWDED = """
hoard = None
try:
    while True: hoard = [hoard]
except MemoryError:
    for _ in range({}): hoard = hoard[0]
"""


@pytest.mark.parametrize(
    "name", cases(name for name, job in WORKLOADS.items() if job.language == "python")
)
def test_memory_that_ends_at_any_moment(runtime, name):
    job, chance = WORKLOADS[name], random.Random(name)
    start = prepared(runtime, job, memory=3 * MIB)
    for _ in range(STOPS // 3):
        with start.fork() as box:
            ended = box.python(
                CROWDED.format(int(2 ** chance.uniform(2, 11))) + job.endless, timeout=0.1
            )
            box.python("hoard = None").check()
            assert_works(box.fork(limits=ortet.Limits(memory=64 * MIB)), job, ended)


def test_a_run_that_is_stopped_as_it_reports_a_lack_of_memory_is_rolled_back(open_box):
    box = open_box(limits=ortet.Limits(memory=16 * MIB))
    code = """
import time
class Slow(MemoryError):
    def __str__(self):
        while time.monotonic() < until: pass
        return "slow"
until = time.monotonic() + 0.15
try: bytearray(1 << 30)
except MemoryError: raise Slow from None"""
    result = box.python(code, timeout=0.1)
    assert (result.error.kind, result.rolled_back) == ("timeout", True)


# ---- What is kept, and what is not.

KEPT = {
    "a library in a loop": ("python", "import fractions\nwhile True: n = fractions.Fraction(1, 3)"),
    "a sleep": ("python", "import time\nwhile True: n = 1; time.sleep(3600)"),
    "a generator expression": ("python", "n = 1; sum(x for x in range(10**12))"),
    "a pool's job": (
        "python",
        "from concurrent.futures import ThreadPoolExecutor\nimport time\n"
        "n = 1; ThreadPoolExecutor().submit(time.sleep, 3600).result()",
    ),
    "node's library in a loop": ("js", "for (;;) n = new URL('http://a/b?c=1').port + 1"),
    "a timer in a loop": ("js", "for (;;) { n = 1; await new Promise((f) => setTimeout(f, 1)) }"),
    "a generator": ("js", "function* g() { n = 1; for (;;); } for (const x of g());"),
}

UNDONE = {
    "a library's own loop": (
        "python",
        "import difflib; difflib.SequenceMatcher(None, *['a' * 10**5] * 2, False).ratio()",
    ),
    "an import": ("python", "import endless"),
    "a wait in an import": ("python", "import sleepy"),
    "a named generator": ("python", "def g():\n while True: pass\n yield\nit = g(); next(it)"),
    "a require": ("js", "require('./endless.js')"),
    "a module that waits": ("js", "await import('./sleepy.mjs')"),
    "a promise that has a name": ("js", "var p = new Promise((f) => setTimeout(f, 1e9)); await p"),
}


def stopped_after_setting_n(open_box, language, code):
    files = {
        "endless.py": "while True: pass",
        "sleepy.py": "import time; time.sleep(3600)",
        "endless.js": "for (;;);",
        "sleepy.mjs": "await new Promise((wake) => setTimeout(wake, 1e9))",
    }
    box = open_box(files=files)
    box.run("n = 0", language).check()
    result = box.run(code, language, timeout=0.4)
    assert result.error.kind == "timeout"
    return result, box.run("n != 0", language).value


@pytest.mark.parametrize("name", KEPT)
def test_the_users_own_work_is_kept(open_box, name):
    result, is_set = stopped_after_setting_n(open_box, *KEPT[name])
    assert (result.rolled_back, is_set) == (False, True)


@pytest.mark.parametrize("name", UNDONE)
def test_what_cannot_be_vouched_for_is_undone(open_box, name):
    language, code = UNDONE[name]
    result, is_set = stopped_after_setting_n(open_box, language, f"n = 1;\n{code}")
    assert (result.rolled_back, is_set) == (True, False)
    assert "back in its state before this run" in str(result.error)


def test_a_replay_undoes_the_same_run(runtime, tmp_path):
    journal = tmp_path / "journal"
    with ortet.Sandbox(runtime=runtime, record=journal) as box:
        box.js("var n = 0").check()
        box.js(
            "n = 1; var p = new Promise(() => {}); console.log(); for (;;);",
            on_output=lambda *_: box.interrupt(),
        )
        assert box.js("n").value == 0
    results = list(ortet.replay(journal, runtime=runtime))
    assert [(each.rolled_back, each.value) for each in results[1:]] == [(True, None), (False, 0)]


@pytest.mark.parametrize("load", ["require('./a.cjs').v", "(await import('./a.mjs')).v"])
@pytest.mark.parametrize("failure", ["process.exit(3)", "throw new Error('no')"])
def test_a_module_that_did_not_load_is_tried_again(open_box, load, failure):
    head = f"if (!globalThis.isReady) {failure};"
    box = open_box(files={"a.cjs": f"{head} exports.v = 42", "a.mjs": f"{head} export let v = 42"})
    assert not box.js(load).ok
    assert box.js(f"globalThis.isReady = true; {load}").value == 42


# ---- A full heap.

FILL = """
x = [None] * 60000
for i in range(60000):
    try: x[i] = {}
    except MemoryError: continue
len(x)"""


@pytest.mark.parametrize("item", ["'a' * (i * 37 % 5000)", "[[j] for j in range(i % 19)]"])
@pytest.mark.parametrize("free", ["del x", "print(len(x)); x.clear()"])
def test_code_that_catches_a_full_heap_can_free_it(open_box, item, free):
    box = open_box(limits=ortet.Limits(memory=random.Random(item + free).randrange(4, 9) * MIB))
    assert box.python(FILL.format(item)).check().value == 60000
    for name in "abcd":  # these use up what is held back, and the last are refused
        again = box.python(
            f"{name} = None\ntry:\n while True: {name} = [{name}]\nexcept MemoryError: pass"
        )
        assert again.ok or (again.error.kind, again.rolled_back) == ("memory", True)
    assert not again.ok
    box.python(free).check()
    assert box.python("len(['a' * (i % 300) for i in range(2000)])").value == 2000


@pytest.mark.parametrize(
    ("language", "start", "grow", "free"),
    [
        ("python", "x = None", "for _ in range({}): x = [x, bytes(40)]", "del x"),
        ("js", "var x = null", "for (let i = 0; i < {}; i++) x = {{ x }}; 0", "x = null"),
        ("shell", "x=(); n=0", "for ((i = 0; i < {}; i++)); do x[n++]=$BASH$BASH; done", "unset x"),
    ],
    ids=["python", "js", "shell"],
)
def test_a_heap_that_is_filled_to_the_brim_can_be_freed(open_box, language, start, grow, free):
    box = open_box(limits=ortet.Limits(memory=2 * MIB, timeout=PATIENCE))
    box.run(start, language).check()
    step = 1 << 14
    while step:
        result = box.run(grow.format(step), language)
        assert result.ok or (result.error.kind, result.rolled_back) == ("memory", True)
        step //= 1 if result.ok else 2
    box.run(free, language).check()
    box.run(start, language).check()
    box.run(grow.format(1000), language).check()


def test_javascript_collects_its_garbage_before_it_runs_out(open_box):
    box = open_box(limits=ortet.Limits(memory=8 * MIB, timeout=PATIENCE))
    box.js("var kept = new Uint8Array(7 << 20)").check()
    assert box.js("for (let i = 0; i < 2e5; i++) { const a = {}; a.self = a } 1").value == 1
