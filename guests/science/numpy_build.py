"""Builds numpy. Its meson.build files are the reference for what is listed here."""

import re
import shutil
import sys
from pathlib import Path

from builder import edits, jobs, words
from builder.cache import step

from . import cythonize, extension
from .numpy_patches import EDITS

OURS = Path(__file__).parent / "src"

# What meson's probes find for this toolchain.
SIZES = {
    **{"SHORT": 2, "INT": 4, "LONG": 4, "LONGLONG": 8, "INTP": 4, "UINTP": 4, "WCHAR_T": 4},
    **{"FLOAT": 4, "DOUBLE": 8, "LONGDOUBLE": 16, "OFF_T": 8, "PY_INTPTR_T": 4, "PY_LONG_LONG": 8},
    **{"COMPLEX_FLOAT": 8, "COMPLEX_DOUBLE": 16, "COMPLEX_LONGDOUBLE": 32},
}
# numpy's own complex functions are more exact than musl's, so none of those is claimed.
FOUND = words("""
    LDOUBLE_IEEE_QUAD_LE STRTOLD_L _THREAD_LOCAL ATTRIBUTE_NONNULL __BUILTIN_ISNAN __BUILTIN_ISINF
    __BUILTIN_ISFINITE __BUILTIN_BSWAP32 __BUILTIN_BSWAP64 __BUILTIN_EXPECT __BUILTIN_MUL_OVERFLOW
    __BUILTIN_ADD_OVERFLOW __BUILTIN_SUB_OVERFLOW
""")

EXPAND_TEMPLATES = """
import sys
from pathlib import Path
from conv_template import process_file
for name in sys.argv[1:]:
    Path(name[:-4]).write_text(process_file(name).replace(str(Path.cwd()), "numpy"), "utf-8")
"""

# Files by module, as patterns under numpy/. A "!" takes some out again.
MATH = "_core/src/npymath/*.c _core/src/npymath/halffloat.cpp !*/arm64_exports.c"
DISTRIBUTIONS = "random/src/distributions/*.c"
MODULES = {
    "_core._multiarray_umath": f"""
        {MATH} _core/src/common/*.c _core/src/multiarray/**/*.c _core/src/multiarray/**/*.cpp
        _core/src/npysort/*.cpp _core/src/umath/*.c _core/src/umath/*.cpp
        !*_tests.c !*_tests.dispatch.c !npysort/*.dispatch.cpp""",
    "_core._multiarray_tests": f"""
        {MATH} _core/src/multiarray/_multiarray_tests.c _core/src/common/mem_overlap.c
        _core/src/common/npy_argparse.c _core/src/common/npy_hashtable.c
        _core/src/common/npy_import.c""",
    "_core._umath_tests": "_core/src/umath/_umath_tests*.c _core/src/common/npy_cpu_features.c",
    "_core._rational_tests": "_core/src/umath/_rational_tests.c",
    "_core._struct_ufunc_tests": "_core/src/umath/_struct_ufunc_tests.c",
    "_core._operand_flag_tests": "_core/src/umath/_operand_flag_tests.c",
    "linalg._umath_linalg": f"{MATH} linalg/umath_linalg.cpp linalg/lapack_lite/*.c",
    "fft._pocketfft_umath": "fft/_pocketfft_umath.cpp",
    "random._bounded_integers": f"{MATH} {DISTRIBUTIONS}",
    "random._common": "",
    "random._generator": f"{MATH} {DISTRIBUTIONS}",
    "random._mt19937": "random/src/mt19937/mt19937.c random/src/mt19937/mt19937-jump.c",
    "random._pcg64": "random/src/pcg64/pcg64.c",
    "random._philox": "random/src/philox/philox.c",
    "random._sfc64": "random/src/sfc64/sfc64.c",
    "random.bit_generator": "",
    "random.mtrand": f"{MATH} random/src/distributions/distributions.c random/src/legacy/*.c "
    "random/src/distributions/logfactorial.c",
}
OUR_FILES = {
    "_core._multiarray_umath": ("index_width.c", "float_flags.cpp", "simd_loops.cpp"),
    "linalg._umath_linalg": ("fortran_blas.cpp",),
}

# Inner loops. The rest is built for size.
HOT = words("""
    loops*.c loops*.cpp lowlevel_strided_loops.c argfunc.dispatch.c einsum_sumprod.c matmul.c
    item_selection.c compiled_base.c clip.cpp npysort/* npymath/* f2c_blas.c f2c_d_lapack.c
    _pocketfft_umath.cpp random/src/*/* _mt19937.c _pcg64.c science/src/*
""")
THROWING = ("unique.cpp", "_pocketfft_umath.cpp")

FOR_BUILDS = words("""
    _build_utils/ _pyinstaller/ _core/code_generators/ linalg/lapack_lite/ random/_examples/
    fft/pocketfft/
""")


def _configured(template: Path, values: dict[str, object]) -> str:
    def define(match: re.Match[str]) -> str:
        return f"#define {match[1]} {values[match[1]]}" if match[1] in values else ""

    return re.sub(r"#mesondefine (\w+)", define, template.read_text())


