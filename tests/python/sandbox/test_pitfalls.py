"""Ways in which an embedded engine can hang or kill its host. Each runs in a process of its own.

The example guest's `peek` reads outside its memory, which raises a real SIGSEGV."""

import json
import signal
import subprocess
import sys
import textwrap

import pytest
from support import GUESTS, PATIENCE, run_host
from test_limits import RECURSIONS

PRELUDE = f"""
import faulthandler, os, sys, threading, ortet

runtime = ortet.Runtime(guests=[sys.argv[1], {str(GUESTS / "python")!r}])
box = ortet.Sandbox(runtime=runtime)

def trap():
    box.run("5 =kept", "rpn").check()
    assert box.run("6 =kept 2000000000 peek", "rpn").error.kind == "trap"
    assert box.run("kept", "rpn").value == 5
    assert box.python("import os; os.abort()").error.kind == "trap"
"""


@pytest.fixture
def host(rpn_guest):
    def run(script, *args):
        script = PRELUDE + textwrap.dedent(script) + "\nprint('survived')"
        assert run_host(script, rpn_guest, *args, timeout=2 * PATIENCE) == "survived\n"

    return run


def test_faulthandler_enabled_after_the_first_run(host):
    host("trap(); faulthandler.enable(); trap(); faulthandler.disable(); trap()")


def test_an_earlier_faulthandler_disabled(host):
    host("faulthandler.enable(); trap(); faulthandler.disable(); trap()")


def test_faulthandler_enabled_in_the_middle_of_a_run(host):
    host("""
        enable = lambda *_: faulthandler.enable()
        code = "import os, time; print(1); time.sleep(0.01); os.abort()"
        assert box.python(code, on_output=enable).error.kind == "trap"
    """)


@pytest.mark.parametrize(
    "steps", ["faulthandler.enable(); trap()", "trap(); faulthandler.enable()"]
)
def test_the_hosts_own_crash_still_reaches_faulthandler(rpn_guest, tmp_path, steps):
    script = f"{PRELUDE}\n{steps}; trap(); import ctypes; ctypes.string_at(8)"
    done = subprocess.run(
        [sys.executable, "-c", script, rpn_guest],
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        cwd=tmp_path,
    )
    assert done.returncode == -signal.SIGSEGV
    assert "Segmentation fault" in done.stderr


@pytest.mark.parametrize("order", ["theirs(); trap()", "trap(); theirs()"])
def test_a_second_copy_of_wasmtime(host, order):
    host(f"""
        def theirs():
            import wasmtime
            store = wasmtime.Store()
            text = '(module (memory 1) (func (export "f") (drop (i32.load (i32.const 70000)))))'
            instance = wasmtime.Instance(store, wasmtime.Module(store.engine, text), [])
            try:
                instance.exports(store)["f"](store)
            except wasmtime.Trap:
                return
            raise AssertionError("no trap")

        {order}; theirs(); trap()
    """)


IN_A_CHILD = """
        def in_a_child(work):
            if (child := os.fork()) == 0:
                try:
                    work()
                except BaseException:
                    import traceback; traceback.print_exc(); os._exit(1)
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
"""


def test_a_forked_host_forks_snapshots_and_times_out(host):
    host(f"""{IN_A_CHILD}
        trap()
        box.python("data = bytearray(1 << 20)")
        inherited = box.snapshot()
        inherited.fork().python("while True: pass", timeout=0.01)

        def work():
            trap()
            assert box.python("while True: pass", timeout=0.05).error.kind == "timeout"
            # Pages that only the child has written must be found, and scrubbed from reused slots.
            box.python("data[::4096] = b'x' * 256")
            assert box.snapshot().fork().python("data.count(b'x')").value == 256
            for _ in range(20):
                with inherited.fork() as fork:
                    assert fork.python("data.count(b'x')").value == 0
                    fork.python("data[::4096] = b'x' * 256").check()
            assert [result.value for result in inherited.map(["1", "2", "3"])] == [1, 2, 3]
            assert ortet.Sandbox(runtime=runtime).python("6 * 7").value == 42

        in_a_child(work)
        in_a_child(lambda: in_a_child(work))
        assert box.python("data.count(b'x')").value == 0
        work()
    """)


def test_a_forked_host_compiles(host, tmp_path):
    script = f"""{IN_A_CHILD}
        cold = ortet.Runtime(cache_dir=sys.argv[2], guests=sys.argv[1])
        cold.prepare("rpn")  # starts the compiler's threads, which the child lacks
        in_a_child(lambda: ortet.Sandbox(runtime=cold).js("1").check())
    """
    host(script, tmp_path)


def test_a_host_forks_while_its_other_threads_are_busy(host):
    host(f"""{IN_A_CHILD}
        box.run("5 =kept", "rpn")
        snapshot, busy, begun, done = box.snapshot(), box.fork(), threading.Event(), False

        def churn():
            while not done:
                with snapshot.fork() as fork:
                    fork.run("1 =other", "rpn")
                    fork.snapshot()
                ortet.Sandbox(runtime=runtime).run("1", "rpn")

        def spin():
            busy.run("1 print forever", "rpn", timeout=3600, on_output=lambda *_: begun.set())

        def work():
            assert snapshot.fork().run("kept", "rpn").value == 5
            assert ortet.Sandbox(runtime=runtime).run("1", "rpn").value == 1
            busy.close()

        threads = [threading.Thread(target=target, daemon=True) for target in (churn, spin)]
        for thread in threads:
            thread.start()
        begun.wait()
        for _ in range(30):
            in_a_child(work)
        done = True
        busy.close()
        for thread in threads:
            thread.join()
    """)


def test_a_host_forks_from_a_callback(host):
    host("""
        children = []
        code = "1 print forever"
        result = box.run(code, "rpn", timeout=1, on_output=lambda *_: children.append(os.fork()))
        if children == [0]:
            os._exit(result.error.kind != "timeout")
        assert result.error.kind == "timeout" and os.waitpid(children[0], 0)[1] == 0
    """)


@pytest.mark.full  # slow
def test_no_stop_is_lost_when_many_land_together(host):
    # Stops share one epoch, and a bump that lands while a store handles another one is not seen.
    host("""
        import concurrent.futures

        def spin(number):
            with box.fork() as fork:
                timeouts = (1e-5 * (1 + (number * 7 + n) % 40) for n in range(100))
                return {fork.run("forever", "rpn", timeout=t).error.kind for t in timeouts}

        with concurrent.futures.ThreadPoolExecutor(6) as pool:
            assert list(pool.map(spin, range(6))) == [{"timeout"}] * 6
    """)


def test_deep_recursion_and_compiling_on_a_small_thread_stack(host, tmp_path):
    script = """
        import json

        def work():
            cold = ortet.Runtime(cache_dir=sys.argv[2], guests=sys.argv[1])
            assert ortet.Sandbox(runtime=cold).run("@answer answer", "rpn").value == 42
            for programs in json.loads(sys.argv[3]).values():
                for language, code in programs.items():
                    assert box.run(code, language).error.kind == "exception", code
            assert box.python("x = 0\\nfor _ in range(190): x = [x]\\nx").value
            trap()
            finished.append(True)

        finished = []
        threading.stack_size(128 << 10)
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
        assert finished
    """
    host(script, tmp_path, json.dumps(RECURSIONS))
