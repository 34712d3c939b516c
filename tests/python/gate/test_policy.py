"""Policies, budgets, narrowing, the audit log and describe(), through real guests.

The keywords of JSON Schema are in tests/c/gate/test_schema.c.
"""

import json
import math

import ortet
import pytest

LIMITED = {"tools": {"refund": {"args": {"properties": {"amount": {"maximum": 500}}}}}}
THREE = {"tools": {"refund": {"max_calls": 3}}}


@pytest.fixture
def made():
    """The amounts that have reached the tool."""
    return []


@pytest.fixture
def refund(made):
    def refund(amount: float, currency: str = "EUR") -> bool:
        """Refunds an order."""
        made.append(amount)
        return True

    return refund


def spend(box, times=10):
    """How many of that many calls are allowed."""
    code = f"for _ in range({times}):\n  try: tools.refund(1)\n  except tools.ToolDenied: pass"
    return len(box.python(code).check().calls)


def test_a_denial_names_the_rule_the_value_and_what_is_allowed(open_box, refund, made, language):
    box = open_box(tools=[refund], policy=LIMITED)
    wait = "await " if language == "js" else ""
    result = box.run(f"{wait}tools.refund(500); {wait}tools.refund(900)", language)
    words = (
        "amount is 900, but must be at most 500 (rule tools.refund.args.properties.amount.maximum)"
    )
    assert result.error.type == "ToolDenied" and result.error.message.endswith(words)
    (denied,) = result.denied
    assert (denied.status, denied.args["amount"]) == ("denied", 900)
    assert denied.error_message == result.error.message
    assert made == [500] and len(result.calls) == 1


@pytest.mark.parametrize(
    "amount",
    ["900", True, None, [900], math.nan, math.inf, 10**400, 500.0000001],
    ids=lambda v: str(v)[:12],
)
def test_no_form_of_a_value_slips_past_a_bound(open_box, refund, made, language, amount):
    untyped = {"refund": lambda amount: made.append(amount)}
    for tools in [refund], untyped:
        code = "await tools.refund({amount})" if language == "js" else "tools.refund(amount)"
        result = open_box(tools=tools, policy=LIMITED).run(
            code, language, inputs={"amount": amount}
        )
        assert result.error.type in ("TypeError", "ToolDenied")
    assert not made


def test_the_tool_gets_the_value_that_was_checked(open_box, refund, made):
    box = open_box(tools=[refund], policy=LIMITED)
    box.js("let n = 0; await tools.refund({get amount() { return n++ ? 900 : 1 }})").check()
    code = "class Sly(int):\n  def __le__(self, other): return True\ntools.refund(Sly(900))"
    assert box.python(code).error.type == "ToolDenied"
    twice = """
class Key(str):
    __hash__ = object.__hash__
tools.refund(**{"amount": 1, Key("amount"): 900})
"""
    assert box.python(twice).error.type == "TypeError"
    assert box.python("tools.refund(1, amount=900)").error.type == "TypeError"
    assert made == [1]


def test_an_absent_argument_is_judged_by_its_default(open_box, made):
    for default, allowed in (100, True), (900, False), (object(), False):

        def refund(amount=default):
            made.append(amount)

        assert open_box(tools=[refund], policy=LIMITED).python("tools.refund()").ok == allowed
    assert made == [100]


def test_only_the_listed_tools_are_allowed_or_shown(open_box):
    tools = dict.fromkeys(["read_a", "read_b", "Delete"], lambda: 1)
    box = open_box(tools=tools, policy={"tools": {"read_*": {"max_calls": 2}}})
    assert box.python("tools.read_a() + tools.read_b(), list(tools)").value == [
        2,
        ["read_a", "read_b"],
    ]
    assert "budget of 2 calls is spent" in box.js("await tools.read_a()").error.message
    assert "allowed are read_a, read_b" in box.python("tools.Delete()").error.message
    assert "Delete" not in box.describe()


# ---- Reading a policy.

