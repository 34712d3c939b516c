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
    Diverged,
    Error,
    Exit,
    FileError,
    GuestError,
    HostError,
    Interrupted,
    InvalidError,
    InvalidTypeError,
    LimitError,
    Memory64Error,
    MissingAllocError,
    MissingImportError,
    ModuleError,
    NoGuestError,
    PolicyError,
    RequestError,
    SnapshotError,
    StoreDenied,
    StoreError,
    Timeout,
    Trap,
)
from ._files import Change, Files, FileStat
from ._limits import Limits
from ._result import Call, Failure, Result, Stats
from ._runtime import Guest, Runtime, live_sandboxes
from ._sandbox import Sandbox, Snapshot, inspect

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._calls import WAIT, Deny
    from ._calls.decisions import Answer
    from ._check import (
        Bundle,
        Diagnostic,
        ProjectSource,
        add_bundler,
        add_checker,
        bundle,
        bundlers,
        check,
        checkers,
    )
    from ._crossing.response import Response
    from ._grants.grants import Step
    from ._grants.tool import Tool
    from ._module import Function, Instance, InstanceSnapshot, Module
    from ._mounts import FileInfo, FileSource, Mount
    from ._processes import Process
    from ._replay import Replay, Replayed, make_portable, replay
    from ._search import Node, beam_search
    from ._store import CallbackStore, DirStore, MemoryStore, S3Store, Store

__version__ = _core.version

__all__ = [
    "Answer",
    "BadGuestError",
    "Bundle",
    "BusyError",
    "Call",
    "CallbackStore",
    "Change",
    "ClosedError",
    "Deny",
    "Diagnostic",
    "DirStore",
    "Diverged",
    "Error",
    "Exit",
    "Failure",
    "FileError",
    "FileInfo",
    "FileSource",
    "FileStat",
    "Files",
    "Function",
    "Guest",
    "GuestError",
    "HostError",
    "Instance",
    "InstanceSnapshot",
    "Interrupted",
    "InvalidError",
    "InvalidTypeError",
    "LimitError",
    "Limits",
    "Memory64Error",
    "MemoryStore",
    "MissingAllocError",
    "MissingImportError",
    "Module",
    "ModuleError",
    "Mount",
    "NoGuestError",
    "Node",
    "PolicyError",
    "Process",
    "ProjectSource",
    "Replay",
    "Replayed",
    "RequestError",
    "Response",
    "Result",
    "Runtime",
    "S3Store",
    "Sandbox",
    "Snapshot",
    "SnapshotError",
    "Stats",
    "Step",
    "Store",
    "StoreDenied",
    "StoreError",
    "Timeout",
    "Tool",
    "Trap",
    "WAIT",
    "add_bundler",
    "add_checker",
    "beam_search",
    "bundle",
    "bundlers",
    "check",
    "checkers",
    "inspect",
    "live_sandboxes",
    "make_portable",
    "replay",
]

# The modules that are imported on first use, with their names.
_ON_DEMAND = {
    "_calls": "Deny WAIT",
    "_calls.decisions": "Answer",
    "_check": """Bundle Diagnostic ProjectSource add_bundler add_checker bundle bundlers check
        checkers""",
    "_crossing.response": "Response",
    "_grants.grants": "Step",
    "_grants.tool": "Tool",
    "_module": "Function Instance InstanceSnapshot Module",
    "_mounts": "FileInfo FileSource Mount",
    "_processes": "Process",
    "_replay": "Replay Replayed make_portable replay",
    "_search": "Node beam_search",
    "_store": "CallbackStore DirStore MemoryStore S3Store Store",
}
_LAZY = {name: module for module, names in _ON_DEMAND.items() for name in names.split()}

for _name in __all__:  # Tracebacks and pickles name the public place, not the private module.
    if _name not in _LAZY:
        globals()[_name].__module__ = __name__

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name):
        if name == "ray":  # It needs an extra, so dir() and __all__ leave it out.
            return __import__(f"{__name__}.ray", fromlist=["map"])
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = __import__(f"{__name__}.{_LAZY[name]}", fromlist=[name])
        value = globals()[name] = getattr(module, name)
        if callable(value):
            value.__module__ = __name__
        return value

    def __dir__():
        return sorted({*globals(), *_LAZY})
