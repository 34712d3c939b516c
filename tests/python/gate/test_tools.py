"""Python functions as tools, called by real guests: values, errors, overlap and waiting."""

import asyncio
import contextlib
import contextvars
import dataclasses
import datetime
import decimal
import enum
import gc
import json
import math
import os
import pickle
import random
import signal
import sqlite3
import threading
import time
import weakref

import ortet
import pytest
from support import PATIENCE, Background, run_host

GATHER = {
    "python": "import asyncio\nawait asyncio.gather(*(tools.meet.aio(n) for n in range({})))",
    "js": "await Promise.all(Array.from({{length: {}}}, (_, n) => tools.meet({{n}})))",
}
CALL = {"python": "tools.{}()", "js": "await tools.{}()"}


def add(a: int, b: int = 10) -> int:
    """Adds two numbers."""
    return a + b


def echo(value):
    return value


def on_a_worker(function):
    return ortet.Tool(function, inline=False)


def run_blocking(box, *args, **options):
    return box.run(*args, **options)


def run_on_asyncio(box, *args, **options):
    return asyncio.run(box.arun(*args, **options))


def run_inside_a_loop(box, *args, **options):
    async def main():
        return box.run(*args, **options)

    return asyncio.run(main())


@pytest.fixture(params=[run_blocking, run_on_asyncio, run_inside_a_loop])
def drive(request):
    return request.param


class Hanging:
    """Tools that do not answer until the test is over."""

    def __init__(self):
        self.entered, self.over, self.cancelled = (threading.Event() for _ in range(3))

    def blocking(self):
        self.entered.set()
        self.over.wait(PATIENCE * 2)
        return "late"

    async def waiting(self):
        self.entered.set()
        try:
            await asyncio.sleep(PATIENCE * 2)
        except asyncio.CancelledError:
            self.cancelled.set()
            raise


@pytest.fixture
def hanging():
    tools = Hanging()
    yield tools
    tools.over.set()


# ---- Calling.


def test_both_languages_call_by_name_and_by_position(open_box, drive):
    box = open_box(tools=[add])
    result = drive(box, "[tools.add(1, 2), tools.add(a=1), tools.add(1, b=5)]")
    assert result.value == [3, 11, 6]
    assert [call.args for call in result.calls] == [{"a": 1, "b": b} for b in (2, 10, 5)]
    assert {(call.tool, call.status) for call in result.calls} == {("add", "ok")}
    assert result.stats.tool_calls == 3
    assert drive(box, "[await tools.add({a: 1}), await tools.add(1, 2)]", "js").value == [11, 3]


def test_tools_come_as_a_list_a_dict_or_with_their_own_names(open_box):
    named = ortet.Tool(add, name="plus", description="Sums.")
    assert open_box(tools=[named]).python("tools.plus(1), 'add' in tools").value == [11, False]
    box = open_box(tools={"twice": lambda n: 2 * n, "sum": named})
    assert box.python("tools.twice(4), tools.sum(1, 1), list(tools)").value == [
        8,
        2,
        ["twice", "sum"],
    ]
    assert "sum(a: int, b: int = 10) -> int\n\nSums." in box.python("tools.sum.__doc__").value
    assert pickle.loads(pickle.dumps(named))(1) == 11


@pytest.mark.parametrize(
    "tools, words",
    [([lambda: 1], "no name"), ([3], "callable"), ([add, add], "two tools"), ("add", "callable")],
)
def test_a_wrong_tool_is_refused_at_once(open_box, tools, words):
    with pytest.raises(ortet.InvalidError, match=words):
        open_box(tools=tools)


def test_a_name_that_is_no_identifier_gets_a_spelling(open_box):
    box = open_box(tools={"files/read.v2": lambda: 1, "import": lambda: 2, "2fa": lambda: 3})
    code = "tools.files_read_v2(), tools['files/read.v2'](), tools.import_(), tools.tool_2fa()"
    assert box.python(code).value == [1, 1, 2, 3]
    result = box.js("[await tools.files_read_v2(), await tools['2fa'](), await tools.import()]")
    assert result.value == [1, 3, 2]
    assert [call.tool for call in result.calls] == ["files/read.v2", "2fa", "import"]


