"""Checkers and bundlers: the registry, the kinds of project, and the shape of diagnostics."""

import hashlib
import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import ortet
import pytest
from support import BUILD, GUESTS, run_host

WRONG = 'import { n } from "./lib/n";\nexport const text: string = n;\n'
PROJECT = {"entry.ts": WRONG, "lib/n.ts": "export const n: number = 6 * 7;\n"}
LEAVES = "leaves the project's root"
# Its check takes minutes.
SLOW = "type D = 0|1|2|3|4|5|6|7|8|9;\n" + "".join(
    f"export let v{n}: `{n}-${{D}}${{D}}${{D}}${{D}}` | `${{D}}`;\n" for n in range(20000)
)


def places(diagnostics):
    return [(each.file, each.line, each.column, each.code) for each in diagnostics]


def bundler_findings(*args, **options):
    return ortet.bundle(*args, **options).diagnostics


@pytest.fixture(params=[ortet.check, bundler_findings], ids=["tsgo", "esbuild"])
def findings(request):
    return request.param


class Disk(ortet.ProjectSource):
    def __init__(self, root):
        self.root, self.asked = root, []

    def _at(self, path):
        self.asked.append(path)
        return self.root / path

    def read(self, path):
        return self._at(path).read_bytes()

    def file_exists(self, path):
        return self._at(path).is_file()

    def folder_exists(self, path):
        return self._at(path).is_dir()

    def entries(self, path):
        return os.listdir(self._at(path))

    def real_path(self, path):
        return os.path.relpath(self._at(path).resolve(), self.root)


def write_tree(root, files, links=()):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode() if isinstance(text, str) else text)
    for name, target in dict(links).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).symlink_to(target.format(root=root))
    return root


@pytest.fixture(params=["folder", "sandbox", "snapshot", "callbacks"])
def make_project(request, tmp_path, open_box):
    """Makes a project with links, beside a file `../secret.ts`."""

    def make(files, links=()):
        files = {**files, "../secret.ts": "export const secret = 'hidden';"}
        if request.param in ("folder", "callbacks"):
            root = write_tree(tmp_path / "root", files, links)
            return root if request.param == "folder" else Disk(root)
        box = open_box(files=files)
        for name, target in dict(links).items():
            box.files.mkdir(os.path.dirname(name) or ".")
            box.python(
                f"import os; os.symlink({target.format(root='/home/user')!r}, {name!r})"
            ).check()
        return box.files if request.param == "sandbox" else box.snapshot()

    return make


# ---- Diagnostics


def test_a_diagnostic_has_the_one_shape():
    (found,) = ortet.check(PROJECT, entry=["entry.ts"])
    message = "Type 'number' is not assignable to type 'string'."
    assert found == ortet.Diagnostic("entry.ts", 2, 14, "error", "TS2322", message, "tsgo")
    assert str(found) == f"entry.ts:2:14 error TS2322 {message}"
    assert ortet.check(PROJECT, "lib/n.ts") == []


@pytest.mark.parametrize(
    ("before", "line", "column"),
    [("", 1, 29), ("\ufeff", 1, 29), ("/*😀*/", 1, 35), ("\ufeff// é\r\n\r\n\t", 3, 30)],
)
def test_columns_count_utf16_units(findings, before, line, column):
    code = before + 'import { nope as ééé } from "./gone";\nconsole.log(ééé);\n'
    (found,) = findings({"src/entry.ts": code}, entry=["src/entry.ts"])
    assert (found.file, found.line, found.column) == ("src/entry.ts", line, column)
    assert found.severity == "error"


@pytest.mark.parametrize("others", [[], ["lib/n.ts"]])
def test_a_missing_entry_is_named_with_no_position(findings, others):
    (found,) = findings(PROJECT, entry=["lib/gone.ts", *others])
    assert (found.file, found.line, found.column) == ("lib/gone.ts", 0, 0)
    assert "lib/gone.ts" in found.message
    assert "ortet-project" not in found.message


