"""Wide Parquet files and large Arrow batches are read within --memory."""

import re
from unittest import mock

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

import mrfast
from mrfast.formats.input import decode_memory
from tests.faults.test_limits import MIB, run_with_peak_memory
from tests.formats.reading import read_input
from tests.formats.test_object_tables import ARRAYS
from tests.support import run_cli

SUM_JOB = """
    def mapper(_, row):
        yield len(row), row["c0"]

    def reducer(column_count, numbers):
        yield column_count, sum(numbers)
"""


@pytest.fixture
def limit_decode_memory(monkeypatch):
    """Sets the limit for this process, and returns a mock that counts the spill files."""

    def set_limit(size):
        monkeypatch.setattr(decode_memory, "_decode_memory", size)
        spy = mock.create_autospec(decode_memory.SpillFile.map_buffer, side_effect=original_map)
        monkeypatch.setattr(decode_memory.SpillFile, "map_buffer", spy)
        return spy

    original_map = decode_memory.SpillFile.map_buffer
    return set_limit


def make_wide_table(row_count, column_count=300):
    numbers = np.arange(row_count)
    return pa.table({f"c{index}": numbers for index in range(column_count)})


def write_large_page(path, row_count):
    table = pa.table({"c0": np.arange(row_count), "small": pa.nulls(row_count, pa.int8())})
    page_options = {"data_page_size": 1 << 30, "max_rows_per_page": row_count}
    pq.write_table(table, path, row_count, use_dictionary=False, **page_options)
    return path


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    ("name", "row_count", "column_count", "compression"),
    [
        ("wide.parquet", 80_000, 300, "snappy"),
        ("wide.arrow", 64_000, 300, "lz4"),
        ("wide.arrow", 64_000, 300, "uncompressed"),
        ("long.arrow", 20_000_000, 1, "zstd"),
    ],
)
def test_peak_memory_stays_below_the_limit(
    write_file, tmp_path, name, row_count, column_count, compression
):
    table, path = make_wide_table(row_count, column_count), tmp_path / name
    if path.suffix == ".parquet":
        pq.write_table(table, path, compression=compression)
    else:
        feather.write_feather(table, path, compression, chunksize=row_count)
    output, errors, peak = run_with_peak_memory(
        "run", write_file("job.py", SUM_JOB), path, "--memory", "128M"
    )
    path.unlink()
    assert output == f"{column_count}\t{sum(range(row_count))}\n", errors
    assert peak < 128 * MIB


@pytest.mark.unsanitized
def test_large_page_is_rejected_with_a_sufficient_minimum(write_file, tmp_path):
    path, job = write_large_page(tmp_path / "a.parquet", 6_000_000), write_file("job.py", SUM_JOB)
    errors = run_cli("run", job, path, "--memory", "100M").stderr
    minimum = int(re.search(r"a\.parquet do not fit .* --memory of (\d+)M or more", errors)[1])
    output, errors, peak = run_with_peak_memory(
        "run", job, path, "--memory", f"{minimum}M", "--workers", 4
    )
    assert output == f"2\t{sum(range(6_000_000))}\n", errors
    assert peak < minimum * MIB
    job = mrfast.Job(batch_mapper=lambda batch: ([0], [len(batch["small"])]))
    assert sum(count for _, count in mrfast.run(job, path, memory="100M")) == 6_000_000


@pytest.mark.unsanitized
@pytest.mark.parametrize("write_table", [pq.write_table, feather.write_feather])
def test_small_file_is_read_with_the_minimum_memory(write_file, tmp_path, write_table):
    path = tmp_path / ("a.parquet" if write_table is pq.write_table else "a.arrow")
    write_table(make_wide_table(1000, 3), path)
    job = write_file("job.py", SUM_JOB)
    assert run_cli("run", job, path, "--memory", "64M").stdout == b"3\t499500\n"


