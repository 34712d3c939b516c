"""Data frames of each kind that Parquet holds. The host and the guest both run this file."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd

MOMENTS = pd.to_datetime(["2024-03-31 01:30:00.25", None, "1969-12-31 23:59:59.00"])
SIZES = pd.CategoricalDtype(["small", "medium", "large", "huge"], ordered=True)
SMALL = pd.DataFrame({"a": [3, 1, 2], "b": ["x", "y", "x"], "c": [0.5, None, 2.0]})


def with_attributes():
    frame = SMALL.copy()
    frame.attrs = {"source": "till"}
    return frame


def many_rows():
    rows = np.arange(70_000)
    names = [f"n{number}" for number in range(300, 0, -1)]
    codes = np.where(rows % 11 == 0, -1, rows * 7 % 299)
    return pd.DataFrame({"n": rows, "name": pd.Categorical.from_codes(codes, names, ordered=True)})


FRAMES = {
    "numbers": pd.DataFrame(
        {
            **{kind: np.array([0, 1, 100], kind) for kind in "i1 i2 i4 u1 u4 f4 bool".split()},
            "wide": [-(2**63), 2**53 + 1, 2**63 - 1],
            "unsigned": np.array([0, 1, 2**64 - 1], "u8"),
            "real": [np.nan, np.inf, -0.1],
        }
    ),
    "nulls": pd.DataFrame(
        {
            "int": pd.array([2**53 + 1, None, 0], "Int64"),
            "byte": pd.array([1, None, 0], "UInt8"),
            "float": pd.array([1.5, None, 0], "Float64"),
            "flag": pd.array([True, None, False], "boolean"),
            "loose flag": [True, None, False],
            "loose int": pd.Series([1, None, 3], dtype=object),
            "nothing": [None, None, None],
        }
    ),
    "text": pd.DataFrame(
        {
            "str": ["é東京😀", None, ""],
            "string": pd.array(["a", None, "c"], "string"),
            "object": pd.Series(["a", None, "c"], dtype=object),
            "bytes": [b"\0\xff", None, b""],
            "missing": pd.array([None] * 3, "str"),
        }
    ),
    "times": pd.DataFrame(
        {
            **{unit: MOMENTS.as_unit(unit) for unit in ("s", "ms", "us", "ns")},
            **{zone: MOMENTS.tz_localize(zone) for zone in ("UTC", "Europe/Paris", "-03:30")},
            "zoned seconds": MOMENTS.as_unit("s").tz_localize("Asia/Tokyo"),
            "span": MOMENTS - MOMENTS[0],
            "date": [datetime.date(2024, 2, 29), None, datetime.date(1900, 1, 1)],
            "time": [datetime.time(1, 2, 3, 4), None, datetime.time(0)],
            "month": MOMENTS.to_period("M"),
        }
    ),
    "categories": pd.DataFrame(
        {
            "list": [[1], [], [2]],
            "plain": pd.Categorical(["b", "a", "b"]),
            "ordered": pd.Series(["large", None, "small"], dtype=SIZES),
            "unused": pd.Series([None] * 3, dtype=SIZES),
            "numbers": pd.Categorical([20, 10, 20]),
        }
    ),
    "objects": pd.DataFrame(
        {
            "decimal": [Decimal("-12.50"), None, Decimal("0.001")],
            "list": [[1, 2], None, []],
            "words": [["a", None], ["b"], None],
            "lists": [[[1.5], []], [[2.0]], None],
            "struct": [{"n": 1, "tags": ["a"]}, None, {"n": 2, "tags": []}],
            "interval": pd.interval_range(0, 3),
        }
    ),
    "named index": SMALL.set_index("b"),
    "unnamed index": SMALL.iloc[[2, 0, 1]],
    "index like a column": SMALL.set_index("a", drop=False),
    "range": SMALL.set_axis(pd.RangeIndex(10, 16, 2, name="row")),
    "two levels": SMALL.set_index([MOMENTS.tz_localize("Asia/Tokyo"), "b"]),
    "index of categories": SMALL.set_axis(pd.Index(["large", "small", "huge"], dtype=SIZES)),
    "numbered columns": pd.DataFrame(np.eye(2)),
    "dated columns": SMALL.set_axis(pd.date_range("2024", periods=3), axis=1),
    "pivot": SMALL.pivot_table(index="b", columns="a", values=["c"]),
    "no rows": SMALL.iloc[:0],
    "attributes": with_attributes(),
    "many rows": many_rows(),
}
