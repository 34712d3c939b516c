"""Forks on a Ray cluster, for work that outgrows one machine. It needs the extra `ray`.

    ray.init(address="auto")
    results = ortet.ray.map(box.snapshot(), candidates)

Every node needs this release of Ortet, with the same guests.
"""

# ruff: noqa: E402
from .._extras import require

require("ray", "ray")

from ._actor import Sandbox
from ._loopback import loopback_cluster
from ._tasks import beam_search, map
from ._worker import task_key

__all__ = ["Sandbox", "beam_search", "loopback_cluster", "map", "task_key"]
