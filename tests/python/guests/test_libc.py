"""What guests/common/posix.c and the builder's repairs add to the Python guest's C library."""

import math
import random

import ortet
import pytest
from support import PATIENCE

PRELUDE = "import math, os, stat\ndef mode(path): return stat.S_IMODE(os.stat(path).st_mode)\n"

CASES = {
    "a = os.open('f', os.O_CREAT | os.O_RDWR); b = os.dup(a); os.write(a, b'12'); os.close(a)\n"
    "os.lseek(b, 0, os.SEEK_CUR)": 2,
    "f = open('f', 'w'); kept = os.dup(1); os.dup2(f.fileno(), 1); os.write(1, b'x')\n"
    "os.dup2(kept, 1); open('f').read()": "x",
    "open('f', 'w').close(); os.mkdir('d'); mode('f'), mode('d')": [0o644, 0o755],
    "open('f', 'w').close(); os.chmod('f', 0o751); mode('f')": 0o751,
    "f = open('f', 'w'); os.fchmod(f.fileno(), 0o600); os.fstat(f.fileno()).st_mode": 0o100600,
    "old = os.umask(0o077); open('f', 'w').close(); os.mkdir('d'); old, mode('f'), mode('d')": [
        0o022,
        0o600,
        0o700,
    ],
    "open('f', 'w').close(); os.open('f', os.O_CREAT, 0o400); mode('f')": 0o644,
    "import tempfile; mode(tempfile.mkstemp()[1]), mode(tempfile.mkdtemp())": [0o600, 0o700],
    "os.mkdir('d'); os.chdir('d'); open('f', 'w').close(); os.chmod('f', 0o500)\n"
    "[os.access('/home/user/d/f', way) for way in (os.R_OK, os.W_OK, os.X_OK)]": [
        True,
        False,
        True,
    ],
    "import getpass, pathlib; getpass.getuser(), pathlib.Path.home().owner(), os.getuid()": [
        "user",
        "user",
        1000,
    ],
    "math.log2(5e-324), round(math.log10(1e-320), 4)": [-1074, -320],
}


@pytest.mark.parametrize("code", CASES)
def test_as_on_linux(box, code):
    assert box.python(PRELUDE + code).check().value == CASES[code]


def test_acosh_knows_its_domain(box):
    for exponent in range(0, 300, 3):
        assert box.python(f"import math; math.acosh(-1.7e{exponent})").error.type == "ValueError"


@pytest.mark.parametrize("name", ["exp", "exp2", "log", "log2", "log10", "acosh", "sin"])
def test_libm_is_within_two_ulps_of_the_hosts(box, name):
    draw = random.Random(name)
    values = [draw.uniform(1, 700) for _ in range(2000)]
    found = box.python(f"import math; [*map(math.{name}, values)]", inputs={"values": values})
    theirs = (lambda x: 2**x) if name == "exp2" else getattr(math, name)
    for value, ours in zip(values, found.check().value, strict=True):
        assert abs(ours - theirs(value)) <= 2 * math.ulp(ours)


def test_compiling_costs_no_more_than_the_source_is_long(open_box):
    box = open_box(limits=ortet.Limits(fuel=1 << 50, timeout=PATIENCE))
    short, long = (box.python(f"# {'x' * 70}\n" * lines).stats.fuel for lines in (1000, 10_000))
    assert long < 12 * short
