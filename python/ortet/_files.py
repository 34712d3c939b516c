from __future__ import annotations

import errno

from ._errors import InvalidError, MissingFileError
from ._record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    import builtins
    from typing import Literal

    from . import _core
    from ._types import Contents, StrPath


def _is_agentfs(host_path: StrPath, format: str | None) -> bool:
    import os  # only now, for the sake of start-up

    if format not in (None, "tar", "agentfs"):
        raise InvalidError(f'format must be "tar" or "agentfs", not {format!r}')
    if format:
        return format == "agentfs"
    name = os.fsdecode(host_path) if isinstance(host_path, str | bytes | os.PathLike) else ""
    return name.lower().endswith((".db", ".sqlite", ".sqlite3", ".agentfs"))


class Change(Record):
    """A path that a run has changed, or at which an overlay differs from the host's folder."""

    path: str
    kind: Literal["added", "modified", "removed"]


class FileStat(Record):
    """What is at a path. `mode` has the permission bits, and `modified` is seconds since 1970."""

    kind: Literal["file", "folder", "device"]
    size: int
    mode: int
    modified: float


class Files:
    """The files of a sandbox or, read-only, of a snapshot. Relative paths start at /home/user.

    Failures are FileError, which is an OSError, and LimitError for a full disk.
    """

    __slots__ = ("_owner",)

    def __init__(self, owner: _core.FileOwner) -> None:
        self._owner = owner

    def read(self, path: StrPath) -> bytes:
        return self._owner.read(path)

    def read_link(self, path: StrPath) -> str:
        """The target of a symbolic link."""
        return self._owner.read_link(path).decode(errors="surrogateescape")

    def write(self, path: StrPath, data: Contents) -> None:
        """Creates or replaces a file, and makes missing folders. Text is written as UTF-8."""
        self._owner.write(path, data)

    def list(self, path: StrPath = ".") -> builtins.list[str]:
        """The sorted names in a folder."""
        return self._owner.list(path, False)

    def glob(self, pattern: str) -> builtins.list[str]:
        """The sorted paths that match a pattern with *, ?, [...] and **."""
        return self._owner.list(pattern, True)

    def exists(self, path: StrPath) -> bool:
        return self._owner.stat(path) is not None

    def stat(self, path: StrPath) -> FileStat:
        """Follows links. A FIFO counts as a device."""
        if (fields := self._owner.stat(path)) is None:
            raise MissingFileError(errno.ENOENT, f"{path}: No such file or directory")
        return FileStat(*fields)

    def mkdir(self, path: StrPath) -> None:
        """Makes a folder and its missing parents. One that exists is no error."""
        self._owner.mkdir(path)

    def remove(self, path: StrPath, *, recursive: bool = False) -> None:
        """Removes a file, a link or an empty folder; with `recursive`, any folder."""
        self._owner.remove(path, recursive)

    def changes(self, path: StrPath | None = None) -> builtins.list[Change]:
        """What has changed in the overlay mounted at `path`, or in all overlays, sorted by path."""
        return [Change(each["path"], each["kind"]) for each in self._owner.changes(path, False)]

    def ignored(self, path: StrPath | None = None) -> builtins.list[Change]:
        """Those of the changes() that are to untracked files which a .gitignore names."""
        return [Change(each["path"], each["kind"]) for each in self._owner.changes(path, True)]

    def diff(self, path: StrPath | None = None, *, ignored: bool = False) -> str:
        """The changes() as a unified diff. Bytes that are not UTF-8 are surrogate escapes.

        It leaves out the ignored() changes and .git, unless `ignored` is set. Like apply(), it
        fails with ESTALE if the host has changed one of the same files.
        """
        return self._owner.diff(path, ignored).decode(errors="surrogateescape")

    def apply(
        self, path: StrPath | None = None, *, ignored: bool = False, git_config: bool = False
    ) -> builtins.list[Change]:
        """Writes the changes() to the host's folders, and returns those that it left out.

        The ignored() changes stay in the overlay, unless `ignored` is set. A change to git's hooks
        or configuration fails with EPERM, unless `git_config` is set, since the host would run it.
        """
        self._owner.apply(path, ignored, git_config)
        return self.changes(path)

    def export(
        self,
        host_path: StrPath,
        path: StrPath = ".",
        format: Literal["tar", "agentfs"] | None = None,
    ) -> None:
        """Writes the tree under `path` to an archive on the host.

        By default a name that ends in .db, .sqlite, .sqlite3 or .agentfs means an AgentFS database,
        and any other a tar file, which is compressed if it ends in .gz or .tgz.
        """
        self._owner.archive(host_path, path, _is_agentfs(host_path, format), False)

    def import_(
        self,
        host_path: StrPath,
        path: StrPath = ".",
        format: Literal["tar", "agentfs"] | None = None,
    ) -> None:
        """Adds an archive's tree under `path`; see export(). A failed import changes nothing."""
        self._owner.archive(host_path, path, _is_agentfs(host_path, format), True)
