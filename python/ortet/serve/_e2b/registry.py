"""Each key's sandboxes through their lives: running in a worker, paused on the shelf, and gone."""

import asyncio
import contextlib
import secrets
import time
import weakref
from collections.abc import AsyncIterator
from dataclasses import dataclass

from ... import Error, MemoryStore
from .._errors import Refusal
from .._log import log
from .._pool import Worker
from .._server import Server
from .._tenants import Tenant
from . import worker as calls
from .shelf import SandboxRecord, Shelf, SnapshotRecord, Stored, Version

TEMPLATES = ("base", "code-interpreter-v1")
DEFAULT_SECONDS = 300

_HANDOVER_SECONDS = 5  # how long a resume waits for another replica to pause the sandbox
_LOOK_SECONDS = 0.025


@dataclass
class Running:
    record: SandboxRecord
    tenant: Tenant
    worker: Worker
    stored: Version | None = None  # if it has been paused before
    timer: asyncio.TimerHandle | None = None
    is_pausing: bool = False


def new_identity(tenant: Tenant) -> dict[str, object]:
    """A request to a sandbox has no key, so its token says on whose shelf to look."""
    token = f"{tenant.name}.{secrets.token_hex(24)}"
    return {"id": "i" + secrets.token_hex(10), "token": token, "started": time.time()}


def with_tag(name: str) -> str:
    return name if ":" in name else f"{name}:default"


def no_sandbox(id: str) -> Refusal:
    return Refusal(404, f"the sandbox {id[:80]!r} was not found")


