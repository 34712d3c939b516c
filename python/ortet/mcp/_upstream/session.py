"""One session with another server: for a command, the life of one process."""

import asyncio
import contextlib
import inspect
from collections.abc import AsyncIterator, Callable
from typing import Any

import anyio
import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.client.subscriptions import SubscriptionLost
from mcp.shared.exceptions import MCPError
from mcp.shared.message import SessionMessage
from mcp_types import CONNECTION_CLOSED
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from .config import Server
from .http import SESSION_FORGOTTEN, HttpClient

_CONNECT_SECONDS = 30
_LISTEN_AGAIN_SECONDS = 5
_MOST_EVENT_BYTES = 64 << 20  # The SDK's own limit is less than a screenshot.


def is_cut(error: MCPError) -> bool:
    """True if the answer was lost. Servers use the same code for errors of their own."""
    is_the_sdks = error.message.startswith(("Connection closed", "SSE stream"))
    return error.code == CONNECTION_CLOSED and is_the_sdks


class Session:
    """Connects in a task of its own, as the SDK wants a connection closed by the task that opened
    it. `on_change` is called when the server's list of tools may have changed."""

    def __init__(self, server: Server, on_change: Callable[[], None]) -> None:
        self.is_over = False  # It takes no more requests, but those under way may finish.
        self._server = server
        self._is_streamable = not server.command and server.type.lower() != "sse"
        self._on_change = on_change
        self._users = 0
        self._client: Client | None = None
        self._failure: Exception = TimeoutError()
        self._settled = asyncio.Event()
        self._life = anyio.CancelScope(deadline=anyio.current_time() + _CONNECT_SECONDS)
        self.task = asyncio.create_task(self._keep())

    @contextlib.asynccontextmanager
    async def client(self) -> AsyncIterator[Client]:
        """Raises why the server could not be reached, before anything has been asked of it."""
        self._users += 1
        try:
            await self._settled.wait()
            if self._client is None:
                raise self._failure
            yield self._client
        except Exception as error:
            if isinstance(cause := error.__cause__ or error, MCPError):
                # Over streamable HTTP a session outlasts a connection.
                is_broken = is_cut(cause) and not self._is_streamable
                self.is_over |= is_broken or cause.code == SESSION_FORGOTTEN
            raise
        finally:
            self._users -= 1
            self._close_if_unused()

    def close(self) -> None:
        self.is_over = True
        self._life.cancel()

    def _close_if_unused(self) -> None:
        if self.is_over and not self._users:
            self.close()

    async def _keep(self) -> None:
        try:
            with self._life:
                async with Client(self._watched(), cache=None) as client:
                    self._life.deadline = float("inf")
                    self._client = client
                    self._settled.set()
                    await self._listen(client)
                    await anyio.sleep_forever()
        except Exception as error:
            while hasattr(error, "exceptions"):
                error = error.exceptions[0]
            self._failure = error
        finally:
            self.is_over = True
            self._settled.set()

    async def _listen(self, client: Client) -> None:
        """Since 2026-07-28 a server tells of changes only while a client asks it to."""
        tools = client.server_capabilities.tools
        while client.protocol_version in MODERN_PROTOCOL_VERSIONS and tools and tools.list_changed:
            with contextlib.suppress(MCPError, SubscriptionLost):
                async with client.listen(tools_list_changed=True) as changes:
                    self._on_change()  # What happened before is not told again.
                    async for _ in changes:
                        pass  # _relay() has seen it.
            await anyio.sleep(_LISTEN_AGAIN_SECONDS)

    async def _transport(self, stack: contextlib.AsyncExitStack) -> Any:
        server = self._server
        if server.command:
            return stdio_client(
                StdioServerParameters(
                    command=server.command, args=server.args, env=server.env, cwd=server.cwd
                )
            )
        # A key that was read from a file often ends with a line break.
        url, headers = server.url.strip(), {name: v.strip() for name, v in server.headers.items()}
        if not self._is_streamable:
            # The SDK's last release for Python 3.10 lacks the keyword.
            if "max_sse_event_size" not in inspect.signature(sse_client).parameters:
                return sse_client(url, headers)
            return sse_client(url, headers, max_sse_event_size=_MOST_EVENT_BYTES)
        http = HttpClient(headers=headers, timeout=httpx2.Timeout(30, read=None))
        return streamable_http_client(
            url,
            http_client=await stack.enter_async_context(http),
            max_sse_event_size=_MOST_EVENT_BYTES,
        )

    @contextlib.asynccontextmanager
    async def _watched(self) -> AsyncIterator[Any]:
        """The SDK's client does not tell of a connection's end, so that a later request would fail
        as if it might have run. It may also give an answer before the notification ahead of it."""
        async with contextlib.AsyncExitStack() as stack:
            incoming, outgoing = await stack.enter_async_context(await self._transport(stack))
            to_client, relayed = anyio.create_memory_object_stream[SessionMessage | Exception]()
            group = await stack.enter_async_context(anyio.create_task_group())
            stack.callback(group.cancel_scope.cancel)
            group.start_soon(self._relay, incoming, to_client)
            yield relayed, outgoing

    async def _relay(self, incoming: Any, to_client: Any) -> None:
        with to_client, contextlib.suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            async for item in incoming:
                method = getattr(getattr(item, "message", None), "method", None)
                if method == "notifications/tools/list_changed":
                    self._on_change()
                await to_client.send(item)
        self.is_over = True
        self._close_if_unused()
