"""Every change made to pandas."""

from builder.edits import Edit, after, before, replace

_NO_STRING_IS_MISSING = """\
    if type(left) is str:
        return False
"""
_ALL_STRINGS = """\
    cdef PyObject **items = <PyObject **>cnp.PyArray_DATA(values)
    cdef Py_ssize_t at = 0, count = cnp.PyArray_SIZE(values)
    if count and cnp.PyArray_TYPE(values) == NPY_OBJECT and cnp.PyArray_ISCARRAY_RO(values):
        while at < count and items[at] != NULL and type(<object>items[at]) is str:
            at += 1
        if at == count:
            return True
"""
_IS_STRING_ARRAY = "cpdef bint is_string_array(ndarray values, bint skipna=False):\n"
_NONE_MATCHES = "    if left is None:\n        if nan_matches_none"

EDITS = [
    Edit(
        "large joins",
        "A join's row count must not wrap at 32 bits.",
        {
            "pandas/_libs/join.pyx": [
                replace(
                    "Py_ssize_t i, j, k, count = 0\n",
                    "Py_ssize_t i, j, k\n        long long count = 0\n",
                    3,
                ),
                replace("nright, nleft, count\n", "nright, nleft\n        long long count\n", 3),
                replace("count += lc * rc", "count += <long long>lc * rc", 3),
            ]
        },
    ),
    Edit(
        "columns of strings",
        "They otherwise make several calls for each row, and a call through a pointer costs "
        "more here than natively.",
        {
            "pandas/_libs/missing.pyx": [before(_NONE_MATCHES, _NO_STRING_IS_MISSING)],
            "pandas/_libs/lib.pyx": [after(_IS_STRING_ARRAY, _ALL_STRINGS)],
        },
    ),
    Edit(
        "wide indices",
        "np.intp is int64, though C's npy_intp has 32 bits. See numpy_width.py.",
        {
            "numpy/__init__.cython-30.pxd": [
                replace("ctypedef npy_intp       intp_t", "ctypedef npy_int64 intp_t"),
                replace("ctypedef npy_uintp      uintp_t", "ctypedef npy_uint64 uintp_t"),
                replace("  NPY_INTP\n", '  NPY_INTP "NPY_INT64"\n'),
            ],
            "pandas/_libs/groupby.pyx": [replace("Py_ssize_t[::1] out,", "intp_t[::1] out,")],
        },
    ),
]

PARQUET = Edit(
    "Parquet without pyarrow",
    "pyarrow has no wheel for the guest on PyPI. lib/_ortet_parquet gives its results.",
    {
        "pandas/io/parquet.py": [
            after("import io\n", "from importlib.util import find_spec\n"),
            before(
                '    if engine == "auto":\n        # try engines in this order\n',
                '    if engine in ("auto", "pyarrow") and not find_spec("pyarrow"):\n'
                "        from _ortet_parquet import Engine\n\n"
                "        return Engine()\n\n",
            ),
        ]
    },
)
