"""What multiprocessing needs of its C module: semaphores that processes share."""

import errno
import os
import sys
from operator import index
from threading import get_ident
from typing import Any, Self

import _ortet
from _ortetlib.concurrency import scheduler

_RECURSIVE_MUTEX, _SEMAPHORE = range(2)

flags: dict[str, int] = {}


class SemLock:
    """It is a descriptor, and has no name: a spawned child is handed it as it is a pipe."""

    SEM_VALUE_MAX = 2**31 - 1
    name = None
    _descriptor = -1
    _holder = _held = 0

    def __init__(self, kind: int, value: int, maxvalue: int, name: str, unlink: bool) -> None:
        if kind not in (_RECURSIVE_MUTEX, _SEMAPHORE):
            raise ValueError("unrecognized kind")
        if index(value) < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        self.kind, self.maxvalue = kind, maxvalue
        self._descriptor = _ortet.semaphore()
        _ortet.semaphore_add(self._descriptor, value, value)

    @classmethod
    def _rebuild(cls, handle: Any, kind: int, maxvalue: int, name: None) -> Self:
        self = cls.__new__(cls)
        self.kind, self.maxvalue = kind, maxvalue
        self._descriptor = handle.detach()
        return self

    @property
    def handle(self) -> Any:
        context = sys.modules["multiprocessing.context"]
        if context.get_spawning_popen() is None:
            return self._descriptor
        return context.reduction.DupFd(self._descriptor)

    def __del__(self, close: Any = os.close) -> None:
        if self._descriptor >= 0:
            close(self._descriptor)

    def __reduce__(self) -> Any:
        raise TypeError("cannot pickle '_multiprocessing.SemLock' object")

    def _take(self) -> bool:
        return _ortet.semaphore_add(self._descriptor, -1, 0) is not None

    def acquire(self, block: bool = True, timeout: float | None = None) -> bool:
        if self.kind != _RECURSIVE_MUTEX or not self._is_mine():
            if not self._take() and not (
                block and scheduler.until(self._take, [self._descriptor], timeout=timeout)
            ):
                return False
            self._holder = get_ident()
        self._held += 1
        return True

    def release(self) -> None:
        if self.kind == _RECURSIVE_MUTEX and not self._is_mine():
            raise AssertionError("attempt to release recursive lock not owned by thread")
        # Another thread may take it as soon as it is free, so the count is put right first.
        self._held -= 1
        if self.kind == _RECURSIVE_MUTEX and self._held:
            return
        if _ortet.semaphore_add(self._descriptor, 1, self.maxvalue) is None:
            self._held += 1
            raise ValueError("semaphore or lock released too many times")

    def __enter__(self) -> bool:
        return self.acquire()

    def __exit__(self, kind: object = None, value: object = None, trace: object = None) -> None:
        self.release()

    def _count(self) -> int:
        return self._held

    def _is_mine(self) -> bool:
        return self._held > 0 and self._holder == get_ident()

    def _get_value(self) -> int | None:
        return _ortet.semaphore_add(self._descriptor, 0, 0)

    def _is_zero(self) -> bool:
        return self._get_value() == 0

    def _after_fork(self) -> None:
        self._held = 0


def sem_unlink(name: str, /) -> None:
    """No semaphore has a name."""
    raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
