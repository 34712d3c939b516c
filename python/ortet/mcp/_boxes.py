"""Sandboxes by id. A connection is no conversation, so there is no current one."""

import asyncio
import collections
import contextlib
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field

from .. import HostError, InvalidError, LimitError
from . import _operations as operations
from ._host import Place


class Quota:
    """The count of a tenant's live sandboxes, whichever API has made them."""

    def __init__(self, most: int) -> None:
        self.most = most
        self.held = 0

    @property
    def is_full(self) -> bool:
        return self.held >= self.most

    def take(self) -> None:
        self.held += 1

    def give_back(self) -> None:
        self.held -= 1


@dataclass
class _Entry:
    place: Place
    used: float
    is_wanted: bool  # its id has come back, or it was asked for by name
    users: int = 0
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)


def describe_time(seconds: float) -> str:
    return f"{seconds / 60:g} minutes" if seconds >= 120 else f"{seconds:g} seconds"


class Boxes:
    def __init__(self, quota: Quota, idle: float) -> None:
        self.told: set[str] = set()  # those that have had the latest news
        self._quota = quota
        self._idle = idle
        self._entries: dict[str, _Entry] = {}  # the oldest first
        self._lost: collections.deque[str] = collections.deque(maxlen=min(quota.most, 100_000))

    async def add(
        self,
        place: Place,
        make: Callable[..., Awaitable[None]],
        *args: object,
        is_wanted: bool = True,
    ) -> str:
        """`make` is an operation, which takes the new id before `args`."""
        self.expire()
        if self._quota.is_full:
            # A model that never passes an id must not lock itself out for an hour.
            spare = (id for id, e in self._entries.items() if not e.is_wanted and not e.users)
            if not (doomed := next(spare, None)):
                most = self._quota.most
                raise LimitError(f"the cap of {most} sandboxes is reached; `close` some")
            self.close(doomed)
        self._quota.take()
        id = secrets.token_hex(12)
        self._entries[id] = entry = _Entry(place, time.monotonic(), is_wanted, users=1)
        try:
            await place.call(make, id, *args)
        except BaseException:
            if id in self._entries:
                self.close(id)
            raise
        entry.users -= 1
        return id

    def _find(self, id: str) -> _Entry:
        if id in self._entries:
            return self._entries[id]
        if id in self._lost:
            raise HostError(f"the sandbox {id!r} was lost when its worker process ended")
        raise InvalidError(
            f"there is no sandbox {id[:80]!r}. One expires after {describe_time(self._idle)} "
            f"unused, or sooner if {self._quota.most} others follow it before it is used again"
        )

    @contextlib.asynccontextmanager
    async def use(self, id: str, *, is_wanted: bool = True) -> AsyncIterator[Place]:
        """Calls on one sandbox take turns, in the order of their coming."""
        if is_wanted:
            self.expire()
        entry = self._find(id)
        entry.is_wanted |= is_wanted
        entry.users += 1
        try:
            async with entry.turn:
                yield entry.place
        finally:
            entry.users -= 1
            entry.used = time.monotonic()

    def close(self, id: str) -> None:
        self._find(id).place.notify(operations.close, id)
        del self._entries[id]
        self.told.discard(id)
        self._quota.give_back()

    def lose(self, place: Place) -> None:
        for id, entry in list(self._entries.items()):
            if entry.place is place:
                self.close(id)
                self._lost.append(id)

    def expire(self) -> None:
        since = time.monotonic() - self._idle
        for id, entry in list(self._entries.items()):
            if entry.used < since and not entry.users:
                self.close(id)

    async def keep_expiring(self) -> None:
        while True:
            await asyncio.sleep(min(self._idle, 60))
            self.expire()
