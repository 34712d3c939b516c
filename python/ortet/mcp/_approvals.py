"""Approvals go to the user, through the client. The model has no way to give one."""

import contextlib
import json
import secrets
from typing import Any

import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from .. import Call, InvalidError
from ._replies import clean

_FORM = {"type": "object", "properties": {}}
_MOST_SHOWN = 20_000


def _question(call: Call) -> str | None:
    """None if the arguments cannot be shown whole: nobody can approve what they have not seen."""
    try:
        arguments = json.dumps(call.args, indent=1, default=repr)
    except (TypeError, ValueError):  # bytes as a key, or an int of too many digits
        return None
    is_readable = call.args is not None and len(arguments) <= _MOST_SHOWN
    return clean(f"Allow the call to {call.tool} with {arguments}?") if is_readable else None


def _is_yes(answer: object) -> bool:
    return isinstance(answer, types.ElicitResult) and answer.action == "accept"


class Approvals:
    def __init__(self) -> None:
        # By the token that the client echoes: the sandbox, the run's language, and the calls.
        self._asked: dict[str, tuple[str, str, list[int]]] = {}

    async def ask(
        self, context: ServerRequestContext[Any], id: str, language: str, pending: list[Call]
    ) -> set[int] | types.InputRequiredResult:
        """The calls that the user has approved, or the questions for a stateless client."""
        abilities = context.session.client_capabilities
        ways = abilities.elicitation if abilities else None
        can_ask = ways is not None and (ways.form is not None or ways.url is None)
        asked = ((call.id, _question(call)) for call in pending if can_ask)
        questions = {number: question for number, question in asked if question}
        if questions and context.protocol_version in MODERN_PROTOCOL_VERSIONS:
            return self._hand_over(id, language, questions)
        approved = set()
        with contextlib.suppress(MCPError):
            for number, question in questions.items():
                if _is_yes(await context.session.elicit_form(question, _FORM, context.request_id)):
                    approved.add(number)
        return approved

    def _hand_over(
        self, id: str, language: str, questions: dict[int, str]
    ) -> types.InputRequiredResult:
        token = secrets.token_hex(16)
        self._asked[token] = id, language, list(questions)
        requests: types.InputRequests = {
            str(number): types.ElicitRequest(
                params=types.ElicitRequestFormParams(message=question, requested_schema=_FORM)
            )
            for number, question in questions.items()
        }
        return types.InputRequiredResult(input_requests=requests, request_state=token)

    def answers(self, params: types.CallToolRequestParams) -> tuple[str, str, set[int]]:
        """For a client that has come back: the sandbox, the language, and the approved calls."""
        if params.request_state not in self._asked:
            raise InvalidError("that question has been answered, or its run has been given up")
        id, language, numbers = self._asked.pop(params.request_state)
        given = params.input_responses or {}
        return id, language, {number for number in numbers if _is_yes(given.get(str(number)))}

    def give_up(self, id: str) -> None:
        """The sandbox goes on to other work, so an answer to its last question comes too late."""
        self._asked = {token: each for token, each in self._asked.items() if each[0] != id}
