"""Checking and bundling projects, and the registry of the compilers that do it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar

from ._errors import InvalidError, InvalidTypeError
from ._files import Files
from ._limits import Limits, pack
from ._record import Record
from ._runtime import Runtime, core_of
from ._sandbox import Sandbox, Snapshot

if TYPE_CHECKING:
    from ._types import Contents, FileMap, StrPath

    Project: TypeAlias = "FileMap | StrPath | Sandbox | Snapshot | Files | ProjectSource"

Answer = TypeVar("Answer")

_CHECKER, _BUNDLER = 1, 2


class Diagnostic(Record):
    """One finding of a compiler. str() gives the line that `ortet check` prints.

    `file` is relative to the project's root, or empty. `line` and `column` start at 1, and columns
    count UTF-16 units; both are 0 where there is no position.
    """

    file: str
    line: int
    column: int
    severity: Literal["error", "warning"]
    code: str
    message: str
    checker: str

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}:{self.column}" if self.line else self.file
        return " ".join(filter(None, (place, self.severity, self.code, self.message)))


class Bundle(Record):
    """What bundle() made. `code` is empty if any diagnostic is an error."""

    code: str
    diagnostics: list[Diagnostic]

    @property
    def ok(self) -> bool:
        return all(each.severity != "error" for each in self.diagnostics)


class ProjectSource:
    """A project that the host serves on demand. Subclass it, or give any object these methods.

    A path is clean and relative, and "" is the root. None, FileNotFoundError or KeyError says that
    it does not exist. Any other exception ends the task, and is raised to its caller.
    """

    def read(self, path: str) -> Contents | None:
        raise NotImplementedError

    def file_exists(self, path: str) -> bool:
        raise NotImplementedError

    def folder_exists(self, path: str) -> bool:
        raise NotImplementedError

    def entries(self, path: str) -> Iterable[str] | None:
        """The names in a folder."""
        raise NotImplementedError

    def real_path(self, path: str) -> StrPath:
        """Optional. The path with its links followed: relative to the root, or absolute under the
        task's `root`. What leads anywhere else is not read."""
        return path


def _if_found(function: Callable[[str], Answer], path: str) -> Answer | None:
    try:
        return function(path)
    except (FileNotFoundError, NotADirectoryError, KeyError):
        return None


class Served:
    """A ProjectSource as the extension calls it."""

    def __init__(self, source: Any) -> None:
        self._source = source

    def read(self, path: str) -> object:
        return _if_found(self._source.read, path)

    def file_exists(self, path: str) -> bool:
        return bool(_if_found(self._source.file_exists, path))

    def folder_exists(self, path: str) -> bool:
        return bool(_if_found(self._source.folder_exists, path))

    def entries(self, path: str) -> tuple[str, ...] | None:
        names = _if_found(self._source.entries, path)
        return None if names is None else tuple(names)

    def real_path(self, path: str) -> tuple[object] | None:
        real = _if_found(getattr(self._source, "real_path", str), path)
        return None if real is None else (real,)


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _project(files: Any, root: StrPath | None) -> tuple[object, ...]:
    """Its root, map, source and owner of files. With only a root, it is a folder of the host."""
    if isinstance(files, Sandbox | Snapshot):
        files = files.files
    if isinstance(files, Files):
        return root, None, None, files._owner
    if isinstance(files, Mapping):
        named = {os.fspath(name) if _is_path(name) else name: files[name] for name in files}
        return root, named
    if _is_path(files):
        if root is not None:
            raise InvalidError("a folder is its own root, so it takes no root=")
        return (files,)
    if all(hasattr(files, name) for name in ("read", "file_exists", "folder_exists", "entries")):
        return root, None, Served(files)
    raise InvalidTypeError(
        "a project is a dict of files, a folder, a sandbox, a snapshot or a ProjectSource, "
        f"not {type(files).__name__}"
    )


def _compile(
    role: int,
    name: str,
    files: Project,
    entry: Any,
    root: StrPath | None,
    options: Mapping[str, Any] | None,
    limits: Limits | None,
    runtime: Runtime | None,
) -> Bundle:
    if options is not None and not isinstance(options, Mapping):
        raise InvalidTypeError(f"options must be a dict, not {options!r}")
    if entry is None:
        entry = ()
    entries = tuple(entry) if isinstance(entry, Iterable) and not _is_path(entry) else (entry,)
    code, found = core_of(runtime).compile(
        role, name, entries, dict(options or {}), pack(limits), *_project(files, root)
    )
    return Bundle(code, [Diagnostic(*fields) for fields in found])


def check(
    files: Project,
    entry: StrPath | Iterable[StrPath] | None = None,
    checker: str = "tsgo",
    *,
    root: StrPath | None = None,
    options: Mapping[str, Any] | None = None,
    limits: Limits | None = None,
    runtime: Runtime | None = None,
) -> list[Diagnostic]:
    """Checks the entries and all that they import, or with no entry the whole project.

    `files` is a dict from names to contents, a host folder, a sandbox or snapshot (its files under
    `root`, by default /home/user), or a ProjectSource. Wrong code gives diagnostics. A name that
    leaves the root, an unknown checker or a passed limit raises.
    """
    return _compile(_CHECKER, checker, files, entry, root, options, limits, runtime).diagnostics


def bundle(
    files: Project,
    entry: StrPath | Iterable[StrPath] | None = None,
    bundler: str = "esbuild",
    *,
    root: StrPath | None = None,
    options: Mapping[str, Any] | None = None,
    limits: Limits | None = None,
    runtime: Runtime | None = None,
) -> Bundle:
    """Joins the entries and all that they import into one program, and checks no types.

    The arguments are those of check(). esbuild's `options` are external, format, minify, platform,
    sourcemap and target.
    """
    return _compile(_BUNDLER, bundler, files, entry, root, options, limits, runtime)


def checkers(*, runtime: Runtime | None = None) -> list[str]:
    """The sorted names of the checkers that can run."""
    return core_of(runtime).compilers(_CHECKER)


def bundlers(*, runtime: Runtime | None = None) -> list[str]:
    """The sorted names of the bundlers that can run."""
    return core_of(runtime).compilers(_BUNDLER)


def add_checker(
    name: str,
    *,
    module: StrPath | None = None,
    sha256: str | None = None,
    language: str | None = None,
    code: str | None = None,
    runtime: Runtime | None = None,
) -> None:
    """Adds a checker: a guest's `module` with its `sha256`, or `code` in a sandbox `language`."""
    core_of(runtime).add_compiler(_CHECKER, name, module, sha256, language, code)


def add_bundler(
    name: str,
    *,
    module: StrPath | None = None,
    sha256: str | None = None,
    language: str | None = None,
    code: str | None = None,
    runtime: Runtime | None = None,
) -> None:
    """Adds a bundler; see add_checker()."""
    core_of(runtime).add_compiler(_BUNDLER, name, module, sha256, language, code)
