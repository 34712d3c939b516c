"""Every change made to numpy, by the kind of fault that it mends."""

from builder.edits import Change, Edit, after, before, replace

from . import numpy_width
from .numpy_width import ARRAY, HOOKS, UMATH

_SOFT_FENV = """\
#include "numpy_hooks.h"
#define FE_DIVBYZERO NPY_FPE_DIVIDEBYZERO
#define FE_OVERFLOW NPY_FPE_OVERFLOW
#define FE_UNDERFLOW NPY_FPE_UNDERFLOW
#define FE_INVALID NPY_FPE_INVALID
#define fetestexcept(flags) (ortet_float_flags & (flags))
#define feclearexcept(flags) (ortet_float_flags &= ~(flags))
#define feraiseexcept(flags) (ortet_float_flags |= (flags))
"""

FLOAT_FLAGS = Edit(
    "floating-point flags",
    "WebAssembly has none, so there would be no warnings, and linalg would return NaN for a "
    "singular matrix instead of raising. See src/float_flags.cpp.",
    {
        "numpy/_core/src/npymath/ieee754.c.src": [replace("#  include <fenv.h>\n", _SOFT_FENV)],
        f"{UMATH}/extobj.c": [
            HOOKS,
            after(
                "        *errmask = extobj.errmask;\n", "ortet_float_errmask = extobj.errmask;\n"
            ),
        ],
        f"{UMATH}/umathmodule.c": [
            HOOKS,
            replace(
                "if (InitOperators(d) < 0)", "if (InitOperators(d) < 0 || ortet_tune_ufuncs(d) < 0)"
            ),
        ],
        f"{UMATH}/scalarmath.c.src": [
            HOOKS,
            before(
                "#endif\n    if (retstatus) {\n"
                '        if (PyUFunc_GiveFloatingpointErrors("scalar " OP_NAME',
                "    retstatus |= ortet_scalar_flags(OP_NAME, NPY_@NAME@, &arg1, &arg2, &out);\n",
            ),
            after(
                "    int retstatus = npy_get_floatstatus_barrier((char*)&out);\n",
                '    retstatus |= ortet_scalar_flags("divide", NPY_DOUBLE, &arg1, &arg2, &out);\n',
            ),
            before(
                "#endif\n    if (retstatus) {\n"
                '        if (PyUFunc_GiveFloatingpointErrors("scalar power"',
                '    retstatus |= ortet_scalar_flags("power", NPY_@NAME@, &arg1, &arg2, &out);\n',
            ),
        ],
        f"{ARRAY}/lowlevel_strided_loops.c.src": [
            before(
                "#if !@is_bool2@\n    int same_value_casting =",
                """\
    if ((PyTypeNum_ISFLOAT(NPY_@NAME1@) || PyTypeNum_ISCOMPLEX(NPY_@NAME1@))
            && !(context->flags & NPY_SAME_VALUE_CONTEXT_FLAG)) {
        ortet_check_float_cast(NPY_@NAME1@, NPY_@NAME2@, args[0], dimensions[0], step);
    }
""",
            )
        ],
    },
)


def _one_more_parameter(head: str) -> list[Change]:
    return [replace(f"{head})", f"{head}, void *NPY_UNUSED(extra))")]


CALLBACK_ARITY = Edit(
    "callback arity",
    "A call through a pointer of the wrong type traps. The tests audit every callback.",
    {
        f"{ARRAY}/getset.c": _one_more_parameter(
            "array_descr_set(PyArrayObject *self, PyObject *arg"
        ),
        f"{ARRAY}/scalartypes.c.src": _one_more_parameter("gentype___copy__(PyObject *self"),
        f"{ARRAY}/array_method.c": _one_more_parameter(
            "_supports_unaligned(PyBoundArrayMethodObject *self"
        ),
        f"{ARRAY}/array_converter.c": _one_more_parameter(
            "_get_scalar_input(PyArrayArrayConverterObject *self"
        ),
        f"{ARRAY}/_multiarray_tests.c.src": [
            replace(
                "(dummy), PyObject *args, PyObject *kwds)\n"
                "{\n    PyObject *obj;\n    int precision;",
                "(dummy), PyObject *args)\n{\n    PyObject *obj;\n    int precision;",
            )
        ],
        f"{UMATH}/_scaled_float_dtype.c": _one_more_parameter(
            "sfloat___reduce__(PyArray_SFloatDescr *self"
        ),
        f"{ARRAY}/multiarraymodule.c": [
            replace(
                "_get_castingimpl,\n        METH_VARARGS | METH_KEYWORDS",
                "_get_castingimpl,\n        METH_VARARGS",
            )
        ],
    },
)

