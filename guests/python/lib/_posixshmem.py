"""POSIX shared memory, which as on Linux is a file in /dev/shm."""

import errno
import os


def _file_of(path: str) -> str:
    name = path.lstrip("/")
    if not name or "/" in name:
        raise OSError(errno.EINVAL, os.strerror(errno.EINVAL), path)
    return "/dev/shm/" + name


def shm_open(path: str, flags: int, mode: int = 0o777) -> int:
    try:
        return os.open(_file_of(path), flags | os.O_NOFOLLOW, mode)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None


def shm_unlink(path: str, /) -> None:
    try:
        os.unlink(_file_of(path))
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
