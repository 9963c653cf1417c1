"""Remote storage with no server: fsspec's local:// uses the code path of an object store."""

import glob
import os
import signal

import pytest

import mrfast
from mrfast.storage import shared_names
from mrfast.storage.remote.base import Store
from mrfast.storage.remote.fsspec_store import FsspecStore
from mrfast.storage.temporary_directory import TemporaryDirectory
from mrfast.system import machine
from tests.storage.checks import (
    JOB,
    TEXT,
    StoreChecks,
    list_files,
    read_remote_parts,
    sum_values,
    upload_file,
)
from tests.support import run_cli, run_with_tiny_budget


@pytest.fixture
def root(tmp_path):
    (tmp_path / "store").mkdir()
    return f"local://{tmp_path}/store"


class TestThroughFsspec(StoreChecks):
    pass


def test_task_fetches_only_its_split_and_the_read_ahead(root, spill_directory):
    def report_fetched_bytes():
        (copy,) = glob.glob(f"{spill_directory}/.mrfast-*/.mrfast-*/0")
        yield "fetched", os.stat(copy).st_blocks * 512

    url = upload_file(f"{root}/in.txt", TEXT * 8)
    job = mrfast.Job(mapper=lambda *_: None, mapper_final=report_fetched_bytes)
    fetched_sizes = [size for _, size in mrfast.run(job, url, split_size="8M", workers=1)]
    assert len(fetched_sizes) == 3
    assert all(size < 14 << 20 for size in fetched_sizes)


def test_quoted_csv_and_nlines_inputs_are_split_correctly(root):
    rows = [{"id": str(n), "text": f'line\n{n},"x"\n' * 40} for n in range(2000)]
    quoted = ('{},"{}"\n'.format(row["id"], row["text"].replace('"', '""')) for row in rows)
    url = upload_file(f"{root}/in.csv", ("id,text\n" + "".join(quoted)).encode())
    result = mrfast.run(mrfast.Job(), url, input_format="csv", split_size="400K")
    assert [row for _, row in result] == rows
    result = mrfast.run(
        mrfast.Job(), upload_file(f"{root}/3.txt", b"a\nb\nc\n"), input_format="nlines"
    )
    assert result.counters["TOTAL_LAUNCHED_MAPS"] == 3


def test_sequence_files_and_streaming_jobs_accept_urls(root):
    url = upload_file(f"{root}/in.txt", b"b\na\n")
    mrfast.run(JOB, url, output=f"{root}/packed", output_format="sequencefile")
    result = mrfast.run(mrfast.Job(), f"{root}/packed", input_format="sequencefile")
    assert list(result) == [("a", 2), ("b", 0)]
    command = "-input", url, "-output", f"{root}/out", "-mapper", "cat", "-reducer", "cat"
    assert run_cli("streaming", *command, "-q").stderr == ""
    assert read_remote_parts(f"{root}/out") == b"a\t\nb\t\n"


def test_remote_spills_support_merges_steps_and_bad_records(root, write_file):
    first_step = mrfast.Job(mapper=lambda _, line: [(int(line) % 300, 1)], reducer=sum_values)
    job = mrfast.Job(
        steps=[first_step, mrfast.Job(mapper=lambda k, v: [(v, 1)], reducer=sum_values)]
    )
    input_path = write_file("in.txt", "invalid\n" + "".join(f"{n}\n" for n in range(600)))
    result = run_with_tiny_budget(job, input_path, tmp_dir=root, max_bad_records=1)
    assert list(result) == [(2, 300)]
    assert result.counters["MERGE_PASSES"] > 0
    assert [entry["record"] for entry in result.bad_records()] == ["invalid"]
    assert list_files(root) == []


def test_map_task_is_rerun_if_its_remote_run_is_lost(root, write_file):
    def remove_first_run():
        if mrfast.task().partition == 1:
            os.unlink(*glob.glob(root.removeprefix("local://") + "/.mrfast-*/0-map-0-1"))

    job = mrfast.Job(reducer=lambda k, v: [(k, *v)], mapper_init=remove_first_run)
    result = mrfast.run(job, write_file("in.txt", "a\nb\n"), tmp_dir=root, split_size=2, workers=1)
    assert (list(result), result.counters["TOTAL_LAUNCHED_MAPS"]) == ([(0, "a"), (2, "b")], 3)


