"""pandas' data frames, series and scalars."""

from __future__ import annotations

import re
import sys
from datetime import time, timedelta, timezone
from typing import TYPE_CHECKING, Any

from . import arrays
from .scalars import Split, find_zone, hashable, with_head, zone_name

if TYPE_CHECKING:
    from .walk import Joiner, Splitter

About = dict[str, Any]
Column = tuple[Split, About]

_MASKED = re.compile(r"U?Int(8|16|32|64)|Float(32|64)|boolean")
_FREQUENCY = re.compile(r"[0-9]{0,6}(?![Cc]|bh|BH)[A-Za-z]{1,4}(-[A-Z]{3})?")  # no slow calendars
_PERIOD = re.compile(r"[0-9Q/:. -]{1,40}")
_ZONED = re.compile(r"(.{19,29}?)([+-])([0-9:]{5,8})")

# pandas hashes the categories with a function that can be made to collide.
_MOST_CATEGORIES = 20_000

# ---- Splitting.


def _offset_text(seconds: int) -> str:
    return time(tzinfo=timezone(timedelta(seconds=seconds))).isoformat().removeprefix("00:00:00")


def _split_zoned(splitter: Splitter, times: Any) -> Column:
    local = times.tz_localize(None).to_numpy()
    texts, _ = arrays.split_cells(splitter, local)
    shifts = (local - times.tz_convert(None).to_numpy()).astype("m8[s]").astype("i8").tolist()
    offsets = {each: _offset_text(each) for each in {*shifts} if abs(each) < 86400}
    cells = [text and text + offsets[shift] for text, shift in zip(texts, shifts, strict=True)]
    return (cells, None), {"dtype": local.dtype.name, "zone": zone_name(times.tz) or ""}


def _split_levels(splitter: Splitter, codes: Any, levels: Any, dtype: str) -> Column:
    """Cells that repeat a few values, each of which is converted once."""
    splitter.count(len(codes), len(codes))
    about = _labels(splitter, levels)
    cells = [*map([*about["cells"], None].__getitem__, codes.tolist())]
    return (cells, None), {"dtype": dtype, "levels": about}


def _split_column(splitter: Splitter, column: Any) -> Column:
    """Of a series, or of an index with one level."""
    numpy, pandas = sys.modules["numpy"], sys.modules["pandas"]
    dtype, values = column.dtype, column.array
    if isinstance(dtype, numpy.dtype):
        return arrays.split_cells(splitter, column.to_numpy()), {"dtype": arrays.dtype_name(dtype)}
    if isinstance(dtype, pandas.DatetimeTZDtype):
        return _split_zoned(splitter, values)
    if isinstance(dtype, pandas.CategoricalDtype):
        found, about = _split_levels(splitter, values.codes, dtype.categories, "category")
        return found, {**about, "ordered": bool(dtype.ordered)}
    if isinstance(dtype, (pandas.PeriodDtype, pandas.IntervalDtype)):
        codes, levels = values.factorize()
        cells = pandas.Index(levels).astype(object)
        return _split_levels(splitter, codes, cells, str(dtype).partition("[")[0])
    is_known = isinstance(dtype, pandas.StringDtype) or _MASKED.fullmatch(dtype.name)
    cells = values.to_numpy(dtype=object, na_value=None)
    return arrays.split_cells(splitter, cells), {"dtype": dtype.name if is_known else "object"}


def _labels(splitter: Splitter, index: Any) -> About:
    (cells, types), about = _split_column(splitter, index)
    return {**about, "cells": cells, "types": types}


def _split_index(splitter: Splitter, index: Any) -> list[Column]:
    if isinstance(index, sys.modules["pandas"].MultiIndex):
        index = index.remove_unused_levels()
        pairs = zip(index.codes, index.levels, strict=True)
        columns = [_split_levels(splitter, *pair, "level") for pair in pairs]
    else:
        columns = [_split_column(splitter, index)]
        if index.dtype.kind in "Mm" and getattr(index, "freq", None):
            columns[0][1]["freq"] = index.freqstr
    for (_, about), name in zip(columns, index.names, strict=True):
        about["name"] = [*splitter.split(name)]
    return columns


