"""Snapshots as bytes, files and pickles. The format is in tests/c/stored/test_store.c."""

import copy
import pickle

import ortet
import pytest
from support import GUESTS, run_host


@pytest.fixture
def snapshot(open_box):
    box = open_box(files={"notes.txt": "one\ntwo\n"}, tools={"ping": lambda: "pong"})
    box.python("squares = (n * n for n in range(9)); next(squares); file = open('notes.txt')")
    box.python("file.readline()").check()
    box.js("var counter = ((n) => () => ++n)(0); counter()").check()
    return box.snapshot()


def assert_goes_on(snapshot):
    with snapshot.fork() as box:
        assert box.python("next(squares), file.readline()").value == [1, "two\n"]
        assert box.js("counter()").value == 2


def test_bytes_hold_the_whole_state_and_no_grants(snapshot, runtime):
    for kind in bytes, bytearray, memoryview:
        loaded = ortet.Snapshot.from_bytes(kind(snapshot.to_bytes()), runtime=runtime)
        assert loaded.hash() == snapshot.hash()
    assert_goes_on(loaded)
    assert loaded.fork().python("tools.ping()").error.type == "ToolNotFound"
    assert loaded.fork(tools={"ping": lambda: 1}).python("tools.ping()").value == 1


def test_the_hash_follows_the_state(snapshot):
    assert snapshot.fork().snapshot().hash() == snapshot.hash()
    assert snapshot.fork(files={"new": ""}).snapshot().hash() != snapshot.hash()


def test_a_small_session_is_small(box):
    box.python("x = 1").check()
    assert len(box.snapshot().to_bytes()) < 32_000


def test_a_file_opens_in_another_process(snapshot, tmp_path):
    snapshot.save(tmp_path / "saved")
    script = (
        "import ortet, sys; print(ortet.Snapshot.load(sys.argv[1]).fork().js('counter()').value)"
    )
    assert run_host(script, tmp_path / "saved") == "2\n"
    facts = ortet.inspect(tmp_path / "saved")
    assert facts["kind"] == "snapshot" and {g["name"] for g in facts["guests"]} == {"python", "js"}
    files = ortet.Snapshot.load(tmp_path / "saved", files_only=True).files
    assert files.read("notes.txt") == b"one\ntwo\n"


def test_a_snapshot_pickles_with_its_limits(snapshot):
    limits = ortet.Limits(timeout=1000, memory=2 << 30, tool_calls=10**6, tool_wait=9000)
    box = snapshot.fork(limits=limits)
    loaded = pickle.loads(pickle.dumps(box.snapshot()))
    assert loaded.fork().limits == box.limits
    assert_goes_on(loaded)
    assert copy.deepcopy(snapshot).fork().python("tools.ping()").value == "pong"


def test_bytes_get_no_more_than_the_loaders_limits(snapshot):
    data = snapshot.fork(limits=ortet.Limits(timeout=1000)).snapshot().to_bytes()
    assert ortet.Snapshot.from_bytes(data).fork().limits.timeout == 30
    assert (
        ortet.Snapshot.from_bytes(data, limits=ortet.Limits(timeout=99)).fork().limits.timeout == 99
    )


