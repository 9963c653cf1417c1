"""NumPy, pandas, Polars and Arrow values are converted exactly, or the error names the column."""

import sys
from datetime import UTC, date, datetime, time, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mrfast
from tests.formats.reading import get_values, read_input
from tests.support import run_command

NUMPY_CASES = [
    (np.array(["a\0b", "\0c", ""]), ["a\0b", "\0c", ""]),
    (np.array([b"a\0b", b"\0c"]), [b"a\0b", b"\0c"]),
    (np.ma.array(["a\0b", "c"], mask=[0, 1]), ["a\0b", None]),
    (np.array([["a\0b"]], ">U3"), [["a\0b"]]),
    (np.array(["2027", "NaT"], "M8[Y]"), [date(2027, 1, 1), None]),
    (np.array(["2027-02"], "M8[M]"), [date(2027, 2, 1)]),
    (np.array([1], "M8[W]"), [date(1970, 1, 8)]),
    (np.array([3], "M8[2D]"), [date(1970, 1, 7)]),
    (np.ma.array(np.array([1, 2], "M8[D]"), mask=[0, 1]), [date(1970, 1, 2), None]),
    (np.array([25], "M8[h]"), [datetime(1970, 1, 2, 1)]),
    (np.array([3], "M8[10s]"), [datetime(1970, 1, 1, 0, 0, 30)]),
    (np.array([10**6], "M8[ps]"), [datetime(1970, 1, 1, 0, 0, 0, 1)]),
    (np.array([1000], "M8[ns]"), [datetime(1970, 1, 1, 0, 0, 0, 1)]),
    (np.array([2, "NaT"], "m8[D]"), [timedelta(2), None]),
    (np.array([2], "m8[W]"), [timedelta(14)]),
    (np.array([2], "m8[15m]"), [timedelta(minutes=30)]),
    (np.array([2], "m8[100ms]"), [timedelta(milliseconds=200)]),
    (np.array([1.5], np.longdouble), [1.5]),
    (np.array([1.5], np.float16), [1.5]),
]
NUMPY_ERRORS = [
    np.array([1], "m8[M]"),
    np.array([1], "M8[ps]"),
    np.array([2**32], "M8[D]"),
    np.array([2**62], "M8[h]"),
    np.array([10_000], "M8[Y]"),
]
PERIODS = pd.period_range("2027-01", periods=3, freq="M")
PANDAS_FRAME = pd.DataFrame(
    {
        "month": PERIODS,
        "quarter": pd.period_range("2027Q1", periods=3, freq="Q-JUN"),
        "interval": pd.interval_range(0, 3, closed="left"),
        "days": pd.interval_range(pd.Timestamp("2027-01-01"), periods=3),
    }
)


def read_values(source):
    return [value for _, value in mrfast.run(mrfast.Job(), source, workers=1)]


def make_records(array, *other_fields):
    records = np.zeros(len(array), [("c", array.dtype, array.shape[1:]), *other_fields])
    records["c"] = array
    return records


def return_from_batch_mapper(*arrays):
    def batch_mapper(_):
        for array in arrays:
            yield np.zeros(len(array)), {"c": array}

    result = mrfast.run(mrfast.Job(batch_mapper=batch_mapper), np.zeros(1))
    return [row["c"] for _, row in result]


def test_numpy_values_are_converted_exactly():
    arrays = [array for array, _ in NUMPY_CASES]
    expected = [value for _, items in NUMPY_CASES for value in items]
    assert [value for _, value in mrfast.run(mrfast.Job(), *arrays)] == expected
    assert return_from_batch_mapper(*arrays) == expected


@pytest.mark.parametrize("other_fields", [[], [("object", "O")]], ids=["arrow", "python"])
def test_structured_array_fields_are_converted_exactly(other_fields):
    cases = [case for case in NUMPY_CASES if not np.ma.isMA(case[0])]
    result = mrfast.run(mrfast.Job(), *(make_records(array, *other_fields) for array, _ in cases))
    assert [row["c"] for _, row in result] == [value for _, items in cases for value in items]


