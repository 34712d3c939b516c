"""`subprocess` imports this on Linux. Here _ortetlib starts its programs another way."""

from typing import NoReturn


def fork_exec(*arguments: object) -> NoReturn:
    raise NotImplementedError("this sandbox has no _posixsubprocess.fork_exec; use subprocess")
