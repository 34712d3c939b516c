"""The `science` pack: the Python guest with numpy, pandas and matplotlib, already imported.

A guest with further extensions builds them for `target()` and hands them to `assemble()`.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

from builder import BuildError, deb, jobs, lock, sources, words, zig
from builder.cache import files_under, step
from python.bytecode import Compiler

from python import recipe

from . import bundled, codecs_build, cythonize, extension, numpy_build, pandas_build, plotting_build

HERE = Path(__file__).parent

PLOTTING = words("matplotlib pillow contourpy kiwisolver")
COMPILED = ["numpy", "pandas", *PLOTTING]
UNDERNEATH = words("pybind11 cppy freetype qhull libjpeg-turbo libwebp libtiff zlib xz")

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
    "libwebp": "COPYING PATENTS",
    "libtiff": "LICENSE.md",
    "wqy-microhei": "usr/share/doc/*/copyright",
    "lxml": "LICENSE*.txt doc/licenses/*",
    "libyaml": "License",
    **dict.fromkeys(("libxml2", "libxslt"), "Copyright"),
    **dict.fromkeys(("regex", "pyyaml-source", "markupsafe"), "LICENSE*"),
    **dict.fromkeys((*bundled.WHEELS, "pybind11", "cppy"), "*.dist-info/**/LICEN[CS]E*"),
    "reportlab": "*.dist-info/**/LICENSE* reportlab/fonts/*.txt",
    # Their wheels have no text of the licences, but name them, and those of the crates inside.
    **dict.fromkeys(("arro3-core", "arro3-io"), "*.dist-info/METADATA *.dist-info/sboms/*"),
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


def _install(out: Path, compiler: Compiler, files: Mapping[str, bytes], source: Path) -> None:
    bundled.install(out, compiler, {**files, **bundled.metadata(source, list(files))})


@step
def numpy_files(out: Path, compiler: Compiler, source: Path, metadata: Path) -> None:
    _install(out, compiler, numpy_build.python_files(source), metadata)


@step
def pandas_files(out: Path, compiler: Compiler, source: Path) -> None:
    _install(out, compiler, pandas_build.python_files(source), source)


@step
def plotting_files(out: Path, compiler: Compiler, trees: Mapping[str, Path], version: str) -> None:
    for name, files in plotting_build.python_files(trees, version).items():
        _install(out, compiler, files, trees[name])


@step
def site_packages(out: Path, compiler: Compiler, folder: Path) -> None:
    files = {name: path.read_bytes() for name, path in files_under(folder).items()}
    bundled.install(out, compiler, files)


@step
def notices(out: Path, trees: Mapping[str, Path]) -> None:
    for name, patterns in LICENSES.items():
        files = [file for pattern in patterns.split() for file in sorted(trees[name].glob(pattern))]
        if not files:
            raise BuildError(f"{name} has no licence in {patterns}")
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
    names = sorted({*COMPILED, *UNDERNEATH, *LICENSES} - {"wqy-microhei"})
    trees = dict(zip(names, jobs.each(sources.unpack, names, width=4), strict=True))
    trees["wqy-microhei"] = deb.unpack("wqy-microhei")
    versions = {name: sources.version(name) for name in COMPILED}
    cc, cython, with_numpy = zig.toolchain(), cythonize.tool(), target()
    plain = extension.Target(cc, with_numpy.include)
    patched = numpy_build.tree(trees["numpy"])
    jpeg = plotting_build.jpeg(cc, trees["libjpeg-turbo"])
    codecs = [trees["zlib"], trees["libjpeg-turbo"], jpeg, trees["freetype"] / "include"]
    codecs += [trees["libtiff"] / "libtiff", codecs_build.tiff_headers(trees["libtiff"])]
    codecs += [trees["libwebp"] / "src", trees["xz"] / "src/liblzma/api"]
    ours = [HERE / "src/blas.cpp", HERE / "src/support.cpp"]

    python = recipe.base()
    native, shared, tiff, webp, freetype, qhull, _, *built = jobs.together(
        lambda: bundled.libraries(plain),
        lambda: support(cc, ours, [HERE / "src/blas.h"]),
        lambda: codecs_build.tiff(cc, trees["libtiff"], codecs),
        lambda: codecs_build.webp(cc, trees["libwebp"]),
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
    plotting = {name: trees[name] for name in (*PLOTTING, "wqy-microhei")}
    installed = jobs.together(
        lambda: numpy_files(python.compiler, trees["numpy"], sources.unpack("numpy-metadata")),
        lambda: pandas_files(python.compiler, trees["pandas"]),
        lambda: plotting_files(python.compiler, plotting, versions["matplotlib"]),
    )
    installed += bundled.layers(python.compiler, native)
    shown = [f"{name} {versions[name]}" for name in ("numpy", "pandas", "matplotlib", "pillow")]
    about = {
        "description": f"CPython {sources.version('cpython')}",
        "libraries": [*recipe.LIBRARIES, *shown, "dateutil", *bundled.SHOWN],
    }
    added = [site_packages(python.compiler, folder) for folder in (HERE / "lib", *folders)]
    archives = freetype, qhull, tiff, webp, jpeg
    return recipe.assemble(
        python,
        {**about, **manifest},
        modules=extension.modules_in(*built, *modules),
        link_inputs=[shared / "support.o", *(part / "lib.a" for part in archives)],
        layers=[*installed, *added],
        licenses=files_under(notices(trees)),
        built_in={name.replace("-", "_"): [_version(name), *own] for name, own in BUILT_IN.items()},
        cxx=True,
    )


def build() -> Path:
    return assemble({"pack": "science", "priority": 1})