def _row_labels(splitter: Splitter, index: Any) -> list[Column]:
    """None for an index that only counts the rows."""
    counts = isinstance(index, sys.modules["pandas"].RangeIndex) and index.name is None
    is_count = counts and range(index.start, index.stop, index.step) == range(len(index))
    return [] if is_count else _split_index(splitter, index)


def _keys_for(labels: list[Any], index: list[About]) -> list[str]:
    """The keys of a row, from plain labels: those of the index, and then those of the columns."""

    def text(label: Any) -> str:
        parts = [*filter(None, map(text, label))] if type(label) is list else [str(label)]
        return ".".join(parts)

    unnamed = ["index"] if len(index) == 1 else [f"level_{n}" for n in range(len(index))]
    names = [a["name"][0] if a["name"][0] is not None else unnamed[n] for n, a in enumerate(index)]
    keys: dict[str, None] = {}
    for position, key in enumerate(map(text, [*labels, *names])):
        while key in keys:
            key += f"_{position}"
        keys[key] = None
    return [*keys][len(labels) :] + [*keys][: len(labels)]


def _records(head: About, labels: list[Any], index: list[Column], data: list[Column]) -> Split:
    keys = _keys_for(labels, [about for _, about in index])
    for (_, about), key in zip(index + data, keys, strict=True):
        about["key"] = key
    return with_head(head, arrays.rows_of(keys, [found for found, _ in index + data]))


def _head(name: str, index: list[Column], data: list[Column]) -> About:
    return {"type": name, "index": [a for _, a in index], "columns": [a for _, a in data]}


def _header_labels(header: list[About]) -> list[Any]:
    return [[*label] for label in zip(*(level["cells"] for level in header), strict=True)]


def _split_frame(splitter: Splitter, frame: Any) -> Split:
    splitter.count(frame.size + len(frame), frame.size + 500 * frame.shape[1])  # for the keys
    index = _row_labels(splitter, frame.index)
    data = [_split_column(splitter, column) for _, column in frame.items()]
    head = _head("frame", index, data)
    head["header"] = [
        {**about, "cells": cells, "types": types}
        for (cells, types), about in _split_index(splitter, frame.columns)
    ]
    if not index and not data:
        return [{}] * len(frame), head
    return _records(head, _header_labels(head["header"]), index, data)


def _split_series(splitter: Splitter, series: Any) -> Split:
    index, data = _row_labels(splitter, series.index), [_split_column(splitter, series)]
    head = {**_head("series", index, data), "name": [*splitter.split(series.name)]}
    (cells, types), _ = data[0]
    if not index:
        return with_head(head, (cells, types))
    (labels, label_types), _ = index[0]
    if len(index) == 1 and not label_types and {*map(type, labels)} in ({str}, {int}):
        if len(plain := dict(zip(labels, cells, strict=True))) == len(labels):
            types = types and [2 * x + 1 if n % 2 else x for n, x in enumerate(types)]
            return with_head(head, (plain, types))
    return _records(head, [_series_label(head)], index, data)


def _series_label(head: About) -> Any:
    return "value" if head["name"][0] is None else head["name"][0]


def split(splitter: Splitter, value: Any) -> Split | None:
    if not (pandas := sys.modules.get("pandas")):
        return None
    if value is pandas.NA or value is pandas.NaT:
        return None, None
    if isinstance(value, pandas.DataFrame):
        return _split_frame(splitter, value)
    if isinstance(value, pandas.Series):
        return _split_series(splitter, value)
    if isinstance(value, pandas.Timedelta):
        return splitter.split(value.asm8)
    if isinstance(value, pandas.Period):
        return str(value), {"type": "period", "freq": value.freqstr}
    if isinstance(value, pandas.Interval):
        head = {"type": "interval", "closed": value.closed}
        return with_head(head, splitter.split([value.left, value.right]))
    if isinstance(value, (pandas.Index, pandas.api.extensions.ExtensionArray)):
        splitter.count(0, 16 * len(value))
        return splitter.split(value.tolist())
    return None


# ---- Joining.


