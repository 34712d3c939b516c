"""HTTP through the host, end to end. Every request goes to a loopback server that the test starts.

Address ranges and look-alike hosts are in tests/c/gate/test_http_rules.c, and names in
tests/c/gate/test_http_lookups.c.
"""

import contextlib
import gzip
import itertools
import os
import random
import socket
import zlib

import pytest
from http_mock import Mock, make_certificate, redirect, response
from http_support import (
    CHUNKED_HEAD,
    FOLLOWING_CLIENTS,
    MIB,
    TOKEN,
    call,
    call_all,
    call_in_turn,
    chunked,
    encoded,
    secret_for,
)
from support import PATIENCE, run_host

# ---- The libraries, unchanged.


@pytest.mark.parametrize("tls", [False, True], ids=["http", "https"])
def test_a_library_works_unchanged(client, open_box, certificate, tls):
    data = random.Random(1).randbytes(300_000)
    with Mock(certificate if tls else None) as mock:
        mock.routes = {
            "/echo": lambda got: response(got.body, "201 Created", ["X-Answer: because"]),
            "/absent": response(b"no", "404 Not Found"),
        }
        box = open_box(mock.url, base=client.base, ca_file=certificate[0])
        assert client(box, "POST", f"{mock.url}/echo?a=%2F&b", data) == [201, "because", data]
        assert client(box, "DELETE", f"{mock.url}/absent") == [404, None, b"no"]
    sent = [(each.method, each.target, each.values("x-ask")) for each in mock.requests]
    assert sent == [
        ("POST", "/echo?a=%2F&b", ["why"]),
        ("DELETE", "/absent", ["why"]),
    ]


def test_http_is_off_by_default(client, mock):
    with client.base.fork() as box:
        assert "HTTP is off" in client(box, "GET", f"{mock.url}/")
    assert mock.saw_no_connection()


def test_a_denial_says_what_would_be_allowed(client, open_box, mock, other):
    box = open_box(f"GET {mock.url}/v1/*", base=client.base)
    for method, url in ("GET", f"{other.url}/v1/"), ("PUT", f"{mock.url}/v1/"):
        words = f"{method} {url} is not allowed: http.allow permits only GET {mock.url}/v1/*"
        assert words in client(box, method, url)
    assert "not allowed" in client(box, "GET", f"{mock.url}/v1/%2e%2e/admin")
    assert mock.saw_no_connection() and other.saw_no_connection()


@pytest.mark.parametrize("client", FOLLOWING_CLIENTS, indirect=True)
def test_each_hop_of_a_redirect_is_checked(client, open_box, mock, other):
    mock.routes = {"/in": redirect("there"), "/1": redirect("/2"), "/2": redirect(f"{other.url}/")}
    box = open_box(mock.url, base=client.base)
    assert client(box, "GET", f"{mock.url}/in") == [200, None, b"hello"]
    assert f"GET {other.url}/ is not allowed" in client(box, "GET", f"{mock.url}/1")
    assert other.saw_no_connection()


def test_a_secret_is_sent_and_never_seen(client, open_box, mock):
    mock.routes["/"] = lambda got: response(
        got.head, headers=[f"X-Answer: {got.values('authorization')[0]}"]
    )
    box = open_box(mock.url, base=client.base, secrets=secret_for(mock))
    _, header, body = client(box, "GET", f"{mock.url}/")
    (request,) = mock.requests
    assert request.values("authorization") == [f"Bearer {TOKEN}"]
    assert header == "*" * len(f"Bearer {TOKEN}")
    assert body == request.head.replace(f"Bearer {TOKEN}".encode(), header.encode())


def test_a_failed_connection_is_the_librarys_own_error(client, open_box):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{not_listening.getsockname()[1]}/"
        assert f"GET {url}: Failed to connect" in client(
            open_box(url, base=client.base), "GET", url
        )


@pytest.mark.parametrize("client", ["requests"], indirect=True)
def test_requests_keeps_cookies_streams_and_times_out(client, open_box, mock):
    mock.routes = {
        "/login": response(headers=["Set-Cookie: a=1", "Set-Cookie: b=2"]),
        "/lines": CHUNKED_HEAD + chunked(b"one\nt", b"wo\n", b""),
        "/stall": b"",
    }
    code = """
session = requests.Session()
session.post(url + "/login", data=(part for part in [b"ab", b"c"]), auth=("me", "pass"))
lines = list(session.get(url + "/lines", stream=True).iter_lines())
try:
    session.get(url + "/stall", timeout=0.05)
except requests.Timeout:
    lines.append("timed out")
lines
"""
    result = open_box(mock.url, base=client.base).python(code, inputs={"url": mock.url})
    assert result.check().value == [b"one", b"two", "timed out"]
    login, lines = mock.requests[:2]
    assert (login.body, login.values("authorization")) == (b"abc", ["Basic bWU6cGFzcw=="])
    assert lines.values("cookie") == ["a=1; b=2"]


