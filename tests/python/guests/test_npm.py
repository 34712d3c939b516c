"""The real npm in a sandbox, against a registry on loopback."""

import base64
import hashlib
import io
import json
import tarfile

import pytest
from http_mock import Mock, response

pytestmark = pytest.mark.full

GREET = {
    "index.js": "module.exports = `hello ${require('@acme/base')}`",
    "cli.js": "#!/usr/bin/env node\nconsole.log(require('.'), ...process.argv.slice(2))",
}
TESTS = """
import assert from 'node:assert';
import test from 'node:test';
import greeting from 'greet';
test('it greets', () => assert.equal(greeting, process.env.EXPECTED));
"""


def publish(server, name, versions, files, **fields):
    described = {}
    for version in versions:
        manifest = {"name": name, "version": version, **fields}
        with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
            for path, text in {"package.json": json.dumps(manifest), **files}.items():
                member = tarfile.TarInfo(f"package/{path}")
                member.size = len(text)
                archive.addfile(member, io.BytesIO(text.encode()))
        path = f"/npm/{name}/-/{version}.tgz"
        server.routes[path] = response(data.getvalue())
        digest = base64.b64encode(hashlib.sha512(data.getvalue()).digest()).decode()
        dist = {"tarball": server.url + path, "integrity": f"sha512-{digest}"}
        described[version] = {**manifest, "dist": dist}
    page = {"name": name, "versions": described, "dist-tags": {"latest": versions[-1]}}
    server.routes[f"/npm/{name.replace('/', '%2F')}"] = response(json.dumps(page).encode())


@pytest.fixture
def registry():
    with Mock() as server:
        base = {"index.js": "module.exports = require('./package.json').version"}
        publish(server, "@acme/base", ["1.0.0", "1.1.0", "2.0.0"], base)
        fields = {"bin": {"greet": "cli.js"}, "dependencies": {"@acme/base": "^1"}}
        publish(server, "greet", ["1.0.0"], GREET, scripts={"install": "touch built"}, **fields)
        server.routes["/npm/absent"] = response(status="404 Not Found")
        yield server


@pytest.fixture
def granted(open_box, registry):
    return open_box(registries={"npm": f"{registry.url}/npm"})


def run(box, script):
    return box.shell(f"(set -e; {script})").check().stdout


def test_a_project_is_installed_run_and_tested(granted, registry):
    scripts = {"test": "node --test", "hi": "greet"}
    granted.files.write("package.json", json.dumps({"type": "module", "scripts": scripts}))
    granted.files.write("test/greet.js", TESTS)
    assert "added 2 packages" in run(granted, "npm install greet; ls node_modules/greet/built")
    assert granted.js("require('greet')").check().value == "hello 1.1.0"
    with granted.fork() as fork:
        assert run(fork, "npm run -s hi -- you") == "hello 1.1.0 you\n"
        assert "# pass 1\n" in run(fork, "EXPECTED='hello 1.1.0' npm test")
        assert fork.shell("EXPECTED=bye npm test").exit_code == 1

    publish(registry, "@acme/base", ["1.1.0", "1.2.0"], {"index.js": "changed"})
    tampered = granted.fork().shell("rm -r /tmp/npm-cache; npm ci")
    assert (tampered.exit_code, "EINTEGRITY" in tampered.stderr) == (1, True)
    assert run(granted, "npm ci -s; node_modules/.bin/greet") == "hello 1.1.0\n"


def test_npx_and_global_commands(granted):
    assert run(granted, "npx --yes greet there") == "hello 1.1.0 there\n"
    assert run(granted, "npm install -gs greet; greet") == "hello 1.1.0\n"


def test_a_missing_package_is_named(granted):
    result = granted.shell("npm install absent")
    assert (result.exit_code, "E404" in result.stderr) == (1, True)


def test_without_a_grant_npm_says_how_to_get_one(open_box, registry):
    result = open_box().shell(f"npm install --registry {registry.url}/npm greet")
    assert (result.exit_code, "registries=True" in result.stderr) == (1, True)
    assert not registry.requests
