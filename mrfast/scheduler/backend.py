"""The scheduler client of a job: it acquires a slot for each attempt and releases it afterwards."""

import os
import sys
import time

from mrfast.errors import PACKAGE_DIRECTORY
from mrfast.executors.base import Attempt, Event, Executor
from mrfast.executors.local import LocalExecutor
from mrfast.options import Options
from mrfast.planner.logical_plan import LogicalPlan
from mrfast.progress import JobControl, Progress
from mrfast.scheduler.protocol import MAX_NAME_LENGTH, Connection
from mrfast.tasks.base import JobContext
from mrfast.tasks.memory_budget import INTERPRETER_BYTES, MIB, MemoryBudget, make_budget

# Slots are reassigned only when tasks end. A CPython mapper processes a split of this size in 1 to
# 2 s.
MAX_SCHEDULED_SPLIT_SIZE = 32 * MIB
STATUS_INTERVAL_SECONDS = 0.5


class SchedulerBackend:
    """A job's registration with a scheduler. It takes ownership of `connection`."""

    def __init__(
        self, connection: Connection, plan: LogicalPlan, options: Options, control: JobControl
    ) -> None:
        self._connection = connection
        self._control = control
        try:
            reply = connection.send_request(
                {"op": "join", "name": _get_job_name(plan), "queue": options.queue}
            )
            self.budget = _compute_budget(options, reply["slots"], reply["slot_memory"])
        except BaseException:
            self.close()
            raise

    def create_executor(self, job_context: JobContext) -> Executor:
        return _ScheduledExecutor(job_context, self._connection, self._control)

    def close(self) -> None:
        self._connection.close()


def _get_job_name(plan: LogicalPlan) -> str:
    """Return the file name of the job's user code, or else the command name."""
    for function in (function for step in plan.steps for function in step):
        code = getattr(function, "__code__", None)
        if code is not None and not code.co_filename.startswith((PACKAGE_DIRECTORY, "<")):
            return str(os.path.basename(code.co_filename)[:MAX_NAME_LENGTH])
    return " ".join(map(os.path.basename, sys.argv[:2]))[:MAX_NAME_LENGTH]


def _compute_budget(options: Options, slots: int, slot_memory: int) -> MemoryBudget:
    """Apply the lower of the job's limits in `options` and the scheduler's limits."""
    workers = min(options.workers or slots, slots)
    memory = workers * slot_memory
    memory = min(options.memory or memory, memory)
    budget = make_budget(options._replace(workers=workers, memory=memory))
    task_memory = min(budget.task_memory, slot_memory - INTERPRETER_BYTES)
    return budget._replace(task_memory=task_memory, max_split_size=MAX_SCHEDULED_SPLIT_SIZE)


class _ScheduledExecutor(LocalExecutor):
    """Runs attempts in granted slots.

    If the scheduler exits, the job uses its full worker count.
    """

    def __init__(
        self, job_context: JobContext, connection: Connection, control: JobControl
    ) -> None:
        super().__init__(job_context)
        self._connection = connection
        self._control = control
        self._is_disconnected = False
        self._granted_count = self._released_count = 0
        self._last_status = (0, 0)
        self._next_status_time = 0.0
        self._poller.register(connection)

    @property
    def slots(self) -> int:
        return (
            super().slots if self._is_disconnected else self._granted_count - self._released_count
        )

    def wait_for_events(self, waiting: int, block: bool) -> list[tuple[Attempt, Event]]:
        self._exchange_messages(waiting)
        # Return immediately if a newly granted slot can start a waiting task.
        events = (
            []
            if waiting and self.slots > self._running_count
            else super().wait_for_events(waiting, block)
        )
        self._exchange_messages(None)
        return events

    def _release_slot(self) -> None:
        # The next wait_for_events() reports the release together with the tasks that this attempt
        # has made ready, so the job does not lose its slot between phases.
        self._released_count += 1

    def _exchange_messages(self, waiting: int | None) -> None:
        if self._is_disconnected:
            return
        try:
            if waiting is not None:
                self._send_status(waiting)
            while (message := self._connection.receive_message(0)) is not None:
                self._granted_count = message.get("lent", self._granted_count)
                if message.get("kill"):
                    self._control.cancel()
        except OSError:
            self._is_disconnected = True
            self._poller.unregister(self._connection)
            self._connection.close()
            self._control.report_warning(
                "the scheduler has disconnected; the job continues without it"
            )

    def _send_status(self, waiting: int) -> None:
        requested_count = min(self._running_count + waiting, super().slots)
        self._released_count = max(self._released_count, self._granted_count - requested_count)
        if (
            requested_count,
            self._released_count,
        ) != self._last_status or time.monotonic() >= self._next_status_time:
            phase, fraction_done = _get_current_phase(self._control.progress)
            self._connection.send_message(
                {
                    "wanted": requested_count,
                    "returned": self._released_count,
                    "phase": phase,
                    "done": fraction_done,
                }
            )
            self._last_status = requested_count, self._released_count
            self._next_status_time = time.monotonic() + STATUS_INTERVAL_SECONDS

    def close(self) -> None:
        super().close()
        self._connection.close()  # committing the output needs no slot


def _get_current_phase(progress: Progress) -> tuple[str, float]:
    """Return the name and the completed fraction of the first unfinished phase."""
    for phase in progress.phases:
        if phase.tasks_done < phase.tasks:
            name = f"{phase.phase} {phase.step + 1}" if phase.step else phase.phase
            return name, min(1.0, round(phase.size_done / max(1, phase.size), 4))
    return "", 0.0
