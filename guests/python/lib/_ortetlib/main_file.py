"""`__file__` names a file that exists, or is unset.

Scripts find their folder by it, read themselves and start themselves again. So the code of a run
that mentions it is written to that file, which is taken away again as the run ends.
"""

import os
import re
import sys
from contextlib import suppress

import _ortet

_name = ""
_written: tuple[str, bytes, int] | None = None  # the path, the text and the writer


def set_name(name: str, is_given: bool) -> None:
    global _name
    _name = name
    if is_given and os.path.isfile(name):
        sys.modules["__main__"].__file__ = name
    else:
        vars(sys.modules["__main__"]).pop("__file__", None)


def offer_file(code: bytes) -> bool:
    """Returns whether later runs need it too, for a function that this one may define."""
    global _written
    path = os.path.abspath(_name)
    with suppress(OSError, ValueError):
        if os.stat(os.path.dirname(path)).st_dev == os.stat("/").st_dev:  # no folder of the host's
            with open(path, "xb") as file:
                _written = path, b"", os.getpid()
                file.write(code)
            _written = path, code, os.getpid()
    _ortet.tidy_later()
    if os.path.isfile(path):
        vars(sys.modules["__main__"]).setdefault("__file__", _name)
    return bool(re.search(rb"(?m)^(?:[ \t]|def ).*__file__", code))


def withdraw() -> None:
    """A file that the program has changed is its own."""
    global _written
    if not _written or _written[2] != os.getpid():
        return
    path, code, _ = _written
    _written = None
    with suppress(OSError), open(path, "rb") as file:
        if file.read(len(code) + 1) == code:
            os.unlink(path)
    names = vars(sys.modules["__main__"])
    if names.get("__file__") == _name:
        del names["__file__"]
