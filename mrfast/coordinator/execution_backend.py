"""Selects where a job's tasks run: locally, in slots that a scheduler grants, or on Dask."""

from typing import Protocol

from mrfast.executors.base import Executor
from mrfast.executors.local import LocalExecutor
from mrfast.options import Options
from mrfast.planner.logical_plan import LogicalPlan
from mrfast.progress import JobControl
from mrfast.scheduler import find_socket
from mrfast.tasks.base import JobContext
from mrfast.tasks.memory_budget import MemoryBudget, make_budget


class ExecutionBackend(Protocol):
    budget: MemoryBudget

    def create_executor(self, job_context: JobContext) -> Executor: ...

    def close(self) -> None: ...


class LocalBackend:
    def __init__(self, options: Options) -> None:
        self.budget = make_budget(options)

    def create_executor(self, job_context: JobContext) -> Executor:
        return LocalExecutor(job_context)

    def close(self) -> None:
        """This backend has no resources to release."""


def connect_shared_backend(
    plan: LogicalPlan, options: Options, control: JobControl
) -> ExecutionBackend | None:
    """Return the Dask or scheduler backend, or None if the job uses neither."""
    if options.cluster is not None:
        from mrfast.executors.dask import DaskBackend

        return DaskBackend(options, control)
    if path := find_socket():
        from mrfast.scheduler.backend import SchedulerBackend
        from mrfast.scheduler.protocol import Connection

        try:
            return SchedulerBackend(Connection.open(path), plan, options, control)
        except (ConnectionRefusedError, FileNotFoundError):
            pass  # a killed scheduler leaves a stale socket
        except OSError as error:
            control.report_warning(
                f"running without the scheduler at {path}: {error.strerror or error}"
            )
    if options.queue is not None:
        control.report_warning(f"no scheduler runs, so the queue {options.queue} does not apply")
    return None
