"""Sandboxes by id. A connection is no conversation, so there is no current one."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field

from .. import InvalidError, LimitError, Sandbox


@dataclass
class _Entry:
    box: Sandbox
    used: float
    is_wanted: bool  # its id has come back, or it was asked for by name
    is_outdated: bool = False
    users: int = 0
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)


def describe_time(seconds: float) -> str:
    return f"{seconds / 60:g} minutes" if seconds >= 120 else f"{seconds:g} seconds"


class Boxes:
    def __init__(self, most: int, idle: float) -> None:
        self._most = most
        self._idle = idle
        self._entries: dict[str, _Entry] = {}  # the oldest first

    def add(self, make: Callable[[], Sandbox], *, is_wanted: bool = True) -> str:
        self.expire()
        # A model that never passes an id must not lock itself out for an hour.
        spare = (id for id, each in self._entries.items() if not each.is_wanted and not each.users)
        is_full = len(self._entries) >= self._most
        doomed = next(spare, None) if is_full else None
        if is_full and not doomed:
            raise LimitError(f"the cap of {self._most} sandboxes is reached; `close` some")
        box = make()
        if doomed:
            self.close(doomed)
        id = secrets.token_hex(12)
        self._entries[id] = _Entry(box, time.monotonic(), is_wanted)
        return id

    def _find(self, id: str) -> _Entry:
        if id not in self._entries:
            raise InvalidError(
                f"there is no sandbox {id[:80]!r}. One expires after {describe_time(self._idle)} "
                f"unused, or sooner if {self._most} others follow it before it is used again"
            )
        return self._entries[id]

    @contextlib.asynccontextmanager
    async def use(self, id: str, *, is_wanted: bool = True) -> AsyncIterator[Sandbox]:
        """Calls on one sandbox take turns, in the order of their coming."""
        if is_wanted:
            self.expire()
        entry = self._find(id)
        entry.is_wanted |= is_wanted
        entry.users += 1
        try:
            async with entry.turn:
                yield entry.box
        finally:
            entry.users -= 1
            entry.used = time.monotonic()

    def outdate(self) -> None:
        for entry in self._entries.values():
            entry.is_outdated = True

    def update(self, id: str, renew: Callable[[Sandbox], Sandbox]) -> Sandbox:
        """In a sandbox's turn: gives it, or if it is outdated, what takes its place."""
        entry = self._find(id)
        if entry.is_outdated:
            old, entry.box, entry.is_outdated = entry.box, renew(entry.box), False
            old.close()
        return entry.box

    def close(self, id: str) -> None:
        self._find(id)
        self._entries.pop(id).box.close()

    def expire(self) -> None:
        since = time.monotonic() - self._idle
        for id, entry in list(self._entries.items()):
            if entry.used < since and not entry.users:
                self.close(id)

    async def keep_expiring(self) -> None:
        while True:
            await asyncio.sleep(min(self._idle, 60))
            self.expire()
