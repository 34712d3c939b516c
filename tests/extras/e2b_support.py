"""E2B's SDK, pointed at a server of the test's own and at nothing else."""

import contextlib

import pytest
from serving import KEY, serve


def addressed(served, key=KEY):
    """The SDK's keywords for a server."""
    return {"api_url": served.url, "sandbox_url": served.url, "api_key": key, "retries": 0}


@contextlib.contextmanager
def serve_e2b(*options, **keywords):
    with serve(*options, **keywords) as served, pytest.MonkeyPatch.context() as patch:
        patch.setenv("E2B_API_URL", served.url)
        patch.setenv("E2B_SANDBOX_URL", served.url)
        patch.setenv("E2B_API_KEY", KEY)
        patch.setenv("NO_PROXY", "127.0.0.1")
        patch.delenv("E2B_DEBUG", raising=False)
        yield served


def everything(pages):
    found = []
    while pages.has_next:
        found += pages.next_items()
    return found
