"""Approvals go to the user, through the client. The model has no way to give one."""

import json
import secrets
from typing import Any

import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from .. import Call, InvalidError, Result, Sandbox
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
        self._asked: dict[str, tuple[str, list[int]]] = {}  # by the token that the client echoes

    async def ask(
        self, context: ServerRequestContext[Any], id: str, box: Sandbox, result: Result
    ) -> Result | types.InputRequiredResult:
        """Takes a run past its pauses, or gives the questions for a stateless client."""
        abilities = context.session.client_capabilities
        ways = abilities.elicitation if abilities else None
        can_ask = ways is not None and (ways.form is not None or ways.url is None)
        while result.pending:
            decisions = {call.id: False for call in result.pending}
            asked = ((call.id, _question(call)) for call in result.pending if can_ask)
            questions = {number: question for number, question in asked if question}
            if questions and context.protocol_version in MODERN_PROTOCOL_VERSIONS:
                return self._hand_over(id, questions)
            for number, question in questions.items():
                try:
                    answer = await context.session.elicit_form(question, _FORM, context.request_id)
                    decisions[number] = _is_yes(answer)
                except MCPError:
                    break
            result = await box.aresume(decisions)
        return result

    def _hand_over(self, id: str, questions: dict[int, str]) -> types.InputRequiredResult:
        token = secrets.token_hex(16)
        self._asked[token] = id, list(questions)
        requests: types.InputRequests = {
            str(number): types.ElicitRequest(
                params=types.ElicitRequestFormParams(message=question, requested_schema=_FORM)
            )
            for number, question in questions.items()
        }
        return types.InputRequiredResult(input_requests=requests, request_state=token)

    def answers(self, params: types.CallToolRequestParams) -> tuple[str, set[int]]:
        """For a client that has come back: the sandbox's id, and the calls that were approved."""
        if params.request_state not in self._asked:
            raise InvalidError("that question has been answered, or its run has been given up")
        id, numbers = self._asked.pop(params.request_state)
        given = params.input_responses or {}
        return id, {number for number in numbers if _is_yes(given.get(str(number)))}

    async def give_up(self, id: str, box: Sandbox) -> None:
        """Ends a run whose question was never answered, so that the sandbox can be used again."""
        self._asked = {token: each for token, each in self._asked.items() if each[0] != id}
        while pending := box.pending:
            await box.aresume({call.id: False for call in pending})
