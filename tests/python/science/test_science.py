"""The science pack: right answers on 32 bits, randomness across forks, plots and rich results."""

import csv
import io
import re
import struct
import subprocess
import sys
import textwrap
import zlib
from xml.etree import ElementTree

import ortet
import pytest
from support import BUILD, ROOT, run, runtime_for

PRELUDE = """
import io, math, warnings
import matplotlib.pyplot as plt, numpy as np, pandas as pd
from numpy.testing import assert_allclose, assert_array_equal
inf, nan = np.inf, np.nan

def flags(action):
    raised = set()
    with np.errstate(all="call", call=lambda name, _: raised.add(name.split()[0])):
        action()
    return sorted(raised)
"""


@pytest.fixture(scope="module")
def runtime():
    return runtime_for("science")


@pytest.fixture(scope="module")
def base(runtime):
    with ortet.Sandbox(runtime=runtime, limits=ortet.Limits(timeout=300)) as box:
        box.python(PRELUDE).check()
        return box.snapshot()


@pytest.fixture
def box(base):
    with base.fork() as fork:
        yield fork


def value(box, code):
    return box.python(textwrap.dedent(code)).check().value


def test_the_libraries_are_in_the_golden_image(runtime):
    with ortet.Sandbox(runtime=runtime) as box:
        code = "import sys; [n in sys.modules for n in ('numpy', 'pandas', 'matplotlib.pyplot')]"
        assert value(box, code) == [True] * 3
        assert value(
            box, "import importlib.metadata as m, numpy; m.version('numpy') == numpy.__version__"
        )
        assert box.files.list(".") == []


# ---- Each expected value is what 64-bit Linux gives.

