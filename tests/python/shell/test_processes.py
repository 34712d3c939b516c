"""Processes through the real shell: their order, their limits, and the sandbox's state."""

import subprocess
import threading
import time

import ortet
import pytest
from support import BUILD, GUESTS, PATIENCE

BUSY = "while :; do :; done"
# Two loops whose turns are taken away by the clock, and whose lines show where.
RACE = """
count() { for ((i = 0; i < 20; i++)); do for ((k = 0; k < 2000; k++)); do :; done; echo $1; done; }
{ count a & count b & wait; } > race
while :; do :; done & sleep 0.05; kill $!; wait $!
echo $? $(wc -l < race); order=$(tr -d '\\n' < race); echo $order
"""


def out(box, code, **options):
    return box.shell(code, **options).check().stdout


def limited(open_box, **limits):
    return open_box(limits=ortet.Limits(**{"timeout": PATIENCE, **limits}))


@pytest.fixture
def box(open_box):
    return open_box()


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("x=1; (x=2; echo $x); echo $x $(echo $x)", "2\n1 1\n"),
        ("yes | head -c 3000000 | cat | wc -c; echo ${PIPESTATUS[@]}", "3000000\n141 0 0 0\n"),
        ("echo a & echo b & echo c; wait", "c\na\nb\n"),
        ("for n in 3 1 2; do (sleep 0.$n; echo $n) & done; wait", "1\n2\n3\n"),
        ("for i in {1..300}; do echo $i & done | wc -l", "300\n"),
        ("mkfifo p; echo through > p & cat p; test -p p && find . -type p", "through\n./p\n"),
        (
            "mkfifo p; exec 5<>p; echo one >&5; read -u 5 x; read -t 0.05 -u 5; echo $x $?",
            "one 142\n",
        ),
        ("echo one >a; exec 3<a; read x <&3; rm a; cat /dev/fd/3 /dev/stdin <&3", "one\none\n"),
        (
            "echo one >a; exec 3<a; echo two >>/dev/fd/3; cat a; : >/dev/fd/3; wc -c <a",
            "one\ntwo\n0\n",
        ),
        ("paste <(echo a) <(echo b); echo c | cat /dev/stdin /dev/fd/0", "a\tb\nc\n"),
        (
            "(echo a > /dev/stderr) 2>&1 | tr a b; head -c 2 /dev/zero | od -An -c",
            "b\n  \\0  \\0\n",
        ),
        (
            "head -c 70000 /dev/urandom | wc -c; echo a 2>/dev/null >/dev/full; echo $?",
            "70000\n1\n",
        ),
        (f"{BUSY} & sleep 0.02; kill $!; wait $!; echo $?", "143\n"),
        (
            f"(trap 'echo bye; exit 3' TERM; {BUSY}) & sleep 0.05; kill $!; wait $!; echo $?",
            "bye\n3\n",
        ),
        (f"timeout 0.05 bash -c '{BUSY}'; echo $?; timeout 60 true; echo $?", "124\n0\n"),
        ("sleep 1d & kill -STOP $!; kill -CONT $!; kill -9 $!; wait $! 2>&-; echo $?", "137\n"),
        (
            "mkdir -p a/b; (cd a/b; /bin/pwd; cd ..; /bin/pwd); /bin/pwd",
            "/home/user/a/b\n/home/user/a\n/home/user\n",
        ),
        (
            "umask 027; touch f; mkdir d; stat -c %a f d; chmod 0 f; cat f 2>&1; :",
            "640\n750\ncat: f: Permission denied\n",
        ),
        (
            "printf '#!/bin/sed s/a/b/\\na\\n' > s; ./s 2>&-; echo $?; chmod +x s; ./s",
            "126\n#!/bin/sed s/b/b/\nb\n",
        ),
        ("printf '#!/usr/bin/env bash\\necho $0 $1' > s; chmod +x s; ./s x", "./s x\n"),
        ("echo '#!./s' > s; chmod +x s; ./s 2>&-; echo $?", "126\n"),
        ("(python3 -c 'import os; os.abort()'; echo $?) 2>&-", "134\n"),
        ("/bin/true $(head -c 3000000 /dev/zero | tr '\\0' a) 2>&-; echo $?", "126\n"),
    ],
)
def test_scripts(box, code, expected):
    assert out(box, code) == expected


def test_a_fork_of_a_large_shell_has_its_memory_and_leaves_it_alone(box):
    code = """big=$(head -c 6000000 /dev/zero | tr '\\0' a)
              for i in {1..12}; do echo $(big+=b; echo ${#big}); done | uniq -c; echo ${#big}"""
    assert out(box, code).split() == ["12", "6000001", "6000000"]
    with box.fork() as child:
        assert out(child, "echo $(echo ${#big})") == "6000000\n"


# ---- Limits.


