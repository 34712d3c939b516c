"""multiprocessing's usual classes, on threads.

Arguments and results are copied, as they would be between processes. Global variables are shared.
"""

import copy
import os
import queue
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, as_completed, wait
from contextlib import nullcontext
from types import SimpleNamespace
from typing import Any, Self

from .threads import unpinned

_DEFAULT_WORKERS = 4


class _Shared:
    """For what processes have in common, so that it is passed on and not copied."""

    def __deepcopy__(self, memo: object) -> Self:
        return self


def _copy(value: Any) -> Any:
    try:
        return copy.deepcopy(value)
    except TypeError:  # it holds a lock or the like, which processes would share
        return value


def _call_with_copies(function: Any, args: Iterable[Any], kwargs: dict[str, Any]) -> Any:
    return _copy(unpinned(function)(*args, **kwargs))


class ProcessPoolExecutor(ThreadPoolExecutor):
    def __init__(
        self,
        max_workers: int | None = None,
        mp_context: object = None,
        initializer: Any = None,
        initargs: tuple[Any, ...] = (),
        *,
        max_tasks_per_child: int | None = None,
    ) -> None:
        super().__init__(max_workers, "Process", initializer, initargs)

    def submit(self, fn: Any, /, *args: Any, **kwargs: Any) -> Future[Any]:
        return super().submit(_call_with_copies, fn, [_copy(arg) for arg in args], _copy(kwargs))


class AsyncResult:
    def __init__(
        self, futures: list[Future[Any]], single: bool, callbacks: tuple[Any, Any]
    ) -> None:
        self._futures, self._single, self._callbacks = futures, single, callbacks
        self._left = len(futures)
        for future in futures:
            future.add_done_callback(self._count)

    def _count(self, future: Future[Any]) -> None:
        self._left -= 1
        if self._left or future.cancelled():
            return
        on_value, on_error = self._callbacks
        try:
            value = self.get()
        except Exception as error:
            if on_error:
                on_error(error)
        else:
            if on_value:
                on_value(value)

    def ready(self) -> bool:
        return all([future.done() for future in self._futures])

    def successful(self) -> bool:
        if not self.ready():
            raise ValueError(f"{self!r} not ready")
        return not any(future.exception() for future in self._futures)

    def wait(self, timeout: float | None = None) -> None:
        wait(self._futures, timeout)

    def get(self, timeout: float | None = None) -> Any:
        if self._left and wait(self._futures, timeout).not_done:
            raise sys.modules["multiprocessing"].TimeoutError
        values = [future.result() for future in self._futures]
        return values[0] if self._single else values


class Pool:
    _executor_type: Any = ProcessPoolExecutor

    def __init__(
        self,
        processes: int | None = None,
        initializer: Any = None,
        initargs: tuple[Any, ...] = (),
        maxtasksperchild: int | None = None,
        context: object = None,
    ) -> None:
        if processes is not None and processes < 1:
            raise ValueError("Number of processes must be at least 1")
        self._processes = processes or _DEFAULT_WORKERS
        self._executor = self._executor_type(
            self._processes, initializer=initializer, initargs=initargs
        )
        self._running = True

    def _submit(self, func: Any, calls: Iterable[Any], kwds: Any = None) -> list[Future[Any]]:
        if not self._running:
            raise ValueError("Pool not running")
        return [self._executor.submit(func, *args, **(kwds or {})) for args in calls]

    def apply_async(
        self,
        func: Any,
        args: Any = (),
        kwds: Any = None,
        callback: Any = None,
        error_callback: Any = None,
    ) -> AsyncResult:
        return AsyncResult(self._submit(func, [args], kwds), True, (callback, error_callback))

    def starmap_async(
        self,
        func: Any,
        iterable: Iterable[Any],
        chunksize: int | None = None,
        callback: Any = None,
        error_callback: Any = None,
    ) -> AsyncResult:
        return AsyncResult(self._submit(func, iterable), False, (callback, error_callback))

    def map_async(
        self, func: Any, iterable: Iterable[Any], *args: Any, **kwargs: Any
    ) -> AsyncResult:
        return self.starmap_async(func, zip(iterable), *args, **kwargs)

    def apply(self, func: Any, args: Any = (), kwds: Any = None) -> Any:
        return self.apply_async(func, args, kwds).get()

    def map(self, func: Any, iterable: Iterable[Any], chunksize: int | None = None) -> Any:
        return self.map_async(func, iterable).get()

    def starmap(self, func: Any, iterable: Iterable[Any], chunksize: int | None = None) -> Any:
        return self.starmap_async(func, iterable).get()

    def imap(self, func: Any, iterable: Iterable[Any], chunksize: int = 1) -> Iterator[Any]:
        return (future.result() for future in self._submit(func, zip(iterable)))

    def imap_unordered(self, func: Any, iterable: Any, chunksize: int = 1) -> Iterator[Any]:
        return (future.result() for future in as_completed(self._submit(func, zip(iterable))))

    def close(self) -> None:
        self._running = False
        self._executor.shutdown(wait=False)

    def terminate(self) -> None:
        self._running = False
        self._executor.shutdown(wait=False, cancel_futures=True)

    def join(self) -> None:
        if self._running:
            raise ValueError("Pool is still running")
        self._executor.shutdown()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.terminate()


