"""A sandbox provider for Inspect AI: Task(..., sandbox="ortet")."""

from __future__ import annotations

import asyncio
import errno
import posixpath
import stat
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, overload

# ruff: noqa: E402
from .._extras import require

require("inspect_ai", "inspect-ai")

from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
    sandboxenv,
)

from .._errors import Error, FileError, InvalidError, InvalidTypeError, LimitError
from .._files import FileStat
from .._limits import Limits
from .._sandbox import Sandbox, Snapshot
from ._shared import HOME, arun, as_script, async_turn, join_lines, os_error, stderr_of, timed_out

__all__ = ["OrtetSandboxEnvironment", "register"]

_OUR_USER = (None, "user", "1000")
# To Inspect, a command with no timeout may take as long as it needs.
_LIMITS = Limits(timeout=3600)


@sandboxenv(name="ortet")
class OrtetSandboxEnvironment(SandboxEnvironment):
    """One sample's sandbox. A task's configuration, if it has one, is the path of a snapshot."""

    _source: ClassVar[Snapshot | None] = None
    _options: ClassVar[Mapping[str, Any]] = {}
    _loaded: ClassVar[dict[tuple[type, str], Snapshot]] = {}

    def __init__(self, sandbox: Sandbox) -> None:
        super().__init__()
        self.sandbox = sandbox

    @classmethod
    async def _base(cls, config: SandboxEnvironmentConfigType | None) -> Snapshot | None:
        if config is None:
            return cls._source
        if cls._source or not isinstance(config, str):
            raise InvalidError(
                "this sandbox takes no configuration, since it was registered with a snapshot"
                if cls._source
                else f"Ortet takes the path of a snapshot, not a {type(config).__name__}"
            )
        if (cls, config) not in cls._loaded:
            try:
                cls._loaded[cls, config] = await asyncio.to_thread(Snapshot.load, config)
            except Error as error:
                raise InvalidError(
                    f"cannot start from {config}: {error}. Ortet's configuration is the path of a "
                    "snapshot; it runs no Dockerfile or Compose file"
                ) from error
        return cls._loaded[cls, config]

    @classmethod
    async def task_init(cls, task_name: str, config: SandboxEnvironmentConfigType | None) -> None:
        await cls._base(config)

    @classmethod
    async def task_cleanup(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, cleanup: bool
    ) -> None:
        if isinstance(config, str):
            cls._loaded.pop((cls, config), None)

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        base = await cls._base(config)
        options = {**({} if cls._source else {"limits": _LIMITS}), **cls._options}
        box = base.fork(**{"fresh": True, **options}) if base else Sandbox(**options)
        await arun(box, as_script(["true"]), "shell")  # /etc and /usr appear at the first command
        return {"default": cls(box)}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        for each in environments.values():
            each.as_type(OrtetSandboxEnvironment).sandbox.close()

    def default_polling_interval(self) -> float:
        return 0.2

    def _admit(self, user: str | None) -> None:
        if user not in _OUR_USER:
            raise SandboxUserUnsupportedError(f'Ortet has one user, "user", and no user {user!r}')
        if self.sandbox.closed:
            raise SandboxUnavailableError("the sample's sandbox is closed")

    def _find(self, path: str) -> FileStat | None:
        try:
            return self.sandbox.files.stat(path)
        except FileError:
            return None

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        self._admit(user)
        if not cmd:
            raise InvalidError("a command needs at least a name")
        folder = posixpath.join(HOME, cwd or "")
        script = as_script(cmd, env, folder)
        result = await arun(self.sandbox, script, "shell", stdin=input, timeout=timeout or None)
        if timed_out(result):
            output = join_lines(result.stdout, result.stderr)
            raise SandboxTimeoutError(str(result.error), output, reason="command")
        if result.exit_code == 126 and "/" in cmd[0]:  # which the command itself may return too
            async with async_turn(self.sandbox):
                found = self._find(posixpath.join(folder, cmd[0]))
            if found and (found.kind != "file" or not found.mode & stat.S_IXUSR):
                raise os_error(errno.EACCES, cmd[0])
        most = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE
        if result.truncated or any(len(s.encode()) > most for s in (result.stdout, result.stderr)):
            limit = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE_STR
            raise OutputLimitExceededError(
                f"{self.sandbox.limits.output} bytes" if result.truncated else limit,
                join_lines(result.stdout, result.stderr)[:most],
            )
        return ExecResult(result.exit_code == 0, result.exit_code, result.stdout, stderr_of(result))

    async def write_file(
        self, file: str, contents: str | bytes, *, user: str | None = None
    ) -> None:
        self._admit(user)
        async with async_turn(self.sandbox):
            # The host's own writes pass over permissions, and Inspect's are the guest's.
            nearest = posixpath.join(HOME, file)
            while not (found := self._find(nearest)) and nearest != "/":
                nearest = posixpath.dirname(nearest)
            if found and not found.mode & stat.S_IWUSR:
                raise os_error(errno.EACCES, file)
            try:
                self.sandbox.files.write(file, contents)
            except LimitError as error:
                raise os_error(errno.ENOSPC, file) from error
            except FileError as error:
                if error.errno == errno.EROFS:
                    raise os_error(errno.EACCES, file) from error
                raise

    @overload
    async def read_file(
        self, file: str, text: Literal[True] = True, *, user: str | None = None
    ) -> str: ...

    @overload
    async def read_file(
        self, file: str, text: Literal[False], *, user: str | None = None
    ) -> bytes: ...

    async def read_file(
        self, file: str, text: bool = True, *, user: str | None = None
    ) -> str | bytes:
        self._admit(user)
        async with async_turn(self.sandbox):
            found = self.sandbox.files.stat(file)
            if not found.mode & stat.S_IRUSR:
                raise os_error(errno.EACCES, file)
            if found.kind == "file" and found.size > SandboxEnvironmentLimits.MAX_READ_FILE_SIZE:
                raise OutputLimitExceededError(
                    SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None
                )
            data = self.sandbox.files.read(file)
        return data.decode() if text else data


def register(name: str, source: Snapshot | None = None, **options: Any) -> str:
    """Makes a kind of sandbox for a task's `sandbox=`, and returns its name.

    Each sample gets a fork of `source`, or a new sandbox, with these options.
    """
    if source is not None and not isinstance(source, Snapshot):
        raise InvalidTypeError(f"the source must be a Snapshot or None, not {source!r}")
    if name in ("ortet", "docker", "local"):
        raise InvalidError(f"Inspect already has a sandbox named {name!r}")
    members = {"_source": source, "_options": options, "__module__": __name__}
    sandboxenv(name=name)(type("OrtetSandboxEnvironment", (OrtetSandboxEnvironment,), members))
    return name
