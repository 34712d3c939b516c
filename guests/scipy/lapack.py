"""Builds the reference BLAS and LAPACK, by way of f2c, as one library that scipy's modules share.

WebAssembly checks the type of each call. Fortran passes the length of each string, and f2c's
subroutines return an int, where scipy's C does neither. So the routines call each other by inner
names, and the library exports a wrapper of each.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from builder import GUESTS, jobs, side, sources, words, zig
from builder.cache import step
from science import extension

from . import fortran

OURS = Path(__file__).parent / "src"
KERNELS = GUESTS / "science/src"
NAME = "liblapack.so"

_FILES = words("SRC/*.f SRC/*.F SRC/DEPRECATED/*.f INSTALL/?roundup_lwork.f INSTALL/ilaver.f")

# As LAPACK's own build does, this leaves out what needs the XBLAS. src/auxiliary.cpp has the rest.
_LEFT_OUT = re.compile(r".*(rfsx|svxx|_extended)|xerbla|lsame")

# The kernels of numpy's products stand in for these, and fall back on them.
_FAST = words("sgemm dgemm cgemm zgemm dgemv ddot dtrsm")

_ROUTINES_A_FILE = 100
_F2C = words("-K -R -a -w -Nn1604 -Nx2000 -Nq600 -NC200")
_DEFINITION = re.compile(r"^(?:/\* [\w ]+ \*/ )?(\w+) (\w+?)__?\(([^)]*)\)\n", re.MULTILINE)


class Routine(NamedTuple):
    result: str
    name: str
    pointers: int
    lengths: int


def _inner_names(text: str) -> str:
    text = re.sub(rf"\b{fortran.SELF.lower()}(?=\w+_\()", "", text)
    return re.sub(r"\b([a-z]\w*?[a-z0-9])__?\(", r"inner_\1(", text)


@step
def _translated(out: Path, source: Path, f2c: Path) -> None:
    """Leaves blas-N.c and lapack-N.c, with many routines in each."""
    groups = {"blas": ["BLAS/SRC/*.f"], "lapack": _FILES}
    for group, patterns in groups.items():
        files = sorted(file for pattern in patterns for file in source.glob(pattern))
        files = [file for file in files if not _LEFT_OUT.fullmatch(file.stem)]
        if group == "lapack":
            files = [file for file in files if file.stem != "xerbla_array"]  # the BLAS has it
        for at in range(0, len(files), _ROUTINES_A_FILE):
            batch = out / f"{group}-{at // _ROUTINES_A_FILE}.f"
            texts = [file.read_text("latin-1") for file in files[at : at + _ROUTINES_A_FILE]]
            batch.write_text("".join(map(fortran.as_fortran_77, texts)), "latin-1")
            jobs.run([f2c / "f2c", *_F2C, batch.name], cwd=out)


def _routines(text: str) -> list[Routine]:
    found = []
    for result, name, arguments in _DEFINITION.findall(text):
        names = re.findall(r"\w+", arguments)
        lengths = sum(each.endswith("_len") for each in names)
        found.append(Routine(result, name, len(names) - lengths, lengths))
    return found


def _glue(routine: Routine) -> str:
    result, name, pointers, lengths = routine
    if name == "chla_transtype":  # the one function whose result is a string
        body = f"char letter; inner_{name}(&letter, 1, code); return letter;"
        return f"void inner_{name}();\nEXPORT char {name}_(int *code) {{ {body} }}\n"
    declared = ", ".join(f"void *a{index}" for index in range(pointers))
    passed = ", ".join(f"a{index}" for index in range(pointers))
    ones = ", 1" * lengths
    if name in ("ilaenv", "ilaenv2stage", "iparmq", "iparam2stage"):
        ones = ", strlen(a1), strlen(a2)"
    outer = "void" if result in ("int", "VOID") else result
    text = f"{result} inner_{name}();\n"
    text += f"EXPORT {outer} {name}_({declared}) {{ {'return' * (outer != 'void')} "
    text += f"inner_{name}({passed}{ones}); }}\n"
    if name in _FAST:
        ignored = "".join(f", ftnlen n{index}" for index in range(lengths))
        text += f"{result} fast_{name}(), slow_{name}();\n"
        text += f"{result} inner_{name}({declared}{ignored}) {{ return fast_{name}({passed}); }}\n"
        text += f"{result} reference_{name}({declared}) {{ return slow_{name}({passed}{ones}); }}\n"
    return text


@step
def _library(out: Path, cc: zig.Toolchain, translated: Path, ours: Sequence[Path]) -> None:
    glue = ['#include "f2c.h"\n#define EXPORT __attribute__((visibility("default")))\n']
    for file in sorted(translated.glob("*.c")):
        text = re.sub(r"\A/\*.*?\*/", "", file.read_text("latin-1"), flags=re.DOTALL)
        glue += map(_glue, _routines(text))
        text = _inner_names(text).replace(f"wnrm[{fortran.AUTOMATIC}]", "wnrm[max(1, max(*m, *n))]")
        for name in _FAST:
            text = re.sub(rf"(?m)^(\S.*) inner_{name}\(", rf"\1 slow_{name}(", text)
        (out / file.name).write_text(text, "latin-1")
    (out / "glue.c").write_text("".join(glue))

    def flags(file: Path) -> list[str]:
        own = [*side.FLAGS, f"-I{OURS}", f"-I{KERNELS}", "-w"]
        if file.suffix == ".cpp":
            own += ["-O2", "-fno-exceptions", "-fcomplex-arithmetic=basic"]
            return [*own, *extension.CONSTANT_OFFSETS, *(f"-D{n}_=fast_{n}" for n in _FAST)]
        # Callers lend one workspace as several types, which inlining would show to the compiler.
        level = "-O2" if file.name.startswith("blas") else "-Os"
        return [*own, "-std=gnu17", level, "-fno-inline-functions"]

    files = [*out.glob("*.c"), *(file for file in ours if file.suffix == ".cpp")]
    objects = cc.compile_all(files, flags, "compiling LAPACK")
    side.link(cc, out / NAME, [*objects, "--fatal-warnings"])


def build() -> Path:
    translated = _translated(sources.unpack("lapack"), sources.unpack("f2c"))
    ours = [OURS / name for name in ("f2c.h", "auxiliary.cpp", "products.cpp")]
    ours += [KERNELS / name for name in ("blas.h", "blas.cpp", "fortran_blas.cpp")]
    return _library(zig.toolchain(), translated, ours) / NAME
