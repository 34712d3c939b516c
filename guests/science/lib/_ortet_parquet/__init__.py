"""pandas' engine for Parquet where there is no pyarrow, with the results that pyarrow gives.

arro3, which is Arrow's Rust library, reads and writes the files.
"""

import io
import operator
import os
import re
import uuid
from typing import Any
from urllib.parse import quote, unquote

import numpy as np
import pandas as pd
from pandas.io.common import get_handle, stringify_path

from . import reading, writing

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_COMPARISONS = {
    **{"=": operator.eq, "==": operator.eq, "!=": operator.ne},
    **{"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
}
# Options of pyarrow's that change how the work is done, and not its result.
_HINTS = ("use_threads", "memory_map", "pre_buffer", "buffer_size", "use_pandas_metadata")


def _refuse(options: dict[str, Any]) -> None:
    if given := [k for k, value in options.items() if value is not None and k not in _HINTS]:
        raise NotImplementedError(f"{given[0]}= needs pyarrow, which the sandbox does not have")


def _content(path: Any, storage_options: Any) -> bytes:
    with get_handle(
        path, "rb", compression=None, is_text=False, storage_options=storage_options
    ) as handles:
        return bytes(handles.handle.read())


def _files_in(folder: str) -> list[str]:
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(("_", "."))]
        found += [os.path.join(parent, name) for name in names if not name.startswith(("_", "."))]
    return sorted(found)


def _partitions(folder: str, files: list[str], lengths: list[int]) -> dict[str, Any]:
    """The columns that folders named KEY=VALUE stand for."""
    places = [os.path.relpath(file, folder).split("/")[:-1] for file in files]
    keys = [dict(part.split("=", 1) for part in place if "=" in part) for place in places]
    columns = {}
    for name in dict.fromkeys(name for each in keys for name in each):
        texts = [each.get(name, _NULL_PARTITION) for each in keys]
        values = [None if text == _NULL_PARTITION else unquote(text) for text in texts]
        codes, categories = pd.factorize(pd.Index(values, dtype="str"))
        if all(re.fullmatch(r"-?\d+", text) and abs(int(text)) < 2**31 for text in categories):
            categories = categories.astype("int32")
        columns[unquote(name)] = pd.Categorical.from_codes(np.repeat(codes, lengths), categories)
    return columns


def _matches(column: pd.Series, operation: str, value: Any) -> Any:
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    if operation in ("in", "not in"):
        return column.isin(list(value)).to_numpy(bool) ^ (operation == "not in")
    if operation not in _COMPARISONS:
        raise ValueError(f"{operation!r} is not a valid operator in filters")
    result = column.notna().to_numpy(copy=True)
    result[result] = _COMPARISONS[operation](column[result], value)
    return result


def _filtered(frame: pd.DataFrame, alternatives: list[Any]) -> pd.DataFrame:
    each = [
        np.logical_and.reduce([_matches(frame[name], *test) for name, *test in conditions])
        for conditions in alternatives
    ]
    return frame[np.logical_or.reduce(each)].reset_index(drop=True)


class Engine:
    def read(
        self,
        path: Any,
        columns: Any = None,
        filters: Any = None,
        dtype_backend: Any = None,
        storage_options: Any = None,
        **options: Any,
    ) -> pd.DataFrame:
        _refuse(options)
        if dtype_backend == "pyarrow":
            _refuse({"dtype_backend": dtype_backend})
        if filters and isinstance(filters[0][0], str):
            filters = [filters]
        wanted = None
        if columns is not None:
            wanted = {*columns, *(test[0] for tests in filters or () for test in tests)}

        path = stringify_path(path)
        is_folder = isinstance(path, str) and os.path.isdir(path)
        files = _files_in(path) if is_folder else path if isinstance(path, list) else [path]
        if not files:
            return pd.DataFrame()
        is_nullable = dtype_backend == "numpy_nullable"
        contents = (_content(file, storage_options) for file in files)
        frame, lengths, metadata = reading.read(contents, wanted, is_nullable)
        if is_folder:
            for name, column in _partitions(path, files, lengths).items():
                frame[name] = column
        if missing := sorted((wanted or set()) - set(frame.columns), key=str):
            raise ValueError(f"the Parquet data has no column named {missing[0]!r}")
        if filters:
            frame = _filtered(frame, filters)
        return reading.with_labels(frame, metadata, columns)

    def write(
        self,
        df: pd.DataFrame,
        path: Any,
        compression: str | None = "snappy",
        index: bool | None = None,
        storage_options: Any = None,
        partition_cols: list[str] | None = None,
        **options: Any,
    ) -> None:
        settings = writing.take_settings(compression, options)
        _refuse(options)
        table = writing.Table(df, index)
        if not partition_cols:
            content = table.encode(settings)  # first, so that an error leaves an old file whole
            with get_handle(
                path, "wb", compression=None, is_text=False, storage_options=storage_options
            ) as handles:
                handles.handle.write(content)
            return
        if isinstance(path, io.IOBase):
            raise ValueError("partition_cols needs the path of a folder")
        keys = df[partition_cols].reset_index(drop=True)
        name = f"{uuid.uuid4().hex}-0.parquet"
        for values, rows in keys.groupby(partition_cols, dropna=False, observed=True):
            parts = [
                f"{quote(str(key), safe='')}={_partition_text(value)}"
                for key, value in zip(partition_cols, values, strict=True)
            ]
            folder = os.path.join(os.path.expanduser(path), *parts)
            content = table.encode(settings, rows.index.to_numpy(), partition_cols)
            os.makedirs(folder, exist_ok=True)
            with open(os.path.join(folder, name), "wb") as file:
                file.write(content)


def _partition_text(value: Any) -> str:
    if pd.isna(value):
        return _NULL_PARTITION
    text = str(value).lower() if isinstance(value, (bool, np.bool_)) else str(value)
    return quote(text, safe="")
