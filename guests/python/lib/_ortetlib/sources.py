"""Shows the text of runs to linecache, traceback and inspect, and hides our own frames."""

import io
import os
import sys
from collections.abc import Iterable, Iterator
from functools import wraps
from types import CodeType, FrameType, TracebackType
from typing import Any

import _ortet

_OUR_FILES = os.path.dirname(__file__) + "/"
_DEEP = 100  # frames


def is_ours(code: CodeType) -> bool:
    return code.co_filename.startswith(_OUR_FILES)


def lines_of(source: Any) -> list[str]:
    if source.lines is None:
        try:
            text = source.text.decode()
        except UnicodeDecodeError:
            text = _decode_as_declared(source.text)
        lines = io.StringIO(text, newline=None).readlines()
        if lines and not lines[-1].endswith("\n"):
            lines[-1] += "\n"
        source.lines = lines
    return source.lines  # type: ignore[no-any-return]


def _decode_as_declared(text: bytes) -> str:
    import tokenize

    try:
        encoding = tokenize.detect_encoding(io.BytesIO(text).readline)[0]
    except SyntaxError:
        encoding = "utf-8"
    return text.decode(encoding, "replace")


def adapt_linecache(linecache: Any) -> None:
    from_files = linecache.getlines

    @wraps(from_files)
    def getlines(filename: str, module_globals: Any = None) -> Any:
        # A plain string names a run only if no file answers to it.
        lines = None if type(filename) is _ortet.Source else from_files(filename, module_globals)
        source = None if lines else _ortet.find_source(filename)
        return lines if source is None else lines_of(source)

    linecache.getlines = getlines


def adapt_traceback(traceback: Any) -> None:
    """Also makes a deep recursion cheap to report: each place is looked at once, not each frame."""
    summary = traceback.StackSummary
    extract, format_frame = summary._extract_from_extended_frame_gen, summary.format_frame_summary

    def walk_with_positions(tb: TracebackType | None) -> Iterator[tuple[FrameType, Any]]:
        known: dict[tuple[int, int], Any] = {}
        while tb is not None:
            place = id(tb.tb_frame.f_code), tb.tb_lasti
            if place not in known:
                known[place] = next(walk(tb))[1]
            yield tb.tb_frame, known[place]
            tb = tb.tb_next

    def extract_without_ours(
        cls: Any, frames: Iterable[tuple[FrameType, Any]], /, **how: Any
    ) -> Any:
        entries = [entry for entry in frames if not is_ours(entry[0].f_code)]
        is_whole = how.get("limit") in (None, traceback.BUILTIN_EXCEPTION_LIMIT)
        is_whole = is_whole and not hasattr(sys, "tracebacklimit")
        if len(entries) < _DEEP or not is_whole or how.get("capture_locals"):
            return extract.__func__(cls, entries, **how)
        places = [(id(frame.f_code), position) for frame, position in entries]
        distinct = dict(zip(places, entries, strict=True))
        stack = extract.__func__(cls, distinct.values(), **how)
        stack[:] = map(dict(zip(distinct, stack, strict=True)).__getitem__, places)
        return stack

    @wraps(summary.format)
    def format_each_once(self: Any, **how: Any) -> Any:
        if len(self) < _DEEP or type(self) is not summary:
            return format_stack(self, **how)
        texts = {id(frame): frame for frame in self}
        texts = {key: format_frame(self, frame, **how) for key, frame in texts.items()}
        stack = summary(self)
        stack.format_frame_summary = lambda frame, **how: texts[id(frame)]
        return format_stack(stack, **how)

    walk, format_stack = traceback._walk_tb_with_full_positions, summary.format
    traceback._walk_tb_with_full_positions = walk_with_positions
    summary._extract_from_extended_frame_gen = classmethod(extract_without_ours)
    summary.format = format_each_once


def _source_of_class(cls: type) -> Any:
    # The methods know best, as a later run may have used the class's name again.
    for member in vars(cls).values():
        code = getattr(getattr(member, "__func__", member), "__code__", None)
        if (
            isinstance(code, CodeType)
            and type(code.co_filename) is _ortet.Source
            and code.co_qualname.rpartition(".")[0] == cls.__qualname__
        ):
            return code.co_filename
    return _ortet.class_source(cls.__qualname__)


def adapt_inspect(inspect: Any) -> None:
    file_of, source_file_of = inspect.getfile, inspect.getsourcefile

    @wraps(file_of)
    def getfile(object: Any) -> Any:
        if object is sys.modules.get("__main__"):
            return _ortet.newest_source() or file_of(object)
        if isinstance(object, type) and getattr(object, "__module__", None) == "__main__":
            return _source_of_class(object) or file_of(object)
        return file_of(object)

    @wraps(source_file_of)
    def getsourcefile(object: Any) -> Any:
        name = getfile(object)
        return name if type(name) is _ortet.Source else source_file_of(object)

    inspect.getfile, inspect.getsourcefile = getfile, getsourcefile
