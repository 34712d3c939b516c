"""HTTP to servers in the sandbox: from its own clients, and from the host."""

import asyncio
import gzip
import json
import pickle

import ortet
import pytest
from http_mock import Mock, redirect, response
from support import PATIENCE

# It answers a path that has a file in /tmp with that file's very bytes, and else tells what it got.
SERVER = """
import http.server, json, os, sys
class Handler(http.server.BaseHTTPRequestHandler):
    count = 0
    def answer(self):
        Handler.count += 1
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if os.path.isfile("/tmp" + self.path):
            with open("/tmp" + self.path, "rb") as file:
                self.wfile.write(file.read())
            return self.rfile.read() if self.path == "/stall" else None
        seen = {"method": self.command, "path": self.path, "count": self.count, "size": len(body),
                "body": body[:99].decode(), "random": os.urandom(8).hex(),
                "headers": {name.lower(): value for name, value in self.headers.items()}}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(seen).encode())
    do_GET = do_HEAD = do_POST = answer
http.server.HTTPServer(("", int(sys.argv[1])), Handler).serve_forever()
"""
START = """
import subprocess, sys
quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
server = subprocess.Popen([sys.executable, "-c", source, str(port)], **quiet)
"""

# Each posts "hi" to `url`, and gives the body of the answer.
CLIENTS = {
    "urllib": "import urllib.request; urllib.request.urlopen(url, b'hi').read().decode()",
    "requests": "import requests; requests.Session().post(url, 'hi').text",
    "httpx": "import httpx; httpx.post(url, content='hi').text",
    "httpx-async": "import httpx; (await httpx.AsyncClient().post(url, content='hi')).text",
    "fetch": "await (await fetch(url, {method: 'POST', body: 'hi'})).text()",
    "curl": 'curl -sSL -d hi "$url"',
}
EACH_CLIENT = [pytest.param(n, marks=[pytest.mark.full] * (n == "curl")) for n in CLIENTS]


def post(box, client, url):
    language = {"fetch": "js", "curl": "shell"}.get(client, "python")
    return box.run(CLIENTS[client], language, inputs={"url": url})


def text_of(result):
    return result.check().value or result.stdout


def start(box, port=80):
    box.python(START, inputs={"source": SERVER, "port": port}).check()
    return box


@pytest.fixture
def served(open_box):
    return start(open_box())


# ---- Clients in the sandbox


@pytest.mark.parametrize("client", EACH_CLIENT)
def test_a_server_in_the_sandbox_comes_first_and_gets_no_secret(open_box, http_wheels, client):
    with Mock() as mock:
        box = open_box(
            packages=http_wheels,
            policy={"http": {"allow": [mock.url]}},
            secrets={mock.url: {"Authorization": "Bearer of-the-host-alone"}},
        )
        assert text_of(post(box, client, mock.url)) == "hello"
        assert mock.requests[0].values("authorization") == ["Bearer of-the-host-alone"]

        result = post(start(box, mock.port), client, f"{mock.url}/a?b")
        seen = json.loads(text_of(result))
        assert (seen["method"], seen["path"], seen["body"]) == ("POST", "/a?b", "hi")
        assert "authorization" not in seen["headers"]
        assert not result.calls and len(mock.requests) == 1

        box.python("server.kill(); server.wait()").check()
        assert text_of(post(box, client, mock.url)) == "hello"


@pytest.mark.parametrize("client", ["urllib", "requests", *EACH_CLIENT[-2:]])
def test_a_redirect_that_leaves_the_sandbox_meets_the_policy(open_box, http_wheels, client):
    with Mock() as allowed, Mock() as other:
        files = {
            "/tmp/in": redirect("/there", 303),
            "/tmp/out": redirect(allowed.url),
            "/tmp/off": redirect(other.url),
            "/tmp/loop": redirect("/loop"),
        }
        policy = {"http": {"allow": [allowed.url]}}
        box = start(open_box(packages=http_wheels, policy=policy, files=files))
        seen = json.loads(text_of(post(box, client, "http://localhost/in")))
        assert (seen["method"], seen["path"], seen["size"]) == ("GET", "/there", 0)
        assert text_of(post(box, client, "http://localhost/out")) == "hello"
        refused = post(box, client, "http://localhost/off")
        assert not refused.ok and len(refused.denied) == 1
        assert other.saw_no_connection()
        assert not post(box, client, "http://localhost/loop").ok


def test_a_port_that_nothing_serves_is_refused_as_on_linux(box):
    code = """
import http.client
try:
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("GET", "/")
    connection.getresponse()
except ConnectionRefusedError as error:
    print(error)
"""
    with Mock() as mock:
        printed = box.python(code, inputs={"port": mock.port}).check().stdout
        assert mock.saw_no_connection()
    assert "nothing in this sandbox serves that" in printed and "http.allow" in printed


