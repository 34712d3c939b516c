"""The JavaScript guest: values, state, errors, limits and modules."""

import math

import ortet
import pytest
from js_cases.record import HERE, sections
from support import Background


def recorded_cases():
    for file in sorted(HERE.glob("*.js")):
        outputs = sections(file.with_suffix(".out"))
        for title, code in sections(file).items():
            ok = title in outputs
            stdout = outputs[title if ok else f"{title} (fails)"].removesuffix("\n")
            yield pytest.param(code, stdout, ok, id=f"{file.stem}: {title}")


def value(box, code, **options):
    return box.js(code, **options).check().value


@pytest.mark.parametrize(("code", "stdout", "ok"), list(recorded_cases()))
def test_a_program_prints_what_node_prints(box, code, stdout, ok):
    result = box.js(code)
    assert result.stdout == stdout
    assert result.ok == ok, result.error


@pytest.mark.parametrize(
    ("code", "expected", "text"),
    [
        ("6 / 2", 3, "3"),
        ("0.1 + 0.2", 0.1 + 0.2, "0.30000000000000004"),
        ("-0", 0, "-0"),
        ("1e21", 10**21, "1e+21"),
        ("-Infinity", -math.inf, "-Infinity"),
        ("5n", 5, "5n"),
        ("-(2n ** 70n)", -(2**70), "-1180591620717411303424n"),
        ("'a b'", "a b", "'a b'"),
        ('"it\'s \\n😀\\ud800"', "it's \n😀\ud800", '"it\'s \\n😀\\ud800"'),
        ("null", None, "null"),
        ("undefined", None, None),
        ("let declared = 1", None, None),
        ("Uint8Array.of(0, 1, 2).subarray(1)", b"\1\2", "Uint8Array(2) [ 1, 2 ]"),
        ("Buffer.alloc(0)", b"", "<Buffer >"),
        ("new ArrayBuffer(1)", b"\0", "ArrayBuffer { [Uint8Contents]: <00>, byteLength: 1 }"),
        ("[1, , undefined]", [1, None, None], "[ 1, <1 empty item>, undefined ]"),
        ("{a: 1, b: [true]}", {"a": 1, "b": [True]}, "{ a: 1, b: [ true ] }"),
        ("{ let a = 1; a + 1 }", 2, "2"),
        ("new Map([[1, 'a']])", {1: "a"}, "Map(1) { 1 => 'a' }"),
        ("Promise.resolve(4)", 4, "4"),
        ("new Promise(done => setTimeout(done, 1, [5]))", [5], "[ 5 ]"),
        ("await 1; Promise.resolve(6)", 6, "6"),
        ("if (true) return 7; 8", 7, "7"),
        ("await 1; return { value: 9 }", {"value": 9}, "{ value: 9 }"),
        ("new Promise(() => {})", None, "Promise { <pending> }"),
        ("1; () => 1", None, "[Function (anonymous)]"),
        ("[/a/]", None, "[ /a/ ]"),
        ("new Map([[[], 1]])", {(): 1}, "Map(1) { [] => 1 }"),
        ("const a = []; a.push(a); a", None, "<ref *1> [ [Circular *1] ]"),
        ("let a = []; for (let i = 0; i < 300; i++) a = [a]; a", None, "[ [ [ [Array] ] ] ]"),
        ("({ get a() { throw 1 } })", None, "{ a: [Getter] }"),
    ],
)
def test_the_last_expression(box, code, expected, text):
    result = box.js(code).check()
    assert (result.value, type(result.value), result.text) == (expected, type(expected), text)


def test_inputs_arrive_intact_and_replace_any_variable(box):
    data = {"__proto__": [2**53, -(2**80), 1.5, b"\xff", None, "é\0"], "keys": {1: 2}}
    box.js("const data = 0")
    code = """[Object.getPrototypeOf(data) === Object.prototype, data.keys instanceof Map,
               Object.values(data)[0].map(item => item?.constructor.name ?? null), data]"""
    types = ["BigInt", "BigInt", "Number", "Uint8Array", None, "String"]
    assert value(box, code, inputs={"data": data}) == [True, True, types, data]


