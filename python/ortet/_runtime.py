from __future__ import annotations

from . import _core
from ._errors import InvalidError, InvalidTypeError
from ._record import Record, count, several

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Literal

    from ._types import StrPath

_POOL_NONE = 2**32 - 1


class Guest(Record):
    """An installed guest. `name` is its language."""

    name: str
    pack: str
    description: str
    folder: str
    libraries: tuple[str, ...]


class Runtime:
    """The guests, their compiled code and golden images, and the pools. Share it among threads.

    `cache_dir` holds compiled code and golden images. `pool` is the number of slots kept ready for
    each guest, and `max_live` the cap on live sandboxes. `guests` names folders with a guest.json,
    or folders of such folders, which come before the installed guests. `pin_dir` is where saving
    keeps the guests that snapshots need, so that they open after an upgrade. `engine="wasmtime"`
    turns off the native code that the installed guests come with; the default is $ORTET_ENGINE.
    """

    __slots__ = ("__weakref__", "_runtime")

    def __init__(
        self,
        *,
        cache_dir: StrPath | None = None,
        pool: int | None = None,
        max_live: int | None = None,
        guests: StrPath | Iterable[StrPath] | None = None,
        pin_dir: StrPath | None = None,
        engine: Literal["native", "wasmtime"] | None = None,
    ) -> None:
        if engine not in (None, "native", "wasmtime"):
            raise InvalidError(f'engine must be "native" or "wasmtime", not {engine!r}')
        folders = () if guests is None else several("guests", guests)
        slots = _POOL_NONE if pool == 0 else count("pool", pool, 31, lowest=0)
        most = count("max_live", max_live, 32)
        self._runtime = _core.new_runtime(cache_dir, pin_dir, folders, slots, most, engine)

    @property
    def guests(self) -> list[Guest]:
        """The guests that this runtime can run, in order of name."""
        found: list[Guest] = []
        while fields := self._runtime.guest(len(found)):
            found.append(Guest(*fields))
        return found

    def prepare(self, language: str) -> None:
        """Loads a guest now, so that its first run does not wait for the compiler."""
        self._runtime.prepare(language)


_shared: dict[None, Runtime] = {}


def default_runtime() -> Runtime:
    # setdefault is atomic, so racing threads agree without a lock that os.fork() could strand.
    return _shared.get(None) or _shared.setdefault(None, Runtime())


def core_of(runtime: Runtime | None) -> _core.Runtime:
    """The runtime that the caller chose, or else the shared one."""
    if runtime is not None and not isinstance(runtime, Runtime):
        raise InvalidTypeError(f"runtime must be an ortet.Runtime, not {runtime!r}")
    return (runtime or default_runtime())._runtime


def live_sandboxes(runtime: Runtime | None = None) -> int:
    """How many sandboxes and instances are open in a runtime, by default the shared one."""
    return core_of(runtime).live()
