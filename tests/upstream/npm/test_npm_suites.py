"""Real packages' suites under each test runner, with the counts that node 20 gives.

`make upstream-npm` runs this. The sandbox's npm installs them from the host's registry.
"""

from pathlib import Path

import ortet
import pytest

HERE = Path(__file__).parent
BABEL = '{"plugins": ["@babel/plugin-transform-modules-commonjs"]}'

# The package, the command in a copy of it, and a line of its report.
SUITES = [
    ("complex.js", "mocha tests/*.js", "218 passing"),
    ("minimist", "tape 'test/*.js'", "# pass  153\n"),
    ("@fastify/merge-json-schemas", "node --test", "# pass 142\n"),
    ("css-to-react-native", f"echo '{BABEL}' > .babelrc; jest src", "269 passed, 269 total"),
]


@pytest.fixture(scope="module")
def installed():
    files = {file.name: file.read_bytes() for file in HERE.glob("package*.json")}
    limits = ortet.Limits(timeout=900, memory=1 << 30, disk=1 << 30)
    with ortet.Sandbox(files=files, registries=True, limits=limits) as box:
        box.shell("npm ci && PATH=$PWD/node_modules/.bin:$PATH").check()
        yield box


@pytest.mark.parametrize(("package", "command", "report"), SUITES, ids=[s[0] for s in SUITES])
def test_a_suite_passes(installed, package, command, report):
    with installed.fork() as box:
        result = box.shell(f"cp -r node_modules/{package} copy && cd copy && {command} 2>&1")
    assert result.ok and report in result.stdout, result.stdout


def test_got_reaches_a_server_in_the_sandbox(installed):
    code = """
    import got from 'got';
    import http from 'node:http';
    const server = http.createServer((request, out) => request.pipe(out)).listen(8000);
    console.log(await got.post('http://127.0.0.1:8000', { json: [1] }).json());
    server.close();
    """
    with installed.fork() as box:
        assert box.js(code).check().stdout == "[ 1 ]\n"
