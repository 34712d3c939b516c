"""`ortet-serve` as a service: keys, limits, workers that die, the drain, metrics and the log."""

import asyncio
import contextlib
import json
import os
import re
import select
import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from ortet.serve import _http
from serving import COMMAND, KEY, OTHER_KEY, serve, until
from support import PATIENCE

JOB = {"code": "print(6 * 7)", "language": "python", "run_timeout": PATIENCE}


@pytest.fixture(scope="module")
def served():
    with serve("--allow-origin=https://App.example/", "--max-body=64K") as each:
        yield each


@pytest.fixture
def clients():
    with ThreadPoolExecutor(16) as pool:
        yield pool


class Gate:
    """Runs that stay under way until the test lets them end."""

    def __init__(self, folder):
        self._folder = folder
        self.option = f"--mount={folder}:/gate:rw"
        code = (
            "import os, tempfile, time\ntempfile.mkstemp(dir='/gate')\n"
            "while not os.path.exists('/gate/open'): time.sleep(0.02)\nprint('through')"
        )
        self.job = {**JOB, "code": code, "run_timeout": 2 * PATIENCE}

    def send(self, served, clients, count):
        sent = [clients.submit(served.request, "POST", "/run_code", self.job) for _ in range(count)]
        until(lambda: len(os.listdir(self._folder)) == count)
        return sent

    def open(self):
        (self._folder / "open").touch()


@pytest.fixture
def gate(tmp_path):
    return Gate(tmp_path)


def stdout_of(reply):
    status, answer = reply
    assert status == 200 and answer["run_result"], answer
    return answer["run_result"]["stdout"]


