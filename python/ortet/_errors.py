"""Exceptions. Wrong guest code raises none of them: it is a result."""

from __future__ import annotations

import errno

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._result import Result


class Error(Exception):
    """The base of all that Ortet raises."""


class InvalidError(Error, ValueError):
    """A wrong argument, or a call at the wrong time."""


class InvalidTypeError(InvalidError, TypeError):
    """An argument of the wrong type."""


class ClosedError(InvalidError):
    """The sandbox was used after close()."""


class BusyError(Error):
    """The sandbox is in the middle of a run."""


class LimitError(Error):
    """The host's own request passed a limit: live sandboxes, disk, or the size of a value."""


class NoGuestError(Error):
    """No guest is installed for that language."""


class BadGuestError(Error):
    """A guest cannot be loaded."""


class HostError(Error):
    """The operating system or the engine refused a request."""


class PolicyError(InvalidError):
    """A policy or a tool's schema cannot be read or enforced. The message names the place."""


class SnapshotError(Error, ValueError):
    """A stored snapshot or a journal cannot be opened. The message names the cause."""


class Diverged(Error):
    """A replay differs from its journal. The message names the first difference."""


class FileError(Error, OSError):
    """An operation on a file failed, in a sandbox or on the host.

    Where `errno` has a built-in class, such as FileNotFoundError, the error is that too.
    """


class GuestError(Error):
    """Raised by Result.check() for a run that failed."""

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result
        self.error = result.error

    def __str__(self) -> str:
        if not self.error and self.result.pending:
            tools = ", ".join(call.tool for call in self.result.pending)
            return f"the run is paused, and waits for approval of {tools}"
        return str(self.error or f"the code exited with status {self.result.exit_code}")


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
    """A call or a request passed its limit of time or fuel."""


class Interrupted(Error):
    """A call was stopped by interrupt() or close()."""


class RequestError(Error, ConnectionError):
    """Sandbox.request() got no whole, well-formed response.

    If nothing listens on the port, it is a ConnectionRefusedError too.
    """


class RefusedError(RequestError, ConnectionRefusedError):
    pass


class StoreError(Error, OSError):
    """An object store failed."""


class StoreDenied(StoreError, PermissionError):
    """A store's grants do not allow the call."""


class HostMemoryError(HostError, MemoryError):
    pass


class HostOSError(HostError, OSError):
    pass


class MissingFileError(FileError, FileNotFoundError):
    pass


class ExistingFileError(FileError, FileExistsError):
    pass


class IsFolderError(FileError, IsADirectoryError):
    pass


class NotFolderError(FileError, NotADirectoryError):
    pass


class FilePermissionError(FileError, PermissionError):
    pass


_BY_STATUS: dict[str, type[Error]] = {
    "NOMEM": HostMemoryError,
    "INVALID": InvalidError,
    "BUSY": BusyError,
    "LIMIT": LimitError,
    "NO_GUEST": NoGuestError,
    "BAD_GUEST": BadGuestError,
    "BAD_POLICY": PolicyError,
    "BAD_SNAPSHOT": SnapshotError,
    "DIVERGED": Diverged,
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

_BY_ERRNO: dict[int, type[FileError]] = {
    errno.ENOENT: MissingFileError,
    errno.EEXIST: ExistingFileError,
    errno.EISDIR: IsFolderError,
    errno.ENOTDIR: NotFolderError,
    errno.EACCES: FilePermissionError,
    errno.EPERM: FilePermissionError,
}


def from_status(status: str, os_error: int, message: str) -> Error:
    """The exception for an ortet_error of the C library."""
    if status == "FILE_ERROR" or (status == "SYSTEM" and os_error in _BY_ERRNO):
        return _BY_ERRNO.get(os_error, FileError)(os_error, message)
    if status == "SYSTEM" and os_error:
        return HostOSError(os_error, message)
    if status == "STORE_ERROR" and os_error == errno.EACCES:
        return StoreDenied(message)
    error = _BY_STATUS.get(status, HostError)(message)
    if isinstance(error, Exit):
        error.code = os_error
    return error