class ThreadPool(Pool):
    _executor_type = ThreadPoolExecutor


class Process(threading.Thread):
    exitcode: int | None = None

    def start(self) -> None:
        self._args = tuple(_copy(arg) for arg in self._args)  # type: ignore[has-type]
        self._kwargs = _copy(self._kwargs)  # type: ignore[has-type]
        run = self.run

        def run_for_status() -> None:
            try:
                run()
                self.exitcode = 0
            except SystemExit as request:
                self.exitcode = (
                    request.code if isinstance(request.code, int) else bool(request.code)
                )
            except Exception:
                self.exitcode = 1
                print(f"Process {self.name}:", file=sys.stderr)
                traceback.print_exc()

        vars(self)["run"] = run_for_status
        super().start()

    @property
    def pid(self) -> int | None:
        return self.ident and os.getpid() + self.ident

    def terminate(self) -> None:
        if self.is_alive():
            raise OSError("a Process in this sandbox is a thread, and cannot be ended from outside")

    kill = terminate

    def close(self) -> None:
        pass


class Queue(_Shared, queue.Queue[Any]):
    def _put(self, item: Any) -> None:
        super()._put(_copy(item))

    def close(self) -> None:
        pass

    join_thread = cancel_join_thread = close


class Connection(_Shared):
    def __init__(self, incoming: Queue, outgoing: Queue) -> None:
        self._incoming, self._outgoing = incoming, outgoing

    def send(self, obj: Any) -> None:
        self._outgoing.put(obj)

    def recv(self) -> Any:
        return self._incoming.get()

    def poll(self, timeout: float | None = 0.0) -> bool:
        with self._incoming.not_empty:
            return bool(self._incoming.not_empty.wait_for(self._incoming._qsize, timeout))

    def close(self) -> None:
        pass


def _pipe(duplex: bool = True) -> tuple[Connection, Connection]:
    there, back = Queue(), Queue()
    return Connection(there, back), Connection(back, there)


class _Locked(_Shared):
    def __init__(self) -> None:
        self._lock = threading.RLock()

    def get_lock(self) -> Any:
        return self._lock


class Value(_Locked):
    def __init__(self, typecode_or_type: object, value: Any = 0, *, lock: object = True) -> None:
        super().__init__()
        self.value = value


class Array(_Locked, list[Any]):
    def __init__(self, typecode: object, size_or_initializer: Any, *, lock: object = True) -> None:
        super().__init__()
        zero = 0.0 if typecode in ("d", "f") else 0
        is_size = isinstance(size_or_initializer, int)
        self.extend([zero] * size_or_initializer if is_size else size_or_initializer)


def _shared(kind: type) -> Callable[..., Any]:
    return type(kind.__name__, (_Shared, kind), {})


_PRIMITIVES = {
    **{n: getattr(threading, n) for n in ("Lock", "RLock", "Condition", "Event", "Barrier")},
    **{n: getattr(threading, n) for n in ("Semaphore", "BoundedSemaphore")},
    **dict.fromkeys(("Queue", "JoinableQueue", "SimpleQueue"), Queue),
    "Array": Array,
    "Pool": Pool,
    "Value": Value,
}


class Manager(nullcontext[Any]):
    def __init__(self) -> None:
        super().__init__(self)
        vars(self).update(_PRIMITIVES, dict=_shared(dict), list=_shared(list))
        self.Namespace = _shared(SimpleNamespace)

    def shutdown(self) -> None:
        pass


def adapt_multiprocessing(package: Any) -> None:
    real_current_process = package.current_process

    def current_process() -> Any:
        thread = threading.current_thread()
        return thread if isinstance(thread, Process) else real_current_process()

    vars(package).update(
        _PRIMITIVES,
        Manager=Manager,
        Pipe=_pipe,
        Process=Process,
        current_process=current_process,
        get_context=lambda method=None: package,
        set_start_method=lambda method, force=False: None,
    )