def _join_zoned(joiner: Joiner, cells: list[Any], about: About) -> Any:
    numpy, pandas = joiner.library("numpy"), joiner.library("pandas")
    matches: list[Any] = [cell and _ZONED.fullmatch(cell).groups() for cell in cells]  # type: ignore[union-attr]
    offsets: dict[Any, Any] = {None: timedelta(0)}
    for sign, digits in {match[1:] for match in matches if match}:
        offsets[sign, digits] = time.fromisoformat(f"00:00{sign}{digits}").utcoffset()
    seconds = {key: int(offset.total_seconds()) for key, offset in offsets.items()}
    local = arrays.join_cells(joiner, [match and match[0] for match in matches], about["dtype"])
    shifts = numpy.array([seconds[match and match[1:]] for match in matches], "m8[s]")
    fixed = timezone([*offsets.values()][-1 if len(offsets) == 2 else 0])
    times = pandas.DatetimeIndex(local - shifts).tz_localize("UTC")
    return times.tz_convert(about["zone"] if find_zone(joiner, about["zone"]) else fixed).array


def _join_levels(joiner: Joiner, cells: list[Any], about: About) -> tuple[list[int], Any]:
    """The codes and the levels."""

    def key(cell: Any) -> Any:
        return None if cell != cell else hashable(cell)

    plain = about["levels"]["cells"]
    keys, wanted = [*map(key, plain)], [*map(key, cells)]
    joiner.mapping(keys + wanted, range(len(keys) + len(wanted)))  # what the lookups will cost
    codes = joiner.mapping(keys, range(len(keys)))
    found = [codes.get(None, -1) if cell is None else codes[cell] for cell in wanted]
    levels = joiner.join(plain, about["levels"]["types"])
    return found, _as_index(joiner, _join_column(joiner, levels, about["levels"]))


def _join_category(joiner: Joiner, cells: list[Any], about: About) -> Any:
    pandas = joiner.library("pandas")
    codes, levels = _join_levels(joiner, cells, about)
    if about["dtype"] != "category":
        return pandas.array(levels.tolist()).take(codes, allow_fill=True)
    if len(levels) > _MOST_CATEGORIES:
        return levels.array.take(codes, allow_fill=True)
    joiner.spend(len(levels) ** 2 / 500)
    joiner.members(levels.tolist())
    return pandas.Categorical.from_codes(codes, levels, about["ordered"] is True)


def _join_column(joiner: Joiner, cells: list[Any], about: About) -> Any:
    numpy, pandas = joiner.library("numpy"), joiner.library("pandas")
    dtype = about["dtype"]
    joiner.spend(150)
    if "levels" in about:
        return _join_category(joiner, cells, about)
    if "zone" in about:
        return _join_zoned(joiner, cells, about)
    if dtype in ("str", "string") and {*map(type, cells)} <= {str, type(None)}:
        if dtype == "string" or int(pandas.__version__.partition(".")[0]) >= 3:
            return pandas.array(cells, dtype)
        return arrays.join_cells(joiner, cells, "object")
    if not _MASKED.fullmatch(dtype):
        return arrays.join_cells(joiner, cells, dtype)
    blank = {"b": False, "F": 0.0}.get(dtype[0], 0)
    filled = [blank if cell is None else cell for cell in cells]
    values = arrays.join_cells(joiner, filled, dtype.lower().removesuffix("ean"))
    masked = pandas.api.types.pandas_dtype(dtype).construct_array_type()
    return masked(values, numpy.array([cell is None for cell in cells], bool))


def _as_index(joiner: Joiner, values: Any) -> Any:
    return joiner.library("pandas").Index(values, dtype=values.dtype, tupleize_cols=False)


def _name_of(joiner: Joiner, about: About) -> Any:
    return hashable(joiner.join(*about["name"]))


def _with_frequency(joiner: Joiner, index: Any, frequency: str) -> Any:
    """To set `freq` would hash the labels, so this makes the range and compares it."""
    pandas = joiner.library("pandas")
    is_quick = frequency.lstrip("0123456789") in ("D", "h", "min", "s", "ms", "us", "ns")
    joiner.spend(500 + (0 if is_quick else 30 * len(index)))
    make = pandas.date_range if index.dtype.kind == "M" else pandas.timedelta_range
    try:
        regular = make(index[0], periods=len(index), freq=frequency, unit=index.unit)
    except ValueError:  # This pandas has another name for it.
        return index
    return regular if regular.equals(index) else index


