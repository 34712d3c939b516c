"""Builds a project's extension modules, each as a side module that is loaded on import."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from builder import edits, side, words, zig
from builder.cache import files_under, step
from builder.edits import Edit
from science import cythonize, extension

from python import config

SUFFIX = f".{config.SOABI}.so"
LAPACK_FOLDER = "scipy/.libs"

_CXX_SUFFIXES = (".cc", ".cpp", ".cxx")
_CYTHON = words(".pyx .pxd .pxi")


@dataclass(frozen=True)
class Project:
    """Modules go by their paths, as in scipy/linalg/_fblas.

    Each .pyx file in `cython` makes one, in C++ if `cplusplus` names it. `sources` has the other
    files of each, as patterns under `tree`, and `flags` has the compiler's flags for a module, or
    for all below a folder. Both start from that folder, and so does an -I."""

    package: str
    tree: Path
    cython: Mapping[str, bytes]
    directives: Sequence[str] = ()
    cplusplus: Sequence[str] = ()
    sources: Mapping[str, str] = field(default_factory=dict)
    flags: Mapping[str, Sequence[str]] = field(default_factory=dict)
    hot: Sequence[str] = ()  # built for speed, where the rest is built for size
    on_lapack: Sequence[str] = ()

    def modules(self) -> list[str]:
        translated = [name.removesuffix(".pyx") for name in self.cython if name.endswith(".pyx")]
        return sorted({f"{self.package}/_cyutility", *translated, *self.sources})

    def declarations(self) -> dict[str, bytes]:
        """What its modules, and other projects', may cimport or include."""
        return {name: text for name, text in self.cython.items() if not name.endswith(".pyx")}


def cython_files(
    cython: Path, root: Path, package: str, patches: Sequence[Edit]
) -> dict[str, bytes]:
    """A package's Cython sources, edited, and with their templates expanded."""
    found, templates = {}, {}
    for name in (f"{package}/{name}" for name in files_under(root / package)):
        stem, suffix = os.path.splitext(name)
        if "/tests/" in name:
            continue
        if suffix in _CYTHON:
            found[name] = extension.patched(root, name, patches)
        elif suffix in (".in", ".tp") and stem.endswith(_CYTHON):
            templates[f"{stem}.in"] = extension.patched(root, name, patches)
    expanded = cythonize.declarations(cython, templates)
    return found | {name[:-3]: (expanded / name[:-3]).read_bytes() for name in templates}


def copy_edited(out: Path, root: Path, names: Sequence[str], patches: Sequence[Edit]) -> None:
    """Files that no edit touches are only linked."""
    changed = edits.files(patches)
    for name in names:
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        if name in changed:
            (out / name).write_bytes(extension.patched(root, name, patches))
        else:
            os.link(root / name, out / name)


@step
def _link(out: Path, module: str, cc: zig.Toolchain, inputs: Sequence[str | Path]) -> None:
    side.link(cc, out / "module.so", inputs)


@step
def collected(out: Path, package: str, files: Mapping[str, Path]) -> None:
    for name, file in files.items():
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        os.link(file, out / name)


class Builder:
    """`lapack` is that library, and `declared` has the .pxd files of other projects."""

    def __init__(
        self,
        project: Project,
        target: extension.Target,
        lapack: Path,
        declared: Mapping[str, bytes],
    ) -> None:
        self.project, self.target, self.lapack = project, target, lapack
        self.cython = cythonize.tool()
        files = {**declared, **project.declarations()}
        folders = {folder for name in files for folder in Path(name).parents if folder.name}
        files |= {f"{folder}/__init__.py": b"" for folder in folders}
        self.declarations = cythonize.declarations(self.cython, dict(sorted(files.items())))

    def _translated(self, module: str) -> list[Path]:
        project = self.project
        if module == f"{project.package}/_cyutility":
            return [cythonize.shared_utilities(self.cython, "_cyutility") / "_cyutility.c"]
        if (text := project.cython.get(f"{module}.pyx")) is None:
            return []
        options = [*project.directives, f"--shared={project.package}._cyutility"]
        options += ["--cplus"] if module in project.cplusplus else []
        dotted = module.replace("/", ".")
        folder = cythonize.translate(dotted, self.cython, self.declarations, text, options)
        return list(folder.iterdir())

    def _flags(self, module: str, file: Path) -> list[str]:
        project, folders = self.project, PurePosixPath(module).parents
        if file.suffix in _CXX_SUFFIXES:
            flags = [*side.CXX_FLAGS, "-std=c++17"]
        else:
            flags = [*side.FLAGS, *side.SETJMP, "-std=gnu17"]
        flags += ["-O2" if module in project.hot else "-Os", *self.target.flags()]
        flags.append(f"-I{project.tree / folders[0]}")
        flags += project.flags.get(module, ())
        for folder in folders:
            for flag in project.flags.get(str(folder), ()):
                place = os.path.normpath(project.tree / folder / flag[2:])
                flags.append(f"-I{place}" if flag.startswith("-I") else flag)
        return flags

    def objects(self, module: str) -> list[Path]:
        folder = self.project.tree / PurePosixPath(module).parent
        files = self._translated(module)
        for pattern in self.project.sources.get(module, "").split():
            matches = sorted(Path(os.path.normpath(file)) for file in folder.glob(pattern))
            files += matches or [folder / pattern]  # the compiler names what is missing
        return [self.target.cc.compile(file, self._flags(module, file)) for file in files]

    def library(self, module: str) -> Path:
        inputs: list[str | Path] = [*self.objects(module), "--fatal-warnings"]
        if module in self.project.on_lapack:
            way = os.path.relpath(LAPACK_FOLDER, PurePosixPath(module).parent)
            inputs += [self.lapack, "-rpath", f"$ORIGIN/{way}"]
        return _link(module.replace("/", "."), self.target.cc, inputs) / "module.so"
