"""OpenTelemetry spans for runs and tool calls. It is imported only once tracing is in use.

Spans hold nothing that a guest can choose: no code, arguments, output or messages.
"""

from __future__ import annotations

import contextlib
from collections.abc import Awaitable, Iterator
from typing import TYPE_CHECKING, Any

from opentelemetry import trace

from .. import _core
from .server import Server

if TYPE_CHECKING:
    from .._result import Result
    from .._types import Question

_tracer = trace.get_tracer("ortet", _core.version)


def _mark_failed(span: trace.Span, kind: str) -> None:
    span.set_attribute("error.type", kind)
    span.set_status(trace.StatusCode.ERROR)


@contextlib.contextmanager
def _within(span: trace.Span) -> Iterator[None]:
    """Makes the span current. An exception ends it, and leaves only the name of its class."""
    try:
        with trace.use_span(span, record_exception=False, set_status_on_exception=False):
            yield
    except BaseException as error:
        _mark_failed(span, type(error).__qualname__)
        span.end()
        raise


@contextlib.contextmanager
def run_span(what: str) -> Iterator[trace.Span]:
    """`what` is the language, "request" or "resume"."""
    is_code = what not in ("request", "resume")
    span = _tracer.start_span(
        f"ortet.run {what}" if is_code else f"ortet.{what}",
        attributes={"ortet.language": what} if is_code else None,
    )
    with _within(span):
        yield span
    span.end()


def note(span: trace.Span, result: Result) -> Result:
    if span.is_recording():
        stats = result.stats
        span.set_attributes(
            {
                "ortet.exit_code": result.exit_code,
                "ortet.cpu_time": stats.cpu,
                "ortet.peak_memory": stats.peak_memory,
                "ortet.calls.made": stats.tool_calls,
                "ortet.calls.denied": len(result._raw.denied),
                "ortet.calls.pending": len(result._raw.pending),
                "ortet.rolled_back": result.rolled_back,
            }
        )
        if result.error and not result.ok:
            _mark_failed(span, result.error.kind)
    return result


class TracedServer(Server):
    """Each tool runs within a span, as the conventions for generative AI describe it."""

    def _call(self, question: Question) -> Any:
        if not isinstance(question, _core.CallEvent):
            return super()._call(question)
        name = self.handlers[_core.CallEvent][question.number].name
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.id": str(question.id),
            "gen_ai.tool.type": "function",
        }
        span = _tracer.start_span(f"execute_tool {name}", attributes=attributes)
        with _within(span):
            returned = super()._call(question)
        if hasattr(type(returned), "__await__"):
            return _await_within(span, returned)
        span.end()
        return returned


async def _await_within(span: trace.Span, started: Awaitable[Any]) -> Any:
    with _within(span):
        returned = await started
    span.end()
    return returned