def test_task_rejects_only_a_page_that_cannot_fit_the_job(tmp_path):
    """Only the first row group is sampled before the job starts."""
    table, path = pa.table({"c0": np.arange(3_000_000)}), tmp_path / "a.parquet"
    options = {"data_page_size": 1 << 30, "max_rows_per_page": len(table), "use_dictionary": False}
    with pq.ParquetWriter(path, table.schema, **options) as writer:
        writer.write_table(table[:1])
        writer.write_table(table, len(table))
    job = mrfast.Job(batch_mapper=lambda batch: ([0], [len(batch)]))
    assert sum(count for _, count in mrfast.run(job, path, memory="128M")) == len(table) + 1
    with pytest.raises(mrfast.JobError, match=r"column 'c0' takes 3\d MiB.* leaves 20 MiB"):
        mrfast.run(job, path, memory="64M")


def test_parquet_rows_are_assembled_from_a_spill_file(tmp_path, limit_decode_memory):
    numbers = range(3000)
    columns = {
        "n": numbers,
        "repeated": [str(n % 3) for n in numbers],
        "category": pa.array([str(n // 500) for n in numbers]).dictionary_encode(),
        "long": [f"{n:0900}" for n in numbers],
        "nested": [{"a": [n] * (n % 3), "b": None if n % 2 else "x"} for n in numbers],
        "time": pa.array([n * 10**7 for n in numbers], pa.timestamp("s")),
    }
    table, path = pa.table(columns), tmp_path / "a.parquet"
    options = {"use_deprecated_int96_timestamps": True, "use_dictionary": ["repeated", "category"]}
    pq.write_table(table, path, 2000, data_page_size=4096, write_batch_size=16, **options)
    spill_spy = limit_decode_memory(MIB // 2)
    assert repr(read_input(path, "parquet", 50_000)) == repr(list(enumerate(table.to_pylist())))
    assert spill_spy.call_count == 2
    assert read_input(path, "parquet", columns="n")[-1] == (2999, {"n": 2999})
    assert spill_spy.call_count == 2


@pytest.mark.parametrize("compression", [None, "lz4", "zstd"])
def test_every_arrow_type_is_read_from_a_spill_file(tmp_path, limit_decode_memory, compression):
    table = pa.table({f"c{index}": array[:100] for index, array in enumerate(ARRAYS)})
    options, path = pa.ipc.IpcWriteOptions(compression=compression), tmp_path / "a.arrows"
    with pa.ipc.new_stream(path, table.schema, options=options) as writer:
        writer.write_table(table)
    selections = [table.column_names, table.column_names[1::2], table.column_names[-2:]]
    expected = [repr(read_input(path, "arrow", columns=columns)) for columns in selections]
    spill_spy = limit_decode_memory(1000)
    assert [repr(read_input(path, "arrow", columns=columns)) for columns in selections] == expected
    assert spill_spy.called == bool(compression)


def test_polars_file_is_read_from_a_spill_file(tmp_path, limit_decode_memory):
    words = [f"a word of more than twelve bytes {n}" for n in range(500)]
    frame = pl.DataFrame({"text": words, "category": pl.Series(words, dtype=pl.Categorical)})
    frame.write_ipc(path := tmp_path / "a.arrow", compression="zstd")
    spill_spy = limit_decode_memory(10_000)
    assert read_input(path, "arrow") == list(enumerate(frame.to_dicts()))
    assert spill_spy.call_count == 2  # one spill file for the dictionary, and one for the batch


def test_full_disk_names_the_spill_directory(tmp_path, limit_decode_memory, monkeypatch):
    pq.write_table(make_wide_table(10_000, 4), tmp_path / "a.parquet")
    feather.write_feather(make_wide_table(100_000, 1), tmp_path / "a.arrow", "zstd")
    limit_decode_memory(MIB // 2)
    monkeypatch.setattr("mrfast.context.temporary_directory", "/spills")
    for name in ("parquet", "arrow"):
        with open("/dev/full", "wb", buffering=0) as device:
            monkeypatch.setattr("tempfile.TemporaryFile", mock.Mock(return_value=device))
            with pytest.raises(mrfast.JobError, match="in /spills failed: No space left"):
                read_input(tmp_path / f"a.{name}", name)


def test_unselected_arrow_columns_are_not_spilled(tmp_path, limit_decode_memory):
    feather.write_feather(make_wide_table(1000, 50), path := tmp_path / "a.arrow", "zstd")
    spill_spy = limit_decode_memory(100_000)
    assert read_input(path, "arrow", columns="c7")[-1] == (999, {"c7": 999})
    assert not spill_spy.called
