"""Files, and watching them. Entries have the form of E2B's EntryInfo in JSON."""

import errno
import os
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import suppress

import envd_link as link
from envd_link import Head
from envd_processes import resolve

_MOST_WATCHERS = 64
_MOST_EVENTS = 10_000
_MOST_ENTRIES = 100_000  # in a listing, or below a watched folder

watchers: dict[str, "Watcher"] = {}


def _type_of(mode: int) -> str:
    return "FILE_TYPE_DIRECTORY" if stat.S_ISDIR(mode) else "FILE_TYPE_FILE"


def _text(path: str) -> str:
    return os.fsencode(path).decode(errors="replace")


def _entry(path: str, info: os.stat_result | None = None) -> Head:
    info = info or os.lstat(path)
    seconds, nanoseconds = divmod(info.st_mtime_ns, 10**9)
    moment = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))
    entry = {
        "name": _text(os.path.basename(path) or "/"),
        "type": _type_of(info.st_mode),
        "path": _text(path),
        "size": info.st_size,
        "mode": stat.S_IMODE(info.st_mode),
        "permissions": stat.filemode(info.st_mode),
        "owner": "user",
        "group": "user",
        "modifiedTime": f"{moment}.{nanoseconds:09}Z",
    }
    if stat.S_ISLNK(info.st_mode):
        target = os.path.realpath(path)
        kind = _type_of(os.stat(target).st_mode) if os.path.exists(target) else "FILE_TYPE_SYMLINK"
        entry.update(type=kind, isSymlink=True, symlinkTarget=_text(target))
    return entry


def _below(folder: str, depth: float) -> Iterator[tuple[str, os.stat_result]]:
    """A folder's entries come right after it. Links are not followed."""

    def within(path: str, level: int) -> list[tuple[str, int]]:
        return [(os.path.join(path, name), level) for name in sorted(os.listdir(path))[::-1]]

    waiting, count = within(folder, 1), 0
    while waiting:
        if (count := count + 1) > _MOST_ENTRIES:
            raise OSError(errno.E2BIG, f"it has more than {_MOST_ENTRIES} entries", folder)
        path, level = waiting.pop()
        with suppress(FileNotFoundError, NotADirectoryError):  # Commands go on meanwhile.
            yield path, (info := os.lstat(path))
            if level < depth and stat.S_ISDIR(info.st_mode):
                waiting += within(path, level + 1)


def _open(path: str, flags: int) -> int:
    """A FIFO or a device could keep the supervisor waiting."""
    with suppress(FileNotFoundError):
        if not stat.S_ISREG(mode := os.stat(path).st_mode):
            raise ValueError(f"{path!r} is {'a directory' if stat.S_ISDIR(mode) else 'no file'}")
    return os.open(path, flags, 0o666)


def read(request: Head, data: bytes) -> None:
    with open(_open(resolve(request["path"]), os.O_RDONLY), "rb") as file:
        file.seek(request["offset"])
        link.send(request["id"], "done", file.read(request["size"]))


def write(request: Head, data: bytes) -> None:
    path, offset = resolve(request["path"]), request["offset"]
    if not offset and not os.path.exists(os.path.dirname(path)):
        os.makedirs(os.path.dirname(path))
    with open(_open(path, os.O_WRONLY | (0 if offset else os.O_CREAT | os.O_TRUNC)), "wb") as file:
        file.seek(offset)
        file.write(data)
    link.send(request["id"], "done", name=os.path.basename(path), path=path)


def describe(request: Head, data: bytes) -> None:
    link.send(request["id"], "done", entry=_entry(resolve(request["path"])))


def list_folder(request: Head, data: bytes) -> None:
    found = _below(resolve(request["path"]), request["depth"] or 1)
    link.send(request["id"], "done", entries=[_entry(*each) for each in found])


def make_folder(request: Head, data: bytes) -> None:
    if os.path.exists(path := resolve(request["path"])) and not os.path.isdir(path):
        raise ValueError(f"{path!r} exists, and is not a directory")
    os.makedirs(path)
    link.send(request["id"], "done", entry=_entry(path))


def move(request: Head, data: bytes) -> None:
    source, destination = resolve(request["source"]), resolve(request["destination"])
    os.lstat(source)
    os.makedirs(os.path.dirname(destination), exist_ok=True)
    os.rename(source, destination)
    link.send(request["id"], "done", entry=_entry(destination))


