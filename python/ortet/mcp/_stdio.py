"""`ortet-mcp`: one client on standard input and output, whose sandboxes are in this process."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from mcp.server.stdio import stdio_server

from ._boxes import Quota
from ._host import Host, Place
from ._operations import Shelf
from ._options import Settings
from ._server import Service
from ._toolbox import Toolbox
from ._tools import Account

Answer = TypeVar("Answer")


class _Here:
    def __init__(self, settings: Settings, toolbox: Toolbox) -> None:
        self._host = Host(settings.sandbox, lambda _, *call: toolbox.call(*call), {})
        self._toolbox = toolbox
        self._begun: set[asyncio.Future[object]] = set()

    async def choose(self) -> Place:
        return self

    async def regrant(self) -> None:
        self._host.grant(self._toolbox.listings)

    async def call(self, function: Callable[..., Awaitable[Answer]], *args: object) -> Answer:
        return await function(self._host, *args)

    def notify(self, function: Callable[..., Awaitable[object]], *args: object) -> None:
        self._begun.add(task := asyncio.ensure_future(function(self._host, *args)))
        task.add_done_callback(self._begun.remove)


async def serve(settings: Settings) -> None:
    toolbox = Toolbox(settings)
    here = _Here(settings, toolbox)
    toolbox.on_change.append(here.regrant)
    account = Account("", Quota(settings.max_sandboxes), Shelf(settings.saved), here.choose)
    service = Service(account, toolbox, settings)
    work = service.tools.boxes.keep_expiring(), toolbox.follow_changes()
    chores = [asyncio.create_task(each) for each in work]
    server = service.protocol
    try:
        async with stdio_server() as (reader, writer):
            await server.run(reader, writer, server.create_initialization_options())
    finally:
        for task in chores:
            task.cancel()
        await toolbox.close()
