"""A guest whose interpreter has been taken over stays inside its sandbox as native code too."""

import asyncio
import ctypes
import faulthandler
import os
import random
import shutil
import signal
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import ortet
import pytest
from installation import (
    ON_X86_64,
    OUTPUT,
    Installation,
    guest_of,
    native_code,
    on_both_engines,
    outcome,
)
from instructions import LOADS, STORES
from programs import FAR
from support import PATIENCE, ROOT

pytestmark = ON_X86_64

SIZE, MOST_PAGES = 3 << 16, 4000
A, B, C = (f"(i32.load offset={n} (global.get $in))" for n in (0, 4, 8))
DONE = "(call $print (i32.const 64) (i32.const 1))"
OUT_OF_BOUNDS = "the interpreter crashed: wasm trap: out of bounds memory access"
VECTORS, WIDE = range(20), range(3000)

MIXING = "".join(
    f"""(local.set $n{n} (i64.add (i64.rotl (local.get $n{(n + 7) % 20}) (i64.const {n + 1}))
          (select (i64.extend_i32_u (local.get $left)) (local.get $n{n})
                  (i64.lt_s (local.get $n{n}) (local.get $n{(n + 3) % 20})))))
        (local.set $v{n} (i32x4.add (local.get $v{(n + 1) % 20})
          (v128.xor (local.get $v{n}) (i64x2.splat (local.get $n{n})))))"""
    for n in VECTORS
)
FIELDS = f"""
  (tag $oops (param i32)) (table 5 funcref) (elem (i32.const 1) $down $wide $spin)
  (type $long (func (param {"f64 " * 90}) (result i64 v128 f32)))
  (func $spin (loop $again (br $again)))
  (func $down (param i32) (result i32) (call $down (local.get 0)))
  (func $around (call_indirect (param i32) (result i32) (i32.const 0) (i32.const 1)) drop)
  (func $catching (block $caught (try_table (catch_all $caught) (call $catching))))
  (func $wide (param i32) (result i32) (local {"i64 " * len(WIDE)})
    {"".join(f"(local.set {n + 1} (i64.load (i32.const {8 * n})))" for n in WIDE)}
    (drop (call $wide (local.get 0)))
    {"".join(f"(i64.store (i32.const {8 * n}) (local.get {n + 1}))" for n in WIDE)} (i32.const 0))
  (func $tree (param i32) (if (local.get 0) (then
    (call $tree (i32.sub (local.get 0) (i32.const 1)))
    (call $tree (i32.sub (local.get 0) (i32.const 1))))))
  (func $may_throw (param i32)
    (if (i32.and (local.get 0) (i32.const 64)) (then (throw $oops (local.get 0)))))
  ;; Keeps every kind of register busy, so that a stop which loses one changes the result.
  (func $churn (param $left i32) (local $x f64)
    {"".join(f"(local $v{n} v128) (local $n{n} i64)" for n in VECTORS)}
    (loop $again
      {MIXING}
      (local.set $x (f64.add (f64.sqrt (local.get $x)) (f64.convert_i64_u (local.get $n0))))
      (if (i32.eqz (i32.and (local.get $left) (i32.const 15))) (then
        (block $calm (block $caught (result i32)
          (try_table (catch $oops $caught) (call $may_throw (local.get $left))) (br $calm))
          (i64.add (i64.extend_i32_u) (local.get $n1)) (local.set $n1))))
      (br_if $again (local.tee $left (i32.sub (local.get $left) (i32.const 1)))))
    {"".join(f"(v128.store (i32.const {OUTPUT + 16 * n}) (local.get $v{n}))" for n in VECTORS)}
    (f64.store (i32.const {OUTPUT}) (local.get $x))
    (call $print (i32.const {OUTPUT}) (i32.const 320)))"""