def remove(request: Head, data: bytes) -> None:
    with suppress(FileNotFoundError):
        is_folder = stat.S_ISDIR(os.lstat(path := resolve(request["path"])).st_mode)
        shutil.rmtree(path) if is_folder else os.unlink(path)
    link.send(request["id"], "done")


class Watcher:
    """The sandbox has no inotify, so it compares what it finds at each look."""

    def __init__(self, request: Head) -> None:
        if len(watchers) >= _MOST_WATCHERS:
            raise OSError(errno.EAGAIN, f"a sandbox may have {_MOST_WATCHERS} watchers")
        self.id, self.is_streamed = request["id"], request["streamed"]
        self.events: list[Head] = []
        self.failure: Head | None = None
        self._folder = resolve(request["path"])
        self._depth = float("inf") if request["recursive"] else 1
        self._has_entries = request["include_entry"]
        os.listdir(self._folder)
        self._known = self._scan()

    def _scan(self) -> dict[str, os.stat_result]:
        return dict(_below(self._folder, self._depth)) if os.path.isdir(self._folder) else {}

    def _changes(self) -> Iterator[tuple[str, str]]:
        before = self._known
        self._known = now = self._scan()
        arrived = {now[path].st_ino for path in now.keys() - before.keys()}
        moved = set()
        for path, old in reversed(before.items()):
            if path not in now:
                moved.add(old.st_ino)
                yield path, "RENAME" if old.st_ino in arrived else "REMOVE"
        for path, new in now.items():
            is_file, last = not stat.S_ISDIR(new.st_mode), before.get(path)
            if not last or last.st_ino != new.st_ino:
                yield path, "CREATE"
                if stat.S_ISREG(new.st_mode) and new.st_size and new.st_ino not in moved:
                    yield path, "WRITE"
                continue
            if is_file and (last.st_mtime_ns, last.st_size) != (new.st_mtime_ns, new.st_size):
                yield path, "WRITE"
            if last.st_mode != new.st_mode:
                yield path, "CHMOD"

    def look(self) -> None:
        """A folder that cannot be scanned ends its watch, and nothing else."""
        try:
            if not self.failure:
                self._report_changes()
        except (OSError, MemoryError) as error:
            self._known, self.events = {}, []
            self.failure = link.failure_of(error)
            if self.is_streamed:
                link.send(self.id, "failed", **self.failure)
                forget(self.id)

    def _report_changes(self) -> None:
        for path, kind in self._changes():
            name = _text(os.path.relpath(path, self._folder))
            event: Head = {"name": name, "type": f"EVENT_TYPE_{kind}"}
            if self._has_entries and path in self._known:
                event["entry"] = _entry(path, self._known[path])
            if self.is_streamed:
                link.send(self.id, "change", event=event)
            elif len(self.events) <= _MOST_EVENTS:
                self.events.append(event)


def forget(id: str | None) -> None:
    """Ends a streamed watch, or with None all of them."""
    for each in [each for each in watchers.values() if each.is_streamed and id in (None, each.id)]:
        del watchers[each.id]


def _find(request: Head) -> Watcher:
    if request["watcher"] not in watchers:
        raise OSError(errno.ENOENT, f"there is no watcher {request['watcher']!r}")
    return watchers[request["watcher"]]


def watch(request: Head, data: bytes) -> None:
    watchers[request["id"]] = watcher = Watcher(request)
    link.send(watcher.id, "start" if watcher.is_streamed else "done", watcherId=watcher.id)


def take_events(request: Head, data: bytes) -> None:
    (watcher := _find(request)).look()
    if watcher.failure:
        return link.send(request["id"], "failed", **watcher.failure)
    events, watcher.events = watcher.events, []
    if len(events) > _MOST_EVENTS:
        raise OSError(errno.EAGAIN, f"more than {_MOST_EVENTS} events were waiting, and are lost")
    link.send(request["id"], "done", events=events)


def unwatch(request: Head, data: bytes) -> None:
    del watchers[_find(request).id]
    link.send(request["id"], "done")


HANDLERS = (
    read,
    write,
    describe,
    list_folder,
    make_folder,
    move,
    remove,
    watch,
    take_events,
    unwatch,
)
