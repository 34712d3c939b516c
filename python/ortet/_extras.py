"""The optional packages."""

import importlib.util


def require(package: str, extra: str) -> None:
    if not importlib.util.find_spec(package):
        raise ModuleNotFoundError(
            f"this needs the package {package}, which comes with the extra ortet[{extra}]: "
            f"in Ortet's folder, run pip install '.[{extra}]'",
            name=package,
        )
