"""`result.changes`, checked against a look at all the files before and after each run."""

import pickle
import random

import ortet
import pytest

TOP = "/home/user/top"
LOOK = f"""
import os, shutil
def look():
    paths = [os.path.join(at, name) for at, _, names in os.walk({TOP!r}) for name in names]
    return {{path: (open(path).read(), os.stat(path).st_mode) for path in paths}}
def attempt(code):
    try:
        exec(code)
    except OSError:
        pass
os.chdir({TOP!r})
"""
STEPS = [
    "open({a}, 'w').write({text})",
    "open({a}, 'a').write({text})",
    "open({a}).read()",
    "os.remove({a})",
    "os.makedirs({a})",
    "shutil.rmtree({a})",
    "os.path.isfile({a}) and os.replace({a}, {b})",
]
OWN_STEPS = ["os.rename({a}, {b})", "os.link({a}, {b})", "os.chmod({a}, 0o700)"]


def kinds(result):
    return {change.path: change.kind for change in result.changes}


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("mode", [None, "overlay", "rw"])
def test_changes_agree_with_a_look_at_every_file(tmp_path, mode, seed):
    chance = random.Random(seed)
    paths = ["a", "b", "d", "e", "d/a", "d/b", "d/e", "d/e/a", "e/a"]
    first = {"a": "1", "d/a": "2", "d/e/a": "3"}
    (tmp_path / "d/e").mkdir(parents=True)
    for name, text in first.items():
        (tmp_path / name).write_text(text)
    options = {"files": {f"top/{name}": text for name, text in first.items()}}
    box = ortet.Sandbox(**{"mounts": [ortet.Mount(tmp_path, TOP, mode)]} if mode else options)
    box.python(LOOK).check()
    steps = STEPS + {None: OWN_STEPS, "overlay": OWN_STEPS[:2], "rw": []}[mode]
    for turn in range(40):
        if turn == 20 and not mode:
            box = ortet.Snapshot.from_bytes(box.snapshot().to_bytes()).fork()
        before = box.python("look()").value
        code = [
            chance.choice(steps).format(
                a=repr(chance.choice(paths)), b=repr(chance.choice(paths)), text=repr(str(turn % 3))
            )
            for _ in range(3)
        ]
        found = kinds(box.python("\n".join(f"attempt({line!r})" for line in code)).check())
        after = box.python("look()").value
        expected = {
            path: "added" if path not in before else "modified" if path in after else "removed"
            for path in before.keys() | after.keys()
            if before.get(path) != after.get(path)
        }
        if mode:  # a host's file may be written with what it held
            found = {p: k for p, k in found.items() if p in expected or k != "modified"}
        assert found == expected, code


def test_a_file_that_an_earlier_run_opened_is_found():
    with ortet.Sandbox() as box:
        box.python("import os; os.makedirs('/tmp/a/b'); log = open('/tmp/a/b/log', 'w')")
        assert kinds(box.python("log.write('x')")) == {"/tmp/a/b/log": "modified"}
        assert box.python("1").changes == []
        assert kinds(box.js("require('fs').writeFileSync('é.txt', '')")) == {
            "/home/user/é.txt": "added"
        }


def test_a_rollback_leaves_only_what_reached_the_host(tmp_path):
    with ortet.Sandbox(mounts=[ortet.Mount(tmp_path, "/out", "rw")]) as box:
        result = box.python("import os; open('own', 'w'); open('/out/real', 'w'); os.abort()")
    assert result.rolled_back and kinds(result) == {"/out/real": "added"}


def test_a_replay_and_a_pickle_give_the_same_changes(tmp_path):
    with ortet.Sandbox(record=tmp_path / "journal") as box:
        results = [
            box.python("open('a', 'w').write('1')"),
            box.python("open('a', 'w').write('2'); open('b', 'w')\nwhile 1: pass", timeout=0.5),
        ]
    expected = [result.changes for result in results]
    assert [len(changes) for changes in expected] == [1, 2]
    assert [result.changes for result in ortet.replay(tmp_path / "journal")] == expected
    assert pickle.loads(pickle.dumps(results[1])).changes == expected[1]


@pytest.mark.full
def test_the_shells_own_links_are_not_listed():
    with ortet.Sandbox() as box:
        assert kinds(box.python("import os; os.system('echo > f')")) == {"/home/user/f": "added"}


def test_a_name_that_is_not_utf8_leads_back_to_its_file(box):
    (change,) = box.python("open(b'caf\\xe9', 'w').write('x')").changes
    assert box.files.list() == box.files.glob("caf*") == ["caf\udce9"]
    assert box.files.read(change.path) == box.files.read("caf\udce9") == b"x"
