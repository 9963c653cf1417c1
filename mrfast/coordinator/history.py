"""Records every finished attempt of a job, and the progress of each phase."""

import time
from collections import Counter
from collections.abc import Collection

from mrfast.executors.base import Attempt, Heartbeat
from mrfast.output.results import AttemptRecord
from mrfast.progress import PhaseProgress, Progress
from mrfast.tasks import Task
from mrfast.tasks.base import TaskResult

TaskId = tuple[int, str, int]


def get_task_id(task: Task) -> TaskId:
    return task.step, task.phase, task.number


class RunningAttempt:
    """An attempt that occupies a slot."""

    def __init__(self, attempt: Attempt, slot_index: int, start_time: float) -> None:
        self.attempt = attempt
        self.task_size = attempt.task.size  # cached, since it is a sum over the task's splits
        self.slot_index = slot_index
        self.start_time = start_time
        self.heartbeat = Heartbeat(0, {})
        self.idle_seconds = 0.0  # since the attempt's last event


class _PhaseTotals:
    def __init__(self, start_time: float) -> None:
        self.task_count = self.finished_count = self.total_bytes = self.finished_bytes = 0
        self.start_time = self.end_time = start_time


class JobHistory:
    """Keeps running totals, so that get_progress() need not visit the finished tasks."""

    def __init__(self) -> None:
        self._start_time = time.monotonic()
        self._phases: dict[tuple[int, str], _PhaseTotals] = {}  # keyed by step index and phase
        self._success_indexes: dict[TaskId, int] = {}  # indexes into `attempts`
        self.attempts: list[AttemptRecord] = []
        # The two counters below cover the successful attempts that have not been discarded.
        self.user_counters: Counter[str] = Counter()
        self.skipped_count = 0

    def get_elapsed_seconds(self) -> float:
        return round(time.monotonic() - self._start_time, 4)

    def add_task(self, task: Task) -> None:
        new_totals = _PhaseTotals(self.get_elapsed_seconds())
        totals = self._phases.setdefault((task.step, task.phase), new_totals)
        totals.task_count += 1
        totals.total_bytes += task.size

    def remove_task(self, task: Task) -> None:
        totals = self._phases[task.step, task.phase]
        totals.task_count -= 1
        totals.total_bytes -= task.size

    def record_end(self, running: RunningAttempt, state: str, reason: str | None) -> None:
        task, attempt_number = running.attempt
        self.attempts.append(
            AttemptRecord(
                *get_task_id(task),
                attempt_number,
                running.slot_index,
                running.start_time,
                self.get_elapsed_seconds(),
                state,
                reason,
                running.heartbeat.bytes_read,
            )
        )

    def record_success(self, running: RunningAttempt, result: TaskResult) -> None:
        task = running.attempt.task
        self._success_indexes[get_task_id(task)] = len(self.attempts)
        self.record_end(running, "succeeded", None)
        self.attempts[-1] = self.attempts[-1]._replace(
            bytes_read=result.bytes_read,
            bytes_written=result.bytes_written,
            spills=len(result.runs),
            cpu_seconds=result.counters["CPU_MILLISECONDS"] / 1000,
            peak_memory=result.peak_memory,
        )
        self._update_totals(task, result, 1)
        self.user_counters.update(result.user_counters)

    def record_discard(self, task: Task, result: TaskResult, reason: str) -> None:
        """Undo record_success()."""
        index = self._success_indexes.pop(get_task_id(task))
        self.attempts[index] = self.attempts[index]._replace(state="discarded", reason=reason)
        self._update_totals(task, result, -1)
        self.user_counters.subtract(result.user_counters)

    def _update_totals(self, task: Task, result: TaskResult, sign: int) -> None:
        self.skipped_count += sign * result.skipped.record_count if result.skipped else 0
        totals = self._phases[task.step, task.phase]
        totals.finished_count += sign
        totals.finished_bytes += sign * task.size
        totals.end_time = self.get_elapsed_seconds()

    def get_progress(
        self, running_attempts: Collection[RunningAttempt], queued_count: int
    ) -> Progress:
        now = self.get_elapsed_seconds()
        counters = self.user_counters.copy()
        running_bytes: Counter[tuple[int, str]] = Counter()
        for running in running_attempts:
            task, heartbeat = running.attempt.task, running.heartbeat
            counters.update(heartbeat.counters)
            running_bytes[task.step, task.phase] += min(heartbeat.bytes_read, running.task_size)
        phases = tuple(
            PhaseProgress(
                *key,
                totals.task_count,
                totals.finished_count,
                totals.total_bytes,
                totals.finished_bytes + running_bytes[key],
                (totals.end_time if totals.finished_count == totals.task_count else now)
                - totals.start_time,
            )
            for key, totals in self._phases.items()
        )
        return Progress(phases, len(running_attempts), queued_count, counters, now)
