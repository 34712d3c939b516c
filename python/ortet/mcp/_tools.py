"""What each tool does."""

import asyncio
import base64
import binascii
import codecs
import contextlib
import functools
import weakref
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from mcp.server.context import ServerRequestContext
from mcp_types import CallToolRequestParams, CallToolResult, InputRequiredResult

import ortet

from . import _requests as requests
from ._approvals import Approvals
from ._boxes import Boxes
from ._config import Entry
from ._replies import Trimmer, clean, picture, reply, reply_of_run

Context = ServerRequestContext[Any]
Answer = TypeVar("Answer")

_MOST_SAVED = 1000


@dataclass
class Settings:
    sandbox: dict[str, Any]  # keywords of Sandbox()
    servers: list[Entry]
    max_sandboxes: int
    idle: float
    max_chars: int
    saved: Path


async def _on_a_thread(work: Callable[[], Answer]) -> Answer:
    """A thread cannot be cancelled, so the sandbox's turn lasts until the work is done."""
    task = asyncio.ensure_future(asyncio.to_thread(work))
    try:
        return await asyncio.shield(task)
    finally:
        while not task.done():
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.wait([task])


class Tools:
    """Every sandbox has the grants of `root` and spends its budgets, so a new one renews none."""

    def __init__(self, root: ortet.Sandbox, boxes: Boxes, settings: Settings) -> None:
        self._root = root.snapshot()
        self._limits = root.limits
        self._boxes = boxes
        self._max_chars = settings.max_chars
        self._saved = settings.saved
        self._folders = {name: settings.sandbox[name] for name in ("mounts", "packages")}
        self._approvals = Approvals()
        self.announce("")

    def announce(self, news: str) -> None:
        """Sets a notice for the next result of a run in each sandbox."""
        self._news = news
        self._told: weakref.WeakSet[ortet.Sandbox] = weakref.WeakSet()

    def fork_root(self, **options: Any) -> ortet.Sandbox:
        return self._root.fork(**options)

    def regrant(self, root: ortet.Sandbox) -> None:
        """Takes a fork of the root for the root. Each sandbox gets its grants when next used."""
        self._root = root.snapshot()
        self._boxes.outdate()

    @contextlib.asynccontextmanager
    async def _use(self, id: str | None) -> AsyncIterator[tuple[str, ortet.Sandbox]]:
        is_given = bool(id)
        id = id or self._boxes.add(self._root.fork, is_wanted=False)
        async with self._boxes.use(id, is_wanted=is_given) as box:
            if box.pending:
                await self._approvals.give_up(id, box)
            yield id, self._boxes.update(id, lambda old: old.fork(grants_of=self._root))

    async def _conclude(
        self, context: Context, id: str, box: ortet.Sandbox, result: ortet.Result
    ) -> CallToolResult | InputRequiredResult:
        outcome = await self._approvals.ask(context, id, box, result)
        if isinstance(outcome, InputRequiredResult):
            return outcome
        trim = Trimmer(self._max_chars)
        if self._news and box not in self._told:
            self._told.add(box)
            trim.notices.append(trim.text(self._news, "the news of tools"))
        return reply_of_run(outcome, id, trim)

    async def run(
        self, context: Context, request: requests.Run
    ) -> CallToolResult | InputRequiredResult:
        most = self._limits.timeout or 0
        timeout = min(request.timeout or most, most)
        async with self._use(request.sandbox) as (id, box):
            result = await box.arun(
                request.code, request.language, stdin=request.stdin, timeout=timeout
            )
            return await self._conclude(context, id, box, result)

    async def go_on(
        self, context: Context, params: CallToolRequestParams
    ) -> CallToolResult | InputRequiredResult:
        id, approved = self._approvals.answers(params)
        async with self._boxes.use(id) as box:
            result = await box.aresume({call.id: call.id in approved for call in box.pending})
            return await self._conclude(context, id, box, result)

    async def fork(self, context: Context, request: requests.Fork) -> CallToolResult:
        async with self._use(request.sandbox) as (_, box):
            return reply({"sandbox": self._boxes.add(box.fork)})

    async def read_file(self, context: Context, request: requests.ReadFile) -> CallToolResult:
        async with self._use(request.sandbox) as (_, box):
            data = await _on_a_thread(lambda: box.files.read(request.path))
        fields: dict[str, Any] = {"size": len(data)}
        if not request.offset and (image := picture(data)):
            return reply({**fields, "encoding": "image"}, image)
        part = data[request.offset : request.offset + max(self._max_chars, 4)]
        is_last = request.offset + len(part) >= len(data)
        try:
            text, length = codecs.utf_8_decode(part, "strict", is_last)
            fields |= {"encoding": "text", "content": text}
        except UnicodeDecodeError:
            length = len(part)
            fields |= {"encoding": "base64", "content": base64.b64encode(part).decode()}
        return reply(fields if is_last else {**fields, "next_offset": request.offset + length})

    async def write_file(self, context: Context, request: requests.WriteFile) -> CallToolResult:
        data = clean(request.content).encode()
        if request.encoding == "base64":
            try:
                data = base64.b64decode(b"".join(data.split()), validate=True)
            except binascii.Error as error:
                raise ortet.InvalidError(f"content is not base64: {error}") from None
        async with self._use(request.sandbox) as (id, box):
            await _on_a_thread(lambda: box.files.write(request.path, data))
        return reply({"sandbox": id, "size": len(data)})

    async def list_files(self, context: Context, request: requests.ListFiles) -> CallToolResult:
        async with self._use(request.sandbox) as (_, box):
            paths = await _on_a_thread(lambda: box.files.glob(request.pattern))
        trim = Trimmer(self._max_chars)
        shown = [trim.text(path, "a path", 500) for path in trim.first(paths, "paths", 500)]
        return reply({"paths": shown, "notices": trim.notices})

    def _names(self) -> list[str]:
        return sorted(file.stem for file in self._saved.glob("*.ortet"))

    async def save(self, context: Context, request: requests.Save) -> CallToolResult:
        file = self._saved / f"{request.name}.ortet"
        async with self._use(request.sandbox) as (_, box):
            if file.exists() and not request.overwrite:
                raise ortet.InvalidError(f"{request.name!r} exists; `overwrite` would replace it")
            if not file.exists() and len(self._names()) >= _MOST_SAVED:
                raise ortet.LimitError(f"{_MOST_SAVED} sandboxes are saved; overwrite one of them")
            self._saved.mkdir(0o700, parents=True, exist_ok=True)
            await _on_a_thread(lambda: box.snapshot().save(file))
        return reply({"name": request.name, "size": file.stat().st_size})

    async def load(self, context: Context, request: requests.Load) -> CallToolResult:
        file = self._saved / f"{request.name}.ortet"
        if not file.exists():
            names = ", ".join(self._names()[:50]) or "none"
            raise ortet.InvalidError(f"nothing is saved as {request.name!r}; saved are: {names}")
        state = await asyncio.to_thread(ortet.Snapshot.load, file, limits=self._limits)
        fork = functools.partial(
            state.fork, grants_of=self._root, limits=self._limits, **self._folders
        )
        return reply({"sandbox": self._boxes.add(fork)})

    async def check(self, context: Context, request: requests.Check) -> CallToolResult:
        if [request.code, request.files, request.sandbox].count(None) != 2:
            raise ortet.InvalidError("give one of `code`, `files` and `sandbox`")
        project: Any = request.files if request.code is None else {"entry.ts": request.code}
        if request.sandbox is not None:
            async with self._use(request.sandbox) as (_, box):
                project = box.snapshot()
        found = await asyncio.to_thread(ortet.check, project, request.entry)
        trim = Trimmer(self._max_chars)
        diagnostics = [
            {
                "file": clean(each.file),
                "line": each.line,
                "column": each.column,
                "severity": each.severity,
                "code": each.code,
                "message": trim.text(each.message, "a message", 1000),
            }
            for each in trim.first(found, "diagnostics")
        ]
        is_ok = all(each.severity != "error" for each in found)
        return reply({"ok": is_ok, "diagnostics": diagnostics, "notices": trim.notices})

    async def close(self, context: Context, request: requests.Close) -> CallToolResult:
        self._boxes.close(request.sandbox)
        return reply({"closed": request.sandbox})
