"""The changes that make numpy answer as it does on 64-bit Linux.

C's npy_intp keeps 32 bits, as shapes, strides and the C API are made of it. Python never meets it:
np.intp is int64, and indices are converted on their way in and out.
"""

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
        f"{ARRAY}/dtypemeta.c": [replace("[NPY_DEFAULT_INT]", "[NPY_INT64]")],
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
        "numpy/random/src/distributions/distributions.c": [
            replace("#if ULONG_MAX <= 0xffffffffUL", "#if 0", 2)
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
        ],
    },
)

_NAMES = 'typeinfo = {k: dtype(v.char) if v.char in "lL" else v for k, v in typeinfo.items()}\n'
_LETTERS = """\
    LETTER_TO_NUM('l') = LETTER_TO_NUM('n') = LETTER_TO_NUM('p') = NPY_INT64;
    LETTER_TO_NUM('L') = LETTER_TO_NUM('N') = LETTER_TO_NUM('P') = NPY_UINT64;
"""

TYPE_NAMES = Edit(
    "type names",
    "In Python, long and intp mean int64, and int32 is C's int. C's long, which is also C's index "
    "type, has no name there.",
    {
        "numpy/_core/_type_aliases.py": [before("sctypeDict = {}\n", _NAMES)],
        f"{ARRAY}/arraytypes.c.src": [before("    LETTER_TO_NUM('T') =", _LETTERS)],
        f"{ARRAY}/buffer.c": [
            replace("_append_char(str, 'l')", "_append_char(str, 'i')"),
            replace("_append_char(str, 'L')", "_append_char(str, 'I')"),
            *(replace(f"native ? NPY_{c} :", "native ? NPY_INT64 :") for c in ("LONG", "INTP")),
            *(replace(f"native ? NPY_{c} :", "native ? NPY_UINT64 :") for c in ("ULONG", "UINTP")),
        ],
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
    },
)

INDICES_IN = Edit(
    "indices as arguments",
    "They arrive as int64, and must not wrap when they are cast to C's index type.",
    {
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
        f"{ARRAY}/ctors.c": [
            replace(
                "    if (flags & NPY_ARRAY_SAME_KIND_CASTING) {",
                "    if ((flags & NPY_ARRAY_SAME_KIND_CASTING) ||"
                " (newtype->type_num == NPY_INTP &&\n"
                "            (oldtype->type_num == NPY_INT64 ||"
                " oldtype->type_num == NPY_UINT32))) {",
            )
        ],
        # Cast before the indexing starts: its iterator cannot fail half way.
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
    },
)


def _widened(call: str, times: int = 1) -> Change:
    return replace(call, f"ortet_widen_indices({call})", times)


_NARROW_OUT = """\
        rp = PyArray_TYPE(out) == NPY_INT64
            ? (PyArrayObject *)PyArray_SimpleNew(out_ndim, out_shape, NPY_INTP)
            : (PyArrayObject *)PyArray_FromArray(out,"""
_FILL_OUT = """\
        if (PyArray_TYPE(out) == NPY_INT64 && PyArray_CopyInto(out, rp) < 0) {
            Py_DECREF(rp);
            return NULL;
        }
"""

