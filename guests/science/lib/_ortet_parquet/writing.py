"""From a DataFrame to a Parquet file, with the metadata by which pandas restores it."""

import io
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from arro3 import core
from arro3.core import Array, DataType, Field, Schema
from arro3.io import write_parquet
from pandas._libs.tslibs import timezones

from . import categories
from .reading import null_array

_CODECS = {"none": "uncompressed", "snappy": "snappy", "lz4": "lz4_raw"}
_LEVELS = {"gzip": 9, "zstd": 1, "brotli": 8}  # pyarrow's
_OPTIONS = {
    "row_group_size": "max_row_group_size",
    "data_page_size": "data_page_size_limit",
    "use_dictionary": "dictionary_enabled",
}
_DAY_ONE = pd.Timestamp(0).toordinal()


def take_settings(compression: str | None, options: dict[str, Any]) -> dict[str, Any]:
    """arro3's options for those of pyarrow's that it has, which are taken out of `options`."""
    name, level = str(compression).lower(), options.pop("compression_level", None)
    if name not in _CODECS and name not in _LEVELS:
        raise ValueError(f"Unsupported compression: {compression}")
    codec = _CODECS.get(name) or f"{name}({_LEVELS[name] if level is None else level})"
    given = {ours: options.pop(theirs) for theirs, ours in _OPTIONS.items() if theirs in options}
    return {"compression": codec, **given}


def _numbers(values: Any, nulls: Any) -> Array:
    array = Array.from_numpy(np.ascontiguousarray(values, values.dtype.newbyteorder("=")))
    if not nulls.any():
        return array
    # A NaN becomes a null integer, and a null index takes a null.
    places = Array.from_numpy(np.where(nulls, np.nan, np.arange(len(values))))
    return array.take(places.cast(DataType.int32()))


def _zone_name(zone: Any) -> str:
    if timezones.is_utc(zone):
        return "UTC"
    if isinstance(name := timezones.get_timezone(zone), str):
        return name.removeprefix("dateutil/").rpartition("zoneinfo/")[2]
    minutes = int(zone.utcoffset(None).total_seconds()) // 60
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"


def _times(values: Any) -> Array:
    if values.dtype.kind == "m":
        kind = DataType.duration(values.unit)
    else:
        values = values.as_unit("ms") if values.unit == "s" else values  # Parquet has no seconds
        kind = DataType.timestamp(values.unit, tz=values.tz and _zone_name(values.tz))
    return _numbers(values.asi8, values.isna()).cast(kind)


def _decimals(items: list[Decimal | None]) -> Array:
    shapes = [item.as_tuple() for item in items if item is not None]
    scale = max(0, *(-int(shape.exponent) for shape in shapes))
    precision = scale + max(0, *(len(shape.digits) + int(shape.exponent) for shape in shapes))
    kind = DataType.decimal128 if precision <= 38 else DataType.decimal256
    texts = [None if item is None else format(item, "f") for item in items]
    return Array(texts, DataType.string()).cast(kind(max(precision, 1), scale))


def _nested(items: list[Any], present: list[Any], nulls: Any) -> Array:
    mask = Array.from_numpy(nulls)
    if all(isinstance(item, dict) for item in present):
        names = list(dict.fromkeys(name for item in present for name in item))
        if not names or not all(isinstance(name, str) for name in names):
            raise TypeError("a dict needs keys, which must be strings")
        members = [_objects([(item or {}).get(name) for item in items]) for name in names]
        fields = [Field(name, each.type) for name, each in zip(names, members, strict=True)]
        return core.struct_array(members, fields=fields, mask=mask)
    if all(isinstance(item, (list, tuple, set, np.ndarray)) for item in present):
        offsets = np.cumsum([0, *(0 if item is None else len(item) for item in items)], dtype="i4")
        flat = _objects([each for item in present for each in item])
        kind = DataType.list(Field("element", flat.type))
        return core.list_array(Array.from_numpy(offsets), flat, type=kind, mask=mask)
    found = sorted({type(item).__name__ for item in present})
    raise TypeError(f"no one type of Parquet's holds values of {' and '.join(found)}")


def _objects(given: Any) -> Array:
    values = np.fromiter(given, object, len(given))
    nulls = pd.isna(values)
    values[nulls] = None
    items, present = values.tolist(), values[~nulls]
    match pd.api.types.infer_dtype(present):
        case "empty":
            return null_array(len(items))
        case "string":
            return Array(items, DataType.string())
        case "bytes":
            return Array(items, DataType.binary())
        case "boolean":
            return _numbers(np.where(nulls, False, values).astype(bool), nulls)
        case "integer":
            return _numbers(np.where(nulls, 0, values).astype(np.int64), nulls)
        case "floating" | "mixed-integer-float":
            same = {type(each) for each in present} == {np.float32}
            return _numbers(np.where(nulls, 0, values).astype("f4" if same else "f8"), nulls)
        case "decimal":
            return _decimals(items)
        case "date":
            days = [item and item.toordinal() - _DAY_ONE for item in items]
            return Array(days, DataType.int32()).cast(DataType.date32())
        case "time":
            micros = [
                t and ((t.hour * 60 + t.minute) * 60 + t.second) * 10**6 + t.microsecond
                for t in items
            ]
            return Array(micros, DataType.int64()).cast(DataType.time64("us"))
        case "datetime" | "datetime64":
            zone = getattr(present[0], "tzinfo", None)
            moments = pd.to_datetime(values, utc=zone is not None).array
            return _times(moments if zone in (None, UTC) else moments.tz_convert(zone))
        case "timedelta" | "timedelta64":
            return _times(pd.to_timedelta(values).array)
    return _nested(items, present.tolist(), nulls)


