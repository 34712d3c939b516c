"""Fills the gaps of a WASI build where that is possible, and says why where it is not."""

import re
import sys
import time
from typing import Any


def adapt_logging(logging: Any) -> None:
    class FirstRecord:
        """Stands for the time of the import, which for the golden image is no real time."""

        def __rsub__(self, now: int) -> int:
            logging._startTime = time.time_ns()
            return 0

    logging._startTime = FirstRecord()


def load_without_ctypes(module: Any, loader: Any) -> None:
    """For a module that would call Python's C API through ctypes, but can do without."""
    modules: dict[str, Any] = sys.modules
    ctypes, modules["ctypes"] = __import__("ctypes"), None
    try:
        loader.exec_module(module)
    finally:
        modules["ctypes"] = ctypes


_DIRECTIVE = re.compile(r"%([-_0^#]*)([0-9]{0,3})[EO]?(.?)", re.DOTALL)
_KNOWN_DIRECTIVES = frozenset("aAbBcCdDeFgGhHIjmMnprRsStTuUVwWxXyYzZ%")
_GLIBC_DIRECTIVES = {"k": "%_H", "l": "%_I", "P": "%p"}


def strftime_in_pieces(format: str, moment: Any = None) -> str:
    """time.strftime() with glibc's flags, widths and further directives."""
    moment = time.localtime() if moment is None else moment

    def expand(directive: re.Match[str]) -> str:
        flags, width, letter = directive.groups()
        if letter not in _KNOWN_DIRECTIVES and letter not in _GLIBC_DIRECTIVES:
            return directive[0]
        if letter == "s":
            text = str(int(time.mktime(moment)))
        else:
            text = time.strftime(_GLIBC_DIRECTIVES.get(letter, "%" + letter), moment)
        if letter == "P" or ("#" in flags and letter in "pZ"):
            text = text.lower()
        elif "^" in flags or ("#" in flags and letter in "aAbBh"):
            text = text.upper()
        size, padding = len(text), " "
        if text.strip().isdigit():
            padding = " " if letter in "ekls" else "0"
            text = str(int(text))
        if style := flags.replace("^", "").replace("#", "")[-1:]:
            padding = "0" if style == "0" else " "
        return text.rjust(max(0 if style == "-" else size, int(width or 0)), padding)

    return _DIRECTIVE.sub(expand, format)
