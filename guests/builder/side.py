"""Builds side modules: native libraries that the Python guest loads when they are imported.

They are compiled against the guest's own libc and headers, so they need no Emscripten. What they
leave undefined is looked up at run time among the symbols of guests/python/symbols.py.

    objects = cc.compile_all(files, [*side.FLAGS, "-O2", f"-I{python_headers}"])
    side.link(cc, out / "_fast.so", objects)
"""

from collections.abc import Sequence
from pathlib import Path

from . import GUESTS, zig

# Real C++ exceptions, and setjmp, in WebAssembly's standard form.
_UNWINDING = (
    *zig.feature("exception-handling"),
    *zig.feature("reference-types"),
    *("-mllvm", "-wasm-use-legacy-eh=false"),
)
EXCEPTIONS = (*_UNWINDING, "-fwasm-exceptions")
SETJMP = (*_UNWINDING, "-mllvm", "-wasm-enable-sjlj", "-D__wasm_exception_handling__")

# For every file. A symbol that is to be seen outside its library must ask for default visibility,
# as PyMODINIT_FUNC does.
FLAGS = ("-fPIC", "-fvisibility=hidden", "-DNDEBUG")

# The one C++ runtime has the ABI of Emscripten's, which wheels need.
_LIBCXX = {"ABI_VERSION": "2", "ABI_NAMESPACE": "__2", "HAS_THREADS": "1", "HAS_FILESYSTEM": "1"}
CXX_FLAGS = (
    *FLAGS,
    *EXCEPTIONS,
    *(f"-U_LIBCPP_{name}" for name in (*_LIBCXX, "DISABLE_VISIBILITY_ANNOTATIONS")),
    *(f"-D_LIBCPP_{name}={value}" for name, value in _LIBCXX.items()),
    "-U_LIBCXXABI_DISABLE_VISIBILITY_ANNOTATIONS",
    "-D_LIBCPP_HAS_THREAD_API_PTHREAD=1",
)

MARK = GUESTS / "common/own_abi.c"
_LINK = ("-shared", "--experimental-pic", "--unresolved-symbols=import-dynamic", "-Bsymbolic")


def link(
    cc: zig.Toolchain, out: Path, inputs: Sequence[str | Path], *, own_abi: bool = True
) -> None:
    """`inputs` are objects, archives, the linker's flags, and other side modules that this one
    needs. Those are looked for in the folders of `-rpath $ORIGIN/...`, beside it, and in the
    guest's lib/native. Without `own_abi` it is given Emscripten's libc and the C API of 3.14, as a
    wheel is."""
    marks = [cc.compile(MARK, FLAGS)] if own_abi else []
    out.parent.mkdir(parents=True, exist_ok=True)
    cc.run("wasm-ld", *_LINK, "--strip-all", "-o", out, *marks, *inputs)
    out.chmod(0o644)
