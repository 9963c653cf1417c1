"""Jobs on a real Dask scheduler with worker processes."""

import os
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest

import mrfast
from bench.dask_cluster import DaskCluster
from tests.support import (
    CLI_COMMAND,
    load_function_statistics,
    make_child_environment,
    read_parts,
    run_cli,
    run_with_tiny_budget,
    wait_until,
)

INDEX_JOB = """
    import os, signal, time, mrfast

    def kill_worker(phase):
        \"""Kill this task's Dask worker in the first attempt of partition 1.\"""
        task = mrfast.task()
        if task.params.get("kill_phase") == phase and (task.partition, task.attempt) == (1, 1):
            os.kill(int(os.environ["WORKER_PID"]), signal.SIGKILL)
            time.sleep(60)

    def mapper(offset, line):
        mrfast.count("lines")
        if offset % 100 == 0:
            kill_worker("map")
        for word in line.split():
            yield word, offset

    def reducer(word, offsets):
        kill_worker("reduce")
        yield word, list(offsets)
"""
# This job has enough loop iterations to amortize a compilation.
LOOP_JOB = """
    def mapper(offset, line):
        total = 0
        for number in range(int(line)):
            total = (total * 31 + number) & 0xFFFF
        yield total, 1
"""
LOOP_INPUT = "5000\n" * 10_000
BLOCKING_JOB = """
    import os, time, mrfast

    def mapper(offset, line):
        with open(mrfast.task().params["pids"], "a") as file:
            print(os.getpid(), file=file)
        for _ in range(6000):
            if mrfast.task().params.get("counts"):
                mrfast.count("polls")
            time.sleep(0.01)
"""


def start_cluster(workers):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", make_child_environment()["PYTHONPATH"])
        with DaskCluster(workers) as cluster:
            yield cluster


@pytest.fixture(scope="module")
def shared_cluster():
    yield from start_cluster(2)


@pytest.fixture
def empty_cluster():
    yield from start_cluster(0)


@pytest.fixture
def cluster(shared_cluster):
    """The shared cluster, restored to two workers that export WORKER_PID to their tasks."""
    for _ in range(3 - sum(process.poll() is None for process in shared_cluster.processes)):
        shared_cluster.add_worker()
    shared_cluster.client.wait_for_workers(2, 60)
    shared_cluster.client.run(exec, "import os; os.environ['WORKER_PID'] = str(os.getpid())", {})
    return shared_cluster


@pytest.fixture
def input_path(write_file):
    words = [f"w{number}" for number in range(500)]
    choices = random.Random(1).choices
    return write_file("in.txt", "".join(" ".join(choices(words, k=8)) + "\n" for _ in range(4000)))


def read_pids(path):
    return [int(pid) for pid in path.read_text().split()] if path.exists() else []


def test_cluster_output_equals_local_output(cluster, write_file, input_path, spill_directory):
    command = "run", write_file("job.py", INDEX_JOB), input_path, "--split-size", "32K"
    local, remote = run_cli(*command), run_cli(*command, "--cluster", cluster.address)
    assert (remote.returncode, remote.stdout) == (0, local.stdout)
    assert local.stdout.count(b"\n") == 500
    assert os.listdir(spill_directory) == []
    for process in cluster.processes:
        listening = [c for c in psutil.Process(process.pid).net_connections() if not c.raddr]
        assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}


@pytest.mark.parametrize("no_jit", [False, True])
def test_no_jit_disables_machine_code_on_the_workers(cluster, write_file, tmp_path, no_jit):
    job = write_file("job.py", LOOP_JOB)
    set_cache = "import os; os.environ['MRFAST_CACHE_DIR'] = directory"
    cluster.client.run(exec, set_cache, {"directory": str(tmp_path / "cache")})
    input_path, output = write_file("in.txt", LOOP_INPUT), tmp_path / "out"
    mrfast.run(job, input_path, output=output, cluster=cluster.address, no_jit=no_jit)
    assert (load_function_statistics(output)["mapper"]["tiers"]["machine_code"] == 0) == no_jit


def test_sort_reads_stdin_through_shared_directory(cluster, input_path):
    process = run_cli("sort", "-", "--cluster", cluster.address, input=input_path.read_bytes())
    assert process.stdout.splitlines() == sorted(input_path.read_bytes().splitlines())


def test_multi_step_job_with_merges_equals_local_result(cluster, write_file):
    first = mrfast.Job(
        mapper=lambda _, line: [(int(line) % 700, line)], reducer=lambda k, v: [(k % 7, list(v))]
    )
    job = mrfast.Job(steps=[first, mrfast.Job(reducer=lambda k, v: [(k, list(v))])])
    data = write_file("in.txt", "".join(f"{number}\n" for number in range(2000)))
    result = run_with_tiny_budget(job, data, cluster=cluster.client)
    assert list(result) == list(mrfast.run(job, data))
    assert result.counters["MERGE_PASSES"] > 0


