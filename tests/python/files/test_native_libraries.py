"""Native libraries in `packages`: loading them, and keeping them with a sandbox's state."""

from concurrent.futures import ThreadPoolExecutor

import ortet
import pytest
from native_support import SUFFIX, TAGS, libraries, side_module, value, wheel, write
from support import GUESTS, PATIENCE

BEGIN = "from native import counter; counter.next()"
PARSE = "from native import thrower; thrower.parse('9' * 20)"
PARSED = "range, stoi: out of range, 1"
LIMITS = ortet.Limits(timeout=PATIENCE)


@pytest.fixture(scope="module")
def native(tmp_path_factory):
    return wheel(tmp_path_factory.mktemp("wheels"), "native", files=libraries(), tags=TAGS)


@pytest.fixture
def begun(open_box, native):
    box = open_box(packages=[native])
    assert value(box, BEGIN) == 41
    return box


def machine(pins):
    """A runtime that has been given no library."""
    return ortet.Runtime(guests=[GUESTS / "python"], pin_dir=pins)


def test_an_extension_runs_with_the_library_that_it_needs(begun):
    begun.files.write("five", "12345")
    code = "counter.next(), counter.twice(4), counter.jump(), *map(counter.size_of, ['five', 'no'])"
    assert value(begun, code) == [42, 8, 3, 5, -1]


def test_cxx_exceptions_in_their_legacy_form(begun):
    assert value(begun, PARSE) == PARSED
    with begun.fork(fresh=True) as fork:
        code = "thrower.parse('7'), thrower.parse('x')"
        assert value(fork, code) == ["7, 1", "stoi: no conversion, 1"]


def test_a_wheel_sees_the_api_of_3_14_and_our_own_library_does_not(begun):
    code = """from native import slots
class Derived(slots.Base): pass
slots.Base(1, 2), slots.base_of(Derived).__name__, slots.base_of(int)"""
    assert value(begun, code) == [2, "Base", None]
    assert value(begun, "hex(slots.version), hex(counter.version())") == ["0x30e", "0x30d"]


@pytest.mark.parametrize("fresh", [False, True])
def test_forks_are_apart(begun, fresh):
    snapshot = begun.snapshot()

    def step(_):
        with snapshot.fork(fresh=fresh) as fork:
            return value(fork, "counter.next()")

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(step, range(20))) == [42] * 20


def test_forks_load_other_libraries_into_the_same_slots(begun):
    runs = {PARSE: PARSED, "from native import slots; slots.Base(0)": 1, "1": 1}
    for code, wanted in [*runs.items()] * 3:
        with begun.fork() as fork:
            assert [value(fork, code), value(fork, "counter.next()")] == [wanted, 42]


def test_an_absent_function_is_named_and_the_run_is_undone(begun):
    result = begun.python(f"{PARSE}\ncounter.next(); counter.absent()")
    assert result.rolled_back
    assert "counter.so called no_such_function" in result.error.message
    code = "import sys; from native import slots; 'native.thrower' in sys.modules, counter.next()"
    assert value(begun, code) == [False, 42]
    assert value(begun, PARSE) == PARSED


def test_limits_bind_a_library(begun):
    assert begun.python("counter.spin()", timeout=0.1).error.kind == "timeout"
    assert value(begun, "counter.next()") == 42
    with begun.fork(limits=ortet.Limits(fuel=10**8, timeout=PATIENCE)) as fork:
        assert fork.python("counter.spin()").error.kind == "fuel"
        assert value(fork, "counter.next()") == 43


def test_threads_and_child_processes(begun):
    code = """
import os, subprocess, sys
from concurrent.futures import ThreadPoolExecutor

def parse(text):
    from native import thrower
    return counter.next(), thrower.parse(text)

if not (child := os.fork()):
    os._exit(parse("x")[0])
forked = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
threaded = list(ThreadPoolExecutor().map(parse, ["2"]))
script = "from native import counter; print(counter.next())"
forked, threaded, subprocess.check_output([sys.executable, "-c", script], text=True)
"""
    assert value(begun, code) == [42, [[42, "2, 1"]], "41\n"]