def test_the_causes_of_an_error_follow_its_message():
    code = "const f = (n: number) => n;\nconst g: (s: string) => number = f;"
    (found,) = ortet.check({"a.ts": code})
    assert found.message.splitlines()[2] == "    Type 'string' is not assignable to type 'number'."


def test_a_syntax_error(findings):
    (found,) = findings({"a.ts": "const a = 1;\nconst b = ;\n"}, "a.ts")
    assert (found.line, found.column) == (2, 11)


def test_utf16_is_read_or_named():
    files = {"a.ts": "const a: string = 1;".encode("utf-16")}
    assert places(ortet.check(files)) == [("a.ts", 1, 7, "TS2322")]
    assert "UTF-16" in bundler_findings(files, "a.ts")[0].message


def test_a_bundle_never_has_text_that_was_misread():
    files = {"a.ts": "import './b'", "b.ts": "console.log('café')".encode("latin-1")}
    made = ortet.bundle(files, "a.ts")
    assert (made.ok, made.code, made.diagnostics[0].file) == (False, "", "b.ts")
    assert "UTF-8" in made.diagnostics[0].message
    for text in "// café\nconsole.log(1)".encode("latin-1"), "console.log('\ufffd')":
        assert ortet.bundle({"a.ts": text}, "a.ts").ok


# ---- tsconfig.json


def test_the_virtual_configuration():
    files = {
        "a.ts": 'import "./b.ts";\nconst name = [1].at(0);\nconsole.log(await name);\n'
        "[1].toSorted();\nambient;\n",
        "b.ts": 'import type { Fine } from "lib"; export type Same = Fine;',
        "node_modules/lib/index.d.ts": "export type Fine = Unknown;",
        "node_modules/@types/x/index.d.ts": "declare const ambient: 1;",
    }
    assert places(ortet.check(files)) == [("a.ts", 4, 5, "TS2550"), ("a.ts", 5, 1, "TS2304")]


@pytest.mark.parametrize(
    "saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")], ids=["plain", "windows"]
)
def test_the_configuration_is_honoured(saved):
    files = {
        "tsconfig.json": saved('{\n  // why\n  "extends": "./base", /* more */\n}\n'),
        "base.json": saved(
            '{"compilerOptions": {"strict": false, "noUnusedLocals": true,\n'
            '"paths": {"@/*": ["./lib/*"]},}, "exclude": ["old"]}'
        ),
        "a.ts": 'import { n } from "@/n";\nconst idle = 1;\nexport let f = (x) => n + AMBIENT;',
        "lib/n.ts": PROJECT["lib/n.ts"],
        "types.d.ts": "declare const AMBIENT: number;",
        "other.ts": "export const s: string = 1;",
        "old/b.ts": "export const s: string = 1;",
    }
    unused = ("a.ts", 2, 7, "TS6133")
    assert places(ortet.check(files, "a.ts")) == [unused]
    assert places(ortet.check(files)) == [unused, ("other.ts", 1, 14, "TS2322")]
    assert "6 * 7" in ortet.bundle(files, "a.ts").code


def test_a_wrong_configuration_is_reported_beside_the_code():
    files = {**PROJECT, "tsconfig.json": '{"compilerOptions": {\n"strcit": true, "baseUrl": "."}}'}
    found = places(ortet.check(files, "entry.ts"))
    assert [place[:3] for place in found] == [
        ("entry.ts", 2, 14),
        ("tsconfig.json", 2, 1),
        ("tsconfig.json", 2, 17),
    ]


def test_references_and_nested_configurations():
    files = {
        "tsconfig.json": '{"files": [], "references": [{"path": "./tsconfig.app.json"}]}',
        "tsconfig.app.json": '{"compilerOptions": {"noUnusedLocals": true}, "include": ["src"]}',
        "src/a.ts": "const idle = 1; export {};",
        "loose/tsconfig.json": '{"compilerOptions": {"strict": false}}',
        "loose/b.ts": "export const f = (x) => x;",
    }
    for entry in None, "src", "src/a.ts", ["src/a.ts", "loose/b.ts"]:
        assert places(ortet.check(files, entry)) == [("src/a.ts", 1, 7, "TS6133")]