def test_tools_given_once_serve_every_fork(open_box):
    box = open_box(tools=[add])
    box.python("plus = tools.add").check()
    snapshot = box.fork().snapshot()
    box.close()
    assert [each.value for each in snapshot.map([f"plus({n})" for n in range(9)])] == [
        *range(10, 19)
    ]
    assert snapshot.fork(fresh=True).js("await tools.add(1)").value == 11
    assert snapshot.fork(tools={"add": lambda a: -a}).python("plus(1)").value == -1
    assert snapshot.map(["plus(2)"], tools={"add": lambda a: -a})[0].value == -2
    assert snapshot.fork(tools=[]).python("plus(1)").error.type == "ToolNotFound"


def test_a_sandbox_in_a_cycle_with_its_tool_is_collected(runtime):
    class Agent:
        def __init__(self):
            self.box = ortet.Sandbox(runtime=runtime, tools=[self.act])

        def act(self):
            return 1

    agent = Agent()
    assert agent.box.python("tools.act()").value == 1
    box = weakref.ref(agent.box)
    del agent
    gc.collect()
    assert box() is None


# ---- Values.

VALUES = [
    None,
    True,
    "",
    "naïve 日本語 😀 \0 \ud800",
    b"\0\xff\x80",
    2**53 + 1,
    -(2**200),
    0.1,
    -math.inf,
    [1, [2.5, {"a": None}]],
    {"": b"", "k": {"__proto__": 1}},
]


def test_values_cross_intact_both_ways(open_box, language):
    seen = []
    box = open_box(tools={"give": lambda: VALUES, "keep": lambda value: seen.append(value)})
    code = {
        "python": "for value in tools.give(): tools.keep(value)",
        "js": "for (const value of await tools.give()) await tools.keep({value})",
    }[language]
    box.run(code, language).check()
    assert repr(seen) == repr(VALUES)


def test_fifty_megabytes_cross_both_ways(open_box, language):
    data = os.urandom(50_000_000)
    box = open_box(tools={"give": lambda: data, "same": lambda value: value == data})
    code = {"python": "tools.same(tools.give())", "js": "await tools.same(await tools.give())"}
    assert box.run(code[language], language).check().value is True


def test_numpy_scalars_cross_as_numbers(open_box):
    import numpy

    given = [
        numpy.int64(7),
        numpy.float32(0.5),
        numpy.bool_(True),
        numpy.arange(2),
        numpy.str_("a"),
    ]
    result = open_box(tools={"give": lambda: given}).python("repr(tools.give())")
    assert result.value == "[7, 0.5, True, [0, 1], 'a']"


def test_what_tools_commonly_return_crosses(open_box):
    @dataclasses.dataclass
    class Order:
        day: datetime.date
        total: decimal.Decimal
        state: enum.Enum
        tags: set

    order = Order(datetime.date(2026, 1, 2), decimal.Decimal("1.10"), enum.Enum("S", "a").a, {2, 1})
    box = open_box(tools={"give": lambda: (each for each in [order, range(2)])})
    plain = {"day": order.day, "total": order.total, "state": 1, "tags": {1, 2}}
    assert box.python("tools.give()").value == [plain, [0, 1]]


def test_an_answer_that_cannot_cross_is_the_guests_error(open_box):
    loop = []
    loop.append(loop)
    box = open_box(tools={"odd": lambda: [object()], "loop": lambda: loop, "echo": echo})
    code = "try: tools.odd()\nexcept TypeError as error: print(error)"
    assert "not <class 'object'>" in box.python(code).stdout
    assert "contains itself" in box.python("tools.loop()").error.message
    assert box.python("tools.echo(object())").error.type == "TypeError"


# ---- Errors.


class OutOfStock(KeyError):
    def __str__(self):
        return "none of ü left"


def raising(error):
    def fail():
        raise error

    async def fail_later():
        await asyncio.sleep(0)
        raise error

    return [fail, fail_later]


