"""The `science` pack: the Python guest with numpy, pandas and matplotlib, already imported.

A guest with further extensions builds them for `target()` and hands them to `assemble()`.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

from builder import jobs, lock, sources, words, zig
from builder.cache import files_under, step
from python.bytecode import Compiler

from python import config, recipe

from . import cythonize, extension, numpy_build, pandas_build, plotting_build

HERE = Path(__file__).parent

COMPILED = words("numpy pandas matplotlib pillow contourpy kiwisolver")
WHEELS = words("python-dateutil cycler fonttools packaging pyparsing")
UNDERNEATH = words("pybind11 cppy freetype qhull libjpeg-turbo zlib")

# What is linked in, or what that holds on to from the start, with the modules of each.
BUILT_IN = {
    **{name: [name] for name in words("numpy pandas contourpy kiwisolver cycler")},
    "matplotlib": ["matplotlib", "mpl_toolkits", "pylab"],
    "pillow": ["PIL"],
    "python-dateutil": ["dateutil"],
}

LICENSES = {
    "numpy": "LICENSE.txt numpy/random/LICENSE.md numpy/linalg/lapack_lite/LICENSE.txt "
    "numpy/fft/pocketfft/LICENSE.md numpy/_core/src/highway/LICENSE",
    "pandas": "LICENSE LICENSES/* subprojects/fast_float-*/LICENSE-MIT",
    "matplotlib": "LICENSE/* extern/agg24-svn/src/copying "
    "lib/matplotlib/mpl-data/fonts/ttf/LICENSE*",
    "freetype": "docs/FTL.TXT",
    "qhull": "COPYING.txt",
    "libjpeg-turbo": "LICENSE.md README.ijg",
    "zig": "ziglang/lib/libcxx/LICENSE.TXT",
    **dict.fromkeys(("pillow", "contourpy", "kiwisolver"), "LICENSE"),
    **dict.fromkeys((*WHEELS, "pybind11", "cppy"), "*.dist-info/**/LICENSE*"),
}


@step
def support(out: Path, cc: zig.Toolchain, ours: list[Path], headers: list[Path]) -> None:
    """One object with BLAS and with the unwinder, which zig's libc++ is built without."""
    lib = cc.root / "lib"
    runtime = [lib / f"libcxxabi/src/cxa_{name}.cpp" for name in ("exception", "personality")]
    runtime += [lib / "libunwind/src/Unwind-wasm.c"]
    runtime += [lib / "libc/wasi/libc-top-half/musl/src/setjmp/wasm32/rt.c"]

    def flags(file: Path) -> list[str]:
        own = ["-O2", "-DNDEBUG", *extension.EXCEPTIONS]
        own += ["-std=c++23"] if file.suffix == ".cpp" else []
        if file in ours:
            return [*own, "-Wall", "-fcomplex-arithmetic=basic", *extension.CONSTANT_OFFSETS]
        own += [
            f"-I{lib}/{name}" for name in ("libcxxabi/include", "libcxx/src", "libunwind/include")
        ]
        own += ["-D_LIBCXXABI_BUILDING_LIBRARY", "-D_LIBCPP_BUILDING_LIBRARY", "-w"]
        return [*own, "-D_LIBCXXABI_HAS_NO_THREADS", "-D_LIBUNWIND_HIDE_SYMBOLS"]

    cc.combine(out / "support.o", cc.compile_all([*ours, *runtime], flags))


@step
def prepare_cxx(out: Path, cc: zig.Toolchain) -> None:
    """zig builds its libc++ at the first link. This does so early, beside other work."""
    (out / "empty.cpp").write_text("int main() {}\n")
    objects = [cc.compile(out / "empty.cpp", [])]
    cc.link(out / "empty.wasm", objects, stack=1 << 16, reactor=False, cxx=True)


def _install(out: Path, compiler: Compiler, files: Mapping[str, bytes]) -> None:
    compiler.install(out, {f"{config.SITE_PACKAGES}/{name}": text for name, text in files.items()})


@step
def numpy_files(out: Path, compiler: Compiler, source: Path) -> None:
    _install(out, compiler, numpy_build.python_files(source))


@step
def pandas_files(out: Path, compiler: Compiler, source: Path) -> None:
    _install(out, compiler, pandas_build.python_files(source))


