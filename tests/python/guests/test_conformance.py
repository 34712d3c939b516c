"""What every guest must do. To check your own: make conformance GUEST=folder

The suite knows no language. It takes its phrases from conformance.json in the guest's folder;
examples/guest has one. Each phrase is one line, and phrases are joined by newlines.

    add        gives $left plus $right             set      stores $value in the variable $name
    get        gives the variable $name            print    writes $value and a newline
    fail       raises an error                     endless  never ends
    random     gives a random number
    import_42  loads something that the golden image has not loaded, and gives 42
"""

import json
import random
import string

import ortet
import pytest
from support import DATA, GUESTS, PACKS, runtime_for


class Guest:
    def __init__(self, folder):
        self.runtime = runtime_for(folder)
        self.language = json.loads((folder / "guest.json").read_bytes())["name"]
        phrases = folder / "conformance.json"
        if not phrases.exists():
            phrases = DATA / f"conformance-{self.language}.json"
        assert phrases.exists(), f"{folder} needs a conformance.json; see {__file__}"
        self.phrases = json.loads(phrases.read_bytes())

    def new(self, **options):
        return ortet.Sandbox(runtime=self.runtime, **options)

    def say(self, phrase, **words):
        return string.Template(self.phrases[phrase]).safe_substitute(words)

    def run(self, box, *lines, **options):
        return box.run("\n".join(lines), self.language, **options)

    def value(self, box, phrase, **words):
        return self.run(box, self.say(phrase, **words)).check().value

    def set(self, box, name, value):
        self.value(box, "set", name=name, value=value)

    def get(self, box, name):
        """None if it is not set."""
        return self.run(box, self.say("get", name=name)).value


def pytest_generate_tests(metafunc):
    # The shell has no values. test_shell.py covers the rest.
    languages = [pack for pack in PACKS if pack not in ("shell", "typescript")]
    guests = metafunc.config.getoption("guest") or [*languages, "example"]
    metafunc.parametrize("guest", guests, indirect=True, ids=str)


@pytest.fixture
def guest(request):
    if request.param == "example":
        return Guest(request.getfixturevalue("rpn_guest"))
    return Guest(GUESTS / request.param)


def test_the_last_expression_is_the_value(guest):
    result = guest.run(guest.new(), guest.say("add", left=40, right=2))
    assert (result.ok, result.value, result.text, result.exit_code) == (True, 42, "42", 0)
    assert (result.error, result.stdout, result.stderr) == (None, "", "")


def test_empty_code_has_no_value(guest):
    result = guest.run(guest.new(), "")
    assert (result.ok, result.value, result.text) == (True, None, None)


def test_output_belongs_to_its_run(guest):
    box = guest.new()
    for number in 1, 2:
        assert guest.run(box, guest.say("print", value=number)).stdout == f"{number}\n"


def test_inputs_become_variables(guest):
    assert guest.run(guest.new(), guest.say("get", name="given"), inputs={"given": 7}).value == 7


def test_a_guest_error_is_a_result(guest):
    box = guest.new()
    lines = guest.say("set", name="kept", value=5), guest.say("print", value=1), guest.say("fail")
    result = guest.run(box, *lines)
    assert (result.ok, result.exit_code, result.rolled_back) == (False, 1, False)
    assert (result.stdout, result.value) == ("1\n", None)
    assert (result.error.kind, result.error.line) == ("exception", 3)
    assert result.error.type and result.error.message
    assert result.error.type in str(result.error) and result.error.message in str(result.error)
    assert guest.get(box, "kept") == 5


def test_a_host_error_raises_and_leaves_the_guest_alone(guest):
    box = guest.new()
    guest.set(box, "kept", 5)
    with pytest.raises(ortet.Error):
        guest.run(box, guest.say("set", name="kept", value=6), inputs={"given": object()})
    assert guest.get(box, "kept") == 5


