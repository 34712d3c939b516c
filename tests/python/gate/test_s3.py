"""S3Store against a real server, and against a mock for the faults that a real one never has."""

import concurrent.futures
import itertools
import socket
import time
from email.utils import formatdate
from urllib.parse import parse_qs, quote, unquote

import ortet
import pytest
from command_line import cli
from http_mock import Mock, make_certificate, response
from s3_server import KEYS, Server, forget_settings
from support import PATIENCE
from wasm_support import ODD_KEYS, PATIENT, add_to_counter, ask, check_back_end, store_guest

_numbers = itertools.count()


@pytest.fixture(autouse=True)
def no_settings_of_the_user(monkeypatch, tmp_path):
    forget_settings(monkeypatch, tmp_path)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    running = Server(tmp_path_factory.mktemp("s3"))
    try:
        running.wait_for_bucket("bucket")
        yield running
    finally:
        running.stop()


@pytest.fixture
def place(server):
    return f"{server.url}/bucket/test {next(_numbers)}"


@pytest.mark.full
def test_it_is_a_store_like_any_other(place):
    # This server keeps objects as files: none can be a folder too, and "\\" is "/".
    keys = [key for key in ODD_KEYS if key not in ("a", "a/b", "..") and "\\" not in key]
    check_back_end(ortet.S3Store(place, **KEYS), keys)


@pytest.mark.full
def test_replicas_lose_no_update(place):
    replicas = [ortet.S3Store(place, **KEYS) for _ in range(3)]
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        list(pool.map(add_to_counter, replicas, [20] * 3))
    assert replicas[0].get("counter") == b"60"


@pytest.mark.full
def test_ordinary_keys_are_the_names_of_objects(server):
    store = ortet.S3Store(f"{server.url}/bucket/named/", **KEYS)
    store.put("reports/é 1+1%.csv", b"rows")
    assert server.read("bucket/named/reports/é 1+1%.csv") == b"rows"
    whole = ortet.S3Store(f"{server.url}/bucket", **KEYS)
    assert whole.list("named/") == ["named/reports/é 1+1%.csv"]


@pytest.mark.full
def test_no_key_leaves_its_grant(place):
    store = ortet.S3Store(place, **KEYS)
    store.put("secret", b"kept")
    limited = store.grant(read="open/", write="open/")
    keys = ["open/../secret", "open/..\\secret", "open/%2e%2e/secret"]
    assert [limited.get(key) for key in keys] == [None] * 3
    for key in keys:
        limited.put(key, b"replaced")
    assert (store.get("secret"), limited.list("open/../s")) == (b"kept", ["open/../secret"])


@pytest.mark.full
def test_lists_come_in_pages(place):
    store = ortet.S3Store(place, **KEYS)
    keys = [f"k/{number:04} &+" for number in range(1030)]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda key: store.put(key, b""), keys))
    assert store.list("k/") == keys
    assert ortet.S3Store(place, **KEYS, page_size=7).list("k/00") == keys[:100]


@pytest.mark.full
def test_refusals_are_failures_and_not_absence(server, place):
    with pytest.raises(ortet.StoreError, match="403: SignatureDoesNotMatch"):
        ortet.S3Store(place, access_key=KEYS["access_key"], secret_key="wrong").get("key")
    with pytest.raises(ortet.StoreError, match="403: AccessDenied"):
        ortet.S3Store(place).put("key", b"")
    with pytest.raises(ortet.StoreError, match="404: NoSuchBucket"):
        ortet.S3Store(f"{server.url}/gone", **KEYS).get("key")


@pytest.mark.full
def test_guests_modules_and_snapshots_share_a_bucket(place, open_box, runtime):
    store = ortet.S3Store(place, **KEYS)
    box = open_box(store=store)
    box.python("x = 42; store.put('py', bytes(300_000))").check()
    assert box.js("store.put('js', 'é'); store.get('py').length").value == 300_000
    with store_guest().start(PATIENT, store=store) as instance:
        assert ask(instance, "put", "wasm", b"w") == 0
        assert ask(instance, "list", "") == b"js\0py\0wasm\0"
        assert [ask(instance, "get", key) for key in ("js", "gone")] == ["é".encode(), -1]
    box.snapshot().save("state", store=store)
    loaded = ortet.Snapshot.load("state", store=ortet.S3Store(place, **KEYS), runtime=runtime)
    assert loaded.fork(store=store).python("x, store.get('wasm')").value == [42, b"w"]


@pytest.mark.full
def test_the_usual_variables_serve_the_command_line(server, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEYS["access_key"])
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", KEYS["secret_key"] + "\r\n")
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.url + "/")
    code = "store.put('note', 'hi')"
    assert cli("run", "--store", "s3://bucket/cli", "-l", "js", "-c", code) == (0, "", "")
    assert server.read("bucket/cli/note") == b"hi"


