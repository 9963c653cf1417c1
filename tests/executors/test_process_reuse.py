"""A worker process is reused only if its previous attempt changed no process state."""

import os
import signal
import threading
from collections import Counter

import pytest

import mrfast
from mrfast import Job
from mrfast.executors.local import LocalExecutor
from mrfast.tasks.memory_budget import MemoryBudget
from tests.faults.fault_injection import run_with_executor

LINE_COUNT = 12
seen = []


def mapper(_, line):
    yield line, 1


def reducer(key, values):
    yield key, sum(values)


@pytest.fixture
def input_path(write_file):
    return write_file("in.txt", b"a\nb\n" * (LINE_COUNT // 2))


def run_counting_processes(job, input_path, before_start=lambda executor: None, **options):
    """Run one task per line. Return the pairs, the summary and the process count."""
    started = []

    class CountingExecutor(LocalExecutor):
        def start_attempt(self, attempt):
            before_start(self)
            super().start_attempt(attempt)

        def _start_process(self, attempt):
            started.append(attempt)
            super()._start_process(attempt)

    budget = MemoryBudget(worker_count=1, task_memory=1 << 20, fan_in=100)
    pairs, summary = run_with_executor(
        job, input_path, executor=CountingExecutor, budget=budget, split_size=2, **options
    )
    return pairs, summary, len(started)


@pytest.mark.unsanitized
def test_compiled_tasks_reuse_process_with_separate_counters(input_path):
    def count_lines(_, line):
        mrfast.count("lines")
        yield line, 1

    pairs, summary, process_count = run_counting_processes(
        Job(mapper=count_lines, reducer=reducer), input_path
    )
    assert (pairs, process_count) == ([("a", 6), ("b", 6)], 1)
    assert summary.user_counters == Counter(lines=LINE_COUNT)


def test_each_task_sees_its_partition_index(input_path):
    job = Job(mapper=lambda *_: [(mrfast.task().partition, None)])
    assert [key for key, _ in run_counting_processes(job, input_path)[0]] == list(range(LINE_COUNT))


def record_call(*_):
    seen.append(1)
    return 0


def emit_seen_count(_, line):
    yield line, len(seen)


def emit_count_and_append(_, line):
    count = len(seen)
    seen.append(1)
    yield line, count


@pytest.mark.parametrize(
    "attributes",
    [
        {"mapper": emit_count_and_append},
        {"mapper": emit_seen_count, "mapper_final": lambda: seen.append(1)},
        {"mapper": emit_seen_count, "partitioner": record_call, "reducers": 2},
    ],
)
@pytest.mark.parametrize("no_compile", [False, True])
def test_map_tasks_do_not_share_state(input_path, attributes, no_compile):
    pairs, _, _ = run_counting_processes(Job(**attributes), input_path, no_compile=no_compile)
    assert [value for _, value in pairs] == [0] * LINE_COUNT


def test_reduce_tasks_do_not_share_state(input_path):
    def emit_seen_count_by_key(key, values):
        yield key, len(seen)

    job = Job(
        mapper=lambda offset, _: [(offset, 0)],
        reducer=emit_seen_count_by_key,
        reducer_init=lambda: seen.append(1),
    )
    assert {value for _, value in run_counting_processes(job, input_path, reducers=4)[0]} == {1}


@pytest.mark.parametrize("uses_thread", [False, True])
def test_death_of_idle_worker_loses_no_result(input_path, uses_thread):
    def kill_idle_workers(executor):
        for pipe in executor._idle:
            os.kill(executor._processes[pipe].pid, signal.SIGKILL)

    pairs = []

    def run_job():
        pairs.extend(
            run_counting_processes(
                Job(mapper=mapper, reducer=reducer), input_path, kill_idle_workers
            )[0]
        )

    if uses_thread:
        thread = threading.Thread(target=run_job)
        thread.start()
        thread.join()
    else:
        run_job()
    assert pairs == [("a", 6), ("b", 6)]


def test_task_larger_than_pipe_buffer_starts_new_process(write_file):
    files = [write_file(f"{'long' * 50}/{number}", b"a\n") for number in range(600)]
    budget = MemoryBudget(worker_count=1, task_memory=1 << 20, fan_in=100)
    job = Job(mapper=mapper, reducer=reducer)
    assert run_with_executor(job, files, budget=budget, split_size=5 << 20)[0] == [("a", 600)]
