"""What each tool does, on the side of the protocol. Its sandbox may be in another process."""

import asyncio
import base64
import binascii
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from mcp.server.context import ServerRequestContext
from mcp_types import CallToolRequestParams, CallToolResult, InputRequiredResult

from .. import Error, InvalidError
from . import _operations as operations
from . import _requests as requests
from ._approvals import Approvals
from ._boxes import Boxes, Quota
from ._host import Place
from ._options import Settings
from ._replies import Trimmer, clean, picture, reply, reply_of_run

Context = ServerRequestContext[Any]

_LOOK_SECONDS = 0.1
_SILENT_SECONDS = 1  # Clients restart their time limit at each notification.


@dataclass
class Account:
    """Whose sandboxes these are, and where they go."""

    tenant: str
    quota: Quota
    shelf: operations.Shelf
    choose: Callable[[], Awaitable[Place]]  # the host for a new sandbox
    count_run: Callable[[str, str, float], None] | None = None  # language, outcome and CPU time


async def _report_progress(context: Context, place: Place, id: str) -> None:
    """The progress is in seconds, and the message is what the run has printed since the last."""
    began = told = time.monotonic()
    await context.session.report_progress(0)
    with contextlib.suppress(Error):  # The run itself tells that its sandbox is gone.
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            output = await place.call(operations.take_output, id)
            if output or time.monotonic() - told >= _SILENT_SECONDS:
                told = time.monotonic()
                seconds = round(told - began, 3)
                await context.session.report_progress(seconds, None, clean(output) or None)


class Tools:
    def __init__(self, account: Account, settings: Settings) -> None:
        self.boxes = Boxes(account.quota, settings.idle)
        self._account = account
        self._max_chars = settings.max_chars
        self._approvals = Approvals()
        self.announce("")

    def announce(self, news: str) -> None:
        """Sets a notice for the next result of a run in each sandbox."""
        self._news = news
        self.boxes.told.clear()

    @contextlib.asynccontextmanager
    async def _use(self, id: str | None) -> AsyncIterator[tuple[str, Place]]:
        is_given = bool(id)
        if not id:
            place, tenant = await self._account.choose(), self._account.tenant
            id = await self.boxes.add(place, operations.create, tenant, is_wanted=False)
        async with self.boxes.use(id, is_wanted=is_given) as place:
            self._approvals.give_up(id)
            yield id, place

    async def _drive(
        self,
        context: Context,
        id: str,
        place: Place,
        language: str,
        operation: Callable[..., Awaitable[operations.Outcome]],
        argument: object,
    ) -> CallToolResult | InputRequiredResult:
        """Takes a run past its pauses, or gives the questions for a stateless client."""
        is_watched = bool(context.meta and context.meta.get("progress_token") is not None)
        reporter = asyncio.create_task(_report_progress(context, place, id)) if is_watched else None
        try:
            while True:
                outcome = await place.call(operation, id, self._max_chars, is_watched, argument)
                if not outcome.pending:
                    break
                argument = await self._approvals.ask(context, id, language, outcome.pending)
                if isinstance(argument, InputRequiredResult):
                    return argument
                operation = operations.resume
        finally:
            if reporter:
                reporter.cancel()
        if self._account.count_run:
            self._account.count_run(language, outcome.kind, outcome.cpu)
        trim = Trimmer(self._max_chars)
        if self._news and id not in self.boxes.told:
            self.boxes.told.add(id)
            trim.notices.append(trim.text(self._news, "the news of tools"))
        return reply_of_run(outcome, id, trim)

    async def run(
        self, context: Context, request: requests.Run
    ) -> CallToolResult | InputRequiredResult:
        options = request.model_dump(exclude={"sandbox"})
        async with self._use(request.sandbox) as (id, place):
            return await self._drive(context, id, place, request.language, operations.run, options)

    async def go_on(
        self, context: Context, params: CallToolRequestParams
    ) -> CallToolResult | InputRequiredResult:
        id, language, approved = self._approvals.answers(params)
        async with self.boxes.use(id) as place:
            return await self._drive(context, id, place, language, operations.resume, approved)

    async def fork(self, context: Context, request: requests.Fork) -> CallToolResult:
        async with self._use(request.sandbox) as (id, place):
            return reply({"sandbox": await self.boxes.add(place, operations.fork, id)})

    async def read_file(self, context: Context, request: requests.ReadFile) -> CallToolResult:
        async with self._use(request.sandbox) as (id, place):
            fields, content = await place.call(
                operations.read_file, id, request.path, request.offset, self._max_chars
            )
        if isinstance(content, str):
            return reply({**fields, "content": content})
        if fields["encoding"] == "image" and (image := picture(content)):
            return reply(fields, image)
        return reply({**fields, "content": base64.b64encode(content).decode()})

    async def write_file(self, context: Context, request: requests.WriteFile) -> CallToolResult:
        data = clean(request.content).encode()
        if request.encoding == "base64":
            try:
                data = base64.b64decode(b"".join(data.split()), validate=True)
            except binascii.Error as error:
                raise InvalidError(f"content is not base64: {error}") from None
        async with self._use(request.sandbox) as (id, place):
            await place.call(operations.write_file, id, request.path, data)
        return reply({"sandbox": id, "size": len(data)})

    async def list_files(self, context: Context, request: requests.ListFiles) -> CallToolResult:
        async with self._use(request.sandbox) as (id, place):
            paths = await place.call(operations.list_files, id, request.pattern)
        trim = Trimmer(self._max_chars)
        shown = [trim.text(path, "a path", 500) for path in trim.first(paths, "paths", 500)]
        return reply({"paths": shown, "notices": trim.notices})

    async def save(self, context: Context, request: requests.Save) -> CallToolResult:
        shelf = self._account.shelf
        async with self._use(request.sandbox) as (id, place):
            size = await place.call(operations.save, id, shelf, request.name, request.overwrite)
        return reply({"name": request.name, "size": size})

    async def load(self, context: Context, request: requests.Load) -> CallToolResult:
        account = self._account
        place = await account.choose()
        id = await self.boxes.add(
            place, operations.load, account.tenant, account.shelf, request.name
        )
        return reply({"sandbox": id})

    async def check(self, context: Context, request: requests.Check) -> CallToolResult:
        if [request.code, request.files, request.sandbox].count(None) != 2:
            raise InvalidError("give one of `code`, `files` and `sandbox`")
        if request.sandbox is not None:
            async with self._use(request.sandbox) as (id, place):
                found = await place.call(operations.check, id, request.entry)
        else:
            files = request.files if request.code is None else {"entry.ts": request.code}
            place = await self._account.choose()
            found = await place.call(operations.check, files, request.entry)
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
        self.boxes.close(request.sandbox)
        return reply({"closed": request.sandbox})
