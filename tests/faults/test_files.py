"""Corrupt or missing runs, inputs that change, full disks and denied permissions."""

import ctypes
import faulthandler
import gzip
import os
import random
import resource
import subprocess
import time

import pytest

import mrfast
from tests.faults.fault_injection import corrupt_run, create_faulty_executor, run_with_executor
from tests.model import run_model, split_line_records
from tests.support import (
    CLI_COMMAND,
    TINY_BUDGET,
    make_child_environment,
    read_parts,
    run_cli,
    run_command,
    wait_until,
)

DATA = "".join(f"{number * 7919 % 501}\n" for number in range(3000)).encode()
JOB = """
    def mapper(offset, line):
        yield line, "x" * 500

    def reducer(key, values):
        for value in values:
            yield key, value
"""


def mapper(offset, line):
    mrfast.count("lines")
    yield line, offset


def reducer(key, offsets):
    yield key, list(offsets)


EXPECTED = run_model(split_line_records(DATA), lambda offset, line: [(line, offset)], reducer)
OFFSETS_JOB = mrfast.Job(mapper=mapper, reducer=reducer)


def create_corrupting_executor(phase, corruption, times=1):
    """Return an executor that corrupts an input run of the first `times` attempts of `phase`."""
    corrupted_runs = []

    def inject_fault(attempt):
        if attempt.task.phase == phase and len(corrupted_runs) < times:
            corrupted_runs.append(run := attempt.task.runs[0])
            corrupt_run(run, corruption)

    return create_faulty_executor(inject_fault)


@pytest.mark.parametrize("corruption", ["remove", "truncate", "flip"])
@pytest.mark.parametrize(("phase", "fan_in"), [("reduce", 1000), ("merge", 30), ("reduce", 30)])
def test_corrupt_or_missing_run_is_recomputed(write_file, phase, fan_in, corruption):
    pairs, summary = run_with_executor(
        OFFSETS_JOB,
        write_file("in.txt", DATA),
        executor=create_corrupting_executor(phase, corruption),
        budget=TINY_BUDGET._replace(fan_in=fan_in),
        split_size=2000,
        compress_spills=corruption == "flip",
    )
    assert pairs == EXPECTED
    assert summary.counters["lines"] == summary.counters["MAP_INPUT_RECORDS"] == 3000
    map_attempts = [attempt for attempt in summary.attempts if attempt.phase == "map"]
    discarded = [attempt for attempt in map_attempts if attempt.state == "discarded"]
    assert "is corrupt or missing" in discarded[0].reason
    assert len(map_attempts) == 6 + len(discarded)
    if fan_in == 1000:
        assert [attempt.task for attempt in discarded] == [0]


def test_repeatedly_corrupt_run_fails_job(write_file):
    with pytest.raises(mrfast.JobError, match=r"map task 0 .* 4 times: the temporary file .*0-map"):
        executor, budget = (
            create_corrupting_executor("reduce", "flip", 9),
            TINY_BUDGET._replace(fan_in=1000, worker_count=1),
        )
        run_with_executor(OFFSETS_JOB, write_file("in.txt", DATA), executor=executor, budget=budget)


def test_missing_run_of_streamed_input_fails_with_explanation(write_file):
    data = write_file("in.txt.gz", gzip.compress(DATA))
    with pytest.raises(mrfast.JobError, match=r"or missing, and .*in.txt.gz was read as a stream"):
        run_with_executor(
            OFFSETS_JOB,
            data,
            executor=create_corrupting_executor("reduce", "remove"),
            split_size=500,
        )


@pytest.mark.parametrize("no_compile", [False, True])
def test_reducer_cannot_suppress_corruption_error(write_file, no_compile):
    def count_ignoring_errors(key, values):
        total = 0
        try:
            for _ in values:
                total += 1
        except Exception:
            pass
        yield key, total

    pairs, summary = run_with_executor(
        mrfast.Job(mapper=lambda offset, line: [("key", "x" * 100)], reducer=count_ignoring_errors),
        write_file("in.txt", DATA),
        executor=create_corrupting_executor("reduce", "flip"),
        budget=TINY_BUDGET._replace(task_memory=8 << 20, worker_count=1),
        no_compile=no_compile,
    )
    assert pairs == [("key", 3000)]
    assert summary.counters["NUM_FAILED_MAPS"] == 1


def test_runs_above_fan_in_are_merged_during_map_phase(write_file, tmp_path):
    def map_after_merge_starts(offset, line):
        while offset == 0 and not (tmp_path / "merging").exists():
            time.sleep(0.005)
        yield line, offset

    def inject_fault(attempt):
        if attempt.task.phase == "merge":
            (tmp_path / "merging").touch()

    pairs, summary = run_with_executor(
        mrfast.Job(mapper=map_after_merge_starts, reducer=reducer),
        write_file("in.txt", DATA),
        executor=create_faulty_executor(inject_fault),
        budget=TINY_BUDGET._replace(fan_in=20),
        split_size=3000,
        task_timeout=20,
    )
    assert pairs == EXPECTED
    assert not summary.counters["NUM_FAILED_MAPS"]


@pytest.mark.parametrize("sort_values", [False, True])
def test_spill_compression_reduces_size_and_preserves_output(write_file, sort_values):
    def emit_padded_value(offset, line):
        noise = random.Random(offset).randbytes(70_000) if offset < 9 else b""
        yield int(line) % 3, line.encode() * 100 + noise

    job = mrfast.Job(mapper=emit_padded_value, reducer=reducer, sort_values=sort_values)
    budget = TINY_BUDGET._replace(task_memory=1 << 20, group_window_bytes=4096)
    sizes = []
    for compress in (False, True):
        data = write_file("in.txt", DATA)
        pairs, summary = run_with_executor(job, data, budget=budget, compress_spills=compress)
        assert pairs == run_model(split_line_records(DATA), emit_padded_value, reducer, sort_values)
        sizes.append(summary.counters["MAP_OUTPUT_MATERIALIZED_BYTES"])
    assert 200_000 < sizes[1] < sizes[0] / 3


