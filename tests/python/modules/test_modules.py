"""Plain modules: loading, calling, importing and forking."""

import gc
import hashlib
import json
import math
import weakref

import ortet
import pytest
import wasmtime
from command_line import cli
from http_mock import Mock, redirect, response
from wasm_support import PATIENT, wat

ADD = """(func (export "add") (param i32 i32) (result i32) (i32.add (local.get 0) (local.get 1)))"""
ADDER = bytes(wasmtime.wat2wasm(f"(module {ADD})"))
DIGEST = hashlib.sha256(ADDER).hexdigest()

COUNTER = """
    (memory (export "memory") 1) (data (i32.const 8) "data")
    (global $count (mut i64) (i64.const 0)) (global (export "base") i32 (i32.const 8))
    (func $start (global.set $count (i64.add (global.get $count) (i64.const 100)))) (start $start)
    (func (export "bump") (result i64)
        (global.set $count (i64.add (global.get $count) (i64.const 1))) (global.get $count))
    (func (export "grow") (param i32) (result i32) (memory.grow (local.get 0)))"""


def identity(*types):
    listed, gets = " ".join(types), " ".join(f"(local.get {i})" for i in range(len(types)))
    return wat(f'(func (export "id") (param {listed}) (result {listed}) {gets})').start()


# ---- Loading.


def test_a_module_comes_from_bytes_text_or_a_file(tmp_path):
    (tmp_path / "(a).wasm").write_bytes(ADDER)
    (tmp_path / "A.WAT").write_bytes(f"\ufeff\r\n;; adds\r\n(module {ADD})\r\n".encode())
    sources = [ADDER, bytearray(ADDER), memoryview(ADDER), f"(module {ADD})"]
    for source in [*sources, *tmp_path.iterdir(), str(tmp_path / "(a).wasm")]:
        with ortet.Module(source).start() as instance:
            assert instance.call("add", 2, 40) == 42
    with pytest.raises(FileNotFoundError, match="gone.wasm"):
        ortet.Module(tmp_path / "gone.wasm")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (b"", "empty"),
        (b"\x7fELF", "not WebAssembly"),
        (ADDER[:-3], "cut short"),
        ("(module (func oops))", "unknown operator"),
        ("(module (func (result i32)))", "type mismatch"),
        ("(module (func $f (param i32)) (start $f))", "start function"),
        ("(component)", "component"),
        ("(module (memory 1 1 shared))", "shared memory"),
        ('(module (memory 1) (data (i32.const 65535) "ab"))', "outside its memory"),
    ],
)
def test_what_is_no_module_is_refused_with_the_cause(source, cause):
    with pytest.raises(ortet.ModuleError, match=cause):
        ortet.Module(source)


def test_more_entries_than_any_valid_module_has_are_refused():
    size, count = b"\x85\x89\x7a", b"\xc1\x84\x3d"  # 2,000,005 and 1,000,001
    memories = b"\5" + size + count + bytes(2_000_002)
    with pytest.raises(ortet.ModuleError, match="more than a million entries"):
        ortet.Module(ADDER[:8] + memories)


def test_a_digest_is_checked():
    assert ortet.Module(ADDER, sha256=DIGEST.upper()).sha256 == DIGEST
    with pytest.raises(ortet.ModuleError, match=f"sha256 is {DIGEST}, not 0000"):
        ortet.Module(ADDER, sha256="0" * 64)
    for malformed in "", DIGEST[1:]:
        with pytest.raises(ortet.InvalidError, match="64 hex digits"):
            ortet.Module(ADDER, sha256=malformed)


def test_a_url_needs_the_right_digest():
    with Mock() as server:
        server.routes["/old"], server.routes["/a.wasm"] = redirect("/a.wasm"), response(ADDER)
        server.routes["/gone"] = response(status="404 No")
        with pytest.raises(ortet.InvalidError, match="needs its sha256"):
            ortet.Module(f"{server.url}/a.wasm")
        assert not server.requests
        assert ortet.Module(f"{server.url}/old", DIGEST).start().call("add", 1, 2) == 3
        with pytest.raises(ortet.ModuleError, match="sha256"):
            ortet.Module(f"{server.url}/a.wasm", "1" * 64)
        with pytest.raises(ortet.HostError, match="404"):
            ortet.Module(f"{server.url}/gone", DIGEST)


