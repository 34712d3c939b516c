"""Guards fail closed: misspelt rules, stored sandboxes, budgets, defaults and the audit log."""

import dataclasses
import json
import os
import pickle
import subprocess
import sys
from typing import Annotated, Literal

import ortet
import pydantic
import pytest

ONCE = {"tools": {"pay": {"max_calls": 1}}}
SMALL = {"properties": {"amount": {"maximum": 5}}}
MISSPELT = {"properties": {"amonut": {"maximum": 5}}}


def pay(amount: float = 1) -> int:
    return 1


def named(*names):
    return {name: pay for name in names}


def pays(box):
    with box:
        return box.python("tools.pay()").ok


def deny(call):
    return False


def in_new_process(script, *args):
    command = [sys.executable, "-c", script, *map(str, args)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


# ---- Misspelt names.


@pytest.mark.parametrize(
    ("written", "tool"),
    [
        *((slip, "refund") for slip in "refnud refunds refnd tefund REFUND tools.refund".split()),
        *((slip, "refund") for slip in ("refund ", "refund,pay", "refnud*", "Refund*")),
        *((slip, "send_mail") for slip in "sendMail send-mail sned_mial sned_* *_mial".split()),
        ("pya", "pay"),
        ("files/raed", "files/read"),
        *((slip, "send_mail") for slip in "sexd_mayl send_mail2 tools.a,tools.send_mail".split()),
        ("refnud_v2", "refund_v2"),
        ("tool_2fb", "2fa"),
    ],
)
def test_a_misspelt_tool_is_refused(open_box, written, tool):
    for entry in {"approve": True}, {"max_calls": 0}, {"max_calls": 3}, {"args": SMALL}:
        policy = {"tools": {"*": {"max_calls": 100}, written: entry}}
        with pytest.raises(ortet.PolicyError, match=f'did you mean "{tool}"'):
            open_box(tools=named(tool), policy=policy)
        with pytest.raises(ortet.PolicyError, match="nearly spells"):
            open_box(tools=named(tool)).fork(narrow=policy)
    with pytest.raises(ortet.PolicyError, match='the step "deny"'):
        open_box(tools=named(tool), steps=[ortet.Step(deny, tools=written)])


def test_other_entries_that_match_nothing_stay_valid(open_box):
    ask = {"approve": True}
    others = "deploy set_user put_object unsubscribe api_v2 refund_all send_* read*".split()
    tools = named("refund", "get_user", "get_object", "subscribe", "api_v1", "sender", "reason")
    steps = [ortet.Step(deny, tools=name) for name in others]
    open_box(tools=tools, policy={"tools": {"*": {}, **dict.fromkeys(others, ask)}}, steps=steps)
    for entries in {"*": {}, "refnud": {}}, {"refnud": ask}, {"refund": ask, "refunds": ask}:
        open_box(tools=tools, policy={"tools": entries})
    open_box(tools=tools, steps=[ortet.Step(deny, tools=name) for name in ("refund", "refunds")])


def test_a_misspelt_argument_is_refused(open_box):
    @dataclasses.dataclass
    class Line:
        amount: float

    @dataclasses.dataclass
    class Note:
        text: str

    def order(lines: list[Line | Note]): ...
    def loose(amount: float, **others): ...

    for key, rule in [
        ("pa*", MISSPELT),
        ("*", {"not": {"required": ["Amount"]}}),
        ("pay", {"if": {"required": ["amonut"]}, "then": SMALL}),
        ("loose", {"properties": {"amonut": False}}),
        ("order", {"properties": {"lines": {"items": MISSPELT}}}),
    ]:
        with pytest.raises(ortet.PolicyError, match='did you mean "amount"'):
            open_box(tools=[pay, order, loose], policy={"tools": {key: {"args": rule}}})
    shared = {"properties": {"amounts": {"maxItems": 1}, "path": {"maxLength": 9}}}
    tools = {"pay": pay, "pay_all": lambda amounts: 1}
    assert pays(open_box(tools=tools, policy={"tools": {"pay*": {"args": shared}}}))


# ---- Stored sandboxes.


def stored(box):
    return ortet.Snapshot.from_bytes(box.snapshot().to_bytes())


def test_a_stored_sandbox_remembers_its_policy(open_box, tmp_path):
    box = open_box(tools=[pay], policy=ONCE, record=tmp_path / "journal")
    box.python("1")
    saved, store = box.snapshot(), ortet.MemoryStore()
    saved.save("key", store=store)
    saved.save(tmp_path / "file")
    box.close()
    loaded = ortet.Snapshot.from_bytes(saved.to_bytes())
    unguarded = ortet.Sandbox(tools=[pay]).snapshot()
    for copy in (
        loaded,
        ortet.Snapshot.from_bytes(loaded.to_bytes(base=loaded), base=loaded),
        ortet.Snapshot.load("key", store=store),
        ortet.Snapshot.load(tmp_path / "file", files_only=True),
        pickle.loads(pickle.dumps(saved)),
        stored(loaded.fork(fresh=True).fork(audit=os.devnull)),
        stored(loaded.fork(grants_of=open_box().snapshot())),
    ):
        for options in {}, {"fresh": True}, {"approve": deny}, {"narrow": {}}, {"steps": []}:
            with pytest.raises(ortet.InvalidError, match="saved under a policy"):
                copy.fork(tools=[pay], **options)
        with pytest.raises(ortet.InvalidError, match="saved under a policy"):
            copy.fork(grants_of=unguarded)
        assert copy.fork().python("1").ok
        assert pays(copy.fork(tools=[pay], policy=ONCE, fresh=True))
        assert pays(stored(copy.fork(tools=[pay], policy={})).fork(tools=[pay]))


def test_a_stored_sandbox_remembers_narrowing_and_steps(open_box):
    guards = {"policy": ONCE, "steps": [lambda call: True]}
    loaded = stored(open_box(tools=[pay], **guards).fork(narrow=ONCE))
    with pytest.raises(ortet.InvalidError, match="narrowing policy"):
        loaded.fork(tools=[pay], **guards)
    with pytest.raises(ortet.InvalidError, match="with steps"):
        loaded.fork(tools=[pay], policy=ONCE, narrow=ONCE, approve=deny)
    with pytest.raises(ortet.InvalidError, match="with steps"):
        loaded.fork(grants_of=open_box(tools=[pay], policy=ONCE).snapshot(), narrow=ONCE)
    assert pays(loaded.fork(tools=[pay], narrow=ONCE, fresh=True, **guards))
    assert pays(loaded.fork(tools=[pay], policy=ONCE, narrow={}, steps=[]))
    assert pays(loaded.fork(tools=[pay], policy={}))


def test_a_fork_from_a_replay_has_the_guards_and_budgets_of_that_run(open_box, tmp_path):
    with open_box(record=tmp_path / "journal") as root:
        with root.fork(tools=[pay], policy=ONCE, env={"A": "1"}) as box:
            box.python("1")
            box.python("tools.pay()").check()
    with ortet.Replay(tmp_path / "journal") as replay:
        states = [replay.snapshot() for _ in replay]
    with pytest.raises(ortet.InvalidError, match="saved under a policy"):
        states[0].fork(tools=[pay])
    paid = [pays(state.fork(tools=[pay], policy=ONCE)) for state in states]
    assert paid == [True, False]


# ---- Budgets.


def test_only_fresh_renews_a_budget(open_box, tmp_path):
    box = open_box(tools=[pay], policy=ONCE)
    sibling = box.fork(audit=os.devnull)
    box.python("tools.pay()").check()
    assert not pays(sibling)
    for options in (
        {"audit": tmp_path / "log"},
        {"tools": named("pay", "other")},
        {"policy": {"tools": {"other": {}, "pay": {"max_calls": 1, "args": SMALL}}}},
        {"steps": [lambda call: True]},
        {"secrets": {}},
        {"store": ortet.MemoryStore()},
        {"mounts": []},
        {"narrow": {}},
    ):
        assert not pays(box.fork(**options))
        assert pays(box.fork(**options, fresh=True))
    unbound = box.fork(policy={})
    assert not pays(unbound.fork(policy=ONCE))
    assert not pays(stored(unbound).fork(tools=[pay], policy=ONCE))
    assert not pays(stored(box).fork(tools=[pay], policy=ONCE).fork(audit=os.devnull))
    raised = box.fork(policy={"tools": {"pay": {"max_calls": 2}}})
    assert [raised.python("tools.pay()").ok for _ in range(2)] == [True, False]


def test_a_budget_that_the_parent_lacks_is_each_forks_own(open_box):
    for parent in open_box(), open_box(tools=[pay]):
        assert all(pays(parent.fork(tools=[pay], policy=ONCE)) for _ in range(2))


@pytest.mark.parametrize("fresh", [False, True])
def test_maps_and_searches_share_budgets(open_box, fresh):
    codes = ["tools.pay()"] * 3
    for given, options in [
        ({"tools": [pay], "policy": ONCE}, {}),
        ({"tools": [pay], "policy": ONCE}, {"audit": os.devnull}),
        ({"tools": [pay]}, {"narrow": ONCE}),
        ({}, {"tools": [pay], "policy": ONCE}),
    ]:
        results = open_box(**given).snapshot().map(codes, fresh=fresh, **options)
        assert sum(result.ok for result in results) == (3 if fresh else 1)
        start = open_box(**given).snapshot()
        beam = ortet.beam_search(start, lambda node: codes, depth=2, fresh=fresh, **options)
        assert [len(node.steps) for node in beam] == ([2] * 4 if fresh else [1])


# ---- Defaults.


class Login(pydantic.BaseModel):
    token: str = "hush-nested"


@dataclasses.dataclass
class Client:
    key: str = "hush-field"


def search(
    query: str,
    key: str = "hush-key",
    headers: dict = {"hush-name": ["hush-value"]},  # noqa: B006
    login: Login | None = None,
    mode: Literal["fast", "slow"] = "fast",
    limit: int = 10,
    note: Annotated[str, pydantic.Field(min_length=2)] = "",
):
    return key


def test_text_in_a_default_is_not_shown(open_box):
    either = {"type": "object", "anyOf": [{"properties": {"a": {"default": "hush"}}}, False]}
    schema = {"properties": {"x": either}, "minProperties": 1}
    box = open_box(tools=[search, Client, ortet.Tool(print, "raw", "", schema)])
    shown = box.describe() + box.python("help(tools.search); tools.search(*range(9))").stdout
    shown += box.python("tools.search(*range(9))").error.message
    assert "hush" not in shown
    assert "key: str = ..., headers: dict[str, Any] = ..." in shown
    assert '"slow"] = "fast", limit: int = 10, note: str = ""' in shown
    assert box.python("tools.search('q')").value == "hush-key"


@pytest.mark.parametrize(
    "rule",
    [
        {"properties": {"key": {"maxLength": 2}}},
        {"properties": {"headers": {"additionalProperties": {"items": {"const": 1}}}}},
        {"properties": {"headers": {"additionalProperties": False}}},
        {"properties": {"headers": {"propertyNames": {"maxLength": 2}}}},
        {"properties": {"login": {"properties": {"token": {"pattern": "^x"}}}}},
        {"maxProperties": 1},
        {"anyOf": [{"required": ["a"]}, {"required": ["b"]}]},
    ],
)
def test_a_denial_does_not_quote_a_default(open_box, rule):
    box = open_box(tools=[search], policy={"tools": {"search": {"args": rule}}})
    error = box.python("tools.search('q', login={})").error
    assert error.type == "ToolDenied" and "hush" not in error.message + box.describe()


def test_a_default_can_be_a_mere_annotation(open_box):
    properties = {"a": {"default": 1}, "amount": {"default": 9}}
    schema = {"properties": properties, "x-fill-defaults": False}
    box = open_box(tools=[ortet.Tool(lambda **named: named, "echo", schema=schema)])
    assert box.python("tools.echo(), tools.echo(2)").value == [{}, {"a": 2}]
    limited = box.fork(policy={"tools": {"echo": {"args": SMALL}}})
    assert limited.python("tools.echo()").error.type == "ToolDenied"


# ---- What refused and open calls cost the host.


def test_a_call_that_cannot_be_logged_spends_nothing(tmp_path):
    script = """
import resource, sys, ortet
policy = {"tools": {"pay": {"max_calls": 1, "approve": True}}}
box = ortet.Sandbox(tools={"pay": lambda: 1}, policy=policy, audit=sys.argv[1])
[call] = box.python("tools.pay()").pending
first, second = box.fork(), box.fork()
first.resume({}), second.resume({})
usual = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (len(open(sys.argv[1]).read()) + 10, usual[1]))
refused = first.resume({call.id: True})
resource.setrlimit(resource.RLIMIT_FSIZE, usual)
print(refused.error.message, second.resume({call.id: True}).value)
"""
    said = in_new_process(script, tmp_path / "log")
    assert "cannot write its audit log" in said and said.endswith(" 1\n")
    pending, torn, *rest = (tmp_path / "log").read_text().splitlines()
    assert len(torn) == 10
    assert [json.loads(line)["event"] for line in rest] == ["approved", "allowed", "ok"]


@pytest.mark.parametrize("entry", [{"max_calls": 0}, {"approve": True}])
def test_calls_that_are_not_made_leave_bounded_records(open_box, tmp_path, entry):
    box = open_box(
        tools={"ask": lambda text: 1},
        policy={"tools": {"ask": entry}},
        approve=lambda call: ortet.Deny(call.args["text"]),
        audit=tmp_path / "log",
        record=tmp_path / "journal",
        limits=ortet.Limits(tool_calls=5),
    )
    code = "for size in [60000] * 200 + [1] * 3000:\n try: tools.ask('\\1' * size)\n except: pass"
    denied = box.python(code).check().denied
    box.close()
    assert len(denied) == 1000 and denied[-1].args == {"text": "\1"}
    assert sum(len(call.args["text"]) for call in denied if call.args) < 4 << 20
    assert (tmp_path / "log").stat().st_size < 2 << 20
    assert (tmp_path / "journal").stat().st_size < 8 << 20
    *lines, last = map(json.loads, (tmp_path / "log").read_text().splitlines())
    assert lines[199]["args_bytes"] > 60000 and lines[-1]["args"] == {"text": "\1"}
    assert (last["event"], len(lines) + last["lines"]) == ("omitted", 3200)


def test_open_calls_count_as_the_objects_that_the_host_holds(open_box):
    box = open_box(
        tools={"ask": lambda rows: 1},
        policy={"tools": {"ask": {"approve": True}}},
        limits=ortet.Limits(memory=16 << 20),
    )
    code = """
import asyncio
rows = [[{}] * 1000] * 1000
await asyncio.gather(*(tools.ask.aio(rows) for _ in range(6)), return_exceptions=True)
"""
    refused = box.python(code).denied
    assert [(call.error_type, call.args) for call in refused] == [("LimitError", None)] * 3


def test_answers_that_are_not_taken_are_bounded(open_box):
    answer = bytes(48 << 20)
    box = open_box(
        tools=[ortet.Tool(lambda: answer, "fetch", inline=True)],
        policy={"tools": {"fetch": {"approve": True}}},
        limits=ortet.Limits(memory=16 << 20),
    )
    pending = box.python(
        "import asyncio; await asyncio.gather(*(tools.fetch.aio() for _ in range(12)))"
    ).pending
    result = box.resume({call.id: True for call in pending})
    assert sum(call.status == "ok" for call in result.calls) < 10
