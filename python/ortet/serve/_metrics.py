"""What /metrics shows. It needs no key, so nothing here tells of one tenant."""

import functools
from collections.abc import Collection, Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from . import _log
from ._pool import Pool
from ._tenants import Tenant

_BUCKETS = 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300


class _State(Collector):
    def __init__(self, tenants: Collection[Tenant], pool: Pool) -> None:
        self._tenants = tenants
        self._pool = pool

    def collect(self) -> Iterator[Metric]:
        tenants, pool = self._tenants, self._pool
        for name, text, value in (
            ("sandboxes", "Live sandboxes with an id", sum(t.sandboxes.held for t in tenants)),
            ("queue", "Requests that wait or run", sum(each.queued for each in tenants)),
            ("workers", "Workers that are running", len(pool.live)),
        ):
            yield GaugeMetricFamily(f"ortet_{name}", text, value)
        for name, text, value in (
            ("workers_lost", "Workers that ended and were replaced", pool.losses),
            ("tool_calls", "Calls to tools", sum(n.total() for n in pool.tool_calls.values())),
            ("log_lines_dropped", "Lines that the log had no room for", _log.dropped),
        ):
            yield CounterMetricFamily(f"ortet_{name}", text, value)
        memory = GaugeMetricFamily("ortet_worker_memory_bytes", "Resident memory", labels=["pid"])
        for worker in pool.live:
            usage = ProcessCollector(pid=functools.partial(str, worker.pid), registry=None)
            for metric in usage.collect():
                if metric.name == "process_resident_memory_bytes":
                    memory.add_metric([str(worker.pid)], metric.samples[0].value)
        yield memory


class Metrics:
    def __init__(self, tenants: Collection[Tenant], pool: Pool) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(_State(tenants, pool))
        labels = "route", "method", "status"
        requests = Counter("ortet_requests", "HTTP requests", labels, registry=registry)
        seconds = Histogram(
            "ortet_request_seconds", "Their time", ["route"], registry=registry, buckets=_BUCKETS
        )
        runs = Counter("ortet_runs", "Runs of code", ["language", "outcome"], registry=registry)
        self._cpu = Counter("ortet_run_cpu_seconds", "Their CPU time", registry=registry)
        # To look labels up costs more than to count.
        self._requests = functools.cache(requests.labels)
        self._seconds = functools.cache(seconds.labels)
        self._runs = functools.cache(runs.labels)

    def count_request(self, route: str, method: str, status: int, seconds: float) -> None:
        self._requests(route, method, status).inc()
        self._seconds(route).observe(seconds)

    def count_run(self, language: str, outcome: str, cpu: float) -> None:
        """`outcome` is "ok", or the kind of the run's error."""
        self._runs(language, outcome).inc()
        self._cpu.inc(cpu)
