"""`mrfast.run` called from scripts, notebooks and threads."""

import gc
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import mrfast
from mrfast import Job, UsageError
from tests.support import run_command

SCRIPT = """
import dataclasses, sys, threading
import mrfast

print("top of the script")
if sys.argv[1] == "threads":
    threading.Thread(target=threading.Event().wait, daemon=True).start()

@dataclasses.dataclass
class Total:
    amount: int

def make_scaling_mapper(factor):
    return lambda _, line: [(line, factor)]

mapper = make_scaling_mapper(10)
job = mrfast.Job(mapper=mapper, reducer=lambda key, values: [(key, Total(sum(values)))])
print(dict(mrfast.run(job, "in.txt")) == {"a": Total(20), "b": Total(10)})
"""

# IPython stores a cell's source in linecache, without a file.
NOTEBOOK = """
import linecache, threading
import mrfast

threading.Thread(target=threading.Event().wait, daemon=True).start()
cell = "def mapper(_, line):\\n    yield line, 1 // (line != 'b')\\n"
linecache.cache["<cell-1>"] = len(cell), None, cell.splitlines(True), "<cell-1>"
exec(compile(cell, "<cell-1>", "exec"))
try:
    mrfast.run(mrfast.Job(mapper=mapper), "in.txt")
except mrfast.JobError as error:
    print(type(error.__cause__).__name__, error)
"""


@pytest.fixture
def input_path(write_file):
    return write_file("in.txt", b"a\nb\na\n")


@pytest.mark.parametrize("mode", ["single_thread", "threads"])
def test_script_with_closures_needs_no_main_guard(write_file, input_path, mode):
    process = run_command(
        sys.executable, write_file("script.py", SCRIPT), mode, cwd=input_path.parent
    )
    assert (process.stdout, process.stderr) == (b"top of the script\nTrue\n", "")


def test_error_in_notebook_cell_shows_its_source(input_path):
    output = run_command(sys.executable, "-c", NOTEBOOK, cwd=input_path.parent).stdout.decode()
    assert output.startswith("ZeroDivisionError")
    assert "in.txt, line 2" in output
    assert "yield line, 1 // (line != 'b')" in output


def test_concurrent_runs_in_threads_are_independent(input_path):
    def run_job(number):
        return dict(mrfast.run(Job(mapper=lambda _, line: [(line, number)]), input_path))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run_job, range(8))) == [{"a": n, "b": n} for n in range(8)]


def test_workers_inherit_working_directory_and_environment(input_path, monkeypatch):
    import os

    job = Job(mapper=lambda *_: [(os.getcwd(), os.environ["MARK"])])
    for directory in (input_path.parent, input_path.parent.parent):
        monkeypatch.chdir(directory)
        monkeypatch.setenv("MARK", directory.name)
        with ThreadPoolExecutor(1) as pool:
            assert dict(pool.submit(mrfast.run, job, input_path).result()) == {
                str(directory): directory.name
            }


def test_unpicklable_job_raises_usage_error(input_path):
    lock = threading.Lock()
    job = Job(mapper=lambda *_: [(lock.locked(), 1)])
    with ThreadPoolExecutor(1) as pool, pytest.raises(UsageError, match="belong in mapper_init"):
        pool.submit(mrfast.run, job, input_path).result()


def test_result_is_reiterable_and_close_removes_its_files(input_path, spill_directory):
    with mrfast.run(Job(), input_path) as result:
        assert list(result) == list(result) == [(0, "a"), (2, "b"), (4, "a")]
        assert list(spill_directory.iterdir())
    assert not list(spill_directory.iterdir())
    with pytest.raises(UsageError, match="closed"):
        list(result)


def test_iterator_keeps_result_files_alive(input_path, spill_directory):
    pairs = iter(mrfast.run(Job(), input_path, split_size=2))
    gc.collect()
    assert len(list(pairs)) == 3
    del pairs
    gc.collect()
    assert not list(spill_directory.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"memroy": "1G"}, "unknown option 'memroy'"),
        ({"memory": "lots"}, "memory: 'lots' is not a size"),
        ({"memory": 512}, "below the minimum"),
        ({"workers": 0}, "workers: 0 is not an integer"),
        ({"reducers": 10**6}, "reducers must be"),
    ],
)
def test_invalid_option_raises_usage_error(input_path, options, message):
    with pytest.raises(UsageError, match=message):
        mrfast.run(Job(), input_path, **options)


def test_large_values_keep_input_order():
    pairs = [(number % 7, f"{number:05}" * 400) for number in range(2000)]
    job = mrfast.Job(mapper=lambda _, pair: [pair], reducer=lambda key, texts: [(key, list(texts))])
    result = mrfast.run(job, pairs, workers=1)
    assert dict(result) == {key: [text for _, text in pairs[key::7]] for key in range(7)}
    assert result.counters["SPILLED_RECORDS"] > 1000
