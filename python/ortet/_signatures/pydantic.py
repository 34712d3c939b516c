"""The schemas of pydantic's models."""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Callable
from typing import Any

from . import typed_hints
from .typed_hints import Schema

_NEEDS_BACKTRACKING = re.compile(r"\(\?[^:]|\\[pP1-9AZz]")
_TYPED = "date datetime time timedelta decimal uuid complex set frozenset".split()
_WHOLE_NUMBER = re.compile(r"\s*[+-]?[\d_]{1,4300}(\.0*)?\s*")


def _typed(schema: Schema, name: str, of_answer: bool) -> Schema:
    """pydantic describes JSON, and the model's fields cross as themselves."""
    ours = typed_hints.schema_for(name, of_answer)
    if name in ("timedelta", "complex") and not of_answer:
        return {"anyOf": [ours, schema]}
    is_other = of_answer and name in ("timedelta", "complex", "decimal", "fraction")
    return ours if is_other else {"type": ours["type"], **schema, "x-type": name}


@functools.cache
def _generator() -> Any:
    from pydantic.json_schema import GenerateJsonSchema

    def method(name: str) -> Callable[[Any, Any], Schema]:
        inherited = getattr(GenerateJsonSchema, f"{name}_schema", None)
        return lambda self, core: _typed(
            inherited(self, core) if inherited else {}, name, self.mode == "serialization"
        )

    def dict_schema(self: Any, core: Any) -> Schema:
        schema = GenerateJsonSchema.dict_schema(self, core)
        kind = core.get("keys_schema", {}).get("type")
        keys = {"int": "integer", "float": "number"}.get(kind, kind if kind in _TYPED else None)
        return {**schema, "x-keys": keys} if keys else schema

    methods = {f"{name}_schema": method(name) for name in _TYPED}
    return type("Generator", (GenerateJsonSchema,), {**methods, "dict_schema": dict_schema})


def schema_of(model: Any, ref_template: str, of_answer: bool) -> Schema:
    schema = model.model_json_schema(
        ref_template=ref_template,
        schema_generator=_generator(),
        mode="serialization" if of_answer else "validation",
    )
    definitions = schema.pop("$defs", {})
    adapted = {name: _adapt(each, of_answer) for name, each in definitions.items()}
    return {**_adapt(schema, of_answer), "$defs": adapted}


def _adapt(schema: Any, of_answer: bool) -> Any:
    """Closes a model to other keys, by which a field with an alias could escape a policy. Leaves
    to the model's own validation the patterns that the library cannot match."""
    if isinstance(schema, list):
        return [_adapt(each, of_answer) for each in schema]
    if not isinstance(schema, dict):
        return schema
    schema = dict(schema)
    for key in "items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf":
        if key in schema:
            schema[key] = _adapt(schema[key], of_answer)
    if "properties" in schema:
        schema["properties"] = {k: _adapt(v, of_answer) for k, v in schema["properties"].items()}
        schema.setdefault("additionalProperties", False)
    if _NEEDS_BACKTRACKING.search(schema.get("pattern", "")):
        del schema["pattern"]
    return _typed(schema, "fraction", of_answer) if schema.get("format") == "fraction" else schema


def _as_key(item: Any) -> Any:
    """What a model might make of it, as far as its hash goes. None for what cannot collide."""
    if type(item) is list:
        # An int with the hash of the tuple, that differs where the tuple does.
        return abs(hash((*map(_as_key, item),))) + sys.hash_info.modulus * abs(hash(repr(item)))
    if type(item) is not str:
        return item if type(item) in (int, float) else None
    if re.fullmatch(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){4}[0-9a-fA-F]{8}", item):
        return int(item.replace("-", ""), 16)
    return int(re.sub(r"_|\..*", "", item) or 0) if _WHOLE_NUMBER.fullmatch(item) else None


def _try_keys(value: Any) -> None:
    if type(value) in (list, dict):
        if len(value) > 32:
            typed_hints.joiner().members([*map(_as_key, value)])
        for item in value.values() if type(value) is dict else value:
            _try_keys(item)


def reviver(model: Any, schema: Schema) -> Callable[[Any], Any]:
    """A model that makes sets or dicts of numbers has their keys tried for collisions first."""
    if not re.search("'uniqueItems'|'x-keys'", repr(schema)):
        return model.model_validate  # type: ignore[no-any-return]

    def revive(value: Any) -> Any:
        _try_keys(value)
        return model.model_validate(value)

    return revive
