"""The standard library as the guest sees it, and the modules frozen into the interpreter."""

import pprint
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from builder import BuildError, words, zig
from builder.cache import files_under, step

from . import config, interpreter
from .bytecode import Compiler

# What needs a screen or a terminal, the tests, and what installers.py and lib/ have in other forms.
LEFT_OUT = words("""
    test/* idlelib/* tkinter/* turtle.py turtledemo/* ensurepip/* venv/* pydoc_data/topics.py
    curses/* __phello__/* __hello__.py site-packages/*
""")
APPEND = ".append.py"

GETPATH_DEFINES = {
    "PYTHONPATH": "",
    "PREFIX": config.PREFIX,
    "EXEC_PREFIX": config.PREFIX,
    "VERSION": config.VERSION,
    "VPATH": "",
    "PLATLIBDIR": "lib",
    "PYTHONFRAMEWORK": "",
}


@step
def library(out: Path, compiler: Compiler, source: Path, tzdata: Path) -> None:
    files = {
        name: path.read_bytes()
        for name, path in files_under(source / "Lib").items()
        if not any(fnmatchcase(name, pattern) for pattern in LEFT_OUT)
    }
    numbers = {name: value for name, value in config.DEFINES.items() if isinstance(value, int)}
    variables = pprint.pformat({**numbers, **config.VARIABLES})
    files[f"_sysconfigdata__wasi_{config.MULTIARCH}.py"] = (
        f"build_time_vars = {variables}\n".encode()
    )
    files["lib-dynload/README"] = (
        b"Every extension module is built in. Start-up looks for this folder.\n"
    )
    files |= {f"site-packages/{n}": path.read_bytes() for n, path in files_under(tzdata).items()}
    compiler.install(out, {f"{config.LIBRARY}/{name}": text for name, text in files.items()})


def overlaid(original: Path, overlay: Path) -> dict[str, bytes]:
    """The files that an overlay adds or replaces. X.append.py goes at the end of X.py."""
    files = {}
    for name, path in files_under(overlay).items():
        if name.endswith(APPEND):
            target = name.removesuffix(APPEND) + ".py"
            if not (original / target).is_file():
                raise BuildError(f"{path} has no {target} to be appended to")
            files[target] = (original / target).read_bytes() + b"\n\n" + path.read_bytes()
        else:
            files[name] = path.read_bytes()
    return files


@step
def changes(out: Path, compiler: Compiler, files: Mapping[str, bytes]) -> None:
    compiler.install(out, {f"{config.LIBRARY}/{name}": text for name, text in files.items()})


def frozen_sources(source: Path, changed: Mapping[str, bytes]) -> dict[str, bytes]:
    """By module name. A frozen module hides its file, so it must carry the overlay too."""
    texts = {
        "getpath": (source / "Modules/getpath.py").read_bytes(),
        "frozen_only": (source / "Tools/freeze/flag.py").read_bytes(),
    }
    table = (source / "Python/frozen.c").read_text()
    for module in re.findall(r'#include "frozen_modules/(.+)\.h"', table):
        stem = module.replace(".", "/")
        for name in f"{stem}.py", f"{stem}/__init__.py":
            if (source / "Lib" / name).exists():
                texts[module] = changed.get(name) or (source / "Lib" / name).read_bytes()
    return texts


@step
def frozen(
    out: Path,
    cc: zig.Toolchain,
    compiler: Compiler,
    source: Path,
    include: Path,
    texts: Mapping[str, bytes],
) -> None:
    folder = out / "Python/frozen_modules"
    folder.mkdir(parents=True)
    compiled = compiler.marshal({f"<frozen {module}>": text for module, text in texts.items()})
    for module in texts:
        numbers = ",".join(map(str, compiled[f"<frozen {module}>"][1]))
        array = f"const unsigned char _Py_M__{module.replace('.', '_')}[] = {{{numbers}}};\n"
        (folder / f"{module}.h").write_text(array)
    flags = [*interpreter.core_flags(include), "-DPy_BUILD_CORE", "-Os", "-w"]
    flags += [f"-I{out}", f"-I{out}/Python"]
    flags += [f'-D{name}="{value}"' for name, value in GETPATH_DEFINES.items()]
    files = [source / "Python/frozen.c", source / "Modules/getpath.c"]
    cc.archive(out / "lib.a", cc.compile_all(files, flags))
