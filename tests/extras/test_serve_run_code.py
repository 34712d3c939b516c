"""SandboxFusion's /run_code."""

import base64
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from serving import KEY, serve, until
from support import BUILD, PATIENCE


@pytest.fixture(scope="module")
def served():
    with serve() as each:
        yield each


def post(served, code, language="python", **fields):
    job = {"code": code, "language": language, "run_timeout": PATIENCE, **fields}
    status, answer = served.request("POST", "/run_code", job)
    assert status == 200, answer
    return answer


def outcome(served, code, language="python", **fields):
    answer = post(served, code, language, **fields)
    assert answer["run_result"], answer["message"]
    run = answer["run_result"]
    assert answer["status"] == ("Success" if run["return_code"] == 0 else "Failed")
    return run["return_code"], run["stdout"], run["stderr"]


def encoded(data):
    return base64.b64encode(data).decode()


def test_a_request_as_verl_sends_it(served):
    payload = {
        "compile_timeout": 10,
        "run_timeout": 10,
        "code": "print(sum(map(int, input().split())))",
        "stdin": "20 22",
        "memory_limit_MB": 1024,
        "language": "python",
        "files": {},
        "fetch_files": [],
    }
    headers = {"Content-Type": "application/json", "Accept": "application/json"}
    url = f"{served.url}/run_code?api_key={KEY}"
    answer = requests.post(url, headers=headers, data=json.dumps(payload), timeout=PATIENCE).json()
    assert answer["run_result"].pop("execution_time") > 0
    assert answer == {
        "status": "Success",
        "message": "",
        "compile_result": None,
        "run_result": {"status": "Finished", "return_code": 0, "stdout": "42\n", "stderr": ""},
        "executor_pod_name": None,
        "files": {},
    }
    assert served.request("GET", "/v1/ping", key=None) == (200, "pong")


# A run of Python takes many of these as a notebook would, and a script must not.
SCRIPTS = [
    "",
    "print('é', end='')\n1 / 0",
    "import sys\nsys.exit('why')",
    "import sys\nsys.exit(3)",
    "import os\nprint(1, flush=True)\nos._exit(4)",
    "x = (",
    "if True:",
    "x = 1 + \\",
    "    print(1)",
    "```python\nprint(1)\n```",
    "!echo 1",
    "x = 1\ny = !echo 1",
    "if True:\n\t%pwd",
    "import asyncio\nawait asyncio.sleep(0)",
    "import asyncio\nasync def f(): return 5 % 3\nprint(asyncio.run(f()))",
    "print(1)\nreturn",
    "print(1)\neval('(')",
    "class A:\n    def __repr__(self): print('shown'); return ''\nA()",
    "import os, sys\nprint(__name__, os.path.isfile(__file__), sys.argv == [__file__])",
    "import sys\nprint(sys.stdin.buffer.read(), sys.stdin.isatty())",
    "print(open(0).read())",
    "import atexit, os\natexit.register(os.write, 1, b'late')",
    "import io, sys\nsys.stdout = io.TextIOWrapper(open(1, 'wb', closefd=False))\nprint('kept')",
    "import sys\nsys.excepthook = lambda *error: print('hook')\n1 / 0",
    "import sys\nsys.excepthook = lambda *error: sys.exit(5)\n1 / 0",
    "import sys\nsys.excepthook = None\n1 / 0",
    "import threading\nthreading.Thread(target=lambda: print(input())).start()",
    "import multiprocessing as m\nif __name__ == '__main__':\n    print(m.Pool(2).map(abs, [-1]))",
    "import unittest as u\nclass T(u.TestCase):\n    def test(self): self.fail()\nu.main()",
    "\ufeffprint(1)\r\nprint(2)\r\n",
]


