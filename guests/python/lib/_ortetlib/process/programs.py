"""Replacing a process's program: os.exec*(), and what is a fork and then an exec."""

import errno
import os
import pickle
import shutil
import signal
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, NoReturn

import _ortet

from . import children, forking, waiting

_WAIT, _NOWAIT = 0, 1
_OPEN, _CLOSE, _DUP2, _CLOSE_FROM = range(4)
_NOT_STARTED = 127


def _check_arguments(function: str, argv: Any) -> None:
    if not isinstance(argv, tuple | list):
        raise TypeError(f"{function}: argv must be a tuple or list")
    if not argv:
        raise ValueError(f"{function}: argv must not be empty")
    if not os.fspath(argv[0]):
        raise ValueError(f"{function}: argv first element cannot be empty")


def _replace(path: Any, argv: Any, env: Mapping[Any, Any] | None) -> NoReturn:
    """The resident interpreter must outlive its run, so a child stands in for it."""
    sys.audit("os.exec", path, argv, env)
    name = os.fsencode(path)
    try:
        program = name if b"/" in name else b"./" + name
        descriptors = children.inheritable() if _ortet.is_resident() else None
        pid = children.launch(program, argv, env, None, descriptors)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    os._exit(code if code >= 0 else 128 - code)


def execv(path: Any, argv: Any, /) -> NoReturn:
    """Execute an executable path with arguments, replacing the current process."""
    _check_arguments("execv", argv)
    _replace(path, argv, None)


def execve(path: Any, argv: Any, env: Mapping[Any, Any]) -> NoReturn:
    """Execute an executable path with arguments and an environment, replacing the process."""
    _check_arguments("execve", argv)
    _replace(path, argv, env)


def _start_in_fork(start: Callable[[], object]) -> int:
    """Calls `start` in a child, which is to exec. What it raises there is raised here."""
    reading, writing = os.pipe()
    with open(reading, "rb") as failures:
        try:
            if (pid := forking.fork()) == 0:
                try:
                    start()
                except Exception as error:
                    os.write(writing, pickle.dumps(error))
                finally:
                    os._exit(_NOT_STARTED)
        finally:
            os.close(writing)
        failure = failures.read()
    if failure:
        os.waitpid(pid, 0)
        raise pickle.loads(failure)
    return pid


def start_after(
    preexec_fn: Callable[[], object],
    program: Any,
    args: list[Any],
    env: Mapping[Any, Any] | None,
    folder: Any,
    descriptors: dict[int, int],
    group: int,
    mask: int,
) -> int:
    """As children.launch(), for subprocess's `preexec_fn`."""

    def start() -> None:
        copies = {theirs: os.dup(ours) for theirs, ours in descriptors.items() if theirs != ours}
        for theirs, copy in copies.items():
            os.dup2(copy, theirs)
        if folder is not None:
            os.chdir(folder)
        if mask >= 0:
            os.umask(mask)
        if group >= 0:
            _ortet.setpgid(0, group)
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        try:
            preexec_fn()
        except BaseException:
            raise sys.modules["subprocess"].SubprocessError(
                "Exception occurred in preexec_fn."
            ) from None
        for each in children.inheritable() | descriptors:
            with suppress(OSError):  # closed
                os.set_inheritable(each, each in descriptors)
        children.launch(program, args, env, None, None)

    return _start_in_fork(start)


def _act_on_files(kind: int, descriptor: int, *rest: Any) -> None:
    if kind == _OPEN:
        opened = os.open(*rest)
        os.dup2(opened, descriptor)
        os.set_inheritable(descriptor, True)
        if opened != descriptor:
            os.close(opened)
    elif kind == _DUP2:
        os.set_inheritable(os.dup2(descriptor, *rest), True)
    elif kind in (_CLOSE, _CLOSE_FROM) and not rest:
        for each in children.inheritable():
            if each == descriptor or (kind == _CLOSE_FROM and each > descriptor):
                os.set_inheritable(each, False)
    else:
        raise TypeError("Unknown file_actions identifier")


def _posix_spawner(name: str, replace: Callable[..., object]) -> Callable[..., int]:
    def spawn(
        path: Any,
        argv: Any,
        env: Mapping[Any, Any] | None,
        /,
        *,
        file_actions: Iterable[tuple[Any, ...]] | None = (),
        setpgroup: int | None = None,
        resetids: bool = False,
        setsid: bool = False,
        setsigmask: Iterable[int] = (),
        setsigdef: Iterable[int] = (),
        scheduler: object = None,
    ) -> int:
        """Execute the program specified by path in a new process."""
        _check_arguments(name, argv)
        if scheduler is not None or list(setsigmask):
            raise NotImplementedError("scheduler and setsigmask do not work in this sandbox")

        def start() -> None:
            if setsid or setpgroup is not None:
                _ortet.setpgid(0, 0 if setpgroup is None else setpgroup)
            for number in setsigdef:
                signal.signal(number, signal.SIG_DFL)
            for action in file_actions or ():
                _act_on_files(*action)
            replace(path, argv, env)

        return _start_in_fork(start)

    spawn.__name__ = spawn.__qualname__ = name
    return staticmethod(spawn)  # like a built-in, it does not become a method in a class


def _replace_from_path(path: Any, argv: Any, env: Mapping[Any, Any] | None) -> None:
    """posix_spawnp() searches the caller's PATH, not the new one."""
    _replace(shutil.which(path) or path, argv, env)


def _spawner(letters: str) -> Callable[..., int]:
    def spawn(mode: int, file: Any, /, *args: Any) -> int:
        """Execute file in a subprocess, and return its id, or with P_WAIT its exit code."""
        words = args[:-1] if letters.endswith("e") else args
        _check_arguments("spawn" + letters, words[0] if letters.startswith("v") else words)
        if (pid := forking.fork()) == 0:
            try:
                getattr(os, "exec" + letters)(file, *args)
            finally:
                os._exit(_NOT_STARTED)
        return pid if mode == _NOWAIT else os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

    return spawn


def setpgid(pid: int, pgrp: int, /) -> None:
    """Move a process to a process group."""
    _ortet.setpgid(pid, pgrp)


def setsid() -> None:
    """Start a session, which here is only a process group."""
    if os.getpgid(0) == os.getpid():
        raise OSError(errno.EPERM, os.strerror(errno.EPERM))
    _ortet.setpgid(0, 0)


def install() -> None:
    added = {
        "P_NOWAIT": _NOWAIT,
        "P_NOWAITO": _NOWAIT,
        "P_WAIT": _WAIT,
        "POSIX_SPAWN_CLOSE": _CLOSE,
        "POSIX_SPAWN_CLOSEFROM": _CLOSE_FROM,
        "POSIX_SPAWN_DUP2": _DUP2,
        "POSIX_SPAWN_OPEN": _OPEN,
        "execv": execv,
        "execve": execve,
        "getpgrp": lambda: os.getpgid(0),
        "getsid": lambda pid, /: os.getpgid(pid),
        "posix_spawn": _posix_spawner("posix_spawn", _replace),
        "posix_spawnp": _posix_spawner("posix_spawnp", _replace_from_path),
        "setpgid": setpgid,
        "setpgrp": lambda: setpgid(0, 0),
        "setsid": setsid,
        **{"spawn" + each: _spawner(each) for each in "l le lp lpe v ve vp vpe".split()},
    }
    forking.add_to_os(added | waiting.FOR_OS)