# ---- Faults.


@pytest.fixture
def mock():
    with Mock() as running:
        yield running


def in_turn(*replies):
    left = iter(replies)
    return lambda request: next(left)


def refusal(status, code, *headers, more=""):
    return response(f"<Error><Code>{code}</Code>{more}</Error>".encode(), f"{status} No", headers)


def page(*keys, more=""):
    listed = "".join(f"<Contents><Key>{key}</Key></Contents>" for key in keys)
    return response(f"<ListBucketResult>{listed}{more}</ListBucketResult>".encode())


def go_on(token):
    return f"<IsTruncated>true</IsTruncated><NextContinuationToken>{token}</NextContinuationToken>"


OLD, OUTDATED = response(b"old", headers=['ETag: "1"']), refusal(412, "PreconditionFailed")


def test_a_conditional_put_names_the_tag_that_it_read(mock):
    store = ortet.S3Store(f"{mock.url}/b", **KEYS)
    conflict = refusal(409, "ConditionalRequestConflict")
    mock.routes["/b/key"] = in_turn(OLD, OUTDATED, conflict, OUTDATED, OLD, response())
    assert [store.put_if("key", "new", "old") for _ in range(2)] == [False, True]
    tags = [request.values("if-match") for request in mock.requests[2:]]
    assert tags == [['"1"'], ['"1"'], [], ['"1"']]


@pytest.mark.parametrize(
    ("replies", "cause"),
    [
        ([OLD, response()], "ignores If-Match"),
        ([response(b"old")], "no ETag"),
        ([OLD, OUTDATED, refusal(500, "InternalError"), OUTDATED], "may have been stored"),
        ([OLD, OUTDATED, [None], OUTDATED], "may have been stored"),
    ],
)
def test_a_conditional_put_never_guesses(mock, replies, cause):
    mock.routes["/b/key"] = in_turn(*replies)
    with pytest.raises(ortet.StoreError, match=cause):
        ortet.S3Store(f"{mock.url}/b", **KEYS).put_if("key", "new", "old")


def test_passing_faults_are_retried(mock):
    store = ortet.S3Store(f"{mock.url}/b", **KEYS, session_token="token", region="eu-north-1")
    cut_short = [response(b"the whole value")[:-5], None]
    mock.routes["/b/key"] = in_turn(refusal(503, "SlowDown"), cut_short, response(b"value"))
    assert store.get("key") == b"value"
    mock.routes["/b/key"] = in_turn(refusal(400, "RequestTimeout"), refusal(429, ""), response())
    store.put("key", b"a\0b")
    assert [request.body for request in mock.requests[3:]] == [b"a\0b"] * 3
    (signature,) = mock.requests[-1].values("authorization")
    assert "/eu-north-1/s3/aws4_request" in signature and "x-amz-security-token" in signature


@pytest.mark.parametrize(
    ("reply", "requests", "cause"),
    [
        (refusal(500, "InternalError"), 2, r"500: InternalError \(after 2 attempts\)"),
        (refusal(403, "AccessDenied"), 1, "403: AccessDenied$"),
        (response(b"<html>no such page</html>", "404 No"), 1, "404$"),
        (response(status="307 Moved", headers=["Location: /b/other"]), 1, "307$"),
    ],
)
def test_a_lasting_fault_is_reported(mock, reply, requests, cause):
    mock.routes["/b/key"] = reply
    with pytest.raises(ortet.StoreError, match=cause):
        ortet.S3Store(f"{mock.url}/b", attempts=2).get("key")
    assert len(mock.requests) == requests


def test_lists_are_read_in_each_form(mock):
    store = ortet.S3Store(f"{mock.url}/b")
    mock.routes["/b"] = in_turn(
        page("a+b&amp;lt;&#233;&#x1F600;", "folder/", more=go_on("x/y=&amp;")),
        refusal(500, "InternalError"),
        page(more=go_on("second")),
        page("c+d%2B%0A", more="<EncodingType>url</EncodingType>"),
    )
    assert store.list() == ["a+b&lt;é😀", "c d+\n"]
    assert all("continuation-token=x%2Fy%3D%26&" in each.target for each in mock.requests[1:3])
    for reply, cause in (page("a", more=go_on("same")), "cut a list"), (response(b"hi"), "a list"):
        mock.routes["/b"] = reply
        with pytest.raises(ortet.StoreError, match=cause):
            store.list()


