"""Host folders, and file trees that Python serves, as parts of a sandbox's files."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal

from ._errors import InvalidError, InvalidTypeError
from ._record import Record

if TYPE_CHECKING:
    from ._types import Contents, StrPath

_MODES = ("ro", "rw", "overlay")


class FileInfo(Record):
    """What FileSource.stat() says of a path. `modified` is in seconds since 1970."""

    size: int
    is_dir: bool
    modified: float

    def __init__(self, size: int = 0, *, is_dir: bool = False, modified: float = 0) -> None:
        self._fill(size=size, is_dir=is_dir, modified=modified)


class FileSource:
    """A file tree that the host serves on demand. Subclass it, or give any object these methods.

    A path is clean and relative, and "" is the root. An OSError reaches the guest as its errno, and
    any other exception as EIO. The run waits for each call, whatever its timeout.
    """

    def stat(self, path: str) -> FileInfo | None:
        """None if there is nothing at `path`."""
        raise NotImplementedError

    def list(self, path: str) -> Iterable[str]:
        """The names in a folder."""
        raise NotImplementedError

    def read(self, path: str, offset: int, size: int) -> bytes:
        """`size` bytes from `offset`, or fewer at the end of the file."""
        raise NotImplementedError


class _MappedFiles(FileSource):
    """Paths with their contents, or with functions that are asked for them once."""

    def __init__(self, files: Mapping[Any, Contents | Callable[[], Contents]]) -> None:
        self._files: dict[str, Any] = {}
        self._folders: dict[str, set[str]] = {"": set()}
        for given, contents in files.items():
            parts = [part for part in os.fsdecode(given).split("/") if part not in ("", ".")]
            if not parts or ".." in parts:
                raise InvalidError(f"{given!r} cannot be the path of a mounted file")
            if not callable(contents) and not isinstance(
                contents, str | bytes | bytearray | memoryview
            ):
                raise InvalidTypeError(
                    f"the contents of {given!r} must be str, bytes or a function"
                )
            self._files["/".join(parts)] = contents
            for depth, part in enumerate(parts):
                self._folders.setdefault("/".join(parts[:depth]), set()).add(part)
        if both := self._files.keys() & self._folders.keys():
            raise InvalidError(f"{both.pop()!r} is both a file and a folder")

    def _contents(self, path: str) -> bytes:
        data = self._files[path]
        if not isinstance(data, bytes):
            data = data() if callable(data) else data
            data = self._files[path] = (
                data.encode() if isinstance(data, str) else bytes(memoryview(data))
            )
        return data

    def stat(self, path: str) -> FileInfo | None:
        if path in self._folders:
            return FileInfo(is_dir=True)
        return FileInfo(len(self._contents(path))) if path in self._files else None

    def list(self, path: str) -> Iterable[str]:
        return self._folders[path]

    def read(self, path: str, offset: int, size: int) -> bytes:
        return self._contents(path)[offset : offset + size]


class Mount(Record):
    """A host folder at `guest_path`, read only when the guest reads it.

    With the mode "ro" it is read-only; with "rw" the guest writes to the host; with "overlay" its
    changes stay in the sandbox and fork with it. In place of a folder, `host_path` may be a
    FileSource, or a dict from paths to contents or to functions that return them.
    """

    host_path: Any
    guest_path: str
    mode: Literal["ro", "rw", "overlay"]

    def __init__(
        self,
        host_path: StrPath | FileSource | Mapping[Any, Contents | Callable[[], Contents]],
        guest_path: StrPath,
        mode: Literal["ro", "rw", "overlay"] = "ro",
    ) -> None:
        if mode not in _MODES:
            raise InvalidError(f'mode must be "ro", "rw" or "overlay", not {mode!r}')
        if not isinstance(guest_path, str | os.PathLike):
            raise InvalidTypeError(f"guest_path must be a str or a path, not {guest_path!r}")
        source: Any = None
        if isinstance(host_path, Mapping):
            source = _MappedFiles(host_path)
        elif not isinstance(host_path, str | bytes | os.PathLike):
            source = host_path
            if not all(hasattr(source, method) for method in ("stat", "list", "read")):
                raise InvalidTypeError(f"a mount needs a path, a dict or a FileSource: {source!r}")
        self._fill(host_path=host_path, guest_path=os.fspath(guest_path), mode=mode, _source=source)


def _errno_of(error: Exception) -> int:
    if isinstance(error, OSError) and isinstance(error.errno, int) and 0 < error.errno < 4096:
        return error.errno
    if isinstance(error, FileNotFoundError | KeyError):
        return errno.ENOENT
    return errno.EACCES if isinstance(error, PermissionError) else errno.EIO


class Served:
    """A FileSource as the extension calls it: a failure is an errno value."""

    def __init__(self, source: FileSource) -> None:
        self._source = source

    def stat(self, path: str) -> tuple[bool, int, int, int] | int:
        try:
            info = self._source.stat(path)
            if info is None:
                return errno.ENOENT
            mode = 0o755 if info.is_dir else 0o644
            return info.is_dir, mode, max(info.size, 0), max(int(info.modified * 1e9), 0)
        except Exception as error:
            return _errno_of(error)

    def list(self, path: str) -> tuple[str, ...] | int:
        try:
            return tuple(self._source.list(path))
        except Exception as error:
            return _errno_of(error)

    def read(self, path: str, offset: int, size: int) -> bytes | int:
        try:
            data = self._source.read(path, offset, size)
            return data if isinstance(data, bytes) else bytes(memoryview(data))
        except Exception as error:
            return _errno_of(error)


def pack(mount: object) -> tuple[str, int, Any, Served | None]:
    if not isinstance(mount, Mount):
        raise InvalidTypeError(f"each of mounts must be an ortet.Mount, not {mount!r}")
    source = vars(mount)["_source"]
    served = None if source is None else Served(source)
    return mount.guest_path, _MODES.index(mount.mode), None if served else mount.host_path, served
