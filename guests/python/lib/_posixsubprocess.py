"""`subprocess` imports this on Linux. _ortetlib.children starts its programs another way."""

from typing import NoReturn


def fork_exec(*arguments: object) -> NoReturn:
    raise NotImplementedError("this sandbox has no _posixsubprocess.fork_exec; use subprocess")