def test_fetch_decodes_overlaps_and_aborts(served):
    zipped = response(gzip.compress(b"plain" * 9999), headers=["Content-Encoding: gzip"])
    served.files.write("/tmp/zipped", zipped)
    served.files.write("/tmp/stall", b"HTTP/1.1 200 OK\r\n")
    code = """
const get = async (path, init) => (await fetch('http://localhost' + path, init)).text();
const texts = await Promise.all(['/zipped', '/zipped'].map((path) => get(path)));
const stalled = await get('/stall', {signal: AbortSignal.timeout(50)}).catch((error) => error.name);
[texts.map((text) => text.length), stalled, JSON.parse(await get('/')).count]
"""
    assert served.js(code).check().value == [[49995, 49995], "TimeoutError", 4]


@pytest.mark.full
def test_a_script_waits_for_a_port_and_talks_to_it(open_box):
    box = open_box(files={"server.py": SERVER, "/tmp/page": response(b"body\n")})
    script = r"""
(exec 3<>/dev/tcp/localhost/8000) 2>&1 | grep -c 'Connection refused'
(sleep 0.05; exec python3 server.py 8000) >/dev/null 2>&1 &
curl -s --retry 999 --retry-connrefused --retry-delay 0.01 localhost:8000/page
exec 3<>/dev/tcp/127.0.0.1/8000; printf 'GET /page HTTP/1.0\r\n\r\n' >&3; tail -1 <&3
(: >/dev/tcp/nowhere.invalid/80) 2>&1 | grep -c 'for HTTP use curl'
"""
    assert box.shell(script).check().stdout == "2\nbody\nbody\n1\n"


# ---- Requests from the host


def test_a_request_reaches_a_server_that_an_earlier_run_started(served):
    headers = {"X-Name": "é", "Host": "shop.test"}
    answer = served.request("post", "http://localhost/a b?c#d", headers, "text")
    assert (answer.status, answer.reason) == (200, "OK")
    seen = answer.json()
    assert (seen["method"], seen["path"], seen["body"]) == ("POST", "/a%20b?c", "text")
    assert (seen["headers"]["x-name"], seen["headers"]["host"]) == ("é", "shop.test")
    assert asyncio.run(served.arequest("GET", "http://127.0.0.1/")).json()["count"] == 2


IN_THE_INTERPRETER = {
    "thread": """
import http.server, threading
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(b"HTTP/1.0 200 OK\\r\\n\\r\\n" + word)
server = http.server.ThreadingHTTPServer(("", 80), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
""",
    "asyncio": """
import asyncio
async def serve(reader, writer):
    await reader.readuntil(b"\\r\\n\\r\\n")
    await asyncio.sleep(0.001)
    writer.write(b"HTTP/1.0 200 OK\\r\\n\\r\\n" + word)
    writer.close()
server = await asyncio.start_server(serve, "localhost", 80)
""",
}


@pytest.mark.parametrize("kind", IN_THE_INTERPRETER)
def test_the_interpreter_itself_can_serve_between_its_runs(open_box, kind):
    box = open_box()
    box.python(IN_THE_INTERPRETER[kind], inputs={"word": b"first"}).check()
    assert box.request("GET", "http://localhost/").body == b"first"
    branch = box.fork()
    box.python("word = b'second'").check()
    assert box.js("await (await fetch('http://localhost/')).text()").value == "second"
    assert branch.request("GET", "http://localhost/").body == b"first"


def test_headers_match_in_any_case_and_keep_repeats(served):
    served.files.write("/tmp/a", response(b"", "404 Gone", ["Set-Cookie: a", "set-cookie: b"]))
    answer = pickle.loads(pickle.dumps(served.request("GET", "http://localhost/a")))
    assert answer.status == 404
    assert answer.headers == {"Set-Cookie": "a, b", "Content-Length": "0"}
    assert answer.headers["SET-COOKIE"] == answer.headers.get("set-cookie") == "a, b"
    assert answer.headers.get_all("Set-Cookie") == ["a", "b"] and "age" not in answer.headers


def test_bodies_may_be_larger_than_a_socket_holds(served):
    data = bytes(range(256)) * 40_000
    served.files.write("/tmp/large", response(data))
    assert served.request("GET", "http://localhost/large").body == data
    assert (
        served.request("POST", "http://localhost/", body=bytes(9 << 20)).json()["size"] == 9 << 20
    )


CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
FRAMINGS = [
    (CHUNKED + b"1\r\nh\r\n1;x\r\ni\r\n0\r\nTrailer: x\r\n\r\n", b"hi"),
    (b"HTTP/1.1 100 Continue\r\n\r\n" + response(b"hi"), b"hi"),
    (b"HTTP/1.0 200 OK\nA: b\n\nhi", b"hi"),
    (response(b"hi") + b"and more", b"hi"),
    (redirect("/elsewhere"), b"moved"),
    (response(b"\x1f\x8b", headers=["Content-Encoding: gzip"]), b"\x1f\x8b"),
    (b"", "without a response"),
    (b"hello", "not well-formed"),
    (response(b"whole")[:-1], "in the middle"),
    (CHUNKED + b"f" * 20 + b"\r\n", "not well-formed"),
    (response(headers=["Content-Length: 1"]), "not well-formed"),
    (response(headers=["A: b"] * 300), "more than 256 headers"),
    (response(headers=["A: " + "b" * 300_000]), "larger than 256 KiB"),
    (b"HTTP/1.1 101 Switching\r\nUpgrade: a\r\nConnection: upgrade\r\n\r\n", "another protocol"),
]


def test_a_response_is_whole_or_is_an_error_with_its_cause(served):
    for sent, wanted in FRAMINGS:
        served.files.write("/tmp/a", sent)
        if isinstance(wanted, bytes):
            assert served.request("GET", "http://localhost/a").body == wanted
        else:
            with pytest.raises(ortet.RequestError, match=wanted):
                served.request("GET", "http://localhost/a")
    served.files.write("/tmp/stall", response(b"the connection stays open"))
    assert served.request("GET", "http://localhost/stall").body == b"the connection stays open"
    assert served.request("HEAD", "http://localhost/stall").body == b""


@pytest.mark.parametrize("step", [1, 7])
def test_chunks_may_come_in_any_pieces(open_box, step):
    source = f"""
import os, socket
listener = socket.create_server(("", 80))
while peer := listener.accept()[0]:
    sent = open("/tmp/a", "rb").read()
    for at in range(0, len(sent), {step}):
        peer.sendall(sent[at : at + {step}])
        os.sched_yield()
"""
    box = open_box()
    box.python(START, inputs={"source": source, "port": 80}).check()
    chunks = CHUNKED + b"5\r\n0\r\n\r\n\r\n" * 20
    box.files.write("/tmp/a", chunks + b"1;x\r\n!\r\n0\r\nTrailer: x\r\n\r\n")
    assert box.request("GET", "http://localhost/").body == b"0\r\n\r\n" * 20 + b"!"
    box.files.write("/tmp/a", chunks + b"z")
    with pytest.raises(ortet.RequestError, match="not well-formed"):
        box.request("GET", "http://localhost/")


def test_a_request_that_times_out_leaves_the_server_running(served):
    assert served.request("GET", "http://localhost/").json()["count"] == 1
    served.files.write("/tmp/stall", b"")
    with pytest.raises(ortet.Timeout):
        served.request("GET", "http://localhost/stall", timeout=0.2)
    assert served.request("GET", "http://localhost/").json()["count"] == 3


def test_a_request_never_leaves_the_sandbox(open_box):
    with Mock() as mock:
        box = open_box(policy={"http": {"allow": [mock.url]}})
        for _ in "before any run", "after one":
            with pytest.raises(ConnectionRefusedError, match=f"port {mock.port}"):
                box.request("GET", mock.url)
            assert box.python("1 + 1").value == 2
        assert mock.saw_no_connection()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("GET", "/path"), "does not start with http"),
        (("GET", "http://nowhere.invalid/"), "http://localhost"),
        (("GET", "https://localhost/"), "http://localhost"),
        (("GET /", "http://localhost/"), "not a method"),
        (("GET", "http://localhost/", {"A": "b\r\nC: d"}), "line break"),
        (("GET", "http://localhost/", {"A": 1}), "both strings"),
        (("GET", "http://localhost/", "A: b"), "must be a mapping"),
        (("GET", "http://localhost/", None, {}), "bytes or a string"),
    ],
)
def test_a_malformed_request_is_refused_with_its_cause(box, arguments, cause):
    with pytest.raises(ortet.InvalidError, match=cause):
        box.request(*arguments)


def test_requests_fork_roll_back_and_replay(runtime, tmp_path):
    def ask(box):
        return box.request("GET", "http://localhost/").json()

    limits = ortet.Limits(timeout=PATIENCE)
    with ortet.Sandbox(runtime=runtime, limits=limits, record=tmp_path / "journal") as box:
        first = [ask(start(box)), ask(box)]
        assert box.python("import os; os.abort()").rolled_back
        saved = ortet.Snapshot.from_bytes(box.snapshot().to_bytes(), runtime=runtime)
        with saved.fork() as copy:
            later = [ask(copy), ask(box)]
        final = box.snapshot().hash()
    assert [seen["count"] for seen in first + later] == [1, 2, 3, 3]
    assert later[0]["random"] != later[1]["random"]
    with ortet.Replay(tmp_path / "journal", runtime=runtime) as replay:
        runs = [run for run in replay if run.code == "GET http://localhost/"]
        assert [json.loads(run.result.value["body"]) for run in runs] == [*first, later[1]]
        assert replay.snapshot().hash() == final
