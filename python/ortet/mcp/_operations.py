"""The part of each tool that needs the sandbox itself, and so runs in its host.

What they return is small: a host cuts texts and files to size before they travel.
"""

import asyncio
import codecs
import contextlib
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import ortet

from .. import _core
from ._host import Host

Answer = TypeVar("Answer")

_MOST_SAVED = 1000
_MOST_PROGRESS = 2000  # characters


@dataclass
class _Held:
    box: ortet.Sandbox
    tenant: str
    root: ortet.Snapshot  # whose grants it has
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)  # A cancelled call takes time to end.
    output: str = ""  # the end of what the run has printed since this was last taken

    def note_output(self, stream: str, text: str) -> None:
        self.output = (self.output + text)[-_MOST_PROGRESS:]


class _Table(dict[str, _Held]):
    pass


class Outcome(NamedTuple):
    """A run's result, or if there are pending calls, its pause."""

    pending: list[ortet.Call]
    summary: bytes = b""  # JSON
    pictures: tuple[bytes, ...] = ()
    kind: str = "ok"  # or that of its error
    cpu: float = 0.0


class Shelf(NamedTuple):
    """Where a tenant's sandboxes are saved. A folder is made by the first that is."""

    place: ortet.Store | Path
    prefix: str = ""

    def key(self, name: str) -> str:
        return f"{self.prefix}{name}.ortet"

    def open(self) -> ortet.Store:
        if isinstance(self.place, ortet.Store):
            return self.place
        self.place.mkdir(0o700, parents=True, exist_ok=True)
        return ortet.DirStore(self.place)

    def names(self) -> list[str]:
        if isinstance(self.place, Path) and not self.place.exists():
            return []
        keys = (key.removeprefix(self.prefix) for key in self.open().list(self.prefix))
        return [key[:-6] for key in keys if key.endswith(".ortet") and "/" not in key]


async def _on_a_thread(work: Callable[[], Answer]) -> Answer:
    """A thread cannot be cancelled, so the sandbox's turn lasts until the work is done."""
    task = asyncio.ensure_future(asyncio.to_thread(work))
    try:
        return await asyncio.shield(task)
    finally:
        while not task.done():
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.wait([task])


def _find(host: Host, id: str) -> _Held:
    if held := host.state(_Table).get(id):
        return held
    raise ortet.ClosedError("the sandbox is closed")


@contextlib.asynccontextmanager
async def _use(host: Host, id: str) -> AsyncIterator[_Held]:
    """Ends a run whose question was never answered, and brings the grants up to date."""
    held = _find(host, id)
    async with held.turn:
        while pending := held.box.pending:
            await held.box.aresume({call.id: False for call in pending})
        if held.root is not (root := host.root(held.tenant)):
            old, held.box, held.root = held.box, held.box.fork(grants_of=root), root
            old.close()
        yield held


def _keep(host: Host, id: str, tenant: str, box: ortet.Sandbox) -> None:
    host.state(_Table)[id] = _Held(box, tenant, host.root(tenant))


async def describe(host: Host, tenant: str) -> str:
    with host.root(tenant).fork() as box:
        return box.describe()


async def create(host: Host, id: str, tenant: str) -> None:
    _keep(host, id, tenant, host.root(tenant).fork())


async def fork(host: Host, id: str, parent: str) -> None:
    async with _use(host, parent) as held:
        _keep(host, id, held.tenant, held.box.fork())


async def close(host: Host, id: str) -> None:
    if held := host.state(_Table).pop(id, None):
        held.box.close()


def _outcome(result: ortet.Result, most_chars: int) -> Outcome:
    if result.pending:
        return Outcome(result.pending)
    summary, pictures = result._raw.summarize(most_chars)
    kind = result.error.kind if result.error else "ok"
    return Outcome([], summary, tuple(pictures), kind, result.stats.cpu)


