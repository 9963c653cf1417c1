"""CSV, JSON Lines, Parquet and Arrow output, as other programs and `mrfast.read` see them."""

import csv
import io
import json
import math

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

import mrfast
from mrfast.formats import CsvOutput, ParquetOutput
from mrfast.formats.compression.codecs import CODECS
from tests.support import read_parts, run_cli

TABLE_FORMATS = ["jsonl", "csv", "parquet", "arrow"]
TEXTS = [
    *("plain", "", " padded ", "a,b", "a;b|c", "tab\there", 'say "hi"', "it's", "two\nlines"),
    *(
        "cr\r",
        "crlf\r\n",
        "back\\slash",
        "é中😀",
        "\ufeffbom",
        "#hash",
        "=1+1",
        "-x",
        "@me",
        "\x01",
    ),
    *("007", "NA", "null", "x" * 100 + '"'),
]


@pytest.fixture
def write_output(write_file, tmp_path):
    """Write pairs, one task each if `task_per_pair`, and return the output directory."""

    def run_job(pairs, output_format, *, task_per_pair=False, **options):
        lines = write_file("lines", "".join(f"{index:07}\n" for index in range(len(pairs))))
        job = mrfast.Job(mapper=lambda _, line: [pairs[int(line)]])
        options["split_size"] = 8 if task_per_pair else None
        mrfast.run(job, lines, output=tmp_path / "out", output_format=output_format, **options)
        return tmp_path / "out"

    return run_job


def list_parts(directory):
    return sorted(directory.glob("part-*"))


def read_with_pandas(directory, name, **csv_options):
    if name == "parquet":
        return pd.read_parquet(directory)
    read_part = {
        "jsonl": lambda path: pd.read_json(path, lines=True, dtype=False),
        "csv": lambda path: pd.read_csv(path, **csv_options),
        "arrow": pd.read_feather,
    }[name]
    return pd.concat(map(read_part, list_parts(directory)))


def read_with_polars(directory, name):
    reader_names = {"jsonl": "read_ndjson", "csv": "scan_csv", "parquet": "read_parquet"}
    return getattr(pl, reader_names.get(name, "scan_ipc"))(f"{directory}/part-*").lazy().collect()


def read_with_duckdb(directory, name, csv_options=""):
    if name == "arrow":
        return duckdb.from_arrow(pa.dataset.dataset(directory, format="arrow"))
    return duckdb.sql(
        {
            "jsonl": f"from read_json('{directory}/part-*')",
            "csv": f"from read_csv('{directory}/part-*'{csv_options})",
            "parquet": f"from read_parquet('{directory}')",
        }[name]
    )


@pytest.mark.parametrize("name", TABLE_FORMATS)
def test_any_str_round_trips(name, write_output):
    pairs = [(index, text) for index, text in enumerate(TEXTS)]
    directory = write_output(pairs, name)
    assert list(mrfast.read(directory)) == pairs
    assert read_with_polars(directory, name).rows() == pairs
    assert read_with_duckdb(directory, name, ", allow_quoted_nulls=false").fetchall() == pairs
    assert list(read_with_pandas(directory, name, keep_default_na=False)["value"]) == TEXTS


@pytest.mark.parametrize("name", TABLE_FORMATS)
def test_parts_with_different_value_types_share_one_schema(name, write_output):
    pairs = [("a", {"n": 1}), ("b", {"n": None}), ("c", {"n": 2.5, "late": "x"}), ("d", {"n": 4})]
    rows = [("a", 1.0, None), ("b", None, None), ("c", 2.5, "x"), ("d", 4.0, None)]
    directory = write_output(pairs, name, task_per_pair=True)
    assert read_with_polars(directory, name).rows() == rows
    assert read_with_duckdb(directory, name).fetchall() == rows
    frame = read_with_pandas(directory, name)
    assert list(frame.columns) == ["key", "n", "late"]
    assert frame["n"].dtype == float
    assert mrfast.read(directory).to_arrow().to_pydict() == read_with_polars(
        directory, name
    ).to_dict(as_series=False)


