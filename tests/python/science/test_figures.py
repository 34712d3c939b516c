"""Figures and pictures become displays, as in Jupyter."""

import ortet
import pytest


@pytest.fixture
def box():
    with ortet.Sandbox() as box:
        box.python("import matplotlib.pyplot as plt, pandas as pd").check()
        yield box


def pictures(result):
    return sum(each.get("image/png", b"").startswith(b"\x89PNG") for each in result.displays)


@pytest.mark.parametrize(
    ("code", "count"),
    [
        ("plt.plot([1, 2]); plt.figure(); plt.plot([2, 1])", 2),
        ("plt.plot([1, 2]); plt.show()", 1),
        ("plt.plot([1, 2]); plt.savefig('a.png'); plt.close()", 0),
        ("pd.Series([1, 2]).plot()", 1),
        ("fig, ax = plt.subplots(); fig.show(); ax.plot([1, 2]); None", 2),
        ("plt.figure(); None", 0),
        ("plt.plot([1, 2]); 1 / 0", 1),
        ("from PIL import Image; Image.new('RGB', (2, 2)).show()", 1),
    ],
)
def test_open_figures_are_shown_once_and_do_not_leak(box, code, count):
    assert pictures(box.python(code)) == count
    assert box.python("plt.get_fignums()").value == []


def test_a_figure_that_is_held_can_be_used_in_a_later_run(box):
    box.python("fig, ax = plt.subplots()")
    assert pictures(box.python("ax.plot([1, 2]); fig.savefig('a.png'); fig")) == 1
    assert box.files.read("a.png").startswith(b"\x89PNG")
