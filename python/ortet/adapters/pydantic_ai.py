"""A workspace for Pydantic AI: Agent(model, capabilities=[OrtetWorkspace()])."""

from __future__ import annotations

import asyncio
import errno
import posixpath
import secrets
import stat
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

# ruff: noqa: E402
from .._extras import require

require("pydantic_ai", "pydantic-ai")

from pydantic_ai import RunContext
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.workspaces.protocol import (
    CommandResult,
    FileEntry,
    WorkspaceCommand,
    WorkspaceOutputLimitError,
    WorkspaceRef,
    WorkspaceTimeoutError,
    WorkspaceUnavailableError,
    validate_timeout,
)

from .._errors import BusyError, ClosedError, LimitError
from .._files import Files
from .._sandbox import Sandbox
from ._conversations import MOST_CONVERSATIONS, Recent
from ._shared import (
    HOME,
    Source,
    arun,
    as_script,
    async_turn,
    check_source,
    open_sandbox,
    os_error,
    stderr_of,
    timed_out,
)

__all__ = ["OrtetWorkspace", "OrtetWorkspaceBackend"]

Found = TypeVar("Found")

_PROVIDER = "ortet"
_MOST_LINKS = 40
_GONE = "the sandbox has been closed, was dropped for max_conversations, or is another process's"

# The sandboxes of backends that were made directly. Each lasts while a backend has it.
_unowned: weakref.WeakValueDictionary[str, Sandbox] = weakref.WeakValueDictionary()


def _check_file(files: Files, path: str, permission: int) -> None:
    """The host may use any file, but a workspace has the rights of its commands."""
    found = files.stat(path)
    if found.kind == "folder":
        raise os_error(errno.EISDIR, path)
    if found.kind != "file":
        raise OSError(errno.EINVAL, "Not a regular file", path)
    if not found.mode & permission:
        raise os_error(errno.EACCES, path)


def _entry(files: Files, path: str) -> FileEntry:
    found = files.stat(path)
    size = found.size if found.kind == "file" else None
    return FileEntry(
        name=posixpath.basename(path), path=path, is_dir=found.kind == "folder", size=size
    )


def _listed(files: Files, folder: str, name: str) -> FileEntry:
    path = posixpath.join(folder, name)
    try:
        return _entry(files, path)
    except OSError:  # a link that leads nowhere
        return FileEntry(name=name, path=path, is_dir=False, size=None)


def _real(files: Files, path: str) -> str:
    found, links = "/", 0
    left = posixpath.join(HOME, path).split("/")[::-1]
    while left:
        name = left.pop()
        further = posixpath.normpath(posixpath.join(found, name))
        try:
            target = files.read_link(further)
        except OSError:
            found = further
            continue
        if (links := links + 1) > _MOST_LINKS:
            raise os_error(errno.ELOOP, path)
        left += target.split("/")[::-1]
        found = "/" if target.startswith("/") else found
    return found


