"""Object stores: bytes under keys, for guests, plain modules and snapshots."""

from __future__ import annotations

import os

from . import _core
from ._errors import InvalidTypeError, StoreDenied, StoreError
from ._limits import Limits
from ._record import count, several

TYPE_CHECKING = False
if TYPE_CHECKING:
    import builtins
    from collections.abc import Callable, Iterable
    from typing import Any

    from ._types import Contents, StoreLike, StrPath


class Store:
    """Bytes under keys. A key is a str of 1 to 1,024 bytes, and is never read as a path.

    Threads, sandboxes and instances may share a store. It is outside them, so it neither forks nor
    rolls back. A failure of the back end raises StoreError. A pickle of a store holds what opens it
    again, so a MemoryStore has none.
    """

    __slots__ = ("__weakref__", "_recipe", "_store")

    _store: _core.Store
    _recipe: tuple[Any, ...]  # a function that gives `_store`, and its arguments

    def _open(self, *recipe: Any) -> None:
        self._store, self._recipe = recipe[0](*recipe[1:]), recipe

    def get(self, key: str) -> bytes | None:
        """The value under a key, or None."""
        return self._store.get(key)

    def put(self, key: str, data: Contents) -> None:
        """Stores bytes under a key. Text is stored as UTF-8."""
        self._store.put(key, data)

    def put_if(self, key: str, data: Contents, expected: Contents | None) -> bool:
        """Puts only if the key holds `expected` or, with None, is absent; and says if it did.

        No other writer comes between the check and the put, in any process.
        """
        return self._to_change("put_if").put_if(key, data, expected)

    def delete(self, key: str) -> None:
        """Removes a key. One that is absent is no error."""
        self._to_change("delete").delete(key)

    def _to_change(self, name: str) -> _core.Store:
        """A subclass's get and put may encrypt or rename, so nothing goes around them unasked."""
        kind = type(self)
        if not _is_own(kind, name) and (_is_own(kind, "get") or _is_own(kind, "put")):
            raise StoreError(f"{kind.__name__} has its own get or put, so it needs its own {name}")
        return self._store

    def list(self, prefix: str = "") -> builtins.list[str]:
        """The sorted keys that start with a prefix."""
        return self._store.list(prefix)

    def grant(self, read: str | Iterable[str] = (), write: str | Iterable[str] = ()) -> Store:
        """The same store, limited to keys that start with these prefixes; "" matches all.

        Reading covers listing. A grant of a grant can only take away.
        """
        limited = object.__new__(Store)
        limited._open(_granted, self, several("read", read), several("write", write))
        return limited

    def __getstate__(self) -> tuple[Any, ...]:
        if _recipe_of(self)[0] is _in_memory:
            raise InvalidTypeError(
                "a MemoryStore cannot be pickled, since what is put in a copy would be lost; use a "
                "DirStore or an S3Store, or give Ray a grant that only reads"
            )
        return getattr(self, "_recipe", None), getattr(self, "__dict__", None)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        recipe, attributes = state
        if recipe:
            self._open(*recipe)
        if attributes:
            vars(self).update(attributes)


def _is_own(kind: type, name: str) -> bool:
    return getattr(kind, name) is not getattr(Store, name)


def _granted(store: Store, read: object, write: object) -> _core.Store:
    return core_of_store(store).grant(read, write)


def _in_memory(capacity: int) -> _core.Store:
    return _core.Store.memory(capacity)


def _in_folder(path: str) -> _core.Store:
    # A new, empty one would pass for the store, on a node that does not share the folder.
    if not os.path.isdir(path):
        raise StoreError(f"the store's folder {path} is not on this machine")
    return _core.Store.folder(path)


def _in_bucket(texts: dict[str, str | None], numbers: tuple[float | None, ...]) -> _core.Store:
    return _core.Store.s3(*texts.values(), *numbers)


def _served(served: Served) -> _core.Store:
    return _core.Store.served(served)


class MemoryStore(Store):
    """A store in this process's memory, of at most `capacity` bytes; by default 1 GiB."""

    __slots__ = ()

    def __init__(self, *, capacity: int | None = None) -> None:
        self._open(_in_memory, count("capacity", capacity, 64))


class DirStore(Store):
    """A store in a folder, which is made if need be. A key is a file; links are never followed."""

    __slots__ = ()

    def __init__(self, path: StrPath) -> None:
        self._store = _core.Store.folder(path)
        self._recipe = _in_folder, os.path.realpath(os.fsdecode(path))


