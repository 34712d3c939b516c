"""Object stores: the local back ends, grants, and what modules and guests get of them."""

import concurrent.futures
import fcntl
import multiprocessing
import os
import pickle
import shutil

import ortet
import pytest
from command_line import cli
from support import PATIENCE, run_host
from wasm_support import PATIENT, add_to_counter, ask, check_back_end, store_guest, wat


class Table:
    def __init__(self):
        self.rows = {}

    def get(self, key):
        return self.rows.get(key)

    def put(self, key, data):
        self.rows[key] = data

    def list(self, prefix):
        return reversed(self.rows)


def served(table):
    def put_if(key, data, expected):
        if is_expected := table.get(key) == expected:
            table.put(key, data)
        return is_expected

    return ortet.CallbackStore(
        table.get, table.put, table.list, put_if, lambda key: table.rows.pop(key, None)
    )


@pytest.fixture(params=["memory", "folder", "callbacks"])
def any_store(request, tmp_path):
    if request.param == "folder":
        return ortet.DirStore(tmp_path / "new/store")
    return ortet.MemoryStore() if request.param == "memory" else served(Table())


@pytest.fixture
def store():
    filled = ortet.MemoryStore()
    for key in "in/a", "in/b", "inner", "out/old", "secret":
        filled.put(key, key)
    return filled


def broken(*args):
    raise ConnectionError("the line is down")


# ---- Back ends.


def test_every_back_end_keeps_any_key(any_store, tmp_path):
    check_back_end(any_store)
    assert all(path.is_relative_to(tmp_path / "new/store") for path in tmp_path.glob("new/*"))


@pytest.mark.parametrize(
    ("key", "cause"),
    [
        ("", "empty"),
        ("é" * 513, "1,024 bytes"),
        ("a\0b", "NUL"),
        ("\ud800", "UTF-8"),
        (b"a", "str"),
    ],
)
def test_a_wrong_key_is_refused(store, key, cause):
    for call in store.get, lambda key: store.put(key, b""):
        with pytest.raises(ortet.InvalidError, match=cause):
            call(key)


def test_readers_see_whole_values(any_store):
    values = [bytes([number]) * 100_000 for number in range(4)]
    any_store.put("a/key", values[0])

    def work(value):
        for _ in range(5):
            any_store.put("a/key", value)
            assert any_store.get("a/key") in values and any_store.list() == ["a/key"]

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(work, values))


def test_threads_lose_no_update_in_memory():
    store = ortet.MemoryStore()
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(add_to_counter, [store] * 4, [2000] * 4))
    assert store.get("counter") == b"8000"


def test_processes_lose_no_update_in_a_folder(tmp_path):
    store = ortet.DirStore(tmp_path)
    with multiprocessing.get_context("spawn").Pool(3) as pool:
        pool.starmap(add_to_counter, [(store, 50)] * 3)
    assert (store.get("counter"), store.list()) == (b"150", ["counter"])


def test_deleting_gives_room_back():
    store = ortet.MemoryStore(capacity=1000)
    for key in map(str, range(20)):
        store.put(key, bytes(800))
        store.delete(key)
    assert store.list() == []


def test_a_conditional_put_needs_both_grants(store):
    for limited in store.grant(read=""), store.grant(write=""):
        with pytest.raises(ortet.StoreDenied):
            limited.put_if("secret", "new", "secret")
    with pytest.raises(ortet.StoreDenied):
        store.grant(read="").delete("secret")
    assert store.get("secret") == b"secret"


def test_a_store_without_a_conditional_put_says_so():
    class Reversed(ortet.MemoryStore):
        def put(self, key, data):
            super().put(key, data[::-1])

    for store in ortet.CallbackStore({}.get), Reversed(), Reversed().grant("", ""):
        with pytest.raises(ortet.StoreError, match=r"(no|own) put_if"):
            store.put_if("key", b"ab", None)
        with pytest.raises(ortet.StoreError, match=r"(no|own) delete"):
            store.delete("key")
    with pytest.raises(ortet.StoreError, match="True or False, not None"):
        ortet.CallbackStore({}.get, put_if=lambda *args: None).put_if("key", b"", None)


