"""Each runaway ends as a result with the output so far, and the sandbox outlives it."""

import ortet
import pytest
from support import ENDLESS, SLEEP, after_printing

MIB = 1 << 20

RUNAWAYS = {
    "loop": ENDLESS,
    "sleep": SLEEP,
    "loop-free recursion": {
        "python": "def split(n): return n and split(n - 1) + split(n - 1)\nsplit(80)",
        "js": "const split = n => n && split(n - 1) + split(n - 1); split(80)",
    },
    "regex": {
        "python": "import re; re.match('(a+)+$', 'a' * 80 + '!')",
        "js": "/(a+)+$/.test('a'.repeat(80) + '!')",
    },
    "swallowed interrupt": {
        "python": "def spin():\n while True: pass\n"
        "while True:\n try:\n  while True:\n   try: spin()\n   except BaseException: pass\n"
        " except BaseException: pass",
        "js": "for (;;) { try { for (;;) {} } catch {} finally { continue } }",
    },
    "swallowed sleep": {
        "python": "import time\nwhile True:\n try: time.sleep(3600)\n except BaseException: pass",
        "js": "for (;;) try { await new Promise(wake => setTimeout(wake, 3600e3)) } catch {}",
    },
    "one long native call": {
        "python": "import itertools; sum(itertools.repeat(0))",
        "js": "Array.prototype.indexOf.call({length: 2 ** 53 - 1}, 1)",
    },
    "event loop": {
        "python": "import asyncio\nwhile True: await asyncio.sleep(0)",
        "js": "const again = () => { Promise.resolve().then(again) }; again()",
    },
}

BOMBS = {
    "many blocks": {
        "python": "hoard = []\nwhile True: hoard.append(bytearray(1 << 20))",
        "js": "var hoard = []; for (;;) hoard.push(new Uint8Array(1 << 20))",
    },
    "small objects": {
        "python": "hoard = None\nwhile True: hoard = [hoard]",
        "js": "var hoard = []; for (;;) hoard.push({})",
    },
    "one block": {"python": "hoard = bytearray(1 << 30)", "js": "new Uint8Array(1 << 30).length"},
}

RECURSIONS = {
    "functions": {
        "python": "def down(): down()\ndown()",
        "js": "function down() { down() } down()",
    },
    "native frames": {
        "python": "import sys; sys.setrecursionlimit(10**8)\n"
        "def down(_): return list(map(down, [0]))\ndown(0)",
        "js": "function down() { return [0].map(down) } down()",
    },
    "nested data": {
        "python": "import json; json.loads('[' * 10**6)",
        "js": "JSON.parse('['.repeat(1e6))",
    },
}


@pytest.fixture
def fail_in(runtime, language):
    """Runs code that must fail, and checks that earlier variables and files are still there."""

    def fail(code, timeout=None, **limits):
        with ortet.Sandbox(runtime=runtime, limits=ortet.Limits(**limits)) as box:
            box.run("kept = [5]", language).check()
            box.files.write("note", "kept")
            result = box.run(
                after_printing("so far", code[language], language), language, timeout=timeout
            )
            assert not result.ok
            assert result.stdout == "so far\n"
            assert box.run("kept", language).value == [5]
            assert box.files.read("note") == b"kept"
            return result

    return fail


@pytest.mark.parametrize("name", RUNAWAYS)
def test_time(fail_in, name):
    result = fail_in(RUNAWAYS[name], timeout=0.5)
    assert (result.error.kind, result.exit_code) == ("timeout", 124)
    assert result.stats.duration >= 0.5


@pytest.mark.parametrize("name", BOMBS)
def test_memory(fail_in, name):
    result = fail_in(BOMBS[name], memory=32 * MIB)
    assert (result.error.kind, result.exit_code, result.rolled_back) == ("memory", 137, True)
    assert result.stats.peak_memory < 64 * MIB


@pytest.mark.parametrize("name", RECURSIONS)
def test_deep_recursion(fail_in, name):
    assert fail_in(RECURSIONS[name]).error.type in ("RecursionError", "RangeError")


