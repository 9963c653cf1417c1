"""S3-specific behavior, on a mock server under botocore."""

import io
import re
import time
import tracemalloc

import pytest

import mrfast
from mrfast.executors import worker
from mrfast.storage.remote import s3 as s3_module
from mrfast.storage.remote.retry import ATTEMPTS_VARIABLE
from mrfast.storage.remote.stores import get_store
from tests.storage.checks import StoreChecks
from tests.storage.mock_server import Fault
from tests.storage.scenarios import SCENARIOS, remove_reports, select_output, write_output
from tests.support import read_parts, run_cli

ROOT = "s3://bucket"


def read_lines(*paths):
    return [line for _, line in mrfast.run(mrfast.Job(), *(f"{ROOT}/{path}" for path in paths))]


def test_overwrite_replaces_only_an_mrfast_output(s3, write_file):
    StoreChecks().test_overwrite_replaces_only_an_mrfast_output(f"{ROOT}/root", write_file)


def test_keys_with_empty_components_are_read(s3):
    s3.reset_state(
        {"in/a.txt": b"a", "in//b.txt": b"b", "in/c///d.txt": b"d", "in/e/": b"e", "in/": b""}
    )
    assert read_lines("in") == ["b", "a", "d", "e"]
    assert read_lines("in/*.txt", "in/*/*.txt", "in//b.txt") == ["b", "a", "d", "b"]


def test_empty_object_does_not_hide_the_prefix_of_the_same_name(s3):
    s3.reset_state(
        {"in": b"", "in/a.txt": b"a", "in/b.gz": b"", "in/b.gz/c": b"c", "x": b"x", "x/y": b"y"}
    )
    assert read_lines("in", "i?", "*/a.txt") == ["a", "c", "a", "c", "a"]
    assert read_lines("x", "x/") == ["x", "y"]


def test_streaming_glob_requests_no_more_metadata_than_a_directory(s3, tmp_path):
    files = {f"in/{name}": f"{name}\n".encode() for name in ("a", "b", "c[1]", "d/e")}
    head_counts = []
    for index, pattern in enumerate(["in/", "in/*"]):
        s3.reset_state(files)
        output = tmp_path / str(index)
        process = run_cli("streaming", "-input", f"{ROOT}/{pattern}", "-output", output, "-q")
        assert process.stderr == ""
        assert sorted(re.findall(rb"\t(.*)", read_parts(output))) == [b"a", b"b", b"c[1]", b"d/e"]
        head_counts.append(sum(request.startswith("HEAD") for request, _ in s3.get_log()))
    assert head_counts[1] == head_counts[0]


def test_listed_prefix_without_keys_is_an_empty_directory(s3):
    s3.reset_state({"in/a/b": b"b"}, has_empty_prefix="in/")
    assert read_lines("in", "in/*/b") == ["b", "b"]


def test_object_replaced_by_one_of_the_same_size_and_time_fails_the_job(s3):
    def replace_input(_, line):
        get_store(ROOT).upload_file(io.BytesIO(b"new"), f"{ROOT}/in")
        yield line, 1

    s3.reset_state({"in": b"old"})
    with pytest.raises(mrfast.JobError, match="s3://bucket/in changed"):
        mrfast.run(mrfast.Job(mapper=replace_input), f"{ROOT}/in")


@pytest.mark.parametrize("option", ["writable_prefix", "accessible_prefix"])
@pytest.mark.parametrize("prefix", ["a/b/", "a/b/out/"])
def test_permission_on_one_prefix_suffices(s3, option, prefix):
    s3.reset_state(**{option: prefix})
    write_output("xy")(f"{ROOT}/a/b")
    write_output("z")(f"{ROOT}/a/b")
    assert remove_reports(s3.get_files()) == {
        "a/b/out/_SUCCESS": b"",
        "a/b/out/part-00000": b"z\t1\n",
    }
    with pytest.raises(mrfast.UsageError, match=r"cannot write .*s3://bucket/a/out"):
        write_output("z")(f"{ROOT}/a")


@pytest.mark.parametrize("failing_request", [r"PUT /bucket/out partNumber=2", r"POST /bucket/out"])
def test_failed_multipart_upload_is_aborted(s3, monkeypatch, failing_request):
    monkeypatch.setattr(s3_module, "MIN_UPLOAD_PART_BYTES", 2)
    scenario = SCENARIOS["sort_in_place"]()
    s3.reset_state(scenario.files)
    s3.inject_fault(Fault("503", failing_request))
    with pytest.raises(mrfast.JobError, match=r"s3://bucket/out: .*SlowDown \(503\)"):
        scenario.run(ROOT)
    assert (s3.get_files(), s3.get_pending_upload_count()) == (scenario.files, 0)


