"""Runs Cython on the host's Python, one cached step for each module."""

import platform
import shutil
import sys
import sysconfig
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from builder import jobs, lock, sources
from builder.cache import step

EXPAND_TEMPLATE = """
import sys
from pathlib import Path
from Cython import Tempita
for name in sys.argv[1:]:
    Path(name[:-3]).write_text(Tempita.sub(Path(name).read_text("utf-8")), "utf-8")
"""


def tool() -> Path:
    """Both forms of Cython write the same C."""
    compiled = f"cython-cp{sys.version_info.major}{sys.version_info.minor}-{lock.this_platform()}"
    usual_abi = sys.implementation.name == "cpython" and not sysconfig.get_config_var("ABIFLAGS")
    fits = usual_abi and platform.libc_ver()[0] == "glibc" and lock.has(compiled)
    return sources.unpack(compiled if fits else "cython")


def _run(cython: Path, *arguments: str | Path, cwd: Path) -> None:
    jobs.run([sys.executable, "-S", *arguments], cwd=cwd, env={"PYTHONPATH": str(cython)})


@step
def declarations(out: Path, cython: Path, files: Mapping[str, bytes]) -> None:
    """A tree of what modules may cimport or include, with its `.in` templates expanded."""
    for name, content in files.items():
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).write_bytes(content)
    _run(cython, "-c", EXPAND_TEMPLATE, *(name for name in files if name.endswith(".in")), cwd=out)


def declaration_files(root: Path, package: str) -> dict[str, bytes]:
    """Those of one package, with empty `__init__.py` files to mark its folders."""
    patterns = ("*.pxd", "*.px[di].in", "*.pyx.in")
    found = [file for pattern in patterns for file in (root / package).rglob(pattern)]
    files = {str(file.relative_to(root)): file.read_bytes() for file in found}
    folders = {folder for name in files for folder in Path(name).parents if folder.name}
    return dict(sorted((files | {f"{folder}/__init__.py": b"" for folder in folders}).items()))


@step
def translate(
    out: Path, module: str, cython: Path, tree: Path, text: bytes, options: Sequence[str]
) -> None:
    """Leaves one C or C++ file. All paths are relative, as Cython writes them into it."""
    pyx = Path(module.replace(".", "/") + ".pyx")
    result = pyx.stem + (".cpp" if "--cplus" in options else ".c")
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(tree, scratch, dirs_exist_ok=True)
        Path(scratch, pyx.parent).mkdir(parents=True, exist_ok=True)
        Path(scratch, pyx.parent, "__init__.py").touch()
        Path(scratch, pyx).write_bytes(text)
        search = [f"-I{folder}" for folder in pyx.parents]
        _run(cython, "-m", "cython", "-3", *search, *options, pyx, "-o", result, cwd=Path(scratch))
        shutil.move(Path(scratch, result), out / result)


@step
def shared_utilities(out: Path, cython: Path, name: str) -> None:
    """The module that holds the memoryview code for those translated with --shared."""
    _run(cython, "-m", "cython", "-3", f"--generate-shared={name}.c", cwd=out)
