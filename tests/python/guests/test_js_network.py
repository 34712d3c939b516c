"""node's servers and clients, where they meet the host. js_cases/network.js has the rest."""

import gzip

import ortet
import pytest
from http_mock import Mock, make_certificate, response
from support import PATIENCE

REQUEST = """
const request = require(url.split(':')[0]).request(url, {method: 'POST', headers: {'X-A': 'b'}});
request.write('in ');
request.end('pieces');
const [answer] = await require('events').once(request, 'response');
const body = await require('stream/consumers').buffer(answer);
[answer.statusCode, answer.headers['content-encoding'], body]
"""
SERVER = """
let count = 0;
const server = require('http').createServer((_, reply) => reply.end(`${++count}`)).listen(3000);
process.on('SIGTERM', () => server.close(() => require('fs').writeFileSync('closed', `${count}`)));
"""


def test_a_request_goes_through_the_gate(open_box):
    packed = gzip.compress(b"hello")
    with Mock() as mock:
        mock.routes["/a"] = response(packed, "201 Created", ["Content-Encoding: gzip"])
        box = open_box(policy={"http": {"allow": [f"{mock.url}/a"]}})
        result = box.js(REQUEST, inputs={"url": f"{mock.url}/a?q"}).check()
        assert result.value == [201, "gzip", packed]
        (seen,) = mock.requests
        assert (seen.target, seen.body, seen.values("x-a")) == ("/a?q", b"in pieces", ["b"])
        refused = box.js(REQUEST, inputs={"url": f"{mock.url}/other"})
        assert "ECONNREFUSED" in refused.error.message
        assert len(mock.requests) == 1


def test_https_goes_through_the_gate(open_box, tmp_path):
    certificate = make_certificate(tmp_path, "IP:127.0.0.1")
    with Mock(certificate) as mock:
        box = open_box(policy={"http": {"allow": [mock.url]}}, ca_file=certificate[0])
        assert box.js(REQUEST, inputs={"url": mock.url}).check().value == [200, None, b"hello"]
    assert box.js(REQUEST, inputs={"url": "https://denied.invalid/"}).error.type == "HTTPDenied"


def test_a_server_in_the_background_forks_and_saves(open_box, runtime):
    box = open_box(files={"server.js": SERVER}, limits=ortet.Limits(timeout=PATIENCE))
    start = "require('child_process').spawn('node', ['server.js'], {stdio: 'ignore'})"
    box.js(f"var child = {start}; child.unref()").check()
    url = "http://localhost:3000"
    assert box.request("GET", url).body == b"1"
    with box.fork() as fork:
        assert [fork.request("GET", url).body for _ in range(2)] == [b"2", b"3"]
    with ortet.Snapshot.from_bytes(box.snapshot().to_bytes(), runtime=runtime).fork() as copy:
        assert copy.js(f"await (await fetch('{url}')).text()").value == "2"
    box.js("child.kill(); child.ref()").check()
    assert box.files.read("closed") == b"1"
    assert box.processes == []


@pytest.mark.parametrize("ending", ["throw new Error('no')", "process.exit(1)"])
def test_a_failed_run_frees_its_port(box, ending):
    listen = "var server = require('net').createServer().listen(3000)"
    assert not box.js(f"{listen}; setImmediate(() => {{ {ending} }})").ok
    box.js(f"{listen}; await new Promise(setImmediate); server.close()").check()


def test_each_run_reports_its_own_tests(box):
    for name in "first", "second":
        report = box.js(f"require('node:test')('{name}', () => {{}})").check().stdout
        assert f"ok 1 - {name}" in report
        assert "# tests 1\n" in report


def test_forks_draw_their_own_random_numbers(box):
    draw = "[crypto.randomUUID(), crypto.randomInt(2 ** 47)]"
    box.js(draw).check()
    with box.fork() as a, box.fork() as b:
        assert not set(a.js(draw).check().value) & set(b.js(draw).check().value)
