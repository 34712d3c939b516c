"""Runs the fenced blocks of README.md and docs/.

Each page has one test, which sets the scene for each block in turn, and fails if it leaves any out.
In Python and in the shell, a comment `# => text` states what its line gives or prints.
"""

import ast
import contextlib
import doctest
import io
import json
import os
import re
import shlex
import sys
import tempfile
import textwrap
from dataclasses import dataclass
from pathlib import Path

import ortet
import pytest
from support import BUILD, ROOT, run

PAGES = [ROOT / "README.md", ROOT / "THIRD_PARTY.md", *sorted(ROOT.glob("docs/*.md"))]
STATES = "# => "

_HEADING_OR_BLOCK = re.compile(r"^#+ ([^\n]*)|^ *(```|~~~)(\w*)[^\n]*\n(.*?)^ *\2", re.M | re.S)

_SHELL_PRELUDE = """set -euo pipefail
stated() {
    local got
    got=$(eval "$1") || true
    [ "$got" = "$2" ] || { echo "$1 printed: $got" >&2; exit 1; }
}
"""

_C_FRAME = """#include <ortet.h>
#include <stdio.h>
int main(void) {
    ortet_runtime *runtime;
    if (ortet_runtime_new(&runtime, NULL, NULL))
        return 1;
    %s
}
"""


@dataclass
class Block:
    place: str
    section: str
    language: str
    text: str


def blocks_of(path):
    text, section = path.read_text(), ""
    for found in _HEADING_OR_BLOCK.finditer(text):
        section = found[1] or section
        if found[2]:
            line = text.count("\n", 0, found.start()) + 1
            yield Block(f"{path.name}:{line}", section, found[3], textwrap.dedent(found[4]))


def _check_stated(compute, stated):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        value = compute()
    got = printed.getvalue().removesuffix("\n") or repr(value)
    is_right = doctest.OutputChecker().check_output(stated, got, doctest.ELLIPSIS)
    assert is_right, f"the page says {stated}, but it gives {got}"


def _with_checks(code):
    """The comment follows an expression, on its line or on the next."""
    lines, tree, checked = [*code.splitlines(), ""], ast.parse(code), 0
    for node in [node for node in ast.walk(tree) if isinstance(node, ast.Expr)]:
        own, after = lines[node.end_lineno - 1 : node.end_lineno + 1]
        if stated := (after if after.startswith(STATES) else own).partition(STATES)[2]:
            call = f"_check_stated(lambda: {ast.unparse(node.value)}, {stated!r})"
            node.value = ast.parse(call, mode="eval").body
            checked += 1
    assert checked == code.count(STATES), f"`{STATES}` must follow an expression"
    return tree


class Page:
    """Each method takes the next block of its language under the heading `section`.

    `replace` maps text that cannot run here, such as a public address, to what stands in for it.
    """

    def __init__(self, path, patch):
        self.left = list(blocks_of(path))
        self.names = {"ortet": ortet, "__name__": "example", "_check_stated": _check_stated}
        self.patch = patch

    def __getitem__(self, name):
        return self.names[name]

    def write(self, files):
        for name, data in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(data.encode() if isinstance(data, str) else data)

    def _take(self, section, language, replace):
        fitting = [b for b in self.left if (b.section, b.language) == (section, language)]
        assert fitting, f"no further {language} block is under {section!r}"
        self.left.remove(block := fitting[0])
        for old, new in (replace or {}).items():
            assert old in block.text, f"{block.place} no longer has {old!r}"
            block.text = block.text.replace(old, str(new))
        return block

    def text(self, section, language="", replace=None):
        """For the test to run in a guest, or to compare."""
        block = self._take(section, language, replace)
        assert STATES not in block.text, f"nothing checks the stated output of {block.place}"
        return block.text

    def json(self, section):
        return json.loads(self.text(section, "json"))

    def python(self, section, replace=None, failures=(), **names):
        """Returns what it printed. Names last through the page. Wrong guest code raises nothing, so
        the kinds of all the runs that failed must be the `failures`."""
        block = self._take(section, "python", replace)
        self.names |= names
        results, make = [], ortet.Result.__init__
        with self.patch.context() as patch, contextlib.redirect_stdout(io.StringIO()) as printed:
            patch.setattr(ortet.Result, "__init__", lambda r, x: results.append(r) or make(r, x))
            exec(compile(_with_checks(block.text), block.place, "exec"), self.names)
        errors = [result.error for result in results if result.error]
        assert sorted(error.kind for error in errors) == sorted(failures), (block.place, errors)
        return printed.getvalue()

    def shell(self, section, replace=None, **options):
        """Returns what it printed. Every command must succeed, unless its output is stated."""
        script = re.sub(
            f"(.*){STATES}(.*)",
            lambda line: shlex.join(["stated", *line.groups()]),
            self._take(section, "sh", replace).text,
        )
        return run(["bash", "-c", _SHELL_PRELUDE + script], input="", **options)

    def dry_make(self, section, replace=None):
        """For targets that take minutes, or that are running this test: what they would do."""
        return self.shell(section, {"make ": f"make -n -C {ROOT} ", **(replace or {})})

    def c(self, section, before, after):
        """Runs the statements between two others, with a `runtime`. Returns what was printed."""
        self.write({"example.c": _C_FRAME % f"{before}\n{self.text(section, 'c')}{after}"})
        flags = [f"-I{ROOT}/include", f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lortet"]
        run(["cc", "-std=c11", "-Wall", "-Werror", "example.c", *flags, "-o", "example"])
        return run(["./example"])


@contextlib.contextmanager
def examples_of(name):
    """The page, in a scratch folder that has a clone's `build` and `examples`."""
    (path,) = [page for page in PAGES if page.name == name]
    with tempfile.TemporaryDirectory() as scratch, pytest.MonkeyPatch.context() as patch:
        patch.chdir(scratch)
        Path("build").symlink_to(BUILD)
        Path("examples").symlink_to(ROOT / "examples")
        for folder in Path(sys.executable).parent, BUILD / "bin":
            patch.setenv("PATH", str(folder), prepend=os.pathsep)
        page = Page(path, patch)
        yield page
        unrun = [block.place for block in page.left]
        assert not unrun, f"the page's test must run the examples at {', '.join(unrun)}"
