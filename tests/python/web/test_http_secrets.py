"""Secrets are sent to their origin, and masked in whatever comes back."""

import gzip
import json
from urllib.parse import quote

import pytest
from http_mock import redirect, response
from http_support import CHUNKED_HEAD, TOKEN, call, call_all, chunked, encoded, secret_for


def test_a_secret_replaces_the_guests_header(open_box, mock):
    box = open_box(mock.url, secrets={mock.url: {"X-Key": TOKEN}})
    call(box, mock.url, headers=[("x-key", "mine"), ("X_KEY", "mine")])
    assert mock.requests[0].values("x-key") == [TOKEN]
    assert b"mine" not in mock.requests[0].head


def test_an_echo_is_masked_however_it_travels(open_box, mock, other):
    token = TOKEN.encode()
    mock.routes = {
        "/split": CHUNKED_HEAD + chunked(token[:5], token[5:], b""),
        "/zipped": response(gzip.compress(token), headers=["Content-Encoding: gzip"]),
        "/escaped": response(json.dumps(TOKEN).replace("/", "\\/").encode()),
        "/reason": response(status=f"401 Bad token {TOKEN}"),
        "/allowed": redirect(f"{other.url}/?key={quote(TOKEN, safe='')}"),
        "/refused": redirect(f"ftp://127.0.0.1:{other.port}/{'a' * 170}{TOKEN}"),
    }
    box = open_box(mock.url, other.url, secrets=secret_for(mock))
    for outcome in call_all(box, [{"url": mock.url + path} for path in mock.routes]):
        assert "*****" in str(outcome) and "t0ken" not in str(outcome)
    assert b"t0ken" not in other.requests[0].head


@pytest.mark.parametrize("charset", ["utf-16-le", "utf-16-be", "utf-32"])
def test_an_echo_in_a_wide_charset_is_masked(open_box, mock, charset):
    mock.routes = {"/": response(f"é {TOKEN[:-1]} {TOKEN}".encode(charset))}
    box = open_box(mock.url, secrets=secret_for(mock))
    body = call(box, mock.url)["body"]
    assert body.decode(charset) == f"é {TOKEN[:-1]} {'*' * len(TOKEN)}"


def test_a_long_body_is_masked_throughout(open_box, mock):
    echoes = f"{TOKEN} Bearer {TOKEN},".encode() * 50_000
    mock.routes["/"] = response(echoes)
    body = call(open_box(mock.url, secrets=secret_for(mock)), mock.url)["body"]
    assert len(body) == len(echoes) and set(body) == set(b"* ,")


def test_a_secret_cannot_be_asked_for_in_pieces(open_box, mock):
    box = open_box(mock.url, secrets=secret_for(mock))
    assert "would echo a secret" in call(box, mock.url, method="TRACE")
    assert "would echo a secret" in call(box, mock.url, headers=[("X-HTTP-Method", "TRACE")])
    call(box, mock.url, headers=[("Range", "bytes=0-3"), ("Accept-Charset", "utf-16")])
    (request,) = mock.requests
    assert not request.values("range") and not request.values("accept-charset")


def test_a_compressed_echo_is_masked_or_refused_for_every_library(client, open_box, mock):
    box = open_box(mock.url, base=client.base, secrets=secret_for(mock))
    packed = gzip.compress(f"<{TOKEN}>".encode())
    mock.routes["/"] = encoded("gzip", packed)
    assert client(box, "GET", f"{mock.url}/")[2] == b"<" + b"*" * len(TOKEN) + b">"
    for coding, body, words in [
        ("gzip", packed[:-4], "cut short"),
        ("compress", packed, "could hide a secret"),
        ("gzip, aws-chunked", packed, "could hide a secret"),
        ("gzip," * 6, packed, "could hide a secret"),
    ]:
        mock.routes["/"] = encoded(coding, body)
        assert words in client(box, "GET", f"{mock.url}/")


def test_masking_alters_no_other_data(open_box, mock, other):
    headers = {
        "Api-Version": "2023-06-01",
        "Accept": "application/json",
        "User-Agent": "our reporting agent",
        "X-Region": "us-east-1",
        "X-Key": TOKEN,
    }
    box = open_box(mock.url, other.url, secrets={mock.url: headers})
    rows, kind = b"2023-06-01,application/json,an agent", "Content-Type: application/json"
    mock.routes = {
        "/": response(rows, headers=[kind]),
        "/body": response(b"us-east-1,17"),
        "/head": response(headers=["Region: us-east-1"]),
    }
    answer = call(box, mock.url)
    assert (answer["body"], answer["headers"][0]) == (rows, kind.split(": "))
    for path in "/body", "/head":
        outcome = call(box, mock.url + path)
        assert "too short to be told from ordinary data" in outcome and "us-east" not in outcome
    everything = " ".join(headers.values())
    other.routes["/"] = response(everything.encode(), headers=[f"All: {everything}"])
    answer = call(box, other.url)
    assert (answer["body"], answer["headers"][0][1]) == (everything.encode(), everything)
