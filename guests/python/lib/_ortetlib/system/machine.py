"""What `os` and `platform` know of a Linux machine with one processor and one user."""

import errno
import os
import posix
import sys
import time
from collections.abc import Iterable, Sequence
from operator import index
from typing import Any, NoReturn

import _ortet

from . import clocks, locales, usage

_USER = 1000
_PAGE = 4096
_NICEST = 19
_NO_DESCRIPTOR = -100  # ORTET_CWD
_CONSTANTS = {
    **{"PRIO_PROCESS": 0, "PRIO_PGRP": 1, "PRIO_USER": 2, "ST_RDONLY": 1, "ST_NOSUID": 2},
    **{"F_ULOCK": 0, "F_LOCK": 1, "F_TLOCK": 2, "F_TEST": 3},
    # Linux's; see open_flags.h.
    **{"O_RDONLY": 0, "O_WRONLY": 1, "O_RDWR": 2, "O_ACCMODE": 3, "O_CREAT": 0o100},
    **{"O_EXCL": 0o200, "O_NOCTTY": 0o400, "O_TRUNC": 0o1000, "O_APPEND": 0o2000},
    **{"O_NONBLOCK": 0o4000, "O_NDELAY": 0o4000, "O_DSYNC": 0o10000, "O_DIRECTORY": 0o200000},
    **{"O_NOFOLLOW": 0o400000, "O_CLOEXEC": 0o2000000, "O_SYNC": 0o4010000, "O_RSYNC": 0o4010000},
    **{"GRND_NONBLOCK": 1, "GRND_RANDOM": 2, "MFD_CLOEXEC": 1, "TMP_MAX": 238328},
    **{"RTLD_LAZY": 1, "RTLD_NOW": 2, "RTLD_LOCAL": 0, "RTLD_GLOBAL": 256},
}

_sysconf = os.sysconf
_niceness = 0
_zone: str | None = None
_added: dict[str, Any] = {}


def _in_os[F](function: F) -> F:
    _added[function.__name__] = function  # type: ignore[attr-defined]
    return function


def fail(number: int, *path: Any) -> NoReturn:
    raise OSError(number, os.strerror(number), *path)


def descriptor_of(file: Any) -> int:
    if not isinstance(file, int) and not hasattr(file, "fileno"):
        raise TypeError("argument must be an int, or have a fileno() method.")
    fd = file if isinstance(file, int) else file.fileno()
    if not isinstance(fd, int):
        raise TypeError("fileno() returned a non-integer")
    if fd < 0:
        raise ValueError(f"file descriptor cannot be a negative integer ({fd})")
    if fd >> 31:
        raise OverflowError("Python int too large to convert to C int")
    return fd


def follow_environment() -> None:
    """Does what a new process would do with its variables."""
    global _zone
    if os.environ.get("TZ") != _zone:
        _zone = os.environ.get("TZ")
        time.tzset()
    locales.follow_environment()


# ---- The machine.


@_in_os
def uname() -> os.uname_result:
    """Return an object identifying the current operating system."""
    return os.uname_result(("Linux", "sandbox", "6.0.0-ortet", "#1", "wasm32"))


@_in_os
def sysconf(name: str | int, /) -> int:
    """Return an integer-valued system configuration variable."""
    names = os.sysconf_names
    number = names.get(name) if isinstance(name, str) else name
    if number in (names["SC_PHYS_PAGES"], names["SC_AVPHYS_PAGES"]):
        total, used, _, _ = _ortet.capacity()
        return (total if number == names["SC_PHYS_PAGES"] else total - used) // _PAGE
    if number == names["SC_OPEN_MAX"]:
        import resource

        return resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return _PAGE if number == names["SC_PAGESIZE"] else _sysconf(name)


@_in_os
def getloadavg() -> tuple[float, float, float]:
    """Return average recent system load information as a tuple of three floats."""
    return 0.0, 0.0, 0.0


@_in_os
def getrandom(size: int, flags: int = 0) -> bytes:
    """Obtain a series of random bytes."""
    return os.urandom(size) if size >= 0 else fail(errno.EINVAL)