@pytest.mark.parametrize("array", NUMPY_ERRORS, ids=lambda array: str(array.dtype))
def test_numpy_errors_name_the_column(array):
    for records in (make_records(array), make_records(array, ("object", "O"))):
        with pytest.raises(mrfast.JobError, match=r"column 'c' of .* cannot be converted"):
            read_values(records)
    with pytest.raises(mrfast.JobError, match=r"column 'c' of .* cannot be converted"):
        return_from_batch_mapper(array)


def test_fixed_width_pandas_column_keeps_embedded_nul():
    series = pd.Series(np.array([b"a\0b"]))
    assert read_values(series) == return_from_batch_mapper(series) == [b"a\0b"]
    assert read_values(series.to_frame("c")) == [{"c": b"a\0b"}]


def test_longdouble_keeps_its_precision():
    array = np.array([1], np.longdouble) / 3
    assert read_values(array) == list(array)
    with pytest.raises(mrfast.JobError, match=r"column 'c' .* does not fit float64"):
        return_from_batch_mapper(array)


@pytest.mark.parametrize("years", [[2025, 2026, 2027], [2030, 2020, 2010], [0, 1, 2], [1, 5, 6]])
def test_named_index_is_a_column(tmp_path, years):
    frame = pd.DataFrame({"n": [1, 2, 3], "year": years})
    indexed, expected = frame.set_index("year"), frame.to_dict("records")
    assert read_values(indexed) == expected
    indexed.to_parquet(tmp_path / "a.parquet", row_group_size=1)
    indexed.to_feather(tmp_path / "a.arrow", chunksize=2)
    for name in ("parquet", "arrow"):
        assert get_values(read_input(tmp_path / f"a.{name}", name, 100)) == expected
    job = mrfast.Job(mapper=lambda _, row: [(row["year"], None)])
    assert [year for year, _ in mrfast.run(job, indexed, tmp_path)] == years * 3
    job = mrfast.Job(batch_mapper=lambda batch: (batch["year"], None))
    assert [year for year, _ in mrfast.run(job, indexed, tmp_path)] == years * 3


def test_unnamed_or_stale_range_index_is_not_a_column(tmp_path):
    frame = pd.DataFrame({"n": [1, 2]})
    frame.to_parquet(tmp_path / "a.parquet")
    table = pa.Table.from_pandas(frame.rename_axis("year"))
    pq.write_table(table[1:], tmp_path / "b.parquet")
    assert read_values(tmp_path) == [{"n": 1}, {"n": 2}, {"n": 2}]


def test_periods_and_intervals_in_frames_are_preserved():
    frame = PANDAS_FRAME.assign(bin=pd.cut([1, 5, 9], 2))
    assert read_values(frame) == frame.to_dict("records")
    assert read_values(pd.Series([PERIODS[0], None])) == [PERIODS[0], None]
    assert read_values(pd.DataFrame({"n": 1}, PERIODS.rename("month")))[0]["month"] == PERIODS[0]
    assert return_from_batch_mapper(frame["month"]) == list(PERIODS)


@pytest.mark.parametrize("function", ["mapper", "batch_mapper"])
def test_periods_and_intervals_in_files_are_read_without_prior_pandas_import(
    write_file, tmp_path, function
):
    script = """
        import sys, mrfast
        functions = {
            "mapper": lambda _, row: [(0, row)],
            "batch_mapper": lambda batch: (batch["n"], batch.drop_columns("n")),
        }
        job = mrfast.Job(**{sys.argv[1]: functions[sys.argv[1]]})
        print([row for _, row in mrfast.run(job, sys.argv[2])])
    """
    frame = PANDAS_FRAME.assign(n=0) if function == "batch_mapper" else PANDAS_FRAME
    (tmp_path / "in").mkdir()
    frame.to_parquet(tmp_path / "in/a.parquet")
    frame.to_feather(tmp_path / "in/a.feather")
    process = run_command(sys.executable, write_file("s.py", script), function, tmp_path / "in")
    assert process.stdout.decode() == f"{PANDAS_FRAME.to_dict('records') * 2}\n", process.stderr


def test_categorical_of_intervals_in_a_file_is_an_error(tmp_path):
    pd.DataFrame({"c": pd.cut([1, 5], 2)}).to_feather(tmp_path / "a.arrow")
    with pytest.raises(mrfast.JobError, match="column 'c' is a categorical of pandas"):
        read_input(tmp_path / "a.arrow", "arrow")