INDICES_OUT = Edit(
    "indices as results",
    "Python gets them as int64. The C API keeps its 32 bits, for which native wheels are built.",
    {
        f"{ARRAY}/methods.c": [
            HOOKS,
            *(
                after(
                    f"_PyArray_{name}WithKeepdims(self, axis, out, keepdims);\n",
                    "    ret = out ? ret : ortet_widen_indices(ret);\n",
                )
                for name in ("ArgMax", "ArgMin")
            ),
            _widened("PyArray_ArgSort(self, axis, sortkind)"),
            _widened("PyArray_ArgPartition(self, ktharray, axis, sortkind)"),
            _widened("PyArray_SearchSorted(self, keys, side, sorter)"),
            _widened("PyArray_Nonzero(self)"),
        ],
        # What `out` holds beforehand need not fit an index.
        f"{ARRAY}/calculation.c": [
            replace("        rp = (PyArrayObject *)PyArray_FromArray(out,", _NARROW_OUT),
            before("        PyArray_ResolveWritebackIfCopy(rp);\n", _FILL_OUT),
        ],
        f"{ARRAY}/multiarraymodule.c": [
            HOOKS,
            replace(
                "    npy_intp count;\n\n    NPY_PREPARE", "    npy_int64 count;\n\n    NPY_PREPARE"
            ),
            _int64(),
            _widened("PyArray_LexSort(obj, axis)"),
            replace(
                "return PyArray_Where(obj, x, y);",
                "obj = PyArray_Where(obj, x, y);\n    return x ? obj : ortet_widen_indices(obj);",
            ),
        ],
        f"{ARRAY}/compiled_base.c": [
            replace("&minlength, NPY_INTP,", "&minlength, NPY_INT64,"),
            replace("&ans_size, NPY_INTP,", "&ans_size, NPY_INT64,"),
            replace("npy_intp *numbers, *ians,", "npy_int64 *ians;\n    npy_intp *numbers,"),
            replace("ians = (npy_intp *)", "ians = (npy_int64 *)"),
        ],
    },
)

_COUNT_CELLS = """\
unravel_size = 1;
    for (i = 0; i < dimensions.len && unravel_size != -1; i++) {
        if (__builtin_mul_overflow(unravel_size, dimensions.ptr[i], &unravel_size)) {
            unravel_size = -1;
        }
    }
"""

FLAT_INDICES = Edit(
    "flat indices",
    "ravel_multi_index and unravel_index number the cells of grids that no memory could hold.",
    {
        f"{ARRAY}/compiled_base.c": [
            replace("npy_intp *ravel_strides,", "npy_int64 *ravel_strides,"),
            replace("npy_intp j, m;", "npy_int64 j, m;"),
            replace("npy_intp raveled = 0;", "npy_int64 raveled = 0;"),
            replace("*(npy_intp *)coords[", "*(npy_int64 *)coords[", 2),
            replace("npy_intp s, ravel_strides", "npy_int64 s, ravel_strides"),
            replace(
                "npy_mul_sizes_with_overflow(&s, s, dimensions.ptr[i])",
                "__builtin_mul_overflow(s, dimensions.ptr[i], &s)",
                2,
            ),
            replace(
                "dtype[0] = PyArray_DescrFromType(NPY_INTP)",
                "dtype[0] = PyArray_DescrFromType(NPY_INT64)",
            ),
            replace(
                "npy_intp unravel_size, npy_intp count,", "npy_int64 unravel_size, npy_intp count,"
            ),
            replace("npy_intp *coords, NPY_ORDER", "npy_int64 *coords, NPY_ORDER"),
            replace("npy_intp val = 0;", "npy_int64 val = 0;"),
            replace("val = *(npy_intp *)indices;", "val = *(npy_int64 *)indices;"),
            replace("npy_intp tmp = val /", "npy_int64 tmp = val /"),
            replace(
                '"index %" NPY_INTP_FMT " is out of bounds for array',
                '"index %lld is out of bounds for array',
            ),
            replace('"%" NPY_INTP_FMT,\n            val,', '"%lld", val,'),
            replace("npy_intp unravel_size;", "npy_int64 unravel_size;"),
            replace(
                "unravel_size = PyArray_OverflowMultiplyList(dimensions.ptr, dimensions.len);\n",
                _COUNT_CELLS,
            ),
            replace(
                "    dtype = PyArray_DescrFromType(NPY_INTP);",
                "    dtype = PyArray_DescrFromType(NPY_INT64);",
            ),
            replace("*sizeof(npy_intp)", "*sizeof(npy_int64)", 2),
            replace("] = sizeof(npy_intp);", "] = sizeof(npy_int64);"),
            replace("npy_intp *coordsptr = (npy_intp *)", "npy_int64 *coordsptr = (npy_int64 *)"),
            replace(
                "Type, PyArray_DescrFromType(NPY_INTP)", "Type, PyArray_DescrFromType(NPY_INT64)"
            ),
        ]
    },
)


