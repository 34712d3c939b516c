"""Runs a job in a worker, as SandboxFusion would run its file with the language's command."""

import asyncio
import base64
import contextlib
import re
import shlex
from collections.abc import AsyncIterator
from typing import NamedTuple

import ortet

from .._errors import Refusal
from .._host import Host
from .messages import Job, answer, read_job, sandbox_error


class _Language(NamedTuple):
    guest: str
    ending: str
    command: str


_LANGUAGES = {
    "python": _Language("python", "py", "python3"),
    "pytest": _Language("python", "py", "python3 -m pytest"),
    "nodejs": _Language("js", "js", "node"),
    "typescript": _Language("ts", "ts", "node"),
    "bash": _Language("shell", "sh", "bash"),
}
_ALIASES = {"js": "nodejs", "ts": "typescript"}
# The rest of SandboxFusion's. A name that it lacks too makes the request invalid.
_LACKING = """cpp csharp cuda D_ut go go_test java jest julia junit kotlin_script lean lua perl php
    python_gpu R racket ruby rust scala sql swift verilog""".split()

# The most that a request may ask for, unless the server's options say otherwise.
_MOST_SECONDS = 300.0
_MOST_MEMORY = 2 << 30

_MOST_RUNNING = 128  # in one worker; the others wait, and hold no more memory than their requests
_MOST_STARTING = 2
_STARTING_SECONDS = 0.005

# What a run of Python takes as a notebook's cell would, and the command does not. A match in a
# string or a comment only costs the time that the command takes to start.
_AS_IN_A_CELL = re.compile(
    r"```|async|await|excepthook|coding[:=]|[\n\r=][ \t\f]*[!%]|\A\W*[!%]", re.ASCII
)

Counted = tuple[str, str, float]  # a run's language, outcome and CPU time


class _Turns:
    """Most runs end at once, and are fastest one after another, since each then takes over the warm
    memory of the last. So only a few start together, and one that lasts makes way for the next."""

    def __init__(self) -> None:
        self._running = asyncio.Semaphore(_MOST_RUNNING)
        self._starting = asyncio.Semaphore(_MOST_STARTING)

    @contextlib.asynccontextmanager
    async def take(self) -> AsyncIterator[None]:
        is_starting = True

        def make_way() -> None:
            nonlocal is_starting
            if is_starting:
                is_starting = False
                self._starting.release()

        async with self._running:
            await self._starting.acquire()
            timer = asyncio.get_running_loop().call_later(_STARTING_SECONDS, make_way)
            try:
                yield
            finally:
                timer.cancel()
                make_way()


def _limits(job: Job, given: ortet.Limits) -> ortet.Limits:
    """A `cpu` that equals `timeout` counts sleep too, and nothing that depends on the load."""
    seconds = min(job.run_timeout, given.timeout or _MOST_SECONDS)
    memory = min(job.memory_limit_MB << 20, given.memory or _MOST_MEMORY)
    return ortet.Limits(
        timeout=seconds, cpu=min(seconds, given.cpu or seconds), memory=max(memory, 0) or None
    )


def _files(job: Job, ending: str) -> tuple[str, dict[str, bytes | str]]:
    """The path of the code's own file, and all the files."""
    files: dict[str, bytes | str] = {}
    for name, content in job.files.items():
        try:
            if content is not None:
                files[name] = base64.b64decode(content)
        except ValueError as error:
            raise ortet.InvalidError(f"the file {name[:200]!r} is not Base64: {error}") from None
    name, taken = f"tmp_code.{ending}", {each.rpartition("/")[2] for each in files}
    while name in taken:
        name = f"_{name}"
    return f"/home/user/{name}", {**files, name: job.code}


async def _run_python_directly(box: ortet.Sandbox, job: Job, path: str) -> ortet.Result | None:
    """A third of the command's time. None if only the command would give Linux's answer."""
    if _AS_IN_A_CELL.search(job.code):
        return None
    # With a last statement of our own, no value is shown and no common indent is dropped.
    result = await box.arun(f"{job.code}\n\npass", name=path, stdin=job.stdin)
    # A syntax error has no frames, so nothing has run. Our statement may have changed its words.
    return None if result.error and result.error.traceback.startswith('  File "') else result


