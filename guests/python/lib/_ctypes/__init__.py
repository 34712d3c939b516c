"""The data types under `ctypes`, with the sizes and layouts of Linux on x86-64.

CPython's own module needs libffi, and would give a long and a pointer 4 bytes. Addresses are real,
so pointers, casts and memmove() work. There is no foreign function to call.
"""

from .arrays import Array
from .data import addressof, alignment, resize, sizeof
from .functions import (
    ArgumentError,
    CFuncPtr,
    _cast_addr,
    _memmove_addr,
    _memset_addr,
    _string_at_addr,
    _wstring_at_addr,
    dlopen,
    get_errno,
    set_errno,
)
from .pointers import POINTER, _Pointer, _pointer_type_cache, byref, pointer
from .records import Structure, Union
from .simple import _SimpleCData

__version__ = "1.1.0"
RTLD_LOCAL, RTLD_GLOBAL = 0, 256
SIZEOF_TIME_T = 8
FUNCFLAG_CDECL, FUNCFLAG_PYTHONAPI, FUNCFLAG_USE_ERRNO, FUNCFLAG_USE_LASTERROR = 1, 4, 8, 16

__all__ = [
    "POINTER",
    "ArgumentError",
    "Array",
    "CFuncPtr",
    "Structure",
    "Union",
    "_Pointer",
    "_SimpleCData",
    "_cast_addr",
    "_memmove_addr",
    "_memset_addr",
    "_pointer_type_cache",
    "_string_at_addr",
    "_wstring_at_addr",
    "addressof",
    "alignment",
    "byref",
    "dlopen",
    "get_errno",
    "pointer",
    "resize",
    "set_errno",
    "sizeof",
]

for _public in Array, CFuncPtr, Structure, Union, _Pointer, _SimpleCData:
    _public.__module__ = __name__
