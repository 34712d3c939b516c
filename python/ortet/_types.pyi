"""Names for type checkers. There is no such module at run time."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from typing import Any, Literal, Protocol, TypeAlias, TypedDict

from . import _core
from ._grants.grants import Step
from ._limits import Limits
from ._mounts import Mount
from ._result import Call
from ._sandbox import Snapshot

StrPath: TypeAlias = str | PathLike[str]
Contents: TypeAlias = str | bytes | bytearray | memoryview
# A mapping's key type is invariant, so StrPath there would refuse a dict[str, bytes].
FileMap: TypeAlias = Mapping[Any, Contents]
OnOutput: TypeAlias = Callable[[str, str], object]
FailureKind: TypeAlias = Literal[
    "exception", "exit", "timeout", "memory", "fuel", "limit", "interrupted", "trap"
]
CallKind: TypeAlias = Literal["tool", "http", "store"]
CallStatus: TypeAlias = Literal["open", "pending", "ok", "failed", "denied"]
PackedLimits: TypeAlias = tuple[float, int, int, int, int, int, int, float, float]
Program: TypeAlias = str | bytes | Mapping[str, Any]

Tools: TypeAlias = Iterable[Callable[..., Any]] | Mapping[str, Callable[..., Any]]
Policy: TypeAlias = Mapping[str, Any] | bytes | StrPath
Check: TypeAlias = Callable[[Call], object]
Secrets: TypeAlias = Mapping[str, Mapping[str, str]]
Registries: TypeAlias = bool | Mapping[str, str | bool | list[str | bool]]

Question: TypeAlias = _core.CallEvent | _core.CheckEvent
Event: TypeAlias = _core.Result | _core.OutputEvent | Question | float  # seconds to wait

Imports: TypeAlias = Mapping[str, Mapping[str, Callable[..., object]]]

class StoreLike(Protocol):
    def get(self, key: str, /) -> Contents | None: ...
    def put(self, key: str, data: bytes, /) -> object: ...
    def list(self, prefix: str, /) -> Iterable[str]: ...

class InstanceOptions(TypedDict, total=False):
    imports: Imports | None
    store_module: str | None
    files: FileMap | None
    mounts: Iterable[Mount] | None
    env: Mapping[str, str] | None
    name: StrPath | None
    args: Sequence[str] | None
    seed: int | None
    on_output: OnOutput | None

class RunOptions(TypedDict, total=False):
    timeout: float | None
    stdin: str | bytes | None
    inputs: Mapping[str, Any] | None
    on_output: OnOutput | None
    name: str | None
    args: Sequence[str] | None
    check: bool

class ForkOptions(TypedDict, total=False):
    files: FileMap | None
    env: Mapping[str, str] | None
    limits: Limits | None
    seed: int | None
    fresh: bool
    tools: Tools | None
    policy: Policy | None
    narrow: Policy | None
    grants_of: Snapshot | None
    approve: Check | None
    steps: Iterable[Step | Check] | None
    secrets: Secrets | None
    registries: Registries | None
    ca_file: StrPath | None
    audit: StrPath | None
    mounts: Iterable[Mount] | None
    packages: Iterable[StrPath] | None
    record: StrPath | None
    store: StoreLike | None

class MapOptions(RunOptions, ForkOptions, total=False): ...
