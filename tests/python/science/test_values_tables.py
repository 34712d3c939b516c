"""Arrays, series and data frames, between hosts and guests with and without numpy and pandas."""

import datetime
import pickle

import numpy as np
import ortet
import pandas as pd
import pytest
from support import PATIENCE, run_host, runtime_for

PRELUDE = """
import datetime, decimal, numpy as np, pandas as pd
days = pd.date_range("2026-03-28", periods=3)
sales = pd.DataFrame({"city": ["Oslo", "Bergen", "Oslo"], "total": [1, 2, 3], "day": days})

def same(a, b):
    assert type(a) is type(b), (type(a), type(b))
    if isinstance(a, pd.DataFrame):
        pd.testing.assert_frame_equal(a, b, check_exact=True)
    elif isinstance(a, pd.Series):
        pd.testing.assert_series_equal(a, b, check_exact=True)
    elif isinstance(a, np.ndarray):
        np.testing.assert_array_equal(a, b, strict=True)
    else:
        assert a == b, (a, b)
"""
NAMES = {}
exec(PRELUDE, NAMES)

WHOLE = [
    "np.arange(6).reshape(2, 3)",
    "np.arange(6, dtype='u1').reshape(2, 3).T",
    "np.array([2**64 - 1], 'u8')",
    "np.array([0.1, np.nan, -np.inf], 'f4')",
    "np.array([[True], [False]])",
    "np.array([1 + 2j, np.nan], 'c8')",
    "np.zeros((2, 0, 3))",
    "np.array(['a', 'été'])",
    "np.array([b'a', b''])",
    "np.array(['2026-01-02', 'NaT'], 'M8[D]')",
    "np.array([['2026-01-02T03:04:05.000000006']], 'M8[ns]')",
    "np.array([90, 'NaT'], 'm8[s]')",
    "np.array([1, 2**62], 'm8[ns]')",
    "np.array([decimal.Decimal('1.5'), None, {1}], object)",
    "np.array([(1, 'a'), (2, 'bc')], [('n', 'i4'), ('s', 'U2')])",
    "sales",
    "sales.iloc[:0]",
    "sales[[]]",
    "sales[sales.total > 1]",
    "pd.DataFrame(np.eye(2))",
    "sales.set_index('day').asfreq('D')",
    "sales.set_index('city', drop=False)",
    "sales[['total', 'total']]",
    "sales.groupby('city').total.sum()",
    "sales.groupby(['city', 'day']).sum()",
    "sales.groupby('city').agg({'total': ['sum', 'mean']})",
    "sales.pivot_table('total', 'city', 'day')",
    "sales.groupby(sales.day.dt.to_period('M')).total.sum()",
    "sales.assign(city=['a', None, 'a']).groupby(['city', 'total'], dropna=False).size()",
    "sales.city.value_counts()",
    "sales.describe()",
    "sales.total",
    "sales.day - sales.day[0]",
    "sales.day.dt.to_period('W')",
    "(sales.day + pd.Timedelta('12h')).dt.tz_localize('Europe/Oslo')",
    "sales.day.dt.tz_localize('UTC').shift()",
    "sales.day.dt.date",
    "sales.city.astype(pd.CategoricalDtype(['Oslo', 'Bergen', 'Bodø'], ordered=True)).shift()",
    "pd.cut(sales.total, 2).value_counts()",
    "sales.convert_dtypes().shift()",
    "pd.Series([True, None], dtype='boolean', name=('a', 1))",
    "pd.Series([1.5, 2], index=['a', 'a'])",
    "pd.Series([decimal.Decimal(1), 'x'], index=[7, 3])",
    "pd.Series([1, 2], index=[datetime.date(2026, 1, 1), 'b'])",
    "pd.Timestamp('2026-01-02 03:04:05.000000006', tz='Asia/Tokyo')",
    "pd.Timedelta(1)",
    "pd.Period('2026Q1')",
    "pd.Interval(days[0], days[1])",
]


def echo(value):
    return value


@pytest.fixture(scope="module")
def science():
    limits = ortet.Limits(timeout=PATIENCE)
    with ortet.Sandbox(runtime=runtime_for("science"), limits=limits) as box:
        box.python(PRELUDE).check()
        return box.snapshot()


@pytest.mark.parametrize("code", WHOLE)
def test_it_crosses_whole_each_way(science, code):
    wanted, seen = eval(code, NAMES), []
    with science.fork(tools={"swap": lambda value: seen.append(value) or wanted}) as box:
        checks = f"own = {code}\nsame(given, own)\nsame(tools.swap(own), own)\nown"
        result = box.python(checks, inputs={"given": wanted}).check()
    for arrived in result.value, seen[0], pickle.loads(pickle.dumps(result)).value:
        NAMES["same"](arrived, wanted)


