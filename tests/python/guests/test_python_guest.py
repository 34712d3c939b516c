"""The Python guest: values, errors, exits, streams, imports and state between runs."""

import re

import ortet
import pytest
from support import DATA

# Model-written, each with what native CPython 3.13 printed for it on Linux.
PROGRAMS = re.findall(
    r"^#### (.*?)\n(.*?)^#### prints\n(.*?)(?=^#### |\Z)",
    (DATA / "python-programs.txt").read_text("utf-8"),
    re.DOTALL | re.MULTILINE,
)


def value_of(box, code, **options):
    return box.python(code, **options).check().value


def error_of(box, code, **options):
    result = box.python(code, **options)
    assert not result.ok
    return result.error


@pytest.mark.parametrize(("name", "code", "printed"), PROGRAMS, ids=[name for name, *_ in PROGRAMS])
def test_program_prints_what_cpython_prints(box, name, code, printed):
    result = box.python(code, timeout=120)
    assert result.ok, str(result.error)
    assert result.stdout == printed


# ---- Values


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("(1, (2.5, None), [True])", [1, [2.5, None], [True]]),
        ("[2**63 - 1, 2**63, -2**63, -2**63 - 1]", [2**63 - 1, 2**63, -(2**63), -(2**63) - 1]),
        ("'é\\0😀\\ud800'", "é\0😀\ud800"),
        ("[b'\\xff', bytearray(b'a'), memoryview(b'abc')[::2]]", [b"\xff", b"a", b"ac"]),
        ("{1: 'a', None: b'', 2.5: {}, b'k': 0}", {1: "a", None: b"", 2.5: {}, b"k": 0}),
        ("import collections; collections.Counter('aab')", {"a": 2, "b": 1}),
        ("import collections; collections.namedtuple('P', 'x y')(1, 2)", [1, 2]),
        ("import enum; enum.IntEnum('E', 'a').a, enum.StrEnum('S', 'b').b", [1, "b"]),
        ("class Seven:\n  def __index__(self): return 7\nSeven()", 7),
        ("'only a docstring'", "only a docstring"),
        ("x = 4; x + 1  # a comment\n\n", 5),
    ],
)
def test_value(box, code, value):
    assert value_of(box, code) == value


def test_an_ordered_dict_keeps_its_own_order(box):
    code = "import collections; d = collections.OrderedDict(a=1, b=2); d.move_to_end('a'); d"
    assert list(value_of(box, code)) == ["b", "a"]


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("[1, range(2)]", "[1, range(0, 2)]"),
        ("{int: 3}", "{<class 'int'>: 3}"),
        ("x = []; x.append(x); x", "[[...]]"),
        ("x = []\nfor _ in range(200): x = [x]\nx", "[" * 201 + "]" * 201),
        (
            "class Big(bytes):\n  def __repr__(self): return 'big'\n[Big(70 << 20)] * 2",
            "[big, big]",
        ),
        ("None", None),
        ("if True: 1", None),
    ],
    ids=["range", "key", "cycle", "deep", "large", "none", "statement"],
)
def test_text_without_a_value(box, code, text):
    result = box.python(code).check()
    assert (result.value, result.text) == (None, text)


def test_a_failing_repr_does_not_fail_the_run(box):
    result = box.python("class Shy(list):\n  def __repr__(self): raise KeyError(1)\nShy([1])")
    assert (result.ok, result.value) == (True, [1])
    assert result.text == "<Shy object; its repr() raised KeyError: 1>"
    assert value_of(box, "10**5000") == 10**5000


def test_inputs_cross_intact(box):
    inputs = {"a": [-(2**80), "é\ud800", b"\0", {1: None}], "b": float("inf")}
    assert value_of(box, "[a, b]", inputs=inputs) == list(inputs.values())


# ---- State and source


def test_earlier_definitions_live_in_a_real_main(box):
    box.python("import dataclasses\n@dataclasses.dataclass\nclass P:\n    x: 'int'\n").check()
    box.python("# first\ndef f():\n    return 1\n").check()
    code = """
import inspect, pickle, typing, __main__
(pickle.loads(pickle.dumps(P(1))) == P(1), typing.get_type_hints(P)['x'] is int, __main__.f is f,
 inspect.getsource(P), inspect.getsource(f))"""
    sources = ["@dataclasses.dataclass\nclass P:\n    x: 'int'\n", "def f():\n    return 1\n"]
    assert value_of(box, code) == [True, True, True, *sources]


def test_future_imports_last(box):
    box.python("from __future__ import annotations").check()
    assert value_of(box, "def f(x: Later): pass\nf.__annotations__") == {"x": "Later"}


