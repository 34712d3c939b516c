"""Numbers, characters and the pointers that are read as values."""

import math
import struct
from operator import index
from types import GenericAlias
from typing import Any

import _ortet

from .data import CType, _CData, read_address, write_address

WIDE = "utf-32-le", "surrogatepass"
INTEGERS = "bBhHiIlLqQ"
_CODES = "cbBhHiIlLdfuzZqQP?gOv"
_SIZES = dict(
    zip(_CODES, (1, 1, 1, 2, 2, 4, 4, 8, 8, 8, 4, 4, 8, 8, 8, 8, 8, 1, 16, 8, 2), strict=True)
)
_POINTERS = "zZPO"
_EXTENDED_BIAS = 16382


def text_at(address: int, width: int) -> bytes:
    """Up to the first character that is zero."""
    memory, size = _ortet.memory_at(address, -1), 64
    while True:
        piece = bytes(memory[: size - size % width])
        end = piece.find(bytes(width))
        while end > 0 and end % width:
            end = piece.find(bytes(width), end + 1)
        if end >= 0 or size >= len(memory):
            return piece[:end]
        size *= 4


def _pack_extended(value: float) -> bytes:
    """The x87's format, which has 64 bits of fraction with none hidden."""
    if math.isfinite(value):
        fraction, exponent = math.frexp(abs(value))
        bits, exponent = int(fraction * 2**64), exponent + _EXTENDED_BIAS if value else 0
    else:
        bits, exponent = (3 if math.isnan(value) else 2) << 62, 0x7FFF
    return struct.pack("<QH6x", bits, exponent | (math.copysign(1, value) < 0) << 15)


def _unpack_extended(view: memoryview) -> float:
    bits, top = struct.unpack_from("<QH", view)
    try:
        size = math.ldexp(bits, (top & 0x7FFF) - _EXTENDED_BIAS - 64)
    except OverflowError:
        size = math.nan if top & 0x7FFF == 0x7FFF and bits != 1 << 63 else math.inf
    return -size if top >> 15 else size


def _pack_real(code: str, value: Any) -> bytes:
    value = math.ldexp(value, 0)  # converts as C code does, which refuses text
    if code == "g":
        return _pack_extended(value)
    try:
        return struct.pack("<" + code, value)
    except OverflowError:
        return struct.pack("<f", math.copysign(math.inf, value))


def _pack_character(code: str, value: Any) -> bytes:
    if code == "u":
        if not isinstance(value, str):
            raise TypeError(f"unicode string expected instead of {type(value).__name__} instance")
        if len(value) != 1:
            raise TypeError("one character unicode string expected")
        return value.encode(*WIDE)
    if isinstance(value, int) and 0 <= value < 256:
        return bytes([value])
    if not isinstance(value, bytes | bytearray) or len(value) != 1:
        raise TypeError("one character bytes, bytearray or integer expected")
    return bytes(value)


def _point_at(code: str, value: Any) -> tuple[int, Any]:
    """An address, and what must live for as long as it is used."""
    if code == "O":
        return id(value), value
    if value is None or isinstance(value, int):
        return value or 0, None
    if code == "Z" and isinstance(value, str):
        value = (value + "\0").encode(*WIDE)
    elif code == "P":
        raise TypeError(f"'{type(value).__name__}' object cannot be interpreted as ctypes.c_void_p")
    elif code == "Z" or not isinstance(value, bytes):
        wanted = "unicode string" if code == "Z" else "bytes"
        raise TypeError(
            f"{wanted} or integer address expected instead of {type(value).__name__} instance"
        )
    return _ortet.address_of(value), value


def _follow(code: str, address: int) -> Any:
    if code == "O":
        if not address:
            raise ValueError("PyObject is NULL")
        return _ortet.object_at(address)
    if not address or code == "P":
        return address or None
    return text_at(address, 1) if code == "z" else text_at(address, 4).decode(*WIDE)