def _join_index(joiner: Joiner, columns: list[list[Any]], levels: list[About]) -> Any:
    pandas = joiner.library("pandas")
    names = [_name_of(joiner, about) for about in levels]
    pairs = [*zip(columns, levels, strict=True)]
    if levels[0]["dtype"] == "level":
        codes, values = zip(*(_join_levels(joiner, *pair) for pair in pairs), strict=True)
        return pandas.MultiIndex(values, codes, names=names, verify_integrity=False)
    [(cells, about)] = pairs
    labels = [*map(hashable, cells)] if about["dtype"] == "object" else cells
    index = _as_index(joiner, _join_column(joiner, labels, about))
    if _FREQUENCY.fullmatch(frequency := about.get("freq", "")) and len(index):
        index = _with_frequency(joiner, index, frequency)
    index.name = names[0]
    return index


def _series_of(joiner: Joiner, cells: list[Any], about: About) -> Any:
    values = _join_column(joiner, cells, about)
    return joiner.library("pandas").Series(values, dtype=values.dtype)


def _make_frame(joiner: Joiner, rows: Any, about: About) -> Any:
    index, data, header = about["index"], about["columns"], about["header"]
    if not (pandas := joiner.library("pandas")):
        return arrays.revive_rows(joiner, rows, index + data)
    joiner.spend(300)
    # The keys are worked out anew, so that a column's label is the one that a policy saw.
    columns = arrays.columns_of(rows, _keys_for(_header_labels(header), index))
    series = [_series_of(joiner, *pair) for pair in zip(columns[len(index) :], data, strict=True)]
    frame = pandas.DataFrame(dict(enumerate(series)), index=pandas.RangeIndex(len(rows)))
    if index:
        frame.index = _join_index(joiner, columns[: len(index)], index)
    labels = [joiner.join(level["cells"], level["types"]) for level in header]
    frame.columns = _join_index(joiner, labels, header)
    return frame


def _make_series(joiner: Joiner, plain: Any, about: About) -> Any:
    index, [data] = about["index"], about["columns"]
    if not joiner.library("pandas"):
        return _revive_series(joiner, plain, index, data)
    joiner.spend(100)
    if not index:
        columns = [plain] if type(plain) is list else []
    elif type(plain) is dict:
        columns = [[*plain], [*plain.values()]]
    else:
        columns = arrays.columns_of(plain, _keys_for([_series_label(about)], index))
    series = _series_of(joiner, columns.pop(), data)
    if index:
        series.index = _join_index(joiner, columns, index)
    series.name = _name_of(joiner, about)
    return series


def _revive_series(joiner: Joiner, plain: Any, index: list[About], data: About) -> Any:
    def revived(cells: Any, about: About) -> list[Any]:
        if not arrays.needs_reviving(about["dtype"]):
            return [*cells]
        return [arrays.revive(joiner, cell, about["dtype"]) for cell in cells]

    if type(plain) is dict:
        made = joiner.mapping(revived(plain, index[0]), revived(plain.values(), data))
        return made if len(made) == len(plain) else plain
    if index:
        return arrays.revive_rows(joiner, plain, [*index, data])
    return revived(plain, data) if type(plain) is list else plain


def _make_period(joiner: Joiner, text: Any, about: About) -> Any:
    if not (_PERIOD.fullmatch(text) and _FREQUENCY.fullmatch(about["freq"])):
        return text
    joiner.spend(100)
    made = joiner.library("pandas").Period(text, about["freq"])
    return made if str(made) == text else text


def _make_interval(joiner: Joiner, ends: Any, about: About) -> Any:
    pandas = joiner.library("pandas")
    joiner.spend(10)
    kinds = {"datetime": pandas.Timestamp, "timedelta": pandas.Timedelta}
    left, right = (kinds.get(type(end).__name__, lambda same: same)(end) for end in ends)
    return pandas.Interval(left, right, about["closed"]) if type(ends) is list else ends


MAKERS = {
    "frame": _make_frame,
    "interval": _make_interval,
    "period": _make_period,
    "series": _make_series,
}