@pytest.mark.parametrize("checker", ["tsgo", "python"])
def test_a_project_with_nothing_to_check_is_an_error(checker):
    (found,) = ortet.check({"notes.txt": ""}, checker=checker)
    assert (found.file, found.line, found.severity) == ("", 0, "error")


# ---- Projects


def test_every_kind_of_project_gives_the_same(make_project):
    project = make_project({**PROJECT, "big.ts": "// é\n" * 300_000 + "let b: 1 = 2;"})
    assert places(ortet.check(project)) == [
        ("big.ts", 300_001, 5, "TS2322"),
        ("entry.ts", 2, 14, "TS2322"),
    ]
    assert ortet.bundle(project, "entry.ts") == ortet.bundle(PROJECT, "entry.ts")


def test_links_within_the_root_are_followed(make_project, findings):
    store = "node_modules/.store/node_modules"
    files = {
        "a.ts": 'export { one } from "one"; export { n } from "./same";',
        f"{store}/one/index.ts": 'export { two as one } from "two";',
        f"{store}/two/index.ts": "export const two = 2;",
        **PROJECT,
    }
    links = {"node_modules/one": ".store/node_modules/one", "same.ts": "{root}/lib/n.ts"}
    assert findings(make_project(files, links), "a.ts") == []


def test_what_leaves_the_root_is_refused_at_the_line_that_asked(make_project, findings):
    wanted = ["../secret", "./lib/../../secret", "/dev/zero", "../ortet-project/lib/n"]
    wanted += ["./link", "./up/secret", "./far.js", "package/secret"]
    links = {"link.ts": "../secret.ts", "up": "..", "far.ts": "{root}/../secret.ts"}
    links["node_modules/package"] = "../.."
    code = "".join(f'export * from "{name}";\n' for name in wanted)
    if findings is ortet.check:
        code += 'import "../secret";'
    project = make_project({**PROJECT, "a.ts": code}, links)
    found = findings(project, "a.ts")
    assert [(each.file, each.line, LEAVES in each.message) for each in found] == [
        ("a.ts", line + 1, True) for line in range(len(code.splitlines()))
    ]
    (entry,) = findings(project, "link.ts")
    assert (entry.file, entry.line, LEAVES in entry.message) == ("link.ts", 0, True)
    if isinstance(project, Disk):
        assert not [path for path in project.asked if ".." in path or "secret" in path]


def test_references_and_configurations_cannot_leave_the_root():
    files = {
        "tsconfig.json": '{\n"extends": "../base.json",\n"files": ["a.ts", "/dev/zero"]}',
        "a.ts": '\n/// <reference path="../secret.ts" />\n',
    }
    found = ortet.check(files)
    assert [(each.file, each.line, LEAVES in each.message) for each in found] == [
        ("a.ts", 2, True),
        ("tsconfig.json", 2, True),
        ("tsconfig.json", 3, True),
    ]


@pytest.mark.parametrize("name", ["../a.ts", "x/../../a.ts", "/a.ts", "..\\a.ts", "C:\\a.ts"])
def test_names_of_the_callers_that_leave_the_root_raise(findings, name):
    with pytest.raises(ortet.InvalidError, match=LEAVES):
        findings(PROJECT, name)
    with pytest.raises(ortet.InvalidError, match=LEAVES):
        findings({**PROJECT, name: ""}, "entry.ts")


def test_names_are_cleaned(tmp_path):
    files = {"./x/../entry.ts": WRONG, "lib\\\\n.ts": PROJECT["lib/n.ts"]}
    assert ortet.check(files, ".//lib/../entry.ts") == ortet.check(PROJECT)
    root = write_tree(tmp_path, PROJECT)
    assert ortet.check(root, root / "entry.ts") == ortet.check(PROJECT)
    for clash in "./entry.ts", "lib", "entry.ts/a.ts":
        with pytest.raises(ortet.InvalidError, match="twice"):
            ortet.check({**PROJECT, clash: ""})


