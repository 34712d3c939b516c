"""The tools, on the official SDK's server. It serves clients of both eras of the protocol."""

import asyncio
import inspect

import mcp_types as types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError
from pydantic import ValidationError

from .. import Error, Sandbox, __version__
from . import _requests as requests
from . import _upstream
from ._boxes import Boxes, describe_time
from ._replies import refusal
from ._tools import Context, Settings, Tools

# By the tool's name, which is also that of its method.
_REQUESTS: dict[str, type[requests.Request]] = {
    "run": requests.Run,
    "fork": requests.Fork,
    "read_file": requests.ReadFile,
    "write_file": requests.WriteFile,
    "list_files": requests.ListFiles,
    "save": requests.Save,
    "load": requests.Load,
    "check": requests.Check,
    "close": requests.Close,
}
_ONLY_READING = {"read_file", "list_files", "check"}


def _listed(name: str, more: str) -> types.Tool:
    schema = _REQUESTS[name].model_json_schema()
    del schema["title"], schema["description"]
    for rule in schema["properties"].values():
        del rule["title"]
        # Some models' APIs refuse anyOf. To leave an argument out says the same as null.
        rule.update(rule.pop("anyOf", [{}])[0])
        if rule.get("default", ...) is None:
            del rule["default"]
    return types.Tool(
        name=name,
        description=f"{inspect.getdoc(_REQUESTS[name])}{more}",
        input_schema=schema,
        annotations=types.ToolAnnotations(read_only_hint=name in _ONLY_READING),
    )


class _Service:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.boxes = Boxes(settings.max_sandboxes, settings.idle)
        self.upstream = _upstream.Upstream(settings.servers)
        self.ready = asyncio.create_task(self._prepare())

    async def _prepare(self) -> tuple[Tools, str]:
        settings = self._settings
        with Sandbox(tools=await self.upstream.tools(), **settings.sandbox) as root:
            lifetime = f" A sandbox expires after {describe_time(settings.idle)} unused."
            problems = "".join(f"\nNot available: {each}" for each in self.upstream.problems)
            guide = f"{lifetime}\n\n{root.describe()}{problems}"
            return Tools(root, self.boxes, settings), guide

    async def _prepared(self) -> tuple[Tools, str]:
        try:
            return await asyncio.shield(self.ready)
        except Error as error:  # such as a policy that does not fit the servers' tools
            raise MCPError(types.INTERNAL_ERROR, f"ortet-mcp cannot start: {error}") from None

    async def list_tools(self, context: Context, params: object) -> types.ListToolsResult:
        _, guide = await self._prepared()
        tools = [_listed(name, guide if name == "run" else "") for name in _REQUESTS]
        return types.ListToolsResult(tools=tools)

    async def call_tool(
        self, context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        if params.name not in _REQUESTS:
            raise MCPError(types.INVALID_PARAMS, f"there is no tool {params.name[:128]!r}")
        tools, _ = await self._prepared()
        try:
            if params.request_state is not None:
                return await tools.go_on(context, params)
            request = _REQUESTS[params.name].model_validate(params.arguments or {})
            answer: types.CallToolResult = await getattr(tools, params.name)(context, request)
            return answer
        except ValidationError as error:
            return refusal(_upstream.explain(error))
        except (Error, OSError) as error:
            return refusal(str(error))


async def serve(settings: Settings) -> None:
    Sandbox(**settings.sandbox).close()  # A wrong policy or mount ends the command at once.
    service = _Service(settings)
    expiry = asyncio.create_task(service.boxes.keep_expiring())
    server = Server(
        "ortet",
        version=__version__,
        instructions="Runs code in sandboxes that keep their state and fork at no cost.",
        on_list_tools=service.list_tools,
        on_call_tool=service.call_tool,
    )
    try:
        async with stdio_server() as (reader, writer):
            await server.run(reader, writer, server.create_initialization_options())
    finally:
        expiry.cancel()
        service.ready.cancel()
        await service.upstream.close()
