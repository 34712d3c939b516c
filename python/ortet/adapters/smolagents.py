"""An executor for smolagents: CodeAgent(tools=tools, model=model, executor=OrtetExecutor())."""

from __future__ import annotations

import inspect
import io
import pickle
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

# ruff: noqa: E402
from .._extras import require

require("smolagents", "smolagents")

import PIL.Image
from smolagents import MultiStepAgent
from smolagents.local_python_executor import (
    DEFAULT_MAX_LEN_OUTPUT,
    CodeOutput,
    InterpreterError,
    PythonExecutor,
)
from smolagents.utils import truncate_content

from .._errors import InvalidTypeError
from .._grants.tool import Tool
from .._limits import Limits
from .._sandbox import Sandbox
from .._values import Exact
from ._shared import (
    OUTPUT_WAS_CUT,
    Source,
    changes_of,
    check_source,
    join_lines,
    open_sandbox,
    run,
    turn,
)

__all__ = ["OrtetExecutor"]

# A managed agent is a tool, and may think for long.
_LIMITS = Limits(tool_wait=3600)

# The answer is kept in the guest and fetched after the run, so that no policy has to allow it.
# SystemExit passes `except Exception`, and leaves the interpreter's state as it is.
_GUEST_SIDE = """
def _set_up(names):
    import builtins, tools, _ortet, _ortetlib
    given = []
    # The guest of a stored snapshot may have only plain values.
    getattr(_ortet, "keep_tuples", bool)()

    def crosses(value):
        try:
            return bool(_ortetlib.crossing.split(value, True, True))
        except (AttributeError, TypeError, ValueError):
            return value is None or isinstance(value, (bool, int, float, str, bytes))

    def plain(value):
        if crosses(value):
            return value
        if isinstance(value, (list, tuple, set, frozenset)):
            return (tuple if isinstance(value, tuple) else list)(map(plain, value))
        if isinstance(value, dict):
            return {k if crosses(k) else str(k): plain(v) for k, v in value.items()}
        return plain(value.tolist()) if hasattr(value, "tolist") else str(value)

    def final_answer(*args, **keywords):
        given.append([[*map(plain, args)], plain(keywords)])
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


_LOAD_PICKLE = """
def _load(pickled, tables):
    import io, pickle

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, position):
            if isinstance(tables[position], (list, dict)):
                raise NotImplementedError("arrays and data frames need the science pack")
            return tables[position]

    return Unpickler(io.BytesIO(pickled)).load()

try:
    globals().update(_load(_pickled, _tables))
finally:
    del _load, _pickled, _tables
"""
_TABLES = (("numpy", "ndarray"), ("pandas", "DataFrame"), ("pandas", "Series"))


class _Pickler(pickle.Pickler):
    """Sets arrays and tables aside, as their pickles need the versions that made them."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.tables: list[Any] = []
        self._positions: dict[int, int] = {}
        self._kinds = {getattr(sys.modules.get(module), name, None) for module, name in _TABLES}

    def persistent_id(self, value: object) -> int | None:
        if type(value) not in self._kinds:
            return None
        if id(value) not in self._positions:
            self._positions[id(value)] = len(self.tables)
            self.tables.append(value)
        return self._positions[id(value)]


def _is_plain_at_heart(value: object) -> bool:
    """As a named tuple is, whose class the guest lacks."""
    if isinstance(value, dict):
        return all(map(_is_plain_at_heart, value.items()))
    if isinstance(value, list | tuple):
        return all(map(_is_plain_at_heart, value))
    is_numpy_scalar = isinstance(value, getattr(sys.modules.get("numpy"), "generic", ()))
    return is_numpy_scalar or isinstance(value, int | float | str | bytes | memoryview | None)


def _as_tool(name: str, tool: Any) -> Tool:
    def call(**arguments: Any) -> Any:
        returned = tool(**arguments)
        if isinstance(returned, PIL.Image.Image):
            returned.save(file := io.BytesIO(), "PNG")
            return file.getvalue()
        return Exact(returned)

    # smolagents checks no types, and has some that JSON Schema lacks.
    schema = {
        "type": "object",
        "properties": {key: {"x-type": "any"} for key in tool.inputs},
        "required": [key for key, spec in tool.inputs.items() if not spec.get("nullable")],
        "additionalProperties": False,
    }
    return Tool(call, name, tool.description, schema)


@dataclass
class _Conversation:
    sandbox: Sandbox
    final_answer: Any = None
    # Where the agent looks for a failed step's output.
    state: dict[str, str] = field(default_factory=lambda: {"_print_outputs": ""})
    # An agent keeps its `additional_args` for good, and sends them again with each later run.
    own_args: set[str] = field(default_factory=set)
    earlier_args: set[str] = field(default_factory=set)


