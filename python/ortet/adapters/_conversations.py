"""One agent serves many conversations, and none may see what another left in its sandbox."""

from __future__ import annotations

import hashlib
import json
import logging
import threading
from collections.abc import Hashable, Iterable
from typing import Any, Generic, TypeVar

from .._errors import InvalidError
from .._sandbox import Sandbox
from ._shared import Source, check_source, open_sandbox

Item = TypeVar("Item")

MOST_CONVERSATIONS = 1000
_MARKS_EACH = 32


class Recent(Generic[Item]):
    """A map that keeps only its `most` last used items. Any thread may use it."""

    def __init__(self, most: int) -> None:
        if isinstance(most, bool) or not isinstance(most, int) or most < 1:
            raise InvalidError(f"max_conversations must be 1 or more, not {most!r}")
        self._most = most
        self._items: dict[Hashable, Item] = {}  # the last used last
        self._lock = threading.Lock()
        self.has_dropped = False

    def __setitem__(self, key: Hashable, item: Item) -> None:
        with self._lock:
            self._items.pop(key, None)
            self._items[key] = item
            if len(self._items) > self._most:
                del self._items[next(iter(self._items))]
                self.has_dropped = True

    def get(self, key: Hashable) -> Item | None:
        with self._lock:
            if key in self._items:
                self._items[key] = self._items.pop(key)
            return self._items.get(key)

    def pop(self, key: Hashable) -> Item | None:
        with self._lock:
            return self._items.pop(key, None)


class Identity:
    """A key that stands for one very object. It keeps it alive, so that its id is not reused."""

    def __init__(self, held: object) -> None:
        self._held = held

    def __hash__(self) -> int:
        return id(self._held)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identity) and other._held is self._held


def mark_of(prompt: str, *call: object) -> bytes:
    """Tells a call again in a later run's history. Some models number their calls from 0 in each
    conversation, so an id is not enough."""
    return hashlib.sha256(json.dumps([prompt, *call], default=str).encode()).digest()


class Conversations:
    """A sandbox for each conversation, forked from a Snapshot or from a new sandbox with these
    options. A `source` that is a Sandbox serves them all.

    They share the policy's budgets, unless `fresh=True` gives each its own. Past
    `max_conversations`, the sandbox that has been unused for longest is dropped.
    """

    def __init__(
        self, source: Source = None, *, max_conversations: int = MOST_CONVERSATIONS, **options: Any
    ) -> None:
        check_source(source, options)
        self._boxes: Recent[Sandbox] = Recent(max_conversations)
        self._runs_by_mark: Recent[Hashable] = Recent(max_conversations * _MARKS_EACH)
        self._is_shared = isinstance(source, Sandbox)
        self._fresh = options.pop("fresh", False)
        self._record = options.get("record")  # which a fork does not inherit
        self._root = open_sandbox(source, options)
        self._lock = threading.Lock()
        self._started = 0
        self._first: Sandbox | None = None  # while it is the only one

    def sandbox(self, name: Hashable) -> Sandbox:
        """The sandbox of the conversation with this name. Closing it ends the conversation."""
        with self._lock:
            return self._live(name) or self._start(name, None)

    def _live(self, key: Hashable) -> Sandbox | None:
        if self._is_shared:
            return self._root
        box = self._boxes.get(key)
        return box if box and not box.closed else None

    def _start(self, key: Hashable, earlier: Sandbox | None) -> Sandbox:
        box = (earlier or self._root).fork(fresh=self._fresh and not earlier, record=self._record)
        had_dropped = self._boxes.has_dropped
        self._boxes[key] = box
        if self._boxes.has_dropped and not had_dropped:
            logging.getLogger("ortet").warning(
                "max_conversations is reached: the sandboxes unused for longest are being dropped"
            )
        self._started += not earlier
        self._first = box if self._started == 1 else None
        return box

    def _of_run(
        self, run: object, history: Iterable[bytes], marks: Iterable[bytes]
    ) -> tuple[Sandbox, bool]:
        """For a conversation with no name: the sandbox of the run that `run` stands for, and
        whether it has just been made from the root. `marks` are those of the call in hand, and
        `history` has those of earlier calls, the newest first.

        A run goes on in a fork, as many conversations may go on from one history.
        """
        key = Identity(run)
        with self._lock:
            box, is_new = self._live(key), False
            if box is None:
                known = next(filter(None, map(self._runs_by_mark.get, history)), None)
                earlier = self._live(known) if known else None
                box, is_new = self._start(key, earlier), not earlier
            for mark in marks:
                # A mark that two runs have made leads to neither.
                is_ours = self._runs_by_mark.get(mark) in (None, key)
                self._runs_by_mark[mark] = key if is_ours else object()
            return box, is_new