@step
def other_files(
    out: Path, compiler: Compiler, trees: Mapping[str, Path], versions: Mapping[str, str]
) -> None:
    files = plotting_build.python_files(trees)
    files["matplotlib/_version.py"] = f'version = "{versions["matplotlib"]}"\n'.encode()
    for name, version in versions.items():  # enough for importlib.metadata
        about = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        files[f"{name}-{version}.dist-info/METADATA"] = about.encode()
    for wheel in WHEELS:
        members = files_under(trees[wheel]).items()
        files |= {
            n: path.read_bytes() for n, path in members if ".data/" not in n and n[-4:] != ".pyi"
        }
    _install(out, compiler, files)


@step
def site_packages(out: Path, compiler: Compiler, folder: Path) -> None:
    _install(out, compiler, {name: path.read_bytes() for name, path in files_under(folder).items()})


@step
def notices(out: Path, trees: Mapping[str, Path]) -> None:
    for name, patterns in LICENSES.items():
        files = [file for pattern in patterns.split() for file in sorted(trees[name].glob(pattern))]
        texts = [f"---- {file.name}\n".encode() + file.read_bytes() for file in files]
        (out / ("libc++" if name == "zig" else name)).write_bytes(b"\n".join(texts))


def _version(name: str) -> str:
    return sources.version(name) or lock.source(name).pypi.split("-")[1]


def target() -> extension.Target:
    """For modules that include Python's headers, and numpy's if they like."""
    numpy_headers = numpy_build.headers(numpy_build.tree(sources.unpack("numpy")))
    python_headers = extension.python_headers(recipe.headers())
    return extension.Target(zig.toolchain(), python_headers, [numpy_headers])


def assemble(
    manifest: Mapping[str, object], *, modules: Sequence[Path] = (), folders: Sequence[Path] = ()
) -> Path:
    """`modules` are results of `Target.build`, and `folders` hold more files for site-packages."""
    names = ["zig", *COMPILED, *WHEELS, *UNDERNEATH]
    trees = dict(zip(names, jobs.each(sources.unpack, names, width=4), strict=True))
    versions = {name: sources.version(name) for name in COMPILED}
    cc, cython, with_numpy = zig.toolchain(), cythonize.tool(), target()
    plain = extension.Target(cc, with_numpy.include)
    patched = numpy_build.tree(trees["numpy"])
    jpeg = plotting_build.jpeg(cc, trees["libjpeg-turbo"])
    codecs = [trees["zlib"], trees["libjpeg-turbo"], jpeg, trees["freetype"] / "include"]
    ours = [HERE / "src/blas.cpp", HERE / "src/support.cpp"]

    python = recipe.base()
    shared, freetype, qhull, _, *built = jobs.together(
        lambda: support(cc, ours, [HERE / "src/blas.h"]),
        lambda: plotting_build.freetype(cc, trees["freetype"], trees["zlib"]),
        lambda: plotting_build.qhull(cc, trees["qhull"]),
        lambda: prepare_cxx(cc),
        lambda: numpy_build.numpy(with_numpy, cython, trees["numpy"], patched),
        lambda: pandas_build.pandas(with_numpy, cython, trees["pandas"], trees["numpy"]),
        lambda: plotting_build.matplotlib(plain, trees),
        lambda: plotting_build.contourpy(
            plain, trees["contourpy"], trees["pybind11"], versions["contourpy"]
        ),
        lambda: plotting_build.kiwisolver(plain, trees["kiwisolver"], trees["cppy"]),
        lambda: plotting_build.pillow(plain, trees["pillow"], codecs, versions["pillow"]),
    )
    installed = jobs.together(
        lambda: numpy_files(python.compiler, trees["numpy"]),
        lambda: pandas_files(python.compiler, trees["pandas"]),
        lambda: other_files(python.compiler, trees, versions),
    )
    shown = [f"{name} {versions[name]}" for name in ("numpy", "pandas", "matplotlib", "pillow")]
    about = {
        "description": f"CPython {sources.version('cpython')}",
        "libraries": [*recipe.LIBRARIES, *shown, "dateutil"],
    }
    added = [site_packages(python.compiler, folder) for folder in (HERE / "lib", *folders)]
    return recipe.assemble(
        python,
        {**about, **manifest},
        modules=extension.modules_in(*built, *modules),
        link_inputs=[shared / "support.o", *(part / "lib.a" for part in (freetype, qhull, jpeg))],
        layers=[*installed, *added],
        licenses=files_under(notices(trees)),
        built_in={name.replace("-", "_"): [_version(name), *own] for name, own in BUILT_IN.items()},
        cxx=True,
    )


def build() -> Path:
    return assemble({"pack": "science", "priority": 1})