@pytest.mark.parametrize("as_date", [False, True])
def test_the_pause_that_a_server_asks_for_is_kept(mock, as_date):
    def asking(seconds):
        when = formatdate(time.time() + seconds + 1, usegmt=True) if as_date else seconds
        return refusal(503, "SlowDown", f"Retry-After: {when}")

    store, began = ortet.S3Store(f"{mock.url}/b"), time.monotonic()
    mock.routes["/b/key"] = in_turn(asking(1), response(b"value"), asking(3600))
    assert store.get("key") == b"value" and time.monotonic() - began >= 0.95
    with pytest.raises(ortet.StoreError, match=r"SlowDown \(it asks for a pause of 3\d+ s\)"):
        store.get("key")
    assert len(mock.requests) == 3


@pytest.mark.parametrize(
    "elsewhere",
    [
        refusal(301, "PermanentRedirect", "x-amz-bucket-region: eu-west-1"),
        refusal(307, "TemporaryRedirect", "X-Amz-Bucket-Region: eu-west-1", "Location: /other"),
        refusal(400, "AuthorizationHeaderMalformed", more="<Region>eu-west-1</Region>"),
    ],
    ids=["301", "307", "400"],
)
def test_a_bucket_is_followed_to_its_region(mock, elsewhere):
    def in_ireland(reply):
        return lambda got: reply if "/eu-west-1/" in got.values("authorization")[0] else elsewhere

    mock.routes = {"/b/key": in_ireland(response(b"value")), "/b": in_ireland(page("key"))}
    store = ortet.S3Store(f"{mock.url}/b", **KEYS, attempts=1)
    store.put("key", b"value")
    assert (store.get("key"), store.list()) == (b"value", ["key"])
    assert [each.body for each in mock.requests] == [b"value", b"value", b"", b""]


def test_a_bucket_that_is_always_elsewhere_is_an_error(mock):
    mock.routes["/b/key"] = refusal(301, "PermanentRedirect", "x-amz-bucket-region: eu-west-1")
    with pytest.raises(ortet.StoreError, match="the bucket is in eu-west-1"):
        ortet.S3Store(f"{mock.url}/b", **KEYS).get("key")
    assert len(mock.requests) == 3


class Bucket(dict):
    """Routes for a server that takes any name as it is, as AWS does. `root` leads to the bucket."""

    def __init__(self, root, objects):
        super().__init__(objects)
        self.root = root

    def get(self, path, default):
        return self.serve

    def serve(self, request):
        path, _, query = request.target.partition("?")
        if query and path == (self.root or "/"):
            return self.list(**{name: values[0] for name, values in parse_qs(query).items()})
        if path == "/":
            return response(b"<ListAllMyBucketsResult></ListAllMyBucketsResult>")
        name = unquote(path).removeprefix(f"{self.root}/")
        if request.method == "PUT":
            self[name] = request.body
        if request.method == "DELETE" and self.pop(name, None) is not None:
            return response(b"")
        return response(self[name]) if name in self else refusal(404, "NoSuchKey")

    def list(self, prefix="", **asked):
        after, size = asked.get("continuation-token", ""), int(asked["max-keys"])
        names = sorted(name for name in self if name.startswith(prefix) and name > after)
        listed = "".join(
            f"<Contents><Key>{quote(name)}</Key><Size>{len(self[name])}</Size></Contents>"
            for name in names[:size]
        )
        more = go_on(names[size - 1]) if names[size:] else ""
        return page(more=f"<EncodingType>url</EncodingType>{listed}{more}")


def test_the_odd_names_of_other_writers_are_keys(mock):
    names = ["/first", "a/../b", "a/./c", "a//", "a//d", "a/\\e", "full/", "logs//1", "logs//2"]
    mock.routes = bucket = Bucket("/b", {f"p/{name}": name.encode() for name in names})
    bucket["p/folder/"] = b""
    store = ortet.S3Store(f"{mock.url}/b/p", page_size=2)
    assert [store.get(name) for name in names] == [name.encode() for name in names]
    assert store.list() == names
    for name in "logs//1", "logs//0", "a/../b":
        store.put(name, b"ours")
        assert store.get(name) == b"ours"
    assert bucket["p/logs//1"] == bucket["p/a/../b"] == bucket["p/logs/~ortet/0"] == b"ours"
    assert store.list("logs//") == ["logs//0", "logs//1", "logs//2"]
    assert [store.get(name) for name in ("logs//3", "a/../c", "folder/")] == [None] * 3
    bucket["p/logs//0"] = b"theirs"
    assert (store.get("logs//0"), store.list("logs//0")) == (b"ours", ["logs//0"])


