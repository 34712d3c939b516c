"""What a guest's values can cost the host, and types that the guest has forged."""

import gc
import random
import time
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pydantic
import pytest
from ortet._crossing import typed

# `forged(plain, types)` crosses as just that.
FORGE = """
from _ortetlib.values import scalars
class forged:
    def __init__(self, *parts): self.parts = parts
scalars.SPLITTERS[forged] = lambda self: self.parts
colliding = [n * (2**61 - 1) for n in range(30_000)]
"""


class Tagged(pydantic.BaseModel):
    tags: set[int] = set()
    share: Fraction = Fraction(0)


@pytest.fixture
def send(open_box):
    """Runs code that may call `take`, a tool with that annotation, which gives its value's type."""

    def send(code, hint=object):
        def take(value):
            return type(value).__name__

        take.__annotations__["value"] = hint
        box = open_box(tools=[take])
        box.python(f"{FORGE}\ntake = tools.take").check()
        return box.python(code)

    return send


# Unwatched, each would take the host seconds, and then give a value.
COLLIDING = [
    "dict.fromkeys(colliding[:6000])",  # these collide in the guest too, as on Linux
    "set(colliding[:6000])",
    "[dict.fromkeys(colliding[:1500])] * 100",
    "{(n,): 0 for n in colliding[:6000]}",
    "forged([*map(str, colliding)], ['set', *(x for n in range(30_000) for x in (n, 'decimal'))])",
    "forged(['1', 1 << 10**7], ['set', 0, 'decimal'])",
    "[forged('2026-01-02T00:00:00Z', {'type': 'datetime', 'zone': f'A/{n}'}) for n in range(5000)]",
]


@pytest.mark.parametrize("code", COLLIDING)
def test_what_would_cost_too_much_is_refused(send, code):
    result = send(f"value = {code}\ntry: take(value)\nexcept ValueError as e: print(e)\nvalue")
    assert result.value is None and result.stdout.startswith("the value has")
    assert len(result.calls) == 1


def test_keys_that_only_crowd_one_run_of_slots_are_refused():
    """They are small and their hashes differ, so counting equal hashes would not find them."""
    size = 1 << 18
    keys, slot = [], 0
    while len(keys) < size // 3:  # what a dict probes once a hash's high bits are used up
        keys.append(slot)
        slot = (5 * slot + 1) % size
    taken, chooser = set(keys), random.Random(1)
    while len(keys) < size // 3 + 20_000:
        key = rest = chooser.randrange(size, 4 * size)
        slot = key % size
        while rest and slot in taken:
            rest >>= 5
            slot = (5 * slot + rest + 1) % size
        keys += [key] * (slot in taken)
    with pytest.raises(ValueError, match="collide"):
        typed.Joiner().mapping(keys, keys)


def test_a_collection_is_not_held_against_the_keys(monkeypatch):
    clock = [0.0]

    class Key:
        def __hash__(self):
            gc.collect(0)
            clock[0] += 60
            return 1

    monkeypatch.setattr(time, "thread_time", lambda: clock[0])
    assert len(typed.Joiner().members([Key()])) == 1


def test_many_honest_keys_are_not(send):
    assert len(send("{n * 7919: 0 for n in range(300_000)}").value) == 300_000
    code = "import uuid; {(n, uuid.UUID(int=n << 64)) for n in range(10_000)}"
    assert len(send(code).value) == 10_000


@pytest.mark.parametrize(
    "hint, code",
    [
        (set[int], "colliding"),
        (list[frozenset[int]], "[colliding[:1500]] * 100"),
        (dict[int, int], "dict.fromkeys(map(str, colliding), 0)"),
        (Tagged, "{'tags': colliding}"),
        (Tagged, "{'share': '1e999999999'}"),
        (Fraction, "'1e999999999'"),
        (Fraction | Decimal, "'1e-999999999'"),
        (Fraction, "'1/' + '7' * 10**7"),
        (list[Fraction], "['1e99999'] * 100_000"),
        (Decimal, "1 << 10**7"),
        (Decimal, "forged('1E+999999999', 'decimal')"),
        (pd.DataFrame, "[{str(n): 0} for n in range(10_000)]"),
    ],
    ids=str,
)
def test_an_annotation_converts_nothing_vast(send, hint, code):
    result = send(f"try: take({code})\nexcept (TypeError, ValueError) as e: print(e)", hint)
    assert any(word in result.stdout for word in ("collide", "digits", "different keys"))


