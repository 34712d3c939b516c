"""What the front process calls in a worker."""

import asyncio
import collections
import contextlib
from collections.abc import AsyncGenerator, Collection
from dataclasses import dataclass
from typing import Any

from ... import Error, Limits, Sandbox, Snapshot
from .._errors import Refusal
from .._host import Host
from .machine import Event, Head, Machine, boot

_MOST_LOADED = 8


def not_found(id: str) -> Refusal:
    """The SDKs know a sandbox that has gone by this status and these words."""
    return Refusal(502, f"the sandbox {id[:80]!r} was not found")


@dataclass(frozen=True)
class Setup:
    id: str
    tenant: str
    env: dict[str, str]
    memory: int | None
    is_offline: bool


class _Table:
    def __init__(self) -> None:
        self.machines: dict[str, Machine] = {}
        self.templates: dict[str, tuple[Snapshot, Snapshot]] = {}  # each with the root it is from
        self.loaded: collections.OrderedDict[str, Snapshot] = collections.OrderedDict()
        self.booting = asyncio.Lock()


def _refuse_approval(call: object) -> bool:
    """E2B's API has no way to ask anyone."""
    return False


async def _template(host: Host, tenant: str) -> Snapshot:
    table, root = host.state(_Table), host.root(tenant)
    async with table.booting:
        if tenant not in table.templates or table.templates[tenant][0] is not root:
            with root.fork(approve=_refuse_approval) as box:
                await boot(box)
                table.templates[tenant] = root, box.snapshot()
    return table.templates[tenant][1]


def _add(host: Host, setup: Setup, origin: Snapshot | Sandbox, **options: Any) -> Machine:
    if setup.memory:
        options["limits"] = Limits(memory=setup.memory)
    if setup.is_offline:
        options["narrow"] = {"http": {"allow": []}}
    try:
        machine = Machine(origin.fork(**options), setup.env)
    except Error as error:
        raise Refusal(503, f"the sandbox cannot be made: {error}") from None
    host.state(_Table).machines[setup.id] = machine
    return machine


def _machine(host: Host, id: str) -> Machine:
    if machine := host.state(_Table).machines.get(id):
        return machine
    raise not_found(id)


async def create(host: Host, setup: Setup) -> None:
    _add(host, setup, await _template(host, setup.tenant))


async def _load(host: Host, tenant: str, data: bytes, is_files_only: bool) -> Snapshot:
    try:
        state = await asyncio.to_thread(
            Snapshot.from_bytes, data, limits=host.limits, files_only=is_files_only
        )
        with host.adopt(tenant, state) as box:
            if is_files_only:
                await boot(box)
            return box.snapshot()
    except Error as error:
        raise Refusal(500, f"the stored sandbox cannot be opened: {error}") from None


async def restore(
    host: Host, setup: Setup, data: bytes | None, is_files_only: bool, name: str | None
) -> bool:
    """A state that has a `name` is kept for more sandboxes. False if `data` is needed after all."""
    loaded = host.state(_Table).loaded
    state = loaded.pop(name, None) if name else None
    if not state:
        if data is None:
            return False
        state = await _load(host, setup.tenant, data, is_files_only)
    if name:
        loaded[name] = state
        if len(loaded) > _MOST_LOADED:
            loaded.popitem(last=False)
    _add(host, setup, state, approve=_refuse_approval).wake()
    return True


async def fork(host: Host, id: str, setups: list[Setup]) -> None:
    state = await _machine(host, id).snapshot()
    for setup in setups:
        _add(host, setup, state).wake()


def _saved(state: Snapshot, limits: Limits, is_files_only: bool) -> bytes:
    data = state.to_bytes()
    if is_files_only:
        return Snapshot.from_bytes(data, limits=limits, files_only=True).to_bytes()
    return data


async def save(host: Host, id: str, is_files_only: bool, freeze: bool) -> bytes:
    state = await _machine(host, id).snapshot(freeze=freeze)
    return await asyncio.to_thread(_saved, state, host.limits, is_files_only)


async def thaw(host: Host, id: str) -> None:
    _machine(host, id).wake()


async def close(host: Host, id: str, why: str) -> None:
    if machine := host.state(_Table).machines.pop(id, None):
        machine.close(f"{not_found(id)}: {why}")


async def end_streams(host: Host, ops: Collection[str]) -> None:
    for machine in host.state(_Table).machines.values():
        machine.fail_requests(503, "the server is shutting down", ops)


async def talk(host: Host, id: str, head: Head) -> AsyncGenerator[list[Event], None]:
    async with contextlib.aclosing(_machine(host, id).talk(head)) as batches:
        async for events in batches:
            yield events


async def ask(host: Host, id: str, head: Head, data: bytes) -> Event:
    """The last event of a request."""
    async with contextlib.aclosing(_machine(host, id).talk(head, data)) as batches:
        async for events in batches:
            last = events
    return last[-1]
