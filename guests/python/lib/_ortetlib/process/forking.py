"""os.fork(). The child has no native stack of its parent's: frames.c says how it goes on."""

import os
import posix
import sys
from collections.abc import Callable, Iterable, Mapping
from types import FunctionType

import _ortet

Hook = Callable[[], object]

_hooks: dict[str, list[Hook]] = {"before": [], "after_in_child": [], "after_in_parent": []}


def register_at_fork(**hooks: Hook) -> None:
    """Register callables to be called when forking a new process."""
    if not hooks:
        raise TypeError("At least one argument is required.")
    for moment, hook in hooks.items():
        if moment not in _hooks:
            raise TypeError(f"register_at_fork() got an unexpected keyword argument {moment!r}")
        if not callable(hook):
            raise TypeError(f"{moment!r} must be callable, not {type(hook).__name__}")
    for moment, hook in hooks.items():
        _hooks[moment].append(hook)


def _call_each(hooks: Iterable[Hook]) -> None:
    for hook in hooks:
        _ortet.call_unraisable(hook)


def fork() -> int:
    """Fork a child process. Return 0 to the child, and the child's id to the parent."""
    sys.audit("os.fork")
    _call_each(_hooks["before"][::-1])
    pid = -1
    try:
        pid = _ortet.fork() or 0
    finally:
        _call_each(_hooks["after_in_parent" if pid else "after_in_child"][:])
    return pid


def add_to_os(added: Mapping[str, object]) -> None:
    """Functions get the names by which pickle will look for them."""
    for name, value in added.items():
        if isinstance(value, FunctionType):
            value.__module__, value.__name__, value.__qualname__ = "os", name, name
    vars(os).update(added)
    vars(posix).update(added)
    vars(os)["__all__"] += [name for name in added if name not in os.__all__]


def install() -> None:
    """Modules look for these as they are imported."""
    add_to_os({"fork": fork, "register_at_fork": register_at_fork})
