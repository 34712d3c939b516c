"""Other MCP servers, whose tools become those of the guests."""

import asyncio
import base64
import contextlib
import json
import os
import re
import sys
from pathlib import Path
from typing import Any

import httpx2
import mcp_types
from mcp import Client, StdioServerParameters
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from pydantic import BaseModel, ValidationError

from .. import Error, InvalidError, Sandbox, Tool

_CONNECT_SECONDS = 30
_MOST_PAGES = 1000


class ToolError(Exception):
    """A server's tool reported a failure. Guests catch it by this name."""


class Server(BaseModel):
    """An entry of an mcpServers file. Clients add keys of their own, which are ignored."""

    type: str = ""
    command: str = ""
    args: list[str] = []
    env: dict[str, str] = {}
    cwd: str | None = None
    url: str = ""
    headers: dict[str, str] = {}
    disabled: bool = False


def explain(error: ValidationError) -> str:
    places = ((".".join(map(str, each["loc"])), each["msg"]) for each in error.errors()[:10])
    return "; ".join(f"{place[:80]}: {what}" if place else what for place, what in places)


def _expand(value: Any) -> Any:
    """Fills in ${NAME} and ${NAME:-default}, by which such files keep secrets out."""

    def variable(match: re.Match[str]) -> str:
        found = os.environ.get(match[1], match[2])
        if found is None:
            raise ValueError(f"the variable {match[1]} is not set")
        return found

    if isinstance(value, dict):
        return {key: _expand(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_expand, value))
    if isinstance(value, str):
        return re.sub(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}", variable, value)
    return value


def read_servers(path: Path) -> dict[str, Server]:
    servers, place = {}, ""
    try:
        document = json.loads(path.read_bytes())  # which tells UTF-16 and a BOM by itself
        entries = isinstance(document, dict) and document.get("mcpServers", document.get("servers"))
        if not isinstance(entries, dict):
            raise ValueError('it has no "mcpServers" object')
        for name, entry in entries.items():
            place = f"server {name!r}: "
            if isinstance(entry, dict) and entry.get("disabled"):
                continue
            servers[name] = server = Server.model_validate(_expand(entry))
            if bool(server.command) == bool(server.url):
                raise ValueError('give either "command" or "url"')
    except ValidationError as error:
        raise InvalidError(f"{path}: {place}{explain(error)}") from None
    except (OSError, ValueError, RecursionError) as error:
        raise InvalidError(f"{path}: {place}{error}") from None
    # The user's own file may well list this very server, which would start itself without end.
    return {name: server for name, server in servers.items() if not _is_ourselves(server)}


def _is_ourselves(server: Server) -> bool:
    words = [os.path.basename(word) for word in (server.command, *server.args)]
    is_ortet = "ortet-mcp" in words or "ortet.mcp" in words
    return is_ortet and any(word.startswith("--servers") for word in server.args)


def _part_of(block: mcp_types.ContentBlock) -> Any:
    if isinstance(block, mcp_types.TextContent):
        return block.text
    part = block.model_dump(mode="json", by_alias=True, exclude_none=True)
    if isinstance(block, mcp_types.ImageContent | mcp_types.AudioContent):
        part["data"] = base64.b64decode(block.data)
    return part


def _tool_of(client: Client, server: str, listed: mcp_types.Tool) -> Tool:
    async def call(**arguments: Any) -> Any:
        result = await client.call_tool(listed.name, arguments)
        parts = list(map(_part_of, result.content))
        if result.is_error:
            raise ToolError("\n".join(part for part in parts if isinstance(part, str)))
        if result.structured_content is not None:
            return result.structured_content
        return parts[0] if len(parts) == 1 else parts or None

    tool = Tool(call, f"{server}_{listed.name}", listed.description or "", listed.input_schema)
    tool.returns = listed.output_schema
    return tool


class Upstream:
    """Connects in the background, since a client waits only so long for our first answer."""

    def __init__(self, servers: dict[str, Server]) -> None:
        self.problems: list[str] = []
        loop = asyncio.get_running_loop()
        self._tools: list[asyncio.Future[list[Tool]]] = [loop.create_future() for _ in servers]
        self._tasks = [
            asyncio.create_task(self._keep(name, server, tools))
            for (name, server), tools in zip(servers.items(), self._tools, strict=True)
        ]

    def _note(self, problem: str) -> None:
        self.problems.append(problem)
        print(f"ortet-mcp: {problem}", file=sys.stderr)

    async def _connect(self, server: Server, stack: contextlib.AsyncExitStack) -> Client:
        transport: Any
        if server.command:
            transport = StdioServerParameters(
                command=server.command, args=server.args, env=server.env, cwd=server.cwd
            )
        elif server.type.lower() == "sse":
            transport = sse_client(server.url, server.headers)
        else:
            http = httpx2.AsyncClient(headers=server.headers, timeout=httpx2.Timeout(30, read=None))
            transport = streamable_http_client(
                server.url,
                http_client=await stack.enter_async_context(http),
                keep_open_on_network_error=True,
            )
        return await stack.enter_async_context(Client(transport))

    async def _list(self, name: str, client: Client) -> list[Tool]:
        tools, cursor = [], None
        for _ in range(_MOST_PAGES):
            page = await client.list_tools(cursor=cursor)
            for listed in page.tools:
                try:
                    tool = _tool_of(client, name, listed)
                    Sandbox(tools=[tool]).close()
                    tools.append(tool)
                except Error as error:  # such as a schema that could not be enforced
                    self._note(f"the tool {listed.name!r} of {name!r} is left out: {error}")
            if not (cursor := page.next_cursor):
                return tools
        raise ToolError("its list of tools does not end")

    async def _keep(self, name: str, server: Server, tools: "asyncio.Future[list[Tool]]") -> None:
        """The SDK wants a connection closed by the task that opened it."""
        try:
            async with contextlib.AsyncExitStack() as stack:
                tools.set_result(await self._list(name, await self._connect(server, stack)))
                await asyncio.Event().wait()
        except Exception as error:
            cause: BaseException = error
            while hasattr(cause, "exceptions"):
                cause = cause.exceptions[0]
            self._note(f"the server {name!r} failed: {type(cause).__name__}: {cause}")
            if not tools.done():
                tools.set_result([])
        except asyncio.CancelledError:
            if not tools.done():
                self._note(f"the server {name!r} had not answered")
                tools.set_result([])
            raise

    async def tools(self) -> list[Tool]:
        if self._tools:
            await asyncio.wait(self._tools, timeout=_CONNECT_SECONDS)
        for tools, task in zip(self._tools, self._tasks, strict=True):
            if not tools.done():
                task.cancel()
        return [tool for tools in self._tools for tool in await tools]

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
