"""What a model writes for a notebook or a chat: magics, indented snippets, fences and displays."""

import ortet
import pytest


@pytest.fixture
def box():
    with ortet.Sandbox() as box:
        yield box


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("    x = 6\n\n    if x:\n        x *= 7\n    x\n", 42),
        ("# note\r\n\tx = '''a\r\nb'''\r\n\tx", "a\nb"),
        ("%matplotlib inline\n%config InlineBackend.figure_format = 'retina'\n1", 1),
        ("here = %pwd\nhere", "/home/user"),
        ("%env A=b c\nimport os\nos.environ['A']", "b c"),
        ("where = '/tmp'\n%cd {where}\n%pwd", "/tmp"),
        ("%%time\nx = 2\n%pwd\nx + 1", 3),
        ("def f(n):\n    y = %time n + 1\n    return y\nf(1)", 2),
        ("%pwd\ntext = '''\n%pwd\n!x'''\ntext", "\n%pwd\n!x"),
        ("%pwd\nx = 5\n[7\n%x, 1\n!= 2]", [2, True]),
    ],
)
def test_a_cell_gives_its_value(box, code, value):
    assert box.python(code).check().value == value


def test_timing_files_and_capture(box):
    assert box.python("%%time\nprint(1)").stdout.startswith("1\nCPU times: user ")
    assert "of 2 runs, 10 loops each" in box.python("x = 1\n%timeit -n 10 -r2 x + 1").stdout
    assert box.python("%%writefile m.py\nimport sys\nz = sys.argv[1]").stdout == "Writing m.py\n"
    assert box.python("%run m.py word\nz").value == "word"
    assert box.python("%%capture got\nprint('quiet')").stdout == ""
    assert box.python("got.stdout").value == "quiet\n"


@pytest.mark.parametrize(
    ("code", "kind", "line"),
    [
        ("  x = 1\n  1 / 0", "ZeroDivisionError", 2),
        ("%%time\nx = 1\n1 / 0", "ZeroDivisionError", 3),
        ("%pwd\nx = = 1", "SyntaxError", 2),
        ("  x = 1\ny = 2", "IndentationError", 1),
        ("1\n%load_ext cython", "UsageError", 2),
    ],
)
def test_an_error_names_its_own_line(box, code, kind, line):
    error = box.python(code).error
    assert (error.type.rpartition(".")[2], error.line) == (kind, line)
    assert code.split("\n")[line - 1].strip() in error.traceback


def test_a_script_is_still_plain_python(box):
    code = "import subprocess; subprocess.run(['python3', '-c', '%pwd']).returncode"
    assert box.python(code).value == 1


@pytest.mark.full
def test_shell_escapes(box):
    code = """
name = 'x y'
for n in 1, 2:
    !echo $name {n + 1} \\
        end
lines = !seq 2 | awk '{print $1 * 2}'
!echo '$name' $HOME_IS_NOT_PYTHONS; exit 3
lines, _exit_code
"""
    result = box.python(code).check()
    assert result.stdout == "x y 2 end\nx y 3 end\n$name\n"
    assert result.text == "(['2', '4'], 3)"
    failed = box.python("%%bash\necho out\nfalse")
    assert failed.stdout == "out\n" and failed.error.type.endswith("CalledProcessError")


def test_ipython_display(box):
    box.files.write("p.png", b"\x89PNG....")
    code = """
from IPython.display import HTML, JSON, Image, Markdown, Math, clear_output, display
clear_output(wait=True)
display(HTML('<b>x</b>'), Markdown('# x'), JSON({'a': 1}), Math('x'))
Image('p.png', width=10)
"""
    assert [list(each.items())[1] for each in box.python(code).check().displays] == [
        ("text/html", "<b>x</b>"),
        ("text/markdown", "# x"),
        ("application/json", '{"a": 1}'),
        ("text/latex", "$\\displaystyle x$"),
        ("image/png", b"\x89PNG...."),
    ]


@pytest.mark.parametrize("language", ["python", "js", "shell"])
@pytest.mark.parametrize("fenced", ["```x\n{}\n```", "\n ````\r\n{}\n ````\r\n\n", "```\n{}"])
def test_a_markdown_fence_is_dropped(box, language, fenced):
    code = {"python": "print('``')", "js": "console.log('``')", "shell": "echo '``'"}[language]
    assert box.run(fenced.format(code), language).check().stdout == "``\n"