@pytest.mark.parametrize("name", TABLE_FORMATS)
def test_each_reducer_writes_a_part_even_without_pairs(name, write_file, tmp_path):
    job = mrfast.Job(
        mapper=lambda _, line: [(int(line), 1 if line == "1" else 0.5)],
        partitioner=lambda key, _: key,
        reducers=4,
    )
    directory = tmp_path / "out"
    mrfast.run(job, write_file("lines", "1\n3\n"), output=directory, output_format=name)
    assert [part.name for part in list_parts(directory)] == [
        f"part-0000{n}.{name}" for n in range(4)
    ]
    assert list(mrfast.read(directory)) == [(1, 1.0), (3, 0.5)]
    assert read_with_duckdb(directory, name).fetchall() == [(1, 1.0), (3, 0.5)]
    if name != "jsonl":  # Polars infers int64 from the first part, which has only the int
        assert read_with_polars(directory, name).cast(float).rows() == [(1, 1.0), (3, 0.5)]
    if name == "parquet":
        assert len({pq.read_schema(part) for part in list_parts(directory)}) == 1


@pytest.mark.parametrize("name", TABLE_FORMATS)
def test_output_without_pairs_is_an_empty_table(name, write_output):
    result = mrfast.read(write_output([], name))
    assert list(result) == []
    assert result.to_arrow().shape == (0, 2)


@pytest.mark.parametrize("name", TABLE_FORMATS)
def test_containers_round_trip(name, write_output):
    pairs = [
        (("a", 1), {"tags": ["x,y", None], "at": (1, 2.5), "more": {"b": True}}),
        (("b", 2), {"tags": [], "at": None, "more": {"b": None}}),
    ]
    assert list(mrfast.read(write_output(pairs, name, task_per_pair=True))) == pairs


def test_csv_distinguishes_empty_str_from_none(write_output):
    pairs = [(None, {"name": "Ann", "n": 1, "ok": True}), (None, {"name": "", "n": None})]
    assert read_parts(write_output(pairs, "csv")) == b'name,n,ok\nAnn,1,True\n"",,\n'


def test_csv_output_applies_columns_separator_and_header(write_output):
    output_format = CsvOutput(columns=["word", "count"], separator=";")
    directory = write_output([("a", 1)], output_format)
    assert read_parts(directory) == b"word;count\na;1\n"
    assert mrfast.read(directory).to_arrow().to_pylist() == [{"word": "a", "count": 1}]
    directory = write_output([("a", 1)], CsvOutput(header=False), overwrite=True)
    assert (read_parts(directory), list(mrfast.read(directory))) == (b"a,1\n", [("a", 1)])


def test_csv_quotes_a_single_none_and_numeric_text(write_output):
    directory = write_output([(None, 1), (None, None)], "csv")
    assert read_parts(directory) == b'value\n1\n""\n'
    assert list(mrfast.read(directory)) == [(None, 1), (None, None)]
    assert (
        read_parts(write_output([(None, 1), (None, "1")], "csv", overwrite=True))
        == b'value\n1\n"1"\n'
    )


def test_no_text_in_a_spreadsheet_is_a_formula(write_output):
    texts = ["=1+1", "+1", "-x", "@SUM(A1)", "\t=1", " \r\n=1"]
    directory = write_output(
        [(None, {"=h": text, "n": -1}) for text in [*texts, "a=b"]], "spreadsheet"
    )
    data = read_parts(directory)
    assert data.startswith(b"\xef\xbb\xbf")
    rows = list(csv.reader(io.StringIO(data.decode("utf-8-sig"), newline="")))
    assert rows == [["'=h", "n"], *(["'" + text, "-1"] for text in texts), ["a=b", "-1"]]


@pytest.mark.parametrize("name", ["csv", "spreadsheet"])
def test_csv_column_has_one_type(name, write_output):
    output = write_output([("a", (1, {"p": [1]})), ("b", (1.5, {"q": 2, "p": [0.5]}))], name)
    assert read_parts(output).decode().splitlines()[1:] == [
        'a,1.0,"{""p"":[1.0],""q"":null}"',
        'b,1.5,"{""p"":[0.5],""q"":2}"',
    ]
    assert repr(next(iter(mrfast.read(output)))) == repr(("a", (1.0, {"p": [1.0], "q": None})))


