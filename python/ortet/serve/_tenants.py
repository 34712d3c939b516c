"""Each API key is a tenant, with sandboxes, a queue and budgets of its own."""

import asyncio
import contextlib
import hashlib
import urllib.parse
from collections.abc import Iterable, Iterator

from starlette.types import Scope

from ..mcp._boxes import Quota
from ._errors import Refusal

# The bodies that a tenant's queue may hold, as a multiple of the largest one.
QUEUED_BODIES = 16


class _Sandboxes(Quota):
    def take(self) -> None:
        if self.is_full:
            raise Refusal(429, f"the cap of {self.most} sandboxes for this key is reached")
        super().take()


class Tenant:
    def __init__(
        self, number: int, key: str, sandboxes: int, queue: int, body: int, draining: asyncio.Event
    ) -> None:
        self.number = number
        # It is in logs and in the store, and all replicas agree on it. So it is a slow hash.
        self.name = hashlib.pbkdf2_hmac("sha256", key.encode(), b"ortet tenant", 20_000)[:8].hex()
        self.sandboxes = _Sandboxes(sandboxes)
        self.queued = 0
        self._most_queued = queue
        self._room = QUEUED_BODIES * body
        self._draining = draining

    @contextlib.contextmanager
    def admit(self, size: int = 0) -> Iterator[None]:
        """A place in the queue, for a request that holds `size` bytes while it waits and runs."""
        if self._draining.is_set():
            raise Refusal(503, "the server is shutting down")
        if self.queued >= self._most_queued:
            raise Refusal(429, f"the queue is full: this key has {self.queued} requests under way")
        if size > self._room:
            raise Refusal(429, "the queue is full: this key has too many large requests under way")
        self.queued += 1
        self._room -= size
        try:
            yield
        finally:
            self.queued -= 1
            self._room += size


def _offered(scope: Scope) -> Iterator[bytes]:
    for name, value in scope["headers"]:
        if name == b"x-api-key":
            yield value
        elif name == b"authorization" and value[:7].lower() == b"bearer ":
            yield value[7:].strip()
    for part in scope["query_string"].split(b"&"):
        if part.startswith(b"api_key="):  # A key has no spaces, so a plus sign is itself.
            yield urllib.parse.unquote_to_bytes(part[8:])


class Keys:
    """Keys are looked up by their hashes, so the time that a wrong one takes tells nothing."""

    def __init__(self, tenants: Iterable[tuple[str, Tenant]]) -> None:
        self._tenants = {hashlib.sha256(key.encode()).digest(): each for key, each in tenants}

    def identify(self, scope: Scope) -> Tenant:
        for key in _offered(scope):
            if tenant := self._tenants.get(hashlib.sha256(key).digest()):
                return tenant
        raise Refusal(
            401,
            "the API key is missing or wrong; use X-API-Key, a bearer token or ?api_key=",
        )