@pytest.mark.parametrize("tool", ["fail", "fail_later"])
def test_an_exception_is_caught_by_type_and_message(open_box, tool):
    box = open_box(tools=raising(ValueError("bad \0 order")))
    code = f"try: tools.{tool}()\nexcept ValueError as e: caught = type(e).__name__, str(e)\ncaught"
    assert box.python(code).value == ["ValueError", "bad \ufffd order"]
    box = open_box(tools=raising(OutOfStock()))
    for kind in "tools.OutOfStock", "KeyError", "tools.ToolError":
        assert box.python(code.replace("ValueError", kind)).value == [
            "OutOfStock",
            "none of ü left",
        ]
    result = box.js(f"await tools.{tool}().catch((e) => [e instanceof Error, e.name, e.message])")
    assert result.value == [True, "OutOfStock", "none of ü left"]
    (call,) = result.calls
    assert (call.status, call.error_type) == ("failed", "OutOfStock")


def test_the_hosts_traceback_stays_on_the_host(open_box, language):
    box = open_box(tools={"parse": lambda: json.loads("{")})
    error = box.run(CALL[language].format("parse"), language).error
    assert (error.kind, error.type, error.line) == ("exception", "JSONDecodeError", 1)
    assert "Expecting property name" in error.message
    assert "decoder.py" not in str(error) and "test_tools" not in str(error)


def test_a_tool_cannot_be_made_to_end_the_host(open_box, drive):
    for tool in "fail", "fail_later":
        result = drive(open_box(tools=raising(SystemExit(2))), f"tools.{tool}()")
        assert (result.error.kind, result.error.type) == ("exception", "SystemExit")


@pytest.mark.parametrize("tool", ["fail", "fail_later"])
def test_an_exception_for_the_host_stops_the_run_and_is_raised(open_box, drive, tool):
    class Abort(BaseException):
        pass

    box = open_box(tools=raising(Abort()))
    with pytest.raises(Abort):
        drive(box, f"tools.{tool}()")
    assert box.python("1").value == 1


def test_an_unknown_tool_is_named_with_near_ones(open_box, language):
    result = open_box(tools=[add]).run(CALL[language].format("ad"), language)
    assert result.error.type == "ToolNotFound" and "add" in result.error.message
    assert not result.calls and [call.tool for call in result.denied] == ["ad"]


# ---- Overlap.


def test_async_tools_overlap(open_box, language, drive):
    arrived = []

    async def meet(n: int):
        arrived.append(n)
        while len(arrived) < 50:
            await asyncio.sleep(0.001)
        return n * n

    result = drive(open_box(tools=[meet]), GATHER[language].format(50), language)
    assert result.check().value == [n * n for n in range(50)]


def test_slow_blocking_tools_overlap_up_to_a_limit(open_box, language, drive):
    together, threads = threading.Barrier(32, timeout=PATIENCE), set()

    def meet(n: int):
        threads.add(threading.get_ident())
        together.wait()
        return n

    result = drive(open_box(tools=[on_a_worker(meet)]), GATHER[language].format(64), language)
    assert result.check().value == [*range(64)]
    assert len(threads) >= 32


def test_the_guest_goes_on_while_a_tool_blocks(open_box, hanging, drive):
    box = open_box(tools=[on_a_worker(hanging.blocking), hanging.over.set])
    code = "const slow = tools.blocking(); setTimeout(() => tools.set(), 20); await slow"
    assert drive(box, code, "js").value == "late"


@pytest.mark.parametrize("slow", [1, 31, 40])
def test_an_answer_does_not_wait_for_the_calls_behind_it(open_box, hanging, drive, slow):
    opener = ortet.Tool(hanging.over.set, inline=True)
    box = open_box(tools=[on_a_worker(add), on_a_worker(hanging.blocking), opener])
    code = f"""const quick = tools.add(1)
        const slow = Array.from({{length: {slow}}}, () => tools.blocking())
        await quick; await tools.set(); (await Promise.all(slow)).length"""
    assert drive(box, code, "js").check().value == slow


