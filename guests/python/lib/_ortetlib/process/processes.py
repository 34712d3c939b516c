"""Fits multiprocessing to an interpreter whose runs end, but which itself never exits."""

import os
import sys
import threading
from functools import wraps
from importlib import import_module
from select import PIPE_BUF
from types import FunctionType, ModuleType
from typing import Any

import _ortet

from ..concurrency import scheduler
from . import children

_MAIN_TEXT = "init_main_from_text"

# In a spawned child, what its parent gave as the main module.
_given_text: tuple[str, bytes] | None = None


def adapt_util(util: Any) -> None:
    def spawnv_passfds(path: Any, args: Any, passfds: Any) -> int:
        return children.launch(path, args, None, None, {n: n for n in (0, 1, 2, *passfds)})

    # Whichever thread drops a pool or a manager shuts it down, and must not be left halfway.
    finalize = util.Finalize.__call__
    finalizing: list[scheduler.Strand] = []

    @wraps(finalize)
    def finalize_whole(self: Any, *args: Any) -> Any:
        finalizing.append(me := scheduler.current())
        try:
            return finalize(self, *args)
        finally:
            finalizing.remove(me)

    util.spawnv_passfds, util.Finalize.__call__ = spawnv_passfds, finalize_whole
    scheduler.obligations.append(lambda: any(each in scheduler.threads for each in finalizing))


def adapt_connection(connection: Any) -> None:
    """A thread that waits in Python, and not in os.read(), is only memory and outlasts the run."""

    def read(descriptor: int, size: int) -> bytes:
        scheduler.until(lambda: _ortet.poll([descriptor], [], 0, False), [descriptor])
        return connection.Connection._read(descriptor, size)  # type: ignore[no-any-return]

    def write(descriptor: int, data: Any) -> int:
        whole = memoryview(data)
        for at in range(0, len(whole), PIPE_BUF):
            scheduler.until(lambda: _ortet.poll([], [descriptor], 0, False), (), [descriptor])
            piece = whole[at : at + PIPE_BUF]
            if (done := connection.Connection._write(descriptor, piece)) < len(piece):
                return at + done  # type: ignore[no-any-return]
        return len(whole)

    connection.Connection._recv.__defaults__ = (read,)
    connection.Connection._send.__defaults__ = (write,)


def adapt_pool(pool: Any) -> None:
    """The same for a worker that is at a job when a run ends, and would be inside map()."""

    @wraps(pool.mapstar)
    def mapstar(job: Any) -> list[Any]:
        function, items = job
        return [function(item) for item in items]

    @wraps(pool.starmapstar)
    def starmapstar(job: Any) -> list[Any]:
        function, items = job
        return [function(*item) for item in items]

    pool.mapstar, pool.starmapstar = mapstar, starmapstar


def adapt_resource_tracker(tracker: Any) -> None:
    """The tracker tidies up once its parent has exited, so a resident has no use for one."""
    ensure_running = tracker.ResourceTracker.ensure_running

    @wraps(ensure_running)
    def ensure_if_needed(self: Any) -> None:
        if self._fd is None and _ortet.is_resident():
            self._fd = os.open(os.devnull, os.O_WRONLY)
        ensure_running(self)

    tracker.ResourceTracker.ensure_running = ensure_if_needed
    tracker.ensure_running = tracker._resource_tracker.ensure_running


def adapt_joblib(helpers: Any) -> None:
    """It then runs jobs in turn. Its workers would gain nothing on one core, and need semaphores
    with names."""
    helpers.mp = None


# ---- The end of a run. It waits for what a program's exit would, and leaves the rest standing.

_SERVERS = "_process_worker", "BaseManager._run_server"


