"""The `tool`, `curl` and `wget` commands."""

import email
import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import pytest
from http_mock import Mock, make_certificate, response


def search(
    text: str,
    limit: int = 5,
    exact: bool = False,
    tag_names: list[str] | None = None,
    more: Any = None,
) -> list:
    """Finds things."""
    return [text, limit, exact, tag_names, more]


def broken() -> None:
    raise ValueError("no stock")


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("--text 12 --limit 3", ["12", 3, False, None, None]),
        ("--exact --text='a \"é\"' --limit=-1", ['a "é"', -1, True, None, None]),
        ("true 7 --exact false", ["true", 7, False, None, None]),
        ("--text --x --tag-names 1", ["--x", 5, False, ["1"], None]),
        ("a --tag_names b --tag_names c", ["a", 5, False, ["b", "c"], None]),
        ("a --tag-names '[\"b\"]' --more word", ["a", 5, False, ["b"], "word"]),
        (
            f"a --more '{{\"k\": [0.1, {-(10**30)}]}}'",
            ["a", 5, False, None, {"k": [0.1, -(10**30)]}],
        ),
        ('--json - <<< \'{"text": "a\\nb"}\'', ["a\nb", 5, False, None, None]),
    ],
)
def test_tool_arguments_follow_the_signature(open_box, words, expected):
    result = open_box(tools=[search]).shell(f"tool search {words}")
    assert result.ok, result.stderr
    assert json.loads(result.stdout) == expected


def test_tool_failures_name_their_cause(open_box):
    rules = {"broken": {}, "search": {"args": {"properties": {"limit": {"maximum": 9}}}}}
    box = open_box(tools=[search, broken], policy={"tools": rules})
    for words, status, cause in [
        ("broken", 1, "ValueError: no stock"),
        ("search a --limit 10", 1, "ToolDenied"),
        ("search a --limit many", 1, "limit"),
        ("nosuch", 1, "nosuch"),
        ("search --text", 2, "needs a value"),
        ("search --json 1", 2, "JSON object"),
        ("search $'\\xff'", 2, "UTF-8"),
    ]:
        result = box.shell(f"tool {words}")
        assert (result.exit_code, result.stdout, cause in result.stderr) == (status, "", True), (
            words
        )
    assert "search(text: str, limit: int = 5" in box.shell("tool").stdout
    assert box.shell("tool search --help").stdout.endswith("Finds things.\n")


def test_tools_run_as_jobs(open_box):
    result = open_box(tools=[search]).shell(
        "for i in 1 2 3; do tool search $i > $i.json & done; wait; jq -r '.[0]' ?.json"
    )
    assert (result.stdout, len(result.calls)) == ("1\n2\n3\n", 3)


class Echo(BaseHTTPRequestHandler):
    """Answers /NNN with that status, and describes the request."""

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        seen = {"method": self.command, "path": self.path, "body": body, **self.headers}
        content = json.dumps(seen).encode()
        self.server.count += 1
        if self.path == "/slow":
            self.server.closing.wait()
            return
        self.send_response(int(self.path[1:]) if self.path[1:].isdigit() else 200)
        self.send_header("Location", "/moved")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = answer

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        server.count, server.closing = 0, threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


@pytest.fixture
def web(open_box, server):
    policy = {"http": {"allow": [server.url]}}
    return open_box(policy=policy, env={"U": server.url}, files={"data": "a b\nc\n"})


