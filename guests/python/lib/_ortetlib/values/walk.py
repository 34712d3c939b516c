"""Takes containers apart, and puts them together again."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib import import_module
from itertools import chain
from typing import Any, NoReturn

from . import arrays, scalars, tables
from .scalars import PLAIN, Split, with_head

_MOST_DEPTH = 200
_MOST_NODES = 15 << 20
_SCALARS = (*PLAIN, bytearray, memoryview)


class TooCostly(ValueError):
    """Making a value would take more work than its size accounts for."""


class Exact:
    """Wraps a value whose tuples are to arrive as tuples, and not as lists."""

    def __init__(self, value: Any) -> None:
        self.value = value


class Splitter:
    """Splits one value. `cells` bounds the work on its arrays and tables, in cells of numbers."""

    def __init__(self, keeps_tuples: bool = False, cells: float = float("inf")) -> None:
        self._keeps_tuples = keeps_tuples
        self._cells = cells
        self._nodes = _MOST_NODES
        self._depth = 0

    def simplify(self, value: Any) -> Any:
        """What stands for an object of a class that does not cross."""
        if hasattr(type(value), "__index__"):
            return operator.index(value)
        raise TypeError(
            f"a value of type {type(value).__name__!r} cannot leave the sandbox; use None, bool, "
            "numbers, str, bytes, dates, UUIDs, arrays, data frames, or lists, sets and dicts of "
            "these"
        )

    def exceed(self, complaint: str) -> NoReturn:
        raise ValueError(f"the value {complaint}")

    def count(self, nodes: int, cells: int = 0) -> None:
        """Comes before the work, so that what is too large is refused at once."""
        self._nodes -= nodes
        self._cells -= cells
        if self._nodes < 0 or self._cells < 0:
            self.exceed("is too large to cross")

    def split(self, value: Any) -> Split:
        if isinstance(value, _SCALARS):
            return value, None
        if split := scalars.SPLITTERS.get(type(value)):
            return split(value)
        if self._depth > _MOST_DEPTH:
            self.exceed(f"nests more than {_MOST_DEPTH} deep, or contains itself")
        self._depth += 1
        found = self._split_object(value)
        self._depth -= 1
        return found

    def _split_object(self, value: Any) -> Split:
        if isinstance(value, dict):
            return self._split_dict(value)
        if isinstance(value, list | tuple):
            is_kept = self._keeps_tuples and isinstance(value, tuple)
            return with_head("tuple" if is_kept else None, self._split_items(value))
        if isinstance(value, set | frozenset):
            try:
                members = sorted(value)
            except (TypeError, ArithmeticError):
                members = list(value)
            name = "set" if isinstance(value, set) else "frozenset"
            return with_head(name, self._split_items(members))
        if isinstance(value, Exact):
            outside, self._keeps_tuples = self._keeps_tuples, True
            whole = self.split(value.value)
            self._keeps_tuples = outside
            return whole
        found = tables.split(self, value) or arrays.split(self, value) or scalars.split(value)
        return found or self.split(self.simplify(value))

    def _split_items(self, items: Iterable[Any]) -> Split:
        plain = list(items)
        self.count(len(plain))
        if PLAIN.issuperset(map(type, plain)):
            return plain, None
        types: list[Any] = [None]
        for position, item in enumerate(plain):
            if type(item) not in PLAIN:
                plain[position], found = self.split(item)
                if found:
                    types += position, found
        return plain, types if len(types) > 1 else None

    def _split_dict(self, value: dict[Any, Any]) -> Split:
        items, types = self._split_items(chain.from_iterable(value.items()))
        keys, values = items[::2], items[1::2]
        if all(isinstance(key, _SCALARS) for key in keys):
            plain = dict(zip(keys, values, strict=True))
            if len(plain) == len(keys):
                return plain, types
        return items, ["dict", *(types or ())[1:]]


class Joiner:
    """Joins one value, whose types may be forged. A part stays plain if its type is unknown, does
    not fit it, or needs a library that is absent. A part never becomes an unequal value, since the
    plain form is what a policy has checked."""

    def __init__(self) -> None:
        self._remembered: dict[tuple[Any, ...], Any] = {}

    def spend(self, microseconds: float) -> None:
        """Comes before work that costs far more than reading its input did."""

    def mapping(self, keys: Sequence[Any], values: Iterable[Any]) -> dict[Any, Any]:
        return dict(zip(keys, values, strict=True))

    def members(self, items: Sequence[Any]) -> set[Any]:
        return set(items)

    def remember(self, microseconds: float, make: Callable[[str], Any], name: str) -> Any:
        """What `make` gives for a name, or None if it fails."""
        if (make, name) not in self._remembered:
            self.spend(microseconds)
            try:
                self._remembered[make, name] = make(name)
            except Exception:
                self._remembered[make, name] = None
        return self._remembered[make, name]

    def library(self, name: str) -> Any:
        return self.remember(0, import_module, name)

    def join(self, plain: Any, types: Any) -> Any:
        """It may change `plain`."""
        head = types
        if type(types) is list and types:
            head, plain = types[0], self._join_items(plain, types)
        about = head if type(head) is dict else {}
        name = about.get("type", head)
        return self.make(name, plain, about) if type(name) is str else plain

    def make(self, name: str, plain: Any, about: dict[str, Any]) -> Any:
        try:
            return _MAKERS[name](self, plain, about)
        except (TooCostly, MemoryError):
            raise
        except Exception:
            return plain

    def join_key(self, plain: Any, types: Any) -> Any:
        return self.join(plain, types)

    def _join_items(self, plain: Any, types: list[Any]) -> Any:
        if type(plain) is list:
            for position, inner in _entries(types, len(plain)):
                plain[position] = self.join(plain[position], inner)
        if type(plain) is not dict:
            return plain
        keys, new_keys = [*plain], {}
        for position, inner in _entries(types, 2 * len(keys)):
            key = keys[position // 2]
            if position % 2:
                plain[key] = self.join(plain[key], inner)
            else:
                new_keys[position // 2] = self.join_key(key, inner)
        if not new_keys:
            return plain
        made = self.mapping([*map(new_keys.get, range(len(keys)), keys)], plain.values())
        return made if len(made) == len(plain) else plain


def _entries(types: list[Any], count: int) -> Iterator[tuple[int, Any]]:
    last = -1
    for position, inner in zip(types[1::2], types[2::2], strict=False):
        if type(position) is not int or not last < position < count:
            return
        last = position
        yield position, inner


def _distinct(made: Any, count: int) -> Any:
    if len(made) != count:
        raise ValueError("some are equal in Python, as 1 and True are")
    return made


def _list_of(plain: Any) -> list[Any]:
    if type(plain) is not list:
        raise TypeError("it is no list")
    return plain


def _make_set(joiner: Joiner, plain: Any, about: object) -> Any:
    return _distinct(joiner.members([*map(scalars.hashable, _list_of(plain))]), len(plain))


def _make_dict(joiner: Joiner, plain: Any, about: object) -> Any:
    keys = [*map(scalars.hashable, _list_of(plain)[::2])]
    return _distinct(joiner.mapping(keys, plain[1::2]), len(keys))


_MAKERS: dict[str, Callable[[Joiner, Any, Any], Any]] = {
    "dict": _make_dict,
    "frozenset": lambda *given: frozenset(_make_set(*given)),
    "set": _make_set,
    "tuple": lambda joiner, plain, about: tuple(_list_of(plain)),
    **scalars.MAKERS,
    **arrays.MAKERS,
    **tables.MAKERS,
}
