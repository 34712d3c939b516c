from __future__ import annotations

import sys

from . import _core
from ._errors import InvalidTypeError, from_status
from ._files import Files
from ._limits import SLICE, Limits, pack
from ._result import Call, Result
from ._runtime import Runtime, core_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping, Sequence
    from typing import Any, TypeVar

    from typing_extensions import Unpack

    from ._calls.decisions import Answer
    from ._calls.server import Server
    from ._crossing.response import Response
    from ._grants.grants import Grants, Step
    from ._grants.options import Access
    from ._mounts import Mount
    from ._output import Output
    from ._processes import Process
    from ._types import (
        Check,
        FileMap,
        ForkOptions,
        MapOptions,
        OnOutput,
        Policy,
        Program,
        Registries,
        RunOptions,
        Secrets,
        StoreLike,
        StrPath,
        Tools,
    )

    Key = TypeVar("Key")
    Item = TypeVar("Item")


# The keywords of Sandbox() that give access to the host, and their defaults.
_ACCESS = "tools policy approve steps secrets ca_file audit mounts packages record".split()
_NO_ACCESS = ((), None, None, (), None, None, None, (), (), None)


def _as_dict(name: str, mapping: Mapping[Key, Item] | None) -> Mapping[Key, Item] | None:
    if mapping is None or type(mapping) is dict:
        return mapping
    if not hasattr(mapping, "keys"):
        raise InvalidTypeError(f"{name} must be a mapping, not {type(mapping).__name__}")
    return dict(mapping)


def _refuse_coroutine(returned: object) -> None:
    if hasattr(returned, "cr_frame") and hasattr(returned, "close"):
        returned.close()
        raise InvalidTypeError("on_output is asynchronous, so it needs arun()")


def access_of(inherited: Grants | None, options: dict[str, Any]) -> Access:
    from ._grants.options import Access

    return Access(inherited, options)


def _is_traced() -> bool:
    """Whether OpenTelemetry has a provider. Its public way to tell takes a tenth of a small run."""
    api = sys.modules.get("opentelemetry.trace")
    return api is not None and getattr(api, "_TRACER_PROVIDER", True) is not None


def _output_of(on_output: OnOutput) -> Output:
    from ._output import Output

    return Output(on_output)


def _store_of(store: StoreLike | None) -> _core.Store | None:
    if store is None:
        return None
    from ._store import core_of_store

    return core_of_store(store)


