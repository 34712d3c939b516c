"""Builds pandas. Its meson.build files are the reference for what is listed here."""

from pathlib import Path

from builder import jobs, words
from builder.cache import step

from . import cythonize, extension
from .pandas_patches import EDITS, PARQUET

SHARED = "pandas._libs._cyutility"
SSE2 = Path(__file__).parent / "src/emmintrin.h"
CPLUSPLUS = "pandas._libs.window.aggregations"

TOKENIZER = "src/parser/tokenizer.cpp src/parser/fast_float_wrappers.cpp"
# The hand-written files of each module, under pandas/_libs.
C_FILES = {
    "algos": "simd/moments_scalar.cpp",
    "lib": TOKENIZER,
    "parsers": f"src/parser/io.c {TOKENIZER}",
    "tslibs.parsing": TOKENIZER,
    "pandas_datetime": "src/vendored/numpy/datetime/*.c src/datetime/*.c",
    "pandas_parser": f"src/parser/io.c src/parser/pd_parser.c {TOKENIZER}",
    "_ujson": "src/vendored/ujson/*/*.c",
}

# The loops behind read_csv, groupby, merge and take. The other modules are built for size.
HOT = words("""
    algos.c groupby.c hashtable.c join.c parsers.c tokenizer.cpp fast_float_wrappers.cpp
    moments_scalar.cpp
""")

# Its hash tables do not check their allocations. A null pointer is no fault in WebAssembly, so they
# would go on to wrong answers. See src/support.cpp.
NEVER_NULL = words("--wrap=malloc --wrap=calloc --wrap=realloc")


def translated(cython: Path, source: Path, numpy: Path) -> dict[str, Path]:
    """The C file of each Cython module."""
    declared = cythonize.declaration_files(source, "pandas")
    declared["numpy/__init__.pxd"] = extension.patched(numpy, "numpy/__init__.cython-30.pxd", EDITS)
    tree = cythonize.declarations(cython, declared)

    def translate(pyx: Path) -> tuple[str, Path]:
        name = str(pyx.relative_to(source))
        module = name.removesuffix(".pyx").replace("/", ".")
        options = ["-Xalways_allow_keywords=true", f"--shared={SHARED}"]
        options += ["--cplus"] if module == CPLUSPLUS else []
        (result,) = cythonize.translate(
            module, cython, tree, extension.patched(source, name, EDITS), options
        ).iterdir()
        return module, result

    files = sorted(source.glob("pandas/_libs/**/*.pyx"), key=lambda file: -file.stat().st_size)
    modules = dict(jobs.each(translate, files, label="translating pandas"))
    modules[SHARED] = cythonize.shared_utilities(cython, "_cyutility") / "_cyutility.c"
    return modules


@step
def pandas(out: Path, target: extension.Target, cython: Path, source: Path, numpy: Path) -> None:
    libs = source / "pandas/_libs"
    modules = {name: [file] for name, file in translated(cython, source, numpy).items()}
    for name, patterns in C_FILES.items():
        files = [file for pattern in patterns.split() for file in libs.glob(pattern)]
        modules.setdefault(f"pandas._libs.{name}", []).extend(files)

    (out / "pandas_simd_config.h").write_text("#define PANDAS_HAVE_SSE2 1\n")
    (out / SSE2.name).write_bytes(SSE2.read_bytes())
    (fast_float,) = source.glob("subprojects/fast_float-*")
    common = [f"-I{libs}/include", f"-I{fast_float}/include", f"-I{out}"]
    common += ["-DNPY_NO_DEPRECATED_API=0", "-DCYTHON_USE_TYPE_SPECS=1"]

    def flags(file: Path) -> list[str]:
        standard = "-std=c++20" if file.suffix == ".cpp" else "-std=c17"
        return [*common, standard, "-O2" if file.name in HOT else "-Os"]

    target.build(out, modules, flags, "compiling pandas", NEVER_NULL)


def python_files(source: Path) -> dict[str, bytes]:
    files = extension.package_files(source, "pandas", [*EDITS, PARQUET])
    files["pandas/_version_meson.py"] = (source / "_version_meson.py").read_bytes()
    return files
