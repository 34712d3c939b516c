"""Puts the server together, and runs it until it has drained."""

import gc
import sys

import uvloop
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from .. import Error, __version__
from . import _mcp
from ._app import App
from ._e2b import routes as e2b
from ._fusion import routes as fusion
from ._http import Http, listen, url_of
from ._log import log, logging_without
from ._options import Options, read_options
from ._server import Server


def _install_status(server: Server) -> None:
    async def healthz(request: Request) -> Response:
        workers = len(server.workers.live)
        status = "draining" if server.draining.is_set() else "ok" if workers else "no workers"
        return JSONResponse({"status": status, "workers": workers}, 200 if status == "ok" else 503)

    async def metrics(request: Request) -> Response:
        return Response(generate_latest(server.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    server.add_routes([Route("/healthz", healthz), Route("/metrics", metrics)], needs_key=False)


# Routes are tried in this order.
_APIS = [fusion.install, _install_status, _mcp.install, e2b.install]


async def _serve(options: Options) -> None:
    with listen(options.host, options.port) as listener:
        server = Server(options)
        for install in _APIS:
            install(server)
        try:
            await server.start()
            gc.freeze()  # What the imports have made is most of the heap, and stays.
            http = Http(App(server), server.draining, options.drain)
            # Standard output is for whoever started us, and is no part of the log.
            if options.is_key_made:
                print(f"API key: {options.keys[0]}")
            print(f"Listening on {url_of(listener)}", flush=True)
            log("listening", url=url_of(listener), version=__version__, tenants=[*server.tenants])
            await http.serve(listener)
        finally:
            await server.stop()
    log("stopped")


def serve_command_line(words: list[str]) -> int:
    try:
        options = read_options(words)
        with logging_without(options.keys):
            uvloop.run(_serve(options))
    except Error as error:
        print(f"ortet-serve: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0