def test_jsonl_has_null_for_nan_and_escapes_a_lone_surrogate(write_output):
    data = read_parts(write_output([("\ud800", math.nan), ("é", 1)], "jsonl"))
    assert data.decode() == '{"key":"\\ud800","value":null}\n{"key":"é","value":1}\n'


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("csv", b"\xff", "a bytes value cannot be written as UTF-8"),
        ("jsonl", [b"\xff"], "a bytes value cannot be written as UTF-8"),
        ("csv", "\ud800", "lone surrogate"),
        ("parquet", "\ud800", "lone surrogate"),
        ("arrow", [1, "a", object()], "object cannot be written into a table"),
        (ParquetOutput(columns=["a", "b", "c"]), 1, "3 names, but the pairs have 2 columns"),
    ],
)
def test_unrepresentable_value_fails_the_job(name, value, message, write_output, tmp_path):
    with pytest.raises(mrfast.JobError, match=message):
        write_output([("k", value)], name)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("codec", CODECS.values(), ids=list(CODECS))
def test_compressed_text_output_round_trips(codec, write_output):
    pairs = [(str(index), "v" * (index % 90 + 1)) for index in range(12_000)]
    directory = write_output(pairs, "text", compress=codec.name)
    decompressed = b""
    for part in list_parts(directory):
        assert part.suffix == codec.suffixes[0]
        decompressed += codec.open_reader(io.BytesIO(part.read_bytes())).read()
    assert decompressed.decode() == "".join(f"{key}\t{value}\n" for key, value in pairs)
    assert len(read_parts(directory)) < len(decompressed) / 2
    assert list(mrfast.read(directory)) == pairs


@pytest.mark.parametrize("name", TABLE_FORMATS)
def test_compressed_table_output_round_trips(name, write_output):
    directory = write_output([("a", 1)], name, compress="zstd")
    assert (
        read_with_polars(directory, name).rows()
        == read_with_duckdb(directory, name).fetchall()
        == [("a", 1)]
    )
    assert list(mrfast.read(directory)) == [("a", 1)]
    if name == "parquet":
        assert (
            pq.read_metadata(list_parts(directory)[0]).row_group(0).column(0).compression == "ZSTD"
        )


@pytest.mark.parametrize(
    ("name", "codec", "message"),
    [("text", "zip", "unknown codec"), ("arrow", "xz", "does not support the codec xz")],
)
def test_unsupported_codec_is_rejected(name, codec, message, write_output):
    with pytest.raises(mrfast.UsageError, match=message):
        write_output([], name, compress=codec)


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("csv", lambda data: pl.read_csv(data).rows()),
        ("parquet", lambda data: pl.read_parquet(data).rows()),
        ("jsonl", lambda data: [tuple(json.loads(line).values()) for line in data.splitlines()]),
    ],
)
def test_stdout_is_one_file(name, read, write_file):
    job = write_file("job.py", "def mapper(_, line): yield int(line), 'x' * 20")
    lines = write_file("lines", "".join(f"{index}\n" for index in range(30_000)))
    process = run_cli("run", job, lines, "--output-format", name, "--workers", 2)
    assert read(process.stdout) == [(index, "x" * 20) for index in range(30_000)]


def test_read_rejects_a_non_output_directory_and_a_corrupt_part(write_output, tmp_path):
    with pytest.raises(mrfast.UsageError, match="not an mrfast output"):
        mrfast.read(tmp_path)
    directory = write_output([("a", 1)], "parquet")
    assert mrfast.read(directory).counters["BYTES_WRITTEN"] == len(read_parts(directory))
    list_parts(directory)[0].write_bytes(b"PAR1")
    with pytest.raises(mrfast.MrfastError, match=r"cannot read .*part-00000"):
        mrfast.read(directory).to_arrow()