class S3Store(Store):
    """A store in a bucket: https://HOST/BUCKET or s3://BUCKET, with an optional /PREFIX.

    The region, the credentials and the `endpoint` of an s3:// URL default to the usual AWS_
    variables, and then to those of `profile` in ~/.aws; with no credentials, requests are not
    signed. A metadata service is asked for them only at `metadata_url`.

    A request is tried `attempts` times (4), and each attempt is given up after `timeout` seconds
    (30) without progress. `page_size` is the number of keys in each request of a list.
    """

    __slots__ = ()

    def __init__(
        self,
        url: str,
        *,
        access_key: str | None = None,
        secret_key: str | None = None,
        session_token: str | None = None,
        region: str | None = None,
        ca_file: StrPath | None = None,
        timeout: float | None = None,
        attempts: int | None = None,
        page_size: int | None = None,
        profile: str | None = None,
        endpoint: str | None = None,
        metadata_url: str | None = None,
    ) -> None:
        texts = {
            "url": url,
            "region": region,
            "access_key": access_key,
            "secret_key": secret_key,
            "session_token": session_token,
            "ca_file": None if ca_file is None else os.path.abspath(os.fsdecode(ca_file)),
            "profile": profile,
            "endpoint": endpoint,
            "metadata_url": metadata_url,
        }
        numbers = (
            Limits(timeout=timeout).timeout,
            count("attempts", attempts, 32),
            count("page_size", page_size, 32),
        )
        self._open(_in_bucket, texts, numbers)
        # Another process finds its own credentials, but must not find another server.
        texts["endpoint"] = self._store.endpoint()


class CallbackStore(Store):
    """A store that your functions serve. Guests see the text of an exception that one raises.

    Any object with the methods get, put and list can be given as `store=` too.
    """

    __slots__ = ()

    def __init__(
        self,
        get: Callable[[str], Contents | None],
        put: Callable[[str, bytes], object] | None = None,
        list: Callable[[str], Iterable[str]] | None = None,
        put_if: Callable[[str, bytes, bytes | None], bool] | None = None,
        delete: Callable[[str], object] | None = None,
    ) -> None:
        self._open(_served, Served(get=get, put=put, list=list, put_if=put_if, delete=delete))


class Served:
    """What the library calls. The keys of `list` may come in any order, and need not all match."""

    def __init__(self, **functions: object) -> None:
        for name, function in functions.items():
            if not callable(function) and (function is not None or name == "get"):
                raise InvalidTypeError(f"a store's {name} must be callable, not {function!r}")
        self._functions = functions

    def _call(self, name: str, *args: object) -> object:
        function = self._functions.get(name)
        if not callable(function):
            raise NotImplementedError(f"this store has no {name}")
        returned = function(*args)
        if hasattr(returned, "cr_frame") and hasattr(returned, "close"):
            returned.close()
            raise TypeError(f"a store's {name} cannot be asynchronous")
        return returned

    def get(self, key: str) -> object:
        return self._call("get", key)

    def put(self, key: str, data: bytes) -> None:
        self._call("put", key, data)

    def put_if(self, key: str, data: bytes, expected: bytes | None) -> bool:
        stored = self._call("put_if", key, data, expected)
        if stored not in (True, False):
            raise TypeError(f"a store's put_if must return True or False, not {stored!r}")
        return bool(stored)

    def delete(self, key: str) -> None:
        self._call("delete", key)

    def list(self, prefix: str) -> tuple[object, ...]:
        return several("a store's list", self._call("list", prefix))


def core_of_store(store: StoreLike) -> _core.Store:
    """A subclass that has methods of its own is served by them, as any other object is."""
    kind, names = type(store), ("get", "put", "list")
    extras = ("put_if", "delete")
    if isinstance(store, Store) and not any(_is_own(kind, name) for name in names + extras):
        if hasattr(store, "_store"):
            return store._store
    elif not isinstance(store, type) and all(hasattr(store, name) for name in names):
        found = [*names, *(name for name in extras if callable(getattr(store, name, None)))]
        return _core.Store.served(Served(**{name: getattr(store, name) for name in found}))
    raise InvalidTypeError(
        f"store must be an ortet.MemoryStore, DirStore or S3Store, or have get, put and list, "
        f"not {kind.__name__}"
    )


def _recipe_of(store: object) -> tuple[Any, ...]:
    return getattr(store, "_recipe", (None,)) if isinstance(store, Store) else (None,)


def may_write(store: StoreLike) -> bool:
    opens, *args = _recipe_of(store)
    return opens is not _granted or (bool(args[2]) and may_write(args[0]))


def sendable(store: StoreLike) -> StoreLike:
    """The store, or a copy that can be pickled if it only reads from a MemoryStore."""
    root, grants = store, []
    while (recipe := _recipe_of(root))[0] is _granted:
        root = recipe[1]
        grants.append(recipe[2:])
    if recipe[0] is not _in_memory or may_write(store):
        return store
    try:
        values = {key: store.get(key) for key in store.list("")}
    except StoreDenied:
        values = {}
    copy: Store = CallbackStore(values.get, list=lambda prefix: values)
    for read, write in grants:
        copy = copy.grant(read, write)
    return copy