def _bounds_of_slices(cast: str) -> list[Change]:
    return [
        replace(f"*({cast}){name}_ptr;", f"ortet_clamp_index(*(npy_int64 *){name}_ptr);")
        for name in ("start", "stop", "step")
    ]


STRING_POSITIONS = Edit(
    "positions in strings",
    "The loops of np.strings take and give int64.",
    {
        f"{UMATH}/string_ufuncs.cpp": [
            HOOKS,
            replace("NPY_DEFAULT_INT", "NPY_INT64", 5),
            replace("= NPY_INTP;", "= NPY_INT64;", 3),
            replace("PyArray_IntpDType", "PyArray_Int64DType", 3),
            replace("*(npy_intp *)out =", "*(npy_int64 *)out =", 3),
            *_bounds_of_slices("npy_intp*"),
        ],
        f"{UMATH}/stringdtype_ufuncs.cpp": [
            HOOKS,
            _int64(),
            replace("NPY_DEFAULT_INT", "NPY_INT64", 2),
            replace("PyArray_IntpDType", "PyArray_Int64DType", 7),
            replace("*(npy_intp *)out =", "*(npy_int64 *)out =", 2),
            *_bounds_of_slices("npy_intp *"),
        ],
    },
)

LARGE_POPULATIONS = Edit(
    "large populations",
    "Generator.choice counts through the last members of a population that need not fit memory.",
    {
        "numpy/random/_generator.pyx": [
            replace("cdef np.npy_intp j\n", "cdef int64_t j\n"),
            replace("pi = (<np.npy_intp*>", "pi = (<int64_t*>"),
        ]
    },
)

SHUFFLES = Edit(
    "shuffles",
    "The quick way to shuffle is for items of the size of np.intp.",
    {
        "numpy/random/_generator.pyx": [replace("sizeof(np.npy_intp)", "sizeof(int64_t)", 2)],
        "numpy/random/mtrand.pyx": [replace("sizeof(np.npy_intp)", "sizeof(int64_t)", 2)],
    },
)

PRINT_MODE = Edit(
    "print mode",
    "Today's way to print has the number sys.maxsize.",
    {
        f"{ARRAY}/multiarraymodule.c": [
            replace(
                "PyLong_AsSsize_t(legacy_print_mode)", "PyNumber_AsSsize_t(legacy_print_mode, NULL)"
            )
        ]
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

_OWN_HASH = """\
    npy_hash_t x = (npy_hash_t)(PyArrayScalar_VAL(obj, @name@));
    if (x == -1) {
        x = -2;
    }
"""
_HASH_AS_INT = (
    "    npy_hash_t x = ortet_hash_once(PyLong_FromLongLong(PyArrayScalar_VAL(obj, @name@)));\n"
)
_HASH_AS_COMPLEX = """\
    double real = npy_creal@n@(PyArrayScalar_VAL(obj, C@name@));
    double imag = npy_cimag@n@(PyArrayScalar_VAL(obj, C@name@));
    if (!npy_isnan(real) && !npy_isnan(imag)) {
        return ortet_hash_once(PyComplex_FromDoubles(real, imag));
    }
"""
HASHES = Edit(
    "hashes",
    "Python works out a number's hash in 64 bits and folds it, so numpy must leave that to it.",
    {
        f"{ARRAY}/scalartypes.c.src": [
            HOOKS,
            replace(_OWN_HASH, _HASH_AS_INT),
            before("    npy_hash_t hashreal, hashimag, combined;\n", _HASH_AS_COMPLEX),
        ]
    },
)

EDITS = [
    DEFAULT_INTEGER,
    LEGACY_RANDOM,
    TYPE_NAMES,
    INDICES_IN,
    INDICES_OUT,
    FLAT_INDICES,
    STRING_POSITIONS,
    LARGE_POPULATIONS,
    SHUFFLES,
    PRINT_MODE,
    HUGE_SIZES,
    HASHES,
]