def test_a_folder_is_files_and_no_link_leads_out(tmp_path):
    root, outside = tmp_path / "root", tmp_path / "outside"
    store = ortet.DirStore(root)
    outside.mkdir()
    (outside / "secret").write_text("kept")
    (root / "theirs.txt").write_text("by hand")
    (root / "folder").symlink_to(outside)
    (root / "file").symlink_to(outside / "secret")
    os.mkfifo(root / "pipe")
    store.put("ours/a.txt", "é")
    assert (root / "ours/a.txt").read_bytes() == "é".encode()
    assert (store.list(), store.list("folder/")) == (["ours/a.txt", "theirs.txt"], [])
    for key in "folder/secret", "file", "../outside/secret", str(outside / "secret"), "pipe":
        assert store.get(key) is None
        store.put(key, "ours")
        assert ortet.DirStore(root).get(key) == b"ours"
    assert [(path.name, path.read_text()) for path in outside.iterdir()] == [("secret", "kept")]


def test_reading_a_folder_keeps_the_hosts_locks(tmp_path):
    is_locked = """
        import fcntl, sys
        try:
            fcntl.lockf(open(sys.argv[1], "r+"), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            print("locked")
    """
    (tmp_path / "data.db").write_text("rows")
    with (tmp_path / "data.db").open("r+") as held:
        fcntl.lockf(held, fcntl.LOCK_EX)
        assert ortet.DirStore(tmp_path).get("data.db") == b"rows"
        assert run_host(is_locked, tmp_path / "data.db") == "locked\n"


@pytest.fixture
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode_of(path):
    return path.stat().st_mode & 0o7777


@pytest.mark.parametrize("mode", [0o600, 0o444, 0o775, 0o4755], ids=oct)
def test_a_file_keeps_its_mode_and_attributes(tmp_path, usual_umask, mode):
    store, file = ortet.DirStore(tmp_path), tmp_path / "key"
    store.put("key", "old")
    assert mode_of(file) == 0o644
    os.setxattr(file, "user.note", b"kept")
    if os.getuid() == 0:
        os.chown(file, 1234, 5678)
    file.chmod(mode)
    owner = file.stat()[4:6]
    store.put("key", "new")
    assert (file.read_text(), mode_of(file), file.stat()[4:6]) == ("new", mode & 0o777, owner)
    assert os.getxattr(file, "user.note") == b"kept"


def test_a_snapshot_in_a_folder_is_private(tmp_path, usual_umask, box):
    store, snapshot = ortet.DirStore(tmp_path), box.snapshot()
    for key, mode in ("public", 0o664), ("team", 0o640):
        store.put(key, "old")
        (tmp_path / key).chmod(mode)
    for key in "new", "../aside", "public", "team":
        snapshot.save(key, store=store)
    store.put("bytes", snapshot.to_bytes())
    (aside,) = (tmp_path / ".ortet-keys").iterdir()
    files = [aside, *(tmp_path / name for name in ("new", "bytes", "public", "team"))]
    assert [mode_of(file) for file in files] == [0o600] * 4 + [0o640]


def test_a_file_with_the_longest_name_is_a_key(tmp_path):
    name = "n" * 255
    (tmp_path / name).write_text("theirs")
    store = ortet.DirStore(tmp_path)
    assert (store.list(), store.get(name)) == ([name], b"theirs")
    store.put(name, "ours")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["ours"]


