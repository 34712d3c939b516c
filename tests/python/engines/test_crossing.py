"""The engine never shows in a result, a golden image, a snapshot or a journal."""

import hashlib

import ortet
import pytest
from installation import ON_X86_64
from native_support import TAGS, libraries, wheel
from support import GUESTS, PATIENCE, run_host

ENGINES = ["native", "wasmtime"]
LIMITS = ortet.Limits(timeout=PATIENCE)

PYTHON = r"""
import math, random, struct, threading, zlib
kept = [random.random() for _ in range(999)]

nans = [math.nan, -math.nan, math.inf - math.inf, *struct.unpack("d", b"odd\0\0\0\xf4\x7f")]
[struct.pack("5d", a + b, a - b, a * b, a / b, math.fmod(a, b)).hex() for a in nans for b in nans]

worker = threading.Thread(target=kept.sort, kwargs={"key": lambda x: math.sin(x * 99)})
worker.start(), worker.join(), zlib.crc32(repr(kept).encode()), hash(str(kept))

def down(): return sorted([0], key=lambda _: down())
down()

import os; os.abort()
"""
JS = r"""
var kept = Array.from({length: 999}, Math.random), bits = new BigUint64Array(1); 0

var view = new Float64Array(bits.buffer), nans = [NaN, -NaN, Infinity - Infinity, Math.sqrt(-1)];
nans.flatMap(a => nans.flatMap(b => [a + b, a * b, a / b, Math.max(a, b)]))
    .map(x => (view[0] = x, `${bits}`))

JSON.stringify(kept.map(Math.tan).sort()).replace(/(\d)\1/g, "$1").toLocaleUpperCase("tr")

var depth = 0; try { (function down() { depth++; [0].map(down); })(); } catch {} depth
"""
STEPS = {"python": PYTHON.split("\n\n"), "js": JS.split("\n\n")}


def runtime_on(engine, language, **options):
    return ortet.Runtime(guests=[GUESTS / language], engine=engine, **options)


def seen(result):
    return result.value, result.stdout, result.error and result.error.message


@ON_X86_64
def test_the_installed_guests_run_as_native_code_unless_that_is_turned_off(language, monkeypatch):
    script = """
        import ortet, sys
        runtime = ortet.Runtime(guests=[sys.argv[1]], engine=sys.argv[3] or None)
        print(ortet.Sandbox(runtime=runtime).run("6 * 7", sys.argv[2]).value)
        print(f"/{sys.argv[2]}/guest.so" in open("/proc/self/maps").read())"""
    for variable, option, is_native in [
        ("", "", True),
        ("wasmtime", "", False),
        ("", "wasmtime", False),
        ("wasmtime", "native", True),
    ]:
        monkeypatch.setenv("ORTET_ENGINE", variable)
        assert run_host(script, GUESTS / language, language, option) == f"42\n{is_native}\n"


def test_an_unknown_engine_is_refused(monkeypatch):
    with pytest.raises(ortet.InvalidError, match=r'"native" or "wasmtime", not .v8.'):
        ortet.Runtime(engine="v8")
    monkeypatch.setenv("ORTET_ENGINE", "wasm")
    with pytest.raises(ortet.InvalidError, match=r'ORTET_ENGINE must be .* not "wasm"'):
        ortet.Runtime()


def test_both_engines_give_the_same_results_and_take_over_from_each_other(language):
    runtimes = [runtime_on(engine, language) for engine in ENGINES]
    boxes = [ortet.Sandbox(runtime=each, limits=LIMITS, seed=5) for each in runtimes]
    for code in STEPS[language]:
        first, second = (seen(box.run(code, language)) for box in boxes)
        assert first == second
        stored = [box.snapshot().to_bytes() for box in reversed(boxes)]
        boxes = [
            ortet.Snapshot.from_bytes(data, runtime=runtime).fork()
            for data, runtime in zip(stored, runtimes, strict=True)
        ]


@pytest.mark.parametrize("writer, reader", [ENGINES, ENGINES[::-1]])
def test_a_journal_replays_on_the_other_engine(language, writer, reader, tmp_path):
    journal = tmp_path / "journal"
    with ortet.Sandbox(runtime=runtime_on(writer, language), limits=LIMITS, record=journal) as box:
        results = [box.run(code, language) for code in STEPS[language]]
        final = box.snapshot().hash()
    with ortet.Replay(journal, runtime=runtime_on(reader, language)) as replay:
        assert [seen(run.result) for run in replay] == [*map(seen, results)]
        assert replay.complete and replay.snapshot().hash() == final


WITH_LIBRARIES = """
from native import counter, thrower; counter.next()

big = "9" * 30_000_000; thrower.parse(big), len(big + big), thrower.parse(big * 3), big.count("9")

import threading
class Later:
    def __index__(self): return threading.Event().wait(0.001) + counter.next()
found = []
workers = [threading.Thread(target=lambda: found.append(counter.twice(Later()))) for _ in range(9)]
[each.start() for each in workers], [each.join() for each in workers], sorted(found)

import os; counter.next(); os.abort()

class Fatal:
    def __index__(self): os.abort()
counter.twice(Fatal())

class Endless:
    def __index__(self): return counter.twice(self)
counter.twice(Endless())
"""


@pytest.mark.parametrize("writer, reader", [ENGINES, ENGINES[::-1]])
def test_libraries_share_memory_stacks_and_traps_with_native_code(writer, reader, tmp_path):
    options = {"packages": [wheel(tmp_path, "native", files=libraries(), tags=TAGS)]}
    journal, runtime = tmp_path / "journal", runtime_on(writer, "python")
    with ortet.Sandbox(runtime=runtime, limits=LIMITS, record=journal, **options) as box:
        results = [box.python(code) for code in ["import os", *WITH_LIBRARIES.split("\n\n")]]
        final = box.snapshot().hash()
    assert [result.ok for result in results[:6]] == [True] * 4 + [False] * 2
    assert results[3].value[2] == list(range(84, 102, 2))
    with ortet.Replay(journal, runtime=runtime_on(reader, "python")) as replay:
        assert [seen(run.result) for run in replay] == [*map(seen, results)]
        assert replay.complete and replay.snapshot().hash() == final


@pytest.mark.full
def test_both_engines_make_the_same_golden_image(language, tmp_path):
    memories = set()
    for engine in ENGINES:
        runtime_on(engine, language, cache_dir=tmp_path).prepare(language)
        (image,) = tmp_path.glob("*.image")
        whole_pages = image.stat().st_size & -(1 << 16)  # then come hints, which may vary
        memories.add(hashlib.sha256(image.read_bytes()[:whole_pages]).digest())
        image.unlink()
    assert len(memories) == 1
