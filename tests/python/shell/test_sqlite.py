"""SQLite in Python and as a command: between a sandbox's processes, and beside the host's own."""

import contextlib
import os
import sqlite3
import threading

import ortet
import pytest

LOCKED = "database is locked"
CONNECT = "import sqlite3; db = sqlite3.connect({!r}, timeout=0, isolation_level=None)"
MODES = pytest.mark.parametrize("mode", ["delete", "wal"])


class Guest:
    """One connection in a sandbox's Python. A query gives its first column, or its error."""

    def __init__(self, box, path=None):
        self.box = box
        if path:
            box.python(CONNECT.format(path)).check()

    def __call__(self, *statements):
        code = "for each in statements: rows = [row[0] for row in db.execute(each)]\nrows"
        result = self.box.python(code, inputs={"statements": list(statements)})
        return result.value if result.ok else result.error.message

    def command(self, path, sql):
        result = self.box.shell('sqlite3 "$path" "$sql"', inputs={"path": path, "sql": sql})
        return result.stdout.split() if result.ok else result.stderr


@pytest.fixture
def host(tmp_path):
    """Connects to the host's a.db, whose table t starts with the row 1."""
    with contextlib.ExitStack() as connections:

        def connect(mode=None):
            db = sqlite3.connect(tmp_path / "a.db", timeout=0, isolation_level=None)
            connections.callback(db.close)
            if mode:
                db.executescript(f"pragma journal_mode={mode}; create table t as select 1 x")
            return db

        yield connect


def rows(db):
    return [x for (x,) in db.execute("select x from t")]


def attempt(db, sql):
    try:
        db.execute(sql)
    except sqlite3.OperationalError as error:
        return str(error)
    return "ok"


@pytest.fixture
def mounted(open_box, tmp_path):
    def make(access, **options):
        box = open_box(mounts=[ortet.Mount(tmp_path, "/d", access)], **options)
        return Guest(box, "/d/a.db")

    return make


# ---- Within a sandbox.


@MODES
def test_python_and_the_command_respect_each_other(open_box, mode):
    guest = Guest(open_box(), "a.db")
    assert guest(f"pragma journal_mode={mode}") == [mode]
    guest("create table t as select 1 x", "begin immediate", "insert into t values (2)")
    assert LOCKED in guest.command("a.db", "insert into t values (3)")
    assert guest.command("a.db", "select x from t") == ["1"]
    guest("commit")
    assert guest.command("a.db", "insert into t values (3); select x from t") == ["1", "2", "3"]
    assert guest("select x from t") == [1, 2, 3]
    guest.box.python("db.close()").check()
    assert guest.box.files.list(".") == ["a.db"]


@MODES
def test_processes_side_by_side_lose_no_update(open_box, mode):
    script = f"""
        sqlite3 a.db 'pragma journal_mode={mode}; create table t as select 0 x' > /dev/null
        add="import sqlite3, time
db = sqlite3.connect('a.db', timeout=100, isolation_level=None)
for _ in range(10):
    db.execute('begin immediate'); (x,), = db.execute('select x from t'); time.sleep(0.001)
    db.execute('update t set x = ?', [x + 1]); db.execute('commit')"
        python3 -c "$add" & python3 -c "$add" &
        for i in {{1..10}}; do sqlite3 -cmd '.timeout 100000' a.db 'update t set x = x + 1'; done
        wait; sqlite3 a.db 'select x from t; pragma integrity_check'"""
    result = open_box().shell(script)
    assert (result.stdout, result.stderr) == ("30\nok\n", "")