def test_a_large_module_is_compiled_once_for_all_processes(tmp_path):
    body = ADD + "".join(f"(func (result i64) (i64.const {7**20 + i}))" for i in range(1500))
    runtime = ortet.Runtime(cache_dir=tmp_path)
    wat(body, runtime=runtime)
    (entry,) = tmp_path.glob("*.code")
    made = entry.stat().st_ino
    assert wat(body, runtime=runtime).start().call("add", 1, 2) == 3
    assert entry.stat().st_ino == made


def test_a_module_describes_its_functions():
    module = wat(f'(import "env" "f" (func (param f32 externref) (result v128))) {ADD} {COUNTER}')
    assert module.imports == [ortet.Function("env", "f", ("f32", "externref"), ("v128",))]
    assert list(module.exports) == ["add", "bump", "grow"]
    assert module.exports["bump"].results == ("i64",)


@pytest.mark.parametrize("memory", ["(memory i64 1)", '(import "env" "memory" (memory i64 1))'])
def test_a_64_bit_memory_needs_consent_and_keeps_the_limits(memory):
    body = f"""{memory} (data (i64.const 4) "*")
        (func (export "load") (param i64) (result i32) (i32.load8_u (local.get 0)))
        (func (export "grow") (param i64) (result i64) (memory.grow (local.get 0)))"""
    with pytest.raises(ortet.Memory64Error, match="Memory64"):
        wat(body)
    with wat(body, memory64=True).start() as instance:
        assert [instance.call("grow", pages) for pages in (1 << 20, 255, 1)] == [-1, 1, -1]
        assert instance.fork().call("load", 4) == 42
        for address in 16 << 20, (1 << 32) + 4, -1:
            with pytest.raises(ortet.Trap, match="out of bounds"):
                instance.call("load", address)
    with pytest.raises(ortet.LimitError, match="16 MiB"):
        wat(f"(memory i64 {1 << 40})", memory64=True).start()


# ---- Calls.


def test_values_cross_both_ways():
    assert identity("i32").call("id", -(2**31)) == -(2**31)
    assert identity("i32", "i64").call("id", 2**32 - 1, 2**64 - 2) == (-1, -2)
    assert identity("i64", "i32").call("id", -(2**63), True) == (-(2**63), 1)
    assert identity("f32", "f64", "f64").call("id", 0.1, 0.1, 2**70) == (
        0.10000000149011612,
        0.1,
        2.0**70,
    )
    assert math.isnan(identity("f64").call("id", math.nan))
    assert identity("v128", "i32").call("id", b"0123456789abcdef", 1) == (b"0123456789abcdef", 1)
    assert identity().call("id") is None
    thing = object()
    assert identity(*["externref"] * 3).call("id", thing, None, 0) == (thing, None, 0)


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (("sub", 1, 2), 'no function "sub"; it has add'),
        (("add", 1), r"add\(i32, i32\) -> i32 takes 2 arguments, not 1"),
        (("add", *range(100)), "not 100"),
        (("add", 1, 2**32), "argument 2 of add must be an i32, not 4294967296"),
        (("add", 2**80, 1), "argument 1 of add must be an i32"),
        (("add", 1.5, 1), "not a float"),
        (("add", "1", 1), "not a string"),
        ((7,), "name of an export"),
    ],
)
def test_a_wrong_call_is_explained(args, cause):
    with pytest.raises(ortet.InvalidError, match=cause):
        wat(ADD).start().call(*args)


def test_a_trap_names_its_cause_and_leaves_the_instance_usable():
    instance = wat(f"""{COUNTER} (tag $oops)
        (func $divide (export "divide") (param i32) (result i32)
            (i32.div_s (i32.const 1) (local.get 0)))
        (func (export "load") (drop (i32.load (i32.const -4))))
        (func $dive (export "dive") (call $dive))
        (func (export "throw") (throw $oops))""").start(PATIENT)
    for count, (call, cause) in enumerate(
        [
            (("divide", 0), "divide by zero, in divide"),
            (("load",), "out of bounds"),
            (("dive",), "stack exhausted"),
            (("throw",), "uncaught exception"),
        ]
    ):
        with pytest.raises(ortet.Trap, match=cause):
            instance.call(*call)
        assert instance.call("bump") == 101 + count


def test_memory_and_globals_can_be_reached():
    with wat(COUNTER).start() as instance:
        instance.write(12, "é")
        assert instance.read(instance.get_global("base"), 6) == "dataé".encode()
        assert (instance.call("grow", 1), instance.memory_size) == (1, 2 << 16)
        assert instance.read(2 << 16, 0) == b""
        for address, length in ((2 << 16) - 1, 2), (0, 1 << 60), (2**64 - 1, 2), (-1, 1):
            with pytest.raises(ortet.InvalidError):
                instance.read(address, length)
        with pytest.raises(ortet.InvalidError, match="out of bounds"):
            instance.write((2 << 16) - 1, b"ab")
    with pytest.raises(ortet.ClosedError):
        instance.call("bump")
    with pytest.raises(ortet.InvalidError, match="no memory"):
        wat(ADD).start().read(0, 1)


