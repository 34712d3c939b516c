"""Streaming, stopping and closing: from callbacks, other threads, signals and interpreter exit."""

import concurrent.futures
import contextvars
import gc
import random
import signal
import threading
import weakref

import ortet
import pytest
from support import ENDLESS, PATIENCE, SLEEP, Background, after_printing, run_host

STUCK = pytest.mark.parametrize("stuck", [ENDLESS, SLEEP], ids=["loop", "sleep"])


def test_output_streams_in_order_and_is_also_kept(box):
    chunks = []
    code = "import sys; print('a'); print('b', file=sys.stderr); print('c')"
    result = box.python(code, on_output=lambda *chunk: chunks.append(chunk))
    assert [(stream, letter) for stream, text in chunks for letter in text.split()] == [
        ("stdout", "a"),
        ("stderr", "b"),
        ("stdout", "c"),
    ]
    assert (result.stdout, result.stderr) == ("a\nc\n", "b\n")


def test_a_character_split_between_writes_arrives_whole(box):
    code = """
import os, time
for byte in '🌲é'.encode() + b'\\xe2':
    os.write(1, bytes([byte])); os.write(2, b'.'); time.sleep(0.001)
"""
    chunks = {"stdout": [], "stderr": []}
    result = box.python(code, on_output=lambda stream, text: chunks[stream].append(text))
    assert "".join(chunks["stdout"]) == result.stdout == "🌲é\ufffd"
    assert all(chunks["stdout"])


@STUCK
def test_an_exception_from_on_output_stops_the_run(box, language, stuck):
    def refuse(stream, text):
        raise LookupError(text)

    box.run("kept = 5", language)
    with pytest.raises(LookupError, match="go"):
        code = after_printing("go", stuck[language], language)
        box.run(code, language, timeout=3600, on_output=refuse)
    assert box.run("kept", language).value == 5


def test_an_asynchronous_on_output_needs_arun(box):
    async def collect(stream, text):
        pass

    with pytest.raises(TypeError, match="arun"):
        box.python("print(1)", on_output=collect)


def test_a_callback_may_read_files_and_use_other_sandboxes_but_not_rerun_its_own(box):
    other, seen = box.fork(), []

    def callback(stream, text):
        seen.append((box.files.read("note"), other.python("6 * 7").value))
        for call in lambda: box.js("1"), box.fork, box.snapshot, lambda: box.files.write("a", ""):
            with pytest.raises(ortet.BusyError):
                call()

    code = "import os, pathlib; pathlib.Path('note').write_text('early'); os.write(1, b'x')"
    assert box.python(code, on_output=callback).ok
    assert seen == [(b"early", 42)]


@STUCK
def test_interrupt_from_another_thread(box, language, stuck):
    box.run("kept = 5", language)
    background = Background(box, stuck[language], language)
    with pytest.raises(ortet.BusyError):
        box.python("1")
    box.interrupt()
    result = background.result()
    assert (result.error.kind, result.exit_code, result.stdout) == ("interrupted", 130, "go\n")
    assert box.run("kept", language).value == 5


def test_an_interrupt_between_runs_does_nothing(box):
    box.interrupt()
    assert box.python("sum(range(100_000))").ok
    box.interrupt()
    assert box.python("sum(range(100_000))").ok


@STUCK
def test_close_from_another_thread(box, language, stuck):
    background = Background(box, stuck[language], language)
    box.close()
    assert background.result().error.kind == "interrupted"


def test_close_from_a_callback(box):
    code = after_printing("go", ENDLESS["python"])
    result = box.python(code, timeout=3600, on_output=lambda *_: box.close())
    assert (result.error.kind, box.closed) == ("interrupted", True)


def test_use_after_close(box):
    files, fork = box.files, box.fork()
    box.close()
    for call in lambda: box.js("1"), box.fork, box.snapshot, files.list, lambda: box.limits:
        with pytest.raises(ortet.ClosedError):
            call()
    box.interrupt()
    box.close()
    assert fork.js("1").value == 1


def test_close_races_with_every_other_call(box):
    snapshot, draw = box.snapshot(), random.Random(0)

    def use(fork):
        with pytest.raises(ortet.ClosedError):
            while True:
                fork.js("1")
                fork.fork().close()
                fork.snapshot()
                fork.files.write("a", "b")

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        for _ in range(100):
            fork = snapshot.fork()
            user = pool.submit(use, fork)
            threading.Event().wait(draw.random() / 1000)
            fork.close()
            user.result(PATIENCE)


def test_threads_may_fork_one_sandbox_at_once(box):
    box.python("base = 100")

    def work(number):
        with box.fork() as fork:
            return fork.python(f"base + {number}").value

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(200))) == list(range(100, 300))


