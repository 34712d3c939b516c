"""What a fork of a paused run keeps of the run's past, and what is its own."""

import ortet
import pytest
from support import PATIENCE

MIB = 1 << 20
DRAWS = {
    "python": "import random; own = random.Random()\n"
    "def draw(): return [random.random(), own.gauss()]\n"
    "before = draw(); tools.ask(); [before, draw()]",
    "js": "var before = [Math.random()]; await tools.ask({}); [before, [Math.random()]]",
    "shell": "before=$RANDOM$RANDOM$RANDOM; tool ask >/dev/null\n"
    'echo "[[$before], [$RANDOM$RANDOM$RANDOM]]"',
}
# The process that draws is not the one that waits for the tool.
PARENTS = {
    "python": "import random, subprocess; before = [random.random()]\n"
    "subprocess.run(['tool', 'ask'], check=True); [before, [random.random()]]",
    "js": "var before = [Math.random()]; require('child_process').execSync('tool ask');"
    "[before, [Math.random()]]",
    "shell": """python -c 'import random, sys
before = random.random(); open("ready", "w").write("go"); sys.stdin.read()
print([[before], [random.random()]])' < <(until [ -e ready ]; do sleep 0.01; done; tool ask)""",
}


def with_shell(case):
    return pytest.param(case, marks=pytest.mark.full)


def ask() -> int:
    return 1


GRANTS = {"tools": [ask], "policy": {"tools": {"ask": {"approve": True}}}}


def limits(**given):
    return ortet.Limits(timeout=PATIENCE, **given)


def approve(box):
    return box.resume({call.id: True for call in box.pending})


def loaded(box, runtime, **options):
    """A fork that shares nothing with the others, and so may approve the same call."""
    data = box.snapshot().to_bytes()
    most = options.pop("most", limits())
    return ortet.Snapshot.from_bytes(data, runtime=runtime, limits=most).fork(**GRANTS, **options)


def drawn(box):
    result = approve(box).check()
    return result.value or eval(result.stdout)


@pytest.mark.parametrize("programs", [DRAWS, with_shell(PARENTS)], ids=["caller", "other process"])
@pytest.mark.parametrize("language", DRAWS)
def test_forks_draw_their_own_numbers_after_the_pause(open_box, runtime, language, programs):
    box = open_box(**GRANTS)
    assert box.run(programs[language], language).pending
    draws = [drawn(each) for each in (loaded(box, runtime), loaded(box, runtime), box.fork())]
    assert all(before == draws[0][0] for before, _ in draws)
    assert all(len(set(column)) == 3 for column in zip(*(after for _, after in draws), strict=True))


@pytest.mark.parametrize("language", DRAWS)
def test_forks_of_a_seeded_run_draw_the_same_unless_given_a_seed(open_box, runtime, language):
    box = open_box(**GRANTS, seed=7)
    box.run(DRAWS[language], language)
    same, other, twin = (drawn(loaded(box, runtime, seed=seed)) for seed in (None, 8, 8))
    assert same == drawn(box) and other == twin
    assert other[0] == same[0] and other[1] != same[1]


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "import random; random.seed(3); tools.ask(); print(random.random())"),
        ("shell", "RANDOM=3; tool ask; echo $RANDOM $RANDOM"),
    ],
)
def test_a_seed_that_the_code_chose_stays(open_box, runtime, language, code):
    box = open_box(**GRANTS)
    box.run(code, language)
    assert approve(loaded(box, runtime)).check().stdout == approve(box).stdout


