"""The command line of `ortet-serve`."""

import argparse
import os
import re
import secrets
from dataclasses import dataclass

from .. import DirStore, InvalidError, S3Store, Store
from ..mcp import _options as shared

_KEY_VARIABLE = "ORTET_API_KEY"
_MOST_WORKERS = 16  # by default; each runs sandboxes on many threads

EXAMPLES = """\
examples:
  ortet-serve
  ORTET_API_KEY=... ortet-serve --host 0.0.0.0 --store s3://sandboxes
  ortet-serve --servers mcp.json --policy policy.json --memory 1G
"""


@dataclass
class Options:
    settings: shared.Settings
    host: str
    port: int
    keys: list[str]
    is_key_made: bool
    origins: set[str]
    workers: int
    store: Store | None
    max_body: int
    max_queue: int
    drain: float


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"it takes a number from 0 to 65535, not {text!r}")
    return int(text)


def _origin(text: str) -> str:
    if not re.fullmatch(r"[\w+.-]+://[^/*\s]+/?", text):
        raise argparse.ArgumentTypeError(f"it takes one like https://example.com, not {text!r}")
    return text.lower().removesuffix("/")


def parser() -> argparse.ArgumentParser:
    workers = min(len(os.sched_getaffinity(0)), _MOST_WORKERS)
    return shared.parser(
        "ortet-serve",
        "Serves sandboxes over HTTP: E2B's API, SandboxFusion's /run_code, and MCP at /mcp.",
        EXAMPLES,
        [
            ("--host", str, "ADDRESS", "127.0.0.1", "where to listen (default 127.0.0.1)"),
            ("--port", _port, "N", 8080, "default 8080; 0 takes any free one"),
            (
                "--api-key",
                str,
                "KEY",
                [],
                f"one for each tenant; else ${_KEY_VARIABLE}",
            ),
            ("--allow-origin", _origin, "URL", [], "a site whose pages may send requests"),
            (
                "--workers",
                shared.count,
                "N",
                workers,
                "processes for sandboxes (one a core)",
            ),
            ("--store", str, "URL", None, "a folder or an S3 bucket, which replicas may share"),
            ("--max-body", shared.size, "SIZE", 64 << 20, "the largest request (default 64M)"),
            ("--max-queue", shared.count, "N", 1024, "a key's requests at once (default 1024)"),
            ("--drain", shared.duration, "TIME", 60, "how long SIGTERM waits for them (1m)"),
        ],
    )


def _keys(given: list[str]) -> list[str]:
    listed = os.environ.pop(_KEY_VARIABLE, None)  # No process that we start needs it.
    if not given and listed is not None:
        given = listed.split(",")
    keys = [key.strip() for key in given]
    if not all(re.fullmatch(r"[!-~]+", key) for key in keys):
        raise InvalidError("an API key is empty, or has a space or a character that is not ASCII")
    return list(dict.fromkeys(keys))


def _open_store(place: str) -> Store:
    if "://" in place and not place.startswith("file://"):
        bucket = S3Store(place)
        bucket.get("ortet-serve")  # A wrong bucket or credential ends the command at once.
        return bucket
    return DirStore(os.path.expanduser(place.removeprefix("file://")))


def read_options(words: list[str]) -> Options:
    given = parser().parse_args(words)
    keys = _keys(given.api_key)
    return Options(
        settings=shared.settings_of(given),
        host=given.host,
        port=given.port,
        keys=keys or [f"e2b_{secrets.token_hex(20)}"],  # Some of E2B's SDKs insist on this form.
        is_key_made=not keys,
        origins=set(given.allow_origin),
        workers=given.workers,
        store=None if given.store is None else _open_store(given.store),
        max_body=given.max_body,
        max_queue=given.max_queue,
        drain=given.drain,
    )
