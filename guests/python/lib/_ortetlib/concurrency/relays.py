"""What is left to do of a C call whose native stack is gone (see frames.c).

Each generator stands between a caller's frame and its callee's, and is sent the callee's result.
"""

from collections.abc import Callable, Generator
from typing import Any

Relay = Generator[Any, Any, Any]


def initializing(instance: object) -> Relay:
    yield
    return instance


def importing(name: str, globals: dict[str, Any], fromlist: Any, level: int) -> Relay:
    yield
    return __import__(name, globals, None, fromlist, level)


def calling_until(function: Callable[[], Any], sentinel: object) -> Relay:
    """Takes the place of iter(function, sentinel) in its loop."""
    value = yield
    while not (value is sentinel or sentinel == value):
        yield value
        value = function()


def lost() -> Relay:
    yield
    raise RuntimeError(
        "in this sandbox the child of os.fork() cannot return into a call made by C code (such as "
        "map(), sorted() or an asyncio task); end it with os._exit() or sys.exit() before that"
    )
