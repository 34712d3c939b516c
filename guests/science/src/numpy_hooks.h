/* What the patched numpy calls. numpy_patches.py and numpy_width.py say from where, and why. */
#ifndef ORTET_NUMPY_HOOKS_H
#define ORTET_NUMPY_HOOKS_H

#include <Python.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- float_flags.cpp. WebAssembly has no floating-point flags, so results are inspected. */

/* NPY_FPE_ bits. One word serves every module, as the processor's would. */
extern int ortet_float_flags;

/* The errstate last fetched, as numpy packs it: three bits for each flag, in their order. */
extern int ortet_float_errmask;

/* The flags that the ufunc `name` would have raised for one pair of operands of a float type. */
int ortet_scalar_flags(const char *name, int type, const void *a, const void *b, const void *out);

/* Raises the flags of a cast from a float type to an integer or a narrower float type. */
void ortet_check_float_cast(int from, int to, const char *data, Py_ssize_t count, Py_ssize_t step);

/* Puts the checks, and the loops of simd_loops.cpp, into the ufuncs of a module's dictionary. */
int ortet_tune_ufuncs(PyObject *dictionary);

/* ---- index_width.c. An index has 64 bits in Python, and 32 in C. */

/* Fails with an IndexError that is also an OverflowError if a value does not fit npy_intp. */
int ortet_check_index_cast(int from, const char *data, Py_ssize_t count, Py_ssize_t step);

/* For a size past 32 bits: numpy's ValueError, and the MemoryError that 64 bits would end in. */
PyObject *ortet_too_big_error(void);

/* Takes a new array of npy_intp, a new tuple of such, or NULL, and gives the same in int64. */
PyObject *ortet_widen_indices(PyObject *fresh);

static inline Py_ssize_t ortet_clamp_index(long long index) {
    return (Py_ssize_t)Py_MAX(PY_SSIZE_T_MIN, Py_MIN(index, PY_SSIZE_T_MAX));
}

/* The hash of a new object or of NULL, which it releases. */
static inline Py_hash_t ortet_hash_once(PyObject *fresh) {
    Py_hash_t hash = fresh ? PyObject_Hash(fresh) : -1;
    Py_XDECREF(fresh);
    return hash;
}

#ifdef __cplusplus
}
#endif

#endif
