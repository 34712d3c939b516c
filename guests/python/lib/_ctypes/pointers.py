"""Typed pointers, and references."""

import sys
from operator import index
from types import GenericAlias
from typing import Any

import _ortet

from .arrays import Array, as_text_or_list
from .data import POINTER_SIZE, CType, _CData, addressof, is_concrete, read_address, write_address
from .simple import WIDE, holds_address

_pointer_type_cache: dict[Any, Any] = {}


class CArgObject:
    def __init__(self, obj: Any, offset: int) -> None:
        self._obj, self._address = obj, addressof(obj) + offset

    def __repr__(self) -> str:
        return f"<cparam 'P' ({self._address:#x})>"


def byref(obj: Any, offset: int = 0, /) -> CArgObject:
    """Return a pointer lookalike to a C instance, only usable as function argument."""
    if not isinstance(obj, _CData):
        raise TypeError(f"byref() argument must be a ctypes instance, not '{type(obj).__name__}'")
    return CArgObject(obj, index(offset))


def address_in(value: Any) -> tuple[int, Any]:
    """What a parameter of type void * takes the value for, and what must live while it is used."""
    if value is None or isinstance(value, int):
        return value or 0, None
    if isinstance(value, str | bytes):
        data = (value + "\0").encode(*WIDE) if isinstance(value, str) else value
        return _ortet.address_of(data), data
    if isinstance(value, CArgObject):
        return value._address, value
    if isinstance(value, Array):
        return addressof(value), value
    if isinstance(value, _CData) and holds_address(value):
        return read_address(value._c_view), value
    if hasattr(value, "_as_parameter_"):
        return address_in(value._as_parameter_)[0], value
    raise TypeError(f"'{type(value).__name__}' object cannot be interpreted as ctypes.c_void_p")


class PyCPointerType(CType):
    _type_: Any

    def __init__(cls, name: str, bases: Any, names: dict[str, Any], **options: Any) -> None:
        super().__init__(name, bases, names, **options)
        if bases == (_CData,):
            return
        cls._c_size = cls._c_align = POINTER_SIZE
        cls._c_has_pointer, cls._c_format = True, b"&B"
        if hasattr(cls, "_type_"):
            cls.set_type(cls._type_)

    def set_type(cls, target: Any, /) -> None:
        if not is_concrete(target):
            is_type = isinstance(target, type)
            raise TypeError("_type_ must have storage info" if is_type else "_type_ must be a type")
        cls._type_, cls._c_format = target, b"&" + target._c_format

    def _c_set(cls, view: memoryview, owner: Any, value: Any) -> None:
        if value is None or (isinstance(value, Array) and value._type_ is cls._type_):
            write_address(view, owner, *address_in(value))
        else:
            super()._c_set(view, owner, value)

    def from_param(cls, value: Any, /) -> Any:
        if isinstance(value, cls._type_):
            return byref(value)
        if isinstance(value, CArgObject) and isinstance(value._obj, cls._type_):
            return value
        is_alike = isinstance(value, Array | _Pointer) and issubclass(value._type_, cls._type_)
        return value if value is None or is_alike else super().from_param(value)


class _Pointer(_CData, metaclass=PyCPointerType):
    __slots__ = ()
    __class_getitem__: Any = classmethod(GenericAlias)
    _type_: Any

    def __init__(self, *target: Any) -> None:
        if not hasattr(self, "_type_"):
            raise TypeError("Cannot create instance: has no _type_")
        if target:
            (self.contents,) = target

    def _c_item(self, at: int) -> memoryview:
        address, size = read_address(self._c_view), self._type_._c_use()
        return _ortet.memory_at(address and address + at * size, size)

    @property
    def contents(self) -> Any:
        return self._type_._c_over(self._c_item(0), self)

    @contents.setter
    def contents(self, target: Any) -> None:
        if not isinstance(target, self._type_):
            raise TypeError(f"expected {self._type_.__name__} instead of {type(target).__name__}")
        write_address(self._c_view, self, addressof(target), target)

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, slice):
            return self._type_._c_get(self._c_item(index(key)), self)
        step = 1 if key.step is None else key.step
        if step == 0:
            raise ValueError("slice step cannot be zero")
        if key.start is None and step < 0:
            raise ValueError("slice start is required for step < 0")
        if key.stop is None:
            raise ValueError("slice stop is required")
        return as_text_or_list(
            self._type_, [self[at] for at in range(key.start or 0, key.stop, step)]
        )

    def __setitem__(self, key: Any, value: Any) -> None:
        self._type_._c_set(self._c_item(index(key)), self, value)

    def __delitem__(self, key: Any) -> None:
        raise TypeError("Pointer does not support item deletion")

    def __bool__(self) -> bool:
        return any(self._c_view)


def POINTER(type: Any, /) -> Any:
    """Create and return a new ctypes pointer type. Pointer types are cached."""
    if type in _pointer_type_cache:
        return _pointer_type_cache[type]
    if isinstance(type, str):
        made = PyCPointerType(f"LP_{type}", (_Pointer,), {})
        return _pointer_type_cache.setdefault(id(made), made)
    if not hasattr(type, "__mro__"):
        raise TypeError("must be a ctypes type")
    names = {"_type_": type, "__module__": sys._getframe(1).f_globals.get("__name__")}
    return _pointer_type_cache.setdefault(
        type, PyCPointerType(f"LP_{type.__name__}", (_Pointer,), names)
    )


def pointer(obj: Any, /) -> Any:
    """Create a new pointer instance, pointing to 'obj'."""
    return POINTER(type(obj))(obj)