def test_arguments_environment_and_name():
    with ortet.Sandbox(env={"A": "1"}) as box:
        code = "import { argv } from 'process'; [argv.slice(1), { ...process.env }]"
        assert value(box, code, name="m.js", args=["-x"]) == [["m.js", "-x"], {"A": "1"}]
        assert value(box, code, name="n.js")[0] == ["n.js"]
        assert value(box.fork(env={"B": "2"}), code)[1] == {"B": "2"}


@pytest.mark.parametrize(
    "code",
    [
        "require('fs').readFileSync(0, 'utf8')",
        "require('fs').readFileSync('/dev/stdin').toString()",
        "let all = ''; for await (const c of process.stdin.setEncoding('utf8')) all += c; all",
        """let all = '';
        new Promise(done => require('readline').createInterface({ input: process.stdin })
            .on('line', line => all += line + '\\n').on('close', () => done(all)))""",
    ],
)
def test_each_run_reads_its_own_input(box, code):
    for text in "€uro\n" * 30000, "second\n":
        assert value(box, code, stdin=text) == text


DECLARATIONS = ["const x = {}", "let x = {}", "var x = {}", "await 0; const [x] = [{}]"]


@pytest.mark.parametrize("first", [*DECLARATIONS, "class x {{}}", "function x() {{}}"])
@pytest.mark.parametrize("second", DECLARATIONS)
def test_a_later_run_declares_a_name_again(box, first, second):
    box.js(f"{first.format(1)}; function read() {{ return x }}").check()
    assert value(box, f"{second.format(2)}; [x, read()]") == [2, 2]


def test_the_rules_of_declarations_hold_within_a_run(box):
    error = box.js("const a = 1;\nconst a = 2").error
    assert (error.type, error.line) == ("SyntaxError", 2)
    assert error.message == "Identifier 'a' has already been declared"
    box.js("const a = 1")
    assert box.js("a = 2").error.message == "Assignment to constant variable."
    assert value(box, "let a = 3; a++; a") == 4


def test_a_failed_declaration_leaves_the_name_as_it_was(box):
    box.js("const kept = 1")
    assert not box.js("const kept = null.x, fresh = 2, URL = 3").ok
    assert value(box, "fresh = 5; [kept, fresh, typeof URL]") == [1, 5, "function"]
    assert not box.js("kept = 2").ok


def test_the_library_ignores_what_programs_call_their_variables(box):
    names = ["fs", "crypto", "URL", "name", "Map", "Object", "Symbol", "Array", "process", "Error"]
    box.js("".join(f"const {name} = 1;" for name in names)).check()
    result = box.js("console.log({ a: [new Set([URL])] }, require('path').resolve('b'))")
    assert result.stdout == "{ a: [ Set(1) { 1 } ] } /home/user/b\n"


def test_a_traceback_has_the_users_lines_and_no_others(box):
    box.js("function fail() {\n  require('fs').readFileSync('none')\n}", name="lib.js")
    result = box.js(
        "#!/usr/bin/env node\r\nsetTimeout(() => {\r\n  fail();\r\n});\r\n", name="m.js"
    )
    error = result.error
    assert (error.kind, error.type, error.line, result.stderr) == ("exception", "Error", 3, "")
    assert error.traceback.startswith("m.js:3\n  fail();\n  ^\n\nError: ENOENT: no such file")
    frames = [line.split(":")[:2] for line in error.traceback.splitlines() if "    at " in line]
    assert frames == [["    at fail (lib.js", "2"], ["    at m.js", "3"]]


@pytest.mark.parametrize(
    ("code", "kind", "line"),
    [
        ("const a = {};\na\n  .b\n  .c", "TypeError", 4),
        ("let a;\nconst { b } = a", "TypeError", 2),
        ("1;\nlet a = ;", "SyntaxError", 2),
        ("1;\nthrow 'text'", "Error", 2),
        ("class Mine extends Error {}\nthrow new Mine()", "Mine", 2),
        ("async function f() {\n  await 0;\n  missing;\n}\nawait f()", "ReferenceError", 3),
        ("1;\nPromise.reject(new RangeError())", "RangeError", 2),
        ("1;\nimport { missing } from 'fs'", "SyntaxError", 2),
        ("1;\nimport missing from 'no-such-package'", "Error", 2),
        ("await new Promise(() => {})", "Error", None),
    ],
)
def test_an_error_names_its_type_and_line(box, code, kind, line):
    error = box.js(code).error
    assert (error.kind, error.type, error.line) == ("exception", kind, line)


