"""The schemas that pydantic and zod write load, and take what their makers take."""

import collections
import dataclasses
import datetime as dt
import enum
import ipaddress
import math
import pathlib
import uuid
from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Any, Literal

import ortet
import pydantic as p
import pytest


def check_all(open_box, cases):
    """Each case is a name, a schema with the argument x, values that fit and some that do not."""
    tools = [ortet.Tool(lambda **_: None, name, schema=schema) for name, schema, _, _ in cases]
    box = open_box(tools=tools)
    code = """
def fits(name, value):
    try:
        getattr(tools, name)(x=value)
    except TypeError:
        return False
    return True
[[name, value] for name, value, wanted in tries if fits(name, value) != wanted]
"""
    tries = [[name, value, True] for name, _, good, _ in cases for value in good]
    tries += [[name, value, False] for name, _, _, bad in cases for value in bad]
    assert box.python(code, inputs={"tries": tries}).check().value == []
    assert box.describe().count("\ndef ") == len(cases)


class Cat(p.BaseModel):
    model_config = p.ConfigDict(json_schema_extra={"$id": "https://pets.test/cat", "owner": "x"})
    kind: Literal["cat"]
    friend: "Cat | None" = None


class Dog(p.BaseModel, extra="forbid"):
    kind: Literal["dog"]


class Rights(enum.Flag):
    READ = 1
    WRITE = 2


@dataclasses.dataclass
class Point:
    x: int = 0


def text(pattern):
    return Annotated[str, p.Field(pattern=pattern)]


SAME = p.AfterValidator(lambda value: value)
PYDANTIC = [
    (Decimal, ["1.50", 2], [[]]),
    (p.condecimal(max_digits=5, decimal_places=2, ge=0), ["123.45"], [-1]),
    (Annotated[float, p.Field(le=math.inf, ge=-math.inf)], [1.5], ["a"]),
    (Annotated[int, SAME, p.Field(ge=1, multiple_of=2)], [2], ["a"]),
    (Annotated[dt.date, p.Field(gt=dt.date(2020, 1, 1))], ["2021-01-01"], [1]),
    (Annotated[Cat | Dog, p.Field(discriminator="kind")], [{"kind": "dog"}], [{"kind": "eel"}]),
    (Cat, [{"kind": "cat", "friend": {"kind": "cat"}}], [{"kind": "cat", "friend": 1}]),
    (text(r"(?i)^(?P<a>ab)\z"), ["AB"], ["abc"]),
    (text(r"^\p{Lu}\pL[[:digit:]]\x{e9}$"), ["Éa1é"], ["éa1é"]),
    (dict[text("^k"), int], [{"k1": 1}], [{"k1": "a"}]),
    (tuple[()], [[]], [[1]]),
    (tuple[int, str], [[1, "a"]], [[1, 2]]),
    (set[int], [[1]], [[1, 1]]),
    (p.PositiveInt | None, [1, None], [0]),
]
PYDANTIC += [
    (kind, [], [])
    for kind in (
        *(Fraction, complex, bytes, Any, None, Rights, Point, type[int], uuid.UUID, p.UUID4),
        *(dt.datetime, dt.time, dt.timedelta, p.AwareDatetime, p.PastDate, pathlib.Path),
        *(ipaddress.IPv4Address, ipaddress.IPv6Network, p.IPvAnyAddress, p.AnyUrl, p.HttpUrl),
        *(p.PostgresDsn, p.SecretStr, p.SecretBytes, p.Base64Str, p.Base64UrlBytes, p.ByteSize),
        *(p.Json[list[int]], p.JsonValue, p.FilePath, p.FiniteFloat, p.ImportString),
        *(collections.Counter[str], collections.deque[int], frozenset[str], dict[Rights, Point]),
        collections.namedtuple("Pair", "a b", defaults=[1]),
        Annotated[Fraction, p.Field(ge=Fraction(1, 2))],
        Annotated[dt.timedelta, p.Field(le=dt.timedelta(1))],
        Annotated[Decimal, SAME, p.Field(max_digits=3, decimal_places=1)],
        Annotated[str, p.Field(deprecated="old", examples=["a"], json_schema_extra={"ui": 1})],
    )
]


@pytest.mark.parametrize("mode", ["validation", "serialization"])
def test_pydantic(open_box, mode):
    cases = []
    for number, (kind, good, bad) in enumerate(PYDANTIC):
        schema = p.create_model("Arguments", x=(kind, ...)).model_json_schema(mode=mode)
        cases.append((f"t{number}", schema, *((good, bad) if mode == "validation" else ([], []))))
    check_all(open_box, cases)


def test_the_forms_that_zod_writes(open_box):
    """For its four targets: the drafts of 2020, 7 and 4, and OpenAPI 3.0."""
    user = {"type": "object", "required": ["a"], "id": "User", "owner": 1}
    forms = [
        ({"format": "email", "pattern": r"^(?!\.)(?!.*\.\.)[\w'+\-\.]+@\w+$"}, "a.b@c", "a..b@c"),
        ({"format": "emoji", "pattern": r"^(\p{Extended_Pictographic})+$"}, "😀", "a"),
        ({"format": "duration", "pattern": r"^P(?=\d)(\d+D)?(?!.*W)"}, "P1D", "P"),
        ({"type": "string", "contentEncoding": "base64url"}, "aGk", 1),
        ({"type": "number", "minimum": 0, "exclusiveMinimum": True, "maximum": None}, 1, 0),
        ({"type": "string", "nullable": True, "enum": [None]}, None, "a"),
        ({"allOf": [{"$ref": "#/definitions/User"}], "nullable": True}, None, {}),
        ({"type": "array", "prefixItems": [], "maxItems": 0}, [], [1]),
        (
            {"allOf": [{"properties": {"a": {}}}], "unevaluatedProperties": False},
            {"a": 1},
            {"b": 1},
        ),
        ({"$id": "inner", "type": "array", "items": {"$ref": "#/definitions/User"}}, [], [1]),
        ({"minLength": 2, "errorMessage": {"minLength": "short"}}, "ab", "a"),
    ]
    cases = [
        (f"t{number}", {"properties": {"x": form}, "definitions": {"User": user}}, [good], [bad])
        for number, (form, good, bad) in enumerate(forms)
    ]
    check_all(open_box, cases)
