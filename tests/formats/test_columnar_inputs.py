"""Parquet, Arrow IPC, Python objects and batch_mapper."""

import gzip
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

import mrfast
from mrfast._native import _core
from mrfast.formats.table.columnar import create_batch_source
from tests.formats.reading import drain_source, get_values, read_input
from tests.support import run_cli

IDENTITY = mrfast.Job()
TIMESTAMP = datetime(1969, 7, 20, 20, 17, 40)
WORDS = ["", "a", "é" * 20, "more than twelve bytes"]
DECIMALS = [Decimal(text) for text in ("1.50", "-0.01", "0.00", "999.99")]
SAMPLES = [
    (pa.null(), [None]),
    (pa.bool_(), [True, False]),
    *((data_type(), [-128, 127]) for data_type in (pa.int8, pa.int16, pa.int32, pa.int64)),
    *((data_type(), [0, 255]) for data_type in (pa.uint8, pa.uint16, pa.uint32)),
    (pa.uint64(), [1, 2**64 - 1]),
    *(
        (data_type(), [0.1, -0.0, float("inf")])
        for data_type in (pa.float16, pa.float32, pa.float64)
    ),
    *((data_type(), WORDS) for data_type in (pa.string, pa.large_string, pa.string_view)),
    *(
        (data_type(), [b"", b"\xff" * 13])
        for data_type in (pa.binary, pa.large_binary, pa.binary_view)
    ),
    (pa.binary(2), [b"ab", b"\0\0"]),
    *((data_type(), [date.min, date.max]) for data_type in (pa.date32, pa.date64)),
    *((pa.timestamp(unit), [TIMESTAMP]) for unit in ("s", "ms", "us")),
    (pa.timestamp("ns"), [1, 1001]),
    *((pa.timestamp("us", zone), [TIMESTAMP]) for zone in ("+00:00", "-03:30", "Europe/Paris")),
    (pa.time64("us"), [time(1, 2)]),
    *((pa.duration(unit), [timedelta(3), timedelta(-1, 5)]) for unit in ("s", "ms", "us", "ns")),
    (pa.duration("s"), [timedelta(999_999_999)]),
    *(
        (data_type(5, 2), DECIMALS)
        for data_type in (pa.decimal32, pa.decimal64, pa.decimal128, pa.decimal256)
    ),
    (pa.decimal128(38, 0), [Decimal(10**18 - 1), Decimal(-(10**18)), Decimal(2**64)]),
    (pa.decimal128(38, 10), [Decimal("1e-6"), Decimal("1e-7"), Decimal(0)]),
    (pa.decimal128(5, -2), [Decimal(300)]),
    (pa.uuid(), [uuid.UUID(int=7).bytes]),
    (pa.list_(pa.string()), [[], WORDS, [None]]),
    (pa.large_list(pa.list_(pa.int8())), [[[1], None, []]]),
    (pa.list_(pa.decimal128(5, 2)), [[Decimal("1.50")]]),
    (pa.list_(pa.float64(), 2), [[1.0, 2.0], [3.0, None]]),
    (pa.struct({"a": pa.int8(), "é": pa.string()}), [{"a": 1, "é": None}, {"a": 2, "é": "x"}]),
    (pa.map_(pa.string(), pa.int8()), [[("a", 1), ("b", None)], []]),
    (pa.dictionary(pa.int8(), pa.string()), WORDS),
]


@pytest.mark.parametrize(
    ("data_type", "items"), SAMPLES, ids=[str(data_type) for data_type, _ in SAMPLES]
)
@pytest.mark.parametrize(("start", "count"), [(0, 1000), (3, 700), (5, 2)])
def test_arrow_values_match_to_pylist(data_type, items, start, count):
    for column_values in (items, [*items, None]):
        batch = pa.record_batch({"c": pa.array(column_values * 300, data_type)}).slice(start, count)
        for for_mapper in (False, True):
            pairs = drain_source(
                create_batch_source(batch, "batch", 10, _core.RowShape.DICT, for_mapper=for_mapper)
            )
            assert repr(pairs) == repr(list(enumerate(batch.to_pylist(), 10)))