async def run(
    host: Host, id: str, most_chars: int, is_watched: bool, request: dict[str, Any]
) -> Outcome:
    most = host.limits.timeout or 0
    request["timeout"] = min(request["timeout"] or most, most)
    async with _use(host, id) as held:
        held.output = ""
        result = await held.box.arun(**request, on_output=held.note_output if is_watched else None)
    return _outcome(result, most_chars)


async def resume(
    host: Host, id: str, most_chars: int, is_watched: bool, approved: set[int]
) -> Outcome:
    held = _find(host, id)
    async with held.turn:
        decisions = {call.id: call.id in approved for call in held.box.pending}
        on_output = held.note_output if is_watched else None
        return _outcome(await held.box.aresume(decisions, on_output=on_output), most_chars)


async def take_output(host: Host, id: str) -> str:
    held = _find(host, id)
    output, held.output = held.output, ""
    return output


async def read_file(
    host: Host, id: str, path: str, offset: int, most: int
) -> tuple[dict[str, Any], str | bytes]:
    """The reply's fields, and the content: text, a whole picture, or other bytes."""
    async with _use(host, id) as held:
        data = await _on_a_thread(lambda: held.box.files.read(path))
    fields: dict[str, Any] = {"size": len(data), "encoding": "image"}
    if not offset and _core.picture_type(data):
        return fields, data
    part = data[offset : offset + max(most, 4)]
    is_last = offset + len(part) >= len(data)
    content: str | bytes
    try:
        content, length = codecs.utf_8_decode(part, "strict", is_last)
        fields["encoding"] = "text"
    except UnicodeDecodeError:
        content, length = part, len(part)
        fields["encoding"] = "base64"
    return fields if is_last else {**fields, "next_offset": offset + length}, content


async def write_file(host: Host, id: str, path: str, data: bytes) -> None:
    async with _use(host, id) as held:
        await _on_a_thread(lambda: held.box.files.write(path, data))


async def list_files(host: Host, id: str, pattern: str) -> list[str]:
    async with _use(host, id) as held:
        return await _on_a_thread(lambda: held.box.files.glob(pattern))


def _save(snapshot: ortet.Snapshot, shelf: Shelf, name: str, overwrite: bool) -> int:
    names = shelf.names()
    if name not in names and len(names) >= _MOST_SAVED:
        raise ortet.LimitError(f"{_MOST_SAVED} sandboxes are saved; overwrite one of them")
    data = snapshot.to_bytes()
    if overwrite:
        shelf.open().put(shelf.key(name), data)
    elif not shelf.open().put_if(shelf.key(name), data, None):
        raise ortet.InvalidError(f"{name!r} exists; `overwrite` would replace it")
    return len(data)


async def save(host: Host, id: str, shelf: Shelf, name: str, overwrite: bool) -> int:
    async with _use(host, id) as held:
        return await _on_a_thread(lambda: _save(held.box.snapshot(), shelf, name, overwrite))


def _load(shelf: Shelf, name: str, limits: ortet.Limits) -> ortet.Snapshot:
    if name not in (names := shelf.names()):
        shown = ", ".join(names[:50]) or "none"
        raise ortet.InvalidError(f"nothing is saved as {name!r}; saved are: {shown}")
    return ortet.Snapshot.load(shelf.key(name), limits=limits, store=shelf.open())


async def load(host: Host, id: str, tenant: str, shelf: Shelf, name: str) -> None:
    state = await asyncio.to_thread(_load, shelf, name, host.limits)
    _keep(host, id, tenant, host.adopt(tenant, state))


async def check(
    host: Host, project: dict[str, str] | str, entry: list[str] | None
) -> list[ortet.Diagnostic]:
    """The project is files, or the id of a sandbox."""
    if not isinstance(project, str):
        return await asyncio.to_thread(ortet.check, project, entry)
    async with _use(host, project) as held:
        snapshot = held.box.snapshot()
    return await asyncio.to_thread(ortet.check, snapshot, entry)