@pytest.mark.parametrize("code", SCRIPTS)
def test_python_gives_what_its_command_gives(served, code, tmp_path):
    (tmp_path / "main.py").write_bytes(code.encode())
    native = subprocess.run(
        [sys.executable, "-I", tmp_path / "main.py"], input="a\n", capture_output=True, text=True
    )
    status, stdout, stderr = outcome(served, code, stdin="a\n")
    assert (status, stdout) == (native.returncode, native.stdout)
    assert stderr.splitlines()[-1:] == native.stderr.splitlines()[-1:]


def test_a_traceback_has_only_the_code(served):
    for more in "", "  # await":
        _, _, stderr = outcome(served, f"def f(): raise KeyError(1){more}\nf()")
        assert stderr.startswith('Traceback (most recent call last):\n  File "/home/user/tmp_code')
        assert stderr.count("File") == 2 and stderr.endswith("KeyError: 1\n")


def test_the_other_languages(served):
    node = "if (require.main === module) console.log(+require('fs').readFileSync(0, 'utf8') * 2)"
    assert outcome(served, node, "nodejs", stdin="21") == (0, "42\n", "")
    assert outcome(served, "() => console.log('never')", "js") == (0, "", "")
    status, _, stderr = outcome(served, "throw new RangeError('no')", "nodejs")
    assert status == 1 and "RangeError: no" in stderr
    typed = "import fs from 'fs'; enum E { A = 2 }; console.log(+fs.readFileSync(0, 'utf8') * E.A)"
    assert outcome(served, typed, "typescript", stdin="21") == (0, "42\n", "")
    script = 'read n; echo $((n * 2)) | cat; echo "${0##*.}" >&2; exit 3'
    assert outcome(served, script, "bash", stdin="21\n") == (3, "42\n", "sh\n")


def test_pytest(served):
    tests = "from lib import two\ndef test_a(): assert two == 2\ndef test_b(): assert two == 3"
    files = {"lib.py": encoded(b"two = 2")}
    status, stdout, _ = outcome(served, tests, "pytest", files=files)
    assert status == 1 and "1 failed, 1 passed" in stdout
    assert outcome(served, tests, "pytest", files=files, args=["-k", "test_a"])[0] == 0


def test_a_missing_pack_is_no_verdict_on_the_code(tmp_path):
    shutil.copytree(BUILD / "lib", tmp_path / "lib", symlinks=True)  # No guests are beside it.
    packs = os.pathsep.join(str(BUILD / "share/ortet/guests" / name) for name in ("js", "python"))
    env = {"ORTET_GUESTS": packs, "LD_LIBRARY_PATH": str(tmp_path / "lib")}
    with serve(workers=1, env=env) as small:
        assert outcome(small, "console.log(1)", "nodejs") == (0, "1\n", "")
        assert outcome(small, "async def f(): ...") == (0, "", "")
        for language, cause in ("bash", "shell"), ("typescript", "typescript"), ("pytest", "pack"):
            answer = post(small, "", language)
            assert answer["status"] == "SandboxError" and cause in answer["message"]


def test_files_go_in_and_come_out_and_nothing_lasts(served):
    files = {"in/a.bin": encoded(b"\0\xff"), "tmp_code.py": encoded(b"mine"), "none": None}
    code = "open('out', 'wb').write(open('in/a.bin', 'rb').read()[::-1]); left = 1"
    wanted = ["out", "tmp_code.py", "none", "in", "/dev/zero"]
    answer = post(served, code, files=files, fetch_files=wanted)
    assert answer["files"] == {"out": encoded(b"\xff\0"), "tmp_code.py": encoded(b"mine")}
    for _ in served.workers():
        code = "import os; print(os.listdir(), 'left' in globals())"
        assert outcome(served, code)[1] == "['tmp_code.py'] False\n"


