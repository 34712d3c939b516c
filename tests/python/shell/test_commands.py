"""python3, node and the host's own modules as commands, and starting commands from the two."""

import ortet
import pytest
from support import PATIENCE, run_host
from wasmtime import wat2wasm

FILES = {
    "show.py": "import sys, helper\nprint(__name__, __file__, sys.argv, helper.VALUE)\n",
    "helper.py": "VALUE = 1\n",
    "pkg/__init__.py": "",
    "pkg/__main__.py": "import sys; print('pkg', sys.argv[1:])\n",
    "sub/near.py": "import beside; print(beside.__file__)\n",
    "sub/beside.py": "",
    "own/random.py": "print('mine')",
    "own/main.py": "import random, sys; sys.stdin.seek(6); print(input())",
    "latin.py": b"# coding: latin-1\r\nprint('\xe9')\r\n",
    "fails.py": "def f():\n    1 / 0\nf()\n",
    "main.js": "const { twice } = require('./sub/lib');\n"
    "console.log(twice(2), require.main === module, __filename, process.argv.slice(1));\n",
    "sub/lib.js": "exports.twice = (n) => 2 * n;\n",
    "main.mjs": "import { name } from './sub/name.mjs';\nimport fs from 'node:fs';\n"
    "export const unused = 1;\nconsole.log(name, fs.existsSync('main.js'), await 1);\n",
    "sub/name.mjs": "import path from 'path';\n"
    "export const name = path.basename(import.meta.url);\n",
}

# Prints its first argument, and then the file of that name; exits with the count of arguments.
SHOW = """(module
  (import "wasi_snapshot_preview1" "args_sizes_get" (func $sizes (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "args_get" (func $args (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "path_open"
    (func $open (param i32 i32 i32 i32 i32 i64 i64 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
  (memory (export "memory") 1)
  (data (i32.const 16) "\\00\\08\\00\\00\\00\\01\\00\\00") (data (i32.const 3000) "MARK")
  (func (export "_start")
    (drop (call $sizes (i32.const 0) (i32.const 4)))
    (drop (call $args (i32.const 64) (i32.const 1024)))
    (drop (call $open (i32.const 3) (i32.const 1) (i32.load (i32.const 68))
      (i32.sub (i32.add (i32.const 1023) (i32.load (i32.const 4))) (i32.load (i32.const 68)))
      (i32.const 0) (i64.const 2) (i64.const 0) (i32.const 0) (i32.const 8)))
    (drop (call $read (i32.load (i32.const 8)) (i32.const 16) (i32.const 1) (i32.const 20)))
    (drop (call $write (i32.const 1) (i32.const 16) (i32.const 1) (i32.const 12)))
    (call $exit (i32.load (i32.const 0)))))"""


