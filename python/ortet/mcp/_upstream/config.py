"""The user's mcpServers file. No standard describes it, so each client has spellings of its own."""

import difflib
import fnmatch
import json
import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from ... import InvalidError

_DENYING = ("disabledTools", "excludeTools", "excludedTools", "disallowedTools", "blockedTools")
_ALLOWING = ("includeTools", "enabledTools", "allowedTools", "tools")
# The value that turns a server off.
_SWITCHES = {"disabled": True, "enabled": False, "isActive": False}
_DENYING_SERVERS = ("disabledMcpServers", "disabledMcpjsonServers", "excludeMCPServers")
_NEARLY = 0.9


class Server(BaseModel):
    """How to reach a server. Clients add keys of their own, which are ignored."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    type: str = ""
    command: str = ""
    args: list[str] = []
    env: dict[str, str] = {}
    cwd: str | None = None
    url: str = Field("", validation_alias=AliasChoices("url", "serverUrl", "httpUrl"))
    headers: dict[str, str] = {}


class Entry:
    """A server, and which of its tools the user wants."""

    def __init__(self, name: str, given: dict[str, Any]) -> None:
        self.name = name
        self.variables: dict[str, str] = {}  # those that were filled in
        given = self._expand(given)
        self.server = Server.model_validate(given)
        if bool(self.server.command) == bool(self.server.url):
            raise ValueError('give either "command" or "url"')
        if isinstance(nested := given.get("tools"), dict):
            if other := nested.keys() - {"include", "exclude", "resources", "prompts"}:
                raise ValueError(f'tools: give "include" or "exclude", not {min(other)!r}')
            given |= {"tools": nested.get("include"), "exclude tools": nested.get("exclude")}
        self._denied = [name for names in _lists(given, _DENYING) for name in names]
        self._allowed = _lists(given, _ALLOWING)

    def _expand(self, value: Any) -> Any:
        """Fills in ${NAME} and ${NAME:-default}, by which such files keep secrets out."""

        def variable(match: re.Match[str]) -> str:
            found = os.environ.get(match[1], match[2])
            if found is None:
                raise ValueError(f"the variable {match[1]} is not set")
            self.variables[match[1]] = found
            return found

        if isinstance(value, dict):
            return {key: self._expand(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self._expand, value))
        if isinstance(value, str):
            return re.sub(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}", variable, value)
        return value

    def _matches(self, tool: str, patterns: Collection[str]) -> bool:
        names = tool, f"{self.name}_{tool}"
        return any(n == each or fnmatch.fnmatchcase(n, each) for each in patterns for n in names)

    def wants(self, tool: str) -> bool:
        is_allowed = all(self._matches(tool, patterns) for patterns in self._allowed)
        return is_allowed and not self._matches(tool, self._denied)

    def misspelt(self, tools: Collection[str]) -> dict[str, str]:
        """By tool, an entry that was probably meant to turn it off, but matches no tool."""
        by_spelling = {_folded(n): tool for tool in tools for n in (f"{self.name}_{tool}", tool)}
        return {
            by_spelling[near]: entry
            for entry in self._denied
            if not any(self._matches(tool, [entry]) for tool in tools)
            for near in difflib.get_close_matches(_folded(entry), by_spelling, cutoff=_NEARLY)
        }


def explain(error: ValidationError) -> str:
    places = ((".".join(map(str, each["loc"])), each["msg"]) for each in error.errors()[:10])
    return "; ".join(f"{place[:80]}: {what}" if place else what for place, what in places)


def _folded(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def _under(given: dict[str, Any], keys: Collection[str]) -> list[tuple[str, Any]]:
    """What these keys hold, in any letter case and with or without underscores."""
    wanted = {_folded(key): key for key in keys}
    pairs = ((wanted.get(_folded(key)), value) for key, value in given.items())
    return [(key, value) for key, value in pairs if key and value is not None]


def _lists(given: dict[str, Any], keys: Collection[str]) -> list[list[str]]:
    found = []
    for key, value in _under(given, keys):
        names = value if isinstance(value, list) else [value]
        if not all(isinstance(name, str) for name in names):
            raise ValueError(f"{key}: give a list of names")
        found.append(names)
    return found


def _is_off(given: dict[str, Any]) -> bool:
    read = TypeAdapter(bool).validate_python
    return any(read(value) == _SWITCHES[key] for key, value in _under(given, _SWITCHES))


def _refuse_misspelt_keys(given: dict[str, Any]) -> None:
    """An unknown key is ignored, so a slip in one that restricts would leave everything on."""
    known = {_folded(key): key for key in (*_DENYING, *_ALLOWING, *_SWITCHES)}
    for key in given:
        if _folded(key) not in known:
            for near in difflib.get_close_matches(_folded(key), known, 1, _NEARLY):
                raise ValueError(f'{key}: there is no such key; did you mean "{known[near]}"?')


def _is_left_out(name: str, document: dict[str, Any]) -> bool:
    section = document["mcp"] if isinstance(document.get("mcp"), dict) else {}
    denied = _lists(document, _DENYING_SERVERS) + _lists(section, ["excluded"])
    allowed = _lists(document, ["allowMCPServers"]) + _lists(section, ["allowed"])
    return any(name in names for names in denied) or not all(name in names for names in allowed)


def _is_ourselves(server: Server) -> bool:
    words = [os.path.basename(word) for word in (server.command, *server.args)]
    is_ortet = "ortet-mcp" in words or "ortet.mcp" in words
    return is_ortet and any(word.startswith("--servers") for word in server.args)


def read_servers(path: Path) -> list[Entry]:
    entries, place = [], ""
    try:
        document = json.loads(path.read_bytes())  # which tells UTF-16 and a BOM by itself
        listed = isinstance(document, dict) and document.get("mcpServers", document.get("servers"))
        if not isinstance(listed, dict):
            raise ValueError('it has no "mcpServers" object')
        for name, given in listed.items():
            place = f"server {name!r}: "
            if not isinstance(given, dict):
                raise ValueError("give an object")
            if not _is_off(given) and not _is_left_out(name, document):
                _refuse_misspelt_keys(given)
                entries.append(Entry(name, given))
    except ValidationError as error:
        raise InvalidError(f"{path}: {place}{explain(error)}") from None
    except (OSError, ValueError, RecursionError) as error:
        raise InvalidError(f"{path}: {place}{error}") from None
    # The user's own file may well list this very server, which would start itself without end.
    return [entry for entry in entries if not _is_ourselves(entry.server)]
