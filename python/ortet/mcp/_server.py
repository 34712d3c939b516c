"""The tools, on the official SDK's server. It serves clients of both eras of the protocol."""

import contextlib
import difflib
import inspect

import mcp_types as types
from mcp.server.lowlevel import Server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged
from mcp.shared.exceptions import MCPError
from pydantic import ValidationError

from .. import Error, __version__
from . import _operations as operations
from . import _requests as requests
from ._boxes import describe_time
from ._options import Settings
from ._replies import refusal
from ._toolbox import Toolbox
from ._tools import Account, Context, Tools
from ._upstream.config import explain
from ._upstream.content import ATTACHED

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


class Service:
    """One tenant's server, for any transport."""

    def __init__(self, account: Account, toolbox: Toolbox, settings: Settings) -> None:
        self.tools = Tools(account, settings)
        self._account = account
        self._toolbox = toolbox
        self._settings = settings
        self._known_guide = ""  # as the client last read it, or could have
        self._changes = InMemorySubscriptionBus()
        self.protocol = Server(
            "ortet",
            version=__version__,
            instructions="Runs code in sandboxes that keep their state and fork at no cost.",
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            on_subscriptions_listen=ListenHandler(self._changes),
        )
        toolbox.on_change.append(self._tell_of_change)

    async def _guide(self) -> str:
        place = await self._account.choose()
        described = await place.call(operations.describe, self._account.tenant)
        lifetime = f" A sandbox expires after {describe_time(self._settings.idle)} unused."
        problems = "".join(f"\nNot available: {each}" for each in self._toolbox.problems)
        answers = _ANSWERS if self._settings.servers else ""
        return f"{lifetime}\n\n{described}{answers}{problems}"

    async def _tell_of_change(self) -> None:
        if self._known_guide:
            # Many clients list tools once, so a run's result tells the model too.
            with contextlib.suppress(Error):  # Its worker has ended.
                self.tools.announce(_news(self._known_guide, await self._guide()))
        if self._toolbox.is_prepared:
            await self._changes.publish(ToolsListChanged())

    async def _prepare(self) -> None:
        try:
            await self._toolbox.refresh()
        except Error as error:  # such as a policy that does not fit the servers' tools
            raise MCPError(types.INTERNAL_ERROR, f"ortet-mcp cannot start: {error}") from None

    async def _list_tools(self, context: Context, params: object) -> types.ListToolsResult:
        await self._prepare()
        self._known_guide = guide = await self._guide()
        self.tools.announce("")
        tools = [_listed(name, guide if name == "run" else "") for name in _REQUESTS]
        return types.ListToolsResult(tools=tools)

    async def _call_tool(
        self, context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        if params.name not in _REQUESTS:
            raise MCPError(types.INVALID_PARAMS, f"there is no tool {params.name[:128]!r}")
        await self._prepare()
        tools = self.tools
        try:
            self._known_guide = self._known_guide or await self._guide()
            if params.request_state is not None:
                return await tools.go_on(context, params)
            request = _REQUESTS[params.name].model_validate(params.arguments or {})
            answer: types.CallToolResult = await getattr(tools, params.name)(context, request)
            return answer
        except ValidationError as error:
            return refusal(explain(error))
        except (Error, OSError) as error:
            return refusal(str(error))
