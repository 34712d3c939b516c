"""Annotations as JSON Schema, each with a function that makes its type from a checked value."""

from __future__ import annotations

import collections.abc as abc
import enum
import re
import sys
import types
import typing
from collections.abc import Callable
from typing import Any, get_args, get_origin

from .._errors import InvalidTypeError
from . import pydantic, typed_hints
from .typed_hints import Schema

Revive = Callable[[Any], Any]
Reading = tuple[Schema, Revive | None]

_SCALARS: dict[Any, str] = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
}
_KINDS: dict[str, Any] = {
    **{name: kind for kind, name in _SCALARS.items()},
    "number": (int, float),
    "array": list,
    "object": dict,
}
_LISTS = (list, abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable)
_SETS = (set, frozenset, abc.Set, abc.MutableSet)
_RECORD_MARKS = ("__dataclass_fields__", "__required_keys__", "_field_defaults")

# The attributes of annotated_types' and pydantic's constraints.
_CONSTRAINTS = {
    "ge": "minimum",
    "gt": "exclusiveMinimum",
    "le": "maximum",
    "lt": "exclusiveMaximum",
    "multiple_of": "multipleOf",
    "min_length": "min",
    "max_length": "max",
    "pattern": "pattern",
    "description": "description",
}
_SIZES = {"string": "Length", "array": "Items", "object": "Properties"}


def is_field(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("pydantic.fields"), "FieldInfo", ()))


def _is_plain(value: object, depth: int = 0) -> bool:
    if type(value) is list:
        return depth < 32 and all(_is_plain(item, depth + 1) for item in value)
    if type(value) is dict:
        return all(type(key) is str for key in value) and _is_plain([*value.values()], depth)
    return type(value) in _SCALARS or type(value) is bytes


def _plain_form(value: object) -> Any:
    from .._crossing.typed import split

    return split(value, "a default")[0]


def stated_default(default: object, revive: Revive | None) -> Schema:
    """The schema states a default only if the function would get an equal one back from it."""
    if default is None or not revive:
        return {"default": default} if _is_plain(default) else {}
    try:
        plain = default if _is_plain(default) else _plain_form(default)
        return {"default": plain} if _is_plain(plain) and revive(plain) == default else {}
    except Exception:  # It is not of its annotated type.
        return {}


def _as_bytes(value: str | bytes) -> bytes:
    return value.encode() if isinstance(value, str) else value


def _make_set(items: abc.Iterable[Any]) -> set[Any]:
    return typed_hints.joiner().members(list(items))


def _make_frozenset(items: abc.Iterable[Any]) -> frozenset[Any]:
    return frozenset(_make_set(items))


def _kind_of_keys(rule: Schema) -> str | None:
    """The "x-keys" for a map whose keys have this schema; None for strings, or if it is unknown."""
    if "x-type" in rule:
        return str(rule["x-type"])
    if not rule or (rule.get("type") == "string" and rule.get("format") != "binary"):
        return None
    return str(rule["type"]) if rule.get("type") in ("integer", "number") else "any"


def _choices(values: list[Any], of_answer: bool) -> Reading:
    plain = [each.value if isinstance(each, enum.Enum) else each for each in values]
    if not _is_plain(plain) and of_answer:
        return {}, None
    if not _is_plain(plain):
        plain = [each.name if isinstance(each, enum.Enum) else each for each in values]
    schema: Schema = {"enum": plain}
    if len(kinds := set(map(type, plain))) == 1 and kinds <= _SCALARS.keys():
        schema["type"] = _SCALARS[kinds.pop()]
    if not any(isinstance(each, enum.Enum) for each in values):
        return schema, None
    return schema, lambda value: values[plain.index(value)]


