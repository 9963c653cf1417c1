"""Whole jobs in machine code: front ends, executors, the shared cache, signals and limits.

tests/cli/test_report_tiers.py covers `--no-jit`, the report and a missing llvmlite.
"""

import ctypes
import os
import re
import signal
import subprocess
import sys
from collections import Counter

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mrfast
from bench.dask_cluster import DaskCluster
from mrfast.compiler.compiled import JIT_VARIABLE
from mrfast.compiler.jit.code_cache import DIRECTORY_VARIABLE
from tests.support import (
    CLI_COMMAND,
    load_function_statistics,
    make_child_environment,
    read_parts,
    run_cli,
    run_command,
    wait_until,
)

# No fold replaces the combiner, so all three functions run.
FUNCTIONS = """
def mapper({self}_, line):
    checksum = 0
    for letter in line:
        checksum = (checksum * 31 + ord(letter)) % 97
    yield checksum, len(line)

def combiner({self}key, values):
    mask = 0
    for value in values:
        mask ^= value
    yield key, mask

def reducer({self}key, values):
    mask = 0
    for value in values:
        mask ^= value
    yield key, mask
"""
JOB = FUNCTIONS.format(self="")
MRJOB_SCRIPT = "\n    ".join(
    ["from mrjob.job import MRJob\nclass Job(MRJob):", *FUNCTIONS.format(self="self, ").split("\n")]
)
LIBRARY_SCRIPT = """
    import sys, threading
    import mrfast
    from job import combiner, mapper, reducer

    if sys.argv[1] == "fork server":
        threading.Thread(target=threading.Event().wait, daemon=True).start()
    job = mrfast.Job(mapper=mapper, combiner=combiner, reducer=reducer)
    mrfast.run(job, "in.txt", output="out")
"""
LINES = [str(number**3) for number in range(6000)]
# The loop of an odd number never ends.
ENDLESS_JOB = """
    def mapper(offset, line):
        number = int(line)
        while number != 0:
            number = (number - 2) & 0xFFFF
        yield offset, number
"""
FINITE_INPUT = "6\n" * 600
PR_SET_MDWE, PR_GET_MDWE, PR_MDWE_REFUSE_EXEC_GAIN = 65, 66, 1


