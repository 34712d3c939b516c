"""Reads sources.lock, whose head describes the format."""

import configparser
import functools
import platform
import re
import sys
from dataclasses import dataclass, fields

from . import GUESTS, BuildError


@dataclass(frozen=True)
class Source:
    name: str
    sha256: str
    version: str = ""
    license: str = ""
    pypi: str = ""
    debian: str = ""
    crate: str = ""
    npm: str = ""
    conda: str = ""
    url: str = ""
    only: str = ""
    archive: str = ""
    files_sha256: str = ""


def this_platform() -> str:
    machine = platform.machine().lower()
    return f"{sys.platform}-{ {'amd64': 'x86_64', 'arm64': 'aarch64'}.get(machine, machine) }"


@functools.cache
def _sections() -> configparser.ConfigParser:
    parser = configparser.ConfigParser(interpolation=configparser.ExtendedInterpolation())
    try:
        parser.read_string((GUESTS / "sources.lock").read_text("utf-8-sig"), "sources.lock")
    except configparser.Error as error:
        raise BuildError(str(error)) from None
    return parser


def has(name: str) -> bool:
    return name in _sections()


def source(name: str, platform: str | None = None) -> Source:
    """The entry for a name, with the part for this platform, or another, laid over it."""
    platform = platform or this_platform()
    parser, here = _sections(), f"{name} {platform}"
    if name not in parser:
        raise BuildError(f"sources.lock has no [{name}]")
    try:
        entry = {k: v for part in (name, here) if part in parser for k, v in parser[part].items()}
    except configparser.Error as error:
        raise BuildError(f"sources.lock: {error}") from None
    if unknown := entry.keys() - {field.name for field in fields(Source)[1:]}:
        raise BuildError(f"sources.lock: [{name}] has an unknown key, {min(unknown)}")
    if not re.fullmatch("[0-9a-f]{64}", entry.get("sha256", "")):
        raise BuildError(f"sources.lock pins no sha256 of {name} for {platform}")
    return Source(name=name, **entry)
