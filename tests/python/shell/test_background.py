"""Processes that outlive a run: who is waited for, and how the others fork, save and replay."""

import textwrap

import ortet
import pytest
from support import PATIENCE
from wasm_support import built_from_c

QUIET = ">log 2>&1"

# Each reads lines from the FIFO `in`, and answers on the FIFO `out` with how many it has had.
COUNTERS = {
    "subshell": "(while read -r line; do echo $((++n)); done) <>in 1<>out 2>log &",
    "script": "nohup bash -c 'while read -r line; do echo $((++n)); done' <>in 1<>out 2>log &",
    "program": "setsid awk '{print NR; fflush()}' <>in 1<>out 2>log &",
    "node": """node -e 'const fs = require("fs"); let n = 0;
        setInterval(() => { fs.readSync(0, Buffer.alloc(2)); console.log(++n) }, 0)
        ' <>in 1<>out 2>log &""",
    "python": """python3 -c 'if 1:
        import os, select
        for n in range(1, 10**9):
            select.select([0], [], []); os.read(0, 2); print(n)' <>in 1<>out 2>log &""",
    "python under C": """python3 -c 'if 1:
        import sys
        list(map(lambda pair: print(pair[0]), enumerate(sys.stdin, 1)))' <>in 1<>out 2>log &""",
    "python threads under C": """python3 -c 'if 1:
        import queue, sys, threading
        lines = queue.Queue()
        answer = lambda: list(map(lambda pair: print(pair[0]), enumerate(iter(lines.get, 0), 1)))
        threading.Thread(target=answer).start()
        threading.Thread(target=lambda: list(map(lines.put, sys.stdin))).start()
        ' <>in 1<>out 2>log &""",
}
COUNT = "echo x >in; read -r n <out; echo $n"

HANDLER = """
import http.server, itertools, threading

hits = itertools.count(1)

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"%d" % next(hits))

    def log_message(self, *_):
        pass

server = http.server.ThreadingHTTPServer(("", 8000), Handler)
"""
ASYNCIO_SERVER = """
import asyncio, itertools

hits = itertools.count(1)

async def answer(reader, writer):
    await reader.readuntil(b"\\r\\n\\r\\n")
    writer.write(b"HTTP/1.0 200 OK\\r\\n\\r\\n%d" % next(hits))
    writer.close()

async def main():
    await (await asyncio.start_server(answer, port=8000)).serve_forever()

asyncio.run(main())
"""
SERVERS = {
    "main thread": HANDLER + "server.serve_forever()",
    "other thread": HANDLER + "threading.Thread(target=server.serve_forever).start()",
    "asyncio": ASYNCIO_SERVER,
}
URL = "http://localhost:8000/"


def out(box, code, **options):
    result = box.shell(code, **options).check()
    assert result.stderr == ""
    return result.stdout.strip()


def value(box, code):
    return box.python(textwrap.dedent(code)).check().value


def commands(box):
    return [each.command for each in box.processes]


def reloaded(box, runtime):
    return ortet.Snapshot.from_bytes(box.snapshot().to_bytes(), runtime=runtime).fork()


@pytest.fixture
def box(open_box):
    return open_box()


@pytest.mark.parametrize(
    "code",
    [
        f"nohup sleep 4500 {QUIET} &",
        f"(sleep 4500 {QUIET} &)",
        "setsid -f sleep 4500 &>/dev/null",
        "sleep 4500 >&- 2>&- & disown",
        f"cd /tmp && sleep 4500 {QUIET} &",
        f"sh -c 'sleep 4500 {QUIET} &'",
    ],
)
def test_a_job_that_lets_go_of_the_output_stays(box, code):
    assert out(box, f"{code}\necho started") == "started"
    (process,) = box.processes
    assert process == ortet.Process(process.pid, "sleep 4500")
    assert out(box, "pgrep -a sleep") == f"{process.pid} sleep 4500"
    assert out(box, f"ps -o args= -p {process.pid}; pkill -9 -x sleep; true") == "sleep 4500"
    assert box.processes == []


