"""Dates, exact numbers, UUIDs and sets: as inputs, results, arguments and answers."""

import dataclasses
import json
import pickle
import subprocess
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from typing import Annotated, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import ortet
import pydantic
import pytest
from support import BUILD, run

PRELUDE = """
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from uuid import UUID
from zoneinfo import ZoneInfo
"""
DAY = date(2026, 1, 2)
ID = UUID("12345678-9abc-def0-1234-56789abcdef0")

WHOLE = [
    "date(1, 1, 1)",
    "time(3, 4, 5, 6, timezone(timedelta(hours=-2)))",
    "datetime(2026, 1, 2, 3, 4)",
    "datetime(2026, 1, 2, 3, 4, 5, 6, timezone.utc)",
    "datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=ZoneInfo('Europe/Oslo'))",
    "datetime(1800, 1, 1, tzinfo=ZoneInfo('Europe/London'))",
    "timedelta(-1, 2, 3)",
    "timedelta.max",
    "[Decimal('1.10'), Decimal('-0'), Decimal('1E+30'), Decimal('NaN'), Decimal(1) / 3]",
    "Fraction(-1, 3)",
    "1 + 2j",
    "UUID(int=7)",
    "[set(), {1, 2}, frozenset({'a'}), {(1, date(2026, 1, 2))}, {frozenset({1})}]",
    "{date(2026, 1, 2): Decimal(1), 'b': [timedelta(1)]}",
    "{(1, 2): {3}, 'a': 1}",
    "{date(2026, 1, 2): 1, '2026-01-02': 2}",
    "{n: Decimal(n) for n in range(40)}",
]


def echo(value):
    return value


@pytest.fixture
def python(open_box):
    def make(**options):
        box = open_box(**options)
        box.python(PRELUDE).check()
        return box

    return make


@pytest.mark.parametrize("code", WHOLE)
def test_it_crosses_whole_each_way(python, code):
    wanted, seen = eval(code), []
    box = python(tools={"swap": lambda value: seen.append(value) or wanted})
    calls = "[given, tools.swap(own), await tools.swap.aio(value=own)]"
    result = box.python(f"own = {code}\nprint({calls})\nown", inputs={"given": wanted}).check()
    assert result.stdout == f"{[wanted] * 3}\n"
    assert repr([result.value, *seen]) == repr([wanted] * 3)
    copy = pickle.loads(pickle.dumps(result))
    assert (repr(copy.value), copy.plain) == (repr(wanted), result.plain)


def test_a_tuple_is_a_list_and_other_objects_have_no_value(python):
    box = python()
    assert box.python("(1, (date(2026, 1, 2),))").value == [1, [DAY]]
    assert box.python("type(pair).__name__", inputs={"pair": (1, DAY)}).value == "list"
    assert box.python("import pathlib; pathlib.Path('a/b')").value == "a/b"
    for code in "[date.min, object()]", "a = [date.min]; a.append(a); a":
        assert box.python(code).check().value is None


def test_types_follow_arguments_to_their_names(python):
    def take(first, second=None, *rest, last, **more):
        return [first, second, rest, last, more]

    box = python(tools=[take])
    code = "tools.take(1, date.min, 2, {3}, other=Decimal(4), last=[time.min])"
    assert box.python(code).value == [1, date.min, [2, {3}], [time.min], {"other": 4}]
    assert box.python("tools.take({1}, last=2)").value == [{1}, None, [], 2, {}]


# ---- What a tool declares.


@dataclasses.dataclass
class Stay:
    start: datetime
    note: str


class Invoice(pydantic.BaseModel):
    total: Decimal
    due: date
    grace: timedelta
    tags: set[int]


OSLO = datetime(2026, 1, 2, tzinfo=ZoneInfo("Europe/Oslo"))
IN_OSLO = "datetime(2026, 1, 2, tzinfo=ZoneInfo('Europe/Oslo'))"

