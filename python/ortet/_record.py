"""What a frozen dataclass would give us, without the 10 ms that importing dataclasses takes."""

from __future__ import annotations

import sys

from ._errors import InvalidError, InvalidTypeError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from typing_extensions import dataclass_transform
else:

    def dataclass_transform(**traits):
        return lambda cls: cls


def _constructor_of(cls: type) -> Any:
    """Compiled from text, as a dataclass's is, so that it has a true signature."""
    names = cls.__annotations__
    fields = ", ".join(f"{name!r}: {name}" for name in names)
    scope: dict[str, Any] = {}
    source = f"def __init__(self, {', '.join(names)}): self.__dict__.update({{{fields}}})"
    exec(source, vars(sys.modules[cls.__module__]), scope)
    made = scope["__init__"]
    made.__defaults__ = tuple(vars(cls)[name] for name in names if name in vars(cls))
    made.__annotations__ = {**names, "return": None}
    made.__qualname__ = f"{cls.__name__}.__init__"
    return made


@dataclass_transform(frozen_default=True)
class Record:
    """An immutable value, whose fields are its instance attributes.

    A class with no __init__ of its own takes its annotated fields as arguments, in their order.
    """

    def __init_subclass__(cls) -> None:
        if Record in cls.__bases__ and "__init__" not in vars(cls):
            cls.__init__ = _constructor_of(cls)  # type: ignore[method-assign]

    def _fill(self, **fields: object) -> None:
        self.__dict__.update(fields)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"{type(self).__name__} is immutable")

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"{type(self).__name__} is immutable")

    def __eq__(self, other: object) -> bool:
        return vars(self) == vars(other) if type(other) is type(self) else NotImplemented

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))

    def __repr__(self) -> str:
        fields = (
            f"{name}={value!r}"
            for name, value in vars(self).items()
            if value is not None and not name.startswith("_")
        )
        return f"{type(self).__name__}({', '.join(fields)})"


def count(name: str, value: float | None, bits: int, lowest: int = 1) -> int:
    """Checks a setting that C holds as an unsigned integer, in which 0 means unset."""
    if value is None:
        return 0
    if isinstance(value, float) and value.is_integer():  # as in memory=64e6
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int):
        raise InvalidTypeError(f"{name} must be a whole number, not {value!r}")
    if not lowest <= value < 1 << bits:
        raise InvalidError(f"{name} must be at least {lowest} and below 2**{bits}, not {value}")
    return value


def several(name: str, given: Any) -> tuple[Any, ...]:
    """The items of a list. One path, function or mount stands for a list of itself."""
    is_one = isinstance(given, str | bytes) or not hasattr(given, "__iter__")
    if is_one and isinstance(given, int | float):
        raise InvalidTypeError(f"{name} must be a list, not {given!r}")
    return (given,) if is_one else tuple(given)
