"""tools.search, and describe() with more tools than a prompt can hold."""

import itertools

import ortet
import pytest

AREAS = "invoice ticket customer order shipment repository calendar message document user".split()
VERBS = "create delete list update get archive export count share approve".split()
SERVICES = "acme bolt crate delta ember flint grove harbor iris juno".split()


def tool(name, description="", **parameters):
    properties = {key: {"type": "string", "description": text} for key, text in parameters.items()}
    schema = {"type": "object", "properties": properties}
    return ortet.Tool(lambda **_: name, name, description, schema)


THOUSAND = [
    tool(f"{service}_{verb}_{area}", f"{verb.title()}s the {area} that {service} has.", id="Its id")
    for service, verb, area in itertools.product(SERVICES, VERBS, AREAS)
]
FEW = [
    tool("getHTTPStatus2", "Checks a site."),
    tool("list_cities", "Names the places that we know."),
    tool("convert", "Changes money from one currency to another.", code="An ISO 4217 code"),
    tool("convert_file", "Changes a file, to convert it or convert it back."),
    tool("überweisung", "Überweist Geld."),
    tool("weather", "查询天气预报"),
]


def names(box, query):
    return box.python("[each['name'] for each in tools.search(q)]", inputs={"q": query}).value


def test_a_thousand_tools_are_described_briefly_and_found(open_box):
    box = open_box(tools=THOUSAND)
    text = box.describe()
    assert len(text) < 20_000
    assert "There are 1000 tools" in text
    assert "tools.search(" in text
    assert all(f"{service}_" in text for service in SERVICES)
    for each in THOUSAND[::37]:
        service, verb, area = each.name.split("_")
        found = names(box, f"how do I {verb} {area}s in {service.upper()}?")
        assert (found[0], len(found)) == (each.name, 10)


@pytest.mark.parametrize("count", [25, 40, 60, 100, 400])
def test_the_description_stays_short_and_names_what_fits(open_box, count):
    text = open_box(tools=THOUSAND[:count]).describe()
    assert len(text) < 20_000
    assert ("def acme_create_invoice(" in text) == ("tools.search(" not in text) == (count <= 60)
    assert all(each.name in text for each in THOUSAND[: min(count, 300)]) == (count < 400)


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("http status", "getHTTPStatus2"),
        ("CITY", "list_cities"),
        ("listing", "list_cities"),
        ("currencies", "convert"),
        ("iso 4217", "convert"),
        ("convert", "convert"),
        ("ÜBERWEISUNG", "u00fcberweisung"),
        ("天气", "weather"),
    ],
)
def test_words_match_in_any_case_and_form(open_box, query, best):
    assert names(open_box(tools=FEW), query)[0] == best


def test_no_match_and_no_words(open_box):
    box = open_box(tools=FEW)
    assert names(box, "zebra 421") == []
    assert len(names(box, " ")) == len(FEW)
    assert names(open_box(), "anything") == []


def test_a_match_has_the_callers_signature_and_the_policy(open_box):
    policy = {"tools": {"convert": {"max_calls": 2}}}
    box = open_box(tools=FEW, policy=policy, limits=ortet.Limits(tool_calls=1))
    result = box.python("tools.search('convert'); await tools.search(query='convert', limit=5)")
    notes = f"{FEW[2].description}\ncode: An ISO 4217 code\nCalls left: 2 of 2."
    [match] = result.value
    assert (match["description"], result.calls) == (notes, [])
    assert match["signature"].startswith("convert(code: str")
    for call in ("tools.search('convert', 3)", "tools.search({query: 'convert'})"):
        [match] = box.js(f"await {call}").value
        assert match["signature"].startswith("convert(args?: { code?: string")


def test_a_tool_named_search_keeps_its_name(open_box, language):
    box = open_box(tools=[*THOUSAND, tool("search", query="")])
    assert "tools.search_tools(" in box.describe()
    assert box.run("await tools.search('x')", language).value == "search"
    found = box.run("await tools.search_tools('iris count user')", language).value
    assert found[0]["name"] == "iris_count_user"


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ("", "TypeError"),
        ("3", "TypeError"),
        ("'a', top=3", "TypeError"),
        ("'a', query='b'", "TypeError"),
        ("'a', 0", "ValueError"),
        ("'a', 101", "ValueError"),
        ("'a' * 1001", "ValueError"),
    ],
)
def test_wrong_arguments(open_box, arguments, error):
    failure = open_box(tools=FEW).python(f"tools.search({arguments})").error
    assert (failure.type, "search" in failure.message) == (error, True)


@pytest.mark.full
def test_the_shell_and_the_type_checker(open_box):
    box = open_box(tools=[*FEW, tool("search")])
    lines = box.shell("tool --search iso code").stdout.splitlines()
    assert lines[0].startswith("convert(code: str")
    assert lines[1:] == ["    " + FEW[2].description, "    code: An ISO 4217 code"]
    assert [box.shell(f"tool --search {words}").exit_code for words in ("zebra", "")] == [1, 2]
    code = "(await tools.search_tools('city'))[0].name"
    assert box.ts(code, check=True).value == "list_cities"
