"""Python may await a tool's call wherever it could await a coroutine. The call is made once."""

import asyncio
from datetime import date
from fractions import Fraction

import pytest
from support import PATIENCE

ANSWERS = [
    None,
    True,
    1,
    1.0,
    2**70,
    "text",
    b"bytes",
    [1],
    {"a": [2]},
    {3},
    date(2000, 1, 2),
    Fraction(1, 3),
]

# Each gives the answer of tools.give(n).
POSITIONS = [
    "await tools.give(n)",
    "await tools.give(n=n)",
    "await tools.give(**{'n': n})",
    "await tools['give'](*[n])",
    "from tools import give\nawait give(n)",
    "async def main(): return await tools.give(n)\nasyncio.run(main())",
    "call = tools.give(n)\nawait call",
    "def wrapper(): return tools.give(n)\nawait wrapper()",
    "(await asyncio.gather(tools.give(n), asyncio.sleep(0)))[0]",
    "(await asyncio.gather(*map(tools.give, [n])))[0]",
    "calls = [tools.give(n)]\nlen(calls)\n(await asyncio.gather(*calls))[0]",
    "await asyncio.wait_for(tools.give(n), 100)",
    "await asyncio.shield((lambda: tools.give(n))())",
    "await asyncio.create_task(tools.give(n))",
    "await asyncio.create_task((lambda: tools.give(n))())",
    "async with asyncio.TaskGroup() as group: t = group.create_task(tools.give(n))\nt.result()",
    "[await each for each in asyncio.as_completed([tools.give(n)])][0]",
    "(await asyncio.wait([tools.give(n)]))[0].pop().result()",
    "asyncio.run(tools.give(n))",
    "asyncio.get_event_loop().run_until_complete(tools.give(n))",
    "await asyncio.to_thread(tools.give, n)",
]


@pytest.fixture
def made():
    return []


@pytest.fixture
def box(open_box, made):
    arrived = []

    def give(n: int):
        made.append(n)
        return ANSWERS[n]

    async def meet(n: int):
        arrived.append(n)
        while len(arrived) < 3:
            await asyncio.sleep(0.001)
        if n == 1:
            raise KeyError("one")
        return n

    box = open_box(tools={"give": give, "meet": meet, "create_task": lambda title: title})
    box.python("import asyncio").check()
    return box


@pytest.mark.parametrize("code", POSITIONS)
def test_an_awaited_call_gives_its_answer(box, made, code):
    for n, answer in enumerate(ANSWERS):
        result = box.python(code, inputs={"n": n}).check()
        assert (result.value, type(result.value), result.stderr) == (answer, type(answer), "")
    assert made == [*range(len(ANSWERS))]


@pytest.mark.parametrize(
    "calls",
    [
        "tools.meet(0), tools.meet(1), tools.meet(n=2)",
        "*(tools.meet(n) for n in range(3))",
        "*[tools.meet(**{'n': n}) for n in range(3)]",
        "*listed",
        "*appended",
        "*map(meet, range(3))",
    ],
)
def test_gathered_calls_overlap_and_fail_apart(box, calls):
    before = {
        "*listed": "listed = [tools.meet(n) for n in range(3)]",
        "*appended": "appended = []\nfor n in range(3): appended.append(tools.meet(n))",
    }.get(calls, "async def meet(n): return await tools.meet(n)")
    code = (
        f"{before}\na, b, c = await asyncio.gather({calls}, return_exceptions=True)\na, repr(b), c"
    )
    assert box.python(code, timeout=PATIENCE).check().value == [0, "KeyError(\"'one'\")", 2]


def test_equal_answers_stay_apart(box):
    found = box.python("await asyncio.gather(*map(tools.give, [1, 2, 3, 7, 7]))").value
    assert repr(found) == "[True, 1, 1.0, [1], [1]]"


@pytest.mark.parametrize(
    "code",
    [
        "await asyncio.sleep(0)\ntools.give(5)",
        "await asyncio.sleep(0, tools.give(5))",
        "await tools.create_task(tools.give(5))",
        "await asyncio.sleep(0, *map(tools.give, [5]))",
        "def gather(x): return x\nawait asyncio.sleep(0)\ngather(tools.give(5))",
        "x = tools.give(5)\ny = x.lower()\nawait asyncio.gather(x)\ny",
        "(await asyncio.gather(asyncio.sleep(0, tools.give(5))))[0]",
    ],
)
def test_a_plain_call_gives_a_plain_value(box, made, code):
    assert (box.python(code).check().value, made) == ("text", [5])


def test_other_values_still_cannot_be_awaited(box):
    assert box.python("import inspect; inspect.isawaitable(x := tools.give(7))").value is False
    error = box.python("await [1]").error
    assert (error.type, error.message) == (
        "TypeError",
        "object list can't be used in 'await' expression",
    )
    assert box.python("await x").value == [1]
