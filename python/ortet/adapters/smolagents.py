"""An executor for smolagents: CodeAgent(tools=tools, model=model, executor=OrtetExecutor())."""

from __future__ import annotations

import io
import pickle
from typing import Any

# ruff: noqa: E402
from .._extras import require

require("smolagents", "smolagents")

import PIL.Image
from smolagents.local_python_executor import (
    DEFAULT_MAX_LEN_OUTPUT,
    CodeOutput,
    InterpreterError,
    PythonExecutor,
)
from smolagents.utils import truncate_content

from .._errors import InvalidError, InvalidTypeError
from .._limits import Limits
from .._tool import Tool
from ._shared import Source, check_source, join_lines, open_sandbox, run

__all__ = ["OrtetExecutor"]

# A managed agent is a tool, and may think for long.
_LIMITS = Limits(tool_wait=3600)

# The answer is kept in the guest and fetched after the run, so that no policy has to allow it.
# SystemExit passes `except Exception`, and leaves the interpreter's state as it is.
_GUEST_SIDE = """
def _set_up(names):
    import builtins, tools
    given = []

    def plain(value):
        if value is None or isinstance(value, (bool, int, float, str, bytes)):
            return value
        if isinstance(value, (list, tuple, set, frozenset)):
            return [plain(item) for item in value]
        if isinstance(value, dict):
            return {k if isinstance(k, (str, int)) else str(k): plain(v) for k, v in value.items()}
        return plain(value.tolist()) if hasattr(value, "tolist") else str(value)

    def final_answer(*args, **keywords):
        given.append(plain([args, keywords]))
        raise SystemExit(0)

    def take_answer():
        answer = given[0] if given else False
        given.clear()
        return answer

    builtins.final_answer, builtins._take_answer = final_answer, take_answer
    globals().update({name: tools[name] for name in names})

_set_up(_names)
del _set_up, _names
"""


def _as_tool(name: str, tool: Any) -> Tool:
    def call(**arguments: Any) -> Any:
        returned = tool(**arguments)
        if isinstance(returned, PIL.Image.Image):
            returned.save(file := io.BytesIO(), "PNG")
            return file.getvalue()
        return returned

    # smolagents checks no types, and has some that JSON Schema lacks.
    schema = {
        "type": "object",
        "properties": {key: {} for key in tool.inputs},
        "required": [key for key, spec in tool.inputs.items() if not spec.get("nullable")],
        "additionalProperties": False,
    }
    return Tool(call, name, tool.description, schema)


class OrtetExecutor(PythonExecutor):  # type: ignore[misc]
    """Runs a CodeAgent's code in a new sandbox with these options, or in a fork of `source`.

    The agent's tools and managed agents run on the host, under `policy` if one is given. Each run
    of the agent keeps the variables and files of the last, and has new budgets. `sandbox` is the
    sandbox now in use.
    """

    def __init__(
        self,
        source: Source = None,
        *,
        max_print_outputs_length: int = DEFAULT_MAX_LEN_OUTPUT,
        **options: Any,
    ) -> None:
        check_source(source, {})
        if source is None:
            self.sandbox = open_sandbox(None, {"limits": _LIMITS, **options})
        else:
            self.sandbox = source.fork(**options)
        grants = self.sandbox._grants
        self._own_tools = {
            tool.name: tool for tool in (grants.options().get("tools", ()) if grants else ())
        }
        self._most = max_print_outputs_length
        self._final_answer: Any = lambda answer: answer
        self.state = {"_print_outputs": ""}  # where the agent looks for a failed step's output
        self._define([])

    def _define(self, names: list[str]) -> None:
        run(self.sandbox, _GUEST_SIDE, "python", inputs={"_names": names}).check()

    def send_tools(self, tools: dict[str, Any]) -> None:
        self._final_answer = tools.get("final_answer", self._final_answer)
        added = {
            name: _as_tool(name, tool) for name, tool in tools.items() if name != "final_answer"
        }
        earlier = self.sandbox
        self.sandbox = earlier.fork(tools=[*{**self._own_tools, **added}.values()], fresh=True)
        earlier.close()
        self._define([*added])

    def send_variables(self, variables: dict[str, Any]) -> None:
        """What has no plain form goes as a pickle, which only the guest opens."""
        for name, value in variables.items():
            try:
                run(self.sandbox, "", "python", inputs={name: value}).check()
            except InvalidError:
                self._send_pickled(name, value)

    def _send_pickled(self, name: str, value: object) -> None:
        code = "globals().update(__import__('pickle').loads(_pickled)); del _pickled"
        try:
            run(
                self.sandbox, code, "python", inputs={"_pickled": pickle.dumps({name: value})}
            ).check()
        except Exception as error:
            reason = str(error).strip().rpartition("\n")[2]
            raise InvalidTypeError(f"{name!r} cannot be sent to the sandbox: {reason}") from error

    def __call__(self, code_action: str) -> CodeOutput:
        self.state["_print_outputs"] = ""
        result = run(self.sandbox, code_action, "python")
        notice = "[The rest of the output passed the sandbox's limit.]" if result.truncated else ""
        logs = truncate_content(join_lines(result.stdout, result.stderr, notice), self._most)
        self.state["_print_outputs"] = logs
        match run(self.sandbox, "_take_answer()", "python").value:
            case [list(args), dict(keywords)]:
                return CodeOutput(self._final_answer(*args, **keywords), logs, True)
            case False if result.ok:
                return CodeOutput(
                    result.text if result.value is None else result.value, logs, False
                )
        raise InterpreterError(str(result.error or "The final answer cannot leave the sandbox."))

    def cleanup(self) -> None:
        self.sandbox.close()
