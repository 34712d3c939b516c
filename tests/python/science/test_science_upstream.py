"""A seeded sample of numpy's, pandas' and CPython's own tests. `make upstream` runs them all."""

import re
import sys

import pytest
from support import ROOT, run

SEED = "2"


@pytest.mark.parametrize("suite", ["numpy", "pandas", "cpython"])
def test_a_sample_of_upstream_tests_passes(suite):
    script = ROOT / "tests/upstream/run.py"
    report = run([sys.executable, script, "--sample", SEED, "--suites", suite, "--jobs", "1"])
    (passed,) = re.findall(rf"^\| {suite} \| .*? \| ([\d,]+) \|", report, re.MULTILINE)
    assert int(passed.replace(",", "")) > 400
    assert "but is listed as failing" not in report
