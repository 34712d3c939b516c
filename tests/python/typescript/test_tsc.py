"""The commands `tsc` and `node file.ts`."""

import ortet
import pytest
from support import run_host

pytestmark = pytest.mark.full

PROJECT = {
    "app/tsconfig.json": '{"compilerOptions": {"outDir": "out", "rootDir": "src"}}',
    "app/package.json": '{"type": "module"}',
    "app/src/shape.ts": "export enum Kind { Round = 2 }\nexport interface Shape { kind: Kind }",
    "app/src/main.ts": "import { Kind, Shape } from './shape.js';\n"
    "const shape: Shape = { kind: Kind.Round };\nconsole.log(shape);",
}


@pytest.fixture
def project(open_box):
    box = open_box()
    for name, text in PROJECT.items():
        box.files.write(name, text)
    box.shell("cd app").check()
    return box


def test_tsc_compiles_a_project(project):
    assert project.shell("tsc && node out/main.js").check().stdout == "{ kind: 2 }\n"


def test_tsc_reports_type_errors(project):
    result = project.shell("echo 'export const n: number = \"1\"' > src/bad.ts; tsc --noEmit")
    assert result.stdout.startswith("src/bad.ts(1,14): error TS2322: Type 'string' is not")
    assert not result.ok


def test_node_runs_a_typescript_file(project):
    assert project.shell("node src/main.ts").check().stdout == "{ kind: 2 }\n"


@pytest.mark.parametrize(
    ("code", "problem"),
    [
        ("type A = 1;\n\nconst a: any = require('path').none;\na.b", "TypeError"),
        ("type A = 1;\n\nexport {};\nenum {", "SyntaxError"),
    ],
)
def test_an_error_has_the_line_of_the_typescript(open_box, code, problem):
    result = open_box().shell("cat > a.ts; node a.ts", stdin=code)
    assert problem in result.stderr and "/home/user/a.ts:4:" in result.stderr
    assert result.exit_code == 1


def test_a_sandbox_that_ran_tsc_is_saved_and_replayed(open_box, tmp_path):
    box = open_box(record=tmp_path / "journal")
    box.shell("echo 'let n: number = 1' > a.ts; tsc a.ts").check()
    (tmp_path / "saved").write_bytes(box.snapshot().to_bytes())
    code = """
        import ortet, sys
        saved = ortet.Snapshot.from_bytes(open(sys.argv[1], "rb").read())
        print(saved.fork().shell("tsc --version; grep -c number a.js").stdout.split()[::2])"""
    assert run_host(code, tmp_path / "saved") == "['Version', '0']\n"
    box.close()
    assert [result.ok for result in ortet.replay(tmp_path / "journal")] == [True]
