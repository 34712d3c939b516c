"""Linux's error numbers in place of WASI's, so that a missing file is "[Errno 2]" here too."""

import errno
import os

import _ortet

# Of two names for one number, the first is the usual one.
_LINUX = """
    EPERM=1 ENOENT=2 ESRCH=3 EINTR=4 EIO=5 ENXIO=6 E2BIG=7 ENOEXEC=8 EBADF=9 ECHILD=10 EAGAIN=11
    EWOULDBLOCK=11 ENOMEM=12 EACCES=13 EFAULT=14 EBUSY=16 EEXIST=17 EXDEV=18 ENODEV=19
    ENOTDIR=20 EISDIR=21 EINVAL=22 ENFILE=23 EMFILE=24 ENOTTY=25 ETXTBSY=26 EFBIG=27 ENOSPC=28
    ESPIPE=29 EROFS=30 EMLINK=31 EPIPE=32 EDOM=33 ERANGE=34 EDEADLK=35 ENAMETOOLONG=36 ENOLCK=37
    ENOSYS=38 ENOTEMPTY=39 ELOOP=40 ENOMSG=42 EIDRM=43 ENOLINK=67 EPROTO=71 EMULTIHOP=72
    EBADMSG=74 EOVERFLOW=75 EILSEQ=84 ENOTSOCK=88 EDESTADDRREQ=89 EMSGSIZE=90 EPROTOTYPE=91
    ENOPROTOOPT=92 EPROTONOSUPPORT=93 EOPNOTSUPP=95 ENOTSUP=95 EAFNOSUPPORT=97 EADDRINUSE=98
    EADDRNOTAVAIL=99 ENETDOWN=100 ENETUNREACH=101 ENETRESET=102 ECONNABORTED=103 ECONNRESET=104
    ENOBUFS=105 EISCONN=106 ENOTCONN=107 ESHUTDOWN=108 ETIMEDOUT=110 ECONNREFUSED=111
    EHOSTUNREACH=113 EALREADY=114 EINPROGRESS=115 ESTALE=116 EDQUOT=122 ECANCELED=125
    EOWNERDEAD=130 ENOTRECOVERABLE=131
"""

# For the few calls that return a number, and raise nothing.
from_wasi: dict[int, int] = {}


def install() -> None:
    wasi = {name: number for name, number in vars(errno).items() if name.startswith("E")}
    linux = {name: int(number) for name, number in (entry.split("=") for entry in _LINUX.split())}
    shared = [name for name in reversed(linux) if name in wasi]
    numbers = {wasi[name]: linux[name] for name in shared}
    numbers[wasi["ENOTCAPABLE"]] = linux["ENOTCAPABLE"] = linux["EPERM"]
    from_wasi.update(numbers)
    words = {linux[name]: os.strerror(wasi[name]) for name in shared}

    classes = _ortet.renumber_errors(numbers)
    renumbered = {linux[name]: classes[wasi[name]] for name in shared if wasi[name] in classes}
    classes.clear()
    classes.update(renumbered)
    vars(errno).update(linux, errorcode={linux[name]: name for name in shared})

    def strerror(code: int, /) -> str:
        """Translate an error code to a message string."""
        return words.get(code, f"Unknown error {code:d}")

    vars(os)["strerror"] = strerror
