"""From a function's signature to a schema, and from checked arguments to a call."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from inspect import Parameter
from typing import Annotated, Any

from .hints import Reader, Revive, is_field, stated_default
from .typed_hints import begin_call

_ANY_CALL = inspect.Signature(
    [Parameter("args", Parameter.VAR_POSITIONAL), Parameter("kwargs", Parameter.VAR_KEYWORD)]
)


def innermost(function: Any) -> Any:
    """The function whose annotations and globals stand behind a callable."""
    while True:
        function = inspect.unwrap(function)
        if isinstance(function, functools.partial):
            function = function.func
        elif inspect.ismethod(function):
            function = function.__func__
        elif inspect.isclass(function):
            return function.__init__
        else:
            return function if inspect.isroutine(function) else type(function).__call__


def _bound_keywords(function: Any) -> set[str]:
    names: set[str] = set()
    while True:
        function = inspect.unwrap(function, stop=lambda each: isinstance(each, functools.partial))
        if not isinstance(function, functools.partial):
            return names
        names.update(function.keywords)
        function = function.func


def _signature_of(function: Callable[..., Any]) -> inspect.Signature:
    try:
        if sys.version_info >= (3, 14):  # Annotations are evaluated late, and may fail to.
            import annotationlib

            return inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF)
        else:
            return inspect.signature(function)
    except (TypeError, ValueError):  # Some built-in functions have none.
        return _ANY_CALL


def _scope_of(function: Any) -> dict[str, Any]:
    """The names that a string annotation may use, besides the function's globals."""
    scope: dict[str, Any] = {}
    outer, is_nested, _ = getattr(function, "__qualname__", "").rpartition(".<locals>.")
    frame = inspect.currentframe() if is_nested else None
    while frame:  # The function that defined it has its local classes, if it is still running.
        if frame.f_code.co_name in outer.split(".") and frame.f_globals is function.__globals__:
            scope = {**frame.f_locals, **scope}
        frame = frame.f_back
    return scope


class TakesPlainForms(functools.partial[Any]):
    """Marks a tool whose schema was written for JSON, and so has no word for other types."""


class Signature:
    def __init__(self, function: Callable[..., Any], name: str, schema: Any) -> None:
        self._function = function
        signature = _signature_of(function)
        # What a partial has bound is the host's: the guest may neither see nor change it.
        self._hidden = _bound_keywords(function)
        self._parameters = [p for p in signature.parameters.values() if p.name not in self._hidden]
        self._revivers: dict[str, Revive] = {}
        self._revive_other: Revive | None = None
        self._factories: dict[str, Callable[[], Any]] = {}
        inner = innermost(function)
        where = (getattr(inner, "__globals__", {}), _scope_of(inner))
        self._is_derived = schema is None
        self.schema: dict[str, Any] = (
            self._derive(Reader(name, *where)) if schema is None else schema
        )
        self.returns = None
        if signature.return_annotation is not signature.empty:
            reader = Reader(name, *where, of_answer=True)
            self.returns = reader.finish(reader.read(signature.return_annotation)[0])

    def _derive(self, reader: Reader) -> dict[str, Any]:
        properties: dict[str, Any] = {}
        schema: dict[str, Any] = {"type": "object", "properties": properties, "required": []}
        schema["additionalProperties"] = False
        for parameter in self._parameters:
            name, default = parameter.name, parameter.default
            hint: Any = Any if parameter.annotation is parameter.empty else parameter.annotation
            if parameter.kind is Parameter.VAR_POSITIONAL:
                hint = list[hint]
            if is_field(default):
                hint = Annotated[reader.resolve(hint), default]
                if not default.is_required():
                    make = functools.partial(default.get_default, call_default_factory=True)
                    self._factories[name] = make
                default = parameter.empty if default.is_required() else default.default
            rule, revive = reader.read(hint, name)
            if parameter.kind is Parameter.VAR_KEYWORD:
                schema["additionalProperties"], self._revive_other = rule or True, revive
                if self._hidden:
                    schema["propertyNames"] = {"not": {"enum": sorted(self._hidden)}}
                continue
            properties[name] = rule = dict(rule)
            if parameter.kind is Parameter.VAR_POSITIONAL:
                rule.update({"x-rest": True, "default": []})
            elif default is parameter.empty:
                schema["required"].append(name)
            else:
                rule.update(stated_default(default, revive))
            if revive:
                self._revivers[name] = revive
        return reader.finish(schema)

    def invoker(self) -> Callable[..., Any]:
        """A function that takes the checked arguments, all by name."""
        takes_types = self._is_derived or "'x-type'" in repr(self.schema)
        return self._invoker() if takes_types else TakesPlainForms(self._invoker())

    def _invoker(self) -> Callable[..., Any]:
        kinds = {parameter.kind for parameter in self._parameters}
        by_position = Parameter.POSITIONAL_ONLY in kinds or (
            self._is_derived and Parameter.VAR_POSITIONAL in kinds
        )
        if not (
            by_position or self._revivers or self._revive_other or self._factories or self._hidden
        ):
            return self._function
        last = Parameter.VAR_POSITIONAL if Parameter.VAR_POSITIONAL in kinds else None
        leading = [p for p in self._parameters if by_position and p.kind <= (last or 0)]
        return functools.partial(self._invoke, leading)

    def _invoke(self, leading: list[Parameter], /, **named: Any) -> Any:
        if forbidden := self._hidden & named.keys():
            raise TypeError(f"unexpected argument {forbidden.pop()!r}")
        begin_call()
        for name, value in named.items():
            is_other = self._revive_other and name not in self.schema["properties"]
            if revive := self._revive_other if is_other else self._revivers.get(name):
                named[name] = value if value is None else revive(value)
        for name, make in self._factories.items():
            if name not in named:
                named[name] = make()
        positional: list[Any] = []
        for parameter in leading:
            if parameter.kind is Parameter.VAR_POSITIONAL:
                positional += named.pop(parameter.name, ())
            elif parameter.name in named or parameter.default is not parameter.empty:
                positional.append(named.pop(parameter.name, parameter.default))
            else:
                raise TypeError(f"the argument {parameter.name!r} is missing")
        return self._function(*positional, **named)