def test_a_process_in_the_background_keeps_its_libraries(begun, runtime, native):
    code = """
import multiprocessing

def serve(pipe):
    from native import thrower
    while True:
        pipe.send(thrower.parse(pipe.recv()) + f", {counter.next()}")

def ask():
    ours.send("5")
    return ours.recv()

ours, theirs = multiprocessing.Pipe()
multiprocessing.Process(target=serve, args=[theirs], daemon=True).start()
ask()
"""
    assert value(begun, code) == "5, 1, 42"
    assert len(begun.processes) == 1
    loaded = ortet.Snapshot.from_bytes(begun.snapshot().to_bytes(), runtime=runtime)
    with loaded.fork(packages=[native]) as fork:
        assert [value(fork, "ask()"), value(begun, "ask()")] == ["5, 1, 43"] * 2


@pytest.mark.full
@pytest.mark.parametrize("loop", ["for _ in sys.stdin: step(_)", "list(map(step, sys.stdin))"])
def test_a_background_process_keeps_its_libraries(begun, runtime, loop):
    step = "import sys; from native import counter; step = lambda _: print(counter.next())"
    begun.files.write("work.py", f"{step}\n{loop}")
    ask = "echo >&5; read -ru 6 n; echo $n"
    begun.shell("mkfifo in out; exec 5<>in 6<>out; python3 work.py <in >out 2>log &").check()
    assert begun.shell(ask).stdout == "41\n"
    with ortet.Snapshot.from_bytes(begun.snapshot().to_bytes(), runtime=runtime).fork() as copy:
        assert copy.shell(ask).stdout == "42\n"


@pytest.mark.full
@pytest.mark.parametrize("is_old", [False, True])
def test_a_process_inside_a_library_is_killed_with_a_word(
    open_box, native, runtime, tmp_path, is_old
):
    work = "from native import counter; list(map(input, ['\\n'])); print(); counter.spin()"
    box = open_box(packages=[native], files={"work.py": work}, record=tmp_path / "journal")
    start = """
from subprocess import DEVNULL, PIPE, Popen
child = Popen(["python3", "work.py"], 0, stdin=PIPE, stdout=PIPE, stderr=DEVNULL)
child.stdout.readline()
"""
    go_on = "child.stdin.write(b'\\n'); child.stdout.readline()"
    for code in [start, go_on] if is_old else [start + go_on]:
        result = box.python(code).check()
    assert "killed 1 process that could not be kept in the background: python3" in result.stderr
    assert (box.processes, value(box, "child.wait()")) == ([], -9)
    box.close()
    assert [run.value for run in ortet.replay(tmp_path / "journal", runtime=runtime)][-1] == -9


def test_threads_wait_on_stacks_of_their_own_around_a_load(open_box, native):
    code = """
import importlib, threading, time

def load(name):
    sorted([1], key=lambda _: time.sleep(0.001))  # waits beneath a frame of C
    found.append(importlib.import_module(name).__name__)
    sorted([1], key=lambda _: time.sleep(0.001))

from native import counter
found, names = [], ["native.slots", "native.thrower"]
threads = [threading.Thread(target=load, args=[name]) for name in names]
for step in threading.Thread.start, threading.Thread.join:
    list(map(step, threads))
sorted(found) == names
"""
    assert value(open_box(packages=[native]), code) is True


def test_a_saved_sandbox_finds_its_libraries_by_their_pins(native, tmp_path):
    with ortet.Sandbox(runtime=machine(tmp_path), packages=[native], limits=LIMITS) as box:
        value(box, f"{BEGIN}\n{PARSE}")
        saved = box.snapshot()
    loaded = ortet.Snapshot.from_bytes(saved.to_bytes(), runtime=machine(tmp_path))
    assert loaded.hash() == saved.hash()
    with loaded.fork() as fork:
        assert value(fork, "counter.next(), thrower.parse('9' * 20)") == [42, PARSED]
    # Those of the pack need none.
    assert len(list(tmp_path.glob("library-*"))) == 3


