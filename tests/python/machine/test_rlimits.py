"""The limits that a process sets for itself. The expected values are Linux's."""

import ortet
import pytest

SETUP = """
import errno, os, signal, subprocess, sys
from resource import *
def attempt(function, *args):
    try:
        return function(*args)
    except (OSError, ValueError, MemoryError) as error:
        return errno.errorcode[error.errno] if isinstance(error, OSError) else repr(error)
def child(code):
    ended = subprocess.run([sys.executable, "-c", "from resource import *\\n" + code], stdout=-1)
    return ended.returncode, ended.stdout.decode().strip()
"""

CASES = {
    "first values": (
        "[getrlimit(r) for r in (RLIMIT_AS, RLIMIT_NOFILE, RLIMIT_STACK, RLIMIT_CORE)]",
        [[-1, -1], [1024, 1024], [8 << 20, -1], [0, -1]],
    ),
    "refusals": (
        "setrlimit(RLIMIT_CORE, (5, 10))\n"
        "[attempt(setrlimit, *a) for a in [(4, (5, 11)), (4, (7, 6)), (99, (1, 1)), (4, (1,))]]",
        [
            "ValueError('not allowed to raise maximum limit')",
            "ValueError('current limit exceeds maximum limit')",
            "ValueError('invalid resource specified')",
            "ValueError('expected a tuple of 2 integers')",
        ],
    ),
    "memory": (
        "setrlimit(RLIMIT_AS, (100 << 20, -1))\n"
        "refused = attempt(bytearray, 200 << 20), len(bytearray(10 << 20))\n"
        "setrlimit(RLIMIT_AS, (-1, -1))\n"
        "refused, len(bytearray(200 << 20))",
        [["MemoryError()", 10 << 20], 200 << 20],
    ),
    # Linux sets the descriptor aside before it waits, so there the opening succeeds.
    "descriptors, lowered while a FIFO is opened": (
        "import time; os.mkfifo('fifo')\n"
        "if not (pid := os.fork()):\n"
        "    os._exit(attempt(os.open, 'fifo', os.O_RDONLY) == 'EMFILE')\n"
        "while open(f'/proc/{pid}/stat').read().split()[2] != 'S': time.sleep(0.01)\n"
        "prlimit(pid, RLIMIT_NOFILE, (1, 1)); os.open('fifo', os.O_WRONLY)\n"
        "os.waitpid(pid, 0)[1] >> 8",
        1,
    ),
    "data, in a child": (
        "setrlimit(RLIMIT_DATA, (100 << 20, 100 << 20))\n"
        "child('try: bytearray(200 << 20)\\nexcept MemoryError: print(getrlimit(RLIMIT_DATA))')",
        [0, f"({100 << 20}, {100 << 20})"],
    ),
    "descriptors": (
        "setrlimit(RLIMIT_NOFILE, (12, 12))\n"
        "made = [attempt(os.dup, 0) for _ in range(12)]\n"
        "max(n for n in made if n != 'EMFILE'), attempt(os.pipe), attempt(os.dup2, 0, 12)",
        [11, "EMFILE", "EBADF"],
    ),
    "file size": (
        "fd = os.open('f', os.O_CREAT | os.O_WRONLY); setrlimit(RLIMIT_FSIZE, (10, 10))\n"
        "os.write(fd, bytes(99)), attempt(os.write, fd, b'x'), attempt(os.ftruncate, fd, 11),"
        " os.pwrite(fd, b'abc', 8), os.path.getsize('f')",
        [10, "EFBIG", "EFBIG", 2, 10],
    ),
    "file size, through a buffer": (
        "setrlimit(RLIMIT_FSIZE, (10, 10)); attempt(open('f', 'wb').write, bytes(99999))",
        "EFBIG",
    ),
    "processes": (
        "setrlimit(RLIMIT_NPROC, (0, 0)); attempt(child, ''), attempt(os.fork)",
        ["EAGAIN", "EAGAIN"],
    ),
    "processor time": (
        "child('import signal; signal.signal(24, lambda *_: print(getrlimit(0), flush=True))\\n'"
        "'setrlimit(RLIMIT_CPU, (1, 2))\\nwhile True: pass')",
        [-9, "(2, 2)"],
    ),
    "another process's": (
        "p = subprocess.Popen([sys.executable, '-c', 'input(); open(\"f\", \"w\")'], stdin=-1,"
        " stderr=-1)\n"
        "old = prlimit(p.pid, RLIMIT_NOFILE, (3, 3))\n"
        "old, b'Errno 24' in p.communicate(b'\\n')[1], attempt(prlimit, p.pid, RLIMIT_CPU)",
        [[1024, 1024], True, "ESRCH"],
    ),
}


@pytest.mark.parametrize(("code", "expected"), CASES.values(), ids=CASES)
def test_resource_enforces_what_it_accepts(open_box, code, expected):
    assert open_box().python(SETUP + code).check().value == expected


def test_a_stack_may_be_unlimited_but_not_small(open_box):
    code = "setrlimit(RLIMIT_STACK, (-1, -1)); attempt(setrlimit, RLIMIT_STACK, (4096, -1))"
    assert "less than 8 MiB" in open_box().python(SETUP + code).check().value


def test_limits_fork_save_and_replay(open_box, runtime, tmp_path):
    box = open_box(record=tmp_path / "journal")
    code = "signal.signal(signal.SIGXCPU, lambda *_: 1 / 0); setrlimit(RLIMIT_CPU, (1, 9))"
    box.python(f"{SETUP}setrlimit(RLIMIT_FSIZE, (3, 4)); {code}").check()
    assert box.python("n = 0\nwhile True: n += 1").error.type == "ZeroDivisionError"
    count = box.python("n").value
    assert ortet.replay(tmp_path / "journal", runtime=runtime)[-1].value == count
    with ortet.Snapshot.from_bytes(box.snapshot().to_bytes(), runtime=runtime).fork() as copy:
        later = "getrlimit(RLIMIT_CPU), open('f', 'wb', 0).write(b'12345')"
        assert copy.python(later).value == [[2, 9], 3]


@pytest.mark.full
@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("(ulimit -v 100000; python3 -c 'bytearray(200 << 20)' 2>&1 | tail -1)", "MemoryError\n"),
        ("(ulimit -f 1; head -c 5000 /dev/zero > f) 2>&-; echo $? $(wc -c < f)", "153 1024\n"),
        ("{ (ulimit -t 1; while :; do :; done); } 2>&-; echo $?", "137\n"),
        ("ulimit -n 20; bash -c 'ulimit -n; ulimit -n 21 2>&-; echo $?'", "20\n1\n"),
        ("ulimit -s unlimited; ulimit -s; ulimit -s 64 2>&-; echo $?", "unlimited\n1\n"),
    ],
)
def test_ulimit_binds_the_shell_and_its_commands(open_box, script, expected):
    assert open_box().shell(script).stdout == expected
