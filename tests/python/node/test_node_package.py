"""The Node package. Its own tests are in tests/node; these run them, and meet it from Python."""

import json
import re
import shutil
import tarfile
from pathlib import Path

import ortet
import pytest
from manual import examples_of
from node_support import NODE, add_packages, install_tools
from support import GUESTS, ROOT, run

pytestmark = pytest.mark.full

SUITES = sorted(path.name for path in ROOT.glob("tests/node/*.test.js"))


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return add_packages(tmp_path_factory.mktemp("project"))


def node(source, cwd, program=NODE, **options):
    prelude = "import { Sandbox, Snapshot } from 'ortet';\n"
    return run([program, "--input-type=module", "-e", prelude + source], cwd=cwd, **options)


@pytest.fixture(autouse=True)
def with_the_python_pack(monkeypatch):
    monkeypatch.setenv("ORTET_GUESTS", str(GUESTS / "python"))


@pytest.mark.parametrize("suite", SUITES)
def test_suite(suite, project):
    report = run([NODE, "--test-reporter=tap", suite], cwd=project)
    assert re.search(r"^# pass [1-9]", report, re.M)


def test_the_types_serve_a_user(project):
    flags = "--noEmit --strict --skipLibCheck --target esnext --module nodenext".split()
    run([NODE, "node_modules/typescript/bin/tsc", *flags, "types.ts"], cwd=project)


def test_the_types_declare_what_is_exported(project):
    declared = re.findall(
        r"^export (?:class|const) (\w+)", (ROOT / "node/index.d.ts").read_text(), re.M
    )
    listing = "console.log(JSON.stringify(Object.keys(await import('ortet'))))"
    assert json.loads(node(listing, project)) == sorted(declared)


def test_snapshots_and_journals_cross_with_python(project, box, runtime):
    box.python("n = 6")
    box.snapshot().save(project / "from-python")
    source = """
        const base = await Snapshot.load('from-python');
        const box = base.fork({ tools: { seven: async () => 7 }, record: 'journal' });
        (await box.python('n *= tools.seven(); n')).check();
        await box.snapshot().save('from-node');
        box.close();
        console.log(await base.hash());"""
    assert node(source, project) == f"{box.snapshot().hash()}\n"
    with ortet.Snapshot.load(project / "from-node", runtime=runtime).fork() as fork:
        assert fork.python("n").value == 42
    assert [each.value for each in ortet.replay(project / "journal", runtime=runtime)] == [42]


def test_the_manual():
    with examples_of("node-package.md") as page:
        add_packages(Path.cwd())
        page.write({"repo/notes.txt": "to do\n"})
        assert "pack_npm.py" in page.dry_make("Installing")
        sections = ["The Node package", "Runs", "Tools and approvals", "Files and snapshots"]
        program = "".join(page.text(each, "js") for each in [*sections, "Vercel's AI SDK"])
        program, count = re.subn(r"(.*); // => (.*)", r"assert.deepEqual(\1, \2);", program)
        assert count == program.count("assert.deepEqual") > 0 and "// =>" not in program
        page.write(
            {
                "page.js": "import assert from 'node:assert/strict';\n"
                "import { scriptedModel } from './scripted_model.js';\n"
                f"const model = scriptedModel([[{{ code: '2 * n' }}]]);\n{program}"
                "console.log(text, model.doGenerateCalls[1].prompt[2].content[0].output.value);"
            }
        )
        assert run([NODE, "page.js"]) == 'Done. {"ok":true,"text":"6"}\n'
        assert Path("repo/notes.txt").read_text() == "to do\ndone\n"


@pytest.mark.packaging
def test_the_tarballs_run_the_main_job_with_no_compiler(tmp_path):
    tarballs = sorted(ROOT.glob("dist/ortet-*.tgz"))
    assert len(tarballs) == 3, "run `make npm`"
    for tarball in tarballs:
        with tarfile.open(tarball) as opened:
            manifest = json.load(opened.extractfile(opened.next()))
        assert manifest.keys().isdisjoint({"scripts", "dependencies"})

    install_tools()
    env = {"PATH": str(NODE.parent), "HOME": str(tmp_path)}
    options = {"cwd": tmp_path, "env": env}
    (tmp_path / "package.json").write_text("{}")
    install = [NODE.with_name("npm"), "install", "--offline", "--no-audit"]
    run([*install, ROOT / f"dist/ortet-{ortet.__version__}.tgz"], **options)
    shutil.copy(ROOT / "examples/demo.mjs", tmp_path)
    printed = run([NODE, "demo.mjs"], **options)
    assert re.findall(r"failed \((\w+)\)", printed) == ["exception", "timeout"]
    assert re.search(r'best of the 40 .*Tomorrow: \$[\d,.]+, by "same weekday', printed, re.S)
    hint = "await new Sandbox().shell('').catch((error) => console.log(error.message))"
    assert "ortet-shell" in node(hint, **options)

    run([*install, *tarballs], **options)
    source = """const box = new Sandbox();
        console.log((await box.shell('python3 -c "print(6)" | tr 6 7')).stdout.trim(),
                    (await box.ts('const n: number = 6; n', { check: true })).value);"""
    assert node(source, **options) == "7 6\n"
    maps = "await new Sandbox().js('1'); console.log(fs.readFileSync('/proc/self/maps', 'utf8'))"
    assert "guest.so" in node(f"import fs from 'node:fs'; {maps}", **options)
    assert run([NODE, "-p", "require('ortet').version"], **options) == f"{ortet.__version__}\n"
    assert [path for path in tmp_path.glob(".cache/**/*") if path.stat().st_size > 1 << 20] == []
