"""asyncio's subprocesses."""

import asyncio
import os
import subprocess
from asyncio.base_subprocess import BaseSubprocessTransport
from typing import Any

_PIECE = 1 << 16


class _PipeTransport(asyncio.Transport):
    def __init__(self, loop: Any, pipe: Any, protocol: Any, waiter: Any) -> None:
        super().__init__({"pipe": pipe})
        self._loop, self._pipe, self._protocol = loop, pipe, protocol
        self._is_closing = self._is_lost = False
        os.set_blocking(pipe.fileno(), False)
        loop.call_soon(protocol.connection_made, self)
        loop.call_soon(lambda: waiter.cancelled() or waiter.set_result(None))

    def is_closing(self) -> bool:
        return self._is_closing

    def _lose(self, error: Exception | None = None) -> None:
        if not self._is_lost:
            self._is_closing = self._is_lost = True
            self._loop.remove_reader(self._pipe)
            self._loop.remove_writer(self._pipe)
            self._pipe.close()
            self._loop.call_soon(self._protocol.connection_lost, error)


class Reader(_PipeTransport):
    def __init__(self, loop: Any, pipe: Any, protocol: Any, waiter: Any) -> None:
        super().__init__(loop, pipe, protocol, waiter)
        self._is_paused = False
        loop.call_soon(self._watch)

    def _watch(self) -> None:
        if self.is_reading():
            self._loop.add_reader(self._pipe, self._step)

    def _step(self) -> None:
        try:
            data = os.read(self._pipe.fileno(), _PIECE)
        except BlockingIOError:
            return
        if data:
            self._protocol.data_received(data)
        else:
            self._protocol.eof_received()
            self._lose()

    def pause_reading(self) -> None:
        if self.is_reading():
            self._loop.remove_reader(self._pipe)
        self._is_paused = True

    def resume_reading(self) -> None:
        self._is_paused = False
        self._watch()

    def is_reading(self) -> bool:
        return not self._is_paused and not self._is_closing

    def close(self) -> None:
        self._lose()


class Writer(_PipeTransport):
    def __init__(self, loop: Any, pipe: Any, protocol: Any, waiter: Any) -> None:
        super().__init__(loop, pipe, protocol, waiter)
        self._unsent = bytearray()

    def _step(self) -> None:
        try:
            del self._unsent[: os.write(self._pipe.fileno(), self._unsent[:_PIECE])]
        except BlockingIOError:
            return
        except OSError as error:
            self._lose(error)
            return
        if not self._unsent:
            self._loop.remove_writer(self._pipe)
            self._protocol.resume_writing()
            if self._is_closing:
                self._lose()

    def write(self, data: Any) -> None:
        if self._is_closing or not data:
            return
        if not self._unsent:
            self._protocol.pause_writing()
            self._loop.add_writer(self._pipe, self._step)
        self._unsent += data

    def get_write_buffer_size(self) -> int:
        return len(self._unsent)

    def can_write_eof(self) -> bool:
        return True

    def close(self) -> None:
        self._is_closing = True
        if not self._unsent:
            self._lose()

    write_eof = close

    def abort(self) -> None:
        self._lose()


class _Child(BaseSubprocessTransport):
    def _start(self, args: Any, **how: Any) -> None:  # type: ignore[override]
        self._proc = subprocess.Popen(args, **how)
        self._loop._selector.children += (self,)  # type: ignore[attr-defined]

    def notice_end(self) -> bool:
        """The loop calls this before each of its waits, which a child's news ends."""
        assert self._proc is not None
        status = self._proc.poll()
        if status is None or self._pending_calls is not None:
            return False
        selector = self._loop._selector
        selector.children = tuple(child for child in selector.children if child is not self)
        if writer := self.get_pipe_transport(0):
            writer.abort()
        self._process_exited(status)
        return True


async def start(loop: Any, *how: Any, **more: Any) -> Any:
    waiter = loop.create_future()
    child = _Child(loop, *how, waiter=waiter, **more)  # type: ignore[misc]
    try:
        await waiter
    except asyncio.CancelledError:
        child.close()
        raise
    return child
