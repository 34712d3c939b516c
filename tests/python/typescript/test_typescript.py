"""TypeScript as a language of the sandbox."""

import threading

import ortet
import pytest
from support import PATIENCE

HISTORY = "/var/lib/typescript/runs.jsonl"
# It takes minutes to check, and no time to translate.
SLOW = "type D = 0|1|2|3|4|5|6|7|8|9;\n" + "".join(
    f"let v{n}: `{n}-${{D}}${{D}}${{D}}${{D}}`;\n" for n in range(5000)
)


def orders(customer: str, limit: int = 10) -> list[float]:
    """Totals of one customer's orders."""
    return [1.5, 2.5][:limit]


@pytest.fixture
def box(open_box):
    return open_box(tools=[orders])


def value(box, code, **options):
    return box.ts(code, **options).check().value


@pytest.mark.parametrize("check", [False, True])
@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("const n: number = 6;\nn * 7", 42),
        ("let n: number = 1", None),
        ("", None),
        ("'text'", "text"),
        ("{ a: 1 as number, b: [2] }", {"a": 1, "b": [2]}),
        ("#!/usr/bin/env tsx\n1 // the end", 1),
        ("enum E { A = 2, B }; const enum C { X = 'x' }; [E.B, E[2], C.X]", [3, "A", "x"]),
        ("namespace N { export const a = 1 }; N.a", 1),
        ("class P { constructor(private x: number) {} get y() { return this.x } }; new P(4).y", 4),
        ("const id = <T,>(x: T) => x; id<number>(<number>1)! satisfies number", 1),
        ("const add = (f: any, _: any) => () => f() + 1; class A { @add m() { return 1 } }\n"
         "new A().m()", 2),
        ("const log: 1[] = [];\n{ using r = { [Symbol.dispose]() { log.push(1) } }; }\nlog", [1]),
        ("const [n]: number[] = await tools.orders({ customer: 'c' }); n", 1.5),
        ("await (async () => 5)()", 5),
        ("if (Date.now()) return 3;", 3),
        ("import { sep, type ParsedPath } from 'node:path'; export const s: string = sep; s", "/"),
        ("import path = require('path'); path.sep + Buffer.from('a').length", "/1"),
        ("function outer() { function f() {} return f.name }\nconst f = 1; outer()", "f"),
        ("try { throw Error('e') } catch (e) { e.message }", "e"),
    ],
)  # fmt: skip
def test_values(box, code, expected, check):
    assert value(box, code, check=check) == expected


def test_state_lasts_and_is_shared_with_javascript(box):
    box.js("const fromJs = 2").check()
    value(box, "import os from 'os'; enum E { A, B }; const enum C { X = 7 }; let n: number = 1")
    assert value(box, "n += fromJs + given; [n, C.X, os.EOL]", inputs={"given": 4}) == [7, 7, "\n"]
    assert box.js("n + E.B").value == 8
    assert box.run("enum E { Z }; Object.keys(E)", "typescript").value == ["0", "Z"]


