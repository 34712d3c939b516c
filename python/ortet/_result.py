from __future__ import annotations

from ._errors import GuestError
from ._files import Change
from ._record import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from functools import cached_property as lazy
    from typing import Any

    from . import _core
    from ._types import CallKind, CallStatus, FailureKind
else:

    class lazy:
        """functools.cached_property, without its imports and, before Python 3.12, its lock."""

        def __init__(self, compute):
            self.compute = compute
            self.name = compute.__name__
            self.__doc__ = compute.__doc__

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            value = instance.__dict__[self.name] = self.compute(instance)
            return value


class Failure(Record):
    """Why a run failed. `str(failure)` is what to show a model."""

    kind: FailureKind
    type: str
    message: str
    traceback: str
    line: int | None
    _report: str

    def __str__(self) -> str:
        return self._report


class Stats(Record):
    """A run's seconds, peak bytes of guest memory, tool calls, fuel if that is limited, and seconds
    of CPU time over all its processes."""

    duration: float
    peak_memory: int
    tool_calls: int
    fuel: int
    cpu: float = 0.0

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A stored pickle lacks the figures that its release did not have."""
        self._fill(**vars(Stats(**state)))


class Call(Record):
    """A guest's call to the host.

    `args` is the very dict that was checked, with positional arguments named and defaults filled
    in. Its values have their plain forms, but for a Decimal or Fraction. A request has the tool
    "http", and its method and url as `args`. `step` names the step of the chain that is asked, that
    waits, or that denied the call.
    """

    id: int
    tool: str
    args: dict[str, Any]
    kind: CallKind = "tool"
    status: CallStatus = "open"
    step: str | None = None
    error_type: str | None = None
    error_message: str | None = None

    def __hash__(self) -> int:
        return hash((self.id, self.tool))


class Result:
    """What a run gave. It outlives its sandbox, and pickles."""

    def __init__(self, raw: _core.Result) -> None:
        self._raw = raw

    @lazy
    def ok(self) -> bool:
        """The code ran to its end, or exited with status 0. False while the run is paused."""
        return self._raw.ok

    @lazy
    def value(self) -> Any:
        """The last expression as a host value; None where it has no such form."""
        return self._raw.value

    @lazy
    def plain(self) -> Any:
        """`value` in its plain form: only None, bool, int, float, str, bytes, list and dict."""
        return self._raw.plain if self._raw.has_types else self.value

    @lazy
    def text(self) -> str | None:
        """The last expression as the language's REPL would show it."""
        return self._raw.text

    @lazy
    def stdout(self) -> str:
        return self._raw.stdout_text

    @lazy
    def stderr(self) -> str:
        return self._raw.stderr_text

    @lazy
    def truncated(self) -> bool:
        """Output past the limit was dropped."""
        return self._raw.truncated

    @lazy
    def exit_code(self) -> int:
        """The status that a process would give."""
        return self._raw.exit_code

    @lazy
    def error(self) -> Failure | None:
        fields = self._raw.error
        return None if fields is None else Failure(*fields)

    @lazy
    def rolled_back(self) -> bool:
        """The sandbox is back in its state before this run."""
        return self._raw.rolled_back

    @lazy
    def displays(self) -> list[dict[str, str | bytes]]:
        """Rich outputs, each a dict from MIME type to data."""
        return self._raw.displays

    @lazy
    def changes(self) -> list[Change]:
        """The files and links that this run added, modified or removed, sorted by path."""
        return [Change(each["path"], each["kind"]) for each in self._raw.changes]

    @lazy
    def pending(self) -> list[Call]:
        """The calls that wait for approval. If there are any, the run is paused."""
        return [Call(*fields) for fields in self._raw.pending]

    @lazy
    def calls(self) -> list[Call]:
        """The calls that this run made. A rollback does not undo them."""
        return [Call(*fields) for fields in self._raw.calls]

    @lazy
    def denied(self) -> list[Call]:
        """The first thousand calls that were refused, each with the reason."""
        return [Call(*fields) for fields in self._raw.denied]

    @lazy
    def stats(self) -> Stats:
        return Stats(*self._raw.stats)

    def check(self) -> Result:
        """Returns this result if it is ok, and raises GuestError if not."""
        if not self.ok:
            raise GuestError(self)
        return self

    def __getstate__(self) -> dict[str, object]:
        fields = (name for name, member in vars(Result).items() if isinstance(member, lazy))
        return {name: getattr(self, name) for name in fields}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A stored pickle lacks the fields that its release did not have."""
        vars(self).update({"changes": [], "plain": state["value"], **state})

    def _repr_html_(self) -> str:
        """For Jupyter. The guest's text stays text, and its HTML cannot run script."""
        from ._display.notebook import result_html

        return result_html(self)

    def __repr__(self) -> str:
        shown = {"text": self.text, "stdout": self.stdout, "stderr": self.stderr}
        if self.error:
            shown["error"] = f"{self.error.type or self.error.kind}: {self.error.message}"
        shown["pending"] = ", ".join(call.tool for call in self.pending)
        fields = "".join(
            f", {name}={text if len(text) <= 200 else text[:200] + '...'!r}"
            for name, text in shown.items()
            if text
        )
        return f"Result(ok={self.ok}{fields})"
