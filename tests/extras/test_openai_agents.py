"""The OpenAI Agents SDK's own loop, with a scripted model."""

import asyncio
import functools
import gc
import weakref

import ortet
import pytest
from agents import Agent, RunConfig, Runner, RunState, SQLiteSession, ToolCallOutputItem
from agents.testing import ScriptedModel, assistant_message, function_call
from openai.types.responses import ResponseFunctionShellToolCall
from ortet.adapters.openai_agents import Conversations, code_tool, shell_tool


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


def test_a_strange_max_output_length_does_not_cut_everything():
    def output(most):
        return outputs_of([code_tool(max_output_length=most)], [code(1, "42", "js")])[0].output

    assert output(2**64) == "42"
    assert "error" in output(None)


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


def converse(tools, *calls, history=(), is_streamed=False, **options):
    """The calls' outputs, and the history. It approves whatever is asked."""

    async def run(given):
        if not is_streamed:
            return await Runner.run(agent, given, run_config=config, **options)
        result = Runner.run_streamed(agent, given, run_config=config, **options)
        async for _ in result.stream_events():
            pass
        return result

    model = ScriptedModel([*([call] for call in calls), [assistant_message("Done.")]])
    agent, config = (
        Agent(name="analyst", model=model, tools=tools),
        RunConfig(tracing_disabled=True),
    )
    result = asyncio.run(run([*history, {"role": "user", "content": "Go."}]))
    while result.interruptions:
        state = asyncio.run(RunState.from_string(agent, result.to_state().to_string()))
        state.approve(*state.get_interruptions())
        result = asyncio.run(run(state))
    outputs = [item.output for item in result.new_items if isinstance(item, ToolCallOutputItem)]
    return outputs, result.to_input_list()


LOOK = "globals().get('x', 0)"


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize("needs_approval", [False, True])
def test_a_conversation_is_known_by_its_history(needs_approval, is_streamed):
    talk = functools.partial(
        converse, [code_tool(needs_approval=needs_approval)], is_streamed=is_streamed
    )
    outputs, ann = talk(code(1, "x = 7"), code(2, "x"))
    assert outputs[1] == "7"
    outputs, bob = talk(code(1, LOOK))
    assert outputs == ["0"]
    assert talk(code(3, "x += 1"), code(4, "x"), history=ann)[0][1] == "8"
    assert talk(code(5, LOOK), history=ann)[0] == ["7"]
    assert talk(code(6, LOOK), history=bob)[0] == ["0"]


def test_sessions_and_both_tools_in_one_conversation():
    shared = Conversations(files={"n": "1\n"})
    tools = [code_tool(shared), shell_tool(shared)]
    ann, bob = SQLiteSession("ann"), SQLiteSession("bob")
    converse(tools, shell(1, "echo 2 >> n"), session=ann)
    assert converse(tools, code(1, "open('n').read().split()"), session=bob)[0] == ["['1']"]
    assert converse(tools, code(2, "open('n').read().split()"), session=ann)[0] == ["['1', '2']"]
    ann.close(), bob.close()
    with pytest.raises(ortet.InvalidError, match="give the options"):
        code_tool(shared, env={})


def test_histories_that_look_alike_lead_to_neither_sandbox():
    tools = [code_tool(tools={"secret": iter([1, 2]).__next__})]
    _, ann = converse(tools, code(1, "x = tools.secret()"))
    converse(tools, code(1, "x = tools.secret()"))
    [output], _ = converse(tools, code(2, LOOK), history=ann)
    assert "new sandbox" in output and output.endswith("\n0")


def test_named_conversations_and_their_cap(caplog):
    shared = Conversations(max_conversations=2)
    tools = [code_tool(shared, conversation=lambda run: run.context)]
    converse(tools, code(1, "x = 7"), context="ann")
    assert converse(tools, code(1, LOOK), context="bob")[0] == ["0"]
    dropped = weakref.ref(shared.sandbox("bob"))
    assert converse(tools, code(1, LOOK), context="ann")[0] == ["7"]
    converse(tools, code(1, LOOK))
    gc.collect()
    assert dropped() is None and "max_conversations" in caplog.text
    assert shared.sandbox("ann").python("x").value == 7


@pytest.mark.parametrize("fresh", [False, True])
def test_only_fresh_renews_a_budget(fresh):
    policy = {"tools": {"pay": {"max_calls": 1}}}
    tools = [code_tool(tools={"pay": lambda: 1}, policy=policy, fresh=fresh)]
    outputs, ann = converse(tools, code(1, "tools.pay()"))
    assert outputs == ["1"]
    assert "ToolDenied" in converse(tools, code(2, "tools.pay()"), history=ann)[0][0]
    assert (converse(tools, code(3, "tools.pay()"))[0] == ["1"]) == fresh


def test_each_conversation_is_recorded(tmp_path):
    tools = [code_tool(record=tmp_path / "calls.journal")]
    converse(tools, code(1, "'from ann'"))
    converse(tools, code(1, "'from bob'"))
    del tools
    gc.collect()
    journals = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert b"from ann" in journals and b"from bob" in journals
