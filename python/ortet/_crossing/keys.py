"""Dicts and sets of a guest's keys, at a bounded cost.

Python's hashes of numbers are no secret, so a guest can choose keys that collide, or that only
crowd one run of slots. Either takes time with the square of their number. Which keys do so depends
on the interpreter, so the time itself is watched: the thread's own, which load does not stretch.
"""

from __future__ import annotations

import gc
import time
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from typing import Any

from .._values import TooCostly

_GRACE = 0.05  # seconds for one value, beside those for each of its keys
_STEP = 3e-6  # for one part of a key; about twenty times what that takes
_STEPS_AT_ONCE = 256
_MOST_STEPS_IN_A_KEY = 4096
_QUICK = frozenset((type(None), bool, int, float, str, bytes))
_MOST_BITS_BESIDE_DECIMALS = 1 << 14  # to compare the two takes time with the square of this


class KeyWatch:
    def __init__(self) -> None:
        self._left = _GRACE
        self._has_decimal = self._has_long_int = False

    def fill(self, keys: Sequence[Any], add: Callable[[slice], None]) -> None:
        """Calls `add` for each stretch of the keys, until they have taken too long."""
        for stretch, steps in self._stretches(keys):
            collections = gc.get_count()[1:]
            began = time.thread_time()
            add(stretch)
            took = time.thread_time() - began
            # The time of a collection depends on all else that the host holds.
            self._left += (steps + 2) * _STEP - (took if gc.get_count()[1:] == collections else 0)
            if self._left < 0:
                raise TooCostly("the value has too many keys whose hashes collide")

    def _stretches(self, keys: Sequence[Any]) -> Iterator[tuple[slice, int]]:
        if _QUICK.issuperset(map(type, keys)):
            for start in range(0, len(keys), _STEPS_AT_ONCE):
                yield slice(start, start + _STEPS_AT_ONCE), min(len(keys) - start, _STEPS_AT_ONCE)
            return
        start = steps = 0
        self._has_decimal = self._has_long_int = False
        for end, key in enumerate(keys, 1):
            steps += (own := self._steps_for(key))
            if own > _MOST_STEPS_IN_A_KEY or (self._has_decimal and self._has_long_int):
                raise TooCostly("the value has a key that is too large to compare")
            if steps >= _STEPS_AT_ONCE or end == len(keys):
                yield slice(start, end), steps
                start, steps = end, 0

    def _steps_for(self, key: Any) -> int:
        kind = type(key)
        if kind in (tuple, frozenset):
            return 1 + sum(map(self._steps_for, key))
        self._has_decimal |= kind is Decimal
        self._has_long_int |= kind is int and key.bit_length() > _MOST_BITS_BESIDE_DECIMALS
        return 1 if kind in _QUICK else 8
