"""The examples of the manual, a test for each page; see manual.py.

building.md is in test_install.py, and the pages that need extras are in tests/extras.
"""

import hashlib
import json
import re
import shutil
import sys
import zipfile
from pathlib import Path

import ortet
import pytest
import wasmtime
from http_mock import Mock, response
from manual import PAGES, Page, blocks_of, examples_of
from support import ROOT, run
from wasm_support import built_from_c

SALES = "day,units\n1,3\n2,5"
PUBLIC_API = "https://api.example.com"


def orders(customer: str, limit: int = 2) -> list[int]:
    """Orders of one customer."""
    return [120, 80, 45][:limit]


def refund(order: str = "", amount: float = 0) -> bool:
    return True


@pytest.fixture
def api():
    with Mock() as mock:
        mock.routes["/v1/items"] = response(b'["tea"]')
        yield mock


def test_each_page_with_examples_has_a_test():
    tests = "".join(file.read_text() for file in ROOT.glob("tests/**/test_*.py"))
    tested = set(re.findall(r'with examples_of\("(.*?)"\) as page', tests))
    assert {page.name for page in PAGES if any(blocks_of(page))} - tested == set()


def test_each_program_in_examples_has_a_test():
    tests = "".join(file.read_text() for file in ROOT.glob("tests/**/test_*.py"))
    names = [path.name for path in (ROOT / "examples").glob("[!_.]*")]
    assert [name for name in names if not re.search(f'["/]{name}["/]', tests)] == []


def test_an_example_that_is_left_out_fails():
    with pytest.raises(AssertionError, match=r"examples at cli\.md:\d+"), examples_of("cli.md"):
        pass


@pytest.mark.parametrize(
    ("method", "block", "complaint"),
    [
        ("python", "python\n6 * 7  # => 41", "says 41, but it gives 42"),
        ("python", "python\nif True:\n    print(6)\n# => 7", "says 7, but it gives 6"),
        ("python", "python\nx = 6  # => 6", "must follow an expression"),
        ("python", "python\nbox.python('1 / 0')", "ZeroDivisionError"),
        ("shell", "sh\necho 6  # => 7", "printed: 6"),
        ("shell", "sh\nfalse\ntrue", "status 1"),
    ],
)
def test_a_wrong_example_fails(method, block, complaint, box, tmp_path, monkeypatch):
    (tmp_path / "page.md").write_text(f"# Title\n\n```{block}\n```\n")
    page = Page(tmp_path / "page.md", monkeypatch)
    page.names["box"] = box
    with pytest.raises(AssertionError, match=complaint):
        getattr(page, method)("Title")


def test_cli():
    with examples_of("cli.md") as page:
        page.write({"analysis.py": "print(input())", "sales.csv": SALES})
        page.write({"report.js": "console.log(process.argv.slice(2).join())"})
        *lines, last = page.shell("The command line").splitlines()
        assert lines == ["day,units", "--year,2026", "[ 1, 2, 3 ]"]
        assert json.loads(last)["value"] == 5050
        assert page.shell("Sessions") == "42\n"


def test_files():
    with examples_of("files.md") as page:
        page.python("Files, mounts, packages and archives", data=SALES)
        page.write({"data/a": "", "repo/notes.txt": "to do\n", "mylib/__init__.py": "n = 6"})
        page.python("What a run changed")
        page.python("Mounts")
        assert "+done\n" in page.python("Overlays")
        assert Path("repo/notes.txt").read_text() == "to do\ndone\n"

        Path("wheels").mkdir()
        with zipfile.ZipFile("wheels/sympy-1.14.0-py3-none-any.whl", "w") as wheel:
            wheel.writestr("sympy/__init__.py", "n = 7")
            wheel.writestr(
                "sympy-1.14.0.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n"
            )
        page.python("Packages")
        assert page["box"].python("import mylib, sympy; mylib.n * sympy.n").value == 42

        page["box"].files.write("a.txt", "kept")
        page["box"].files.export("agent.db")
        page.python("Archives", other=ortet.Sandbox())
        assert page["other"].files.read("/data/a.txt") == b"kept"
        assert "a.txt" in run(["tar", "tzf", "work.tar.gz"])


