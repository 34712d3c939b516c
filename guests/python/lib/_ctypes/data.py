"""What all the types share. An instance is a view of bytes, and its class says how to read them."""

import sys
from operator import index
from typing import Any, NoReturn
from weakref import WeakValueDictionary

import _ortet

POINTER_SIZE = 8
NO_LIBRARIES = "this sandbox is WebAssembly, so ctypes cannot load or call native code"

_array_types: WeakValueDictionary[tuple[type, int], Any] = WeakValueDictionary()


class CType(type):
    """Names that start with _c_ are this package's. An abstract class has no size."""

    _c_size: Any = None
    _c_align = 1
    _c_format = b"B"  # of one item, for the buffer protocol
    _c_shape: tuple[int, ...] = ()
    _c_has_pointer = False

    def __mul__(cls, length: int) -> Any:
        from .arrays import Array, PyCArrayType

        if (length := index(length)) < 0:
            raise ValueError(f"Array length must be >= 0, not {length}")
        if (found := _array_types.get((cls, length))) is None:
            names = {"_type_": cls, "_length_": length}
            names["__module__"] = sys._getframe(1).f_globals.get("__name__")
            found = PyCArrayType(f"{cls.__name__}_Array_{length}", (Array,), names)
            _array_types[cls, length] = found
        return found

    __rmul__ = __mul__

    def _c_use(cls) -> int:
        """Returns the size, which cannot change from here on."""
        if cls._c_size is None:
            raise TypeError("abstract class")
        return cls._c_size  # type: ignore[no-any-return]

    def _c_over(cls, view: memoryview, base: Any = None) -> Any:
        made: Any = object.__new__(cls)  # type: ignore[arg-type]
        made._c_view, made._c_base, made._c_kept = view, base, None
        return made

    def _c_get(cls, view: memoryview, owner: Any) -> Any:
        """The value of a field or an item."""
        return cls._c_over(view, owner)

    def _c_set(cls, view: memoryview, owner: Any, value: Any) -> None:
        if isinstance(value, tuple):
            try:
                value = cls(*value)
            except Exception as error:
                raise RuntimeError(f"({cls.__name__}) {type(error).__name__}: {error}") from None
        if isinstance(value, cls):
            view[:] = value._c_view[: len(view)]
            if cls._c_has_pointer:
                keep(owner, view, dict(root_of(value)._c_kept or {}))
        elif isinstance(value, _CData):
            raise TypeError(
                f"incompatible types, {type(value).__name__} instance instead of "
                f"{cls.__name__} instance"
            )
        else:
            raise TypeError(f"expected {cls.__name__} instance, got {type(value).__name__}")

    def _c_part(cls, whole: memoryview, offset: int) -> memoryview:
        size = cls._c_use()
        if index(offset) < 0:
            raise ValueError("offset cannot be negative")
        if size > whole.nbytes - offset:
            raise ValueError(
                f"Buffer size too small ({whole.nbytes} instead of at least {size + offset} bytes)"
            )
        return whole.cast("B")[offset : offset + size] if size else memoryview(bytearray())

    def from_buffer(cls, obj: Any, offset: int = 0, /) -> Any:
        cls._c_use()
        whole = memoryview(obj)
        if whole.readonly or not whole.c_contiguous:
            cause = "writable" if whole.readonly else "C contiguous"
            raise TypeError(f"underlying buffer is not {cause}")
        return cls._c_over(cls._c_part(whole, offset), whole)

    def from_buffer_copy(cls, buffer: Any, offset: int = 0, /) -> Any:
        cls._c_use()
        return cls._c_over(memoryview(bytearray(cls._c_part(memoryview(buffer), offset))))

    def from_address(cls, value: int, /) -> Any:
        if not isinstance(value, int):
            raise TypeError("integer expected")
        return cls._c_over(_ortet.memory_at(value, cls._c_use()), value)

    def from_param(cls, value: Any, /) -> Any:
        if isinstance(value, cls):
            return value
        if hasattr(value, "_as_parameter_"):
            return cls.from_param(value._as_parameter_)
        raise TypeError(f"expected {cls.__name__} instance instead of {type(value).__name__}")

    def in_dll(cls, dll: Any, name: str, /) -> NoReturn:
        raise ValueError(f"undefined symbol: {name}: {NO_LIBRARIES}")


