"""Builds scipy. Its meson.build files are the reference for what is listed here."""

import re
import shutil
import sys
import tempfile
from pathlib import Path

from builder import jobs, words
from builder.cache import files_under, step
from science import extension

from . import modules
from .scipy_patches import CYTHON, NATIVE, PYTHON, WRAPPERS

OURS = Path(__file__).parent / "src"

_G77 = "../_build_utils/src/wrap_dummy_g77_abi.c"
_SPECIAL = "_cosine.c xsf_wrappers.cpp sf_error.cc dd_real_wrappers.cpp cdflib.c"
_HIGHS = "../../../subprojects/highs/highs"
_SOLVER = (
    f"all_*.cpp {_HIGHS}/ipm/basiclu/*.c {_HIGHS}/pdlp/cupdlp/*.c ../../_lib/src/thread_exit.c"
)
_UNURAN = "../../../subprojects/unuran/unuran/src"

_SOURCES = {
    "_lib/_fpumode": "_fpumode.c",
    "_lib/_test_ccallback": "src/_test_ccallback.c",
    "_lib/_uarray/_uarray": "*.cxx ../src/thread_exit.c",
    "fft/_duccfft/pyduccfft": "pyduccfft.cxx ducc.cc",
    "integrate/_dop": "_dopmodule.c src/dop.c",
    "integrate/_odepack": "_odepackmodule.c src/lsoda.c",
    "integrate/_quadpack": "__quadpack.c",
    "integrate/_test_multivariate": "_test_multivariate.c",
    "integrate/_vode": "_dzvodemodule.c src/vode.c src/zvode.c",
    "interpolate/_dierckx": "src/_dierckxmodule.cc src/__fitpack.cc",
    "interpolate/_fitpack": "src/_fitpackmodule.c src/dfitpack.c",
    "io/_fast_matrix_market/_fmm_core": "all.cpp fast_matrix_market/dependencies/ryu/ryu/[df]2*.c",
    "linalg/_batched_linalg": f"src/_batched_linalg_module.cc {_G77}",
    "linalg/_fblas": f"_fblasmodule.c fortranobject.c {_G77}",
    "linalg/_flapack": "_flapackmodule.c fortranobject.c",
    "linalg/_internal_matfuncs": f"_matfuncsmodule.c src/_matfuncs_*.c {_G77}",
    "linalg/cython_blas": _G77,
    "linalg/cython_lapack": _G77,
    "ndimage/_ctest": "src/_ctest.c",
    "ndimage/_nd_image": "src/n[di]_*.c",
    "ndimage/_rank_filter_1d": "src/_rank_filter_1d.cpp",
    "optimize/_direct": "_direct/*.c _directmodule.c",
    "optimize/_highspy/_core": f"{_HIGHS}/highs_bindings.cpp {_SOLVER}",
    "optimize/_highspy/_highs_options": f"highs_options.cpp {_SOLVER}",
    "optimize/_lbfgsb": "_lbfgsbmodule.c src/lbfgsb.c",
    "optimize/_lsap": "_lsapmodule.c rectangular_lsap/*.cpp",
    "optimize/_minpack": "_minpackmodule.c src/minpack.c",
    "optimize/_moduleTNC": "tnc/tnc.c",
    "optimize/_pava_pybind": "_pava/pava_pybind.cpp",
    "optimize/_slsqplib": "_slsqpmodule.c src/slsqp.c src/nnls.c",
    "optimize/_trlib/_trlib": "trlib_*.c",
    "optimize/_zeros": "_zerosmodule.c Zeros/*.c",
    "signal/_sigtools": "_firfilter.cc _sigtoolsmodule.cc _medianfilter.cc _lfilter.cc "
    "_correlate_nd.cc",
    "signal/_spline": "_splinemodule.cc",
    "sparse/_sparsetools": "sparsetools/*.cxx",
    # All but input_error.c, for which scipy has its own.
    "sparse/linalg/_dsolve/_superlu": "_superlu*.c SuperLU/SRC/[!i]*.c SuperLU/SRC/i[!n]*.c",
    "sparse/linalg/_eigen/arpack/_arpacklib": f"_arpackmodule.c arnaud/src/*.c ../../../{_G77}",
    "sparse/linalg/_propack": f"_propack/_propackmodule.c _propack/PROPACK/src/*.c ../{_G77}",
    "spatial/_ckdtree": "ckdtree/src/*.cxx",
    "spatial/_distance_pybind": "src/distance_pybind.cpp",
    "spatial/_distance_wrap": "src/distance_wrap.c",
    "spatial/_qhull": "qhull_misc.c ../../subprojects/qhull_r/libqhull_r/*.c",
    "special/_ellip_harm_2": "sf_error.cc",
    "special/_gufuncs": "_gufuncs.cpp _gufuncs_docs.cpp sf_error.cc",
    "special/_special_ufuncs": "_special_ufuncs.cpp _special_ufuncs_docs.cpp sf_error.cc",
    "special/_test_internal": "dd_real_wrappers.cpp",
    "special/_ufuncs": _SPECIAL,
    "special/_ufuncs_cxx": "_wright.cxx ellint_carlson_wrap.cxx sf_error.cc wright.cc",
    "special/cython_special": _SPECIAL,
    "stats/_biasedurn": "biasedurn/[fisw]*.cpp libnpyrandom/distributions.c",
    "stats/_levy_stable/levyst": "c_src/levyst.c",
    "stats/_rcont/rcont": "_rcont.c ../libnpyrandom/*.c",
    "stats/_unuran/unuran_wrapper": f"{_UNURAN}/*/*.c",
}