@pytest.mark.parametrize("redirection", ["", ">log", "2>log", "3>&1 >log 2>&1"])
def test_a_job_that_holds_the_output_is_waited_for(box, redirection):
    out(box, f"{{ sleep 0.05; touch done; }} {redirection} &")
    assert box.files.exists("done") and box.processes == []


def test_a_job_is_waited_for_until_it_lets_go(box):
    assert out(box, f"(sleep 0.05; echo up; exec sleep 4500 {QUIET}) &") == "up"
    assert commands(box) == ["sleep 4500"]


def test_a_later_run_lists_awaits_and_kills_jobs(box):
    out(box, f"mkfifo go; sleep 4500 {QUIET} & (read -r <go; exit 3) {QUIET} &")
    assert out(box, "jobs -r | wc -l") == "2"
    assert out(box, "echo >go; wait $!; echo $?") == "3"
    assert out(box, "kill -STOP %1; kill -0 %1 && echo alive") == "alive"
    assert out(box, "kill %1; kill -CONT %1; sleep 0.01; wait %1; echo $?; jobs") == "143"


def test_a_job_that_ends_in_another_languages_run_is_still_the_shells(box):
    out(box, f"mkfifo go; (read -r <go; exit 7) {QUIET} &")
    value(box, "open('go', 'w').write('\\n')")
    assert box.processes == []
    assert out(box, "wait $!; echo $?") == "7"


@pytest.mark.parametrize("kind", COUNTERS)
def test_a_process_forks_saves_and_rolls_back(box, runtime, kind):
    out(box, f"mkfifo in out; {COUNTERS[kind]}")
    assert [out(box, COUNT), out(box, COUNT)] == ["1", "2"]
    with box.fork() as fork, reloaded(box, runtime) as copy:
        assert [out(fork, COUNT), out(fork, COUNT), out(copy, COUNT)] == ["3", "4", "3"]
    crash = box.python(f"import os; os.system('{COUNT}'); os.abort()")
    assert (crash.stdout, crash.rolled_back) == ("3\n", True)
    assert out(box, f"{COUNT}; cat log") == "3"


@pytest.mark.parametrize("kind", ["subshell", "node", "python", "python threads under C"])
def test_a_journal_replays_to_the_same_state(open_box, runtime, tmp_path, kind):
    box = open_box(record=tmp_path / "journal")
    out(box, f"mkfifo in out; {COUNTERS[kind]}\nwhile :; do :; done {QUIET} &")
    counts = [out(box, COUNT) for _ in range(3)]
    state = box.snapshot().hash()
    box.close()
    with ortet.Replay(tmp_path / "journal", runtime=runtime) as replay:
        assert [run.result.stdout.strip() for run in replay] == ["", *counts]
        assert replay.snapshot().hash() == state


@pytest.mark.parametrize(
    "loop",
    [
        "while :; do echo $((++n)) >>ticks; sleep 0.01; done",
        "while :; do ((++n % 1000)) || echo $((n / 1000)) >>ticks; done",
        """awk 'BEGIN { for (;;) if (++n % 1e5 == 0) { print n / 1e5 >>"ticks"; fflush() } }'""",
        """node -e 'for (let n = 1; ; n++)
            if (n % 1e5 == 0) require("fs").appendFileSync("ticks", `${n / 1e5}\\n`)'""",
        """python3 -c 'if 1:
            for n in range(1, 10**9):
                if n % 10**5 == 0: print(n // 10**5, file=open("ticks", "a"))'""",
    ],
)
def test_a_loop_goes_on_where_it_was(box, runtime, loop):
    more = "n=$(wc -l <ticks); until (($(wc -l <ticks) > n + 1)); do sleep 0.01; done"
    out(box, f"touch ticks; {loop} {QUIET} &")
    out(box, more)
    with reloaded(box, runtime) as copy:
        out(copy, more)
        ticks = copy.files.read("ticks").decode().split()
    assert ticks == [str(n + 1) for n in range(len(ticks))]
    assert len(box.files.read("ticks").decode().split()) < len(ticks)


