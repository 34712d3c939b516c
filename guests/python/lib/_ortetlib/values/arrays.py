"""numpy's arrays and scalars."""

from __future__ import annotations

import math
import re
import sys
from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any

from .scalars import PLAIN, Split, split_duration, with_head

if TYPE_CHECKING:
    from .walk import Joiner, Splitter

_DTYPE = re.compile(
    r"bool|u?int(8|16|32|64)|float(16|32|64)|complex(64|128)|unicode|bytes|object"
    r"|(datetime|timedelta)64\[([YMWDhms]|[mun]s)\]"
)
_CELL_TYPES = {"b": bool, "i": int, "u": int, "U": str, "S": bytes}

# What splitting a cell costs, as a number of cells of numbers.
_COSTS = {"M": 4, "c": 4}
_COST_OF_OBJECTS = 16


class Rows:
    """A list of dicts with the same keys, which an encoder can write without making the dicts."""

    def __init__(self, keys: list[str], columns: list[list[Any]]) -> None:
        self.keys = keys
        self.columns = columns

    def tolist(self) -> list[dict[str, Any]]:
        return [*map(self._row, zip(*self.columns, strict=True))]

    def _row(self, cells: tuple[Any, ...]) -> dict[str, Any]:
        return dict(zip(self.keys, cells, strict=True))


def rows_of(keys: list[str], columns: list[Split]) -> Split:
    """There is at least one column."""
    found: dict[int, list[Any]] = {}
    for column, (_, types) in enumerate(columns):
        for row, inner in zip(types[1::2], types[2::2], strict=True) if types else ():
            found.setdefault(row, [None]).extend((2 * column + 1, inner))
    types = [None, *chain.from_iterable(sorted(found.items()))] if found else None
    return Rows(keys, [cells for cells, _ in columns]), types


def columns_of(rows: Any, keys: list[str]) -> list[list[Any]]:
    if type(rows) is not list or any(type(r) is not dict or len(r) != len(keys) for r in rows):
        raise ValueError("the rows have other keys")
    if {*map(type, keys)} - {str} or len({*keys}) < len(keys):
        raise ValueError("the keys are not distinct strings")
    return [[row[key] for row in rows] for key in keys]


def dtype_name(dtype: Any) -> str:
    return {"U": "unicode", "S": "bytes", "T": "object"}.get(dtype.kind) or str(dtype.name)


def _with_gaps(cells: Any, missing: Any) -> Any:
    cells = cells.astype(object) if missing.any() else cells
    if missing.any():
        cells[missing] = None
    return cells.tolist()


def texts_of_times(times: Any) -> Any:
    """In ISO 8601, with no more digits than some cell needs."""
    numpy = sys.modules["numpy"]
    missing = numpy.isnat(times)
    units = ("D",) if numpy.datetime_data(times.dtype)[0] in "YMWD" else ("s", "us", "ns")
    unit = next((u for u in units if ((times.astype(f"M8[{u}]") == times) | missing).all()), None)
    # As one array of text, each cell would take up to 250 bytes.
    flat, step = times.ravel(), 4096
    texts = numpy.empty(times.size, object)
    for at in range(0, times.size, step):
        texts[at : at + step] = numpy.datetime_as_string(flat[at : at + step], unit)
    return _with_gaps(texts.reshape(times.shape), missing)


def _durations(numpy: Any, seconds: Any, dtype: Any) -> Any:
    missing = numpy.isnan(seconds)
    if not ((abs(seconds) < 2**31) | missing).all():
        return None
    made = numpy.where(missing, 0, numpy.rint(seconds * 1e6)).astype("i8").view("m8[us]")
    made[missing] = "NaT"
    return made.astype(dtype)


def _seconds(numpy: Any, spans: Any) -> Any:
    return spans / numpy.timedelta64(1, "s")