@pytest.mark.parametrize("change", ["truncate", "rewrite", "remove"])
def test_input_modified_during_read_fails_job(write_file, change):
    data = write_file("in.txt", DATA * 20)

    def modify_input(offset, line):
        faulthandler.disable()  # pytest's handler would print the SIGBUS
        if offset == 0 and change == "remove":
            data.unlink()
        elif offset == 0:
            with open(data, {"truncate": "wb", "rewrite": "r+b"}[change]) as file:
                file.write(b"9")
            os.utime(data, (1, 1))

    with pytest.raises(mrfast.JobError, match=r"the input .*in.txt changed or was removed"):
        mrfast.run(mrfast.Job(mapper=modify_input), data, workers=1)


def drop_dac_capabilities():
    """Drop CAP_DAC_OVERRIDE and CAP_DAC_READ_SEARCH, so that file modes apply to root too."""
    for capability in (1, 2):
        ctypes.CDLL(None).prctl(24, capability, 0, 0, 0)


@pytest.mark.parametrize("denied_path", ["in.txt", "outputs", "spills"])
def test_permission_error_names_path_before_tasks_start(write_file, tmp_path, denied_path):
    write_file("job.py", "def mapper(offset, line):\n    open('ran', 'w').close()")
    for name in ("first.txt", "in.txt", "outputs/.keep", "spills/.keep"):
        write_file(name, "a\n")
    (tmp_path / denied_path).chmod(0o000 if denied_path == "in.txt" else 0o500)
    command = "run", "job.py", "first.txt", "in.txt", "-o", "outputs/out", "--tmp-dir", "spills"
    process = run_cli(*command, cwd=tmp_path, preexec_fn=drop_dac_capabilities)
    assert process.returncode == 2
    (message,) = process.stderr.splitlines()
    assert denied_path in message
    assert message.endswith("Permission denied")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "options", ["-o out --tmp-dir small", "-o small/out --tmp-dir ."], ids=["spills", "output"]
)
def test_full_disk_preserves_previous_output(write_file, tmp_path, options):
    if run_command("unshare", "-rm", "mount", "-t", "tmpfs", "small", tmp_path).returncode:
        pytest.skip("no small file system can be mounted here")
    write_file("job.py", JOB)
    write_file("old.txt", "old\n")
    write_file("in.txt", DATA)
    (tmp_path / "small").mkdir()
    script = f"""
        mount -t tmpfs -o size=256k small small
        "$@" old.txt {options}
        "$@" in.txt {options} --overwrite
        echo status $?
        cut -f1 {options.split()[1]}/part-*
        find . -name '.mrfast-*'
    """
    command = "unshare", "-rm", "sh", "-c", script, "sh", *CLI_COMMAND, "run", "-q", "job.py"
    process = run_command(*command, cwd=tmp_path)
    assert process.stdout == b"status 1\nold\n"
    (message,) = process.stderr.splitlines()
    assert f"{tmp_path}/small" in message
    assert "No space left on device" in message


def test_enospc_on_stdout_is_reported(write_file):
    with open("/dev/full", "wb") as full_device:
        command = [*CLI_COMMAND, "run", write_file("job.py", JOB), write_file("in.txt", "a\n")]
        process = subprocess.run(
            command, stdout=full_device, stderr=subprocess.PIPE, env=make_child_environment()
        )
    assert (process.returncode, process.stderr) == (1, b"mrfast: stdout: No space left on device\n")


@pytest.mark.parametrize(("limit", "line_count", "workers"), [(64, 500, 2), (24, 60, 30)])
def test_many_runs_merge_under_low_descriptor_limit(
    write_file, tmp_path, limit, line_count, workers
):
    data = "".join(f"{number % 7}\n" for number in range(line_count)).encode()
    write_file(
        "job.py", "def mapper(pos, line): yield line, pos\ndef reducer(k, v): yield k, list(v)"
    )
    write_file("in.txt", data)
    options = "--split-size", 2, "--workers", workers, "--memory", "2G", "--no-compile"
    process = run_cli(
        *("run", "job.py", "in.txt", "-v", *options),
        cwd=tmp_path,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit)),
    )
    assert f"TOTAL_LAUNCHED_MAPS\t{line_count}\n" in process.stderr
    assert process.stdout == run_cli("run", "job.py", "in.txt", cwd=tmp_path).stdout


def test_second_commit_to_same_output_fails(write_file, tmp_path):
    source = """
        import os, time

        def mapper(offset, line):
            open(line, "w").close()
            while line == "slow" and not os.path.exists("out"):
                time.sleep(0.01)
            yield line, None
    """
    job = write_file("job.py", source)
    command = [*CLI_COMMAND, "run", job, write_file("slow.txt", "slow\n"), "-o", "out"]
    with subprocess.Popen(
        command, cwd=tmp_path, env=make_child_environment(), stderr=subprocess.PIPE
    ) as slow_process:
        wait_until((tmp_path / "slow").exists)
        assert (
            run_cli(
                "run", job, write_file("in.txt", "fast\n"), "-o", "out", cwd=tmp_path
            ).returncode
            == 0
        )
        assert b"the output out exists" in slow_process.stderr.read()
    assert slow_process.returncode == 1
    assert read_parts(tmp_path / "out") == b"fast\n"
    assert not list(tmp_path.glob(".mrfast-*"))
