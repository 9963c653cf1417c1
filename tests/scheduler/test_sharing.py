"""Concurrent real jobs. Each map task blocks on a gate file, so tests control slot releases."""

import concurrent.futures
import os
import sys
import threading

import pytest

import mrfast
from mrfast.coordinator.driver import run_job
from mrfast.options import parse_options
from mrfast.output.committer import TemporaryOutput
from mrfast.planner.logical_plan import build_logical_plan
from mrfast.scheduler.protocol import query_scheduler
from mrfast.system import machine
from mrfast.tasks.memory_budget import INTERPRETER_BYTES
from tests.support import load_function_statistics, run_cli, run_command, wait_until

GATED_JOB = """
    import os, time, mrfast

    def mapper(offset, line):
        gate = f"{mrfast.task().params['gates']}-{mrfast.task().partition}"
        open(gate + ".waiting", "w").close()
        while not os.path.exists(gate + ".open"):
            mrfast.count("polls")
            time.sleep(0.005)
        os.unlink(gate + ".waiting")
        yield line, 1

    def reducer(key, values):
        yield key, sum(values)
"""


class GatedJob:
    """The files of a job with `task_count` map tasks."""

    def __init__(self, write_file, name, task_count):
        self.job, self.input = (
            write_file(f"{name}.py", GATED_JOB),
            write_file(f"{name}.txt", "x\n" * task_count),
        )
        self.name, self.task_count = name, task_count
        self.gates = self.job.with_suffix("")

    def list_waiting_gates(self):
        return sorted(self.job.parent.glob(f"{self.name}-*.waiting"))

    def finish_one_task(self):
        gate = wait_until(self.list_waiting_gates)[0]
        gate.with_suffix(".open").touch()
        wait_until(lambda: not gate.exists())

    def open_all_gates(self):
        for task in range(self.task_count):
            self.gates.with_name(f"{self.name}-{task}.open").touch()

    def finish_job(self):
        self.open_all_gates()
        assert self.process.communicate(timeout=30)[0] == f"x\t{self.task_count}\n"

    def submit_job(self, **options):
        params = {"gates": str(self.gates)}
        return mrfast.submit(self.job, self.input, split_size=2, params=params, **options)


def query_job_field(field):
    return {job["name"][:-3]: job[field] for job in query_scheduler({"op": "list"})["jobs"]}


def wait_for_slots(**expected):
    wait_until(lambda: query_job_field("slots") == expected)


@pytest.fixture
def start_job(write_file, spawn_command):
    def start_job(name, task_count, *arguments):
        job = GatedJob(write_file, name, task_count)
        common = "--split-size", 2, "--param", f"gates={job.gates}"
        job.process = spawn_command("run", job.job, job.input, *common, *arguments)
        wait_until(lambda: query_job_field("wanted").get(name))
        return job

    return start_job


@pytest.fixture
def create_gated_job(write_file):
    """A factory of GatedJob. All gates open after the test, so a failure blocks no job."""
    jobs = []

    def create_gated_job(name, task_count):
        jobs.append(GatedJob(write_file, name, task_count))
        return jobs[-1]

    yield create_gated_job
    for job in jobs:
        job.open_all_gates()


def test_fifo_runs_jobs_in_submission_order(start_scheduler, start_job):
    start_scheduler("--slots", 1, "--policy", "fifo")
    jobs = [start_job(name, 3) for name in "abc"]
    for index, job in enumerate(jobs):
        for _ in range(2):
            job.finish_one_task()
            wait_until(job.list_waiting_gates)
            assert not any(later.list_waiting_gates() for later in jobs[index + 1 :])
        job.finish_job()  # its reduce task must not wait for a later job's blocked map task


def test_fair_lets_short_job_finish_before_long_job(start_scheduler, start_job):
    start_scheduler("--slots", 2, "--policy", "fair")
    long, short = start_job("long", 8), start_job("short", 2)
    wait_for_slots(long=2, short=0)
    long.finish_one_task()
    wait_for_slots(long=1, short=1)
    short.finish_one_task()
    short.finish_job()
    wait_for_slots(long=2)
    assert wait_until(lambda: query_job_field("progress")["long"]) < 1
    long.finish_job()


def test_capacity_grants_idle_slots_and_restores_guarantees(start_scheduler, start_job, write_file):
    queues = write_file(
        "q.toml", '[queues.small]\nguarantee = "25%"\n[queues.big]\nguarantee = "75%"'
    )
    start_scheduler("--slots", 4, "--policy", "capacity", "--queues", queues)
    small, big = start_job("small", 12, "--queue", "small"), start_job("big", 8, "--queue", "big")
    wait_for_slots(small=4, big=0)
    for moved in (1, 2, 3, 3):
        small.finish_one_task()
        wait_for_slots(small=4 - moved, big=moved)
    big.finish_one_task()
    wait_until(lambda: (len(small.list_waiting_gates()), len(big.list_waiting_gates())) == (1, 3))
    assert query_job_field("queue") == {"small": "small", "big": "big"}
    big.finish_job()
    wait_for_slots(small=4)
    small.finish_job()


def test_kill_stops_job_and_removes_its_files(
    start_scheduler, start_job, tmp_path, spill_directory
):
    start_scheduler("--slots", 1)
    running, waiting = start_job("a", 2, "-o", tmp_path / "out" / "a"), start_job("b", 2)
    assert run_cli("kill", 2, 1).returncode == 0
    assert query_job_field("id") == {}
    assert os.listdir(spill_directory) == os.listdir(tmp_path / "out") == []
    for job in (running, waiting):
        assert "cancelled" in job.process.communicate()[1]
        assert job.process.returncode != 0