_FLAGS = {
    "": """-I. -I_lib -I_lib/src -I_build_utils/src -I../pybind11 -DCYTHON_CCOMPLEX=0
        -DNPY_NO_DEPRECATED_API=NPY_1_9_API_VERSION""",
    "fft": "-I../../subprojects/duccfft -DDUCC0_NO_LOWLEVEL_THREADING",
    "interpolate": "-Isrc",
    "io/_fast_matrix_market": """-Ifast_matrix_market/include -Ifast_matrix_market/dependencies/ryu
        -Ifast_matrix_market/dependencies/fast_float/include -DFMM_SCIPY_PRUNE -DFMM_USE_RYU
        -DFMM_USE_FAST_FLOAT -DFMM_FROM_CHARS_INT_SUPPORTED -DFMM_TO_CHARS_INT_SUPPORTED""",
    "linalg": "-Isrc -DF2PY_THREAD_LOCAL_DECL=",
    "optimize": "-Isrc -Itnc",
    "optimize/_highspy": f"""-I{_HIGHS} -I{_HIGHS}/../extern -I{_HIGHS}/../extern/pdqsort
        -I{_HIGHS}/../extern/filereaderlp""",
    "sparse/linalg": "-I_propack/PROPACK/include -I_propack/PROPACK/src/include",
    "sparse/linalg/_dsolve": "-ISuperLU/SRC -DUSE_VENDOR_BLAS=1",
    "sparse/linalg/_eigen/arpack": "-Iarnaud/include -DARNAUD_HAS_BLAS_CONFIG",
    "spatial": "-Ickdtree/src -I../../subprojects/qhull_r",
    "special": """-I../../subprojects/xsf/include -I../../subprojects/boost_math/math/include
        -DSP_SPECFUN_ERROR -DBOOST_MATH_STANDALONE=1""",
    "special/_test_internal": "-DFE_UPWARD=-1 -DFE_DOWNWARD=-2",  # modes that fesetround refuses
    "stats": "-Ilibnpyrandom -DR_BUILD",
    "stats/_unuran": " ".join(
        f"-I{_UNURAN}/{folder}"
        for folder in words(". distr distributions methods parser specfunct urng utils tests")
    ),
}

_CPLUSPLUS = words("""
    sparse/csgraph/_shortest_path sparse/csgraph/_traversal spatial/_ckdtree special/_specfun
    special/_ufuncs_cxx stats/_biasedurn stats/_qmc_cy stats/_qmvnt_cy
""")
_ON_LAPACK = words("""
    integrate/_odepack integrate/_vode interpolate/_dierckx linalg/_batched_linalg linalg/_fblas
    linalg/_flapack linalg/_internal_matfuncs linalg/cython_blas linalg/cython_lapack
    optimize/_lbfgsb optimize/_slsqplib optimize/_trlib/_trlib sparse/linalg/_dsolve/_superlu
    sparse/linalg/_eigen/arpack/_arpacklib sparse/linalg/_propack
""")

