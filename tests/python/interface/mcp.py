"""The options of `ortet-mcp`, and its tools as a client sees them."""

import asyncio
import os
import re
import sys

from mcp import Client, StdioServerParameters
from ortet.mcp._command import _parser


async def _ask():
    server = StdioServerParameters(
        command=sys.executable, args=["-m", "ortet.mcp"], env=dict(os.environ)
    )
    async with Client(server) as client:
        result = await client.call_tool("run", {"code": "1", "language": "js"})
        return (await client.list_tools()).tools, result.structured_content


def entries():
    for option, after in re.findall(r"\[(-[\w-]+)(.)", _parser().format_usage()):
        yield f"ortet-mcp {option}", "flag" if after == "]" else "takes a value"
    tools, result = asyncio.run(_ask())
    for tool in tools:
        yield tool.name, "tool"
        for name, rule in tool.input_schema["properties"].items():
            need = f"default {rule['default']!r}" if "default" in rule else "optional"
            need = "required" if name in tool.input_schema.get("required", ()) else need
            yield f"{tool.name}({name})", f"{rule['type']}, {need}"
            yield from ((f"{tool.name}({name}={each})", "choice") for each in rule.get("enum", ()))
    yield from ((f"run gives {field}", "field") for field in result)