def test_damage_is_a_snapshot_error(snapshot):
    data = snapshot.to_bytes()
    flipped = bytearray(data)
    flipped[len(data) // 2] ^= 1
    for damaged in b"", b"not a snapshot", data[:-1], flipped:
        with pytest.raises(ortet.SnapshotError):
            ortet.Snapshot.from_bytes(damaged)


def test_a_key_authenticates(snapshot):
    data = snapshot.to_bytes(key=b"sixteen byte key")
    assert ortet.Snapshot.from_bytes(data, key="sixteen byte key").hash() == snapshot.hash()
    for bytes, key in (
        (data, None),
        (data, b"another long key"),
        (snapshot.to_bytes(), b"sixteen byte key"),
    ):
        with pytest.raises(ortet.SnapshotError, match="key"):
            ortet.Snapshot.from_bytes(bytes, key=key)
    with pytest.raises(ortet.InvalidError, match="empty"):
        snapshot.to_bytes(key="")


def test_a_portable_snapshot_brings_its_guest_with_consent(rpn_guest, tmp_path):
    runtime = ortet.Runtime(guests=[rpn_guest], pin_dir=tmp_path / "pins")
    with ortet.Sandbox(runtime=runtime) as box:
        box.run("6 =x", "rpn").check()
        box.snapshot().save(tmp_path / "portable", portable=True)
        plain = box.snapshot().to_bytes()
    elsewhere = ortet.Runtime(guests=[GUESTS / "js"], pin_dir=tmp_path / "other")
    with pytest.raises(ortet.SnapshotError, match="rpn"):
        ortet.Snapshot.from_bytes(plain, runtime=elsewhere)
    with pytest.raises(ortet.SnapshotError, match="embed"):
        ortet.Snapshot.load(tmp_path / "portable", runtime=elsewhere)
    loaded = ortet.Snapshot.load(tmp_path / "portable", embedded_guests=True, runtime=elsewhere)
    assert loaded.fork().run("x 7 *", "rpn").value == 42


def test_a_guest_that_cannot_be_pinned_is_a_warning(tmp_path):
    (tmp_path / "file").touch()
    with ortet.Sandbox(runtime=ortet.Runtime(pin_dir=tmp_path / "file/pins")) as box:
        box.js("var x = 1").check()
        with pytest.warns(RuntimeWarning, match="pin"):
            data = box.snapshot().to_bytes()
    assert ortet.Snapshot.from_bytes(data).fork().js("x").value == 1


def test_a_path_that_cannot_be_used_is_an_os_error(snapshot, tmp_path):
    for use in snapshot.save, ortet.Snapshot.load:
        with pytest.raises(FileNotFoundError, match="absent") as raised:
            use(tmp_path / "absent/file")
        assert isinstance(raised.value, ortet.Error)
        with pytest.raises(ortet.InvalidTypeError):
            use(None)


@pytest.fixture(params=["snapshot", "tar", "database", "journal"])
def write_to(request, snapshot):
    def write(path):
        if request.param == "snapshot":
            snapshot.save(path)
        elif request.param == "journal":
            snapshot.fork(record=path).close()
        else:
            snapshot.files.export(path, format="tar" if request.param == "tar" else "agentfs")

    return write


def test_a_link_to_a_file_that_is_still_to_be_made_stays_a_link(write_to, tmp_path):
    (tmp_path / "runs").mkdir()
    (tmp_path / "latest").symlink_to(tmp_path / "runs/last")
    (tmp_path / "runs/last").symlink_to("first")
    write_to(tmp_path / "latest")
    assert (tmp_path / "latest").is_symlink() and (tmp_path / "runs/last").is_symlink()
    assert (tmp_path / "runs/first").stat().st_size > 0


@pytest.mark.parametrize("target, cause", [("link", "Too many levels"), ("absent/x", "No such")])
def test_a_link_that_can_lead_to_no_file_is_refused_and_kept(write_to, tmp_path, target, cause):
    (tmp_path / "link").symlink_to(target)
    with pytest.raises(OSError, match=cause):
        write_to(tmp_path / "link")
    assert (tmp_path / "link").is_symlink()


def test_an_empty_list_of_packages_gives_a_guest_nothing_to_do(language):
    def bytes_after_a_run(**options):
        with ortet.Sandbox(seed=1, **options) as box:
            box.run("1 + 1", language).check()
            return len(box.snapshot().to_bytes())

    # Being told of its settings makes a guest write to more pages.
    assert bytes_after_a_run(packages=[], mounts=[]) < bytes_after_a_run() + 100
    assert bytes_after_a_run(env={}) > bytes_after_a_run() + 100