@pytest.mark.parametrize("data", ["", '(data (i32.const 8) "data")'])
def test_a_new_instance_has_nothing_of_an_old_one(data):
    module = wat(f'(memory 2) {data} (func (export "grow") (drop (memory.grow (i32.const 1))))')
    clean = bytes(8) + (b"data" if data else bytes(4)) + bytes((3 << 16) - 12)
    for _ in range(8):
        with module.start() as instance:
            assert instance.memory_size == 2 << 16
            instance.call("grow")
            assert instance.read(0, 3 << 16) == clean
            instance.write(0, b"s" * (3 << 16))


def test_each_instance_of_a_stateless_module_has_its_own_imports_and_limits():
    module = wat("""(import "env" "f" (func $f (result i32)))
        (func (export "f") (result i32) (loop (br_if 0 (i32.eqz (call $f)))) (call $f))""")
    for answer in 1, 2:
        with module.start(ortet.Limits(timeout=0.05), imports={"env": {"f": int}}) as instance:
            pytest.raises(ortet.Timeout, instance.call, "f")
        with module.start(PATIENT, imports={"env": {"f": answer.__int__}}) as instance:
            assert instance.call("f") == answer


# ---- Imports.


def test_a_missing_import_is_named():
    module = wat("""(import "env" "one" (func)) (import "env" "two" (func))
        (import "wasi_snapshot_preview1" "sched_yield" (func (result i32)))""")
    with pytest.raises(ortet.MissingImportError, match="env.one, env.two$"):
        module.start()
    given = {"env": {"one": print, "two": print, "unused": print}}
    module.start(imports=given).close()
    with pytest.raises(ortet.MissingImportError, match="preview1.sched_yield; WASI was declined"):
        module.start(imports=given, wasi=False)
    with pytest.raises(ortet.MissingImportError, match="env.base, which is a global"):
        wat('(import "env" "base" (global i32))').start()
    with pytest.raises(ortet.MissingImportError, match=r"as \(i64\) -> \(\), but it is \(i32\)"):
        wat('(import "wasi_snapshot_preview1" "proc_exit" (func (param i64)))').start()


RELAY = """(import "env" "f" (func $f (param i32 i32) (result i64 f64)))
    (memory 1) (data (i32.const 0) "hello")
    (func (export "relay") (result i64 f64) (call $f (i32.const 0) (i32.const 5)))
    (func (export "seven") (result i32) (i32.const 7))"""


def test_an_import_can_use_the_instance_that_called_it():
    def read(instance, address, length):
        return int(instance.read(address, length) == b"fork!"), instance.call("seven")

    parent = wat(RELAY).start(imports={"env": {"f": read}})
    child = parent.fork()
    child.write(0, b"fork!")
    assert (parent.call("relay"), child.call("relay")) == ((0, 7.0), (1, 7.0))
    assert parent.fork(imports={"env": {"f": lambda a, b: (a, b)}}).call("relay") == (0, 5.0)


@pytest.mark.parametrize(
    ("function", "raised", "cause"),
    [
        (lambda a, b: {}["gone"], KeyError, "gone"),
        (lambda a, b: 1, ortet.InvalidTypeError, "tuple of 2"),
        (lambda a, b: (None, 1), ortet.Trap, "result 1 of f must be an i64, not none"),
        (lambda instance, a, b: instance.call("relay"), ortet.Trap, "nest more than 16 deep"),
        (lambda instance, a, b: instance.fork(), ortet.BusyError, "middle of a call"),
    ],
)
def test_a_failure_of_an_import_ends_the_call(function, raised, cause):
    instance = wat(RELAY).start(imports={"env": {"f": function}})
    with pytest.raises(raised, match=cause):
        instance.call("relay")
    assert instance.call("seven") == 7


def test_an_asynchronous_import_is_refused():
    async def later(a, b):
        return a, b

    with pytest.raises(ortet.InvalidTypeError, match="asynchronous, as later is"):
        wat(RELAY).start(imports={"env": {"f": later}})


def test_an_import_may_close_its_instance():
    instance = wat(RELAY).start(imports={"env": {"f": lambda a, b: (instance.close(), (1, 2))[1]}})
    with pytest.raises(ortet.Interrupted):
        instance.call("relay")
    assert instance.closed


