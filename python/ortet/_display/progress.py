"""A progress bar on standard error, for work that turns out to be long."""

from __future__ import annotations

import sys
import threading
import time

from .._errors import InvalidTypeError

_DELAY = 1.0
_INTERVAL = 0.1
_WIDTH = 24


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())


def _clock(seconds: float) -> str:
    return f"{int(seconds) // 60}:{int(seconds) % 60:02}"


class Progress:
    """`wanted` is True for always, False for never, and None for after a second if someone looks.

    Any thread may advance it.
    """

    def __init__(self, wanted: bool | None, total: int, unit: str) -> None:
        if wanted is not None and not isinstance(wanted, bool):
            raise InvalidTypeError(f"progress must be True, False or None, not {wanted!r}")
        self._is_on = _is_watched() if wanted is None else wanted
        self._total = total
        self._unit = unit
        self._done = 0.0
        self._start = time.monotonic()
        self._due = self._start + (0 if wanted else _DELAY)
        self._drawn = 0  # the length of the line on show
        self._lock = threading.Lock()

    def advance(self, amount: float = 1) -> None:
        if not self._is_on:
            return
        with self._lock:
            self._done += amount
            if time.monotonic() >= self._due:
                self._draw("")

    def _draw(self, end: str) -> None:
        now = time.monotonic()
        self._due = now + _INTERVAL
        done = round(self._done, 6)  # Fractions do not add up exactly.
        share = done / self._total if self._total else 1
        bar = f"[{'#' * int(share * _WIDTH):.<{_WIDTH}}]"
        line = f"{bar} {int(done):,}/{self._total:,} {self._unit}, {_clock(now - self._start)}"
        if 0 < share < 1 and not end:
            line += f", {_clock((now - self._start) * (1 / share - 1))} left"
        print(f"\r{line:{self._drawn}}", end=end, file=sys.stderr, flush=True)
        self._drawn = len(line)

    def __enter__(self) -> Progress:
        self.advance(0)
        return self

    def __exit__(self, *exception: object) -> None:
        if self._drawn:
            self._draw("\n")