# An annotation, what Python sends, and what the tool gets; or None for a TypeError.
DECLARED = [
    (date, "date(2026, 1, 2)", DAY),
    (date, "'20260102'", DAY),
    (date, "datetime(2026, 1, 2, 3)", None),
    (date, "'2026-W01-5'", None),
    (datetime, "date(2026, 1, 2)", datetime(2026, 1, 2)),
    (datetime | None, IN_OSLO, OSLO),
    (str, "date(2026, 1, 2)", "2026-01-02"),
    (str | date, "date(2026, 1, 2)", DAY),
    (date | str, "'soon'", "soon"),
    (date | datetime, IN_OSLO, OSLO),
    (timedelta, "timedelta(1)", timedelta(1)),
    (float, "Decimal('1.5')", 1.5),
    (float | None, "Fraction(1, 4)", 0.25),
    (int, "Decimal('1E+20')", 10**20),
    (int, "Decimal('1.5')", None),
    (Decimal, "Decimal('1.50')", Decimal("1.50")),
    (Annotated[Decimal, pydantic.Field(le=5)], "'9'", None),
    (Fraction, "Decimal('1.5')", Fraction(3, 2)),
    (complex, "2", 2 + 0j),
    (UUID, f"'{{{ID.hex.upper()}}}'", ID),
    (UUID, "'none'", None),
    (list[int], "{2, 1}", [1, 2]),
    (list, "{date(2026, 1, 2)}", [DAY]),
    (frozenset[date], "{date(2026, 1, 2)}", frozenset({DAY})),
    (set[tuple[int, str]], "{(1, 'a')}", {(1, "a")}),
    (dict[str, int], "{date(2026, 1, 2): 1}", {"2026-01-02": 1}),
    (dict[int, int], "{Decimal(2): 1}", {2: 1}),
    (dict[date, int], "{date(2026, 1, 2): 1}", {DAY: 1}),
    (dict[tuple[int, int], str], "{(1, 2): 'a'}", {(1, 2): "a"}),
    (Stay | Invoice, f"{{'start': {IN_OSLO}, 'note': Decimal(1)}}", Stay(OSLO, "1")),
    (
        Invoice,
        "dict(total=Decimal('1.50'), due=date(2026, 1, 2), grace=timedelta(2), tags={1})",
        Invoice(total=Decimal("1.50"), due=DAY, grace=timedelta(2), tags={1}),
    ),
]


def tool_taking(hint, seen):
    def take(value):
        seen.append(value)

    take.__annotations__["value"] = hint
    return take


@pytest.mark.parametrize("hint, code, wanted", DECLARED, ids=str)
def test_a_tool_gets_the_type_that_it_declares(python, hint, code, wanted):
    seen = []
    result = python(tools=[tool_taking(hint, seen)]).python(f"tools.take({code})")
    if wanted is None:
        assert result.error.type == "TypeError" and not result.calls
    else:
        assert repr(seen) == repr([wanted]), result.error


def test_a_tool_with_a_schema_of_json_gets_plain_forms(python):
    schema = {"properties": {"value": {}}}
    box = python(tools=[ortet.Tool(lambda value: json.dumps(value), "dump", schema=schema)])
    assert box.python("tools.dump([date(2026, 1, 2), {1}])").value == '["2026-01-02", [1]]'


# ---- Policies, steps and records.

# A rule, what it lets through, and what it denies.
RULES = [
    (
        {"maximum": 500},
        ["Decimal('500.00')", "Decimal(1) / 3", "Fraction(999, 2)", "Decimal('-1E+30')"],
        ["Decimal('500.01')", "Decimal('500.' + '0' * 60 + '1')", "Decimal('5E+3')"]
        + ["Decimal('NaN')", "Decimal('Infinity')", "Decimal('1E+400')"]
        + ["Fraction(500 * 10**17 + 1, 10**17)", "Fraction(10**40 + 1, 10**20)"],
    ),
    ({"type": ["number", "string"], "maximum": 500}, ["Decimal(5)"], ["Decimal(900)"]),
    ({"exclusiveMinimum": 0.1}, ["Decimal('0.10000000000000000001')"], ["Decimal('0.1')"]),
    ({"minimum": 0}, ["Decimal('-0')"], ["Decimal('-1E-999')"]),
    ({"multipleOf": 0.01}, ["Decimal('19.99')"], ["Decimal('19.99000000000000000001')"]),
    ({"not": {"enum": [13, 2.5]}}, ["Decimal(12)"], ["Decimal('1.3E+1')", "Fraction(5, 2)"]),
    ({"pattern": r"^\d\.\d\d$"}, ["Decimal('1.50')"], ["Decimal('1.5')"]),
]


