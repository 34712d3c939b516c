"""Keeps the keys in an mcpServers file out of what guests and the model read.

The file does not say which values are keys. An error may lose a word and still serve, so all that
could be one is masked there. An answer is data, and loses only what the file calls a key.
"""

import base64
import json
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote, unquote

from .config import Entry

_MASK = "***"
_NAME_OF_KEY = re.compile(
    r"(key|token|secret|pass(word|wd|phrase)?|pwd|pat|auth(orization)?|cookie|credentials?"
    r"|sig(nature)?)[\W_\d]*$"
    # API_KEY_STAGING is one, and TOKEN_URL is not.
    r"|(key|token|secret|password)[_-](?!.*(url|uri|endpoint|id|name|type|prefix|header)$)",
    re.IGNORECASE,
)
_URL = re.compile(r"\w+://(?:(?P<user>[^/?#]*)@)?[^/?#]*(?P<path>[^?#]*)\??(?P<query>[^#]*)")
_SETTING = re.compile(r"""([\w-]+)["']?\s*[=:]\s*["']?([^"';&,]+)""")
_FEWEST = 4


def _is_distinctive(value: str) -> bool:
    """False for a word or a number, which data may hold by chance."""
    is_word = re.fullmatch(r"[A-Za-z]?[a-z]+|[A-Z]+|\d+", value)
    return len(value) >= (16 if is_word else 8)


def _within(name: str, value: str) -> Iterator[tuple[bool, str]]:
    """A value and its parts, each with whether it is called a key."""
    value = value.strip()
    if os.path.isabs(value) and os.path.exists(value):
        return
    is_key = bool(_NAME_OF_KEY.search(name))
    yield is_key, value
    yield is_key, value.rpartition(" ")[2]  # after a scheme, such as Bearer
    if url := _URL.fullmatch(value):
        if user := url["user"]:
            yield True, user.partition(":")[2] or user
            yield True, base64.b64encode(unquote(user).encode(errors="replace")).decode()
        # A part of a path or query may be an id that answers hold too. In its place it is a key.
        for part in url["path"].split("/"):
            yield False, part
            if len(part) >= 16 and re.search(r"\d", part):
                yield True, url["path"]
        value = url["query"]
    for inner, part in _SETTING.findall(
        value
    ):  # as in --token=a, Authorization: a and {"key": "a"}
        for each in part.strip(), part.strip().rpartition(" ")[2]:
            yield bool(_NAME_OF_KEY.search(inner) or name.lower() == "cookie"), each


def _values_of(entry: Entry) -> Iterator[tuple[bool, str]]:
    server = entry.server
    named = [("", server.url), *entry.variables.items(), *server.env.items()]
    named += server.headers.items()
    for before, word in zip(["", *server.args], server.args, strict=False):
        if not word.startswith("-") or "=" in word:
            named.append((before if before.startswith("-") and "=" not in before else "", word))
    for name, value in named:
        yield from _within(name, value)


def _pattern(values: Iterable[str]) -> re.Pattern[str]:
    forms = {
        form
        for value in values
        for plain in (value, unquote(value))
        for form in (plain, quote(plain, safe="", errors="replace"), json.dumps(plain)[1:-1])
    }
    return re.compile("|".join(map(re.escape, sorted(forms, key=len, reverse=True))) or "(?!)")


class Keys:
    def __init__(self, entries: Iterable[Entry]) -> None:
        found = [each for entry in entries for each in _values_of(entry)]
        keys = {value for is_key, value in found if is_key and len(value) >= _FEWEST}
        self._in_data = _pattern(filter(_is_distinctive, keys))
        self._in_errors = _pattern(keys | {value for _, value in found if _is_distinctive(value)})

    def mask_error(self, message: str) -> str:
        return self._in_errors.sub(_MASK, message)

    def mask(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.mask(key): self.mask(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self.mask, value))
        return self._in_data.sub(_MASK, value) if isinstance(value, str) else value