def _constrain(schema: Schema, note: Any) -> Schema:
    """Adds what one item of Annotated says: a description, keywords, or constraints."""
    if isinstance(note, str):
        return {**schema, "description": note}
    if isinstance(note, abc.Mapping):
        return {**schema, **note}
    for inner in note.metadata if is_field(note) else ():
        schema = _constrain(schema, inner)
    schema = dict(schema)
    for attribute, keyword in _CONSTRAINTS.items():
        value = getattr(note, attribute, None)
        value = value.pattern if isinstance(value, re.Pattern) else value
        if value is None:
            continue
        if keyword in ("min", "max"):
            named = [each.get("type") for each in schema.get("anyOf", [schema])]
            sized = [kind for kind in _SIZES if kind in named] or _SIZES
            schema.update({keyword + _SIZES[kind]: value for kind in sized})
        else:
            schema[keyword] = value if _is_plain(value) else float(value)
    return schema


class Reader:
    """Reads the annotations of one schema. A class that it does not know stands for Any."""

    def __init__(
        self, tool: str, names: dict[str, Any], scope: dict[str, Any], of_answer: bool = False
    ) -> None:
        self._tool = tool
        self._names = names
        self._scope = scope
        self._of_answer = of_answer
        self._parameter = ""
        self._definitions: dict[str, Schema] = {}
        self._open: dict[Any, list[Any]] = {}  # each with its name once it recurs, and its reviver

    def finish(self, schema: Schema) -> Schema:
        return {**schema, "$defs": self._definitions} if self._definitions else schema

    def resolve(self, hint: Any) -> Any:
        for _ in range(8):  # A string in a module with postponed annotations is quoted twice.
            text = hint.__forward_arg__ if isinstance(hint, typing.ForwardRef) else hint
            if not isinstance(text, str):
                return hint
            hint = self._evaluate(text)
        return Any

    def _evaluate(self, text: str) -> Any:
        """A name that is not there at run time, as under TYPE_CHECKING, stands for Any."""
        scope = dict(self._scope)
        while True:
            try:
                return eval(text, self._names, scope)
            except NameError as error:
                if not error.name or error.name in scope:
                    return Any
                scope[error.name] = getattr(typing, error.name, Any)
            except Exception:
                return Any

    def read(self, hint: Any, parameter: str = "") -> Reading:
        self._parameter = parameter or self._parameter
        hint = self.resolve(hint)
        hint = type(None) if hint is None else hint
        origin, args = get_origin(hint), get_args(hint)
        if origin is typing.Annotated:
            schema, revive = self.read(args[0])
            for note in args[1:]:
                schema = _constrain(schema, note)
            return schema, revive
        if origin in (typing.Union, types.UnionType):
            return self._union([self.read(each) for each in args])
        if getattr(origin, "_name", None) == "Literal":
            return _choices(list(args), self._of_answer)
        if getattr(origin, "_name", None) in ("Required", "NotRequired", "ReadOnly", "Final"):
            return self.read(args[0])
        if type(origin or hint).__name__ == "TypeAliasType":
            return self._named(hint, lambda: self.read((origin or hint).__value__))
        if hasattr(hint, "__supertype__"):
            return self.read(hint.__supertype__)
        if isinstance(hint, typing.TypeVar):
            return self.read(hint.__bound__ or Any)
        kind = origin or hint
        if kind is Any or kind is object or not isinstance(kind, type):
            return {}, None
        return self._class(kind, args)

    def _class(self, kind: Any, args: tuple[Any, ...]) -> Reading:
        if kind in _SCALARS:
            return {"type": _SCALARS[kind]}, None
        if kind in (bytes, bytearray, memoryview):
            return {"type": "string", "format": "binary"}, lambda value: kind(_as_bytes(value))
        if issubclass(kind, enum.Enum):
            return _choices(list(kind), self._of_answer)
        if hasattr(kind, "model_json_schema"):
            return self._model(kind)
        if any(hasattr(kind, mark) for mark in _RECORD_MARKS):
            return self._named(kind, lambda: self._record(kind))
        if kind is tuple and args and args[-1] is not ...:
            return self._tuple([self.read(each) for each in args if each != ()])
        if kind in (*_LISTS, *_SETS, tuple, abc.Iterator, abc.Generator):
            return self._list(kind, *self.read(args[0] if args else Any))
        if issubclass(kind, abc.Mapping):
            return self._map(*(args if len(args) == 2 else (Any, Any)))
        if name := typed_hints.name_of(kind):
            return typed_hints.schema_for(name, self._of_answer), typed_hints.reviver(name, kind)
        if kind.__module__ == "numpy":
            return self._numpy(kind)
        for base in _SCALARS:
            if issubclass(kind, base):
                return {"type": _SCALARS[base]}, kind
        return ({"type": "string"}, kind) if kind.__module__.startswith("pathlib") else ({}, None)

    def _numpy(self, kind: Any) -> Reading:
        numpy = sys.modules["numpy"]
        for base, name in (numpy.integer, "integer"), (numpy.floating, "number"):
            if issubclass(kind, base):
                return {"type": name}, None
        return {}, None

    def _list(self, kind: Any, items: Schema, revive: Revive | None) -> Reading:
        schema: Schema = {"type": "array", "items": items} if items else {"type": "array"}
        if kind in _LISTS and not revive:
            return schema, None
        make: Revive = tuple if kind is tuple else list
        if kind in _SETS:
            schema["x-type"] = "frozenset" if kind is frozenset else "set"
            make = _make_frozenset if kind is frozenset else _make_set
        return schema, lambda values: make(map(revive, values) if revive else values)

    def _tuple(self, members: list[Reading]) -> Reading:
        schema: Schema = {"type": "array", "minItems": len(members), "maxItems": len(members)}
        if members:
            schema["prefixItems"] = [rule for rule, _ in members]
        return schema, lambda values: tuple(
            revive(value) if revive else value
            for value, (_, revive) in zip(values, members, strict=True)
        )

    def _map(self, key: Any, value: Any) -> Reading:
        names, revive_key = self.read(key)
        rule, revive = self.read(value)
        schema: Schema = {"type": "object", **({"additionalProperties": rule} if rule else {})}
        if keys := _kind_of_keys(names):
            schema["x-keys"] = keys
        if names.get("type") == "integer":  # JavaScript's keys are all strings.
            of_int = revive_key or int
            revive_key = lambda key: of_int(int(key))  # noqa: E731
        elif "enum" in names:
            schema["propertyNames"] = names
        if not (revive or revive_key):
            return schema, None

        def make(given: dict[Any, Any]) -> Any:
            values = map(revive, given.values()) if revive else given.values()
            if not revive_key:
                return dict(zip(given, values, strict=True))
            return typed_hints.joiner().mapping([*map(revive_key, given)], values)

        return schema, make

    def _union(self, members: list[Reading]) -> Reading:
        rules = [rule for rule, _ in members]
        schema = {"anyOf": rules} if all(rules) else {}
        if not any(revive for _, revive in members):
            return schema, None

        def revive_first(value: Any) -> Any:
            fitting = [revive for rule, revive in members if self._could_be(value, rule)]
            for revive in fitting:
                if isinstance(value, str | bytes) and None in fitting:
                    break
                try:
                    return revive(value) if revive else value
                except (TypeError, ValueError):
                    if revive is fitting[-1]:
                        raise
            return value

        return schema, revive_first

    def _could_be(self, value: Any, rule: Schema) -> bool:
        """Tells the members of a union apart. The library has made sure that one of them fits."""
        if "$ref" in rule:
            rule = self._definitions[rule["$ref"].rpartition("/")[2]]
        if "anyOf" in rule:
            return any(self._could_be(value, each) for each in rule["anyOf"])
        if type(value) not in (*_SCALARS, bytes, list, dict):  # The guest sent it with its type.
            takes_any = not rule.keys() & {"type", "enum", "const"}
            return takes_any or rule.get("x-type") == typed_hints.name_of(type(value))
        if "enum" in rule or "const" in rule:
            return value in rule.get("enum", [rule.get("const")])
        if isinstance(value, bytes):
            return rule.get("format") == "binary" or "type" not in rule
        names = rule.get("type", _KINDS)
        if not isinstance(
            value, tuple(map(_KINDS.__getitem__, [names] if isinstance(names, str) else names))
        ):
            return False
        if not isinstance(value, dict):
            return True
        known = rule.get("properties", {})
        is_open = rule.get("additionalProperties") is not False
        return all(name in value for name in rule.get("required", ())) and all(
            self._could_be(item, known[key]) if key in known else is_open
            for key, item in value.items()
        )

    def _new_name(self, wanted: str) -> str:
        name = re.sub(r"\W", "_", wanted, flags=re.ASCII)
        while name in self._definitions:
            name += "_"
        self._definitions[name] = {}
        return name

    def _named(self, kind: Any, read: Callable[[], Reading]) -> Reading:
        """Reads a type that may contain itself."""
        if slot := self._open.get(kind):
            known = slot
            known[0] = known[0] or self._new_name(kind.__name__)
            return {"$ref": f"#/$defs/{known[0]}"}, lambda v: known[1](v) if known[1] else v
        slot = self._open[kind] = [None, None]
        schema, slot[1] = read()
        del self._open[kind]
        if slot[0]:
            self._definitions[slot[0]] = schema
        return schema, slot[1]

    def _fields(self, kind: Any) -> list[tuple[str, bool, Any]]:
        """The name of each field, whether it is required, and its default or else `...`."""
        if hasattr(kind, "__required_keys__"):
            return [(name, name in kind.__required_keys__, ...) for name in kind.__annotations__]
        if issubclass(kind, tuple):
            defaults = kind._field_defaults
            return [(name, name not in defaults, defaults.get(name, ...)) for name in kind._fields]
        module = sys.modules["dataclasses"]
        return [
            (
                field.name,
                field.default is field.default_factory is module.MISSING,
                ... if field.default is module.MISSING else field.default,
            )
            for field in module.fields(kind)
            if field.init or self._of_answer
        ]

    def _record(self, kind: Any) -> Reading:
        """A TypedDict, a dataclass or a named tuple."""
        outside = self._names, self._scope
        self._names = getattr(sys.modules.get(kind.__module__), "__dict__", self._names)
        self._scope = {**self._scope, kind.__name__: kind}
        hints: dict[str, Any] = {}
        for base in reversed(kind.__mro__):
            hints.update(getattr(base, "__annotations__", {}))
        properties, required, revivers = {}, [], {}
        for name, is_required, default in self._fields(kind):
            hint = self.resolve(hints.get(name, Any))
            rule, revivers[name] = self.read(hint)
            properties[name] = {**rule, **stated_default(default, revivers[name])}
            # A TypedDict cannot see these marks in a postponed annotation.
            mark = getattr(get_origin(hint), "_name", None)
            if mark == "Required" or (is_required and mark != "NotRequired"):
                required.append(name)
        self._names, self._scope = outside
        if issubclass(kind, tuple):  # It crosses as the tuple that it is.
            schema, revive = self._tuple(
                [(properties[name], revivers[name]) for name in properties]
            )
            return schema, lambda values: kind(*(revive or tuple)(values))
        schema = {"type": "object", "properties": properties, "required": required}
        schema["additionalProperties"] = False
        if hasattr(kind, "__required_keys__") and not any(revivers.values()):
            return schema, None

        def make(given: dict[str, Any]) -> Any:
            return kind(**{k: r(v) if (r := revivers[k]) else v for k, v in given.items()})

        return schema, make

    def _model(self, kind: Any) -> Reading:
        prefix = self._new_name(kind.__name__)
        del self._definitions[prefix]
        prefix += f"{len(self._definitions)}_"
        try:
            schema = pydantic.schema_of(kind, f"#/$defs/{prefix}{{model}}", self._of_answer)
        except Exception as error:
            if self._of_answer:
                return {}, None
            place = f"the argument {self._parameter!r} of the tool {self._tool!r}"
            raise InvalidTypeError(f"{place} has no JSON Schema: {error}") from error
        revive = pydantic.reviver(kind, schema)
        for name, definition in schema.pop("$defs").items():
            self._definitions[prefix + name] = definition
        return schema, revive