LONG = """\
interface Shape {
  a: number;
}
enum Kind {
  One, Two
}
/* é😀
*/
class Box<T> { constructor(
    public item: T) {}
  open(): never { const é: string = `a
b`; throw new RangeError(é); }
}
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_errors_have_the_lines_and_columns_of_the_source(box, newline):
    error = box.ts((LONG + "\n\nnew Box<1>(1).open()").replace("\n", newline), name="m.ts").error
    assert (error.type, error.line) == ("RangeError", 12)
    assert "m.ts:12\nb`; throw new RangeError(é); }\n" in error.traceback
    assert "at open (m.ts:12:" in error.traceback
    assert "at m.ts:16:15" in error.traceback
    later = box.ts("type A = 1;\n\nconst é: any = null; (é as Box<A>).open()").error
    assert (later.line, ":3:36" in later.traceback) == (3, True)
    assert "m.ts:12:" in box.js("new Box(1).open()").error.traceback


@pytest.mark.parametrize(
    ("code", "line"),
    [
        ("console.log(1);\ntype A = 1;\nconst x: = 1;", 3),
        ("type A = 1;\n\n\nlet a: A, a: A;", 4),
        ("type A = 1;\n\nimport { x } from './gone'; x", 3),
    ],
)
def test_code_that_cannot_start(box, code, line):
    result = box.ts(code)
    assert (result.error.kind, result.error.line, result.stdout) == ("exception", line, "")


def test_deep_nesting_is_refused(box):
    assert value(box, "[" * 150 + "1 + " * 500 + "1" + "][0]" * 150, check=True) == 501
    code = "[" * 200_000
    assert "nested too deeply" in box.ts(code).error.message
    with pytest.raises(ortet.LimitError, match="nested too deeply"):
        ortet.check({"a.ts": code})


def test_a_timeout_names_its_line_and_keeps_the_state(box):
    value(box, "1")
    result = box.ts("type A = 1;\nlet kept: A = 1;\n\nfor (;;) {}", timeout=1.5)
    assert (result.error.kind, result.error.line, value(box, "kept")) == ("timeout", 4, 1)


def test_a_run_follows_the_options_that_change_what_code_does(box):
    code = """const seen: unknown[] = [];
