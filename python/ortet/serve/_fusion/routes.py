"""The front process only passes bytes on, since one of it serves all the workers."""

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from .._errors import Refusal, WorkerLost
from .._server import Server, declared_size, tenant_of, unless_disconnected
from . import messages, programs


async def _ping(request: Request) -> Response:
    return JSONResponse("pong")


async def _run_jupyter(request: Request) -> Response:
    raise Refusal(501, "/run_jupyter is not served; E2B's run_code and MCP's run keep variables")


def install(server: Server) -> None:
    async def run_code(request: Request) -> Response:
        tenant = tenant_of(request)
        with tenant.admit(declared_size(request.scope)):
            body = await request.body()
            worker = await server.workers.choose(tenant)
            try:
                work = worker.call(programs.run_code, tenant.name, body)
                answer, counted = await unless_disconnected(request, work)
            except WorkerLost:
                # It is not tried again: it may have called tools, or be what ended the worker.
                answer = messages.sandbox_error("the worker process ended before the run did")
                counted = None
        if counted:
            server.metrics.count_run(*counted)
        return Response(answer, media_type="application/json")

    server.add_routes(
        [
            Route("/run_code", run_code, methods=["POST"]),
            Route("/run_jupyter", _run_jupyter, methods=["POST"]),
        ]
    )
    server.add_routes([Route("/v1/ping", _ping)], needs_key=False)