SAME_AS_64_BITS = {
    # The default integer.
    "np.arange(100_000).sum()": 4999950000,
    "np.array([50_000]) ** 2": [2500000000],
    "np.array([70_000], 'int32').repeat(70_000).sum()": 4900000000,
    "np.full(3, 2**31 - 1, 'uint32').cumsum()": [2147483647, 4294967294, 6442450941],
    "np.prod(np.arange(1, 21))": 2432902008176640000,
    "np.square(100_000)": 10**10,
    "(np.array([True]) * 2**40)": [2**40],
    "np.fromstring('5000000000', int, sep=' ')": [5000000000],
    "[str(np.dtype(t)) for t in (int, 'int', np.int_, np.uint)]": ["int64"] * 3 + ["uint64"],
    "pd.Series([2_000_000_000] * 2).sum()": 4000000000,
    # Arithmetic on indices and counts.
    "np.bincount(np.zeros(100_000, int)) ** 2": [10**10],
    "np.unique(np.zeros(100_000), return_counts=True)[1] * 100_000": [10**10],
    "np.argsort([3, 1, 2]) * 10**10": [10**10, 2 * 10**10, 0],
    "np.argsort([3, 1, 2]) % 10**10": [1, 2, 0],
    "np.nonzero([0, 0, 1])[0] << 40": [2**41],
    "np.argmax(np.arange(100_000)) * 100_000": 9999900000,
    "np.argmax(np.arange(100_000)) ** 2": 9999800001,
    "np.count_nonzero(np.ones(100_000)) * np.count_nonzero(np.ones(100_000))": 10**10,
    "np.searchsorted([1, 2], [3]) + (2**31 - 1)": [2**31 + 1],
    "np.char.str_len(['abc']) * 10**9": [3 * 10**9],
    "(lambda c: [c @ c, c.dot(c), np.inner(c, c), np.vdot(c, c), np.einsum('i,i', c, c), "
    "np.convolve(c, c)[0], np.outer(c, c)[0, 0]])(np.bincount([0] * 100_000))": [10**10] * 7,
    "(pd.Series(range(100_000)).argsort() * 100_000).max()": 9999900000,
    "np.array([2**31 - 1], 'int32') + np.int32(1)": [-(2**31)],
    "repr(np.nonzero([0, 1]))": "(array([1]),)",
    "np.where(np.flatnonzero([1, 0, 1]) > 0, np.argsort([0, 1]), 10**12)": [10**12, 1],
    "np.argsort([1, 0]).__imul__(10**10)": [10**10, 0],
    "__import__('pickle').loads(np.bincount([0] * 50_000).dumps()) ** 2": [25 * 10**8],
    "np.arange(6).reshape(2, 3).argmax(1, out=np.full(2, 2**40))": [2, 2],
    "np.ravel_multi_index(([99_999], [99_998]), (10**5, 10**5))": [10**10 - 2],
    "np.unravel_index([10**10 - 2, 1], (10**5, 10**5), order='F')": [[99_998, 1], [99_999, 0]],
    "[np.strings.slice(np.array(['abc'], t), -(2**40), 2**40, 2)[0] for t in 'UT']": ["ac"] * 2,
    "np.asarray(__import__('array').array('l', [2**40, -1]))": [2**40, -1],
    "[np.dtype(t).name for t in (np.intp, np.long, 'intp', 'long', 'l', 'p', 'n')]": ["int64"] * 7,
    "pd.util.hash_pandas_object(pd.Series([None], dtype='Int8'), index=False)": [2**61 - 1],
    # int64 where an index is wanted.
    "np.repeat([7, 8], np.array([1, 2]))": [7, 8, 8],
    "np.add.reduceat([1, 2, 3], np.array([0, 2], 'uint32'))": [3, 3],
    "np.choose(np.array([1, 0]), [[1, 2], [3, 4]])": [3, 2],
    # The legacy generator's integers.
    "np.random.seed(1) or np.random.randint(0, 2**40, 2)": [163196666091, 605300724808],
    "[str(a.dtype) for a in (np.random.poisson(3, 1), np.random.binomial(9, 0.5, 1), "
    "np.random.permutation(2), np.random.choice(2, 1, p=[1, 0]), np.random.multinomial(3, [1]), "
    "np.random.geometric(0.5, 1), np.random.zipf(2, 1))]": ["int64"] * 7,
    "np.random.binomial(2**40, 1.0)": 2**40,
    "np.random.RandomState(1).tomaxint(9).max() > 2**60": True,
    # Populations that no memory holds.
    "np.random.default_rng(0).choice(10**10, 2, replace=False)": [2697867137, 6369616872],
    "np.random.default_rng(0).multinomial([2**40], [[0, 1], [1, 0]])": [[0, 2**40], [2**40, 0]],
    # libm.
    "np.log2([5e-324, 2.0**-1050])": [-1074, -1050],
    "np.log10(1e-320).round(4)": -320.0,
    "np.isnan(np.arccosh([-1e300, -3e8, -5e4, -2.0, 0.5]))": [True] * 5,
    "np.isnan(np.arccosh(np.float32([-1e30, -5e3, -2.0])))": [True] * 3,
    # Equal numbers are the same key.
    "[n in {t(n)} for t, n in [(np.intc, -(2**31)), (np.uintc, 3 * 10**9), (np.int8, -1)]]": [True]
    * 3,
    "[len({x, y}) + len({x: 0, y: 0}) + len({(x,), (y,)}) for x, y in [(np.int64(2**40), 2**40), "
    "(np.uint32(2**32 - 1), 2**32 - 1), (np.float16(0.5), 0.5), (np.complex64(0.5j), 0.5j), "
    "(np.str_('ab'), 'ab'), (np.timedelta64(1, 's'), pd.Timedelta('1s').to_pytimedelta()), "
    "(pd.Timestamp(0, tz='UTC'), pd.Timestamp(0, tz='UTC').to_pydatetime())]]": [3] * 7,
    # Callbacks that stock numpy declares with too few parameters.
    "__import__('copy').copy(np.float64(1))": 1.0,
}


@pytest.mark.parametrize("code", SAME_AS_64_BITS)
def test_same_as_on_64_bits(box, code):
    assert value(box, f"np.asarray({code}).tolist()") == SAME_AS_64_BITS[code]


