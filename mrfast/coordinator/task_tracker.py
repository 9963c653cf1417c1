"""Fills the executor's slots with tasks, and retries the attempts that die or time out."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import NamedTuple

from mrfast.context import COUNTER_LIMIT_MESSAGE, MAX_COUNTERS
from mrfast.coordinator.history import JobHistory, RunningAttempt, TaskId, get_task_id
from mrfast.errors import JobError
from mrfast.executors.base import Attempt, Event, Executor, Heartbeat, WorkerDied
from mrfast.options import Options
from mrfast.progress import JobControl, log_info
from mrfast.tasks import Task, bad_records
from mrfast.tasks.base import TaskResult
from mrfast.tasks.failure import TaskFailure
from mrfast.tasks.map_task import MapTask, find_changed_input

MAX_ATTEMPTS = 4
PUBLISH_INTERVAL_SECONDS = 0.1
# A longer interval between two polls means that the job was suspended. The excess does not count
# toward the task timeout.
MAX_POLL_INTERVAL_SECONDS = 0.5


class RunLost(NamedTuple):
    """A task could not read `path`, a file that contains some of its input runs."""

    path: bytes
    reason: str


class TaskTracker:
    """Handles tasks and their results, never records.

    `remove_attempt_files` is called for each attempt that failed or was discarded.
    """

    def __init__(
        self,
        executor: Executor,
        control: JobControl,
        history: JobHistory,
        options: Options,
        remove_attempt_files: Callable[[Attempt], None],
    ) -> None:
        self._executor = executor
        self._control = control
        self._history = history
        self._timeout = options.task_timeout
        self._max_bad_records = options.max_bad_records
        self._remove_attempt_files = remove_attempt_files
        self._queue: deque[Task] = deque()
        self._running: dict[str, RunningAttempt] = {}  # keyed by attempt name
        self._start_counts: Counter[TaskId] = Counter()
        self._failure_counts: Counter[TaskId] = Counter()
        self._successful_attempts: dict[TaskId, Attempt] = {}
        self._last_poll_time = self._last_publish_time = history.get_elapsed_seconds()

    @property
    def has_idle_slot(self) -> bool:
        return len(self._queue) + len(self._running) < self._executor.slots

    def submit_tasks(self, tasks: Iterable[Task]) -> None:
        # The largest tasks start first, so that the last tasks to finish are short.
        for task in sorted(tasks, key=lambda task: -task.size):
            self._queue.append(task)
            self._history.add_task(task)

    def cancel_tasks(self, predicate: Callable[[Task], bool], reason: str) -> int:
        """Cancel the queued and running tasks that match `predicate`, and return their number."""
        cancelled = list(filter(predicate, self._queue))
        self._queue = deque(task for task in self._queue if not predicate(task))
        for running in list(self._running.values()):
            if predicate(running.attempt.task):
                self._kill_attempt(running, "discarded", reason)
                cancelled.append(running.attempt.task)
        for task in cancelled:
            self._history.remove_task(task)
        return len(cancelled)

    def discard_result(self, task: Task, result: TaskResult, reason: str) -> None:
        """Undo the success of `task`, so that it can be submitted again."""
        self._history.record_discard(task, result, reason)
        self._history.remove_task(task)
        self._remove_attempt_files(self._successful_attempts.pop(get_task_id(task)))

    def record_failure(self, task: Task, reason: str) -> None:
        """Record a failure of `task`. Raise JobError if it has now failed MAX_ATTEMPTS times."""
        self._failure_counts[get_task_id(task)] += 1
        if self._failure_counts[get_task_id(task)] == MAX_ATTEMPTS:
            raise JobError(f"{task} failed {MAX_ATTEMPTS} times: {reason}")
        self._control.report_warning(f"{task} runs again: {reason}")

    def count_attempts(self, step_index: int) -> Counter[str]:
        """Return the TOTAL_LAUNCHED_ and NUM_FAILED_ counters of one stage."""
        counters: Counter[str] = Counter()
        totals = ("TOTAL_LAUNCHED", self._start_counts), ("NUM_FAILED", self._failure_counts)
        for prefix, counts in totals:
            for (task_step, phase, _), count in counts.items():
                if task_step == step_index:
                    counters[f"{prefix}_{phase.upper()}S"] += count
        return counters

    def poll_events(
        self, create_error_context: Callable[[Task], AbstractContextManager[None]], *, block: bool
    ) -> Iterator[tuple[Task, TaskResult | RunLost]]:
        """Fill the free slots, wait less than a second if `block`, and yield the finished tasks.

        A task that is yielded with RunLost still counts as running: the caller must cancel it.
        A JobError that a task causes is raised inside `create_error_context(task)`.
        """
        self._control.raise_if_cancelled()
        while self._queue and len(self._running) < self._executor.slots:
            self._start_attempt(self._queue.popleft())
        events = self._executor.wait_for_events(len(self._queue), block)
        now = self._history.get_elapsed_seconds()
        for attempt_state in self._running.values():
            attempt_state.idle_seconds += min(now - self._last_poll_time, MAX_POLL_INTERVAL_SECONDS)
        self._last_poll_time = now
        for attempt, event in events:
            # The attempt may have been cancelled after it sent the event.
            if running := self._running.get(attempt.name):
                with create_error_context(running.attempt.task):
                    result = self._handle_event(running, event)
                if result is not None:
                    yield running.attempt.task, result
        for running in list(self._running.values()):
            if 0 < self._timeout < running.idle_seconds:
                reason = f"the task made no progress for {self._timeout:g} s (--task-timeout)"
                with create_error_context(running.attempt.task):
                    self._retry_task(running, reason)
        if now - self._last_publish_time >= PUBLISH_INTERVAL_SECONDS:
            self.publish_progress()

    def publish_progress(self) -> None:
        self._last_publish_time = self._history.get_elapsed_seconds()
        progress = self._history.get_progress(self._running.values(), len(self._queue))
        self._control.publish_progress(progress)

    def _start_attempt(self, task: Task) -> None:
        self._start_counts[get_task_id(task)] += 1
        attempt = Attempt(task, self._start_counts[get_task_id(task)])
        used_slots = {running.slot_index for running in self._running.values()}
        slot_index = min(set(range(len(used_slots) + 1)) - used_slots)
        start_time = self._history.get_elapsed_seconds()
        self._running[attempt.name] = RunningAttempt(attempt, slot_index, start_time)
        self._executor.start_attempt(attempt)

    def _handle_event(self, running: RunningAttempt, event: Event) -> TaskResult | RunLost | None:
        attempt, task = running.attempt, running.attempt.task
        running.idle_seconds = 0
        if isinstance(event, Heartbeat):
            running.heartbeat = event
        elif isinstance(event, WorkerDied):
            self._retry_task(running, f"its process {event.reason}")
        elif isinstance(event, TaskFailure):
            path = event.corrupt_path
            if path is None:
                raise (find_changed_input(task) or event).to_job_error()
            if not isinstance(task, MapTask) and any(run.path == path for run in task.runs):
                return RunLost(path, event.message)
            self._retry_task(running, event.message)
        else:
            del self._running[attempt.name]
            self._successful_attempts[get_task_id(task)] = attempt
            self._history.record_success(running, event)
            self._check_limits(event)
            log_info(f"{task} is done")
            return event
        return None

    def _check_limits(self, result: TaskResult) -> None:
        """Check the limits on bad records and counters after a task has returned `result`.

        Each task checks the limits against its own counts, but they apply to the job's totals.
        """
        if result.skipped and self._history.skipped_count > self._max_bad_records:
            message = bad_records.format_limit_error(self._max_bad_records)
            raise JobError(f"{message}; one bad record is at {result.skipped.last_description}")
        if len(self._history.user_counters) > MAX_COUNTERS:
            raise JobError(COUNTER_LIMIT_MESSAGE)

    def _retry_task(self, running: RunningAttempt, reason: str) -> None:
        task = running.attempt.task
        self._kill_attempt(running, "failed", reason)
        # A mapped file that shrinks kills its reader with SIGBUS.
        if failure := find_changed_input(task):
            raise failure.to_job_error()
        self.record_failure(task, reason)
        self._queue.appendleft(task)

    def _kill_attempt(self, running: RunningAttempt, state: str, reason: str) -> None:
        self._executor.kill_attempt(running.attempt)
        del self._running[running.attempt.name]
        self._history.record_end(running, state, reason)
        self._remove_attempt_files(running.attempt)
