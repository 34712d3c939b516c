import builtins
from collections.abc import Callable
from types import EllipsisType
from typing import Any, final

from ._types import CallKind, CallStatus, Event, FailureKind, PackedLimits, StrPath

version: str

_Call = tuple[int, str, Any, CallKind, CallStatus, str | None, str | None, str | None]
_Key = bytes | str | None

def add_wasm_types() -> None: ...
def fork_each(
    snapshots: tuple[Snapshot, ...],
    fresh: bool,
    threads: int,
    use: Callable[[int, Sandbox], None],
    /,
) -> None: ...
def parse_json(text: str | bytes, /) -> Any: ...
def parse_duration(text: bytes, /) -> float: ...
def parse_size(text: bytes, /) -> int: ...
def parse_mount(text: bytes, /) -> tuple[bytes, bytes, int]: ...
def shorten(text: str, most: int, /) -> tuple[str, int]: ...
def picture_type(data: bytes, /) -> str | None: ...
def inspect(
    path: StrPath, embedded: bool, key: _Key, limits: PackedLimits | None, files_only: bool, /
) -> dict[str, Any]: ...

@final
class Runtime:
    def __new__(
        cls,
        cache_dir: StrPath | None,
        pin_dir: StrPath | None,
        guests: tuple[StrPath, ...],
        pool: int,
        max_live: int,
        engine: str | None,
        /,
    ) -> Runtime: ...
    def sandbox(
        self,
        limits: PackedLimits | None,
        env: object,
        seed: int | None,
        fresh: bool,
        access: object,
        /,
    ) -> Sandbox: ...
    def guest(self, index: int, /) -> tuple[str, str, str, str, tuple[str, ...]] | None: ...
    def live(self) -> int: ...
    def prepare(self, language: str, /) -> None: ...
    def compile(
        self,
        role: int,
        name: str,
        project: object,
        root: StrPath | None,
        entries: tuple[object, ...],
        options: dict[str, Any],
        limits: PackedLimits | None,
        /,
    ) -> tuple[str, list[tuple[str, int, int, Any, str, str, str]]]: ...
    def compilers(self, role: int, /) -> list[str]: ...
    def add_compiler(
        self,
        role: int,
        name: str,
        module: StrPath | None,
        sha256: str | None,
        language: str | None,
        code: str | None,
        /,
    ) -> None: ...
    def load(
        self,
        path: StrPath,
        embedded: bool,
        key: _Key,
        limits: PackedLimits | None,
        files_only: bool,
        base: object = None,
        store: Store | None = None,
        /,
    ) -> Snapshot: ...
    def replay(
        self,
        path: StrPath,
        embedded: bool,
        key: _Key,
        limits: PackedLimits | None,
        files_only: bool,
        /,
    ) -> Replay: ...
    def make_portable(self, path: StrPath, to: StrPath, embedded: bool, /) -> None: ...
    def from_bytes(
        self,
        data: object,
        embedded: bool,
        key: _Key,
        limits: PackedLimits | None,
        files_only: bool,
        base: object = None,
        /,
    ) -> Snapshot: ...

@final
class Grants:
    def __new__(
        cls,
        tools: tuple[tuple[str, str, object, object], ...],
        policy: object,
        steps: tuple[tuple[str, str], ...],
        secrets: tuple[tuple[str, str, str], ...],
        ca_file: StrPath | None,
        audit: StrPath | None,
        waives_steps: bool,
        registries: object,
        /,
    ) -> Grants: ...

@final
class Sandbox:
    def interrupt(self) -> None: ...
    def close(self) -> None: ...
    def closed(self) -> bool: ...
    def limits(self) -> PackedLimits: ...
    def describe(self) -> str: ...
    def processes(self) -> list[dict[str, Any]]: ...
    def install(self, name: str, module: bytes, /) -> None: ...
    def pending(self) -> list[_Call]: ...
    def resumption(
        self,
        decisions: tuple[tuple[int, bool], ...],
        answers: tuple[tuple[Any, ...], ...],
        streaming: bool,
        /,
    ) -> Run: ...
    def snapshot(self) -> Snapshot: ...
    def fork(
        self,
        limits: PackedLimits | None,
        env: object,
        seed: int | None,
        fresh: bool,
        access: object,
        /,
    ) -> Sandbox: ...

@final
class Snapshot:
    def fork(
        self,
        limits: PackedLimits | None,
        env: object,
        seed: int | None,
        fresh: bool,
        access: object,
        /,
    ) -> Sandbox: ...
    def save(
        self,
        path: StrPath | EllipsisType,
        portable: bool,
        key: _Key,
        base: object = None,
        store: Store | None = None,
        /,
    ) -> bytes: ...
    def hash(self) -> str: ...
    def spend(self, tool: str, /) -> None: ...

@final
class Replay:
    def next(self) -> tuple[Result, int, int, int, str, str, bool, bool] | None: ...
    def snapshot(self) -> Snapshot: ...
    def is_complete(self) -> bool: ...

# With types they are a pair, and if they cannot be converted they are the reason.
_Arguments = dict[str, Any] | tuple[dict[str, Any], Any] | Exception

