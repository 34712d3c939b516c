"""A sandbox backend for Deep Agents: create_deep_agent(model, backend=OrtetBackend())."""

from __future__ import annotations

import base64
import contextlib
import datetime
import posixpath
import secrets
import time
from collections.abc import Callable, Iterator
from typing import Any

# ruff: noqa: E402
from .._extras import require

require("deepagents", "deepagents")

from deepagents.backends import protocol, utils
from langchain_core.messages import convert_to_messages
from langchain_core.runnables import ensure_config
from langgraph.runtime import get_runtime

from .._core import shorten
from .._errors import FileError, InvalidError, LimitError
from .._files import Files, FileStat
from .._result import Result
from .._sandbox import Sandbox
from ._conversations import MOST_CONVERSATIONS, Conversations, Identity, Recent, mark_of
from ._shared import (
    HOME,
    Source,
    arun,
    as_script,
    join_lines,
    run,
    stderr_of,
    turn,
)

__all__ = ["OrtetBackend"]

_FAILURES = (FileError, LimitError, InvalidError)
_CODES = {
    FileNotFoundError: protocol.FILE_NOT_FOUND,
    PermissionError: protocol.PERMISSION_DENIED,
    IsADirectoryError: protocol.IS_DIRECTORY,
    NotADirectoryError: protocol.INVALID_PATH,
    InvalidError: protocol.INVALID_PATH,
}
# The guests' own files, which a search from the root leaves out.
_SYSTEM = ("/opt", "/dev")
_MOST_BINARY_BYTES = 10 << 20


def _absolute(path: str | None) -> str:
    """deepagents matches its permission rules against absolute paths only."""
    return "/" + posixpath.normpath(posixpath.join(HOME, path or "")).lstrip("/")


def _message(error: Exception) -> str:
    return f"Error: {getattr(error, 'strerror', None) or error}"


def _code(error: Exception) -> str:
    return next((code for kind, code in _CODES.items() if isinstance(error, kind)), _message(error))


def _info(path: str, found: FileStat) -> protocol.FileInfo:
    is_dir = found.kind == "folder"
    modified = datetime.datetime.fromtimestamp(found.modified, datetime.timezone.utc)
    return {
        "path": path + "/" * is_dir,
        "is_dir": is_dir,
        "size": 0 if is_dir else found.size,
        "modified_at": modified.isoformat(),
    }


def _history(read: Callable[[str], Any]) -> tuple[list[bytes], list[bytes]]:
    """The marks of the graph's earlier calls, the newest first, and of those under way."""
    try:
        messages = convert_to_messages(read("messages") or ())
    except KeyError:  # The graph is no agent.
        messages = []
    prompt, marks = "", []
    for message in messages:
        if message.type == "human":
            prompt = message.text
        elif calls := getattr(message, "tool_calls", None):
            marks.append(mark_of(prompt, message.id, [(c["id"], c["args"]) for c in calls]))
    under_way = [marks.pop()] if messages and getattr(messages[-1], "tool_calls", None) else []
    return marks[::-1], under_way


@contextlib.contextmanager
def _files_of(box: Sandbox) -> Iterator[Files]:
    with turn(box):
        yield box.files


def _children(files: Files, folder: str) -> Iterator[tuple[str, FileStat]]:
    for name in files.list(folder):
        path = posixpath.join(folder, name)
        try:
            yield path, files.stat(path)
        except FileError:  # a link that leads nowhere
            continue


def _is_link(files: Files, path: str) -> bool:
    try:
        return bool(files.read_link(path))
    except FileError:
        return False


def _walk(files: Files, root: str, pattern: str | None) -> Iterator[tuple[str, FileStat]]:
    """The regular files that match. Links to folders are not followed, as they may loop.

    Raises TimeoutError once the search, with all that its caller does, has taken too long.
    """
    matches = utils.compile_grep_include_glob(pattern) if pattern else lambda _: True
    deadline = time.monotonic() + protocol.DEFAULT_GREP_TIMEOUT
    left = [(root, files.stat(root))]
    while left:
        if time.monotonic() > deadline:
            raise TimeoutError
        path, found = left.pop()
        if found.kind == "file":
            name = posixpath.basename(path) if path == root else path[len(root) :].lstrip("/")
            if matches(name):
                yield path, found
        elif found.kind == "folder":
            if path == root or not (path in _SYSTEM or _is_link(files, path)):
                left += reversed([*_children(files, path)])


