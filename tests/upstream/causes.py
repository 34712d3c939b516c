"""Why upstream tests fail here. Each pattern is sought in "test: error"."""

import re

UNKNOWN = "not examined"

CAUSES = {
    "needs ctypes": r"(?i)ctypes|test_umath_accuracy|test___module___attribute",
    "needs a writable memory map": r"cannot map a file for writing|test\.test_mmap\.",
    "starts another program": r"TestEnvPrivation|cannot start other programs",
    "expects np.intp to wrap at 32 bits": r"(integers|overflow|all_bits)\[(\S+-)?[lnp]\]",
    "expects a default integer of 32 bits": r"test_integer_(dtype|repeat)|test_choice_return_dtype"
    r"|test_default_dtypes|test_arrfuncs_zeros|test_dtype_endianness_repr"
    r'|"dtype" are different \[left\]: int64 \[right\]: int32',
    "needs a file or module that is not installed": r"test_simd|test_configtool|test_NPY_NO_EXPORT"
    r"|test_api_importable|test_array_api_entry_point|test_numpy_reloading|pydoc.*(topic|help_output)"
    r"|ensurepip|__phello__|named '(_testinternalcapi|_ssl|venv)'|'/usr/bin/python3'",
    "expects root, or a folder that refuses writes": r"id not found: 0|read_only_directory",
    "needs more of pipes or disk": r"test_io\..*(large_file|optional_abilities|nonblock_pipe)",
    "expects other time zone data": r"TZDataTests\.test_(folds|unambiguous)",
    "expects a deeper stack from the test runner": r"test_tracemalloc\..*: 9 ",
    "looks inside what Ortet adapts": r"test_thread_info|test_builtin__self__|'AsyncResult' is not"
    r"|_ortetlib\.threads|test_bdb.*find_spec|test_global_matches",
}


def cause_of(test, error):
    matching = (name for name, pattern in CAUSES.items() if re.search(pattern, f"{test}: {error}"))
    return next(matching, UNKNOWN)