@pytest.mark.parametrize("client", ["http.client"], indirect=True)
def test_the_bytes_of_a_header_go_out_as_they_are(client, open_box, mock):
    box = open_box(mock.url, base=client.base)
    box.python("ASK = {'A': 'é', 'B': 'é€'.encode(), 'C': 'é'.encode(), 'D': ''}").check()
    client(box, "GET", f"{mock.url}/")
    assert (
        b"\r\nA: \xe9\r\nB: \xc3\xa9\xe2\x82\xac\r\nC: \xc3\xa9\r\nD:\r\n" in mock.requests[0].head
    )


# ---- What goes out.


def test_the_host_frames_the_request(open_box, mock):
    headers = {
        "Host": "elsewhere.test",
        "content_length": "1",
        "Content-Length": "99",
        "Connection": "upgrade",
        "Accept-Encoding": "secret-sauce",
        "Expect": "100-continue",
        "Accept": "text/plain",
        "User-Agent": "mine",
    }
    url = f"{mock.url}/a/../b c/%7e/{{x}}?q=é#part"
    answer = call(open_box(mock.url), url, method="put", headers=[*headers.items()], body=b"abc")
    (request,) = mock.requests
    assert (request.method, request.target) == ("PUT", "/b%20c/~/%7Bx%7D?q=%C3%A9")
    assert answer["url"] == mock.url + request.target
    (encodings,) = request.values("accept-encoding")
    assert "gzip" in encodings
    assert sorted(request.headers) == [
        ("accept", "text/plain"),
        ("accept-encoding", encodings),
        ("content-length", "3"),
        ("host", f"127.0.0.1:{mock.port}"),
        ("user-agent", "mine"),
    ]
    assert request.body == b"abc"


def test_a_length_is_sent_only_where_it_belongs(open_box, mock):
    box = open_box(mock.url)
    for method in "GET", "DELETE", "POST", "PATCH":
        call(box, mock.url, method=method)
    assert [each.values("content-length") for each in mock.requests] == [[], [], ["0"], ["0"]]
    assert not any(each.values("content-type") for each in mock.requests)


@pytest.mark.parametrize("method, body", [("GET", b"{}"), ("POST", b"DELETE / HTTP/1.1\r\n\r\n")])
def test_a_body_cannot_pass_for_the_next_request(open_box, mock, method, body):
    call(open_box(mock.url), mock.url, method=method, body=body)
    (request,) = mock.requests
    assert (request.method, request.body, request.values("connection")) == (method, body, ["close"])


def test_a_bad_request_reaches_no_server(open_box, mock):
    box = open_box(mock.url, sizes={"max_request_bytes": 10})
    cases = [
        ({"headers": [("A", "b\r\nHost: c")]}, "line break"),
        ({"headers": [("Transfer-Encoding", "chunked")]}, "framed"),
        ({"headers": [("A", "b")] * 129}, "129 headers"),
        ({"headers": [("A", "b" * 65536)]}, "64 KiB"),
        ({"url": f"{mock.url}/ HTTP/1.1\r\n"}, "control character"),
        ({"url": f"{mock.url}/{'a' * 32768}"}, "32 KiB"),
        ({"url": mock.url.replace("http", "gopher")}, "http://"),
        ({"method": "CONNECT"}, "never"),
        ({"method": "POST", "body": bytes(11)}, "max_request_bytes"),
        ({"method": "HEAD", "body": b"a"}, "cannot have a body"),
    ]
    outcomes = call_all(box, [{"url": mock.url, **fields} for fields, _ in cases])
    for outcome, (_, words) in zip(outcomes, cases, strict=True):
        assert outcome.startswith("HTTPDenied: ") and words in outcome and len(outcome) < 500
    assert mock.saw_no_connection()


