"""E2B's REST API: sandboxes and snapshots. Each request has a key."""

import asyncio
import collections
import time
import urllib.parse
from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime, timezone
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AwareDatetime, Field
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from ... import Limits
from .._errors import Refusal
from .._server import declared_size, tenant_of
from .access import traffic_token
from .forms import Environment, Form, body_of, lacking, query_of
from .registry import DEFAULT_SECONDS, TEMPLATES, Sandboxes, new_identity, with_tag
from .shelf import SandboxRecord, SnapshotRecord, Stored

Item = TypeVar("Item", bound=Stored)
Handler = Callable[[Request, Sandboxes], Awaitable[Response]]
Seconds = Annotated[int, Field(ge=0, le=10**8)]
Retention = Annotated[int, Field(ge=1, le=10**10)] | None
Mebibytes = Annotated[int | None, Field(alias="memoryMB", ge=16)]

# The SDKs choose by this what they may ask.
_ENVD_VERSION = "0.6.4"
# get_host() builds its names on this. The SDKs' default would send those requests to E2B.
_DOMAIN = "ortet-serves-no-ports.invalid"
_MOST_REMEMBERED = 10_000
_MOST_SETTINGS = 1 << 20
_WORD = "[A-Za-z0-9][A-Za-z0-9._-]{0,79}"
_LACKING = {
    "/sandboxes/{id}/metrics": "metrics of a sandbox",
    "/sandboxes/metrics": "metrics of a sandbox",
    "/sandboxes/{id}/logs": "logs of a sandbox",
    "/v2/sandboxes/{id}/logs": "logs of a sandbox",
    "/sandboxes/{id}/network": "network rules; the server's --policy has them",
    "/default-templates": "templates",
    **{f"{version}/templates{{rest:path}}": "templates" for version in ("", "/v2", "/v3")},
    "/volume{rest:path}": "volumes",
    "/secrets{rest:path}": "secrets",
}


class _AutoResume(Form):
    enabled: bool = False


class _Machine(Form):
    timeout: Seconds = DEFAULT_SECONDS
    cpu_count: int = 1
    memory_mb: Mebibytes = None


class _Create(_Machine):
    template: str = Field("base", alias="templateID")
    metadata: dict[str, str] | None = None
    env_vars: Environment | None = None
    auto_pause: bool = False
    auto_pause_memory: bool = True
    auto_resume: _AutoResume | None = None
    paused_retention_seconds: Retention = None
    has_internet: bool | None = Field(None, alias="allow_internet_access")
    secure: bool = True  # Every sandbox needs its token, whatever this says.
    network: dict[str, Any] | None = None
    mcp: Any = None
    iam: Any = None
    volume_mounts: Any = None


class _Connect(_Machine):
    memory: bool = True


class _Timeout(Form):
    timeout: Seconds


class _Retention(Form):
    paused_retention_seconds: Retention


class _Pause(Form):
    memory: bool = True
    require_healthy_guest: bool = False  # A pause always needs the supervisor's answer.


class _Fork(Form):
    timeout: Seconds = DEFAULT_SECONDS
    count: int = Field(1, ge=1, le=1000)


class _Snapshot(Form):
    name: str | None = Field(None, pattern=f"^{_WORD}(:{_WORD})?$")
    memory: bool = True


class _Page(Form):
    limit: int = Field(100, ge=1, le=1000)
    next_token: str | None = Field(None, pattern=r"^[0-9.]{1,30}-.+$")
    order: Literal["asc", "desc"] = "desc"


class _SandboxQuery(_Page):
    metadata: str = ""
    state: str = Field("running,paused", pattern=r"^(running|paused)(,(running|paused))*$")
    started_after: AwareDatetime | None = None
    template: str | None = None


class _SnapshotQuery(_Page):
    sandbox: str | None = Field(None, alias="sandboxID")
    name: str | None = None


def _moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).isoformat()


def _place(item: Stored) -> str:
    """Its order in a list, so a page begins at the right place whatever has come or gone."""
    return f"{item.started:020.6f}-{item.id}"


def _page(items: Sequence[Item], query: _Page, describe: Callable[[Item], object]) -> Response:
    is_reversed, after = query.order == "desc", query.next_token
    ordered = sorted(items, key=_place, reverse=is_reversed)
    if after:
        ordered = [
            it for it in ordered if (_place(it) < after if is_reversed else _place(it) > after)
        ]
    shown = ordered[: query.limit]
    headers = {"X-Next-Token": _place(shown[-1])} if len(ordered) > len(shown) else None
    return JSONResponse(list(map(describe, shown)), headers=headers)


def _snapshot_info(record: SnapshotRecord) -> dict[str, object]:
    return {"snapshotID": record.id, "names": [record.id] if record.is_named else []}


def _state_of(record: SandboxRecord, boxes: Sandboxes) -> str:
    return "running" if record.id in boxes.running or boxes.is_elsewhere(record) else "paused"


def _no_content() -> Response:
    return Response(status_code=204)


