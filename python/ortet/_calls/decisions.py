"""What a host may say of a pending call: yes, no, or the answer itself."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._errors import InvalidError, InvalidTypeError
from .._record import Record
from .errors import c_text, message_of, type_of


class Answer(Record):
    """A pending call's answer, for `resume`. The tool is not run.

    The guest gets `value`, or else `error` as if the tool had raised it.
    """

    value: Any
    error: Exception | None

    def __init__(self, value: Any = None, *, error: Exception | None = None) -> None:
        if error is not None and not isinstance(error, Exception):
            raise InvalidTypeError(f"error must be an exception, not {error!r}")
        if error is not None and value is not None:
            raise InvalidError("an answer has a value or an error, but not both")
        self._fill(value=value, error=error)


def _call_id(given: object) -> int:
    if isinstance(given, str) and given.isdecimal():  # as the key of a JSON object
        given = int(given)
    if isinstance(given, bool) or not isinstance(given, int) or not 0 < given < 1 << 32:
        raise InvalidError(f"no pending call has the id {given!r}")
    return given


def _fields(answer: Answer) -> tuple[Any, ...]:
    if answer.error is None:
        return None, None, answer.value
    return c_text(type_of(answer.error)), c_text(message_of(answer.error))


def split_decisions(
    decisions: Mapping[int, bool | Answer],
) -> tuple[tuple[tuple[int, bool], ...], tuple[tuple[Any, ...], ...]]:
    """The verdicts and the answers, as the library takes them."""
    if not hasattr(decisions, "items"):
        raise InvalidTypeError(f"decisions must be as {{call.id: True}}, not {decisions!r}")
    verdicts, answers = [], []
    for key, decision in decisions.items():
        if isinstance(decision, bool):
            verdicts.append((_call_id(key), decision))
        elif isinstance(decision, Answer):
            answers.append((_call_id(key), *_fields(decision)))
        else:
            raise InvalidTypeError(
                f"a decision must be True or False, or an ortet.Answer, not {decision!r}"
            )
    return tuple(verdicts), tuple(answers)
