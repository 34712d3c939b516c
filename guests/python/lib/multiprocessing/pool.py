"""Pools for a sandbox that has one process: their workers are threads."""

from _ortetlib.processes import AsyncResult, Pool, ThreadPool

ApplyResult = MapResult = AsyncResult

__all__ = ["ApplyResult", "AsyncResult", "MapResult", "Pool", "ThreadPool"]