def _array(values: Any) -> Array:
    """`values` is one of pandas' arrays."""
    dtype = values.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return _array(values.categories.array).take(_numbers(values.codes, values.codes < 0))
    if isinstance(dtype, pd.StringDtype):
        return Array(values.to_numpy(object, na_value=None).tolist(), DataType.large_string())
    if isinstance(dtype, pd.PeriodDtype):
        return _numbers(values.asi8, values.isna())
    if isinstance(dtype, pd.IntervalDtype):
        sides = [_array(values.left.array), _array(values.right.array)]
        fields = [Field(name, sides[0].type) for name in ("left", "right")]
        return core.struct_array(sides, fields=fields, mask=Array.from_numpy(values.isna()))
    if dtype.kind in "mM":
        return _times(values)
    if dtype.kind in "biuf" and hasattr(dtype, "numpy_dtype"):
        plain = values.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
        return _numbers(plain, values.isna())
    if dtype.kind == "O":
        return _objects(values.to_numpy())
    raise TypeError("Parquet has no such type")


def _description(values: Any) -> dict[str, Any]:
    dtype, details = values.dtype, None
    logical, physical = "object", str(dtype)
    if isinstance(dtype, pd.CategoricalDtype):
        logical, physical = "categorical", str(values.codes.dtype)
        details = {"num_categories": len(dtype.categories), "ordered": dtype.ordered}
    elif isinstance(dtype, pd.DatetimeTZDtype):
        logical, physical = "datetimetz", f"datetime64[{dtype.unit}]"
        details = {"timezone": _zone_name(dtype.tz)}
    elif dtype.kind in "biuf":
        logical = str(dtype.numpy_dtype)
    elif dtype.kind == "M":
        logical = "datetime"
    elif isinstance(dtype, pd.StringDtype):
        logical = "unicode"
    return {"pandas_type": logical, "numpy_type": physical, "metadata": details}


def _extension(dtype: Any) -> dict[str, str]:
    if isinstance(dtype, pd.PeriodDtype):
        name, details = "period", {"freq": str(dtype)[len("period[") : -1]}
    elif isinstance(dtype, pd.IntervalDtype):
        name, details = "interval", {"subtype": str(dtype.subtype), "closed": dtype.closed}
    else:
        return {}
    return {
        "ARROW:extension:name": f"pandas.{name}",
        "ARROW:extension:metadata": json.dumps(details),
    }


def _label(label: Any) -> str:
    return str(tuple(map(str, label))) if isinstance(label, tuple) else str(label)


def _name(name: Any) -> Any:
    return name if name is None or type(name) in (str, int) else _label(name)


@dataclass
class _Column:
    name: str | None
    field_name: str
    values: Any
    array: Array = field(init=False)
    has_categories: bool = field(init=False)

    def __post_init__(self) -> None:
        dtype = self.values.dtype
        self.has_categories = (
            isinstance(dtype, pd.CategoricalDtype) and dtype.categories.inferred_type == "string"
        )
        if self.has_categories:  # categories.restore() writes these
            kind = DataType.dictionary(DataType.int32(), DataType.string())
            self.array = Array([None] * len(self.values), DataType.string()).cast(kind)
            return
        try:
            self.array = _array(self.values)
        except (TypeError, OverflowError) as error:
            raise TypeError(
                f"Conversion failed for column {self.field_name} with type {dtype}: {error}"
            ) from None


class Table:
    def __init__(self, frame: pd.DataFrame, index: bool | None) -> None:
        if not frame.columns.is_unique:
            raise ValueError(f"Duplicate column names found: {list(frame.columns)}")
        self._columns = [_Column(_label(n), _label(n), each.array) for n, each in frame.items()]
        stored: list[Any] = []
        if index is None and isinstance(frame.index, pd.RangeIndex):
            bounds = {part: getattr(frame.index, part) for part in ("start", "stop", "step")}
            stored.append({"kind": "range", "name": _name(frame.index.name), **bounds})
        elif index is None or index:
            for at, name in enumerate(frame.index.names):
                is_free = name is not None and all(c.name != _label(name) for c in self._columns)
                stored.append(_label(name) if is_free else f"__index_level_{at}__")
                level = frame.index.get_level_values(at).array
                self._columns.append(_Column(_name(name), stored[-1], level))
        count = 0 if index is False else frame.columns.nlevels  # as in pyarrow
        levels = map(frame.columns.get_level_values, range(count))
        about = {
            "index_columns": stored,
            "column_indexes": [
                {
                    "name": _name(each.name),
                    "field_name": _name(each.name),
                    **_description(each.array),
                }
                for each in levels
            ],
            "columns": [
                {"name": each.name, "field_name": each.field_name, **_description(each.values)}
                for each in self._columns
            ],
            "pandas_version": pd.__version__,
        }
        self._metadata = {"pandas": json.dumps(about)}
        if frame.attrs:
            self._metadata["PANDAS_ATTRS"] = json.dumps(frame.attrs)

    def encode(
        self, settings: dict[str, Any], rows: Any = None, without: Sequence[str] = ()
    ) -> bytes:
        columns = [each for each in self._columns if each.field_name not in map(_label, without)]
        fields = [
            Field(each.field_name, each.array.type, metadata=_extension(each.values.dtype))
            for each in columns
        ]
        arrays = [each.array if rows is None else each.array.take(rows) for each in columns]
        schema = Schema(fields, metadata=self._metadata)
        table = core.Table(arrays, schema=schema) if arrays else schema.empty_table()
        file = io.BytesIO()
        write_parquet(table, file, key_value_metadata=self._metadata, **settings)
        return categories.restore(
            file.getvalue(),
            {
                (at, each.field_name): each.values if rows is None else each.values[rows]
                for at, each in enumerate(columns)
                if each.has_categories
            },
        )