@pytest.mark.parametrize("ending", ["", "/"])
def test_an_entry_may_start_with_the_link_that_names_the_root(tmp_path, ending):
    (tmp_path / "real").mkdir()
    (tmp_path / "real/a.py").write_text("(")
    (tmp_path / "link").symlink_to("real")
    (found,) = ortet.check(f"{tmp_path}/link{ending}", tmp_path / "link/a.py", "python")
    assert found.file == "a.py"


def test_a_root_within_a_sandbox(open_box):
    box = open_box(files={f"app/{name}": text for name, text in PROJECT.items()})
    assert ortet.check(box, root="app") == ortet.check(PROJECT)
    assert ortet.check(box, "/home/user/app/entry.ts", root="/home/user/app/") == ortet.check(
        PROJECT
    )
    with pytest.raises(FileNotFoundError, match="gone"):
        ortet.check(box, root="gone")


def test_the_files_of_an_instance_are_a_project():
    with ortet.Module("(module (memory 1))").start(files=PROJECT) as instance:
        assert ortet.check(instance.files, "entry.ts") == ortet.check(PROJECT, "entry.ts") != []


def test_an_absolute_real_path_needs_the_root(tmp_path):
    source = Disk(write_tree(tmp_path, PROJECT))
    source.real_path = lambda path: (tmp_path / path).resolve()
    assert ortet.check(source, "entry.ts", root=tmp_path) == ortet.check(PROJECT)
    assert LEAVES in ortet.check(source, "entry.ts")[0].message


def test_a_callbacks_failure_is_raised(tmp_path, findings):
    source = Disk(write_tree(tmp_path, PROJECT))
    source.read = lambda path: 1 / 0
    with pytest.raises(ZeroDivisionError):
        findings(source, "entry.ts")
    source.entries = lambda path: ["../secret.ts"]
    with pytest.raises(ortet.InvalidError, match="plain names"):
        ortet.check(source)


def test_projects_share_nothing():
    def check(n):
        code = f"declare global {{ var own{n}: 1 }}\nown{n};\nown{n ^ 1};\nexport {{}};"
        return [each.line for each in ortet.check({"entry.ts": code})]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(check, range(16))) == [[3]] * 16


@pytest.mark.parametrize("limit", [{"timeout": 0.3}, {"memory": 16 << 20}], ids=str)
def test_a_limit_ends_a_task(limit):
    with pytest.raises(ortet.LimitError, match=r"tsgo did not finish.*limit"):
        ortet.check({"a.ts": SLOW}, limits=ortet.Limits(**limit))


def test_ctrl_c_ends_a_task():
    script = """
        import ortet, signal, sys
        code = sys.stdin.read()
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        try:
            ortet.check({"a.ts": code})
        except KeyboardInterrupt:
            print(ortet.check({"a.ts": "1"}))
    """
    assert run_host(script, input=SLOW) == "[]\n"


# ---- Bundles


def test_a_bundle_runs(open_box):
    files = {
        **PROJECT,
        "a.ts": 'import { text } from "./entry"; import { sep } from "node:path";\n'
        'import data from "./data.json"; enum E { A = 1 } console.log(text, sep, data.é, E.A);',
        "b.ts": 'console.log("second");',
        "data.json": '{"é": "ü"}',
    }
    for options in {}, {"format": "iife", "minify": True}, {"format": "cjs", "sourcemap": True}:
        made = ortet.bundle(files, ["a.ts", "b.ts"], options=options)
        assert (made.ok, made.diagnostics) == (True, [])
        assert open_box().js(made.code).check().stdout == "42 / ü 1\nsecond\n"