ACCESSES = {
    **{
        (name, offset): f"(drop ({name} offset={offset} {A})) {DONE}"
        for name, _ in LOADS
        for offset in (0, *FAR)
    },
    **{
        (name, offset): f"({name} offset={offset} {A} ({kind}.load (i32.const 0))) {DONE}"
        for name, kind in STORES
        for offset in (0, *FAR)
    },
}
GROWN = "(drop (memory.grow (i32.const 1000)))"
TURN = "(local.tee $i (i32.add (local.get $i) (i32.const 2)))"
LOOPS = {
    "wait": "(if (i32.load (i32.const 200)) (then return))",
    "pure": f"(if (i32.eq {TURN} (i32.const 1)) (then return))",
    "long copies": "(memory.copy (i32.const 9) (i32.const 0) (i32.const 60000000))",
    "short fills": "(memory.fill (i32.const 999) (i32.const 0) (i32.const 99999))",
    "imports": "(drop (call $read (i32.const 77) (i32.const 0) (i32.const 0) (i32.const 8)))",
    "growth": "(drop (memory.grow (i32.const 60000)))",
    "throws": "(try_table (catch_all $again) (call $may_throw (i32.const 64)))",
}
ENDLESS = {
    "spin": "(call $spin)",
    "tree": "(call $tree (i32.const 90))",
    **{name: f"{GROWN} (loop $again {body} (br $again))" for name, body in LOOPS.items()},
}
CASES = {
    **ACCESSES,
    **ENDLESS,
    "copy": f"(memory.copy {A} {B} {C}) (call $print (i32.const {SIZE - 64}) (i32.const 64))",
    "fill": f"(memory.fill {A} {B} {C}) (call $print (i32.const {SIZE - 64}) (i32.const 64))",
    "overlap": f"""{GROWN} (local.set $i (i32.const {SIZE}))
        (loop $next (i32.store (local.get $i) (local.get $i))
          (local.set $i (i32.add (local.get $i) (i32.const 4)))
          (br_if $next (i32.lt_u (local.get $i) (i32.const 20000000))))
        (memory.copy (i32.const 1000003) (i32.const 1000000) (i32.const 15000000))
        (memory.copy (i32.const 1000000) (i32.const 1000010) (i32.const 15000000))
        (loop $sum
          (local.set $j (i32.add (i32.mul (local.get $j) (i32.const 31)) (i32.load (local.get $i))))
          (local.set $i (i32.sub (local.get $i) (i32.const 4)))
          (br_if $sum (i32.gt_u (local.get $i) (i32.const {SIZE}))))
        (i32.store (i32.const {OUTPUT}) (local.get $j))
        (call $print (i32.const {OUTPUT}) (i32.const 4))""",
    "grow": f"""(i32.store (i32.const {OUTPUT}) (memory.grow {A}))
        (call $print (i32.const {OUTPUT}) (i32.const 4))""",
    "slot": f"(call_indirect (param f32) (f32.const 0) {A})",
    "jump": f"(block (block (br_table 0 1 0 1 0 1 1 {A})) unreachable) {DONE}",
    "down": "(drop (call $down (i32.const 0)))",
    "around": "(call $around)",
    "wide": "(drop (call $wide (i32.const 0)))",
    "catching": "(call $catching)",
    "uncaught": "(call $may_throw (i32.const 64))",
    "null": "(throw_ref (ref.null exn))",
    "churn": f"(call $churn {A})",
}
NUMBER = {name: number for number, name in enumerate(CASES)}


@pytest.fixture(scope="module")
def here(tmp_path_factory):
    installation = Installation(tmp_path_factory.mktemp("hostile"))
    installation.add(guest_of(list(CASES.values()), FIELDS, f"3 {MOST_PAGES}"))
    return installation


def attempt(box, name, *numbers, **options):
    return outcome(box, NUMBER[name], struct.pack(f"<{len(numbers)}I", *numbers), **options)


def alike(boxes, name, *numbers):
    wanted, found = (attempt(box, name, *numbers) for box in boxes)
    assert found == wanted, (name, numbers, found, wanted)
    return found


def reach_out_of_bounds():
    boxes = on_both_engines()
    for name, offset in ACCESSES:
        edge = [(SIZE - offset - size) % 2**32 for size in (0, 1, 3, 7, 15, 16)]
        for address in *edge, (2**32 + 300 - offset) % 2**32, 2**31, 2**32 - 1:
            found = alike(boxes, (name, offset), address)
            if address + offset >= SIZE:
                assert found == OUT_OF_BOUNDS, (name, offset, address)
            elif address + offset <= SIZE - 16:
                assert found == b"M"


def test_no_access_passes_the_end_of_memory_whatever_its_offset(here):
    here.call(reach_out_of_bounds)


def misuse_bulk_memory():
    boxes = on_both_engines()
    lengths = [0, 1, 2, 3, 4, 7, 8, 15, 16, 17, 32, 33, 5000, SIZE + 1, 2**31, 2**32 - 1]
    for length in lengths:
        edges = [(SIZE - length + step) % 2**32 for step in (-1, 0, 1)]
        for place in *edges, SIZE, SIZE + 1, 2**32 - 1, -length % 2**32:
            for found in (
                alike(boxes, "copy", place, 90, length),
                alike(boxes, "copy", SIZE - 6000, place, length),
                alike(boxes, "fill", place, 0x1A7, length),
            ):
                assert (found == OUT_OF_BOUNDS) == (place + length > SIZE), (place, length)
    for pages in MOST_PAGES, 65536, 2**31, 2**32 - 3, 2**32 - 1:
        assert alike(boxes, "grow", pages) == b"\xff" * 4
    assert alike(boxes, "grow", 0) == alike(boxes, "grow", 1) == b"\3\0\0\0"
    assert len(alike(boxes, "overlap")) == 4


def test_bulk_copies_and_growth_are_bounded(here):
    here.call(misuse_bulk_memory)


def misuse_control_flow():
    boxes = on_both_engines()
    for slot in 0, 4:
        assert "uninitialized element" in alike(boxes, "slot", slot)
    for slot in 1, 2, 3:
        assert "type mismatch" in alike(boxes, "slot", slot)
    for slot in 5, 7, 8, 9, 2**16 + 1, 2**31, 2**32 - 1:
        assert "out of bounds table" in alike(boxes, "slot", slot)
    for index in *range(9), 2**31, 2**32 - 1:
        assert (alike(boxes, "jump", index) == b"M") == (index not in (0, 2, 4))
    for name in "down", "around", "wide", "catching":
        assert "call stack exhausted" in alike(boxes, name)
    assert "exception" in alike(boxes, "uncaught")
    assert "null" in alike(boxes, "null")