def test_file_count_is_linear_in_maps_plus_reduces(cluster, write_file, spill_directory):
    def reducer_final():
        yield "files", sum(len(names) for _, _, names in os.walk(spill_directory))

    job = mrfast.Job(reducer=lambda *_: None, reducer_final=reducer_final, reducers=10)
    data = write_file("in.txt", "a\n" * 1000)
    result = mrfast.run(job, data, split_size=200, cluster=cluster.client)
    # The expected files are a file and a marker for each task, the bundle, and a lock file in each
    # of two directories.
    assert max(files for _, files in result) == 2 * (10 + 10) + 3


def test_each_job_has_separate_modules_and_random_state(cluster, write_file):
    source = """
        import random, numpy
        random.seed(1)

        def mapper(_, line):
            import job_records
            yield line, (job_records.Record(), random.random(), numpy.random.rand())
    """
    data, results = write_file("in.txt", "a\nb\n"), {}
    for name in ("first", "second"):
        write_file(f"{name}/job_records.py", f"class Record:\n    origin = {name!r}")
        job = write_file(f"{name}/job.py", source)
        results[name] = mrfast.run(job, data, split_size=2, cluster=cluster.client)
    for name, result in results.items():
        records, seeded, unseeded = zip(*(value for _, value in result), strict=True)
        assert [record.origin for record in records] == [name, name]
        assert seeded == (random.Random(1).random(),) * 2
        assert len(set(unseeded)) == 2


@pytest.mark.parametrize("phase", ["map", "reduce"])
def test_killed_worker_does_not_change_output(cluster, write_file, input_path, tmp_path, phase):
    job, options = write_file("job.py", INDEX_JOB), {"split_size": "32K", "reducers": 3}
    mrfast.run(job, input_path, output=tmp_path / "local", **options)
    options |= {"cluster": cluster.client, "params": {"kill_phase": phase}}
    counters = mrfast.run(job, input_path, output=tmp_path / "dask", **options).counters
    assert read_parts(tmp_path / "dask") == read_parts(tmp_path / "local")
    assert counters[f"NUM_FAILED_{phase.upper()}S"] >= 1
    assert counters["lines"] == 4000
    assert len(cluster.client.nthreads()) == 1
    # The worker's sockets close before it exits, and the next test counts the running processes.
    wait_until(lambda: sum(process.poll() is None for process in cluster.processes) == 2)


def test_modules_and_files_are_copied_to_workers(cluster, write_file, tmp_path):
    write_file("helpers.py", "from tools.text import add_mark")
    write_file("tools/__init__.py", "")
    write_file(
        "tools/text.py", "def add_mark(text):\n from . import marks\n return text + marks.MARK"
    )
    write_file("tools/marks.py", "MARK = '!'")
    write_file("space/late.py", "SUFFIX = '?'")
    write_file("unrelated.py", "")
    write_file("data/word.txt", "hello")
    job = """
        import os, helpers

        def mapper(offset, line):
            from space import late
            yield helpers.add_mark(open("data/word.txt").read()) + late.SUFFIX, sorted(os.listdir())
    """
    command = (
        "run",
        write_file("job.py", job),
        write_file("in.txt", "a\n"),
        "--cluster",
        cluster.address,
    )
    process = run_cli(*command, "--file", "data", cwd=tmp_path)
    assert process.stdout.startswith(b"hello!?\t"), process.stderr
    assert b"unrelated" not in process.stdout
    assert b"job.py" not in process.stdout


def test_failure_shows_user_traceback(cluster, write_file, input_path):
    job = write_file("job.py", "def mapper(offset, line):\n    yield line, 1 / offset\n")
    with pytest.raises(mrfast.JobError, match=r"(?s)in.txt, line 1.*job.py.*1 / offset") as raised:
        mrfast.run(job, input_path, cluster=cluster.client)
    assert isinstance(raised.value.__cause__, ZeroDivisionError)


def test_submission_reports_progress_and_cancel_kills_tasks(
    cluster, write_file, input_path, tmp_path, spill_directory
):
    params = {"pids": str(tmp_path / "pids"), "counts": True}
    job = mrfast.submit(
        write_file("job.py", BLOCKING_JOB), input_path, cluster=cluster.client, params=params
    )
    wait_until(lambda: job.counters["polls"] and len(read_pids(tmp_path / "pids")) == 2)
    assert (job.progress.running, job.progress.phases[0].phase) == (2, "map")
    assert job.cancel()
    assert not any(map(psutil.pid_exists, read_pids(tmp_path / "pids")))
    assert os.listdir(spill_directory) == []