@pytest.mark.parametrize("size", [1, 98 << 30, 160 << 30, (5 << 40) - 1])
def test_part_sizes_stay_within_the_limits_of_s3(size):
    parts = s3_module.split_into_parts(size, s3_module.MIN_UPLOAD_PART_BYTES)
    assert len(parts) <= 10_000
    assert all(5 << 20 <= len(part) <= 5 << 30 for part in parts[:-1])
    assert [part.start for part in parts] == [0, *(part.stop for part in parts[:-1])]
    assert parts[-1].stop == size


@pytest.mark.unsanitized
@pytest.mark.parametrize("size", [15 << 20, 80 << 20])
def test_upload_uses_constant_memory_and_reports_progress(s3, tmp_path, size):
    store, progress_calls = get_store(ROOT), []
    with open(tmp_path / "sparse", "w+b") as file:
        file.truncate(size)
        tracemalloc.start()
        try:
            store.upload_file(file, f"{ROOT}/large", lambda: progress_calls.append(None))
            _, peak_bytes = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert peak_bytes < 12 << 20
    assert progress_calls
    assert store.stat(f"{ROOT}/large").size == size


@pytest.mark.parametrize("part_size", [16 << 20, 2], ids=["one_request", "multipart"])
def test_task_sends_heartbeats_during_its_upload(s3, write_file, tmp_path, part_size):
    log_path = tmp_path / "events"

    def instrument_task(_, line):
        """Runs in the task's process. After the first read of the upload, log each event."""
        read, send = s3_module._FileSlice.read, worker._EventPipe.send_event

        def log_event(pipe, event):
            with open(log_path, "a") as log:
                print(type(event).__name__, file=log)
            send(pipe, event)

        def read_slowly(body, size=-1):
            worker._EventPipe.send_event = log_event
            time.sleep(0.15)  # longer than the heartbeat interval
            return read(body, size)

        s3_module._FileSlice.read = read_slowly
        s3_module.MIN_UPLOAD_PART_BYTES = part_size
        yield line, 1

    mrfast.run(mrfast.Job(mapper=instrument_task), write_file("in.txt", "a"), output=f"{ROOT}/out")
    assert s3.get_files()["out/part-00000"] == b"a\t1\n"
    assert set(log_path.read_text().split()) == {"Heartbeat", "TaskResult"}


def test_interrupted_overwrite_is_readable_and_recoverable(s3, monkeypatch):
    monkeypatch.setenv(ATTEMPTS_VARIABLE, "1")
    write_output("xyz")(ROOT)
    earlier_output = select_output(s3.get_files())
    s3.inject_fault(Fault("503", "DELETE /bucket/out/part-00002", "outage"))
    backup_message = re.escape("the earlier output is intact in s3://bucket/.mrfast-backup-out")
    with pytest.raises(mrfast.JobError, match=backup_message):
        write_output("ab")(ROOT)

    s3.inject_fault(None)
    assert s3.get_files()["out/part-00000"] == b"a\t1\n"
    assert [key for key, _ in mrfast.read(f"{ROOT}/out")] == ["x", "y", "z"]
    for path in ("out", "out/part-*", "**/part-*"):
        with pytest.raises(mrfast.UsageError, match=f"out is incomplete.*{backup_message}"):
            read_lines(path)
    streaming = run_cli("streaming", "-input", f"{ROOT}/out/part-*", "-output", f"{ROOT}/unused")
    assert "out is incomplete" in streaming.stderr

    # A further failed commit rolls back to the last complete output, not to the partial output.
    s3.inject_fault(Fault("403", "PUT /bucket/out/part-00003"))
    with pytest.raises(mrfast.JobError, match="AccessDenied"):
        write_output("cdef")(ROOT)
    assert select_output(s3.get_files()) == earlier_output

    s3.inject_fault(Fault("503", "PUT /bucket/out/part-00000", "outage"))
    with pytest.raises(mrfast.JobError, match=backup_message):
        write_output("g")(ROOT)
    s3.inject_fault(None)
    write_output("h")(ROOT)
    visible_files = {p: content for p, content in s3.get_files().items() if "/" not in p[4:]}
    assert remove_reports(visible_files) == {"out/_SUCCESS": b"", "out/part-00000": b"h\t1\n"}
    assert not any("backup" in path for path in s3.get_files())


def test_report_accepts_the_same_urls_as_run(s3):
    write_output("a")(ROOT)
    completed = run_cli("report", "s3a://bucket/out/")
    assert (completed.returncode, completed.stderr) == (0, "")
    s3.inject_fault(Fault("503", "GET /bucket/out/_report.json.*"))
    with pytest.raises(mrfast.UsageError, match=r"_report\.json: GetObject failed: SlowDown"):
        mrfast.read(f"{ROOT}/out")
