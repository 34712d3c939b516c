import asyncio
import concurrent.futures
import gc
import time

import ortet
import pytest
from ortet.adapters._shared import arun, async_turn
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


@pytest.mark.parametrize("pause", ["time.sleep(0.001)", "print()", "tools.later()", "tools.now()"])
@pytest.mark.parametrize("crowded", ["executor", "loop"])
def test_time_in_a_queue_is_not_the_runs(open_box, pause, crowded):
    async def later():
        return 1

    class Crowded(concurrent.futures.ThreadPoolExecutor):
        """Something else goes before a run's second step, for longer than its limits."""

        turns = 0

        def submit(self, *job):
            self.turns += 1
            if self.turns == 2 and crowded == "loop":
                time.sleep(1.3)
            elif self.turns == 2:
                super().submit(time.sleep, 1.3)
            return super().submit(*job)

    async def main():
        asyncio.get_running_loop().set_default_executor(Crowded(1))
        code = f"{pause}; time.sleep(0.01); {pause}; 7"
        return await box.arun(code, timeout=1, on_output=lambda *_: None)

    box = open_box(tools={"later": later, "now": lambda: 1}, limits=ortet.Limits(tool_wait=1))
    box.python(f"import time; {pause}").check()
    result = on_a_loop(main)
    assert result.check().value == 7 and result.stats.duration > 1


@pytest.mark.parametrize("pause", ["time.sleep(1e-6)", "time.sleep(0.05)", "print()"])
def test_a_run_of_many_turns_still_times_out(box, pause):
    code = f"import time\nwhile True: {pause}"
    result = on_a_loop(lambda: box.arun(code, timeout=0.2, on_output=lambda *_: None))
    assert result.error.kind == "timeout"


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


def test_an_adapters_sandbox_is_free_after_many_calls_have_given_up_waiting(box):
    async def main():
        async with async_turn(box):
            waiting = [asyncio.create_task(arun(box, "1", "js")) for _ in range(1000)]
            last = asyncio.create_task(arun(box, "2", "js"))
            await asyncio.sleep(0)
            for task in waiting:
                task.cancel()
            await asyncio.wait(waiting)
            assert not last.done()
        assert (await last).value == 2

    on_a_loop(main)
