"""Edits to upstream sources. Each has a name and a reason, and fails once its text has drifted.

EDITS = [
    Edit("small buffers", "Memory is scarce.", {"io.c": [replace("SIZE 8192", "SIZE 512")]}),
]
text = edits.apply(EDITS, "io.c", text)
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from . import BuildError


class Change(NamedTuple):
    """`old` must occur exactly `times` times. If it is empty, `new` goes at the end of the file."""

    old: str
    new: str
    times: int


@dataclass(frozen=True)
class Edit:
    """All the changes that serve one purpose, by file. Only they count in a step's key."""

    name: str = field(compare=False)
    reason: str = field(compare=False)
    changes: Mapping[str, Sequence[Change]]


def replace(old: str, new: str, times: int = 1) -> Change:
    return Change(old, new, times)


def before(anchor: str, text: str, times: int = 1) -> Change:
    return Change(anchor, text + anchor, times)


def after(anchor: str, text: str, times: int = 1) -> Change:
    return Change(anchor, anchor + text, times)


def append(text: str) -> Change:
    return Change("", text, 1)


def files(edits: Iterable[Edit]) -> list[str]:
    return sorted({file for edit in edits for file in edit.changes})


def apply(edits: Iterable[Edit], file: str, text: str) -> str:
    """Makes the changes for `file`, in order. Each sees the result of the last."""
    for edit in edits:
        for old, new, times in edit.changes.get(file, ()):
            if not old:
                text += new
            elif (found := text.count(old)) == times:
                text = text.replace(old, new)
            else:
                raise BuildError(
                    f'the edit "{edit.name}" does not fit {file}: '
                    f"expected {times} of {old!r}, found {found}\n  Its reason: {edit.reason}"
                )
    return text
