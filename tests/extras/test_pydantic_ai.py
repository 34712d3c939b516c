"""Pydantic AI's conformance suite, and its own loop with a scripted model."""

import asyncio
import errno
import weakref

import ortet
import pytest
from ortet.adapters.pydantic_ai import OrtetWorkspace, OrtetWorkspaceBackend
from pydantic_ai import Agent, ModelResponse, RunContext, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.workspaces import (
    WorkspaceOutputLimitError,
    WorkspaceTimeoutError,
    WorkspaceUnavailableError,
    conformance,
)


@pytest.fixture
def anyio_backend():
    return "asyncio"


class TestConformance(conformance.WorkspaceBackendSuite):
    @pytest.fixture
    def backend(self):
        return OrtetWorkspaceBackend()

    @pytest.fixture
    def fresh_backend(self):
        return OrtetWorkspaceBackend

    @pytest.fixture
    def attach_backend(self):
        return lambda ref: OrtetWorkspaceBackend(ref=ref)

    @pytest.fixture
    def destroy_environment(self):
        async def destroy(backend):
            backend.sandbox.close()

        return destroy

    @pytest.fixture
    def can_detect_exit_with_inherited_output_pipes(self):
        return False  # As over ssh, a command waits for the jobs that hold its output.

    async def test_a_backend_attached_by_ref_reaches_a_detached_process(self, backend):
        """The suite's own polls a file, during which no process has turns. This runs a command."""
        job = "until [ -f go ]; do sleep 0.01; done; touch done"
        await backend.run(f"setsid sh -c '{job}' >/dev/null 2>&1 &", shell=True)
        wait = "touch go; until [ -f done ]; do sleep 0.01; done"
        assert (await OrtetWorkspaceBackend(ref=backend.ref).run(wait, shell=True)).exit_code == 0


def scripted(messages, info):
    """Runs the user's prompt as a command, and answers with its output."""
    part = messages[-1].parts[-1]
    if isinstance(part, ToolReturnPart):
        return ModelResponse([TextPart(part.content)])
    return ModelResponse([ToolCallPart("execute", {"command": part.content})])


def test_a_conversation_keeps_its_sandbox():
    workspaces = OrtetWorkspace(files={"n": "20"})
    agent = Agent(FunctionModel(scripted), capabilities=[workspaces])
    agent.instrument = False
    refs = []

    @agent.tool
    async def execute(ctx: RunContext, command: str) -> str:
        result = await ctx.workspace.run(command, shell=True)
        refs.append(ctx.workspace.ref)
        return result.stdout + result.stderr

    async def converse():
        first = await agent.run("""python3 -c 'print(int(open("n").read()) + 1)' | tee m""")
        assert first.output == "21\n"
        assert (await agent.run("ls", message_history=first.all_messages())).output == "m\nn\n"
        assert (await agent.run("ls")).output == "n\n"
        assert refs[0] == refs[1] != refs[2]
        with pytest.raises(WorkspaceUnavailableError):
            await OrtetWorkspace().backend(refs[0]).working_dir()
        workspaces.destroy(refs[0])
        with pytest.raises(WorkspaceUnavailableError):
            await agent.run("ls", message_history=first.all_messages())

    asyncio.run(converse())


@pytest.mark.anyio
async def test_limits_and_commands_side_by_side():
    backend = OrtetWorkspaceBackend(limits=ortet.Limits(output=1000, disk=1 << 20))
    commands = (backend.run(f"sleep 0.0{3 - n}; echo {n} >> log", shell=True) for n in range(3))
    await asyncio.gather(*commands)
    assert await backend.read_bytes("/home/user/log") == b"0\n1\n2\n"
    with pytest.raises(WorkspaceOutputLimitError) as flood:
        await backend.run(["seq", "1000"])
    assert flood.value.stdout.startswith("1\n2\n")
    with pytest.raises(WorkspaceTimeoutError) as late:
        await backend.run("echo so far; sleep 600", shell=True, timeout=3)
    assert late.value.stdout == "so far\n"
    with pytest.raises(OSError) as full:
        await backend.write_bytes("/tmp/big", b"x" * (2 << 20))
    assert full.value.errno == errno.ENOSPC
    await backend.run(["ln", "-s", "/home", "/tmp/homes"])
    with pytest.raises(ValueError, match="working directory"):
        await backend.remove("/tmp/homes/user")


def test_the_longest_unused_conversation_makes_room():
    workspaces = OrtetWorkspace(max_conversations=2)

    def start():
        backend = workspaces.backend()
        return weakref.ref(backend.sandbox), backend.ref

    (kept, first), (dropped, second) = start(), start()
    assert workspaces.backend(first).sandbox is kept()
    start()
    assert workspaces.backend(first).sandbox is kept() and dropped() is None
    with pytest.raises(WorkspaceUnavailableError, match="max_conversations"):
        asyncio.run(workspaces.backend(second).working_dir())
