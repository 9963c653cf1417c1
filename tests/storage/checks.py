"""Tests that every store must pass. The fixture `root` is the URL of an empty directory."""

import gzip
import io
import os
import random
import signal
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mrfast
from bench.dask_cluster import DaskCluster
from mrfast.storage import open_reader
from mrfast.storage.remote.stores import get_store
from tests.support import CLI_COMMAND, make_child_environment, read_parts, run_cli, wait_until

_choices = random.Random(1).choices
_words = [f"wörd{number}" for number in range(300)]
TEXT = "".join(" ".join(_choices(_words, k=12)) + "\r\n" for _ in range(25_000)).encode()


def map_words(offset, line):
    for word in line.split():
        yield word, offset


def sum_values(word, offsets):
    yield word, sum(offsets)


JOB = mrfast.Job(mapper=map_words, reducer=sum_values)


def upload_file(url, content):
    get_store(url).create_directory(url.rpartition("/")[0])
    get_store(url).upload_file(io.BytesIO(content), url)
    return url


def read_file(url):
    with open_reader(url) as file:
        return file.read()


def list_files(url):
    if get_store(url).find_entry(url) is None:
        return []
    return [entry.path.removeprefix(url + "/") for entry in get_store(url).walk_files(url)]


def read_remote_parts(url):
    return b"".join(
        read_file(f"{url}/{name}") for name in list_files(url) if name.startswith("part-")
    )


