"""In-memory tables that forks of the caller read in place."""

import os
import pickle
import sys
from contextlib import ExitStack
from datetime import date
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pytest

from mrfast.compiler.analysis.reachability import ReachableCode
from mrfast.formats.objects import tables
from tests.formats.reading import drain_source
from tests.formats.test_object_tables import ARRAYS
from tests.support import run_command


@pytest.fixture
def read_shared(monkeypatch):
    """Read a table in small batches, through two pickled splits."""
    monkeypatch.setattr(tables, "CHUNK_BYTES", 300)

    def read_shared(table):
        with ExitStack() as cleanup:
            split = tables.create_table_split("table", table, None).share_with_forks(cleanup)
            splits = pickle.loads(pickle.dumps(split.split_at(split.size // 3)))
            return [pair for split in splits for pair in drain_source(split.open())]

    return read_shared


@pytest.mark.parametrize("array", ARRAYS, ids=[str(array.type) for array in ARRAYS])
def test_every_arrow_type_is_read_in_place(read_shared, array):
    table = pa.table({"c": array})[3:]
    assert repr(read_shared(table)) == repr(list(enumerate(table.to_pylist())))
    assert read_shared(table[:0]) == []


def test_polars_frame_is_read_in_place(read_shared):
    columns = {
        "text": ["more than twelve bytes", "", None],
        "short_text": ["twelve bytes", "eleven + é", "a"],
        "deep": [{"l": ["a"]}, {"l": []}, None],
        "money": [Decimal("1.50"), None, Decimal("2.25")],
        "day": [date(2027, 1, 2)] * 3,
        "nothing": [None] * 3,
    }
    frame = pl.concat([pl.DataFrame(columns)] * 40, rechunk=False)[1:]
    assert read_shared(frame) == list(enumerate(frame.to_dicts()))
    assert read_shared(frame[:0]) == []


def test_chunks_of_a_polars_frame_are_shared_without_a_copy(monkeypatch):
    chunks = [pl.Series("a", range(start, start + 100)) for start in range(0, 500, 100)]
    frame = pl.DataFrame({"a": pl.concat(chunks, rechunk=False), "b": range(500)})
    monkeypatch.setattr(tables, "share_batches", lambda name, format, batches, *_: batches)
    batches = tables.create_table_split("table", frame, None).share_with_forks(ExitStack())
    assert [batch.child(0).buffers[1] for batch in batches] == [
        chunk.to_arrow().buffers()[1].address for chunk in chunks
    ]


@pytest.mark.parametrize(
    "frame",
    [
        pl.DataFrame({"a": pl.Series(["x"], dtype=pl.Categorical)}),
        pl.DataFrame({"a": pl.Series([["x"]], dtype=pl.List(pl.Enum(["x"])))}),
        pl.concat([pl.DataFrame({"a": [index, 0]}) for index in range(20)], rechunk=False),
    ],
    ids=["categorical", "nested_enum", "many_chunks"],
)
def test_polars_frame_is_not_shared_if_its_export_would_use_much_memory(monkeypatch, frame):
    monkeypatch.setattr(tables, "MAX_SHARED_ARRAYS", 10)
    assert tables.create_table_split("table", frame, None).share_with_forks(ExitStack()) is None


def import_polars():
    import polars

    return polars


@pytest.mark.parametrize(
    ("root", "expected"),
    [
        (lambda: (os.getpid(), Decimal(1), date.today()), False),
        (lambda: pl.Series([1]), True),
        (lambda table=pa.table({}): table, True),  # noqa: B008
        ({"model": pa.array}, True),
        (lambda data: pickle.loads(data), True),
        (lambda text: eval(text), True),
        (import_polars, True),
    ],
)
def test_calls_of_dependencies_are_detected(root, expected):
    assert ReachableCode(root).may_call_dependencies is expected


SCRIPT = """
import os, sys, threading
import pandas, polars, pyarrow
import mrfast

ROW_COUNT = 100_000
table = pyarrow.table({"x": range(ROW_COUNT), "unused": ["text"] * ROW_COUNT})
frame = polars.from_arrow(table)
frame.sort("x")  # starts the thread pool
caller_pid = os.getpid()

def mapper(key, row):
    if row["x"] % 30_000 == 0:
        yield key, (row["x"], os.getppid() == caller_pid)

def polars_mapper(key, row):
    if key == 0:
        polars.Series(range(ROW_COUNT)).sort()
    return mapper(key, row)

def is_shared(data, mapper=mapper, **options):
    job = mrfast.Job(mapper=mapper, reducer=lambda key, values: [(key, *values)])
    result = mrfast.run(job, data, workers=2, **options)
    pairs = [(key, tuple(value)) for key, value in result]
    is_fork = pairs[0][1][1]
    assert pairs == [(x, (x, is_fork)) for x in range(0, ROW_COUNT, 30_000)], pairs
    assert result.counters["MAP_INPUT_RECORDS"] == ROW_COUNT
    return is_fork

assert is_shared(table)
assert is_shared(table, split_size=100_000)
assert is_shared(table, output="out", output_format="parquet")
assert is_shared(table.to_pandas())
assert is_shared(frame)
assert not is_shared(frame.lazy())
assert not is_shared(table.to_reader())
assert not is_shared(frame, polars_mapper)
threading.Thread(target=threading.Event().wait, daemon=True).start()
assert not is_shared(table)
print("finished")
"""


def test_caller_is_forked_only_if_that_is_safe(write_file, tmp_path):
    script = write_file("caller.py", SCRIPT)
    process = run_command(sys.executable, "-W", "error", script, cwd=tmp_path)
    assert (process.stderr, process.stdout) == ("", b"finished\n")