@final
class OutputEvent:
    stream: str
    data: bytes

@final
class CallEvent:
    number: int
    id: int
    args: _Arguments

@final
class CheckEvent:
    number: int
    id: int
    args: _Arguments
    tool: str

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
        check: bool = False,
        http: object = None,
        /,
    ) -> Run: ...
    def __enter__(self) -> Run: ...
    def __exit__(self, *exception: object) -> None: ...
    def step(self, slice: float, /) -> Event: ...
    def converse(self, input: bytearray, /) -> None: ...
    def step_in_turn(self, slice: float, own: float, /) -> Event: ...
    def answer(self, id: int, value: object, /) -> None: ...
    def fail(self, id: int, type: bytes, message: bytes, /) -> None: ...
    def decide(self, id: int, verdict: int, reason: bytes, /) -> None: ...
    def interrupt(self) -> None: ...
    def sleep(self, seconds: float, /) -> None: ...
    def transfer_descriptor(self) -> int | None: ...

@final
class Result:
    ok: bool
    truncated: bool
    rolled_back: bool
    exit_code: int
    error: tuple[FailureKind, str, str, str, int | None, str] | None
    value: Any
    plain: Any
    has_types: bool
    text: str | None
    stdout_text: str
    stderr_text: str
    displays: list[dict[str, str | bytes]]
    calls: list[_Call]
    denied: list[_Call]
    pending: list[_Call]
    changes: list[dict[str, Any]]
    stats: tuple[float, int, int, int, float]
    def summarize(self, most: int, /) -> tuple[bytes, list[bytes]]: ...

@final
class Files:
    def __new__(cls, owner: Sandbox | Snapshot | Instance, /) -> Files: ...
    def read(self, path: StrPath, /) -> bytes: ...
    def write(self, path: StrPath, data: str | bytes | bytearray | memoryview, /) -> None: ...
    def mkdir(self, path: StrPath, /) -> None: ...
    def remove(self, path: StrPath, recursive: bool, /) -> None: ...
    def exists(self, path: StrPath, /) -> bool: ...
    def stat(self, path: StrPath, /) -> tuple[Any, int, int, float] | None: ...
    def read_link(self, path: StrPath, /) -> bytes: ...
    def changes(self, path: StrPath | None, /) -> builtins.list[dict[str, Any]]: ...
    def ignored(self, path: StrPath | None, /) -> builtins.list[dict[str, Any]]: ...
    def diff(self, path: StrPath | None, ignored: bool, /) -> bytes: ...
    def apply(self, path: StrPath | None, ignored: bool, git_config: bool, /) -> None: ...
    def export(self, path: StrPath, archive: StrPath, agentfs: bool, /) -> None: ...
    def import_(self, path: StrPath, archive: StrPath, agentfs: bool, /) -> None: ...
    def glob(self, pattern: str, /) -> builtins.list[str]: ...
    def list(self, path: StrPath, /) -> builtins.list[str]: ...

# These four exist once add_wasm_types() has been called.

@final
class Store:
    @staticmethod
    def memory(capacity: int, /) -> Store: ...
    @staticmethod
    def folder(path: StrPath, /) -> Store: ...
    @staticmethod
    def s3(*settings: str | float | None) -> Store: ...
    @staticmethod
    def served(served: object, /) -> Store: ...
    def grant(self, read: object, write: object, /) -> Store: ...
    def endpoint(self) -> str | None: ...
    def get(self, key: object, /) -> bytes | None: ...
    def put(self, key: object, data: object, /) -> None: ...
    def put_if(self, key: object, data: object, expected: object, /) -> bool: ...
    def delete(self, key: object, /) -> None: ...
    def list(self, prefix: str, /) -> builtins.list[str]: ...

@final
class Module:
    def __new__(
        cls,
        runtime: Runtime,
        source: object,
        is_location: bool,
        sha256: str | None,
        memory64: bool,
        /,
    ) -> Module: ...
    def sha256(self) -> str: ...
    def function(
        self, imported: bool, index: int, /
    ) -> tuple[str | None, str, str, str] | None: ...
    def restore(
        self,
        data: object,
        embedded: bool,
        key: _Key,
        limits: PackedLimits | None,
        files_only: bool,
        /,
    ) -> InstanceSnapshot: ...

@final
class Instance:
    def open(
        self,
        source: Module | InstanceSnapshot,
        is_command: bool,
        sandbox: object,
        extras: object,
        /,
    ) -> Result | None: ...
    def call(self, name: str, /, *args: object) -> Any: ...
    def snapshot(self) -> InstanceSnapshot: ...
    def memory_size(self) -> int: ...
    def read(self, address: int, length: int, /) -> bytes: ...
    def write(self, address: int, data: object, /) -> None: ...
    def get_global(self, name: str, /) -> int | float: ...
    def interrupt(self) -> None: ...
    def close(self) -> None: ...
    def closed(self) -> bool: ...

@final
class InstanceSnapshot:
    def to_bytes(self, key: _Key, /) -> bytes: ...
