"""Plain forms of the objects that tools return. It imports none of the classes that it knows."""

from __future__ import annotations

import enum
import os
import sys
from collections.abc import Iterator, Mapping, MappingView, Sequence, Set
from typing import Any

_SHOWN_AS_TEXT = (("decimal", "Decimal"), ("fractions", "Fraction"), ("uuid", "UUID"))


def _is_a(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def simplify(value: Any) -> Any:
    """Something nearer to None, numbers, text, bytes, lists and dicts; or else `value` itself."""
    if isinstance(value, type):
        return value
    if isinstance(value, enum.Enum):
        return value.value
    if type(value).__name__ in ("NAType", "NaTType"):  # the missing values of pandas
        return None
    if _is_a(value, "pandas", "DataFrame"):
        return value.to_dict("records")
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "model_dump"):
        return value.model_dump(by_alias=True)
    if hasattr(value, "__dataclass_fields__"):
        fields = sys.modules["dataclasses"].fields(value)
        return {field.name: getattr(value, field.name) for field in fields}
    if isinstance(value, Mapping) or _is_a(value, "sqlite3", "Row"):
        return dict(value)
    if isinstance(value, Set) and not isinstance(value, MappingView):
        try:
            return sorted(value)
        except TypeError:
            return list(value)
    if isinstance(value, Sequence | Iterator | MappingView):
        return list(value)  # type: ignore[arg-type]
    if _is_a(value, "datetime", "date") or _is_a(value, "datetime", "time"):
        return value.isoformat()
    if _is_a(value, "datetime", "timedelta"):
        return value.total_seconds()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if any(_is_a(value, *kind) for kind in _SHOWN_AS_TEXT):
        return str(value)
    return value
