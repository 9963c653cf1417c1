"""Compressed, misnamed, concatenated and growing inputs on a real Dask cluster."""

import gzip
import tarfile

import pytest

import mrfast
from tests.executors.test_cluster import start_cluster
from tests.formats.reading import get_values
from tests.formats.test_appended_inputs import append_bytes, run_with_change

IDENTITY = mrfast.Job()


@pytest.fixture(scope="module")
def client():
    for cluster in start_cluster(2):
        yield cluster.client


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_repeated_csv_headers_are_skipped(client, write_file, compress):
    options = {"input_format": "csv", "input_compression": "auto", "split_size": "100K"}
    content = (b"id,name\n" + b"1,a\n" * 20_000) * 3
    result = mrfast.run(IDENTITY, write_file("same", compress(content)), cluster=client, **options)
    assert get_values(result) == [{"id": "1", "name": "a"}] * 60_000
    assert result.counters["CSV_REPEATED_HEADERS"] == 2
    path = write_file("reordered", compress(content + b"name,id\na,1\n"))
    with pytest.raises(mrfast.JobError, match=r"line 60004: .*another order"):
        mrfast.run(IDENTITY, path, cluster=client, **options)


def test_tar_archive_is_rejected(client, write_file, tmp_path):
    with tarfile.open(path := tmp_path / "a.tar", "w") as archive:
        archive.add(write_file("member", "a\n"))
    with pytest.raises(mrfast.JobError, match="the input is a tar archive"):
        mrfast.run(IDENTITY, path, cluster=client)


def test_data_appended_during_job_is_not_read(client, write_file):
    path = write_file("log", b"a\nb\npar")
    assert run_with_change(path, lambda: append_bytes(path, b"t\n"), cluster=client) == ["a", "b"]


def test_record_larger_than_stream_window_is_read(client, write_file):
    path = write_file("a.gz", gzip.compress(b"a\n" + b"x" * 6_000_000 + b"\nb\n"))
    job = mrfast.Job(mapper=lambda _, line: [(None, len(line))])
    assert get_values(mrfast.run(job, path, cluster=client)) == [1, 6_000_000, 1]
