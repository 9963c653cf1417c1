"""End-to-end tests: a stateful reducer gets one task, and a stateless reducer gets several."""

import json
from pathlib import Path

import pytest

import mrfast
from mrfast.job import loader
from mrfast.planner.reducer_state import find_single_task_cause
from tests.support import ROOT, read_parts, run_cli

KEY_COUNT = 60_000  # enough shuffled bytes for several reduce tasks
MAPPER = """
def mapper(offset, line):
    yield line, 1
"""
FIRST_TEN = f"""{MAPPER}
class State:
    __slots__ = ("first",)

STATE = State()
STATE.first = []

def reducer(key, values):
    if len(STATE.first) < 10:
        STATE.first.append(key)
        yield key, sum(values)
"""
STATELESS = f"""
from dataclasses import dataclass

import mrfast
{MAPPER}
NAMES = {{"key0000001": "one"}}

@dataclass
class Total:
    amount: int = 0

def reducer(key, values):
    total, names = Total(), []
    total.amount += sum(values) * mrfast.task().params.get("scale", 1)
    names.append(NAMES.get(key, ""))
    yield key, (total.amount, names)
"""
MRJOB = """
from mrjob.job import MRJob

class Header:
    is_written = False

    def write(self, key, value):
        {}
        return key.encode()

class Job(MRJob):
    OUTPUT_PROTOCOL = Header

    def mapper(self, _, line):
        yield line, 1

    def reducer(self, key, values):
        self.increment_counter("keys", self.options.runner or "")
        yield key, sum(values)

Job.run()
"""


class SerialNumber:
    count = 0

    def get_next(self):
        SerialNumber.count += 1
        return SerialNumber.count


@pytest.fixture
def keys(write_file):
    return write_file("keys.txt", "".join(f"key{number:07d}\n" for number in range(KEY_COUNT)))


def run_job(job, keys):
    """Return the output directory and the report of the only step."""
    output = keys.parent / "out"
    process = run_cli("run", job, keys, "-o", output, "--workers", 2)
    assert process.returncode == 0, process.stderr
    return output, json.loads((output / "_report.json").read_text())["steps"][0]


def test_stateful_reducer_runs_in_one_task_and_the_line_is_named(write_file, keys):
    job = write_file("job.py", FIRST_TEN)
    output, step = run_job(job, keys)
    assert read_parts(output).count(b"\n") == 10
    assert step["single_task_cause"] == "job.py, line 13: the reducer modifies a shared list"
    assert b"One task reduced all keys (job.py, line 13" in run_cli("report", output).stdout
    assert run_cli("explain", job).stdout.decode().splitlines()[-3:] == [
        "reduce phase: one task",
        "  job.py:13: the reducer modifies a shared list",
        "      STATE.first.append(key)",
    ]


def test_stateless_reducer_runs_in_several_tasks(write_file, keys):
    job = write_file("job.py", STATELESS)
    _, step = run_job(job, keys)
    assert (len(step["partitions"]), step["single_task_cause"]) == (2, None)
    assert b"one task" not in run_cli("explain", job).stdout


def test_hook_is_named_as_the_cause(write_file, keys):
    _, step = run_job(
        write_file("job.py", f"{MAPPER}\ndef reducer_final():\n    yield 'end', 0\n"), keys
    )
    assert step["single_task_cause"] == "job.py, line 5: the job has a reducer_final"


def test_state_in_locally_imported_module_forces_one_task(write_file, keys):
    write_file("ids.py", "import itertools\nget_id = itertools.count().__next__\n")
    reducer = "def reducer(key, values):\n    import ids\n    yield ids.get_id(), None\n"
    output, _ = run_job(write_file("job.py", MAPPER + reducer), keys)
    assert list(map(int, read_parts(output).split())) == list(range(KEY_COUNT))


def test_state_in_params_forces_one_task(keys):
    def reducer(key, values):
        mrfast.task().params["seen"].append(key)
        yield len(mrfast.task().params["seen"]), None

    job = mrfast.Job(mapper=lambda offset, line: [(line, 1)], reducer=reducer)
    result = mrfast.run(job, keys, params={"seen": []}, workers=2)
    assert [number for number, _ in result] == list(range(1, KEY_COUNT + 1))


def test_state_in_class_of_object_input_forces_one_task():
    job = mrfast.Job(reducer=lambda key, values: [(value.get_next(), None) for value in values])
    result = mrfast.run(job, [SerialNumber()] * 10_000, workers=2)
    assert [number for number, _ in result] == list(range(1, 10_001))


@pytest.mark.parametrize(("statement", "task_count"), [("pass", 2), ("self.is_written = True", 1)])
def test_stateful_mrjob_output_protocol_forces_one_task(write_file, keys, statement, task_count):
    _, step = run_job(write_file("job.py", MRJOB.format(statement)), keys)
    assert len(step["partitions"]) == task_count


@pytest.mark.parametrize(
    "path",
    sorted((*ROOT.glob("bench/workloads/*.py"), *ROOT.glob("bench/jobs/*.py"))),
    ids=Path.name.fget,
)
def test_benchmark_reducers_without_hooks_are_proven_stateless(path):
    steps = loader.load_job(path).steps
    for count in range(1, len(steps) + 1):
        cause = find_single_task_cause(steps[:count], {})
        assert cause is None or cause.reason.startswith("the job has a reducer_")
