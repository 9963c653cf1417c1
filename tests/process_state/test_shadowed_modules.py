"""Files in a job's directory that have the names of standard modules."""

import sys
from importlib.util import find_spec

import pytest

from mrfast.compiler.jit.code_cache import DIRECTORY_VARIABLE
from tests.support import make_child_environment, run_cli, run_command

JOB = """
def mapper(_, line):
    yield line, len(line)

def reducer(key, values):
    yield key, sum(values)
"""
START_THREAD = """
import threading
threading.Thread(target=threading.Event().wait, daemon=True).start()
"""


@pytest.fixture
def shadowed_directory(write_file):
    """A job directory in which every standard module has a namesake that exits on import."""
    for name in filter(find_spec, sys.stdlib_module_names):
        write_file(f"jobs/{name}.py", f"import os; os.write(2, b'shadowed {name}'); os._exit(3)")
    return write_file("in.txt", "ab\n" * 100_000).parent


@pytest.fixture
def environment(tmp_path):
    """Enables the JIT with an empty code cache, so that a job imports LLVM."""
    return make_child_environment(MRFAST_JIT="eager", **{DIRECTORY_VARIABLE: f"{tmp_path}/cache"})


@pytest.mark.parametrize("prologue", ["", START_THREAD], ids=["fork", "fork_server"])
@pytest.mark.parametrize("output", ["out", "out.parquet", "out.jsonl.gz"])
def test_command_imports_standard_modules(
    shadowed_directory, environment, write_file, prologue, output
):
    job = write_file("jobs/job.py", prologue + JOB)
    process = run_cli(
        "run", job, "in.txt", "-q", "-o", output, cwd=shadowed_directory, env=environment
    )
    assert (process.returncode, process.stderr) == (0, "")
    assert any((shadowed_directory / "cache").iterdir())


@pytest.mark.parametrize("prologue", ["", START_THREAD], ids=["fork", "fork_server"])
def test_library_call_imports_standard_modules(
    shadowed_directory, environment, write_file, prologue
):
    write_file("jobs/job.py", JOB)
    script = f"{prologue}\nimport mrfast; print(dict(mrfast.run('jobs/job.py', 'in.txt')))"
    process = run_command(sys.executable, "-c", script, cwd=shadowed_directory, env=environment)
    assert (process.stdout, process.stderr) == (b"{'ab': 200000}\n", "")
    assert any((shadowed_directory / "cache").iterdir())


@pytest.mark.parametrize("name", ["copy", "inspect", "platform", "uuid"])
def test_job_file_imports_its_reserved_namesake(write_file, name):
    source = f"import {name}\ndef mapper(_, line): yield line, {name}.__file__ == __file__"
    process = run_cli("run", write_file(f"{name}.py", source), write_file("in.txt", "a\n"), "-q")
    assert (process.stdout.lower(), process.stderr) == (b"a\tfalse\n", "")


@pytest.mark.parametrize("prologue", ["", START_THREAD], ids=["fork", "fork_server"])
def test_job_imports_and_unpickles_its_own_module(write_file, prologue):
    write_file("wave.py", "class Sample:\n    size = 7")
    source = """
def mapper(_, line):
    import wave
    yield line, wave.Sample()

def reducer(key, values):
    yield key, sum(value.size for value in values)
"""
    job = write_file("job.py", prologue + source)
    process = run_cli("run", job, write_file("in.txt", "a\n"), "-q")
    assert (process.stdout, process.stderr) == (b"a\t7\n", "")


@pytest.mark.parametrize("name", ["logging", "random"])
def test_job_module_is_not_used_as_its_standard_namesake(write_file, name):
    write_file(f"jobs/{name}.py", "SIZE = 7")
    job = write_file("jobs/job.py", f"import {name}\ndef mapper(_, line): yield line, {name}.SIZE")
    input_path = write_file("in.txt", "a\n")
    process = run_cli("run", job, input_path, "-q")
    assert (process.stdout, process.stderr) == (b"a\t7\n", "")
    script = "import mrfast, sys; print(list(mrfast.run(*sys.argv[1:])))"
    process = run_command(sys.executable, "-c", script, job, input_path)
    assert (process.stdout, process.stderr) == (b"[('a', 7)]\n", "")