function note(target: object, key: string, index?: number): void { seen.push([key, index ?? -1]) }
class A { @note f = 1; g?: number; m(@note x: number) {} }
[seen, Object.keys(new A())]"""
    error = box.ts(code).error
    assert (error.type, "TS1206" in error.message) == ("SyntaxError", True)
    box.files.write("base.json", '{"compilerOptions": {"experimentalDecorators": true}}')
    box.files.write("tsconfig.json", '{"extends": "./base.json"}')
    assert value(box, code, check=True) == [[["f", -1], ["m", 0]], ["f", "g"]]
    box.files.write("tsconfig.json", '{"compilerOptions": {"target": "es2020"}} // so no `g`')
    assert value(box, "class B { g?: number }; Object.keys(new B())") == []


def test_files_of_the_sandbox_are_imported(box):
    box.files.write("lib/shape.ts", "export interface Shape { n: number }\nexport enum K { A = 3 }")
    box.files.write(
        "lib/index.ts",
        "import { Shape } from './shape.js';\nexport { K, Shape } from './shape';\n\n"
        "export function area(s: Shape): number {\n  return s.n.toFixed().length;\n}",
    )
    value(box, "import { area, K, Shape } from './lib'", check=True)
    assert value(box, "const s: Shape = { n: 10 }; area(s) + K.A", check=True) == 5
    assert "TS2345" in box.ts("area(1)", check=True).error.message
    assert "/home/user/lib/index.ts:5:" in box.ts("area({})").error.traceback
    box.files.write("c.ts", "export class C { n = 1 }")
    value(box, "import { C } from './c'; let onlyAsType: C | NodeJS.Timeout", check=True)
    assert value(box, "new C().n") == 1
    box.files.write("lib/shape.ts", "export enum K { A = 4 }")
    assert value(box, "(await import('/home/user/lib/shape.ts')).K.A") == 4
    box.files.write("lib/shape.ts", "\nexport enum {")
    assert "/home/user/lib/shape.ts:2:" in box.ts("import './lib'").error.message
    assert "/home/user/lib/shape.ts:2:" in box.js("import './lib/shape.ts'").error.message


@pytest.mark.parametrize(
    ("call", "code"),
    [
        ("tools.orders({ customer: 1 })", "TS2322"),
        ("tools.orders({})", "TS2741"),
        ("tools.ordres({ customer: 'c' })", "TS2551"),
        ("(await tools.orders({ customer: 'c' }))[0].trim()", "TS2339"),
        ("unheardOf(1)", "TS2304"),
        ("document.title", "TS2584"),
        ("import { x } from 'absent'", "TS2307"),
    ],
)
def test_a_check_comes_before_anything_runs(box, call, code):
    result = box.ts(
        f"console.log(1); const made = tools.orders({{ customer: 'c' }});\n{call}", check=True
    )
    assert (result.error.type, result.error.line, result.stdout) == ("TypeError", 2, "")
    assert (code in result.error.message, list(result.calls)) == (True, [])
    assert "TS2304" in box.ts("made", check=True).error.message


def test_a_check_knows_earlier_runs(box):
    value(
        box,
        "interface Row { id: number }; let rows: Row[] = []; const { a, b: [c] } = {a: 1, b: ['']}",
    )
    value(box, "const first = () => rows[0]; class K { n = a }", check=True)
    box.js("var fromJs = [1]").check()
    code = "rows = [{ id: a }]; const k: K = new K(); fromJs.map(n => n + given + first().id + k.n)"
    assert value(box, code, check=True, inputs={"given": 1}) == [4]
    for wrong in "rows = 1", "first().name", "c.toFixed()", "a = 2", "const r: Row = {}":
        assert box.ts(wrong, check=True).error.type == "TypeError", wrong
    assert (
        value(box, "const a: string = 'new'; a.length + new K().n.toString().length", check=True)
        == 6
    )
    assert value(box, "a.toUpperCase()", check=True) == "NEW"
    assert value(box, "const unchecked: string = 1; unchecked") == 1


def test_declarations_fork_save_and_roll_back(open_box):
    box = open_box(limits=ortet.Limits(memory=32 << 20, timeout=PATIENCE))
    value(box, "let n: number = 1")
    with box.fork() as branch:
        value(branch, "let n: string = 's'")
        assert branch.ts("n.toFixed()", check=True).error.type == "TypeError"
    assert box.ts("let n: string[] = []; for (;;) n.push('x'.repeat(1e6) + n.length)").rolled_back
    with ortet.Snapshot.from_bytes(box.snapshot().to_bytes()).fork() as loaded:
        for each in box, loaded:
            assert value(each, "n.toFixed(1)", check=True) == "1.0"


def test_declarations_that_nothing_needs_are_dropped(box):
    value(box, "const base = { n: 1 }")
    value(box, "const kept = base; ")
    value(box, "const base = 2")
    for _ in range(20):
        value(box, f"const again = '{'x' * 30_000}'")
    assert len(box.files.read(HISTORY)) < 200_000
    assert "TS2339" in box.ts("kept.m", check=True).error.message
    box.files.write(HISTORY, b"\xff{\n[]\n" + box.files.read(HISTORY))
    assert value(box, "kept.n + base", check=True) == 3


def test_replay(open_box, tmp_path):
    box = open_box(tools=[orders], record=tmp_path / "journal")
    codes = ["let n: number = Math.random()", "n = ''", "[n, await tools.orders({customer: 'c'})]"]
    results = [box.ts(code, check=True) for code in codes]
    box.close()
    again = ortet.replay(tmp_path / "journal")
    assert [(each.ok, each.value) for each in again] == [(each.ok, each.value) for each in results]
    assert [each.ok for each in again] == [True, False, True]


def test_a_check_is_within_the_runs_time_and_can_be_interrupted(box):
    value(box, "const kept = 1")
    assert box.ts(SLOW, check=True, timeout=0.3).error.kind == "timeout"
    done = threading.Event()

    def interrupt():
        while not done.wait(0.2):
            box.interrupt()

    thread = threading.Thread(target=interrupt)
    thread.start()
    result = box.ts(SLOW, check=True)
    done.set()
    thread.join()
    assert (result.error.kind, value(box, "kept")) == ("interrupted", 1)


def test_the_compiler_needs_no_room_under_the_cap():
    with ortet.Sandbox(runtime=ortet.Runtime(max_live=1)) as box:
        assert value(box, "1 as number", timeout=PATIENCE) == 1


def test_only_typescript_can_be_checked(box):
    assert "- ts: " in box.describe()
    with pytest.raises(ortet.InvalidError, match="only a run of ts"):
        box.js("1", check=True)
