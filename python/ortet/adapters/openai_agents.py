"""Tools for the OpenAI Agents SDK: Agent(name="analyst", tools=[code_tool()])."""

from __future__ import annotations

import base64
from typing import Any, Literal

# ruff: noqa: E402
from .._extras import require

require("agents", "openai-agents")

from agents import (
    FunctionTool,
    ShellCallOutcome,
    ShellCommandOutput,
    ShellCommandRequest,
    ShellResult,
    ShellTool,
    ToolOutputImage,
    ToolOutputText,
    function_tool,
)

from .._errors import NoGuestError
from .._notebook import shorten
from .._result import Result
from ._shared import (
    Source,
    arun,
    as_script,
    join_lines,
    open_sandbox,
    stderr_of,
    timed_out,
)

__all__ = ["code_tool", "shell_tool"]

_CUT = "[The rest of the output passed the sandbox's limit.]"
# The API refuses a whole request for one picture that is not what it claims to be.
_PICTURES = {"image/png": b"\x89PNG", "image/jpeg": b"\xff\xd8\xff"}
_MOST_PICTURES = 8
_MOST_PICTURE_BYTES = 3 << 20


def _pictures(result: Result) -> list[ToolOutputImage]:
    found = [
        ToolOutputImage(image_url=f"data:{kind};base64,{base64.b64encode(data).decode()}")
        for forms in result.displays
        for kind, start in _PICTURES.items()
        if isinstance(data := forms.get(kind), bytes)
        and data.startswith(start)
        and len(data) <= _MOST_PICTURE_BYTES
    ]
    return found[:_MOST_PICTURES]


def _report(result: Result) -> str:
    shown = [forms.get("text/plain") for forms in result.displays]
    text = join_lines(
        result.stdout,
        result.stderr,
        _CUT if result.truncated else None,
        *(each for each in shown if isinstance(each, str) and each != result.text),
        result.text,
        str(result.error) if result.error else None,
        "[All that this run changed was undone.]" if result.rolled_back else None,
    )
    return text or "[The code ran, and gave no output.]"


def code_tool(
    source: Source = None,
    *,
    name: str = "run_code",
    max_output_length: int = 20_000,
    needs_approval: Any = False,
    **options: Any,
) -> FunctionTool:
    """A function tool, for any model, that runs code and keeps its state between calls.

    It uses `source` if that is a Sandbox, and else a fork of that Snapshot or a new sandbox, with
    these options. The description names the sandbox's languages, limits and tools.
    """
    box = open_sandbox(source, options)

    async def run_code(
        code: str, language: Literal["python", "js", "ts", "shell"] = "python"
    ) -> str | list[ToolOutputText | ToolOutputImage]:
        try:
            result = await arun(box, code, language)
        except NoGuestError as error:
            return str(error)
        text = shorten(_report(result), max_output_length)
        pictures = _pictures(result)
        return [ToolOutputText(text=text), *pictures] if pictures else text

    return function_tool(
        run_code,
        name_override=name,
        description_override="Runs code in a sandbox, and returns its output and the value of its "
        f"last expression.\n\n{box.describe()}",
        needs_approval=needs_approval,
    )


def shell_tool(source: Source = None, *, needs_approval: Any = False, **options: Any) -> ShellTool:
    """The SDK's shell tool, for models that have one. `source` and options are as in code_tool().

    Each command is a new bash in /home/user. A model can shorten the sandbox's timeout, and cannot
    lengthen it. A timeout ends the call, and the commands after that one are not run.
    """
    box = open_sandbox(source, options)
    longest = box.limits.timeout or 0

    async def execute(request: ShellCommandRequest) -> ShellResult:
        action = request.data.action
        timeout = min(max(action.timeout_ms or 0, 0) / 1000, longest) or None
        outputs = []
        for command in action.commands:
            result = await arun(box, as_script(["bash", "-c", command]), "shell", timeout=timeout)
            is_late = timed_out(result)
            outcome = (
                ShellCallOutcome("timeout")
                if is_late
                else ShellCallOutcome("exit", result.exit_code)
            )
            stderr = join_lines(stderr_of(result), _CUT if result.truncated else None)
            outputs.append(ShellCommandOutput(result.stdout, stderr, outcome, command))
            if is_late:
                break
        return ShellResult(outputs, action.max_output_length)

    return ShellTool(executor=execute, needs_approval=needs_approval)
