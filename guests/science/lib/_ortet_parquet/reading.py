"""From Parquet files to a DataFrame, by the `pandas` entry of their metadata if they have one."""

import ast
import json
import re
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from arro3 import core
from arro3.core import Array, ChunkedArray, DataType
from arro3.io import read_parquet

_BATCH_ROWS = 1 << 16
_MAGIC = b"PAR1"
_NULLABLE = re.compile(r"U?Int\d+|Float\d+|boolean")


def _is_text(kind: DataType) -> bool:
    return any(
        test(kind)
        for test in (DataType.is_string, DataType.is_large_string, DataType.is_string_view)
    )


def _objects(items: Any) -> Any:
    return np.fromiter(items, object, len(items))


def _numbers(array: Array) -> tuple[Any, Any]:
    """The values, with 0 for each null, and where the nulls are."""
    if not array.null_count:
        return array.to_numpy().copy(), np.zeros(len(array), bool)
    items = _objects(array.to_pylist())
    nulls = np.equal(items, None)
    items[nulls] = 0
    return items.astype(Array([], array.type).to_numpy().dtype), nulls


def _times(array: Array, dtype: str) -> Any:
    values, nulls = _numbers(array.cast(DataType.int64()))
    values[nulls] = np.iinfo(np.int64).min
    return values.view(f"{dtype}[{array.type.time_unit}]")


def _items(array: Array) -> list[Any]:
    """As they appear inside a struct."""
    if DataType.is_nested(array.type):
        return list(_plain(array))
    return list(array.to_pylist())


def _nested(array: Array) -> Any:
    """A list is a numpy array, a struct a dict, and a map a list of pairs."""
    kind = array.type
    if DataType.is_map(kind):
        return _objects(array.to_pylist())
    if DataType.is_struct(kind):
        names = [field.name for field in kind.fields]
        members = [_items(core.struct_field(array, at)) for at in range(len(names))]
        items = _objects([dict(zip(names, row, strict=True)) for row in zip(*members, strict=True)])
    else:
        array = array.cast(DataType.large_list(kind.value_field))
        flat = _plain(core.list_flatten(array))
        offsets = core.list_offsets(array).to_numpy()
        items = _objects([flat[start:end] for start, end in pairwise(offsets - offsets[0])])
    if array.null_count:
        items[[not scalar.is_valid for scalar in array]] = None
    return items


def _plain(array: Array) -> Any:
    """A numpy array."""
    kind = array.type
    if DataType.is_dictionary(kind):
        return _plain(array.cast(kind.value_type))
    if DataType.is_timestamp(kind):
        return _times(array, "datetime64")
    if DataType.is_duration(kind):
        return _times(array, "timedelta64")
    if DataType.is_nested(kind):
        return _nested(array)
    if DataType.is_integer(kind) or DataType.is_floating(kind):
        values, nulls = _numbers(array)
        return np.where(nulls, np.nan, values) if array.null_count else values
    if DataType.is_boolean(kind) and not array.null_count:
        return _numbers(array)[0]
    return _objects(array.to_pylist())


def _masked(array: Array) -> Any:
    values, nulls = _numbers(array)
    kinds = {"b": pd.arrays.BooleanArray, "f": pd.arrays.FloatingArray}
    return kinds.get(values.dtype.kind, pd.arrays.IntegerArray)(values, nulls)


def _categorical(chunks: list[Array], is_ordered: bool) -> pd.Categorical:
    parts = []
    for chunk in chunks:
        codes, nulls = _numbers(core.dictionary_indices(chunk).cast(DataType.int32()))
        categories = _plain(core.dictionary_dictionary(chunk))
        dtype = "str" if _is_text(chunk.type.value_type) else object
        parts.append(
            pd.Categorical.from_codes(np.where(nulls, -1, codes), pd.Index(categories, dtype))
        )
    whole = pd.api.types.union_categoricals(parts)
    return whole.as_ordered() if is_ordered else whole


def _column(field: Any, chunks: list[Array], about: dict[str, Any], is_nullable: bool) -> Any:
    kind, details, written_as = field.type, about.get("metadata") or {}, about.get("numpy_type", "")
    if DataType.is_dictionary(kind):
        kind = kind.value_type
        if _is_text(kind) or DataType.is_binary(kind):
            return _categorical(chunks, bool(details.get("ordered")))
        chunks = [chunk.cast(kind) for chunk in chunks]
    array = ChunkedArray(chunks).combine_chunks()
    extension = field.metadata_str.get("ARROW:extension:name")
    if extension == "pandas.period":
        dtype = pd.PeriodDtype(json.loads(field.metadata_str["ARROW:extension:metadata"])["freq"])
        ordinals, nulls = _numbers(array)
        return pd.arrays.PeriodArray(np.where(nulls, pd.NaT.value, ordinals), dtype)
    if extension == "pandas.interval":
        closed = json.loads(field.metadata_str["ARROW:extension:metadata"])["closed"]
        sides = [core.struct_field(array, at) for at in range(2)]
        left, right = (_column(side.field, [side], {}, False) for side in sides)
        return pd.arrays.IntervalArray.from_arrays(left, right, closed)
    is_number = DataType.is_integer(kind) or DataType.is_floating(kind) or DataType.is_boolean(kind)
    if is_number and (is_nullable or _NULLABLE.fullmatch(written_as)):
        return _masked(array)
    values = _plain(array)
    if _is_text(kind):
        return pd.array(values, "string" if is_nullable or written_as == "string" else "str")
    if DataType.is_timestamp(kind) and kind.tz:
        return pd.array(values).tz_localize("UTC").tz_convert(details.get("timezone") or kind.tz)
    return pd.Series(values, dtype=values.dtype, copy=False)


