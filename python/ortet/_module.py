"""Plain modules: your own WebAssembly, as functions or as a WASI command."""

from __future__ import annotations

import os

from . import _core
from ._errors import InvalidTypeError
from ._files import Files
from ._limits import Limits, pack
from ._output import Output
from ._record import Record, count
from ._result import Result
from ._runtime import Runtime, core_of
from ._sandbox import _as_dict, _refuse_coroutine, access_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
    from typing import Any, TypeVar

    from typing_extensions import Unpack

    from ._mounts import Mount
    from ._types import Contents, FileMap, Imports, InstanceOptions, OnOutput, StoreLike, StrPath

    Value = TypeVar("Value")

_TYPES = {"i": "i32", "I": "i64", "f": "f32", "F": "f64", "v": "v128", "x": "externref", "?": "ref"}
_COROUTINE = 0x80  # inspect.CO_COROUTINE, without the time that importing it takes


class Function(Record):
    """A function that a module imports or exports. `module` is None for an export."""

    module: str | None
    name: str
    parameters: tuple[str, ...]
    results: tuple[str, ...]


def _adapt(function: Callable[..., object]) -> Callable[..., object]:
    """The library passes the instance first. A function gets it by naming it `instance`."""
    code = getattr(function, "__code__", None)
    names = code.co_varnames[hasattr(function, "__self__") : code.co_argcount] if code else ()
    if code and code.co_flags & _COROUTINE:
        raise InvalidTypeError(f"an import cannot be asynchronous, as {function.__name__} is")
    if names[:1] == ("instance",):
        return lambda core, *args: function(Instance(core), *args)
    return lambda core, *args: function(*args)


def _flatten(imports: Imports) -> Iterator[tuple[str, str, Callable[..., object]]]:
    for module, functions in (_as_dict("imports", imports) or {}).items():
        if not hasattr(functions, "items"):
            raise InvalidTypeError('imports must be as {"env": {"name": function}}')
        for name, function in functions.items():
            if not callable(function):
                raise InvalidTypeError(f"the import {module}.{name} must be callable")
            yield module, name, _adapt(function)


def _words(args: Iterable[object]) -> list[object]:
    if isinstance(args, str | bytes) or not hasattr(args, "__iter__"):
        raise InvalidTypeError(f"args must be a list of strings, not {type(args).__name__}")
    return [os.fsencode(arg) if isinstance(arg, str | os.PathLike) else arg for arg in args]


def _open(
    core: _core.Instance,
    source: _core.Module | _core.InstanceSnapshot,
    is_command: bool,
    limits: Limits | None = None,
    wasi: bool = True,
    store: StoreLike | None = None,
    *,
    imports: Imports | None = None,
    store_module: str | None = None,
    files: FileMap | None = None,
    mounts: Iterable[Mount] | None = None,
    env: Mapping[str, str] | None = None,
    name: StrPath | None = None,
    args: Sequence[str] | None = None,
    stdin: Contents | None = None,
    seed: int | None = None,
    fresh: bool = False,
    on_output: OnOutput | None = None,
    **unknown: object,
) -> Any:
    if unknown or (stdin is not None and not is_command):
        raise InvalidTypeError(f"unexpected keyword argument {next(iter(unknown), 'stdin')!r}")
    access = None
    if store is not None or mounts is not None:
        access = access_of(None, {"store": store, "mounts": mounts}).packed
    output = None if on_output is None else Output(on_output)
    returned = core.open(
        None if imports is None else tuple(_flatten(imports)) or None,
        source,
        is_command,
        *(pack(limits), _as_dict("env", env), seed, fresh, access),
        store_module,
        wasi,
        files
        and {os.fspath(path): data for path, data in (_as_dict("files", files) or {}).items()},
        name,
        None if args is None else _words(args),
        stdin,
        output and (lambda stream, data: _refuse_coroutine(output.feed(stream, data))),
    )
    for last in output.finish() if output and is_command else ():
        _refuse_coroutine(last)
    return returned


