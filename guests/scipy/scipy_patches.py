"""Every change made to scipy."""

from builder.edits import Change, Edit, after, replace


def _per_thread(kind: str, name: str) -> Change:
    return replace(
        f"static SCIPY_TLS {kind}{name} = NULL;",
        f'#include "per_thread.h"\nstatic per_thread *all_{name};\n'
        f"#define {name} (*({kind}*)per_thread_value(&all_{name}))",
    )


_LONG_LOOPS = "    struct npy_type<long> {\n        using type = npy_long"

# To C and C++, and to the programs that write them.
NATIVE = [
    Edit(
        "callbacks in threads",
        "A solver finds its Python function in a thread-local variable, and another thread may "
        "start a solver while that function runs.",
        {
            "scipy/_lib/src/ccallback.h": [_per_thread("ccallback_t *", "_active_ccallback")],
            "scipy/integrate/_dopmodule.c": [
                _per_thread("callback_info_t* ", "current_func_callback")
            ],
            "scipy/integrate/_odepackmodule.c": [
                _per_thread("odepack_callback_t* ", "current_odepack_callback")
            ],
            "scipy/integrate/_dzvodemodule.c": [
                _per_thread("dvode_callback_t* ", f"current_{kind}vode_callback") for kind in "dz"
            ],
            "scipy/sparse/linalg/_propack/_propackmodule.c": [
                _per_thread("propack_callback_t* ", "current_propack_callback")
            ],
        },
    ),
    Edit(
        "wide indices",
        "np.intp and np.long are int64, though C's npy_intp and long have 32 bits.",
        {
            "scipy/spatial/ckdtree/src/ckdtree_decl.h": [
                replace("ckdtree_intp_t npy_intp", "ckdtree_intp_t npy_int64")
            ],
            "scipy/spatial/ckdtree/src/build.cxx": [replace("(intptr_t *)", "", 2)],
            "scipy/spatial/ckdtree/src/count_neighbors.cxx": [
                replace("intptr_t *results", "ckdtree_intp_t *results")
            ],
            "scipy/optimize/_pava/pava_pybind.cpp": [replace("<intptr_t,", "<int64_t,")],
            "subprojects/xsf/include/xsf/numpy.h": [
                after(_LONG_LOOPS, "long"),
                replace("value = NPY_LONG;", "value = NPY_INT64;"),
            ],
            "scipy/special/_generate_pyx.py": [
                after("    'p': 'Py_ssize_t',\n", "    'q': 'long long',\n"),
                after("    'p': 'NPY_INTP',\n", "    'q': 'np.NPY_INT64',\n"),
                after("    'p': '0xbad0bad0',\n", "    'q': '0xbad0bad0',\n"),
                replace("'ilpfdgFDG'", "'ilpqfdgFDG'"),
                after("DANGEROUS_DOWNCAST = {\n", "    ('q', 'i'), ('q', 'l'), ('q', 'p'),\n"),
                replace("        ('i', 'l'),\n", "        ('ilp', 'qqq'),\n"),
            ],
        },
    ),
    Edit(
        "prototypes",
        "These differ from the definitions, and WebAssembly checks the type of a call.",
        {
            "scipy/linalg/src/_common_array_utils.hh": [
                replace(f"CBLAS_INT\nBLAS_FUNC({name})", f"void\nBLAS_FUNC({name})")
                for name in (kind + routine for kind in "sdcz" for routine in ("getrf", "getri"))
            ],
            "scipy/optimize/_trlib/trlib_private.h": [
                replace("CBLAS_INT *ldb, int);", "CBLAS_INT *ldb);"),
                replace("&ldb_, 1);", "&ldb_);"),
            ],
            "scipy/sparse/linalg/_dsolve/_superlu_utils.c": [replace("void mc64", "int mc64", 2)],
        },
    ),
    Edit(
        "SuperLU keeps the GIL",
        "Its allocator would take it back by a macro that is empty in this numpy.",
        {
            "scipy/sparse/linalg/_dsolve/_superluobject.h": [
                replace("if (_save == NULL) _save = PyEval_SaveThread();", "")
            ]
        },
    ),
    Edit(
        "no signals",
        "WASI lacks this header, of which HiGHS uses nothing.",
        {
            "subprojects/highs/highs/lp_data/Highs.cpp": [replace("#include <csignal>\n", "")],
        },
    ),
]

WRAPPERS = [
    Edit(
        "prototypes",
        "Only the wrappers of gees pass the lengths of strings, which the library does not take.",
        {
            "_flapackmodule.c": [
                replace(",F_INT,F_INT )", ")", 12),
                replace("bwork,&info,1,1)", "bwork,&info)", 4),
            ]
        },
    )
]

_THREAD_AT_ONCE = '''\
cdef extern from * namespace "at_once" nogil:
    """
    #include <functional>
    namespace at_once {
    struct thread {
        thread() {}
        template <class F, class... A> thread(F work, A... arguments) { work(arguments...); }
        void join() {}
    };
    }
    """
'''

CYTHON = [
    Edit(
        "wide indices",
        "np.intp and np.long are int64, though C's npy_intp and long have 32 bits.",
        {
            "scipy/signal/_max_len_seq_inner.pyx": [replace("Py_ssize_t[::1]", "np.intp_t[::1]")],
            "scipy/signal/_upfirdn_apply.pyx": [replace("np.intp_t *", "np.npy_intp *", 6)],
            "scipy/sparse/csgraph/_reordering.pyx": [replace("[np.npy_intp]", "[np.intp_t]", 2)],
            "scipy/spatial/_voronoi.pyx": [replace("np.npy_intp[:]", "np.intp_t[:]")],
            "scipy/optimize/_trlib/_trlib.pyx": [replace('np.dtype("long")', "np.int32", 2)],
        },
    ),
    Edit(
        "workers",
        "Native code cannot start a thread, so each worker does its share when it is made.",
        {
            "scipy/stats/_qmc_cy.pyx": [
                replace('cdef extern from "<thread>" namespace "std" nogil:\n', _THREAD_AT_ONCE)
            ]
        },
    ),
]

PYTHON = [
    Edit(
        "workers",
        "Native code cannot start a thread.",
        {
            "scipy/io/_fast_matrix_market/__init__.py": [
                replace("PARALLELISM = 0", "PARALLELISM = 1")
            ]
        },
    )
]