def test_a_busy_process_and_the_run_both_get_turns(box):
    out(box, f"(until [[ -e go ]]; do :; done; touch seen; while :; do :; done) {QUIET} &")
    assert out(box, "touch go; until [[ -e seen ]]; do :; done; sleep 0.01; echo on") == "on"


def test_an_installed_command_stays(box, runtime):
    box.install("count", built_from_c("wc"))
    out(box, "mkfifo in; exec 7<>in; count -l /dev/stdin <in >total 2>log 7>&- & echo one >&7")
    with reloaded(box, runtime) as copy:
        assert out(copy, "echo two >&7; exec 7>&-; wait $!; cat total") == "2"


def test_a_timeout_kills_only_what_its_run_started(box):
    out(box, f"mkfifo in out; {COUNTERS['subshell']}")
    result = box.shell(f"{COUNT}; sleep 4500 {QUIET} & sleep 4500", timeout=1)
    assert (result.error.kind, result.rolled_back) == ("timeout", False)
    assert commands(box) == ["bash"]
    assert out(box, COUNT) == "2"


def test_a_job_is_killed_with_a_word_if_its_run_cannot_be_repeated(box):
    out(box, f"sleep 100 {QUIET} &")
    result = box.shell(f"sleep 200 {QUIET} & head -c 260M /dev/urandom >/dev/null").check()
    assert "killed 1 process that could not be kept in the background: sleep 200" in result.stderr
    assert [each.command for each in box.processes] == ["sleep 100"]


def test_a_deadlock_spares_those_who_let_go(box):
    result = box.shell(f"mkfifo a b; cat a {QUIET} & cat b; echo $?")
    assert result.stdout == "137\n" and "waited for ever: cat b\n" in result.stderr
    assert commands(box) == ["cat a"]


def test_the_shells_job_cannot_signal_another_languages_resident(box):
    out(box, f"mkfifo go; (read -r <go; kill -0 $$ && touch alive; kill 0) {QUIET} &")
    value(box, "import time; open('go', 'w').write('\\n'); time.sleep(0.05)")
    assert box.files.exists("alive") and box.processes == []


def test_a_later_runs_input_is_not_theirs(box):
    value(box, "import subprocess as s; open('script', 'w').write('sleep 0.2; cat >got')")
    value(box, "p = s.Popen(['sh', 'script'], stdout=s.DEVNULL, stderr=s.DEVNULL)")
    assert box.python("p.wait(); input()", stdin="mine\n").value == "mine"
    assert box.files.read("got").decode() == ""


def test_they_count_against_the_limit_on_processes(open_box):
    box = open_box(limits=ortet.Limits(timeout=PATIENCE, processes=3))
    out(box, f"sleep 4500 {QUIET} & sleep 4500 {QUIET} &")
    with pytest.raises(ortet.LimitError, match="limit of 3 processes"):
        box.python("1")
    out(box, "kill %1; wait %1; true")
    assert value(box, "1") == 1


def test_their_calls_of_tools_are_answered(open_box):
    seen = []
    box = open_box(tools={"note": lambda n: seen.append(n)})
    out(box, f"for n in {{1..30}}; do tool note $n; done {QUIET} &")
    out(box, "wait $!")
    assert [int(n) for n in seen] == list(range(1, 31))


def test_a_lock_stays_held(box, runtime):
    hold = "import fcntl, time; f = open('f', 'w'); fcntl.lockf(f, fcntl.LOCK_EX); time.sleep(4500)"
    out(box, f'python3 -c "{hold}" {QUIET} &')
    attempt = "import fcntl; f = open('f', 'w'); fcntl.lockf(f, fcntl.LOCK_EX | fcntl.LOCK_NB)"
    with reloaded(box, runtime) as copy:
        assert copy.python(attempt).error.type == "BlockingIOError"
        out(copy, "kill $!; wait $!; true")
        assert copy.python(attempt).ok