def test_tasks_exit_when_client_is_killed(cluster, write_file, input_path, tmp_path):
    arguments = (
        write_file("job.py", BLOCKING_JOB),
        input_path,
        "--param",
        f"pids={tmp_path / 'pids'}",
    )
    command = [*CLI_COMMAND, "run", *arguments, "--cluster", cluster.address]
    with subprocess.Popen(command, env=make_child_environment()) as client:
        try:
            pids = wait_until(lambda: read_pids(tmp_path / "pids"))
        finally:
            client.send_signal(signal.SIGKILL)
    wait_until(lambda: not any(map(psutil.pid_exists, pids)))


def test_task_timeout_excludes_time_in_dask_queue(cluster, write_file):
    def mapper(offset, line):
        time.sleep(60 if mrfast.task().attempt == 1 else 0)
        yield line, mrfast.task().attempt

    blocking_futures = [
        cluster.client.submit(time.sleep, 2, workers=[address], pure=False)
        for address in cluster.client.nthreads()
    ]
    data = write_file("in.txt", "a\n")
    result = mrfast.run(mrfast.Job(mapper=mapper), data, cluster=cluster.client, task_timeout=1.5)
    assert list(result) == [("a", 2)]
    assert all(future.done() for future in blocking_futures)


def test_inaccessible_paths_are_rejected(cluster, write_file, input_path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    job, cwd_link = mrfast.Job(), tmp_path / "here"
    cwd_link.symlink_to("/proc/self/cwd")  # resolves to a different directory in each process
    with pytest.raises(mrfast.UsageError, match=r"worker tcp.* cannot write to .* --tmp-dir"):
        mrfast.run(job, input_path, cluster=cluster.client, tmp_dir=cwd_link)
    with pytest.raises(mrfast.UsageError, match=r"cannot read .*/here/in\.txt"):
        mrfast.run(job, f"{cwd_link}/in.txt", cluster=cluster.client)
    with pytest.raises(mrfast.UsageError, match=r"cannot copy missing\.txt"):
        mrfast.run(job, input_path, cluster=cluster.client, files="missing.txt")
    with pytest.raises(mrfast.UsageError, match="not an address"):
        mrfast.run(job, input_path, cluster="big")


def test_different_python_version_is_rejected(cluster, input_path, monkeypatch):
    from mrfast.executors import dask_worker

    older = dask_worker.get_build()._replace(python="3.9")
    monkeypatch.setattr(dask_worker, "get_build", lambda: older)
    with pytest.raises(mrfast.UsageError, match=r"has Python 3\.\d+, and the client has 3\.9"):
        mrfast.run(mrfast.Job(), input_path, cluster=cluster.client)


def test_job_waits_for_worker_and_rejects_different_build(empty_cluster, input_path, tmp_path):
    copy = shutil.copytree(Path(mrfast.__file__).parent, tmp_path / "other" / "mrfast")
    with open(copy / "job.py", "a") as file:
        file.write("NEWER = True\n")
    empty_cluster.add_worker(environment={"PYTHONPATH": str(copy.parent)})
    with pytest.raises(mrfast.UsageError, match=r"has mrfast build \w+, and the client has"):
        mrfast.run(mrfast.Job(), input_path, cluster=empty_cluster.client)


def test_scheduler_loss_fails_job(empty_cluster, write_file, input_path, tmp_path):
    cluster = empty_cluster
    cluster.add_worker()
    params = {"pids": str(tmp_path / "pids")}
    job = mrfast.submit(
        write_file("job.py", BLOCKING_JOB), input_path, cluster=cluster.address, params=params
    )
    pids = wait_until(lambda: read_pids(tmp_path / "pids"))
    cluster.processes[0].kill()
    with pytest.raises(mrfast.JobError, match="connection to the Dask scheduler was lost"):
        job.result(60)
    wait_until(lambda: not any(map(psutil.pid_exists, pids)))


def test_workers_see_module_globals_assigned_by_job_file(cluster, write_file):
    write_file("cluster_settings.py", "LIMIT = 0")
    source = "import cluster_settings\ncluster_settings.LIMIT = 5\n"
    source += "def mapper(_, line):\n    yield line, cluster_settings.LIMIT"
    process = run_cli(
        "run",
        write_file("job.py", source),
        write_file("in.txt", "a\n"),
        "--cluster",
        cluster.address,
    )
    assert process.stdout == b"a\t5\n", process.stderr
