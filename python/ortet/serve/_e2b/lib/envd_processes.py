"""Commands, and what they share with kernels: a process whose pipes the supervisor serves."""

import collections
import errno
import os
import signal
import time
from contextlib import suppress

import envd_link as link
from _ortetlib.process.children import DEFAULT_PATH, launch
from envd_link import Head

HOME = "/home/user"
_USUAL = {"HOME": HOME, "USER": "user", "LOGNAME": "user", "PATH": DEFAULT_PATH, "LANG": "C.UTF-8"}

sandbox_env: dict[str, str] = {}
running: dict[int, "Process"] = {}


def resolve(path: str) -> str:
    if path == "~" or path.startswith("~/"):
        path = HOME + path[1:]
    return os.path.normpath(os.path.join(HOME, path))


def folder_at(path: str) -> str:
    if not os.path.isdir(folder := resolve(path)):
        raise ValueError(f"cwd {folder!r} does not exist")
    return folder


class Process:
    """It leads a group of its own. `outputs` names its descriptors that we read, and `input` is
    the one that we write. Its standard input is otherwise empty."""

    deadline: float | None = None
    status: int | None = None

    def __init__(
        self,
        program: str,
        words: list[str],
        env: dict[str, str],
        folder: str,
        outputs: dict[int, str],
        input: int | None,
    ) -> None:
        self.listeners: set[str] = set()
        self.outputs: dict[int, str] = {}
        self.input: int | None = None
        self.unwritten: collections.deque[tuple[str, memoryview | None]] = collections.deque()
        theirs: dict[int, int] = {}
        try:
            for number, kind in outputs.items():
                ours, theirs[number] = os.pipe()
                self.outputs[ours] = kind
                os.set_blocking(ours, False)
            if input is not None:
                theirs[input], self.input = os.pipe()
                os.set_blocking(self.input, False)
            if 0 not in theirs:
                theirs[0] = os.open(os.devnull, os.O_RDONLY)
            whole = {**_USUAL, **os.environ, **sandbox_env, **env}
            self.pid = launch(program, words, whole, folder, theirs, 0)
        except BaseException:
            self._close()
            raise
        finally:
            for fd in theirs.values():
                os.close(fd)
        running[self.pid] = self

    @property
    def is_busy(self) -> bool:
        return True

    @property
    def is_over(self) -> bool:
        return self.status is not None

    def take(self, kind: str, data: bytes) -> None:
        for id in self.listeners:
            link.send(id, kind, data)

    def on_deadline(self) -> None:
        raise NotImplementedError

    def on_end(self, code: int) -> None:
        """A negative code is a signal."""
        raise NotImplementedError

    def forget(self, id: str) -> None:
        self.listeners.discard(id)

    def signal(self, number: int) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.pid, number)

    def read(self, fd: int) -> None:
        with suppress(BlockingIOError):
            if data := os.read(fd, link.PIECE):
                self.take(self.outputs[fd], data)
            else:
                os.close(fd)
                del self.outputs[fd]

    def write(self, id: str, data: bytes | None) -> None:
        """None ends the input. The request is done once the pipe has taken all of it."""
        if self.input is None:
            raise ValueError("its stdin is closed; a command has one only with stdin=True")
        self.unwritten.append((id, None if data is None else memoryview(data)))
        self.go_on_writing()

    def go_on_writing(self) -> None:
        while self.unwritten and self.input is not None:
            id, data = self.unwritten[0]
            try:
                written = os.write(self.input, data) if data else 0
            except BlockingIOError:
                return
            except BrokenPipeError:
                return self._close_input()
            if data and written < len(data):
                self.unwritten[0] = id, data[written:]
                continue
            self.unwritten.popleft()
            if id:
                link.send(id, "done")
            if data is None:
                self._close_input()

    def _close_input(self) -> None:
        if self.input is not None:
            os.close(self.input)
            self.input = None
        while self.unwritten:
            if id := self.unwritten.popleft()[0]:
                link.send(id, "failed", error="EPIPE", message="the command has closed its stdin")

    def _close(self) -> None:
        self._close_input()
        while self.outputs:
            os.close(self.outputs.popitem()[0])

    def has_ended(self) -> bool:
        if self.status is None and (found := os.waitpid(self.pid, os.WNOHANG))[0]:
            self.status = found[1]
        return self.is_over

    def finish(self) -> None:
        assert self.status is not None
        for fd in list(self.outputs):
            self.read(fd)
        self._close()
        del running[self.pid]
        self.on_end(os.waitstatus_to_exitcode(self.status))


class Command(Process):
    """As over ssh, it lasts until it has exited and nothing holds its output any more."""

    is_killed = is_late = False

    def __init__(self, request: Head) -> None:
        self.config, self.tag = request["config"], request["tag"]
        words = [self.config["cmd"], *self.config["args"]]
        folder = folder_at(self.config.get("cwd") or HOME)
        outputs, input = {1: "stdout", 2: "stderr"}, 0 if request["stdin"] else None
        super().__init__(words[0], words, self.config["envs"], folder, outputs, input)
        self.timeout = request["timeout"]
        self.deadline = self.timeout and time.monotonic() + self.timeout

    @property
    def is_over(self) -> bool:
        return self.status is not None and (self.is_killed or not self.outputs)

    def signal(self, number: int) -> None:
        self.is_killed |= number == signal.SIGKILL
        super().signal(number)

    def on_deadline(self) -> None:
        self.is_late = True
        self.signal(signal.SIGKILL)

    def on_end(self, code: int) -> None:
        for id in self.listeners:
            if self.is_late:
                message = f"the command was killed at its timeout of {self.timeout:g} s"
                link.send(id, "failed", error="ETIMEDOUT", message=message)
            else:
                link.send(id, "done", code=code)


def _commands() -> list[Command]:
    return [each for each in running.values() if isinstance(each, Command)]


def _find(request: Head) -> Command:
    pid, tag = request["pid"], request["tag"]
    for command in _commands():
        if command.pid == pid or (tag is not None and command.tag == tag):
            return command
    raise OSError(errno.ESRCH, f"no command has the {f'tag {tag!r}' if tag else f'pid {pid}'}")


def _follow(command: Command, id: str) -> None:
    command.listeners.add(id)
    link.send(id, "start", pid=command.pid)


def start(request: Head, data: bytes) -> None:
    link.start_pump()  # first, as the command may leave no room for it
    _follow(Command(request), request["id"])


def connect(request: Head, data: bytes) -> None:
    _follow(_find(request), request["id"])


def commands(request: Head, data: bytes) -> None:
    found = [{"pid": each.pid, "tag": each.tag, "config": each.config} for each in _commands()]
    link.send(request["id"], "done", processes=found)


def send_input(request: Head, data: bytes) -> None:
    _find(request).write(request["id"], data)


def close_input(request: Head, data: bytes) -> None:
    if (command := _find(request)).input is None:
        return link.send(request["id"], "done")
    command.write(request["id"], None)


def send_signal(request: Head, data: bytes) -> None:
    command = _find(request)
    command.signal(request["signal"])
    if request["signal"] == signal.SIGKILL:  # so that a list which follows no longer has it
        command.listeners.add(request["id"])
    else:
        link.send(request["id"], "done")


HANDLERS = (start, connect, commands, send_input, close_input, send_signal)