# Where a file lies elsewhere than its module.
_MOVED = re.compile(r"(?<=ndimage/)src/|(?<=optimize/)tnc/")

# The Python packages that scipy carries in scipy/_external.
_EXTERNAL = words("""
    array_api_compat/array_api_compat/array_api_compat array_api_extra/src/array_api_extra
    cobyqa/cobyqa pyprima/pyprima/pyprima/src/pyprima
""")

_HIGHS_CONFIG = {"CUPDLP_CPU": "", "HIGHS_HAVE_BUILTIN_CLZ": "", "FAST_BUILD": ""}

# f2py is part of numpy, but needs none of its native code.
_RUN_F2PY = """
import sys, types
numpy, tools, signatures = sys.argv[1:]
for name, path in {"numpy": [], "numpy.f2py": [f"{numpy}/numpy/f2py"], "numpy.version": []}.items():
    sys.modules[name] = types.ModuleType(name)
    sys.modules[name].__path__, sys.modules[name].version = path, "2"
sys.modules["numpy"].intp = lambda: types.SimpleNamespace(itemsize=4)
sys.path.append(tools)
from generate_f2pymod import process_file
from numpy.f2py.f2py2e import run_main
with open("expanded.pyf", "w") as file:
    file.write(process_file(signatures))
run_main(["expanded.pyf", "--quiet"])
"""


def _python(*arguments: str | Path, cwd: Path) -> None:
    jobs.run([sys.executable, "-S", *arguments], cwd=cwd)


@step
def _wrappers(out: Path, name: str, source: Path, numpy: Path) -> None:
    signatures = source / f"scipy/linalg/{name}.pyf.src"
    with tempfile.TemporaryDirectory() as scratch:
        _python("-c", _RUN_F2PY, numpy, source / "tools", signatures, cwd=Path(scratch))
        shutil.copy(Path(scratch, f"_{name}module.c"), out)


def _one_file(out: Path, files: list[str]) -> None:
    """Headers and templates are most of the work, and so are compiled once."""
    out.write_text("".join(f'#include "{name}"\n' for name in files))


def _configure_highs(out: Path) -> None:
    folder, highs = out / "scipy/optimize/_highspy", out / "subprojects/highs/highs"
    text = (highs / "HConfig.h.meson.in").read_text()
    text = re.sub(
        r"#mesondefine (\w+)", lambda m: f"#define {m[1]}" if m[1] in _HIGHS_CONFIG else "", text
    )
    version = re.findall(r"HIGHS_(\w+)=(\d+)", (highs.parent / "Version.txt").read_text())
    for part, number in version:
        text = text.replace(f"@HIGHS_VERSION_{part}@", number)
    (highs / "HConfig.h").write_text(text.replace("_HIGHS_GITHASH_", "unknown"))
    groups: dict[str, list[str]] = {}
    for name in re.findall(r"'([\w./]+/\w+\.c(?:pp|c))'", (highs / "meson.build").read_text()):
        if not name.startswith("interfaces/"):
            groups.setdefault(Path(name).parent.name, []).append(name)
    for group, names in groups.items():
        _one_file(folder / f"all_{group}.cpp", names)


@step
def tree(out: Path, source: Path, numpy: Path, pybind11: Path, ours: list[Path]) -> None:
    """The edited C and C++, with all that scipy generates."""
    unwanted = re.compile(r"^scipy/.*/tests/|/(docs?|test|examples?|check)/")
    names = [name for name in files_under(source) if not unwanted.search(name)]
    modules.copy_edited(out, source, names, NATIVE)
    root = out / "scipy"
    shutil.copytree(pybind11 / "pybind11/include", out / "pybind11")
    for file in ours:
        shutil.copy(file, root / "_lib/src")
    shutil.copy(source / "scipy/integrate/tests/_test_multivariate.c", root / "integrate")
    for file in numpy.glob("numpy/f2py/src/fortranobject.*"):
        shutil.copy(file, root / "linalg")
    for name in "fblas", "flapack":
        wrappers = extension.patched(_wrappers(name, source, numpy), f"_{name}module.c", WRAPPERS)
        (root / f"linalg/_{name}module.c").write_bytes(wrappers)

    for folder in "linalg", "special":
        _python("_generate_pyx.py", "-o", ".", cwd=root / folder)
    _python("_generate_sparsetools.py", "--no-force", "-o", "sparsetools", cwd=root / "sparse")

    (root / "_lib/messagestream_config.h").write_text("#define HAVE_OPEN_MEMSTREAM 1\n")
    for name in "scipy_config.h", "sparse/linalg/_dsolve/SuperLU/SRC/superlu_config.h":
        template = (root / f"{name}.in").read_text()
        (root / name).write_text(re.sub(r"#(meson|cmake)define.*", "", template))
    _configure_highs(out)
    market = root / "io/_fast_matrix_market"
    _one_file(market / "all.cpp", [f"src/{file.name}" for file in sorted(market.glob("src/*.cpp"))])
    parts = [f"ducc0/infra/{name}.cc" for name in ("mav", "string_utils", "threading")]
    _one_file(root / "fft/_duccfft/ducc.cc", parts)


