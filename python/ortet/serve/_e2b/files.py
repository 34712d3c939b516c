"""The service filesystem.Filesystem and the route /files, behind the SDKs' `files`."""

import functools
import gzip
import io
import zlib
from collections.abc import AsyncGenerator
from typing import IO

from pydantic import Field
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from .._errors import Refusal
from .._server import declared_size
from .access import Access, Streamed, ask, check_user
from .forms import Form, Text, lacking
from .machine import PIECE, Event, Head
from .registry import Running
from .rpc import Service

_MOST_FILES = 10_000  # in one request


class _Path(Form):
    path: Text = ""


class _Listing(_Path):
    depth: int = Field(1, ge=0)


class _Move(Form):
    source: Text
    destination: Text


class _Watch(_Path):
    recursive: bool = False
    include_entry: bool = False
    allow_network_mounts: bool = False  # Mounts are watched like any other folder.


class _Watcher(Form):
    watcher: str = Field(alias="watcherId")


async def _pass_on(op: str, sandbox: Running, asked: Form, **more: object) -> object:
    return (await ask(sandbox, op, **asked.model_dump(), **more))[0]


def _watch(request: Request, asked: _Watch) -> Head:
    return {"op": "watch", "streamed": True, **asked.model_dump()}


def _translate(event: Event | None) -> object:
    if event is None:
        return {"keepalive": {}}
    head, _ = event
    return {"start": {"start": {}}, "change": {"filesystem": head.get("event")}}.get(head["kind"])


async def _download(sandbox: Running, path: str) -> AsyncGenerator[tuple[bytes, bool], None]:
    offset = 0
    while True:
        _, data = await ask(sandbox, "read", path=path, offset=offset, size=PIECE)
        offset += len(data)
        yield data, len(data) < PIECE


async def _upload(sandbox: Running, path: str | None, source: IO[bytes] | gzip.GzipFile) -> object:
    if not path:
        raise Refusal(400, "a file needs a path")
    offset = 0
    while True:
        data = source.read(PIECE)
        written, _ = await ask(sandbox, "write", data, path=path, offset=offset)
        offset += len(data)
        if len(data) < PIECE:
            return {**written, "type": "file"}


async def _upload_form(sandbox: Running, request: Request, path: str | None) -> list[object]:
    parser = MultiPartParser(request.headers, request.stream(), max_files=_MOST_FILES)
    parser.spool_max_size = 1 << 62  # --max-body bounds it, and the host's disk is not for guests.
    try:
        parts = (await parser.parse()).getlist("file")
    except (MultiPartException, ValueError) as error:
        raise Refusal(400, f"the form cannot be read: {error}") from None
    files = [part for part in parts if isinstance(part, UploadFile)]
    if not files or len(files) < len(parts) or (path and len(files) > 1):
        raise Refusal(400, "the form must have files named `file`, and only one if it has a path")
    return [await _upload(sandbox, path or each.filename, each.file) for each in files]


async def _upload_body(sandbox: Running, request: Request, path: str | None) -> list[object]:
    body = io.BytesIO(await request.body())
    if (encoding := request.headers.get("content-encoding", "identity")) == "identity":
        return [await _upload(sandbox, path, body)]
    if encoding != "gzip":
        raise lacking(f"Content-Encoding {encoding[:80]!r}")
    try:
        return [await _upload(sandbox, path, gzip.GzipFile(fileobj=body))]
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise Refusal(400, f"the body is not whole gzip: {error}") from None


def routes(access: Access) -> list[Route]:
    async def sandbox_of(request: Request, operation: str) -> Running:
        is_signed = "signature" in request.query_params
        sandbox = access.signed(request, operation) if is_signed else await access.sandbox(request)
        check_user(request.query_params.get("username"))
        return sandbox

    async def read(request: Request) -> Response:
        pieces = _download(await sandbox_of(request, "read"), request.query_params.get("path", ""))
        return Streamed(pieces, "application/octet-stream")

    async def write(request: Request) -> Response:
        sandbox, path = await sandbox_of(request, "write"), request.query_params.get("path")
        if any(name.startswith("x-metadata-") for name in request.headers):
            raise lacking("metadata on files")
        is_form = request.headers.get("content-type", "").startswith("multipart/form-data")
        with sandbox.tenant.admit(declared_size(request.scope)):
            upload = _upload_form if is_form else _upload_body
            return JSONResponse(await upload(sandbox, request, path))

    service = Service("filesystem.Filesystem", access)
    methods: list[tuple[str, type[Form], str]] = [
        ("Stat", _Path, "describe"),
        ("MakeDir", _Path, "make_folder"),
        ("Move", _Move, "move"),
        ("ListDir", _Listing, "list_folder"),
        ("Remove", _Path, "remove"),
        ("GetWatcherEvents", _Watcher, "take_events"),
        ("RemoveWatcher", _Watcher, "unwatch"),
    ]
    for method, kind, op in methods:
        service.unary(method, kind, functools.partial(_pass_on, op))
    service.unary("CreateWatcher", _Watch, functools.partial(_pass_on, "watch", streamed=False))
    service.server_stream("WatchDir", _Watch, _watch, _translate)
    transfers = [Route("/files", read), Route("/files", write, methods=["POST"])]
    return transfers + service.routes
