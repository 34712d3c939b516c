"""Calls between the front process and a worker, in both directions, over one socket.

A message is a pickle after its length. It names a function of a module, which the other side calls
with its own context as the first argument. Both sides are this program, so they trust each other.
"""

import asyncio
import contextlib
import enum
import itertools
import pickle
import struct
import traceback
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar

from .. import Error
from ._errors import WorkerLost

Answer = TypeVar("Answer")

_HEADER = struct.Struct("<QQB")  # the payload's length, the call's number, and the kind
_WINDOW = 16  # how many items a stream's producer may be ahead of its consumer


class _Kind(enum.IntEnum):
    # From the caller:
    CALL = enum.auto()
    STREAM = enum.auto()
    MORE = enum.auto()  # The consumer has taken half a window.
    CANCEL = enum.auto()
    # To the caller:
    ITEM = enum.auto()
    RETURN = enum.auto()
    RAISE = enum.auto()


_Reply = tuple[int, Any]


def _portable(error: Exception) -> Exception:
    """Ortet's own errors travel as they are. Any other is a fault, whose place matters."""
    if isinstance(error, Error | OSError):
        return error
    return RuntimeError("".join(traceback.format_exception(error)))


class Link(asyncio.Protocol):
    def __init__(self, context: object = None) -> None:
        self.context = context
        self.closed = asyncio.Event()
        self.load = 0  # calls that await their answer; a stream may be idle, and does not count
        self._transport: asyncio.Transport
        self._received = bytearray()
        self._numbers = itertools.count()
        self._callers: dict[int, Callable[[_Reply], None]] = {}
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._credits: dict[int, asyncio.Semaphore] = {}

    def connection_made(self, transport: Any) -> None:
        self._transport = transport

    def connection_lost(self, error: Exception | None) -> None:
        self.closed.set()
        for deliver in list(self._callers.values()):
            deliver((_Kind.RAISE, self._loss()))
        for task in self._tasks.values():
            task.cancel()

    def close(self) -> None:
        self._transport.abort()

    def _loss(self) -> WorkerLost:
        return WorkerLost(502, "the worker process that held the sandbox has ended, so it is lost")

    def _send(self, kind: _Kind, number: int, value: object = None) -> None:
        payload = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        if not self._transport.is_closing():
            self._transport.writelines((_HEADER.pack(len(payload), number, kind), payload))

    def data_received(self, data: bytes) -> None:
        self._received += data
        start = 0
        with memoryview(self._received) as view:
            while len(view) - start >= _HEADER.size:
                length, number, kind = _HEADER.unpack_from(view, start)
                end = start + _HEADER.size + length
                if end > len(view):
                    break
                with view[end - length : end] as payload:
                    self._take(kind, number, payload)
                start = end
        del self._received[:start]

    def _take(self, kind: int, number: int, payload: memoryview) -> None:
        try:
            value = pickle.loads(payload)
        except Exception as error:  # It fails this call, and no other.
            if kind < _Kind.ITEM:
                return self._send(_Kind.RAISE, number, _portable(error))
            kind, value = _Kind.RAISE, error
        if kind >= _Kind.ITEM:
            if deliver := self._callers.get(number):
                deliver((kind, value))
        elif kind <= _Kind.STREAM:
            self._tasks[number] = asyncio.create_task(self._answer(kind, number, *value))
        elif kind == _Kind.MORE:
            if credits := self._credits.get(number):
                for _ in range(_WINDOW // 2):
                    credits.release()
        elif task := self._tasks.get(number):
            # After its first step, so that every function that was called has begun.
            task.get_loop().call_soon(task.cancel)

    async def _answer(self, kind: int, number: int, function: Any, args: tuple[Any, ...]) -> None:
        try:
            work = function(self.context, *args)
            value = await (work if kind == _Kind.CALL else self._produce(number, work))
            self._send(_Kind.RETURN, number, value)
        except Exception as error:
            self._send(_Kind.RAISE, number, _portable(error))
        except asyncio.CancelledError:  # The caller still waits, unless it asked for this.
            self._send(_Kind.RAISE, number, RuntimeError(f"{function.__name__} was cancelled"))
        finally:
            del self._tasks[number]

    async def _produce(self, number: int, items: AsyncGenerator[Any, None]) -> None:
        self._credits[number] = credits = asyncio.Semaphore(_WINDOW - 1)
        try:
            async with contextlib.aclosing(items):
                async for item in items:
                    self._send(_Kind.ITEM, number, item)
                    await credits.acquire()
        finally:
            del self._credits[number]

    def _begin(self, kind: _Kind, call: object, deliver: Callable[[_Reply], None]) -> int:
        if self.closed.is_set():
            raise self._loss()
        number = next(self._numbers)
        self._send(kind, number, call)
        self._callers[number] = deliver
        return number

    async def call(self, function: Callable[..., Awaitable[Answer]], *args: object) -> Answer:
        """Calls begin in the order of their sending. To cancel one does not wait for its end."""
        reply: asyncio.Future[_Reply] = asyncio.get_running_loop().create_future()

        def deliver(received: _Reply) -> None:
            if not reply.done():
                reply.set_result(received)

        number = self._begin(_Kind.CALL, (function, args), deliver)
        self.load += 1
        try:
            kind, value = await reply
        except asyncio.CancelledError:
            self._send(_Kind.CANCEL, number)
            raise
        finally:
            self.load -= 1
            del self._callers[number]
        if kind == _Kind.RAISE:
            raise value
        answer: Answer = value
        return answer

    def notify(self, function: Callable[..., Awaitable[object]], *args: object) -> None:
        """A call whose outcome is of no interest, even if the other side has gone."""
        self._send(_Kind.CALL, next(self._numbers), (function, args))

    @contextlib.asynccontextmanager
    async def stream(
        self, function: Callable[..., AsyncIterator[Answer]], *args: object
    ) -> AsyncIterator[AsyncIterator[Answer]]:
        """Runs an async generator on the other side. To leave the block cancels it."""
        replies: asyncio.Queue[_Reply] = asyncio.Queue()
        number = self._begin(_Kind.STREAM, (function, args), replies.put_nowait)

        async def items() -> AsyncGenerator[Answer, None]:
            for count in itertools.count(1):
                kind, value = await replies.get()
                if kind == _Kind.RAISE:
                    raise value
                if kind == _Kind.RETURN:
                    return
                if count % (_WINDOW // 2) == 0:
                    self._send(_Kind.MORE, number)
                yield value

        try:
            yield items()
        finally:
            del self._callers[number]
            self._send(_Kind.CANCEL, number)
