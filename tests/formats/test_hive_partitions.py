"""Partition columns from directory names, compared with those of pyarrow's datasets."""

import gzip
import sys

import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import mrfast
from tests.support import run_command

NULL = "__HIVE_DEFAULT_PARTITION__"
TEXTS = [
    *("007", "-5", "-0", "+5", "0x10", "0XFFFFFFFF", "0x100000000", "-0x1", "%31", "1_0", " 1"),
    *("2147483647", "2147483648", "-2147483648", "1.5", "true", "2027-01-01", "", "a=b", "٣"),
    *("a%20b+c%2Fd", "%zz", "%C3%A9", "é"),
]
LAYOUTS = {
    "texts": ["/".join(f"k{index}={text}" for index, text in enumerate(TEXTS))],
    "mixed types": ["k=01", "k=x"],
    "null among ints": ["k=1", f"k={NULL}"],
    "null among strings": [f"k={NULL}", "k=x"],
    "absent keys": ["j=3/k=4", "k=1/plain", "plain"],
    "repeated key": ["k=1/k=2"],
    "escaped key": ["a%20b=1"],
}


def write_files(root, directories, table=None):
    for index, directory in enumerate(directories):
        (root / directory).mkdir(parents=True)
        content = table or pa.table({"n": [index, index + 10]})
        pq.write_table(content, root / directory / "x.parquet", row_group_size=1)
    return root


def read_rows(*inputs, **options):
    return [row for _, row in mrfast.run(mrfast.Job(), *inputs, **options)]


def read_expected_rows(source, **options):
    return ds.dataset(source, partitioning="hive", **options).to_table()


@pytest.mark.parametrize("directories", LAYOUTS.values(), ids=LAYOUTS)
def test_values_and_types_match_pyarrow(tmp_path, directories):
    def batch_mapper(batch):
        yield [str(batch.schema.types)] * len(batch), batch

    root = write_files(tmp_path / "sales", directories)
    expected = read_expected_rows(root)
    assert repr(read_rows(root)) == repr(expected.to_pylist())
    pairs = list(mrfast.run(mrfast.Job(batch_mapper=batch_mapper), root))
    assert pairs == [(str(expected.schema.types), row) for row in expected.to_pylist()]


def test_directory_pattern_file_list_and_url_yield_the_same_rows(tmp_path, monkeypatch):
    root = write_files(tmp_path / "sales", ["shop=1/year=2026", "shop=n/year=2027"])
    expected = read_expected_rows(root).to_pylist()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    inputs = ["sales/", "~/sales", "sales/*", "sales/*/*/*.parquet", f"{root}/**/*.parquet"]
    inputs += [sorted(root.rglob("*.parquet")), f"file://{root}"]
    inputs += [f"local://{root}", f"local://{root}/*/*/x.parquet"]
    assert read_rows(*inputs, split_size=300) == expected * len(inputs)


def test_only_subdirectories_of_a_directory_input_are_partitions(tmp_path):
    root = write_files(tmp_path / "run=1", ["shop=n"])
    for source in (root, root / "shop=n", root / "shop=n/x.parquet"):
        assert read_rows(source) == read_expected_rows(source).to_pylist()
    assert read_rows(f"local://{root}/")[0] == {"n": 0, "shop": "n"}


@pytest.mark.parametrize("no_compile", [False, True])
@pytest.mark.parametrize("format_name", ["parquet", "arrow"])
def test_projection_can_select_partition_columns(tmp_path, format_name, no_compile):
    table = pa.table({"n": range(5), "shop": ["a", "a", "a", "b/é", None]})
    layout = {"partitioning": ["shop"], "partitioning_flavor": "hive"}
    ds.write_dataset(table, tmp_path / "sales", format=format_name, **layout)
    expected = read_expected_rows(tmp_path / "sales", format=format_name)
    job = mrfast.Job(mapper=lambda _, row: [(row["shop"], None)])
    result = mrfast.run(job, tmp_path / "sales", no_compile=no_compile)
    assert [shop for shop, _ in result] == expected["shop"].to_pylist()
    for columns in (["shop"], ["shop", "n"], ["n"]):
        rows = read_rows(tmp_path / "sales", input_options={"columns": columns})
        assert repr(rows) == repr(expected.select(columns).to_pylist())


def test_directory_overrides_a_stored_column_of_the_same_type(tmp_path):
    root = write_files(tmp_path / "sales", ["shop=n"], pa.table({"shop": ["s"], "n": [1]}))
    assert repr(read_rows(root)) == repr(read_expected_rows(root).to_pylist())


def test_stored_column_of_another_type_is_kept(tmp_path):
    frame = pl.DataFrame({"code": ["007", "008"], "price": [1.5, 2.5], "n": [1, 2]})
    frame.write_parquet(tmp_path / "sales", partition_by=["code", "price"])
    assert read_rows(tmp_path / "sales") == frame.to_dicts()


def test_partition_column_of_only_nulls_is_none(tmp_path):
    root = write_files(tmp_path / "sales", [f"k={NULL}"])
    assert read_rows(root)[0] == {"n": 0, "k": None}


def test_compressed_file_has_partition_columns(tmp_path):
    root = write_files(tmp_path / "sales", ["k=1"])
    expected, path = read_expected_rows(root).to_pylist(), root / "k=1/x.parquet"
    path.with_suffix(".parquet.gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()
    assert read_rows(root) == expected


def test_invalid_escape_names_the_option_that_disables_partitions(tmp_path):
    root = write_files(tmp_path / "sales", ["k=%ff"])
    with pytest.raises(mrfast.UsageError, match=r"k=%ff .* hive_partitioning=false"):
        read_rows(root)
    assert read_rows(root, input_options={"hive_partitioning": "false"}) == [{"n": 0}, {"n": 10}]


def test_text_formats_have_no_partition_columns(write_file, tmp_path):
    write_file("sales/shop=n/x.csv", "a,b\n1,2\n")
    assert read_rows(tmp_path / "sales", input_format="csv") == [{"a": "1", "b": "2"}]


def test_coordinator_does_not_import_pyarrow(write_file, tmp_path):
    script = """
        import sys, mrfast
        job = mrfast.Job(mapper=lambda _, row: [(row["k"], None)])
        print(dict(mrfast.run(job, sys.argv[1], memory="128M")), "pyarrow" in sys.modules)
    """
    root = tmp_path / "sales"
    (root / "k=1").mkdir(parents=True)
    pq.write_table(pa.table({"n": range(200_000)}), root / "k=1/x.parquet")
    assert (
        run_command(sys.executable, write_file("s.py", script), root).stdout == b"{1: None} False\n"
    )