FORM = "application/x-www-form-urlencoded"


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("-fsSL $U/302", {"method": "GET", "path": "/moved", "Accept": "*/*"}),
        ("${U#http://}/302", {"path": "/302"}),
        ("$U/ -d a=1 --data b=2", {"method": "POST", "body": "a=1&b=2", "Content-Type": FORM}),
        ("-d @data $U/", {"body": "a bc"}),
        ("--data-binary @- $U/ < data", {"body": "a b\nc\n"}),
        ("--data-raw @data -XDELETE $U/", {"method": "DELETE", "body": "@data"}),
        ("-G --data-urlencode 'q=a é&' $U/?x=1", {"path": "/?x=1&q=a+%C3%A9%26", "body": ""}),
        ("--json '{}' $U/", {"Content-Type": "application/json", "Accept": "application/json"}),
        ("-H 'Content-Type: a/b' -H 'X-A:1' -d x $U/", {"Content-Type": "a/b", "X-A": "1"}),
        ("-u me:pw -A bot $U/", {"Authorization": "Basic bWU6cHc=", "User-Agent": "bot"}),
        ("-T data $U/to/", {"method": "PUT", "path": "/to/data", "body": "a b\nc\n"}),
        ("-o out/f --create-dirs $U/a; cat out/f", {"path": "/a"}),
        ("-k4 --http1.1 --proto =https,http --limit-rate 1M -C - $U/a", {"path": "/a"}),
        ("-L --max-redirs 1 $U/302", {"path": "/moved"}),
        ("--remote-name-all --output-dir /tmp $U/a $U/b; cat /tmp/b", {"path": "/b"}),
        ("-O $U/name.json?x; cat name.json", {"path": "/name.json?x"}),
    ],
)
def test_curl_sends_what_the_real_one_would(web, words, expected):
    result = web.shell(f"curl {words}")
    assert result.ok, result.stderr
    assert json.loads(result.stdout).items() >= expected.items()


def test_curl_posts_a_form(web):
    seen = json.loads(web.shell("curl -F a=1 -F 'f=@data;type=text/csv' $U/").stdout)
    form = email.message_from_string(f"Content-Type: {seen['Content-Type']}\n\n{seen['body']}")
    parts = [(p.get_filename(), p["Content-Type"], p.get_payload()) for p in form.get_payload()]
    assert parts == [(None, None, "1"), ("data", "text/csv", "a b\nc\n")]


def test_curl_shows_heads_and_variables(web):
    assert web.shell("curl -sI $U/404").stdout.startswith("HTTP/1.1 404 Not Found\r\n")
    shown = web.shell(r"curl -s -o /dev/null -w '%{http_code} %header{location}\n' $U/301")
    assert (shown.ok, shown.stdout) == (True, "301 /moved\n")


def test_curl_decodes_a_body_only_when_it_is_told_to(open_box):
    packed = gzip.compress(b"rows\n" * 1000)
    with Mock() as mock:
        mock.routes = {
            "/": response(packed, headers=["Content-Encoding: gzip", "Name: \xe9 \xc3\xa9"]),
            "/cut": response(packed[:-9], headers=["Content-Encoding: gzip"]),
            "/odd": response(packed, headers=["Content-Encoding: gzip, compress"]),
        }
        box = open_box(policy={"http": {"allow": [mock.url]}}, env={"U": mock.url})
        box.shell("curl -s $U -o raw -D head && curl -s --compressed $U -o plain").check()
        failures = [box.shell(f"curl --compressed $U/{path}") for path in ("cut", "odd")]
    assert [box.files.read(name) for name in ("raw", "plain")] == [packed, b"rows\n" * 1000]
    assert b"\nContent-Encoding: gzip\r\nName: \xe9 \xc3\xa9\r\n" in box.files.read("head")
    assert [bool(each.values("accept-encoding")) for each in mock.requests[:2]] == [False, True]
    assert [(each.exit_code, each.stdout) for each in failures] == [(7, ""), (61, "")]


def test_curl_retries(web, server):
    before = server.count
    assert web.shell("curl -f --retry 2 --retry-delay 0.01 $U/503").exit_code == 22
    assert server.count == before + 3


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ("-f $U/404", 22, "returned error: 404"),
        ("-m 0.05 $U/slow", 28, "timed out"),
        ("-L --max-redirs 0 $U/302", 47, "Maximum (0) redirects followed"),
        ("--proto =https $U/", 1, 'Protocol "http" is disabled'),
        ("--max-filesize 9 $U/", 63, "size exceeded"),
        ("-f --fail-early $U/404 $U/", 22, "404"),
        ("--proxy $U $U/", 2, "--proxy: is not supported"),
        ("-d @nope $U/", 26, "No such file"),
        ("-o /nope/f $U/", 23, "No such file"),
        ("file:///etc/passwd", 1, 'Protocol "file"'),
        ("", 2, "no URL"),
    ],
)
def test_curl_failures_name_their_cause(web, words, status, cause):
    result = web.shell(f"curl {words}")
    assert (result.exit_code, result.stdout) == (status, "")
    assert cause in result.stderr


