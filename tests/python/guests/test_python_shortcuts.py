"""The Python guest's own evaluator and shortcuts (guests/python/src/sprint.c, shortcuts.h).

Each program warms its code up, since CPython specializes only what has run, and then gives it
values at the edge of each shortcut. The host's CPython says what it should print.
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

PROGRAMS["operators"] = """
import itertools, operator
class Int(int):
    def __lt__(self, other): return "lt"
    def __add__(self, other): return "add"
class Float(float):
    def __mul__(self, other): return "mul"
EDGES = [0, 1, 5, 6, 31, 32, 256, 257, 32768, 46341, 2**30 - 1, 2**30, 2**31]
VALUES = [*EDGES, *(-n for n in EDGES), 0.0, -0.0, 0.5, -7.25, 1e308, float("inf"), float("nan")]
VALUES += [True, Int(300), Float(2), None, "", "a", "ab", "b", "é", "a" * 17, "a" * 16 + "b"]
def outcome(f, a, b):
    try:
        return repr(f(a, b))
    except (TypeError, ValueError, ArithmeticError) as error:
        return type(error).__name__
for sign in "+ - * / // % & | ^ >> < <= == != > >= is".split():
    forms = [f"return a {sign} b", f"r = a {sign} b; return r", f"return 1 if a {sign} b else 2"]
    forms += [f"a {sign}= b; return a"] if sign[-1] not in "=s" and sign not in "<>" else []
    for body, warm in itertools.product(forms, [(300, 7), (1.5, 2.5), ("x", "y")]):
        space, seen = {}, []
        for a in VALUES:
            exec(f"def f(a, b): {body}", space)
            for _ in range(8):
                outcome(space["f"], *warm)
            repeats = sign in "*%" and isinstance(a, str)
            seen += [outcome(space["f"], a, b) for b in VALUES
                     if not repeats and not (sign == "*" and isinstance(b, str))]
        print(body, warm, *seen)
for f in operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge:
    print(*(outcome(f, a, b) + outcome(f, (a,), (b,)) for a in VALUES for b in VALUES))
"""

PROGRAMS["containers"] = """
class List(list):
    def __getitem__(self, at): return "own"
    def __len__(self): return 99
def attempt(f, *arguments):
    try:
        return f(*arguments)
    except (TypeError, ValueError, LookupError, AttributeError) as error:
        return type(error).__name__
BOXES = [[], [1000, 2.5, "c"], List([1]), (1, 2), (1, 2, 3), "abc", "aé", {"k": 1}, {0: 1}, None]
BOXES += [{f"k{n}": n for n in range(count)} | {"k": 2} for count in (5, 100, 300, 50_000)]
BODIES = ["return a[b]", "return a[-1]", "a[b] = a; return a[b] is a", "return len(a)"]
BODIES += ["x, y = a; return y, x", "a.append(b); return len(a)", "return 1 if a else 0"]
BODIES += ["return [x for x in a][-3:]", "return [b, b][b]"]
for body in BODIES:
    for warm in ([1, 2], 0), ((1, 2), 0), ("ab", 0), ({"k": 1}, "k"):
        for box in BOXES:
            exec(f"def f(a, b): {body}")
            fresh = lambda a: a.copy() if type(a) in (list, dict) and len(a) < 9 else a
            if fresh(box) is box and type(box) in (List, dict) and ("=" in body or "for" in body):
                continue
            for _ in range(8):
                attempt(f, fresh(warm[0]), warm[1])
            keys = 0, 2, 3, -1, -3, -4, 2**30, True, 1.0, "k", "k4", "".join(["k", "4"]), "z"
            print(*(attempt(f, fresh(box), key) for key in keys))
print([n for n in range(2**30 - 20, 2**30 + 3)], [n for n in range(20, -20, -1)])
"""

PROGRAMS["finalizers run at once and in order"] = """
class Noisy:
    def __init__(self, name): self.name = name
    def __del__(self): print("free", self.name)
class Slotted:
    __slots__ = ("item",)
def locals_go_in_order(n):
    a, b, c, d = n + 1000, Noisy("b"), n * 0.5, Noisy("d")
    same = b
    return n
def replace(n, holder, slotted, items):
    def close(): return shared
    x, y = Noisy("x"), 1000 + n
    y, x = Noisy("y"), Noisy("x2")
    y, x = n, n
    holder.item = Noisy("field"); holder.item = n
    slotted.item = Noisy("slot"); slotted.item = n
    items[0] = Noisy("item"); items[0] = n
    shared = Noisy("cell"); shared = None
    cycle = Noisy("cycle"); cycle.me = cycle; me = [cycle]; del cycle; me.pop().me = None
    print(Noisy("owner").name, [Noisy("list"), 1][1], Noisy("is") is None, len([Noisy("len")]))
    if Noisy("true"): print("after")
