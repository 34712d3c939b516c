"""The log: a line of JSON for each event, on standard error.

A thread writes it, and lines are dropped if that falls far behind. So a pipe that nobody reads does
not stop the server.
"""

import collections
import contextlib
import datetime
import json
import logging
import re
import sys
import threading
import time
from collections.abc import Iterable, Iterator

_MOST_WAITING = 50_000
_BATCH_SECONDS = 0.05
_FLUSH_SECONDS = 2

# The fields that hold text from outside, where a key could be.
_FREE_TEXT = "path", "message", "error"

_Event = tuple[float, str, str, dict[str, object]]

_waiting: collections.deque[_Event] = collections.deque()
_has_work = threading.Event()
dropped = 0


def log(event: str, level: str = "info", **fields: object) -> None:
    global dropped
    if len(_waiting) >= _MOST_WAITING:
        dropped += 1
        return
    _waiting.append((time.time(), level, event, fields))
    if not _has_work.is_set():
        _has_work.set()


class _Handler(logging.Handler):
    """For what libraries log."""

    def emit(self, record: logging.LogRecord) -> None:
        log(record.name, level=record.levelname.lower(), message=self.format(record))


def _line(event: _Event, keys: re.Pattern[str]) -> str:
    when, level, name, fields = event
    for field in _FREE_TEXT:
        if field in fields:
            fields[field] = keys.sub("***", str(fields[field]))
    stamp = datetime.datetime.fromtimestamp(when, datetime.timezone.utc).isoformat()
    return json.dumps({"time": stamp, "level": level, "event": name, **fields}) + "\n"


def _write(keys: re.Pattern[str], stop: threading.Event) -> None:
    # Not sys.stderr, whose lock Python needs in order to exit.
    with contextlib.suppress(OSError), open(sys.stderr.fileno(), "w", closefd=False) as file:
        while not stop.is_set() or _waiting:
            _has_work.wait()
            stop.wait(_BATCH_SECONDS)
            _has_work.clear()
            file.write("".join(_line(_waiting.popleft(), keys) for _ in range(len(_waiting))))
            file.flush()
            if stop.is_set():
                _has_work.set()


@contextlib.contextmanager
def logging_without(keys: Iterable[str]) -> Iterator[None]:
    pattern = re.compile("|".join(map(re.escape, sorted(keys, key=len, reverse=True))))
    logging.basicConfig(handlers=[_Handler()], level=logging.WARNING, format="%(message)s")
    logging.captureWarnings(True)
    stop = threading.Event()
    writer = threading.Thread(target=_write, args=(pattern, stop), daemon=True)
    writer.start()
    try:
        yield
    finally:
        stop.set()
        _has_work.set()
        writer.join(_FLUSH_SECONDS)
