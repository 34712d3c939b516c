"""A tool's schema and help come from its signature, and it gets the types that it asks for."""

from __future__ import annotations

import dataclasses
import datetime
import decimal
import enum
import functools
import math
import pathlib
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, NewType, Optional, TypedDict

import ortet
import pydantic
import pytest

if TYPE_CHECKING:
    from elsewhere import Unknown


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Place(TypedDict, total=False):
    city: str
    colour: Colour


@dataclasses.dataclass
class Node:
    name: str
    children: list[Node] = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class Leaf:
    weight: int = 1


class Point(NamedTuple):
    x: int
    y: int


class Line(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(populate_by_name=True)
    sku: str = pydantic.Field(pattern="^[A-Z]")
    price: decimal.Decimal = decimal.Decimal(0)
    count: int = pydantic.Field(1, alias="n", le=9)


class Order(pydantic.BaseModel):
    lines: list[Line]
    parent: Order | None = None


UserId = NewType("UserId", int)

# An annotation, what a guest sends, what the tool gets, and something that is refused.
CASES = [
    ("int", 3.0, 3, "3"),
    ("float", 2, 2, True),
    ("bool", True, True, 1),
    ("str", "a", "a", b"a"),
    ("bytes", "é", "é".encode(), 1),
    ("None", None, None, 0),
    (Optional[int], None, None, "a"),  # noqa: UP045
    ("int | str", "a", "a", 1.5),
    ("Literal['a', 2]", 2, 2, "b"),
    ("Colour", "red", Colour.RED, "RED"),
    ("Colour | None", "blue", Colour.BLUE, "green"),
    ("UserId", 1, 1, "1"),
    ("Annotated[int, {'maximum': 5}]", 5, 5, 6),
    ("Annotated[str, pydantic.Field(max_length=2)]", "ab", "ab", "abc"),
    ("Annotated[list[int] | None, pydantic.Field(min_length=1)]", [1], [1], []),
    ("pydantic.PositiveInt", 1, 1, 0),
    ("list[int]", [1], [1], [1, "2"]),
    ("list", [1, "a"], [1, "a"], {}),
    ("Sequence[Colour]", ["red"], [Colour.RED], "red"),
    ("set[int]", [1, 1], {1}, ["a"]),
    ("tuple[int, Colour]", [1, "red"], (1, Colour.RED), [1]),
    ("tuple[int, ...]", [1, 2], (1, 2), [None]),
    ("dict[str, float]", {"a": 1.5}, {"a": 1.5}, {"a": "b"}),
    ("Mapping[int, Colour]", {"1": "red"}, {1: Colour.RED}, []),
    ("Place", {"colour": "red"}, {"colour": Colour.RED}, {"town": "a"}),
    ("Point", [1, 2], Point(1, 2), [1, "2"]),
    ("Node", {"name": "a", "children": [{"name": "b"}]}, Node("a", [Node("b")]), {"name": 1}),
    ("Node | Leaf", {"weight": 2}, Leaf(2), {"name": "a", "weight": 2}),
    ("list[Node | Leaf | str]", [{}, "a", {"name": "b"}], [Leaf(), "a", Node("b")], [1]),
    (
        "Order",
        {"lines": [{"sku": "A", "price": "1.5", "n": 2}], "parent": {"lines": []}},
        Order(lines=[Line(sku="A", price=decimal.Decimal("1.5"), n=2)], parent=Order(lines=[])),
        {"lines": [{"sku": "a"}]},
    ),
    ("Line | None", {"sku": "A"}, Line(sku="A"), {"sku": "A", "count": 9}),
    ("datetime.date", "2026-01-02", datetime.date(2026, 1, 2), 20260102),
    ("decimal.Decimal", 19.99, decimal.Decimal("19.99"), None),
    ("pathlib.Path", "a/b", pathlib.Path("a/b"), 1),
    ("list[Unknown]", [{"a": 1}], [{"a": 1}], 1),
]


@pytest.mark.parametrize("hint, sent, received, wrong", CASES, ids=[str(c[0]) for c in CASES])
def test_an_annotation_is_enforced_and_its_type_is_made(open_box, hint, sent, received, wrong):
    seen = []

    def take(value):
        seen.append(value)

    take.__annotations__["value"] = hint
    box = open_box(tools=[take])
    box.python("tools.take(value)", inputs={"value": sent}).check()
    assert repr(seen) == repr([received])
    result = box.python("tools.take(value)", inputs={"value": wrong})
    assert result.error.type == "TypeError" and "value" in result.error.message
    assert not result.calls


def signature_in(box, name):
    return box.python(f"tools.{name}.__doc__").check().value


def test_help_shows_the_signature_and_the_docstring(open_box):
    def search(
        text: Annotated[str, "Words to look for."],
        colours: list[Colour] | None = None,
        *,
        limit: int = pydantic.Field(10, ge=1),
        extra: Unknown = math.inf,
    ) -> dict[str, Point]:
        """Finds things.

        Slowly.
        """

    box = open_box(tools=[search])
    assert signature_in(box, "search") == (
        'search(text: str, colours: list[Literal["red", "blue"]] | None = None, limit: int = 10, '
        "extra: Any = ...) -> dict[str, [int, int]]\n\nFinds things.\n\nSlowly."
    )
    assert "Finds things." in box.python("help(tools.search)").stdout
    prompt = box.describe()
    assert "text: Words to look for." in prompt and "limit must be at least 1" in prompt
    assert "search(args: { text: string; colours?: " in prompt


def test_defaults_are_the_functions_own(open_box):
    unset, field = object(), pydantic.Field(default_factory=list)

    def take(
        a=unset,
        b=(1, 2),
        c: Colour = Colour.RED,
        d: int = None,
        e: Any = field,
    ):
        return a is unset, b == (1, 2), c is Colour.RED, d is None, e == []

    result = open_box(tools=[take]).python("tools.take()")
    assert result.value == [True] * 5
    assert result.calls[0].args == {"c": "red", "d": None}


def test_a_class_local_to_the_defining_function_is_found(open_box):
    class Size(enum.IntEnum):
        SMALL = 1

    def take(size: Size):
        return size is Size.SMALL

    assert open_box(tools=[take]).python("tools.take(1)").value is True


def test_every_kind_of_parameter_binds_as_in_python(open_box):
    def take(a, b=2, /, c=3, *rest: Colour, d=4, **others: int):
        return [a, b, c, [each.name for each in rest], d, others]

    box = open_box(tools=[take, math.hypot, max])
    assert box.python("tools.take(1)").value == [1, 2, 3, [], 4, {}]
    assert box.python("tools.take(1, 5, 6, 'red', d=7, e=8)").value == [
        1,
        5,
        6,
        ["RED"],
        7,
        {"e": 8},
    ]
    assert box.js("await tools.take({a: 1, rest: ['blue']})").value == [1, 2, 3, ["BLUE"], 4, {}]
    assert box.js("[await tools.hypot(3, 4), await tools.max(1, 9, 2)]").value == [5, 9]
    for wrong in "", "1, e='x'", "1, 2, 3, 4", "1, 2, 3, 'red', rest=[]":
        result = box.python(f"tools.take({wrong})")
        assert result.error.type == "TypeError" and not result.calls
    assert '*rest: Literal["red", "blue"], d: Any = 4, **kwargs: int)' in signature_in(box, "take")


def test_what_a_partial_binds_is_out_of_the_guests_reach(open_box):
    def query(table: str, text: str, user: str, key="none", **options):
        """Queries."""
        return [table, text, user, key, options]

    bound = functools.partial(functools.partial(query, "t", user="ann"), key="s3cret")
    loose = ortet.Tool(bound, name="loose", schema={"type": "object"})
    box = open_box(tools=[bound, loose])
    assert box.python("tools.query('a', n=1)").value == ["t", "a", "ann", "s3cret", {"n": 1}]
    for tool in "query", "loose":
        assert box.python(f"tools.{tool}(text='a', user='root')").error.type == "TypeError"
    assert signature_in(box, "query") == "query(text: str, **kwargs: Any) -> Any\n\nQueries."
    assert "s3cret" not in box.describe()


def test_methods_objects_classes_and_wrappers_are_tools(open_box):
    class Counter:
        async def __call__(self, by: int):
            """Counts."""
            return by + 1

        def method(self, colour: Colour):
            return colour.name

    def wrapped(colour: Colour):
        return colour.name

    @functools.wraps(wrapped)
    def wrapper(*args, **kwargs):
        return wrapped(*args, **kwargs).lower()

    box = open_box(tools=[Counter(), Counter().method, wrapper, Leaf])
    code = "tools.Counter(1), tools.method('red'), tools.wrapped('red'), tools.Leaf(3)"
    assert box.python(code).value == [2, "RED", "red", {"weight": 3}]
    assert signature_in(box, "Counter") == "Counter(by: int) -> Any\n\nCounts."
    assert box.python("tools.Countre(1)").error.type == "ToolNotFound"


def test_a_given_schema_takes_the_signatures_place(open_box):
    schema = {"type": "object", "properties": {"n": {"type": "integer", "default": 1}, "a-b": {}}}
    box = open_box(tools=[ortet.Tool(lambda **named: named, name="take", schema=schema)])
    schema["properties"].clear()
    assert box.python("tools.take(), tools.take(2, 3)").value == [{"n": 1}, {"n": 2, "a-b": 3}]
    assert box.fork(policy={}).python("tools.take('2')").error.type == "TypeError"
    with pytest.raises(ortet.PolicyError, match="schema.dependentSchemas"):
        open_box(tools=[ortet.Tool(print, schema={"dependentSchemas": False})])


def test_a_model_crosses_back_as_a_dict(open_box):
    def give() -> Line:
        return Line(sku="A")

    assert open_box(tools=[give]).js("await tools.give()").value == {
        "sku": "A",
        "price": "0",
        "n": 1,
    }