def test_indices_and_counts_are_int64(box):
    code = """
        a, words = np.array([[3, 0], [1, 1]]), np.array(["ab"])
        texts = words.astype("T")
        s, frame = pd.Series([3, 1, 1]), pd.DataFrame({"k": [1, 1], "v": [2, 3]})
        results = [
            a.argsort(), a.argpartition(1), a.argmax(), a.argmin(0), *a.nonzero(), *np.where(a),
            np.argwhere(a), np.lexsort(a), a[1].searchsorted(1), np.digitize([1], [0]),
            np.bincount(a[0]), np.bincount([], minlength=1), np.count_nonzero(a),
            np.count_nonzero(a, axis=0), *np.unique(a, True, True, True)[1:], np.histogram(a)[0],
            *np.triu_indices(2), np.ma.masked_equal(a, 1).count(0), np.matrix(a).argmax(0),
            np.linalg.matrix_rank(a), np.nanargmax(a), *np.intersect1d(a, a, False, True)[1:],
            *(f(w, "b") for f in (np.strings.find, np.strings.count) for w in (words, texts)),
            np.strings.str_len(words), np.strings.str_len(texts),
            s.argsort(), s.argmax(), s.factorize()[0], s.searchsorted([1]),
            s.index.get_indexer([1]),
            frame.groupby("k").indices[1], frame.groupby("k").ngroup(), frame.count(),
        ]
        [n for n, result in enumerate(results) if result.dtype.type is not np.int64]
    """
    assert value(box, code) == []


@pytest.mark.parametrize(
    "code",
    [
        "a[big]",
        "a[[2**32]]",
        "a[big.astype('uint64')]",
        "a[np.array([2**32 - 1], 'uint32')]",
        "a[np.r_[np.zeros(20_000, int), big]]",
        "a[big] = 1",
        "a.reshape(2, 2)[big, big]",
        "a.flat[big]",
        "a.take(big)",
        "a.put(big, 1)",
        "a.repeat(big)",
        "np.add.at(a, big, 1)",
        "np.add.reduceat(a, big)",
        "np.bincount(big)",
        "np.partition(a, big)",
        "np.take_along_axis(a, big, 0)",
        "np.delete(a, np.r_[big, 1])",
        "pd.Series(a).iloc[big]",
        "pd.Series(a).take(big)",
    ],
)
def test_an_index_past_32_bits_is_not_cut_down(box, code):
    box.python("a = np.arange(4); big = np.array([2**32])").check()
    assert box.python(code).error.type == "IndexError"
    assert value(box, "a.tolist()") == [0, 1, 2, 3]


# ---- Floating-point flags.

FLAGS = [
    ("np.divide", 1, 0, ["divide"]),
    ("np.divide", 0, 0, ["invalid"]),
    ("np.divide", "nan", 0, []),
    ("np.divide", "inf", 0, []),
    ("np.divide", "big", "tiny", ["overflow"]),
    ("np.multiply", "big", "big", ["overflow"]),
    ("np.multiply", "tiny", "tiny", ["underflow"]),
    ("np.multiply", "inf", 0, ["invalid"]),
    ("np.multiply", 0, 3, []),
    ("np.add", "big", "big", ["overflow"]),
    ("np.subtract", "inf", "inf", ["invalid"]),
    ("np.power", 0, -1, ["divide"]),
    ("np.power", -1, 0.5, ["invalid"]),
    ("np.fmod", 1, 0, ["invalid"]),
    ("np.floor_divide", 1, 0, ["divide"]),
    ("(lambda a, b, **out: np.log(a, **out))", 0, 0, ["divide"]),
    ("(lambda a, b, **out: np.sqrt(a, **out))", -1, 0, ["invalid"]),
    ("(lambda a, b, **out: np.exp(a, **out))", "big", 0, ["overflow"]),
]


@pytest.mark.parametrize("function, a, b, expected", FLAGS)
def test_floating_point_flags(box, function, a, b, expected):
    found = value(
        box,
        f"""
        found = []
        for dtype in np.float32, np.float64, np.longdouble:
            big, tiny = np.finfo(dtype).max, np.finfo(dtype).tiny
            for size, at, step in (1, 0, 1), (5000, 4321, 1), (5000, 4998, 2):
                a, b = np.ones((2, size), dtype)
                a[at], b[at] = {a}, {b}
                a, b = a[::step], b[::step]
                found.append(flags(lambda: {function}(a, b)))
                found.append(flags(lambda: {function}(a, b, out=a)))
        found
        """,
    )
    assert found == [expected] * 18