@pytest.mark.parametrize("names", [["a//b"], ["a/~ortet/b"], ["a//b", "a/~ortet/b"]])
def test_an_odd_key_is_deleted_under_each_of_its_names(mock, names):
    mock.routes = bucket = Bucket("/b", dict.fromkeys(["a/b", *names], b"held"))
    store = ortet.S3Store(f"{mock.url}/b")
    store.delete("a//b")
    assert (store.get("a//b"), [*bucket]) == (None, ["a/b"])


def test_an_odd_name_among_many_is_found_in_a_few_requests(mock):
    mock.routes = Bucket("/b", {f"/{number:04}": b"%d" % number for number in range(2000)})
    assert ortet.S3Store(f"{mock.url}/b", page_size=10).get("/1999") == b"1999"
    assert len(mock.requests) == 4


def test_who_may_not_list_can_still_use_odd_keys(mock):
    mock.routes["/b"] = refusal(403, "AccessDenied")
    ortet.S3Store(f"{mock.url}/b").put("a//b", b"")
    assert mock.requests[-1].target == "/b/a/~ortet/b"


def test_the_name_of_a_host_does_not_decide_where_the_bucket_is(mock):
    server = f"http://gw.s3.localhost:{mock.port}"  # libcurl takes any such name for loopback
    for root, url, endpoint, objects in [
        ("/data", "s3://data", server, {"key": b"1"}),
        ("/api/data", "s3://data/in", f"{server}/api", {"in/key": b"1"}),
        ("/data", f"{server}/data/in", None, {"in/key": b"1"}),
        ("", f"{server}/data/in", None, {"data/in/key": b"1"}),
        ("", server, None, {"key": b"1"}),
    ]:
        mock.routes = Bucket(root, objects)
        store = ortet.S3Store(url, endpoint=endpoint)
        assert (store.list(), store.get("key"), store.list("k")) == (["key"], b"1", ["key"])
    mock.routes = {"/data": refusal(404, "NoSuchBucket")}
    with pytest.raises(ortet.StoreError, match="NoSuchBucket"):
        ortet.S3Store(f"{server}/data").list()


def test_a_stalled_server_holds_no_one_past_a_limit(mock, open_box):
    mock.routes["/b/key"] = []
    with pytest.raises(ortet.StoreError, match="Timeout"):
        ortet.S3Store(f"{mock.url}/b", timeout=0.5, attempts=1).get("key")
    store = ortet.S3Store(f"{mock.url}/b", timeout=10 * PATIENCE)
    with pytest.raises(ortet.Timeout):
        ask(store_guest().start(ortet.Limits(timeout=0.1), store=store), "get", "key")
    box = open_box(store=store, limits=ortet.Limits(timeout=PATIENCE, tool_wait=0.1))
    assert box.python("store.get('key')").error.kind == "timeout"
    assert store.get("other") == b"hello"


def test_a_guest_learns_no_host_and_no_credential(open_box):
    with socket.socket() as refuser:
        refuser.bind(("127.0.0.1", 0))
        store = ortet.S3Store(f"http://127.0.0.1:{refuser.getsockname()[1]}/b", **KEYS, attempts=1)
        error = open_box(store=store).python("store.get('key')").error
        assert ask(store_guest().start(PATIENT, store=store), "get", "key") == -2
    assert error.type.endswith("StoreFailed") and "connect" in error.message
    assert "127.0.0.1" not in str(error) and KEYS["access_key"] not in str(error)


def test_certificates_are_checked_and_connections_kept(tmp_path):
    certificate = make_certificate(tmp_path, "IP:127.0.0.1")
    with Mock(certificate) as secure:
        store = ortet.S3Store(f"{secure.url}/b", ca_file=certificate[0])
        assert ([store.get("key") for _ in range(3)], secure.connections) == ([b"hello"] * 3, 1)
        with pytest.raises(ortet.StoreError, match="certificate"):
            ortet.S3Store(f"{secure.url}/b").get("key")


@pytest.mark.parametrize(
    ("path", "options", "cause"),
    [
        ("", {}, "names no bucket"),
        ("/b?list", {}, "has a query"),
        ("/b", {"access_key": "only"}, "both an access key and a secret key"),
        ("/b", {**KEYS, "session_token": "a\r\nX: b"}, "control character"),
        ("/b", {"region": "a:b"}, "cannot be a region"),
        ("/b", {"endpoint": "http://127.0.0.1"}, "starts with s3://"),
        ("/b", {"metadata_url": "127.0.0.1"}, "metadata service's URL"),
    ],
)
def test_wrong_settings_are_refused_at_once(mock, path, options, cause):
    with pytest.raises(ortet.InvalidError, match=cause):
        ortet.S3Store(mock.url + path, **options)
