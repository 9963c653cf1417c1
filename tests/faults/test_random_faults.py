"""Random jobs under random faults. MRFAST_FAULT_ROUNDS=0:200 overrides the default seed range."""

import os
import random
import signal
from collections import Counter

import pytest

import mrfast
from mrfast.coordinator.driver import run_job
from mrfast.coordinator.task_tracker import MAX_ATTEMPTS
from mrfast.options import parse_options
from mrfast.output.committer import DirectoryOutput
from mrfast.planner.logical_plan import build_logical_plan
from tests.faults import fault_injection
from tests.model import run_model, split_line_records
from tests.support import TINY_BUDGET, read_parts

SEEDS = range(*map(int, os.environ.get("MRFAST_FAULT_ROUNDS", "0:12").split(":")))
MAX_FAULTS = 12


def mapper(offset, line):
    for word in line.split():
        mrfast.count("words")
        yield word, str(offset)


def join_offsets(word, offsets):
    yield word, ",".join(offsets)


def reducer(word, offsets):
    mrfast.count("keys")
    yield from join_offsets(word, offsets)


class RandomFaults:
    def __init__(self, rng):
        self.rng = rng
        self.probability = rng.choice([0.05, 0.15, 0.4])
        self.fault_types = ["kill", "kill", "corrupt", "corrupt", "stop"]
        if rng.random() < 0.3:
            self.fault_types += ["writes", "opens"]
        self.injected = []

    def __call__(self, attempt):
        rng = self.rng
        if len(self.injected) == MAX_FAULTS or rng.random() > self.probability:
            return None
        fault_type = rng.choice(self.fault_types)
        self.injected.append(fault_type)
        if fault_type == "corrupt" and (runs := getattr(attempt.task, "runs", ())):
            corruption = rng.choice(["remove", "truncate", "flip"])
            return fault_injection.corrupt_run(rng.choice(runs), corruption, rng.random())
        if fault_type == "stop":
            self.fault_types.remove("stop")  # each stopped task costs one task timeout
            return fault_injection.schedule_stop, rng.uniform(0, 0.002)
        if fault_type == "writes":
            return fault_injection.limit_file_size, rng.randrange(8000)
        if fault_type == "opens":
            return fault_injection.limit_open_files, rng.randrange(4, 20)
        return fault_injection.schedule_kill, rng.uniform(0.00001, 0.003)


class RecoverableFaults(RandomFaults):
    """Kills the first attempt, and then stays below the limit of attempts for each task."""

    def __init__(self, rng):
        super().__init__(rng)
        self.fault_types = ["kill", "kill", "corrupt", "stop"]
        self.attempt_counts = Counter()

    def __call__(self, attempt):
        task = attempt.task.step, attempt.task.phase, attempt.task.number
        self.attempt_counts[task] += 1
        if self.attempt_counts.total() == 1:
            return signal.raise_signal, signal.SIGKILL
        if self.attempt_counts[task] > 1:
            return None
        fault = super().__call__(attempt)
        if "corrupt" in self.injected:  # one corrupt file can fail an attempt of every reducer
            self.fault_types = [
                fault_type for fault_type in self.fault_types if fault_type != "corrupt"
            ]
        return fault


@pytest.mark.parametrize("seed", SEEDS)
def test_recoverable_faults_do_not_change_output(seed, write_file, tmp_path, spill_directory):
    faults = RecoverableFaults(random.Random(seed))
    assert run_random_job(faults, write_file, tmp_path, spill_directory) is None
    assert max(faults.attempt_counts.values()) > 1


@pytest.mark.parametrize("seed", SEEDS)
def test_failure_is_explained_by_the_injected_faults(seed, write_file, tmp_path, spill_directory):
    faults = RandomFaults(random.Random(seed))
    error = run_random_job(faults, write_file, tmp_path, spill_directory)
    possible_causes = {
        f"failed {MAX_ATTEMPTS} times": len(faults.injected) >= MAX_ATTEMPTS,
        "File too large": "writes" in faults.injected,
        "Too many open files": "opens" in faults.injected,
    }
    assert error is None or any(
        is_possible and cause in error for cause, is_possible in possible_causes.items()
    ), (error, faults.injected)


def run_random_job(faults, write_file, tmp_path, spill_directory):
    """Run a random job, and assert that its output is exact or absent.

    Return the error message if the output is absent.
    """
    rng, message = faults.rng, None
    words = [f"w{n}" for n in range(rng.choice([5, 300, 3000]))]
    lines = [" ".join(rng.choices(words, k=rng.randrange(6))) for _ in range(rng.randrange(900))]
    data = "".join(line + "\n" for line in lines).encode()
    reducers = rng.choice([None, None, 3])
    job = mrfast.Job(mapper=mapper, combiner=rng.choice([None, join_offsets]), reducer=reducer)
    options = {"split_size": rng.choice([900, 3000]), "reducers": reducers, "task_timeout": 0.7}
    options["compress_spills"] = rng.random() < 0.3
    budget = TINY_BUDGET._replace(worker_count=rng.randint(1, 4), fan_in=rng.choice([3, 6, 20]))
    output_directory = tmp_path / "outputs" / "out"
    try:
        summary = run_job(
            build_logical_plan(job),
            [write_file("in.txt", data)],
            parse_options(options),
            DirectoryOutput(str(output_directory), False),
            budget,
            make_executor=fault_injection.create_faulty_executor(faults),
        )
    except mrfast.JobError as error:
        message = str(error)
        assert os.listdir(output_directory.parent) == []
    else:
        pairs = run_model(split_line_records(data), mapper, reducer)
        output_lines = read_parts(output_directory).decode().splitlines()
        assert (sorted(output_lines) if reducers else output_lines) == [
            f"{k}\t{v}" for k, v in pairs
        ]
        counters = summary.counters
        assert counters["MAP_INPUT_RECORDS"] == len(lines)
        assert counters["words"] == counters["MAP_OUTPUT_RECORDS"] == len(data.split())
        assert counters["keys"] == counters["REDUCE_OUTPUT_RECORDS"] == len(pairs)
        assert os.listdir(output_directory.parent) == ["out"]
    assert os.listdir(spill_directory) == []
    return message
