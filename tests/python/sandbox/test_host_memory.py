"""What the host holds for a sandbox's memory, and what it does where the system is unusual."""

import platform

import pytest
from support import PATIENCE, run_host

MIB = 1 << 20

PRELUDE = f"""
import os, sys, threading, time
import ortet

MIB = {MIB}

def held():
    with open("/proc/self/status") as status:
        total = next(int(line.split()[1]) << 10 for line in status if line.startswith("RssAnon"))
    files = {{}}
    for fd in os.listdir("/proc/self/fd"):
        try:
            if "memfd" in os.readlink(f"/proc/self/fd/{{fd}}"):
                info = os.stat(f"/proc/self/fd/{{fd}}")
                files[info.st_ino] = info.st_blocks * 512
        except OSError:
            pass
    return total + sum(files.values())

def watch():
    global peak
    while True:
        peak = max(peak, held())
        time.sleep(0.002)

def box_of(memory=None, **options):
    return ortet.Sandbox(limits=ortet.Limits(memory=memory, timeout={PATIENCE}), **options)

for _ in range(3):
    with box_of() as box:
        box.python("1").check()
peak = before = held()
threading.Thread(target=watch, daemon=True).start()
"""


def measure(script, *args):
    return [float(word) for word in run_host(PRELUDE + script, *args, timeout=PATIENCE * 3).split()]


WRITES = {
    "all": "x[::4096] = bytes([k]) * (len(x) // 4096)",
    "every third page": "for i in range(k % 3 * 4096, len(x), 3 * 4096): x[i] = k",
    "a shrinking range": "for i in range(0, len(x) - k * 2**21, 4096): x[i] = k",
    "moving ranges": "for i in range(k * 9 * 2**20 % 2**26, len(x), 4096)[:6000]: x[i] = k",
}


@pytest.mark.full  # slow
@pytest.mark.parametrize(
    ("writes", "between"),
    [(each, "runs") for each in WRITES]
    + [("all", each) for each in ("snapshots", "forks", "rollbacks", "a journal")],
)
def test_the_host_holds_at_most_two_and_a_half_times_the_limit(tmp_path, writes, between):
    script = """
writes, between, journal = sys.argv[1:]
with box_of(100 * MIB, record=journal if between == "a journal" else None) as box:
    box.python("x = bytearray(b'a') * (96 << 20)").check()
    for k in range(1, 5):
        box.python(writes + "\\nsum(range(10**6))", inputs={"k": k}).check()
        if between == "snapshots":
            box.snapshot()
        elif between == "forks":
            with box.fork() as branch:
                branch.python("1").check()
        elif between == "rollbacks":
            assert box.python(writes + "\\nbytes(2**30)", inputs={"k": 99 - k}).rolled_back
        elif between == "a journal" and k == 1:
            assert box.python("while True: pass", timeout=0.01).error.kind == "timeout"
    assert box.python("x.count(4) > 1000 and not x.count(95)").value
print((peak - before) / (100 * MIB), (held() - before) / (100 * MIB))
"""
    at_peak, after_closing = measure(script, WRITES[writes], between, tmp_path / "journal")
    assert 0.9 < at_peak <= 2.5 and after_closing < 0.2


@pytest.mark.parametrize("origin", ["snapshot", "checkpoint", "bytes"])
def test_branches_share_the_pages_of_their_state(origin):
    script = """
with box_of() as box:
    size = 40 if sys.argv[1] == "checkpoint" else 100
    box.python(f"x = bytearray(b'a') * ({size} << 20); sum(range(10**6))").check()
    if sys.argv[1] == "checkpoint":
        box.js("1")
    base = box.snapshot()
if sys.argv[1] == "bytes":
    base = ortet.Snapshot.from_bytes(base.to_bytes())
branches = []
for i in range(8):
    with base.fork() as box:
        box.python(f"y = bytes([{i}]) * (3 << 20); x[{i} << 20] = 0").check()
        branches.append(box.snapshot())
for i, branch in enumerate(branches):
    results = branch.map(["y[-1], x[-1], x[i << 20]"] * 60, fresh=True, inputs={"i": i})
    assert all(result.value == [i, 97, 0] for result in results)
print((held() - before) / MIB - size)
"""
    (beyond_the_state,) = measure(script, origin)
    assert 8 * 3 * 0.8 < beyond_the_state < 90


