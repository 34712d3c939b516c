"""Tools for the OpenAI Agents SDK: Agent(name="analyst", tools=[code_tool()])."""

from __future__ import annotations

import base64
from collections.abc import Callable, Hashable
from typing import Any, Literal

# ruff: noqa: E402
from .._extras import require

require("agents", "openai-agents")

from agents import (
    FunctionTool,
    RunContextWrapper,
    ShellCallOutcome,
    ShellCommandOutput,
    ShellCommandRequest,
    ShellResult,
    ShellTool,
    ToolOutputImage,
    ToolOutputText,
    function_tool,
)
from agents.tool_context import ToolContext

from .._core import picture_type, shorten
from .._errors import InvalidError, NoGuestError
from .._result import Result
from .._sandbox import Sandbox
from ._conversations import Conversations, mark_of
from ._shared import (
    OUTPUT_WAS_CUT,
    Source,
    arun,
    as_script,
    changes_of,
    join_lines,
    stderr_of,
    timed_out,
)

__all__ = ["Conversations", "code_tool", "shell_tool"]

Namer = Callable[[RunContextWrapper[Any]], Hashable]

_LOST = "[This is a new sandbox, without the variables and files of the earlier calls.]"
# The API refuses a whole request for one picture that is not what it claims to be.
_PICTURES = ("image/png", "image/jpeg")
_MOST_PICTURES = 8


def _conversations(source: Source | Conversations, options: dict[str, Any]) -> Conversations:
    if not isinstance(source, Conversations):
        return Conversations(source, **options)
    if options:
        raise InvalidError("give the options to Conversations(), not to its tools")
    return source


def _read_history(items: list[Any], tool: str) -> tuple[str, list[bytes], bool]:
    """The user's last prompt, the marks of the calls so far, and whether one was to `tool`."""
    prompt, marks, was_called = "", [], False
    for item in (each for each in items if isinstance(each, dict)):
        if item.get("role") == "user":
            parts = item["content"]
            prompt = parts if isinstance(parts, str) else "".join(p.get("text", "") for p in parts)
        elif item.get("type") == "function_call":
            marks.append(mark_of(prompt, item["call_id"], item["arguments"]))
            was_called |= item["name"] == tool
        elif item.get("type") == "shell_call":
            marks.append(mark_of(prompt, item["call_id"], item["action"]["commands"]))
            was_called |= tool == "shell"
    return prompt, marks, was_called


def _sandbox_for(
    conversations: Conversations,
    namer: Namer | None,
    context: RunContextWrapper[Any],
    tool: str,
    call_id: str,
    arguments: object,
) -> tuple[Sandbox, str | None]:
    """The sandbox of a call's conversation, and a notice if its earlier state is not there.

    The SDK shows a tool no session and no conversation's id. It shows the run's input, which holds
    the history, and one `usage` for the whole run.
    """
    if namer and (name := namer(context)) is not None:
        return conversations.sandbox(name), None
    prompt, history, was_called = _read_history(context.turn_input, tool)
    marks = [mark_of(prompt, call_id, arguments)]
    # A run that resumes after an approval has another `usage`. Only this record links the two.
    for id, call in getattr(context, "_tool_invocations", {}).items():
        if id == call_id:
            marks.append(mark_of(prompt, id, call.fingerprint))
        elif call.completed:
            history.append(mark_of(prompt, id, call.fingerprint))
    box, is_new = conversations._of_run(context.usage, reversed(history), marks)
    return box, _LOST if is_new and was_called else None


def _pictures(result: Result) -> list[ToolOutputImage]:
    found = [
        ToolOutputImage(image_url=f"data:{kind};base64,{base64.b64encode(data).decode()}")
        for forms in result.displays
        for kind in _PICTURES
        if isinstance(data := forms.get(kind), bytes) and picture_type(data) == kind
    ]
    return found[:_MOST_PICTURES]


def _report(result: Result) -> str:
    shown = [forms.get("text/plain") for forms in result.displays]
    text = join_lines(
        result.stdout,
        result.stderr,
        OUTPUT_WAS_CUT if result.truncated else None,
        *(each for each in shown if isinstance(each, str) and each != result.text),
        result.text,
        changes_of(result),
        str(result.error) if result.error else None,
        "[All that this run changed was undone.]" if result.rolled_back else None,
    )
    return text or "[The code ran, and gave no output.]"


def code_tool(
    source: Source | Conversations = None,
    *,
    name: str = "run_code",
    max_output_length: int = 20_000,
    needs_approval: Any = False,
    conversation: Namer | None = None,
    **options: Any,
) -> FunctionTool:
    """A function tool, for any model, that runs code and keeps its state in a conversation.

    `source` and the options are those of Conversations. A run finds its conversation by the calls
    in its history, unless `conversation(context)` gives a name for it. The description names the
    sandbox's languages, limits and tools.
    """
    conversations = _conversations(source, options)

    async def run_code(
        context: ToolContext[Any],
        code: str,
        language: Literal["python", "js", "ts", "shell"] = "python",
    ) -> str | list[ToolOutputText | ToolOutputImage]:
        call = context.tool_name, context.tool_call_id, context.tool_arguments
        box, notice = _sandbox_for(conversations, conversation, context, *call)
        try:
            result = await arun(box, code, language)
        except NoGuestError as error:
            return str(error)
        text = join_lines(notice, shorten(_report(result), max_output_length)[0])
        pictures = _pictures(result)
        return [ToolOutputText(text=text), *pictures] if pictures else text

    return function_tool(
        run_code,
        name_override=name,
        description_override="Runs code in a sandbox, and returns its output and the value of its "
        f"last expression.\n\n{conversations._root.describe()}",
        needs_approval=needs_approval,
    )


def shell_tool(
    source: Source | Conversations = None,
    *,
    needs_approval: Any = False,
    conversation: Namer | None = None,
    **options: Any,
) -> ShellTool:
    """The SDK's shell tool, for models that have one. The arguments are as in code_tool().

    Each command is a new bash in /home/user. A model can shorten the sandbox's timeout, and cannot
    lengthen it. A timeout ends the call, and the commands after that one are not run.
    """
    conversations = _conversations(source, options)
    longest = conversations._root.limits.timeout or 0

    async def execute(request: ShellCommandRequest) -> ShellResult:
        action = request.data.action
        call = "shell", request.data.call_id, action.commands
        box, notice = _sandbox_for(conversations, conversation, request.ctx_wrapper, *call)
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
            stderr = join_lines(
                notice, stderr_of(result), OUTPUT_WAS_CUT if result.truncated else None
            )
            notice = None
            outputs.append(ShellCommandOutput(result.stdout, stderr, outcome, command))
            if is_late:
                break
        return ShellResult(outputs, action.max_output_length)

    return ShellTool(executor=execute, needs_approval=needs_approval)
