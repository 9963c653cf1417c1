"""In-memory tables and frames, as tasks read them from chunk files."""

import sys
from datetime import date
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import mrfast
from mrfast.formats.objects import tables
from tests.formats.reading import drain_source
from tests.formats.test_columnar_inputs import SAMPLES
from tests.support import run_command

RARE_TYPE_ARRAYS = [
    pa.array([[1], None, [2, 3]] * 50, pa.list_view(pa.int8())),
    pa.RunEndEncodedArray.from_arrays([100, 150], ["a", None]),
    pa.UnionArray.from_sparse(pa.array([0, 1] * 75, pa.int8()), [pa.array(range(150))] * 2),
    pa.array([["a", "b"], ["b"]] * 75, pa.list_(pa.dictionary(pa.int8(), pa.string()))),
    pa.array([["more than twelve bytes"], None] * 75, pa.list_(pa.string_view())),
    pa.chunked_array([pa.array(words * 40).dictionary_encode() for words in (["a"], ["b", "c"])]),
]
ARRAYS = [
    *(pa.array([*items, None] * 50, data_type) for data_type, items in SAMPLES),
    *RARE_TYPE_ARRAYS,
]


@pytest.fixture
def read_chunks(tmp_path, monkeypatch):
    """Read a table in small chunks, each divided into two splits."""
    monkeypatch.setattr(tables, "CHUNK_BYTES", 900)

    def read_chunks(table, used_columns=None):
        chunks = tables.create_table_split("table", table, used_columns).write_chunks(
            str(tmp_path), 2
        )
        splits = [
            split for chunk in chunks for split in chunk.split.split_at(chunk.split.size // 3)
        ]
        return [pair for split in splits for pair in drain_source(split.open())]

    return read_chunks


@pytest.mark.parametrize("array", ARRAYS, ids=[str(array.type) for array in ARRAYS])
def test_every_arrow_type_round_trips_through_chunks(read_chunks, array):
    table = pa.table({"c": array})[3:]
    assert repr(read_chunks(table)) == repr(list(enumerate(table.to_pylist())))
    assert read_chunks(table[:0]) == []


def test_polars_frame_yields_its_rows(read_chunks):
    columns = {
        "category": pl.Series(["x", None, "y"], dtype=pl.Categorical),
        "enum": pl.Series(["b", "a", None], dtype=pl.Enum(["a", "b"])),
        "text": ["more than twelve bytes", "", None],
        "deep": [{"l": ["a"]}, {"l": []}, None],
        "money": [Decimal("1.50"), None, Decimal("2.25")],
        "day": [date(2027, 1, 2)] * 3,
    }
    frame = pl.concat([pl.DataFrame(columns)] * 40, rechunk=False)[1:]
    expected = list(enumerate(frame.to_dicts()))
    assert read_chunks(frame) == read_chunks(frame.lazy()) == expected
    assert read_chunks(frame[:0]) == []


@pytest.mark.parametrize("make_table", [pa.table, pd.DataFrame, pl.DataFrame, pl.LazyFrame])
def test_only_the_used_columns_are_copied(read_chunks, make_table):
    table = make_table({"^a.*$": [1], "ab": [2], "*": [3]})
    assert read_chunks(table, {"*", "^a.*$"}) == [(0, {"^a.*$": 1, "*": 3})]
    assert read_chunks(table, {"ab", "absent"}) == [(0, {"^a.*$": 1, "ab": 2, "*": 3})]


def test_polars_object_column_is_rejected():
    with pytest.raises(mrfast.UsageError, match=r"Series cannot be converted to Arrow.*to_list"):
        mrfast.run(mrfast.Job(), pl.Series([object()], dtype=pl.Object))


def test_unused_pandas_column_is_not_converted():
    frame = pd.DataFrame({"mixed": [1, "b"], "n": [3, 4]})
    job = mrfast.Job(mapper=lambda number, row: [(number, row["n"])])
    assert list(mrfast.run(job, frame)) == [(0, 3), (1, 4)]


def test_polars_input_does_not_import_pyarrow(write_file):
    script = """
        import sys, mrfast, polars
        job = mrfast.Job(mapper=lambda _, row: [(row["a"], "pyarrow" in sys.modules)])
        print(list(mrfast.run(job, polars.DataFrame({"a": ["x"]}))), "pyarrow" in sys.modules)
    """
    assert (
        run_command(sys.executable, write_file("s.py", script)).stdout == b"[('x', False)] False\n"
    )
