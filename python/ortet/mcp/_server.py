"""The tools, on the official SDK's server. It serves clients of both eras of the protocol."""

import asyncio
import difflib
import inspect

import mcp_types as types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged
from mcp.shared.exceptions import MCPError
from pydantic import ValidationError

from .. import Error, Sandbox, __version__
from . import _requests as requests
from ._boxes import Boxes, describe_time
from ._config import explain
from ._content import ATTACHED
from ._replies import refusal
from ._tools import Context, Settings, Tools
from ._upstream import Upstream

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
_ANSWERS = (
    "\nA tool's JSON objects and arrays arrive parsed. Pictures and files that come with an object "
    f'are listed under its key "{ATTACHED}".'
)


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


def _news(before: str, after: str) -> str:
    changes = [*difflib.unified_diff(before.splitlines(), after.splitlines(), n=0)][2:]
    lines = [line for line in changes if not line.startswith("@@")]
    return (
        "\n".join(["the tools have changed; this is how `run` differs:", *lines]) if lines else ""
    )


class _Service:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._guide = self._known_guide = ""  # as it is, and as the client last read it
        self.changes = InMemorySubscriptionBus()
        self.boxes = Boxes(settings.max_sandboxes, settings.idle)
        self.upstream = Upstream(settings.servers)
        self.ready = asyncio.create_task(self._prepare())

    def _guide_to(self, root: Sandbox) -> str:
        lifetime = f" A sandbox expires after {describe_time(self._settings.idle)} unused."
        problems = "".join(f"\nNot available: {each}" for each in self.upstream.problems)
        answers = _ANSWERS if self._settings.servers else ""
        return f"{lifetime}\n\n{root.describe()}{answers}{problems}"

    async def _prepare(self) -> Tools:
        await self.upstream.refresh(is_first=True)
        with Sandbox(tools=self.upstream.tools(Sandbox), **self._settings.sandbox) as root:
            self._guide = self._known_guide = self._guide_to(root)
            return Tools(root, self.boxes, self._settings)

    async def _prepared(self) -> Tools:
        try:
            tools = await asyncio.shield(self.ready)
        except Error as error:  # such as a policy that does not fit the servers' tools
            raise MCPError(types.INTERNAL_ERROR, f"ortet-mcp cannot start: {error}") from None
        if await self.upstream.refresh():
            # By now sandboxes are at stake, so a tool that the policy does not fit is left out.
            with tools.fork_root(tools=self.upstream.tools(tools.fork_root)) as root:
                tools.regrant(root)
                self._guide = self._guide_to(root)
            # Many clients list tools once, so a run's result tells the model too.
            tools.announce(_news(self._known_guide, self._guide))
            await self.changes.publish(ToolsListChanged())
        return tools

    async def follow_changes(self) -> None:
        while await self.upstream.stale.wait():
            self.upstream.stale.clear()
            await self._prepared()
            await asyncio.sleep(1)  # A server may announce a change whenever it is listed.

    async def list_tools(self, context: Context, params: object) -> types.ListToolsResult:
        (await self._prepared()).announce("")
        self._known_guide = self._guide
        tools = [_listed(name, self._guide if name == "run" else "") for name in _REQUESTS]
        return types.ListToolsResult(tools=tools)

    async def call_tool(
        self, context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        if params.name not in _REQUESTS:
            raise MCPError(types.INVALID_PARAMS, f"there is no tool {params.name[:128]!r}")
        tools = await self._prepared()
        try:
            if params.request_state is not None:
                return await tools.go_on(context, params)
            request = _REQUESTS[params.name].model_validate(params.arguments or {})
            answer: types.CallToolResult = await getattr(tools, params.name)(context, request)
            return answer
        except ValidationError as error:
            return refusal(explain(error))
        except (Error, OSError) as error:
            return refusal(str(error))


async def serve(settings: Settings) -> None:
    Sandbox(**settings.sandbox).close()  # A wrong policy or mount ends the command at once.
    service = _Service(settings)
    chores = [
        asyncio.create_task(c) for c in (service.boxes.keep_expiring(), service.follow_changes())
    ]
    server = Server(
        "ortet",
        version=__version__,
        instructions="Runs code in sandboxes that keep their state and fork at no cost.",
        on_list_tools=service.list_tools,
        on_call_tool=service.call_tool,
        on_subscriptions_listen=ListenHandler(service.changes),
    )
    try:
        async with stdio_server() as (reader, writer):
            await server.run(reader, writer, server.create_initialization_options())
    finally:
        for task in *chores, service.ready:
            task.cancel()
        await service.upstream.close()