async def _on_a_thread(core: _core.Instance, work: Callable[[], Value]) -> Value:
    """If the task is cancelled, the instance is interrupted until `work` has returned."""
    import asyncio
    import contextlib

    done = asyncio.ensure_future(asyncio.to_thread(work))
    try:
        return await asyncio.shield(done)
    except asyncio.CancelledError:
        while not done.done():
            core.interrupt()
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.wait([done], timeout=0.01)
        if not done.cancelled():
            done.exception()  # or asyncio would log it as never retrieved
        raise


class Module:
    """WebAssembly, compiled once. Share it among threads.

    `wasm` is the module's bytes, its text, a path, or an http(s) URL, which needs `sha256`. Bytes
    with another digest are refused, as is a 64-bit memory without `memory64`.
    """

    __slots__ = ("__weakref__", "_module", "_name")

    def __init__(
        self,
        wasm: bytes | bytearray | memoryview | StrPath,
        sha256: str | None = None,
        memory64: bool = False,
        *,
        runtime: Runtime | None = None,
    ) -> None:
        text = wasm.lstrip("\ufeff \t\r\n") if isinstance(wasm, str) else ""
        is_text = text.startswith((";;", "(")) and ("\n" in text or text.endswith(")"))
        location = wasm if isinstance(wasm, str | os.PathLike) and not is_text else None
        self._module = core_of(runtime).module(sha256, memory64, location, wasm)
        self._name = None
        if location is not None:  # The rest of a path or URL is the host's own business.
            self._name = os.path.basename(os.fsdecode(location).partition("?")[0])

    @property
    def sha256(self) -> str:
        return self._module.sha256()

    def _functions(self, imported: bool) -> list[Function]:
        found: list[Function] = []
        while fields := self._module.function(imported, len(found)):
            parameters, results = (tuple(_TYPES[each] for each in types) for types in fields[2:])
            found.append(Function(fields[0], fields[1], parameters, results))
        return found

    @property
    def imports(self) -> list[Function]:
        return self._functions(True)

    @property
    def exports(self) -> dict[str, Function]:
        """The functions that it exports, by name."""
        return {function.name: function for function in self._functions(False)}

    def start(
        self,
        limits: Limits | None = None,
        wasi: bool = True,
        store: StoreLike | None = None,
        **options: Unpack[InstanceOptions],
    ) -> Instance:
        """A new instance, whose start function and `_initialize` have run.

        Unset limits mean 16 MiB of memory and 5 s a call. WASI reaches nothing of the host.

        Keywords:
            imports: functions, as {"env": {"log": log}}. One whose first parameter is named
                `instance` gets the Instance too.
            store_module: the import module of the store's get, put and list; by default "ortet".
            files, mounts, env, seed: as for a Sandbox.
            name: the program's name, for WASI.
            on_output: called with ("stdout" or "stderr", text); without it, output is dropped.
        """
        core = _core.new_instance()
        _open(core, self._module, False, limits, wasi, store, **options)
        return Instance(core)

    async def astart(
        self,
        limits: Limits | None = None,
        wasi: bool = True,
        store: StoreLike | None = None,
        **options: Unpack[InstanceOptions],
    ) -> Instance:
        """start() on a thread, where callbacks run too. Cancelling the task stops it."""
        core = _core.new_instance()
        await _on_a_thread(
            core, lambda: _open(core, self._module, False, limits, wasi, store, **options)
        )
        return Instance(core)

    def _run(self, core: _core.Instance, options: dict[str, Any]) -> Result:
        return Result(_open(core, self._module, True, **{"name": self._name, **options}))

    def run(
        self,
        args: Sequence[str] = (),
        stdin: Contents = b"",
        files: FileMap | None = None,
        mounts: Iterable[Mount] = (),
        env: Mapping[str, str] | None = None,
        **options: Any,
    ) -> Result:
        """Runs a WASI command in an instance of its own. A trap or a timeout is a result.

        `args` come after the program's name. The other keywords are those of start().
        """
        options.update(args=args, stdin=stdin, files=files, mounts=mounts or None, env=env)
        return self._run(_core.new_instance(), options)

    async def arun(self, args: Sequence[str] = (), **options: Any) -> Result:
        """run() on a thread, where callbacks run too. Cancelling the task stops it."""
        core = _core.new_instance()
        return await _on_a_thread(core, lambda: self._run(core, {"args": args, **options}))

    def restore(
        self,
        data: bytes | bytearray | memoryview,
        *,
        key: bytes | str | None = None,
        limits: Limits | None = None,
    ) -> InstanceSnapshot:
        """Opens InstanceSnapshot.to_bytes(), which may be hostile, or raises SnapshotError.

        The bytes carry no imports, mounts or store: give those to fork(). `limits` is the most
        that they may ask for.
        """
        return InstanceSnapshot(self._module.restore(data, key, pack(limits)))