@step
def tree(out: Path, source: Path) -> None:
    """The patched sources, with all that numpy generates."""
    root, core = out / "numpy", out / "numpy/_core"
    unwanted = shutil.ignore_patterns("tests", "g3doc", "docs", "contrib", "*.pyi")
    for folder in "_build_utils", "_core", "linalg", "fft", "random":
        shutil.copytree(source / "numpy" / folder, root / folder, ignore=unwanted)
    for name in edits.files(EDITS):
        (out / name).parent.mkdir(exist_ok=True)
        (out / name).write_bytes(extension.patched(source, name, EDITS))

    values: dict[str, object] = {f"NPY_SIZEOF_{name}": size for name, size in SIZES.items()}
    values |= {f"HAVE_{name}": 1 for name in FOUND}
    values |= dict(
        re.findall(
            r"^C_(A[BP]I_VERSION) = '(\w+)'", (core / "meson.build").read_text(), re.MULTILINE
        )
    )
    values |= {f"NPY_{name}": values[name] for name in ("ABI_VERSION", "API_VERSION")}
    values |= {
        "NPY_NO_SMP": 1,
        "NPY_HAVE_ENDIAN_H": 1,
        "NPY_VISIBILITY_HIDDEN": '__attribute__((visibility("hidden")))',
    }
    public = core / "include/numpy"
    (core / "config.h").write_text(_configured(core / "config.h.in", values))
    (public / "_numpyconfig.h").write_text(_configured(public / "_numpyconfig.h.in", values))
    for file in core.glob("src/*/*.dispatch.c*"):
        (core / f"{file.name.partition('.')[0]}.dispatch.h").touch()

    def generate(*arguments: str | Path) -> None:
        tools = source / "numpy/_build_utils"
        jobs.run([sys.executable, "-S", *arguments], cwd=core, env={"PYTHONPATH": str(tools)})

    templates = [file.relative_to(core) for file in core.glob("src/*/*.src")]
    generate("-c", EXPAND_TEMPLATES, *(file for file in templates if "_simd" not in file.parts))
    generate("-m", "code_generators.generate_umath", "-o", "__umath_generated.c")
    generate("-m", "code_generators.generate_umath_doc", "-o", "_umath_doc_generated.h")
    generate("-m", "code_generators.generate_numpy_api", "-o", public)
    generate("-m", "code_generators.generate_ufunc_api", "-o", public)


def headers(patched_tree: Path) -> Path:
    return patched_tree / "numpy/_core/include"


def _select(root: Path, patterns: str) -> list[Path]:
    files: set[Path] = set()
    for pattern in patterns.split():
        if pattern.startswith("!"):
            files = {file for file in files if not file.match(pattern[1:])}
        else:
            files |= set(root.glob(pattern))
    return sorted(files)


def _translated(cython: Path, source: Path) -> dict[str, Path]:
    declared = cythonize.declaration_files(source, "numpy")
    declared["numpy/__init__.pxd"] = declared.pop("numpy/__init__.cython-30.pxd")
    expanded = cythonize.declarations(cython, declared)

    def translate(name: str) -> tuple[str, Path]:
        pyx = f"numpy/{name.replace('.', '/')}.pyx"
        text = extension.patched(expanded if (expanded / pyx).exists() else source, pyx, EDITS)
        (result,) = cythonize.translate(f"numpy.{name}", cython, expanded, text, []).iterdir()
        return name, result

    return dict(jobs.each(translate, [name for name in MODULES if name.startswith("random.")]))


@step
def numpy(out: Path, target: extension.Target, cython: Path, source: Path, patched: Path) -> None:
    root, core = patched / "numpy", patched / "numpy/_core"
    modules = {name: _select(root, patterns) for name, patterns in MODULES.items()}
    for name, file in _translated(cython, source).items():
        modules[name].append(file)
    for name, ours in OUR_FILES.items():
        modules[name] += [OURS / file for file in ours]

    private = words("common multiarray multiarray/stringdtype npymath umath highway")
    folders = [OURS, core, core / "include/numpy", *(core / "src" / name for name in private)]
    # include/numpy holds generated files that are named without their folder. It goes last.
    searched = [f"-I{folder}" for folder in folders if folder.name != "numpy"]
    searched += ["-idirafter", str(core / "include/numpy")]

    def flags(file: Path) -> list[str]:
        own = ["-O2" if any(map(file.match, HOT)) else "-Os", "-fno-strict-aliasing", *searched]
        if file.suffix == ".cpp":
            own += ["-std=c++17", "-DPOCKETFFT_NO_MULTITHREADING"]
            own += (
                extension.EXCEPTIONS if file.name in THROWING else ["-fno-exceptions", "-fno-rtti"]
            )
        if file.is_relative_to(core) or file.parent == OURS:
            own += ["-DNPY_INTERNAL_BUILD", "-DHAVE_NPY_CONFIG_H", "-DHAVE_CBLAS"]
        elif not file.is_relative_to(root / "linalg"):
            own += [f"-I{root}/random", f"-I{root}/random/src", "-DNPY_NO_DEPRECATED_API=0"]
        if file.parent == OURS:
            own += extension.CONSTANT_OFFSETS
        return own

    target.build(
        out, {f"numpy.{n}": files for n, files in modules.items()}, flags, "compiling numpy"
    )


def python_files(source: Path) -> dict[str, bytes]:
    files = extension.package_files(source, "numpy", EDITS)
    files = {
        n: text for n, text in files.items() if not n.removeprefix("numpy/").startswith(FOR_BUILDS)
    }
    facts = {
        **{
            "C_COMP": "clang",
            "CPP_COMP": "clang",
            "CYTHON_COMP": "cython",
            "PYTHON_VERSION": "3.13",
        },
        **{"HOST_CPU": "wasm32", "HOST_CPU_FAMILY": "wasm32", "HOST_CPU_SYSTEM": "wasi"},
        **{"HOST_CPU_ENDIAN": "little", "CROSS_COMPILED": "True"},
        **{
            "BLAS_NAME": "ortet",
            "BLAS_FOUND": "True",
            "LAPACK_NAME": "lapack-lite",
            "LAPACK_FOUND": "True",
        },
    }
    template = (source / "numpy/__config__.py.in").read_text()
    files["numpy/__config__.py"] = re.sub(
        r"@(\w+)@", lambda m: facts.get(m[1], ""), template
    ).encode()
    return files
