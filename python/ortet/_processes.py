"""The processes that a sandbox keeps between runs."""

from ._record import Record


class Process(Record):
    """A background process. `command` is its arguments, with spaces between them."""

    pid: int
    command: str