@pytest.mark.parametrize(
    "bomb",
    [
        ":(){ :|:& };:; wait",
        "b() { b & b & wait; }; b",
        "echo '$0 & $0; wait' > b; chmod +x b; ./b",
    ],
)
def test_a_fork_bomb_ends_as_a_limit(open_box, bomb):
    box = limited(open_box, processes=16)
    out(box, "x=kept")
    result = box.shell(f"x=lost; {bomb}")
    assert (result.error.kind, result.rolled_back) == ("limit", True)
    assert "16 processes" in str(result.error)
    assert out(box, "echo $x | cat") == "kept\n"


def test_a_full_disk_ends_the_writer(open_box):
    box = limited(open_box, disk=1 << 20)
    result = box.shell("yes > f")
    assert (result.error.kind, result.exit_code) == ("limit", 1)
    assert "disk limit" in str(result.error) and "No space left" in result.stderr
    assert out(box, "yes > f; rm f; echo ok | tee g") == "ok\n"
    assert box.shell("yes > f; rm f; exit 3").error.kind == "exit"


@pytest.mark.parametrize(
    "code", ["sleep 1d", f"({BUSY}) | cat", "yes | cat > /dev/null", "(sleep 1d &)"]
)
def test_the_time_limit_covers_every_process(box, code):
    out(box, "yes | head -1; sleep 0")
    result = box.shell(f"x=kept; {code}", timeout=0.5)
    assert (result.error.kind, result.rolled_back) == ("timeout", False)
    assert ("killed 1 process" in result.stderr) == code.endswith("&)")
    assert out(box, "echo $x $(jobs -r)") == "kept\n"


def test_an_interrupt_reaches_a_busy_pipeline(box):
    def interrupt(stream, text):
        threading.Thread(target=box.interrupt).start()

    result = box.shell(f"(echo go >&2; {BUSY}) | cat", on_output=interrupt)
    assert result.error.kind == "interrupted"


def test_the_memory_limit_is_a_sum(open_box):
    box = limited(open_box, memory=64 << 20)
    holder = "python3 -c 'import os; b = bytearray(40 << 20); exit(os.system(\"%s\") >> 8)'"
    box.files.write("inner", holder % "echo 1")
    assert out(box, ". inner; . inner") == "1\n1\n"
    result = box.shell(holder % "bash inner")
    assert (result.error.kind, result.rolled_back) == ("memory", True)
    assert "MemoryError" in result.stderr
    assert result.stats.peak_memory > 40 << 20


def test_fuel_is_a_sum(open_box):
    loop = "(for ((i = 0; i < 300; i++)); do :; done)"
    once = limited(open_box, fuel=10**12).shell(loop).check().stats.fuel
    box = limited(open_box, fuel=3 * once)
    assert box.shell(loop).ok
    assert box.shell("; ".join([loop] * 30)).error.kind == "fuel"
    assert box.shell(f"{BUSY} & {BUSY} & wait").error.kind == "fuel"


def test_processes_that_would_wait_for_ever_are_killed_and_named(box):
    seen = []
    result = box.shell("mkfifo p; cat p; echo $?", on_output=lambda stream, text: seen.append(text))
    note = "ortet: killed 1 process that would have waited for ever: cat p\n"
    assert result.stdout == "137\n" and result.stderr.startswith(note) and seen[0] == note


# ---- One machine.

SET_UP = """x=1; f() { echo f; }; mkdir d; cd d; umask 077; mkfifo p; exec 5<>p 6>log
            echo queued >&5; echo one >&6"""
CHECK = "read -u 5 y; echo two >&6; echo $x $(f) $y $(/bin/pwd) $(umask) $(cat log); x=2; cd /"
CHECKED = "1 f queued /home/user/d 0077 one two\n"


def test_the_state_forks_and_rolls_back(open_box):
    box = limited(open_box, memory=32 << 20)
    out(box, SET_UP)
    assert box.shell(f"{CHECK}; x=$(yes)").rolled_back
    with box.fork() as child:
        assert out(child, CHECK) == CHECKED
    assert out(box, CHECK) == CHECKED


@pytest.mark.parametrize("portable", [False, True])
def test_the_state_saves_and_opens_where_the_pack_is_not_installed(tmp_path, monkeypatch, portable):
    monkeypatch.setenv("ORTET_PIN_DIR", str(tmp_path / "pins"))
    with ortet.Sandbox(runtime=ortet.Runtime(), limits=ortet.Limits(timeout=PATIENCE)) as box:
        out(box, SET_UP)
        box.snapshot().save(tmp_path / "saved", portable=portable)
    # A guest of the same name hides the installed one.
    other = tmp_path / "other"
    other.mkdir()
    (other / "guest.wasm").symlink_to(GUESTS / "js/guest.wasm")
    (other / "guest.json").write_text('{"abi": 1, "name": "shell", "module": "guest.wasm"}')
    runtime = ortet.Runtime(guests=[other])
    snapshot = ortet.Snapshot.load(tmp_path / "saved", embedded_guests=portable, runtime=runtime)
    with snapshot.fork() as child:
        assert out(child, CHECK) == CHECKED
    assert (tmp_path / "pins").exists() != portable


