"""What the routes of every API share: tenants, workers, the store, and the way to refuse."""

import asyncio
import traceback
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect, Request
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from ..mcp._toolbox import Toolbox
from ._log import log
from ._metrics import Metrics
from ._options import Options
from ._pool import Pool
from ._tenants import Keys, Tenant

Answer = TypeVar("Answer")


def tenant_of(request: Request) -> Tenant:
    """On a route that needs a key."""
    tenant: Tenant = request.scope["tenant"]
    return tenant


def declared_size(scope: Scope) -> int:
    """The body's Content-Length, which the parser has checked. 0 if there is none."""
    return next((int(value) for name, value in scope["headers"] if name == b"content-length"), 0)


async def unless_disconnected(request: Request, work: Awaitable[Answer]) -> Answer:
    """Cancels the work if the client leaves. The request's body must have been read."""
    task = asyncio.current_task()
    assert task
    has_left = False

    async def watch() -> None:
        nonlocal has_left
        while (await request.receive())["type"] != "http.disconnect":
            pass
        has_left = True
        task.cancel()

    watcher = asyncio.create_task(watch())
    try:
        return await work
    except asyncio.CancelledError:
        if has_left:
            raise ClientDisconnect from None
        raise
    finally:
        watcher.cancel()


class Server:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.settings = settings = options.settings
        self.store = options.store
        self.draining = asyncio.Event()
        self.on_drain: list[Callable[[], Awaitable[None]]] = []  # after the last request
        limits = settings.max_sandboxes, options.max_queue, options.max_body
        tenants = {
            key: Tenant(n, key, *limits, self.draining) for n, key in enumerate(options.keys)
        }
        self.tenants = {tenant.name: tenant for tenant in tenants.values()}
        self.toolbox = Toolbox(settings)
        self.workers = Pool(
            options.workers, settings.sandbox, self.store, self.toolbox, self.draining
        )
        self.on_worker_lost = self.workers.on_lost
        self.metrics = Metrics(self.tenants.values(), self.workers)
        self.router = Router(redirect_slashes=False)
        self._keys = Keys(tenants.items())
        self._chores: set[asyncio.Task[None]] = set()

    def add_routes(self, routes: Iterable[Route], *, needs_key: bool = True) -> None:
        for route in routes:
            if needs_key:
                route.app = self._behind_key(route.app)
            self.router.routes.append(route)

    def _behind_key(self, app: ASGIApp) -> ASGIApp:
        def guarded(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
            scope["tenant"] = self._keys.identify(scope)
            return app(scope, receive, send)

        return guarded

    def background(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[None]:
        """Runs work that no request waits for, at most until the server stops."""
        task = asyncio.create_task(work)
        self._chores.add(task)
        task.add_done_callback(self._forget)
        return task

    def _forget(self, task: asyncio.Task[None]) -> None:
        self._chores.remove(task)
        if not task.cancelled() and (error := task.exception()):
            log("fault", level="error", error="".join(traceback.format_exception(error)))

    async def start(self) -> None:
        await self.toolbox.refresh()
        await self.workers.start()
        self.background(self.toolbox.follow_changes())

    async def stop(self) -> None:
        try:
            for finish in self.on_drain:
                await finish()
        finally:
            for chore in self._chores:
                chore.cancel()
            await asyncio.gather(*self._chores, return_exceptions=True)
            await self.workers.stop()
            await self.toolbox.close()
