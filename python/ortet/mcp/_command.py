"""The command line of `ortet-mcp`."""

import argparse
import asyncio
import functools
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Literal, TypeVar

from .. import Error, Limits, Mount, __version__, _core
from ._config import read_servers
from ._server import serve
from ._tools import Settings

EXAMPLES = """\
examples:
  ortet-mcp
  ortet-mcp --mount ~/data:/data --timeout 2m
  ortet-mcp --servers mcp.json --policy policy.json --audit calls.jsonl
"""

_MODES: tuple[Literal["ro", "rw", "overlay"], ...] = (
    "ro",
    "rw",
    "overlay",
)  # in the library's order

Parsed = TypeVar("Parsed")


def _parse(parser: Callable[[bytes], Parsed], text: str) -> Parsed:
    try:
        return parser(os.fsencode(text))
    except Error as error:
        raise argparse.ArgumentTypeError(error) from None


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"it takes a whole number above 0, not {text!r}")
    return min(int(text), sys.maxsize)


def _mount(text: str) -> Mount:
    host, guest, mode = _parse(_core.parse_mount, text)
    # A client starts us with no shell, so nothing has expanded the tilde.
    return Mount(os.path.expanduser(os.fsdecode(host)), os.fsdecode(guest), _MODES[mode])


def _registry(text: str) -> tuple[str, str | bool]:
    kind, has_url, url = text.partition("=")
    return kind, url if has_url else True


def _registries(given: argparse.Namespace) -> dict[str, list[str | bool]] | None:
    found: dict[str, list[str | bool]] = {}
    for kind, url in given.registry:
        found.setdefault(kind, []).append(url)
    return {"pypi": [True], "npm": [True], **found} if given.registries else found or None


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
    duration = functools.partial(_parse, _core.parse_duration)
    size = functools.partial(_parse, _core.parse_size)
    saved = Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share", "ortet/saved").expanduser()
    options: list[tuple[str, Callable[[str], object], str, object, str]] = [
        ("--servers", _path, "FILE", None, "an mcpServers file, whose tools guests may call"),
        ("--policy", _path, "FILE", None, "which of those tools, and which URLs, and how"),
        ("--audit", _path, "FILE", None, "add a line of JSON for each such call"),
        ("--mount", _mount, "HOST:GUEST[:MODE]", [], "a folder: ro (the default), rw or overlay"),
        ("--package", _path, "PATH", [], "a wheel or folder for Python"),
        ("--registry", _registry, "KIND[=URL]", [], "let pip (pypi) or npm install from there"),
        ("--timeout", duration, "TIME", None, "the most for each run (default 30s)"),
        ("--cpu", duration, "TIME", None, "the most CPU time for each run (default: no limit)"),
        ("--memory", size, "SIZE", None, "for each sandbox (default 512M)"),
        ("--disk", size, "SIZE", None, "for each sandbox (default 256M)"),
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
    parser.add_argument("--registries", action="store_true", help="both, as your own would")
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
                "registries": _registries(given),
                "limits": Limits(
                    timeout=given.timeout, cpu=given.cpu, memory=given.memory, disk=given.disk
                ),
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
