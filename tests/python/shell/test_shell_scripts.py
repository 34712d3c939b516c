"""Model-written scripts of the kinds that agents send, against the output of bash 5.2 and the same
tools on Debian."""

import json
import re

import pytest
from support import DATA

SNIPPETS = [*map(json.loads, (DATA / "shell-snippets.jsonl").read_bytes().splitlines())]

SCRIPTS = re.findall(
    r"(?ms)^### (\S+)\n(.*?)^--- status (\d+)\n(.*?)(?=^### |\Z)",
    "".join((DATA / f"shell-{kind}.txt").read_bytes().decode() for kind in ("scripts", "tools")),
)


@pytest.mark.parametrize("case", SNIPPETS, ids=lambda case: f"{case['id']}-{case['kind']}")
def test_snippet(open_box, case):
    result = open_box().shell(case["code"])
    assert result.stdout == case["stdout"], result.stderr
    assert result.ok == case["ok"], str(result.error)


@pytest.mark.parametrize(("name", "code", "status", "stdout"), SCRIPTS, ids=[s[0] for s in SCRIPTS])
def test_script(open_box, name, code, status, stdout):
    result = open_box().shell(code)
    assert result.stdout == stdout, result.stderr
    assert result.exit_code == int(status), result.stderr


def test_rg_takes_the_runs_input_only_if_there_is_some(open_box):
    box = open_box(files={"f": "in a file\n"})
    assert box.shell("rg in").stdout == "f:in a file\n"
    assert box.shell("rg in", stdin="in the input\n").stdout == "in the input\n"


def test_watch_prints_each_round_until_its_reason_to_end(open_box):
    box = open_box()
    counting = "'echo >> n; echo $(($(wc -l < n) / 3))'"
    assert box.shell(f"watch -tg -n 0.1 {counting}").check().stdout == "0\n0\n1\n"
    assert box.shell("watch -t -q 1 -n0 -x echo 'a;b'").check().stdout == "a;b\na;b\n"
    failed = box.shell("watch -e false")
    assert (failed.exit_code, failed.stdout[:17]) == (8, "Every 2.0s: false")
