"""The supervisor's line to the host, which is the run's standard input and output.

machine.py describes the messages. A wait for the run's input cannot be combined with other waits,
so a process of its own, the pump, copies that input to a pipe.
"""

import errno
import json
import os
import signal
import struct
from collections.abc import Iterator
from typing import Any

from _ortetlib.process.children import EXECUTABLE, launch

Head = dict[str, Any]

PIECE = 64 << 10
_HEADER = struct.Struct("<III")
_PUMP = (
    f"import os\nwhile d := os.read(0, {PIECE}):\n while d: d = d[os.write(1, d):]"  # ps shows it
)
_encode = json.JSONEncoder(separators=(",", ":")).encode
_decode = json.JSONDecoder().decode

pump_pid = 0
pump_output = -1
held: set[str] = set()  # requests whose clients are not keeping up
has_finished = False  # some request has, since the watchers last looked

_taken = 0
_received = bytearray()
_unsent = bytearray()


def begin(first: bytes) -> None:
    global _taken
    _taken = 0
    _received[:] = first
    _unsent.clear()


def drop_input() -> None:
    _received.clear()


def start_pump() -> None:
    global pump_pid, pump_output
    if pump_pid:
        return
    output, theirs = os.pipe()
    try:
        # Under a name of its own, which `pkill python` does not match.
        pump_pid = launch(EXECUTABLE, ["envd", "-Ic", _PUMP], {}, "/", {0: 0, 1: theirs}, 0)
        pump_output = output
    except OSError:
        os.close(output)
        raise
    finally:
        os.close(theirs)


def continue_pump() -> None:
    """A command may have stopped it, and nobody could then ask for anything."""
    if pump_pid:
        os.kill(pump_pid, signal.SIGCONT)


def stop_pump() -> None:
    """The host sends again what has not been taken."""
    global pump_pid
    if pump_pid:
        pid, pump_pid = pump_pid, 0
        os.close(pump_output)
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)


def receive() -> bool:
    """False if the pump has been killed."""
    data = os.read(pump_output, PIECE)
    _received.extend(data)
    return bool(data)


def requests() -> Iterator[tuple[Head, bytes]]:
    global _taken
    while len(_received) >= _HEADER.size:
        _, head_size, data_size = _HEADER.unpack_from(_received)
        middle = _HEADER.size + head_size
        if len(_received) < middle + data_size:
            return
        head = _decode(_received[_HEADER.size : middle].decode())
        data = bytes(_received[middle : middle + data_size])
        del _received[: middle + data_size]
        _taken += 1
        yield head, data


def send(id: str, kind: str, data: bytes = b"", **fields: object) -> None:
    global has_finished
    has_finished |= kind == "done"
    head = _encode({"id": id, "kind": kind, **fields}).encode()
    _unsent.extend(b"".join((_HEADER.pack(_taken, len(head), len(data)), head, data)))
    if len(_unsent) > PIECE:
        flush()


def failure_of(error: Exception) -> Head:
    """The fields of a "failed"."""
    if isinstance(error, OSError):
        message = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
        return {"error": errno.errorcode.get(error.errno or 0, ""), "message": message}
    if isinstance(error, MemoryError):
        return {"error": "ENOMEM", "message": "the sandbox is out of memory"}
    return {"error": "EINVAL", "message": str(error)}


def flush() -> None:
    while _unsent:
        del _unsent[: os.write(1, _unsent)]
