"""Runs cells of Python, as a notebook does. envd_contexts.py has the protocol."""

import ast
import binascii
import json
import linecache
import os
import signal
import sys
import threading
import time
import types
from contextlib import suppress
from typing import Any

import _ortet
from _ortetlib import display, errors, runs
from _ortetlib.concurrency import loop

_REQUESTS, _REPLIES = 60, 61
_CO_COROUTINE = 0x80
_MOST_DATA = 1 << 20  # characters of a value, or cells of a table, that are also sent as data
_SPARE_BYTES = 1 << 20
_FIELDS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/json": "json",
    "application/javascript": "javascript",
}

_names = vars(sys.modules["__main__"])
_flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
_is_in_cell = False
# Given up when a cell has filled the heap, so that the next one can be read and can free it.
_spare: list[bytes] = []


def _write(data: bytes) -> None:
    """An interrupt must not leave half a line."""
    global _is_in_cell
    was_in_cell, _is_in_cell = _is_in_cell, False
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(_REPLIES, rest) :]
    _is_in_cell = was_in_cell


def _line(event: dict[str, Any]) -> bytes:
    return json.dumps(event).encode() + b"\n"


def _strict_json(text: str) -> Any:
    return json.loads(text, parse_constant=lambda name: None)  # JavaScript cannot read NaN.


def _result(forms: dict[str, str | bytes], is_main: bool) -> dict[str, Any]:
    result: dict[str, Any] = {"type": "result", "is_main_result": is_main}
    for kind, data in forms.items():
        if isinstance(data, bytes):
            data = binascii.b2a_base64(data, newline=False).decode()
        elif kind.endswith("json"):
            with suppress(ValueError):
                data = _strict_json(data)
        if kind in _FIELDS:
            result[_FIELDS[kind]] = data
        else:
            result.setdefault("extra", {})[kind] = data
    return result


def _main_result(value: Any) -> dict[str, Any]:
    text = repr(value)
    # E2B shows a string without its quotes.
    forms = {"text/plain": text[1:-1] if type(value) is str else text, **display._rich_forms(value)}
    result = _result({kind: display._for_the_host(kind, it) for kind, it in forms.items()}, True)
    pandas = sys.modules.get("pandas")
    with suppress(TypeError, ValueError, OverflowError):
        if isinstance(value, dict | list) and len(text) <= _MOST_DATA:
            result.setdefault("json", _strict_json(json.dumps(value)))
        elif pandas and isinstance(value, pandas.DataFrame) and value.size <= _MOST_DATA:
            result["data"] = _strict_json(json.dumps(value.to_dict("list"), default=str))
    return result


def _compile(code: str, name: str) -> list[Any]:
    """The statements, and the last expression or None."""
    global _flags
    shown = code = code.removeprefix("\ufeff")
    try:
        tree: Any = compile(code, name, "exec", _flags | ast.PyCF_ONLY_AST)
    except SyntaxError:
        if not (texts := runs.translate_cell(code.encode(errors="replace"))):
            raise
        tree, (shown, code) = None, map(bytes.decode, texts)
    tree = tree or compile(code, name, "exec", _flags | ast.PyCF_ONLY_AST)
    linecache.cache[name] = len(shown), None, shown.splitlines(keepends=True), name
    has_value = tree.body and isinstance(tree.body[-1], ast.Expr) and code.rstrip()[-1] != ";"
    last = ast.Expression(tree.body.pop().value) if has_value else None
    statements = compile(tree, name, "exec", _flags)
    _flags |= statements.co_flags & 0x1FE0000  # the imports from __future__
    return [statements, last and compile(last, name, "eval", _flags)]


def _evaluate(statements: Any, expression: Any) -> Any:
    if any(code and code.co_flags & _CO_COROUTINE for code in (statements, expression)):
        __import__("asyncio")
        return loop.run_awaiting(statements, expression, _names)
    # Unlike exec(), a function puts no C code under the cell, so it can be paused as it is.
    types.FunctionType(statements, _names)()
    return expression and types.FunctionType(expression, _names)()


def _failure(error: BaseException) -> dict[str, Any]:
    place = error.__traceback__
    while place and place.tb_frame.f_globals is globals():
        place = place.tb_next
    report = errors.describe(error.with_traceback(place), None)
    value = str(error) if isinstance(error, SystemExit) else report.message
    name = type(error).__name__
    return {"type": "error", "name": name, "value": value, "traceback": report.traceback}


def _set_environment(env: dict[str, Any]) -> dict[str, Any]:
    """Returns what undoes it."""
    before = {name: os.environ.get(name) for name in env}
    for name, value in env.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    if "TZ" in env:
        time.tzset()
    return before


def _show_open_figures() -> None:
    if "matplotlib.pyplot" in sys.modules and "_ortet_plots" in sys.modules:
        sys.modules["_ortet_plots"]._show_the_rest()


def _keep_spare() -> None:
    if not _spare:
        with suppress(MemoryError):
            _spare.append(bytes(_SPARE_BYTES))


def _run(cell: dict[str, Any]) -> bytes:
    """Returns the line of its error, if it has one."""
    global _is_in_cell
    before, pid = {}, os.getpid()
    try:
        try:
            _is_in_cell = True
            _set_environment(cell["lasting"])
            before = _set_environment(cell["env"])
            value = _evaluate(*_compile(cell["code"], f"<cell-{cell['count']}>"))
            if value is not None and os.getpid() == pid:
                _write(_line(_main_result(value)))
        finally:
            _is_in_cell = False
            if os.getpid() != pid:  # the child of os.fork(), at the end of the cell
                left = sys.exception()
                os._exit(errors.describe(left, None).exit or 0 if left else 0)
            _set_environment(before)
            _show_open_figures()
    except BaseException as error:
        if isinstance(error, MemoryError):
            _spare.clear()
        return _line(_failure(error))
    _keep_spare()
    return b""


def _on_interrupt(number: int, frame: object) -> None:
    if _is_in_cell:
        raise KeyboardInterrupt


def _has_tasks() -> bool:
    lasting = loop._lasting_loop
    is_open = lasting and not lasting.is_closed()
    return bool(is_open and (loop.is_serving() or loop.asyncio.all_tasks(lasting)))


def _read_cell() -> dict[str, Any]:
    if _has_tasks():  # They go on between cells.
        lasting = loop._lasting_loop
        lasting.add_reader(_REQUESTS, lasting.stop)
        lasting.run_forever()
        lasting.remove_reader(_REQUESTS)
    line = bytearray()
    while not line.endswith(b"\n"):
        if not (data := os.read(_REQUESTS, 64 << 10)):
            os._exit(0)
        line += data
    cell: dict[str, Any] = json.loads(line.decode())
    return cell


def serve() -> None:
    del _names["_"]
    sys.path.insert(0, "")  # only now, or a user's json.py would have been taken for ours
    for fd in _REQUESTS, _REPLIES:
        os.set_inheritable(fd, False)
    signal.signal(signal.SIGINT, _on_interrupt)
    vars(_ortet)["display"] = lambda forms: _write(_line(_result(forms, False)))
    _keep_spare()
    _write(b"\1")
    while True:
        failure = _run(_read_cell())
        with suppress(Exception):
            sys.stdout.flush()
        is_quiet = threading.active_count() == 1 and not _has_tasks()
        _write(failure + (b"\0\1" if is_quiet else b"\0"))
