"""Other programs: what `os` and `subprocess` need, on the sandbox's processes."""

import errno
import os
import sys
from array import array
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any

import _ortet

from ..concurrency import scheduler
from ..system import locales, usage
from . import forking

EXECUTABLE = "/usr/bin/python3"
DEFAULT_PATH = "/usr/local/bin:/usr/bin:/bin"
# The host knows the languages by name, so these run even where no shell is installed.
_LANGUAGES = {b"python": b"python", b"python3": b"python", b"node": b"js"}
_LANGUAGES |= dict.fromkeys((b"pip", b"pip3", b"pytest"), b"python")
_BY_NAME = b"\x7fortet "
_NO_SHELL = " (the sandbox has no other programs until `ortet guests build shell` adds them)"
_WNOHANG = 1

_cpu_reported = 0.0


# ---- os


def wait4(pid: int, options: int) -> tuple[int, int, Any]:
    """Wait for a child process. The usage is that of all that have ended since the last wait."""
    global _cpu_reported

    def attempt() -> Any:
        found = _ortet.waitpid(pid, options | _WNOHANG)
        return found[0] and found

    if not (found := attempt() if options & _WNOHANG else scheduler.until(attempt, children=True)):
        return 0, 0, usage.struct_rusage._make([0.0, 0.0, *[0] * 14])
    used: Any = usage.getrusage(usage.RUSAGE_CHILDREN)
    cpu, *rest = used
    before, _cpu_reported = _cpu_reported, cpu
    return found[0], found[1], used._make([round(max(cpu - before, 0.0), 6), *rest])


def waitpid(pid: int, options: int, /) -> tuple[int, int]:
    """Wait for completion of a given child process."""
    return wait4(pid, options)[:2]


def _forget_usage() -> None:
    global _cpu_reported
    _cpu_reported = 0.0


def getpid() -> int:
    """Return the current process id."""
    return _ortet.process_id(0, 0)


def waitstatus_to_exitcode(status: int) -> int:
    """Convert a wait status to an exit code."""
    if status & 0x7F == 0x7F:
        raise ValueError(f"process stopped by delivery of signal {status >> 8}")
    return -(status & 0x7F) or status >> 8


def system(command: Any) -> int:
    """Execute the command in a subshell."""
    return waitpid(launch("/bin/sh", ["sh", "-c", command], None, None, inheritable()), 0)[1]


def _pack(strings: list[bytes]) -> bytes:
    if any(b"\0" in each for each in strings):
        raise ValueError("embedded null byte")
    return b"".join([each + b"\0" for each in strings])


def _is_open(descriptor: int) -> bool:
    try:
        os.fstat(descriptor)
    except OSError:
        return False
    return True


def _candidates(program: bytes, env: Mapping[Any, Any]) -> list[bytes]:
    name = os.path.basename(program)
    found = [program]
    if name == program:
        path = os.fsencode(env.get("PATH", env.get(b"PATH", DEFAULT_PATH)))
        found = [os.path.join(folder, name) for folder in path.split(b":")]
    if name in _LANGUAGES and program in (name, b"/usr/bin/" + name):
        found.append(_BY_NAME + _LANGUAGES[name])
    return found


def _environment() -> dict[str, str]:
    """os.environ does not know what os.putenv() has done."""
    entries = os.fsdecode(_ortet.environment()).split("\0")[:-1]
    return dict(entry.partition("=")[::2] for entry in entries)


def inheritable() -> dict[int, int]:
    return {each: each for each in _ortet.inheritable()}


def launch(
    program: Any,
    args: list[Any],
    env: Mapping[Any, Any] | None,
    folder: Any,
    descriptors: dict[int, int] | None,
    group: int = -1,
    mask: int = -1,
) -> int:
    """Starts a child, whose `descriptors` map to ours. With None, it replaces this process."""
    env = dict(locales.coerced(_environment()) if env is None else env)
    if any(b"=" in os.fsencode(name) for name in env):
        raise ValueError("illegal environment variable name")
    words = _pack([os.fsencode(word) for word in args])
    variables = _pack([os.fsencode(name) + b"=" + os.fsencode(env[name]) for name in env])
    table = array("i", [-1] * (max(descriptors or [0]) + 1))
    for theirs, ours in (descriptors or {}).items():
        table[theirs] = ours if ours != theirs or _is_open(ours) else -1
    if mask < 0:
        os.umask(mask := os.umask(0))
    try:
        _ortet.set_folder(
            os.path.join(os.getcwdb(), os.fsencode("." if folder is None else folder))
        )
    except OSError as error:
        raise OSError(error.errno, error.strerror, folder) from None

    number = errno.ENOENT
    for path in _candidates(os.fsencode(program), env):
        try:
            if descriptors is None:
                _ortet.exec(path, words, variables, mask)
            return _ortet.launch(path, words, variables, table.tobytes(), group, mask)
        except (FileNotFoundError, NotADirectoryError):
            pass
        except OSError as error:
            number = error.errno or number
            if number != errno.EACCES:
                break
    hint = _NO_SHELL if number == errno.ENOENT and not os.path.isdir("/opt/shell") else ""
    raise OSError(number, os.strerror(number) + hint, program)