@pytest.mark.parametrize("ending", ["null.x", "process.exit(0)", "for (;;);"])
def test_a_run_that_ends_early_leaves_no_work_for_the_next(box, ending):
    box.js(
        f"""process.on('exit', () => globalThis.exits = (globalThis.exits ?? 0) + 1);
        const say = () => console.log('late');
        setInterval(say); setImmediate(say); process.nextTick(say); queueMicrotask(say);
        Promise.reject(1); console.group(); {ending}""",
        timeout=0.5 if "for" in ending else 60,
    )
    code = "console.log('own'); await new Promise(done => setTimeout(done, 5))"
    exits = value(box, "globalThis.exits")
    assert box.js(code).check().stdout == "own\n"
    assert value(box, "globalThis.exits") == exits


def test_an_import_follows_the_exporters_variable(box):
    box.files.write("count.mjs", "export let count = 0; export const add = () => ++count")
    assert value(box, "import { add, count } from './count.mjs'; add(); count") == 1
    assert box.js("count = 5").error.type == box.js("count++").error.type == "TypeError"
    assert not box.js("null.x; let count = 9").ok
    assert value(box, "add(); count") == 2
    assert value(box, "let count = 9; add(); count") == 9


def test_exit_codes(box):
    for code, status in ("process.exit(3)", 3), ("process.exitCode = 4", 4):
        result = box.js(code)
        assert (result.error.kind, result.exit_code) == ("exit", status)
    assert box.js("process.exit(); null.x").ok


def test_recursion_goes_ten_thousand_deep(box):
    assert value(box, "const down = n => n ? 1 + down(n - 1) : 0; down(10000)") == 10000


@pytest.mark.parametrize(
    "code",
    [
        "(function f() { f() })()",
        "(function f() { [1].map(f) })()",
        "[...(function* g() { yield* g() })()]",
        *(f"eval('{opening}'.repeat(1e6))" for opening in ["(", "{", "!", "a=>", "if(1)", "`${"]),
        "JSON.parse('['.repeat(1e6))",
        "JSON.stringify(nest(a => [a], []))",
        "structuredClone(nest(a => [a], []))",
        "nest(a => new Proxy(a, {}), {}).x",
        "nest(a => a.map(String), [1].values()).next()",
        "const a = []; a[0] = a; a.flat(Infinity)",
        "RegExp('(?:'.repeat(1e6))",
    ],
)
def test_runaway_recursion_is_a_range_error(box, code):
    box.js("function nest(wrap, a) { for (let i = 0; i < 2e5; i++) a = wrap(a); return a }")
    caught = value(box, f"try {{ {code} }} catch (error) {{ `${{error}}` }}")
    assert caught == "RangeError: Maximum call stack size exceeded"


@pytest.mark.parametrize(
    "code",
    [
        "for (;;) try { for (;;); } catch {} finally { continue }",
        "for (;;) new Promise(() => { for (;;); })",
        "(async () => { for (;;) await 0 })()",
        "process.on('uncaughtException', () => {}); setInterval(() => { throw 1 })",
        "try { /(a+)+b/.test('a'.repeat(99)) } catch {}",
        "await new Promise(wake => setTimeout(wake, 1e9))",
        "({ get endless() { for (;;); } })",
    ],
)
def test_an_interrupt_cannot_be_caught_and_keeps_the_state(box, code):
    box.js("let kept = 1")
    running = Background(box, f"kept++; {code}", "js")
    box.interrupt()
    result = running.result()
    assert (result.error.kind, result.rolled_back) == ("interrupted", False)
    assert value(box, "kept") in (1, 2)


def test_an_interrupt_says_where_the_code_was(box):
    box.js("function spin() {\n  console.log('in');\n  for (;;);\n}", name="lib.js")
    error = box.js("1;\nspin()", on_output=lambda *_: box.interrupt()).error
    assert (error.kind, error.line) == ("interrupted", 2)
    assert "at spin (lib.js:" in error.traceback


@pytest.mark.parametrize(
    "code",
    [
        "const all = []; for (;;) try { all.push({ all }) } catch {}",
        "const all = new Map(); for (let i = 0; ; i++) all.set(i, await [i])",
        "new Uint8Array(1e9)",
    ],
)
def test_running_out_of_memory(code):
    with ortet.Sandbox(limits=ortet.Limits(memory=16 << 20)) as box:
        box.js("let kept = 1")
        assert box.js(code).error.kind == "memory"
        assert value(box, "kept") == 1