def test_the_largest_request_goes_through(open_box, mock):
    headers = [(f"H{number:03}", "v" * 508) for number in range(128)]
    url = f"{mock.url}/".ljust(32768, "a")
    body = bytes(64 * MIB)
    assert call(open_box(mock.url), url, method="PUT", headers=headers, body=body)["status"] == 200
    (request,) = mock.requests
    assert (mock.url + request.target, request.values("h127")) == (url, ["v" * 508])
    assert request.body == body


def test_a_wildcard_host_does_not_reach_loopback(open_box, mock):
    assert "is not public" in call(open_box("http://*:*"), mock.url)
    assert mock.saw_no_connection()


def test_localhost_is_reached_where_it_is_named(open_box, mock):
    url = f"http://localhost:{mock.port}/"
    with contextlib.ExitStack() as servers:
        with contextlib.suppress(OSError):  # The name stands for both loopbacks, if there are two.
            servers.enter_context(Mock(address=("::1", mock.port)))
        assert "not allowed" in call(open_box(mock.url), url)
        assert call(open_box("http://localhost:*"), url)["body"] == b"hello"


HOST_PROGRAM = """
    import ortet, sys
    box = ortet.Sandbox(policy={"http": {"allow": [sys.argv[1]]}})
    result = box.js("await (await fetch(url)).text()", inputs={"url": sys.argv[1]}, timeout=120)
    print(result.value or result.error.message)
"""


def test_the_machines_settings_are_ignored(mock, other, tmp_path):
    (tmp_path / ".netrc").write_text("default login me password mine\n")
    (tmp_path / ".curlrc").write_text(f"proxy = {other.url}\n")
    env = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    env |= {name: other.url for name in ("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY")}
    env |= {"NETRC": str(tmp_path / ".netrc"), "CURL_HOME": str(tmp_path), "HOME": str(tmp_path)}
    assert run_host(HOST_PROGRAM, mock.url, env=env) == "hello\n"
    assert not mock.requests[0].values("authorization")
    assert other.saw_no_connection()


def test_a_host_without_libcurl_is_told_what_to_install(mock, tmp_path):
    for name in "libcurl.so.4", "libcurl-gnutls.so.4":
        (tmp_path / name).write_bytes(b"no library")
    env = {**os.environ, "LD_LIBRARY_PATH": f"{tmp_path}:{os.environ.get('LD_LIBRARY_PATH', '')}"}
    assert "install the package libcurl4" in run_host(HOST_PROGRAM, mock.url, env=env)
    assert mock.saw_no_connection()


@pytest.mark.parametrize(
    "fields",
    [
        {"method": "POST", "body": b"one pizza"},
        {"method": "POST"},
        {"method": "PATCH", "body": b"more"},
        {"method": "DELETE"},
        {"method": "LOCK"},
        {"headers": [("X-HTTP-Method-Override", "POST")]},
    ],
    ids=str,
)
def test_a_request_with_effects_is_sent_once(open_box, mock, fields):
    mock.routes["/order"] = [None]
    messages = [{"url": f"{mock.url}/cart"}] * 3, [{"url": f"{mock.url}/order", **fields}]
    *_, outcome = call_in_turn(open_box(mock.url), *messages)
    assert outcome.startswith("HTTPFailed: ")
    assert [each.target for each in mock.requests] == ["/cart"] * 3 + ["/order"]


def test_a_get_is_sent_again_if_its_kept_connection_dies(open_box, mock):
    replies = iter([response(), [None], response(b"again")])
    mock.routes["/"] = lambda got: next(replies)
    _, answer = call_in_turn(open_box(mock.url), [{"url": mock.url}], [{"url": mock.url}])
    assert answer["body"] == b"again"


def test_a_new_connection_takes_the_place_of_an_idle_one(open_box, mock):
    """So a server that serves one connection at a time gets to the new one."""
    mock.routes["/order"] = lambda got: mock.hang_ups.get(timeout=PATIENCE) or response(b"made")
    messages = [{"url": mock.url}], [{"url": f"{mock.url}/order", "method": "POST"}]
    assert call_in_turn(open_box(mock.url), *messages)[1]["body"] == b"made"


# ---- TLS.


def test_a_certificate_must_be_trusted_and_name_the_server(open_box, certificate, tmp_path):
    misnamed = make_certificate(tmp_path, "DNS:elsewhere.test")
    for served, trusted in (certificate, None), (certificate, misnamed[0]), (misnamed, misnamed[0]):
        with Mock(served) as mock:
            outcome = call(open_box(mock.url, ca_file=trusted, secrets=secret_for(mock)), mock.url)
        assert outcome.startswith("HTTPFailed: ") and "certificate" in outcome
        assert not mock.requests


