"""Every change made to pandas."""

from .extension import Patches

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

PATCHES: Patches = {
    # There is no ctypes. pandas needs it only on Windows and for the interchange protocol, and a
    # fake module would mislead numpy, which copes with its absence.
    "pandas/errors/__init__.py": [("import ctypes\n", "")],
    "pandas/core/interchange/from_dataframe.py": [("import ctypes\n", "")],
    # A join's row count must not wrap at 32 bits.
    "pandas/_libs/join.pyx": [
        ("Py_ssize_t i, j, k, count = 0\n", "Py_ssize_t i, j, k\n        long long count = 0\n", 3),
        ("nright, nleft, count\n", "nright, nleft\n        long long count\n", 3),
        ("count += lc * rc", "count += <long long>lc * rc", 3),
    ],
    # Short cuts for columns of strings, which otherwise make several calls for each row. A call
    # through a pointer costs more here than natively.
    "pandas/_libs/missing.pyx": [(_NONE_MATCHES, _NO_STRING_IS_MISSING + _NONE_MATCHES)],
    "pandas/_libs/lib.pyx": [(_IS_STRING_ARRAY, _IS_STRING_ARRAY + _ALL_STRINGS)],
    # numpy's default integer has 64 bits here.
    "pandas/core/arrays/masked.py": [("is_platform_windows() or not IS64", "False")],
    # These take numpy's default integer for np.intp, which is narrower here.
    "pandas/core/internals/managers.py": [
        ("np.append(self._blklocs, 0)", "np.append(self._blklocs, np.intp(0))"),
        (
            "np.append(self._blknos, len(self.blocks))",
            "np.append(self._blknos, np.intp(len(self.blocks)))",
        ),
        ("[[0], self._blklocs])", "[[0], self._blklocs], dtype=np.intp)"),
        (
            "[[len(self.blocks)], self._blknos])",
            "[[len(self.blocks)], self._blknos], dtype=np.intp)",
        ),
    ],
}
