"""Shows the text of runs to linecache, traceback and inspect, and hides our own frames."""

import io
import os
import sys
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any

import _ortet

_OUR_FILES = os.path.dirname(__file__) + "/"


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

    def getlines(filename: str, module_globals: Any = None) -> Any:
        # A plain string names a run only if no file answers to it.
        lines = None if type(filename) is _ortet.Source else from_files(filename, module_globals)
        source = None if lines else _ortet.find_source(filename)
        return lines if source is None else lines_of(source)

    getlines.__doc__ = from_files.__doc__
    linecache.getlines = getlines


def adapt_traceback(traceback: Any) -> None:
    extract = traceback.StackSummary._extract_from_extended_frame_gen.__func__

    def extract_without_ours(cls: type, frames: Iterator[tuple[FrameType, Any]], **how: Any) -> Any:
        return extract(cls, (entry for entry in frames if not is_ours(entry[0].f_code)), **how)

    traceback.StackSummary._extract_from_extended_frame_gen = classmethod(extract_without_ours)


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

    def getfile(object: Any) -> Any:
        if object is sys.modules.get("__main__"):
            return _ortet.newest_source() or file_of(object)
        if isinstance(object, type) and object.__module__ == "__main__":
            return _source_of_class(object) or file_of(object)
        return file_of(object)

    def getsourcefile(object: Any) -> Any:
        name = getfile(object)
        return name if type(name) is _ortet.Source else source_file_of(object)

    getfile.__doc__, getsourcefile.__doc__ = file_of.__doc__, source_file_of.__doc__
    inspect.getfile, inspect.getsourcefile = getfile, getsourcefile
