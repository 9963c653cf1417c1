"""Tasks that crash or hang, and jobs that are interrupted, suspended or killed."""

import ctypes
import faulthandler
import os
import signal
import subprocess
import threading
import time
from contextlib import contextmanager, suppress

import psutil
import pytest

import mrfast
from mrfast.errors import JobCancelled
from mrfast.executors.local import LocalExecutor
from mrfast.progress import JobControl
from tests.faults.fault_injection import run_with_executor
from tests.support import CLI_COMMAND, make_child_environment, read_parts, run_cli, wait_until

# The mapper spills, creates a file named after its pid, and blocks until the file `go` exists.
BLOCKING_JOB = """
    import os, time
    import mrfast

    def mapper(offset, line):
        for number in range(400_000):
            yield number, "x" * 100
        open(f"pid-{os.getpid()}", "x").close()
        while not os.path.exists("go"):
            time.sleep(0.01)

    def reducer(number, values):
        if number == 0:
            yield "attempts", mrfast.task().attempt
"""
INFINITE_LOOP_JOB = """
    import os

    def mapper_init():
        open(f"pid-{os.getpid()}", "x").close()

    def mapper(offset, line):
        while True:
            offset += 1

    def reducer(key, values):
        yield key, None
"""


@contextmanager
def start_job(write_file, source, *options, directory="job"):
    """Start the CLI, and yield its process and a worker process once the worker has started."""
    job = write_file(f"{directory}/job.py", source)
    write_file(f"{directory}/in.txt", "a\n")
    command = [*CLI_COMMAND, "run", "job.py", "in.txt", "-o", "out", "--memory", "64M", *options]
    with subprocess.Popen(
        command,
        cwd=job.parent,
        env=make_child_environment(),
        stderr=subprocess.PIPE,
        process_group=0,
    ) as process:
        try:
            pid_files = wait_until(lambda: list(job.parent.glob("pid-*")) or process.poll())
            assert process.returncode is None, process.stderr.read()
            yield process, psutil.Process(int(pid_files[0].name[4:]))
        finally:
            process.kill()


def has_exited(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def list_temporary_paths(*directories):
    return {path for directory in directories for path in directory.glob(".mrfast-*")}


def count_lines(key, values):
    yield key, sum(values)


@pytest.mark.parametrize(
    ("crash", "exit_reason"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "was killed by SIGKILL"),
        pytest.param(
            lambda: (faulthandler.disable(), ctypes.string_at(0)),
            "was killed by SIGSEGV",
            marks=pytest.mark.unsanitized,
        ),
        (lambda: os._exit(7), "exited with status 7"),
    ],
)
@pytest.mark.parametrize("workers", [1, 3])
def test_repeated_crash_error_names_task_and_exit_reason(
    write_file, tmp_path, crash, exit_reason, workers
):
    def mapper(offset, line):
        if line == "b":
            (tmp_path / f"attempt-{mrfast.task().attempt}").touch()
            crash()

    expected = rf"map task 1 \(.*in.txt, bytes 2 to 4\) failed 4 times: its process {exit_reason}"
    with pytest.raises(mrfast.JobError, match=expected):
        data = write_file("in.txt", "a\nb\nc\n")
        mrfast.run(mrfast.Job(mapper=mapper), data, split_size=2, workers=workers)
    assert sorted(path.name[-1] for path in tmp_path.glob("attempt-*")) == list("1234")


def test_counters_include_only_successful_attempts(write_file):
    def exit_before_attempt(attempt):
        mrfast.count("calls")
        if mrfast.task().attempt < attempt:
            time.sleep(0.11)
            mrfast.count("sent in a heartbeat")
            os._exit(1)

    def mapper(offset, line):
        yield line, 1
        exit_before_attempt(4)

    def reducer(key, values):
        yield key, sum(values)
        exit_before_attempt(2)

    result = mrfast.run(mrfast.Job(mapper=mapper, reducer=reducer), write_file("in.txt", "a\na\n"))
    assert list(result) == [("a", 2)]
    assert "sent in a heartbeat" not in result.counters
    names = "calls", "MAP_OUTPUT_RECORDS", "NUM_FAILED_MAPS", "NUM_FAILED_REDUCES"
    assert [result.counters[name] for name in names] == [3, 2, 3, 1]


def test_an_exception_is_not_retried(write_file, tmp_path):
    def mapper(offset, line):
        (tmp_path / f"attempt-{mrfast.task().attempt}").touch()
        raise KeyError(line)

    with pytest.raises(mrfast.JobError) as raised:
        mrfast.run(mrfast.Job(mapper=mapper), write_file("in.txt", "a\n"))
    assert repr(raised.value.__cause__) == "KeyError('a')"
    assert [path.name for path in tmp_path.glob("attempt-*")] == ["attempt-1"]


def test_worker_exit_is_detected_while_child_holds_pipe_open(write_file, tmp_path):
    def mapper(offset, line):
        if mrfast.task().attempt == 1:
            if (child := os.fork()) == 0:
                time.sleep(100)
            (tmp_path / "child").write_text(str(child))
            os._exit(1)
        yield line, 1

    pairs, summary = run_with_executor(
        mrfast.Job(mapper=mapper), write_file("in.txt", "a\n"), task_timeout=20
    )
    assert pairs == [("a", 1)]
    assert summary.attempts[0].reason == "its process exited with status 1"
    with suppress(psutil.NoSuchProcess):
        child = psutil.Process(int((tmp_path / "child").read_text()))
        wait_until(lambda: has_exited(child))