def split_cells(splitter: Splitter, array: Any) -> Split:
    numpy = sys.modules["numpy"]
    kind = array.dtype.kind
    # An empty array can still have a vast number of empty rows.
    size = max(array.size, math.prod(filter(None, array.shape)))
    splitter.count(size if kind not in "OT" else 0, size * _COSTS.get(kind, 1))
    if kind == "M":
        return texts_of_times(array), None
    if kind == "c" and array.itemsize <= 16:
        return numpy.stack([array.real, array.imag], -1).tolist(), None
    if kind in "biuUS" or (kind == "f" and array.itemsize <= 8):
        return array.tolist(), None
    if kind == "m":
        seconds = _seconds(numpy, array)
        if _is_same(numpy, _durations(numpy, seconds, array.dtype), array):
            return _with_gaps(seconds, numpy.isnan(seconds)), None
        array = numpy.fromiter(array.flat, object, array.size).reshape(array.shape)
    cells = array.tolist()
    if not PLAIN.issuperset(map(type, cells if array.ndim == 1 else array.flat)):
        splitter.count(0, size * _COST_OF_OBJECTS)
    return splitter.split(cells)


def _is_same(numpy: Any, made: Any, wanted: Any) -> bool:
    return made is not None and bool(numpy.array_equal(made, wanted, equal_nan=True))


def _split_scalar(splitter: Splitter, numpy: Any, value: Any) -> Split:
    if value.dtype.kind in "Mm" and numpy.isnat(value):
        return None, None
    if value.dtype.kind == "M":
        [text] = texts_of_times(numpy.array([value]))
        return text, "datetime" if "T" in text else "date"
    if value.dtype.kind == "m":
        unit, multiple = numpy.datetime_data(value.dtype)
        step = numpy.timedelta64(multiple, unit) // numpy.timedelta64(1, "ns")
        return split_duration(int(value.astype("i8")) * int(step))
    if value.dtype.names:
        return splitter.split({name: value[name] for name in value.dtype.names})
    widen = {"f": float, "c": complex}.get(value.dtype.kind)
    return splitter.split(widen(value) if widen else value.item())


def split(splitter: Splitter, value: Any) -> Split | None:
    numpy = sys.modules.get("numpy")
    if not numpy or not isinstance(value, (numpy.generic, numpy.ndarray)):
        return None
    if isinstance(value, numpy.generic):
        return _split_scalar(splitter, numpy, value)
    masked = getattr(sys.modules.get("numpy.ma"), "MaskedArray", ())
    if isinstance(value, masked):
        splitter.count(0, value.size * _COST_OF_OBJECTS)
        return splitter.split(value.tolist())
    array = numpy.asarray(value)
    if array.ndim == 0:
        return splitter.split(array[()])
    if not (names := array.dtype.names):
        about = {"type": "array", "dtype": dtype_name(array.dtype), "shape": [*array.shape]}
        return with_head(about, split_cells(splitter, array))
    if array.ndim > 1 or any(array.dtype[name].kind == "V" for name in names):
        splitter.count(0, array.size * len(names) * _COST_OF_OBJECTS)
        return splitter.split([*array])
    columns = [{"key": name, "dtype": dtype_name(array.dtype[name])} for name in names]
    rows = rows_of([*names], [split_cells(splitter, array[name]) for name in names])
    return with_head({"type": "records", "columns": columns}, rows)


def _require(holds: object) -> None:
    if not holds:
        raise ValueError("the cells do not fit their dtype")


def _join_numbers(numpy: Any, cells: list[Any], dtype: Any) -> Any:
    if dtype.kind == "c":
        _require(all(type(pair) is list and len(pair) == 2 for pair in cells))
        parts = numpy.dtype(f"f{dtype.itemsize // 2}")
        return _join_numbers(numpy, [*chain.from_iterable(cells)], parts).view(dtype)
    _require({*map(type, cells)} <= {float})
    wide = numpy.array(cells, "f8")
    with numpy.errstate(all="ignore"):
        made = wide.astype(dtype, copy=False)
    _require(made is wide or _is_same(numpy, made, wide))
    return made


