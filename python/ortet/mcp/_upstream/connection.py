"""Another server, reached by one session after another."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import httpx2
import mcp_types as types
from mcp import Client
from mcp.shared.exceptions import MCPError

from .._host import ToolError
from .config import Entry
from .content import as_json, failure_of, value_of
from .http import SESSION_FORGOTTEN
from .keys import Keys
from .session import Session, is_cut

Answer = TypeVar("Answer")

_LIST_SECONDS = 30
_MOST_PAGES = 1000


def _reason(error: Exception) -> str:
    """A library's message may quote a URL, a header or a command, escaped or cut so that no mask
    would find the key. So only what the server itself says is passed on."""
    if isinstance(error, httpx2.HTTPStatusError):
        return f"HTTP status {error.response.status_code}"
    if isinstance(error, MCPError):
        return "its answer is not valid" if error.code == types.PARSE_ERROR else error.message
    if isinstance(error, TimeoutError | asyncio.TimeoutError):
        return "it did not answer in time"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return str(error) if isinstance(error, ToolError) else type(error).__name__


async def _all_pages(client: Client) -> dict[str, types.Tool]:
    """An empty cursor is a cursor. But some older servers end their list with one, and when it is
    sent back they refuse it or start again."""
    tools: dict[str, types.Tool] = {}
    cursor: str | None = None
    sent: set[str | None] = set()
    for _ in range(_MOST_PAGES):
        try:
            page = await client.list_tools(cursor=cursor)
        except MCPError as error:
            if cursor == "" and not is_cut(error) and error.code != SESSION_FORGOTTEN:
                return tools
            raise
        sent.add(cursor)
        count = len(tools)
        tools |= {tool.name: tool for tool in page.tools}
        cursor = page.next_cursor
        if cursor is None or (cursor in sent and len(tools) == count):
            return tools
    raise ToolError("its list of tools does not end")


class Connection:
    """`on_stale` is called when list_tools() has something new to ask for."""

    def __init__(self, entry: Entry, keys: Keys, on_stale: Callable[[], None]) -> None:
        self.entry = entry
        self.is_stale = True
        self.tools: dict[str, types.Tool] = {}
        self.problem = ""  # why the last listing failed
        self._keys = keys
        self._on_stale = on_stale
        self._listed_by: Client | None = None
        self._sessions: list[Session] = []  # The last is in use, and the others are closing.

    def _note_change(self) -> None:
        self.is_stale = True
        self._on_stale()

    def _session(self) -> Session:
        if not self._sessions or self._sessions[-1].is_over:
            self._sessions = [each for each in self._sessions if not each.task.done()]
            self._sessions.append(Session(self.entry.server, self._note_change))
        return self._sessions[-1]

    async def _ask(self, request: Callable[[Client], Awaitable[Answer]]) -> Answer:
        """Only a request that the server turned away unread, for its session, is sent again."""
        try:
            async with self._session().client() as client:
                return await request(client)
        except MCPError as error:
            if error.code != SESSION_FORGOTTEN:
                raise
        async with self._session().client() as client:
            return await request(client)

    def _explain(self, error: Exception) -> str:
        message = f"the server {self.entry.name!r} failed"
        if not isinstance(error, MCPError | ToolError):
            detail = self._keys.mask_error(f"{type(error).__name__}: {error}")
            logging.getLogger(__package__).warning("%s: %s", message, detail)
        return f"{message}: {self._keys.mask_error(_reason(error))}"

    async def list_tools(self) -> None:
        """After a failure the earlier tools stay, since a call to one starts the server again."""
        self.is_stale = False
        try:
            self.tools = await asyncio.wait_for(self._ask(self._list), _LIST_SECONDS)
            self.problem = ""
        except Exception as error:
            self.problem = self._explain(error)

    async def _list(self, client: Client) -> dict[str, types.Tool]:
        tools = await _all_pages(client)
        self._listed_by = client
        return tools

    async def call(self, tool: str, arguments: dict[str, Any]) -> Any:
        async def request(client: Client) -> types.CallToolResult:
            if client is not self._listed_by:
                # The SDK checks an answer against the list. Without one, it would ask for it after
                # the call, and a failure then would cost the answer.
                await self._list(client)
                self._note_change()
            elif self.problem:
                self._note_change()
            try:
                return await client.call_tool(tool, arguments)
            except MCPError as error:
                if is_cut(error) or (
                    error.code == SESSION_FORGOTTEN and error.data != "tools/call"
                ):
                    told = f"{error.message}; the call may have run, so it was not sent again"
                    raise ToolError(told) from error
                raise
            except RuntimeError as error:  # The answer does not fit the tool's own schema.
                raise ToolError(str(error).partition("\n")[0]) from None

        arguments = as_json(arguments)
        try:
            result = await self._ask(request)
        except Exception as error:
            raise ToolError(self._explain(error)) from None
        if result.is_error:
            raise ToolError(self._keys.mask_error(failure_of(result)))
        return self._keys.mask(value_of(result))

    async def close(self) -> None:
        for session in self._sessions:
            session.close()
        await asyncio.gather(*(session.task for session in self._sessions))