class OrtetExecutor(PythonExecutor):  # type: ignore[misc]
    """Runs a CodeAgent's code in forks of `source`, or of a new sandbox, with these options.

    A run with reset=False goes on with the variables and files of the agent's last. Any other is a
    new conversation and gets a new fork, unless `keep_state` is set. The agent's tools and managed
    agents run on the host, under `policy` if one is given. All runs share its budgets, unless
    `fresh=True` gives each its own.
    """

    def __init__(
        self,
        source: Source = None,
        *,
        max_print_outputs_length: int = DEFAULT_MAX_LEN_OUTPUT,
        keep_state: bool = False,
        **options: Any,
    ) -> None:
        check_source(source, {})
        # Each run has a fork of its own, which would inherit neither of these.
        self._each_run = {"fresh": options.pop("fresh", False), "record": options.get("record")}
        if source is None:
            root = open_sandbox(None, {"limits": _LIMITS, **options})
        else:
            root = source.fork(**options)
        grants = root._grants
        self._own_tools = {
            tool.name: tool for tool in (grants.options().get("tools", ()) if grants else ())
        }
        self._most = max_print_outputs_length
        self._keeps_state = keep_state
        self._root = self._latest = _Conversation(root)
        self._by_agent: WeakKeyDictionary[Any, _Conversation] = WeakKeyDictionary()
        self._define([])

    def _caller(self) -> dict[str, Any]:
        """The variables of the agent's method that has called us, if one has.

        smolagents tells an executor neither which agent calls it, nor that a run has reset it.
        """
        frame = inspect.currentframe()
        while frame:
            if frame.f_globals.get("__name__") == MultiStepAgent.__module__:
                if getattr(frame.f_locals.get("self"), "python_executor", None) is self:
                    return dict(frame.f_locals)
            frame = frame.f_back
        return {}

    def _conversation(self) -> _Conversation:
        agent = self._caller().get("self")
        return self._latest if agent is None else self._by_agent.get(agent, self._latest)

    def _begin_run(self, agent: Any, is_reset: bool, args: Iterable[str]) -> None:
        now = last = self._by_agent.get(agent)
        if now is None or (is_reset and not self._keeps_state):
            with turn(self._root.sandbox):
                now = self._by_agent[agent] = _Conversation(self._root.sandbox.fork())
            if last:
                now.earlier_args = last.earlier_args | last.own_args
                last.sandbox.close()
        now.own_args.update(args)
        now.earlier_args -= now.own_args
        self._latest = now

    @property
    def sandbox(self) -> Sandbox:
        """That of the latest run. Before the first, the one from which conversations start."""
        return self._conversation().sandbox

    @property
    def state(self) -> dict[str, str]:
        return self._conversation().state

    def _define(self, names: list[str]) -> None:
        run(self.sandbox, _GUEST_SIDE, "python", inputs={"_names": names}).check()

    def send_tools(self, tools: dict[str, Any]) -> None:
        now = self._conversation()
        now.final_answer = tools.get("final_answer", now.final_answer)
        added = {
            name: _as_tool(name, tool) for name, tool in tools.items() if name != "final_answer"
        }
        earlier = now.sandbox
        now.sandbox = earlier.fork(tools=[*{**self._own_tools, **added}.values()], **self._each_run)
        earlier.close()
        self._define([*added])

    def send_variables(self, variables: dict[str, Any]) -> None:
        """They go as pickles, which keep every class. Only the guest opens one."""
        caller = self._caller()
        if "reset" in caller:  # Each run starts with this call.
            self._begin_run(caller["self"], caller["reset"], caller["additional_args"] or ())
        hidden = self._conversation().earlier_args if caller else ()
        for name, value in variables.items():
            if name not in hidden:
                self._send(name, value)

    def _send(self, name: str, value: object) -> None:
        try:
            pickler = _Pickler(file := io.BytesIO())
            pickler.dump({name: value})
            inputs = {"_pickled": file.getvalue(), "_tables": Exact(pickler.tables)}
            run(self.sandbox, _LOAD_PICKLE, "python", inputs=inputs).check()
        except Exception as error:
            if not _is_plain_at_heart(value):
                reason = str(error).strip().rpartition("\n")[2]
                complaint = f"{name!r} cannot be sent to the sandbox: {reason}"
                raise InvalidTypeError(complaint) from error
            run(self.sandbox, "", "python", inputs={name: Exact(value)}).check()

    def __call__(self, code_action: str) -> CodeOutput:
        self.state["_print_outputs"] = ""
        result = run(self.sandbox, code_action, "python")
        notice = OUTPUT_WAS_CUT if result.truncated else ""
        logs = truncate_content(
            join_lines(result.stdout, result.stderr, notice, changes_of(result)), self._most
        )
        self.state["_print_outputs"] = logs
        match run(self.sandbox, "_take_answer()", "python").value:
            case [list(args), dict(keywords)]:
                give = self._conversation().final_answer or (lambda answer: answer)
                return CodeOutput(give(*args, **keywords), logs, True)
            case False if result.ok:
                return CodeOutput(
                    result.text if result.value is None else result.value, logs, False
                )
        raise InterpreterError(str(result.error or "The final answer cannot leave the sandbox."))

    def cleanup(self) -> None:
        """From an agent, it ends that agent's conversation, and leaves the others."""
        agent = self._caller().get("self")
        ending = (
            [self._root, *self._by_agent.values()] if agent is None else [self._by_agent.get(agent)]
        )
        for each in filter(None, ending):
            each.sandbox.close()
