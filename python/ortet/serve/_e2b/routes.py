"""Adds E2B's API to a server."""

import asyncio
import secrets

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ... import Sandbox
from .._server import Server
from . import commands, files, interpreter
from . import worker as calls
from .access import Access
from .control import Control
from .registry import Sandboxes

# How long a drain waits for commands. One that a client has left in the background looks the same
# as one that it waits for.
_COMMAND_SECONDS = 10


async def _end_streams_at_drain(server: Server) -> None:
    await server.draining.wait()
    for ops, seconds in (("watch",), 0), (("start", "connect"), _COMMAND_SECONDS):
        await asyncio.sleep(seconds)
        for worker in server.workers.live:
            worker.notify(calls.end_streams, ops)


def install(server: Server) -> None:
    replica = secrets.token_hex(8)
    sandboxes = {name: Sandboxes(server, each, replica) for name, each in server.tenants.items()}
    with Sandbox(limits=server.settings.sandbox["limits"]) as box:
        control = Control(sandboxes, box.limits)
    access = Access(server, sandboxes)

    async def health(request: Request) -> Response:
        await access.sandbox(request)
        return Response(status_code=204)

    own = [*interpreter.routes(access), *commands.routes(access), *files.routes(access)]
    server.add_routes(control.routes())
    server.add_routes([Route("/health", health), *own], needs_key=False)
    server.background(_end_streams_at_drain(server))
    for each in sandboxes.values():
        server.on_worker_lost.append(each.write_off)
        if server.store:
            server.on_drain.append(each.hand_over)