@pytest.mark.full
def test_packages():
    source = """#include <Python.h>
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "fast"};
    PyMODINIT_FUNC PyInit_fast(void) { return PyModule_Create(&definition); }"""
    with examples_of("packages.md") as page, pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "guests")
        from builder import lock, sources

        # pip chooses among the pinned wheels, in place of an index.
        Path("pinned").mkdir()
        needed = "pydantic-2 pydantic-core annotated-types typing-inspection typing-extensions"
        for name in needed.split():
            shutil.copy(sources.download(name), f"pinned/{lock.source(name).pypi}")
        page.shell("Native wheels", {"--quiet": "--quiet --no-index --find-links pinned"})
        page.python("Native wheels")
        page.write({"fast.c": source})
        page.python("Building a library")


def test_guests(rpn_guest):
    with examples_of("guests.md") as page:
        shutil.copytree(rpn_guest, "mine")
        page.write({"mine/guest.json": page.text("The ABI", "json")})
        with ortet.Sandbox(runtime=ortet.Runtime(guests="mine")) as box:
            assert box.run("6 36 +", "rpn").value == 42
        assert '--guest="path/to/folder"' in page.dry_make("Checking a guest")


def test_http(api):
    with examples_of("http.md") as page:
        page.python("HTTP", {PUBLIC_API: api.url}, token="secret")
        assert [each.values("authorization") for each in api.requests] == [["Bearer secret"]] * 2


def test_javascript(api):
    with examples_of("javascript.md") as page:
        box = ortet.Sandbox(
            files={"sales.csv": SALES},
            tools={"orders": orders, "add": lambda a, b: a + b},
            policy={"http": {"allow": [api.url]}},
        )
        page.python("JavaScript", box=box)
        box.js(page.text("Tools and HTTP", "js", {PUBLIC_API: api.url})).check()
        assert box.js("[orders, sum, page]").value == [[120, 80], 3, ["tea"]]


def test_modules():
    math = """(module (func (export "add") (param i32 i32) (result i32)
                (i32.add (local.get 0) (local.get 1))))"""
    logger = """(module (import "env" "log" (func $log (param i32 i32)))
                  (import "env" "now" (func $now (result f64))) (memory 1) (data (i32.const 8) "hi")
                  (func (export "_initialize") (drop (call $now))
                    (call $log (i32.const 8) (i32.const 2))))"""
    declarations = """ortet_module *module; const ortet_function *add; ortet_instance *instance;
                      ortet_error err;"""
    with examples_of("modules.md") as page:
        page.write({"math.wasm": wasmtime.wat2wasm(math), "notes.txt": "a\nb\nc\n"})
        shutil.copy(built_from_c("wc"), "wc.wasm")
        assert page.python("Plain modules", text="a\nb\n") == "2\n 0\n"
        assert page.shell("Plain modules") == "42\n3\n"
        assert page.c("Plain modules", declarations, 'printf("%d", (int)sum.as.integer);') == "42"
        assert page.python("Imports", module=ortet.Module(logger)) == "hi\n"


def test_policy():
    with examples_of("policy.md") as page:
        page.python("Tools and policy")
        assert page["result"].value is True
        grants = {"tools": [page["refund"]], "policy": page["policy"]}
        box = ortet.Sandbox(**grants)
        denial = box.python("tools.refund('o-17', 900)").error.message
        assert f"{denial}\n" == page.text("The way of a call")
        assert page.text("Telling the model", "python") in box.describe()

        box = ortet.Sandbox(tools=[orders, refund], policy=page.text("Policies", "json"))
        assert box.python("tools.refund('o-17', tools.orders('c1')[0])").pending
        misspelt = {"tools": {"refund": {"args": {"properties": {"amonut": {}}}}}}
        with pytest.raises(ortet.PolicyError, match=re.escape(page.text("Policies").strip())):
            ortet.Sandbox(tools=[refund], policy=misspelt)
        with pytest.raises(ortet.PolicyError, match=re.escape(page.text("Misspelt names").strip())):
            ortet.Sandbox(tools=[refund], policy={"tools": {"*": {}, "refnud": {"approve": True}}})

        rule = page.json("Where a policy is stricter than JSON Schema")
        box = ortet.Sandbox(tools={"f": lambda **any: 1}, policy={"tools": {"f": {"args": rule}}})
        calls = ["tools.f()", "tools.f(limit=100)", "tools.f(limit=101)"]
        assert [box.python(call).ok for call in calls] == [True, True, False]

        traced = []
        page.python("Chains", trace=traced.append, is_open=bool, entered_code=7, sent_code=7)
        assert (page["result"].value, len(traced)) == (True, 1)
        page.python("Slow tools")
        page.python("Many tools")


