"""`ortet-mcp`: sandboxes as tools of the Model Context Protocol. It needs the extra `mcp`."""

import importlib.util
import sys


def main() -> None:
    if not importlib.util.find_spec("mcp_types"):
        sys.exit("ortet-mcp needs the MCP SDK: in Ortet's folder, run pip install '.[mcp]'")
    from ._command import serve_command_line

    sys.exit(serve_command_line(sys.argv[1:]))
