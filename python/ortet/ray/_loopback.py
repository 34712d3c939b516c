"""A real cluster on this machine, for trying a job out."""

from __future__ import annotations

import contextlib
import logging
import os
import secrets
import tempfile
from collections.abc import Iterator
from typing import Any
from unittest import mock

import ray

from .._errors import InvalidError
from .._record import count

_LOOPBACK = "127.0.0.1"


@contextlib.contextmanager
def loopback_cluster(nodes: int = 2, cpus: int = 1) -> Iterator[Any]:
    """Starts `nodes` nodes on 127.0.0.1, connects to them, and gives Ray's Cluster object.

    There is no dashboard and no usage reporting, and a random token guards the ports. Node N, from
    0, has the resource "nodeN".
    """
    from ray._private import node, ray_constants
    from ray.cluster_utils import Cluster

    if ray.is_initialized():
        raise InvalidError("Ray is connected already")
    nodes, cpus = count("nodes", nodes, 16), count("cpus", cpus, 16)
    settings = {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(),
        # Otherwise Ray swaps 127.0.0.1 for the address from which it would reach a public server.
        ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0",
    }
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(
            tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True)
        )
        stack.enter_context(mock.patch.dict(os.environ, settings, RAY_TMPDIR=folder))
        stack.enter_context(mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
        # With the dashboard and usage reporting off, this server is still started, and still asks
        # the clouds' metadata addresses where it is. Tasks and actors have no need of it.
        stack.enter_context(mock.patch.object(node.Node, "start_api_server"))
        cluster: Any = Cluster()
        stack.callback(cluster.shutdown)
        for number in range(nodes):
            cluster.add_node(
                num_cpus=cpus,
                resources={f"node{number}": cpus},
                node_ip_address=_LOOPBACK,
                include_dashboard=False,
            )
        stack.callback(ray.shutdown)
        ray.init(address=cluster.address, _node_ip_address=_LOOPBACK, logging_level=logging.WARNING)
        yield cluster