class Sandbox:
    """Interpreters and files that last between runs, and that fork in microseconds.

    Keywords:
        tools: functions or Tools that guests may call, as a list or a dict by name.
        policy: which tools and URLs they may use, and how: a dict, JSON text or a path.
        approve: answers approvals at once; without it, a run pauses with `pending`.
        steps: checks that each call passes in order; see Step.
        secrets: headers that the host adds to requests, as {origin: {header: value}}.
        registries: lets pip and npm install from these, as {"pypi": url}; True takes the host's.
        ca_file: certificates to trust in place of the system's.
        audit: a file to which each call adds JSON Lines.
        files: paths with their contents.
        mounts: host folders and served trees; see Mount.
        packages: wheels and folders for Python. Native code must be built for WebAssembly.
        env: the guests' whole environment.
        seed: fixes randomness; without it every sandbox and every fork draws its own.
        record: a journal to write, for replay().
        store: an object store, which guests get as `store`; see Store.

    A sandbox runs one piece of code at a time; different sandboxes run in parallel on different
    threads.
    """

    __slots__ = ("__weakref__", "_box", "_grants", "_wake")

    _box: _core.Sandbox
    _grants: Grants | None
    _wake: Callable[[], None] | None  # ends the sleep of an arun() in progress

    def __init__(
        self,
        *,
        tools: Tools | None = (),
        policy: Policy | None = None,
        approve: Check | None = None,
        steps: Iterable[Step | Check] | None = (),
        secrets: Secrets | None = None,
        ca_file: StrPath | None = None,
        audit: StrPath | None = None,
        files: FileMap | None = None,
        mounts: Iterable[Mount] | None = (),
        packages: Iterable[StrPath] | None = (),
        env: Mapping[str, str] | None = None,
        limits: Limits | None = None,
        seed: int | None = None,
        record: StrPath | None = None,
        store: StoreLike | None = None,
        registries: Registries | None = None,
        runtime: Runtime | None = None,
    ) -> None:
        access = None
        given = (tools, policy, approve, steps, secrets, ca_file, audit, mounts, packages, record)
        if given != _NO_ACCESS or store is not None or registries is not None:
            # Unlike a fork's, a new sandbox's lack of steps waives none; see Snapshot.from_bytes().
            options = dict(zip(_ACCESS, given, strict=True), steps=steps or None, store=store)
            access = access_of(None, {**options, "registries": registries})
        self._open(core_of(runtime).sandbox, None, access, files, env, limits, seed)

    def _open(
        self,
        create: Callable[..., _core.Sandbox],
        grants: Grants | None,
        access: Access | None,
        /,
        files: FileMap | None = None,
        env: Mapping[str, str] | None = None,
        limits: Limits | None = None,
        seed: int | None = None,
        fresh: bool = False,
        **rare: Any,
    ) -> Sandbox:
        if rare:
            access = access_of(grants, rare)
        self._wake = None
        self._grants = access.grants if access else grants
        self._box = create(
            None if limits is None else pack(limits),
            None if env is None else _as_dict("env", env),
            seed,
            fresh,
            access and access.packed,
        )
        if files is not None:
            try:
                for path, data in (_as_dict("files", files) or {}).items():
                    self._box.write(path, data)
            except BaseException:
                self._box.close()  # The traceback would keep it alive, and counted as live.
                raise
        return self

    def _request(
        self,
        code: str | bytes,
        language: str,
        timeout: float | None = None,
        stdin: str | bytes | None = None,
        inputs: Mapping[str, Any] | None = None,
        on_output: OnOutput | None = None,
        name: str | None = None,
        args: Sequence[str] | None = None,
        check: bool = False,
        **unknown: object,
    ) -> tuple[_core.Run, Output | None]:
        if unknown:
            raise InvalidTypeError(f"unexpected keyword argument {next(iter(unknown))!r}")
        output = None if on_output is None else _output_of(on_output)
        if inputs is not None:
            inputs = _as_dict("inputs", inputs)
        streaming = output is not None
        run = self._box.run(
            streaming, language, code, timeout, None, stdin, inputs, name, args, check
        )
        return run, output

    def run(
        self, code: str | bytes, language: str = "python", **options: Unpack[RunOptions]
    ) -> Result:
        """Runs code to its end. Wrong code is a result; only a fault of host or caller raises.

        Keywords:
            timeout: seconds, in place of the sandbox's limit.
            stdin: the run's standard input.
            inputs: variables to set first.
            on_output: called with ("stdout" or "stderr", text) as output comes.
            name: the file name that tracebacks show.
            args: the program's arguments.
            check: for TypeScript, check the types first, and run nothing if they are wrong.

        Ctrl-C, or an exception from `on_output`, stops the guest and is raised here. The sandbox
        stays usable.
        """
        return self._drive(*self._request(code, language, **options), language)

    def _drive(self, run: _core.Run, output: Output | None, what: str) -> Result:
        """`what` is the language, "request" or "resume"."""
        if not _is_traced():
            return self._finish(run, output, None)
        from ._calls.tracing import TracedServer, note, run_span

        with run_span(what) as span:
            return note(span, self._finish(run, output, TracedServer))

    def _finish(self, run: _core.Run, output: Output | None, kind: type[Server] | None) -> Result:
        server = None
        with run:
            try:
                event = run.step(SLICE)
                while not isinstance(event, _core.Result):
                    if isinstance(event, float):
                        if event:
                            run.sleep(min(event, SLICE))
                    elif isinstance(event, _core.OutputEvent):
                        assert output
                        _refuse_coroutine(output.feed(event.stream, event.data))
                    else:
                        assert self._grants
                        server = server or self._grants.server(kind, run)
                        server.take(event)
                    event = run.step(SLICE)
            finally:
                if server:
                    server.close()
        if output:
            for returned in output.finish():
                _refuse_coroutine(returned)
        return Result(event)

    def python(self, code: str | bytes, **options: Unpack[RunOptions]) -> Result:
        """Runs Python; see run()."""
        return self.run(code, "python", **options)

    def js(self, code: str | bytes, **options: Unpack[RunOptions]) -> Result:
        """Runs JavaScript; see run()."""
        return self.run(code, "js", **options)

    def ts(self, code: str | bytes, **options: Unpack[RunOptions]) -> Result:
        """Runs TypeScript; see run()."""
        return self.run(code, "ts", **options)

    def shell(self, code: str | bytes, **options: Unpack[RunOptions]) -> Result:
        """Runs a bash script; see run()."""
        return self.run(code, "shell", **options)

    async def arun(
        self, code: str | bytes, language: str = "python", **options: Unpack[RunOptions]
    ) -> Result:
        """run() on asyncio. Async tools run on this loop. So does `on_output`, which may be async.

        Cancelling the task stops the guest, and the sandbox is usable once the task has ended.
        """
        return await self._drive_async(*self._request(code, language, **options), language)

    async def _drive_async(self, run: _core.Run, output: Output | None, what: str) -> Result:
        if not _is_traced():
            return await self._finish_async(run, output, None)
        from ._calls.tracing import TracedServer, note, run_span

        with run_span(what) as span:
            return note(span, await self._finish_async(run, output, TracedServer))

    async def _finish_async(
        self, run: _core.Run, output: Output | None, kind: type[Server] | None
    ) -> Result:
        from ._async import AsyncRun

        with run:
            driver = AsyncRun(run, self._grants, kind)
            self._wake = wake = driver.wake
            try:
                return Result(await driver.finish(output))
            finally:
                if self._wake is wake:
                    self._wake = None

    def request(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str] | Sequence[tuple[str, str]] | None = None,
        body: bytes | str | None = None,
        *,
        timeout: float | None = None,
    ) -> Response:
        """Sends HTTP to a server in the sandbox, at a URL such as "http://localhost:8000/".

        The server has turns until it has answered, under the limits of a run. Any status is a
        response, and no redirect is followed. Without one, this raises RequestError or Timeout.
        """
        from ._crossing.response import request_of, response_of

        run = self._box.run(False, "python", "", timeout, request_of(method, url, headers, body))
        return response_of(self._drive(run, None, "request"))

    async def arequest(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str] | Sequence[tuple[str, str]] | None = None,
        body: bytes | str | None = None,
        *,
        timeout: float | None = None,
    ) -> Response:
        """request() on asyncio; see arun()."""
        from ._crossing.response import request_of, response_of

        run = self._box.run(False, "python", "", timeout, request_of(method, url, headers, body))
        return response_of(await self._drive_async(run, None, "request"))

    @property
    def pending(self) -> list[Call]:
        """The calls for which a paused run waits. Their ids survive forking and saving."""
        return [Call(*fields) for fields in self._box.pending()]

    def _resumption(
        self, decisions: Mapping[int, bool | Answer], on_output: OnOutput | None
    ) -> tuple[_core.Run, Output | None]:
        from ._calls.decisions import split_decisions

        verdicts, answers = split_decisions(decisions)
        output = None if on_output is None else _output_of(on_output)
        return self._box.resumption(output is not None, verdicts, answers), output

    def resume(
        self, decisions: Mapping[int, bool | Answer], *, on_output: OnOutput | None = None
    ) -> Result:
        """Approves, denies or answers pending calls by their ids, and goes on with the paused run.

        Calls that are left out stay pending. The result is that of the whole run so far.
        """
        return self._drive(*self._resumption(decisions, on_output), "resume")

    async def aresume(
        self, decisions: Mapping[int, bool | Answer], *, on_output: OnOutput | None = None
    ) -> Result:
        """resume() on asyncio; see arun()."""
        return await self._drive_async(*self._resumption(decisions, on_output), "resume")

    def install(self, name: str, module: bytes | bytearray | memoryview | StrPath) -> None:
        """Makes a WASI module, given as bytes or a path, the command /usr/local/bin/`name`."""
        if isinstance(module, str) or hasattr(module, "__fspath__"):
            try:
                with open(module, "rb") as file:
                    module = file.read()
            except OSError as error:
                raise from_status("SYSTEM", error.errno or 0, str(error)) from None
        if not isinstance(module, bytes | bytearray | memoryview):
            raise InvalidTypeError(f"a module must be bytes or a path, not {type(module).__name__}")
        self._box.install(name, module)

    @property
    def processes(self) -> list[Process]:
        """The processes that earlier runs have left in the background, oldest first."""
        from ._processes import Process

        return [Process(each["pid"], each["command"]) for each in self._box.processes()]

    def describe(self) -> str:
        """A prompt for a model: languages, libraries, limits, and the tools with their rules."""
        return self._box.describe()

    def fork(self, **options: Unpack[ForkOptions]) -> Sandbox:
        """An independent sandbox in this one's state.

        It takes the keywords of Sandbox(), and inherits each that is not given, and each field of
        `limits`. `files` are written on top. `narrow` is a further policy, which can only take
        away. Budgets are shared with the parent, and only `fresh=True` starts them anew.
        """
        return object.__new__(Sandbox)._open(self._box.fork, self._grants, None, **options)

    def snapshot(self) -> Snapshot:
        """This sandbox's state as an immutable value. A paused run is part of it."""
        return Snapshot(self._box.snapshot(), self._grants)

    @property
    def files(self) -> Files:
        return Files(self._box)

    @property
    def limits(self) -> Limits:
        """The limits in force, with defaults filled in."""
        return object.__new__(Limits)._unpack(self._box.limits())

    @property
    def closed(self) -> bool:
        return self._box.closed()

    def interrupt(self) -> None:
        """Stops the run in progress, if there is one. From any thread."""
        self._box.interrupt()
        if wake := self._wake:
            wake()

    def close(self) -> None:
        """Frees the sandbox. A run in progress ends as interrupted. From any thread.

        It raises if the sandbox's journal could not be written.
        """
        self._box.close()
        if wake := self._wake:
            wake()

    def __enter__(self) -> Sandbox:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> str:
        raise InvalidTypeError("a Sandbox cannot be copied or pickled; use fork() or snapshot()")


