"""INT96 timestamps, over the complete range of datetime and with nanoseconds."""

import struct
from datetime import datetime

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mrfast
from tests.formats.reading import get_values, read_input

TIMES = [
    *(datetime(9999, 12, 31), datetime.max, datetime.min, datetime(1500, 1, 2, 3, 4, 5, 6)),
    *(datetime(1960, 1, 1, 12), datetime(2027, 1, 8, 1, 2, 3, 4), datetime(2500, 1, 1, 12), None),
]
TIMESTAMP = pa.timestamp("us")
NOON_NANOSECONDS = 12 * 3600 * 10**9
EPOCH_JULIAN_DAY = 2_440_588


def write_int96(path, table, **options):
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, **options)
    return path


def write_raw_int96(path, pairs):
    """Write raw (nanoseconds of the day, days since 1970) pairs, bypassing pyarrow's checks."""
    table = pa.table({"t": pa.array(range(1, len(pairs) + 1), pa.timestamp("ns"))})
    data = write_int96(path, table, compression="none", use_dictionary=False).read_bytes()
    old = b"".join(struct.pack("<qi", n, EPOCH_JULIAN_DAY) for n in range(1, len(pairs) + 1))
    new = b"".join(struct.pack("<qi", n, EPOCH_JULIAN_DAY + days) for n, days in pairs)
    assert data.count(old) == 1
    path.write_bytes(data.replace(old, new))
    return path


@pytest.mark.parametrize("store_schema", [False, True])
@pytest.mark.parametrize("use_dictionary", [False, True])
def test_int96_round_trips_in_flat_and_nested_columns(tmp_path, store_schema, use_dictionary):
    times = TIMES * 50
    record_type = pa.struct({"t": TIMESTAMP, "b": pa.binary(12), "l": pa.large_list(TIMESTAMP)})
    table = pa.table(
        {
            "flat": pa.array(times, TIMESTAMP),
            "list": pa.array([time and [time, None] for time in times], pa.list_(TIMESTAMP)),
            "pair": pa.array([[time, time] for time in times], pa.list_(TIMESTAMP, 2)),
            "record": pa.array(
                [t and {"t": t, "b": bytes(12), "l": [t]} for t in times], record_type
            ),
            "map": pa.array([time and [(time, time)] for time in times], pa.map_(*[TIMESTAMP] * 2)),
            "text": ["x"] * len(times),
        }
    )
    options = {"store_schema": store_schema, "use_dictionary": use_dictionary}
    path = write_int96(tmp_path / "a.parquet", table, row_group_size=300, **options)
    assert repr(get_values(read_input(path, "parquet", 2000))) == repr(table.to_pylist())


@pytest.mark.parametrize("no_compile", [False, True])
def test_mapper_and_batch_mapper_receive_int96_timestamps(tmp_path, no_compile):
    path = write_int96(tmp_path / "a.parquet", pa.table({"t": pa.array(TIMES, TIMESTAMP)}))
    job = mrfast.Job(mapper=lambda _, row: [(row["t"], None)])
    assert [time for time, _ in mrfast.run(job, path, no_compile=no_compile)] == TIMES
    job = mrfast.Job(batch_mapper=lambda batch: (batch["t"], [str(batch["t"].type)] * len(batch)))
    assert list(mrfast.run(job, f"local://{path}")) == [(time, "timestamp[us]") for time in TIMES]


def test_nanoseconds_and_out_of_range_dates_are_read_from_one_column(tmp_path):
    last_day = (datetime.max - datetime(1970, 1, 1)).days
    pairs = [(1, 0), (0, last_day), (-NOON_NANOSECONDS, -1), (-616, 0), (1000, 0)]
    rows = get_values(read_input(write_raw_int96(tmp_path / "a.parquet", pairs), "parquet"))
    expected = [pd.Timestamp(1), datetime(9999, 12, 31), datetime(1969, 12, 30, 12)]
    expected += [pd.Timestamp(-616), datetime(1970, 1, 1, 0, 0, 0, 1)]
    assert repr([row["t"] for row in rows]) == repr(expected)


def test_out_of_range_date_with_nanoseconds_requires_int96_unit(tmp_path):
    last_day = (datetime.max - datetime(1970, 1, 1)).days
    path = write_raw_int96(tmp_path / "a.parquet", [(0, 0), (2 * NOON_NANOSECONDS - 1, last_day)])
    with pytest.raises(mrfast.JobError, match=r"row 2: column 't' .* int96_unit=us"):
        read_input(path, "parquet")
    assert read_input(path, "parquet", int96_unit="us")[1] == (1, {"t": datetime.max})
    with pytest.raises(mrfast.UsageError, match="int96_unit: expected"):
        read_input(path, "parquet", int96_unit="s")