def adapt_process(process: Any) -> None:
    start, bootstrap = process.BaseProcess.start, process.BaseProcess._bootstrap

    @wraps(start)
    def note_and_start(self: Any) -> None:
        target = getattr(getattr(self, "_target", None), "__qualname__", "")
        self._is_awaited = not (self.daemon or target in _SERVERS)
        start(self)

    @wraps(bootstrap)
    def detach_and_run(self: Any, parent_sentinel: int | None = None) -> Any:
        _ortet.detach_process(not self._is_awaited)
        return bootstrap(self, parent_sentinel)

    process.BaseProcess._is_awaited = True
    process.BaseProcess.start, process.BaseProcess._bootstrap = note_and_start, detach_and_run


def adapt_forkserver(forkserver: Any) -> None:
    serve = forkserver.main

    @wraps(serve)
    def detach_and_serve(*args: Any, **kwargs: Any) -> None:
        _ortet.detach_process(True)
        serve(*args, **kwargs)

    forkserver.main = detach_and_serve


def _is_feeding() -> bool:
    """What is stuck in a queue can wait for the next run, unless a child may be about to read."""
    feeders = [t._handle.strand for t in threading.enumerate() if t.name == "QueueFeederThread"]  # type: ignore[attr-defined]
    if any(map(scheduler.is_watching, feeders)):
        active = sys.modules["multiprocessing.process"].active_children()
        if any(child._is_awaited for child in active):
            return True
    return any(map(scheduler.is_ready, feeders))


def adapt_queues(queues: Any) -> None:
    scheduler.obligations.append(_is_feeding)


def adapt_executor(executor: Any) -> None:
    def has_work() -> bool:
        return any(
            manager.pending_work_items or not scheduler.is_watching(manager._handle.strand)
            for manager in executor._threads_wakeups
            if manager.is_alive()
        )

    def start_as_daemon(manager: Any) -> None:
        manager.daemon = True
        threading.Thread.start(manager)

    executor._ExecutorManagerThread.start = start_as_daemon
    scheduler.obligations.append(has_work)


# ---- The start methods spawn and forkserver, whose children import the main module again.


def _main_text() -> tuple[str, bytes] | None:
    """The name and text of the main module, if that is a run and so has no file."""
    source = _ortet.newest_source()
    if source is None or any(sys.orig_argv):
        return _given_text
    return "".join(source), source.text


def _is_script(text: tuple[str, bytes]) -> bool:
    """Code that never asks whether it is `__main__` would start children of its own."""
    return b"__main__" in text[1]


def adapt_spawn(spawn: Any) -> None:
    describe, prepare = spawn.get_preparation_data, spawn.prepare

    @wraps(describe)
    def describe_with_text(name: str) -> Any:
        data = describe(name)
        if text := _main_text():
            data.pop("init_main_from_path", None)
            if _is_script(text):
                data[_MAIN_TEXT] = text
        return data

    @wraps(prepare)
    def prepare_from_text(data: dict[str, Any]) -> None:
        global _given_text
        prepare(data)
        if _MAIN_TEXT in data:
            _given_text = name, text = data[_MAIN_TEXT]
            spawn.old_main_modules.append(sys.modules["__main__"])
            sys.modules["__main__"] = sys.modules["__mp_main__"] = main = ModuleType("__mp_main__")
            exec(compile(text, name, "exec"), vars(main))

    spawn.get_preparation_data, spawn.prepare = describe_with_text, prepare_from_text


def _only_a_fork_has_main() -> bool:
    """Whether a run has defined what a child may need, and cannot be imported."""
    text = _main_text()
    return bool(text and not _is_script(text)) and any(
        isinstance(value, type | FunctionType) and value.__module__ == "__main__"
        for value in vars(sys.modules["__main__"]).values()
    )


def adapt_context(context: Any) -> None:
    def forking_if_need_be(start: Any) -> Any:
        def start_child(process: Any) -> Any:
            if _only_a_fork_has_main():
                return import_module("multiprocessing.popen_fork").Popen(process)
            return start(process)

        return staticmethod(start_child)

    for kind in context.SpawnProcess, context.ForkServerProcess:
        kind._Popen = forking_if_need_be(kind._Popen)
