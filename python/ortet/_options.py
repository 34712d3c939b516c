"""The options that give a sandbox access to the host. A sandbox with none never imports this."""

from __future__ import annotations

from ._errors import InvalidTypeError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ._grants import Grants

_GRANTS = frozenset(("tools", "policy", "approve", "steps", "secrets", "ca_file", "audit"))
NAMES = _GRANTS | {"narrow", "mounts", "packages", "record"}


def several(name: str, given: Any) -> tuple[Any, ...]:
    """The items of a list. One path, function or mount stands for a list of itself."""
    if given is None:
        return ()
    is_one = isinstance(given, str | bytes) or not hasattr(given, "__iter__")
    if is_one and isinstance(given, int | float):
        raise InvalidTypeError(f"{name} must be a list, not {given!r}")
    return (given,) if is_one else tuple(given)


class Access:
    """Options read once, for any number of forks of one parent. None stands for inheriting."""

    __slots__ = ("grants", "packed")

    def __init__(self, inherited: Grants | None, options: dict[str, Any]) -> None:
        if unknown := options.keys() - NAMES:
            raise InvalidTypeError(f"unexpected keyword argument {unknown.pop()!r}")
        given = {name: value for name, value in options.items() if value is not None}
        if not inherited:  # There is nothing for an empty list to take away.
            given = {
                name: value for name, value in given.items() if value != () or name == "policy"
            }
        self.grants = inherited
        new_grants = narrow = None
        if parts := {name: given[name] for name in _GRANTS & given.keys()}:
            from ._grants import Grants

            self.grants = Grants(inherited, parts)
            if not inherited or self.grants.core is not inherited.core:
                new_grants = self.grants.core
        if "narrow" in given:
            from ._policy import read_policy

            narrow = read_policy(given["narrow"], "narrow")
        if mounts := several("mounts", given.get("mounts")):
            from ._mounts import pack

            mounts = tuple(map(pack, mounts))
        packages = several("packages", given.get("packages"))
        self.packed = (new_grants, narrow, mounts, packages, given.get("record"))
