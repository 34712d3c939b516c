"""In each fork, numpy's generators draw their own numbers unless they were given a seed."""

import ortet
import pytest
from support import PATIENCE, runtime_for

BEFORE = """
import copy, pickle
from numpy.random import *
KINDS = MT19937, PCG64, PCG64DXSM, Philox, SFC64
class Derived(PCG64): pass
def used(state): state.standard_normal(); return state
def seeded(state, seed): state.seed(seed); return state
def given_state(bits): bits.state = type(bits)(1).state; return Generator(bits)
"""

UNSEEDED = [
    "default_rng()",
    "default_rng(seed=None).spawn(2)[1]",
    "default_rng(SeedSequence().spawn(1)[0].spawn(1)[0])",
    *(f"Generator(KINDS[{n}]())" for n in range(5)),
    "Generator(Derived())",
    "Generator(PCG64().jumped())",
    "used(RandomState())",
    "used(RandomState(PCG64()))",
    "used(seeded(RandomState(1), None))",
]

SEEDED = [
    "default_rng(1)",
    "default_rng(1).spawn(2)[1]",
    "default_rng(SeedSequence(SeedSequence().entropy))",
    *(f"Generator(KINDS[{n}](1))" for n in range(5)),
    "Generator(Philox(key=1))",
    "Generator(PCG64(1).jumped())",
    "given_state(PCG64())",
    "used(RandomState(1))",
    "used(seeded(RandomState(), 1))",
    "pickle.loads(pickle.dumps(default_rng(1)))",
    "copy.deepcopy(used(RandomState(1)))",
]

DRAW = "[float(each.standard_normal()) for each in made]"


@pytest.fixture
def box():
    limits = ortet.Limits(timeout=PATIENCE)
    with ortet.Sandbox(runtime=runtime_for("science"), limits=limits) as sandbox:
        sandbox.python(BEFORE).check()
        yield sandbox


def in_forks(box, code):
    return [result.check().value for result in box.snapshot().map([code] * 3)]


def test_unseeded_generators_differ_in_forks_and_in_theirs(box):
    box.python(f"made = [{', '.join(UNSEEDED)}]").check()
    child = box.fork()
    child.python("1").check()
    for parent in box, child:
        draws = zip(UNSEEDED, zip(*in_forks(parent, DRAW), strict=True), strict=True)
        assert [code for code, numbers in draws if len(set(numbers)) < 3] == []


def test_seeded_generators_go_on_alike(box):
    box.python(f"other = default_rng(); made = [{', '.join(SEEDED)}]").check()
    assert in_forks(box, DRAW) == [box.python(DRAW).value] * 3


def test_a_sequences_entropy_reproduces_its_forks_numbers(box):
    box.python("root = SeedSequence(); rng = default_rng(root.spawn(2)[1])").check()
    code = "rng.random(), default_rng(SeedSequence(root.entropy).spawn(2)[1]).random()"
    pairs = in_forks(box, code)
    assert all(a == b for a, b in pairs) and len({a for a, _ in pairs}) == 3
    assert len(set(in_forks(box, "default_rng(root.spawn(1)[0]).random()"))) == 3


def test_generators_that_were_dropped_are_freed(box):
    code = """
import gc
for _ in range(1000): default_rng().spawn(1)
sum(isinstance(each, (PCG64, SeedSequence)) for each in gc.get_objects())"""
    assert box.python(code).value < 200
