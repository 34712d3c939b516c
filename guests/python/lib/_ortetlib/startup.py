"""Prepares the golden image."""

import builtins
import itertools
import os
import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import _ortet

from . import MODULES_AT_LAUNCH, display, environments, imports, runs, streams
from .concurrency import loop
from .host import objects, toolbox
from .process import children, programs

# They cost a sandbox nothing until it uses them.
_PRELOADED = """
    abc argparse array ast asyncio base64 binascii bisect calendar cmath codecs collections
    collections.abc concurrent.futures.thread contextlib contextvars copy csv dataclasses datetime
    decimal difflib enum fnmatch fractions functools glob gzip hashlib heapq hmac html inspect io
    itertools json logging math numbers operator os pathlib pickle platform pprint queue random re
    runpy secrets shlex shutil sqlite3 statistics string struct tempfile textwrap threading time
    traceback types typing unicodedata unittest urllib.request uuid warnings weakref zipfile zlib
    zoneinfo _strptime encodings.idna encodings.ascii encodings.cp437
    encodings.latin_1 encodings.utf_8_sig
""".split()

# Between them they take each path that small runs take.
_WARM_UP = [
    "1+1",
    "x = [1, 2.5, 'a', None, (True, b'')]\n{'k': x, 'n': len(x)}",
    "import json\nprint(end='')\njson.loads(json.dumps({'a': [1]}))",
    "def f(n):\n    return sum(i * i for i in range(n) if i % 2)\nf'{f(9):>4}', sorted([2, 1])",
    "class C:\n    pass\nC()",
    "import asyncio\nawait asyncio.sleep(0)",
    "x[9]",
    "undefined_name",
]
_WARM_UP_ROUNDS = 4


def start() -> Any:
    """Returns the function to call when a sandbox needs new randomness, or None."""
    children.install()
    programs.install()
    runs.install()
    streams.install()
    objects.install()
    sys.modules["tools"] = toolbox.make_module()
    vars(builtins).update(display=display.display, store=objects.store, tools=sys.modules["tools"])
    for name in _PRELOADED:
        import_module(name)
    if not find_spec("_ortet_preload"):
        return None
    return getattr(import_module("_ortet_preload"), "reseed", None)


def warm_up_programs() -> list[str]:
    return _WARM_UP * _WARM_UP_ROUNDS


def seal() -> None:
    names = vars(sys.modules["__main__"])
    kept = {name: value for name, value in names.items() if name.startswith("__")}
    names.clear()
    names.update(kept)
    runs.configure(None, None, None, None)
    loop.name_of_runs = None
    vars(sys.modules["threading"])["_counter"] = itertools.count(1).__next__

    # Only now: under this name, the modules above would have looked for others that are absent.
    sys.platform = "linux"
    sys.path[:] = ["", *filter(os.path.isdir, sys.path)]
    loaded = {name.partition(".")[0] for name in sys.modules}
    imports.preloaded.update(loaded - MODULES_AT_LAUNCH - set(sys.builtin_module_names))
    environments.install()
    brought = imports.preloaded & {
        name.removesuffix(".py") for name in os.listdir(environments.OWN_PACKAGES)
    }
    installed = environments.INSTALLED + "/"
    vars(builtins)["__import__"] = _ortet.watch_imports(imports.preloaded, brought, installed)