@pytest.mark.parametrize("kind", ["esm", "cjs"])
def test_a_bundle_exports_all_that_its_entries_do(open_box, kind):
    files = {
        "shared.ts": "export const both = 1;",
        "a.ts": 'export * from "./shared"; export const a = 2;',
        "b.ts": 'export { both } from "./shared"; export default 3;',
        "script.js": "module.exports = {};",
    }
    made = ortet.bundle(files, ["a.ts", "b.ts", "script.js", "b.ts"], options={"format": kind})
    assert made.diagnostics == []
    name = "out.mjs" if kind == "esm" else "out.cjs"
    load = f"await import('./{name}')" if kind == "esm" else f"require('./{name}')"
    exported = open_box(files={name: made.code}).js(f"({{...{load}}})").check().value
    assert exported == {"a": 2, "both": 1, "default": 3}


@pytest.mark.parametrize(("start", "name"), [("const n =", "n"), ("default", "default")])
def test_entries_that_export_one_name_are_an_error(start, name):
    files = {"a.ts": f"export {start} 1;", "b.ts": f"export {start} 2;"}
    made = ortet.bundle(files, list(files))
    (error,) = made.diagnostics
    assert (made.ok, made.code, error.file) == (False, "", "b.ts")
    assert f'a.ts exports "{name}" too' in error.message
    assert ortet.bundle(files, list(files), options={"format": "iife"}).ok


def test_a_bundle_with_an_error_is_empty_and_one_with_a_warning_is_not():
    files = {"a.ts": 'import { x } from "absent"; console.log(x, { a: 1, a: 2 });'}
    failed = ortet.bundle(files, "a.ts")
    assert (failed.ok, failed.code) == (False, "")
    made = ortet.bundle(files, "a.ts", options={"external": ["absent"]})
    assert made.ok
    assert 'from "absent"' in made.code
    (warning,) = made.diagnostics
    assert (warning.severity, warning.code) == ("warning", "duplicate-object-key")
    assert warning.checker == "esbuild"


def test_an_import_that_a_bundle_drops_is_still_looked_for():
    files = {
        "a.ts": 'import { nope as ééé } from "./gone";\nimport { T } from "./t.js"; let t: T;',
        "t.d.ts": "export type T = 1;",
        "b.ts": '\nimport { secret } from "../secret";',
    }
    (missing,) = bundler_findings(files, "a.ts")
    assert (missing.file, missing.line, missing.column, missing.severity) == (
        "a.ts",
        1,
        29,
        "warning",
    )
    (outside,) = bundler_findings(files, "b.ts")
    assert (outside.line, outside.severity, LEAVES in outside.message) == (2, "error", True)
    kept = {"a.ts": 'export { x } from "./later.js";'}
    assert bundler_findings(kept, "a.ts", options={"external": ["./later.js"]}) == []


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ortet.bundle(PROJECT), "needs an entry"),
        (lambda: ortet.bundle(PROJECT, "entry.ts", options={"format": "amd"}), "cjs, esm, iife"),
        (lambda: ortet.bundle(PROJECT, "entry.ts", options={"minfy": True}), "minfy"),
        (lambda: ortet.check(PROJECT, options={"strict": True}), "tsconfig.json"),
        (lambda: ortet.check({"a.ts": 1}), "string or bytes"),
        (lambda: ortet.check(PROJECT, ""), "empty"),
        (lambda: ortet.check(5), "a project is"),
        (lambda: ortet.check(PROJECT, checker="esbuild"), "esbuild is a bundler, not a checker"),
        (lambda: ortet.bundle(PROJECT, "entry.ts", "tsgo"), "tsgo is a checker, not a bundler"),
        (lambda: ortet.check(PROJECT, checker="tsc"), r'no checker "tsc".*tsgo'),
    ],
)
def test_a_wrong_call_names_its_cause(call, cause):
    with pytest.raises(ortet.InvalidError, match=cause):
        call()


# ---- The registry


def test_the_installed_compilers_are_no_languages():
    assert (ortet.checkers(), ortet.bundlers()) == (["python", "tsgo"], ["esbuild"])
    assert not {"typescript", "tsgo", "esbuild"} & {each.name for each in ortet.Runtime().guests}
    with pytest.raises(ortet.NoGuestError):
        ortet.Sandbox().run("1", "tsgo")


