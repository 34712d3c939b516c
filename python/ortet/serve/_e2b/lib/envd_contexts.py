"""Contexts for run_code. Each has a kernel: a process that runs one cell after another.

A kernel reads requests from descriptor 60, and writes to 61 lines of JSON in the form that E2B's
SDKs read, a NUL at the end of each cell, and the byte 1 once it has no work in the background.
"""

import collections
import errno
import json
import os
import re
import shlex
import signal
import time

import _ortet
import envd_link as link
import envd_processes as processes
from _ortetlib.process.children import EXECUTABLE
from envd_link import Head

_REQUESTS, _REPLIES = 60, 61
_REPLY = re.compile(rb"[\0\1]|[^\0\1\n]*\n|[^\0\1\n]+")
_NUDGE_SECONDS, _NUDGES = 0.5, 6  # A kernel that lets this many interrupts pass is killed.
_MOST_CONTEXTS = 64
_PYTHON = "exec(__import__('os').environ.pop('E2B_KERNEL'), _ := {}); _['serve']()"
_PROGRAMS = {
    "python": (EXECUTABLE, "-Pc", _PYTHON),
    "javascript": ("/usr/bin/node", "-e", "eval(process.env.E2B_KERNEL)"),
    "bash": ("/bin/bash", "-c", 'eval "$E2B_KERNEL"'),
}

sources: dict[str, str] = {}  # of the kernels, by language
contexts: dict[str, "Context"] = {}


def _family(language: str) -> str:
    return "javascript" if language == "typescript" else language


def _for_bash(cell: Head, lasting: dict[str, str]) -> bytes:
    def assignments(env: dict[str, str]) -> str:
        for name in env:
            if not (name.isascii() and name.isidentifier()):
                raise ValueError(f"bash cannot have a variable named {name!r}")
        return " ".join(f"{name}={shlex.quote(value)}" for name, value in env.items())

    if "\0" in cell["code"]:
        raise ValueError("code for bash cannot hold a NUL character")
    setup = f"export {assignments(lasting)}; " if lasting else ""
    code = shlex.quote(cell["code"])
    return os.fsencode(f"{setup}{assignments(cell['env'])} . /dev/fd/62 62<<<{code} 60<&- 61>&-\0")


class Kernel(processes.Process):
    cell: Head | None = None
    is_quiet = True
    nudges = 0

    def __init__(self, context: "Context") -> None:
        self.context = context
        self.env = processes.sandbox_env
        self._audience: set[str] | None = None  # who has had the start of an unfinished line
        program, *words = _PROGRAMS[family := _family(context.language)]
        # Under a name of its own, which `pkill python` does not match.
        super().__init__(
            program,
            ["bash" if family == "bash" else "kernel", *words],
            {"E2B_KERNEL": sources[family]},
            processes.folder_at(context.cwd),
            {1: "stdout", 2: "stderr", _REPLIES: "replies"},
            _REQUESTS,
        )

    @property
    def is_busy(self) -> bool:
        return bool(self.cell) or not self.is_quiet

    def run(self, cell: Head) -> None:
        env = processes.sandbox_env
        lasting = {name: value for name, value in env.items() if self.env.get(name) != value}
        if self.context.language == "bash":
            self.write("", _for_bash(cell, lasting))
        else:
            self.write("", json.dumps({**cell, "lasting": lasting}).encode() + b"\n")
        self.env, self.cell, self.is_quiet, self.nudges = env, cell, False, 0
        self.listeners = {cell["id"]}
        self.deadline = cell["timeout"] and time.monotonic() + cell["timeout"]

    def take(self, kind: str, data: bytes) -> None:
        if kind != "replies":
            return super().take(kind, data)
        for fd in [fd for fd, each in self.outputs.items() if each != "replies"]:
            if _ortet.count_unread(fd):  # What was printed before a result comes before it.
                self.read(fd)
        for reply in _REPLY.findall(data):
            if reply == b"\0":
                self._end_cell()
            elif reply == b"\1":
                self.is_quiet = not self.cell
            else:
                self._pass_on(reply)

    def _pass_on(self, piece: bytes) -> None:
        """The host joins the parts of a line, since the sandbox may have no room for a copy."""
        is_last = piece.endswith(b"\n")
        audience = self.listeners & (self.listeners if self._audience is None else self._audience)
        for id in audience:
            link.send(id, "reply" if is_last else "part", piece)
        self._audience = None if is_last else audience

    def _end_cell(self, **error: str) -> None:
        for id in self.listeners:
            link.send(id, "done", b"", **error)
        self.cell = self.deadline = None
        self.listeners = set()
        self.context.go_on()

    def forget(self, id: str) -> None:
        """As with E2B, a cell is interrupted when its client leaves."""
        if id in self.listeners:
            self.listeners.remove(id)
            self.on_deadline()

    def on_deadline(self) -> None:
        if self.listeners and self.cell:
            message = f"the code passed the server's timeout of {self.cell['timeout']:g} s"
            link.send(self.listeners.pop(), "done", name="TimeoutError", value=message)
        self.nudges += 1
        self.signal(signal.SIGINT if self.nudges <= _NUDGES else signal.SIGKILL)
        self.deadline = time.monotonic() + _NUDGE_SECONDS

    def on_end(self, code: int) -> None:
        if self.context.kernel is not self:
            return
        self.context.kernel = None
        how = f"exited with status {code}" if code >= 0 else f"was ended by signal {-code}"
        how = "was killed, as it did not stop when interrupted" if self.nudges > _NUDGES else how
        news = f"the context's process {how}, and its variables are lost"
        if not self.listeners:
            self.context.news = f"Note: {news}.\n"
        self._end_cell(name="ContextRestarted", value=news)