def _batches(content: bytes, rows: int) -> Any:
    if not (content.startswith(_MAGIC) and content.endswith(_MAGIC)):
        raise ValueError(
            "Parquet magic bytes not found in footer. "
            "Either the file is corrupted or this is not a parquet file."
        )
    try:
        return read_parquet(content, batch_size=rows)
    except BaseException as error:
        if type(error).__name__ != "PanicException":
            raise
        raise ValueError(f"the Parquet file cannot be read: {error}") from None


def _index_fields(metadata: dict[str, Any]) -> list[str]:
    return [each for each in metadata.get("index_columns", ()) if isinstance(each, str)]


def read(
    contents: Iterable[bytes], wanted: set[str] | None, is_nullable: bool
) -> tuple[pd.DataFrame, list[int], dict[str, Any]]:
    """The fields as columns, the number of rows in each file, and pandas' metadata. The first file
    gives the schema."""
    fields: list[Any] = []
    chunks: dict[str, list[Array]] = {}
    lengths: list[int] = []
    for content in contents:
        reader = _batches(content, _BATCH_ROWS)
        schema = reader.schema
        if len(set(schema.names)) < len(schema):
            raise ValueError(f"Duplicate column names found: {schema.names}")
        if not lengths:
            entries = schema.metadata
            metadata = json.loads(entries.get(b"pandas", b"{}"))
            if b"PANDAS_ATTRS" in entries:
                metadata["attributes"] = json.loads(entries[b"PANDAS_ATTRS"])
            kept = schema.names if wanted is None else {*wanted, *_index_fields(metadata)}
            fields = [schema.field(name) for name in schema.names if name in kept]
            chunks = {field.name: [] for field in fields}
            if any(DataType.is_dictionary(field.type) for field in fields):
                # Only a batch within one row group comes with all the categories, in their order.
                for first in _batches(content, 1):
                    chunks = {name: [first.column(name).slice(0, 0)] for name in chunks}
                    break
        lengths.append(0)
        for batch in reader:
            lengths[-1] += batch.num_rows
            for field in fields:
                is_there = field.name in schema.names
                array = batch.column(field.name) if is_there else null_array(batch.num_rows)
                chunks[field.name].append(_as(array, field))
    about = {each.get("field_name", each["name"]): each for each in metadata.get("columns", ())}
    columns = {
        field.name: _column(
            field,
            [_as(chunk, field) for chunk in chunks.pop(field.name) or [null_array(0)]],
            about.get(field.name, {}),
            is_nullable,
        )
        for field in fields
    }
    return pd.DataFrame(columns, pd.RangeIndex(sum(lengths)), copy=False), lengths, metadata


def null_array(count: int) -> Array:
    """arro3 has no constructor for the type of nulls."""
    empty = core.Schema([core.Field("", DataType.null())]).empty_table().combine_chunks()
    return empty.column(0).chunk(0).take(Array([None] * count, DataType.int32()))


def _as(array: Array, field: Any) -> Array:
    if array.type == field.type or all(map(DataType.is_dictionary, (array.type, field.type))):
        return array
    converted = array.cast(field.type)
    if not DataType.is_null(array.type) and converted.cast(array.type) != array:
        raise ValueError(f"the files have different types for the column {field.name!r}")
    return converted


def _level(labels: list[Any], about: dict[str, Any]) -> pd.Index:
    """Labels are stored as text."""
    level, dtype = (
        pd.Index(labels, "str", name=about.get("name")),
        about.get("numpy_type", "object"),
    )
    if about.get("pandas_type") == "datetimetz":
        moments = pd.to_datetime(level, utc=True).tz_convert(about["metadata"]["timezone"])
        return moments.as_unit(np.datetime_data(dtype.partition(",")[0].rstrip("]") + "]")[0])
    if dtype == "bool":
        return pd.Index(level == "True", name=level.name)
    if about.get("pandas_type") != "categorical" and re.match("u?int|float|datetime64", dtype):
        return level.astype(dtype)
    return level


def with_labels(frame: pd.DataFrame, metadata: dict[str, Any], columns: Any) -> pd.DataFrame:
    names = {each.get("field_name"): each["name"] for each in metadata.get("columns", ())}
    stored = [name for name in _index_fields(metadata) if name in frame]
    if stored:
        frame = frame.set_index(stored)
        frame.index.names = [
            None if re.fullmatch(r"__index_level_\d+__", str(name)) else name
            for name in map(names.get, stored)
        ]
    for each in metadata.get("index_columns", ()):
        if isinstance(each, dict):
            index = pd.RangeIndex(each["start"], each["stop"], each["step"], name=each["name"])
            if len(index) == len(frame):
                frame.index = index
    if columns is not None:
        frame = frame[[name for name in columns if name not in stored]]

    levels = metadata.get("column_indexes") or [{}]
    labels = list(frame.columns)
    if len(levels) == 1:
        frame.columns = _level(labels, levels[0]) if labels or levels[0] else pd.Index([])
    elif labels:
        parts = zip(*map(ast.literal_eval, labels), strict=True)
        frame.columns = pd.MultiIndex.from_arrays(list(map(_level, map(list, parts), levels)))
    frame.attrs = metadata.get("attributes") or {}
    return frame
