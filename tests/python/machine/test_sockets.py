"""Sockets on the sandbox's own loopback."""

import re
import socket

import ortet
import pytest
from http_mock import Mock
from support import DATA, PATIENCE

# Model-written, each with what native CPython printed for it on Linux.
PROGRAMS = re.findall(
    r"^#### (.*?)\n(.*?)^#### prints\n(.*?)(?=^#### |\Z)",
    (DATA / "socket-programs.txt").read_text("utf-8"),
    re.DOTALL | re.MULTILINE,
)

ATTEMPT = """
import os, socket
def attempt(function, *args):
    try:
        return function(*args)
    except OSError as error:
        return error.errno
"""


def value_of(box, code, **options):
    return box.python(code, **options).check().value


@pytest.mark.parametrize(("name", "code", "printed"), PROGRAMS, ids=[name for name, *_ in PROGRAMS])
def test_program_prints_what_cpython_prints(open_box, name, code, printed):
    assert open_box().python(code).check().stdout == printed


def test_a_listener_on_any_address_takes_both_families(open_box):
    code = """
server = socket.create_server(("::", 80), family=socket.AF_INET6, dualstack_ipv6=True)
clients = [socket.create_connection((host, 80)) for host in ("localhost", "::1", "127.0.0.9")]
strict = socket.create_server(("::", 81), family=socket.AF_INET6)
[server.accept()[0].getsockname()[0] for _ in clients], [
    attempt(socket.create_server, ("", 80)), attempt(socket.create_connection, ("127.0.0.1", 81))]
"""
    hosts, refusals = value_of(open_box(), ATTEMPT + code)
    assert hosts == ["::ffff:127.0.0.1", "::1", "::ffff:127.0.0.9"]
    assert refusals == [98, 111]


# ---- What they cannot reach


def test_sockets_reach_nothing_of_the_host(open_box, tmp_path):
    with Mock() as mock, socket.socket(socket.AF_UNIX) as named:
        named.bind(str(tmp_path / "s"))
        named.listen()
        named.setblocking(False)
        box = open_box(
            policy={"http": {"allow": [mock.url]}},
            mounts=[ortet.Mount(tmp_path, "/mnt", "rw")],
        )
        code = """
unix = lambda: socket.socket(socket.AF_UNIX)
[attempt(socket.create_connection, ("127.0.0.1", port)), attempt(unix().connect, "/mnt/s"),
 attempt(unix().bind, "/mnt/new"), socket.create_server(("127.0.0.1", port)).getsockname()[1]]
"""
        refused, unseen, denied, port = value_of(box, ATTEMPT + code, inputs={"port": mock.port})
        assert (refused, denied, port) == (111, 1, mock.port)
        assert unseen in (2, 13, 111)
        assert mock.saw_no_connection()
        pytest.raises(BlockingIOError, named.accept)
    assert [path.name for path in tmp_path.iterdir()] == ["s"]


# Neither names any host.
@pytest.mark.parametrize("host", ["nowhere.invalid", "0.0.0.1"])
@pytest.mark.parametrize(
    "code",
    [
        "socket.create_connection((host, 80))",
        "socket.socket().connect((host, 80))",
        "socket.socket(type=socket.SOCK_DGRAM).sendto(b'', (host, 53))",
        "asyncio.run(asyncio.open_connection(host, 80))",
    ],
)
def test_another_host_is_an_error_that_says_what_to_use(open_box, host, code):
    error = open_box().python(f"import asyncio, socket; {code}", inputs={"host": host}).error
    assert "only its own localhost" in error.message and "urllib" in error.message


def test_each_sandbox_has_a_loopback_of_its_own(open_box):
    first, second = open_box(), open_box()
    value_of(first, "import socket; server = socket.create_server(('', 80))")
    assert value_of(second, ATTEMPT + "attempt(socket.create_connection, ('localhost', 80))") == 111


# ---- Limits


def test_what_waits_to_be_read_counts_as_memory(open_box):
    box = open_box(limits=ortet.Limits(memory=32 << 20, timeout=PATIENCE))
    code = """
server, piece, kept, sent = socket.create_server(("", 80)), bytes(1 << 20), [], 0
while True:
    kept.append(socket.create_connection(("localhost", 80)))
    if (outcome := attempt(kept[-1].send, piece)) != len(piece):
        break
    sent += 1
server.close()
outcome, sent, len(bytes(16 << 20))
"""
    outcome, sent, _ = value_of(box, ATTEMPT + code)
    assert outcome == 105 and 16 < sent < 32


def test_the_count_of_sockets_is_bounded(open_box):
    code = """
server, count = socket.create_server(("", 80)), 0
while not isinstance(outcome := attempt(socket.create_connection, ("127.0.0.1", 80)), int):
    outcome.close()
    count += 1
server.close()
outcome, count, socket.socket().getsockname()[1]
"""
    assert list(value_of(open_box(), ATTEMPT + code)) == [23, 4094, 0]


def test_a_long_chain_of_passed_sockets_closes_at_once(open_box):
    code = """
first, last = socket.socketpair()
while True:
    a, b = socket.socketpair()
    if (outcome := attempt(socket.send_fds, a, [b"x"], [last.fileno()])) != 1:
        break
    last.close(); a.close()
    last = b
first.setblocking(False)
before = attempt(first.recv, 1)
last.close()
outcome, before, first.recv(1)
"""
    assert list(value_of(open_box(), ATTEMPT + code)) == [23, 11, b""]


def test_a_wait_ends_with_the_run_and_keeps_the_socket(box):
    value_of(box, "import socket; a, b = socket.socketpair()")
    result = box.python("b.recv(1)", timeout=0.2)
    assert result.error.kind == "timeout" and not result.rolled_back
    assert value_of(box, "a.send(b'x'); b.recv(1)") == b"x"


# ---- State


def test_refusals_replay_without_the_file_source_that_the_run_had(open_box, runtime, tmp_path):
    box = open_box(record=tmp_path / "journal", mounts=[ortet.Mount({"a": "b"}, "/docs")])
    code = """
import time
if not (child := os.fork()):
    for _ in range(5): time.sleep(0.002)
    os._exit(0)
tries = 0
while not os.waitpid(child, os.WNOHANG)[0]:
    tries += attempt(socket.socket().connect, ("127.0.0.1", 9)) == 111
tries
"""
    tries = value_of(box, ATTEMPT + code)
    assert tries > 0 and ortet.replay(tmp_path / "journal", runtime=runtime)[-1].value == tries


def test_sockets_fork_save_and_replay(open_box, runtime, tmp_path):
    box = open_box(record=tmp_path / "journal")
    code = """
import socket
server = socket.create_server(("", 0)); client = socket.create_connection(server.getsockname())
client.send(b"before ")
"""
    value_of(box, code)
    saved = ortet.Snapshot.from_bytes(box.snapshot().to_bytes(), runtime=runtime)
    assert saved.hash() == box.snapshot().hash()
    for name, copy in {"fork": box.fork(), "file": saved.fork(), "itself": box}.items():
        code = f"client.send({name.encode()}); server.accept()[0].recv(99)"
        assert value_of(copy, code) == f"before {name}".encode()
    final = box.snapshot().hash()
    box.close()
    with ortet.Replay(tmp_path / "journal", runtime=runtime) as runs:
        assert [run.result.value for run in runs][-1] == b"before itself"
        assert runs.snapshot().hash() == final
