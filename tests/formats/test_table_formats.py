"""The data files of Delta Lake, Iceberg and Hudi tables are rejected."""

import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mrfast
from mrfast import storage

# The metadata file, the directory of the data files, and the expected message.
TABLES = {
    "delta": ("_delta_log/00000000000000000000.json", ".", r"Delta Lake.*to_pyarrow_dataset\(\)"),
    "hudi": (".hoodie/hoodie.properties", ".", r"Apache Hudi.*read\(\)"),
    "iceberg": ("metadata/00001-a.metadata.json", "data", r"Apache Iceberg.*load_table"),
}
HUDI_SUFFIX = "_0-1-2_20270108.parquet"


def write_data_files(directory):
    directory.mkdir(parents=True)
    for name in ("new", "old"):
        pq.write_table(pa.table({"version": [name]}), directory / f"{name}{HUDI_SUFFIX}")
    return directory


def read_versions(*inputs, **options):
    return [row["version"] for _, row in mrfast.run(mrfast.Job(), *inputs, **options)]


@pytest.mark.parametrize(("metadata", "data", "message"), TABLES.values(), ids=TABLES)
def test_table_is_rejected_for_every_form_of_input_path(
    write_file, tmp_path, monkeypatch, metadata, data, message
):
    root = tmp_path / "lake/sales"
    write_file(f"lake/sales/{metadata}", "{}")
    partition = write_data_files(root / data / "year=2027")
    (tmp_path / "link").symlink_to(partition)
    monkeypatch.chdir(partition)
    paths = [root, root.parent, partition, f"{root}/**/*.parquet", f"{partition}/new*"]
    urls = [f"local://{path}" for path in paths]
    for source in (*paths, *urls, tmp_path / "link", ".", sorted(os.listdir())):
        with pytest.raises(mrfast.UsageError, match=f"(?s){message}") as raised:
            read_versions(source)
        assert f"{root}, whose" in str(raised.value)
    assert read_versions(f"old{HUDI_SUFFIX}") == ["old"]
    assert read_versions(partition, input_options={"allow_table_files": True}) == ["new", "old"]


@pytest.mark.parametrize(("metadata", "data", "message"), TABLES.values(), ids=TABLES)
def test_table_is_detected_when_listing_permission_is_denied(
    write_file, tmp_path, monkeypatch, metadata, data, message
):
    def list_directory(path):
        if not path.startswith(f"{tmp_path}/") or path.endswith(metadata.partition("/")[0]):
            raise PermissionError(13, "Permission denied", path)
        return list_permitted_directory(path)

    list_permitted_directory = storage.list_directory
    monkeypatch.setattr(storage, "list_directory", list_directory)
    write_file(f"sales/{metadata}", "{}")
    with pytest.raises(mrfast.UsageError, match=f"(?s){message}"):
        read_versions(write_data_files(tmp_path / "sales" / data / "year=2027"))
    assert read_versions(write_data_files(tmp_path / "plain")) == ["new", "old"]


def test_unrelated_directories_are_read(write_file, tmp_path):
    write_file("metadata/report.pdf.metadata.json", "{}")
    write_file(".hoodie/notes.txt", "")
    write_file("other/_delta_log/00000000000000000000.json", '{"add": 1}')
    data = write_data_files(tmp_path / "data")
    assert read_versions(data, f"local://{data}") == ["new", "old"] * 2
    log = mrfast.run(mrfast.Job(), tmp_path / "other/_delta_log", input_format="jsonl")
    assert list(log) == [(0, {"add": 1})]
