"""Native code gives what wasmtime gives, bit for bit and trap for trap."""

import itertools
import os
import random

import pytest
from installation import (
    INPUT_SIZE,
    ON_X86_64,
    OUTPUT,
    Installation,
    guest_of,
    on_both_engines,
    outcome,
)
from instructions import ARITHMETIC, EDGES, may_trap, operand
from programs import AREA_SIZE, program

pytestmark = ON_X86_64

RECORD = 48  # bytes, for three operands
FUNCTIONS = 24
SEEDS = range(int(os.environ.get("ORTET_TEST_PROGRAMS", 2)))


def applying(name, kinds, result):
    """Applies an instruction to each record. Their count comes first."""
    at = f"(i32.add (global.get $in) (i32.mul (local.get $i) (i32.const {RECORD})))"
    operands = " ".join(f"({kind}.load offset={4 + 16 * n} {at})" for n, kind in enumerate(kinds))
    size = "(i32.shl (local.get $i) (i32.const 4))"
    return f"""(loop $next ({result}.store offset={OUTPUT} {size} ({name} {operands}))
        (local.set $i (i32.add (local.get $i) (i32.const 1)))
        (br_if $next (i32.lt_u (local.get $i) (i32.load (global.get $in)))))
      (call $print (i32.const {OUTPUT}) {size})"""


def cells(data):
    return [data[at : at + 16].hex() for at in range(0, len(data), 16)]


def compare_instructions():
    slow, fast = on_both_engines()
    draw, unlike, traps = random.Random(1), {}, set()
    for case, (name, kinds, _) in enumerate(ARITHMETIC):
        records = [[operand(draw, kind) for kind in kinds] for _ in range(600)]
        if "v128" not in kinds:
            records += itertools.product(*(EDGES[kind] for kind in kinds))
        step = 1 if may_trap(name) else INPUT_SIZE // RECORD - 1
        for first in range(0, len(records), step):
            batch = records[first : first + step]
            data = len(batch).to_bytes(4, "little") + b"".join(
                b"".join(each.ljust(16, b"\0") for each in record).ljust(RECORD, b"\0")
                for record in batch
            )
            wanted, found = outcome(slow, case, data), outcome(fast, case, data)
            if isinstance(wanted, str):
                traps.add(wanted)
                wanted, found = [wanted], [found]
            else:
                assert len(wanted) == 16 * len(batch)
                wanted, found = cells(wanted), cells(found)
            for record, one, other in zip(batch, wanted, found, strict=True):
                if one != other:
                    unlike[name] = [each.hex() for each in record], one, other
    assert not unlike, "\n".join(map(str, unlike.items()))
    assert len(traps) == 3, traps


def test_every_instruction_on_its_edge_cases(tmp_path):
    here = Installation(tmp_path)
    here.add(guest_of([applying(*each) for each in ARITHMETIC]))
    here.call(compare_instructions)


def compare_programs(seed):
    slow, fast = on_both_engines()
    draw, finished = random.Random(seed), set()
    for _, case in itertools.product(range(40), range(FUNCTIONS)):
        data = b"".join(operand(draw, "v128") for _ in range(AREA_SIZE // 16))
        wanted, found = outcome(slow, case, data), outcome(fast, case, data)
        assert found == wanted, f"function {case} gives {found!r:.200} for {wanted!r:.200}"
        finished |= {case} if isinstance(wanted, bytes) else set()
    assert len(finished) > FUNCTIONS // 2


@pytest.mark.parametrize("seed", SEEDS)
def test_random_programs(tmp_path, seed):
    fields, cases = program(random.Random(seed), FUNCTIONS)
    here = Installation(tmp_path)
    here.add(guest_of(cases, fields))
    here.call(compare_programs, seed)
