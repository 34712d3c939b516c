from __future__ import annotations

from ._errors import InvalidError, InvalidTypeError
from ._record import Record, count


def _seconds(timeout: float | None) -> float:
    if timeout is None:
        return 0.0
    if isinstance(timeout, bool) or not isinstance(timeout, int | float):
        raise InvalidTypeError(f"timeout must be a number of seconds, not {timeout!r}")
    if not 0 < timeout < float("inf"):
        raise InvalidError(f"timeout must be finite and above 0, not {timeout!r}")
    return timeout


class Limits(Record):
    """Bounds in seconds, bytes and counts. What is unset is a bounded default, or in a fork the
    parent's limit.

    `timeout`, `fuel`, `output` and `tool_calls` hold for each run. `memory` (growth beyond the
    golden images), `disk` and `processes` hold for the sandbox.
    """

    timeout: float | None
    fuel: int | None
    output: int | None
    memory: int | None
    disk: int | None
    tool_calls: int | None
    processes: int | None
    _packed: tuple[float, int, int, int, int, int, int]

    def __init__(
        self,
        *,
        timeout: float | None = None,
        fuel: int | None = None,
        output: int | None = None,
        memory: int | None = None,
        disk: int | None = None,
        tool_calls: int | None = None,
        processes: int | None = None,
    ) -> None:
        packed = (
            _seconds(timeout),
            count("fuel", fuel, 64),
            count("output", output, 64),
            count("memory", memory, 64),
            count("disk", disk, 64),
            count("tool_calls", tool_calls, 32),
            count("processes", processes, 32),
        )
        self._unpack(packed)

    def _unpack(self, packed: tuple[float, int, int, int, int, int, int]) -> Limits:
        names = ("timeout", "fuel", "output", "memory", "disk", "tool_calls", "processes")
        fields = {name: value or None for name, value in zip(names, packed, strict=True)}
        self._fill(**fields, _packed=packed)
        return self
