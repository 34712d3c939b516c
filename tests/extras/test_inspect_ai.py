"""Inspect AI's own checks of a provider, and whole evaluations with a scripted model."""

import asyncio

import ortet
import pytest
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, get_model
from inspect_ai.scorer import Score, scorer
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash, python
from inspect_ai.util import OutputLimitExceededError, SandboxUserUnsupportedError, sandbox
from inspect_ai.util._sandbox import self_check
from ortet.adapters.inspect_ai import OrtetSandboxEnvironment, register

# These add an account as root. Inspect's own local provider is excused from them too.
NEED_ROOT = {"test_exec_as_user", "test_read_file_as_user", "test_write_file_as_user"}


async def checked(check):
    environments = await OrtetSandboxEnvironment.sample_init("task", None, {})
    try:
        return await check(environments["default"])
    finally:
        await OrtetSandboxEnvironment.sample_cleanup("task", None, environments, False)


def test_the_self_checks():
    """Side by side, since several only sleep."""

    async def all_of_them():
        checks = [checked(getattr(self_check, name)) for name in self_check.__all__]
        return await asyncio.gather(*checks, return_exceptions=True)

    outcomes = dict(zip(self_check.__all__, asyncio.run(all_of_them()), strict=True))
    failures = {name: error for name, error in outcomes.items() if error}
    assert len(outcomes) >= 44
    assert {name: error for name, error in failures.items() if name not in NEED_ROOT} == {}
    assert [type(failures.get(name)) for name in NEED_ROOT] == [SandboxUserUnsupportedError] * 3


def test_words_stay_text_and_a_command_may_return_126():
    async def check(env):
        await env.write_file("a b/$(x).txt", "\ufeffone\r\n")
        listed = await env.exec(["ls"], cwd="a b", env={"A": "'; exit 3"})
        assert (listed.stdout, await env.read_file("a b/$(x).txt")) == (
            "$(x).txt\n",
            "\ufeffone\r\n",
        )
        assert (await env.exec(["/bin/sh", "-c", "/etc/passwd"])).returncode == 126
        assert (await env.exec(["no-such-command"])).returncode == 127
        assert "nowhere" in (await env.exec(["ls"], cwd="nowhere")).stderr
        await env.exec(["chmod", "-w", "a b"])
        with pytest.raises(PermissionError):
            await env.write_file("a b/new/file", "")
        with pytest.raises(OutputLimitExceededError):
            await env.exec(["head", "-c", "11M", "/dev/zero"])

    asyncio.run(checked(check))


@scorer(metrics=[])
def answer_file():
    async def score(state, target):
        return Score(value=await sandbox().read_file("answer.txt"))

    return score


def evaluate(tmp_path, kind, samples, *calls):
    def reply(messages, *_):
        done = sum(message.role == "tool" for message in messages)
        if done == len(calls):
            return ModelOutput.from_content("mockllm", "done")
        return ModelOutput.for_tool_call("mockllm", *calls[done])

    solver = [use_tools(bash(), python()), generate()]
    task = Task(dataset=samples, solver=solver, scorer=answer_file(), sandbox=kind)
    model = get_model("mockllm/model", custom_outputs=reply, memoize=False)
    [log] = eval(task, model=model, log_dir=str(tmp_path / "logs"), display="none")
    return log


def scores(log):
    assert log.status == "success", log.error
    return [sample.scores["answer_file"].value for sample in log.samples]


def test_an_evaluation_with_files_and_setup(tmp_path):
    samples = [
        Sample("Double it.", files={"in.txt": str(n)}, setup="#!/bin/bash\ncp in.txt /tmp/n")
        for n in range(3)
    ]
    double = "print(2 * int(open('/tmp/n').read()), file=open('out', 'a'))"
    calls = [("python", {"code": double}), ("bash", {"command": "cat out >> answer.txt"})]
    assert scores(evaluate(tmp_path, "ortet", samples, *calls)) == ["0\n", "2\n", "4\n"]


def test_samples_start_from_a_snapshot_with_budgets_of_their_own(tmp_path):
    base = ortet.Sandbox(files={"answer.txt": "base "}).snapshot()
    base.save(tmp_path / "base.ortet")
    samples = [Sample("Go."), Sample("Go.")]
    add = ("bash", {"command": "tool lucky >> answer.txt; tool lucky >> answer.txt"})
    policy = {"tools": {"lucky": {"max_calls": 1}}}
    kind = register("lucky", base, tools={"lucky": lambda: 7}, policy=policy)
    assert scores(evaluate(tmp_path, kind, samples, add)) == ["base 7\n"] * 2
    stored = ("ortet", str(tmp_path / "base.ortet"))
    assert scores(evaluate(tmp_path, stored, samples, add)) == ["base "] * 2


def test_a_dockerfile_is_refused_by_name(tmp_path):
    (tmp_path / "Dockerfile").write_text("FROM debian\n")
    with pytest.raises(ortet.InvalidError, match="runs no Dockerfile"):
        asyncio.run(OrtetSandboxEnvironment.task_init("task", str(tmp_path / "Dockerfile")))
