"""What lets the interpreter load native libraries: the loader, its symbols, and the C++ runtime."""

import re
from collections.abc import Sequence
from pathlib import Path

from builder import GUESTS, side, sources, wasm, words, zig
from builder.cache import step

from . import config, interpreter, stdlib, symbols

SOURCES = GUESTS / "python/src/native"
UNWINDER = SOURCES / "unwind.c"
# What the sources include from other folders.
HEADERS = [GUESTS / "library_abi.h", GUESTS / "abi.h", interpreter.OPEN_FLAGS]
FOLDER = "lib/native"

_PLATFORMS = ("pyemscripten_2026_0_wasm32", "pyodide_2026_0_wasm32")
_INTERFACES = ("cp314-cp314", *(f"cp3{n}-abi3" for n in range(14, 1, -1)), "cp314-none", "py3-none")
_TAGGED_SUFFIXES = (".cpython-314-wasm32-emscripten.so", f".{config.SOABI}.so")

# See src/packages/native.h. The first tag is the one that messages name.
MANIFEST = {
    "wheel_tags": [f"{python}-{platform}" for platform in _PLATFORMS for python in _INTERFACES],
    "extension_suffixes": _TAGGED_SUFFIXES,
}

SUFFIXES_DEFINE = "-DSUFFIXES=" + ",".join(f'"{s}"' for s in (*_TAGGED_SUFFIXES, ".abi3.so", ".so"))
LINK_FLAGS = ("-Wl,--export-table", "-Wl,--growable-table")

_CXXABI = words("""
    abort_message cxa_aux_runtime cxa_default_handlers cxa_demangle cxa_exception
    cxa_exception_storage cxa_guard cxa_handlers cxa_personality cxa_thread_atexit cxa_virtual
    fallback_malloc private_typeinfo stdlib_exception stdlib_new_delete stdlib_stdexcept
    stdlib_typeinfo
""")

# libc++ takes WASI for musl, and copies another way after this answer.
_NO_COPY_RANGE = """#include <errno.h>
static long copy_file_range(...) { return errno = ENOSYS, -1; }
"""


@step
def loader(out: Path, cc: zig.Toolchain, include: Path, core: Path, compat: Path) -> None:
    """lib.a, for the interpreter, and `offered`, the names that it has for wheels."""
    flags = [*interpreter.core_flags(include), "-Os", f"-I{SOURCES}", f"-I{HEADERS[0].parent}"]
    flags += [f"-isystem{compat}", SUFFIXES_DEFINE, "-Wall", "-Wno-deprecated-declarations"]
    shims = [SOURCES / "api314.c", SOURCES / "emscripten.c"]
    offered = symbols.write_table(out, cc, flags, core) + symbols.shims_in(shims)
    (out / "offered").write_text("\n".join(offered))
    files = [SOURCES / "loader.c", *shims, out / "table.c"]
    cc.archive(out / "lib.a", cc.compile_all(files, flags))


def _cxx_runtime(out: Path, cc: zig.Toolchain) -> None:
    """libc++ and libc++abi from zig's sources, with the ABI of Emscripten's."""
    lib = cc.root / "lib"
    files = [lib / f"libcxxabi/src/{name}.cpp" for name in _CXXABI]
    files += [f for f in lib.glob("libcxx/src/*.cpp") if f.name != "new.cpp"]
    files += [*lib.glob("libcxx/src/ryu/*.cpp"), *lib.glob("libcxx/src/filesystem/*.cpp")]
    files.append(lib / "libunwind/src/Unwind-wasm.c")
    folders = ("libcxxabi/include", "libcxx/src", "libcxx/libc", "libunwind/include")

    (out / "copy.h").write_text(_NO_COPY_RANGE)

    def flags(file: Path) -> list[str]:
        own = [*side.CXX_FLAGS, "-Os", "-w", *(f"-I{lib / folder}" for folder in folders)]
        if file.suffix == ".c":
            return [*own, "-fvisibility=default", "-D_LIBUNWIND_HIDE_SYMBOLS"]
        own += ["-std=c++23", "-D_LIBCPP_BUILDING_LIBRARY", "-DLIBCXX_BUILDING_LIBCXXABI"]
        own += ["-DLIBC_NAMESPACE=__llvm_libc"]
        if file.parent.parent.name == "libcxxabi":
            own += ["-D_LIBCXXABI_BUILDING_LIBRARY", "-D_LIBCXXABI_HAS_NO_THREADS"]
        if file.name == "operations.cpp":
            own += ["-include", str(out / "copy.h")]
        return own

    side.link(cc, out / FOLDER / "libc++.so", cc.compile_all(files, flags, "the C++ runtime"))
    (out / "copy.h").unlink()


@step
def runtime_libraries(out: Path, cc: zig.Toolchain, unwinder: Path, mark: Path) -> None:
    """A layer of the guest's files, with libc++.so and libunwind.so."""
    _cxx_runtime(out, cc)
    files = [unwinder, cc.root / "lib/libc/wasi/libc-top-half/musl/src/setjmp/wasm32/rt.c"]
    flags = [*side.FLAGS, *side.EXCEPTIONS, "-Os", "-fvisibility=default"]
    side.link(cc, out / FOLDER / "libunwind.so", cc.compile_all(files, flags))


def compatibility_headers() -> Path:
    """Their makers publish them only inside other projects."""
    return sources.unpack("numpy") / "numpy/_core/src/common/pythoncapi-compat"


@step
def lists(
    out: Path,
    source: Path,
    offered: Path,
    layers: Sequence[Path],
    built_in: Sequence[str],
    tags: Sequence[str],
) -> None:
    """The symbols, modules, projects and tags that the guest has, by which packages are judged."""
    names = set(offered.read_text().split())
    for library in (file for layer in layers for file in layer.glob(f"{FOLDER}/*.so")):
        names |= {library.name, *wasm.export_names(library.read_bytes())}
    (out / FOLDER).mkdir(parents=True)
    (out / FOLDER / "symbols").write_text("".join(f"{name}\n" for name in sorted(names)))
    (out / FOLDER / "built-in").write_text("".join(f"{name}\n" for name in built_in))

    (out / FOLDER / "tags").write_text("".join(f"{tag}\n" for tag in tags))

    standard = re.findall(r'"(\w+)",', (source / "Python/stdlib_module_names.h").read_text())
    left_out = {pattern.removesuffix("/*").removesuffix(".py") for pattern in stdlib.LEFT_OUT}
    modules = {"__main__", "tools", *standard} - left_out | {"ensurepip", "venv"}
    for layer in layers:
        modules |= {f.name.partition(".")[0] for f in layer.glob(f"{config.SITE_PACKAGES}/*")}
    (out / "lib/modules").write_text("".join(f"{name}\n" for name in sorted(modules)))
