"""os.waitid(), over os.waitpid()."""

import errno
import os
from typing import NamedTuple

from ..system.machine import fail

_WSTOPPED, _WEXITED, _WNOWAIT = 2, 4, 1 << 24
_P_ALL, _P_PID, _P_PGID = range(3)
_CAUSES = "EXITED KILLED DUMPED TRAPPED STOPPED CONTINUED".split()
_SIGCHLD, _SIGCONT = 17, 18


class waitid_result(NamedTuple):
    si_pid: int
    si_uid: int
    si_signo: int
    si_status: int
    si_code: int


def waitid(idtype: int, id: int, options: int, /) -> waitid_result | None:
    """Returns the result of waiting for a process or processes."""
    wanted = {_P_ALL: -1, _P_PID: id or None, _P_PGID: -id}.get(idtype)
    if wanted is None or id < 0 or not options & (_WEXITED | _WSTOPPED | os.WCONTINUED):
        fail(errno.EINVAL)
    pid, status = os.waitpid(wanted, options | _WNOWAIT)
    if not pid:
        return None
    if os.WIFCONTINUED(status):
        cause, number = os.CLD_CONTINUED, _SIGCONT
    elif os.WIFSTOPPED(status):
        cause, number = os.CLD_STOPPED, os.WSTOPSIG(status)
    elif not options & _WEXITED:
        fail(errno.ECHILD)
    elif os.WIFSIGNALED(status):
        cause, number = os.CLD_KILLED, os.WTERMSIG(status)
    else:
        cause, number = os.CLD_EXITED, os.WEXITSTATUS(status)
    if not options & _WNOWAIT:
        os.waitpid(pid, options | os.WNOHANG)
    return waitid_result(pid, os.getuid(), _SIGCHLD, number, cause)


FOR_OS: dict[str, object] = {
    **{"P_ALL": _P_ALL, "P_PID": _P_PID, "P_PGID": _P_PGID},
    **{"WEXITED": _WEXITED, "WNOWAIT": _WNOWAIT, "WSTOPPED": _WSTOPPED},
    **{"CLD_" + name: number for number, name in enumerate(_CAUSES, 1)},
    "waitid": waitid,
    "waitid_result": waitid_result,
}
