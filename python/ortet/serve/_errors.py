"""Failures that a client is told of, each with its HTTP status."""

from .. import Error


class Refusal(Error):
    """Raised anywhere under a route, in a worker too, it becomes the response."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(status, message)
        self.status = status
        self.message = message

    def __str__(self) -> str:
        return self.message


class WorkerLost(Refusal):
    """The worker's process ended, and its sandboxes with it."""
