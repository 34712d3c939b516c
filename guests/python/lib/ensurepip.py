"""pip is among the guest's own packages, so a virtual environment needs only its commands."""

import sys

from _ortetlib import environments

__all__ = ["bootstrap", "version"]


def version() -> str:
    """Returns the version of pip."""
    return __import__("pip").__version__  # type: ignore[no-any-return]


def bootstrap(**options: object) -> None:
    """Gives a virtual environment its `pip` commands."""
    if sys.prefix != sys.base_prefix:
        for name in environments.PIP_COMMANDS:
            environments.write_command(f"{sys.prefix}/bin/{name}")


if __name__ == "__main__":
    if "--version" in sys.argv:
        print("pip", version())
    else:
        bootstrap()