def test_source_lives_only_as_long_as_its_code(box):
    padding = "\n# " + "x" * 100_000
    before = box.python("def kept(): 1 / 0" + padding).stats.peak_memory
    for number in range(300):
        result = box.python(f"def f(): return {number}\nclass C: pass\nf()" + padding)
    assert result.stats.peak_memory - before < 10_000_000
    assert "def kept(): 1 / 0" in error_of(box, "kept()").traceback


@pytest.mark.parametrize(
    "head", ["", "#!/usr/bin/env python3\n", "# -*- coding: latin-1 -*-\n", "\ufeff"]
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_source_as_users_save_it(box, head, newline):
    result = box.python(f"{head}print(ascii('''é\n'''))\n[][0]\n".replace("\n", newline))
    assert result.stdout == "'\\xe9\\n'\n"
    assert result.error.line == 3 + head.count("\n")
    assert "\n    [][0]\n    ~~^^^\n" in result.error.traceback


def test_environment(runtime, box):
    code = (
        "import getpass, os, pathlib; dict(os.environ), getpass.getuser(), str(pathlib.Path.home())"
    )
    assert value_of(box, code) == [{}, "user", "/home/user"]
    with ortet.Sandbox(runtime=runtime, env={"A": "é"}) as other:
        assert value_of(other, "import os; os.environ['B'] = '1'; os.getenv('A')") == "é"
        assert value_of(other, "dict(os.environ)") == {"A": "é", "B": "1"}


def test_name_and_arguments_belong_to_one_run(box):
    code = "import sys\ndef f(): 1 / 0\nsys.argv, __file__"
    assert value_of(box, code, name="job.py", args=["-v"]) == [["job.py", "-v"], "job.py"]
    traceback = error_of(box, "pass\nf()", name="job.py").traceback
    assert 'File "job.py", line 2, in <module>\n    f()\n' in traceback
    assert 'File "job.py", line 2, in f\n    def f(): 1 / 0\n' in traceback
    assert value_of(box, "sys.argv") == ["main.py"]


# ---- Errors


def test_traceback_through_an_earlier_run(box):
    box.python("def ratio(a, b):\n    return a / b\n").check()
    result = box.python(
        "x = 1\ntry:\n    ratio(x, 0)\nexcept Exception as e:\n    raise KeyError(x) from e"
    )
    assert result.error.traceback == (
        "Traceback (most recent call last):\n"
        '  File "<run-2>", line 3, in <module>\n'
        "    ratio(x, 0)\n"
        "    ~~~~~^^^^^^\n"
        '  File "<run-1>", line 2, in ratio\n'
        "    return a / b\n"
        "           ~~^~~\n"
        "ZeroDivisionError: division by zero\n"
        "\nThe above exception was the direct cause of the following exception:\n\n"
        "Traceback (most recent call last):\n"
        '  File "<run-2>", line 5, in <module>\n'
        "    raise KeyError(x) from e\n"
        "KeyError: 1\n"
    )
    error = result.error
    assert (error.kind, error.type, error.message, error.line) == ("exception", "KeyError", "1", 5)
    assert (result.stderr, result.exit_code) == ("", 1)
    assert error_of(box, "\n\nratio(1, 0)").line == 3


@pytest.mark.parametrize(
    ("code", "shown"),
    [
        ("x = 1\nprint(x", "    print(x\n         ^\nSyntaxError: '(' was never closed\n"),
        ("x = 1\nreturn x", "    return x\n    ^^^^^^^^\nSyntaxError: 'return' outside function\n"),
        ("x = 1\n  y", "    y\nIndentationError: unexpected indent\n"),
        ("x = 1\n(yield)", "    (yield)\n     ^^^^^\nSyntaxError: 'yield' outside function\n"),
    ],
)
def test_a_syntax_error_runs_nothing(box, code, shown):
    error = error_of(box, code)
    assert (error.line, error.traceback) == (2, '  File "<run-1>", line 2\n' + shown)
    assert value_of(box, "'x' in globals()") is False


def test_a_null_byte_does_not_cut_the_code_short(box):
    assert error_of(box, "1\0 + 1").type == "SyntaxError"


def test_groups_notes_and_suggestions(box):
    code = (
        "e = ValueError('a')\ne.add_note('a note')\nraise ExceptionGroup('both', [e, KeyError()])"
    )
    traceback = error_of(box, code).traceback
    assert "  | ExceptionGroup: both (2 sub-exceptions)\n" in traceback
    assert "    | ValueError: a\n    | a note\n" in traceback
    assert error_of(box, "json.loads").traceback.endswith("Did you forget to import 'json'?\n")


@pytest.mark.parametrize(
    "code",
    [
        "import time; time.sleep('long')",
        "import asyncio; await asyncio.sleep(0); 1 / 0",
        "import threading; threading.Lock().release()",
        "import os; os.waitpid(-1, 0)",
        "import no_such_module",
        "display(type('T', (), {'__repr__': None})())",
    ],
)
def test_tracebacks_show_none_of_our_frames(box, code):
    assert re.findall(r'File "(.*?)"', error_of(box, code).traceback) == ["<run-1>"]


def test_the_report_of_a_very_deep_recursion(box):
    error = error_of(box, "import sys; sys.setrecursionlimit(10**5)\ndef f(): f()\nf()")
    assert (error.kind, error.type, error.line) == ("exception", "RecursionError", 2)
    assert "[Previous line repeated 99996 more times]" in error.traceback


@pytest.mark.parametrize(
    "code",
    [
        "def f(_): sorted([1, 2], key=f)\nf(0)",
        "class A:\n  def __getattr__(self, name): return self.x\nA().x",
        "class A:\n  def __repr__(self): return f'{self!r:>9}'\nrepr(A())",
        "import re\ndef f(_): re.sub('a', f, 'a')\nf(0)",
        "def g(): yield from list(g())\nnext(g())",
        "def f(): exec('f()')\nf()",
        "eval('+'.join('1' * 10**5))",
    ],
)
def test_recursion_through_c_is_an_exception(box, code):
    result = box.python("import sys; sys.setrecursionlimit(10**6)\n" + code, timeout=120)
    assert (result.error.type, result.rolled_back) == ("RecursionError", False)


def test_a_warning_shows_its_line_in_every_run(box):
    for run in 1, 2:
        stderr = box.python("import warnings; warnings.warn('hm')").check().stderr
        assert stderr == f"<run-{run}>:1: UserWarning: hm\n  import warnings; warnings.warn('hm')\n"


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import socket; socket.create_connection(('example.invalid', 80))", "own localhost"),
        ("import ssl; ssl.create_default_context().wrap_socket(None)", "no TLS of its own"),
        ("import ctypes; ctypes.CDLL('libm.so')", "cannot load or call native code"),
    ],
)
def test_what_cannot_work_says_why(box, code, cause):
    assert cause in error_of(box, code).message


