"""Python functions as tools."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from .._errors import InvalidError, InvalidTypeError
from .._signatures.signature import Signature, innermost
from .policy import copy_document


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
    if text and inspect.isclass(function) and text.startswith(f"{function.__name__}("):
        return ""  # A dataclass's own docstring is its signature, with the defaults.
    if not text and not inspect.isclass(function):
        called = innermost(function)
        text = inspect.getdoc(called) if inspect.isfunction(called) else None
    return text or ""


class Tool:
    """A function, sync or async, that guests may call.

    `name`, `description` and `schema`, the JSON Schema of the map of arguments, come from the
    function's name, docstring and signature unless they are given. Under run(), a sync function
    runs on the caller's thread, where nothing can cut it short; under arun(), on a worker thread.
    `inline=False` always gives it a worker, so that the run can end while it blocks, and
    `inline=True` never does.
    """

    fn: Callable[..., Any]
    name: str
    description: str
    schema: dict[str, Any]
    returns: dict[str, Any] | None
    inline: bool | None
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
        self.inline = inline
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
