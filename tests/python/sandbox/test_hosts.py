"""The places in which a host program may find itself. Each runs in processes of its own."""

import shutil
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest
from support import BUILD, GUESTS, PATIENCE, ROOT, run, run_host

POOL = """
import multiprocessing, sys, ortet

runtime = ortet.Runtime(guests=[sys.argv[1]])

def work(job):
    saved, step = job
    with ortet.Snapshot.from_bytes(saved, runtime=runtime).fork() as box:
        assert box.js("for (;;) {}", timeout=0.01).error.kind == "timeout"
        return box.js(f"n + {step}").value, box.js("Math.random()").value

if __name__ == "__main__":
    box = ortet.Sandbox(runtime=runtime)
    box.js("var n = 100")
    saved = box.snapshot().to_bytes()
    with multiprocessing.get_context(sys.argv[2]).Pool(2) as pool:
        sums, draws = zip(*pool.map(work, [(saved, step) for step in range(4)]))
    print(*sums, len(set(draws)), box.js("n").value)
"""


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing(method, tmp_path):
    script = tmp_path / "pool.py"
    script.write_text(POOL)
    output = run([sys.executable, script, GUESTS / "js", method], timeout=2 * PATIENCE)
    assert output == "100 101 102 103 4 100\n"


def test_another_user_with_a_read_only_home():
    """Root becomes nobody, for whom modes count. The guest is installed, and so precompiled."""
    with tempfile.TemporaryDirectory() as folder:
        prefix, home = Path(folder), Path(folder) / "home"
        shutil.copytree(BUILD / "lib", prefix / "lib", symlinks=True)
        shutil.copytree(GUESTS / "js", prefix / "share/ortet/guests/js")
        shutil.copytree(BUILD / "python", prefix / "python")
        home.mkdir(0o555)
        run(
            [
                BUILD / "bin/ortet",
                "guests",
                "prepare",
                "--in-place",
                prefix / "share/ortet/guests/js",
            ]
        )
        run(["chmod", "-R", "a+rX", prefix])
        script = """
            import os, warnings, ortet
            names = [getattr(ortet, name) for name in ("Sandbox", "Snapshot", "Module")]
            if os.getuid() == 0:
                os.setgroups([]); os.setgid(65534); os.setuid(65534)
            assert not os.access(os.environ["HOME"], os.W_OK)
            box = ortet.Sandbox()
            box.js("var n = 41")
            assert box.js("n = 0; new Uint8Array(1e9)").rolled_back
            with warnings.catch_warnings(record=True) as told:
                warnings.simplefilter("always")
                saved = box.snapshot().to_bytes()
            assert "Permission denied" in str(told[0].message), told[0].message
            print(ortet.Snapshot.from_bytes(saved).fork().js("n + 1").value)
        """
        env = {"HOME": str(home), "PYTHONPATH": str(prefix / "python")}
        assert run_host(script, env=env, cwd=prefix, timeout=2 * PATIENCE) == "42\n"
        assert list(home.iterdir()) == []


def test_eight_processes_race_on_an_empty_cache(tmp_path):
    script = """
        import sys, ortet
        runtime = ortet.Runtime(guests=[sys.argv[1]], cache_dir=sys.argv[2], engine="wasmtime")
        box = ortet.Sandbox(runtime=runtime)
        print("ready", flush=True)
        sys.stdin.read()
        print(box.js("6 * 7").value)
    """
    cache = tmp_path / "cache"
    command = [sys.executable, "-c", textwrap.dedent(script), GUESTS / "js", cache]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    racers = [subprocess.Popen(command, **pipes) for _ in range(8)]
    assert [racer.stdout.readline() for racer in racers] == ["ready\n"] * 8
    for racer in racers:
        racer.stdin.close()
    for racer in racers:
        with racer:
            assert racer.stdout.read() == "42\n"
        assert racer.returncode == 0
    entries = sorted(entry.suffix for entry in cache.iterdir() if entry.suffix != ".lock")
    assert entries == [".code", ".image"]


def test_a_build_refuses_headers_of_another_wasmtime(tmp_path):
    root = tmp_path / "wasmtime"
    shutil.copytree(BUILD / "host/include", root / "include")
    (root / "lib").symlink_to(BUILD / "host/lib")
    header = root / "include/wasmtime.h"
    header.write_text(header.read_text().replace("VERSION_MAJOR ", "VERSION_MAJOR 1"))
    options = [f"-DORTET_WASMTIME_ROOT={root}", f"-DPython_EXECUTABLE={sys.executable}"]
    command = ["cmake", "-S", ROOT, "-B", tmp_path / "build", "-GNinja", *options]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode != 0
    assert "are not of one release" in " ".join(done.stderr.split())