class Snapshot:
    """A sandbox's state as an immutable value, from Sandbox.snapshot(). Share it among threads."""

    __slots__ = ("__weakref__", "_grants", "_snapshot")

    def __init__(self, snapshot: _core.Snapshot, grants: Grants | None = None) -> None:
        self._snapshot = snapshot
        self._grants = grants

    def fork(self, **options: Unpack[ForkOptions]) -> Sandbox:
        """A new sandbox in this state; the options are those of Sandbox.fork()."""
        return object.__new__(Sandbox)._open(self._snapshot.fork, self._grants, None, **options)

    def _adopt(self, fork: _core.Sandbox) -> Sandbox:
        box = object.__new__(Sandbox)
        box._box, box._grants, box._wake = fork, self._grants, None
        return box

    def map(
        self,
        codes: Iterable[Program],
        language: str = "python",
        *,
        threads: int | None = None,
        progress: bool | None = None,
        **options: Unpack[MapOptions],
    ) -> list[Result]:
        """Runs each piece of code in a fork of its own, and returns the results in order.

        An item is code, or a dict with "code" and its own keywords of run(), such as "stdin".

        It uses all cores, or `threads` threads. The options are those of fork() and run(), and
        `on_output` is called from any of the threads. Ctrl-C stops all the runs. A progress bar
        appears after a second in a terminal or notebook, unless `progress` says otherwise.
        """
        from ._map import map_forks

        return map_forks(self, codes, language, threads, progress, dict(options))

    @property
    def files(self) -> Files:
        return Files(self._snapshot)

    def hash(self) -> str:
        """A hash of the whole state, which forking, saving and replaying keep."""
        return self._snapshot.hash()

    def to_bytes(
        self,
        portable: bool = False,
        *,
        key: bytes | str | None = None,
        base: Snapshot | None = None,
    ) -> bytes:
        """The state, without grants, secrets or the files of mounts.

        `portable` embeds the guests, for machines that lack them. A `key` authenticates the bytes,
        and does not encrypt them. With a `base` they hold only what differs from that snapshot,
        and loading them needs it.
        """
        return self._snapshot.save(portable, key, _inner(base))

    def save(
        self,
        path: StrPath,
        portable: bool = False,
        *,
        key: bytes | str | None = None,
        base: Snapshot | None = None,
        store: StoreLike | None = None,
    ) -> None:
        """Writes to_bytes() atomically to a file, or to the key `path` of a store."""
        self._snapshot.save(portable, key, _inner(base), _store_of(store), path)

    @classmethod
    def from_bytes(
        cls,
        data: bytes | bytearray | memoryview,
        embedded_guests: bool = False,
        *,
        key: bytes | str | None = None,
        limits: Limits | None = None,
        files_only: bool = False,
        base: Snapshot | None = None,
        runtime: Runtime | None = None,
    ) -> Snapshot:
        """Opens stored bytes, which may be hostile, or raises SnapshotError with the cause.

        They carry no grants: give `tools`, `policy` and `mounts` to fork(). If the sandbox had a
        policy, a narrowing one or steps, fork() refuses tools without them; `policy={}` says that
        this is meant, as do `narrow={}` and `steps=[]` for one of the three. `embedded_guests`
        consents to compiling guests that they bring. `limits` is the most that they may ask for.
        `files_only` leaves out the interpreters, so that no guest is needed. `base` is in the
        state from which the bytes were saved as a difference.
        """
        if isinstance(data, str):
            raise InvalidTypeError("data must be bytes; Snapshot.load() takes a path")
        options = (key, pack(limits), embedded_guests, files_only, _inner(base))
        return cls(core_of(runtime).from_bytes(data, *options))

    @classmethod
    def load(
        cls,
        path: StrPath,
        embedded_guests: bool = False,
        *,
        key: bytes | str | None = None,
        limits: Limits | None = None,
        files_only: bool = False,
        base: Snapshot | None = None,
        runtime: Runtime | None = None,
        store: StoreLike | None = None,
    ) -> Snapshot:
        """from_bytes() of a file, or of the key `path` of a store."""
        options = (key, pack(limits), embedded_guests, files_only, _inner(base))
        return cls(core_of(runtime).load(_store_of(store), path, *options))

    def __reduce__(self) -> tuple[Callable[[bytes], Snapshot], tuple[bytes]]:
        return _unpickle, (self.to_bytes(),)

    def __copy__(self) -> Snapshot:
        return self

    def __deepcopy__(self, memo: object) -> Snapshot:
        return self


def _inner(base: object) -> object:
    return base._snapshot if isinstance(base, Snapshot) else base


def _unpickle(
    data: bytes, base: Snapshot | None = None, runtime: Runtime | None = None
) -> Snapshot:
    """A pickle can run any code, so it is trusted with its own limits too."""
    size, count, seconds = 1 << 60, (1 << 32) - 1, 1e9
    most = Limits(
        timeout=seconds,
        output=size,
        memory=size,
        disk=size,
        tool_calls=count,
        processes=count,
        tool_wait=4 * seconds,
    )
    return Snapshot.from_bytes(data, limits=most, base=base, runtime=runtime)


def inspect(path: StrPath, *, key: bytes | str | None = None) -> dict[str, Any]:
    """Describes a snapshot file or a journal: its kind, format, size and guests, and more."""
    return _core.inspect(path, key)
