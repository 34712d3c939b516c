"""Builds scikit-learn, without OpenMP. Its meson.build files are the reference for what is here."""

from pathlib import Path

from builder import words
from builder.edits import Edit, replace

from . import modules

_OWN_INDEX = "ctypedef Py_ssize_t intp_t"

CYTHON = [
    Edit(
        "wide indices",
        "np.intp is int64, though C's npy_intp has 32 bits. Shapes and strides keep those.",
        {
            "sklearn/utils/_typedefs.pxd": [replace("Py_ssize_t intp_t", "long long intp_t")],
            "sklearn/svm/_libsvm.pyx": [replace("int32_t, intp_t\n", "int32_t\n")],
            "sklearn/svm/_libsvm.pxi": [
                replace("from ..utils._typedefs cimport intp_t", _OWN_INDEX)
            ],
            "sklearn/svm/_libsvm_sparse.pyx": [
                replace("int32_t, intp_t\n", f"int32_t\n{_OWN_INDEX}\n")
            ],
            "sklearn/tree/_tree.pyx": [replace("cnp.npy_intp[:]", "intp_t[:]", 2)],
            "sklearn/neighbors/_quad_tree.pyx": [replace("[i] = SIZE_MAX", "[i] = -1")],
            "sklearn/_isotonic.pyx": [replace("Py_ssize_t[::1]", "long long[::1]")],
            "sklearn/decomposition/_cdnmf_fast.pyx": [replace("Py_ssize_t[::1]", "long long[::1]")],
            "sklearn/datasets/_svmlight_format_fast.pyx": [
                replace("Py_ssize_t[:]", "long long[:]", 2)
            ],
            "sklearn/metrics/_dist_metrics.pyx.tp": [replace("<cnp.intp_t*>", "<cnp.npy_intp*>")],
            "sklearn/neighbors/_binary_tree.pxi.tp": [
                replace("<cnp.intp_t*>", "<cnp.npy_intp*>", 3)
            ],
        },
    ),
    Edit(
        "integer of the BLAS",
        "meson would find it in scipy.",
        {
            "sklearn/utils/_blas_int.pxi.in": [
                replace("@BLAS_INT_DEF@", "from scipy.linalg.cython_blas cimport blas_int")
            ]
        },
    ),
]

PYTHON: list[Edit] = []

_DIRECTIVES = words("""
    -Xboundscheck=False -Xwraparound=False -Xinitializedcheck=False -Xcdivision=True
""")
_PAIRS = words("""
    _argkmin _argkmin_classmode _base _datasets_pair _middle_term_computer _radius_neighbors
    _radius_neighbors_classmode
""")
_CPLUSPLUS = words("""
    cluster/_dbscan_inner cluster/_hierarchical_fast feature_extraction/_hashing_fast
    neighbors/_partition_nodes preprocessing/_target_encoder_fast svm/_newrand tree/_tree
    utils/_fast_dict utils/_vector_sentinel
""")
_HOT = words("""
    tree/_criterion tree/_partitioner tree/_splitter cluster/_k_means_lloyd
    ensemble/_hist_gradient_boosting/histogram
""")
_SOURCES = {
    "svm/_libsvm": "src/libsvm/libsvm_template.cpp",
    "svm/_libsvm_sparse": "src/libsvm/libsvm_template.cpp",
    "svm/_liblinear": "src/liblinear/linear.cpp src/liblinear/tron.cpp",
    "utils/murmurhash": "src/MurmurHash3.cpp",
}


def project(cython: Path, source: Path) -> modules.Project:
    cplusplus = [*_CPLUSPLUS, *(f"metrics/_pairwise_distances_reduction/{n}" for n in _PAIRS)]
    return modules.Project(
        "sklearn",
        source,
        modules.cython_files(cython, source, "sklearn", CYTHON),
        directives=_DIRECTIVES,
        cplusplus=[f"sklearn/{name}" for name in cplusplus],
        sources={f"sklearn/{name}": patterns for name, patterns in _SOURCES.items()},
        flags={
            "sklearn": ["-DNPY_NO_DEPRECATED_API=NPY_1_9_API_VERSION"],
            "sklearn/svm": ["-Isrc/newrand", "-Isrc/libsvm", "-Isrc/liblinear"],
        },
        hot=[f"sklearn/{name}" for name in _HOT],
    )
