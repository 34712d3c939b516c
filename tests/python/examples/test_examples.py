import re
import sys

import pytest
from support import BUILD, ROOT, run

EXAMPLES = ROOT / "examples"


def test_demo():
    output = run([sys.executable, EXAMPLES / "demo.py"])
    assert "100,000 orders" in output
    assert "failed (exception): 'total'" in output
    assert "failed (timeout)" in output
    assert re.search(r'Next week: \$\d\d,\d{3}\.\d\d, by "same weekday', output)
    assert "Forking saved" in output


def test_agent_loop():
    output = run([sys.executable, EXAMPLES / "agent_loop.py"])
    assert "KeyError: 'client'" in output and "ValueError" in output
    assert output.endswith("Attempt 3 gave {'acme': 1300.0, 'globex': 300.0}\n")


def test_code_interpreter():
    output = run([sys.executable, EXAMPLES / "code_interpreter.py"])
    assert "> Drop the cold ones.\n3\n> undo\n" in output
    assert "{'harbour': 12.0, 'ridge': 5.5, 'valley': 9.0}\n" in output
    assert "valley   #########\n" in output
    assert output.endswith("means.json, readings.csv\n")


def test_code_mode():
    output = run([sys.executable, EXAMPLES / "code_mode.py"])
    assert output.count("[host] orders") == output.count("[host] refunded") == 1
    assert "o-19 was not refunded: the policy denies this call to refund: amount is 900" in output
    assert output.endswith("Receipts: ['r-o-17']\n")


@pytest.mark.full
def test_fix_repository():
    output = run([sys.executable, EXAMPLES / "fix_repository.py"])
    assert "Patch 1: FAILED (failures=2)\nPatch 2: FAILED (failures=1)\nPatch 3: OK\n" in output
    assert output.endswith("ordered[~(len(ordered) // 2)]) / 2\n")


def test_grade():
    output = re.sub(r" \(.* s of CPU\)", "", run([sys.executable, EXAMPLES / "grade.py"]))
    assert output.splitlines() == [
        "sieve: passed, passed, passed",
        "counts one: wrong, wrong, wrong",
        "trial division: passed, passed, too slow",
        "whole table: passed, passed, too large",
    ]


def test_tree_search():
    forked, rerun = re.findall(r"budget by (\d+)", run([BUILD / "examples/tree_search"]))
    assert forked == rerun
    assert int(forked) < 100_000


@pytest.mark.parametrize(
    "name", ["agent_loop.py", "code_interpreter.py", "code_mode.py", "tree_search.c"]
)
def test_one_line_is_marked_for_the_model(name):
    assert (EXAMPLES / name).read_text().count("MODEL CALL") == 1
