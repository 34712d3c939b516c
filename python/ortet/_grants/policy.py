"""Reads a policy from a mapping, JSON text or a file. The library checks what it says."""

from __future__ import annotations

import codecs
import os
from collections.abc import Mapping
from typing import Any

from .. import _core
from .._errors import Error, InvalidTypeError, PolicyError, from_status

_MOST_DEPTH = 200
_MOST_BYTES = 64 << 20


def copy_document(value: Any, what: str, depth: int = 0) -> Any:
    """A copy, so that the caller's later changes reach no fork."""
    if depth > _MOST_DEPTH:
        raise PolicyError(f"{what} nests more than {_MOST_DEPTH} deep, or contains itself")
    if isinstance(value, Mapping):
        return {key: copy_document(item, what, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [copy_document(item, what, depth + 1) for item in value]
    return value


def _parse(text: str | bytes, what: str) -> Any:
    try:
        if isinstance(text, bytes) and text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            text = text.decode("utf-16")  # as PowerShell's redirection writes it
        policy = _core.parse_json(text)
    except (Error, UnicodeError) as error:
        raise PolicyError(f"{what}: {error}") from None
    if not isinstance(policy, dict):
        raise PolicyError(f"{what}: a policy must be an object")
    return policy


def has_budgets(policy: Mapping[str, Any]) -> bool:
    rules = (policy.get("tools") or {}).values()
    return any(isinstance(rule, dict) and "max_calls" in rule for rule in rules)


def read_policy(given: Any, what: str) -> Any:
    if isinstance(given, Mapping):
        return copy_document(given, what)
    if isinstance(given, bytes | bytearray):
        return _parse(bytes(given), what)
    if isinstance(given, str):
        start = given.lstrip("\ufeff \t\r\n")[:1]
        if start in ("{", "[", "") or "\n" in given:
            return _parse(given, what)
    elif not isinstance(given, os.PathLike):
        raise InvalidTypeError(f"{what} must be a dict, JSON text or a path, not {given!r}")
    path = os.fsdecode(given)
    try:
        with open(path, "rb") as file:
            text = file.read(_MOST_BYTES + 1)
    except OSError as error:
        message = f"cannot read the policy {path}: {error.strerror}"
        raise from_status("SYSTEM", error.errno or 0, message) from None
    if len(text) > _MOST_BYTES:
        raise PolicyError(f"{path}: a policy may be at most 64 MiB")
    return _parse(text, path)