@pytest.mark.parametrize(
    "code, expected",
    [
        ("np.float64(1) / 0", ["divide"]),
        ("np.int64(0) / 0", ["invalid"]),
        ("np.float32(1e30) * np.float32(1e30)", ["overflow"]),
        ("np.float64(1e300) ** 2", ["overflow"]),
        ("np.log(0.0)", ["divide"]),
        ("np.array([1j]) / 0", ["divide", "invalid"]),
        ("np.full(100, 1e308).sum()", ["overflow"]),
        ("np.full(100, 1e308).cumsum()", ["overflow"]),
        ("np.array([1, nan, inf]).sum()", []),
        ("np.array([nan]).astype(int)", ["invalid"]),
        ("np.array([1e10]).astype('int32')", ["invalid"]),
        ("np.array([1e300]).astype('float32')", ["overflow"]),
        ("np.array([inf, 1e10]).astype('float32')", []),
    ],
)
def test_flags_of_scalars_reductions_and_casts(box, code, expected):
    assert value(box, f"flags(lambda: {code})") == expected


def test_flags_warn_by_default_and_can_be_silenced(box):
    assert "RuntimeWarning: divide by zero" in box.python("np.ones(99) / 0").stderr
    assert box.python("with np.errstate(all='ignore'): np.log(np.zeros(99))").stderr == ""
    assert "invalid value" in box.python("np.sqrt(-np.ones(99))").stderr


@pytest.mark.parametrize("call", ["inv(m)", "solve(m, [1, 1])", "cholesky(-m)"])
def test_a_singular_matrix_raises(box, call):
    assert "LinAlgError" in box.python(f"m = np.ones((2, 2)); np.linalg.{call}").error.type


# ---- Our own loops and BLAS.


def test_simd_loops_equal_numpys_strided_loops(box):
    """A strided view of the same values takes numpy's own loop."""
    compared = value(
        box,
        """
        random, compared = np.random.default_rng(0), 0
        np.seterr(all="ignore")

        def strided(a):
            return np.repeat(a, 2)[::2] if a.ndim else a

        def same(function, *operands):
            global compared
            ours, theirs = function(*operands), function(*map(strided, operands))
            assert ours.dtype == theirs.dtype
            assert np.array_equal(ours, theirs, equal_nan=True), (function, operands)
            compared += 1

        for code in "dfqilhbB":
            for size in 7, 32, 129, 2099:
                a, b = (random.normal(0, 40, (2, size)) * 2.0 ** (40 * (code == "q"))).astype(code)
                b[::3] = a[::3]
                for special in [None] + [nan, inf, -inf] * (code in "df"):
                    if special is not None:
                        a[random.integers(size)] = b[random.integers(size)] = special
                    for name in '''add subtract multiply divide less less_equal greater
                            greater_equal equal not_equal maximum minimum'''.split():
                        for pair in (a, b), (a, b[0]), (a[0], b):
                            same(getattr(np, name), *pair)
                    for name in '''negative square abs sqrt floor ceil trunc rint isnan
                            isfinite'''.split():
                        same(getattr(np, name), a)
                    for reduction in np.sum, np.max, np.min, np.cumsum, np.maximum.accumulate:
                        same(reduction, a)
                    a[np.isnan(a)] = 1
        compared
        """,
    )
    assert compared > 2500


def test_exp_of_an_array_is_that_of_each_number(box):
    code = """
        import math
        a = np.random.default_rng(0).uniform(-1, 1, 5000)
        a *= np.repeat([1e-20, 1e-5, 1, 50, 700], 1000)
        a[:4] = 0, -745.2, -inf, -720
        np.exp(a).tolist() == [math.exp(x) for x in a]
        """
    assert value(box, code)


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "u8", "i4", "u4", "m8[s]"])
def test_the_radix_sort_equals_the_stable_sort(box, dtype):
    unequal = value(
        box,
        f"""
        random, unequal = np.random.default_rng(0), []
        np.seterr(all="ignore")
        for size in 127, 128, 3000, 70_000:
            bits = np.frombuffer(random.bytes(8 * size), {dtype!r})[:size]
            odd = np.array([nan, -nan, inf, -inf, 0, -1, 1, 5e-324]).astype({dtype!r})
            spread = (2 ** random.uniform(0, 30, size)).astype("i8").astype({dtype!r})
            falling, alike = np.sort(spread)[::-1], bits[:1].repeat(size)
            for a in bits, random.choice(odd, size), spread, falling, alike:
                ours = np.sort(a)
                if not np.array_equal(ours, np.sort(a, kind="stable"), equal_nan=True):
                    unequal.append(size)
        unequal
        """,
    )
    assert unequal == []


