"""Record locks and flock, as the shell's C library offers them."""

import fcntl
import sys

import ortet
import pytest
from support import DATA, ROOT


@pytest.fixture(scope="module")
def locker():
    sys.path.insert(0, str(ROOT / "guests"))
    from shell import others, recipe, toolchain

    code = toolchain.compiler().compile(DATA / "locker.c", others.own_flags())
    return recipe.link("locker", [code])


@pytest.fixture
def shell(open_box, locker):
    def make(**options):
        box = open_box(**options)
        box.install("l", locker)
        return lambda code: box.shell(code).stdout.strip()

    return make


# Each is what the same program prints on Linux.
SCRIPTS = {
    "l f set:w:0:10 'l f set:r:9:1 set:w:10:5 test:r'": "busy w:0:10",
    "l f set:r 'l f set:r set:w'": "busy",
    "l f set:w:0:10 set:u:3:4 'l f test:w:2:2 test:w:3:4 test:w:5:9'": "w:0:3 u:3:4 w:7:3",
    "l f set:r:0:5 set:r:5:5 set:w:20:-5 'l f test:w:7:1 test:r'": "r:0:10 w:15:5",
    "l f set:w:-1:1": "Invalid argument",
    "l f set:w; l f set:w": "",
    "l f set:w reopen 'l f set:w'": "",
    "l f own:w reopen set:r 'l f own:r'": "busy busy",
    "l f flock:w 'l f set:w flock:r'": "busy",
    "l f flock:r 'l f flock:r flock:w'": "busy",
    "echo > f; l - set:w < f": "Bad file descriptor",
    "exec 5> f; l - flock:w <&5; l f flock:w; exec 5>&-; l f flock:w": "busy",
    "l f set:w '(l f wait:w \"echo second\" &) ; sleep 0.01; echo first'": "first\nsecond",
    "l f flock:w '(l f flockwait:r \"echo second\" &) ; sleep 0.01; echo first'": "first\nsecond",
    "l f set:w 'timeout 0.01 l f wait:w; echo $?'": "124",
    "l f flags": "1",
}


@pytest.mark.parametrize("script", SCRIPTS)
def test_as_on_linux(shell, script):
    assert shell()(script) == SCRIPTS[script]


def test_locks_are_bounded(shell):
    assert shell()("l f $(seq -f set:w:%g:1 0 2 2048)") == "No locks available"


@pytest.mark.parametrize(("take", "verb"), [(fcntl.flock, "flock"), (fcntl.lockf, "set")])
def test_locks_reach_the_host_on_a_writable_mount(shell, tmp_path, take, verb):
    with (tmp_path / "f").open("w+") as file:

        def try_lock() -> str:
            try:
                take(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return "refused"
            return "taken"

        tools = {"try": try_lock, "release": lambda: take(file, fcntl.LOCK_UN)}
        run = shell(mounts=[ortet.Mount(tmp_path, "/d", "rw")], tools=tools)
        assert run(f"l /d/f {verb}:r 'tool try' {verb}:u 'tool try'") == '"refused"\n"taken"'
        assert run(f"l /d/f {verb}:r") == "busy"
        wait = "flockwait" if verb == "flock" else "wait"
        script = f"l /d/f {wait}:w 'echo second' & sleep 0.02; echo first; tool release > /dev/null"
        assert run(script) == "first\nsecond"
        assert run("exec 5<> /d/f; l - flock:w own:w <&5; tool try") == '"refused"'
        assert try_lock() == "taken"
