"""Names for type checkers. There is no such module at run time."""

from collections.abc import Callable, Mapping
from os import PathLike
from typing import Any, Literal, TypeAlias

StrPath: TypeAlias = str | PathLike[str]
Contents: TypeAlias = str | bytes | bytearray | memoryview
# A mapping's key type is invariant, so StrPath there would refuse a dict[str, bytes].
FileMap: TypeAlias = Mapping[Any, Contents]
OnOutput: TypeAlias = Callable[[str, str], object]
FailureKind: TypeAlias = Literal[
    "exception", "exit", "timeout", "memory", "fuel", "limit", "interrupted", "trap"
]
