"""Gives CPython 3.13 the binary interface of 3.14, which wheels for WebAssembly are built for.

A wheel has the layouts of objects and the test for immortality compiled in. The functions that 3.14
adds are in src/native/.
"""

import shutil
from collections.abc import Sequence
from pathlib import Path

from builder import GUESTS, edits
from builder.cache import step
from builder.edits import Edit, after, append, before, replace

from . import width

TRAMPOLINES = GUESTS / "python/src/native/trampolines.h"

_C_RECURSION = "    int c_recursion_remaining;\n"

# A change here compiles the interpreter and every extension again.
HEADER_EDITS = [
    Edit(
        "immortality as in 3.14",
        "A wheel's Py_INCREF takes any count from 2**30 up as immortal.",
        {
            "Include/object.h": [
                replace("_Py_CAST(Py_ssize_t, UINT_MAX >> 2)", "_Py_CAST(Py_ssize_t, 7L << 28)"),
                replace("(op->ob_refcnt == _Py_IMMORTAL_REFCNT)", "(op->ob_refcnt >= 1L << 30)"),
            ]
        },
    ),
    Edit(
        "fields as in 3.14",
        "A wheel reads the fields after these at 3.14's offsets.",
        {
            "Include/cpython/tupleobject.h": [
                after("PyObject_VAR_HEAD\n", "    Py_hash_t ob_hash;\n")
            ],
            "Include/cpython/object.h": [after("char *_ht_tpname;", " void *ht_token;")],
            "Include/cpython/funcobject.h": [
                before("PyObject *func_typeparams;", "PyObject *func_annotate; ")
            ],
            "Include/cpython/pystate.h": [
                replace(_C_RECURSION, ""),
                before("    int _whence;\n", _C_RECURSION),
            ],
        },
    ),
]

_INCLUDE = '#include "../Objects/trampolines.h"\n'
_CALLS = "library_calls ortet_library_calls = {UINTPTR_MAX};\n"
_DYNAMIC = "#define HAVE_DYNAMIC_LOADING 1\n"

# The bytecode compiler links no loader, and gets these.
_NO_LOADER = """
__attribute__((weak)) const char *_PyImport_DynLoadFiletab[] = {NULL};
__attribute__((weak))
dl_funcptr _PyImport_FindSharedFuncptr(const char *a, const char *b, const char *c, FILE *d)
{ return NULL; }
"""

SOURCE_EDITS = [
    Edit(
        "dynamic loading",
        "src/native/loader.c is the platform's part. In pyconfig.h this would rebuild everything.",
        {
            "Python/import.c": [before('#include "Python.h"\n', _DYNAMIC)],
            "Python/importdl.c": [before('#include "Python.h"\n', _DYNAMIC), append(_NO_LOADER)],
        },
    ),
    Edit(
        "no annotate function",
        "The field that 3.14 adds must read as absent.",
        {
            "Objects/funcobject.c": [
                replace(
                    "op->func_annotations = NULL;",
                    "op->func_annotations = op->func_annotate = NULL;",
                    2,
                )
            ]
        },
    ),
    Edit(
        "trampolines",
        "A wheel's methods may declare too few parameters.",
        {
            "Objects/call.c": [before('#include "pycore_tuple.h"', _INCLUDE + _CALLS)],
            "Objects/descrobject.c": [before('#include "pycore_tuple.h"', _INCLUDE)],
            "Objects/methodobject.c": [before('#include "pycore_pystate.h"', _INCLUDE)],
            "Python/ceval.c": [before('#include "pycore_tuple.h"', _INCLUDE)],
        },
    ),
]

# Argument Clinic spells out the fields of a tuple.
_KEYWORDS = "PyObject *ob_item[NUM_KEYWORDS];"


def _edit(tree: Path, chosen: Sequence[Edit]) -> None:
    for name in edits.files(chosen):
        (tree / name).write_text(edits.apply(chosen, name, (tree / name).read_text()))


@step
def bridged_headers(out: Path, source: Path) -> None:
    shutil.copytree(source / "Include", out / "Include")
    _edit(out, HEADER_EDITS)


@step
def bridged(out: Path, source: Path) -> None:
    """The C sources, without the headers. They get width.py's edits too, which reach into
    included files."""
    for folder in "Modules", "Objects", "Parser", "Python":
        shutil.copytree(source / folder, out / folder)
    shutil.copy(TRAMPOLINES, out / "Objects")
    shutil.copytree(width.SOURCES, out / "Objects", dirs_exist_ok=True)
    _edit(out, [*SOURCE_EDITS, *width.EDITS])
    for file in out.rglob("clinic/*.h"):
        file.write_text(file.read_text().replace(_KEYWORDS, f"Py_hash_t ob_hash; {_KEYWORDS}"))