@pytest.fixture
def box(open_box):
    return open_box(files=FILES)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("python3 -c 'import sys; print(sys.argv); 5' a -b", "['-c', 'a', '-b']\n"),
        ("python show.py 'a b'", "__main__ /home/user/show.py ['show.py', 'a b'] 1\n"),
        ("python3 sub/near.py; python3 -Bu latin.py", "/home/user/sub/beside.py\né\n"),
        ("python3 own/main.py < helper.py", "mine\n= 1\n"),
        ("python3 -m pkg a; python3 pkg b", "pkg ['a']\npkg ['b']\n"),
        ("echo '{\"a\":1}' | python3 -mjson.tool --compact", '{"a":1}\n'),
        (
            "python3 - a <<< 'import sys; print(sys.argv)'; python3 <<< 'print(1)'",
            "['-', 'a']\n1\n",
        ),
        ("seq 100000 | python3 -c 'import sys; print(sum(map(int, sys.stdin)))'", "5000050000\n"),
        (
            "cd sub; A=é python3 -c 'import os; print(os.getcwd(), os.environ[\"A\"])'",
            "/home/user/sub é\n",
        ),
        ("PYTHONPATH=sub python3 -c 'import beside'; python3 -V | cut -c-11", "Python 3.13\n"),
        ('python3 -c \'f = open("o", "w"); f.write("a\\n")\'; cat o', "a\n"),
        ("python3 -c 'import atexit; atexit.register(print, 1); exit(7)'; echo $?", "1\n7\n"),
        (
            "seq 2 | xargs -n1 python3 -c 'import random; print(random.random())' | uniq | wc -l",
            "2\n",
        ),
        (
            "python3 -c 'while True: print(1)' 2>e | head -1; tail -1 e",
            "1\nBrokenPipeError: [Errno 32] Broken pipe\n",
        ),
        ("timeout 0.05 python3 -c 'while True: pass'; echo $?", "124\n"),
        ("printf '#!/usr/bin/env python3\\r\\nprint(1)\\r\\n' > s; chmod +x s; ./s", "1\n"),
        ("python3 -c 'import sys; print(open(sys.argv[1]).read(), end=\"\")' <(echo a)", "a\n"),
        ("node -e 'console.log(process.argv.slice(1)); 5' a", "[ 'a' ]\n"),
        ("node -p 'path.join(\"a\", \"b\")'; node -pe '({a: 1})'", "a/b\n{ a: 1 }\n"),
        ("node main a", "4 true /home/user/main.js [ '/home/user/main', 'a' ]\n"),
        ("node main.mjs", "name.mjs true 1\n"),
        ("node <<< 'setTimeout(console.log, 1, 2)'; node -r ./sub/lib -p 1", "2\n1\n"),
        ("echo a | node -p 'fs.readFileSync(0, \"utf8\").trim()'", "a\n"),
        (
            "cd sub; A=é node -p 'process.cwd() + process.env.A + require(\"./lib\").twice(1)'",
            "/home/user/subé2\n",
        ),
        ("node -e 'process.exit(4)'; echo $?; node -e 'process.exitCode = 5'; echo $?", "4\n5\n"),
        (
            "node --check main.js; echo $?; echo '(' > bad.js; node -c bad.js 2>&-; echo $?",
            "0\n1\n",
        ),
        ("for i in 1 2; do node -p 'Math.random()'; done | uniq | wc -l", "2\n"),
        ("node -e 'for (;;) console.log(1)' | head -1", "1\n"),
    ],
)
def test_commands(box, code, expected):
    result = box.shell(code)
    assert (result.stdout, result.stderr) == (expected, "")


@pytest.mark.parametrize(
    ("code", "status", "message"),
    [
        ("python3 fails.py", 1, 'File "/home/user/fails.py", line 2, in f\n    1 / 0\n'),
        ("python3 -c '('", 1, "SyntaxError: '(' was never closed"),
        ("python3 -c 'exit(\"why\")'", 1, "why\n"),
        ("python3 absent.py", 2, "can't open file '/home/user/absent.py': [Errno 2]"),
        ("python3 -m absent", 1, "No module named absent"),
        ("python3 -Z", 2, "Unknown option: -Z"),
        ("python3 -d -c 1", 2, "-d is not available"),
        ("python3 -c", 2, "Argument expected for the -c option"),
        ("node -e 'null.a'", 1, "[eval]:1\nnull.a\n"),
        ("mkdir d; cd d; rmdir ../d; python3 -c 1", 1, "working directory has been removed"),
        ("mkdir d; cd d; rmdir ../d; node -e 1", 1, "working directory has been removed"),
        ("node absent.js", 1, "Cannot find module '/home/user/absent.js'"),
        ("node --nonsense", 9, "bad option: --nonsense"),
    ],
)
def test_failures(box, code, status, message):
    result = box.shell(code)
    assert result.exit_code == status
    assert message in result.stderr and "_ortetlib" not in result.stderr


def test_a_command_shares_the_files_of_the_interpreter_but_not_its_variables(box):
    box.python("x = 1").check()
    assert box.shell("python3 -c 'print(\"x\" in globals()); x = 2'").stdout == "False\n"
    assert box.python("x").value == 1