def test_a_pickled_store_is_the_same_place_with_the_same_grants(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store = ortet.DirStore("folder")
    data = pickle.dumps(store.grant(read="", write="out/").grant(read="out/", write=""))
    monkeypatch.chdir("/")
    copy = pickle.loads(data)
    copy.put("out/a", "1")
    assert store.get("out/a") == b"1"
    for denied in (lambda: copy.put("in/a", "")), (lambda: copy.get("in/a")):
        pytest.raises(ortet.StoreDenied, denied)
    (tmp_path / "folder").rename(tmp_path / "gone")
    with pytest.raises(ortet.StoreError, match="not on this machine"):
        pickle.loads(data)
    with pytest.raises(ortet.InvalidTypeError, match="MemoryStore cannot be pickled"):
        pickle.dumps(ortet.MemoryStore().grant(read=""))


def test_a_folder_that_is_lost_is_not_an_empty_store(tmp_path):
    store = ortet.DirStore(tmp_path / "store")
    shutil.rmtree(tmp_path / "store")
    for call in store.get, store.list, lambda key: store.put(key, b""):
        with pytest.raises(ortet.StoreError, match="No such file"):
            call("key")
    (tmp_path / "file").touch()
    with pytest.raises(ortet.StoreError, match="Not a directory"):
        ortet.DirStore(tmp_path / "file")


def test_a_full_memory_store_loses_nothing():
    store = ortet.MemoryStore(capacity=1024)
    for _ in range(3):
        store.put("key", bytes(800))
    with pytest.raises(ortet.StoreError, match="full: its capacity is 1 KiB"):
        store.put("key", bytes(1000))
    assert store.get("key") == bytes(800)


def test_a_callback_that_fails_is_a_failed_store():
    for store, cause in [
        (ortet.CallbackStore(broken), "ConnectionError: the line is down"),
        (ortet.CallbackStore(lambda key: 7), "must be str or bytes"),
    ]:
        with pytest.raises(ortet.StoreError, match=cause):
            store.get("key")
    with pytest.raises(ortet.StoreError, match="has no put"):
        ortet.CallbackStore(broken).put("key", b"")
    with pytest.raises(ortet.InvalidTypeError, match="not dict"):
        ortet.Sandbox(store={})


# ---- Grants.


def test_a_grant_limits_reading_listing_and_writing(store):
    limited = store.grant(read=["in/", "in/a", "out/n"], write="out/")
    limited.put("out/new", "new")
    assert (limited.get("in/a"), limited.get("in/gone")) == (b"in/a", None)
    assert limited.list() == ["in/a", "in/b", "out/new"]
    assert (limited.list("in"), limited.list("in/b")) == (["in/a", "in/b"], ["in/b"])
    for call in (
        lambda: limited.get("inner"),
        lambda: limited.get("out/old"),
        lambda: limited.list("s"),
        lambda: limited.put("in/a", b""),
        lambda: store.grant(read="").put("out/x", b""),
    ):
        with pytest.raises(ortet.StoreDenied, match="is not granted"):
            call()


def test_a_grant_of_a_grant_only_takes_away(store):
    limited = store.grant(read="in", write="out/").grant(read=["in/", "secret"], write="")
    assert limited.list() == ["in/a", "in/b"]
    with pytest.raises(ortet.StoreDenied, match='write keys that start with "out/"'):
        limited.put("secret", b"")


# ---- Plain modules.


def test_a_module_gets_puts_and_lists(any_store):
    with store_guest().start(PATIENT, store=any_store) as instance:
        assert (ask(instance, "get", "k/é"), ask(instance, "list", "")) == (-1, b"")
        assert [ask(instance, "put", key, b"\0\1") for key in ("k/é", "k/\n", "other")] == [0] * 3
        assert (ask(instance, "put", "empty", b""), ask(instance, "get", "empty")) == (0, b"")
        assert ask(instance.fork(), "get", "k/é") == any_store.get("k/é") == b"\0\1"
        assert ask(instance, "list", "k/") == "k/\n\0k/é\0".encode()


def test_every_failure_of_the_store_is_minus_two(store):
    store.put("in/large", bytes(17 << 20))
    module = store_guest()
    limited = module.start(PATIENT, store=store.grant(read="in/"))
    for key in "secret", "", "in/" + "x" * 2000, b"in/\xff", "in/a\0", "in/large":
        assert ask(limited, "get", key) == ask(limited, "put", key, b"") == -2
    failing = module.start(PATIENT, store=ortet.CallbackStore(broken, broken, broken))
    assert [ask(failing, verb, "key", b"") for verb in ("get", "put", "list")] == [-2] * 3


def test_an_address_out_of_bounds_traps(store):
    instance, end = store_guest().start(PATIENT, store=store), 4 << 16
    for call in ("get", end - 1, 2), ("list", -1, 2), ("put", 0, -1, 0, 0), ("put", 0, 1, end, 1):
        with pytest.raises(ortet.Trap, match=f"ortet.{call[0]} was given a .* out of bounds"):
            instance.call(*call)
    assert len(store.list()) == 5


@pytest.mark.parametrize(
    ("alloc", "raised", "cause"),
    [
        ("(i32.const -2)", ortet.Trap, r"alloc\(6\) returned an address that is out of bounds"),
        ("(i32.const 0)", ortet.Trap, "has no room"),
        ("unreachable", ortet.Trap, "unreachable"),
        ("(i32.wrap_i64 (call $get (i32.const 0) (i32.const 6)))", ortet.Trap, "nest more than"),
        ("(loop (br 0)) unreachable", ortet.Timeout, "time limit"),
        (None, ortet.MissingAllocError, r"does not export alloc\(i32\) -> i32"),
    ],
)
def test_a_wrong_allocator_is_named(store, alloc, raised, cause):
    limits = ortet.Limits(timeout=0.05) if raised is ortet.Timeout else PATIENT
    with pytest.raises(raised, match=cause):
        ask(store_guest(alloc=alloc).start(limits, store=store), "get", "secret")


def test_the_imports_need_a_store_and_can_have_another_name(store):
    with pytest.raises(ortet.MissingImportError, match="ortet.get, .*give it a store"):
        store_guest().start()
    with pytest.raises(ortet.MissingImportError, match="kv.get, .*store_module"):
        store_guest("kv").start(store=store)
    instance = store_guest("kv").start(PATIENT, False, store, store_module="kv")
    assert ask(instance.fork(), "get", "in/a") == b"in/a"
    assert ask(instance.fork(store=ortet.MemoryStore()), "get", "in/a") == -1
    with pytest.raises(ortet.MissingImportError, match=r"but it is \(i32, i32, i32, i32\) -> i32"):
        wat('(import "ortet" "put" (func (param i32)))').start(store=store)


def test_a_commands_calls_are_listed_and_limited(store):
    module = wat("""(import "ortet" "put" (func $put (param i32 i32 i32 i32) (result i32)))
        (memory 1) (data (i32.const 0) "out/x")
        (func (export "_start")
            (loop (br_if 0 (i32.eqz
                (call $put (i32.const 0) (i32.const 5) (i32.const 0) (i32.const 1000))))))""")
    for limits in {"tool_calls": 3}, {"disk": 3999}:
        result = module.run(store=store, limits=ortet.Limits(timeout=PATIENCE, **limits))
        listed = [(call.kind, call.tool, call.args) for call in result.calls]
        assert listed == [("store", "store.put", {"key": "out/x", "bytes": 1000})] * 3
        assert [call.error_type for call in result.denied] == ["LimitError"]


# ---- Python and JavaScript guests.


def test_guests_share_a_store(open_box, any_store):
    box = open_box(store=any_store)
    box.python("store.put('py/text', 'é'); store.put('py/bytes', bytearray(2))").check()
    box.js("await store.put('js/text', 'é'); store.put('js/bytes', new Uint16Array([1]))").check()
    result = box.python(
        "store.get('js/text'), store.get('js/bytes'), store.get('no'), store.list()"
    )
    assert result.value == ["é".encode(), b"\1\0", None, any_store.list()]
    assert [(call.kind, call.tool, call.args, call.status) for call in result.calls[2:]] == [
        ("store", "store.get", {"key": "no"}, "ok"),
        ("store", "store.list", {"prefix": ""}, "ok"),
    ]
    code = "[`${store.get('py/text')}`, store.get('py/bytes'), store.get('no'), store.list('py')]"
    assert box.js(code).value == ["é", bytes(2), None, ["py/bytes", "py/text"]]


def test_a_guest_can_catch_a_denial_and_a_failure(open_box, store, language):
    box = open_box(store=store.grant(read="in/"))
    denied = box.run("store.put('in/a', 'x')", language)
    assert denied.error.type.endswith("StoreDenied") and '"in/"' in denied.error.message
    assert (denied.calls, [call.tool for call in denied.denied]) == ([], ["store.put"])
    assert 'read keys that start with "in/", and write no key' in box.describe()
    catching = {
        "python": "try: store.get('k')\nexcept store.StoreFailed as error: why = str(error)\nwhy",
        "js": "try { store.get('k') } catch (e) { e.name == 'StoreFailed' && e.message }",
    }
    failed = box.fork(store=ortet.CallbackStore(broken)).run(catching[language], language)
    assert failed.value == "ConnectionError: the line is down"
    assert [call.status for call in failed.calls] == ["failed"]
    assert "has given no store" in str(open_box().run("store.list()", language).error)
    for wrong in "store.get(7)", "store.put('in/a', 7)", "store.get('')":
        assert box.run(wrong, language).error.type in ("TypeError", "ValueError")


def test_the_name_store_stays_free_for_the_user(open_box, store):
    assert open_box(store=store).python("import store; store.get('in/a')").value == b"in/a"
    assert open_box(files={"store.py": "x = 7"}).python("import store; store.x").value == 7
    assert open_box().js("const store = 7; store").value == 7


def test_a_rollback_repeats_no_call(open_box):
    table = Table()
    box = open_box(store=table, limits=ortet.Limits(timeout=PATIENCE, memory=32 << 20))
    box.python("store.put('key', 'first'); seen = store.get('key')").check()
    table.put("key", b"second")
    result = box.python("store.put('made', 'anyway'); bytearray(1 << 30)")
    assert result.rolled_back and [call.args["key"] for call in result.calls] == ["made"]
    assert box.python("seen").value == b"first"
    assert table.rows == {"key": b"second", "made": b"anyway"}


def test_a_journal_replays_with_no_store(open_box, store, tmp_path, runtime):
    with open_box(store=store.grant(read="", write="out/"), record=tmp_path / "journal") as box:
        recorded = [
            box.python("store.put('out/x', store.get('in/a')); store.list('out/')"),
            box.js("store.get('out/x')"),
            box.python("store.put('secret', '')"),
        ]
    replayed = ortet.replay(tmp_path / "journal", runtime=runtime)
    assert [each.value for each in replayed] == [["out/old", "out/x"], b"in/a", None]
    assert [(r.calls, r.denied) for r in replayed] == [(r.calls, r.denied) for r in recorded]


def test_a_snapshot_is_saved_to_a_store_and_holds_none(open_box, any_store, runtime):
    box = open_box(store=any_store)
    box.python("x = 42")
    box.snapshot().save("sessions/one", store=any_store, key="secret")
    loaded = ortet.Snapshot.load("sessions/one", store=any_store, key="secret", runtime=runtime)
    assert "has given no store" in str(loaded.fork().python("store.list()").error)
    assert loaded.map(["x, store.list()"], store=any_store)[0].value == [42, ["sessions/one"]]
    with pytest.raises(ortet.SnapshotError, match='no snapshot under "gone"'):
        ortet.Snapshot.load("gone", store=any_store)


def test_the_command_line_grants_a_folder(tmp_path):
    words = ["run", "-l", "js", "--store", tmp_path, "--store-write", "out/", "-c"]
    assert cli(*words, "store.put('out/a', 'hi')") == (0, "", "")
    assert (tmp_path / "out/a").read_text() == "hi"
    assert "StoreDenied" in cli(*words, "store.get('out/a')")[2]


def test_large_puts_stay_listed(open_box):
    box = open_box(store=ortet.CallbackStore(broken, lambda key, data: None))
    result = box.python("for n in 'abc': store.put(n, bytes(30 << 20))")
    assert [call.args for call in result.calls] == [{"key": n, "bytes": 30 << 20} for n in "abc"]
