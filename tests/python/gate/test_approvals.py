"""Chains of steps, approvals, and paused runs as values."""

import asyncio
import json
import pickle
import threading

import ortet
import pytest
from support import PATIENCE, run_host

POLICY = {"tools": {"look": {"max_calls": 2}, "refund": {"approve": True}}}
PROGRAM = {
    "python": "seen = tools.look(); print('asking'); [seen, tools.refund(120)]",
    "js": "var seen = await tools.look(); console.log('asking'); [seen, await tools.refund(120)]",
}
BOTH = {
    "python": "import asyncio\n"
    "await asyncio.gather(*map(tools.refund.aio, [1, 2]), return_exceptions=True); 0",
    "js": "await Promise.allSettled([tools.refund(1), tools.refund(2)]); 0",
}


class Shop:
    def __init__(self):
        self.log = []
        self.grants = {"tools": [self.look, self.refund], "policy": POLICY}

    def look(self):
        self.log.append("look")
        return 7

    def refund(self, amount: int, note: str = "none"):
        self.log.append(amount)
        return "done"


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
def paused(open_box, shop, language):
    box = open_box(**shop.grants)
    assert box.run(PROGRAM[language], language).pending
    return box


def approve_all(box):
    return box.resume({call.id: True for call in box.pending})


# ---- Pausing.


def test_with_no_approver_the_run_pauses_and_resumes(open_box, shop, language):
    box = open_box(**shop.grants)
    result = box.run(PROGRAM[language], language)
    assert (result.ok, result.error, result.stdout) == (False, None, "asking\n")
    (call,) = result.pending
    assert (call.tool, call.args) == ("refund", {"amount": 120, "note": "none"})
    assert box.pending == pickle.loads(pickle.dumps(result)).pending == [call]
    with pytest.raises(ortet.GuestError, match="approval of refund"):
        result.check()
    with pytest.raises(ortet.BusyError, match="paused"):
        box.python("1")
    call.args["amount"] = 900
    result = box.resume({call.id: True})
    assert (result.value, result.pending, box.pending) == ([7, "done"], [], [])
    assert shop.log == ["look", 120]


def test_a_refusal_is_the_guests_error(paused, shop):
    result = paused.resume({paused.pending[0].id: False})
    assert result.error.type == "ToolDenied" and "not approved" in result.error.message
    assert shop.log == ["look"] and paused.python("1").ok


def test_calls_left_undecided_stay_pending(open_box, shop, language):
    box = open_box(**shop.grants)
    first, second = box.run(BOTH[language], language).pending
    assert box.resume({}).pending == [first, second]
    assert box.resume({second.id: True}).pending == [first]
    assert asyncio.run(box.aresume({str(first.id): False})).ok
    assert shop.log == [2]


def test_a_wrong_decision_changes_nothing(paused, shop):
    id = paused.pending[0].id
    for wrong in {id: "no"}, {id: None}, {id: True, id + 1: True}, {id + 2**32: True}, [id]:
        with pytest.raises(ortet.InvalidError):
            paused.resume(wrong)
    assert approve_all(paused).ok and shop.log == ["look", 120]
    with pytest.raises(ortet.InvalidError, match="no run is paused"):
        paused.resume({id: True})


def test_a_resume_streams_what_is_new(open_box, shop):
    box, heard = open_box(**shop.grants), []
    (call,) = box.python("print('a'); tools.refund(1); print('b')").pending
    result = box.resume({call.id: True}, on_output=lambda stream, text: heard.append(text))
    assert ("".join(heard), result.stdout) == ("b\n", "a\nb\n")


def test_one_approval_lets_one_call_through_however_often_forked(paused, shop):
    snapshot = paused.snapshot()
    copies = [paused.fork(), snapshot.fork(fresh=True), snapshot.fork(**shop.grants), paused]
    results = [approve_all(box) for box in copies]
    assert [result.ok for result in results] == [True, False, False, False]
    assert "another fork" in results[-1].error.message and shop.log == ["look", 120]


def test_the_policy_is_checked_again_on_resume(paused, shop):
    narrow = {"tools": {"refund": {"args": {"properties": {"amount": {"maximum": 100}}}}}}
    assert "at most 100" in approve_all(paused.fork(narrow=narrow)).error.message
    assert approve_all(paused.fork(policy={"tools": {}})).error.type == "ToolDenied"
    assert approve_all(paused).ok and shop.log == ["look", 120]


def test_a_paused_run_resumes_in_another_process(paused, shop, language, tmp_path):
    paused.snapshot().save(tmp_path / "paused")
    script = """
        import json, sys, ortet
        log = []
        def look(): log.append("look")
        def refund(amount: int, note: str = "other"): log.append([amount, note])
        box = ortet.Snapshot.load(sys.argv[1]).fork(tools=[look, refund], policy=sys.argv[2])
        (call,) = box.pending
        value = box.resume({call.id: True}).value
        left = len(box.python("while True: tools.look()").calls)
        print(json.dumps([call.id, call.args, value, log, left]))
    """
    (call,) = paused.pending
    output = run_host(script, tmp_path / "paused", json.dumps(POLICY))
    assert json.loads(output) == [call.id, call.args, [7, None], [[120, "none"], "look"], 1]


# ---- Approvers.


