"""The command line of `ortet-mcp`."""

import argparse
import asyncio
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path

from .. import Error, Limits, Mount, __version__
from ._config import read_servers
from ._server import serve
from ._tools import Settings

EXAMPLES = """\
examples:
  ortet-mcp
  ortet-mcp --mount ~/data:/data --timeout 2m
  ortet-mcp --servers mcp.json --policy policy.json --audit calls.jsonl
"""

_SECONDS = {"": 1, "s": 1, "ms": 0.001, "m": 60, "h": 3600}
_BYTES = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}


def _quantity(units: dict[str, float], example: str) -> Callable[[str], float]:
    def parse(text: str) -> float:
        match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([a-z]*)", text.lower())
        if not match or match[2] not in units or not float(match[1]):
            raise argparse.ArgumentTypeError(f"give more than 0, as in {example}, not {text!r}")
        return float(match[1]) * units[match[2]]

    return parse


def _size(text: str) -> int:
    units: dict[str, float] = {k + end: n for k, n in _BYTES.items() for end in ("", "b", "ib")}
    return max(1, int(_quantity(units, "256M")(text)))


def _count(text: str) -> int:
    return max(1, int(_quantity({"": 1}, "100")(text)))


def _mount(text: str) -> Mount:
    match = re.fullmatch(r"(.+):(/[^:]*)(?::(ro|rw|overlay))?", text)
    if not match:
        raise argparse.ArgumentTypeError(f"give HOST:/GUEST[:ro|rw|overlay], not {text!r}")
    # A client starts us with no shell, so nothing has expanded the tilde.
    return Mount(os.path.expanduser(match[1]), match[2], match[3] or "ro")  # type: ignore[arg-type]


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ortet-mcp",
        description="Serves sandboxes to an MCP client on standard input and output.",
        epilog=EXAMPLES,
        allow_abbrev=False,  # A new option would break a configuration that used a prefix.
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    duration = _quantity(_SECONDS, "500ms, 5s or 2m")
    saved = Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share", "ortet/saved").expanduser()
    options: list[tuple[str, Callable[[str], object], str, object, str]] = [
        ("--servers", _path, "FILE", None, "an mcpServers file, whose tools guests may call"),
        ("--policy", _path, "FILE", None, "which of those tools, and which URLs, and how"),
        ("--audit", _path, "FILE", None, "add a line of JSON for each such call"),
        ("--mount", _mount, "HOST:GUEST[:MODE]", [], "a folder: ro (the default), rw or overlay"),
        ("--package", _path, "PATH", [], "a pure-Python wheel or folder"),
        ("--timeout", duration, "TIME", None, "the most for each run (default 30s)"),
        ("--memory", _size, "SIZE", None, "for each sandbox (default 512M)"),
        ("--disk", _size, "SIZE", None, "for each sandbox (default 256M)"),
        ("--max-sandboxes", _count, "N", 256, "the cap on live ones (default 256)"),
        ("--idle", duration, "TIME", 3600, "an unused sandbox expires after this (default 1h)"),
        ("--max-chars", _count, "N", 20_000, "each text in a result is cut to this (20000)"),
        ("--saved", _path, "DIR", saved, "where `save` writes (~/.local/share/ortet/saved)"),
    ]
    for name, kind, metavar, default, text in options:
        action = "append" if default == [] else "store"
        parser.add_argument(
            name, type=kind, metavar=metavar, default=default, action=action, help=text
        )
    parser.add_argument("--version", action="version", version=f"ortet-mcp {__version__}")
    return parser


def serve_command_line(words: list[str]) -> int:
    given = _parser().parse_args(words)
    try:
        settings = Settings(
            sandbox={
                "policy": given.policy,
                "audit": given.audit,
                "mounts": given.mount,
                "packages": given.package,
                "limits": Limits(timeout=given.timeout, memory=given.memory, disk=given.disk),
            },
            servers=read_servers(given.servers) if given.servers else [],
            max_sandboxes=given.max_sandboxes,
            idle=given.idle,
            max_chars=given.max_chars,
            saved=given.saved,
        )
        asyncio.run(serve(settings))
    except Error as error:
        print(f"ortet-mcp: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0