_RESEED = '''
cdef extern from "src/mt19937/mt19937.h":
    ctypedef struct mt19937_state:
        int pos, seeded, stale

cdef RandomState _shared = _rand
cdef object _first_generator = _rand._bit_generator  # keeps _first_state alive
cdef mt19937_state *_first_state = <mt19937_state *>_shared._bitgen.state

def _forget_state():
    """Makes the global generator take a new key when it is next used, unless it was seeded."""
    if _shared._bitgen.state == _first_state and not (_first_state.seeded or _first_state.stale):
        _first_state.stale = 1
        _first_state.pos = 624
        _shared._aug_state.has_gauss = 0
'''
_REFRESH = """\
void mt19937_refresh(mt19937_state *state) {
  if (!state->stale) return;
  state->stale = 0;
  for (int i = 0; i < RK_STATE_LEN; i += 48) {
    if (getentropy(state->key + i, 48 * sizeof *state->key) != 0) abort();
  }
  state->key[0] = 0x80000000UL;
}

"""

RESEEDING = Edit(
    "reseeding",
    "Each fork draws its own numbers. One that draws none writes to no page for it.",
    {
        "numpy/random/src/mt19937/mt19937.h": [
            after("  int pos;\n", "  int seeded, stale;\n"),
            before(
                "extern void mt19937_gen(", "extern void mt19937_refresh(mt19937_state *state);\n"
            ),
        ],
        "numpy/random/src/mt19937/mt19937.c": [
            before(
                "void mt19937_gen(", f"#include <stdlib.h>\n#include <sys/random.h>\n{_REFRESH}"
            ),
            after("void mt19937_gen(mt19937_state *state) {\n", "  mt19937_refresh(state);\n"),
        ],
        "numpy/random/_mt19937.pyx": [
            after("        int pos\n", "        int seeded, stale\n"),
            before("    void mt19937_jump(", "    void mt19937_refresh(mt19937_state *state)\n"),
            before("        key = np.zeros(624,", "        mt19937_refresh(&self.rng_state)\n"),
            after(
                "            self.rng_state.pos = pos\n",
                "            self.rng_state.seeded, self.rng_state.stale = 1, 0\n",
            ),
            before(
                "                if seed is None:\n",
                "                mt19937_refresh(&self.rng_state)\n"
                "                self.rng_state.seeded = seed is not None\n",
            ),
        ],
        "numpy/random/mtrand.pyx": [after("\n_rand = RandomState()\n", _RESEED)],
    },
)

FAST_LAPACK = Edit(
    "fast LAPACK",
    "src/fortran_blas.cpp takes the place of these.",
    {
        "numpy/linalg/lapack_lite/f2c_blas.c": [
            replace("doublereal ddot_(", "doublereal reference_ddot("),
            *(
                replace(f"*/ int {name}_(", f"*/ int reference_{name}(")
                for name in ("dgemm", "zgemm", "dtrsm", "dgemv")
            ),
        ]
    },
)

RADIX_SORT = Edit(
    "radix sort",
    "See src/radix_sort.h.",
    {
        "numpy/_core/src/npysort/quicksort.hpp": [
            after('#include "npysort_common.h"\n', '#include "radix_sort.h"\n'),
            before(
                "    if (quicksort_dispatch<Tag, T, reverse>(",
                "if (!reverse && !std::is_base_of_v<npy::date_tag, Tag>"
                " && ortet::radix_sort((T *)start, num)) return 0;\n",
            ),
        ]
    },
)


EDITS = [
    *numpy_width.EDITS,
    FLOAT_FLAGS,
    CALLBACK_ARITY,
    RESEEDING,
    FAST_LAPACK,
    RADIX_SORT,
]
