"""Arrays. Those of characters are also text."""

from collections.abc import Iterator
from operator import index
from types import GenericAlias
from typing import Any

from .data import CType, _CData, is_concrete
from .simple import WIDE, character_code


def _read_text(code: str, view: memoryview) -> bytes | str:
    return bytes(view).partition(b"\0")[0] if code == "c" else str(view, *WIDE).partition("\0")[0]


def _write_text(view: memoryview, data: bytes, end: bytes) -> None:
    data = (data + end)[: len(view)]
    view[: len(data)] = data


def _set_value(self: Any, value: Any) -> None:
    is_wide = character_code(self._type_) == "u"
    if not isinstance(value, str if is_wide else bytes):
        wanted = "unicode string" if is_wide else "bytes"
        raise TypeError(f"{wanted} expected instead of {type(value).__name__} instance")
    data = value.encode(*WIDE) if isinstance(value, str) else value
    if len(data) > len(self._c_view):
        raise ValueError("string too long" if is_wide else "byte string too long")
    _write_text(self._c_view, data, bytes(self._type_._c_size))


def _set_raw(self: Any, value: Any) -> None:
    data = bytes(memoryview(value))
    if len(data) > len(self._c_view):
        raise ValueError("byte string too long")
    _write_text(self._c_view, data, b"")


_VALUE = property(lambda self: _read_text(self._type_._type_, self._c_view), _set_value)
_RAW = property(lambda self: bytes(self._c_view), _set_raw)


def as_text_or_list(item_type: Any, items: list[Any]) -> Any:
    code = character_code(item_type) if getattr(item_type, "_c_is_plain", False) else ""
    return (b"" if code == "c" else "").join(items) if code else items


class PyCArrayType(CType):
    _type_: Any
    _length_: int

    def __init__(cls, name: str, bases: Any, names: dict[str, Any], **options: Any) -> None:
        super().__init__(name, bases, names, **options)
        if bases == (_CData,):
            return
        if not hasattr(cls, "_length_"):
            raise AttributeError("class must define a '_length_' attribute")
        if not isinstance(cls._length_, int):
            raise TypeError("The '_length_' attribute must be an integer")
        if cls._length_ < 0:
            raise ValueError("The '_length_' attribute must not be negative")
        if cls._length_ >> 63:
            raise OverflowError("The '_length_' attribute is too large")
        if not hasattr(cls, "_type_"):
            raise AttributeError("class must define a '_type_' attribute")
        if not is_concrete(item := cls._type_):
            raise TypeError("_type_ must have storage info")
        cls._c_size, cls._c_align = item._c_use() * cls._length_, item._c_align
        if cls._c_size >> 63:
            raise OverflowError("array too large")
        cls._c_format, cls._c_shape = item._c_format, (cls._length_, *item._c_shape)
        cls._c_has_pointer = item._c_has_pointer
        if code := character_code(item):
            cls.value = names.get("value", _VALUE)
            if code == "c":
                cls.raw = names.get("raw", _RAW)

    def _c_get_field(cls, view: memoryview, owner: Any) -> Any:
        code = character_code(cls._type_)
        return _read_text(code, view) if code else cls._c_get(view, owner)

    def _c_set_field(cls, view: memoryview, owner: Any, value: Any) -> None:
        code = character_code(cls._type_)
        if not code:
            cls._c_set(view, owner, value)
            return
        if code == "c" and not isinstance(value, bytes):
            raise TypeError(f"expected bytes, {type(value).__name__} found")
        if code == "u" and not isinstance(value, str):
            raise TypeError(f"unicode string expected instead of {type(value).__name__} instance")
        value = value.partition(b"\0")[0] if code == "c" else value
        if len(value) > cls._length_:
            kind = "bytes" if code == "c" else "string"
            raise ValueError(f"{kind} too long ({len(value)}, maximum length {cls._length_})")
        _write_text(view, value if code == "c" else value.encode(*WIDE), bytes(cls._type_._c_size))


class Array(_CData, metaclass=PyCArrayType):
    __slots__ = ()
    __class_getitem__: Any = classmethod(GenericAlias)
    _type_: Any
    _length_: int

    def __init__(self, *items: Any) -> None:
        for at, item in enumerate(items):
            self[at] = item

    def __len__(self) -> int:
        return self._length_

    def _c_item(self, key: Any) -> memoryview:
        if not hasattr(key, "__index__"):
            raise TypeError("indices must be integers")
        at, size = index(key), self._type_._c_size
        at += self._length_ if at < 0 else 0
        if not 0 <= at < self._length_:
            raise IndexError("invalid index")
        return self._c_view[at * size : (at + 1) * size]

    def __getitem__(self, key: Any) -> Any:
        read = self._type_._c_get
        if not isinstance(key, slice):
            return read(self._c_item(key), self)
        if character_code(self._type_) == "c":
            return bytes(self._c_view[: self._length_][key])
        places = range(self._length_)[key]
        return as_text_or_list(self._type_, [read(self._c_item(at), self) for at in places])

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(self._length_))

    def __setitem__(self, key: Any, value: Any) -> None:
        write = self._type_._c_set
        if not isinstance(key, slice):
            write(self._c_item(key), self, value)
            return
        places = range(self._length_)[key]
        if len(places) != len(value):
            raise ValueError("Can only assign sequence of same size")
        for number, at in enumerate(places):
            write(self._c_item(at), self, value[number])

    def __delitem__(self, key: Any) -> None:
        raise TypeError("Array does not support item deletion")
