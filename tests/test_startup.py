"""Start-up costs of a small job: unnecessary imports, and resources leaked by earlier jobs."""

import re
import sys

import pytest

from mrfast.compiler import program
from mrfast.scheduler import backend
from tests.support import CLI_COMMAND, run_command

JOB = """
def mapper(_, line):
    yield line, 1

def reducer(key, values):
    yield key, sum(values)
"""
HEAVY_MODULES = {
    *("asyncio", "cloudpickle", "concurrent", "dask", "dataclasses", "decimal", "fsspec", "json"),
    *("logging", "multiprocessing", "numpy", "pathlib", "psutil", "pyarrow", "rich"),
    *("shutil", "socket", "subprocess", "tempfile", "traceback", "click", "inspect"),
    backend.__name__,
}

REPEATED_RUNS_SCRIPT = """
import gc, os, sys, threading, warnings
import psutil, mrfast
from job import mapper, reducer

warnings.simplefilter("error", ResourceWarning)
if sys.argv[1] == "threads":
    threading.Thread(target=threading.Event().wait, daemon=True).start()

def measure_resources(run_count):
    for _ in range(run_count):
        dict(mrfast.run(mrfast.Job(mapper=mapper, reducer=reducer), "in.txt"))
        dict(mrfast.run("job.py", [(1, 2)]))
    gc.collect()
    process, files = psutil.Process(), os.listdir(os.environ["TMPDIR"])
    return process.num_fds(), len(process.children()), len(sys.modules), files

print(measure_resources(2) == measure_resources(10))
"""


def list_imports(*arguments, cwd):
    """Return the modules that a command and its tasks import and a bare interpreter does not."""

    def trace_imports(*python_arguments):
        process = run_command(sys.executable, "-X", "importtime", *python_arguments, cwd=cwd)
        assert process.returncode == 0, process.stderr
        return set(re.findall(r"(?m)^import time:.*\| +(\S+)$", process.stderr))

    return trace_imports(*arguments) - trace_imports("-c", "")


@pytest.fixture
def job_directory(write_file):
    write_file("job.py", JOB)
    return write_file("in.txt", "a\nb\n").parent


def test_text_job_imports_no_heavy_module(job_directory):
    loaded = list_imports(
        *CLI_COMMAND[1:], "run", "job.py", "in.txt", "-o", "out", cwd=job_directory
    )
    assert "mrfast.coordinator.driver" in loaded
    assert not loaded & HEAVY_MODULES


def test_sort_does_not_load_message_catalogs(job_directory):
    loaded = list_imports(*CLI_COMMAND[1:], "sort", "in.txt", cwd=job_directory)
    assert loaded & {"locale"} <= list_imports("-c", "import click", cwd=job_directory)


def test_library_call_imports_no_heavy_module(job_directory):
    script = "import mrfast; list(mrfast.run('job.py', 'in.txt', progress=True))"
    assert not list_imports("-c", script, cwd=job_directory) & HEAVY_MODULES


def test_sort_does_not_import_compiler(job_directory):
    assert program.__name__ in list_imports(
        *CLI_COMMAND[1:], "run", "job.py", "in.txt", cwd=job_directory
    )
    assert program.__name__ not in list_imports(
        *CLI_COMMAND[1:], "sort", "in.txt", cwd=job_directory
    )


@pytest.mark.parametrize("mode", ["single_thread", "threads"])
def test_repeated_runs_leak_no_resources(job_directory, write_file, mode):
    process = run_command(
        sys.executable, write_file("loop.py", REPEATED_RUNS_SCRIPT), mode, cwd=job_directory
    )
    assert (process.stdout, process.stderr) == (b"True\n", "")