def test_a_ca_file_is_read_as_people_save_it(open_box, certificate, tmp_path):
    saved = tmp_path / "saved.pem"
    saved.write_bytes(b"\xef\xbb\xbf" + certificate[0].read_bytes().replace(b"\n", b"\r\n"))
    with Mock(certificate) as mock:
        assert call(open_box(mock.url, ca_file=saved), mock.url)["body"] == b"hello"


def test_a_bad_ca_file_is_refused_at_once(open_box, certificate, tmp_path):
    with pytest.raises(OSError, match="ca_file"):
        open_box(ca_file=tmp_path / "absent.pem")
    with pytest.raises(ValueError, match="no certificate"):
        open_box(ca_file=certificate[1])


# ---- Redirects that the host follows.


@pytest.mark.parametrize(
    "status, method, then",
    [(301, "POST", "GET"), (302, "PUT", "PUT"), (303, "PUT", "GET"), (307, "POST", "POST")],
)
def test_a_redirect_keeps_or_drops_method_and_body(open_box, mock, status, method, then):
    mock.routes["/a/b"] = redirect("../c?d#e", status)
    fields = {"method": method, "body": b"data", "headers": [("Content-Type", "text/x")]}
    answer = call(open_box(mock.url), f"{mock.url}/a/b", **fields)
    assert (answer["url"], answer["body"]) == (f"{mock.url}/c?d", b"hello")
    last = mock.requests[-1]
    kept = (b"", []) if then == "GET" else (b"data", ["text/x"])
    assert (last.method, last.body, last.values("content-type")) == (then, *kept)
    assert mock.connections == (1 if then == "GET" else 2)


def test_a_redirect_must_be_allowed_with_its_method(open_box, mock, other):
    mock.routes["/"] = lambda got: redirect(got.body.decode(), 307)
    box = open_box(f"POST {mock.url}/", f"GET {other.url}")
    for location, words in [
        (other.url, f"POST {other.url}/ is not allowed"),
        (other.url.removeprefix("http:"), "not allowed"),
        ("/admin", "not allowed"),
        (other.url.replace("//", f"//127.0.0.1:{mock.port}@"), "user name"),
        (other.url.replace("http", "ftp"), "http://"),
    ]:
        outcome = call(box, mock.url, method="POST", body=location.encode())
        assert outcome.startswith("HTTPDenied: ") and words in outcome
        assert outcome.endswith(f"(after a redirect from {mock.url}/)")
    assert other.saw_no_connection()


def test_redirects_end_or_are_left_to_the_guest(open_box, mock):
    mock.routes["/"] = redirect("/")
    box = open_box(mock.url)
    assert call(box, mock.url).startswith("HTTPFailed: more than 20 redirects")
    assert len(mock.requests) == 21
    answer = call(box, mock.url, redirect=False)
    assert (answer["status"], answer["body"]) == (302, b"moved")


def test_credentials_stay_at_their_origin(open_box, mock, other):
    mock.routes = {"/1": redirect("/2"), "/2": redirect(f"{other.url}/3")}
    box = open_box(mock.url, other.url, secrets={mock.url: {"X-Key": TOKEN}})
    call(box, f"{mock.url}/1", headers=[("Authorization", "a"), ("Cookie", "b"), ("X-Ask", "c")])
    names = "authorization", "cookie", "x-key", "x-ask"
    sent = [[each.values(name) for name in names] for each in mock.requests + other.requests]
    assert sent == [[["a"], ["b"], [TOKEN], ["c"]]] * 2 + [[[], [], [], ["c"]]]


# ---- What comes back.


def test_a_response_is_decoded_and_its_headers_follow(open_box, mock):
    """So it is for a guest that names no `content`, as those in stored snapshots may not."""
    mock.routes["/"] = (
        b"HTTP/1.1 103 Early Hints\r\nLink: early\r\n\r\n"
        b"HTTP/1.1 200 Tr\xe8s bien\r\nContent-Encoding: deflate\r\nTransfer-Encoding: chunked\r\n"
        b"Latin: caf\xe9\r\nWide: \xe2\x82\xac\r\nTwice: 1\r\nTwice:2 \r\nEmpty:\r\n"
        b"Folded: a\r\n b\r\n\r\n" + chunked(zlib.compress(b"text" * 3)) + b"0\r\nLate: x\r\n\r\n"
    )
    assert call(open_box(mock.url), mock.url) == {
        "status": 200,
        "reason": "Très bien",
        "url": f"{mock.url}/",
        "headers": [
            ["Latin", "café"],
            ["Wide", "€"],
            ["Twice", "1"],
            ["Twice", "2"],
            ["Empty", ""],
            ["Folded", "a b"],
            ["Content-Length", "12"],
        ],
        "body": b"text" * 3,
    }