def test_saving_mends_the_pin_of_a_library(native, tmp_path):
    with ortet.Sandbox(runtime=machine(tmp_path), packages=[native], limits=LIMITS) as box:
        value(box, BEGIN)
        saved = box.snapshot()
    saved.to_bytes()
    for pin in tmp_path.glob("library-*"):
        pin.write_bytes(bytes(pin.stat().st_size))
    with ortet.Snapshot.from_bytes(saved.to_bytes(), runtime=machine(tmp_path)).fork() as fork:
        assert value(fork, "counter.next()") == 42


def test_elsewhere_it_needs_the_packages_or_a_portable_file(native, tmp_path):
    with ortet.Sandbox(runtime=machine(tmp_path / "a"), packages=[native], limits=LIMITS) as box:
        value(box, BEGIN)
        plain, portable = box.snapshot().to_bytes(), box.snapshot().to_bytes(portable=True)
    there = machine(tmp_path / "b")
    for data in plain, portable:
        loaded = ortet.Snapshot.from_bytes(data, runtime=there)
        with loaded.fork() as fork, pytest.raises(ortet.Error, match="same packages.*consent"):
            fork.python("counter.next()")
    with loaded.fork(packages=[native]) as fork:
        assert value(fork, "counter.next()") == 42

    loaded = ortet.Snapshot.from_bytes(
        portable, runtime=machine(tmp_path / "c"), embedded_guests=True
    )
    again = loaded.to_bytes()
    assert not list(tmp_path.glob("c/library-*")), "consent is for one file"
    loaded = ortet.Snapshot.from_bytes(again, runtime=machine(tmp_path / "d"), embedded_guests=True)
    with loaded.fork() as fork:
        assert value(fork, "counter.next()") == 42


def test_a_paused_run_keeps_the_library_that_it_opened(native, tmp_path):
    grants = {"tools": {"ask": lambda: 1}, "policy": {"tools": {"ask": {"approve": True}}}}
    with ortet.Sandbox(
        runtime=machine(tmp_path), packages=[native], limits=LIMITS, **grants
    ) as box:
        (call,) = box.python(f"{BEGIN} + tools.ask()").pending
        data = box.snapshot().to_bytes()
    loaded = ortet.Snapshot.from_bytes(data, runtime=machine(tmp_path))
    with loaded.fork(packages=[native], **grants) as fork:
        assert fork.resume({call.id: True}).check().value == 42
    assert len(list(tmp_path.glob("library-*"))) == 2


def test_replay(native, tmp_path):
    journal, portable = tmp_path / "journal", tmp_path / "portable"
    with ortet.Sandbox(
        runtime=machine(tmp_path / "a"), packages=[native], limits=LIMITS, record=journal
    ) as box:
        results = [box.python(BEGIN), box.python("while True: counter.next()", timeout=0.05)]
        results += [box.python(PARSE), box.python("counter.next()")]
    wanted = [result.value for result in results]
    assert [each.value for each in ortet.replay(journal, runtime=machine(tmp_path / "a"))] == wanted
    with pytest.raises(ortet.Error, match="native library"):
        ortet.replay(journal, runtime=machine(tmp_path / "b"))
    ortet.make_portable(journal, portable, runtime=machine(tmp_path / "a"))
    replayed = ortet.replay(portable, runtime=machine(tmp_path / "b"), embedded_guests=True)
    assert [each.value for each in replayed] == wanted


