"""File and I/O control on file descriptors, with Linux's numbers and structs.

CPython's own module is not used: WASI has other numbers, and a wait for a lock must let the other
threads run.
"""

import errno as _errno
import os as _os
import stat as _stat
import struct as _struct
import termios as _termios
from operator import index as _index
from typing import Any as _Any

import _ortet
from _ortetlib.concurrency import scheduler as _scheduler
from _ortetlib.system.machine import descriptor_of as _descriptor
from _ortetlib.system.machine import fail as _fail

LOCK_SH, LOCK_EX, LOCK_NB, LOCK_UN = 1, 2, 4, 8
F_DUPFD, F_GETFD, F_SETFD, F_GETFL, F_SETFL, F_GETLK, F_SETLK, F_SETLKW, F_SETOWN, F_GETOWN = range(
    10
)
F_GETLK64, F_SETLK64, F_SETLKW64 = F_GETLK, F_SETLK, F_SETLKW
F_OFD_GETLK, F_OFD_SETLK, F_OFD_SETLKW = 36, 37, 38
F_DUPFD_CLOEXEC, F_SETPIPE_SZ, F_GETPIPE_SZ = 1030, 1031, 1032
F_RDLCK, F_WRLCK, F_UNLCK = range(3)
FD_CLOEXEC = 1

_FLOCK = _struct.Struct("=hh4xqqi4x")
_PIPE_SIZE = 65536
_MOST_ARGUMENT_BYTES = 1024
_LONGEST_NAP = 0.01

# The enums of guests/process_abi.h. Its types of lock have Linux's numbers.
_OF_PROCESS, _OF_FILE, _WHOLE_FILE = range(3)
_TRY, _WAIT, _TEST = range(3)
_LOCK_COMMANDS = {
    **{F_GETLK: (_OF_PROCESS, _TEST), F_SETLK: (_OF_PROCESS, _TRY), F_SETLKW: (_OF_PROCESS, _WAIT)},
    **{
        F_OFD_GETLK: (_OF_FILE, _TEST),
        F_OFD_SETLK: (_OF_FILE, _TRY),
        F_OFD_SETLKW: (_OF_FILE, _WAIT),
    },
}
_LOCK_TYPES = {LOCK_SH: F_RDLCK, LOCK_EX: F_WRLCK, LOCK_UN: F_UNLCK}


def _ask_host(fd: int, action: int, *lock: int) -> tuple[int, int, int, int]:
    """The holder may be another thread or a program of the host's, so a wait keeps asking."""
    nap = _LONGEST_NAP / 16
    while True:
        try:
            return _ortet.lock_file(fd, _TRY if action == _WAIT else action, *lock)
        except BlockingIOError:
            if action != _WAIT:
                raise
        _scheduler.block(nap)
        nap = min(2 * nap, _LONGEST_NAP)


def _lock(
    fd: int, command: int, type: int, whence: int, start: int, length: int
) -> tuple[int, int, int, int]:
    if whence == _os.SEEK_CUR:
        start += _os.lseek(fd, 0, _os.SEEK_CUR)
    elif whence == _os.SEEK_END:
        start += _os.fstat(fd).st_size
    elif whence != _os.SEEK_SET:
        _fail(_errno.EINVAL)
    if length < 0:
        start, length = start + length, -length
    if start < 0:
        _fail(_errno.EINVAL)
    kind, action = _LOCK_COMMANDS[command]
    return _ask_host(fd, action, kind, type, start, length)


def _lock_by_struct(fd: int, command: int, data: bytes) -> bytes:
    type, whence, start, length, pid = _FLOCK.unpack_from(data.ljust(_FLOCK.size, b"\0"))
    found = _lock(fd, command, type, whence, start, length)
    if _LOCK_COMMANDS[command][1] != _TEST:
        return data
    if found[0] != F_UNLCK:
        whence, start, length, pid = _os.SEEK_SET, *found[1:]
    return (_FLOCK.pack(found[0], whence, start, length, pid) + data[_FLOCK.size :])[: len(data)]


def _bytes_of(arg: _Any, caller: str) -> bytes | None:
    """None for a number."""
    if hasattr(arg, "__index__"):
        return None
    data = arg.encode() if isinstance(arg, str) else bytes(memoryview(arg))
    if len(data) > _MOST_ARGUMENT_BYTES:
        raise ValueError(f"{caller} string arg too long")
    return data


def fcntl(fd: _Any, cmd: int, arg: _Any = 0, /) -> _Any:
    """Perform the operation `cmd` on file descriptor fd."""
    fd, cmd, data = _descriptor(fd), _index(cmd), _bytes_of(arg, "fcntl")
    if cmd in _LOCK_COMMANDS:
        return _fail(_errno.EFAULT) if data is None else _lock_by_struct(fd, cmd, data)
    if cmd in (F_GETPIPE_SZ, F_SETPIPE_SZ):
        if not _stat.S_ISFIFO(_os.fstat(fd).st_mode):
            _fail(_errno.EBADF)
        return _PIPE_SIZE if cmd == F_GETPIPE_SZ or arg <= _PIPE_SIZE else _fail(_errno.EPERM)
    result = _ortet.fcntl(fd, cmd, _index(arg) if data is None else 0)
    return result if data is None else data


def _count_unread(fd: int) -> int:
    status = _os.fstat(fd)
    if _stat.S_ISREG(status.st_mode):
        return status.st_size - _os.lseek(fd, 0, _os.SEEK_CUR)
    return status.st_size or _ortet.count_unread(fd)


def ioctl(fd: _Any, request: int, arg: _Any = 0, mutate_flag: bool = True, /) -> _Any:
    """Perform the operation `request` on file descriptor `fd`."""
    fd, data = _descriptor(fd), _bytes_of(arg, "ioctl")
    _os.fstat(fd)
    if request in (_termios.FIOCLEX, _termios.FIONCLEX):
        _os.set_inheritable(fd, request == _termios.FIONCLEX)
    elif request not in (_termios.FIONREAD, _termios.FIONBIO):
        _fail(_errno.ENOTTY)
    elif data is None:
        _fail(_errno.EFAULT)
    elif request == _termios.FIONBIO:
        _os.set_blocking(fd, not any(data[:4]))
    else:
        data = (_count_unread(fd).to_bytes(4, "little") + data[4:])[: len(data)]
    if data is None:
        return 0
    if not mutate_flag or isinstance(arg, str) or memoryview(arg).readonly:
        return data
    memoryview(arg).cast("B")[:] = data
    return 0


def flock(fd: _Any, operation: int, /) -> None:
    """Perform the lock operation `operation` on file descriptor `fd`."""
    fd, type = _descriptor(fd), _LOCK_TYPES.get(operation & ~LOCK_NB)
    if type is None:
        _fail(_errno.EINVAL)
    # The run's streams are no files, and nobody else could lock them.
    if _os.fstat(fd).st_ino:
        _ask_host(fd, _TRY if operation & LOCK_NB else _WAIT, _WHOLE_FILE, type, 0, 0)


def lockf(fd: _Any, cmd: int, len: int = 0, start: int = 0, whence: int = 0, /) -> None:
    """A wrapper around the fcntl() locking calls."""
    fd = _descriptor(fd)
    wanted = cmd if cmd == LOCK_UN else cmd & LOCK_SH or cmd & LOCK_EX
    if not wanted:
        raise ValueError("unrecognized lockf argument")
    command = F_SETLK if cmd & LOCK_NB else F_SETLKW
    _lock(fd, command, _LOCK_TYPES[wanted], whence, _index(start), _index(len))
