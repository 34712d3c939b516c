"""The options that give a sandbox access to the host. A sandbox with none never imports this."""

from __future__ import annotations

from .. import _core
from .._errors import InvalidTypeError
from .._record import several

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .grants import Grants

_GRANTS = frozenset("tools policy approve steps secrets registries ca_file audit".split())
NAMES = _GRANTS | {"narrow", "grants_of", "mounts", "packages", "record", "store"}


class Access:
    """Options read once, for any number of forks of one parent. None stands for inheriting."""

    __slots__ = ("grants", "packed")

    def __init__(self, inherited: Grants | None, options: dict[str, Any]) -> None:
        if unknown := options.keys() - NAMES:
            raise InvalidTypeError(f"unexpected keyword argument {unknown.pop()!r}")
        given = {name: value for name, value in options.items() if value is not None}
        other = given.get("grants_of")
        if other is not None and not isinstance(getattr(other, "_snapshot", None), _core.Snapshot):
            raise InvalidTypeError(f"grants_of must be a Snapshot, not {other!r}")
        self.grants = inherited = other._grants if other else inherited
        new_grants = narrow = mounts = packages = store = None
        parts = {name: given[name] for name in _GRANTS & given.keys()}
        # With no grants to inherit, an empty list has nothing to take away.
        is_first = "narrow" in given or any(part != () for part in parts.values())
        if parts if inherited else is_first:
            from .grants import Grants

            self.grants = Grants(inherited, parts)
            if not inherited or self.grants.core is not inherited.core:
                new_grants = self.grants.core
        if "narrow" in given:
            from .policy import read_policy

            narrow = read_policy(given["narrow"], "narrow")
            assert self.grants
            self.grants = self.grants.narrowed(narrow)
        if "mounts" in given:
            from .._mounts import pack

            mounts = tuple(map(pack, several("mounts", given["mounts"])))
        if "packages" in given:
            packages = several("packages", given["packages"])
        if "store" in given:
            from .._store import core_of_store

            store = core_of_store(given["store"])
        record, sharing = given.get("record"), other and other._snapshot
        self.packed = (mounts, new_grants, narrow, packages, record, sharing, store)