@pytest.mark.full
def test_processes():
    with examples_of("processes.md") as page:
        shutil.copy(built_from_c("wc"), "convert.wasm")
        page.python("Processes and commands", box=ortet.Sandbox())
        assert page["box"].shell("seq 3 > a; convert -l a").stdout == "3\n"
        page.python("multiprocessing and os.fork")


@pytest.mark.full
def test_background(box):
    with examples_of("background.md") as page:
        page.python("Background processes", box=box)


@pytest.mark.full
def test_git(box):
    with examples_of("git.md") as page:
        page.python("git", box=box)


def test_threads():
    with examples_of("threads.md") as page, ortet.Sandbox() as box:
        code = page.text("Threads, signals and resource limits", "python")
        assert box.python(code).check().stdout == "stopped\n"


def test_python():
    policy = {"tools": {"orders": {}, "refund": {"max_calls": 0}}}
    with examples_of("python.md") as page:
        box = ortet.Sandbox(tools=[orders, refund], policy=policy)
        output = box.python(page.text("Tools", "python")).check().stdout
        assert "Orders of one customer." in output and "denies this call to refund" in output
        assert box.python("rows == a == b == [120, 80]").value


def test_python_api():
    with examples_of("python-api.md") as page:
        output = page.python("The Python API", failures=["exception"])
        assert output.startswith("[1, 2, 3]\n") and "IndexError" in output
        page.python("Tools", search=lambda words, user: user)
        assert page["box"].python("tools.find('printers')").value == "ann"
        page.python("Approvals and steps", refund=refund, ask_someone=lambda tool, args: True)
        assert page["result"].value is True
        page.python("Beam search")

        with ortet.Sandbox(record="agent.journal") as box:
            for code in "n = 0", "n += 1", "n += 1", "n += 1; n":
                box.python(code)
        assert page.python("Replay", tools=[orders]) == "4 n += 1; n 3\n"
        assert page["box"].python("n").value == 2
        page.python("Mounts")


@pytest.mark.full
def test_science():
    source = """#include <Python.h>
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "geo._fast"};
    PyMODINIT_FUNC PyInit__fast(void) { return PyModule_Create(&definition); }"""
    # Linking and compiling a whole pack takes minutes, so the recipe stops short of that.
    compile_the_extension = f"""if True:
        import sys, unittest.mock
        sys.path.insert(0, {str(ROOT / "guests")!r})
        from mine import recipe
        with unittest.mock.patch("science.recipe.assemble", autospec=True) as assemble:
            recipe.build()
        print(*(file.name for file in assemble.call_args.kwargs["modules"][0].iterdir()))"""
    with examples_of("science.md") as page:
        page.python("numpy, pandas and plots", data=SALES, Path=Path)
        assert Path("sales.png").read_bytes().startswith(b"\x89PNG")
        with zipfile.ZipFile("report.docx") as report:
            assert b"grow by 2.0 units" in report.read("word/document.xml")
        assert page.dry_make("The libraries' own tests").count("upstream/run.py --") == 3

        section = "Linking another C extension"
        page.write({"mine/recipe.py": page.text(section, "python"), "mine/src/fast.c": source})
        assert "geo._fast.o" in run([sys.executable, "-B", "-c", compile_the_extension])
        assert "build mine" in page.dry_make(section, {"geo._fast": "numpy"})


@pytest.mark.full
def test_shell():
    with examples_of("shell.md") as page:
        page.python("The shell", box=ortet.Sandbox(tools=[orders]))
        output = page["box"].shell("set -e -o pipefail\n" + page.text("tool", "sh")).check().stdout
        assert output.startswith("3\n[120,80]\n") and "Orders of one customer." in output
        assert page["box"].shell("cat a.json b.json").stdout == "[120,80]\n" * 2


