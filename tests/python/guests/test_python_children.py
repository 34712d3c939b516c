"""Child processes of the Python guest: os.fork, os.exec*, multiprocessing and pytest-xdist."""

import importlib.metadata
import re

import ortet
import pytest
from support import DATA

# Model-written, each with what native CPython printed for it on Linux, as an unbuffered script.
PROGRAMS = {
    name: (code, printed)
    for name, code, printed in re.findall(
        r"^#### (.*?)\n(.*?)^#### prints\n(.*?)(?=^#### |\Z)",
        (DATA / "python-children.txt").read_text(),
        re.DOTALL | re.MULTILINE,
    )
}

POOL = """
import multiprocessing as mp, os, random
from concurrent.futures import ProcessPoolExecutor
calls = 0
def count(_):
    global calls
    calls += 1
    return calls
def ask(n): return tools.double(n)
def draw(_): return os.getpid(), random.random()
"""


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize("way", ["run", "module"])
def test_program_prints_what_cpython_prints(open_box, name, way):
    code, printed = PROGRAMS[name]
    box = open_box(files={"program.py": code})
    if way == "module":
        code = "import subprocess; subprocess.run(['python3', '-m', 'program'], check=True)"
    result = box.python(code).check()
    assert (result.stdout, result.stderr) == (printed, "")


def test_a_child_cannot_return_into_c_code(open_box):
    result = open_box().python("import os\npid, = map(lambda _: os.fork(), [1])\nos.wait()[1]")
    assert result.value == 1 << 8
    assert "RuntimeError: in this sandbox the child of os.fork() cannot return" in result.stderr


def test_a_child_gives_no_value_and_leaves_no_state(open_box):
    box = open_box()
    code = "import os\nside = 'parent' if os.fork() else 'child'\nprint(side) or side"
    result = box.python(code)
    assert (result.value, sorted(result.stdout.split())) == ("parent", ["child", "parent"])
    assert box.python("side").value == "parent"


def test_an_exec_ends_the_run_but_not_the_session(open_box):
    box = open_box()
    result = box.python("import os; kept = 1; os.execlp('python3', 'python3', '-c', 'exit(3)')")
    assert result.exit_code == 3
    assert box.python("kept").value == 1


def test_children_count_against_the_limits(open_box):
    box = open_box(limits=ortet.Limits(processes=4))
    error = box.python("import multiprocessing as mp; mp.Pool(8)").error
    assert (error.kind, error.type) == ("limit", "BlockingIOError")
    assert box.python("import os\nwhile True: os.fork()").error.kind == "limit"
    assert box.python("with mp.Pool(2) as pool: got = pool.map(abs, [-1])\ngot").value == [1]


def test_spawn_serves_code_that_is_no_script(open_box):
    box = open_box()
    box.python(POOL).check()
    code = "with mp.get_context('spawn').Pool(1) as pool: got = pool.map(count, 'ab')\ngot"
    assert box.python(code).check().value == [1, 2]


@pytest.mark.parametrize("kind", ["mp.Pool", "ProcessPoolExecutor"])
def test_a_pool_lasts_between_runs_and_forks_with_the_sandbox(open_box, runtime, kind):
    box = open_box()
    step = "list(pool.map(count, 'ab'))"
    first = box.python(f"{POOL}\npool = {kind}(1)\n{step}").check()
    assert (first.value, first.stderr) == ([1, 2], "")
    loaded = ortet.Snapshot.from_bytes(box.snapshot().to_bytes(), runtime=runtime)
    with box.fork() as branch, loaded.fork() as copy:
        assert [each.python(step).check().value for each in (branch, copy, box)] == [[3, 4]] * 3
    assert box.python("list(pool.map(print, ['shown']))").stdout == "shown\n"


@pytest.mark.parametrize("ending", ["1 / 0", "os._exit(1)"])
def test_a_pool_outlasts_a_run_that_fails(open_box, ending):
    box = open_box()
    assert not box.python(f"{POOL}\npool = mp.Pool(1); pool.map(count, 'a'); {ending}").ok
    assert box.python("pool.map(count, 'a')").check().value == [2]


def test_a_manager_and_a_worker_last_between_runs(open_box):
    box = open_box()
    code = """
def serve():
    for table, key in iter(jobs.get, None): done.put(table[key])
jobs, done = mp.Queue(), mp.Queue()
mp.Process(target=serve).start()"""
    assert box.python(POOL + code).check().stderr == ""
    assert box.python("table = mp.Manager().dict(a=1)").check().stderr == ""
    assert box.python("jobs.put((table, 'a')); done.get()").check().value == 1


def test_a_pool_goes_on_with_its_jobs_in_later_runs(open_box):
    box = open_box()
    code = """
import time
def when_told(n):
    open(f"began-{n}", "w").close()
    while not os.path.exists("go"): time.sleep(0.001)
    return n
later = mp.Pool(2).map_async(when_told, [0, 1])
while len(os.listdir()) < 2: time.sleep(0.001)"""
    assert box.python(POOL + code).check().stderr == ""
    result = box.python("open('go', 'w').close(); later.get()").check()
    assert (result.value, result.stderr) == ([0, 1], "")