class Control:
    def __init__(self, sandboxes: dict[str, Sandboxes], limits: Limits) -> None:
        self._sandboxes = sandboxes
        self._memory, self._disk = int(limits.memory or 0), int(limits.disk or 0)
        self._created = collections.OrderedDict[tuple[str, int], tuple[int, asyncio.Task[str]]]()

    def _memory_of(self, asked: _Machine) -> int | None:
        if asked.cpu_count != 1:
            raise lacking("sandboxes with other than one processor")
        if asked.memory_mb and asked.memory_mb << 20 > self._memory:
            raise Refusal(400, f"a sandbox may have {self._memory >> 20} MiB of memory (--memory)")
        return asked.memory_mb and asked.memory_mb << 20

    def _listed(self, record: SandboxRecord, boxes: Sandboxes) -> dict[str, object]:
        return {
            "templateID": record.template,
            "sandboxID": record.id,
            "clientID": "ortet",
            "envdVersion": _ENVD_VERSION,
            "startedAt": _moment(record.started),
            "endAt": _moment(record.ends),
            "cpuCount": 1,
            "memoryMB": (record.memory or self._memory) >> 20,
            "diskSizeMB": self._disk >> 20,
            "state": _state_of(record, boxes),
            "pausedRetentionSeconds": record.retention,
            "expiresAt": record.expires and _moment(record.expires),
            "metadata": record.metadata,
        }

    def _opened(self, record: SandboxRecord) -> dict[str, object]:
        return {
            "templateID": record.template,
            "sandboxID": record.id,
            "clientID": "ortet",
            "envdVersion": _ENVD_VERSION,
            "envdAccessToken": record.token,
            "trafficAccessToken": traffic_token(record.token),
            "domain": _DOMAIN,
        }

    async def _create(self, asked: _Create, boxes: Sandboxes) -> SandboxRecord:
        rules = {name: rule for name, rule in (asked.network or {}).items() if rule is not None}
        for name, is_asked in {
            "MCP gateway in a sandbox": asked.mcp is not None,
            "workload identity (iam)": asked.iam,
            "volumes": asked.volume_mounts,
            f"network rules ({', '.join(rules)})": rules not in ({}, {"allowPublicTraffic": False}),
        }.items():
            if is_asked:
                raise lacking(name)
        origin = None
        if asked.template not in TEMPLATES:
            if not (found := await boxes.snapshots.get(with_tag(asked.template))):
                raise Refusal(
                    404,
                    f"{asked.template[:80]!r} is no snapshot, and ortet-serve has no templates but "
                    f"{' and '.join(TEMPLATES)}",
                )
            origin = found[0]
        has_internet = origin.has_internet if origin else None
        record = SandboxRecord.model_validate(
            {
                **new_identity(boxes.tenant),
                "template": origin.id if origin else asked.template,
                "metadata": asked.metadata or {},
                "env": {**(origin.env if origin else {}), **(asked.env_vars or {})},
                "memory": self._memory_of(asked) or (origin and origin.memory),
                "has_internet": has_internet if asked.has_internet is None else asked.has_internet,
                "ends": time.time() + asked.timeout,
                "auto_pause": asked.auto_pause,
                "auto_pause_memory": asked.auto_pause_memory,
                "auto_resume": bool(asked.auto_resume and asked.auto_resume.enabled),
                "retention": asked.paused_retention_seconds,
            }
        )
        await boxes.create(record, origin)
        return record

    async def _create_once(self, asked: _Create, boxes: Sandboxes, key: str) -> SandboxRecord:
        async def create() -> str:
            return (await self._create(asked, boxes)).id

        name, mark = (boxes.tenant.name, hash(key)), hash(asked.model_dump_json())
        if name not in self._created:
            self._created[name] = mark, asyncio.create_task(create())
            if len(self._created) > _MOST_REMEMBERED:
                self._created.popitem(last=False)
        first, creation = self._created[name]
        if first != mark:
            raise Refusal(409, "that Idempotency-Key has been used for another request")
        try:
            id = await creation
        except Refusal:
            self._created.pop(name, None)
            raise
        return await boxes.find(id)

    async def create(self, request: Request, boxes: Sandboxes) -> Response:
        if len(await request.body()) > _MOST_SETTINGS:
            raise Refusal(413, "a sandbox's envs and metadata may have 1 MiB together")
        asked, key = await body_of(request, _Create), request.headers.get("idempotency-key")
        record = await (self._create_once(asked, boxes, key) if key else self._create(asked, boxes))
        return JSONResponse(self._opened(record), 201)

    async def connect(self, request: Request, boxes: Sandboxes) -> Response:
        asked = await body_of(request, _Connect)
        changes: dict[str, object] = {} if asked.memory else {"is_files_only": True}
        if memory := self._memory_of(asked):
            changes["memory"] = memory
        running, was_resumed = await boxes.connect(
            request.path_params["id"], asked.timeout, **changes
        )
        return JSONResponse(self._opened(running.record), 201 if was_resumed else 200)

    async def describe(self, request: Request, boxes: Sandboxes) -> Response:
        record = await boxes.find(request.path_params["id"])
        on_timeout = "pause" if record.auto_pause else "kill"
        details = {
            **self._listed(record, boxes),
            **self._opened(record),
            "allowInternetAccess": record.has_internet,
            "lifecycle": {"autoResume": record.auto_resume, "onTimeout": on_timeout},
        }
        if details["state"] == "paused":
            details["pauseMode"] = "filesystem" if record.is_files_only else "full"
        return JSONResponse(details)

    async def list_sandboxes(self, request: Request, boxes: Sandboxes) -> Response:
        query = query_of(request, _SandboxQuery)
        # Each name and value is escaped twice.
        pairs = urllib.parse.parse_qsl(query.metadata, keep_blank_values=True)
        wanted = {urllib.parse.unquote(name): urllib.parse.unquote(text) for name, text in pairs}
        since = query.started_after.timestamp() if query.started_after else 0
        found = [
            record
            for record in await boxes.all()
            if wanted.items() <= record.metadata.items()
            and _state_of(record, boxes) in query.state
            and record.started >= since
            and with_tag(query.template or record.template) == with_tag(record.template)
        ]
        return _page(found, query, lambda record: self._listed(record, boxes))

    async def kill(self, request: Request, boxes: Sandboxes) -> Response:
        await boxes.kill(request.path_params["id"])
        return _no_content()

    async def set_timeout(self, request: Request, boxes: Sandboxes) -> Response:
        asked = await body_of(request, _Timeout)
        await boxes.set_timeout(request.path_params["id"], asked.timeout)
        return _no_content()

    async def set_retention(self, request: Request, boxes: Sandboxes) -> Response:
        asked = await body_of(request, _Retention)
        await boxes.set_retention(request.path_params["id"], asked.paused_retention_seconds)
        return _no_content()

    async def pause(self, request: Request, boxes: Sandboxes) -> Response:
        asked = await body_of(request, _Pause)
        await boxes.pause(request.path_params["id"], is_files_only=not asked.memory)
        return _no_content()

    async def fork(self, request: Request, boxes: Sandboxes) -> Response:
        asked = await body_of(request, _Fork)
        records = await boxes.fork(request.path_params["id"], asked.count, asked.timeout)
        return JSONResponse([{"sandbox": self._opened(record)} for record in records], 201)

    async def save_snapshot(self, request: Request, boxes: Sandboxes) -> Response:
        asked = await body_of(request, _Snapshot)
        if asked.name in TEMPLATES:
            raise Refusal(400, f"{asked.name!r} is the name of a template")
        record = await boxes.save_snapshot(request.path_params["id"], asked.name, not asked.memory)
        return JSONResponse(_snapshot_info(record), 201)

    async def list_snapshots(self, request: Request, boxes: Sandboxes) -> Response:
        query = query_of(request, _SnapshotQuery)
        found = [
            record
            for record, _ in await boxes.snapshots.all()
            if query.sandbox in (None, record.sandbox)
            and query.name in (None, record.id, record.id.partition(":")[0])
        ]
        return _page(found, query, _snapshot_info)

    async def delete_snapshot(self, request: Request, boxes: Sandboxes) -> Response:
        await boxes.delete_snapshot(request.path_params["name"])
        return _no_content()

    def _route(self, method: str, path: str, handler: Handler) -> Route:
        async def endpoint(request: Request) -> Response:
            tenant = tenant_of(request)
            with tenant.admit(declared_size(request.scope)):
                return await handler(request, self._sandboxes[tenant.name])

        return Route(path, endpoint, methods=[method])

    def routes(self) -> list[Route]:
        table: list[tuple[str, str, Handler]] = [
            ("POST", "/v2/sandboxes", self.create),
            ("DELETE", "/sandboxes/{id}", self.kill),
            ("POST", "/sandboxes", self.create),
            ("GET", "/v2/sandboxes", self.list_sandboxes),
            ("POST", "/v2/sandboxes/{id}/connect", self.connect),
            ("POST", "/sandboxes/{id}/connect", self.connect),
            ("POST", "/sandboxes/{id}/timeout", self.set_timeout),
            ("PUT", "/sandboxes/{id}/paused-retention", self.set_retention),
            ("POST", "/sandboxes/{id}/pause", self.pause),
            ("POST", "/sandboxes/{id}/fork", self.fork),
            ("POST", "/sandboxes/{id}/snapshots", self.save_snapshot),
            ("GET", "/snapshots", self.list_snapshots),
            ("DELETE", "/templates/{name}", self.delete_snapshot),
        ]
        return [
            *(self._route(*row) for row in table),
            *(_refusing(path, what) for path, what in _LACKING.items()),
            self._route("GET", "/sandboxes/{id}", self.describe),
        ]


def _refusing(path: str, what: str) -> Route:
    async def refuse(request: Request) -> Response:
        raise lacking(what)

    return Route(path, refuse, methods=["GET", "POST", "PUT", "PATCH", "DELETE"])
