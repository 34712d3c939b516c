"""Builds statsmodels. Its meson.build files are the reference for what is listed here."""

from pathlib import Path

from builder.edits import Edit, replace

from . import modules

CYTHON = [
    Edit(
        "integers of the BLAS",
        "meson would find them in scipy.",
        {
            "statsmodels/tsa/statespace/_blas_int.pxi.in": [
                replace(f"@{name.upper()}_DEF@", f"from scipy.linalg.cython_blas cimport {name}")
                for name in ("blas_int", "blas_bint")
            ]
        },
    )
]

PYTHON: list[Edit] = []


def project(cython: Path, source: Path) -> modules.Project:
    return modules.Project(
        "statsmodels",
        source,
        modules.cython_files(cython, source, "statsmodels", CYTHON),
        flags={"statsmodels": ["-Iincludes", "-DNPY_NO_DEPRECATED_API=NPY_1_7_API_VERSION"]},
    )