def _join_durations(numpy: Any, cells: list[Any], dtype: Any) -> Any:
    if {*map(type, cells)} <= {float, type(None)}:
        seconds = numpy.array(cells, "f8")
        made = _durations(numpy, seconds, dtype)
        _require(made is not None and _is_same(numpy, _seconds(numpy, made), seconds))
        return made
    _require(all(cell is None or hasattr(cell, "total_seconds") for cell in cells))
    exact = numpy.array([getattr(cell, "asm8", cell) for cell in cells], "m8")
    _require(_is_same(numpy, exact.astype(dtype), exact))
    return exact.astype(dtype)


def join_cells(joiner: Joiner, cells: list[Any], name: str) -> Any:
    """An array of one dimension that holds these very cells: a cast may change none."""
    numpy = joiner.library("numpy")
    _require(_DTYPE.fullmatch(name))
    joiner.spend(10)
    dtype = numpy.dtype(name)
    if dtype.kind == "O":
        return numpy.fromiter(cells, object, len(cells))
    if dtype.kind in "fc":
        return _join_numbers(numpy, cells, dtype)
    if dtype.kind == "m":
        return _join_durations(numpy, cells, dtype)
    if dtype.kind == "M":
        joiner.spend(50)
        _require({*map(type, cells)} <= {str, type(None)})
        made = numpy.array(cells, dtype)
        _require(texts_of_times(made) == cells)
        return made
    _require({*map(type, cells)} <= {_CELL_TYPES[dtype.kind]})
    # Each cell is as wide as the widest, so one long string among many would be vast.
    if dtype.kind in "US" and cells:
        padded = len(cells) * max(map(len, cells))
        if padded > 16 * (sum(map(len, cells)) + len(cells)) + 4096:
            return numpy.fromiter(cells, object, len(cells))
    made = numpy.array(cells, dtype)
    _require(made.tolist() == cells)
    return made


def revive(joiner: Joiner, cell: Any, dtype: str) -> Any:
    """A cell as the standard library has it, for a receiver that lacks numpy or pandas."""
    if dtype.startswith("datetime64") and type(cell) is str:
        return joiner.make("datetime" if "T" in cell else "date", cell, {})
    return joiner.make(dtype.rstrip("[]YMWDhmusn").rstrip("0123456789"), cell, {})


def needs_reviving(dtype: str) -> bool:
    return dtype.startswith(("datetime64", "timedelta64", "complex"))


def revive_rows(joiner: Joiner, rows: Any, columns: list[dict[str, Any]]) -> Any:
    columns_of(rows, [column["key"] for column in columns])
    for column in columns:
        key, dtype = column["key"], column.get("levels", column)["dtype"]
        for row in rows if needs_reviving(dtype) else ():
            row[key] = revive(joiner, row[key], dtype)
    return rows


def _levels(plain: Any, shape: list[int]) -> Iterator[list[Any]]:
    """The lists that are nested at each depth, and last the cells."""
    level = [plain]
    for length in shape:
        _require(all(type(each) is list and len(each) == length for each in level))
        yield level
        level = [*chain.from_iterable(level)]
    yield level


def _make_array(joiner: Joiner, plain: Any, about: dict[str, Any]) -> Any:
    shape, dtype = about["shape"], about["dtype"]
    _require(0 < len(shape) <= 64 and all(type(n) is int and 0 <= n < 2**31 for n in shape))
    *_, rows, cells = _levels(plain, shape)
    if joiner.library("numpy"):
        return join_cells(joiner, cells, dtype).reshape(shape)
    for row in rows if needs_reviving(dtype) else ():
        row[:] = [revive(joiner, cell, dtype) for cell in row]
    return plain


def _make_records(joiner: Joiner, plain: Any, about: dict[str, Any]) -> Any:
    if not (numpy := joiner.library("numpy")):
        return revive_rows(joiner, plain, about["columns"])
    keys = [column["key"] for column in about["columns"]]
    fields = {
        column["key"]: join_cells(joiner, cells, column["dtype"])
        for column, cells in zip(about["columns"], columns_of(plain, keys), strict=True)
    }
    made = numpy.empty(len(plain), [(key, field.dtype) for key, field in fields.items()])
    for key, field in fields.items():
        made[key] = field
    return made


MAKERS = {"array": _make_array, "records": _make_records}