def _check_process(pid: int) -> None:
    if index(pid):
        os.getpgid(pid) if pid > 0 else fail(errno.ESRCH)


@_in_os
def sched_getaffinity(pid: int, /) -> set[int]:
    """Return the affinity of the process identified by pid (or the current process if zero)."""
    _check_process(pid)
    return {0}


@_in_os
def sched_setaffinity(pid: int, mask: Iterable[int], /) -> None:
    """Set the CPU affinity of the process identified by pid to mask."""
    processors = set(map(index, mask))
    if min(processors, default=0) < 0:
        raise ValueError("negative CPU number")
    if max(processors, default=0) >= 2**31:
        raise OverflowError("CPU number too large")
    _check_process(pid)
    if 0 not in processors:
        fail(errno.EINVAL)


@_in_os
def getpriority(which: int, who: int) -> int:
    """Return program scheduling priority."""
    return _niceness


@_in_os
def setpriority(which: int, who: int, priority: int) -> None:
    """Set program scheduling priority. Processes take turns all the same."""
    global _niceness
    if priority < _niceness:
        fail(errno.EACCES)
    if who in (0, os.getpid()):
        _niceness = min(priority, _NICEST)


@_in_os
def nice(increment: int, /) -> int:
    """Add increment to the priority of the process and return the new priority."""
    if increment < 0:
        fail(errno.EPERM)
    setpriority(0, 0, _niceness + increment)
    return _niceness


# ---- The user, who has no terminal.


@_in_os
def getlogin() -> str:
    """Return the actual login name."""
    return "user"


@_in_os
def getgroups() -> list[int]:
    """Return list of supplemental group IDs for the process."""
    return [_USER]


def _only_user(*ids: int) -> None:
    if not all(-1 <= index(each) < 2**32 for each in ids):
        raise OverflowError("uid is out of range")
    if any(index(each) not in (-1, _USER) for each in ids):
        fail(errno.EPERM)


_added |= {
    f"set{kind}{what}": _only_user for kind in ("", "e", "re", "res") for what in ("uid", "gid")
}
_added |= {f"getres{what}": lambda: (_USER,) * 3 for what in ("uid", "gid")}


@_in_os
def chown(
    path: Any, uid: int, gid: int, *, dir_fd: int | None = None, follow_symlinks: bool = True
) -> None:
    """Change the owner and group id of path to the numeric uid and gid."""
    os.stat(path, dir_fd=dir_fd, follow_symlinks=follow_symlinks)
    if {index(uid), index(gid)} - {-1, _USER}:
        fail(errno.EPERM, path)


_added["fchown"] = lambda fd, uid, gid: chown(index(fd), uid, gid)
_added["lchown"] = lambda path, uid, gid: chown(path, uid, gid, follow_symlinks=False)


@_in_os
def ttyname(fd: int = 1, /) -> NoReturn:
    """Fails, since no descriptor is a terminal."""
    os.fstat(fd)
    fail(errno.ENOTTY)


_added |= {"get_terminal_size": ttyname, "tcgetpgrp": ttyname, "ctermid": lambda: "/dev/tty"}


# ---- Files.


@_in_os
def statvfs(path: Any) -> os.statvfs_result:
    """Perform a statvfs system call on the given path. The disk is the sandbox's limit."""
    os.stat(path)
    _, _, total, used = _ortet.capacity()
    blocks, free = total // _PAGE, (total - used) // _PAGE
    return os.statvfs_result((_PAGE, _PAGE, blocks, free, free, blocks, free, free, 0, 255, 0))


_added["fstatvfs"] = lambda fd, /: statvfs(index(fd))
_added["sync"] = lambda: None


@_in_os
def mkfifo(path: Any, mode: int = 0o666, *, dir_fd: int | None = None) -> None:
    """Create a "fifo" (a POSIX named pipe)."""
    name = os.fsencode(path)
    if dir_fd is None:
        dir_fd, name = _NO_DESCRIPTOR, name and os.path.join(os.getcwdb(), name)
    os.umask(mask := os.umask(0))
    _ortet.make_fifo(dir_fd, name, 0)
    os.chmod(name, mode & ~mask, dir_fd=dir_fd)


