"""The fast paths of Parquet and Arrow decoding change no value and hide no error."""

from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mrfast
from mrfast.formats import parquet_input
from tests.support import run_cli


@pytest.mark.parametrize("store_schema", [False, True])
def test_decimals_stored_as_integers_keep_their_values(tmp_path, monkeypatch, store_schema):
    monkeypatch.setattr(parquet_input, "MIN_RAW_DECIMAL_ROWS", 0)
    values = [Decimal("-99999.99"), None, Decimal("0.00"), Decimal("1.50")]
    table = pa.table(
        {
            "nested": [{"text": "a", "amount": value} for value in values],
            "int32": pa.array(values, pa.decimal128(9, 2)),
            "int64": pa.array(values, pa.decimal128(18, 2)),
            "tiny": pa.array([Decimal("1E-18")] * 4, pa.decimal256(18, 18)),
            "bytes": pa.array(values, pa.decimal128(30, 2)),
        }
    )
    path = tmp_path / "rows.parquet"
    pq.write_table(table, path, store_decimal_as_integer=True, store_schema=store_schema)
    assert repr([row for _, row in mrfast.run(mrfast.Job(), path)]) == repr(table.to_pylist())


def test_large_file_of_integer_decimals_has_the_exact_sum(tmp_path):
    amounts = [Decimal(n - 1000).scaleb(-2) for n in range(parquet_input.MIN_RAW_DECIMAL_ROWS)]
    table = pa.table({"amount": pa.array(amounts, pa.decimal128(15, 2))})
    pq.write_table(table, path := tmp_path / "rows.parquet", store_decimal_as_integer=True)
    job = mrfast.Job(
        mapper=lambda _, row: [("sum", row["amount"])],
        reducer=lambda key, values: [(key, sum(values))],
    )
    assert repr(list(mrfast.run(job, path))) == repr([("sum", sum(amounts))])


def test_invalid_utf8_in_an_arrow_file_fails_the_job(tmp_path):
    table = pa.table({"text": pa.array([b"valid", b"\xff"]).view(pa.string())})
    with pa.ipc.new_file(path := tmp_path / "rows.arrow", table.schema) as writer:
        writer.write_table(table)
    with pytest.raises(mrfast.JobError, match="column 'text' of type string cannot be converted"):
        mrfast.run(mrfast.Job(mapper=lambda key, row: [(key, row["text"])]), path)


def test_pandas_values_are_read_if_pyarrow_is_imported_without_numpy(tmp_path, write_file):
    columns = {
        "period": pd.period_range("2020-01-01", periods=2, freq="D"),
        "interval": pd.interval_range(pd.Timestamp("2020-01-01"), periods=2),
        "time": pd.to_datetime([1, 2]).tz_localize("Asia/Tokyo"),
    }
    frame = pd.DataFrame(columns, index=pd.RangeIndex(2, name="number"))
    frame.to_parquet(path := tmp_path / "rows.parquet")
    process = run_cli("run", write_file("job.py", "def mapper(_, row): yield 0, repr(row)"), path)
    expected = [{**row, "number": index} for index, row in enumerate(frame.to_dict("records"))]
    assert process.stdout.decode().splitlines() == [f"0\t{row!r}" for row in expected]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("any('/numpy/' in line for line in open('/proc/self/maps'))", "False"),
        ("__import__('pyarrow').array([7]).to_numpy()[0]", "7"),
    ],
)
def test_numpy_is_omitted_only_if_the_job_cannot_need_it(
    tmp_path, write_file, expression, expected
):
    pq.write_table(pa.table({"x": [1]}), path := tmp_path / "rows.parquet")
    source = f"def mapper(*_): yield 0, str({expression})"
    assert run_cli("run", write_file("job.py", source), path).stdout.decode() == f"0\t{expected}\n"
