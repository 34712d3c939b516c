"""The `store` module."""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import _ortet

from . import calls


def _call(verb: str, key: str, **more: bytes) -> Any:
    if not isinstance(key, str):
        raise TypeError(f"a key must be a str, not {type(key).__name__}")
    message = {"kind": "store", "verb": verb, "key": str(key), **more}
    return calls.finish_call(_ortet.start_call(message))


class Store(ModuleType):
    """The host's object store: bytes under keys, which outlast the sandbox and do not fork."""

    StoreDenied = calls.StoreDenied
    StoreFailed = calls.StoreFailed

    def get(self, key: str) -> bytes | None:
        """The value under a key, or None."""
        value: bytes | None = _call("get", key)
        return value

    def put(self, key: str, data: bytes | bytearray | memoryview | str) -> None:
        """Stores bytes under a key. Text is stored as UTF-8."""
        _call("put", key, value=data.encode() if isinstance(data, str) else bytes(memoryview(data)))

    def list(self, prefix: str = "") -> list[str]:
        """The sorted keys that start with a prefix."""
        keys: list[str] = _call("list", prefix)
        return keys

    def __repr__(self) -> str:
        return "<store: get(key), put(key, data), list(prefix)>"


store = Store("store", Store.__doc__)


class _Importer:
    """Comes last, so that `import store` finds the user's own store.py if there is one."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(name, loader) if name == "store" else None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return store

    def exec_module(self, module: ModuleType) -> None:
        """It is whole already."""


def install() -> None:
    sys.meta_path.append(_Importer())
