"""The public modules below `ortet`, which need the extras."""

import importlib

from support import ROOT

from .python import names_of


def entries():
    package = ROOT / "python/ortet"
    for file in [*package.glob("[!_]*.py"), *package.glob("[!_]*/[!_]*.py"), package / "ray"]:
        name = ".".join(file.relative_to(package.parent).with_suffix("").parts)
        yield from names_of(importlib.import_module(name))
