"""A sandbox that lives in a Ray actor."""

from __future__ import annotations

import asyncio
import contextlib
import threading
from collections.abc import Iterator, Mapping
from typing import Any

import ray

from .. import _sandbox
from .._calls.decisions import Answer
from .._errors import ClosedError, InvalidError
from .._files import Files
from .._result import Call, Result
from .._runtime import Runtime
from .._sandbox import Snapshot
from ._job import Job, State, charge, check_run_options, own_errors, send, send_with_budgets
from ._worker import base_of, job_of, snapshot_of


class _Actor:
    """Calls run one at a time and in order, except those that stop a run."""

    def __init__(self, state: State, jobs: list[ray.ObjectRef[bytes]]) -> None:
        self._state, self._job = state, jobs[0]
        self._opened: _sandbox.Sandbox | None = None
        self._lock = threading.Lock()

    def _box(self) -> _sandbox.Sandbox:
        """Opened on first use, as Ray would turn an error in __init__ into the actor's death."""
        with self._lock:
            if not self._opened:
                self._opened = job_of(self._job).open(snapshot_of(self._state))
            return self._opened

    def run(self, code: str | bytes, language: str, options: dict[str, Any]) -> Result:
        return self._box().run(code, language, **job_of(self._job).run_options | options)

    def resume(self, decisions: dict[int, bool | Answer]) -> Result:
        return self._box().resume(decisions)

    def pending(self) -> list[Call]:
        return self._box().pending

    def describe(self) -> str:
        return self._box().describe()

    def files(self, method: str, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        return getattr(self._box().files, method)(*args, **keywords)

    def difference(self) -> bytes:
        return self._box().snapshot().to_bytes(base=base_of(self._state.base))

    @ray.method(concurrency_group="control")
    def interrupt(self) -> None:
        self._box().interrupt()


_RemoteActor: Any = ray.remote(concurrency_groups={"control": 1})(_Actor)  # type: ignore[call-overload]


class _Files:
    """The methods of ortet.Files. A path on the host is one on the actor's node."""

    def __init__(self, box: Sandbox) -> None:
        self._box = box

    def __getattr__(self, method: str) -> Any:
        if method.startswith("_") or not hasattr(Files, method):
            raise AttributeError(f"files has no method {method!r}")
        return lambda *args, **keywords: self._box._call("files", method, args, keywords)


class Sandbox:
    """A sandbox in a Ray actor: a fork of `snapshot`, or a new one.

    The options are those of fork(), and those of run() as defaults for each run. `base` and
    `runtime` are as in beam_search(), and `ray_options` are the actor's. If its process dies the
    state is lost, calls raise HostError, and nothing is retried. It can be passed to other tasks.
    """

    def __init__(
        self,
        snapshot: Snapshot | None = None,
        *,
        base: Snapshot | None = None,
        ray_options: Mapping[str, Any] | None = None,
        runtime: Runtime | None = None,
        **options: Any,
    ) -> None:
        if snapshot is None:
            with _sandbox.Sandbox(runtime=runtime) as box:
                snapshot = box.snapshot()
        for name in "max_restarts", "max_task_retries":
            if (ray_options or {}).get(name):
                raise InvalidError(
                    f"{name} cannot be used: the actor would lose its state without a word, and "
                    "repeat the effects of a run"
                )
        job, start, root = Job.of(snapshot, options)
        base = base or snapshot
        self._base: Snapshot | None = base
        self._root: Snapshot | None = root
        self._charged: set[int] = set()
        self._runtime = runtime
        has_budgets = job.shares_budgets or job.is_fresh
        self._state = send_with_budgets(root, start, base) if has_budgets else send(start, base)
        self._job = job.send()
        self._actor = _RemoteActor.options(**ray_options or {}).remote(self._state, [self._job])

    def __getstate__(self) -> dict[str, Any]:
        # The base is in the object store.
        return {**vars(self), "_base": None, "_root": None, "_runtime": None}

    def _counted(self, result: Result) -> Result:
        """Charges the budgets here. A run that resumes lists the calls before its pause again."""
        if self._root:
            charge(self._root, (call for call in result.calls if call.id not in self._charged))
        self._charged = {call.id for call in result.calls}
        return result

    def _send(self, method: str, *args: object) -> Any:
        if self._actor is None:
            raise ClosedError("the sandbox is closed")
        return getattr(self._actor, method).remote(*args)

    @contextlib.contextmanager
    def _waiting(self) -> Iterator[None]:
        try:
            with own_errors():
                yield
        except (KeyboardInterrupt, asyncio.CancelledError):
            if self._actor is not None:
                self._send("interrupt")
            raise

    def _call(self, method: str, *args: object) -> Any:
        with self._waiting():
            return ray.get(self._send(method, *args))

    def submit(
        self, code: str | bytes, language: str = "python", **options: Any
    ) -> ray.ObjectRef[Result]:
        """Queues a run and returns at once; ray.get() gives its Result."""
        check_run_options(options)
        queued: ray.ObjectRef[Result] = self._send("run", code, language, options)
        return queued

    def run(self, code: str | bytes, language: str = "python", **options: Any) -> Result:
        with self._waiting():
            return self._counted(ray.get(self.submit(code, language, **options)))

    async def arun(self, code: str | bytes, language: str = "python", **options: Any) -> Result:
        """Cancelling the task interrupts the run in progress."""
        with self._waiting():
            return self._counted(await self.submit(code, language, **options))

    def python(self, code: str | bytes, **options: Any) -> Result:
        return self.run(code, "python", **options)

    def js(self, code: str | bytes, **options: Any) -> Result:
        return self.run(code, "js", **options)

    def ts(self, code: str | bytes, **options: Any) -> Result:
        return self.run(code, "ts", **options)

    def shell(self, code: str | bytes, **options: Any) -> Result:
        return self.run(code, "shell", **options)

    @property
    def pending(self) -> list[Call]:
        return list(self._call("pending"))

    def resume(self, decisions: Mapping[int, bool | Answer]) -> Result:
        return self._counted(self._call("resume", decisions))

    def describe(self) -> str:
        return str(self._call("describe"))

    @property
    def files(self) -> _Files:
        return _Files(self)

    def snapshot(self) -> Snapshot:
        """The state as a local snapshot with the same grants. Only its difference travels."""
        difference = self._call("difference")
        base = self._base or base_of(self._state.base)
        return job_of(self._job).receive(difference, base, self._runtime, self._root)

    def interrupt(self) -> None:
        """Stops the run in progress, if there is one."""
        self._call("interrupt")

    def close(self) -> None:
        """Ends the actor, and with it any run."""
        actor, self._actor = self._actor, None
        if actor is not None:
            ray.kill(actor)

    def __enter__(self) -> Sandbox:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