def test_crashed_job_releases_slots_and_jobs_survive_scheduler_crash(start_scheduler, start_job):
    process = start_scheduler("--slots", 2, "--policy", "fifo")
    first, second, third = (start_job(name, 4) for name in "abc")
    first.process.kill()
    wait_for_slots(b=2, c=0)
    process.kill()
    third.finish_job()
    second.finish_job()


@pytest.mark.parametrize(("memory", "workers"), [(None, 4), ("8G", 4), ("100M", 1)])
def test_task_budget_fits_slot_memory(start_scheduler, write_file, memory, workers):
    start_scheduler("--slots", 4, "--memory", "256M")
    options = parse_options({"memory": memory, "workers": 16})
    budget = run_job(
        build_logical_plan(mrfast.Job()), [write_file("in.txt", "a")], options, TemporaryOutput()
    ).budget
    assert budget.worker_count == workers
    assert budget.task_memory + INTERPRETER_BYTES <= 64 << 20


def test_nested_job_runs_while_task_holds_only_slot(start_scheduler, write_file):
    start_scheduler("--slots", 1)
    job = write_file(
        "job.py",
        """
        import mrfast
        def mapper(offset, line):
            yield line, len(list(mrfast.run(mrfast.Job(), mrfast.task().input_file)))
        """,
    )
    assert run_cli("run", job, write_file("in.txt", "a\n")).stdout == b"a\t1\n"


def test_unknown_queue_is_rejected(start_scheduler, write_file):
    start_scheduler()
    process = run_cli(
        "run", write_file("job.py", GATED_JOB), write_file("in.txt", "a"), "--queue", "nightly"
    )
    assert process.returncode == 2
    assert "no queue 'nightly'; expected one of default" in process.stderr


def test_run_without_scheduler_imports_no_scheduler_modules(socket_path, write_file):
    script = "import sys, mrfast; mrfast.run(mrfast.Job(), sys.argv[1]); print(*sys.modules)"
    loaded = run_command(sys.executable, "-c", script, write_file("in.txt", "a\n")).stdout.decode()
    assert "mrfast.coordinator.driver" in loaded
    for word in ("scheduler.", "socket", "asyncio", "concurrent", "dask", "fsspec", "pyarrow"):
        assert word not in loaded


def test_submitted_jobs_share_cores_report_progress_and_can_be_cancelled(
    create_gated_job, monkeypatch, spill_directory
):
    monkeypatch.setattr(machine, "get_core_count", lambda: 2)
    threads = threading.active_count()
    long, short = create_gated_job("long", 8), create_gated_job("short", 2)
    first = long.submit_job()
    wait_until(lambda: len(long.list_waiting_gates()) == 2 and first.counters["polls"])
    second = short.submit_job()
    wait_until(lambda: second.progress.waiting == 2)
    assert (second.progress.running, short.list_waiting_gates()) == (0, [])
    long.finish_one_task()
    short.open_all_gates()
    assert next(concurrent.futures.as_completed([first, second], timeout=30)) is second
    assert dict(second.result()) == {"x": 2}
    assert second.counters["MAP_INPUT_RECORDS"] == 2
    assert not second.cancel()
    second.result().close()

    wait_until(lambda: first.progress.phases[0].tasks_done == 1)
    assert first.running()
    assert first.cancel()
    assert concurrent.futures.wait([first], timeout=0).done == {first}
    with pytest.raises(concurrent.futures.CancelledError):
        first.result()
    assert os.listdir(spill_directory) == []
    wait_until(lambda: threading.active_count() == threads)


def test_submitted_job_uses_running_scheduler(start_scheduler, create_gated_job):
    start_scheduler("--slots", 1)
    submission = create_gated_job("a", 2).submit_job()
    wait_for_slots(a=1)
    assert run_cli("kill", 1).returncode == 0
    wait_until(submission.cancelled)


def test_submit_takes_snapshot_of_variables(write_file):
    data = write_file("in.txt", "a\n")

    def mapper(offset, line):
        yield line, factor

    submissions = []
    for factor in range(4):  # noqa: B007
        submissions.append(mrfast.submit(mrfast.Job(mapper=mapper), data))
    assert [dict(submission.result())["a"] for submission in submissions] == [0, 1, 2, 3]


def test_submit_raises_usage_error_immediately_and_job_error_from_result(write_file):
    with pytest.raises(mrfast.UsageError, match=r"missing\.txt"):
        mrfast.submit(mrfast.Job(), "missing.txt")
    failing = mrfast.submit(mrfast.Job(mapper=lambda *_: 1 / 0), write_file("in.txt", "a\n"))
    with pytest.raises(mrfast.JobError, match=r"(?s)test_sharing\.py.*1 / 0.*ZeroDivisionError"):
        failing.result()


@pytest.mark.parametrize("no_jit", [False, True])
def test_no_jit_disables_machine_code_of_a_scheduled_job(
    start_scheduler, write_file, tmp_path, monkeypatch, no_jit
):
    monkeypatch.setenv("MRFAST_JIT", "eager")
    monkeypatch.setenv("MRFAST_CACHE_DIR", str(tmp_path / "cache"))
    start_scheduler("--slots", 1)
    job = write_file("job.py", "def mapper(offset, line):\n    yield len(line), 1\n")
    output = tmp_path / "out"
    mrfast.run(job, write_file("in.txt", "x\n" * 1000), output=output, no_jit=no_jit)
    assert (load_function_statistics(output)["mapper"]["tiers"]["machine_code"] == 0) == no_jit
