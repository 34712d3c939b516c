"""Servers on loopback, and sandboxes that may reach them."""

import contextlib

import ortet
import pytest
from http_mock import Mock, make_certificate
from http_support import (
    CLIENTS,
    MIB,
    Client,
)
from support import PATIENCE


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    return make_certificate(tmp_path_factory.mktemp("tls"), "IP:127.0.0.1")


@pytest.fixture
def mock():
    with Mock() as server:
        yield server


@pytest.fixture
def other():
    with Mock() as server:
        yield server


@pytest.fixture
def open_box(runtime):
    """Makes a sandbox, or a fork of `base`, that may reach the patterns."""
    with contextlib.ExitStack() as boxes:

        def make(*allow, base=None, sizes=(), **options):
            options["policy"] = {"http": {"allow": list(allow), **dict(sizes)}}
            if base:
                return boxes.enter_context(base.fork(**options))
            limits = ortet.Limits(timeout=PATIENCE, memory=1024 * MIB)
            return boxes.enter_context(ortet.Sandbox(runtime=runtime, limits=limits, **options))

        yield make


@pytest.fixture(scope="session", params=CLIENTS)
def client(request, runtime, http_wheels):
    return Client(request.param, runtime, http_wheels)