def test_children_call_tools_and_pause_for_approval(open_box):
    box = open_box(
        tools={"double": lambda n: 2 * n}, policy={"tools": {"double": {"approve": True}}}
    )
    code = "with mp.Pool(2) as pool: got = pool.map(ask, [1, 2])\ngot"
    assert box.python(POOL + code).pending
    with box.fork() as branch:
        while branch.pending:
            result = branch.resume({call.id: True for call in branch.pending})
        assert result.check().value == [2, 4]
    while box.pending:
        result = box.resume({call.id: False for call in box.pending})
    assert result.error.type == "ToolDenied"


def test_children_replay_and_roll_back(runtime, tmp_path):
    journal = tmp_path / "journal"
    with ortet.Sandbox(runtime=runtime, record=journal) as box:
        code = "with mp.Pool(3) as pool: drawn = pool.map(draw, range(9), 1)\ndrawn"
        drawn = box.python(POOL + code).check().value
        assert box.python("drawn = 0; os.abort()").rolled_back
        assert box.python("drawn").value == drawn
    assert len({number for _, number in drawn}) == 9
    assert [run.value for run in ortet.replay(journal, runtime=runtime)] == [drawn, None, drawn]


def test_a_timeout_ends_the_children(open_box):
    box = open_box()
    box.python(POOL + "def spin(_):\n while True: pass").check()
    assert box.python("with mp.Pool(2) as pool: pool.map(spin, 'ab')", timeout=0.3).error.kind == (
        "timeout"
    )
    result = box.python("mp.active_children()").check()
    assert (result.value, result.stderr) == ([], "")


def test_pytest_xdist(open_box, tmp_path):
    for name in "pytest", "pytest-xdist", "execnet", "pluggy", "iniconfig", "packaging", "pygments":
        for file in importlib.metadata.files(name):
            if ".." not in file.parts and file.suffix != ".pyc":
                (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / file).write_bytes(file.read_binary())
    tests = """
import os, pytest
@pytest.mark.parametrize("n", range(4))
def test_in_a_worker(n):
    if (pid := os.fork()) == 0:
        os._exit(n)
    assert os.waitpid(pid, 0)[1] >> 8 != 3 and os.environ["PYTEST_XDIST_WORKER"]
"""
    box = open_box(packages=[tmp_path], files={"test_it.py": tests})
    result = box.python("import pytest; int(pytest.main(['-n', '2']))").check()
    assert result.value == 1 and "1 failed, 3 passed" in result.stdout, result.stdout


MIB = 1 << 20
LARGE = """
import multiprocessing as mp
rows = [str(n) * 200 for n in range(24_000)]  # about 24 MiB
block = bytearray(b"x" * (12 << 20))
def read(_): return sum(map(len, rows)) + block.count(b"x")
def change(n): block[n] = 0; return len(block) - block.count(b"x")
"""


def test_children_share_what_they_only_read(open_box, runtime, tmp_path):
    box = open_box(limits=ortet.Limits(memory=64 * MIB), record=tmp_path / "journal")
    size = box.python(LARGE + "read(0)").check().value
    assert (
        box.python("pool = mp.Pool(6); pool.map(read, range(12), 1)").check().value == [size] * 12
    )
    # The parent outgrows the children that are stored against it.
    box.python("block[:9] = bytes(9); more = b'y' * (10 << 20)").check()
    stored = box.snapshot().to_bytes()
    loaded = ortet.Snapshot.from_bytes(stored, runtime=runtime)
    step = "pool.map(read, range(12), 1), pool.apply(change, [20])"
    with box.fork() as branch, loaded.fork() as copy:
        values = [list(each.python(step).check().value) for each in (branch, copy, box)]
    assert values == [[[size] * 12, 1]] * 3
    box.close()
    assert (
        list([run.value for run in ortet.replay(tmp_path / "journal", runtime=runtime)][-1])
        == values[0]
    )


@pytest.mark.parametrize("when", ["in a run", "a little in each run"])
def test_what_children_change_counts_as_memory(open_box, runtime, tmp_path, when):
    box = open_box(limits=ortet.Limits(memory=48 * MIB), record=tmp_path / "journal")
    code = """
import multiprocessing as mp, os
block = bytearray(b"x" * (24 << 20))
def change(start):
    block[start : start + (1 << 20) : 4096] = bytes(256)
pool = mp.Pool(4)
"""
    box.python(code).check()
    steps = [f"pool.map(change, [{n} << 20] * 8, 1)" for n in range(24)]
    if when == "in a run":
        steps = ["\n".join(steps)]
    results = []
    for step in steps:
        results.append(box.python(step))
        if not results[-1].ok:
            break
    assert results[-1].error.kind == "memory" and results[-1].rolled_back
    assert box.python("pool.terminate(); block.count(0)").check().value == 0
    box.close()
    *_, failed, last = ortet.replay(tmp_path / "journal", runtime=runtime)
    assert (failed.error.kind, last.value) == ("memory", 0)


def test_a_child_cannot_outgrow_the_limit_by_what_it_inherits(open_box):
    code = """
import os
block = b"x" * (30 << 20)
if not os.fork():
    try: bytes(30 << 20)
    except MemoryError: os._exit(7)
os.wait()[1] >> 8
"""
    assert open_box(limits=ortet.Limits(memory=48 * MIB)).python(code).check().value == 7
