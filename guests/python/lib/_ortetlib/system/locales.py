"""The locales C and C.UTF-8, as glibc has them. The C library would accept any name."""

import _locale
import os
from collections.abc import Mapping
from typing import Any

# In the order of their numbers, which are the same in both libraries.
_CATEGORIES = ("LC_CTYPE", "LC_NUMERIC", "LC_TIME", "LC_COLLATE", "LC_MONETARY", "LC_MESSAGES")
_Error: type[Exception] = vars(_locale)["Error"]
_set_in_library = _locale.setlocale
_current = dict.fromkeys(_CATEGORIES, "C")


def _is_utf8(name: str) -> bool:
    return name.startswith("C.") and name[2:].lower().replace("-", "") == "utf8"


def _asked_for(category: str, name: str) -> str:
    if "=" in name:
        return dict(part.partition("=")[::2] for part in name.split(";")).get(category, "?")
    name = name or next(filter(None, map(os.environ.get, ("LC_ALL", category, "LANG"))), "C")
    return "C" if name == "POSIX" else name


def setlocale(category: int, locale: Any = None, /) -> str:
    """Activates/queries locale processing."""
    if locale is not None and not isinstance(locale, str):
        raise TypeError(f"setlocale() argument 2 must be str or None, not {type(locale).__name__}")
    if category not in range(_locale.LC_ALL + 1):
        raise _Error("locale query failed" if locale is None else "unsupported locale setting")
    chosen = _CATEGORIES if category == _locale.LC_ALL else [_CATEGORIES[category]]
    if locale is not None:
        names = {each: _asked_for(each, locale) for each in chosen}
        if not all(name == "C" or _is_utf8(name) for name in names.values()):
            raise _Error("unsupported locale setting")
        # Unless LC_ALL forbids it, Python takes C.UTF-8 for the environment's C (PEP 538).
        if not locale and names.get("LC_CTYPE") == "C" and not os.environ.get("LC_ALL"):
            names["LC_CTYPE"] = "C.UTF-8"
        _current.update(names)
        _set_in_library(_locale.LC_CTYPE, "C" if _current["LC_CTYPE"] == "C" else "C.UTF-8")
    if len({_current[each] for each in chosen}) == 1:
        return _current[chosen[0]]
    return ";".join(f"{each}={_current[each]}" for each in chosen)


def follow_environment() -> None:
    """As Python does when it starts."""
    name = _asked_for("LC_CTYPE", "")
    if not _is_utf8(name):
        name = "C" if os.environ.get("LC_ALL") else "C.UTF-8"
    if name != _current["LC_CTYPE"]:
        setlocale(_locale.LC_CTYPE, name)


def coerced(variables: Mapping[str, str]) -> Mapping[str, str]:
    """What a child inherits. Python passes on the C.UTF-8 that it takes for C (PEP 538)."""
    is_settled = variables.get("LC_ALL") or _is_utf8(_asked_for("LC_CTYPE", ""))
    return variables if is_settled else {**variables, "LC_CTYPE": "C.UTF-8"}


def install() -> None:
    vars(_locale)["setlocale"] = setlocale
    follow_environment()