def test_exit_of_forked_child_does_not_affect_task(write_file):
    def mapper(offset, line):
        if (child := os.fork()) == 0:
            raise SystemExit
        os.waitpid(child, 0)
        yield line, 1

    assert list(mrfast.run(mrfast.Job(mapper=mapper), write_file("in.txt", "a\n"))) == [("a", 1)]


def test_repeated_task_timeout_fails_job(write_file):
    job = mrfast.Job(mapper=lambda offset, line: time.sleep(100))
    with pytest.raises(mrfast.JobError, match=r"4 times: .*no progress for 0.1 s \(--task-timeout"):
        mrfast.run(job, write_file("in.txt", "a\n"), task_timeout=0.1)


def test_a_stalled_task_is_retried_and_a_slow_one_is_not(write_file):
    def mapper(offset, line):
        while mrfast.task().attempt == 1:
            pass
        for _ in range(30):
            time.sleep(0.05)
            mrfast.count("alive")
        yield line, mrfast.task().attempt

    result = mrfast.run(mrfast.Job(mapper=mapper), write_file("in.txt", "a\n"), task_timeout=1)
    assert list(result) == [("a", 2)]


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize(
    "source", [INFINITE_LOOP_JOB, BLOCKING_JOB], ids=["infinite loop", "spilled"]
)
def test_signal_stops_workers_and_removes_temporary_files(
    write_file, tmp_path, spill_directory, source, signal_number
):
    with start_job(write_file, source) as (process, worker):
        os.killpg(process.pid, signal_number)
        assert process.wait(10) == 130
        assert process.stderr.read().strip() == b"mrfast: interrupted"
    assert has_exited(worker)
    assert not list_temporary_paths(spill_directory, tmp_path / "job")
    assert not (tmp_path / "job" / "out").exists()


def test_next_job_removes_temporary_files_of_killed_jobs_only(
    write_file, tmp_path, spill_directory
):
    with start_job(write_file, BLOCKING_JOB, directory="live") as (live_process, _):
        live_paths = list_temporary_paths(spill_directory)
        with start_job(write_file, BLOCKING_JOB, directory="dead") as (killed_process, worker):
            killed_process.kill()
            wait_until(
                lambda: has_exited(worker) and not os.path.exists(f"/proc/{worker.pid}/fd/0")
            )
        (stale_directory,) = list_temporary_paths(spill_directory) - live_paths
        assert any(file.stat().st_size for file in stale_directory.iterdir())

        write_file("dead/go", "")
        assert (
            run_cli("run", "job.py", "in.txt", "-o", "out", cwd=tmp_path / "dead").returncode == 0
        )
        assert list_temporary_paths(spill_directory, tmp_path / "dead") == live_paths
        write_file("live/go", "")
        assert live_process.wait(60) == 0
    assert read_parts(tmp_path / "live" / "out") == b"attempts\t1\n"


def test_sigtstp_suspends_workers_without_task_timeout(write_file, tmp_path):
    with start_job(write_file, BLOCKING_JOB, "--task-timeout", "2") as (process, worker):
        os.killpg(process.pid, signal.SIGTSTP)
        for stopped in (worker, psutil.Process(process.pid)):
            wait_until(lambda stopped=stopped: stopped.status() == psutil.STATUS_STOPPED)
        time.sleep(2.1)
        write_file("job/go", "")
        os.killpg(process.pid, signal.SIGCONT)
        assert process.wait(60) == 0
        assert b"runs again" not in process.stderr.read()


def test_workers_exit_when_suspended_job_is_killed(write_file):
    with start_job(write_file, INFINITE_LOOP_JOB) as (process, worker):
        os.killpg(process.pid, signal.SIGTSTP)
        wait_until(lambda: worker.status() == psutil.STATUS_STOPPED)
        process.kill()
        wait_until(lambda: has_exited(worker))


def test_another_thread_can_read_progress_and_cancel(write_file, spill_directory):
    def mapper(offset, line):
        while True:
            mrfast.count("iterations")

    control = JobControl()

    def cancel_after_progress():
        try:
            wait_until(lambda: control.progress.counters["iterations"])
        finally:
            control.cancel()

    threading.Thread(target=cancel_after_progress).start()
    with pytest.raises(JobCancelled):
        run_with_executor(mrfast.Job(mapper=mapper), write_file("in.txt", "a\n"), control=control)
    assert control.progress.running == 1
    assert control.progress.counters["iterations"] > 0
    assert not list_temporary_paths(spill_directory)


def test_tracker_follows_changes_in_slot_count(write_file):
    class VariableSlotExecutor(LocalExecutor):
        slots = 0

        def wait_for_events(self, *arguments):
            events = super().wait_for_events(*arguments)
            self.slots = 3 if self.slots == 0 else 1
            return events

    job = mrfast.Job(mapper=lambda offset, line: [(line, 1)], reducer=count_lines)
    pairs, summary = run_with_executor(
        job, write_file("in.txt", "a\n" * 6), executor=VariableSlotExecutor, split_size=2
    )
    assert pairs == [("a", 6)]
    later_attempts = sorted(summary.attempts, key=lambda attempt: attempt.start)[3:]
    assert {attempt.worker for attempt in summary.attempts} == {0, 1, 2}
    assert {attempt.worker for attempt in later_attempts} == {0}


def test_print_in_mapper_goes_to_stderr(write_file):
    job = write_file(
        "job.py", "def mapper(offset, line):\n    print('debug', line)\n    yield line, 1"
    )
    process = run_cli("run", job, write_file("in.txt", "a\n"), "-q")
    assert (process.stdout, process.stderr) == (b"a\t1\n", "debug a\n")
