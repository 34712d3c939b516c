"""How clang-tidy compiles the guests' C, which CMake's database does not cover.

A new guest that includes third-party headers adds a line to PACK_FLAGS.
"""

import functools
import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

GUESTS = Path(__file__).resolve().parent.parent / "guests"
sys.path.insert(0, str(GUESTS))


def module(name: str) -> Any:
    return importlib.import_module(name)


def python_flags(scratch: Path) -> list[str]:
    (scratch / "modules.inc").touch()
    sqlite = module("python.recipe").sqlite_headers()
    flags = module("python.interpreter").core_flags(module("python.recipe").headers())
    native = module("python.native")
    flags += [f"-I{native.compatibility_headers()}", native.SUFFIXES_DEFINE, "-mexception-handling"]
    return [*flags, "-DPy_BUILD_CORE", f"-I{scratch}", f"-I{sqlite}"]


def js_flags(scratch: Path) -> list[str]:
    quickjs = module("js.recipe").quickjs()
    libraries = module("js.c_libraries")
    headers = [flag for file in libraries.USES for flag in libraries.headers_for(file)]
    folders = [
        f"-I{quickjs}",
        f"-I{module('js.recipe').HERE}/src",
        *headers,
        *module("js.icu").include_flags(),
    ]
    return ["-std=gnu23", "-D_GNU_SOURCE", "-funsigned-char", *folders]


def science_flags(scratch: Path) -> list[str]:
    numpy = module("science.numpy_build")
    tree = numpy.tree(module("builder.sources").unpack("numpy"))
    internal = ["-DNPY_INTERNAL_BUILD", f"-I{numpy.headers(tree)}"]
    internal += [f"-I{tree}/numpy/_core/{name}" for name in (".", "src/npymath", "src/common")]
    internal += [f"-idirafter{numpy.headers(tree)}/numpy", f"-I{numpy.OURS}"]
    return [*python_flags(scratch), "-UPy_BUILD_CORE", *internal]


def plain_flags(scratch: Path) -> list[str]:
    return ["-D_GNU_SOURCE", f"-I{module('python.recipe').sqlite_headers()}"]


PACK_FLAGS: dict[str, Callable[[Path], list[str]]] = {
    "python": python_flags,
    "js": js_flags,
    "science": science_flags,
}


@functools.cache
def pack_flags(pack: str, scratch: Path) -> list[str]:
    scratch.mkdir(parents=True, exist_ok=True)
    libc = module("builder.zig").toolchain().root / "lib/libc/include"
    folders = [f"-idirafter{libc / 'wasm-wasi-musl'}", f"-idirafter{libc / 'generic-musl'}"]
    flags = [*PACK_FLAGS.get(pack, plain_flags)(scratch), *folders]
    # As system headers, other people's code is exempt from our checks.
    flags = [f"-isystem{flag[2:]}" if flag.startswith("-I") else flag for flag in flags]
    return ["--target=wasm32-wasip1", "-msimd128", "-nostdlibinc", f"-I{GUESTS}", *flags]


def shell_flags(file: Path) -> list[str]:
    """This pack has a C library of its own."""
    recipe = module("shell.recipe")
    if file.parent.name == "libc":
        flags = recipe.musl.layer_flags()
    elif file.name.startswith("bash_"):
        flags = recipe.bash_flags(recipe.bash_build())
    else:
        more = recipe.utilities.iconv_flags()
        flags = [*more, *recipe.git.our_flags(), *recipe.others.own_flags()]
    target = [flag for flag in recipe.toolchain.TARGET if flag != "-nostdinc"]
    return [*target, "-nostdlibinc", "-msimd128", "-mexception-handling", *flags]


def flags_for(file: Path, scratch: Path) -> list[str]:
    """`file` is relative to the checkout."""
    pack = file.parts[1] if file.parts[0] == "guests" else "common"
    if file.parent.name == "native":  # the tests' extension modules too
        pack = "python"
    if pack == "shell" or file.name == "locker.c":
        return shell_flags(file)
    return pack_flags(pack, scratch / pack)