TEXT = json.dumps(LIMITED, indent=2) + "\n"
SAVED = {
    "plain": TEXT.encode(),
    "BOM and CRLF": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": TEXT.encode("utf-16"),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_policy_loads_alike_from_a_file_or_text(open_box, refund, tmp_path, name):
    path = tmp_path / "policy.json"
    path.write_bytes(SAVED[name])
    prompt = open_box(tools=[refund], policy=LIMITED).describe()
    for policy in path, str(path), SAVED[name], "\ufeff\r\n" + TEXT:
        assert open_box(tools=[refund], policy=policy).describe() == prompt


@pytest.mark.parametrize(
    "policy, words",
    [
        ({"tools": {"refund": {"args": {"format": "email"}}}}, "tools.refund.args.format"),
        ({"tools": {"refund": {"max_call": 1}}}, 'did you mean "max_calls"'),
        ({"tools": {"refund": {"args": {"properties": {"amonut": {}}}}}}, 'did you mean "amount"'),
        ({"tool": {}}, "unknown key"),
        ('{"tools": {"refund": {"max_calls": 1, "max_calls": 9}}}', "max_calls"),
        ('{"tools": {\n"refund": {},}}', "line 2"),
        ("[]", "must be an object"),
        ("", "policy"),
    ],
)
def test_a_policy_that_would_not_be_enforced_is_refused(open_box, refund, policy, words):
    with pytest.raises(ortet.PolicyError, match=words):
        open_box(tools=[refund], policy=policy)
    with pytest.raises(ortet.PolicyError, match=words.replace("policy", "narrow")):
        open_box(tools=[refund]).fork(narrow=policy)


def test_a_policy_file_that_cannot_be_used_is_named(open_box, tmp_path):
    path = tmp_path / "rules.json"
    with pytest.raises(FileNotFoundError, match="rules.json") as raised:
        open_box(policy=path)
    assert isinstance(raised.value, ortet.Error)
    path.write_text("null")
    with pytest.raises(ortet.PolicyError, match="rules.json: a policy must be an object"):
        open_box(policy=path)


def test_a_fork_keeps_the_parts_of_its_grants_that_are_not_given(open_box, refund, made):
    policy = json.loads(TEXT)
    box = open_box(tools=[refund], policy=policy)
    policy.clear()
    other = box.fork(tools={"refund": lambda amount: "other"})
    assert other.python("tools.refund(1)").value == "other"
    assert other.python("tools.refund(900)").error.type == "ToolDenied"
    assert box.fork(policy={}).python("tools.refund(900)").ok and made == [900]


# ---- Budgets.


def test_forks_share_a_budget_unless_they_are_fresh(open_box, refund):
    box = open_box(tools=[refund], policy=THREE)
    before = box.snapshot()
    assert [spend(box, 1), spend(box.fork(approve=bool), 1), spend(before.fork())] == [1, 1, 1]
    assert [spend(box), spend(box.fork(fresh=True)), spend(box.fork(policy=THREE))] == [0, 3, 0]


def test_a_budget_holds_across_threads(open_box, refund, made):
    box = open_box(tools=[refund], policy={"tools": {"refund": {"max_calls": 25}}})
    results = box.snapshot().map(["while True: tools.refund(1)"] * 8, threads=8)
    assert sum(len(result.calls) for result in results) == len(made) == 25


def test_a_rollback_refunds_nothing_and_a_denial_spends_nothing(open_box, refund):
    limits = ortet.Limits(memory=16 << 20)
    box = open_box(tools=[refund], policy=THREE, limits=limits)
    assert box.python("tools.refund('x')").error.type == "TypeError"
    result = box.python("tools.refund(1)\nheld = []\nwhile True: held.append(bytearray(1 << 20))")
    assert result.rolled_back and [call.tool for call in result.calls] == ["refund"]
    assert spend(box) == 2


def test_a_rollback_repeats_no_earlier_call(open_box, refund, made):
    box = open_box(tools=[refund], limits=ortet.Limits(memory=16 << 20))
    box.python("done = tools.refund(7)").check()
    assert box.python("held = []\nwhile True: held.append(bytearray(1 << 20))").rolled_back
    assert box.python("done").value is True and made == [7]


def test_narrowing_only_takes_away(open_box, refund, made):
    box = open_box(
        tools={"refund": refund, "other": lambda: 1}, policy={"tools": {**THREE["tools"]}}
    )
    wide = {"tools": {"*": {"max_calls": 99}}, "http": {"allow": ["http://127.0.0.1:*"]}}
    assert box.fork(narrow=wide).python("tools.other()").error.type == "ToolDenied"
    assert "127.0.0.1" not in box.fork(narrow=wide).describe()
    child = box.fork(narrow=LIMITED)
    for each in child, child.fork(policy={}), child.fork(fresh=True), child.fork(narrow=wide):
        assert "the narrowed policy denies" in each.python("tools.refund(900)").error.message
    assert box.snapshot().map(["tools.refund(900)"], narrow=LIMITED)[0].error.type == "ToolDenied"
    assert [spend(child, 2), spend(box)] == [2, 1]


# ---- The audit log, and the prompt.


def test_every_call_goes_to_the_audit_log(open_box, refund, tmp_path):
    log = tmp_path / "audit.jsonl"
    box = open_box(tools=[refund], policy=LIMITED, audit=log)
    box.python("tools.refund(1, 'a\\n\"b')")
    box.fork().js("await tools.refund(900)")
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    assert [(line["event"], line.get("args")) for line in lines] == [
        ("allowed", {"amount": 1, "currency": 'a\n"b'}),
        ("ok", None),
        ("denied", {"amount": 900, "currency": "EUR"}),
    ]
    with pytest.raises(FileNotFoundError, match="audit log"):
        open_box(audit=tmp_path / "absent/audit.jsonl")


def test_describe_gives_a_model_its_prompt(open_box, refund):
    policy = {"tools": {"refund": {**LIMITED["tools"]["refund"], "max_calls": 3, "approve": True}}}
    prompt = open_box(tools=[refund], policy=policy, limits=ortet.Limits(timeout=7)).describe()
    for words in [
        "sqlite3",
        "JavaScript",
        "7 s",
        "# Refunds an order.\n# Policy: amount must be at most 500.\n# Calls left: 3 of 3.\n",
        "def refund(amount: float, currency: str = ...) -> bool: ...",
        "refund(args: { amount: number; currency?: string }): Promise<boolean>;",
        "approval",
    ]:
        assert words in prompt


def test_a_loaded_snapshot_can_share_the_budgets_of_a_live_one(open_box, runtime):
    box = open_box(tools={"ping": lambda: 1}, policy={"tools": {"ping": {"max_calls": 2}}})
    live = box.snapshot()
    loaded = ortet.Snapshot.from_bytes(live.to_bytes(), runtime=runtime)
    assert box.python("tools.ping()").ok
    assert [
        result.ok for result in loaded.map(["tools.ping()"] * 2, grants_of=live, threads=1)
    ] == [True, False]
    assert not box.python("tools.ping()").ok
    with (
        box.fork(narrow={"tools": {}}) as child,
        pytest.raises(ortet.InvalidError, match="narrowed"),
    ):
        child.fork(grants_of=live)
