"""What goes from the driver to the workers: states, and the grants that stored states lack."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import ray
from ray import cloudpickle

from .._errors import Error, HostError, InvalidError, InvalidTypeError
from .._map import FORK_OPTIONS
from .._runtime import Runtime
from .._sandbox import Sandbox, Snapshot, _unpickle
from .._search import check_snapshot

_HOST_OPTIONS = ("mounts", "packages", "store")
_RUN_OPTIONS = frozenset(("timeout", "stdin", "inputs", "name", "args", "check"))


@dataclass(frozen=True)
class State:
    """A snapshot in the object store. Ray fetches the references in it only on request."""

    base: ray.ObjectRef[bytes]
    difference: ray.ObjectRef[bytes] | None = None


def check_connected() -> None:
    if not ray.is_initialized():
        # Left to itself Ray would start a cluster, with whatever it reports and listens on.
        raise InvalidError("Ray is not connected: call ray.init() first")


_sent: weakref.WeakKeyDictionary[Snapshot, tuple[str, ray.ObjectRef[bytes]]]
_sent = weakref.WeakKeyDictionary()


def send(snapshot: Snapshot, base: Snapshot | None = None) -> State:
    """A base stays in the object store while its Snapshot lives, so later jobs find it there."""
    check_connected()
    if base is not None and base is not snapshot:
        check_snapshot(base, "base")
        return State(send(base).base, ray.put(snapshot.to_bytes(base=base)))
    connection = ray.get_runtime_context().get_worker_id()
    known = _sent.get(snapshot)
    if not known or known[0] != connection:
        known = _sent[snapshot] = connection, ray.put(snapshot.to_bytes())
    return State(known[1])


def check_run_options(options: dict[str, Any]) -> None:
    if options.get("on_output") is not None:
        raise InvalidError("on_output cannot be used on a cluster; the result has the output")
    if unknown := options.keys() - _RUN_OPTIONS - {"on_output"}:
        raise InvalidTypeError(f"unexpected keyword argument {unknown.pop()!r}")


@dataclass(frozen=True)
class Job:
    """All that a fork needs beyond its snapshot's bytes."""

    access: dict[str, Any]
    narrowings: tuple[Any, ...]
    has_budgets: bool
    run_options: dict[str, Any]

    @classmethod
    def of(cls, snapshot: Snapshot, options: dict[str, Any]) -> tuple[Job, Snapshot]:
        """The job, and the state that the options make of the snapshot, which is that very object
        if they change none of it. Wrong options fail here, before any task has begun."""
        check_snapshot(snapshot)
        given = {name: value for name, value in options.items() if value is not None}
        if "record" in given:
            raise InvalidError("record cannot be used on a cluster: a journal has one writer")
        forking = {name: given.pop(name) for name in FORK_OPTIONS & {*given}}
        check_run_options(given)
        for name in {"mounts", "packages"} & {*forking}:
            if isinstance(forking[name], Iterator):
                forking[name] = list(forking[name])
        with snapshot.fork(**forking) as box:
            grants = box._grants
            if forking.keys() & {"files", "env", "limits", "seed"}:
                snapshot = box.snapshot()
        access = grants.options() if grants else {}
        access |= {name: forking[name] for name in _HOST_OPTIONS if name in forking}
        has_budgets = bool(grants or forking.get("fresh"))
        return cls(access, grants.narrowings if grants else (), has_budgets, given), snapshot

    def send(self) -> ray.ObjectRef[bytes]:
        check_connected()
        try:
            data = cloudpickle.dumps(self)  # type: ignore[no-untyped-call]
        except Exception as error:
            raise InvalidTypeError(
                f"the job's tools and options cannot be sent to the workers: {error}. Let a tool "
                "open its connections and locks when it is called"
            ) from error
        return ray.put(data)

    def open(self, snapshot: Snapshot, fresh: bool = False) -> Sandbox:
        box = snapshot.fork(**self.access, fresh=fresh)
        for policy in self.narrowings:
            with box as wider:
                box = wider.fork(narrow=policy)
        return box

    def granted(self, snapshot: Snapshot) -> Snapshot:
        with self.open(snapshot) as box:
            return box.snapshot()

    def receive(self, difference: bytes, base: Snapshot, runtime: Runtime | None) -> Snapshot:
        return self.granted(_unpickle(difference, base, runtime))


@contextlib.contextmanager
def own_errors() -> Iterator[None]:
    """Raises what a worker raised as it would be raised locally, and Ray's faults as HostError."""
    try:
        yield
    except ray.exceptions.RayError as error:
        cause = getattr(error, "cause", None)
        if isinstance(cause, Error):
            raise cause from None
        raise HostError(f"Ray could not finish the work: {error}") from error
