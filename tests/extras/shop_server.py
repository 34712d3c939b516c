"""An MCP server for ortet-mcp to mount. It notes each refund in the file $LEDGER."""

import os
import sys

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("shop", log_level="ERROR")


@server.tool()
def orders(customer: str) -> dict[str, int]:
    """Orders of one customer."""
    if customer != "ada":
        raise ToolError(f"no customer {customer}")
    return {"o-1": 120, "o-2": 900}


@server.tool(structured_output=False)
def refund(order: str, amount: int) -> str:
    with open(os.environ["LEDGER"], "a") as ledger:
        print(order, amount, file=ledger)
    return "refunded"


@server.tool()
async def open_outlet(context: Context) -> None:
    server.add_tool(orders, "outlet_orders")
    await context.notify_tools_changed()


if sys.argv[1:]:
    server.run(*sys.argv[2:] or ["streamable-http"], host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
