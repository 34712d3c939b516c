"""The command line of `ortet-mcp`."""

import argparse
import asyncio
import logging
import sys

from .. import Error
from . import _options
from ._stdio import serve

EXAMPLES = """\
examples:
  ortet-mcp
  ortet-mcp --mount ~/data:/data --timeout 2m
  ortet-mcp --servers mcp.json --policy policy.json --audit calls.jsonl
"""


def _parser() -> argparse.ArgumentParser:
    description = "Serves sandboxes to an MCP client on standard input and output."
    return _options.parser("ortet-mcp", description, EXAMPLES)


def serve_command_line(words: list[str]) -> int:
    given = _parser().parse_args(words)
    logging.basicConfig(format="ortet-mcp: %(message)s")
    try:
        asyncio.run(serve(_options.settings_of(given)))
    except Error as error:
        print(f"ortet-mcp: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0