def _lines_with(
    files: Files, text: str, root: str, glob: str | None
) -> Iterator[protocol.GrepMatch]:
    wanted = text.encode(errors="replace")
    for path, _ in _walk(files, root, glob):
        data = files.read(path)
        if wanted in data and b"\0" not in data:
            for number, line in enumerate(data.decode("utf-8-sig", "replace").split("\n"), 1):
                if text in line:
                    line = line.removesuffix("\r")
                    yield {"path": path, "line": number, "text": line}  # type: ignore[typeddict-item]


class OrtetBackend(protocol.SandboxBackendProtocol):
    """Commands and files in a sandbox for each conversation: a fork of the Snapshot `source`, or of
    a new sandbox, with these options. A `source` that is a Sandbox serves them all.

    Conversations share the policy's budgets, unless `fresh=True` gives each its own. Only execute()
    needs the shell. A model can shorten the sandbox's timeout, and cannot lengthen it.
    """

    def __init__(
        self,
        source: Source = None,
        *,
        max_output_length: int = 100_000,
        max_conversations: int = MOST_CONVERSATIONS,
        **options: Any,
    ):
        self._conversations = Conversations(source, max_conversations=max_conversations, **options)
        self._writers: Recent[object] = Recent(max_conversations)  # by a run's control
        self._longest = self._conversations._root.limits.timeout or 0
        self._most = max_output_length
        self._id = f"ortet-{secrets.token_hex(8)}"

    def thread(self, thread_id: object) -> OrtetBackend:
        """The backend of one conversation. Closing its `sandbox` ends the conversation."""
        box = self._conversations.sandbox(str(thread_id))
        return OrtetBackend(box, max_output_length=self._most)

    @property
    def sandbox(self) -> Sandbox:
        """In a graph, its conversation's. Outside, the one from which conversations will start, and
        then that of the first. Once there are several, ask for one with thread()."""
        return self._sandbox()

    def _sandbox(self, *, is_upload: bool = False) -> Sandbox:
        conversations = self._conversations
        if conversations._is_shared:
            return conversations._root
        settings = ensure_config().get("configurable", {})
        if (thread_id := settings.get("thread_id")) is not None:
            return conversations.sandbox(str(thread_id))
        if read := settings.get("__pregel_read"):  # by which deepagents' own backends see the state
            return self._of_run(read, is_nested="|" in settings.get("checkpoint_ns", ""))
        if not conversations._started:
            return conversations._root
        # An upload may well be meant for the conversation that comes next.
        if conversations._first and not is_upload:
            return conversations._first
        raise InvalidError(
            "each conversation has its own sandbox: give the agent a thread_id and use "
            "backend.thread(thread_id), or give the backend a Sandbox for all to share"
        )

    def _of_run(self, read: Callable[[str], Any], *, is_nested: bool) -> Sandbox:
        """A run's `control` is all that it shares with its subagents."""
        runtime = get_runtime()
        if not is_nested:
            key = Identity(runtime.control)
            if self._writers.get(key) not in (None, runtime.stream_writer):
                raise InvalidError("runs that share a RunControl each need a thread_id")
            self._writers[key] = runtime.stream_writer
        return self._conversations._of_run(runtime.control, *_history(read))[0]

    @property
    def id(self) -> str:
        return self._id

    def _timeout(self, asked: float | None) -> float | None:
        return min(asked, self._longest) if asked else None

    def _response(self, result: Result) -> protocol.ExecuteResponse:
        output = join_lines(result.stdout, stderr_of(result))
        is_cut = result.truncated or len(output) > self._most
        return protocol.ExecuteResponse(shorten(output, self._most)[0], result.exit_code, is_cut)

    def execute(self, command: str, *, timeout: int | None = None) -> protocol.ExecuteResponse:
        script = as_script(["bash", "-c", command])
        return self._response(run(self.sandbox, script, "shell", timeout=self._timeout(timeout)))

    async def aexecute(
        self, command: str, *, timeout: int | None = None
    ) -> protocol.ExecuteResponse:
        script = as_script(["bash", "-c", command])
        result = await arun(self.sandbox, script, "shell", timeout=self._timeout(timeout))
        return self._response(result)

    def ls(self, path: str) -> protocol.LsResult:
        box = self.sandbox
        try:
            with _files_of(box) as files:
                return protocol.LsResult(
                    entries=[_info(*e) for e in _children(files, _absolute(path))]
                )
        except _FAILURES as error:
            return protocol.LsResult(error=_message(error))

    def glob(self, pattern: str, path: str | None = None) -> protocol.GlobResult:
        matches = []
        box = self.sandbox
        try:
            with _files_of(box) as files:
                for each in _walk(files, _absolute(path), pattern):
                    matches.append(_info(*each))
        except (*_FAILURES, utils.InvalidGlobPatternError) as error:
            return protocol.GlobResult(error=_message(error))
        except TimeoutError:
            return protocol.GlobResult(matches=matches, truncated=True, truncation_reason="budget")
        return protocol.GlobResult(matches=matches)

    def grep(
        self,
        pattern: str,
        path: str | None = None,
        glob: str | None = None,
        *,
        max_count: int | None = None,
    ) -> protocol.GrepResult:
        matches: list[protocol.GrepMatch] = []
        box = self.sandbox
        try:
            with _files_of(box) as files:
                for match in _lines_with(files, pattern, _absolute(path), glob):
                    if len(matches) == max_count:
                        return protocol.GrepResult(matches=matches, truncated=True)
                    matches.append(match)
        except (*_FAILURES, utils.InvalidGlobPatternError) as error:
            return protocol.GrepResult(error=_message(error))
        except TimeoutError:
            return protocol.GrepResult(matches=matches, truncated=True)
        return protocol.GrepResult(matches=matches)

    def read(self, file_path: str, offset: int = 0, limit: int = 2000) -> protocol.ReadResult:
        box = self.sandbox
        try:
            with _files_of(box) as files:
                data = files.read(file_path)
        except _FAILURES as error:
            return protocol.ReadResult(error=_message(error).removeprefix("Error: "))
        if utils._get_backend_read_file_type(file_path) == "text" and b"\0" not in data:
            text = data.decode("utf-8-sig", "replace")
            return utils.slice_read_response(utils.create_file_data(text), offset, limit)
        if len(data) > _MOST_BINARY_BYTES:
            return protocol.ReadResult(error=f"{file_path} is binary, and too large to show")
        content = base64.b64encode(data).decode()
        return protocol.ReadResult(file_data=utils.create_file_data(content, encoding="base64"))

    def write(self, file_path: str, content: str) -> protocol.WriteResult:
        box = self._sandbox(is_upload=True)
        try:
            with _files_of(box) as files:
                files.write(file_path, content)
        except _FAILURES as error:
            return protocol.WriteResult(error=_message(error))
        return protocol.WriteResult(path=file_path)

    def edit(
        self, file_path: str, old_string: str, new_string: str, replace_all: bool = False
    ) -> protocol.EditResult:
        box = self.sandbox
        try:
            with _files_of(box) as files:
                # Bytes that are not UTF-8 go back as they came.
                text = files.read(file_path).decode(errors="surrogateescape")
                if "\r\n" in text and text.count("\r\n") == text.count("\n"):
                    # read() shows the model such a file with plain line ends.
                    old_string = old_string.replace("\r\n", "\n").replace("\n", "\r\n")
                    new_string = new_string.replace("\r\n", "\n").replace("\n", "\r\n")
                done = utils.perform_string_replacement(text, old_string, new_string, replace_all)
                if isinstance(done, str):
                    return protocol.EditResult(error=done)
                files.write(file_path, done[0].encode(errors="surrogateescape"))
        except (*_FAILURES, UnicodeError) as error:
            return protocol.EditResult(error=_message(error))
        return protocol.EditResult(path=file_path, occurrences=done[1])

    def delete(self, file_path: str) -> protocol.DeleteResult:
        path = _absolute(file_path)
        if posixpath.commonpath([path, HOME]) == path:
            return protocol.DeleteResult(error=f"Error: {path} holds the working directory")
        box = self.sandbox
        try:
            with _files_of(box) as files:
                files.remove(path, recursive=True)
        except _FAILURES as error:
            return protocol.DeleteResult(error=_message(error))
        return protocol.DeleteResult(path=file_path)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[protocol.FileUploadResponse]:
        responses = [protocol.FileUploadResponse(path) for path, _ in files]
        with _files_of(self._sandbox(is_upload=True)) as tree:
            for response, (path, data) in zip(responses, files, strict=True):
                try:
                    tree.write(path, data)
                except _FAILURES as error:
                    response.error = _code(error)
        return responses

    def download_files(self, paths: list[str]) -> list[protocol.FileDownloadResponse]:
        responses = [protocol.FileDownloadResponse(path) for path in paths]
        with _files_of(self.sandbox) as files:
            for response in responses:
                try:
                    response.content = files.read(response.path)
                except _FAILURES as error:
                    response.error = _code(error)
        return responses
