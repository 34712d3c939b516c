"""The annotations of the classes that cross with a type, such as dates and data frames.

An argument arrives as an instance if the guest sent one. Otherwise it is made here from its plain
form, which the guest has chosen, so no conversion may cost much more than that form's size.
"""

from __future__ import annotations

import contextvars
import re
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .._crossing.typed import Joiner

Schema = dict[str, Any]

# By "x-type": the class, and the schema of what a guest may send for it.
_TYPES: dict[str, tuple[str, Schema]] = {
    "datetime": ("datetime.datetime", {"type": "string", "format": "date-time"}),
    "date": ("datetime.date", {"type": "string", "format": "date"}),
    "time": ("datetime.time", {"type": "string", "format": "time"}),
    "timedelta": ("datetime.timedelta", {"type": "number", "description": "seconds"}),
    "decimal": ("decimal.Decimal", {"type": ["number", "string"]}),
    "fraction": ("fractions.Fraction", {"type": ["number", "string"]}),
    "uuid": ("uuid.UUID", {"type": "string"}),
    "complex": ("builtins.complex", {"type": ["number", "array"], "items": {"type": "number"}}),
    "set": ("builtins.set", {"type": "array"}),
    "frozenset": ("builtins.frozenset", {"type": "array"}),
    "array": ("numpy.ndarray", {"type": "array"}),
    "frame": ("pandas.DataFrame", {"type": "array", "items": {"type": "object"}}),
    "series": ("pandas.Series", {"type": ["array", "object"], "x-keys": "any"}),
}
_ARRIVES_AS = {"decimal": "string", "fraction": "string", "complex": "array"}

_MOST_DIGITS = 4300  # Python's own bound, for the same reason: the work grows with their square
_MOST_COLUMNS = 20_000

# One call's arguments share one allowance for keys that collide.
_joiners: contextvars.ContextVar[list[Joiner]] = contextvars.ContextVar("joiners")


def begin_call() -> None:
    _joiners.set([])


def joiner() -> Joiner:
    from .._crossing.typed import Joiner

    if not (held := _joiners.get([])):
        held.append(Joiner())
    return held[0]


def _class_of(name: str) -> Any:
    """Each is loaded already if it is in an annotation, or has an instance."""
    module, _, attribute = _TYPES[name][0].partition(".")
    return getattr(sys.modules.get(module), attribute, ())


def name_of(kind: type) -> str | None:
    return next((name for name in _TYPES if issubclass(kind, _class_of(name))), None)


def schema_for(name: str, of_answer: bool) -> Schema:
    schema = {**_TYPES[name][1], "x-type": name}
    return {**schema, "type": _ARRIVES_AS.get(name, schema["type"])} if of_answer else schema


def _exact_number(kind: Any, value: Any) -> Any:
    is_long = type(value) is int and value.bit_length() > 4 * _MOST_DIGITS
    text = "" if is_long else str(value)
    _, has_exponent, exponent = text.lower().rpartition("e")
    # A Fraction writes out the digits that an exponent stands for.
    is_written_out = kind.__name__ == "Fraction" and type(value) is not float
    is_vast = has_exponent and len(exponent.strip()) > (3 if is_written_out else 5)
    if is_long or is_vast or len(text) > 2 * _MOST_DIGITS:
        raise ValueError(f"the number has too many digits for a {kind.__name__}")
    try:
        return kind(text)
    except ArithmeticError:
        raise ValueError(f"{text[:80]!r} is no {kind.__name__}") from None


def _is_sparse(cells: int, given: int) -> bool:
    return cells > 16 * given + 4096


def _array(kind: Any, value: Any) -> Any:
    numpy = sys.modules["numpy"]
    cells = numpy.array(value, object)
    lengths = [len(cell) for cell in cells.flat if isinstance(cell, str | bytes)]
    # In an array of text each cell is as wide as the widest.
    padded = cells.size * max(lengths, default=0)
    return cells if _is_sparse(padded, cells.size + sum(lengths)) else numpy.asarray(value)


def _frame(kind: Any, rows: list[dict[Any, Any]]) -> Any:
    keys = joiner().members([key for row in rows for key in row])
    given = len(rows) + sum(map(len, rows))
    if len(keys) > _MOST_COLUMNS or _is_sparse(len(rows) * len(keys), given):
        raise ValueError("the rows have too many different keys for a DataFrame")
    return kind(rows)


def _moment(kind: Any, text: str) -> Any:
    return kind.fromisoformat(re.sub("Z$", "+00:00", text))


_MAKERS: dict[str, Callable[[Any, Any], Any]] = {
    "datetime": _moment,
    "date": _moment,
    "time": _moment,
    "timedelta": lambda kind, seconds: kind(seconds=seconds),
    "decimal": _exact_number,
    "fraction": _exact_number,
    "complex": lambda kind, value: kind(*value) if type(value) is list else kind(value),
    "array": _array,
    "frame": _frame,
}


def reviver(name: str, kind: type) -> Callable[[Any], Any]:
    base, make = _class_of(name), _MAKERS.get(name, lambda kind, value: kind(value))
    is_pandas_own = kind is not base and kind.__module__.partition(".")[0] == "pandas"

    def revive(value: Any) -> Any:
        made = value if isinstance(value, base) else make(base, value)
        return kind(made) if is_pandas_own else made

    return revive
