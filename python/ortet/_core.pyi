import builtins
from typing import Any, final

from ._types import FailureKind, StrPath

version: str

_Limits = tuple[float, int, int, int, int, int, int]

@final
class Runtime:
    def __new__(
        cls, cache_dir: StrPath | None, guests: tuple[StrPath, ...], pool: int, max_live: int, /
    ) -> Runtime: ...
    def sandbox(
        self, limits: _Limits | None, env: object, seed: int | None, fresh: bool, /
    ) -> Sandbox: ...
    def guest(self, index: int, /) -> tuple[str, str, str, str, tuple[str, ...]] | None: ...
    def prepare(self, language: str, /) -> None: ...

@final
class Sandbox:
    def interrupt(self) -> None: ...
    def close(self) -> None: ...
    def closed(self) -> bool: ...
    def limits(self) -> _Limits: ...
    def snapshot(self) -> Snapshot: ...
    def fork(
        self, limits: _Limits | None, env: object, seed: int | None, fresh: bool, /
    ) -> Sandbox: ...

@final
class Snapshot:
    def fork(
        self, limits: _Limits | None, env: object, seed: int | None, fresh: bool, /
    ) -> Sandbox: ...

@final
class Run:
    def __new__(
        cls,
        sandbox: Sandbox,
        language: str,
        code: str | bytes,
        timeout: float | None,
        stdin: str | bytes | None,
        inputs: object,
        name: str | None,
        args: object,
        streaming: bool,
        /,
    ) -> Run: ...
    def __enter__(self) -> Run: ...
    def __exit__(self, *exception: object) -> None: ...
    def step(self, slice: float, /) -> Result | tuple[str, bytes] | float: ...
    def sleep(self, seconds: float, /) -> None: ...

@final
class Result:
    ok: bool
    truncated: bool
    rolled_back: bool
    exit_code: int
    error: tuple[FailureKind, str, str, str, int | None, str] | None
    value: Any
    text: str | None
    stdout_text: str
    stderr_text: str
    displays: list[dict[str, str | bytes]]
    stats: tuple[float, int, int, int]

@final
class Files:
    def __new__(cls, owner: Sandbox | Snapshot, /) -> Files: ...
    def read(self, path: StrPath, /) -> bytes: ...
    def write(self, path: StrPath, data: str | bytes | bytearray | memoryview, /) -> None: ...
    def mkdir(self, path: StrPath, /) -> None: ...
    def remove(self, path: StrPath, recursive: bool, /) -> None: ...
    def exists(self, path: StrPath, /) -> bool: ...
    def glob(self, pattern: str, /) -> builtins.list[str]: ...
    def list(self, path: StrPath, /) -> builtins.list[str]: ...