TEXT = b"".join(b"%d,%d\n" % (n, n * n) for n in range(30_000))
PACKED = gzip.compress(TEXT)
# Both stand for "abc" * 20000.
BROTLI = bytes.fromhex("1b5feaf825c3c4c6e2b320e0421c4003")
ZSTD = bytes.fromhex("28b52ffd6060e95d00001861626301005a6a753704")


def test_a_body_is_decoded_by_the_libraries_that_decode_it_natively(client, open_box, mock):
    decodes = client.name not in ("urllib", "http.client")
    box = open_box(mock.url, base=client.base)
    for coding, body, plain in [
        ("gzip", PACKED, TEXT),
        ("deflate", zlib.compress(TEXT), TEXT),
        ("deflate, GZIP", gzip.compress(zlib.compress(TEXT)), TEXT),
        ("gzip", b"", b""),
        ("aws-chunked", b"as it is", b"as it is"),
    ]:
        mock.routes["/"] = encoded(coding, body)
        assert client(box, "GET", f"{mock.url}/")[2] == (plain if decodes else body)
    (invited,) = mock.requests[0].values("accept-encoding")
    assert "gzip" in invited if decodes else invited == "identity"
    for cut in PACKED[: len(PACKED) // 2], PACKED[:-1]:
        mock.routes["/"] = encoded("gzip", cut)
        outcome = client(box, "GET", f"{mock.url}/")
        assert "cut short" in outcome if decodes else outcome[2] == cut


def test_the_bytes_of_a_header_come_back_as_natively(client, open_box, mock):
    mock.routes["/"] = response(headers=["X-Answer: caf\xe9 \xe2\x82\xac"])
    box = open_box(mock.url, base=client.base)
    assert client(box, "GET", f"{mock.url}/")[1] == "caf\xe9 \xe2\x82\xac"


@pytest.mark.parametrize("client", ["requests"], indirect=True)
def test_requests_has_the_raw_body_and_its_own_error_for_damage(client, open_box, mock):
    mock.routes = {"/": encoded("gzip", PACKED), "/bad": encoded("gzip", b"plain")}
    box = open_box(mock.url, base=client.base)
    code = "requests.get(url, stream=True).raw.read()"
    assert box.python(code, inputs={"url": mock.url}).check().value == PACKED
    assert box.python("requests.get(url + '/bad')").error.type.endswith("ContentDecodingError")


@pytest.mark.parametrize(
    "coding, body, plain",
    [
        ("x-gzip", PACKED + gzip.compress(b"more"), TEXT + b"more"),
        ("deflate", zlib.compress(TEXT)[2:-4], TEXT),
        ("br", BROTLI, b"abc" * 20000),
        ("zstd", ZSTD * 2, b"abc" * 40000),
        ("br, identity, gzip", gzip.compress(BROTLI), b"abc" * 20000),
    ],
    ids=["gzip", "bare deflate", "br", "zstd", "layers"],
)
def test_the_host_decodes_whole_streams_only(open_box, mock, coding, body, plain):
    head = CHUNKED_HEAD[:-2] + f"Content-Encoding: {coding}\r\n\r\n".encode()
    mock.routes = {
        "/whole": encoded(coding, body),
        "/padded": encoded(coding, body + bytes(9)),
        "/pieces": head + chunked(body[:1], body[1:3], body[3:-1], body[-1:], b""),
        "/cut": encoded(coding, body[:-1]),
        "/begun": encoded(coding, body[:1]),
        "/junk": encoded(coding, body + b"junk after it"),
    }
    messages = [{"url": mock.url + path, "content": "decoded"} for path in mock.routes]
    whole, padded, pieces, cut, begun, junk = call_all(open_box(mock.url), messages)
    assert whole["body"] == padded["body"] == pieces["body"] == plain
    assert whole["headers"] == [["Content-Encoding", coding], ["Content-Length", str(len(body))]]
    assert "cut short" in cut and "cut short" in begun and "damaged" in junk


def test_head_and_ranges_are_about_the_plain_body(open_box, mock):
    mock.routes["/head"] = b"HTTP/1.1 200 OK\r\nContent-Length: 1000000000\r\n\r\n"
    box = open_box(mock.url)
    answer = call(box, f"{mock.url}/head", method="HEAD")
    assert (answer["headers"], answer["body"]) == ([["Content-Length", "1000000000"]], b"")
    call(box, mock.url, headers=[("Range", "bytes=1-2")])
    assert [each.values("accept-encoding") for each in mock.requests] == [["identity"]] * 2
    assert mock.requests[1].values("range") == ["bytes=1-2"]


def endless(start, piece):
    return lambda request: itertools.chain([start], itertools.repeat(piece))


def endless_zeros_in_gzip(request):
    packer = zlib.compressobj(wbits=31)
    yield b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n"
    while True:
        yield packer.compress(bytes(MIB)) + packer.flush(zlib.Z_SYNC_FLUSH)


OK = b"HTTP/1.1 200 OK\r\n"
TOO_LARGE = "HTTPDenied", "larger than the 64 MiB that http.max_response_bytes allows"
BAD_REPLIES = {
    "endless body": (endless(OK + b"\r\n", bytes(MIB)), *TOO_LARGE),
    "endless chunks": (endless(CHUNKED_HEAD, chunked(bytes(MIB))), *TOO_LARGE),
    "endless redirect": (endless(b"HTTP/1.1 302 A\r\nLocation: /\r\n\r\n", bytes(MIB)), *TOO_LARGE),
    "highly compressed": (endless_zeros_in_gzip, *TOO_LARGE),
    "endless headers": (endless(OK, b"A: b\r\n"), "HTTPFailed", "more than 256 headers"),
    "endless line": (endless(OK + b"A: ", b"b" * 4096), "HTTPFailed", "too large"),
    "endless status": (endless(b"HTTP/1.1 200 ", b"b" * 4096), "HTTPFailed", "too large"),
    "endless hints": (endless(b"", b"HTTP/1.1 103 A\r\n\r\n" * 99), "HTTPFailed", "256 KiB"),
    "highly compressed twice": (
        response(
            gzip.compress(gzip.compress(bytes(MIB)) * 65), headers=["Content-Encoding: gzip, gzip"]
        ),
        *TOO_LARGE,
    ),
    "bad gzip": (response(b"plain", headers=["Content-Encoding: gzip"]), "HTTPFailed", "Encoding"),
    "cut body": ([response(b"whole")[:-1], None], "HTTPFailed", "partial"),
    "cut chunks": ([CHUNKED_HEAD, chunked(b"a"), None], "HTTPFailed", "partial"),
    "cut head": ([OK, b"A: b\r\n", None], "HTTPFailed", ""),
    "nothing": ([None], "HTTPFailed", "Empty reply"),
    "not HTTP": ([b"SSH-2.0-mock\r\n", None], "HTTPFailed", ""),
    "upgrade": (b"HTTP/1.1 101 Switching\r\n\r\n", "HTTPFailed", ""),
}


@pytest.mark.parametrize("name", BAD_REPLIES)
def test_a_bad_response_is_an_error_and_the_next_works(open_box, mock, name):
    mock.routes["/bad"], kind, words = BAD_REPLIES[name]
    box = open_box(mock.url)
    outcome = call(box, f"{mock.url}/bad")
    assert isinstance(outcome, str) and outcome.startswith(f"{kind}: GET {mock.url}/bad: ")
    assert words in outcome
    mock.hang_ups.get(timeout=PATIENCE)
    assert call(box, mock.url)["body"] == b"hello"


def test_the_limit_on_a_response_is_exact(open_box, mock):
    assert call(open_box(mock.url, sizes={"max_response_bytes": 5}), mock.url)["body"] == b"hello"
    assert "max_response_bytes" in call(
        open_box(mock.url, sizes={"max_response_bytes": 4}), mock.url
    )


def test_unfinished_responses_share_one_limit(open_box, mock):
    mock.routes["/"] = [OK + b"\r\n", *[bytes(MIB)] * 60]  # and then it stalls
    code = "await Promise.race([1, 2, 3, 4, 5].map(() => fetch(url)))"
    result = open_box(mock.url).js(code, inputs={"url": mock.url})
    assert "exceed 256 MiB together" in result.error.message