@pytest.mark.parametrize(
    ("code", "line", "column", "kind"),
    [
        ("x = 1\ndef f(:\n", 2, 7, "SyntaxError"),
        ("'é😀' + * 2", 1, 9, "SyntaxError"),
        ("\ufeff'é😀' + * 2\r\n", 1, 9, "SyntaxError"),
        ("\r\n'é😀'; return 1\r\n", 2, 8, "SyntaxError"),
        ("# coding: latin-1\n'é' + * 2".encode("latin-1"), 2, 7, "SyntaxError"),
        ("if x:\npass", 2, 1, "IndentationError"),
        (b"x = 1\ny = '\xe9'", 2, 1, "SyntaxError"),
        ("x = 1".encode("utf-16"), 0, 0, "SyntaxError"),
    ],
)
def test_the_python_checker(code, line, column, kind):
    files = {"pkg/a.py": code, "fine.py": "raise SystemExit('\\d')", "a.ts": "not Python!"}
    found = ortet.check(files, checker="python")
    assert places(found) == [("pkg/a.py", line, column, kind)]
    assert (found[0].severity, found[0].checker) == ("error", "python")
    assert ortet.check(files, "fine.py", "python") == []
    assert places(ortet.check(files, "gone.py", "python"))[0][:3] == ("gone.py", 0, 0)


def test_a_program_can_be_added_in_either_role():
    runtime = ortet.Runtime()
    todo = """({diagnostics: entries.map(file => ({file: `${root}/${file}`, severity: 'warning',
        line: require('fs').readFileSync(`${root}/${file}`, 'utf8').split('\\n')
            .indexOf(options.word) + 1,
        message: `${task} by ${compiler}`}))})"""
    ortet.add_checker("todo", language="js", code=todo, runtime=runtime)
    cat = "{'diagnostics': [], 'code': ''.join(open(f'{root}/{e}').read() for e in entries)}"
    ortet.add_bundler("cat", language="python", code=cat, runtime=runtime)
    assert ortet.checkers(runtime=runtime) == ["python", "todo", "tsgo"]
    assert ortet.bundlers(runtime=runtime) == ["cat", "esbuild"]
    assert "todo" not in ortet.checkers()
    files = {"a": "x\nTODO\n", "b": "y"}
    found = ortet.check(files, "a", "todo", options={"word": "TODO"}, runtime=runtime)
    assert found == [ortet.Diagnostic("a", 2, 1, "warning", "", "check by todo", "todo")]
    assert ortet.bundle(files, ["b", "a"], "cat", runtime=runtime).code == "yx\nTODO\n"
    with pytest.raises(ortet.InvalidError, match="cat is a bundler"):
        ortet.check(files, checker="cat", runtime=runtime)
    with pytest.raises(ortet.InvalidError, match="already"):
        ortet.add_checker("tsgo", language="js", code="1", runtime=runtime)


@pytest.mark.parametrize(
    "code",
    ["1", "throw Error()", "({diagnostics: [{}]})", "({diagnostics: [{message: '', line: -1}]})"],
)
def test_a_broken_compiler_is_no_clean_check(code):
    runtime = ortet.Runtime()
    ortet.add_checker("broken", language="js", code=code, runtime=runtime)
    with pytest.raises(ortet.BadGuestError, match="broken"):
        ortet.check(PROJECT, checker="broken", runtime=runtime)


def test_a_module_needs_its_digest(tmp_path):
    runtime, module = ortet.Runtime(), GUESTS / "typescript/guest.wasm"
    with pytest.raises(ortet.InvalidError, match="needs its sha256"):
        ortet.add_checker("mine", module=module, runtime=runtime)
    with pytest.raises(ortet.BadGuestError, match="not the one given"):
        ortet.add_checker("mine", module=module, sha256="0" * 64, runtime=runtime)
    digest = hashlib.sha256(module.read_bytes()).hexdigest()
    ortet.add_checker("typescript", module=module, sha256=digest, runtime=runtime)
    (found,) = ortet.check(PROJECT, checker="typescript", runtime=runtime)
    assert (found.code, found.checker) == ("TS2322", "typescript")

    manifest = {"abi": 1, "name": "mine", "module": "guest.wasm", "checkers": ["mine"]}
    (tmp_path / "guest.json").write_text(json.dumps(manifest))
    with pytest.raises(ortet.BadGuestError, match="module_sha256"):
        ortet.Runtime(guests=tmp_path)