class _CData:
    # The base is what owns the memory, if this instance does not. The outermost instance keeps
    # alive what the pointers within it point at.
    __slots__ = ("__weakref__", "_c_base", "_c_kept", "_c_view")
    _c_view: memoryview
    _c_base: Any
    _c_kept: dict[int, Any] | None

    def __new__(cls: Any, /, *args: Any, **kwargs: Any) -> Any:
        return CType._c_over(cls, memoryview(bytearray(cls._c_use())))

    def __hash__(self) -> int:
        raise TypeError("unhashable type")

    def __buffer__(self, flags: int) -> memoryview:
        item: Any = type(self)
        format, shape = item._c_format, item._c_shape
        for _ in shape:
            item = item._type_
        if len(self._c_view) != type(self)._c_size:  # type: ignore[attr-defined]
            return memoryview(self._c_view)
        return _ortet.shaped_view(self._c_view, format, item._c_size, shape)

    def __reduce__(self) -> Any:
        if type(self)._c_has_pointer:  # type: ignore[attr-defined]
            raise ValueError("ctypes objects containing pointers cannot be pickled")
        return _unpickle, (type(self), (getattr(self, "__dict__", {}), bytes(self._c_view)))

    def __setstate__(self, names: dict[str, Any], data: bytes) -> None:
        self._c_view[: len(data)] = data[: len(self._c_view)]
        if names:
            vars(self).update(names)

    @property
    def _b_base_(self) -> Any:
        return self._c_base if isinstance(self._c_base, _CData) else None

    @property
    def _b_needsfree_(self) -> int:
        return int(self._c_base is None)

    @property
    def _objects(self) -> Any:
        return self._c_kept


def _unpickle(cls: Any, state: Any) -> Any:
    made = cls.__new__(cls)
    made.__setstate__(*state)
    return made


def root_of(data: Any) -> Any:
    while isinstance(data._c_base, _CData):
        data = data._c_base
    return data


def keep(owner: Any, place: memoryview, target: Any) -> None:
    root = root_of(owner)
    if root._c_kept is None:
        root._c_kept = {}
    root._c_kept[_ortet.address_of(place)] = target


def read_address(view: memoryview) -> int:
    return int.from_bytes(view[:POINTER_SIZE], "little")


def write_address(view: memoryview, owner: Any, address: int, target: Any) -> None:
    view[:POINTER_SIZE] = (address % 2**64).to_bytes(POINTER_SIZE, "little")
    keep(owner, view, target)


def is_concrete(cls: Any) -> bool:
    return isinstance(cls, CType) and cls._c_size is not None


def sizeof(obj: Any, /) -> int:
    """Return the size in bytes of a C instance or type."""
    if isinstance(obj, _CData):
        return len(obj._c_view)
    if not is_concrete(obj):
        raise TypeError("this type has no size")
    return obj._c_size  # type: ignore[no-any-return]


def alignment(obj: Any, /) -> int:
    """Return the alignment requirements of a C instance or type."""
    cls = type(obj) if isinstance(obj, _CData) else obj
    if not is_concrete(cls):
        raise TypeError("no alignment info")
    return cls._c_align  # type: ignore[no-any-return, union-attr]


def addressof(obj: Any, /) -> int:
    """Return the address of the C instance's internal buffer."""
    if not isinstance(obj, _CData):
        raise TypeError(
            f"addressof() argument must be a ctypes instance, not '{type(obj).__name__}'"
        )
    return _ortet.address_of(obj._c_view)


def resize(obj: Any, size: int, /) -> None:
    """Resize the memory buffer of a ctypes instance."""
    if size < sizeof(type(obj)):
        raise ValueError(f"minimum size is {sizeof(type(obj))}")
    if obj._c_base is not None:
        raise ValueError("Memory cannot be resized because this object doesn't own it")
    keep(obj, obj._c_view, obj._c_view)  # views and pointers may still lead there
    obj._c_view = memoryview(bytearray(bytes(obj._c_view[:size]).ljust(size, b"\0")))