def test_calls_that_wait_for_a_thread_are_dropped_with_their_run(open_box, hanging, drive):
    def meet(n: int):
        made.append(n)
        together.wait()
        hanging.blocking()

    made = []
    box = open_box(tools=[on_a_worker(meet)])
    together = threading.Barrier(32, box.interrupt, PATIENCE)
    assert drive(box, GATHER["js"].format(40), "js").error.kind == "interrupted"
    hanging.over.set()
    time.sleep(0.1)
    assert len(made) == 32


def test_a_lack_of_threads_for_tools_is_raised():
    script = """
        import asyncio, threading, time, ortet
        from concurrent.futures import ThreadPoolExecutor

        async def main():
            asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
            box = ortet.Sandbox(tools={"nap": lambda: time.sleep(0.01)})
            await box.arun("await tools.nap()", "js")
            threading.stack_size(1 << 60)
            try:
                await box.arun("for (;;) await Promise.all([tools.nap(), tools.nap()])", "js")
            except RuntimeError:
                threading.stack_size(0)
                print(box.js("6 * 7").value)

        asyncio.run(main())
    """
    assert run_host(script, timeout=PATIENCE) == "42\n"


def test_a_function_that_returns_an_awaitable_is_awaited(open_box, drive):
    box = open_box(tools={"later": lambda n: asyncio.sleep(0, n + 1)})
    assert drive(box, "tools.later(1)").value == 2


def test_async_tools_keep_one_loop_or_use_the_callers(open_box):
    async def loop_id():
        return id(asyncio.get_running_loop())

    box = open_box(tools=[loop_id])
    assert box.python("tools.loop_id()").value == box.fork().python("tools.loop_id()").value

    async def main():
        assert (await box.arun("tools.loop_id()")).value == await loop_id()

    asyncio.run(main())


def test_a_tool_may_run_another_sandbox(open_box, drive):
    async def inner():
        return 7

    async def outer():
        return child.python("tools.inner()").value

    leaf = open_box(tools=[inner])
    child = open_box(tools={"inner": lambda: leaf.python("tools.inner()").value})
    box = open_box(tools={"outer": outer, "again": lambda: box.python("1")})
    assert drive(box, "tools.outer()").value == 7
    assert drive(box, "tools.again()").error.type == "BusyError"


def test_tools_see_the_callers_context(open_box, drive):
    user = contextvars.ContextVar("user")

    async def later():
        return user.get()

    box = open_box(tools={"now": lambda: user.get(), "later": later})
    for name in "ann", "bo":
        user.set(name)
        assert drive(box, "tools.now(), tools.later()").value == [name, name]


def test_output_and_calls_keep_their_order_and_threads(open_box):
    seen = []

    def note(*what):
        seen.append((what[-1], threading.get_ident()))

    box = open_box(tools=[on_a_worker(note), ortet.Tool(note, name="here")])
    box.python("tools.note('a'); print('b', end=''); tools.here('c')", on_output=note).check()
    me = threading.get_ident()
    assert [(what, thread == me) for what, thread in seen] == [
        ("a", False),
        ("b", True),
        ("c", True),
    ]


def test_sync_tools_and_steps_run_one_at_a_time_on_the_callers_thread(open_box, language):
    threads, inside = set(), []

    def meet(n: int):
        threads.add(threading.get_ident())
        inside.append(n)
        time.sleep(0.01)
        return inside.pop(), len(inside)

    box = open_box(tools=[meet], steps=[lambda call: not threads.add(threading.get_ident())])
    result = box.run(GATHER[language].format(5), language)
    assert result.check().value == [[n, 0] for n in range(5)]
    assert threads == {threading.get_ident()}


def test_arun_keeps_sync_tools_off_its_loop_unless_they_are_inline(open_box):
    box = open_box(
        tools={"usual": lambda: threading.get_ident()}
        | {"inline": ortet.Tool(lambda: threading.get_ident(), "inline", inline=True)}
    )
    usual, inline = run_on_asyncio(box, "tools.usual(), tools.inline()").value
    assert usual != inline == threading.get_ident()