@pytest.mark.parametrize(
    "items",
    [
        [b"a", "b"],
        [date(2027, 1, 1), datetime(2027, 1, 1, 12)],
        [datetime(2027, 1, 1), datetime(2027, 1, 1, tzinfo=UTC)],
        [time(1, tzinfo=UTC)],
    ],
)
def test_pandas_objects_that_arrow_would_change_are_rejected_in_batches(items):
    frame = pd.DataFrame({"c": pd.Series(items, dtype=object)})
    assert read_values(frame) == [{"c": item} for item in items]
    with pytest.raises(mrfast.UsageError, match=r"column 'c' would become .*to_dict"):
        mrfast.run(mrfast.Job(batch_mapper=lambda batch: ([0], [len(batch["c"])])), frame)


@pytest.mark.parametrize(
    "items",
    [
        [{"a": 1}, {"b": "x"}, {}],
        [{"a": 1, "b": 2}, {"b": 3, "a": 4}],
        [{"a": 1}, {"a": 2.5}],
        [{"a": [{"b": 1}, {"c": 2}]}],
        [{1: "a"}, {b"b": "c"}],
        [[1, 2.5], [2**60 + 1]],
        [["a"], [b"b"]],
        [[date(2027, 1, 1), datetime(2027, 1, 1, 12)]],
        [1, 2.5, "a", True],
        [2**70, 1],
        [(1, 2), (3,)],
        [{1}, {2}],
    ],
    ids=str,
)
def test_pandas_objects_keep_their_values(items):
    series, expected = pd.Series([*items, np.nan], dtype=object), [*items, None]
    assert repr(read_values(series)) == repr(expected)
    frame = pd.DataFrame({"c": series, "f": np.nan}).rename_axis("i")
    rows = [{"c": item, "f": None, "i": index} for index, item in enumerate(expected)]
    assert repr(read_values(frame)) == repr(rows)
    assert frame["c"].equals(series)


def test_irregular_pandas_column_stays_aligned_with_other_columns():
    rows = [{"c": {f"k{n % 3}": n}, "n": n} for n in range(10_000)]
    assert read_values(pd.DataFrame(rows)) == rows
    job = mrfast.Job(batch_mapper=lambda batch: (batch["n"], batch["c"]))
    assert dict(mrfast.run(job, pd.DataFrame(rows[:2])))[1] == {"k0": None, "k1": 1}


def test_uniform_nested_pandas_columns_are_converted_through_arrow():
    rows = [{"c": {"tags": ["a"], "numbers": [1.5, None]}}, {"c": None}]
    assert repr(read_values(pa.Table.from_pylist(rows).to_pandas())) == repr(rows)


def test_repeated_column_name_in_a_table_is_an_error():
    with pytest.raises(mrfast.JobError, match="several columns are named 'c'"):
        read_values(pa.table([[1], [2]], ["c", "c"]))


def test_arrow_intervals_are_tuples():
    intervals = pa.array([(1, 2, 3), None], pa.month_day_nano_interval())
    records = pa.StructArray.from_arrays([intervals, pa.array([0, 0], "timestamp[s]")], ["i", "t"])
    rows = read_values(pa.table({"c": intervals, "record": records}))
    assert repr([(row["c"], row["record"]["i"]) for row in rows]) == repr(
        [((1, 2, 3), (1, 2, 3)), (None, None)]
    )


@pytest.mark.parametrize(
    "array",
    [
        pa.array([1], pa.time64("ns")),
        pa.array([[("a", 1)]], pa.map_(pa.string(), pa.time64("ns"))),
        pa.array([0], pa.timestamp("s", "No/Such_Zone")),
        pa.array([2**40], pa.timestamp("s")),
    ],
    ids=lambda array: str(array.type),
)
def test_arrow_errors_name_the_column(array):
    with pytest.raises(mrfast.JobError, match=r"column 'c' of .* cannot be converted"):
        read_values(pa.table({"c": array}))


def test_polars_128_bit_integers_are_rejected():
    with pytest.raises(mrfast.UsageError, match=r"column 'c' holds Int128.*to_dicts"):
        read_values(pl.DataFrame({"c": pl.Series([[1]], dtype=pl.List(pl.Int128))}))
