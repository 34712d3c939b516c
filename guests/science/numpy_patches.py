"""Every change made to numpy, by the kind of fault that it mends."""

from builder.edits import Change, Edit, after, before, replace

ARRAY, UMATH = "numpy/_core/src/multiarray", "numpy/_core/src/umath"
HOOKS = after("#include <Python.h>\n", '#include "numpy_hooks.h"\n')


def _int64(times: int = 1) -> Change:
    return replace("FromType(NPY_INTP)", "FromType(NPY_INT64)", times)


DEFAULT_INTEGER = Edit(
    "default integer",
    "Stock numpy takes the index type as its default integer, and np.arange(100_000).sum() wraps.",
    {
        f"{ARRAY}/abstractdtypes.c": [
            _int64(2),
            replace("&PyArray_IntpDType", "&PyArray_Int64DType", 2),
        ],
        f"{ARRAY}/convert_datatype.c": [_int64()],
        f"{ARRAY}/descriptor.c": [_int64()],
        f"{ARRAY}/ctors.c": [_int64()],
        f"{ARRAY}/multiarraymodule.c": [
            replace("0, NULL, NPY_DEFAULT_INT,", "0, NULL, NPY_INT64,")
        ],
        f"{UMATH}/ufunc_object.c": [
            replace("typenum = NPY_INTP;", "typenum = NPY_INT64;", 2),
            replace("typenum = NPY_UINTP;", "typenum = NPY_UINT64;"),
            replace("(arr) < sizeof(npy_intp)", "(arr) < sizeof(npy_int64)"),
            replace(
                "npy_intp val = PyLong_AsLongAndOverflow",
                "npy_int64 val = PyLong_AsLongLongAndOverflow",
            ),
            replace(
                "*(npy_intp *)in = val;\n        dt = PyArray_DescrFromType(NPY_INTP)",
                "*(npy_int64 *)in = val;\n        dt = PyArray_DescrFromType(NPY_INT64)",
            ),
            replace(
                " descr = PyArray_DescrFromType(NPY_INTP)",
                " descr = PyArray_DescrFromType(NPY_INT64)",
            ),
        ],
        "numpy/_array_api_info.py": [
            replace('"integral": dtype(intp)', '"integral": dtype(int64)')
        ],
        "numpy/_core/_type_aliases.py": [
            replace('"int_": "intp"', '"int_": "int64"'),
            replace('"uint": "uintp"', '"uint": "uint64"'),
        ],
    },
)

LEGACY_RANDOM = Edit(
    "legacy random",
    "np.random's legacy functions work in C's long. With 64 bits, they draw what they do on Linux.",
    {
        "numpy/_core/include/numpy/random/distributions.h": [
            replace("RAND_INT_TYPE long\n", "RAND_INT_TYPE int64_t\n"),
            replace("RAND_INT_MAX LONG_MAX", "RAND_INT_MAX INT64_MAX"),
        ],
        "numpy/random/src/legacy/legacy-distributions.c": [
            replace("const long i", "const int64_t i"),
            replace("static long ", "static int64_t "),
            replace("(long)", "(int64_t)", 2),
            replace("  long result;", "  int64_t result;"),
        ],
        "numpy/random/_common.pyx": [
            replace("cdef long LONG_MAX ", 'cdef long long LONG_MAX "LLONG_MAX" '),
        ],
        "numpy/random/mtrand.pyx": [
            replace("long n, long *mnix", "int64_t n, int64_t *mnix"),
            replace("(self, long n,", "(self, int64_t n,"),
            replace("cdef long ", "cdef int64_t ", 3),
            replace("<long>", "<int64_t>", 2),
            replace("<long*>", "<int64_t*>", 2),
            replace("<long *>", "<int64_t *>"),
            replace("cdef np.npy_intp _in = 0", "cdef int64_t _in = 0"),
            replace("(n, np.NPY_INTP,", "(n, np.NPY_INT64,"),
            replace("_in = (<np.npy_intp*>", "_in = (<int64_t*>"),
            replace("x.astype('l',", "x.astype('int64',"),
            replace('np.dtype("long")', 'np.dtype("int64")'),
            replace("np.long)", "np.int64)", 6),
            replace("np.long,", "np.int64,"),
        ],
    },
)

