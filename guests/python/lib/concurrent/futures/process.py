"""ProcessPoolExecutor for a sandbox that has one process: its workers are threads."""

from concurrent.futures import BrokenExecutor

from _ortetlib.processes import ProcessPoolExecutor

__all__ = ["BrokenProcessPool", "ProcessPoolExecutor"]


class BrokenProcessPool(BrokenExecutor):
    """Never raised here, since no worker can die."""