def test_the_loop_of_arun_sleeps_through_blocking_calls(open_box, language):
    class Counting(asyncio.SelectorEventLoop):
        alarms = 0

        def call_at(self, *args, **options):
            self.alarms += 1
            return super().call_at(*args, **options)

    box = open_box(tools={"nap": lambda: time.sleep(0.002)})
    code = "\n".join([CALL[language].format("nap")] * 200)
    with contextlib.closing(Counting()) as loop:
        assert len(loop.run_until_complete(box.arun(code, language)).check().calls) == 200
    assert loop.alarms < 40


def test_what_is_bound_to_the_callers_thread_serves_tools_and_sources(open_box):
    def query(sql):
        return db.execute(sql).fetchone()[0]

    class Source(ortet.FileSource):
        def stat(self, path):
            return ortet.FileInfo(query("select 1")) if path else ortet.FileInfo(is_dir=True)

        def list(self, path):
            return ["a"]

        def read(self, path, offset, size):
            return query("select x'78'")[offset:]

    tools = {"two": lambda: query("select 2"), "apart": on_a_worker(add)}
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        box = open_box(tools=tools, mounts=[ortet.Mount(Source(), "/m")])
        result = box.python("tools.two(), tools.apart(1), open('/m/a').read()")
    assert result.check().value == [2, 11, "x"]


# ---- Waiting.


@pytest.mark.parametrize("tool", ["blocking", "waiting"])
def test_waiting_has_a_bound_of_its_own(open_box, hanging, language, drive, tool):
    limits = ortet.Limits(timeout=PATIENCE, tool_wait=0.05)
    box = open_box(tools=[on_a_worker(getattr(hanging, tool)), add], limits=limits)
    result = drive(box, "kept = 5\n" + CALL[language].format(tool), language)
    assert result.error.type == "ToolTimeout" and not hanging.over.is_set()
    assert tool == "blocking" or hanging.cancelled.wait(PATIENCE)
    hanging.over.set()
    box = box.fork(limits=ortet.Limits(tool_wait=PATIENCE))
    assert (
        drive(
            box, "await tools.add(kept)" if language == "js" else "tools.add(kept)", language
        ).value
        == 15
    )


def test_a_tool_that_outlasts_the_bound_on_the_callers_thread_keeps_its_answer(open_box):
    made = []
    limits = ortet.Limits(timeout=PATIENCE, tool_wait=0.01)
    box = open_box(tools={"pay": lambda: made.append(time.sleep(0.05)) or "paid"}, limits=limits)
    result = box.python("print(tools.pay()); tools.pay()")
    assert (result.stdout, result.error.type, len(made)) == ("paid\n", "ToolTimeout", 1)


def test_waiting_does_not_count_as_running(open_box):
    box = open_box(tools={"nap": lambda: time.sleep(1.2)}, limits=ortet.Limits(tool_wait=PATIENCE))
    box.python("1")
    assert box.python("tools.nap(); 1", timeout=1).value == 1


@pytest.mark.parametrize("tool", ["blocking", "waiting"])
@pytest.mark.parametrize("stop", ["interrupt", "close"])
def test_waiting_can_be_interrupted(open_box, hanging, language, tool, stop):
    box = open_box(tools=[on_a_worker(getattr(hanging, tool))])
    waiting = Background(box, CALL[language].format(tool), language)
    assert hanging.entered.wait(PATIENCE)
    getattr(box, stop)()
    result = waiting.result()
    assert result.error.kind == "interrupted" and len(result.calls) == 1
    hanging.over.set()  # The late answer finds no run.
    assert box.closed or box.run("6 * 7", language).value == 42


@pytest.mark.parametrize("tool", ["blocking", "waiting"])
def test_cancelling_arun_ends_the_wait(open_box, hanging, tool):
    box = open_box(tools=[getattr(hanging, tool), add])

    async def main():
        task = asyncio.create_task(box.arun(f"tools.{tool}()"))
        assert await asyncio.to_thread(hanging.entered.wait, PATIENCE)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert (await box.arun("tools.add(1)")).value == 11

    asyncio.run(main())
    assert hanging.cancelled.is_set() == (tool == "waiting")