def test_without_the_pack_the_error_names_its_command(tmp_path):
    for part in "bin", "lib":
        shutil.copytree(BUILD / part, tmp_path / part)
    write_tree(tmp_path, PROJECT)
    for command in "check", "bundle", "run":
        done = subprocess.run(
            [tmp_path / "bin/ortet", command, tmp_path / "entry.ts"], capture_output=True, text=True
        )
        assert done.returncode == 2
        assert "`ortet guests build typescript`" in done.stderr


# ---- The command line


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(*args):
        done = subprocess.run([BUILD / "bin/ortet", *args], capture_output=True, text=True)
        return done.returncode, done.stdout, done.stderr

    return call


def test_ortet_check(cli, tmp_path):
    app = write_tree(tmp_path / "app", {**PROJECT, "a.py": "def f(:"})
    (found,) = ortet.check(PROJECT)
    assert cli("check", "app") == (1, f"{found}\n", "")
    assert cli("check", "app/entry.ts") == (1, f"app/{found}\n", "")
    assert cli("check", "--root", "app", app / "entry.ts") == (1, f"{found}\n", "")
    assert cli("check", "app/lib/n.ts") == (0, "", "")
    assert cli("check", "app/lib", "--json") == (0, "[]\n", "")
    (app / "tsconfig.json").write_text("{}")
    status, out, _ = cli("check", "--json", "app/a.py", "app/entry.ts")
    assert (status, json.loads(out)[0], json.loads(out)[1]["file"]) == (1, vars(found), "a.py")
    assert cli("check", "--checker", "python", "app")[1].startswith("a.py:1:7 error SyntaxError ")


def test_ortet_bundle(cli, tmp_path):
    write_tree(tmp_path, {**PROJECT, "bad.ts": 'import "./gone";'})
    code = ortet.bundle(PROJECT, "entry.ts").code
    assert cli("bundle", "entry.ts") == (0, code, "")
    assert json.loads(cli("bundle", "entry.ts", "--json")[1]) == {"code": code, "diagnostics": []}
    assert cli("bundle", "entry.ts", "--minify", "--format=cjs", "-o", "out.js") == (0, "", "")
    expected = (1, "", 'bad.ts:1:8 error Could not resolve "./gone"\n')
    assert cli("bundle", "bad.ts", "-o", "out.js") == expected
    assert "module.exports=" in (tmp_path / "out.js").read_text()


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["check", "gone.ts"], "cannot open gone.ts"),
        (["check", "--checker", "esbuild"], "is a bundler"),
        (["check", "--root", "lib", "entry.ts"], LEAVES),
        (["check", "--minify"], "unknown option"),
        (["bundle"], "ENTRY"),
        (["bundle", "entry.ts", "-o", "./entry.ts"], "would overwrite the entry entry.ts"),
    ],
)
def test_a_wrong_command_line(cli, tmp_path, args, cause):
    write_tree(tmp_path, PROJECT)
    status, out, err = cli(*args)
    assert (status, out, cause in err) == (2, "", True)


def test_ortet_run_takes_typescript(cli, tmp_path):
    (tmp_path / "a.ts").write_text(
        "\ufeffenum E { A }\r\ntype T = 1;\r\nconsole.log(E[0]);\r\nnull!.x;"
    )
    status, out, err = cli("run", "a.ts")
    assert (status, out, "at a.ts:4:" in err) == (1, "A\n", True)
    status, out, err = cli("run", "--check", "a.ts")
    assert (status, out, "a.ts:4:7 error TS2339" in err) == (1, "", True)
