"""The Python guest's shortcuts (guests/python/tuning.py), and its own parts of the C library.

Each program gives a shortcut the values at its edges. The host's CPython says what it should print.
"""

import subprocess
import sys

import ortet
import pytest

PROGRAMS = {}

PROGRAMS["searches for one character"] = """
import zlib
for filler, wanted in (b"a", b"\\xe9"), ("a", "#"), ("\\u0101", "\\u0203"), ("\\U00010101", "#"):
    seen = []
    for size in *range(40), 150, 300, 70_000, 140_001:
        for place in range(size) if size < 999 else range(65_400, 65_600, 7):
            text = filler * place + wanted + filler * (size - place)
            twice = text + wanted + filler * (place % 19)
            seen += [twice.find(wanted), twice.rfind(wanted), text.find(wanted, 0, place)]
            seen += [text.rfind(wanted, place + 1), text.find(wanted, place // 2)]
            seen += [twice.count(wanted), twice.count(filler, place // 3, size)]
    print(len(seen), zlib.crc32(repr(seen).encode()))
"""

PROGRAMS["remainders of floats"] = """
import math, random, struct, zlib
draw = random.Random(1)
def some():
    bits = draw.getrandbits(62) >> draw.choice([0, 0, 9, 40]) << draw.choice([0, 1])
    return struct.unpack("d", struct.pack("Q", bits >> 45 << 45 if bits % 3 else bits))[0] % 1e308
values = [*(some() or 1.0 for _ in range(150)), 0.3, -7.5, 360.0, 2.0**53, 5e-324]
print(zlib.crc32(repr([(x % y, math.fmod(x, y)) for x in values for y in values]).encode()))
print(math.fmod(-0.0, 1), math.fmod(-6, 3), math.fmod(1, math.inf), math.inf % 2, 1 % math.nan)
"""

PROGRAMS["digests"] = """
import hashlib, random
data = random.Random(1).randbytes(200_000)
for size in *range(0, 200, 7), 55, 64, 119, 120, 128, 65_536, 65_600, 199_999:
    whole, pieces = hashlib.sha256(memoryview(data)[1 : 1 + size]), hashlib.sha224()
    for at in range(0, size, 1000):
        pieces.update(data[at : min(size, at + 1000)])
    print(whole.hexdigest(), pieces.hexdigest())
for name in "sha1", "sha224", "SHA256", "sha384", "sha512", "sha3_256":
    for key, iterations, length in (b"", 1, None), (b"key", 2, 100), (data[:200], 5000, 20):
        print(hashlib.pbkdf2_hmac(name, key, b"salt", iterations, length).hex())
"""

PROGRAMS["comparisons"] = """
import operator
class Int(int):
    def __lt__(self, other): return "lt"
EDGES = [0, 1, 256, 257, 2**30 - 1, 2**30, 2**31]
VALUES = [*EDGES, *(-n for n in EDGES), 0.0, -0.0, 0.5, -7.25, 1e308, float("inf"), float("nan")]
VALUES += [True, Int(300), None, "", "a", "ab", "b", "é", "a" * 17, "a" * 16 + "b"]
def outcome(f, a, b):
    try:
        return repr(f(a, b))
    except TypeError:
        return "TypeError"
for f in operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge:
    print(*(outcome(f, a, b) + outcome(f, (a,), (b,)) for a in VALUES for b in VALUES))
"""

PROGRAMS["patterns"] = r"""
import re
letters = "".join(map(chr, range(300))) + "٣€😀"
for pattern in r"\w \W \d \D \s \S [aeiou] [^aeiou] [aeiou€] [\w-] \b\w [é\xffaz]".split():
    for flags in 0, re.ASCII, re.IGNORECASE:
        for text in letters, letters[:256]:
            print(ascii([re.findall(pattern + more, text, flags) for more in ("", "+")]))
"""

PROGRAMS["f-strings that show their expression"] = r"""
x, é, width = 2.5, "e", 8
sources = ['f"{x=}"', 'f"a {x = } b {é=!r:>6} {x:{width}} {x + 1=:{width}.2f}"', 'f"{{{x=}}}{x!s}"']
sources += ['f"{ {1: x}[1] = }"', 'f"{x != 1=}{(lambda: x)()=}"', "f'''{x\n+ 1\n=} {é =}'''"]
for source in sources:
    for text in source, f"# é\n({source})", f"# coding: latin-1\n{source}".encode("latin-1"):
        print(eval(text))
print(f"{x=}", f'{f"{é=}"=}')
"""


@pytest.mark.parametrize("name", PROGRAMS)
def test_prints_what_the_hosts_python_prints(open_box, name):
    command = [sys.executable, "-X", "utf8", "-W", "ignore", "-c", PROGRAMS[name]]
    native = subprocess.run(command, capture_output=True, check=True).stdout.decode()
    box = open_box(limits=ortet.Limits(timeout=300, output=64 << 20))
    assert box.python(PROGRAMS[name]).check().stdout.splitlines() == native.splitlines()
    assert native


def test_tracemalloc_sees_the_numbers_of_a_hot_loop(open_box):
    code = """
import tracemalloc
items = [None] * 1000
tracemalloc.start()
for n in range(1000):
    items[n] = n + 1000
tracemalloc.get_object_traceback(items[-1])[0].lineno
"""
    assert open_box().python(code).check().value == 6


LARGE_VALUES = [
    "'a' * 999",
    "'a' * 999 + chr(39)",
    "chr(39) + 'é\\n' * 999 + chr(34)",
    "b'\\xff' * 999 + bytes([39])",
    "bytearray([39] * 999 + [34])",
    "list(range(999))",
    "list(range(70))",
    "(list(range(66)),)",
    "{'a': (), 'b': [b'x' * 999], 'c': 1}",
    "{n: [n] for n in range(999)}",
    "[[[[[['x' * 999]]]]]]",
    "(cycle := [0] * 70).insert(1, {1: cycle}) or cycle",
]


@pytest.mark.parametrize("code", LARGE_VALUES)
def test_the_text_of_a_large_value_starts_as_its_repr_does(open_box, code):
    box = open_box(limits=ortet.Limits(output=300))
    assert (
        box.python(code).check().text
        == box.python(f"""
class Shown:
    def __repr__(self): return {repr(eval(code))!r}
Shown()""")
        .check()
        .text
    )


@pytest.mark.parametrize("unit", [b"\x00\xffab", "text", "t\xe9xt"])
def test_a_large_result_arrives_whole(open_box, unit):
    box = open_box()
    result = box.python(f"{unit!r} * 2**20").check()
    assert result.value == unit * 2**20 and repr(unit * 2**20).startswith(result.text[:1000])
    failed = box.python(f"file = open('/dev/full', 'w'); file.write('a'); {unit!r} * 2**20")
    assert failed.error.type == "OSError" and failed.value is None
    assert box.python("1 + 1").value == 2
