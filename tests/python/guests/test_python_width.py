"""The Python guest has 32 bits, and no result may show it (guests/python/width.py).

The host's CPython has 64, and says what each line of data/python-width.txt should give.
"""

import subprocess
import sys
from pathlib import Path

import ortet
import pytest

PRELUDE = """
import array, bisect, bz2, collections, copy, csv, dataclasses, datetime, decimal, enum, fractions
import functools, gzip, io, itertools, lzma, operator, os, pickle, platform, random, re, struct
import sys, tempfile, typing, zlib
from collections import deque
from decimal import Decimal
from fractions import Fraction
from itertools import islice
M, B = sys.maxsize, 10**10

class Squares:
    def __len__(self): return 10**12
    def __getitem__(self, at): return at * at

class Like:
    def __init__(self, value): self.value = value
    def __hash__(self): return hash(self.value)
    def __eq__(self, other): return self.value == other

Point = dataclasses.make_dataclass("Point", "xy", frozen=True)

def opened(mode, content=b"ab\\ncd", **options):
    with tempfile.NamedTemporaryFile() as file:
        file.write(content)
        file.flush()
        return open(file.name, mode, **options)

def after(value, method, *arguments):
    getattr(value, method)(*arguments)
    return value

def show(line):
    random.seed(7)
    try:
        print(line, "->", ascii(eval(line)))
    except Exception as error:
        print(line, "->", type(error).__name__)
"""

SECTIONS = (Path(__file__).parents[1] / "data/python-width.txt").read_text().split("#### ")[1:]
LINES = dict(section.split("\n", 1) for section in SECTIONS)

# Each group is one key, in a dict, in a set and inside a tuple.
LINES["equal keys"] = "\n".join(
    f"[(len(set(k)), len(dict.fromkeys(k)), len({{(x,) for x in k}}), len(set(map(hash, k))))"
    f" for k in [[{group}] * 2]]"
    for group in [
        "B, float(B), Decimal(B), Fraction(B), complex(B), Like(B)",
        "0.5, Decimal('0.5'), Fraction(1, 2), 0.5 + 0j, Like(0.5)",
        "'name', Like('name'), enum.Enum('E', {'name_': 'name'}, type=str).name_.value",
        "'é' * 99, Like('é' * 99), type('Text', (str,), {})('é' * 99)",
        "b'some bytes', memoryview(b'some bytes'), Like(b'some bytes')",
        "(1, 'a'), collections.namedtuple('P', 'a b')(1, 'a'), Like((1, 'a'))",
        "frozenset('ab'), Like(frozenset('ba'))",
        "None, Like(None)",
        "int | str, typing.Union[int, str]",
        "datetime.timedelta(1), datetime.timedelta(hours=24), Like(datetime.timedelta(1))",
    ]
)


@pytest.mark.parametrize("kind", LINES)
def test_lines_give_what_they_do_on_64_bits(kind):
    program = f"{PRELUDE}\nfor line in {LINES[kind].strip().splitlines()!r}: show(line)"
    native = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert "SyntaxError" not in native.stdout
    assert "NameError" not in native.stdout
    with ortet.Sandbox(limits=ortet.Limits(timeout=120)) as box:
        assert box.python(program).check().stdout.splitlines() == native.stdout.splitlines()


# Linux's answer to these depends on how much memory it will promise.


@pytest.mark.parametrize(
    "code",
    [
        "list(range(B))",
        "tuple(Squares())",
        "[0] * B",
        "'ab' * B",
        "b'a' * B",
        "bytes(B)",
        "bytearray(B)",
        "'a'.ljust(B)",
        "decimal.Context(decimal.MAX_PREC).divide(1, 3)",
        "decimal.Context(2**32 * 19 + 9).divide(1, 3)",
        "int(Decimal('1e4294967297'))",
    ],
)
def test_what_no_memory_holds_is_a_memory_error(code):
    with ortet.Sandbox() as box:
        box.python(PRELUDE).check()
        caught = box.python(f"try: {code}\nexcept MemoryError: print('no room')")
        assert caught.check().stdout == "no room\n"


def test_a_read_takes_only_the_memory_that_the_file_needs():
    code = """
big = bytes(range(256)) * 80_000
[
    opened("rb").read(B), opened("rb").read1(B), opened("rb", buffering=0).read(B),
    opened("r").read(B), os.read((file := opened("rb")).fileno(), B), os.pread(file.fileno(), B, 1),
    opened("rb", big).read(B) == big, opened("rb", big).read(len(big) - 1) == big[:-1],
    opened("rb", big, buffering=0).read(B) == big,
]"""
    with ortet.Sandbox() as box:
        whole = b"ab\ncd"
        expected = [whole, whole, whole, "ab\ncd", whole, whole[1:], True, True, True]
        assert box.python(PRELUDE + code).check().value == expected


def test_sum_compensates_past_a_large_int():
    with ortet.Sandbox() as box:
        assert box.python("sum([1e100, 10**10, 1.0, -1e100])").check().value == 1.0
