"""Answering a run's calls. Here is what a step may answer besides True and False."""

from __future__ import annotations

import enum

from .._record import Record


class Verdict(enum.Enum):
    WAIT = "wait"


WAIT = Verdict.WAIT


class Deny(Record):
    """What a step or an approver returns to refuse a call, with a reason for the guest."""

    reason: str

    def __init__(self, reason: str) -> None:
        self._fill(reason=str(reason))

    def __bool__(self) -> bool:
        return False