def test_state_lasts_between_runs(guest):
    box = guest.new()
    guest.set(box, "total", 0)
    for _ in range(300):
        guest.set(box, "total", guest.value(box, "add", left="total", right=2))
    assert guest.get(box, "total") == 600


def test_new_sandboxes_are_clean(guest):
    for _ in range(20):  # more than the pool holds, so slots are reused
        with guest.new() as box:
            assert guest.run(box, guest.say("get", name="secret")).error.kind == "exception"
            assert box.files.list() == []
            guest.set(box, "secret", 1)
            box.files.write("secret", "1")


def test_a_snapshot_is_fixed_and_outlives_its_sandbox(guest):
    with guest.new(files={"note": "then"}) as box:
        guest.set(box, "number", 1)
        snapshot = box.snapshot()
        guest.set(box, "number", 2)
        guest.set(box, "later", 3)
        box.files.write("note", "now")
    for fresh in False, False, True:
        with snapshot.fork(fresh=fresh) as fork:
            assert (guest.get(fork, "number"), guest.get(fork, "later")) == (1, None)
            assert fork.files.read("note") == b"then"
            guest.set(fork, "number", 4)


def test_forks_are_isolated(guest):
    parent = guest.new()
    guest.set(parent, "number", 1)
    left, right = parent.fork(), parent.fork()
    guest.set(left, "number", 2)
    guest.set(parent, "number", 3)
    left.files.write("left", "")
    assert [guest.get(box, "number") for box in (left, parent, right)] == [2, 3, 1]
    assert [box.files.list() for box in (left, parent, right)] == [["left"], [], []]


@pytest.mark.parametrize("seed", range(3))
def test_random_forks_and_writes_match_a_full_copy(guest, seed):
    draw = random.Random(seed)
    names = ["alpha", "beta", "gamma"]
    live, saved = [(guest.new(), {})], []
    for step in range(300):
        box, model = draw.choice(live)
        action = draw.choice(["set", "set", "fork", "snapshot", "restore", "close"])
        if action == "set":
            name = draw.choice(names)
            guest.set(box, name, step)
            model[name] = step
        elif action == "fork":
            live.append((box.fork(), dict(model)))
        elif action == "snapshot":
            saved.append((box.snapshot(), dict(model)))
        elif action == "restore" and saved:
            snapshot, model = draw.choice(saved)
            live.append((snapshot.fork(), dict(model)))
        elif action == "close" and len(live) > 1:
            live.pop(draw.randrange(len(live)))[0].close()
    for box, model in live:
        assert [guest.get(box, name) for name in names] == [model.get(name) for name in names]


def test_imports_work_after_a_fork(guest):
    parent = guest.new()
    guest.set(parent, "number", 1)
    for box in parent.fork(), parent.fork().fork(), parent:
        assert guest.value(box, "import_42") == 42


def test_the_sandbox_outlives_a_timeout(guest):
    box = guest.new()
    guest.set(box, "kept", 5)
    result = guest.run(box, guest.say("endless"), timeout=0.05)
    assert (result.error.kind, result.exit_code) == ("timeout", 124)
    assert guest.get(box, "kept") == 5


def test_every_sandbox_and_fork_draws_its_own_numbers(guest):
    parent = guest.new()
    first = guest.value(parent, "random")
    snapshot = parent.snapshot()
    boxes = [parent.fork(), parent.fork(), snapshot.fork(), snapshot.fork(), guest.new(), parent]
    assert len({first, *(guest.value(box, "random") for box in boxes)}) == 7


def test_a_seed_fixes_the_numbers(guest):
    def draws(seed):
        box = guest.new(seed=seed)
        return [guest.value(box, "random"), guest.value(box.fork(), "random")]

    assert draws(1) == draws(1) != draws(2)
    snapshot = guest.new().snapshot()
    one, again, other = (guest.value(snapshot.fork(seed=seed), "random") for seed in (1, 1, 2))
    assert one == again != other