@pytest.mark.parametrize("adjacent_value", [0, 1])
def test_timestamp_type_does_not_depend_on_adjacent_rows(adjacent_value):
    batch = pa.record_batch(
        {"c": pa.array([[1000], [adjacent_value]], pa.list_(pa.timestamp("ns")))}
    )
    first = drain_source(create_batch_source(batch, "batch", 0, _core.RowShape.SINGLE))[0]
    assert repr(first) == repr((0, [datetime(1970, 1, 1, 0, 0, 0, 1)]))


TABLE = pa.table(
    {
        "n": range(1000),
        "s": [WORDS[n % 4] for n in range(1000)],
        "deep": [{"l": [n]} for n in range(1000)],
    }
)
ROWS = list(enumerate(TABLE.to_pylist()))


def write_table_file(path, table=TABLE):
    if path.suffix.lower() == ".parquet":
        pq.write_table(table, path, row_group_size=70)
        return path
    options = pa.ipc.IpcWriteOptions(compression="lz4" if path.suffix == ".feather" else None)
    new_writer = pa.ipc.new_stream if path.suffix == ".arrows" else pa.ipc.new_file
    with new_writer(path, table.schema, options=options) as writer:
        writer.write_table(table, 70)
    return path


@pytest.mark.parametrize("name", ["a.PARQUET", "a.arrow", "a.feather", "a.arrows"])
def test_columnar_format_is_selected_by_suffix_and_file_is_split(tmp_path, name):
    path, format = write_table_file(tmp_path / name), "parquet" if "PARQ" in name else "arrow"
    result = mrfast.run(IDENTITY, path, split_size=path.stat().st_size // 2 + 1)
    assert list(result) == ROWS
    for size in (97, 3001):
        assert read_input(path, format, size) == ROWS
    expected = [{"deep": row["deep"], "n": row["n"]} for _, row in ROWS]
    assert repr(get_values(read_input(path, format, 3001, columns="deep,n"))) == repr(expected)
    assert read_input(write_table_file(tmp_path / name, TABLE[:0]), format, 50) == []


@pytest.mark.parametrize("compression", ["uncompressed", "zstd"])
def test_arrow_file_written_by_polars_is_read(tmp_path, compression):
    path = tmp_path / "a.arrow"
    pl.from_arrow(TABLE).write_ipc(path, compression=compression, record_batch_size=70)
    assert read_input(path, "arrow", 3001) == ROWS


def test_parquet_is_read_from_a_pipe_and_from_gzip(write_file, tmp_path):
    data = write_table_file(tmp_path / "a.parquet").read_bytes()
    job = write_file(
        "job.py", "def mapper(_, row):\n    yield 0, 1\ndef reducer(k, v):\n    yield k, sum(v)"
    )
    assert run_cli("run", job, "-", "--input-format", "parquet", input=data).stdout == b"0\t1000\n"
    assert (
        run_cli("run", job, write_file("b.parquet.gz", gzip.compress(data))).stdout == b"0\t1000\n"
    )


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow"])
def test_errors_name_the_file_and_the_row(tmp_path, name):
    def mapper(_, row):
        yield 1 / (row["n"] - 900), None

    path = write_table_file(tmp_path / name)
    with pytest.raises(mrfast.JobError, match=rf"{name}, row 901\n"):
        mrfast.run(mrfast.Job(mapper=mapper), path)
    with pytest.raises(mrfast.JobError, match="unknown column 'x'"):
        read_input(path, name[2:], columns="x")
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(mrfast.JobError, match=f"cannot read .*{name}: "):
        read_input(path, name[2:])


def test_invalid_utf8_string_is_rejected(tmp_path):
    table = pa.table({"s": pa.array([b"a", b"\xff"]).view(pa.string())})
    with pytest.raises(mrfast.JobError, match=r"rows 1 to 2: the column 's'"):
        read_input(write_table_file(tmp_path / "a.parquet", table), "parquet")


def map_selected_columns(_, row):
    yield row["at"].date(), (row["at"], row["at"] + row["wait"], row["price"] * 2, row["list"])


def map_all_columns(_, row):
    yield from map_selected_columns(_, dict(row))


@pytest.mark.parametrize("unit", ["ms", "ns"])
@pytest.mark.parametrize("mapper", [map_selected_columns, map_all_columns, None])
def test_utc_timestamps_durations_and_decimals_are_preserved(tmp_path, mapper, unit):
    timestamps = [TIMESTAMP.replace(tzinfo=UTC) + timedelta(hours=hour) for hour in range(100)]
    rows = [
        {
            "at": timestamp,
            "wait": timedelta(hours=5),
            "price": DECIMALS[timestamp.hour % 4],
            "list": [timestamp],
        }
        for timestamp in timestamps
    ]
    timestamp_type = pa.timestamp(unit, "UTC")
    data_types = timestamp_type, pa.duration("us"), pa.decimal128(5, 2), pa.list_(timestamp_type)
    table = pa.Table.from_pylist(rows, pa.schema(zip(rows[0], data_types, strict=True)))
    expected = (
        [pair for row in rows for pair in map_selected_columns(0, row)]
        if mapper
        else [*enumerate(rows)]
    )
    result = mrfast.run(
        mrfast.Job(mapper=mapper), write_table_file(tmp_path / "a.parquet", table), table
    )
    assert repr(list(result)) == repr(2 * expected)


def test_tables_datasets_and_frames_yield_rows(tmp_path):
    dataset = pa.dataset.dataset(write_table_file(tmp_path / "a.parquet"))
    frame = pl.from_arrow(TABLE)
    tables = [TABLE, TABLE.to_batches()[0], TABLE.to_reader(99), dataset, dataset.scanner()]
    tables += [frame, frame.lazy(), pd.DataFrame(TABLE.to_pylist())]
    assert list(mrfast.run(IDENTITY, *tables, workers=1)) == ROWS * len(tables)


def test_arrays_and_series_yield_indexed_items():
    records = np.array([(1, [2.0, 3.0])], dtype=[("a", ">i4"), ("b", "f8", 2)])
    cases = [
        (np.arange(3), [0, 1, 2]),
        (np.arange(8.0).reshape(2, 4).T[::2], [[0.0, 4.0], [2.0, 6.0]]),
        (np.ones((1, 1, 2), bool), [[[True, True]]]),
        (np.array(["a", "éé"]), ["a", "éé"]),
        (np.array([1j]), [1j]),
        (np.array([{"a": 1}, None]), [{"a": 1}, None]),
        (np.ma.array([1, 2], mask=[0, 1]), [1, None]),
        (records, [{"a": 1, "b": [2.0, 3.0]}]),
        (np.zeros(0), []),
        (pd.Series(["a", None]), ["a", None]),
        (pl.Series([1, 2]), [1, 2]),
        (pa.chunked_array([[1], [2]]), [1, 2]),
    ]
    result = mrfast.run(IDENTITY, *(array for array, _ in cases), workers=1)
    assert repr(list(result)) == repr([pair for _, items in cases for pair in enumerate(items)])


def test_large_array_is_read_in_chunks():
    def reducer(key, numbers):
        yield key, sum(numbers)

    job = mrfast.Job(batch_mapper=lambda b: (np.zeros(len(b), int), b["value"]), reducer=reducer)
    result = mrfast.run(job, np.arange(3_000_000), workers=2)
    assert dict(result) == {0: sum(range(3_000_000))}
    assert result.counters["MAP_INPUT_RECORDS"] == 3_000_000


def test_iterables_mappings_results_and_paths_can_be_mixed(write_file, tmp_path):
    write_file("a.txt", b"x\n")
    items = [(n, {n}) for n in range(500)]
    previous_result = mrfast.run(IDENTITY, {"k": (1, 2)})
    inputs = [(item for item in items), range(2), iter([]), [], previous_result, [previous_result]]
    result = mrfast.run(IDENTITY, *inputs, tmp_path.glob("*.txt"), iter(["x.txt"]))
    expected = [*enumerate(items), (0, 0), (1, 1), ("k", (1, 2)), ("k", (1, 2))]
    assert list(result) == [*expected, (0, "x"), (0, "x.txt")]


def test_small_iterable_is_distributed_to_all_workers():
    job = mrfast.Job(mapper=lambda *_: [(mrfast.task().partition, None)])
    assert len(dict(mrfast.run(job, range(6), workers=3))) == 3


def test_invalid_object_inputs_raise_errors(spill_directory):
    def generate_then_raise():
        yield 1
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        mrfast.run(IDENTITY, generate_then_raise())
    assert not list(spill_directory.iterdir())
    with pytest.raises(mrfast.UsageError, match="must be a path, an iterable"):
        mrfast.run(IDENTITY, 5)
    with pytest.raises(mrfast.UsageError, match=r"pass iter\(strings\)"):
        mrfast.run(IDENTITY, ["some words"])
    with pytest.raises(mrfast.UsageError, match="DataFrame cannot be converted to Arrow"):
        mrfast.run(IDENTITY, pd.DataFrame({"a": [1j]}))


def test_batch_mapper_accepts_each_result_type():
    def batch_mapper(batch):
        yield batch["s"], pc.add(batch["n"], 1)
        yield (batch["s"], np.array([5, 6])), np.eye(2)
        yield pl.Series([1]), {"a": pd.Series([2.5])}
        yield np.array([True]), None
        yield ["k"], pa.table({"c": [1]})

    assert list(mrfast.run(mrfast.Job(batch_mapper=batch_mapper), TABLE[:2], workers=1)) == [
        ("", 1),
        ("a", 2),
        (("", 5), [1.0, 0.0]),
        (("a", 6), [0.0, 1.0]),
        (1, {"a": 2.5}),
        (True, None),
        ("k", {"c": 1}),
    ]


def test_batch_mapper_reads_csv_text_and_jsonl(write_file):
    job = mrfast.Job(batch_mapper=lambda batch: (batch["k"], pc.cast(batch["v"], pa.int64())))
    path = write_file("a.csv", b"k,v\na,1\nragged\nb,2\n")
    result = mrfast.run(job, path, input_format="csv", max_bad_records=1)
    assert list(result) == [("a", 1), ("b", 2)]
    with pytest.raises(mrfast.JobError, match=r"a\.csv, line 3: the row has 1 field"):
        mrfast.run(job, path, input_format="csv")
    job = mrfast.Job(batch_mapper=lambda batch: (batch["value"], batch["key"]))
    assert list(mrfast.run(job, write_file("b", b"x\ny\n"))) == [("x", 0), ("y", 2)]
    job = mrfast.Job(batch_mapper=lambda batch: (batch["a"], batch["b"]))
    path = write_file("c", b'{"a": 1}\n{"b": "x", "a": 2}\n')
    assert list(mrfast.run(job, path, input_format="jsonl")) == [(1, None), (2, "x")]


def test_batch_mapper_reads_all_batches_of_a_csv_file(write_file):
    rows = [(f"é{number}", "" if number < 40_000 else "x") for number in range(80_000)]
    lines = [",".join(row) for row in rows]
    path = write_file(
        "a.csv", "\n".join(["k,v", *lines[:70_000], "ragged", *lines[70_000:]]).encode()
    )
    job = mrfast.Job(batch_mapper=lambda batch: (batch["k"], batch["v"]), input_format="csv")
    assert list(mrfast.run(job, path, max_bad_records=1, workers=1)) == rows


@pytest.mark.parametrize(
    ("batch_mapper", "message"),
    [
        (lambda batch: batch, "expected .keys, values. arrays"),
        (lambda batch: ([1], [1, 2]), "arrays of different lengths, 1 and 2"),
        (lambda batch: ([1], 1), r"returned 1 \(int\) for values; expected an Arrow"),
        (lambda batch: ({"a": [1]}, [1]), "a dict or a table as keys"),
        (lambda batch: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_batch_mapper_error_fails_the_job(batch_mapper, message):
    with pytest.raises(mrfast.JobError, match=f"(?s)batch_mapper failed on .*Table.*{message}"):
        mrfast.run(mrfast.Job(batch_mapper=batch_mapper), TABLE, workers=1, max_bad_records=5)


def test_long_repeated_strings_are_decoded_in_small_batches(tmp_path):
    table = pa.table({"long": [["x" * 20_000]] * 2000, "n": range(2000)})
    pq.write_table(table, path := tmp_path / "a.parquet")
    job = mrfast.Job(batch_mapper=lambda batch: ([len(batch)], [batch.nbytes]))
    sizes = list(mrfast.run(job, path, workers=1))
    assert sum(rows for rows, _ in sizes) == 2000
    assert max(size for _, size in sizes) < 3 << 20


def test_pyarrow_memory_reduces_the_worker_count(tmp_path):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"n": np.arange(100_000)}), path, row_group_size=1000)
    job = mrfast.Job(mapper=lambda *_: None)
    results = (mrfast.run(job, path, workers=2, memory=memory) for memory in ("128M", "256M"))
    assert [result.counters["TOTAL_LAUNCHED_MAPS"] for result in results] == [1, 2]
