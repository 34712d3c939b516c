"""The local beam search, and progress bars."""

import io
import sys

import ortet
import pytest

STEPS = ["n += 3; -abs(n - 38)", "n *= 2; -abs(n - 38)", "n -= 1; 1 / 0"]


@pytest.fixture
def start():
    with ortet.Sandbox() as box:
        box.python("n = 1").check()
        return box.snapshot()


def plain_search(width, depth):
    beam = [(1, ())]
    for _ in range(depth):
        children = [
            child
            for n, steps in beam
            for child in ((n + 3, (*steps, STEPS[0])), (n * 2, (*steps, STEPS[1])))
        ]
        beam = sorted(children, key=lambda child: abs(child[0] - 38))[:width]
    return beam


@pytest.mark.parametrize("width, depth", [(1, 3), (3, 5)])
def test_it_finds_what_a_search_without_snapshots_finds(start, width, depth):
    beam = ortet.beam_search(start, lambda node: STEPS, width=width, depth=depth)
    found = [(node.snapshot.fork().python("n").value, node.steps) for node in beam]
    assert found == plain_search(width, depth)
    assert [node.score for node in beam] == [node.result.value for node in beam]


def test_how_it_ends(start):
    def search(propose, score=None, **options):
        return [node.steps for node in ortet.beam_search(start, propose, score, **options)]

    assert search(lambda node: ["1 / 0", "'text'", "float('nan')"]) == []
    assert search(lambda node: ["1 / 0"] if node.steps else ["1", "2"]) == [("2",), ("1",)]
    assert search(lambda node: ["1"], stop=lambda node: len(node.steps) == 2) == [("1", "1")]
    finished = search(lambda node: [] if "9" in node.steps else ["1", "9"], depth=2, width=2)
    assert finished == [("9",), ("1", "9")]
    by_length = search(lambda node: ["'a'", "'abc'", "''"], lambda r: len(r.value) or None, depth=1)
    assert by_length == [("'abc'",), ("'a'",)]


def test_each_fresh_step_has_its_own_budget_and_files_are_written_once(start):
    code = "tools.f(); open('log', 'a').write('+'); 0"
    grants = {"tools": {"f": lambda: 0}, "policy": {"tools": {"f": {"max_calls": 1}}}}
    beam = ortet.beam_search(
        start, lambda node: [code] * 2, depth=3, files={"log": ""}, fresh=True, **grants
    )
    assert [node.snapshot.files.read("log") for node in beam] == [b"+++"] * 4


def test_wrong_arguments(start):
    for arguments, options, cause in [
        ((start.fork(), list), {}, "must be a Snapshot"),
        ((start, STEPS), {}, "must be functions"),
        ((start, lambda node: "n"), {}, "a proposal must be a list"),
        ((start, lambda node: ["n"], lambda result: "high"), {}, "must return a number"),
        ((start, lambda node: ["n"]), {"width": 0}, "width must be at least 1"),
        ((start, lambda node: ["n"]), {"colour": 1}, "colour"),
    ]:
        with pytest.raises(ortet.InvalidError, match=cause):
            ortet.beam_search(*arguments, **options)


def test_progress_on_request(start, capsys):
    start.map(["n"] * 3, progress=True)
    assert f"\r[{'#' * 24}] 3/3 runs, " in capsys.readouterr().err
    ortet.beam_search(start, lambda node: STEPS, depth=2, progress=True)
    assert "2/2 levels" in capsys.readouterr().err


def test_long_work_shows_a_bar_only_in_a_terminal(start, monkeypatch):
    for is_terminal, wanted, shown in [
        (True, None, True),
        (False, None, False),
        (True, False, False),
    ]:
        screen = io.StringIO()
        screen.isatty = lambda answer=is_terminal: answer
        monkeypatch.setattr(sys, "stderr", screen)
        start.map(["import time; time.sleep(1.05)"], progress=wanted)
        assert ("1/1 runs" in screen.getvalue()) == shown