@pytest.fixture(autouse=True)
def job_directory(monkeypatch, tmp_path, write_file):
    monkeypatch.setenv(JIT_VARIABLE, "eager")
    monkeypatch.setenv(DIRECTORY_VARIABLE, str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    write_file("job.py", JOB)
    write_file("in.txt", "\n".join(LINES))
    return tmp_path


def check_output(output):
    """Assert that `output` has CPython's result of JOB, and return the functions' statistics."""
    namespace, expected = {}, Counter()
    exec(JOB, namespace)
    for line in LINES:
        for key, value in namespace["mapper"](None, line):
            expected[key] ^= value
    actual = [tuple(map(int, line.split())) for line in read_parts(output).splitlines()]
    assert sorted(actual) == sorted(expected.items())
    return load_function_statistics(output)


def run_job(output, *options, **keywords):
    process = run_cli("run", "job.py", "in.txt", "-o", output, *options, **keywords)
    assert process.returncode == 0, process.stderr
    return check_output(output)


def assert_machine_code_ran(functions):
    counts = {name: function["tiers"]["machine_code"] for name, function in functions.items()}
    assert counts.keys() == {"mapper", "combiner", "reducer"}
    assert all(counts.values()), functions


def list_imports(*options):
    command = sys.executable, "-X", "importtime", *CLI_COMMAND[1:], "run", "job.py", "in.txt"
    process = run_command(*command, *options)
    assert process.returncode == 0, process.stderr
    return set(re.findall(r"(?m)^import time:.*\| +(\S+)$", process.stderr))


def test_mrjob_script_runs_machine_code(write_file, tmp_path):
    write_file("job.py", MRJOB_SCRIPT + "\nif __name__ == '__main__':\n    Job.run()\n")
    assert_machine_code_ran(run_job(tmp_path / "out"))


@pytest.mark.parametrize("executor", ["fork", "fork server"])
def test_library_job_runs_machine_code(write_file, tmp_path, executor):
    process = run_command(sys.executable, write_file("main.py", LIBRARY_SCRIPT), executor)
    assert (process.returncode, process.stderr) == (0, "")
    assert_machine_code_ran(check_output(tmp_path / "out"))


def test_dask_worker_runs_machine_code(monkeypatch, tmp_path):
    pytest.importorskip("distributed", reason="`make test-newest` installs no extras")
    monkeypatch.setenv("PYTHONPATH", make_child_environment()["PYTHONPATH"])
    with DaskCluster(1) as cluster:
        assert_machine_code_ran(run_job(tmp_path / "out", "--cluster", cluster.address))


@pytest.mark.parametrize("home", ["writable", "read-only", "not a directory"])
def test_job_with_many_tasks_compiles_each_function_once(monkeypatch, tmp_path, home):
    if home == "read-only" and os.geteuid() == 0:
        pytest.skip("root ignores permissions")
    if home == "not a directory":
        (tmp_path / "home").touch()
    else:
        (tmp_path / "home").mkdir(0o700 if home == "writable" else 0o500)
    monkeypatch.delenv(DIRECTORY_VARIABLE)
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    functions = run_job(tmp_path / "out", "--split-size", "8K", "--workers", "1")
    assert_machine_code_ran(functions)
    assert functions["mapper"]["compilations"] == 1
    assert functions["mapper"]["code_cache_hits"] > 0
    assert os.path.exists(tmp_path / "home/.cache/mrfast") == (home == "writable")
    assert not os.listdir(os.environ["TMPDIR"])


def test_concurrent_jobs_share_one_compilation(tmp_path):
    outputs = [tmp_path / f"out{index}" for index in range(3)]
    processes = [
        subprocess.Popen(
            [*CLI_COMMAND, "run", "job.py", "in.txt", "-q", "-o", output, "--split-size", "8K"],
            env=make_child_environment(),
        )
        for output in outputs
    ]
    assert [process.wait(120) for process in processes] == [0, 0, 0]
    assert sum(check_output(output)["mapper"]["compilations"] for output in outputs) == 1


def test_only_a_cold_cache_imports_llvmlite(tmp_path):
    assert "llvmlite" in list_imports("-o", "cold")
    assert "llvmlite" not in list_imports("-o", "warm")
    assert_machine_code_ran(check_output(tmp_path / "warm"))


def test_small_job_imports_no_jit_module(monkeypatch, tmp_path):
    monkeypatch.delenv(JIT_VARIABLE)
    modules = list_imports("-o", "out")
    assert "mrfast.compiler.program" in modules
    assert not [name for name in modules if name.startswith(("llvmlite", "mrfast.compiler.jit"))]
    assert not (tmp_path / "cache").exists()


def test_job_that_imports_namesakes_of_standard_modules_is_compiled(write_file, tmp_path):
    for name in ("random", "logging", "string"):
        write_file(f"{name}.py", "IS_NAMESAKE = True")
    write_file("job.py", f"import logging, random, string\nassert random.IS_NAMESAKE\n{JOB}")
    assert_machine_code_ran(run_job(tmp_path / "out"))


def test_job_runs_in_the_vm_if_executable_memory_is_denied(tmp_path):
    prctl = ctypes.CDLL(None).prctl
    if prctl(PR_GET_MDWE, 0, 0, 0, 0) < 0:
        pytest.skip("PR_SET_MDWE requires Linux 6.3")
    run_job(tmp_path / "warm")
    mapper = run_job(
        tmp_path / "out", preexec_fn=lambda: prctl(PR_SET_MDWE, PR_MDWE_REFUSE_EXEC_GAIN, 0, 0, 0)
    )["mapper"]
    assert mapper["tiers"] == {"machine_code": 0, "vm": len(LINES), "cpython": 0}
    assert "executable memory" in mapper["jit_failure"]


@pytest.mark.unsanitized
def test_job_compiles_under_small_memory_limit(tmp_path):
    assert_machine_code_ran(run_job(tmp_path / "out", "--memory", "64M"))


def test_schema_changes_between_files(tmp_path):
    def mapper(index, row):
        yield row["name"], row["amount"] * 2

    def reducer(name, amounts):
        yield name, sum(amounts)

    names, amounts = ["a", "b", "é"] * 1000, list(range(-1500, 1500))
    tables = [
        pa.table({"name": names, "amount": pa.array(amounts, pa.int16())}),
        pa.table({"amount": pa.array(amounts, pa.int64()), "name": names}),
        pa.table({"name": names, "amount": pa.array(amounts, pa.float32())}),
    ]
    paths = [tmp_path / f"{index}.parquet" for index in range(len(tables))]
    for table, path in zip(tables, paths, strict=True):
        pq.write_table(table, path)
    job = mrfast.Job(mapper=mapper, reducer=reducer)
    mrfast.run(job, *paths, output=tmp_path / "out", workers=1)
    mrfast.run(job, *paths, output=tmp_path / "cpython", workers=1, no_compile=True)
    assert read_parts(tmp_path / "out") == read_parts(tmp_path / "cpython") != b""
    assert load_function_statistics(tmp_path / "out")["mapper"]["tiers"]["machine_code"] > 6000


def test_error_in_machine_code_names_its_row(tmp_path):
    def mapper(index, row):
        mrfast.count("rows")
        yield index, 10 // row["n"]

    path = tmp_path / "in.parquet"
    pq.write_table(pa.table({"n": [1] * 2500 + [0, 1]}), path)
    with pytest.raises(mrfast.JobError, match=r"(?s)row 2501\b.*ZeroDivisionError"):
        mrfast.run(mrfast.Job(mapper=mapper), path)
    mrfast.run(mrfast.Job(mapper=mapper), path, output=tmp_path / "out", max_bad_records=1)
    assert read_parts(tmp_path / "out").count(b"\n") == 2501
    assert load_function_statistics(tmp_path / "out")["mapper"]["tiers"]["machine_code"] > 2000


@pytest.fixture
def endless_job(write_file, tmp_path):
    """Arguments for a job whose last record loops forever in code from the cache."""
    write_file("job.py", ENDLESS_JOB)
    write_file("in.txt", FINITE_INPUT + "60000\n")
    assert run_cli("run", "job.py", "in.txt", "-o", "warm").returncode == 0
    mapper = load_function_statistics(tmp_path / "warm")["mapper"]
    assert (mapper["compilations"], mapper["tiers"]["machine_code"] > 300) == (1, True)
    write_file("in.txt", FINITE_INPUT + "60001\n")
    return "run", "job.py", "in.txt", "-o", "out"


def test_sigint_stops_an_endless_compiled_loop(endless_job, tmp_path):
    with subprocess.Popen(
        [*CLI_COMMAND, *endless_job],
        env=make_child_environment(),
        stderr=subprocess.PIPE,
        process_group=0,
    ) as process:
        try:
            list_workers = psutil.Process(process.pid).children
            (worker,) = wait_until(
                lambda: [child for child in list_workers() if child.cpu_times().user > 0.5]
            )
            os.killpg(process.pid, signal.SIGINT)
            assert process.wait(10) == 130
            assert process.stderr.read().strip() == b"mrfast: interrupted"
        finally:
            process.kill()
    assert not worker.is_running()
    assert not (tmp_path / "out").exists()


def test_endless_compiled_loop_times_out(endless_job):
    process = run_cli(*endless_job, "--task-timeout", "0.3")
    assert process.returncode == 1
    assert "no progress for 0.3 s" in process.stderr
