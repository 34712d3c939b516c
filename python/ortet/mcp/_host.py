"""The process that holds sandboxes: `ortet-mcp` itself, or a worker of `ortet-serve`.

A worker starts with this module, so it must not load the SDK.
"""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple, Protocol, TypeVar

from .. import Error, Sandbox, Snapshot, Tool

Answer = TypeVar("Answer")
State = TypeVar("State")


class ToolError(Error):
    """A server's tool failed. Guests catch it by this name."""


class Listing(NamedTuple):
    """A tool of another server, without the means to call it."""

    name: str
    description: str
    schema: dict[str, Any]
    returns: dict[str, Any] | None


class Host:
    """Each tenant has a root. Its sandboxes have the root's grants and spend the root's budgets,
    so a new one renews none. `spent` counts, by tenant and tool, calls that were made before."""

    def __init__(
        self,
        options: dict[str, Any],
        call_tool: Callable[[str, str, dict[str, Any]], Awaitable[Any]],
        spent: Mapping[str, Mapping[str, int]],
    ) -> None:
        with Sandbox(limits=options["limits"]) as box:
            self.limits = box.limits
        self._options = options
        self._call_tool = call_tool
        self._spent = spent
        self._listings: list[Listing] = []
        self._roots: dict[str, Snapshot] = {}
        self._states: dict[object, Any] = {}

    def _tool(self, tenant: str, listing: Listing) -> Tool:
        async def call(**arguments: Any) -> Any:
            return await self._call_tool(tenant, listing.name, arguments)

        tool = Tool(call, listing.name, listing.description, listing.schema)
        tool.returns = listing.returns
        return tool

    def _tools(self, tenant: str) -> list[Tool]:
        return [self._tool(tenant, listing) for listing in self._listings]

    def root(self, tenant: str) -> Snapshot:
        """It is another object after the tools have changed."""
        if tenant not in self._roots:
            with Sandbox(tools=self._tools(tenant), **self._options) as box:
                self._roots[tenant] = root = box.snapshot()
            for tool, calls in self._spent.get(tenant, {}).items():
                for _ in range(calls):
                    root._snapshot.spend(tool)
        return self._roots[tenant]

    def grant(self, listings: list[Listing]) -> None:
        self._listings = listings
        for tenant, root in self._roots.items():
            with root.fork(tools=self._tools(tenant)) as box:
                self._roots[tenant] = box.snapshot()

    def adopt(self, tenant: str, loaded: Snapshot, **options: Any) -> Sandbox:
        """A fork of a loaded snapshot, with what the root has and saving has left out."""
        folders = {name: self._options[name] for name in ("mounts", "packages")}
        options = {"limits": self.limits, **folders, **options}
        return loaded.fork(grants_of=self.root(tenant), **options)

    def state(self, kind: Callable[[], State]) -> State:
        """This process's one instance of a class."""
        if kind not in self._states:
            self._states[kind] = kind()
        found: State = self._states[kind]
        return found


class Place(Protocol):
    """The way to a host. Each function is one of a module's, and takes the host first."""

    async def call(self, function: Callable[..., Awaitable[Answer]], *args: object) -> Answer: ...

    def notify(self, function: Callable[..., Awaitable[object]], *args: object) -> None:
        """Begins a call, and does not wait for it."""


async def grant(host: Host, listings: list[Listing]) -> None:
    host.grant(listings)