@pytest.mark.parametrize(
    "call", ["tools.ask()", with_shell("subprocess.run(['tool', 'ask'], check=True)")]
)
def test_what_changed_at_each_pause_is_repeated(open_box, runtime, tmp_path, call):
    code = f"""
import random, subprocess
seen = []
for _ in range(3):
    try: size = len(bytearray(100 << 20)) >> 20
    except MemoryError: size = 0
    seen.append([size, random.random()])
    {call}
seen"""
    box = open_box(**GRANTS, limits=limits(memory=64 * MIB), record=tmp_path / "journal")
    box.python(code)
    roomy = box.fork(limits=limits(memory=256 * MIB))
    assert roomy.resume({}).pending and approve(roomy).pending
    from_file = loaded(roomy, runtime)
    approve(from_file)
    last = roomy.fork()
    approve(last)
    seen = approve(last).check().value
    assert [size for size, _ in seen] == [0, 100, 100]
    other = approve(from_file).check().value
    assert other[:2] == seen[:2] and other[2] != seen[2]
    assert last.python("import os; os.abort()").rolled_back and last.python("seen").value == seen
    for each in roomy, last, box:
        each.close()
    results = ortet.replay(tmp_path / "journal", runtime=runtime, limits=limits())
    assert results[-1].value == seen


@pytest.mark.full
def test_a_refusal_of_memory_before_processes_take_turns_is_repeated(open_box, runtime):
    box = open_box(**GRANTS, limits=limits(memory=64 * MIB))
    box.python("""
import subprocess
try: bytearray(100 << 20)
except MemoryError: refused = True
busy = subprocess.Popen(['sh', '-c', 'touch began; while :; do :; done'])
subprocess.run(['sh', '-c', 'until [ -e began ]; do sleep 0.01; done; sleep 0.05'])
busy.kill(); busy.wait(); tools.ask(); refused""")
    assert approve(loaded(box, runtime)).check().value is True


ATTEMPTS = {
    "memory": ("bytearray(40 << 20)", 16 * MIB, 128 * MIB),
    "disk": ("pathlib.Path(next(names)).write_bytes(bytes(2 << 20))", MIB, 8 * MIB),
    "processes": ("subprocess.run(['true'])", 1, 8),
}
LIMITS = ["memory", "disk", with_shell("processes")]


def attempts(limit):
    return f"""
import pathlib, subprocess
names = iter('ab')
def attempt():
    try: return {ATTEMPTS[limit][0]}
    except (MemoryError, OSError): return None
first = attempt(); tools.ask(); [first is not None, attempt() is not None]"""


@pytest.mark.parametrize("limit", LIMITS)
@pytest.mark.parametrize("rises", [True, False], ids=["higher", "lower"])
def test_a_forks_limit_counts_from_the_pause_on(open_box, runtime, limit, rises):
    own, forks = ATTEMPTS[limit][1:][:: 1 if rises else -1]
    box = open_box(**GRANTS, limits=limits(**{limit: own}))
    assert box.python(attempts(limit)).pending
    fork = box.fork(limits=limits(**{limit: forks}))
    for each in loaded(fork, runtime), fork:
        assert approve(each).check().value == [not rises, rises]


@pytest.mark.parametrize("limit", LIMITS)
def test_a_loaders_lower_limit_is_named_and_changes_no_past(open_box, runtime, limit):
    low, high = (limits(**{limit: each}) for each in ATTEMPTS[limit][1:])
    box = open_box(**GRANTS, limits=high)
    box.python(attempts(limit))
    with pytest.raises(ortet.LimitError, match=f"limit on {limit}"):
        approve(loaded(box, runtime, most=low))
    assert approve(loaded(box, runtime, most=low, limits=high)).value == [True, True]


def test_a_loaders_lower_limit_that_the_run_stays_under_is_no_obstacle(open_box, runtime):
    box = open_box(**GRANTS, limits=limits(memory=2048 * MIB))
    box.python("tools.ask() + 1")
    assert approve(loaded(box, runtime)).value == 2


def test_the_run_keeps_its_output_and_its_fuel(open_box, runtime):
    box = open_box(**GRANTS, limits=limits(fuel=10**10))
    box.js("console.log('x'.repeat(99)); await tools.ask({}); console.log('late')")
    result = approve(loaded(box, runtime, limits=limits(fuel=1000, output=10))).check()
    assert (result.stdout, result.truncated) == ("x" * 99 + "\n", True)
    with pytest.raises(ortet.LimitError, match="limit on fuel"):
        approve(loaded(box, runtime, most=limits(fuel=1000)))