class Context:
    kernel: Kernel | None = None
    count = 0
    news = ""  # for the next cell

    def __init__(self, id: str, language: str, cwd: str) -> None:
        if len(contexts) >= _MOST_CONTEXTS:
            raise OSError(errno.EAGAIN, f"a sandbox may have {_MOST_CONTEXTS} contexts")
        self.id, self.language, self.cwd = id, language, processes.folder_at(cwd)
        self.waiting: collections.deque[Head] = collections.deque()
        contexts[id] = self

    def described(self) -> Head:
        return {"id": self.id, "language": self.language, "cwd": self.cwd}

    def go_on(self) -> None:
        while self.waiting and not (self.kernel and self.kernel.cell):
            cell = self.waiting.popleft()
            if self.news:
                link.send(cell["id"], "stderr", self.news.encode())
                self.news = ""
            try:
                self.kernel = self.kernel or Kernel(self)
                self.kernel.run(cell)
            except (OSError, ValueError) as error:
                link.send(cell["id"], "done", name=type(error).__name__, value=str(error))

    def clear(self, why: str) -> None:
        kernel, self.kernel, self.count, self.news = self.kernel, None, 0, ""
        for id in [*(kernel.listeners if kernel else ()), *(cell["id"] for cell in self.waiting)]:
            link.send(id, "done", name="ContextRestarted", value=why)
        self.waiting.clear()
        if kernel:
            kernel.listeners, kernel.cell, kernel.is_quiet = set(), None, False
            kernel.signal(signal.SIGKILL)


def boot() -> None:
    """Python's default kernel is started ahead, so that new sandboxes are forked with it."""
    context = Context("python", "python", processes.HOME)
    context.kernel = Kernel(context)
    context.kernel.is_quiet = False


def follow_environment() -> None:
    """Some variables count only as a process starts, so one that has no state yet starts again."""
    for context in contexts.values():
        if context.kernel and not context.count:
            changed = processes.sandbox_env.items() - context.kernel.env.items()
            if any(name.startswith(("PYTHON", "LANG", "LC_")) for name, _ in changed):
                context.clear("")


def forget(id: str | None) -> None:
    """Drops a cell that has not begun, or with None all of them."""
    for context in contexts.values():
        for cell in [cell for cell in context.waiting if id in (None, cell["id"])]:
            context.waiting.remove(cell)


def _find(request: Head) -> Context:
    if request["context"] not in contexts:
        raise OSError(errno.ENOENT, f"there is no context {request['context']!r}")
    return contexts[request["context"]]


def execute(request: Head, data: bytes) -> None:
    if request["context"] is None:
        family = _family(request["language"])
        context = contexts.get(family) or Context(family, family, processes.HOME)
    else:
        context = _find(request)
        request["language"] = context.language
    if context.kernel and context.kernel.has_ended():
        context.kernel.finish()
    context.count += 1
    link.send(request["id"], "start", count=context.count, language=request["language"])
    context.waiting.append({**request, "count": context.count})
    context.go_on()


def create_context(request: Head, data: bytes) -> None:
    context = Context(request["id"], request["language"], request["cwd"])
    link.send(request["id"], "done", context=context.described())


def list_contexts(request: Head, data: bytes) -> None:
    link.send(request["id"], "done", contexts=[each.described() for each in contexts.values()])


def restart_context(request: Head, data: bytes) -> None:
    _find(request).clear("the context was restarted")
    link.send(request["id"], "done")


def remove_context(request: Head, data: bytes) -> None:
    _find(request).clear("the context was removed")
    del contexts[request["context"]]
    link.send(request["id"], "done")


HANDLERS = (execute, create_context, list_contexts, restart_context, remove_context)