async def _run(box: ortet.Sandbox, job: Job, language: _Language, path: str) -> ortet.Result:
    if job.language == "python" and (result := await _run_python_directly(box, job, path)):
        return result
    words = [*language.command.split(), path, *(job.args if job.language == "pytest" else ())]
    if language.guest == "shell":
        return await box.arun(f"exec {shlex.join(words)}", "shell", stdin=job.stdin)
    # Python starts the others, since the shell's pack may not be installed.
    result = await box.arun(f"import os; os.execvp({words[0]!r}, {words!r})", stdin=job.stdin)
    if job.language == "pytest" and result.stderr.endswith("No module named pytest\n"):
        raise ortet.NoGuestError("pytest needs the science pack, or pytest's wheels as --package")
    return result


def _fetch(box: ortet.Sandbox, names: list[str], room: int) -> dict[str, str]:
    """What is no regular file is left out."""
    fetched = {}
    for name in dict.fromkeys(names):
        try:
            found = box.files.stat(name)
        except (OSError, ValueError):
            continue
        if found.kind == "file":
            if (room := room - found.size) < 0:
                raise ortet.LimitError("fetch_files asks for more than the sandbox's disk holds")
            fetched[name] = base64.b64encode(box.files.read(name)).decode()
    return fetched


def _stderr(result: ortet.Result) -> str:
    """With what a process would have printed as it ended, or else why it was ended."""
    error = result.error
    if not error or error.kind in ("exit", "timeout"):
        return result.stderr
    cause = "" if error.kind == "exception" else f"ortet: {error.message}\n"
    return f"{result.stderr}{error.traceback}{cause}"


def _caveat(job: Job, limits: ortet.Limits, result: ortet.Result) -> str:
    """Says so if a limit of the server's, and not of the request's, has shaped the answer."""
    kind = result.error and result.error.kind
    if kind == "timeout" and (limits.cpu or 0) < job.run_timeout:
        return f"this server allows a run {limits.cpu:g} s; see its --timeout and --cpu"
    is_full = kind == "memory" or result.stderr.endswith("\nMemoryError\n")
    if is_full and limits.memory != job.memory_limit_MB << 20:
        return f"this server allows a run {(limits.memory or 0) >> 20} MiB; see its --memory"
    return f"output past {limits.output} bytes was dropped" if result.truncated else ""


def _verdict(job: Job, box: ortet.Sandbox, result: ortet.Result, files: dict[str, str]) -> bytes:
    is_late = result.error is not None and result.error.kind == "timeout"
    run = {
        "status": "TimeLimitExceeded" if is_late else "Finished",
        "execution_time": result.stats.duration,
        "return_code": None if is_late else result.exit_code,
        "stdout": result.stdout,
        "stderr": _stderr(result),
    }
    message = _caveat(job, box.limits, result) if result.error or result.truncated else ""
    return answer("Success" if result.ok else "Failed", message, run, files)


def _language_of(job: Job) -> _Language:
    job.language = _ALIASES.get(job.language, job.language)
    if job.language in _LANGUAGES:
        return _LANGUAGES[job.language]
    message = (
        f"the language {job.language[:80]!r} is not served; these are: {', '.join(_LANGUAGES)}"
    )
    raise ortet.NoGuestError(message) if job.language in _LACKING else Refusal(422, message)


class _Prepared(set[str]):
    """The guests that are known to be installed."""


async def _require(host: Host, guest: str) -> None:
    """A command that is missing with its pack would pass for a failure of the code."""
    if guest not in (prepared := host.state(_Prepared)):
        with ortet.Sandbox() as box:
            await box.arun("", guest)
        prepared.add(guest)


async def run_code(host: Host, tenant: str, body: bytes) -> tuple[bytes, Counted | None]:
    job = read_job(body)
    try:
        language = _language_of(job)
        async with host.state(_Turns).take():
            await _require(host, language.guest)
            path, files = _files(job, language.ending)
            with host.root(tenant).fork(files=files, limits=_limits(job, host.given_limits)) as box:
                result = await _run(box, job, language, path)
                while pending := result.pending:  # Nobody is there to approve a call.
                    result = await box.aresume({call.id: False for call in pending})
                fetched = _fetch(box, job.fetch_files, host.limits.disk or 0)
                outcome = result.error.kind if result.error else "ok"
                return _verdict(job, box, result, fetched), (
                    job.language,
                    outcome,
                    result.stats.cpu,
                )
    except Refusal:
        raise
    except ortet.Error as error:
        return sandbox_error(str(error)), None