def test_a_command_finds_the_users_packages(open_box, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/__init__.py").write_text("VALUE = 3")
    box = open_box(packages=[tmp_path / "mine"])
    assert box.shell("python3 -c 'import mine; print(mine.VALUE)'").stdout == "3\n"


def test_a_snapshot_has_the_files_of_a_guest_that_ran_only_as_a_command(box, runtime):
    box.python("import os; os.system('node -e 1')").check()
    with ortet.Snapshot.from_bytes(box.snapshot().to_bytes(), runtime=runtime).fork() as child:
        assert child.shell("echo a | tr a b").stdout == "b\n"


# ---- From Python and JavaScript.


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (
            "run(['tr', 'a', 'b'], input='a' * 300000, capture_output=True, text=True).stdout",
            "b" * 300000,
        ),
        (
            "check_output('pwd; echo $A', shell=True, cwd='sub', env={'A': 'b'})",
            b"/home/user/sub\nb\n",
        ),
        (
            "os.chdir('sub'); os.environ['A'] = 'b'; getoutput('pwd; echo $A >&2')",
            "/home/user/sub\nb",
        ),
        ("os.system('exit 3'), call(['false']), os.popen('echo a').read()", [768, 1, "a\n"]),
        ("check_output([sys.executable, '-c', 'print(1)'])", b"1\n"),
        (
            "p = Popen(['yes'], stdout=PIPE)\n"
            "q = Popen(['head', '-1'], stdin=p.stdout, stdout=PIPE)\n"
            "p.stdout.close(); q.communicate()[0], p.wait()",
            [b"y\n", -13],
        ),
        (
            "p = Popen(['cat'], stdin=PIPE, stdout=PIPE, bufsize=0); p.stdin.write(b'a\\n')\n"
            "line = p.stdout.readline(); p.terminate(); line, p.wait()",
            [b"a\n", -15],
        ),
        ("try: run(['sleep', '1d'], timeout=0.05)\nexcept TimeoutExpired: x = 1\nx", 1),
        (
            "try: run(['absent'])\nexcept FileNotFoundError as e: x = str(e)\nx",
            "[Errno 2] No such file or directory: 'absent'",
        ),
        ("try: run(['./show.py'])\nexcept PermissionError as e: x = e.errno\nx", 13),
        ("import shutil; shutil.which('grep'), shutil.which('absent')", ["/usr/bin/grep", None]),
        (
            "from concurrent.futures import ThreadPoolExecutor; os.system('mkfifo p')\n"
            "list(ThreadPoolExecutor(2).map(getoutput, ['cat p', 'echo a > p']))",
            ["a", ""],
        ),
        (
            "import asyncio\n"
            "p = await asyncio.create_subprocess_shell('wc -c; exit 2', PIPE, PIPE)\n"
            "(await p.communicate(bytes(200000)))[0], p.returncode",
            [b"200000\n", 2],
        ),
    ],
    ids=lambda value: str(value)[:40],
)
def test_subprocess(box, code, expected):
    result = box.python(f"import os, sys; from subprocess import *\n{code}").check()
    assert (result.value, result.stderr) == (expected, "")


def test_a_run_waits_for_its_children_and_a_later_one_may_collect_them(box):
    box.python(
        "from subprocess import *; p = Popen('sleep 0.05; echo a; exit 4', shell=True, stdout=PIPE)"
    ).check()
    with box.fork() as child:
        assert child.python("p.communicate()[0], p.returncode").value == [b"a\n", 4]
    result = box.python("q = Popen(['cat'], stdin=PIPE)")
    assert result.ok and "would have waited for ever: cat" in result.stderr
    assert box.python("q.wait()").value == -9


def test_too_many_children_are_a_limit(open_box):
    box = open_box(limits=ortet.Limits(timeout=PATIENCE, processes=4))
    error = box.python(
        "from subprocess import *\nall = []\nwhile True: all.append(Popen('cat', stdin=PIPE))"
    ).error
    assert (error.kind, error.type) == ("limit", "BlockingIOError")
    assert "4 processes" in str(error)


def test_a_timeout_in_a_subprocess_keeps_the_interpreter(box):
    box.python("import subprocess; subprocess.run(['sleep', '0'])").check()
    result = box.python("x = 1; subprocess.run(['sleep', '1d'])", timeout=0.3)
    assert (result.error.kind, result.rolled_back, box.python("x").value) == ("timeout", False, 1)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("cp.execSync('tr a b', {input: 'a'.repeat(300000)}).toString()", "b" * 300000),
        ("cp.execFileSync('pwd', {cwd: 'sub', encoding: 'utf8'})", "/home/user/sub\n"),
        (
            "try { cp.execSync('echo a >&2; exit 3', {stdio: 'pipe'}) }"
            "catch (e) { [e.status, e.message] }",
            [3, "Command failed: echo a >&2; exit 3\na\n"],
        ),
        ("cp.spawnSync('absent').error.code", "ENOENT"),
        (
            "const r = cp.spawnSync('sleep', ['1d'], {timeout: 50}); [r.error.code, r.signal]",
            ["ETIMEDOUT", "SIGTERM"],
        ),
        (
            "await require('util').promisify(cp.exec)('echo $A', {env: {A: 'b'}})",
            {"stdout": "b\n", "stderr": ""},
        ),
        (
            "const c = cp.spawn('cat'); c.stdin.end('a');"
            "let s = ''; c.stdout.on('data', (d) => s += d);"
            "await new Promise((done) => c.on('close', (code) => done([s, code])))",
            ["a", 0],
        ),
    ],
    ids=lambda value: str(value)[:40],
)
def test_child_process(box, code, expected):
    result = box.js(f"const cp = require('child_process'); {code}").check()
    assert (result.value, result.stderr) == (expected, "")


