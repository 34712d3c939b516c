"""Plain modules: limits, cancellation, threads and the host's process."""

import asyncio
import concurrent.futures
import resource
import threading

import ortet
import pytest
from support import PATIENCE, run_host
from wasm_support import PATIENT, wat

BRIEF = ortet.Limits(timeout=0.05)

SPIN = """(import "env" "began" (func $began))
    (memory 1)
    (func $spin (export "spin") (call $began) (loop (br 0)))
    (func $tree (export "tree") (param i32)
        (if (local.get 0) (then (call $tree (i32.sub (local.get 0) (i32.const 1)))
                                (call $tree (i32.sub (local.get 0) (i32.const 1))))))
    (func $dive (export "dive") (call $dive))
    (func (export "load") (drop (i32.load (i32.const -4))))
    (func (export "grow") (param i32) (result i32) (memory.grow (local.get 0)))"""


def imports(began=lambda: None):
    return {"env": {"began": began}}


def test_unset_limits_are_16_mib_and_5_seconds():
    instance = wat(SPIN).start(ortet.Limits(output=100), imports=imports())
    assert [instance.call("grow", pages) for pages in (256, 255, 1)] == [-1, 1, -1]
    # Asleep, so that the wait costs no CPU.
    sleeper = wat("""(import "wasi_snapshot_preview1" "poll_oneoff"
            (func $poll (param i32 i32 i32 i32) (result i32)))
        (memory 1) (data (i32.const 31) "\\01")
        (func (export "sleep")
            (drop (call $poll (i32.const 0) (i32.const 64) (i32.const 1) (i32.const 128))))""")
    with pytest.raises(ortet.Timeout, match="limit of 5 s"):
        sleeper.start().call("sleep")


def test_the_memory_limit_covers_all_that_an_instance_has():
    with pytest.raises(ortet.LimitError, match="needs 32 MiB .* limit is 16 MiB"):
        wat("(memory 512)").start()
    assert wat("(memory 512)").start(ortet.Limits(memory=32 << 20)).memory_size == 32 << 20
    with pytest.raises(ortet.LimitError, match="limit is 16 MiB"):
        wat("(memory 200) (memory 200)").start()
    two = wat(
        "(memory 200) (memory $b 1)"
        '(func (export "grow") (param i32) (result i32) (memory.grow $b (local.get 0)))'
    )
    assert [two.start().call("grow", pages) for pages in (55, 56)] == [1, -1]
    with pytest.raises(ortet.LimitError, match="table"):
        wat("(table 9000000 funcref)").start()
    table = wat(
        '(table 1 funcref) (func (export "grow") (param i32) (result i32)'
        "(table.grow (ref.null func) (local.get 0)))"
    )
    assert [table.start().call("grow", count) for count in (1000, 9_000_000)] == [1, -1]
    objects = wat("""(type $bytes (array (mut i8)))
        (func (export "make") (param i32)
            (drop (array.new_default $bytes (local.get 0))))""").start()
    objects.call("make", 1 << 20)
    with pytest.raises(ortet.Trap, match="memory limit of 16 MiB"):
        objects.call("make", 32 << 20)


def test_the_time_limit_covers_loops_recursion_and_the_start_function():
    instance = wat(SPIN).start(BRIEF, imports=imports())
    for call in ("spin",), ("tree", 60), ("spin",):
        with pytest.raises(ortet.Timeout, match="0.05 s"):
            instance.call(*call)
    assert instance.fork(limits=PATIENT).call("tree", 3) is None
    for start in "(start $spin)", '(export "_initialize" (func $spin))':
        with pytest.raises(ortet.Timeout, match="while the module started"):
            wat(SPIN + start).start(BRIEF, imports=imports())


def test_an_import_cannot_swallow_a_timeout():
    def began(instance):
        with pytest.raises(ortet.Timeout):
            instance.call("tree", 60)

    with pytest.raises(ortet.Timeout):
        wat(SPIN).start(BRIEF, imports=imports(began)).call("spin")


def test_each_call_has_its_own_deadline():
    module, began = wat(SPIN), threading.Event()
    patient = module.start(PATIENT, imports=imports(began.set))
    with concurrent.futures.ThreadPoolExecutor() as pool:
        long = pool.submit(patient.call, "spin")
        assert began.wait(PATIENCE)
        briefs = [
            pool.submit(module.start(BRIEF, imports=imports()).call, "spin") for _ in range(3)
        ]
        assert all(isinstance(each.exception(PATIENCE), ortet.Timeout) for each in briefs)
        with pytest.raises(ortet.BusyError):
            patient.call("tree", 1)
        assert not long.done()
        patient.interrupt()
        assert isinstance(long.exception(PATIENCE), ortet.Interrupted)
    patient.interrupt()  # with no call in progress, it is forgotten
    assert patient.call("tree", 22) is None


