"""A journal grows with what changes, and not with what is there already."""

import itertools
import random

import ortet
import pytest
from support import PATIENCE, after_printing

FILL = """
import os
open('/w/data', 'wb').write(os.urandom(2 << 20))
for n in range(2000): open(f'/w/{os.urandom(16).hex()}', 'w').write(str(n))
held = open('/w/data', 'r+b', buffering=0)
"""
PATIENT = ortet.Limits(timeout=PATIENCE)


def interrupted(box, code):
    """Cannot be repeated, as after a timeout, so the journal gets its change to the state."""
    code = f"{code}\n{after_printing('go', 'while True: pass')}"
    assert not box.python(code, on_output=lambda *_: box.interrupt()).ok


STEPS = {
    "write beside": lambda box, n: box.files.write("note", str(n)),
    "write within": lambda box, n: box.files.write(f"/w/note-{n}", str(n)),
    "read": lambda box, n: box.files.read(f"/w/host-{n}"),
    "fork": lambda box, n: box.fork(files={"/w/note": str(n)}).close(),
    "interrupt": lambda box, n: interrupted(box, f"held.seek({n} << 16); held.write(b'x')"),
}


@pytest.fixture
def journal(tmp_path):
    return tmp_path / "journal"


@pytest.fixture
def recorded(open_box, tmp_path, journal):
    (tmp_path / "w").mkdir()
    for n in range(10):
        (tmp_path / f"w/host-{n}").write_text("old")
    return open_box(mounts=[ortet.Mount(tmp_path / "w", "/w", "overlay")], record=journal)


def assert_replays(box, journal, runtime):
    state = box.snapshot().hash()
    box.close()
    with ortet.Replay(journal, runtime=runtime, limits=PATIENT) as replay:
        list(replay)
        assert replay.snapshot().hash() == state


@pytest.mark.parametrize("step", STEPS)
def test_an_overlays_changes_are_stored_once(recorded, journal, runtime, step):
    recorded.python(FILL).check()
    interrupted(recorded, "")
    size = journal.stat().st_size
    for n in range(10):
        STEPS[step](recorded, n)
        recorded.python("1").check()
    assert journal.stat().st_size - size < 10 * (40_000 if step == "interrupt" else 2000)
    assert_replays(recorded, journal, runtime)


CHANGES = [
    "open(a, 'ab').write(os.urandom(size))",
    "open(a, 'wb').write(bytes(size))",
    "f = open(a, 'r+b', buffering=0); f.seek(size); f.write(b'x')",
    "os.truncate(a, size)",
    "os.remove(a)",
    "os.rename(a, b)",
    "os.link(a, b)",
    "os.symlink(a, b)",
    "os.mkdir(a); open(a + '/in', 'w').write('in')",
    "held = open(a, 'r+b', buffering=0); held.write(b'held'); os.remove(a)",
]


@pytest.mark.parametrize("seed", range(3))
def test_any_changes_to_an_overlay_replay_and_load_as_differences(recorded, journal, runtime, seed):
    chance = random.Random(seed)
    names = [f"/w/{name}" for name in ("a", "b", "c", "host-0", "host-1")]
    base = recorded.snapshot()
    for _ in range(40):
        a, b = chance.sample(names, 2)
        size = chance.choice([0, 1, 16384, 16385, 50_000])
        code = f"import os; a, b, size = {a!r}, {b!r}, {size}\n"
        code += f"try: {chance.choice(CHANGES)}\nexcept OSError: pass"
        if chance.random() < 0.5:
            interrupted(recorded, code)
        else:
            recorded.python(code).check()
            recorded.files.write(f"/w/note-{size}", chance.randbytes(size))
        now = recorded.snapshot()
        again = ortet.Snapshot.from_bytes(now.to_bytes(base=base), base=base, runtime=runtime)
        assert again.hash() == now.hash()
        base = again
    assert_replays(recorded, journal, runtime)


def test_a_run_that_pauses_often_stores_each_call_once(open_box, journal, runtime):
    def send(text: str) -> None:
        pass

    box = open_box(tools=[send], policy={"tools": {"send": {"approve": True}}}, record=journal)
    results = [box.python("import os\nfor _ in range(40): tools.send(os.urandom(5000).hex())")]
    while box.pending:
        results.append(box.resume({call.id: True for call in box.pending}))
    box.close()
    assert journal.stat().st_size < 40 * 25_000
    replayed = ortet.replay(journal, runtime=runtime, limits=PATIENT)
    for lists in "calls", "pending":
        first, second = (
            [[call.args for call in getattr(each, lists)] for each in run]
            for run in (results, replayed)
        )
        assert first == second


def test_a_state_is_stored_whole_once_the_earlier_one_was_let_go(open_box, journal, runtime):
    box = open_box(record=journal, limits=ortet.Limits(memory=32 << 20, timeout=PATIENCE))
    interrupted(box, "import os; kept = os.urandom(1 << 20); x = bytearray(b'a') * (16 << 20)")
    sizes = [journal.stat().st_size]
    for change in "x[0] = 1", "x[::4096] = bytes(4096)", "x[0] = 2":
        box.python(change).check()
        box.snapshot()
        interrupted(box, "")
        sizes.append(journal.stat().st_size)
    assert [(after - before) >> 20 for before, after in itertools.pairwise(sizes)] == [0, 1, 0]
    assert_replays(box, journal, runtime)