def test_overlapping_operands(box):
    code = "a = np.arange(999.0); np.add(a[:-1], a[1:], out=a[1:]); a[1:].tolist()"
    assert value(box, code) == list(range(1, 1997, 2))


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])
def test_matrix_products_equal_exact_ones(box, dtype):
    """Small whole numbers make every product exact. einsum does not use BLAS."""
    value(
        box,
        f"""
        random = np.random.default_rng(0)

        def matrix(*shape):
            real, imaginary = random.integers(-4, 5, (2, *shape))
            return (real + 1j * imaginary if "complex" in {dtype!r} else real).astype({dtype!r})

        for m, k, n in (1, 1, 1), (2, 3, 5), (4, 16, 8), (1, 40, 9), (33, 257, 131), (9, 515, 261):
            for a in matrix(m, k), matrix(k, m).T, matrix(m, k + 3)[:, :k]:
                for b in matrix(k, n), matrix(n, k).T:
                    assert_array_equal(a @ b, np.einsum("ij,jk", a, b))
                    assert_array_equal(a.dot(b[:, 0]), np.einsum("ij,j", a, b[:, 0]))
                assert_array_equal(a @ a.T, np.einsum("ij,kj", a, a))
                assert np.vdot(a, a) == (a.conj() * a).sum()
        """,
    )


@pytest.mark.parametrize("size", [3, 70, 201])
def test_lapack_on_the_fast_kernels(box, size):
    worst = value(
        box,
        f"""
        from numpy import linalg
        a = np.random.default_rng(0).normal(size=({size}, {size}))
        square, z = a @ a.T + np.eye({size}), a + 1j * a.T
        (u, s, vt), (q, r), (w, v) = linalg.svd(a), linalg.qr(a), linalg.eigh(square)
        low, up = linalg.cholesky(square), linalg.cholesky(square, upper=True)
        errors = [a @ linalg.solve(a, square) - square, z @ linalg.inv(z) - np.eye({size}),
                  u * s @ vt - a, q @ r - a, v * w @ v.T - square, low @ low.T - square,
                  up.T @ up - square]
        max(abs(error).max() for error in errors)
        """,
    )
    assert worst < 1e-8


# ---- Files, memory and values.


def test_arrays_go_through_files(box):
    box.files.write("given.bin", struct.pack("<3q", 1, 2, 2**40))
    assert (
        value(
            box,
            """
        a = np.fromfile("given.bin", int)
        np.save("a.npy", a)
        np.savez_compressed("a.npz", a=a)
        with open("both.bin", "wb") as file:
            file.write(b"head")
            a.tofile(file)
            file.write(b"tail")
        loaded = np.load("a.npy"), np.load("a.npz")["a"], np.load("a.npy", mmap_mode="r")
        [each.tolist() for each in loaded]
        """,
        )
        == [[1, 2, 2**40]] * 3
    )
    assert box.files.read("both.bin") == b"head" + box.files.read("given.bin") + b"tail"
    code = "m = np.load('a.npy', 'r+'); m[...] = 7; m.flush(); np.unique(np.load('a.npy')).tolist()"
    assert value(box, code) == [7]
    code = "import mmap; f = open('a.npy'); mmap.mmap(f.fileno(), 0, access=1).write(b'x')"
    assert box.python(code).error.type == "TypeError"
    box.files.write("a.csv", "a\n7\n")
    assert value(box, "pd.read_csv('a.csv', memory_map=True).a[0]") == 7


@pytest.mark.parametrize(
    "mark, newline, name", [("", "\n", "a.csv"), ("\ufeff", "\r\n", "A.CSV"), ("", "\n\n", "a.txt")]
)
def test_a_csv_as_users_save_it(runtime, mark, newline, name):
    rows = ["city,sales", "Zürich,3000000000", '"Oslo, NO",2', "Zürich,4"]
    data = (mark + newline.join(rows) + newline).encode()
    expected = {}
    for row in csv.DictReader(io.StringIO(data.decode("utf-8-sig"))):
        expected[row["city"]] = expected.get(row["city"], 0) + int(row["sales"])
    with ortet.Sandbox(runtime=runtime, files={name: data}) as box:
        code = f"import pandas as pd; pd.read_csv({name!r}).groupby('city').sales.sum().to_dict()"
        assert value(box, code) == expected