@pytest.mark.parametrize("inline", [None, False])
@pytest.mark.parametrize("code", ["tools.ctrl_c(600)", "tools.ctrl_c(0)\nwhile 1: tools.add(1)"])
def test_ctrl_c_is_raised_and_a_hung_tool_does_not_hold_up_exit(code, inline):
    script = f"""
        import os, sys, time, ortet
        def ctrl_c(seconds):
            os.kill(os.getpid(), {signal.SIGINT.value})
            time.sleep(seconds)
        limits = ortet.Limits(timeout=600, tool_calls=10**9)
        ctrl_c = ortet.Tool(ctrl_c, inline={inline})
        box = ortet.Sandbox(tools={{"ctrl_c": ctrl_c, "add": lambda a: a + 1}}, limits=limits)
        try:
            box.python(sys.argv[1])
        except KeyboardInterrupt:
            print(box.python("tools.add(1)").value)
    """
    assert run_host(script, code, timeout=PATIENCE) == "2\n"


def test_an_async_tool_that_ends_its_loop_spoils_no_later_run(open_box):
    async def leave():
        raise SystemExit

    async def spoil():
        asyncio.get_running_loop().call_soon(asyncio.get_running_loop().stop)
        await asyncio.sleep(0.01)
        await asyncio.wait([task := asyncio.create_task(leave())])
        return type(task.exception()).__name__

    box = open_box(tools=[spoil])
    assert [box.python("tools.spoil()").value for _ in range(2)] == ["SystemExit"] * 2


def test_an_async_tool_that_blocks_its_loop_spoils_no_later_run(open_box, hanging):
    async def stuck():
        hanging.blocking()

    async def fine():
        return 1

    box = open_box(tools=[stuck, fine])
    assert box.fork(limits=ortet.Limits(tool_wait=0.1)).python("tools.stuck()").error
    assert hanging.entered.wait(PATIENCE)
    assert box.python("tools.fine()").value == 1


def test_a_loop_of_calls_still_times_out(open_box, drive):
    box = open_box(tools=[add], limits=ortet.Limits(tool_calls=10**9))
    assert drive(box, "while True: tools.add(1)", timeout=0.1).error.kind == "timeout"


@pytest.mark.parametrize("inline", [None, False])
def test_calls_of_any_length_and_interrupts_at_any_moment_lose_nothing(open_box, drive, inline):
    chance = random.Random(5)
    pauses = [chance.choice([0, 0, 0, 0.003, 0.005, 0.009]) for _ in range(40)]
    made = []

    def take(n: int):
        made.append(n)
        time.sleep(pauses[n])
        return n

    box = open_box(tools=[ortet.Tool(take, inline=inline)])
    code = """[await tools.take(0), await tools.take(1),
        ...await Promise.all(rest.map((n) => tools.take(n)))]"""
    for _ in range(4):
        stopper = threading.Timer(chance.random() / 50, (fork := box.fork()).interrupt)
        stopper.start()
        result = drive(
            fork, "while True: tools.take(n); n = (n + 1) % 40", inputs={"n": 0}, timeout=0.2
        )
        assert result.error.kind in ("interrupted", "timeout")
        stopper.join()
        made = []
        assert drive(fork, code, "js", inputs={"rest": [*range(2, 40)]}).value == [*range(40)]
        assert set(made) == set(range(40)) and len(made) <= 41  # One may be the stopped run's.


def test_a_run_has_a_limit_of_calls(open_box, language):
    box = open_box(tools={"one": lambda: 1}, limits=ortet.Limits(tool_calls=3))
    loop = {"python": "while True: tools.one()", "js": "for (;;) await tools.one()"}[language]
    result = box.run(loop, language)
    assert (result.error.kind, len(result.calls)) == ("limit", 3)
    assert box.run(CALL[language].format("one"), language).value == 1


def test_tools_work_in_a_forked_process():
    script = """
        import os, ortet
        async def later(): return 1
        box = ortet.Sandbox(tools=[ortet.Tool(lambda: 1, "now", inline=False), later])
        total = lambda: box.python("tools.now() + tools.later()", timeout=120).value
        assert total() == 2
        if os.fork() == 0:
            os._exit(total())
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert run_host(script, timeout=PATIENCE) == "2\n"
