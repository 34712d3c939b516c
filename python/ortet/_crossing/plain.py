"""What stands for the host's objects that do not cross. It imports none of their classes."""

from __future__ import annotations

import enum
import sys
from collections.abc import Iterator, Mapping, MappingView, Sequence, Set
from typing import Any

_SHOWN_AS_TEXT = (
    ("ipaddress", "_IPAddressBase"),
    ("pydantic.networks", "_BaseUrl"),
    ("pydantic_core", "Url"),
)


def _is_a(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def simplify(value: Any) -> Any:
    """Something nearer to what crosses; or else `value` itself."""
    if isinstance(value, type):
        return value
    if isinstance(value, enum.Enum):
        return value.value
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
        return set(value)
    if isinstance(value, Sequence | Iterator | MappingView):
        return list(value)  # type: ignore[arg-type]
    if any(_is_a(value, *kind) for kind in _SHOWN_AS_TEXT):
        return str(value)
    return value
