"""Structures and unions."""

from collections.abc import Sequence
from operator import index
from typing import Any, Self

from .data import CType, _CData, is_concrete
from .simple import INTEGERS, PyCSimpleType


class CField:
    def __init__(self, type: Any, offset: int, bits: int = 0, shift: int = 0) -> None:
        self._type, self._offset, self._bits, self._shift = type, offset, bits, shift
        self._place = slice(offset, offset + type._c_size)
        self._read = getattr(type, "_c_get_field", type._c_get)
        self._write = getattr(type, "_c_set_field", type._c_set)

    @property
    def offset(self) -> int:
        return self._offset

    @property
    def size(self) -> int:
        return self._bits << 16 | self._shift if self._bits else self._type._c_size

    def moved(self, distance: int) -> Self:
        return type(self)(self._type, self._offset + distance, self._bits, self._shift)

    def _view_in(self, record: Any) -> memoryview:
        if not isinstance(record, _CData):
            raise TypeError("not a ctype instance")
        return record._c_view[self._place]

    def __get__(self, record: Any, owner: Any = None) -> Any:
        if record is None:
            return self
        view = self._view_in(record)
        if not self._bits:
            return self._read(view, record)
        value = self._type._c_read(view) >> self._shift & (1 << self._bits) - 1
        if self._type._type_ == "?":
            return bool(value)
        return value - (value >> self._bits - 1 << self._bits) * self._type._type_.islower()

    def __set__(self, record: Any, value: Any) -> None:
        view = self._view_in(record)
        if not self._bits:
            self._write(view, record, value)
            return
        mask = (1 << self._bits) - 1 << self._shift
        whole = self._type._c_read(view) & ~mask | index(value) << self._shift & mask
        self._type._c_write(view, record, whole)

    def __delete__(self, record: Any) -> None:
        raise TypeError("can't delete attribute")

    def __repr__(self) -> str:
        start = f"<Field type={self._type.__name__}, ofs={self._offset}"
        return start + (
            f":{self._shift}, bits={self._bits}>" if self._bits else f", size={self.size}>"
        )


def _read_entry(number: int, entry: Any) -> tuple[str, Any, int]:
    if not isinstance(entry, tuple) or len(entry) not in (2, 3) or not isinstance(entry[0], str):
        raise TypeError("'_fields_' must be a sequence of (name, C type) pairs")
    name, kind, *width = entry
    if not is_concrete(kind):
        raise TypeError(f"second item in _fields_ tuple (index {number}) must be a C type")
    if width and not (isinstance(kind, PyCSimpleType) and kind._type_ in INTEGERS + "?"):
        raise TypeError(f"bit fields not allowed for type {kind.__name__}")
    if width and not 0 < index(width[0]) <= 8 * kind._c_size:
        raise ValueError(f"number of bits invalid for bit field {name!r}")
    return name, kind, width[0] if width else 0


def _setting(cls: type, name: str) -> int:
    value = getattr(cls, name, 0)
    if not isinstance(value, int) or value < 0:
        raise ValueError(f"{name} must be a non-negative integer")
    return value


def _padding(size: int) -> str:
    return f"{size}x" if size > 1 else "x" * size


class RecordType(CType):
    _c_fields: tuple[str, ...] = ()  # in the order that the constructor takes them
    _c_is_final = False
    _c_is_union = False

    def __init__(cls, name: str, bases: Any, names: dict[str, Any], **options: Any) -> None:
        super().__init__(name, bases, names, **options)
        if bases == (_CData,) or "_abstract_" in names:
            return
        if is_concrete(cls.__base__):
            cls.__base__._c_use()  # type: ignore[union-attr]
        else:
            cls._c_size = 0
        cls._c_is_final = False
        if "_fields_" in names:
            cls._fields_ = names["_fields_"]  # a metaclass may swap their bytes

    def _c_use(cls) -> int:
        if not cls._c_is_final and cls._c_size is not None:
            cls._c_is_final = True
        return super()._c_use()

    def __setattr__(cls, name: str, value: Any) -> None:
        if name == "_fields_":
            cls._c_lay_out(value)
        super().__setattr__(name, value)

    def _c_lay_out(cls, entries: Sequence[Any]) -> None:
        if not hasattr(entries, "__len__"):
            raise TypeError("'_fields_' must be a sequence of pairs")
        if cls._c_is_final:
            raise AttributeError("_fields_ is final")
        if cls._c_size is None:
            raise TypeError("ctypes state is not initialized")
        pack, is_swapped = _setting(cls, "_pack_"), hasattr(cls, "_swappedbytes_")
        size, align = cls._c_size, max(cls._c_align, _setting(cls, "_align_"))
        end = size
        unit = used = 0  # the bits of the integer that bit fields are filling, and those taken
        format = "T{"
        for number, entry in enumerate(entries):
            name, kind, bits = _read_entry(number, entry)
            if kind is cls:
                raise AttributeError("Structure or union cannot contain itself")
            width, own_align = kind._c_use(), min(pack or kind._c_align, kind._c_align)
            if cls._c_is_union:
                end = unit = 0
            if bits and unit and used + bits <= max(unit, 8 * width):
                end += max(0, width - unit // 8)
                unit = max(unit, 8 * width)
            else:
                format += _padding(-end % own_align)
                end += -end % own_align + width
                unit, used = 8 * width if bits else 0, 0
            shift = unit - used - bits if is_swapped else used
            setattr(cls, name, CField(kind, end - width, bits, shift))
            used += bits
            size, align = max(size, end), max(align, own_align)
            shape = f"({','.join(map(str, kind._c_shape))})" if kind._c_shape else ""
            format += f"{shape}{kind._c_format.decode()}:{name}:"
            cls._c_fields += (name,)
            cls._c_has_pointer |= kind._c_has_pointer
        cls._c_size, cls._c_align, cls._c_is_final = size + -size % align, align, True
        cls._c_format = b"B" if cls._c_is_union else f"{format}{_padding(-size % align)}}}".encode()
        cls._c_adopt(cls, 0)

    def _c_adopt(cls, holder: Any, offset: int) -> None:
        """Makes the members of the holder's anonymous fields this class's own."""
        names = getattr(holder, "_anonymous_", ())
        if not hasattr(names, "__iter__"):
            raise TypeError("_anonymous_ must be a sequence")
        for name in names:
            field = getattr(holder, name)
            if not isinstance(field, CField):
                raise AttributeError(f"'{name}' is specified in _anonymous_ but not in _fields_")
            for member in field._type._c_fields:
                if member not in getattr(field._type, "_anonymous_", ()):
                    setattr(cls, member, getattr(field._type, member).moved(offset + field.offset))
            cls._c_adopt(field._type, offset + field.offset)


class PyCStructType(RecordType):
    pass


class UnionType(RecordType):
    _c_is_union = True


def _fill(self: Any, /, *values: Any, **named: Any) -> None:
    names = type(self)._c_fields
    if len(values) > len(names):
        raise TypeError("too many initializers")
    for name, value in zip(names, values, strict=False):
        if name in named:
            raise TypeError(f"duplicate values for field {name!r}")
        setattr(self, name, value)
    for name, value in named.items():
        setattr(self, name, value)


class Structure(_CData, metaclass=PyCStructType):
    __slots__ = ()
    __init__ = _fill


class Union(_CData, metaclass=UnionType):
    __slots__ = ()
    __init__ = _fill
