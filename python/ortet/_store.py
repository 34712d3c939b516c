"""Object stores: bytes under keys, for guests, plain modules and snapshots."""

from __future__ import annotations

import os

from . import _core
from ._errors import InvalidError, InvalidTypeError
from ._limits import Limits
from ._options import several
from ._record import count

TYPE_CHECKING = False
if TYPE_CHECKING:
    import builtins
    from collections.abc import Callable, Iterable

    from ._types import Contents, StoreLike, StrPath

_core.add_wasm_types()


class Store:
    """Bytes under keys. A key is a str of 1 to 1,024 bytes, and is never read as a path.

    Threads, sandboxes and instances may share a store. It is outside them, so it neither forks nor
    rolls back. A failure of the back end raises StoreError.
    """

    __slots__ = ("__weakref__", "_store")

    _store: _core.Store

    def get(self, key: str) -> bytes | None:
        """The value under a key, or None."""
        return self._store.get(key)

    def put(self, key: str, data: Contents) -> None:
        """Stores bytes under a key. Text is stored as UTF-8."""
        self._store.put(key, data)

    def list(self, prefix: str = "") -> builtins.list[str]:
        """The sorted keys that start with a prefix."""
        return self._store.list(prefix)

    def grant(self, read: str | Iterable[str] = (), write: str | Iterable[str] = ()) -> Store:
        """The same store, limited to keys that start with these prefixes; "" matches all.

        Reading covers listing. A grant of a grant can only take away.
        """
        limited = object.__new__(Store)
        limited._store = core_of_store(self).grant(several("read", read), several("write", write))
        return limited

    def __reduce__(self) -> str:
        raise InvalidTypeError("a store cannot be copied or pickled; open it again")


class MemoryStore(Store):
    """A store in this process's memory, of at most `capacity` bytes; by default 1 GiB."""

    __slots__ = ()

    def __init__(self, *, capacity: int | None = None) -> None:
        self._store = _core.Store.memory(count("capacity", capacity, 64))


class DirStore(Store):
    """A store in a folder, which is made if need be. A key is a file; links are never followed."""

    __slots__ = ()

    def __init__(self, path: StrPath) -> None:
        self._store = _core.Store.folder(path)


class S3Store(Store):
    """A store in a bucket: https://HOST/BUCKET or s3://BUCKET, with an optional /PREFIX.

    The region and credentials default to the usual AWS_ variables; with none, requests are not
    signed. A request is tried `attempts` times (4), and each attempt is given up after `timeout`
    seconds (30) without progress. `page_size` is the number of keys in each request of a list.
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
    ) -> None:
        texts = (url, region, access_key, secret_key, session_token)
        if url is None or not all(text is None or isinstance(text, str) for text in texts):
            raise InvalidTypeError("an S3 store's URL, region and credentials must be str")
        if any(text and "\0" in text for text in texts):
            raise InvalidError("an S3 store's URL, region or credentials contain a NUL character")
        self._store = _core.Store.s3(
            *texts,
            None if ca_file is None else os.fsdecode(ca_file),
            Limits(timeout=timeout).timeout or 0,
            count("attempts", attempts, 32),
            count("page_size", page_size, 32),
        )


class CallbackStore(Store):
    """A store that your functions serve. Guests see the text of an exception that one raises.

    Any object with these three methods can be given as `store=` too.
    """

    __slots__ = ()

    def __init__(
        self,
        get: Callable[[str], Contents | None],
        put: Callable[[str, bytes], object] | None = None,
        list: Callable[[str], Iterable[str]] | None = None,
    ) -> None:
        self._store = _core.Store.served(Served(get, put, list))


class Served:
    """What the library calls. The keys of `list` may come in any order, and need not all match."""

    def __init__(self, get: object, put: object, list: object) -> None:
        for name, function in ("get", get), ("put", put), ("list", list):
            if not callable(function) and (function is not None or name == "get"):
                raise InvalidTypeError(f"a store's {name} must be callable, not {function!r}")
        self._functions = {"get": get, "put": put, "list": list}

    def _call(self, name: str, *args: object) -> object:
        function = self._functions[name]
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

    def list(self, prefix: str) -> tuple[object, ...]:
        return several("a store's list", self._call("list", prefix))


def core_of_store(store: StoreLike) -> _core.Store:
    """A subclass that has methods of its own is served by them, as any other object is."""
    kind, names = type(store), ("get", "put", "list")
    if isinstance(store, Store) and all(getattr(kind, n) is getattr(Store, n) for n in names):
        if hasattr(store, "_store"):
            return store._store
    elif not isinstance(store, type) and all(hasattr(store, name) for name in names):
        return _core.Store.served(Served(store.get, store.put, store.list))
    raise InvalidTypeError(
        f"store must be an ortet.MemoryStore, DirStore or S3Store, or have get, put and list, "
        f"not {kind.__name__}"
    )
