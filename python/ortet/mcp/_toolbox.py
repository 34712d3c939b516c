"""The tools of other servers that guests get now, and the news when that changes."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from .. import Sandbox, Snapshot, Tool
from ._host import Listing, ToolError
from ._options import Settings
from ._upstream.servers import Upstream


class Toolbox:
    def __init__(self, settings: Settings) -> None:
        self.on_change: list[Callable[[], Awaitable[None]]] = []  # awaited in order
        self._options = settings.sandbox
        self._upstream = Upstream(settings.servers)
        self._tools: dict[str, Tool] = {}
        self._first = asyncio.create_task(self._prepare())
        self._turn = asyncio.Lock()

    @property
    def is_prepared(self) -> bool:
        return self._first.done()

    @property
    def listings(self) -> list[Listing]:
        return [Listing(t.name, t.description, t.schema, t.returns) for t in self._tools.values()]

    @property
    def problems(self) -> list[str]:
        return self._upstream.problems

    async def _take(self, tools: list[Tool]) -> None:
        self._tools = {tool.name: tool for tool in tools}
        for tell in self.on_change:
            await tell()

    async def _prepare(self) -> Snapshot:
        """Gives a sandbox's state with the policy, on which later tools are tried."""
        await self._upstream.refresh(is_first=True)
        tools = self._upstream.tools(Sandbox)
        with Sandbox(tools=tools, **self._options) as box:
            await self._take(tools)
            return box.snapshot()

    async def refresh(self) -> None:
        """Raises if the policy did not fit the first tools."""
        trial = await asyncio.shield(self._first)
        has_news = await self._upstream.refresh()
        async with self._turn:  # Nobody goes on while the news is still being told.
            if has_news:
                # By now sandboxes are at stake, so a tool that the policy does not fit is left out.
                await asyncio.shield(self._take(self._upstream.tools(trial.fork)))

    async def follow_changes(self) -> None:
        while await self._upstream.stale.wait():
            self._upstream.stale.clear()
            await self.refresh()
            await asyncio.sleep(1)  # A server may announce a change whenever it is listed.

    async def call(self, name: str, arguments: dict[str, Any]) -> Any:
        if name not in self._tools:
            raise ToolError(f"the tool {name!r} has been withdrawn by its server")
        return await self._tools[name](**arguments)

    async def close(self) -> None:
        self._first.cancel()
        await self._upstream.close()