@pytest.mark.parametrize(
    "code",
    [
        "np.ones(10**8)",
        "np.ones((2**16, 2**16))",
        "np.empty(2**32 + 8, 'uint8')",
        "np.ones(2**16).repeat(2**16)",
        "np.ones(2**16) + np.ones((2**16, 1))",
        "np.fft.fft(np.ones(1_000_003))",
        "np.unique(np.arange(3_000_000), sorted=False)",
        "pd.DataFrame({'k': [0] * 20_000}).pipe(lambda d: d.merge(d, on='k'))",
        "pd.DataFrame({'k': [0] * 2**16}).pipe(lambda d: d.merge(d, on='k'))",
        "pd.unique(np.arange(3_000_000))",
        "pd.Series(np.arange(2_000_000.0)).value_counts()",
        "pd.read_csv(io.BytesIO(b'1,2,3,4,5\\n' * 1_500_000), low_memory=False)",
        "plt.figure(figsize=(200, 200)).savefig('big.png')",
    ],
)
def test_running_out_of_memory(runtime, code):
    with ortet.Sandbox(runtime=runtime, limits=ortet.Limits(memory=64 << 20)) as box:
        box.python(PRELUDE + "kept = np.arange(3)").check()
        error = box.python(code).error
        assert error.kind == "memory", str(error)
        assert value(box, "kept.sum()") == 3


def test_numpy_scalars_cross_as_values(box):
    code = "[np.int64(2**40), np.float32(0.5), np.True_, np.str_('a'), {np.int8(1): np.intp(1)}]"
    found = value(box, code)
    assert found == [2**40, 0.5, True, "a", {1: 1}]
    assert [type(each) for each in found] == [int, float, bool, str, dict]


# ---- Randomness.


@pytest.mark.parametrize(
    "draw",
    [
        "np.random.rand()",
        "np.random.randn()",
        "np.random.get_state()[1][5]",
        "np.random.default_rng().random()",
    ],
)
@pytest.mark.parametrize("before", ["", "np.random.randn()", "np.random.seed(1); np.random.seed()"])
def test_each_fork_draws_its_own_numbers(box, before, draw):
    box.python(before).check()
    assert len({result.check().value for result in box.snapshot().map([draw] * 4)}) == 4


@pytest.mark.parametrize(
    "seeding", ["np.random.seed(0)", "np.random.set_state(np.random.RandomState(0).get_state())"]
)
def test_a_seed_survives_forks(box, seeding):
    assert value(box, f"{seeding}; np.random.randn()") == 1.764052345967664
    results = box.snapshot().map(["np.random.randn(2).tolist()"] * 2)
    assert [result.value for result in results] == [[0.4001572083672233, 0.9787379841057392]] * 2


def test_the_sandboxs_seed_fixes_numpy(runtime):
    def draw(seed):
        with ortet.Sandbox(runtime=runtime, seed=seed) as box:
            return value(box, "import numpy; numpy.random.rand()")

    assert draw(1) == draw(1) != draw(2)
    assert draw(None) != draw(None)


# ---- Plots and rich results.


def png_size(data):
    """Also checks that the pixels unpack to that size."""
    assert data[:8] == b"\x89PNG\r\n\x1a\n"
    width, height = struct.unpack(">II", data[16:24])
    packed, at = b"", 8
    while at < len(data):
        size, kind = struct.unpack_from(">I4s", data, at)
        packed += data[at + 8 : at + 8 + size] if kind == b"IDAT" else b""
        at += size + 12
    assert len(zlib.decompress(packed)) == height * (1 + 4 * width)
    return width, height


@pytest.mark.parametrize("setup", ["", "import matplotlib; matplotlib.use('Agg')"])
def test_show_displays_each_figure_once(box, setup):
    code = f"{setup}\nplt.plot([1, 2])\nplt.figure(figsize=(2, 2))\nplt.bar(['a'], [1])\nplt.show()"
    result = box.python(code).check()
    first, second = (png_size(shown["image/png"]) for shown in result.displays)
    assert first[0] > 500 > second[0]
    assert result.stderr == ""
    assert not box.python("plt.show()").displays


@pytest.mark.parametrize("code", ["plt.plot([1, 2]); plt.gcf()", "pd.Series([1, 2]).plot()"])
def test_a_plot_as_the_last_expression(box, code):
    (shown,) = box.python(code).check().displays
    assert png_size(shown["image/png"]) > (500, 400)