def install() -> None:
    sys.executable = vars(sys)["_base_executable"] = EXECUTABLE
    added = {
        "WNOHANG": _WNOHANG,
        "WUNTRACED": 2,
        "WCONTINUED": 8,
        "WEXITSTATUS": lambda status: status >> 8,
        "WCOREDUMP": lambda status: bool(status & 0x80),
        "WIFCONTINUED": lambda status: status == 0xFFFF,
        "WIFEXITED": lambda status: status & 0x7F == 0,
        "WIFSIGNALED": lambda status: status & 0x7F not in (0, 0x7F),
        "WIFSTOPPED": lambda status: status & 0xFF == 0x7F,
        "WSTOPSIG": lambda status: status >> 8,
        "WTERMSIG": lambda status: status & 0x7F,
        "getpgid": lambda pid: _ortet.process_id(pid, 2),
        "getpid": getpid,
        "getppid": lambda: _ortet.process_id(0, 1),
        "kill": _ortet.kill,
        "killpg": lambda pgid, signal, /: _ortet.kill(-pgid, signal),
        "pipe": _ortet.pipe,
        "system": system,
        "wait": lambda: waitpid(-1, 0),
        "wait3": lambda options: wait4(-1, options),
        "wait4": wait4,
        "waitpid": waitpid,
        "waitstatus_to_exitcode": waitstatus_to_exitcode,
    }
    forking.add_to_os(added)
    forking.register_at_fork(after_in_child=_forget_usage)


# ---- subprocess


def _execute_child(
    self: Any,
    args: Any,
    executable: Any,
    preexec_fn: Any,
    close_fds: bool,
    pass_fds: Any,
    cwd: Any,
    env: Any,
    startupinfo: None,
    creationflags: int,
    shell: bool,
    *rest: Any,
) -> None:
    *ends, _, gid, gids, uid, mask, new_session, group = rest
    if gids is not None or gid not in (None, os.getgid()) or uid not in (None, os.getuid()):
        raise OSError(errno.EPERM, os.strerror(errno.EPERM))
    if shell and isinstance(args, os.PathLike):
        raise TypeError("path-like args is not allowed when shell is true")
    args = [args] if isinstance(args, str | bytes | os.PathLike) else list(args)
    if shell:
        args = [executable or "/bin/sh", "-c", *args]
    streams = {n: n if end == -1 else end for n, end in enumerate((ends[0], ends[3], ends[5]))}
    kept = {int(each): int(each) for each in pass_fds} if close_fds else inheritable()
    start: Any = launch
    if preexec_fn:
        start = partial(import_module(f"{__package__}.programs").start_after, preexec_fn)
    program = args[0] if executable is None else executable
    self.pid = start(program, args, env, cwd, kept | streams, 0 if new_session else group, mask)
    self._child_created = True
    self._close_pipe_fds(*ends)


def adapt_subprocess(subprocess: Any) -> None:
    subprocess._can_fork_exec = True
    subprocess.Popen._execute_child = _execute_child
    for name in "waitpid", "waitstatus_to_exitcode", "WIFSTOPPED", "WSTOPSIG", "WNOHANG":
        setattr(subprocess._del_safe, name, getattr(os, name))


def adapt_shutil(shutil: Any) -> None:
    search = shutil.which

    def which(cmd: Any, mode: int = os.F_OK | os.X_OK, path: Any = None) -> Any:
        # The shell's commands appear when a process first tries to start one.
        with suppress(OSError):
            _ortet.launch(b"", b"", b"", b"", -1, 0)
        return search(cmd, mode, os.environ.get("PATH", DEFAULT_PATH) if path is None else path)

    which.__doc__ = search.__doc__
    shutil.which = which