def test_the_start_function_can_call_imports_and_comes_before_initialize():
    seen = []
    module = wat("""(import "env" "note" (func $note (param i32)))
        (import "env" "note" (func $again (param i32)))
        (memory 1) (data (i32.const 0) "ab")
        (func $start (call $note (i32.const 0))) (start $start)
        (func (export "_initialize") (call $again (i32.const 1)))""")
    imports = {"env": {"note": lambda instance, at: seen.append(instance.read(at, 1))}}
    module.start(imports=imports).fork()
    assert seen == [b"a", b"b"]
    with pytest.raises(ortet.Trap, match="while the module started.*unreachable"):
        wat("(func $start unreachable) (start $start)").start()


def test_an_instance_in_a_cycle_is_collected():
    class Host:
        def __init__(self):
            self.instance = wat(RELAY).start(imports={"env": {"f": self.serve}})
            self.saved = self.instance.snapshot()

        def serve(self, instance, address, length):
            return instance.memory_size, 0

    host = Host()
    assert host.instance.call("relay") == (65536, 0)
    alive = weakref.ref(host)
    del host
    gc.collect()
    assert not alive()


# ---- Forks, and modules that have none.


def test_forks_share_a_past_and_no_future():
    many = "".join(f"(global (mut f64) (f64.const {i}))" for i in range(40))
    with wat(many + COUNTER).start() as parent:
        parent.call("grow", 2)
        parent.write(70_000, b"parent")
        parent.files.write("note", "kept")
        assert parent.call("bump") == 101
        saved = parent.snapshot()
        assert parent.call("bump") == 102
    for turn in range(100):
        with saved.fork(fresh=turn % 10 == 0) as fork:
            assert (fork.call("bump"), fork.memory_size) == (102, 3 << 16)
            assert fork.read(8, 4) + fork.read(70_000, 6) + fork.read(9000, 1) == b"dataparent\0"
            assert fork.files.read("note") == b"kept"
            fork.write(0, b"x" * (3 << 16))
            fork.files.write("note", "changed")
    with pytest.raises(ortet.LimitError, match="192 KiB"):
        saved.fork(limits=ortet.Limits(memory=1 << 16))


def test_no_instance_takes_a_limit_on_cpu_time():
    module = wat(ADD)
    for make in module.start, module.start().fork:
        with pytest.raises(ortet.InvalidError, match="no limit on CPU time"):
            make(limits=ortet.Limits(cpu=1))


def test_a_snapshot_is_restored_by_its_module_alone():
    module = wat(COUNTER)
    with module.start() as instance:
        instance.call("grow", 1)
        instance.write(70_000, b"kept")
        instance.files.write("note", "too")
        data = instance.snapshot().to_bytes(key="secret")
    with wat(COUNTER).restore(data, key="secret").fork() as fork:
        assert (fork.call("bump"), fork.read(70_000, 4), fork.read(8, 4)) == (101, b"kept", b"data")
        assert (fork.files.read("note"), fork.call("grow", 255)) == (b"too", -1)
    for load, cause in [
        (lambda: module.restore(data, key="wrong"), "key is wrong"),
        (lambda: module.restore(data[:-1], key="secret"), "cut short"),
        (lambda: wat(ADD).restore(data, key="secret"), f"another module.*{module.sha256}"),
        (lambda: ortet.Snapshot.from_bytes(data, key="secret"), "plain module's instance"),
        (lambda: module.restore(ortet.Sandbox().snapshot().to_bytes()), "a sandbox's"),
    ]:
        with pytest.raises(ortet.SnapshotError, match=cause):
            load()
    bare = wat(ADD)
    assert bare.restore(bare.start().snapshot().to_bytes()).fork().call("add", 1, 2) == 3


def test_the_command_inspects_an_instances_snapshot(tmp_path):
    with wat(COUNTER).start() as instance:
        instance.files.write("note", "too")
        (tmp_path / "saved").write_bytes(instance.snapshot().to_bytes())
    status, output, errors = cli("inspect", tmp_path / "saved", "--json")
    assert (status, errors) == (0, "")
    assert json.loads(output)["memory"] == 65536
    assert cli("inspect", tmp_path / "saved", "--cat", "note") == (0, "too", "")


ANSWER = "(func $answer (result i32) (i32.const 42))"
CALL_FIRST = "(call_indirect (result i32) (i32.const 0))"