_WIDEN_SCALAR = """\
#if defined(IS_long) && ({condition})
    if (res == CONVERSION_SUCCESS || res == CONVERT_PYSCALAR) {{
        res = PROMOTION_REQUIRED;
    }}
#endif
"""
_GROWS = "defined(IS_add) || defined(IS_subtract) || defined(IS_multiply) || defined(IS_lshift)"
_WIDEN_PRODUCT = """\
    if (typec != NULL && typec->type_num == NPY_INTP) {
        Py_SETREF(typec, PyArray_DescrFromType(NPY_INT64));
    }
"""

INDEX_WIDTH = Edit(
    "index width",
    "Indices have 32 bits, and must not wrap in arithmetic or casts. See src/index_width.c.",
    {
        # As on every platform, an array of indices prints without its type.
        "numpy/_core/arrayprint.py": [after("_typelessdata = [int_, ", "_nt.intp, ")],
        "numpy/_core/include/numpy/npy_common.h": [
            replace("#elif NPY_BITSOF_LONG == 32\n", "#elif 0\n")
        ],
        f"{ARRAY}/arraytypes.h.src": [
            replace("#define INT_not_size_named", "#define LONG_not_size_named")
        ],
        f"{ARRAY}/stringdtype/casts.cpp": [
            replace("<npy_int,  npy_longlong,  NPY_INT>", "<npy_long, npy_longlong, NPY_LONG>"),
            replace("<npy_uint, npy_ulonglong, NPY_UINT>", "<npy_ulong, npy_ulonglong, NPY_ULONG>"),
            replace("<npy_int,  long long,          NPY_INT>", "<npy_long, long long, NPY_LONG>"),
            replace(
                "<npy_uint, unsigned long long, NPY_UINT>",
                "<npy_ulong, unsigned long long, NPY_ULONG>",
            ),
        ],
        f"{UMATH}/stringdtype_ufuncs.cpp": [
            replace("== &PyArray_IntDType", "== &PyArray_LongDType"),
            replace("== &PyArray_UIntDType", "== &PyArray_ULongDType"),
        ],
        f"{ARRAY}/lowlevel_strided_loops.c.src": [
            HOOKS,
            before(
                "#if !@is_bool2@\n    int same_value_casting =",
                """\
    const npy_intp step = @contig@ ? (npy_intp)sizeof(@type1@) : strides[0];
    if (NPY_@NAME2@ == NPY_INTP && NPY_@NAME1@ >= NPY_UINT && NPY_@NAME1@ <= NPY_ULONGLONG
            && NPY_@NAME1@ != NPY_LONG && NPY_@NAME1@ != NPY_ULONG
            && !(context->flags & NPY_SAME_VALUE_CONTEXT_FLAG)
            && ortet_check_index_cast(NPY_@NAME1@, args[0], dimensions[0], step) < 0) {
        return -1;
    }
""",
            ),
        ],
        # Arguments that are indices now arrive as int64, and their cast is checked.
        f"{ARRAY}/ctors.c": [
            replace(
                "    if (flags & NPY_ARRAY_SAME_KIND_CASTING) {",
                "    if ((flags & NPY_ARRAY_SAME_KIND_CASTING) ||"
                " (newtype->type_num == NPY_INTP &&\n"
                "            (oldtype->type_num == NPY_INT64 ||"
                " oldtype->type_num == NPY_UINT32))) {",
            )
        ],
        # Cast before the indexing starts: its iterator cannot fail half way, and np.intp is faster.
        f"{ARRAY}/mapping.c": [
            after(
                "        /* Normal case of an integer array */\n"
                "        else if (PyArray_ISINTEGER(arr)) {\n",
                """\
            if (PyArray_NDIM(arr) != 0 && PyArray_TYPE(arr) >= NPY_UINT
                    && PyArray_TYPE(arr) != NPY_INTP) {
                Py_SETREF(arr, (PyArrayObject *)PyArray_FromArray(
                        arr, PyArray_DescrFromType(NPY_INTP), NPY_ARRAY_FORCECAST));
                if (arr == NULL) {
                    goto failed_building_indices;
                }
            }
""",
            )
        ],
        f"{UMATH}/ufunc_object.c": [
            HOOKS,
            replace(
                "return ufunc_generic_fastcall(",
                "return ortet_call_widened((ortet_ufunc_call)ufunc_generic_fastcall, ",
                2,
            ),
        ],
        # Scalars take the way of arrays.
        f"{UMATH}/scalarmath.c.src": [
            HOOKS,
            after(
                "BINOP_GIVE_UP_IF_NEEDED(a, b, nb_@oper@, @name@_@oper@);\n    }\n",
                _WIDEN_SCALAR.format(condition=_GROWS),
            ),
            after(
                "BINOP_GIVE_UP_IF_NEEDED(a, b, nb_power, @name@_power);\n    }\n",
                _WIDEN_SCALAR.format(condition=1),
            ),
        ],
        # dot, inner, correlate and vdot.
        f"{ARRAY}/multiarraymodule.c": [
            before("    if (typec == NULL) {\n        typec = PyArray_Descr", _WIDEN_PRODUCT, 4),
            after(
                "(op2, NPY_MAXDIMS, &type) < 0) {\n        Py_XDECREF(type);\n"
                "        return NULL;\n    }\n",
                _WIDEN_PRODUCT.replace("typec", "type"),
            ),
        ],
        f"{ARRAY}/einsum.cpp": [
            before(
                "    /* Allocate the iterator */\n",
                """\
    if (op_dtypes == NULL && op[nop] == NULL) {
        bool any_index = false, all_narrow = true;
        for (iop = 0; iop < nop; iop++) {
            any_index |= PyArray_TYPE(op[iop]) == NPY_INTP;
            all_narrow &= PyArray_TYPE(op[iop]) <= NPY_INTP;
        }
        if (any_index && all_narrow) {
            op_dtypes = op_dtypes_array;
            for (iop = 0; iop <= nop; iop++) {
                op_dtypes[iop] = PyArray_DescrFromType(NPY_INT64);  /* immortal */
            }
        }
    }
""",
            )
        ],
    },
)