def test_an_approver_answers_at_once(open_box, shop, language):
    asked = []

    def approve(call):
        asked.append((call.tool, call.step, threading.current_thread()))
        amount, call.args["amount"] = call.args["amount"], 900
        return amount < 2

    box = open_box(**shop.grants, approve=approve)
    assert box.run(BOTH[language], language).ok and box.python("tools.look()").ok
    assert asked == [("refund", "approve", threading.current_thread())] * 2
    assert shop.log == [1, "look"]


def test_an_approver_may_be_async_or_block_under_arun(open_box, shop):
    answered = threading.Event()

    async def later(call):
        return await asyncio.sleep(0, True)

    async def main():
        task = asyncio.create_task(blocking.arun("tools.refund(2)"))
        await asyncio.sleep(0.05)  # which a blocked loop would not end
        answered.set()
        return await task

    box = open_box(**shop.grants, approve=later)
    blocking = box.fork(approve=lambda call: answered.wait(PATIENCE))
    assert box.python("tools.refund(1)").ok and asyncio.run(main()).ok
    assert shop.log == [1, 2]


def test_an_approver_takes_its_time(open_box, shop):
    limits = ortet.Limits(timeout=PATIENCE, tool_wait=0.5)
    box = open_box(
        **shop.grants, limits=limits, approve=lambda call: not threading.Event().wait(0.6)
    )
    assert "not approved" not in str(box.python("tools.refund(1)").error) and shop.log == [1]


@pytest.mark.parametrize(
    "approve, words",
    [
        (lambda call: "no", "returned str"),
        (lambda call: None, "returned NoneType"),
        (lambda call: call.args["absent"], "KeyError"),
        (lambda call: ortet.Deny("ask Ann"), "not approved: ask Ann"),
    ],
)
def test_only_true_approves(open_box, shop, approve, words):
    assert words in open_box(**shop.grants, approve=approve).python("tools.refund(1)").error.message
    assert not shop.log


# ---- Chains.


def test_steps_are_asked_in_order_and_may_wait(open_box, shop, language):
    def trace(call):
        shop.log.append(f"trace {call.tool}")
        return True

    async def validate(call):
        shop.log.append("validate")
        return call.args["amount"] < 500 or ortet.Deny("too much")

    confirm = ortet.Step(lambda call: ortet.WAIT, name="confirm", tools="ref*")
    steps = [trace, confirm, ortet.Step(validate, tools="refund")]
    box = open_box(**shop.grants, steps=steps)
    assert [call.step for call in box.run(PROGRAM[language], language).pending] == ["confirm"]
    assert [call.step for call in approve_all(box).pending] == ["approve"]
    assert approve_all(box).value == [7, "done"]
    assert shop.log == ["trace look", "look", "trace refund", "validate", 120]

    box.python("tools.refund(900)")
    result = approve_all(box)
    assert result.error.message.endswith('denied by the step "validate": too much')
    assert 900 not in shop.log


def reloaded(box, **grants):
    return ortet.Snapshot.from_bytes(box.snapshot().to_bytes()).fork(**grants)


@pytest.mark.parametrize("waits_at", ["approve", "confirm"])
def test_an_approval_lasts_while_a_loaded_call_passes_earlier_steps(open_box, shop, waits_at):
    steps = [lambda call: shop.log.append("trace") or True]
    grants = {**shop.grants, "steps": steps}
    if waits_at == "confirm":
        steps.append(ortet.Step(lambda call: ortet.WAIT, name="confirm"))
        grants["policy"] = {}
    box = open_box(**grants)
    assert [call.step for call in box.python("tools.refund(1)").pending] == [waits_at]
    assert approve_all(reloaded(box, **grants)).value == "done"
    assert shop.log == ["trace", "trace", 1]


def test_a_loaded_call_is_believed_about_no_earlier_approval(open_box, shop):
    steps = [ortet.Step(lambda call: ortet.WAIT, name=name) for name in ("first", "second")]
    grants = {"tools": [shop.refund], "steps": steps}
    box = open_box(**grants)
    box.python("tools.refund(1)")
    assert [call.step for call in approve_all(box).pending] == ["second"]
    box = reloaded(box, **grants)
    for step in ("first", "second"):
        assert [call.step for call in approve_all(box).pending] == [step] and not shop.log
    assert approve_all(box).value == "done" and shop.log == [1]


def test_an_approval_skips_no_other_step_of_the_same_name(open_box, shop):
    verdicts = [True, False, True]
    grants = {"tools": [shop.refund], "steps": [lambda _: verdicts.pop(0), lambda _: ortet.WAIT]}
    box = open_box(**grants)
    assert box.python("tools.refund(1)").pending
    assert approve_all(reloaded(box, **grants)).error.type == "ToolDenied"
    assert approve_all(reloaded(box, **grants)).value == "done"
    assert approve_all(box).value == "done" and shop.log == [1, 1]


def test_no_step_sees_a_call_that_the_policy_denies(open_box, shop):
    box = open_box(**shop.grants, steps=[shop.log.append]).fork(narrow={"tools": {}})
    assert box.python("tools.look()").error.type == "ToolDenied" and not shop.log


def test_a_step_cannot_take_the_approvers_name():
    with pytest.raises(ortet.InvalidError, match="approve="):
        ortet.Step(bool, name="approve")
