"""A key's paused sandboxes and snapshots, in a store that replicas may share.

A state is written once, under a random name. The record that names it changes only by a conditional
put, so of two replicas that act on one record, one learns that it was too late.
"""

import asyncio
import secrets
import time
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from ... import Store, StoreError
from .._errors import Refusal

Answer = TypeVar("Answer")

# How long after its timeout a sandbox still belongs to a replica that has not given it back.
_LEASE_SECONDS = 60


class Stored(BaseModel):
    id: str
    started: float
    env: dict[str, str]
    memory: int | None  # bytes, if fewer than the server allows
    has_internet: bool | None
    state: str | None = None
    is_files_only: bool = False


class SnapshotRecord(Stored):
    sandbox: str
    is_named: bool


class SandboxRecord(Stored):
    token: str
    template: str
    metadata: dict[str, str]
    ends: float
    auto_pause: bool
    auto_pause_memory: bool
    auto_resume: bool
    retention: int | None
    expires: float | None = None  # while it is paused
    holder: str | None = None  # the replica that has resumed it, until that pauses it again

    @property
    def is_held(self) -> bool:
        return self.holder is not None and time.time() < self.ends + _LEASE_SECONDS

    @property
    def has_expired(self) -> bool:
        return not self.is_held and self.expires is not None and self.expires <= time.time()


Record = TypeVar("Record", bound=Stored)


class Version(NamedTuple):
    """What a record was when it was read or written."""

    data: bytes
    state: str | None


async def _in_store(call: Callable[[], Answer]) -> Answer:
    try:
        return await asyncio.to_thread(call)
    except StoreError as error:
        raise Refusal(
            507 if "is full" in str(error) else 503, f"the store failed: {error}"
        ) from None


class Shelf(Generic[Record]):
    def __init__(self, store: Store, tenant: str, name: str, kind: type[Record]) -> None:
        self._store = store
        self._records = f"e2b/{tenant}/{name}/"
        self._states = f"e2b/{tenant}/states/"
        self._kind = kind

    def _read(self, key: str) -> tuple[Record, Version] | None:
        if not (data := self._store.get(key)):
            return None
        try:
            record = self._kind.model_validate_json(data)
        except ValidationError:
            raise Refusal(500, f"the store's record {key} is damaged") from None
        return record, Version(data, record.state)

    async def get(self, id: str) -> tuple[Record, Version] | None:
        if not 0 < len(id) <= 200 or not (id.isascii() and id.isprintable()):
            return None
        return await _in_store(lambda: self._read(self._records + id))

    async def all(self) -> list[tuple[Record, Version]]:
        def read_all() -> list[tuple[Record, Version]]:
            return list(filter(None, map(self._read, self._store.list(self._records))))

        return await _in_store(read_all)

    async def state_of(self, record: Stored) -> bytes | None:
        """None if the record has been replaced or removed since it was read."""
        return await _in_store(lambda: self._store.get(f"{self._states}{record.state}"))

    def _swap(self, id: str, data: bytes, old: Version | None) -> bool:
        try:
            expected = [old.data] if old else [None, b""]
            return any(self._store.put_if(self._records + id, data, each) for each in expected)
        except StoreError:
            # Its answer may be all that was lost. No other writer would store these very bytes.
            if data and self._store.get(self._records + id) == data:
                return True
            raise

    async def put(
        self, record: Record, old: Version | None, state: bytes | None = None
    ) -> Version | None:
        """Replaces `old`, with a new state if one is given. None if another writer came first."""

        def write() -> Version | None:
            name = record.state if state is None else secrets.token_hex(16)
            if state is not None:
                self._store.put(f"{self._states}{name}", state)
            data = record.model_copy(update={"state": name}).model_dump_json().encode()
            is_stored = self._swap(record.id, data, old)
            unused = (old and old.state) if is_stored else name
            if state is not None and unused:
                self._store.delete(f"{self._states}{unused}")
            return Version(data, name) if is_stored else None

        return await _in_store(write)

    async def remove(self, id: str, old: Version, *, may_return: bool = False) -> bool:
        """A store has no conditional delete, so the record is first emptied. If its id may be used
        again it stays so, since deleting could strike the next record."""

        def delete() -> bool:
            if is_ours := self._swap(id, b"", old):
                if not may_return:
                    self._store.delete(self._records + id)
                self._store.delete(f"{self._states}{old.state}")
            return is_ours

        return await _in_store(delete)
