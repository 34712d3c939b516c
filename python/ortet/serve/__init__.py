"""`ortet-serve`: sandboxes over HTTP. It needs the extra `serve`."""

import importlib.util
import sys

_NEEDED = "httptools", "mcp_types", "prometheus_client", "starlette", "uvicorn", "uvloop"


def main() -> None:
    for package in _NEEDED:
        if not importlib.util.find_spec(package):
            sys.exit(f"ortet-serve needs {package}: in Ortet's folder, run pip install '.[serve]'")
    from ._main import serve_command_line

    sys.exit(serve_command_line(sys.argv[1:]))