def test_a_sandbox_in_a_reference_cycle_is_collected():
    runtime = ortet.Runtime(max_live=1)
    cycle = [ortet.Sandbox(runtime=runtime)]
    cycle.append(cycle)
    cycle[0].js("console.log(1)", on_output=lambda *_, held=cycle: None)
    gone = weakref.ref(cycle[0])
    del cycle
    gc.collect()
    assert gone() is None
    assert ortet.Sandbox(runtime=runtime).js("1").value == 1


def test_an_exception_in_one_run_of_a_map_stops_the_others(box):
    started = threading.Barrier(2)

    def callback(stream, text):
        if text.strip() and started.wait(PATIENCE) == 0:
            raise LookupError

    codes = [after_printing("go", ENDLESS["python"])] * 50
    with pytest.raises(LookupError):
        box.snapshot().map(codes, threads=2, timeout=3600, on_output=callback)


def test_the_threads_of_a_map_have_the_callers_context_and_signals(runtime):
    user, together = contextvars.ContextVar("user"), threading.Barrier(3)

    def look():
        together.wait(PATIENCE)
        return [user.get(), len(signal.pthread_sigmask(signal.SIG_BLOCK, []))]

    user.set("ada")
    blocked = len(signal.pthread_sigmask(signal.SIG_BLOCK, []))
    gc.collect()
    before = ortet.live_sandboxes(runtime)
    with ortet.Sandbox(runtime=runtime, tools=[look]) as box:
        results = box.snapshot().map(["await tools.look()"] * 6, "js", threads=3, timeout=PATIENCE)
        assert ortet.live_sandboxes(runtime) == before + 1
    assert [each.value for each in results] == [["ada", blocked]] * 6


CTRL_C = """
    import _thread, os, signal, sys, threading, ortet

    how, press, language, code = sys.argv[1:]
    signal.signal(signal.SIGINT, signal.default_int_handler)
    box = ortet.Sandbox()
    box.run("kept = 5", language)
    ctrl_c = threading.Timer(0.3, eval, (press, globals()))
    try:
        ctrl_c.start()
        if how == "map":
            box.snapshot().map([code] * 50, language, timeout=3600, threads=3)
        else:
            box.run(code, language, timeout=3600)
    except KeyboardInterrupt:
        ctrl_c.join()
        threads = [each for each in threading.enumerate() if each.name != "ortet-tool"]
        print(box.run("kept", language).value, len(threads), ortet.live_sandboxes())
"""


@STUCK
@pytest.mark.parametrize("how", ["run", "map"])
def test_ctrl_c_raises_and_leaves_the_sandbox_usable(how, language, stuck):
    press = "os.kill(os.getpid(), signal.SIGINT)"
    assert run_host(CTRL_C, how, press, language, stuck[language], timeout=PATIENCE) == "5 1 1\n"


@pytest.mark.parametrize("press", ["_thread.interrupt_main()", "signal.raise_signal(2)"])
def test_map_notices_a_ctrl_c_that_comes_to_another_thread(press):
    assert run_host(CTRL_C, "map", press, "js", SLEEP["js"], timeout=PATIENCE) == "5 1 1\n"


def test_map_works_where_python_can_start_no_thread():
    script = """
        import threading, ortet

        threading.stack_size(1 << 60)
        print([each.value for each in ortet.Sandbox().snapshot().map(["1", "2"], "js", threads=2)])
    """
    assert run_host(script, timeout=PATIENCE) == "[1, 2]\n"


@pytest.mark.parametrize("presses", [1, 2])
def test_ctrl_c_escapes_map_while_tools_hang(presses):
    script = f"""
        import os, signal, threading, time, ortet

        def press():
            for _ in range({presses}):
                os.kill(os.getpid(), signal.SIGINT)
                time.sleep(0.2)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        presser = threading.Thread(target=press)
        together = threading.Barrier(2, presser.start)
        box = ortet.Sandbox(tools={{"hang": lambda: (together.wait(), time.sleep(3600))}})
        try:
            box.snapshot().map(["await tools.hang()"] * 4, "js", threads=2)
        except KeyboardInterrupt:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            print(box.js("6 * 7").value)
    """
    assert run_host(script, timeout=PATIENCE) == "42\n"


def test_exit_with_live_sandboxes_and_runs_on_daemon_threads():
    script = """
        import asyncio, threading, ortet

        box = ortet.Sandbox()
        kept = [box.js("1"), box.snapshot(), box.files, box.fork()]
        for code in "for (;;) {}", "for (;;) console.log(1)", "setTimeout(() => {}, 1e6)":
            begun = threading.Event()
            options = {"timeout": 3600, "on_output": lambda *_, begun=begun: begun.set()}
            args = ["console.log(1);" + code]
            threading.Thread(target=box.fork().js, args=args, kwargs=options, daemon=True).start()
            begun.wait()

        loop = asyncio.new_event_loop()
        abandoned = loop.create_task(box.arun("setTimeout(() => {}, 1e6)", "js"))
        loop.run_until_complete(asyncio.sleep(0.05))
        print("leaving")
    """
    assert run_host(script, timeout=PATIENCE) == "leaving\n"