def test_python_talks_to_its_child_in_later_runs(box, runtime):
    value(box, "from subprocess import *; p = Popen('cat', stdin=PIPE, stdout=PIPE, stderr=STDOUT)")
    echo = "p.stdin.write(b'hi\\n'); p.stdin.flush(); p.stdout.readline(), p.poll()"
    with reloaded(box, runtime) as copy:
        assert value(copy, echo) == [b"hi\n", None]
        assert value(copy, "p.terminate(); p.wait()") == -15
    assert value(box, "p.communicate(b'bye')[0]") == b"bye"


def test_node_leaves_a_child_that_is_not_referenced(box):
    start = "child_process.spawn('sleep', ['4500'], {detached: true, stdio: 'ignore'})"
    pid = box.js(f"import child_process from 'child_process'; var c = {start}; c.unref(); c.pid")
    assert box.processes == [ortet.Process(pid.check().value, "sleep 4500")]
    assert box.js("c.on('exit', console.log); c.kill(); c.ref()").stdout == "null SIGTERM\n"


@pytest.mark.parametrize("kind", SERVERS)
@pytest.mark.parametrize("how", ["app.py", "-m app", "-c 'import app'"])
def test_a_python_server_is_parked_with_no_frames(open_box, runtime, kind, how):
    box = open_box(files={"app.py": SERVERS[kind]})
    out(box, f"python3 {how} {QUIET} &")
    assert out(box, f"curl -s {URL}") == "1"
    with box.fork() as fork, reloaded(box, runtime) as copy:
        assert [each.request("GET", URL).body for each in (fork, fork, copy)] == [b"2", b"3", b"2"]
    assert bytes_of_frames(box) == 0
    assert out(box, f"curl -s {URL}; cat log") == "2"


@pytest.mark.parametrize(
    "loop",
    [
        "for line in sys.stdin",
        "for line in sys.stdin.buffer",
        "while line := sys.stdin.readline()",
        "while line := input()",
        "while line := os.read(0, 99)",
    ],
)
def test_a_worker_that_waits_for_a_line_is_parked_with_no_frames(box, runtime, loop):
    box.files.write("work.py", f"import os, sys\n{loop}:\n    print(len(line.strip()))")
    out(box, "mkfifo in out; exec 5<>in 6<>out; python3 work.py <in >out 2>log &")
    for word in "a", "bc":
        assert bytes_of_frames(box) == 0
        assert out(box, f"echo {word} >&5; read -ru 6 n; echo $n") == str(len(word))
    with reloaded(box, runtime) as copy:
        assert out(copy, "echo def >&5; read -ru 6 n; echo $n; cat log") == "3"


@pytest.mark.parametrize(
    "work",
    [
        "while not ready(): sum(range(99))",
        "f = lambda n: ready() if n == 0 else f(n - 1) or f(n - 1)\nf(60)",
        "for _ in iter(ready, True): pass",
    ],
)
def test_a_busy_python_is_parked_with_no_frames(box, work):
    start = (
        "import os\nfd = os.open('go', os.O_CREAT)\ndef ready(): return os.fstat(fd).st_size > 0"
    )
    box.files.write("work.py", f"{start}\n{work}\nprint('done')")
    out(box, f"python3 work.py {QUIET} &")
    for _ in range(3):
        assert bytes_of_frames(box) == 0
    assert out(box, "echo >go; wait $!; cat log") == "done"


def test_half_a_line_is_not_lost(box):
    out(box, "mkfifo in out; exec 5<>in 6<>out; python3 -c 'print(input())' <in >out 2>log &")
    out(box, "printf half >&5")
    assert bytes_of_frames(box) > 0
    assert out(box, "echo way >&5; read -ru 6 line; echo $line") == "halfway"


def bytes_of_frames(box):
    """Of the last job, from the length of its section PARK (docs/formats.md)."""
    words = int(out(box, "cat /proc/$!/{cmdline,environ} | wc -c"))
    data = box.snapshot().to_bytes()
    return int.from_bytes(data[data.index(b"PARK") + 8 :][:8], "little") - 185 - words


