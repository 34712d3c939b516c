"""Guests that send HTTP, through each library or around them."""

import ortet
from http_mock import response
from support import PATIENCE

TOKEN = "t0ken/of+the=host"
MIB = 1 << 20

# Each defines send(method, url, body), which gives the status, X-Answer and the body, and names
# the error that its library's users catch when they cannot connect.
CLIENTS = {
    "urllib": """
import urllib.request
from urllib.error import HTTPError, URLError as Refusal
def send(method, url, body):
    try:
        got = urllib.request.urlopen(urllib.request.Request(url, body, ASK, method=method))
    except HTTPError as error:
        got = error
    return [got.status, got.headers["x-answer"], got.read()]
""",
    "http.client": """
import http.client, urllib.parse
Refusal = (PermissionError, ConnectionError)
def send(method, url, body):
    scheme, host, *_ = urllib.parse.urlsplit(url)
    kind = http.client.HTTPSConnection if scheme == "https" else http.client.HTTPConnection
    connection = kind(host)
    connection.request(method, url.partition(host)[2], body, ASK)
    got = connection.getresponse()
    return [got.status, got.getheader("x-answer"), got.read()]
""",
    "requests": """
import requests
Refusal = requests.ConnectionError
def send(method, url, body):
    got = requests.request(method, url, data=body, headers=ASK)
    return [got.status_code, got.headers.get("x-answer"), got.content]
""",
    "httpx": """
import httpx
Refusal = httpx.ConnectError
def send(method, url, body):
    got = httpx.request(method, url, content=body, headers=ASK, follow_redirects=True, timeout=None)
    return [got.status_code, got.headers.get("x-answer"), got.content]
""",
    "httpx-async": """
import asyncio, httpx
Refusal = httpx.ConnectError
async def send_async(method, url, body):
    async with httpx.AsyncClient(headers=ASK, follow_redirects=True, timeout=None) as client:
        got = await client.request(method, url, content=body)
    return [got.status_code, got.headers.get("x-answer"), got.content]
def send(*args):
    return asyncio.run(send_async(*args))
""",
    "fetch": """
async function send(method, url, body) {
  const got = await fetch(url, { method, body, headers: ASK });
  return [got.status, got.headers.get('x-answer'), await got.bytes()];
}
""",
}
FOLLOWING_CLIENTS = [name for name in CLIENTS if name != "http.client"]
ATTEMPT = {
    "python": """
try:
    outcome = send(method, url, body)
except Refusal as error:
    outcome = str(error)
outcome
""",
    "js": "await send(method, url, body).catch((e) => e instanceof TypeError && e.message)",
}

# What a guest that goes round its libraries can send.
RAW_CALLS = """
import _ortet, asyncio
from _ortetlib.host.calls import ToolError, await_call
async def outcome_of(message):
    try:
        return await await_call(_ortet.start_call(message))
    except ToolError as error:
        return f"{type(error).__name__}: {error}"
[each for turn in turns for each in await asyncio.gather(*map(outcome_of, turn))]
"""


class Client:
    """A library, imported once. Calling it gives send()'s result, or the text of its refusal."""

    def __init__(self, name, runtime, http_wheels):
        self.name = name
        self.language = "js" if name == "fetch" else "python"
        limits = ortet.Limits(timeout=PATIENCE)
        with ortet.Sandbox(runtime=runtime, packages=http_wheels, limits=limits) as box:
            box.run(CLIENTS[name], self.language, inputs={"ASK": {"X-Ask": "why"}}).check()
            self.base = box.snapshot()

    def __call__(self, box, method, url, body=None):
        inputs = {"method": method, "url": url, "body": body}
        return box.run(ATTEMPT[self.language], self.language, inputs=inputs).check().value


def call_in_turn(box, *turns):
    """In one run, makes the calls of each turn together."""
    turns = [[{"kind": "http", "method": "GET", **message} for message in turn] for turn in turns]
    return box.python(RAW_CALLS, inputs={"turns": turns}).check().value


def call_all(box, messages):
    return call_in_turn(box, messages)


def call(box, url, **fields):
    """The host's answer, or "Type: message"."""
    return call_all(box, [{"url": url, **fields}])[0]


def secret_for(server):
    return {server.url: {"Authorization": f"Bearer {TOKEN}"}}


def chunked(*pieces):
    return b"".join(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in pieces)


CHUNKED_HEAD = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"


def encoded(coding, body):
    return response(body, headers=[f"Content-Encoding: {coding}"])
