"""The options that `ortet-mcp` and `ortet-serve` share."""

import argparse
import functools
import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

from .. import Error, Limits, Mount, Sandbox, __version__, _core
from .._grants.policy import read_policy
from ._upstream.config import Entry, read_servers

# Its name, its parser, what the help calls its value, its default ([] if it repeats), and its help.
Option = tuple[str, Callable[[str], object], str, object, str]

_MODES: tuple[Literal["ro", "rw", "overlay"], ...] = "ro", "rw", "overlay"  # the library's order

Parsed = TypeVar("Parsed")


@dataclass
class Settings:
    sandbox: dict[str, Any]  # keywords of Sandbox()
    servers: list[Entry]
    max_sandboxes: int
    idle: float
    max_chars: int
    saved: Path


def _parse(parser: Callable[[bytes], Parsed], text: str) -> Parsed:
    try:
        return parser(os.fsencode(text))
    except Error as error:
        raise argparse.ArgumentTypeError(error) from None


def count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"it takes a whole number above 0, not {text!r}")
    return min(int(text), sys.maxsize)


duration = functools.partial(_parse, _core.parse_duration)
size = functools.partial(_parse, _core.parse_size)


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


def parser(
    command: str, description: str, examples: str, own: Iterable[Option] = ()
) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(
        prog=command,
        description=description,
        epilog=examples,
        allow_abbrev=False,  # A new option would break a configuration that used a prefix.
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    saved = Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share", "ortet/saved").expanduser()
    options: list[Option] = [
        *own,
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
        ("--max-sandboxes", count, "N", 256, "the cap on live ones (default 256)"),
        ("--idle", duration, "TIME", 3600, "an unused sandbox expires after this (default 1h)"),
        ("--max-chars", count, "N", 20_000, "each text in a result is cut to this (20000)"),
        ("--saved", _path, "DIR", saved, "where `save` writes (~/.local/share/ortet/saved)"),
    ]
    for name, kind, metavar, default, text in options:
        action = "append" if default == [] else "store"
        made.add_argument(
            name, type=kind, metavar=metavar, default=default, action=action, help=text
        )
    made.add_argument("--registries", action="store_true", help="both, as your own would")
    made.add_argument("--version", action="version", version=f"{command} {__version__}")
    return made


def settings_of(given: argparse.Namespace) -> Settings:
    """Raises for a wrong policy or mount, so that it ends the command at once."""
    servers = read_servers(given.servers) if given.servers else []
    sandbox = {
        # It is read once, so a later change to its file reaches no process of ours.
        "policy": given.policy and read_policy(given.policy, "policy"),
        "audit": given.audit,
        "mounts": given.mount,
        "packages": given.package,
        "registries": _registries(given),
        "limits": Limits(
            timeout=given.timeout, cpu=given.cpu, memory=given.memory, disk=given.disk
        ),
    }
    Sandbox(**sandbox).close()
    return Settings(sandbox, servers, given.max_sandboxes, given.idle, given.max_chars, given.saved)