def test_errors_name_the_url_and_a_segfault_is_still_reported(root):
    url = upload_file(f"{root}/in.txt", TEXT + b"\xff\n")
    with pytest.raises(mrfast.JobError, match=rf"{url}, line 25001.*UTF-8"):
        mrfast.run(JOB, url)
    crashing_job = mrfast.Job(mapper=lambda *_: signal.raise_signal(signal.SIGSEGV))
    with pytest.raises(mrfast.JobError, match="killed by SIGSEGV"):
        mrfast.run(crashing_job, url, workers=1)


def test_input_truncated_during_the_read_fails_the_job(root):
    url = upload_file(f"{root}/in.txt", TEXT)
    job = mrfast.Job(
        mapper=lambda offset, _: os.truncate(url.removeprefix("local://"), 9) if not offset else ()
    )
    with pytest.raises(mrfast.JobError, match=r"in\.txt changed"):
        mrfast.run(job, url, workers=1)


def test_success_file_is_written_last_and_a_failed_commit_is_rolled_back(
    root, write_file, monkeypatch
):
    upload, files_before_success = Store.upload_file, []

    def fail_success_upload(store, source, url, *arguments):
        if url.endswith("/out/_SUCCESS"):
            files_before_success.append(list_files(f"{root}/out"))
            raise OSError(5, "injected failure", url)
        upload(store, source, url, *arguments)

    monkeypatch.setattr(Store, "upload_file", fail_success_upload)
    with pytest.raises(mrfast.JobError, match="injected failure"):
        mrfast.run(mrfast.Job(), write_file("in.txt", "a\nb\n"), output=f"{root}/out", split_size=2)
    assert files_before_success == [
        ["_COMMITTING.json", "_report.json", "part-00000", "part-00001"]
    ]
    assert list_files(root) == []


@pytest.mark.parametrize(
    "url",
    [
        "local://key:hunter2@bucket/a",
        "local://key:hunter2/more@bucket/a",
        "local://bucket/a?token=hunter2",
        "zip::local://key:hunter2@bucket/a",
    ],
)
def test_url_with_a_secret_is_rejected_and_redacted(url, write_file):
    input_path = write_file("in.txt", "a\n")
    for arguments in ([url], [input_path, "-o", url], [input_path, "--tmp-dir", url]):
        process = run_cli("sort", *arguments)
        assert (process.returncode, "must not contain a password" in process.stderr) == (2, True)
        assert "hunter2" not in process.stderr


def test_secrets_are_redacted_from_library_errors(monkeypatch):
    import fsspec

    monkeypatch.setitem(fsspec.config.conf, "memory", {"client": {"password": "hunter2"}})
    store = FsspecStore("memory://")

    def raise_error(_):
        raise ValueError("hunter2 refused at http://me:hunter3@host/a?delegation=hunter4&op=OPEN")

    monkeypatch.setattr(store._fs, "info", raise_error)
    with pytest.raises(OSError, match=r"\.\.\. refused at http://\.\.\.@host/a\?\.\.\.:"):
        store.stat("memory:///a")


def test_unknown_scheme_and_insufficient_memory_are_rejected(root, write_file):
    with pytest.raises(mrfast.UsageError, match="no file system for s4://"):
        mrfast.run(JOB, "s4://bucket/a")
    with pytest.raises(mrfast.UsageError, match=r"needs a --memory of \d+M"):
        mrfast.run(JOB, upload_file(f"{root}/a", b"a"), memory="64M")
    assert dict(mrfast.run(JOB, f"file://{write_file('in.txt', 'a')}")) == {"a": 0}


def test_recent_directory_of_another_machine_is_kept_on_a_network_file_system(
    tmp_path, monkeypatch
):
    """Another machine's lock is not visible, so only its directory's age shows abandonment."""
    monkeypatch.setattr(machine, "is_network_file_system", lambda _: True)
    _, this_machine, _, now, suffix = os.path.basename(
        TemporaryDirectory(str(tmp_path)).path
    ).split("-")
    expired_time = int(now) - shared_names.ABANDONED_SECONDS - 1
    unused_pid, other_machine = 1 << 30, "0" * 16
    for owner, creation_time in (
        (other_machine, now),
        (other_machine, expired_time),
        (this_machine, now),
    ):
        (tmp_path / f".mrfast-{owner}-{unused_pid}-{creation_time}-{suffix}").mkdir()
    TemporaryDirectory(str(tmp_path)).cleanup()
    assert os.listdir(tmp_path) == [f".mrfast-{other_machine}-{unused_pid}-{now}-{suffix}"]