def test_cycles_are_collected():
    with ortet.Sandbox(limits=ortet.Limits(memory=16 << 20)) as box:
        code = "for (let i = 0; i < 2e4; i++) { const a = [new Uint8Array(1e4), Math]; a.push(a) }"
        assert box.js(code).ok


def test_a_full_disk_is_a_limit():
    with ortet.Sandbox(limits=ortet.Limits(disk=1 << 20)) as box:
        error = box.js("require('fs').writeFileSync('big', Buffer.alloc(2 << 20))").error
        assert (error.kind, error.message.split(":")[0]) == ("limit", "ENOSPC")


def test_files_are_shared_with_python(box):
    box.python("open('a.txt', 'w').write('é')").check()
    box.js("import fs from 'fs'; fs.writeFileSync('b.txt', fs.readFileSync('a.txt') + '!')").check()
    assert box.python("open('b.txt').read()").value == "é!"


@pytest.mark.parametrize(
    ("source", "use"),
    [
        ("\ufeffexports.n = {}\r\n", "require('./m').n"),
        ("#!/usr/bin/env node\nexports.n = {}", "import m from './m.js'; m.n"),
        ("export const n = await {}", "import { n } from './m.js'; n"),
        ("export const n = {}", "require('./m.js').n"),
    ],
)
def test_a_later_run_sees_an_edited_module(box, source, use):
    for number in 1, 2:
        box.files.write("m.js", source.format(number))
        assert value(box, use) == number


def test_imports_are_hoisted_and_last(box):
    box.files.write("node_modules/p/package.json", '{"exports": {".": {"import": "./p.mjs"}}}')
    box.files.write("node_modules/p/p.mjs", "export default 'from p'")
    assert (
        value(box, "const s = sep;\nimport { sep } from 'node:path'\nimport p from 'p'\ns") == "/"
    )
    assert value(box, "export const both = [sep, p]; both") == ["/", "from p"]


@pytest.mark.parametrize(
    "code",
    [
        "(1000).toLocaleString('cy-GB')",
        "'a'.localeCompare('b', ['xx', 'is', 'en'])",
    ],
)
def test_what_intl_lacks_is_refused(box, code):
    error = box.js(code).error
    assert error.type == "RangeError"
    assert "is not supported" in error.message


@pytest.mark.parametrize("code", ["f(n => {", "1 +", "if (x)", "class A {", "x = {a: 1,", "`a\n"])
def test_code_that_ends_too_soon_says_so(box, code):
    assert box.js(code).error.message == "Unexpected end of input"


@pytest.mark.parametrize("count", [31, 32, 33, 64, 3000])
def test_each_of_many_declarations_is_found(box, count):
    kinds = ("const", "var", "let")
    many = "".join(f"{kinds[n % 3]} v{n} = {n}\n" for n in range(count))
    assert box.js(many + "var v1 = 5; v1 + v2").check().value == 7
    for n in 0, 1, count // 2, count - 1:
        error = box.js(many + f"let v{n}").error
        assert error.message == f"Identifier 'v{n}' has already been declared"


@pytest.mark.parametrize("count", [15, 16, 17, 500])
def test_many_variables_of_a_function_keep_their_scopes(box, count):
    many = "".join(f"var v{n} = {n}; {{ let v0 = -1, only = {n} }}\n" for n in range(count))
    end = f"var v1; return [v0, v1, v{count - 1}, typeof only, a, (() => v2)(), eval('v3')]"
    assert value(box, f"(function (a) {{ {many}{end} }})(9)") == [
        *(0, 1, count - 1, "undefined", 9, 2, 3)
    ]
    error = box.js(f"function f() {{ {many} {{ var late }} let late }}").error
    assert error.message == "Identifier 'late' has already been declared"


def test_a_first_run_frees_nothing_of_the_golden_image():
    """That would write to its pages, and each costs a new sandbox a fault."""
    with ortet.Sandbox(limits=ortet.Limits(fuel=10**9)) as box:
        first, second = (box.js("1+1").stats.fuel for _ in range(2))
    assert first < 1.3 * second
