"""Forkable sandboxes for code that AI agents write.

with ortet.Sandbox(files={"sales.csv": data}) as box:
    box.python("import csv; rows = list(csv.DictReader(open('sales.csv')))")
    for result in box.snapshot().map(candidates):
        print(result.value if result.ok else result.error)
"""

# A process's time to its first result counts, so nothing here imports a module at start-up that a
# bare interpreter has not loaded already.
from . import _core
from ._errors import (
    BadGuestError,
    BusyError,
    ClosedError,
    Error,
    FileError,
    GuestError,
    HostError,
    InvalidError,
    InvalidTypeError,
    LimitError,
    NoGuestError,
)
from ._files import Files
from ._limits import Limits
from ._result import Failure, Result, Stats
from ._runtime import Guest, Runtime
from ._sandbox import Sandbox, Snapshot

__version__ = _core.version

__all__ = [
    "BadGuestError",
    "BusyError",
    "ClosedError",
    "Error",
    "Failure",
    "FileError",
    "Files",
    "Guest",
    "GuestError",
    "HostError",
    "InvalidError",
    "InvalidTypeError",
    "LimitError",
    "Limits",
    "NoGuestError",
    "Result",
    "Runtime",
    "Sandbox",
    "Snapshot",
    "Stats",
]

for _name in __all__:  # Tracebacks and pickles name the public place, not the private module.
    globals()[_name].__module__ = __name__