def is_running(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


def test_by_default_it_makes_a_key_and_listens_on_loopback():
    with serve(keys=(), workers=1) as plain:
        key = re.search(r"API key: (e2b_[0-9a-f]{40})\n", plain.printed)[1]
        assert plain.address.startswith("127.0.0.1:")
        assert plain.request("POST", "/run_code", JOB)[0] == 401
        assert stdout_of(plain.request("POST", "/run_code", JOB, key)) == "42\n"
        assert plain.stop() == 0 and key not in plain.log


def test_keys_from_the_environment_reach_no_worker():
    with serve(keys=(), workers=1, env={"ORTET_API_KEY": "one+/=, two\n"}) as listed:
        assert "API key" not in listed.printed
        for query in "one+/=", "one%2B%2F%3D", "two":
            assert listed.request("POST", f"/run_code?api_key={query}", JOB, key=None)[0] == 200
        assert b"ORTET_API_KEY" not in Path(f"/proc/{listed.workers()[0]}/environ").read_bytes()


def test_the_three_ways_to_give_a_key_and_that_none_is_logged(served):
    for key, status in (KEY, 200), (OTHER_KEY, 200), (KEY[:-1], 401), ("", 401):
        for path, headers in [
            ("/run_code", {"X-API-Key": key}),
            ("/run_code", {"Authorization": f"bearer {key}"}),
            (f"/run_code?a=b&api_key={key}", {}),
        ]:
            assert served.request("POST", path, JOB, None, headers)[0] == status
    assert served.request("POST", "/mcp", {}, key=None)[0] == 401
    assert served.request("GET", f"/{KEY}%0A%22")[0] == 404
    until(lambda: '/***\n"' in [each["path"] for each in served.events("request")])
    assert KEY[:-1] not in served.log and OTHER_KEY not in served.log
    assert len({each["tenant"] for each in served.events("request")} - {None}) == 2


@pytest.mark.parametrize(
    ("origin", "is_allowed"),
    [
        ("http://localhost:5173", True),
        ("https://app.example", True),
        ("http://app.example", False),
        ("http://localhost.example", False),
        ("null", False),
    ],
)
def test_a_page_of_another_site_is_refused(served, origin, is_allowed):
    for method, path in ("POST", "/run_code"), ("POST", "/mcp"), ("GET", "/metrics"):
        status, _ = served.request(method, path, JOB, headers={"Origin": origin})
        assert (status != 403) == is_allowed


def test_a_large_body_is_refused_before_it_is_sent_or_as_it_comes(served):
    for path in "/run_code", "/mcp":
        status, refusal = served.request("POST", path, headers={"Content-Length": str(1 << 40)})
        assert status == 413 and "65536 bytes" in refusal["message"]
        chunks = iter([b" " * 40_000] * 2)
        headers = {"Accept": "application/json, text/event-stream"}
        assert served.request("POST", path, chunks, headers=headers)[0] == 413
    assert stdout_of(served.request("POST", "/run_code", json.dumps(JOB).ljust(65536))) == "42\n"


@pytest.mark.parametrize("before", [b"", b"Transfer-Encoding: chunked\r\n\r\n0\r\n"])
def test_endless_headers_and_trailers_are_cut_off(served, before):
    with contextlib.closing(served.connect()) as connection, pytest.raises(ConnectionError):
        connection.send(b"POST /run_code HTTP/1.1\r\n%sA: " % before)
        for _ in range(1000):
            connection.send(b"a" * 65536)


@pytest.mark.parametrize("sent", [b"", b"GET / HT", b"GET / HTTP/1.1\r\n\r\nGET / HTTP/1.1\r\nA"])
def test_a_client_that_sends_no_whole_head_is_cut_off(monkeypatch, sent):
    monkeypatch.setattr(_http, "_HEAD_SECONDS", 0.1)

    async def app(scope, receive, send):
        await asyncio.sleep(0.3 if scope["path"] == "/slow" else 0)
        await send({"type": "http.response.start", "status": 204})
        await send({"type": "http.response.body"})

    async def answer_to(client):
        reader, writer = await asyncio.open_connection(sock=client)
        with contextlib.closing(writer):
            return await asyncio.wait_for(reader.read(), PATIENCE)

    async def main():
        with _http.listen("127.0.0.1", 0) as listener:
            clients = [socket.create_connection(listener.getsockname()) for _ in range(2)]
            clients[0].sendall(sent)
            clients[1].sendall(b"GET /slow HTTP/1.1\r\nConnection: close\r\n\r\n")
            http = _http.Http(app, asyncio.Event(), 1)
            serving = asyncio.create_task(http.serve(listener))
            answers = await asyncio.gather(*map(answer_to, clients))
            http._stop()
            await serving
        return [answer.count(b" 204 ") for answer in answers]

    assert asyncio.run(main()) == [sent.count(b"\r\n\r\n"), 1]


def test_a_refusal_waits_for_the_body_that_is_on_its_way(served):
    with contextlib.closing(served.connect()) as connection:
        head = f"POST /run_jupyter HTTP/1.1\r\nX-API-Key: {KEY}\r\nContent-Length: 2\r\n\r\n"
        connection.send(head.encode())
        assert not select.select([connection.sock], [], [], 0.2)[0]
        connection.send(b"{}")
        assert connection.sock.recv(12) == b"HTTP/1.1 501"


def test_a_full_queue_refuses_that_key_at_once(gate, clients):
    with serve("--max-queue=3", gate.option) as small:
        waiting = gate.send(small, clients, 3)
        for path in "/run_code", "/mcp":
            status, refusal = small.request("POST", path, JOB)
            assert status == 429 and "3 requests under way" in refusal["message"]
        assert stdout_of(small.request("POST", "/run_code", JOB, OTHER_KEY)) == "42\n"
        assert small.request("GET", "/healthz") == (200, {"status": "ok", "workers": 2})
        gate.open()
        assert [stdout_of(each.result()) for each in waiting] == ["through\n"] * 3
        assert stdout_of(small.request("POST", "/run_code", JOB)) == "42\n"


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_worker_fails_only_its_own_runs_and_is_replaced(gate, clients, how):
    done = threading.Event()

    def keep_asking():
        answers = []
        while not done.is_set():
            answers.append(busy.request("POST", "/run_code", JOB)[1])
        return answers

    with serve(gate.option) as busy:
        victim, survivor = busy.workers()
        waiting = gate.send(busy, clients, 6)
        load = [clients.submit(keep_asking) for _ in range(2)]
        try:
            os.kill(victim, how)
            until(lambda: len({*busy.workers()} - {victim}) == 2)
        finally:
            done.set()
        gate.open()
        answers = [each.result()[1] for each in waiting]
        assert sorted(each["status"] for each in answers) == ["SandboxError"] * 3 + ["Success"] * 3
        for answer in answers + [each for client in load for each in client.result()]:
            assert answer["status"] == "Success" or "worker process ended" in answer["message"]
        assert survivor in busy.workers() and busy.metric("ortet_workers_lost_total") == 1
        assert [stdout_of(busy.request("POST", "/run_code", JOB)) for _ in range(4)] == ["42\n"] * 4
        [lost] = until(lambda: busy.events("worker lost"))
        assert (lost["pid"], lost["level"]) == (victim, "error")


def is_closed(served):
    try:
        served.request("GET", "/healthz")
    except ConnectionError:
        return True


def test_sigterm_lets_runs_end_even_if_the_workers_get_it_too(gate, clients):
    with serve(gate.option) as ending:
        workers = ending.workers()
        waiting = gate.send(ending, clients, 4)
        for pid in ending.process.pid, *workers:
            os.kill(pid, signal.SIGTERM)
        until(lambda: is_closed(ending))
        with pytest.raises(subprocess.TimeoutExpired):
            ending.process.wait(1)
        gate.open()
        assert [stdout_of(each.result()) for each in waiting] == ["through\n"] * 4
        assert ending.process.wait(PATIENCE) == 0 and ending.events("stopped")
        assert not any(map(is_running, workers))


def test_a_run_that_outlasts_the_drain_is_told_so(gate, clients):
    with serve(gate.option, "--drain=200ms", workers=1) as ending:
        [waiting] = gate.send(ending, clients, 1)
        assert ending.stop() == 0
        status, refusal = waiting.result()
        assert status == 503 and "shut down" in refusal["message"]


def test_workers_end_with_a_server_that_is_killed(gate, clients):
    with serve(gate.option, workers=1) as doomed:
        [worker] = doomed.workers()
        gate.send(doomed, clients, 1)
        doomed.process.kill()
        doomed.process.wait()
        until(lambda: not is_running(worker))


def test_metrics_count_requests_and_runs(served):
    counts = [
        ("ortet_requests_total", {"route": "/run_code", "method": "POST", "status": "200"}, 2),
        ("ortet_requests_total", {"route": "", "status": "404"}, 1),
        ("ortet_request_seconds_count", {"route": "/run_code"}, 2),
        ("ortet_runs_total", {"language": "python", "outcome": "ok"}, 1),
        ("ortet_runs_total", {"language": "python", "outcome": "exception"}, 1),
    ]
    before = [served.metric(name, **labels) for name, labels, _ in counts]
    for code in "1", "1 / 0":
        served.request("POST", "/run_code", {**JOB, "code": code})
    served.request("GET", "/nowhere")
    for earlier, (name, labels, more) in zip(before, counts, strict=True):
        assert served.metric(name, **labels) == earlier + more
    assert served.metric("ortet_workers") == 2 and served.metric("ortet_run_cpu_seconds_total") > 0


def test_a_log_that_nobody_reads_does_not_stop_it():
    words = [*COMMAND, "--port=0", "--workers=1", f"--api-key={KEY}"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            port = int(process.stdout.readline().rpartition(b":")[2])
            for _ in range(300):
                with socket.create_connection(("127.0.0.1", port), PATIENCE) as connection:
                    connection.sendall(b"GET /%s HTTP/1.0\r\n\r\n" % (b"x" * 1000))
                    assert connection.recv(12) == b"HTTP/1.1 404"
            process.terminate()
            assert process.wait(PATIENCE) == 0
        finally:
            process.kill()


def test_a_wrong_option_ends_the_command_with_its_cause(served, tmp_path):
    (tmp_path / "policy.json").write_text('{"tols": {}}')
    for option, cause in [
        (f"--port={served.address.partition(':')[2]}", "already in use"),
        ("--api-key=", "API key is empty"),
        (f"--policy={tmp_path}/policy.json", "tols"),
        (f"--store={tmp_path}/policy.json", "policy.json"),
    ]:
        words = [*COMMAND, "--port=0", option]
        done = subprocess.run(words, capture_output=True, text=True, timeout=PATIENCE)
        assert (done.returncode, done.stdout) == (2, "") and cause in done.stderr
