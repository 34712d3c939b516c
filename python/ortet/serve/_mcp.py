"""MCP over streamable HTTP. Each tenant has a server, so its sessions and ids are its own."""

import asyncio
import contextlib
import functools

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from starlette.datastructures import Headers
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..mcp._operations import Shelf
from ..mcp._server import Service
from ..mcp._tools import Account
from ._server import Server, declared_size
from ._tenants import Tenant


def _is_endless(scope: Scope) -> bool:
    """A stream of notifications, in either era of the protocol."""
    headers = Headers(scope=scope)
    # In the modern one, the SDK checks that the header is true to the body.
    is_modern = headers.get("mcp-protocol-version") in MODERN_PROTOCOL_VERSIONS
    is_listening = is_modern and headers.get("mcp-method") == "subscriptions/listen"
    return is_listening or scope["method"] == "GET"


class _Endpoint:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._managers = {tenant: self._manager(tenant) for tenant in server.tenants.values()}
        self._ready = asyncio.Event()
        server.background(self._keep_sessions())

    def _manager(self, tenant: Tenant) -> StreamableHTTPSessionManager:
        server = self._server
        account = Account(
            tenant.name,
            tenant.sandboxes,
            Shelf(server.store or server.settings.saved, f"mcp/{tenant.name}/"),
            functools.partial(server.workers.choose, tenant),
            server.metrics.count_run,
        )
        service = Service(account, server.toolbox, server.settings)
        server.on_worker_lost.append(service.tools.boxes.lose)
        server.background(service.tools.boxes.keep_expiring())
        return StreamableHTTPSessionManager(
            service.protocol, max_request_body_size=server.options.max_body
        )

    async def _keep_sessions(self) -> None:
        async with contextlib.AsyncExitStack() as stack:
            for manager in self._managers.values():
                await stack.enter_async_context(manager.run())
            self._ready.set()
            await asyncio.Future()

    async def _until_drain(self, receive: Receive) -> Message:
        """Makes the drain look like the client's leaving, upon which the SDK ends its stream."""
        waits = [asyncio.ensure_future(each) for each in (receive(), self._server.draining.wait())]
        try:
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
            return waits[0].result() if waits[0].done() else {"type": "http.disconnect"}  # type: ignore[return-value]
        finally:
            for each in waits:
                each.cancel()

    async def _stream(self, handle: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
        is_open = False

        async def send_and_note(message: Message) -> None:
            nonlocal is_open
            is_open = message["type"] == "http.response.start" or message.get("more_body", False)
            await send(message)

        await handle(scope, functools.partial(self._until_drain, receive), send_and_note)
        if is_open:
            await send({"type": "http.response.body"})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._ready.wait()
        tenant: Tenant = scope["tenant"]
        handle = self._managers[tenant].handle_request
        if _is_endless(scope):
            return await self._stream(handle, scope, receive, send)
        with tenant.admit(declared_size(scope)):
            await handle(scope, receive, send)


def install(server: Server) -> None:
    endpoint = _Endpoint(server)
    server.add_routes(Route(path, endpoint) for path in ("/mcp", "/mcp/"))