def test_snapshots():
    make_a_box = "ortet_sandbox *box; ortet_sandbox_new(&box, runtime, NULL, NULL);"
    with examples_of("snapshots.md") as page:
        page.python("Save and load")
        assert page.shell("Save and load").startswith("1\n")
        assert page.c("Save and load", make_a_box, 'printf("%d", copy != NULL);') == "1"
        page.python("Differences")
        assert page["later"].fork().python("table[7]").value == "seven"
        assert len(page["small"]) < len(page["base"].to_bytes()) / 10
        page.python("Paused runs")

        page.python("Record and replay")
        assert [type(result.value) for result in page["results"]] == [type(None), list]
        page.write({"script.py": "import random; x = random.random(); print(x)"})
        (printed,) = set(page.shell("Record and replay").splitlines())
        assert ortet.Snapshot.load("after-1.ortet").fork().python("x").text == printed

        page.python("Portable journals")
        page.shell("Portable journals")
        for name in "portable.journal.1", "portable.journal", "agent.journal":
            assert [guest["embedded"] for guest in ortet.inspect(name)["guests"]] == [True]


@pytest.mark.full
@pytest.mark.timeout(1800)  # It may have to fetch Rust and build the guest.
def test_sockets():
    with examples_of("sockets.md") as page:
        page.python("Sockets and servers")


def test_stores(api):
    def keep(request):
        api.routes[request.target] = response(request.body)
        return response()

    api.routes["/reports/2026/in/numbers"] = response(b"40 2")
    api.routes["/reports/2026/out/total"] = api.routes["/reports/2026/sessions/42"] = keep
    with examples_of("stores.md") as page:
        page.patch.setenv("AWS_ENDPOINT_URL_S3", api.url)
        page.python("Object stores")
        assert page["store"].get("out/total") == b"42"
        page.write({"report.py": "store.put('out/b', store.get('in/a'))", "data/in/a": "kept"})
        page.shell("Object stores")
        assert Path("data/out/b").read_text() == "kept"
        page.python("Several writers")
        page.python("Several writers")

        page.write({"path/to/repository/a.txt": ""})
        git = "git -C path/to/repository -c user.name=Tester -c user.email=tester@example.com"
        for words in "init", "add .", "commit --no-gpg-sign -m First":
            run(f"{git} {words}".split())
        assert re.search(r" First\n.*a\.txt", page.shell("In plain modules"))


def test_testing():
    with examples_of("testing.md") as page:
        commands = page.dry_make("Fuzzers", {" fuzz": " fuzz CLANG=clang"})
        assert "-max_total_time=600" in commands and "in paths policy;" in commands


@pytest.mark.full
def test_typescript(rpn_guest):
    with examples_of("typescript.md") as page:
        page.patch.setattr(ortet._runtime, "_shared", {})  # The page adds compilers to it.
        title = "TypeScript, checkers and bundlers"
        page.write({"path/to/app/src/main.ts": "console.log(1 as number)"})
        page.python(title, box=ortet.Sandbox(tools=[orders]))
        page.write({"src/entry.ts": "console.log('bundled');\nexport const n: string = 1;"})
        page.write({"script.ts": "const n: number = 6; console.log(n * 7)"})
        assert page.shell(title) == "42\n"
        assert "bundled" in Path("out.js").read_text()

        probe = {"a.ts": "import './b.ts'; [1].toSorted(); (x) => [1].at(x)", "b.ts": ""}
        settings = json.dumps({"compilerOptions": page.json("Checking with tsgo")})
        found = ortet.check(probe)
        assert len(found) == 2 and ortet.check({**probe, "tsconfig.json": settings}) == found

        module = Path(shutil.copy(rpn_guest / "guest.wasm", "mine.wasm"))
        digest = hashlib.sha256(module.read_bytes()).hexdigest()
        page.python("Adding a compiler", {"9f86d0...": digest})
        assert "mine" in ortet.bundlers()
        (found,) = ortet.check({"a.txt": "done\nTODO"}, "a.txt", checker="todo")
        assert (found.line, found.message) == (2, "unfinished")


def test_values():
    with examples_of("values.md") as page:
        page.python("Values")


def test_the_architectures_diagrams_use_its_words():
    with examples_of("architecture.md") as page:
        parts, states = page.text("The parts of a sandbox", "text"), page.text("One run", "text")
    prose = (ROOT / "docs/architecture.md").read_text()
    boxes = re.findall(r"\+- (\w+) -", parts)
    assert boxes and all((ROOT / "src" / box).is_dir() for box in boxes)
    table = prose.partition("| State |")[2].partition("\n\n")[0]
    described = re.findall(r"^\| ([a-z ]+) \|", table, re.M)
    assert described and all(state in states for state in described)