# ---- Exits


@pytest.mark.parametrize(
    ("code", "status", "stderr"),
    [
        ("sys.exit()", 0, ""),
        ("exit(3)", 3, ""),
        ("sys.exit(-1)", 255, ""),
        ("sys.exit(256)", 0, ""),
        ("raise SystemExit('no input')", 1, "no input\n"),
        ("await asyncio.sleep(0); sys.exit(4)", 4, ""),
        ("async def main(): sys.exit(5)\nasyncio.run(main())", 5, ""),
        ("def f():\n  try: os._exit(6)\n  finally: print('handled', file=sys.stderr)\nf()", 6, ""),
    ],
)
def test_exit(box, code, status, stderr):
    result = box.python(f"import asyncio, os, sys; kept = 1\n{code}\nkept = 2")
    assert (result.ok, result.exit_code, result.stderr) == (status == 0, status, stderr)
    assert result.ok or result.error.kind == "exit"
    assert value_of(box, "kept, sys.exception()") == [1, None]


def test_unittest_main_gives_its_status(box):
    code = (
        "import unittest\nclass T(unittest.TestCase):\n  def test(self): assert {}\nunittest.main()"
    )
    assert box.python(code.format(True)).ok
    failed = box.python(code.format(False))
    assert (failed.exit_code, "def test(self): assert False" in failed.stderr) == (1, True)


# ---- Streams and files


def test_each_run_has_its_own_input(box):
    assert value_of(box, "from sys import stdin; input()", stdin="é\nleft over\n") == "é"
    assert value_of(box, "stdin.read()", stdin="second") == "second"
    assert value_of(box, "open(0).read()", stdin="third") == "third"
    box.python("exit()")  # closes sys.stdin
    assert value_of(box, "stdin.buffer.read()", stdin=b"\xff") == b"\xff"


@pytest.mark.parametrize(
    "damage",
    [
        "sys.stdout = sys.stderr = io.StringIO()",
        "sys.stdout.close(); sys.stderr.close()",
        "sys.stdout = io.TextIOWrapper(sys.stdout.detach())",
        "sys.stdout = io.TextIOWrapper(sys.stdout.buffer)",
        "del sys.stdout; os.close(1)",
    ],
)
def test_the_next_run_has_its_streams_back(box, damage):
    box.python("import io, logging, os, sys; logging.basicConfig(format='%(message)s')").check()
    box.python(damage).check()
    result = box.python("print('out'); logging.error('err')").check()
    assert (result.stdout, result.stderr) == ("out\n", "err\n")


