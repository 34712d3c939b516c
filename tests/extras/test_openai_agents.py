"""The OpenAI Agents SDK's own loop, with a scripted model."""

import asyncio

import ortet
import pytest
from agents import Agent, RunConfig, Runner, ToolCallOutputItem
from agents.testing import ScriptedModel, assistant_message, function_call
from openai.types.responses import ResponseFunctionShellToolCall
from ortet.adapters.openai_agents import code_tool, shell_tool


def outputs_of(tools, *turns):
    model = ScriptedModel([*turns, [assistant_message("Done.")]])
    agent = Agent(name="analyst", model=model, tools=tools)
    result = asyncio.run(Runner.run(agent, "Go.", run_config=RunConfig(tracing_disabled=True)))
    assert result.final_output == "Done."
    return [item for item in result.new_items if isinstance(item, ToolCallOutputItem)]


def code(number, text, language="python"):
    return function_call("run_code", {"code": text, "language": language}, call_id=f"c{number}")


def shell(number, *commands, **action):
    action = {"commands": commands, **action}
    return ResponseFunctionShellToolCall(
        type="shell_call", id=f"s{number}", call_id=f"s{number}", status="completed", action=action
    )


def test_the_code_tool():
    def orders(customer: str) -> list[int]:
        """Orders of one customer."""
        return [3, 4]

    tool = code_tool(tools=[orders], max_output_length=1000)
    assert "Orders of one customer" in tool.description
    plot = "class Plot:\n    def _repr_png_(self): return b'\\x89PNG'\nPlot()"
    side_by_side = [
        code(1, "import time; time.sleep(0.1); x = tools.orders('c')"),
        code(2, "sum(x)"),
    ]
    later = [code(3, "print('a'); y"), code(4, "[1, 2].length", "js"), code(5, "print('z' * 9999)")]
    items = outputs_of([tool], side_by_side, later, [code(6, plot)])
    quiet, total, failed, js, long, (_, picture) = (item.output for item in items)
    assert ("no output" in quiet, total, js) == (True, "7", "2")
    assert failed.startswith("a\n") and "NameError" in failed
    assert len(long) < 1100 and "characters cut" in long
    assert picture.image_url == "data:image/png;base64,iVBORw=="


def test_the_shell_tool_shares_a_sandbox_with_the_code_tool():
    with ortet.Sandbox() as box:
        _, ran, late = outputs_of(
            [code_tool(box), shell_tool(box)],
            [code(1, "open('n', 'w').write('2\\n1\\n')")],
            [shell(2, "cd /tmp; echo no >&2; exit 3", "sort n | python3 -c 'print(input())'")],
            [shell(3, "echo so far; sleep 600", "touch never", timeout_ms=3000)],
        )
        assert [(e["stdout"], e["stderr"], e["outcome"]) for e in ran.raw_item["output"]] == [
            ("", "no\n", {"type": "exit", "exit_code": 3}),
            ("1\n", "", {"type": "exit", "exit_code": 0}),
        ]
        (entry,) = late.raw_item["output"]
        assert (entry["stdout"], entry["outcome"]) == ("so far\n", {"type": "timeout"})
        assert not box.files.exists("never")
        with pytest.raises(ortet.InvalidError, match="used as it is"):
            shell_tool(box, env={})
