from __future__ import annotations

from ._errors import InvalidError, InvalidTypeError
from ._record import Record, count

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ._types import PackedLimits

# Seconds that a guest may run or sleep before Python gets to look at its signals.
SLICE = 0.1

_NAMES = "timeout fuel output memory disk tool_calls processes tool_wait cpu".split()  # as packed


def _seconds(name: str, value: float | None) -> float:
    if value is None:
        return 0.0
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise InvalidTypeError(f"{name} must be a number of seconds, not {value!r}")
    if not 0 < value < float("inf"):
        raise InvalidError(f"{name} must be finite and above 0, not {value!r}")
    return value


class Limits(Record):
    """Bounds in seconds, bytes and counts. What is unset is a bounded default, or in a fork the
    parent's limit.

    `timeout`, `cpu`, `fuel`, `output` and `tool_calls` hold for each run. `memory` (growth beyond
    the golden images), `disk` and `processes` hold for the sandbox. `cpu` is CPU time over all the
    run's processes, so it does not depend on the host's load. `tool_wait` is the seconds that a run
    may wait for tools and HTTP, which `timeout` does not count; by default four times the run's
    timeout, and at least 3.
    """

    timeout: float | None
    fuel: int | None
    output: int | None
    memory: int | None
    disk: int | None
    tool_calls: int | None
    processes: int | None
    tool_wait: float | None
    cpu: float | None
    _packed: PackedLimits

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
        tool_wait: float | None = None,
        cpu: float | None = None,
    ) -> None:
        packed = (
            _seconds("timeout", timeout),
            count("fuel", fuel, 64),
            count("output", output, 64),
            count("memory", memory, 64),
            count("disk", disk, 64),
            count("tool_calls", tool_calls, 32),
            count("processes", processes, 32),
            _seconds("tool_wait", tool_wait),
            _seconds("cpu", cpu),
        )
        self._unpack(packed)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A stored pickle lacks the limits that its release did not have."""
        self._unpack(state["_packed"] + (0,) * (len(_NAMES) - len(state["_packed"])))

    def _unpack(self, packed: PackedLimits) -> Limits:
        fields = {name: value or None for name, value in zip(_NAMES, packed, strict=True)}
        self._fill(**fields, _packed=packed)
        return self


def pack(limits: Limits | None) -> PackedLimits | None:
    if limits is not None and not isinstance(limits, Limits):
        raise InvalidTypeError(f"limits must be an ortet.Limits, not {limits!r}")
    return None if limits is None else limits._packed
