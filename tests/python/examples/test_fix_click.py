"""The example that installs, tests and mends click, with its real files on a loopback index."""

import re
import sys

import pytest
from index_server import home, index, pinned  # noqa: F401
from support import ROOT, run


@pytest.mark.full
def test_click_passes_its_suite_and_the_right_fix_is_committed(index, home, monkeypatch):  # noqa: F811
    names = ("click", "flit-core", "pytest", "pluggy", "iniconfig", "packaging", "pygments")
    index.add(*map(pinned, names))
    monkeypatch.setenv("PIP_INDEX_URL", index.url)
    first, *fixes, history = re.split(
        r"\n(?=Fix|Check)", run([sys.executable, ROOT / "examples/fix_click.py"])
    )
    # These are the counts under CPython 3.13 on Linux.
    assert first == "As published: 2434 passed, 24 skipped, 31000 deselected, 1 xfailed"
    assert ["failed" in line for line in fixes] == [True, True, False]
    assert history == "Check the top of a range\nPlant a bug\nImport click\n"