def test_a_large_input_and_output(served):
    text = "é" + "x" * 5_000_000
    assert outcome(served, "print(input())", stdin=text)[1] == f"{text}\n"
    answer = post(served, "print('x' * 20_000_000)")
    assert len(answer["run_result"]["stdout"]) == 8 << 20 and "dropped" in answer["message"]


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "print(1)\nwhile True: pass"),
        ("python", "print(1)\nimport time; time.sleep(3)"),
        ("python", "print(1)  # async\nwhile True:\n    try: 1\n    except BaseException: pass"),
        ("nodejs", "console.log(1); setTimeout(() => {}, 3000)"),
        ("bash", "echo 1; sleep 3"),
    ],
)
def test_the_time_limit_counts_work_and_sleep(served, language, code):
    answer = post(served, code, language, run_timeout=0.5)
    run = answer["run_result"]
    assert (answer["status"], answer["message"]) == ("Failed", "")
    assert (run["status"], run["return_code"], run["stdout"]) == ("TimeLimitExceeded", None, "1\n")


def test_load_changes_no_verdict():
    """On one core, each run lasts several times its limit."""
    code = "import time\nwhile time.process_time() < 0.05: pass"
    with serve(workers=1) as alone, ThreadPoolExecutor(32) as clients:
        os.sched_setaffinity(alone.workers()[0], {min(os.sched_getaffinity(0))})
        answers = list(clients.map(lambda _: post(alone, code, run_timeout=0.2), range(32)))
    assert {answer["status"] for answer in answers} == {"Success"}


def test_the_memory_limit(served):
    for more in "", "  # await":
        code = f"x = bytearray(600 << 20); print('has it'){more}"
        status, _, stderr = outcome(served, code, memory_limit_MB=64)
        assert status and "MemoryError" in stderr
        assert "--memory" in post(served, code)["message"]
    assert outcome(served, code, memory_limit_MB=1024) == (0, "has it\n", "")


def test_a_request_cannot_pass_the_servers_limits():
    with serve("--timeout=200ms", "--memory=32M", workers=1) as strict:
        answer = post(strict, "while True: pass", run_timeout=1e300)
        assert answer["run_result"]["status"] == "TimeLimitExceeded"
        assert "allows a run 0.2 s" in answer["message"]
        answer = post(strict, "bytearray(64 << 20)", memory_limit_MB=10**30)
        assert answer["status"] == "Failed" and "allows a run 32 MiB" in answer["message"]


def test_what_is_refused_is_named(served):
    answer = post(served, "int main() {}", "cpp")
    assert (answer["status"], answer["run_result"]) == ("SandboxError", None)
    assert "'cpp' is not served" in answer["message"]
    assert "'a' is not Base64" in post(served, "", files={"a": "abc"})["message"]
    assert post(served, "", files={"a\0": ""})["status"] == "SandboxError"
    job = {"code": "", "language": "python"}
    for body, cause in [
        ({**job, "language": "cobol"}, "'cobol' is not served"),
        ({"language": "python"}, "code: Field required"),
        ({**job, "run_timeout": 0}, "run_timeout"),
        ({**job, "run_timeout": float("nan")}, "run_timeout"),
        ({**job, "stdin": "\ud800"}, "Invalid JSON"),
        ("[" * 100_000, "Invalid JSON"),
        ("", "Invalid JSON"),
    ]:
        status, refusal = served.request("POST", "/run_code", body)
        assert status == 422 and cause in refusal["message"]
    status, refusal = served.request("POST", "/run_jupyter", {"cells": []})
    assert status == 501 and "/run_jupyter" in refusal["message"]
    assert served.request("POST", "/run_code", json.dumps(job).encode("utf-8-sig"))[0] == 200


def test_a_client_that_leaves_stops_its_run(served):
    job = {"code": "import time; time.sleep(1e4)", "language": "python", "run_timeout": 1e4}
    connection = served.connect()
    connection.request("POST", "/run_code", json.dumps(job), {"X-API-Key": KEY})
    until(lambda: served.metric("ortet_queue") == 1)
    connection.close()
    until(lambda: served.metric("ortet_requests_total", status="499") == 1)
    assert served.metric("ortet_queue") == 0
