"""What goes from the driver to the workers: states, and the grants that stored states lack."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import ray
from ray import cloudpickle

from .._errors import Error, HostError, InvalidError, InvalidTypeError
from .._grants.policy import has_budgets
from .._map import FORK_OPTIONS, RUN_OPTIONS
from .._record import several
from .._result import Call
from .._runtime import Runtime
from .._sandbox import Sandbox, Snapshot, _unpickle
from .._search import check_snapshot
from .._store import may_write, sendable

_HOST_OPTIONS = ("mounts", "packages", "store")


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


def send_with_budgets(root: Snapshot, snapshot: Snapshot, base: Snapshot) -> State:
    """The state, with what `root` and its relatives have spent by now."""
    check_snapshot(base, "base")
    with snapshot.fork(grants_of=root) as box:
        return State(send(base).base, ray.put(box.snapshot().to_bytes(base=base)))


def charge(root: Snapshot, calls: Iterable[Call]) -> None:
    """Counts calls that were made in a worker against the budgets here."""
    for call in calls:
        if call.kind == "tool":
            root._snapshot.spend(call.tool)


def check_run_options(options: dict[str, Any]) -> None:
    if options.get("on_output") is not None:
        raise InvalidError("on_output cannot be used on a cluster; the result has the output")
    if unknown := options.keys() - RUN_OPTIONS:
        raise InvalidTypeError(f"unexpected keyword argument {unknown.pop()!r}")


@dataclass(frozen=True)
class Job:
    """All that a fork needs beyond its snapshot's bytes."""

    access: dict[str, Any]
    narrowings: tuple[Any, ...]
    is_fresh: bool
    run_options: dict[str, Any]

    @classmethod
    def of(cls, snapshot: Snapshot, options: dict[str, Any]) -> tuple[Job, Snapshot, Snapshot]:
        """The job; the state that the options make of the snapshot, which is that very object if
        they change none of it; and the root, which is that state with the job's grants and budgets.
        Wrong options fail here, before any task has begun."""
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
            grants, root = box._grants, box.snapshot()
        access = grants.options() if grants else {}
        access |= {name: forking[name] for name in _HOST_OPTIONS if name in forking}
        if "store" in access:
            access["store"] = sendable(access["store"])
        job = cls(access, grants.narrowings if grants else (), bool(forking.get("fresh")), given)
        return job, root if forking.keys() & {"files", "env", "limits", "seed"} else snapshot, root

    @property
    def has_effects(self) -> bool:
        """Whether its code could change anything outside its sandbox."""
        access = self.access
        return bool(
            access.get("tools")
            or access.get("policy", {}).get("http")
            or any(mount.mode == "rw" for mount in several("mounts", access.get("mounts", ())))
            or ("store" in access and may_write(access["store"]))
        )

    @property
    def shares_budgets(self) -> bool:
        policies = self.access.get("policy", {}), *self.narrowings
        return not self.is_fresh and any(map(has_budgets, policies))

    def send(self) -> ray.ObjectRef[bytes]:
        check_connected()
        try:
            data = cloudpickle.dumps(self)  # type: ignore[no-untyped-call]
        except Error:
            raise
        except Exception as error:
            raise InvalidTypeError(
                f"the job's tools and options cannot be sent to the workers: {error}. Let a tool "
                "open its connections and locks when it is called"
            ) from error
        return ray.put(data)

    def open(self, snapshot: Snapshot) -> Sandbox:
        first, *others = self.narrowings or (None,)
        box = snapshot.fork(**self.access, narrow=first)
        for policy in others:
            with box as wider:
                box = wider.fork(narrow=policy)
        return box

    def granted(self, snapshot: Snapshot) -> Snapshot:
        with self.open(snapshot) as box:
            return box.snapshot()

    def receive(
        self, difference: bytes, base: Snapshot, runtime: Runtime | None, root: Snapshot | None
    ) -> Snapshot:
        """A worker's state, which shares the budgets of `root` if there is one."""
        loaded = _unpickle(difference, base, runtime)
        if not root:
            return self.granted(loaded)
        places = {name: self.access[name] for name in _HOST_OPTIONS if name in self.access}
        with loaded.fork(grants_of=root, **places) as box:
            return box.snapshot()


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
