"""The exceptions of plain modules and stores. Few programs use them, so they load on demand."""

from __future__ import annotations

import errno

from ._errors import BadGuestError, Error


class ModuleError(BadGuestError, ValueError):
    """A plain module cannot be loaded or linked."""


class Memory64Error(ModuleError):
    """A module has a 64-bit memory, and memory64=True was not given."""


class MissingImportError(ModuleError):
    """A module's import is missing, or of another type. The message names it."""


class MissingAllocError(ModuleError):
    """A module reads a store, and does not export alloc(i32) -> i32."""


class Trap(Error):
    """A module trapped. The instance is as the trap left it, and can be called again."""


class Exit(Trap):
    """A module exited in the middle of a call, with the status `code`."""

    code = 0


class Timeout(Error, TimeoutError):
    """A call passed its limit of time or fuel."""


class Interrupted(Error):
    """A call was stopped by interrupt() or close()."""


class StoreError(Error, OSError):
    """An object store failed."""


class StoreDenied(StoreError, PermissionError):
    """A store's grants do not allow the call."""


_BY_STATUS: dict[str, type[Error]] = {
    "BAD_MODULE": ModuleError,
    "MEMORY64": Memory64Error,
    "BAD_IMPORT": MissingImportError,
    "NO_ALLOC": MissingAllocError,
    "TRAP": Trap,
    "EXITED": Exit,
    "TIMEOUT": Timeout,
    "INTERRUPTED": Interrupted,
    "STORE_ERROR": StoreError,
}

for _kind in *_BY_STATUS.values(), StoreDenied:
    _kind.__module__ = "ortet"


def from_status(status: str, detail: int, message: str) -> Error | None:
    """The exception for an ortet_error, if it is one of these."""
    if status == "STORE_ERROR" and detail == errno.EACCES:
        return StoreDenied(message)
    error = _BY_STATUS[status](message) if status in _BY_STATUS else None
    if isinstance(error, Exit):
        error.code = detail
    return error