def policy_with(rule):
    return {"tools": {"take": {"args": {"properties": {"value": rule}}}}}


@pytest.mark.parametrize("rule, allowed, denied", RULES, ids=[str(each[0]) for each in RULES])
@pytest.mark.parametrize("hint", [object, Decimal | Fraction])
def test_a_policy_judges_exact_numbers_exactly(python, hint, rule, allowed, denied):
    box = python(tools=[tool_taking(hint, [])], policy=policy_with(rule))
    for code in allowed:
        box.python(f"tools.take({code})").check()
    for code in denied:
        assert box.python(f"tools.take({code})").error.type == "ToolDenied", code


@pytest.mark.parametrize(
    "hint, rule, code",
    [
        (Decimal, {"type": ["number", "string"], "maximum": 500}, "'9_00'"),
        (Decimal, {"not": {"const": 13}}, "' 13'"),
        (date, {"not": {"const": "2026-01-02"}}, "'20260102'"),
        (UUID, {"not": {"const": str(ID)}}, repr(ID.hex.upper())),
        (object, {"items": {"maximum": 5}}, "{1, Decimal(9)}"),
        (object, {"uniqueItems": True}, "[Decimal('1.0'), 1]"),
        (
            object,
            {"type": ["array", "object"], "additionalProperties": {"maximum": 5}},
            "{(1,): 1, 'n': 9}",
        ),
    ],
    ids=str,
)
def test_no_other_form_gets_round_a_rule(python, hint, rule, code):
    box = python(tools=[tool_taking(hint, [])], policy=policy_with(rule))
    assert box.python(f"tools.take({code})").error.type == "ToolDenied"


def test_steps_and_the_log_see_what_was_checked(python, tmp_path):
    seen, log = [], tmp_path / "audit"
    box = python(tools=[echo], steps=[lambda call: seen.append(call.args) or True], audit=log)
    [call] = box.python("tools.echo([date(2026, 1, 2), {1}, Decimal('1.50')])").check().calls
    assert repr([call.args, *seen]) == repr([{"value": ["2026-01-02", [1], Decimal("1.50")]}] * 2)
    logged = json.loads(log.read_text().splitlines()[0])
    assert logged["args"] == {"value": ["2026-01-02", [1], "1.50"]}


def test_a_saved_pause_and_a_journal_keep_types(python, runtime, tmp_path):
    grants = {"tools": [echo], "policy": {"tools": {"echo": {"approve": True}}}}
    box = python(record=tmp_path / "journal", **grants)
    [call] = box.python("tools.echo([when, Decimal(1)])", inputs={"when": OSLO}).pending
    saved = box.snapshot().to_bytes()
    with ortet.Snapshot.from_bytes(saved, runtime=runtime).fork(**grants) as loaded:
        results = [each.resume({call.id: True}) for each in (loaded, box)]
    box.close()
    results.append(ortet.replay(tmp_path / "journal", runtime=runtime)[-1])
    assert {repr(each.value) for each in results} == {repr([OSLO, Decimal(1)])}


def test_the_command_prints_plain_forms(in_a_scratch_folder):
    code = f"{PRELUDE}\n{{'a': [date(2026, 1, 2), Decimal('1.10'), {{2, 1}}, timedelta(1)]}}"
    command = [BUILD / "bin/ortet", "run", "--json", "-c", code]
    printed = json.loads(run(command, stdin=subprocess.DEVNULL))
    assert printed["value"] == {"a": ["2026-01-02", "1.10", [1, 2], 86400]}


