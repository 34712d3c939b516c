"""Modules in the JavaScript guest, and runs that are only a function."""

import re

import pytest
from support import DATA

# Model-written scripts, with what they print under node 20.
SCRIPTS = re.findall(
    r"(?ms)^### (.*?)\n(.*?)^--- stdout\n(.*?)(?=^### |\Z)", (DATA / "js-modules.txt").read_text()
)


@pytest.mark.full
@pytest.mark.parametrize(("name", "code", "stdout"), SCRIPTS, ids=[s[0] for s in SCRIPTS])
def test_a_script_prints_what_it_does_with_node(open_box, name, code, stdout):
    result = open_box().shell(code)
    assert result.stdout == stdout, result.stderr


@pytest.mark.parametrize(
    ("name", "kind", "is_strict"),
    [
        ("main.mjs", "commonjs", True),
        ("main.js", "module", True),
        ("main.js", "commonjs", False),
        ("main.cjs", "module", False),
        (None, "module", False),
    ],
)
def test_a_run_is_strict_if_its_name_is_that_of_a_module(box, name, kind, is_strict):
    box.files.write("package.json", f'{{"type": "{kind}"}}')
    code = "const kept = [this, (function () { return this })()].map(each => !each)"
    box.js(code, name=name).check()
    assert box.js("kept").value == [is_strict] * 2


def test_the_imports_of_a_run_are_evaluated_in_order(box):
    box.files.write("a.mjs", "globalThis.ready = 1")
    box.files.write("b.cjs", "exports.seen = ready")
    box.files.write("c.json", "[2]")
    code = "import './a.mjs'; import { seen } from './b.cjs'; import c from './c.json'; [seen, c]"
    assert box.js(code).check().value == [1, [2]]


@pytest.mark.parametrize(
    "code",
    [
        "() => 7",
        "async () => { await 0; return 7 };",
        "// A plan.\n'use strict';\n(async function () { return 7 })\n",
        "function () { return 7 }",
        "async function () { return 7 };",
        "export default async () => 7",
        "export default async function () { return 7 }",
        "import { sep } from 'path';\nexport default function main() { return sep.length + 6 }",
        "const helper = () => 7;\nexport default () => helper()",
    ],
)
def test_a_run_that_is_only_a_function_calls_it(box, code):
    assert box.js(code).check().value == 7


@pytest.mark.parametrize(
    "code",
    [
        "function main() { throw 1 }",
        "async function main() { throw 1 }",
        "const main = () => { throw 1 }",
        "main = () => { throw 1 }",
        "(function main() { throw 1 })",
        "(() => () => { throw 1 })()",
        "1; () => { throw 1 }",
        "() => { throw 1 }; 1",
        "export default function main() { throw 1 }; typeof main",
        "export default class { constructor() { throw 1 } }",
    ],
)
def test_other_functions_are_not_called(box, code):
    box.js(code).check()


def test_the_error_of_a_function_that_is_called_fails_the_run(box):
    error = box.js("async () => {\n  await 0;\n  null.x;\n}").error
    assert (error.type, error.line) == ("TypeError", 3)


def test_a_timeout_ends_an_endless_wait(box):
    code = "Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0); console.log('woke')"
    result = box.js(code, timeout=0.2)
    assert (result.error.kind, result.stdout) == ("timeout", "")


def test_env_files_fill_in_what_the_environment_lacks(box):
    box.files.write("one", "\ufeffA=1\r\nB='two words'\r\n\r\nC=file\r\n")
    box.files.write("two", "A=2\n")
    result = box.python("""
import subprocess
def node(*files):
    words = ['node', *files, '-p', 'const {A, B, C} = process.env; [A, B, C].join()']
    done = subprocess.run(words, env={'C': 'given'}, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr
node('--env-file=one', '--env-file', 'two'), node('--env-file=none')
""")
    assert result.check().value == [[0, "2,two words,given\n"], [9, "node: none: not found\n"]]
