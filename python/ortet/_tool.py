"""Python functions as tools."""

from __future__ import annotations

import functools
import inspect
import sys
import threading
from collections.abc import Callable, Mapping
from typing import Any

from ._errors import InvalidError, InvalidTypeError
from ._policy import copy_document
from ._signature import Signature, innermost


def name_of(function: object) -> str:
    while isinstance(function, functools.partial) and not hasattr(function, "__name__"):
        function = function.func
    return getattr(function, "__name__", None) or type(function).__name__


def is_async(function: object) -> bool:
    while isinstance(function, functools.partial):
        function = function.func
    called = function if inspect.isroutine(function) else type(function).__call__
    return inspect.iscoroutinefunction(called)


def _description_of(function: object) -> str:
    while isinstance(function, functools.partial) and "__doc__" not in vars(function):
        function = function.func
    text = inspect.getdoc(function) if getattr(function, "__doc__", None) else None
    if not text and not inspect.isclass(function):
        called = innermost(function)
        text = inspect.getdoc(called) if inspect.isfunction(called) else None
    return text or ""


def _reached_by(function: Any) -> list[Any]:
    """The objects that a function names or is bound to, and the attributes of its `self`."""
    found: list[Any] = []
    while isinstance(function, functools.partial):
        found += [*function.args, *function.keywords.values()]
        function = function.func
    owner = getattr(function, "__self__", function)
    found += [owner, *getattr(owner, "__dict__", {}).values()]
    if inspect.isfunction(function := innermost(function)):
        found += map(function.__globals__.get, function.__code__.co_names)
        found += function.__defaults__ or ()
        for cell in function.__closure__ or ():
            try:
                found.append(cell.cell_contents)
            except ValueError:  # It has no value yet.
                continue
    return found


def _is_bound_to_thread(function: object) -> bool:
    """True if it uses an SQLite connection that refuses other threads, as they do by default."""
    sqlite = sys.modules.get("sqlite3")
    if sqlite is None:
        return False
    held = (
        each.connection if type(each) is sqlite.Cursor else each for each in _reached_by(function)
    )
    connections = [each for each in held if issubclass(type(each), sqlite.Connection)]
    refusals: list[Exception] = []

    def try_each() -> None:
        try:
            for connection in connections:
                connection.cursor()
        except sqlite.ProgrammingError as refusal:
            refusals.append(refusal)

    if connections:
        stranger = threading.Thread(target=try_each)
        stranger.start()
        stranger.join()
    return bool(refusals)


class Tool:
    """A function, sync or async, that guests may call.

    `name`, `description` and `schema`, the JSON Schema of the map of arguments, come from the
    function's name, docstring and signature unless they are given. A sync function runs on another
    thread, so that the run can end while it blocks. With `inline=True` it runs on the caller's
    thread, and nothing can cut it short; that is also the default for a function that holds an
    SQLite connection which refuses other threads.
    """

    fn: Callable[..., Any]
    name: str
    description: str
    schema: dict[str, Any]
    returns: dict[str, Any] | None
    inline: bool
    _given_schema: Mapping[str, Any] | None

    def __init__(
        self,
        fn: Callable[..., Any],
        name: str | None = None,
        description: str | None = None,
        schema: Mapping[str, Any] | None = None,
        *,
        inline: bool | None = None,
    ) -> None:
        if isinstance(fn, Tool):
            name = fn.name if name is None else name
            description = fn.description if description is None else description
            schema = fn._given_schema if schema is None else schema
            inline = fn.inline if inline is None else inline
            fn = fn.fn
        if not callable(fn):
            raise InvalidTypeError(f"a tool must be callable, not {fn!r}")
        if name is None and name_of(fn) == "<lambda>":
            raise InvalidError('a lambda has no name: give tools={"name": ...} or Tool(name=...)')
        if schema is not None and not isinstance(schema, Mapping):
            raise InvalidTypeError(f"a tool's schema must be a dict, not {schema!r}")
        self.fn = fn
        self.name = name_of(fn) if name is None else name
        self.description = _description_of(fn) if description is None else description
        self._awaits = is_async(fn)
        self.inline = not self._awaits and _is_bound_to_thread(fn) if inline is None else inline
        self._given_schema = copy_document(schema, "a tool's schema")
        signature = Signature(fn, self.name, self._given_schema)
        self.schema = signature.schema
        self.returns = signature.returns
        self._invoke = signature.invoker()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.fn(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        fields = (self.fn, self.name, self.description, self._given_schema)
        return functools.partial(Tool, inline=self.inline), fields

    def __repr__(self) -> str:
        return f"Tool({self.fn!r}, name={self.name!r})"