class Sandboxes:
    """One key's. Whatever changes a sandbox's place holds its lock."""

    def __init__(self, server: Server, tenant: Tenant, replica: str) -> None:
        self.tenant = tenant
        self.running: dict[str, Running] = {}
        store = server.store or MemoryStore()
        self.paused = Shelf(store, tenant.name, "sandboxes", SandboxRecord)
        self.snapshots = Shelf(store, tenant.name, "snapshots", SnapshotRecord)
        self._server = server
        self._replica = replica
        self._locks = weakref.WeakValueDictionary[str, asyncio.Lock]()

    def _lock(self, id: str) -> asyncio.Lock:
        return self._locks.setdefault(id, asyncio.Lock())

    # ---- Starting.

    def _setup(self, record: SandboxRecord) -> calls.Setup:
        is_offline = record.has_internet is False
        return calls.Setup(record.id, self.tenant.name, record.env, record.memory, is_offline)

    @contextlib.asynccontextmanager
    async def _starting(self, records: list[SandboxRecord], worker: Worker) -> AsyncIterator[None]:
        """Takes their places in the key's quota, and gives them back if the block fails."""
        with contextlib.ExitStack() as undo:
            for record in records:
                self.tenant.sandboxes.take()
                undo.callback(self.tenant.sandboxes.give_back)
                undo.callback(worker.notify, calls.close, record.id, "it did not start")
            yield
            if not worker.is_alive:
                raise Refusal(502, "the worker process has ended")
            undo.pop_all()
        for record in records:
            self.running[record.id] = running = Running(record, self.tenant, worker)
            self._arm(running)

    async def _restore(self, worker: Worker, record: SandboxRecord, origin: Stored) -> None:
        # Only a snapshot's state is used again, so only that is kept in the worker.
        name = f"{self.tenant.name}/{origin.state}" if isinstance(origin, SnapshotRecord) else None
        setup = self._setup(record)
        if name is not None:
            if await worker.call(calls.restore, setup, None, origin.is_files_only, name):
                return
        if (state := await self.paused.state_of(origin)) is None:
            raise Refusal(503, f"the state of {origin.id!r} has just been replaced or removed")
        await worker.call(calls.restore, setup, state, origin.is_files_only, name)

    async def create(self, record: SandboxRecord, origin: SnapshotRecord | None) -> None:
        worker = await self._server.workers.choose(self.tenant)
        async with self._starting([record], worker):
            if origin:
                await self._restore(worker, record, origin)
            else:
                await worker.call(calls.create, self._setup(record))

    async def fork(self, id: str, count: int, seconds: int) -> list[SandboxRecord]:
        async with self._lock(id):
            running = self.running.get(id)
            parent = running.record if running else (await self._at_rest(id))[0]
            fresh = {"ends": time.time() + seconds, "state": None, "holder": None, "expires": None}
            records = [
                parent.model_copy(update={**fresh, **new_identity(self.tenant)})
                for _ in range(count)
            ]
            worker = running.worker if running else await self._server.workers.choose(self.tenant)
            async with self._starting(records, worker):
                if running:
                    await worker.call(calls.fork, id, list(map(self._setup, records)))
                for record in [] if running else records:
                    await self._restore(worker, record, parent)
            return records

    # ---- The shelf.

    async def _stored(self, id: str) -> tuple[SandboxRecord, Version]:
        found = await self.paused.get(id)
        if found and found[0].has_expired:
            await self.paused.remove(id, found[1])
        elif found:
            return found
        raise no_sandbox(id)

    def is_elsewhere(self, record: SandboxRecord) -> bool:
        return record.is_held and record.holder != self._replica

    async def _at_rest(self, id: str, patience: float = 0) -> tuple[SandboxRecord, Version]:
        """A sandbox that is not running here, and must not be running anywhere else."""
        deadline = time.monotonic() + patience
        while self.is_elsewhere((found := await self._stored(id))[0]):
            if time.monotonic() >= deadline:
                raise Refusal(423, f"the sandbox {id!r} is running on another replica")
            await asyncio.sleep(_LOOK_SECONDS)
        return found

    async def find(self, id: str) -> SandboxRecord:
        return self.running[id].record if id in self.running else (await self._stored(id))[0]

    async def all(self) -> list[SandboxRecord]:
        records = {}
        for record, version in await self.paused.all():
            if record.has_expired:
                await self.paused.remove(record.id, version)
            else:
                records[record.id] = record
        records.update((id, each.record) for id, each in self.running.items())
        return list(records.values())

    async def _update(self, running: Running, **changes: object) -> None:
        record = running.record.model_copy(update=changes)
        if running.stored:
            running.stored = await self._put(running, record)
        running.record = record
        self._arm(running)

    async def _put(
        self, running: Running, record: SandboxRecord, state: bytes | None = None
    ) -> Version:
        if version := await self.paused.put(record, running.stored, state):
            return version
        why = "another replica has taken it over, since this one held it past its timeout"
        self._stop(running, why)
        raise Refusal(412, f"the sandbox {record.id!r} was not saved: {why}")

    # ---- Changes.

    async def connect(self, id: str, seconds: int, **changes: object) -> tuple[Running, bool]:
        """Says whether it was resumed. `changes` are for the record, if so."""
        async with self._lock(id):
            if running := self.running.get(id):
                if (ends := time.time() + seconds) > running.record.ends:
                    await self._update(running, ends=ends)
                return running, False
            while True:
                paused, old = await self._at_rest(id, _HANDOVER_SECONDS)
                claim = {"holder": self._replica, "ends": time.time() + seconds, "expires": None}
                record = paused.model_copy(update={**claim, **changes})
                if version := await self.paused.put(record, old):
                    break
            try:
                worker = await self._server.workers.choose(self.tenant)
                async with self._starting([record], worker):
                    await self._restore(worker, record, record)
            except Error:
                await self.paused.put(paused, version)
                raise
            self.running[id].stored = version
            return self.running[id], True

    async def set_timeout(self, id: str, seconds: int) -> None:
        async with self._lock(id):
            if id not in self.running:
                await self._at_rest(id)
                raise Refusal(404, f"the sandbox {id!r} is paused")
            await self._update(self.running[id], ends=time.time() + seconds)

    async def set_retention(self, id: str, seconds: int | None) -> None:
        async with self._lock(id):
            while id not in self.running:
                record, old = await self._at_rest(id)
                record.retention, record.expires = seconds, seconds and time.time() + seconds
                if await self.paused.put(record, old):
                    return
            await self._update(self.running[id], retention=seconds)

    async def pause(self, id: str, *, is_files_only: bool) -> None:
        async with self._lock(id):
            if id not in self.running:
                await self._at_rest(id)
                raise Refusal(409, f"the sandbox {id!r} is paused already")
            await self._pause(self.running[id], is_files_only)

    async def _pause(
        self, running: Running, is_files_only: bool, expires: float | None = None
    ) -> None:
        record = running.record
        running.is_pausing = True
        try:
            state = await running.worker.call(calls.save, record.id, is_files_only, True)
            expires = expires or (record.retention and time.time() + record.retention)
            changes = {"holder": None, "is_files_only": is_files_only, "expires": expires}
            await self._put(running, record.model_copy(update=changes), state)
        except BaseException:
            running.worker.notify(calls.thaw, record.id)
            raise
        finally:
            running.is_pausing = False
        self._stop(running, "it has been paused")

    async def save_snapshot(self, id: str, name: str | None, is_files_only: bool) -> SnapshotRecord:
        async with self._lock(id):
            if running := self.running.get(id):
                source = running.record
                state = await running.worker.call(calls.save, id, is_files_only, False)
            else:
                source, _ = await self._at_rest(id)
                is_files_only |= source.is_files_only
                state = await self.paused.state_of(source) or b""
        if not state:
            raise Refusal(503, f"the state of {id!r} has just been replaced or removed")
        record = SnapshotRecord(
            **source.model_dump(include={"env", "memory", "has_internet"}),
            id=with_tag(name or secrets.token_hex(10)),
            started=time.time(),
            is_files_only=is_files_only,
            sandbox=id,
            is_named=name is not None,
        )
        for _ in range(100):
            old = await self.snapshots.get(record.id)
            if await self.snapshots.put(record, old[1] if old else None, state):
                return record
        raise Refusal(503, f"others keep writing the snapshot {record.id!r}")

    async def delete_snapshot(self, name: str) -> None:
        while found := await self.snapshots.get(with_tag(name)):
            if await self.snapshots.remove(found[0].id, found[1], may_return=found[0].is_named):
                return
        raise Refusal(404, f"there is no snapshot {name[:80]!r}")

    # ---- Ending.

    def _stop(self, running: Running, why: str) -> None:
        if self.running.get(running.record.id) is running:
            del self.running[running.record.id]
            self.tenant.sandboxes.give_back()
            running.worker.notify(calls.close, running.record.id, why)
        if running.timer:
            running.timer.cancel()

    async def _kill(self, running: Running, why: str) -> None:
        self._stop(running, why)
        if running.stored:
            await self.paused.remove(running.record.id, running.stored)

    async def kill(self, id: str) -> None:
        if running := self.running.get(id):  # not after a snapshot that takes its time
            running.worker.notify(calls.close, id, "it has been killed")
        async with self._lock(id):
            if id in self.running:
                return await self._kill(self.running[id], "it has been killed")
            while not await self.paused.remove(id, (await self._at_rest(id))[1]):
                pass

    def _arm(self, running: Running) -> None:
        if running.timer:
            running.timer.cancel()
        running.timer = asyncio.get_running_loop().call_later(
            running.record.ends - time.time(),
            lambda: self._server.background(self._end(running, running.record.ends)),
        )

    async def _end(self, running: Running, due: float | None) -> None:
        """At its timeout or, with no `due`, because the server stops. Another replica may then
        resume it for as long as it had left."""
        async with self._lock(running.record.id):
            record = running.record
            if self.running.get(record.id) is not running or due not in (None, record.ends):
                return
            try:
                if due is None:
                    await self._pause(running, False, None if record.auto_pause else record.ends)
                elif record.auto_pause:
                    await self._pause(running, not record.auto_pause_memory)
                else:
                    await self._kill(running, "it has reached its timeout")
            except Error as error:
                log("sandbox lost", level="error", sandbox=record.id, error=str(error))
                self._stop(running, str(error))
                await self._give_back(running)

    async def _give_back(self, running: Running) -> None:
        """It is as it was last paused. What it did since is lost, so only a client that asks for
        it by name may go on with it."""
        if running.stored:
            retention = running.record.retention
            expires = retention and time.time() + retention
            changes = {"holder": None, "auto_resume": False, "expires": expires}
            await self.paused.put(running.record.model_copy(update=changes), running.stored)

    def write_off(self, worker: Worker) -> None:
        async def give_back(running: Running) -> None:
            async with self._lock(running.record.id):
                await self._give_back(running)

        for running in [each for each in self.running.values() if each.worker is worker]:
            self._stop(running, "its worker has ended")
            self._server.background(give_back(running))

    async def hand_over(self) -> None:
        await asyncio.gather(*(self._end(each, None) for each in list(self.running.values())))

    async def reach(self, id: str) -> Running:
        """For a request to the sandbox itself, which resumes it if it was made to allow that."""
        async with self._lock(id):
            if id in self.running:
                return self.running[id]
            record, _ = await self._at_rest(id)
        if not record.auto_resume or record.is_files_only or record.holder:
            raise Refusal(502, f"{no_sandbox(id)}: it is paused")
        return (await self.connect(id, DEFAULT_SECONDS))[0]
