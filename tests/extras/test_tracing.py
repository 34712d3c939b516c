"""OpenTelemetry's spans, through its SDK. A provider is set once, so each test is a process."""

import json
import textwrap

import pytest
from support import run_host

SETUP = """
import asyncio, json, os, sys
import ortet
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

def price(item):
    with tracer.start_as_current_span("query"):
        return 3

async def refund(item):
    await asyncio.sleep(0)
    with tracer.start_as_current_span("bank"):
        pass
    raise KeyError(item)

policy = {"tools": {"price": {}, "refund": {"approve": True}}}
box = ortet.Sandbox(tools=[price, refund], policy=policy)
box.python("1")
assert "ortet._calls.tracing" not in sys.modules

os.environ.pop("OTEL_SDK_DISABLED")
exporter, provider = InMemorySpanExporter(), TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)
tracer = trace.get_tracer("test")
"""
REPORT = """
print(json.dumps([json.loads(span.to_json()) for span in exporter.get_finished_spans()]))
"""


def spans_of(script):
    """Each span under the names of its ancestors, as "agent > ortet.run python"."""
    body = textwrap.indent(textwrap.dedent(script), "    ")
    output = run_host(f"{SETUP}with tracer.start_as_current_span('agent'):\n{body}{REPORT}")
    assert "private" not in output
    spans = {span["context"]["span_id"]: span for span in json.loads(output)}

    def path(span):
        return (
            f"{path(spans[span['parent_id']])} > {span['name']}" if span["parent_id"] else "agent"
        )

    return [
        (path(span), span["status"]["status_code"], span["attributes"]) for span in spans.values()
    ]


@pytest.mark.parametrize(
    "how",
    [
        "box.run(*run), box.resume(*yes())",
        "asyncio.run(box.arun(*run)), asyncio.run(box.aresume(*yes()))",
    ],
)
def test_tools_run_within_the_span_of_their_run(how):
    spans = spans_of(f"""
        run = ["print('private'); tools.price('private'); tools.refund('private')"]
        yes = lambda: [{{box.pending[0].id: True}}]
        {how}
    """)
    assert [span[:2] for span in spans] == [
        ("agent > ortet.run python > execute_tool price > query", "UNSET"),
        ("agent > ortet.run python > execute_tool price", "UNSET"),
        ("agent > ortet.run python", "UNSET"),
        ("agent > ortet.resume > execute_tool refund > bank", "UNSET"),
        ("agent > ortet.resume > execute_tool refund", "ERROR"),
        ("agent > ortet.resume", "ERROR"),
        ("agent", "UNSET"),
    ]
    _, price, run, _, refund, resume, _ = (span[2] for span in spans)
    assert price == {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "price",
        "gen_ai.tool.call.id": "1",
        "gen_ai.tool.type": "function",
    }
    assert (run["ortet.language"], run["ortet.calls.made"], run["ortet.calls.pending"]) == (
        "python",
        1,
        1,
    )
    assert (refund["error.type"], resume["error.type"]) == ("KeyError", "exception")


def test_each_run_of_a_map_and_a_fault_of_the_host_have_spans():
    spans = spans_of("""
        box.snapshot().map(["for (;;);"] * 4, "js", threads=2, timeout=0.01)
        box.close()
        try:
            box.js("1")
        except ortet.ClosedError:
            pass
    """)
    failures = [(path, fields.get("error.type")) for path, _, fields in spans[:-1]]
    assert failures == [
        ("agent > ortet.run js", kind) for kind in ["timeout"] * 4 + ["ClosedError"]
    ]