@pytest.mark.parametrize(
    ("declarations", "code", "obstacle"),
    [
        ("", "(i32.const 42)", None),
        ("(memory 0)", "(drop (memory.grow (i32.const 1))) (i32.const 42)", None),
        (
            '(import "js" "mem" (memory 1)) (data (i32.const 0) "*")',
            "(i32.load (i32.const 0))",
            None,
        ),
        (
            f'(import "e" "t" (table 1 funcref)) {ANSWER} (elem (i32.const 0) $answer)',
            CALL_FIRST,
            None,
        ),
        (
            '(import "env" "tag" (tag $t (param i32)))',
            "(block $caught (result i32) (try_table (catch $t $caught)"
            "(throw $t (i32.const 42))) unreachable)",
            None,
        ),
        (ANSWER, "(return_call $answer)", None),
        (
            f"(type $t (func (result i32))) {ANSWER} (elem declare func $answer)",
            "(call_ref $t (ref.func $answer))",
            None,
        ),
        (
            '(memory 1) (data (i32.const 1) "\\01") (data $p ")")',
            "(memory.init $p (i32.const 0) (i32.const 0) (i32.const 1)) (data.drop $p)"
            "(i32.add (i32.load8_u (i32.const 0)) (i32.load8_u (i32.const 1)))",
            "passive data segment",
        ),
        (
            f"(table 0 funcref) {ANSWER} (elem declare func $answer)",
            f"(drop (table.grow (ref.func $answer) (i32.const 1))) {CALL_FIRST}",
            "changes a table",
        ),
        (
            "(global (mut externref) (ref.null extern))",
            "(i32.const 42)",
            "global that is no number",
        ),
        (
            '(memory 1) (memory $b 1) (data (memory $b) (i32.const 0) "*")',
            "(i32.load $b (i32.const 0))",
            "several memories",
        ),
        (
            '(memory 1) (data (offset (i32.add (i32.const 1) (i32.const 1))) "*")',
            "(i32.load (i32.const 2))",
            "not a constant",
        ),
        (
            "(type $s (struct (field i32)))",
            "(struct.get $s 0 (struct.new $s (i32.const 42)))",
            "GC types",
        ),
        (
            "(memory 1)",
            "(i32.atomic.store (i32.const 0) (i32.const 42)) (i32.load (i32.const 0))",
            "atomic",
        ),
    ],
)
def test_any_module_runs_and_forks_or_says_why_not(declarations, code, obstacle):
    with wat(f'{declarations} (func (export "run") (result i32) {code})').start() as instance:
        assert instance.call("run") == 42
        if obstacle:
            with pytest.raises(ortet.InvalidError, match=f"cannot be forked.*{obstacle}"):
                instance.fork()
        else:
            assert instance.fork().call("run") == 42


@pytest.mark.parametrize("access", ["i32.load", "v128.load"])
@pytest.mark.parametrize("changes_table", [False, True])
def test_an_access_may_name_the_only_memory(access, changes_table):
    # Taken for an opcode, the offset is table.set, or an f64.const that hides the next 8 bytes.
    offset = 0x44 if changes_table else 0x26
    change = "(table.set (i32.const 0) (ref.null func)) nop" if changes_table else ""
    wasm = wasmtime.wat2wasm(f"""(module (memory 1) (table 1 funcref) (func (export "run")
        ({access} offset={offset + 128} align=1 (i32.const 0)) drop {change}))""")
    # Text has no way to ask for the long form: flags, memory 0 and the offset.
    assert wasm.count(short := bytes([0, offset + 128, 1])) == 1
    with ortet.Module(wasm.replace(short, bytes([0x40, 0, offset]))).start() as instance:
        instance.call("run")
        if changes_table:
            with pytest.raises(ortet.InvalidError, match="changes a table"):
                instance.fork()
        else:
            instance.fork().call("run")


def test_a_reference_outlives_the_call_that_brought_it():
    instance = wat("""(import "env" "wrap" (func $wrap (param externref) (result externref)))
        (table $kept 1 externref)
        (func (export "keep") (param externref)
            (table.set $kept (i32.const 0) (call $wrap (local.get 0))))
        (func (export "kept") (result externref) (table.get $kept (i32.const 0)))
        (func (export "ignore") (param externref))
        (func (export "function") (result funcref) (ref.null func))""").start(
        imports={"env": {"wrap": lambda thing: [thing]}}
    )
    instance.call("keep", "thing")
    for _ in range(100_000):
        instance.call("ignore", instance)
    assert instance.call("kept") == ["thing"]
    with pytest.raises(ortet.InvalidError, match="host cannot call function"):
        instance.call("function")