class OrtetWorkspaceBackend:
    """Commands and files in one sandbox, which is opened on first use.

    That is `source` if it is a Sandbox, and else a fork of that Snapshot or a new sandbox, with
    these options. With a `ref` it is that of another backend in this process.
    """

    def __init__(self, source: Source = None, *, ref: WorkspaceRef | None = None, **options: Any):
        check_source(source, options)
        self._source, self._options, self._ref = source, options, ref
        self._known: weakref.WeakValueDictionary[str, Sandbox] | Recent[Sandbox] = _unowned
        self._box: Sandbox | None = None
        self._lock = threading.Lock()

    @property
    def ref(self) -> WorkspaceRef | None:
        return self._ref

    @property
    def sandbox(self) -> Sandbox:
        """For forks and snapshots. Closing it destroys the workspace."""
        with self._lock:
            if self._ref is None:
                self._box = open_sandbox(self._source, self._options)
                self._ref = WorkspaceRef(provider=_PROVIDER, id=secrets.token_urlsafe(16))
                self._known[self._ref.id] = self._box
            elif self._box is None and self._ref.provider == _PROVIDER:
                self._box = self._known.get(self._ref.id)
        if self._box is None or self._box.closed:
            raise WorkspaceUnavailableError(_GONE)
        return self._box

    async def working_dir(self) -> str:
        return await self._look(lambda files: HOME)

    async def run(
        self,
        command: WorkspaceCommand,
        *,
        shell: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> CommandResult:
        """It waits for jobs that hold its output. With no `timeout`, the sandbox's holds."""
        if isinstance(command, str) != shell:
            raise TypeError("a string needs shell=True, and a list of arguments shell=False")
        if not shell and not command:
            raise ValueError("the list of arguments is empty")
        validate_timeout(timeout)
        script = as_script(["/bin/sh", "-c", command] if isinstance(command, str) else command, env)
        box = self.sandbox
        try:
            result = await arun(box, script, "shell", timeout=timeout)
            most = box.limits.output or 0
        except ClosedError:
            raise WorkspaceUnavailableError(_GONE) from None
        if timed_out(result):
            raise WorkspaceTimeoutError(
                str(result.error), stdout=result.stdout, stderr=result.stderr
            )
        if result.truncated:
            message = f"the command's output passed the limit of {most:,} bytes"
            raise WorkspaceOutputLimitError(
                message, limit=most, stdout=result.stdout, stderr=result.stderr
            )
        return CommandResult(
            exit_code=result.exit_code, stdout=result.stdout, stderr=stderr_of(result)
        )

    async def _look(self, look: Callable[[Files], Found]) -> Found:
        """Files can be read during a command, whenever its guest is not computing."""
        while True:
            try:
                return look(self.sandbox.files)
            except BusyError:
                await asyncio.sleep(0.005)

    async def _change(self, change: Callable[[Files], None]) -> None:
        async with async_turn(self.sandbox):
            try:
                change(self.sandbox.files)
            except LimitError as error:
                raise OSError(errno.ENOSPC, str(error)) from None

    async def read_bytes(self, path: str) -> bytes:
        def read(files: Files) -> bytes:
            _check_file(files, path, stat.S_IRUSR)
            return files.read(path)

        return await self._look(read)

    async def write_bytes(self, path: str, data: bytes) -> None:
        def write(files: Files) -> None:
            if files.exists(path):
                _check_file(files, path, stat.S_IWUSR)
            files.write(path, data)

        await self._change(write)

    async def stat(self, path: str) -> FileEntry:
        return await self._look(lambda files: _entry(files, path))

    async def list_dir(self, path: str) -> Sequence[FileEntry]:
        return await self._look(lambda files: [_listed(files, path, n) for n in files.list(path)])

    async def make_dir(self, path: str) -> None:
        def make(files: Files) -> None:
            if files.exists(path) and files.stat(path).kind != "folder":
                raise os_error(errno.EEXIST, path)
            files.mkdir(path)

        await self._change(make)

    async def remove(self, path: str) -> None:
        def remove(files: Files) -> None:
            folder, name = posixpath.split(path.rstrip("/"))
            real = posixpath.normpath(posixpath.join(_real(files, folder or path[:1]), name))
            if posixpath.commonpath([real, HOME]) == real:
                raise ValueError(f"{path} is or holds the working directory, which must stay")
            files.remove(real, recursive=True)

        path = posixpath.join(HOME, path)
        await self._change(remove)

    async def exists(self, path: str) -> bool:
        try:
            return await self._look(lambda files: files.exists(path))
        except OSError:  # a loop of links
            return False

    async def realpath(self, path: str) -> str:
        return await self._look(lambda files: _real(files, path))


class OrtetWorkspace(AbstractCapability[Any]):
    """Gives each conversation a sandbox as its workspace; see OrtetWorkspaceBackend.

    A run that goes on from earlier messages finds their sandbox again. Sandboxes last until they
    are destroyed, or until this object is freed. Past `max_conversations`, the one that has been
    unused for longest is dropped.
    """

    def __init__(
        self, source: Source = None, *, max_conversations: int = MOST_CONVERSATIONS, **options: Any
    ) -> None:
        check_source(source, options)
        self._source, self._options = source, options
        self._sandboxes: Recent[Sandbox] = Recent(max_conversations)

    def backend(self, ref: WorkspaceRef | None = None) -> OrtetWorkspaceBackend:
        """A new workspace, or the one with this `ref`. Only this object's own refs count."""
        backend = OrtetWorkspaceBackend(self._source, ref=ref, **self._options)
        backend._known = self._sandboxes
        return backend

    def get_workspace(
        self, ctx: RunContext[Any], *, ref: WorkspaceRef | None
    ) -> OrtetWorkspaceBackend | None:
        return self.backend(ref) if ref is None or ref.provider == _PROVIDER else None

    def destroy(self, ref: WorkspaceRef) -> None:
        """Closes a workspace's sandbox, unless that is the `source`, which is the caller's."""
        box = self._sandboxes.pop(ref.id)
        if box is not None and box is not self._source:
            box.close()