def test_the_pixels_are_what_was_drawn(box):
    assert value(
        box,
        """
        figure = plt.figure(figsize=(2, 1), dpi=50)
        figure.add_artist(plt.Rectangle((0, 0), 0.5, 1, color="#ff0000"))
        figure.text(0.6, 0.3, "Hg", size=30)
        figure.savefig("out.png")
        pixels = (plt.imread("out.png")[..., :3] * 255).round().astype(int)
        ink = (pixels[:, 55:].sum(axis=2) < 100).mean()
        pixels[25, 10].tolist(), pixels[2, 98].tolist(), 0.03 < ink < 0.3
        """,
    ) == [[255, 0, 0], [255, 255, 255], True]


def test_savefig_writes_files(box):
    code = "plt.plot([1, 2]); plt.title('Größe $x^2$')\nfor kind in 'png svg pdf jpg'.split():\n"
    box.python(code + "    plt.savefig(f'plot.{kind}')").check()
    assert png_size(box.files.read("plot.png")) == (640, 480)
    assert ElementTree.fromstring(box.files.read("plot.svg")).tag.endswith("svg")
    assert b"DejaVuSans" in box.files.read("plot.pdf")
    assert box.files.read("plot.jpg").startswith(b"\xff\xd8\xff")


def test_each_native_part_of_matplotlib_draws(box):
    result = box.python(
        textwrap.dedent("""
        x, y, z = np.random.default_rng(0).random((3, 30))
        figure, axes = plt.subplots(2, 2, layout="constrained")
        axes[0, 0].contourf(np.outer(x, y))
        axes[0, 1].tricontourf(x, y, z)
        figure.colorbar(axes[1, 0].imshow(np.outer(x, y), interpolation="bicubic"))
        axes[1, 1].remove()
        figure.add_subplot(2, 2, 4, projection="3d").scatter(x, y, z)
        figure
        """)
    ).check()
    assert png_size(result.displays[0]["image/png"]) > (600, 400)
    assert result.stderr == ""


@pytest.mark.parametrize(
    "code, error",
    [
        ("__import__('contourpy').contour_generator(z=np.eye(3)).filled(2, 1)", "ValueError"),
        ("plt.matplotlib.ft2font.FT2Font(io.BytesIO(b'no font'))", "RuntimeError"),
        ("plt.triplot([0, 1, 2, 3], [0, 1, 2, 3])", "RuntimeError"),
        ("__import__('PIL.Image').Image.open(io.BytesIO(broken_jpeg)).load()", "OSError"),
        (
            "import kiwisolver as k; k.Solver().suggestValue(k.Variable(), 1)",
            "UnknownEditVariable",
        ),
    ],
)
def test_cxx_exceptions_and_longjmp_become_python_errors(box, code, error):
    prepare = """
        plt.imsave("a.jpg", np.eye(9))
        broken_jpeg = open("a.jpg", "rb").read().replace(b"\\xff\\xdb", b"\\xff\\xfe")
    """
    value(box, prepare)
    result = box.python(code)
    assert (result.error.kind, result.error.type.split(".")[-1]) == ("exception", error)


def test_a_dataframe_arrives_as_text_and_html(box):
    (shown,) = box.python("pd.DataFrame({'a': ['<b>']})").check().displays
    assert shown["text/plain"] == "     a\n0  <b>"
    assert "<td>&lt;b&gt;</td>" in shown["text/html"]


def test_the_command_saves_pictures_and_says_where(tmp_path):
    code = "import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.show()"
    command = [BUILD / "bin/ortet", "run", "--timeout", "300s", "-c", code]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    (picture,) = tmp_path.iterdir()
    assert picture.name in said
    assert png_size(picture.read_bytes()) > (500, 400)


def test_the_data_analysis_example(tmp_path):
    output = run([sys.executable, ROOT / "examples/data_analysis.py"], cwd=tmp_path)
    assert re.search(r"\nsouth .*\nnorth .*\nwest ", output)
    assert "Do lower prices sell more?\n-0.6" in output
    assert "loses 2.0 units" in output and (tmp_path / "report.docx").stat().st_size > 40_000
    assert png_size((tmp_path / "sales.png").read_bytes()) > (900, 300)