def _unuran_defines(source: Path) -> list[str]:
    text = (source / "subprojects/unuran/meson.build").read_text()
    found = re.findall(r"'(-D(?:HAVE_\w+|UNUR_ENABLE_INFO)=1)'", text)
    lacking = re.compile("ALARM|SIGNAL")
    return [*(flag for flag in found if not lacking.search(flag)), '-DPACKAGE_STRING="unuran"']


def project(cython: Path, source: Path, numpy: Path, pybind11: Path) -> modules.Project:
    edited = tree(source, numpy, pybind11, [OURS / "per_thread.h", OURS / "thread_exit.c"])
    files = modules.cython_files(cython, edited, "scipy", CYTHON)
    flags = {f"scipy/{folder}".rstrip("/"): text.split() for folder, text in _FLAGS.items()}
    flags["scipy/stats/_unuran"] += _unuran_defines(source)
    return modules.Project(
        "scipy",
        edited,
        {_MOVED.sub("", name): text for name, text in files.items()},
        cplusplus=[f"scipy/{name}" for name in _CPLUSPLUS],
        sources={f"scipy/{name}": patterns for name, patterns in _SOURCES.items()},
        flags=flags,
        on_lapack=[f"scipy/{name}" for name in _ON_LAPACK],
    )


_NOT_INSTALLED = re.compile(
    r"scipy/(odr|_build_utils)/|.*/(tests|src|SuperLU|arnaud|utils|fast_matrix_market)/"
    r"|.*/(conftest|_generate_\w+|_\w+_signature_generator|_group_columns|_max_len_seq_inner)\.py"
)


def python_files(source: Path, lapack_version: str) -> dict[str, bytes]:
    names = [f"scipy/{name}" for name in files_under(source / "scipy")]
    names = [n for n in names if n.endswith((".py", ".npz")) and not _NOT_INSTALLED.match(n)]
    files = {name: extension.patched(source, name, PYTHON) for name in names}
    for folder in (source / "subprojects" / name for name in _EXTERNAL):
        for name, file in files_under(folder).items():
            if name.endswith(".py") and "tests/" not in name:
                files[f"scipy/_external/{folder.name}/{name}"] = file.read_bytes()
    version = "scipy/_external/packaging_version"
    files |= {f"{version}/{f.name}": f.read_bytes() for f in source.glob(f"{version}/src/*.py")}
    facts = dict.fromkeys(("BLAS_FOUND", "LAPACK_FOUND", "CROSS_COMPILED"), "True")
    facts |= dict.fromkeys(("BLAS_HAS_ILP64", "LAPACK_HAS_ILP64", "BLAS_CYTHON_ILP64"), "False")
    facts |= {"BLAS_NAME": "ortet", "LAPACK_NAME": "lapack", "CYTHON_COMP": "cython"}
    facts |= dict.fromkeys(("BLAS_VERSION", "LAPACK_VERSION"), lapack_version)
    facts |= dict.fromkeys(("C_COMP", "CPP_COMP", "FORTRAN_COMP"), "clang")
    facts |= {"HOST_CPU": "wasm32", "HOST_CPU_FAMILY": "wasm32", "HOST_CPU_SYSTEM": "wasi"}
    template = (source / "scipy/__config__.py.in").read_text()
    configured = re.sub(r"@(\w+)@", lambda match: facts.get(match[1], ""), template)
    return files | {"scipy/__config__.py": configured.encode()}