def test_fuel(fail_in):
    result = fail_in(ENDLESS, fuel=200_000_000)
    assert (result.error.kind, result.exit_code) == ("fuel", 124)


def test_disk(fail_in):
    fill = {
        "python": "with open('big', 'wb') as file:\n while True: file.write(bytes(1 << 16))",
        "js": "for (;;) require('fs').appendFileSync('big', new Uint8Array(1 << 16))",
    }
    assert fail_in(fill, disk=MIB).error.kind == "limit"


def test_empty_files_count_against_the_disk(fail_in):
    fill = {
        "python": "for n in range(10**7): open(f'empty{n}', 'w').close()",
        "js": "for (let n = 0; n < 1e7; n++) require('fs').writeFileSync(`empty${n}`, '')",
    }
    assert fail_in(fill, disk=MIB).error.kind == "limit"


def test_the_host_cannot_overfill_the_disk_either(box):
    fork = box.fork(limits=ortet.Limits(disk=MIB), files={"note": "kept"})
    with pytest.raises(ortet.LimitError, match="disk"):
        fork.files.write("note", bytes(2 * MIB))
    assert fork.files.read("note") == b"kept"


def test_output_past_the_limit_is_dropped(box, language):
    flood = {
        "python": "for _ in range(1000): print('x' * 99)\n42",
        "js": "for (let n = 0; n < 1000; n++) console.log('x'.repeat(99)); 42",
    }
    fork, chunks = box.fork(limits=ortet.Limits(output=1000)), []
    result = fork.run(flood[language], language, on_output=lambda _, text: chunks.append(text))
    assert (result.ok, result.value, result.truncated) == (True, 42, True)
    assert result.stdout == "".join(chunks) == ("x" * 99 + "\n") * 10
    assert not fork.run(after_printing("short", "", language), language).truncated


def test_fuel_is_counted_and_repeatable(runtime, language):
    def fuel_for(code):
        box = ortet.Sandbox(runtime=runtime, limits=ortet.Limits(fuel=10**10), seed=1)
        return box.run(code, language).check().stats.fuel

    assert 0 < fuel_for("1") == fuel_for("1") < fuel_for("1" + " + 1" * 100)


def test_the_sandboxs_own_timeout_applies(box, language):
    fork = box.fork(limits=ortet.Limits(timeout=0.05))
    assert fork.run(ENDLESS[language], language).error.kind == "timeout"


def test_a_polite_timeout_keeps_the_runs_own_work(box, language):
    result = box.run(f"progress = 1\n{ENDLESS[language]}", language, timeout=0.5)
    assert not result.rolled_back
    assert box.run("progress", language).value == 1


@pytest.mark.parametrize(
    ("ending", "kind"),
    [
        ("import os; os.abort()", "trap"),
        (RUNAWAYS["swallowed interrupt"]["python"], "timeout"),
        (BOMBS["one block"]["python"], "memory"),
    ],
    ids=["abort", "swallowed", "memory"],
)
def test_a_rollback_undoes_the_whole_run_and_no_more(box, ending, kind):
    box.js("var other = Math.random()")
    box.python("import random, time; drawn = [random.random(), time.time()]; number = 1")
    box.files.write("note", "before")
    before = box.python("drawn").value, box.js("other").value
    changes = "number = 2; open('note', 'w').write('during'); open('new', 'w'); print('so far')"
    result = box.python(f"{changes}\n{ending}", timeout=1)
    assert (result.error.kind, result.rolled_back, result.stdout) == (kind, True, "so far\n")
    assert (box.python("drawn").value, box.js("other").value) == before
    assert box.python("number").value == 1
    assert (box.files.list(), box.files.read("note")) == (["note"], b"before")


def test_memory_is_free_again_after_a_bomb(box, language):
    fork = box.fork(limits=ortet.Limits(memory=32 * MIB))
    half = {"python": "len(bytearray(16 << 20))", "js": "new Uint8Array(16 << 20).length"}
    for _ in range(3):
        assert fork.run(BOMBS["many blocks"][language], language).error.kind == "memory"
    assert fork.run(half[language], language).value == 16 * MIB