for n in range(20):
    locals_go_in_order(n)
    replace(n, Noisy("holder"), Slotted(), [0])
    name = Noisy("name"); name = n
"""

PROGRAMS["references balance"] = """
import sys
class Plain:
    def method(self, x): return x
def count(kept):
    yield kept
    yield from [kept]
def use(kept, number, plain, table):
    def inner(a, b, c, d, e, f, g, h): return kept
    for item in (kept, number):
        plain.field = first = second = item
        items = [item, None]; items[1] = items[0]; items.append(plain.field); len(items)
        first, second = pair = second, plain.method(table["k"])
        inner(*[item] * 8), inner(item, 1, 2, 3, 4, 5, 6, item), item is first, not item
    for item in count(kept): pass
    return number * 2 - number / 3 + (number < 5)
kept, plain = ["kept"], Plain()
for number in int("1000"), float("2.5"):
    watched = kept, number, plain, use, use.__code__, Plain.method
    plain.field = None
    before = [sys.getrefcount(each) for each in watched]
    for _ in range(50):
        use(kept, number, plain, {"k": kept})
    plain.field = None
    assert [sys.getrefcount(each) for each in watched] == before
    print(number)
"""

PROGRAMS["caches go stale"] = """
import builtins, math
class Point:
    def __init__(self, x): self.y = self.x = x
    def get(self): return self.x
def add(a, b=1): return a + b
def read(p):
    try:
        return p.x, p.get(), LIMIT, abs(-1), math.e, add(1, 2), list(vars(Point(1)))
    except (AttributeError, NameError) as error:
        return type(error).__name__
LIMIT, p = 1, Point(1)
for change in [
    "LIMIT = 2", "del LIMIT", "LIMIT = 3", "abs = str", "del abs", "math.e = 3", "del p.x",
    "p.x = 4", "p.get = lambda: 5", "p.__dict__ = {'x': 6}", "Point.get = lambda self: 7",
    "add.__code__ = (lambda a, b: a - b).__code__", "Point.x = property(lambda s: 8, slice)",
]:
    print([read(p) for _ in range(30)][-1], exec(change), read(p))
for n in range(40):
    print(n, sum if n < 0 else max.__name__)
    max = min if n % 2 else builtins.max
    if n % 3 == 0:
        del max
class Body:
    for n in range(20):
        total = LIMIT + n
print(Body.total, n)
"""

PROGRAMS["frames"] = """
import sys
def depth(n): return n and 1 + depth(n - 1)
def endless(n): return endless(n + 1)
def chain(n):
    if n: yield from chain(n - 1)
    try:
        raise KeyError(n)
    except KeyError:
        yield (yield n), sys.exc_info()[1]
def escapes(n):
    big = n + 1000
    return sys._getframe()
for _ in range(3):
    print(depth(900), [(item, sys.exc_info()[1]) for item in chain(12)])
    print([escapes(n).f_locals["big"] for n in range(20)])
    try: endless(0)
    except RecursionError: print("too deep")
for count in 1, 8, 9, 16, 17, 300:
    names = ", ".join(f"v{n}" for n in range(count))
    body = f"if v0 < 0: late = 1\\n try: return late\\n except NameError: return {names}"
    exec(f"def f({names}):\\n {body}")
    exec(f"print([f({', '.join(f'n + {k}' for k in range(count))}) for n in range(300, 320)][-1])")
def counted():
    total = 0
    for n in range(3):
        total += n
    return total
def trace(frame, event, _):
    print(event, frame.f_lineno - counted.__code__.co_firstlineno)
    return trace
[counted() for _ in range(20)]
sys.settrace(trace); counted(); sys.settrace(None)
print("done")
"""

PROGRAMS["json and patterns"] = r"""
import json, re
for odd in '"', "\\", "\n", "\x1f", " ", "~", "\x7f", "\x80", "\xff", "€", "😀":
    for before in 0, 1, 15, 16, 17, 31, 32:
        text = "a" * before + odd + "b" * 20
        print(json.dumps([text, text[: before + 1]]), json.loads(json.dumps(text)) == text)
        try: print(ascii(json.loads(f'"{text}"')))
        except ValueError as error: print(error.pos)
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


def test_numbers_that_a_loop_frees_serve_other_objects(open_box):
    code = """
import sys
items = [n + 0.5 for n in range(200_000)]
full = sys.getallocatedblocks()
for n in range(len(items)):
    items[n] = None
full - sys.getallocatedblocks()
"""
    assert open_box().python(code).check().value > 150_000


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