def test_an_instance_of_a_plain_module_keeps_within_the_bound():
    script = """
text = '''(module (memory (export "memory") 1536)
  (func (export "fill") (param i32) (memory.fill (i32.const 0) (local.get 0) (i32.const 100663296)))
  (func (export "last") (result i32) (i32.load8_u (i32.const 100663295))))'''
with ortet.Module(text).start(limits=ortet.Limits(memory=100 * MIB, timeout=60)) as instance:
    for k in range(1, 5):
        instance.call("fill", k)
        with instance.fork() as branch:
            assert branch.call("last") == instance.call("last") == k
print((peak - before) / (100 * MIB), (held() - before) / (100 * MIB))
"""
    at_peak, after_closing = measure(script)
    assert 0.9 < at_peak <= 2.5 and after_closing < 0.2


@pytest.mark.parametrize("limit", [0, 10 * MIB])
def test_a_limit_on_the_size_of_files_leaves_memory_alone(limit):
    script = f"""
        import resource, signal, ortet
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        ortet.Sandbox().python("1").check()
        usual = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, usual[1]))
        box = ortet.Sandbox(limits=ortet.Limits(timeout={PATIENCE}))
        box.python("x = bytearray(b'a') * (60 << 20)").check()
        print({{each.value for each in box.snapshot().map(["x[-1]"] * 8, fresh=True)}})
        module = ortet.Module('''(module (memory (export "memory") 200)
            (data (i32.const 13000000) "a")
            (func (export "bump") (result i32)
              (i32.store8 (i32.const 13000000)
                (i32.add (i32.load8_u (i32.const 13000000)) (i32.const 1)))
              (i32.load8_u (i32.const 13000000))))''')
        for _ in range(3):
            with module.start() as instance:
                print(instance.call("bump"), instance.fork().call("bump"))
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)  # A build for coverage writes at its exit.
    """
    assert run_host(script, timeout=PATIENCE) == "{97}\n" + "98 99\n" * 3


def test_tenants_stay_apart_where_dropping_pages_does_nothing():
    madvise = {"x86_64": 28, "aarch64": 233}[platform.machine()]
    script = f"""
        import ctypes, mmap, struct, time
        LOAD, SKIP_UNLESS, RETURN, SUCCEED, ALLOW = 0x20, 0x15, 0x06, 0x50000, 0x7FFF0000
        NUMBER, THIRD_ARGUMENT, NO_NEW_PRIVILEGES, SECCOMP, FILTER = 0, 32, 38, 22, 2
        rules = [
            (LOAD, 0, 0, NUMBER), (SKIP_UNLESS, 0, 3, {madvise}),
            (LOAD, 0, 0, THIRD_ARGUMENT), (SKIP_UNLESS, 0, 1, mmap.MADV_DONTNEED),
            (RETURN, 0, 0, SUCCEED), (RETURN, 0, 0, ALLOW),
        ]
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in rules))
        prctl, word = ctypes.CDLL(None).prctl, ctypes.c_long
        assert prctl(NO_NEW_PRIVILEGES, word(1), word(0), word(0), word(0)) == 0
        assert prctl(SECCOMP, word(FILTER), struct.pack("HP", 6, ctypes.addressof(code))) == 0

        import ortet
        module = ortet.Module('''(module (memory (export "memory") 1)
            (func (export "swap") (param i32) (result i32)
              (i32.load (i32.const 0)) (i32.store (i32.const 0) (local.get 0))))''')
        seen = set()
        for tenant in range(1, 40):
            with ortet.Sandbox() as box, module.start() as instance:
                seen.add(box.python("globals().get('secret', 0)").check().value)
                box.python(f"secret = {{tenant}}")
                seen.add(instance.call("swap", tenant))
            time.sleep(0.002)
        print(seen)
    """
    assert run_host(script, timeout=PATIENCE) == "{0}\n"