def test_only_libraries_that_the_sandbox_was_given_are_run(begun, open_box):
    helper = libraries()["native.libs/libhelper.so"]
    slots = libraries()["native/slots.abi3.so"]
    stranger = open_box(files={"slots.so": slots})
    error = stranger.python("import slots").error
    assert error.type == "ImportError" and "only the native code that its host" in error.message

    begun.files.write("slots.so", slots)
    assert value(begun, "import slots; slots.Base()") == 0
    begun.files.write("changed.so", helper + b"\0\2\1x")
    assert "only the native code" in begun.python("counter.call('changed.so', 'f')").error.message
    assert "undefined symbol: f" in begun.python("counter.call('slots.so', 'f')").error.message


def test_an_installer_can_keep_a_library_without_loading_it(begun):
    begun.files.write("slots.so", libraries()["native/slots.abi3.so"])
    with begun.fork(packages=[]) as fork:
        assert fork.python("import slots").error.type == "ImportError"
    value(begun, "import _ortet; _ortet.keep_library('slots.so')")
    with begun.fork(packages=[]) as fork:
        assert value(fork, "import slots; slots.Base()") == 0


INIT = '(func (export "PyInit__c") (result i32) (i32.const 0))'
TABLE = '(import "env" "__indirect_function_table" (table 0 funcref))'
UNFIT = [
    (side_module(f'(import "env" "PyNew_Thing" (func)) {INIT}'), "it needs PyNew_Thing, which"),
    (side_module(f'(import "GOT.mem" "datum" (global (mut i32))) {INIT}'), "it needs datum"),
    (side_module(f'(import "env" "invoke_vi" (func)) {INIT}'), "it needs invoke_vi"),
    (side_module(INIT, '(needed "libgone.so")'), "it needs libgone.so"),
    (side_module('(import "env" "memory" (memory 1 1 shared))'), "built for threads"),
    (side_module(f"{TABLE} (func (table.set (i32.const 0) (ref.null func)))"), "changes a table"),
    (side_module("(func (result i32) (i64.const 0))"), "not valid WebAssembly.*type mismatch"),
    (side_module("(func try_table try delegate 1 end)"), "mixes the two encodings"),
    (side_module("(memory 1)"), "no side module"),
    (side_module(INIT)[:-2], "malformed or cut short"),
    (b"\x7fELF", "built for another machine.*pyemscripten_2026_0_wasm32"),
]


@pytest.mark.parametrize(("module", "reason"), UNFIT, ids=[reason for _, reason in UNFIT])
def test_a_library_that_cannot_work_refuses_its_wheel_or_is_left_out(
    open_box, tmp_path, module, reason
):
    files = {f"greet/_c{SUFFIX}": module}
    path = wheel(tmp_path, files=files, tags=TAGS)
    with pytest.raises(ortet.Error, match=f"{path.name}.*greet/_c.*{reason}"):
        open_box(packages=[path])
    box = open_box(packages=[write(tmp_path / "site", {**files, **libraries()})])
    with pytest.raises(
        ortet.GuestError, match=f"ModuleNotFoundError.*greet/_c.* left out.*{reason}"
    ):
        box.python("import greet._c").check()
    assert value(box, BEGIN) == 41


@pytest.mark.parametrize(
    ("tags", "fits"),
    [
        ("cp39-abi3-pyemscripten_2026_0_wasm32", True),
        ("cp314-cp314-pyodide_2026_0_wasm32", True),
        ("cp315-abi3-pyemscripten_2026_0_wasm32", False),
        ("cp313-cp313-pyemscripten_2025_0_wasm32", False),
        ("cp314-cp314-wasi_0_0_0_wasm32", False),
    ],
)
def test_the_tags_of_a_wheel(open_box, tmp_path, tags, fits):
    path = wheel(tmp_path, "native", files=libraries(), tags=tags)
    if fits:
        assert value(open_box(packages=[path]), BEGIN) == 41
    else:
        with pytest.raises(ortet.Error, match=f"{path.name}.*another platform.*{TAGS}"):
            open_box(packages=[path])