def test_fuel_is_given_anew_to_each_call():
    instance = wat(SPIN).start(ortet.Limits(fuel=100_000, timeout=PATIENCE), imports=imports())
    for _ in range(3):
        instance.call("tree", 10)
        with pytest.raises(ortet.Timeout, match="fuel limit of 100000"):
            instance.call("tree", 20)


@pytest.mark.parametrize("stage", ["call", "start", "run"])
def test_cancelling_a_task_stops_the_module(stage):
    began = threading.Event()
    options = {"limits": ortet.Limits(timeout=10 * PATIENCE), "imports": imports(began.set)}
    instance = wat(SPIN).start(**options)

    async def main():
        work = {
            "call": lambda: instance.acall("spin"),
            "start": lambda: wat(SPIN + "(start $spin)").astart(**options),
            "run": lambda: wat(SPIN + '(export "_start" (func $spin))').arun(**options),
        }
        task = asyncio.create_task(work[stage]())
        assert await asyncio.to_thread(began.wait, PATIENCE)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        return await instance.acall("grow", 0)

    assert asyncio.run(main()) == 1


def in_a_process(script):
    start = f"""if True:
        import faulthandler, os, signal, threading, ortet
        SPIN = {SPIN!r}
        def start(began=lambda: None, more="", timeout={PATIENCE}):
            module = ortet.Module(f"(module {{SPIN}} {{more}})")
            limits = ortet.Limits(timeout=timeout)
            return module.start(limits, imports={{"env": {{"began": began}}}})
        def attempt(work, *args):
            try:
                work(*args)
            except BaseException as error:
                print(type(error).__name__, flush=True)"""
    return run_host(start + script).split()


def test_ctrl_c_stops_a_call_and_the_start_function():
    assert in_a_process("""
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        soon = lambda: signal.setitimer(signal.ITIMER_REAL, 0.01) and None
        instance = start(soon)
        attempt(instance.call, "spin")
        attempt(start, soon, "(start $spin)")
        print(instance.call("grow", 0))
    """) == ["KeyboardInterrupt", "KeyboardInterrupt", "1"]


def test_a_small_thread_gets_the_same_traps_and_callbacks():
    assert in_a_process("""
        def work():
            attempt(start().call, "dive")
            attempt(start(lambda instance: instance.call("dive")).call, "spin")
            attempt(start(timeout=0.05).call, "spin")
        threading.stack_size(256 << 10)
        threading.Thread(target=work).start()
    """) == ["Trap", "Trap", "Timeout"]


def test_nested_calls_share_one_allowance_of_stack():
    assert in_a_process("""
        deep = '''(func $deep (export "deep") (param i32)
            (if (local.get 0) (then (call $deep (i32.sub (local.get 0) (i32.const 1))))
                              (else (call $began))))'''
        def work():
            for depth in 30_000, 60_000, 120_000:
                again = lambda instance: instance.call("deep", depth)
                attempt(start(again, deep).call, "deep", depth)
        work()
        threading.stack_size(512 << 10)
        threading.Thread(target=work).start()
    """) == ["Trap", "Trap", "Trap", "Trap", "Trap", "Trap"]


def test_traps_and_timeouts_survive_faulthandler_and_fork():
    assert in_a_process("""
        trapping = '(func (export "both") (call $began) (drop (i32.load (i32.const -4))))'
        attempt(start(faulthandler.enable, trapping).call, "both")
        faulthandler.disable()
        instance = start(timeout=0.05)
        attempt(instance.call, "load")
        if os.fork():
            os.wait()
        else:
            attempt(instance.call, "spin")
            os._exit(0)
    """) == ["Trap", "Trap", "Timeout"]


def test_traps_survive_faulthandler_after_many_short_calls():
    assert in_a_process("""
        peek = '(func (export "peek") (param i32) (result i32) (i32.load (local.get 0)))'
        instance = start(more=peek)
        for change in faulthandler.enable, faulthandler.disable, faulthandler.enable:
            assert not any(instance.call("peek", 0) for _ in range(20_000))
            change()
            attempt(instance.call, "peek", -4)
            attempt(instance.call, "load")
    """) == 6 * ["Trap"]


def test_data_far_up_in_a_tiny_module_touches_no_page_below_it():
    top = (4 << 30) - 4098  # across two pages
    text = f"""(memory 65536) (data (i32.const 8) "\\07")
        (data (i32.const {top}) "\\01\\02\\03\\04")
        (func (export "load") (param i32) (result i32) (i32.load (local.get 0)))"""
    wat("(memory 1)")
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    module = wat(text)
    # Even as huge pages, the gap would be 2,048 of them.
    assert resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before < 2000
    instance = module.start(ortet.Limits(memory=5 << 30, timeout=PATIENCE))
    assert [instance.call("load", at) for at in (8, 4096, top - (4 << 30))] == [7, 0, 0x04030201]