def test_a_shell_that_is_killed_keeps_the_files_and_gives_way_to_a_new_one(open_box):
    box = open_box(env={"FROM": "host"})
    result = box.shell("x=1; touch made; cd /tmp; echo a; kill -9 $$")
    assert (result.stdout, result.exit_code, result.rolled_back) == ("a\n", 137, False)
    with box.fork() as child:
        for each in box, child:
            assert out(each, "echo $x $FROM $(ls)") == "host made\n"


def test_a_working_directory_in_a_mount_saves(open_box, runtime, tmp_path):
    (tmp_path / "a/b").mkdir(parents=True)
    mounts = [ortet.Mount(tmp_path, "/repo", "overlay")]
    box = open_box(mounts=mounts)
    out(box, "cd /repo/a/b; mkdir c; cd c")
    loaded = ortet.Snapshot.from_bytes(box.snapshot().to_bytes(), runtime=runtime)
    with loaded.fork(mounts=mounts) as child:
        assert out(child, "/bin/pwd; node -p 'process.cwd()'") == "/repo/a/b/c\n" * 2


def test_a_script_runs_from_the_command_line_and_streams_its_input(tmp_path):
    (tmp_path / "x.sh").write_text(f"{BUSY} & read line; kill $!; echo $1 $line $(wc -l); exit 4")
    done = subprocess.run(
        [BUILD / "bin/ortet", "run", tmp_path / "x.sh", "a"],
        input=b"1\n2\n3\n",
        capture_output=True,
    )
    assert (done.stdout, done.returncode) == (b"a 1 2\n", 4)


def test_a_race_replays_exactly(open_box, runtime, tmp_path):
    box = open_box(record=tmp_path / "journal")
    first = out(box, RACE)
    assert first.startswith("143 40\n") and "ab" in first and "ba" in first
    out(box, "node -p 1; python3 -c 'import random; print(random.random())' > drawn")
    assert box.shell("big=$(seq 200000); sleep 1d", timeout=2).error.kind == "timeout"
    assert box.shell("(sleep 1d &); kill -9 $$", timeout=0.2).error.kind == "timeout"
    last = out(box, "cat race drawn | md5sum")
    box.close()
    with ortet.Replay(tmp_path / "journal", runtime=runtime) as runs:
        replayed = list(runs)
    assert [run.applied for run in replayed] == [False, False, True, True, False]
    assert (replayed[0].result.stdout, replayed[-1].result.stdout) == (first, last)


# ---- Calls to the host.


def test_background_calls_overlap(open_box):
    everyone = threading.Barrier(3, timeout=PATIENCE)

    def meet(name: str) -> str:
        everyone.wait()
        return name

    code = """tool meet --name a & python3 -c 'print(tools.meet("b"))' &
              node -e 'tools.meet({name: "c"}).then(console.log)' & wait"""
    result = open_box(tools=[ortet.Tool(meet, inline=False)]).shell(code).check()
    assert sorted(result.stdout.replace('"', "").split()) == ["a", "b", "c"]
    assert len(result.calls) == 3


def test_a_pause_in_a_pipeline_forks_saves_and_replays(open_box, runtime, tmp_path):
    def refund(amount: int) -> int:
        return amount

    grants = {"tools": [refund], "policy": {"tools": {"refund": {"approve": True}}}}
    box = open_box(**grants, record=tmp_path / "journal")
    paused = box.shell(f"""{RACE}
        until [ -e done ]; do sleep 0.01; done &
        tool refund --amount $(node -p 5) | cat; touch done; wait; echo $order""")
    (call,) = paused.pending
    order = paused.stdout.split()[-1]
    time.sleep(0.05)
    loaded = ortet.Snapshot.from_bytes(box.snapshot().to_bytes(), runtime=runtime)
    with loaded.fork(**grants) as copy, box.fork() as denied:
        assert copy.resume({call.id: True}).stdout == f"{paused.stdout}5\n{order}\n"
        assert denied.resume({call.id: False}).stdout == f"{paused.stdout}{order}\n"
    last = box.resume({call.id: True}).check().stdout
    box.close()
    assert ortet.replay(tmp_path / "journal", runtime=runtime)[-1].stdout == last


@pytest.mark.parametrize(("option", "status"), [("-b", 0), ("-bb", 1)])
def test_python_warns_of_bytes_that_are_compared_with_text(open_box, option, status):
    result = open_box().shell(f"""python3 {option} -c 'b"a" == "a"'""")
    assert (result.exit_code, "BytesWarning" in result.stderr) == (status, True)


@pytest.mark.parametrize("mode", ["ro", "rw", "overlay"])
def test_a_hosts_file_is_opened_anew_through_dev_fd(open_box, tmp_path, mode):
    (tmp_path / "a").write_text("one\n")
    box = open_box(mounts=[ortet.Mount(tmp_path, "/host", mode)])
    code = "exec 3</host/a; read x <&3; (echo two >>/dev/fd/3) 2>&-; cat /dev/fd/3"
    assert out(box, code) == ("one\n" if mode == "ro" else "one\ntwo\n")
    assert (tmp_path / "a").read_text() == ("one\ntwo\n" if mode == "rw" else "one\n")
