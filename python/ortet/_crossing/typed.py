"""What src/values.c leaves to Python: values that have types, and keys that may collide."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

from .. import _values
from .._errors import InvalidTypeError, LimitError
from .keys import KeyWatch
from .plain import simplify

# For the work on one value that its size does not account for, such as making many small tables.
_MOST_MICROSECONDS = 4e6


class _Splitter(_values.Splitter):
    def __init__(self, what: str) -> None:
        super().__init__()
        self._what = what

    def simplify(self, value: Any) -> Any:
        if type(simple := simplify(value)) is type(value):
            raise InvalidTypeError(
                f"{self._what} may hold None, bool, numbers, str, bytes, dates, UUIDs, arrays, "
                f"data frames, lists, sets and dicts, not {type(value)!r}"
            )
        return simple

    def exceed(self, complaint: str) -> NoReturn:
        raise LimitError(f"{self._what} {complaint}")


def split(value: Any, what: str) -> tuple[Any, Any]:
    return _Splitter(what).split(value)


class Joiner(_values.Joiner):
    """Joins what a guest has sent. With `only_numbers` all else stays as a policy saw it."""

    def __init__(self, only_numbers: bool = False) -> None:
        super().__init__()
        self._only_numbers = only_numbers
        self._watch = KeyWatch()
        self._left = _MOST_MICROSECONDS

    def spend(self, microseconds: float) -> None:
        self._left -= microseconds
        if self._left < 0:
            raise _values.TooCostly("the value has too many arrays, columns, zones or fractions")

    def mapping(self, keys: Sequence[Any], values: Iterable[Any]) -> dict[Any, Any]:
        made: dict[Any, Any] = {}
        items = list(values)
        if len(items) != len(keys):
            raise ValueError("a key has no value")
        self._watch.fill(keys, lambda at: made.update(zip(keys[at], items[at], strict=True)))
        return made

    def members(self, items: Sequence[Any]) -> set[Any]:
        made: set[Any] = set()
        self._watch.fill(items, lambda at: made.update(items[at]))
        return made

    def join_key(self, plain: Any, types: Any) -> Any:
        return plain if self._only_numbers else self.join(plain, types)

    def make(self, name: str, plain: Any, about: dict[str, Any]) -> Any:
        is_wanted = not self._only_numbers or name in ("decimal", "fraction")
        return super().make(name, plain, about) if is_wanted else plain