def _too_big(rest: str) -> Change:
    return replace(f"PyExc_ValueError,{rest}", f"ortet_too_big_error(),{rest}")


HUGE_SIZES = Edit(
    "huge sizes",
    "A size that does not fit 32 bits must not wrap, and counts as running out of memory.",
    {
        f"{ARRAY}/ctors.c": [
            HOOKS,
            _too_big(f'\n{" " * 24}"array is too big'),
            _too_big(' "Maximum allowed size'),
        ],
        f"{ARRAY}/conversion_utils.c": [HOOKS, _too_big(f'\n{" " * 20}"Maximum allowed dimension')],
        f"{ARRAY}/nditer_constr.c": [
            after('#include "nditer_impl.h"\n', '#include "numpy_hooks.h"\n'),
            _too_big(' "iterator is too large'),
        ],
        f"{ARRAY}/item_selection.c": [
            HOOKS,
            before("    if (broadcast) {\n        total =", "    npy_int64 wanted = 0;\n"),
            replace("total = counts[0] * n;", "wanted = (npy_int64)counts[0] * n;"),
            replace("total += counts[j];", "wanted += counts[j];"),
            before(
                "    /* Fill in dimensions of new array */\n",
                """\
    if (wanted > NPY_MAX_INTP) {
        PyErr_SetString(ortet_too_big_error(), "array is too big");
        goto fail;
    }
    total = wanted < 0 ? -1 : wanted;
""",
            ),
        ],
    },
)

_HASH_AS_INT = """\
    PyObject *number = PyLong_FromLongLong(PyArrayScalar_VAL(obj, %s));
    npy_hash_t x = number ? PyObject_Hash(number) : -1;
    Py_XDECREF(number);
"""
_OWN_HASH = """\
    npy_hash_t x = (npy_hash_t)(PyArrayScalar_VAL(obj, %s));
    if (x == -1) {
        x = -2;
    }
"""
HASHES = Edit(
    "hashes",
    "An int's hash is taken modulo 2**31 - 1 here, so a large 32-bit number is not its own.",
    {
        f"{ARRAY}/scalartypes.c.src": [
            replace(_OWN_HASH % name, _HASH_AS_INT % name) for name in ("@name@", "Int")
        ]
    },
)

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


EDITS = [
    DEFAULT_INTEGER,
    LEGACY_RANDOM,
    INDEX_WIDTH,
    HUGE_SIZES,
    HASHES,
    FLOAT_FLAGS,
    CALLBACK_ARITY,
    RESEEDING,
    FAST_LAPACK,
]