@_in_os
def memfd_create(name: Any, flags: int = 1) -> int:
    """Create a file that has no name."""
    path = f"/dev/shm/.memfd-{os.getpid()}"
    fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL)
    os.unlink(path)
    os.set_inheritable(fd, not flags & 1)
    return fd


@_in_os
def posix_fallocate(fd: int, offset: int, length: int, /) -> None:
    """Ensure a file has allocated at least a particular number of bytes on disk."""
    if offset < 0 or length <= 0:
        fail(errno.EINVAL)
    if os.fstat(fd).st_size < offset + length:
        os.ftruncate(fd, offset + length)


@_in_os
def lockf(fd: int, command: int, length: int, /) -> None:
    """Apply, test or remove a POSIX lock on an open file descriptor."""
    import fcntl

    operations = fcntl.LOCK_UN, fcntl.LOCK_EX, fcntl.LOCK_EX | fcntl.LOCK_NB
    if command in range(len(operations)):
        fcntl.lockf(fd, operations[command], length, 0, os.SEEK_CUR)
    elif command != os.F_TEST:
        fail(errno.EINVAL)
    elif fcntl._lock(fd, fcntl.F_GETLK, fcntl.F_RDLCK, os.SEEK_CUR, 0, length)[0] != fcntl.F_UNLCK:
        fail(errno.EACCES)


def _scatter(data: bytes, views: Sequence[memoryview]) -> int:
    rest = memoryview(data)
    for view in views:
        size = min(len(view), len(rest))
        view[:size], rest = rest[:size], rest[size:]
    return len(data)


@_in_os
def readv(fd: int, buffers: Sequence[Any], /) -> int:
    """Read from a file descriptor fd into an iterable of buffers."""
    views = [memoryview(each).cast("B") for each in buffers]
    return _scatter(os.read(fd, sum(map(len, views))), views)


@_in_os
def preadv(fd: int, buffers: Sequence[Any], offset: int, flags: int = 0, /) -> int:
    """Reads from a file descriptor into a number of mutable bytes-like objects."""
    views = [memoryview(each).cast("B") for each in buffers]
    return _scatter(os.pread(fd, sum(map(len, views)), offset), views)


@_in_os
def writev(fd: int, buffers: Sequence[Any], /) -> int:
    """Iterate over buffers, and write the contents of each to a file descriptor."""
    return os.write(fd, b"".join(buffers))


@_in_os
def pwritev(fd: int, buffers: Sequence[Any], offset: int, flags: int = 0, /) -> int:
    """Writes the contents of bytes-like objects to a file descriptor at a given offset."""
    return fail(errno.ENOTSUP) if flags else os.pwrite(fd, b"".join(buffers), offset)


# ---- Modules that look for themselves.


def adapt_platform(platform: Any) -> None:
    search = platform.libc_ver

    def libc_ver(
        executable: Any = None, lib: str = "", version: str = "", chunksize: int = 16384
    ) -> Any:
        # Python is no file that could be searched for glibc's version, and it has none.
        return (lib, version) if executable is None else search(executable, lib, version, chunksize)

    libc_ver.__doc__ = search.__doc__
    platform.libc_ver = libc_ver


def adapt_mimetypes(mimetypes: Any) -> None:
    mimetypes.knownfiles.insert(0, "/opt/python/etc/mime.types")


def adapt_sysconfig(sysconfig: Any) -> None:
    """It would look for its data under the name of sys.platform."""
    name = f"_sysconfigdata__wasi_{sys.implementation._multiarch}"
    sysconfig._get_sysconfigdata_name = lambda: name


def install() -> None:
    clocks.install()
    locales.install()
    added = _added | _CONSTANTS | {"times": usage.times}
    vars(posix).update(added)
    vars(os).update(added)
    vars(os)["__all__"] += [name for name in added if name not in os.__all__]
    for name in "O_EXEC", "O_SEARCH":  # only WASI has them
        del vars(posix)[name], vars(os)[name]
        os.__all__.remove(name)
    os.supports_fd.update([statvfs, chown])
    os.supports_dir_fd.update([mkfifo, chown])
    os.supports_follow_symlinks.add(chown)