# ---- Other languages.


def test_javascript_has_dates_sets_and_maps(open_box):
    given = {"2": OSLO, "1": [DAY, {1}, {(1, 2): DAY}, Decimal("1.10"), timedelta(1), ID]}
    box = open_box(tools=[echo])
    code = "[given[2].toISOString(), given[1].map(each => each.constructor.name)]"
    kinds = ["Date", "Set", "Map", "String", "Number", "String"]
    assert box.js(code, inputs={"given": given}).value == ["2026-01-01T23:00:00.000Z", kinds]
    back = box.js("await tools.echo({value: [given[2], ...given[1].slice(0, 3)]})").value
    assert repr(back) == repr([OSLO, *given["1"][:3]])
    changed = box.js("given[2].setMinutes(1); given[2]").value
    assert repr(changed) == repr(datetime(2026, 1, 1, 23, 1, tzinfo=timezone.utc))
    code = "[new Set([{}]), new Set([1, true]), new Date(NaN), Float32Array.of(1)]"
    assert repr(box.js(code).value) == "[[{}], [1, True], None, [1.0]]"


def test_javascript_gives_a_date_as_midnight(open_box):
    seen = []
    box = open_box(tools=[tool_taking(date, seen)])
    box.js("await tools.take(new Date('2026-01-02'))").check()
    assert seen == [DAY]


@pytest.mark.full
def test_the_shell_has_json(open_box):
    def pay(amount: Decimal, day: date, tags: set[int]) -> list:
        return [amount, day, tags]

    code = "tool pay --amount 0.10000000000000000001 --day $day --tags 2 --tags 1"
    result = open_box(tools=[pay]).shell(code, inputs={"day": DAY})
    assert result.stdout == '["0.10000000000000000001","2026-01-02",[1,2]]\n'


class Point(NamedTuple):
    x: int
    name: str


# An annotation and such a value, with its type in Python and in TypeScript.
DESCRIBED = [
    (Decimal, Decimal(1), "decimal.Decimal", "string"),
    (Fraction, Fraction(1), "fractions.Fraction", "string"),
    (date | None, DAY, "datetime.date | None", "Date | null"),
    (datetime, OSLO, "datetime.datetime", "Date"),
    (time, time(1), "datetime.time", "string"),
    (timedelta, timedelta(1), "datetime.timedelta", "number"),
    (UUID, ID, "uuid.UUID", "string"),
    (set[int], {1}, "set[int]", "Set<number>"),
    (tuple[int, ...], (1,), "list[int]", "Array<number>"),
    (Point, Point(1, "a"), "[int, str]", "[number, string]"),
    (dict[int, str], {1: "a"}, "dict[int, str]", "Map<number, string> | Record<string, never>"),
    (dict[date, int], {DAY: 1}, "dict[datetime.date, int]", "Record<string, number>"),
]


@pytest.mark.parametrize("hint, value, python, typescript", DESCRIBED, ids=str)
def test_describe_gives_the_type_that_arrives(open_box, hint, value, python, typescript):
    def give():
        return value

    give.__annotations__["return"] = hint
    box = open_box(tools=[give])
    assert f"def give() -> {python}: ..." in box.describe()
    assert f"give(): Promise<{typescript}>;" in box.describe()
    in_python = box.python("type(tools.give()).__name__").value
    assert in_python == (python.split("[")[0].split(" ")[0].split(".")[-1] or "list")
    in_js = box.js("(await tools.give()).constructor.name").value
    named = typescript.split("<")[0].split(" ")[0]
    assert in_js == {"Record": "Object", "[number,": "Array"}.get(named, named.title())


def test_describe_reads_the_types_in_a_model(open_box):
    def last(after: date) -> Invoice: ...

    described = open_box(tools=[last]).describe()
    assert "last(after: str | datetime.date)" in described
    assert '"total": decimal.Decimal, "due": datetime.date, "grace": datetime.time' in described
    assert "{ total: string; due: Date; grace: number; tags: Set<number> }" in described
