"""What an exiting interpreter does for objects that have finalizers, such as an open ZipFile."""

import gc
import sys
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, ModuleType, NoneType

import _ortet

from .concurrency import scheduler

_MAIN = sys.modules["__main__"]
# A finalizer may need these, and they seldom hold an object that has one.
_KEPT = ModuleType, type, FunctionType, BuiltinFunctionType, str, bytes, int, float, NoneType


def _is_the_programs(module: object) -> bool:
    file = vars(module).get("__file__") if type(module) is ModuleType else None
    return isinstance(file, str) and not file.startswith("/opt/") and "/site-packages/" not in file


def _drop_variables(is_due: Callable[[type], bool]) -> None:
    """The newest go first, so a finalizer still finds those that are older than its object."""
    for module in _MAIN, *filter(_is_the_programs, reversed(list(sys.modules.values()))):
        variables = vars(module)
        for name in reversed(list(variables)):
            if is_due(type(variables.get(name))) and not str(name).startswith("__"):
                del variables[name]
    gc.collect()


def finalize() -> None:
    """Most programs leave no such object, and need not pay for freeing all the others."""
    if _ortet.has_finalizers():
        scheduler.abandon_threads()
        _drop_variables(lambda kind: hasattr(kind, "__del__"))
        if _ortet.has_finalizers():
            _drop_variables(lambda kind: not issubclass(kind, _KEPT))