def test_a_reader_of_a_log_keeps_its_snapshot(open_box):
    guest = Guest(open_box(), "a.db")
    many = "with n(x) as (select 1 union all select x + 1 from n limit 5000) select x from n"
    guest("pragma journal_mode=wal", "pragma wal_autocheckpoint=0", "create table t(x, y)")
    guest("insert into t values (0, 0)", "begin", "select x from t")
    # More frames than one region of the index holds.
    assert guest.command("a.db", f"insert into t select x, zeroblob(3000) from ({many})") == []
    assert guest("select count(*) from t") == [1]
    assert guest("insert into t values (0, 0)") == LOCKED
    assert guest("rollback", "select count(*) from t") == [5001]
    assert guest.command("a.db", "pragma wal_checkpoint(truncate)") == ["0|0|0"]
    assert guest("select sum(x) from t") == [5000 * 5001 // 2]
    assert guest("pragma integrity_check") == ["ok"]
    assert guest("pragma journal_mode=delete") == ["delete"]


def test_reading_the_file_does_not_cost_a_connection_its_log(open_box):
    guest = Guest(open_box(), "a.db")
    guest("pragma journal_mode=wal", "create table t as select 1 x")
    guest.box.python("open('a.db', 'rb').close()").check()
    guest.command("a.db", "insert into t values (2)")
    guest("insert into t values (3)")
    assert guest.command("a.db", "select x from t") == ["1", "2", "3"]


@MODES
def test_a_killed_command_leaves_no_lock(open_box, mode):
    script = f"""
        sqlite3 a.db 'pragma journal_mode={mode}; create table t as select 1 x' > /dev/null
        coproc sqlite3 a.db
        echo "begin immediate; insert into t values (2); select 0;" >&${{COPROC[1]}}
        read <&${{COPROC[0]}}; sqlite3 a.db 'insert into t values (3)' 2>&1 | grep -c locked
        kill -9 $COPROC_PID; wait; sqlite3 a.db 'insert into t values (4); select x from t'"""
    assert open_box().shell(script).stdout.split() == ["1", "1", "4"]


@MODES
def test_locks_fork_save_roll_back_and_replay(open_box, runtime, tmp_path, mode):
    box = open_box(record=tmp_path / "journal")
    guest = Guest(box, "a.db")
    guest(f"pragma journal_mode={mode}", "create table t as select 1 x")
    guest("begin immediate", "insert into t values (2)")
    assert box.python("db.commit(); import os; os.abort()").rolled_back
    loaded = ortet.Snapshot.from_bytes(box.snapshot().to_bytes(), runtime=runtime)
    assert loaded.hash() == box.snapshot().hash()
    with box.fork() as fork, loaded.fork() as copy:
        for each in Guest(fork), Guest(copy), guest:
            assert LOCKED in each.command("a.db", "insert into t values (3)")
            each("commit")
            assert each.command("a.db", "select x from t") == ["1", "2"]
    box.close()
    assert list(ortet.replay(tmp_path / "journal", runtime=runtime))[-1].stdout == "1\n2\n"


# ---- Writable mounts.


@pytest.mark.parametrize("access", ["ro", "overlay", "rw"])
def test_reading_a_file_leaves_the_host_its_locks(host, mounted, tmp_path, access):
    host("delete").execute("begin immediate")
    with ortet.Sandbox(mounts=[ortet.Mount(tmp_path, "/d", access)]) as box:
        box.shell("cat /d/a.db; chmod 644 /d/a.db; sync /d/a.db; : >> /d/a.db")
        box.files.read("/d/a.db")
    guest = mounted("rw")
    assert guest("insert into t values (2)") == LOCKED
    assert LOCKED in guest.command("/d/a.db", "insert into t values (2)")
    assert guest("select x from t") == [1]


@MODES
def test_the_host_is_locked_out_until_the_run_ends(host, mounted, mode):
    host(mode).close()

    def write():
        with contextlib.closing(host()) as db:
            return attempt(db, "insert into t values (3)")

    guest = mounted("rw", tools=[write])
    code = "db.execute('begin immediate'); db.execute('insert into t values (2)'); tools.write()"
    assert guest.box.python(code).value == LOCKED
    assert (
        guest.box.python("db.execute('commit'); db.execute('begin immediate'); tools.write()").value
        == LOCKED
    )
    guest("insert into t values (4)")
    assert write() == "ok"
    assert guest("commit") == "disk I/O error"
    assert guest("insert into t values (5)", "select x from t") == [1, 2, 3, 5]
    guest.box.close()
    assert rows(host()) == [1, 2, 3, 5]


def test_a_transaction_that_the_host_has_overtaken_leaves_its_journal_alone(host, mounted):
    db, guest = host("delete"), mounted("rw")
    guest("begin immediate", "insert into t values (2)")
    db.executescript("begin immediate; insert into t values (3)")
    assert isinstance(guest("commit"), str)
    guest.box.python("db.close()").check()
    db.execute("commit")
    assert rows(db) == [1, 3]


def test_of_two_forks_in_one_transaction_only_one_commits(host, mounted):
    db, guest = host("delete"), mounted("rw")
    guest("begin immediate", "insert into t values (2)")
    with guest.box.fork() as fork:
        assert Guest(fork)("insert into t values (3)", "commit") == []
    assert guest("commit") == "disk I/O error"
    assert rows(db) == [1, 2, 3]


def test_a_pause_gives_up_the_hosts_locks(host, mounted):
    db = host("delete")
    guest = mounted("rw", tools={"ask": lambda: 1}, policy={"tools": {"ask": {"approve": True}}})
    code = "db.execute('begin immediate'); tools.ask(); db.execute('insert into t values (2)')"
    guest.box.python(code + "; db.commit()")
    assert attempt(db, "insert into t values (3)") == "ok"
    assert not guest.box.resume({guest.box.pending[0].id: True}).ok
    assert rows(db) == [1, 3]


def test_a_log_on_a_writable_mount_is_the_sandboxs_alone(host, mounted):
    db, guest = host("wal"), mounted("rw")
    assert guest("select x from t") == LOCKED
    assert LOCKED in guest.command("/d/a.db", "select x from t")
    db.close()
    assert guest("insert into t values (2)") == []
    assert guest.command("/d/a.db", "insert into t values (3); select x from t") == ["1", "2", "3"]
    db = host()
    db.execute("insert into t values (4)")
    assert guest("select x from t") == LOCKED
    db.close()
    assert guest("select x from t") == [1, 2, 3, 4]


def test_a_thread_of_the_host_and_a_guest_lose_no_update(host, mounted, tmp_path):
    def add():
        with contextlib.closing(sqlite3.connect(tmp_path / "a.db", timeout=100)) as db:
            for _ in range(30):
                db.executescript("pragma synchronous=off; update t set x = x + 1")

    db, guest, thread = host("delete"), mounted("rw"), threading.Thread(target=add)
    guest("pragma busy_timeout=100000", "pragma synchronous=off")
    thread.start()
    assert [guest("update t set x = x + 1") for _ in range(30)] == [[]] * 30
    thread.join()
    assert rows(db) == [61]


def test_a_mounted_database_replays_without_the_host(host, mounted, runtime, tmp_path):
    host("wal").close()
    guest = mounted("rw", record=tmp_path / "journal")
    guest("begin", "insert into t values (2)")
    guest("commit")
    guest.command("/d/a.db", "select x from t")
    guest.box.close()
    (tmp_path / "a.db").unlink()
    assert list(ortet.replay(tmp_path / "journal", runtime=runtime))[-1].stdout == "1\n2\n"


# ---- Mounts that leave the host's files alone.

ACCESSES = pytest.mark.parametrize("access", ["ro", "overlay"])


@ACCESSES
def test_a_log_is_read_and_followed(host, mounted, tmp_path, access):
    host("wal").close()
    guest = mounted(access)
    assert (guest("select x from t"), os.listdir(tmp_path)) == ([1], ["a.db"])
    guest.box.python(
        "other = sqlite3.connect('/d/a.db'); other.execute('select * from t').fetchall()"
    )
    db = host()
    for x, then in enumerate(["", "pragma wal_checkpoint(truncate)"] * 2 + ["", ""], 2):
        db.executescript(f"insert into t values ({x}); {then}")
        assert guest("select max(x) from t") == [x]
        if x % 2:
            assert guest.box.python("other.execute('select max(x) from t').fetchall()").value == [
                [x]
            ]
    assert guest.command("/d/a.db", "select max(x) from t") == ["7"]
    guest.box.python("db.close(); other.close()").check()
    assert access == "ro" or guest.box.files.changes() == []


@ACCESSES
@MODES
def test_a_reader_never_mixes_two_states(host, mounted, access, mode):
    db = host(mode)
    db.execute("create table u as select 1 x")
    db.execute("pragma wal_checkpoint(truncate)")
    guest = mounted(access)
    assert guest("begin", "select x from t") == [1]
    db.executescript("begin; update t set x = 2; update u set x = 2; commit; pragma wal_checkpoint")
    assert guest("select x from u") == "disk I/O error"
    guest("rollback")
    assert guest("select t.x + u.x from t, u") == [4]


@ACCESSES
def test_a_reader_waits_for_the_hosts_commit(host, mounted, access):
    db, guest = host("delete"), mounted(access)
    db.executescript("begin exclusive; update t set x = 2")
    assert guest("select x from t") == LOCKED
    db.execute("commit")
    assert guest("select x from t") == [2]


def test_an_overlay_keeps_a_log_with_its_database(host, mounted):
    db = host("wal")
    db.execute("insert into t values (2)")
    guest = mounted("overlay")
    assert guest("insert into t values (3)") == []
    db.executescript("drop table t; create table t as select 9 x; vacuum; pragma wal_checkpoint")
    assert guest.command("/d/a.db", "pragma integrity_check; select x from t") == ["ok", *"123"]
    assert rows(db) == [9]


def test_a_fork_that_makes_the_mount_an_overlay_keeps_both_too(host, mounted, tmp_path):
    host("wal").close()
    guest = mounted("rw")
    guest("insert into t values (2)")
    with guest.box.fork(mounts=[ortet.Mount(tmp_path, "/d", "overlay")]) as fork:
        assert Guest(fork)("insert into t values (3)") == []
        guest("create table u(x)", "drop table t", "vacuum", "pragma wal_checkpoint(truncate)")
        assert Guest(fork)("select x from t") == [1, 2, 3]
        assert Guest(fork)("pragma wal_checkpoint", "pragma integrity_check") == ["ok"]


def test_a_database_that_was_replaced_does_not_take_the_new_ones_log(host, mounted, tmp_path):
    host("wal").close()
    guest = mounted("ro")
    assert guest("select x from t") == [1]
    (tmp_path / "a.db").unlink()
    host("wal").execute("insert into t values (2)")
    assert guest("select x from t") == "disk I/O error"
    assert Guest(guest.box, "/d/a.db")("select x from t") == [1, 2]


def test_a_log_that_was_left_beside_a_file_counts(host, open_box, tmp_path):
    host("wal").execute("insert into t values (2)")
    files = {name: (tmp_path / name).read_bytes() for name in ("a.db", "a.db-wal")}
    for options in {"files": files}, {"mounts": [ortet.Mount(files, "/home/user")]}:
        assert Guest(open_box(**options), "a.db")("select x from t") == [1, 2]
        assert Guest(open_box(**options)).command("a.db", "select x from t") == ["1", "2"]
