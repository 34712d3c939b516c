from __future__ import annotations

from . import _core
from ._errors import InvalidTypeError
from ._files import Files
from ._limits import Limits
from ._output import Output
from ._result import Result
from ._runtime import Runtime, default_runtime

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping, Sequence
    from typing import Any, TypedDict, TypeVar

    from typing_extensions import Unpack

    from ._types import FileMap, OnOutput

    Key = TypeVar("Key")
    Item = TypeVar("Item")

    class RunOptions(TypedDict, total=False):
        timeout: float | None
        stdin: str | bytes | None
        inputs: Mapping[str, Any] | None
        on_output: OnOutput | None
        name: str | None
        args: Sequence[str] | None

    class ForkOptions(TypedDict, total=False):
        files: FileMap | None
        env: Mapping[str, str] | None
        limits: Limits | None
        seed: int | None
        fresh: bool

    class MapOptions(RunOptions, ForkOptions, total=False):
        pass


# Seconds that a guest may run or sleep before Python gets to look at its signals.
SLICE = 0.1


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


class Sandbox:
    """Interpreters and files that last between runs, and that fork in microseconds.

    `files` maps paths to contents, and `env` is the guests' whole environment. `seed` fixes
    randomness; without it every sandbox and every fork draws its own. A sandbox runs one piece of
    code at a time; different sandboxes run in parallel on different threads.
    """

    __slots__ = ("__weakref__", "_box", "_wake")

    _box: _core.Sandbox
    _wake: Callable[[], None] | None  # ends the sleep of an arun() in progress

    def __init__(
        self,
        *,
        files: FileMap | None = None,
        env: Mapping[str, str] | None = None,
        limits: Limits | None = None,
        seed: int | None = None,
        runtime: Runtime | None = None,
    ) -> None:
        if runtime is None:
            runtime = default_runtime()
        elif not isinstance(runtime, Runtime):
            raise InvalidTypeError(f"runtime must be an ortet.Runtime, not {runtime!r}")
        self._open(runtime._runtime.sandbox, files, env, limits, seed)

    def _open(
        self,
        create: Callable[..., _core.Sandbox],
        files: FileMap | None = None,
        env: Mapping[str, str] | None = None,
        limits: Limits | None = None,
        seed: int | None = None,
        fresh: bool = False,
    ) -> Sandbox:
        if limits is not None and not isinstance(limits, Limits):
            raise InvalidTypeError(f"limits must be an ortet.Limits, not {limits!r}")
        self._wake = None
        self._box = create(limits and limits._packed, _as_dict("env", env), seed, fresh)
        if files is not None:
            try:
                tree = _core.Files(self._box)
                for path, data in (_as_dict("files", files) or {}).items():
                    tree.write(path, data)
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
        **unknown: object,
    ) -> tuple[_core.Run, Output | None]:
        if unknown:
            raise InvalidTypeError(f"unexpected keyword argument {next(iter(unknown))!r}")
        output = None if on_output is None else Output(on_output)
        if inputs is not None:
            inputs = _as_dict("inputs", inputs)
        streaming = output is not None
        run = _core.Run(self._box, language, code, timeout, stdin, inputs, name, args, streaming)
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

        Ctrl-C, or an exception from `on_output`, stops the guest and is raised here. The sandbox
        stays usable.
        """
        run, output = self._request(code, language, **options)
        with run:
            while not isinstance(event := run.step(SLICE), _core.Result):
                if isinstance(event, tuple):
                    if output:
                        _refuse_coroutine(output.feed(*event))
                elif event:
                    run.sleep(min(event, SLICE))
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

    async def arun(
        self, code: str | bytes, language: str = "python", **options: Unpack[RunOptions]
    ) -> Result:
        """run() on asyncio. `on_output` is called on the loop, and may be asynchronous.

        Cancelling the task stops the guest, and the sandbox is usable once the task has ended.
        """
        from ._async import AsyncRun

        run, output = self._request(code, language, **options)
        with run:
            driver = AsyncRun(run, self._box)
            self._wake = wake = driver.wake
            try:
                return Result(await driver.finish(output))
            finally:
                if self._wake is wake:
                    self._wake = None

    def fork(self, **options: Unpack[ForkOptions]) -> Sandbox:
        """An independent sandbox in this one's state.

        `files` are written on top. `env`, `seed` and each field of `limits` are inherited unless
        given. `fresh=True` starts a new tenant, which shares no budget and no reused memory.
        """
        return _fork(self._box.fork, options)

    def snapshot(self) -> Snapshot:
        """This sandbox's state as an immutable value."""
        return Snapshot(self._box.snapshot())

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
        """Frees the sandbox. A run in progress ends as interrupted. From any thread."""
        self._box.close()
        if wake := self._wake:
            wake()

    def __enter__(self) -> Sandbox:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> str:
        raise InvalidTypeError("a Sandbox cannot be copied or pickled; use fork() or snapshot()")


FORK_OPTIONS = frozenset(("files", "env", "limits", "seed", "fresh"))


def _fork(create: Callable[..., _core.Sandbox], options: ForkOptions) -> Sandbox:
    if options and (unknown := options.keys() - FORK_OPTIONS):
        raise InvalidTypeError(f"unexpected keyword argument {unknown.pop()!r}")
    return object.__new__(Sandbox)._open(create, **options)


class Snapshot:
    """A sandbox's state as an immutable value, from Sandbox.snapshot(). Share it among threads."""

    __slots__ = ("__weakref__", "_snapshot")

    def __init__(self, snapshot: _core.Snapshot) -> None:
        self._snapshot = snapshot

    def fork(self, **options: Unpack[ForkOptions]) -> Sandbox:
        """A new sandbox in this state; the options are those of Sandbox.fork()."""
        return _fork(self._snapshot.fork, options)

    def map(
        self,
        codes: Iterable[str | bytes],
        language: str = "python",
        *,
        threads: int | None = None,
        **options: Unpack[MapOptions],
    ) -> list[Result]:
        """Runs each piece of code in a fork of its own, and returns the results in order.

        It uses all cores, or `threads` threads. The options are those of fork() and run(), and
        `on_output` is called from any of the threads. Ctrl-C stops all the runs.
        """
        from ._map import map_forks

        return map_forks(self, codes, language, threads, dict(options))

    @property
    def files(self) -> Files:
        return Files(self._snapshot)
