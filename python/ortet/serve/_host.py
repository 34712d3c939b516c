"""A worker's side of the link: the context of each function that the front process calls there."""

from collections.abc import Mapping
from typing import Any

from .. import Limits, Store
from ..mcp import _host
from ._link import Link


async def _call_tool(pool: Any, tenant: str, name: str, arguments: dict[str, Any]) -> Any:
    """In the front process, which holds the one connection to each server of tools."""
    return await pool.call_tool(tenant, name, arguments)


class Host(_host.Host):
    def __init__(
        self,
        link: Link,
        options: dict[str, Any],
        store: Store | None,
        spent: Mapping[str, Mapping[str, int]],
    ) -> None:
        super().__init__(options, lambda *call: link.call(_call_tool, *call), spent)
        self.store = store
        self.given_limits: Limits = options["limits"]  # None where no option has set one


async def begin(link: Link, *args: Any) -> None:
    """The first call, whose context is the link itself."""
    link.context = Host(link, *args)


async def ping(host: Host) -> None:
    pass


async def is_draining(pool: Any) -> bool:
    """In the front process."""
    return bool(pool.draining.is_set())