def test_bad_calls_and_endless_recursion_trap(here):
    here.call(misuse_control_flow)


def native_box():
    box = ortet.Sandbox(limits=ortet.Limits(timeout=PATIENCE))
    assert attempt(box, "jump", 1) == b"M" and native_code() == {"wat"}
    return box


def stop_everything(box):
    for name in ENDLESS:
        assert "time limit" in attempt(box, name, timeout=0.02), name


def stop_under_any_signal_settings():
    stop_everything(native_box())
    seen = []
    for handler in signal.SIG_IGN, signal.SIG_DFL, lambda *_: seen.append(1):
        signal.signal(signal.SIGURG, handler)
        stop_everything(native_box())
    assert not seen
    signal.raise_signal(signal.SIGURG)
    assert seen == [1]
    blocked = signal.valid_signals() - {signal.SIGSEGV, signal.SIGILL, signal.SIGFPE}
    signal.pthread_sigmask(signal.SIG_BLOCK, blocked)
    box = native_box()
    stop_everything(box)
    assert signal.SIGURG in signal.pthread_sigmask(signal.SIG_BLOCK, [])
    if not (child := os.fork()):
        stop_everything(box)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0


def test_any_loop_is_stopped_whatever_the_host_does_with_signals(here):
    here.call(stop_under_any_signal_settings)


class Timespec(ctypes.Structure):
    _fields_ = (("seconds", ctypes.c_long), ("nanoseconds", ctypes.c_long))


def stop_on_many_threads():
    turns = 3_000_000
    wanted = attempt(on_both_engines()[0], "churn", turns)
    libc = ctypes.CDLL(None)

    def work(seed):
        box, draw = native_box(), random.Random(seed)
        for _ in range(25):
            name = draw.choice([*ENDLESS, "churn"])
            assert "time limit" in attempt(box, name, 0, timeout=draw.uniform(0.0005, 0.003))
            assert libc.nanosleep(ctypes.byref(Timespec(0, 100_000)), None) == 0
            assert attempt(box, ("i32.load", 0), SIZE) == OUT_OF_BOUNDS
        assert "exhausted" in attempt(box, "down")
        data = struct.pack("<II", NUMBER["churn"], turns)
        return bytes.fromhex(asyncio.run(box.arun("", "wat", stdin=data)).check().stdout)

    for switch in faulthandler.enable, faulthandler.disable, faulthandler.enable:
        switch()
        with ThreadPoolExecutor(6) as pool:
            assert list(pool.map(work, range(6))) == [wanted] * 6


def test_stops_and_faults_on_many_threads_beside_faulthandler(here):
    here.call(stop_on_many_threads)


def crash_in_the_host():
    faulthandler.enable()
    assert attempt(native_box(), ("i32.load", 0), SIZE) == OUT_OF_BOUNDS
    ctypes.string_at(8)


def test_a_fault_of_the_host_is_still_the_hosts(here):
    with pytest.raises(AssertionError, match=r"(?s)status -11\n.*Fatal Python error: Segm"):
        here.call(crash_in_the_host)


def engine_of(guests=None):
    with ortet.Sandbox(runtime=ortet.Runtime(guests=guests)) as box:
        print(outcome(box, 0).decode(), *native_code())


def test_only_native_code_that_is_installed_and_made_from_the_module_is_loaded(tmp_path):
    here = Installation(tmp_path)
    folder = here.add(guest_of([DONE]))
    assert here.call(engine_of) == here.call(engine_of, str(folder)) == "M wat\n"
    elsewhere = tmp_path / "share/ortet/guests-of-mine/wat"
    shutil.copytree(folder, elsewhere)
    assert here.call(engine_of, str(elsewhere)) == "M\n"
    here.add(guest_of([DONE.replace("64", "96")]), precompile=False)
    assert here.call(engine_of) == "0\n"
    (folder / "guest.so").write_bytes(b"not a library")
    assert here.call(engine_of) == "0\n"


@pytest.mark.parametrize(
    "fields",
    [
        "(func (return_call $print (i32.const 0) (i32.const 0)))",
        "(table 1 funcref) (func (table.set (i32.const 0) (ref.null func)))",
        "(table 1 funcref) (func (drop (table.get (i32.const 0))))",
        '(data $d "x") (func (memory.init $d (i32.const 0) (i32.const 0) (i32.const 1)))',
        "(tag (param v128 v128 v128 v128))",
        "(table 1 funcref) (table 1 funcref)",
        "(memory 1)",
    ],
)
def test_what_the_translation_does_not_know_is_refused(tmp_path, fields):
    folder = Installation(tmp_path).add(guest_of([DONE], fields), precompile=False)
    command = [sys.executable, ROOT / "guests/build.py", "precompile", folder]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert not (folder / "guest.so").exists()
