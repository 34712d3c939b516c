"""smolagents' own loop, with a scripted model."""

import datetime
import threading
from collections import Counter
from typing import Any, NamedTuple

import numpy
import ortet
import pytest
from ortet.adapters.smolagents import OrtetExecutor
from smolagents import ChatMessage, CodeAgent, FinalAnswerTool, LocalPythonExecutor, Model, tool
from support import runtime_for


class Scripted(Model):
    def __init__(self, *codes):
        super().__init__()
        self.codes = list(codes)

    def generate(self, messages, **options):
        return ChatMessage(role="assistant", content=f"<code>\n{self.codes.pop(0)}\n</code>")


@tool
def price(item: str, count: int = 1) -> int:
    """The price of an item.

    Args:
        item: Its name.
        count: How many.
    """
    return {"tea": 4}[item] * count


def agent_for(*codes, tools=(price,), executor=None, **options):
    executor = executor or OrtetExecutor()
    return CodeAgent([*tools], Scripted(*codes), executor=executor, verbosity_level=-1, **options)


def test_the_loop_keeps_state_shows_errors_and_ends_at_the_final_answer():
    with agent_for(
        "import platform; total = price('tea', count=n); print(platform.machine()); total",
        "print('before'); price('gold')",
        "while True: pass",
        "try:\n    final_answer({'total': total + price(item='tea'), 'tags': {'a'}})\n"
        "except Exception: pass\nopen('after', 'w')",
        "final_answer(answer=total)",
        executor=OrtetExecutor(limits=ortet.Limits(timeout=2)),
    ) as agent:
        assert agent.run("Add up.", additional_args={"n": 3}) == {"total": 16, "tags": {"a"}}
        first, failed, endless, _ = agent.memory.steps[1:]
        assert "wasm32" in first.observations and first.action_output == 12
        assert "before" in failed.observations and "KeyError" in str(failed.error)
        assert "time" in str(endless.error)
        assert not agent.python_executor.sandbox.files.exists("after")
        assert agent.run("Again.", reset=False) == 12
    assert agent.python_executor.sandbox.closed


def test_a_policy_governs_the_agents_tools_and_the_sandboxes_own():
    rules = {"price": {"args": {"properties": {"count": {"maximum": 5}}}}, "own": {}}
    rules["risky"] = {"approve": True}
    with ortet.Sandbox(
        tools={"own": lambda: 1, "risky": lambda: 2}, policy={"tools": rules}
    ) as box:
        box.python("x = 10")
        codes = (
            "price('tea', 6)",
            "tools.risky()",
            "final_answer(price('tea', 5) + tools.own() + x)",
        )
        agent = agent_for(*codes, executor=OrtetExecutor(box))
        assert agent.run("Buy.") == 31
        assert ["ToolDenied" in str(step.error) for step in agent.memory.steps[1:3]] == [True] * 2
        assert not box.closed


def test_managed_agents_and_a_custom_final_answer():
    class Shouted(FinalAnswerTool):
        def forward(self, answer):
            return answer.upper()

    helper = agent_for("final_answer('inner')", name="helper", description="Helps.")
    agent = agent_for(
        "final_answer(helper(task='Go.'))", tools=[Shouted()], managed_agents=[helper]
    )
    assert "INNER" in agent.run("Delegate.")


class Pair(NamedTuple):
    x: int
    y: int


@tool
def same(value: Any) -> Any:
    """Gives its argument back.

    Args:
        value: Anything.
    """
    return value


@pytest.mark.parametrize(
    "code",
    [
        "prices * 2",
        "(point == (1, 2), point, pair[0], counts['absent'], nested[0]['a'].sum().item())",
        "[same(point), same({(1, 2): {3}}), same(prices) + 1]",
        "final_answer((prices[:1], {point: 1}))",
    ],
)
def test_code_computes_as_under_smolagents_own_executor(code):
    outputs = []
    for executor in LocalPythonExecutor([]), OrtetExecutor(runtime=runtime_for("science")):
        prices = numpy.array([1, 2, 3])
        variables = {"prices": prices, "point": (1, 2), "pair": Pair(3, 4)}
        executor.send_variables({**variables, "counts": Counter("a"), "nested": [{"a": prices}]})
        executor.send_tools({"same": same, "final_answer": FinalAnswerTool()})
        outputs.append(repr(executor(code).output))
    assert outputs[0] == outputs[1]


def test_an_array_is_refused_where_it_would_become_a_list():
    with pytest.raises(ortet.InvalidTypeError, match="'prices' .* need the science pack"):
        OrtetExecutor(runtime=runtime_for("python")).send_variables({"prices": [numpy.ones(2)]})


def test_variables_that_are_not_plain_and_long_output():
    executor = OrtetExecutor(max_print_outputs_length=100)
    executor.send_variables({"day": datetime.date(2030, 1, 2)})
    assert executor("day.year").output == 2030
    assert executor("day").output == datetime.date(2030, 1, 2)
    assert executor("range(2)").output == "range(0, 2)"
    assert "truncated" in executor("print('x' * 1000)").logs
    with pytest.raises(ortet.InvalidTypeError, match="'lock' cannot be sent"):
        executor.send_variables({"lock": threading.Lock()})


LOOK = "import os; final_answer([os.listdir(), sorted({'x', 'n', 'base'} & {*globals()})])"


def test_a_reset_or_another_agent_is_another_conversation():
    executor = OrtetExecutor()
    executor.sandbox.python("base = 1")
    ann = agent_for("x = 1; open('f', 'w'); final_answer(0)", LOOK, LOOK, executor=executor)
    ann.run("Note it.", additional_args={"n": 1})
    with agent_for(LOOK, executor=executor) as bob:
        assert bob.run("Look.", reset=False) == [[], ["base"]]
    *_, last = ann.run("Look.", reset=False, stream=True)
    assert last.output == [["f"], ["base", "n", "x"]]
    earlier = executor.sandbox
    assert ann.run("Look.") == [[], ["base"]] and earlier.closed

    agent = agent_for("x = 1; final_answer(0)", LOOK, executor=OrtetExecutor(keep_state=True))
    assert [agent.run("Note it."), agent.run("Look.")] == [0, [[], ["x"]]]


@pytest.mark.parametrize("fresh", [False, True])
def test_only_fresh_renews_a_budget(fresh):
    executor = OrtetExecutor(policy={"tools": {"price": {"max_calls": 1}}}, fresh=fresh)
    code = "try: final_answer(price('tea'))\nexcept tools.ToolDenied: final_answer('denied')"
    agent = agent_for(*[f"import tools\n{code}"] * 2, executor=executor)
    assert [agent.run("Buy."), agent.run("Buy.")] == [4, 4 if fresh else "denied"]