def test_curl_says_that_it_cannot_be_insecure(open_box, tmp_path):
    with Mock(make_certificate(tmp_path, "IP:127.0.0.1")) as mock:
        result = open_box(policy={"http": {"allow": [mock.url]}}).shell(f"curl -k {mock.url}")
    assert (result.exit_code, "-k is refused" in result.stderr, mock.requests) == (60, True, [])


def test_curl_counts_the_redirects_of_a_server_in_the_sandbox(open_box):
    server = """http.createServer(({url}, out) => out.writeHead(url < '/3' ? 302 : 200,
        {location: '/' + (+url[1] + 1)}).end(url)).listen(8000)"""
    box = open_box(env={"SERVER": server})
    box.shell('node -e "$SERVER" &> log & until nc -z localhost 8000; do sleep 0.01; done').check()
    results = [box.shell(f"curl -L --max-redirs {most} localhost:8000/0") for most in (2, 3)]
    assert [(each.exit_code, each.stdout) for each in results] == [(47, ""), (0, "/3")]


def test_curl_reaches_nothing_without_a_policy(open_box, server):
    before = server.count
    result = open_box().shell(f"curl {server.url}/")
    assert (result.exit_code, "HTTPDenied" in result.stderr, server.count) == (7, True, before)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("-qO- $U/302", {"method": "GET", "path": "/moved"}),
        ("-nv -P d $U/a%20b.json; cat 'd/a b.json'", {"path": "/a%20b.json"}),
        ("$U $U/?x $U; cat index.html.1", {"path": "/"}),
        ("$U/a?../up; cat 'a?..%2Fup'", {"path": "/a?../up"}),
        ("-nc $U/data; wget -c -t 2 --no-check-certificate $U/data; cat data", {"path": "/data"}),
        ("-O f --header 'X-A: 1' -U bot $U; cat f", {"X-A": "1", "User-Agent": "bot"}),
        ("-O- --post-data=@a=1 $U", {"method": "POST", "body": "@a=1", "Content-Type": FORM}),
        ("-O- --method put --body-file data $U", {"method": "PUT", "body": "a b\nc\n"}),
        ("-O- --user me --password pw -i- <<< $U", {"Authorization": "Basic bWU6cHc="}),
    ],
)
def test_wget_sends_what_the_real_one_would(web, words, expected):
    result = web.shell(f"wget {words}")
    assert json.loads(result.stdout).items() >= expected.items(), result.stderr


def test_wget_failures_name_their_cause(web, open_box, server):
    for box, words, status, cause in [
        (web, "$U/404", 8, "ERROR 404: Not Found."),
        (web, "--spider -S $U/500", 8, "  HTTP/1.1 500"),
        (web, "-r $U", 2, "not supported"),
        (web, "", 1, "missing URL"),
        (open_box(), server.url, 4, "HTTPDenied"),
    ]:
        result = box.shell(f"wget {words}")
        assert (result.exit_code, cause in result.stderr, result.changes) == (status, True, [])


@pytest.mark.parametrize("command", ["curl -OJ", "wget --content-disposition"])
def test_a_servers_file_name_stays_in_the_folder_and_replaces_nothing(open_box, command):
    with Mock() as mock:
        offer = 'Content-Disposition: attachment; filename="../a b"'
        mock.routes["/f"] = response(b"new", headers=[offer])
        box = open_box(policy={"http": {"allow": [mock.url]}})
        get = f"{command} {mock.url}/f"
        assert (
            box.shell(f"{get}; cat 'a b'; echo mine > 'a b'; {get}; cat 'a b'").stdout
            == "newmine\n"
        )
