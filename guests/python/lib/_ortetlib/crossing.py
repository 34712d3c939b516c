"""What src/codec.c leaves to Python: the values that have types."""

from typing import Any

from .values import Joiner, Splitter

# Code often ends with a large array or table only to see it, and must not wait for a copy.
_MOST_CELLS_IN_A_RESULT = 1 << 22


def split(value: Any, is_result: bool, keeps_tuples: bool) -> tuple[Any, Any]:
    cells = _MOST_CELLS_IN_A_RESULT if is_result else float("inf")
    return Splitter(keeps_tuples, cells).split(value)


def join(plain: Any, types: Any) -> Any:
    return Joiner().join(plain, types)