class Instance:
    """A module's memory and globals, from Module.start(). It has one caller at a time."""

    __slots__ = ("__weakref__", "_instance")

    def __init__(self, instance: _core.Instance) -> None:
        self._instance = instance

    def call(self, name: str, /, *args: Any) -> Any:
        """Calls an export, and returns None, its result, or a tuple of several.

        Raises Trap or Timeout, or what an import raised. Nothing is rolled back, and the instance
        can be called again. Ctrl-C stops the call.
        """
        return self._instance.call(name, *args)

    async def acall(self, name: str, /, *args: Any) -> Any:
        """call() on a thread, where callbacks run too. Cancelling the task stops it."""
        return await _on_a_thread(self._instance, lambda: self._instance.call(name, *args))

    def read(self, address: int, length: int) -> bytes:
        """Bytes of its memory."""
        return self._instance.read_memory(_offset("address", address), _offset("length", length))

    def write(self, address: int, data: Contents) -> None:
        """Writes to its memory. Text is written as UTF-8."""
        self._instance.write_memory(_offset("address", address), data)

    @property
    def memory_size(self) -> int:
        """In bytes."""
        return self._instance.memory_size()

    def get_global(self, name: str) -> int | float:
        """The value of an exported global."""
        return self._instance.get_global(name)

    @property
    def files(self) -> Files:
        """What WASI shows it."""
        return Files(self._instance)

    def snapshot(self) -> InstanceSnapshot:
        """Its state as an immutable value. InvalidError says why, if the module's cannot be."""
        return InstanceSnapshot(self._instance.snapshot())

    def fork(self, **options: Any) -> Instance:
        """An independent instance in this one's state; see InstanceSnapshot.fork()."""
        return self.snapshot().fork(**options)

    def interrupt(self) -> None:
        """Stops the call in progress, which raises Interrupted. From any thread."""
        self._instance.interrupt()

    @property
    def closed(self) -> bool:
        return self._instance.closed()

    def close(self) -> None:
        """Frees the instance. A call in progress is interrupted. From any thread."""
        self._instance.close()

    def __enter__(self) -> Instance:
        return self

    def __exit__(self, *exception: object) -> None:
        self._instance.close()

    def __reduce__(self) -> str:
        raise InvalidTypeError("an Instance cannot be copied or pickled; use fork() or snapshot()")


def _offset(name: str, value: int) -> int:
    if value is None:
        raise InvalidTypeError(f"{name} must be an int, not None")
    return count(name, value, 64, lowest=0)


class InstanceSnapshot:
    """An instance's memory, globals and files as an immutable value. Share it among threads."""

    __slots__ = ("__weakref__", "_snapshot")

    def __init__(self, snapshot: _core.InstanceSnapshot) -> None:
        self._snapshot = snapshot

    def fork(self, **options: Any) -> Instance:
        """A new instance in this state, in which no start function runs.

        It takes the keywords of Module.start() and `fresh`, and inherits each that is not given.
        """
        core = _core.new_instance()
        _open(core, self._snapshot, False, **options)
        return Instance(core)

    def to_bytes(self, *, key: bytes | str | None = None) -> bytes:
        """The state, for Module.restore(). A `key` authenticates it, and does not encrypt it."""
        return self._snapshot.to_bytes(key)