# ---- The host's own modules.


def test_an_installed_module_is_a_command(box, runtime, tmp_path):
    (tmp_path / "show.wasm").write_bytes(wat2wasm(SHOW))
    box.install("show", tmp_path / "show.wasm")
    code = "show helper.py | cat; cd sub; show lib.js; echo $?; show home/user/helper.py; cd"
    expected = f"VALUE = 1\n{FILES['sub/lib.js']}2\nVALUE = 1\n"
    assert box.shell(code).stdout == expected
    with ortet.Snapshot.from_bytes(box.snapshot().to_bytes(), runtime=runtime).fork() as child:
        assert child.shell(code).stdout == expected
        assert child.python("import subprocess; subprocess.call(['show', 'a'])").value == 2


DIVE = """(module (memory (export "memory") 1)
  (func $dive (param $left i32)
    (if (local.get $left)
      (then (call $dive (i32.sub (local.get $left) (i32.const 1))))
      (else (loop (br 0)))))
  (func (export "_start") (call $dive (i32.const 500000))))"""


def test_native_stacks_count_as_memory(open_box):
    box = open_box(limits=ortet.Limits(memory=16 << 20))
    box.install("dive", wat2wasm(DIVE))
    assert box.shell("dive", timeout=0.5).error.kind == "timeout"
    result = box.shell("for i in {1..8}; do dive & done; wait", timeout=PATIENCE)
    assert (result.error.kind, result.rolled_back) == ("memory", True)
    assert box.shell("echo after").stdout == "after\n"


def test_a_module_that_a_guest_wrote_is_not_compiled(box):
    box.install("show", wat2wasm(SHOW))
    result = box.shell(
        "LC_ALL=C sed s/MARK/MINE/ /usr/local/bin/show > m; chmod +x m; ./m helper.py"
    )
    assert (result.exit_code, result.stdout) == (126, "")
    assert "./m is a module that the host has not installed" in result.stderr


@pytest.mark.parametrize(
    ("name", "module", "error", "cause"),
    [
        ("a/b", SHOW, ortet.InvalidError, "a command's name"),
        (
            "a",
            '(module (memory (export "memory") 1))',
            ortet.BadGuestError,
            "does not export _start",
        ),
        ("a", SHOW.replace('"proc_exit"', '"other"'), ortet.BadGuestError, "other"),
        ("a", None, ortet.BadGuestError, "not a core WebAssembly module"),
    ],
    ids=["name", "no start", "import", "no module"],
)
def test_what_cannot_be_installed(box, name, module, error, cause):
    with pytest.raises(error, match=cause):
        box.install(name, wat2wasm(module) if module else b"#!/bin/sh")
    assert not box.files.exists("/usr/local/bin")


def test_a_deep_stack_is_given_back():
    script = """
        import ortet, sys
        def resident():
            return int(open('/proc/self/statm').read().split()[1]) << 12
        def dive():
            box = ortet.Sandbox()
            box.install('dive', bytes.fromhex(sys.argv[1]))
            assert box.shell('dive & dive & dive & wait').ok
            return box
        boxes = [ortet.Sandbox()]
        boxes[0].shell('true & wait')
        before = resident()
        boxes += [dive() for _ in range(3)]
        print((resident() - before) >> 20)
    """
    # Each dive takes at least 30 MiB.
    module = DIVE.replace("500000", "2000000").replace("(loop (br 0))", "(nop)")
    assert int(run_host(script, wat2wasm(module).hex())) < 30
