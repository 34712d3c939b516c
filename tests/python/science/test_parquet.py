"""read_parquet and to_parquet give what they give natively with pyarrow, on each other's files."""

import sys

import ortet
import pytest
from support import BUILD, DATA, ROOT, run

CHECKS = """
import io, os, pandas as pd
from pandas.testing import assert_frame_equal
from parquet_frames import FRAMES, SMALL

pd.options.mode.string_storage = "python"
WRITES = {name: (frame, {}) for name, frame in FRAMES.items()}
for name in "categories", "named index", "numbered columns", "times":
    WRITES[f"{name}, in groups"] = FRAMES[name], {"row_group_size": 2, "index": False}
for codec in None, "gzip", "zstd", "brotli", "lz4":
    WRITES[f"codec {codec}"] = FRAMES["text"], {"compression": codec}
WRITES["partitions"] = SMALL.assign(b=["x/é", "y", "x/é"]), {"partition_cols": ["b", "a"]}
READS = [(name, {}) for name in WRITES] + [
    ("named index", {"columns": ["c", "a"]}),
    ("range", {"filters": [("c", "!=", 2)]}),
    ("range", {"filters": [("c", "not in", [2.0])]}),
    ("named index", {"filters": [[("a", ">", 2)], [("b", "in", ["y"])]], "columns": ["c"]}),
    ("partitions", {"filters": [("a", ">=", 2), ("b", "=", "x/é")]}),
    ("numbers", {"dtype_backend": "numpy_nullable"}),
    ("text", {"dtype_backend": "numpy_nullable"}),
]

def write(folder):
    os.makedirs(folder)
    for name, (frame, options) in WRITES.items():
        frame.to_parquet(f"{folder}/{name}", **options)

def read(folder):
    return [pd.read_parquet(f"{folder}/{name}", **options) for name, options in READS]

def compare(folder):
    for case, got, wanted in zip(READS, read(folder), pd.read_pickle("wanted"), strict=True):
        is_flat = case[0] != "objects"  # pandas cannot compare nested arrays exactly
        assert_frame_equal(got, wanted, check_exact=is_flat, obj=str(case))
        assert got.attrs == wanted.attrs, case
"""
# What pandas did not write has no metadata of pandas', and may have other encodings.
FOREIGN = """
import datetime, pyarrow as pa, pyarrow.parquet as pq
table = pa.table({
    "n": pa.array([5, None, -7], pa.int32()),
    "word": ["alpha", "alpine", None],
    "x": [1.5, 2.5, None],
    "at": pa.array([datetime.datetime(2024, 1, 2, 3), None, datetime.datetime(1960, 1, 1)]),
    "map": pa.array([[("k", 1)], None, []], pa.map_(pa.string(), pa.int8())),
})
encodings = {"n": "DELTA_BINARY_PACKED", "word": "DELTA_BYTE_ARRAY", "x": "BYTE_STREAM_SPLIT"}
pq.write_table(table, "foreign", store_schema=False, use_dictionary=False, data_page_version="2.0",
               column_encoding=encodings, use_deprecated_int96_timestamps=True)
pd.read_parquet("foreign").to_pickle("foreign.pickle")
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parquet")
    run([sys.executable, ROOT / "tools/toolenv.py", "arrow", BUILD / "env/arrow"])
    (folder / "parquet_frames.py").write_bytes((DATA / "parquet_frames.py").read_bytes())
    natively(folder, f"write('native'); pd.to_pickle(read('native'), 'wanted')\n{FOREIGN}")
    return folder


def natively(folder, code):
    run([BUILD / "env/arrow/bin/python", "-c", f"{CHECKS}\n{code}"], cwd=folder)


@pytest.fixture(scope="module")
def box(folder):
    mount = ortet.Mount(folder, "/work", mode="rw")
    with ortet.Sandbox(mounts=[mount], limits=ortet.Limits(timeout=300)) as box:
        box.python(f"import os; os.chdir('/work')\n{CHECKS}").check()
        yield box


def test_pyarrows_files_are_read_as_pyarrow_reads_them(box):
    box.python("compare('native')").check()
    same = "assert_frame_equal(pd.read_parquet('foreign'), pd.read_pickle('foreign.pickle'))"
    box.python(same).check()


def test_the_files_that_are_written_read_as_pyarrows_own_do(box, folder):
    box.python("write('guest'); compare('guest')").check()
    natively(folder, "compare('guest')")


def test_bytes_and_the_name_of_the_usual_engine(box):
    code = (
        "pd.read_parquet(io.BytesIO(SMALL.to_parquet(engine='pyarrow')), engine='pyarrow').a.sum()"
    )
    assert box.python(code).check().value == 6


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("pd.read_parquet('absent')", "FileNotFoundError"),
        ("pd.read_parquet('parquet_frames.py')", "not a parquet file"),
        ("pd.read_parquet(io.BytesIO(b'PAR1' * 9))", "ValueError: the Parquet file cannot be read"),
        ("pd.read_parquet('native/range', columns=['z'])", "no column named 'z'"),
        ("pd.read_parquet('native/range', dtype_backend='pyarrow')", "needs pyarrow"),
        ("SMALL.to_parquet('native/range', schema=1)", "schema= needs pyarrow"),
        ("SMALL.assign(m=[1, 'a', 2]).to_parquet('native/range')", "failed for column m"),
        (
            "pd.read_parquet([io.BytesIO(SMALL.assign(a=a).to_parquet()) for a in (1, 1.5)])",
            "different types for the column 'a'",
        ),
        ("SMALL[['a', 'a']].to_parquet('native/range')", "Duplicate column names"),
    ],
)
def test_errors_name_the_cause_and_spoil_no_file(box, code, message):
    assert message in box.python(code).error.traceback
    assert box.python("len(pd.read_parquet('native/range'))").check().value == 3