class StoreChecks:
    def test_remote_job_writes_the_same_bytes_as_a_local_job(
        self, root, write_file, tmp_path, spill_directory
    ):
        mrfast.run(JOB, write_file("in.txt", TEXT), output=tmp_path / "out")
        url = upload_file(f"{root}/in/a b#%20.txt", TEXT)
        mrfast.run(JOB, url, output=f"{root}/out/", tmp_dir=f"{root}/tmp", split_size="1M")
        assert read_remote_parts(f"{root}/out") == read_parts(tmp_path / "out")
        other_files = {name for name in list_files(root) if not name.startswith("out/part-")}
        assert other_files == {"in/a b#%20.txt", "out/_SUCCESS", "out/_report.json"}
        assert mrfast.read(f"{root}/out").counters["MAP_INPUT_RECORDS"] == 25_000
        assert os.listdir(spill_directory) == []

    def test_directories_globs_and_compressed_files_are_read(self, root):
        for name in ("b/2.txt", "a.txt", "b/_logs/3.txt", "b/.4.txt", "c.log"):
            upload_file(f"{root}/in/{name}", name.encode())
        upload_file(f"{root}/in/d.gz", gzip.compress(b"packed"))
        upload_file(f"{root}/in/empty.txt", b"")
        inputs = f"{root}/in", f"{root}/in/**/*.txt", f"{root}/in/?.log"
        lines = [line for _, line in mrfast.run(mrfast.Job(), *inputs)]
        assert lines == ["a.txt", "b/2.txt", "c.log", "packed", "a.txt", "b/2.txt", "c.log"]
        with pytest.raises(mrfast.UsageError, match=r"/nothing: No such file"):
            mrfast.run(JOB, f"{root}/nothing")
        with pytest.raises(mrfast.UsageError, match="no input file matches"):
            mrfast.run(JOB, f"{root}/in/*.csv")

    def test_parquet_input_and_named_parquet_outputs_round_trip(self, root):
        buffer = io.BytesIO()
        pq.write_table(pa.table({"n": range(100_000)}), buffer, row_group_size=10_000)

        def map_row(_, row):
            yield row["n"] % 3, row["n"]
            if row["n"] == 7:
                yield mrfast.to("seven", "n", 7)

        job = mrfast.Job(mapper=map_row, reducer=sum_values, named_outputs=["seven"])
        url = upload_file(f"{root}/in.parquet", buffer.getvalue())
        options = {"output_format": "parquet", "split_size": "400K"}
        result = mrfast.run(job, url, output=f"{root}/out", **options)
        assert list(result) == [(key, sum(range(key, 100_000, 3))) for key in range(3)]
        assert list(result.outputs["seven"]) == [("n", 7)]

    def test_failed_attempts_and_jobs_leave_no_files(self, root, write_file):
        def kill_first_attempt(offset, line):
            yield line, mrfast.task().attempt
            if mrfast.task().attempt == 1:
                os.kill(os.getpid(), signal.SIGKILL)

        input_path = write_file("in.txt", "a\n0\n")
        failing_job = mrfast.Job(mapper=lambda offset, line: [(line, 1 / (offset - 2))])
        with pytest.raises(mrfast.JobError, match="ZeroDivisionError"):
            mrfast.run(failing_job, input_path, output=f"{root}/out", split_size=2, workers=1)
        assert list_files(root) == []
        mrfast.run(mrfast.Job(mapper=kill_first_attempt), input_path, output=f"{root}/out")
        assert list_files(root) == ["out/_SUCCESS", "out/_report.json", "out/part-00000"]
        assert read_remote_parts(f"{root}/out") == b"a\t2\n0\t2\n"

    def test_overwrite_replaces_only_an_mrfast_output(self, root, write_file):
        job, input_path, output = mrfast.Job(), write_file("in.txt", "a\nb\n"), f"{root}/out"
        mrfast.run(job, input_path, output=output, split_size=2)
        with pytest.raises(mrfast.UsageError, match="/out exists; choose another"):
            mrfast.run(job, input_path, output=output)
        with pytest.raises(mrfast.UsageError, match="contains the input"):
            mrfast.run(job, output, output=output, overwrite=True)
        mrfast.run(job, write_file("new.txt", "c\n"), output=output, overwrite=True)
        assert list_files(root) == ["out/_SUCCESS", "out/_report.json", "out/part-00000"]
        notes = upload_file(f"{output}/notes.txt", b"user data")
        with pytest.raises(mrfast.UsageError, match=r"contains notes\.txt"):
            mrfast.run(job, input_path, output=output, overwrite=True)
        with pytest.raises(mrfast.UsageError, match="not an mrfast output"):
            mrfast.run(job, input_path, output=notes, overwrite=True)
        assert (read_remote_parts(output), read_file(notes)) == (b"0\tc\n", b"user data")

    def test_sort_can_overwrite_its_input(self, root):
        url = upload_file(f"{root}/lines", b"b\nc\na\n")
        assert f"{url}:3: disorder" in run_cli("sort", "-c", url).stderr
        assert run_cli("sort", url, "-o", url, "-q").stderr == ""
        assert (read_file(url), list_files(root)) == (b"a\nb\nc\n", ["lines"])

    def test_next_job_removes_the_staging_directory_of_a_killed_job(self, root, write_file):
        job = write_file(
            "job.py", "import time\ndef mapper(k, v):\n yield k, v\n time.sleep(k * 60)"
        )
        input_path = write_file("in.txt", "a\nb\n")
        command = [*CLI_COMMAND, "run", job, input_path, "--split-size", "2", "-o", f"{root}/first"]
        with subprocess.Popen(command, env=make_child_environment()) as process:
            try:
                leftover_files = wait_until(lambda: list_files(root))
                mrfast.run(mrfast.Job(), input_path, output=f"{root}/second")
                assert leftover_files[0] in list_files(root)
            finally:
                process.kill()
        mrfast.run(mrfast.Job(), input_path, output=f"{root}/third")
        assert {name.partition("/")[0] for name in list_files(root)} == {"second", "third"}

    def test_cluster_job_needs_no_shared_local_file_system(self, root, write_file, monkeypatch):
        monkeypatch.setenv("PYTHONPATH", make_child_environment()["PYTHONPATH"])
        expected = dict(mrfast.run(JOB, write_file("in.txt", TEXT), iter(["wörd1"])))
        url = upload_file(f"{root}/in.txt", TEXT)
        with DaskCluster(2) as cluster:
            submit, preferred_hosts = cluster.client.submit, set()

            def record_submit(*arguments, **keywords):
                preferred_hosts.update(keywords.get("workers", ()))
                return submit(*arguments, **keywords)

            monkeypatch.setattr(cluster.client, "submit", record_submit)
            options = {"cluster": cluster.client, "tmp_dir": f"{root}/tmp"}
            assert dict(mrfast.run(JOB, url, iter(["wörd1"]), **options)) == expected
        self.check_preferred_hosts(preferred_hosts)
        assert list_files(root) == ["in.txt"]

    def check_preferred_hosts(self, preferred_hosts):
        assert preferred_hosts == set()
