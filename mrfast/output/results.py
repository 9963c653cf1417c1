"""The results of attempts, steps and outputs, from which the commit and the report are built."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from mrfast.tasks.base import OutputPart, TaskResult
from mrfast.tasks.function_runner import FunctionStatistics


class StepResult(NamedTuple):
    counters: Counter[str]  # only the built-in counters
    map_results: list[TaskResult]  # the results of the successful attempts, by task number
    reduce_results: list[TaskResult]
    single_task_cause: str | None  # why reduce work that is large enough to split was not split

    @property
    def parts(self) -> list[OutputPart]:
        return [result.part for result in (*self.map_results, *self.reduce_results) if result.part]

    @property
    def user_counters(self) -> Counter[str]:
        counters: Counter[str] = Counter()
        for result in (*self.map_results, *self.reduce_results):
            counters.update(result.user_counters)
        return counters

    @property
    def function_statistics(self) -> dict[str, FunctionStatistics]:
        """The statistics of each user function, summed over the tasks."""
        by_role: dict[str, list[FunctionStatistics]] = {}
        for result in (*self.map_results, *self.reduce_results):
            for role, statistics in result.function_statistics.items():
                by_role.setdefault(role, []).append(statistics)
        return {role: _sum_statistics(tasks) for role, tasks in by_role.items()}


def _sum_statistics(tasks: Sequence[FunctionStatistics]) -> FunctionStatistics:
    """Sum the function statistics of `tasks`.

    Each reason is taken from the first task that reports that reason.
    """
    call_counts: Counter[str] = Counter()
    for task in tasks:
        call_counts.update(task.call_counts)
    return FunctionStatistics(
        call_counts,
        next(filter(None, (task.fallback_reason for task in tasks)), None),
        sum(task.machine_code_count for task in tasks),
        sum(task.compilation_count for task in tasks),
        sum(task.cache_hit_count for task in tasks),
        next(filter(None, (task.jit_failure_reason for task in tasks)), None),
    )


class AttemptRecord(NamedTuple):
    """One task attempt in the report. docs/report.md explains the fields."""

    step: int
    phase: str
    task: int
    attempt: int
    worker: int
    start: float
    end: float
    state: str  # succeeded, failed or discarded
    reason: str | None
    bytes_read: int
    bytes_written: int = 0
    spills: int = 0
    cpu_seconds: float | None = None
    peak_memory: int | None = None


class OutputManifest(NamedTuple):
    """The files of one finished output. `parts` is never empty."""

    parts: Sequence[OutputPart]
    suffix: str
    metadata: Mapping[str, Any]  # the report's `output` entry, which OutputReader needs