def test_a_plain_print_is_one_chunk_of_the_stream(box):
    chunks = []
    box.python("print('a', 1, 2.5)", on_output=lambda _, text: chunks.append(text))
    assert chunks == ["a 1 2.5\n"]


def test_open_files_are_flushed_when_a_run_ends(box):
    box.python("from pathlib import Path; f = Path('a').open('w'); f.write('one'); 1 / 0")
    assert box.files.read("a") == b"one"
    box.python("f.write(' two'); g = open('b', mode='ab'); g.write(b'3')").check()
    assert (box.files.read("a"), box.files.read("b")) == (b"one two", b"3")


@pytest.mark.parametrize(
    "code",
    [
        "f = open('big', 'wb', buffering=4 << 20); f.write(bytes(2 << 20))",
        "f = open('far', 'wb'); f.seek(2**62); f.write(b'x'); f.close()",
        "files = [open('/dev/null') for _ in range(10**6)]",
        "import sqlite3; sqlite3.connect('db').execute('create table t as select zeroblob(9e6)')",
    ],
    ids=["flush", "offset", "descriptors", "sqlite"],
)
def test_a_full_disk_or_table_is_a_limit(runtime, code):
    with ortet.Sandbox(runtime=runtime, limits=ortet.Limits(disk=1 << 20)) as box:
        assert error_of(box, code).kind == "limit"
        assert value_of(box, "1") == 1


# ---- Imports


def test_a_module_written_in_this_run_or_after_a_fork(box):
    assert error_of(box, "import helper").type == "ModuleNotFoundError"
    with box.fork() as fork:
        fork.files.write("helper.py", "X = 1")
        code = "import helper; open('more.py', 'w').write('Y = 2'); import more; helper.X, more.Y"
        assert value_of(fork, code) == [1, 2]
        assert fork.files.list(".") == ["helper.py", "more.py"]


@pytest.mark.parametrize("path", ["calendar.py", "statistics/__init__.py", "tools.py"])
def test_a_users_file_hides_a_module_of_the_image(box, path):
    box.files.write(path, "MINE = True")
    assert value_of(box, f"from {re.split('[./]', path)[0]} import MINE; MINE") is True
    assert value_of(box, "import time; time.strptime('Feb', '%b').tm_mon") == 2


# ---- Randomness

DRAWS = {
    "global": ("import random; random.random()", "random.random()"),
    "bits": ("from random import randrange", "randrange(2**64)"),
    "gauss": ("import random; random.gauss()", "random.gauss()"),
    "instance": ("import random; own = random.Random(); own.random()", "own.random()"),
    "unseeded again": ("import random; random.seed(1); random.seed()", "random.random()"),
    "tempfile": ("import tempfile; tempfile.mktemp()", "tempfile.mktemp() + tempfile.mktemp()"),
    "uuid": ("import uuid", "uuid.uuid4().hex"),
    "sqlite": (
        "import sqlite3; db = sqlite3.connect(':memory:'); db.execute('select random()')",
        "db.execute('select random()').fetchone()[0]",
    ),
}


@pytest.mark.parametrize(("prepare", "draw"), DRAWS.values(), ids=DRAWS)
def test_forks_draw_their_own_numbers(box, prepare, draw):
    box.python(prepare).check()
    assert len({result.check().value for result in box.snapshot().map([draw] * 4)}) == 4


def test_a_seeded_generator_keeps_its_stream_across_forks(box):
    box.python("import random; random.seed(11); random.random(); own = random.Random(11)").check()
    for result in box.snapshot().map(["random.random(), own.random()"] * 2):
        assert result.value == [0.559772386080496, 0.4523795535098186]


# ---- Displays

RICH = """
class Chart:
    def __repr__(self): return 'chart'
    def _repr_html_(self): return '<b>é</b>'
    def _repr_png_(self): return b'\\x89PNG', {'width': 1}
    def _repr_jpeg_(self): return '/9g='
    def _repr_json_(self): return {'n': 1}
    def _repr_latex_(self): return None
    def _repr_svg_(self): raise ValueError('no')
    def _repr_mimebundle_(self, include, exclude): return {'text/markdown': '*a*'}
"""


def test_display_and_a_rich_last_expression(box):
    result = box.python(RICH + "display(1, Chart); Chart()").check()
    assert result.displays == [
        {"text/plain": "1"},
        {"text/plain": "<class '__main__.Chart'>"},
        {
            "text/plain": "chart",
            "text/html": "<b>é</b>",
            "text/markdown": "*a*",
            "image/png": b"\x89PNG",
            "image/jpeg": b"\xff\xd8",
            "application/json": '{"n": 1}',
        },
    ]
    assert (result.text, result.stderr) == ("chart", "Chart._repr_svg_() failed: ValueError: no\n")
    assert box.python("[Chart()]").displays == []
