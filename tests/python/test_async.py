import asyncio
import concurrent.futures
import gc

import ortet
import pytest
from support import ENDLESS, PATIENCE, SLEEP, after_printing

STUCK = pytest.mark.parametrize("stuck", [ENDLESS, SLEEP], ids=["loop", "sleep"])


def on_a_loop(main):
    return asyncio.run(asyncio.wait_for(main(), PATIENCE))


async def under_way(box, code, language="python"):
    """A task for a run that has begun."""
    begun = asyncio.Event()
    code = after_printing("go", code, language)
    task = asyncio.create_task(
        box.arun(code, language, timeout=3600, on_output=lambda *_: begun.set())
    )
    await begun.wait()
    return task


def test_arun_gives_what_run_gives(box):
    async def main():
        result = await box.arun("print(input()); x + 1", inputs={"x": 41}, stdin="line\n")
        assert (result.value, result.stdout) == (42, "line\n")
        assert (await box.arun("null.x", language="js")).error.type == "TypeError"
        assert (await box.arun(SLEEP["js"], "js", timeout=0.05)).error.kind == "timeout"
        with pytest.raises(ortet.NoGuestError):
            await box.arun("1", "cobol")
        assert (await box.arun("import time; time.sleep(0.01); x")).value == 41

    on_a_loop(main)


def test_on_output_may_be_asynchronous(box):
    chunks = []

    async def collect(stream, text):
        await asyncio.sleep(0)
        chunks.append(text)

    on_a_loop(lambda: box.arun("for n in range(3): print(n)", on_output=collect))
    assert "".join(chunks) == "0\n1\n2\n"


def test_loops_and_sleeps_share_a_single_thread(box):
    async def main():
        asyncio.get_running_loop().set_default_executor(concurrent.futures.ThreadPoolExecutor(1))
        codes = [SLEEP["python"]] * 20 + [ENDLESS["python"]] * 2
        tasks = [await under_way(box.fork(), code) for code in codes]
        assert (await box.arun("6 * 7")).value == 42
        assert not any(task.done() for task in tasks)

    on_a_loop(main)


@STUCK
def test_cancelling_stops_the_guest_and_leaves_the_sandbox_usable(box, language, stuck):
    async def main():
        await box.arun("kept = 5", language)
        task = await under_way(box, stuck[language], language)
        with pytest.raises(ortet.BusyError):
            await box.arun("1")
        while not task.done():
            task.cancel()
            await asyncio.sleep(0)
        assert task.cancelled()
        assert box.run("kept", language).value == 5

    on_a_loop(main)


def test_cancelling_at_any_moment(box):
    async def main():
        for turns in range(30):
            task = asyncio.create_task(box.arun("1" if turns % 2 else ENDLESS["js"], "js"))
            for _ in range(turns):
                await asyncio.sleep(0)
            task.cancel()
            await asyncio.wait([task])
            assert box.js("6 * 7").value == 42

    on_a_loop(main)


@STUCK
@pytest.mark.parametrize("stop", [ortet.Sandbox.interrupt, ortet.Sandbox.close])
def test_interrupt_and_close_end_the_run_as_a_result(box, stuck, stop):
    async def main():
        task = await under_way(box, stuck["python"])
        await asyncio.sleep(0.05)
        await asyncio.to_thread(stop, box)
        assert (await task).error.kind == "interrupted"

    on_a_loop(main)


def test_an_exception_from_on_output_stops_the_run(box):
    async def main():
        with pytest.raises(ZeroDivisionError):
            code = after_printing("go", ENDLESS["python"])
            await box.arun(code, timeout=3600, on_output=lambda *_: 1 / 0)
        assert (await box.arun("1")).value == 1

    on_a_loop(main)


def test_a_run_left_behind_by_a_closed_loop_frees_its_sandbox(box):
    loop = asyncio.new_event_loop()
    executor = concurrent.futures.ThreadPoolExecutor(1)
    loop.set_default_executor(executor)
    task = loop.run_until_complete(under_way(box, SLEEP["python"]))
    loop.close()
    executor.shutdown()
    task.get_coro().close()
    del task
    gc.collect()
    assert box.python("1").value == 1
