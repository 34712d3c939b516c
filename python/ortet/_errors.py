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
    if status in _BY_STATUS:
        return _BY_STATUS[status](message)
    from . import _wasm_errors

    return _wasm_errors.from_status(status, os_error, message) or HostError(message)