def test_a_server_does_not_grow_as_it_is_parked(open_box):
    box = open_box(files={"app.py": SERVERS["main thread"]})
    out(box, f"python3 app.py {QUIET} &")
    sizes = []
    for _ in range(2):
        for _ in range(400):
            box.request("GET", URL)
        sizes.append(int(out(box, "ps -o rss= -p $!")))
    assert sizes[1] - sizes[0] <= 64


@pytest.mark.parametrize(("ending", "status"), [("", 0), ("raise SystemExit(4)", 4), ("1 / 0", 1)])
def test_a_parked_python_ends_as_it_would_have(box, ending, status):
    box.files.write(
        "app.py",
        "import atexit, os, time\natexit.register(print, 'bye')\n"
        f"while not os.path.exists('go'): time.sleep(0.01)\n{ending}\n",
    )
    out(box, "python3 app.py >said 2>log &")
    assert out(box, "touch go; wait $!; echo $?; cat said") == f"{status}\nbye"
    assert ('"/home/user/app.py", line 4' in box.files.read("log").decode()) == (status == 1)


def test_a_parked_python_runs_its_signal_handler(box):
    code = "import signal as s, sys, time; s.signal(15, lambda *_: sys.exit(9)); time.sleep(4500)"
    out(box, f'python3 -c "{code}" {QUIET} &')
    assert out(box, "kill $!; wait $!; echo $?") == "9"


def test_forks_of_a_server_draw_their_own_random_numbers(open_box):
    app = SERVERS["main thread"].replace("next(hits)", "__import__('random').getrandbits(60)")
    box = open_box(files={"app.py": app})
    out(box, f"python3 app.py {QUIET} &")
    box.request("GET", URL)
    with box.fork() as one, box.fork() as other:
        assert one.request("GET", URL).body != other.request("GET", URL).body


def test_the_residents_threads_serve_other_runs(box, runtime):
    value(box, HANDLER + "threading.Thread(target=server.serve_forever, daemon=True).start()")
    assert out(box, f"curl -s {URL}") == "1"
    assert box.request("GET", URL).body == b"2"
    with reloaded(box, runtime) as copy:
        assert copy.js(f"await (await fetch('{URL}')).text()").value == "3"
    assert value(box, "next(hits)") == 3
    assert out(box, f"curl -s {URL}") == "4"
    value(box, "server.shutdown(); server.server_close()")
    assert not box.shell(f"curl -s {URL}").ok


def test_a_busy_thread_of_the_resident_lets_other_runs_end(box):
    code = """
        import threading
        def spin():
            global n
            while True: n += 1
        n = 0; threading.Thread(target=spin, daemon=True).start(); n
    """
    before = value(box, code)
    assert out(box, "sleep 0.05; echo on") == "on"
    assert value(box, "n") > before


def test_a_resident_has_its_own_id_in_the_runs_of_another(box):
    code = """
import os, resource, subprocess, threading, time
child = subprocess.Popen(["sleep", "600"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
def limit_itself():
    while not os.path.exists("go"): time.sleep(0.01)
    resource.prlimit(os.getpid(), resource.RLIMIT_NOFILE, (99, 99))
    seen[:] = os.readlink("/proc/self"), open(f"/proc/{os.getpid()}/stat").read().split()[:2]
    open("done", "w").close()
seen = []
threading.Thread(target=limit_itself, daemon=True).start()
child.pid
"""
    pid = box.python(code).check().value
    script = "touch go; until [ -e done ]; do sleep 0.01; done; ulimit -n"
    assert out(box, f"{script}; grep PPid /proc/{pid}/status") == "1024\nPPid:\t2"
    assert box.python("resource.getrlimit(resource.RLIMIT_NOFILE)").value == [99, 99]
    assert box.python("seen").value == ["2", ["2", "(python3)"]]
    assert out(box, "cd /proc; echo [0-9]*") == f"2 {pid}"
