"""Model-written programs of the kinds that agents send, against the output of CPython and node."""

import json

import ortet
import pytest
from support import DATA, PACKS, runtime_for

# The packs for each language, with what they offer beyond it.
OFFERS = {"python": {"python": set(), "science": {"pandas"}}, "js": {"js": set()}}

CASES = [
    pytest.param(pack, case, id=f"{pack}-{case['id']}-{case['kind']}")
    for case in map(json.loads, (DATA / "agent-snippets.jsonl").read_bytes().splitlines())
    for pack, offered in OFFERS[case["lang"]].items()
    if pack in PACKS and offered.issuperset(case["needs"])
]


@pytest.mark.parametrize(("pack", "case"), CASES)
def test_snippet(pack, case):
    with ortet.Sandbox(runtime=runtime_for(pack)) as box:
        result = box.run(case["code"], case["lang"])
    assert result.ok == case["ok"], str(result.error)
    assert result.stdout == case["stdout"]
