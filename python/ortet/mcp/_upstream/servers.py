"""All the servers together: their lists of tools, and which of those guests can be given."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import mcp_types as types

from ... import Error, Sandbox, Tool
from .config import Entry
from .connection import Connection
from .content import taking_bytes
from .keys import Keys

# How long a request waits for a changed list, before it goes on with the one that it has.
_PATIENCE_SECONDS = 5


@dataclass
class _Offer:
    connection: Connection
    listed: types.Tool

    @property
    def origin(self) -> tuple[str, str]:
        return self.connection.entry.name, self.listed.name

    @property
    def name(self) -> str:
        return "_".join(self.origin)

    def left_out(self, why: object) -> str:
        return f"the tool {self.listed.name!r} of {self.connection.entry.name!r} is left out: {why}"


class Upstream:
    """Connects in the background, since a client waits only so long for our first answer."""

    def __init__(self, entries: list[Entry]) -> None:
        self.problems: list[str] = []
        self.stale = asyncio.Event()  # set when refresh() has work
        self._keys = Keys(entries)
        self._connections = [Connection(entry, self._keys, self.stale.set) for entry in entries]
        self._listings: dict[Connection, asyncio.Task[None]] = {}
        self._patience_ends = 0.0
        self._has_news = True
        self._granted: set[tuple[str, str]] = set()

    async def _list(self, connection: Connection) -> None:
        before = connection.tools, connection.problem
        await connection.list_tools()
        self._has_news |= before != (connection.tools, connection.problem)
        del self._listings[connection]
        self.stale.set()

    async def refresh(self, *, is_first: bool = False) -> bool:
        """Asks for the lists that have changed. True if tools() has something new."""
        now = asyncio.get_running_loop().time
        for _ in range(2):  # A list that was already on its way may be from before the change.
            for each in self._connections:
                if each.is_stale and each not in self._listings:
                    self._listings[each] = asyncio.create_task(self._list(each))
                    self._patience_ends = now() + _PATIENCE_SECONDS
            if self._listings and (is_first or now() < self._patience_ends):
                timeout = None if is_first else self._patience_ends - now()
                await asyncio.wait(self._listings.values(), timeout=timeout)
        has_news, self._has_news = self._has_news, False
        return has_news

    def _tool_of(self, offer: _Offer) -> Tool:
        async def call(**arguments: Any) -> Any:
            return await offer.connection.call(offer.listed.name, arguments)

        listed, mask = offer.listed, self._keys.mask
        # A default is the server's to apply: to an update, it may mean "leave this as it is".
        schema = {**taking_bytes(mask(listed.input_schema)), "x-fill-defaults": False}
        tool = Tool(call, offer.name, mask(listed.description or ""), schema)
        tool.returns = mask(listed.output_schema)
        return tool

    def _offers(self, problems: list[str]) -> list[_Offer]:
        """By their claim to a spelling. A tool keeps the one that guests know it by."""
        offers = []
        for connection in self._connections:
            entry, tools = connection.entry, connection.tools
            problems += filter(None, [connection.problem])
            misspelt = entry.misspelt(tools)
            for offer in (_Offer(connection, tools[name]) for name in tools if entry.wants(name)):
                if near := misspelt.get(offer.listed.name):
                    problems.append(offer.left_out(f"{near!r} is turned off, and nearly spells it"))
                else:
                    offers.append(offer)
        return sorted(offers, key=lambda o: (o.origin not in self._granted, _oddness(o.name)))

    def tools(self, make: Callable[..., Sandbox]) -> list[Tool]:
        """The tools that `make(tools=...)` takes. One that it refuses costs no other its place.

        None is renamed to make room, since a policy's rule for it would then miss it.
        """
        problems: list[str] = []
        taken: dict[tuple[str, str], Tool] = {}

        def admit(offers: list[_Offer]) -> None:
            try:
                more = {offer.origin: self._tool_of(offer) for offer in offers}
                make(tools=[*taken.values(), *more.values()]).close()
                taken.update(more)
            except Error as error:  # such as a schema that could not be enforced
                if len(offers) == 1:
                    problems.append(offers[0].left_out(self._keys.mask(str(error))))
                else:
                    admit(offers[: len(offers) // 2])
                    admit(offers[len(offers) // 2 :])

        if offers := self._offers(problems):
            admit(offers)
        for problem in problems:
            if problem not in self.problems:
                logging.getLogger(__package__).warning("%s", problem)
        self.problems, self._granted = problems, set(taken)
        origins = ((each.entry.name, name) for each in self._connections for name in each.tools)
        return [taken[origin] for origin in origins if origin in taken]

    async def close(self) -> None:
        for listing in self._listings.values():
            listing.cancel()
        await asyncio.gather(*(each.close() for each in self._connections))


def _oddness(name: str) -> int:
    """Of `get_item` and `get-item`, tools.get_item is the first."""
    return sum(not (each.isalnum() or each == "_") for each in name)