def test_one_long_string_does_not_widen_an_array(send):
    cells = "['a' * 10**6] + [''] * 10**5"
    assert send(f"take({cells})", np.ndarray).value == "ndarray"
    about = {"type": "array", "dtype": "unicode", "shape": [10**5 + 1]}
    assert send(f"forged({cells}, {about})").value.dtype == object


def array(dtype, *shape):
    return {"type": "array", "dtype": dtype, "shape": [*shape]}


MISFITS = [
    ("1/0", "fraction"),
    ("9_00", "decimal"),
    ("20260102", "date"),
    ("0" * 32, "uuid"),
    (1, {"type": "timedelta", "nanoseconds": 9 * 10**9}),
    ([1, True], "set"),
    ([300], array("uint8", 1)),
    ([499.99], array("float16", 1)),
    (["900"], array("float64", 1)),
    (["root\0"], array("unicode", 1)),
    (["now"], array("datetime64[s]", 1)),
    ([1], array("V1000000000", 1)),
    ([], array("int8", 10**9)),
    ([1], "os.system"),
    ([1], [None, 5, "date", "x", []]),
]


@pytest.mark.parametrize("plain, types", MISFITS, ids=str)
def test_a_type_that_does_not_fit_leaves_the_plain_form(send, plain, types):
    result = send(f"value = forged({plain!r}, {types!r}); print(take(value)); value")
    assert (repr(result.value), result.stdout.strip()) == (repr(plain), type(plain).__name__)


def test_a_vast_number_stays_text_in_a_result_and_is_refused_in_a_call(send):
    for kind in "decimal", "fraction":
        assert send(f"forged('1E+999999999', {kind!r})").value == "1E+999999999"
        assert "fewer digits" in send(f"take(forged('1E+999999999', {kind!r}))").error.message


def test_only_a_number_passes_for_one(open_box):
    rule = {"properties": {"value": {"type": "number"}}}
    tools = {"take": lambda value: type(value).__name__}
    box = open_box(tools=tools, policy={"tools": {"take": {"args": rule}}})
    box.python(FORGE).check()
    assert box.python("tools.take(forged('many', 'decimal'))").error.type == "ToolDenied"
    for text, kind, made in ("+05.", "fraction", "Decimal"), ("2/04", "decimal", "Fraction"):
        assert box.python(f"tools.take(forged({text!r}, {kind!r}))").value == made


def test_a_forged_label_or_zone_changes_nothing(send):
    rows, about = typed.split(pd.DataFrame({"a": [1]}), "a table")
    about["header"][0]["cells"] = ["admin"]
    assert send(f"forged({rows.tolist()}, {about})").value == [{"a": 1}]
    for zone in "../outside", "Asia/Tokyo":
        code = f"forged('2026-01-02T00:00:00+01:00', {{'type': 'datetime', 'zone': {zone!r}}})"
        assert send(code).value.isoformat() == "2026-01-02T00:00:00+01:00"


def test_any_types_are_survived(open_box):
    def take(first: set[Decimal] | dict | None, *rest, last: float = 0):
        return None

    chooser = random.Random(5)
    names = ["set", "dict", "decimal", "frame", "series", "array", "date", "tuple", None, 1, -1]

    def tree(leaves, depth):
        if not depth or chooser.random() < 0.3:
            return chooser.choice(leaves)
        items = [tree(leaves, depth - 1) for _ in range(chooser.randrange(6))]
        return items if chooser.random() < 0.8 else dict(zip(["type", "a"], items, strict=False))

    def types(depth):
        entries = sorted(chooser.sample(range(5), chooser.randrange(4) if depth else 0))
        inner = [part for position in entries for part in (position, types(depth - 1))]
        return [tree(names, 1), *inner] if chooser.random() < 0.9 else tree(names, 2)

    cases = [[tree(["1.5", "a", 2, None], 3), types(3)] for _ in range(300)]
    rule = {"properties": {"rest": {"not": {"contains": {"const": [1.5]}}}}}
    box = open_box(tools=[take], policy={"tools": {"take": {"args": rule}}})
    code = """
made = 0
for value in (values := [forged(*case) for case in cases]):
    for args in (value,), (None, 1, value):
        try: made += tools.take(*args) is None
        except (TypeError, ValueError, tools.ToolError): pass
[made, values]"""
    made, values = box.python(FORGE + code, inputs={"cases": cases}).check().value
    assert made > 200 and len(values) == len(cases)
