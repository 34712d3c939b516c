"""What a sandbox's guests may reach: tools, a policy, a chain of steps, secrets, registries."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from .. import _core
from .._calls import WAIT
from .._calls.server import Handler, Place, Server
from .._errors import InvalidError, InvalidTypeError
from .._record import Record, several
from .policy import read_policy
from .tool import Tool, is_async, name_of

if TYPE_CHECKING:
    from .._types import Check

_APPROVAL = "approve"


class Step(Record):
    """One link of the chain that a call passes once schema and policy have allowed it.

    `check(call)`, sync or async, returns True to pass the call on, False or a Deny to refuse it,
    or WAIT to make it pending. Anything else refuses it, and so does an exception. `tools` is a
    name in which * matches anything. `inline` is that of a Tool.
    """

    check: Check
    name: str
    tools: str
    inline: bool | None

    def __init__(
        self, check: Check, *, name: str | None = None, tools: str = "*", inline: bool | None = None
    ) -> None:
        if not callable(check):
            raise InvalidTypeError(f"a step must be callable, not {check!r}")
        name = name_of(check) if name is None else name
        if name == _APPROVAL:
            # The library asks a step of that name only where the policy says "approve".
            raise InvalidError(
                'a step cannot be named "approve": give it another name, or pass it as approve='
            )
        self._fill(check=check, name=name, tools=tools, inline=inline)


def _handler(function: Callable[..., Any], awaits: bool, inline: bool | None, name: str) -> Handler:
    if awaits:
        return Handler(function, Place.LOOP, name)
    if inline is None:
        return Handler(function, Place.USUAL, name)
    return Handler(function, Place.CALLER if inline else Place.WORKER, name)


def _approver(approve: Check | None) -> Handler:
    if approve is None:
        return Handler(lambda call: WAIT, Place.CALLER, _APPROVAL)
    if not callable(approve):
        raise InvalidTypeError(f"approve must be a function of a call, not {approve!r}")
    return Handler(approve, Place.LOOP if is_async(approve) else Place.PERSON, _APPROVAL)


def _read_tools(tools: Any) -> tuple[Tool, ...]:
    if isinstance(tools, Mapping):
        return tuple(Tool(function, name=name) for name, function in tools.items())
    return tuple(each if isinstance(each, Tool) else Tool(each) for each in several("tools", tools))


def _read_steps(steps: Any) -> tuple[Step, ...]:
    return tuple(each if isinstance(each, Step) else Step(each) for each in several("steps", steps))


def _read_secrets(secrets: Any) -> dict[str, dict[str, str]]:
    if not isinstance(secrets, Mapping) or not all(
        isinstance(headers, Mapping) for headers in secrets.values()
    ):
        raise InvalidTypeError('secrets must be as {"https://example.com": {"Header": "value"}}')
    return {origin: dict(headers) for origin, headers in secrets.items()}


def _read_path(path: Any) -> Any:
    """A later fork opens it again, maybe from another working directory."""
    return os.path.abspath(path) if isinstance(path, str | os.PathLike) else path


_READERS: dict[str, Callable[[Any], Any]] = {
    "tools": _read_tools,
    "policy": lambda policy: read_policy(policy, "policy"),
    "steps": _read_steps,
    "secrets": _read_secrets,
    "registries": lambda given: copy.deepcopy(dict(given)) if isinstance(given, Mapping) else given,
    "ca_file": _read_path,
    "audit": _read_path,
    "approve": lambda approve: approve,
}


class Grants:
    """The parent's grants, with the parts that are given replaced."""

    __slots__ = ("_parts", "core", "handlers", "narrowings")

    def __init__(self, parent: Grants | None, given: dict[str, Any]) -> None:
        # The library enforces these. They are kept here too, to go with a job to other processes.
        self.narrowings: tuple[Any, ...] = parent.narrowings if parent else ()
        parts = {name: _READERS[name](value) for name, value in given.items()}
        self._parts: dict[str, Any] = {**parent._parts, **parts} if parent else parts
        tools: tuple[Tool, ...] = self._parts.get("tools", ())
        steps: tuple[Step, ...] = self._parts.get("steps", ())
        self.handlers: dict[type, list[Handler]] = {
            _core.CallEvent: [_handler(t._invoke, t._awaits, t.inline, t.name) for t in tools],
            _core.CheckEvent: [
                *(_handler(s.check, is_async(s.check), s.inline, s.name) for s in steps),
                _approver(self._parts.get("approve")),
            ],
        }
        # The library always has a step for approval, so a new approver needs no new grants.
        if parent and given.keys() == {"approve"}:
            self.core: _core.Grants = parent.core
            return
        secrets = self._parts.get("secrets", {})
        self.core = _core.new_grants(
            tuple((tool.name, tool.description, tool.schema, tool.returns) for tool in tools),
            self._parts.get("policy"),
            (*((step.name, step.tools) for step in steps), (_APPROVAL, "*")),
            tuple((origin, *each) for origin in secrets for each in secrets[origin].items()),
            self._parts.get("ca_file"),
            self._parts.get("audit"),
            "steps" in self._parts,
            self._parts.get("registries"),
        )

    def narrowed(self, policy: Any) -> Grants:
        narrower = copy.copy(self)
        narrower.narrowings += (policy,)
        return narrower

    def options(self) -> dict[str, Any]:
        """The keywords with which a fork gets these grants anew, but for the narrowings."""
        return dict(self._parts)

    def server(self, kind: type[Server] | None, run: _core.Run, *on_loop: Any) -> Server:
        return (kind or Server)(run, self.handlers, *on_loop)