class PyCSimpleType(CType):
    _type_: str
    _c_order: Any = "little"
    _c_is_plain = False  # a field of a subclass is read as an instance, not as its value

    def __init__(cls, name: str, bases: Any, names: dict[str, Any], **options: Any) -> None:
        super().__init__(name, bases, names, **options)
        if bases == (_CData,):
            return
        if not hasattr(cls, "_type_"):
            raise AttributeError("class must define a '_type_' attribute")
        if not isinstance(code := cls._type_, str):
            raise TypeError("class must define a '_type_' string attribute")
        if len(code) != 1:
            raise ValueError(
                "class must define a '_type_' attribute which must be a string of length 1"
            )
        if code not in _CODES:
            raise AttributeError(
                "class must define a '_type_' attribute which must be\n"
                f"a single character string containing one of '{_CODES}'."
            )
        cls._c_size = cls._c_align = _SIZES[code]
        cls._c_is_plain = _SimpleCData in bases
        cls._c_has_pointer = code in _POINTERS
        letter = {"l": "q", "L": "Q"}.get(code, code)
        cls._c_format = ("<" if cls._c_order == "little" else ">").encode() + letter.encode()
        if code in INTEGERS + "fd" and cls._c_size > 1 and "_c_order" not in names:
            other = {key: names[key] for key in names if key != "__classcell__"}
            other |= {"_c_order": "big", "__qualname__": f"{name}_be"}
            swapped = type(cls)(f"{name}_be", bases, other)
            for each in cls, swapped:
                each.__ctype_le__, each.__ctype_be__ = cls, swapped  # type: ignore[attr-defined]

    def _c_read(cls, view: memoryview) -> Any:
        code = cls._type_
        if code in INTEGERS:
            return int.from_bytes(view, cls._c_order, signed=code.islower())
        if code in "fd?c":
            return struct.unpack(cls._c_format, view)[0]
        if code == "v":
            return any(view)
        if code == "g":
            return _unpack_extended(view)
        return str(view, *WIDE) if code == "u" else _follow(code, read_address(view))

    def _c_write(cls, view: memoryview, owner: Any, value: Any) -> None:
        code, size = cls._type_, cls._c_size
        if code in INTEGERS:
            view[:] = (index(value) % (1 << 8 * size)).to_bytes(size, cls._c_order)
        elif code in "fdg":
            view[:] = _pack_real(code, value)[:: 1 if cls._c_order == "little" else -1]
        elif code == "?":
            view[0] = bool(value)
        elif code == "v":
            view[:] = b"\xff\xff" if value else bytes(size)
        elif code in "cu":
            view[:] = _pack_character(code, value)
        else:
            write_address(view, owner, *_point_at(code, value))

    def _c_get(cls, view: memoryview, owner: Any) -> Any:
        return cls._c_read(view) if cls._c_is_plain else cls._c_over(view, owner)

    def _c_set(cls, view: memoryview, owner: Any, value: Any) -> None:
        if not isinstance(value, _CData) or (cls._type_ == "O" and not isinstance(value, cls)):
            cls._c_write(view, owner, value)
        else:
            super()._c_set(view, owner, value)

    def from_param(cls, value: Any, /) -> Any:
        from .pointers import address_in

        if isinstance(value, cls) or hasattr(value, "_as_parameter_"):
            return super().from_param(value)
        cls._c_use()
        try:
            if cls._type_ == "P" or (cls._type_ in "zZ" and isinstance(value, _CData)):
                address_in(value)
                return value
            return cls(value)
        except TypeError:
            raise TypeError(
                f"'{type(value).__name__}' object cannot be interpreted as ctypes.{cls.__name__}"
            ) from None


class _SimpleCData(_CData, metaclass=PyCSimpleType):
    __slots__ = ()
    __class_getitem__: Any = classmethod(GenericAlias)

    def __init__(self, *value: Any) -> None:
        if len(value) > 1:
            raise TypeError(f"__init__ expected at most 1 argument, got {len(value)}")
        if value:
            _SimpleCData.value.fset(self, value[0])  # type: ignore[attr-defined]

    @property
    def value(self) -> Any:
        cls = type(self)
        return cls._c_read(self._c_view[: cls._c_size])

    @value.setter
    def value(self, value: Any) -> None:
        cls = type(self)
        cls._c_write(self._c_view[: cls._c_size], self, value)

    def __bool__(self) -> bool:
        return any(self._c_view)

    def __repr__(self) -> str:
        if type(self)._c_is_plain:
            return f"{type(self).__name__}({self.value!r})"
        return f"<{type(self).__name__} object at {id(self):#x}>"


def character_code(cls: Any) -> str:
    """The code of c_char or c_wchar, whose runs are read as text; else nothing."""
    return cls._type_ if isinstance(cls, PyCSimpleType) and cls._type_ in "cu" else ""


def holds_address(data: Any) -> bool:
    cls = type(data)
    return bool(cls._c_has_pointer and not cls._c_shape and not hasattr(cls, "_c_fields"))
