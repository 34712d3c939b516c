"""ortet.Answer: the host answers a pending call, and the tool is not run."""

import asyncio
import datetime
import json
import pickle

import ortet
import pytest

WAITS = {"tools": {"ask": {"approve": True}}}


@pytest.fixture
def ran():
    return []


@pytest.fixture
def grants(ran):
    def ask(question: str):
        ran.append(question)
        return "from the tool"

    return {"tools": [ask], "policy": WAITS}


@pytest.mark.parametrize("value", ["green", None, False, {"a": [1, b"x"]}])
def test_the_guest_gets_the_value(open_box, grants, ran, language, value):
    box = open_box(**grants)
    [call] = box.run("[await tools.ask('Colour?')]", language).pending
    result = box.resume({call.id: ortet.Answer(value)})
    assert (result.value, result.pending, ran) == ([value], [], [])
    assert [(each.tool, each.status) for each in result.calls] == [("ask", "ok")]


def test_types_and_errors(open_box, grants):
    box = open_box(**grants)
    [call] = box.python("tools.ask('When?').year").pending
    assert box.resume({call.id: ortet.Answer(datetime.date(2027, 1, 2))}).value == 2027
    [call] = box.python("try: tools.ask('Who?')\nexcept KeyError as e: print(e)").pending
    answer = pickle.loads(pickle.dumps(ortet.Answer(error=KeyError("nobody"))))
    result = asyncio.run(box.aresume({call.id: answer}))
    assert ("nobody" in result.stdout, result.calls[0].status) == (True, "failed")


def test_each_fork_has_its_own_answer_and_the_call_can_still_be_made(open_box, grants, ran):
    box = open_box(**grants)
    [call] = box.python("tools.ask('Colour?')").pending
    stored = ortet.Snapshot.from_bytes(box.snapshot().to_bytes())
    forks = [box.fork(), box.fork(), stored.fork(), stored.fork(**grants)]
    assert [f.resume({call.id: ortet.Answer(n)}).value for n, f in enumerate(forks)] == [0, 1, 2, 3]
    assert (box.resume({call.id: True}).value, ran) == ("from the tool", ["Colour?"])


def test_answers_mix_with_verdicts_and_a_bad_one_changes_nothing(open_box, grants):
    box = open_box(**grants)
    code = "(await Promise.allSettled([...'abcd'].map((q) => tools.ask(q)))).map((e) => e.value)"
    a, b, c, d = (call.id for call in box.js(code).pending)
    for bad in ({b: ortet.Answer(object())}, {99: ortet.Answer(1)}, {str(a): ortet.Answer(1)}):
        with pytest.raises(ortet.InvalidError):
            box.resume({a: True, **bad})
        assert len(box.pending) == 4
    assert [call.id for call in box.resume({a: ortet.Answer(1), b: False}).pending] == [c, d]
    saved = ortet.Snapshot.from_bytes(box.snapshot().to_bytes()).fork(**grants)
    assert saved.resume({c: True, d: ortet.Answer(4)}).value == [1, None, "from the tool", 4]


def test_the_policy_holds_and_later_steps_are_not_asked(open_box, grants, tmp_path):
    steps = [ortet.Step(lambda _: ortet.WAIT, name="queue"), ortet.Step(lambda _: False, name="no")]
    policy = {"tools": {"ask": {"max_calls": 1}}}
    box = open_box(tools=grants["tools"], policy=policy, steps=steps, audit=tmp_path / "log")
    [call] = box.python("tools.ask('Colour?')").pending
    answer = {call.id: ortet.Answer(1)}
    assert box.fork(narrow={"tools": {}}).resume(answer).error.type == "ToolDenied"
    other = box.fork()
    assert box.resume(answer).value == 1
    assert "budget" in other.resume(answer).error.message
    events = [json.loads(line)["event"] for line in (tmp_path / "log").read_text().splitlines()]
    assert events == ["pending", "denied", "answered", "ok", "denied"]


def test_a_journal_replays_the_answer(open_box, grants, tmp_path):
    with open_box(**grants, record=tmp_path / "journal") as box:
        [call] = box.python("x = tools.ask('Colour?'); x").pending
        box.resume({call.id: ortet.Answer("green")})
    assert [result.value for result in ortet.replay(tmp_path / "journal")][-1] == "green"
