"""Pointers to functions. Only Python's callables have addresses, and the few that ctypes needs."""

from collections.abc import Callable
from operator import index
from typing import Any
from weakref import WeakValueDictionary

import _ortet
from _ortetlib.concurrency import scheduler

from .data import NO_LIBRARIES, POINTER_SIZE, CType, _CData, read_address, write_address
from .pointers import CArgObject, address_in
from .simple import WIDE, PyCSimpleType, holds_address, text_at

_errno = 0


class ArgumentError(Exception):
    __module__ = "ctypes"


class _Code:
    """Its id() serves as the address of a function."""

    by_address: WeakValueDictionary[int, Any] = WeakValueDictionary()

    def __init__(self, function: Callable[..., Any], is_callback: bool = False) -> None:
        self.function, self.is_callback = function, is_callback
        self.by_address[id(self)] = self


def _move(to: Any, source: Any, size: int) -> int:
    if size:
        _ortet.memory_at(address_in(to)[0], size)[:] = _string_at(source, size)
    return address_in(to)[0]


def _fill(to: Any, byte: int, size: int) -> int:
    if size:
        _ortet.memory_at(address_in(to)[0], size)[:] = bytes([byte & 0xFF]) * size
    return address_in(to)[0]


def _string_at(source: Any, size: int, width: int = 1) -> bytes:
    address, _kept = address_in(source)
    if size < -1:
        raise SystemError("Negative size passed to PyBytes_FromStringAndSize")
    if size == -1:
        return text_at(address, width)
    return bytes(_ortet.memory_at(address, size * width)) if size else b""


def _cast(value: Any, _: Any, cls: Any) -> Any:
    made = cls() if isinstance(cls, CType) else None
    if made is None or not holds_address(made):
        name = getattr(cls, "__name__", type(cls).__name__)
        raise TypeError(f"cast() argument 2 must be a pointer type, not {name}")
    write_address(made._c_view, made, *address_in(value))
    return made


_BUILT_IN = [
    _Code(each)
    for each in (
        _move,
        _fill,
        _string_at,
        lambda at, size: _string_at(at, size, 4).decode(*WIDE),
        _cast,
    )
]
_memmove_addr, _memset_addr, _string_at_addr, _wstring_at_addr, _cast_addr = map(id, _BUILT_IN)


def _raise_in_thread(ident: Any, kind: Any) -> int:
    """PyThreadState_SetAsyncExc, which is the usual way to end a thread that overruns."""
    ident, kind = (getattr(each, "value", each) if each else None for each in (ident, kind))
    found = [strand for strand in (scheduler.main, *scheduler.threads) if strand.ident == ident]
    for strand in found:
        strand.to_raise = kind() if isinstance(kind, type) else kind
        _ortet.look_soon()
    return len(found)


_SYMBOLS = {"PyThreadState_SetAsyncExc": _Code(_raise_in_thread)}


def _as_declared(cls: Any, value: Any) -> Any:
    """The value as it would come out at the other side of a call."""
    made = cls.__new__(cls)
    if holds_address(made) and isinstance(value, _CData | CArgObject) and cls._c_format != b"<O":
        write_address(made._c_view, made, *address_in(value))
    else:
        cls._c_set(made._c_view, made, value)
    return made.value if isinstance(cls, PyCSimpleType) and cls._c_is_plain else made


class PyCFuncPtrType(CType):
    def __init__(cls, name: str, bases: Any, names: dict[str, Any], **options: Any) -> None:
        super().__init__(name, bases, names, **options)
        if bases != (_CData,):
            cls._c_size = cls._c_align = POINTER_SIZE
            cls._c_has_pointer, cls._c_format = True, b"X{}"


class CFuncPtr(_CData, metaclass=PyCFuncPtrType):
    _argtypes_: Any = None
    _restype_: Any = None
    errcheck = None

    def __init__(self, target: Any = 0, *flags: Any) -> None:
        if isinstance(target, tuple):
            if target[0] not in _SYMBOLS:
                raise AttributeError(f"undefined symbol: {target[0]}: {NO_LIBRARIES}")
            target = id(_SYMBOLS[target[0]])
        if not callable(target) and not isinstance(target, int):
            raise TypeError("argument must be callable or integer function address")
        code = _Code(target, is_callback=True) if callable(target) else None
        write_address(self._c_view, self, id(code) if code else target, code)

    def __getattr__(self, name: str) -> Any:
        return object.__getattribute__(
            self, f"_{name}_" if name in ("argtypes", "restype") else name
        )

    def __bool__(self) -> bool:
        return any(self._c_view)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} object at {id(self):#x}>"

    def __call__(self, *values: Any) -> Any:
        code = _Code.by_address.get(read_address(self._c_view))
        if code is None:
            raise OSError(NO_LIBRARIES)
        types = self.argtypes or ()
        if len(values) < len(types):
            raise TypeError(
                f"this function takes at least {len(types)} argument{'s' * (len(types) != 1)} "
                f"({len(values)} given)"
            )
        given = []
        for number, (cls, value) in enumerate(zip(types, values, strict=False), 1):
            try:
                checked = cls.from_param(value)
                keeps_form = not code.is_callback and cls._c_has_pointer
                given.append(value if keeps_form else _as_declared(cls, checked))
            except TypeError as error:
                raise ArgumentError(f"argument {number}: TypeError: {error}") from None
        if not code.is_callback:
            return code.function(*given, *values[len(types) :])
        result = code.function(*given)
        return self.restype and _as_declared(self.restype, result)


def dlopen(name: str | None, mode: int = 0, /) -> int:
    """`ctypes` opens the program itself as it is imported. That has almost no symbols."""
    if name is not None:
        raise OSError(f"{name}: cannot open shared object file: {NO_LIBRARIES}")
    return 0


def get_errno() -> int:
    return _errno


def set_errno(value: int, /) -> int:
    global _errno
    before, _errno = _errno, index(value)
    return before