def test_numpys_scalars_are_pythons(science):
    code = (
        "[np.int8(1), np.float32(0.5), np.datetime64('2026-01-02'), np.timedelta64(2, 'h'), pd.NA]"
    )
    with science.fork() as box:
        wanted = [1, 0.5, datetime.date(2026, 1, 2), datetime.timedelta(hours=2), None]
        assert repr(box.python(code).value) == repr(wanted)


def test_a_tool_gets_what_it_declares(science):
    def kinds(array: np.ndarray, frame: pd.DataFrame, series: pd.Series, floats: list[float]):
        return [type(each).__name__ for each in (array, frame, series, floats)]

    wanted = ["ndarray", "DataFrame", "Series", "list"]
    with science.fork(tools=[kinds]) as box:
        assert box.python("tools.kinds(np.ones(1), sales, sales.total, np.ones(1))").value == wanted
        assert box.python("tools.kinds([1], [{'a': 1}], {'a': 1}, sales.total)").value == wanted
        assert box.js("await tools.kinds(Int32Array.of(1), [{a: 1}], [1], [1])").value == wanted


def test_a_policy_sees_cells_and_labels(science):
    row = {"properties": {"total": {"maximum": 3}, "city": {"enum": ["Oslo"]}}}
    policy = {"tools": {"echo": {"args": {"properties": {"value": {"items": row}}}}}}
    with science.fork(tools=[echo], policy=policy) as box:
        box.python("oslo = sales[sales.city == 'Oslo']; tools.echo(oslo)").check()
        for table in "sales.set_index('city')", "oslo.assign(total=4)":
            assert box.python(f"tools.echo({table})").error.type == "ToolDenied"


def test_a_large_last_expression_is_only_shown(science):
    with science.fork(tools={"size": lambda array: array.size}) as box:
        for code in "np.zeros(5_000_000, bool)", "np.zeros((2**30, 0), bool)":
            result = box.python(code).check()
            assert result.value is None and result.text.startswith("array(")
        assert box.python("tools.size(np.zeros(5_000_000, bool))").value == 5_000_000


def test_a_last_expression_with_no_room_for_a_copy_is_only_shown(science):
    with science.fork(limits=ortet.Limits(memory=32 << 20)) as box:
        result = box.python("kept = np.arange(2e6); kept").check()
        assert result.value is None and result.text.startswith("array(")
        assert box.python("kept[-1]").value == 2e6 - 1
        assert box.js("1 + 1").value == 2


# ---- Receivers that lack the libraries.

SALES = NAMES["sales"]
FIRST = datetime.datetime(2026, 3, 28)
PLAINER = {
    "sales.groupby('city').total.sum().to_frame()": [
        {"city": "Bergen", "total": 2},
        {"city": "Oslo", "total": 4},
    ],
    "sales.iloc[:1].set_index(['day', 'city'])": [{"day": FIRST, "city": "Oslo", "total": 1}],
    "sales.city.value_counts()": {"Oslo": 2, "Bergen": 1},
    "sales.set_index('day').total[:1]": {FIRST: 1},
    "sales.total": [1, 2, 3],
    "sales.day[:2] - sales.day[0]": [datetime.timedelta(0), datetime.timedelta(1)],
    "np.array([['2026-03-28']], 'M8[D]')": [[FIRST.date()]],
    "np.array([1j])": [1j],
}


def test_a_guest_without_them_gets_every_label(open_box):
    given = [eval(code, NAMES) for code in PLAINER]
    result = open_box(tools={"give": lambda: given}).python("repr(tools.give())")
    assert result.value == repr([*PLAINER.values()])


def test_a_host_without_them_gets_every_label():
    script = """
        import sys
        sys.modules["numpy"] = sys.modules["pandas"] = None
        import ortet
        print(ortet.Sandbox(runtime=ortet.Runtime(guests=[sys.argv[1]])).python(sys.argv[2]).value)
    """
    folder = next(each.folder for each in runtime_for("science").guests if each.name == "python")
    shown = run_host(script, folder, f"{PRELUDE}\n[{', '.join(PLAINER)}]")
    assert shown.strip() == repr([*PLAINER.values()])


def test_javascript_gets_rows_with_labels_and_dates(open_box):
    tools = {"rows": lambda: SALES.set_index("city"), "counts": SALES.city.value_counts}
    code = "const [row] = await tools.rows(); [row.city, row.day.getDate(), await tools.counts()]"
    assert open_box(tools=tools).js(code).value == ["Oslo", 28, {"Oslo": 2, "Bergen": 1}]


def test_describe_names_what_this_guest_gets(science, open_box):
    def load() -> pd.DataFrame: ...

    assert "def load() -> pandas.DataFrame" in science.fork(tools=[load]).describe()
    described = open_box(tools=[load]).describe()
    assert "def load() -> list[dict[str, Any]]" in described
    assert "load(): Promise<Array<Record<string, any>>>" in described
