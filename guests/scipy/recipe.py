"""The `scipy` pack: the science pack with scipy, scikit-learn and statsmodels.

Its module is that pack's own. All that it adds are files, and their native code is in side modules,
so a sandbox pays only for what it imports.
"""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from builder import jobs, pack, sources, words
from builder.cache import files_under, step
from builder.edits import Edit, before
from science import bundled, cythonize, extension, pandas_patches
from science import recipe as science

from . import lapack, modules, scipy_build, sklearn_build, statsmodels_build

COMPILED = words("scipy scikit-learn statsmodels")
WHEELS = words("joblib cloudpickle threadpoolctl narwhals patsy formulaic interface-meta wrapt")

LICENSES = {
    "scipy": """LICENSE.txt LICENSES_bundled.txt subprojects/*/LICEN[CS]E* subprojects/*/license.txt
        subprojects/*/*/LICEN[CS]E* subprojects/qhull_r/*/COPYING.txt scipy/**/L[Ii][Cc][Ee]*""",
    "scikit-learn": "COPYING sklearn/svm/src/*/COPYRIGHT",
    "statsmodels": "LICENSE.txt statsmodels/stats/libqsturng/LICENSE.txt",
    "lapack": "LICENSE",
    **dict.fromkeys(WHEELS, "*.dist-info/**/LICEN[CS]E*"),
}

THREADPOOLCTL = Edit(
    "no thread pools",
    "No native library here has one, and there is no /proc/self/maps in which to look.",
    {"threadpoolctl.py": [before("        # On glibc 2.39 and earlier,", "        return\n")]},
)

_SOURCE_ONLY = re.compile(
    r".*/(tests|src|_build|_build_utils)/|.*/(conftest\.py|meson\.build)$"
    r"|.*\.(pyi|pyx|pxd|pxi|tp|in|h|c|cpp|md|R|do|m)$"
)


def numpy_declarations() -> dict[str, bytes]:
    source = sources.unpack("numpy")
    files = cythonize.declaration_files(source, "numpy/random")
    main = extension.patched(source, "numpy/__init__.cython-30.pxd", pandas_patches.EDITS)
    return {"numpy/__init__.pxd": main} | {n: t for n, t in files.items() if n.endswith(".pxd")}


def builders() -> list[modules.Builder]:
    cython, target, library = cythonize.tool(), science.target(), lapack.build()
    scipy = scipy_build.project(cython, *map(sources.unpack, ("scipy", "numpy", "pybind11")))
    declared = numpy_declarations()
    offered = {n: text for n, text in scipy.declarations().items() if "/cython_" in n}
    others = [
        sklearn_build.project(cython, sources.unpack("scikit-learn")),
        statsmodels_build.project(cython, sources.unpack("statsmodels")),
    ]
    return [
        modules.Builder(scipy, target, library, declared),
        *(modules.Builder(project, target, library, declared | offered) for project in others),
    ]


def _libraries(builder: modules.Builder) -> Path:
    package, names = builder.project.package, builder.project.modules()
    built = jobs.each(builder.library, names, label=f"compiling {package}")
    files = {f"{name}{modules.SUFFIX}": file for name, file in zip(names, built, strict=True)}
    if builder.project.on_lapack:
        files[f"{modules.LAPACK_FOLDER}/{lapack.NAME}"] = builder.lapack
    return modules.collected(package, files)


def _write(out: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).write_bytes(content)


@step
def scipy_files(out: Path, source: Path, lapack_version: str) -> None:
    files = scipy_build.python_files(source, lapack_version)
    _write(out, files | bundled.metadata(source, list(files)))


@step
def package_files(out: Path, package: str, source: Path, patches: Sequence[Edit]) -> None:
    names = [f"{package}/{name}" for name in files_under(source / package)]
    files = {n: extension.patched(source, n, patches) for n in names if not _SOURCE_ONLY.match(n)}
    _write(out, files | bundled.metadata(source, list(files)))


@step
def wheel_files(out: Path, trees: Sequence[Path]) -> None:
    for tree in trees:
        names = [name for name in files_under(tree) if not re.search(r"/test/|\.pyi$", name)]
        _write(out, {name: extension.patched(tree, name, [THREADPOOLCTL]) for name in names})


def python_folders() -> list[Path]:
    return [
        scipy_files(sources.unpack("scipy"), sources.version("lapack")),
        package_files("sklearn", sources.unpack("scikit-learn"), sklearn_build.PYTHON),
        package_files("statsmodels", sources.unpack("statsmodels"), statsmodels_build.PYTHON),
        wheel_files([sources.unpack(name) for name in WHEELS]),
    ]


@step
def notices(out: Path, trees: Mapping[str, Path]) -> None:
    for name, patterns in LICENSES.items():
        files = [file for pattern in patterns.split() for file in sorted(trees[name].glob(pattern))]
        texts = [f"---- {f.relative_to(trees[name])}\n".encode() + f.read_bytes() for f in files]
        (out / name).write_bytes(b"\n".join(texts))


def build() -> Path:
    folders = [*map(_libraries, builders()), *python_folders()]
    made = science.assemble({"pack": "scipy", "priority": 2}, folders=folders)
    manifest = json.loads((made / "guest.json").read_text())
    manifest["libraries"] += [f"{name} {sources.version(name)}" for name in COMPILED]
    licenses = {file.stem: file for file in files_under(made / "licenses").values()}
    licenses |= files_under(notices({name: sources.unpack(name) for name in LICENSES}))
    extra = {"files.tar": made / "files.tar"}
    return pack.assemble(manifest, made / "guest.wasm", licenses=licenses, extra=extra)
