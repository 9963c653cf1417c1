"""The return type of `mrfast.submit`."""

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import closing
from typing import Any

from mrfast.coordinator.execution_backend import connect_shared_backend
from mrfast.errors import JobCancelled, UsageError
from mrfast.executors import serialization
from mrfast.executors.base import Executor
from mrfast.options import Options
from mrfast.planner.logical_plan import LogicalPlan
from mrfast.progress import JobControl, Progress
from mrfast.result import Result
from mrfast.scheduler import embedded
from mrfast.scheduler.backend import SchedulerBackend
from mrfast.tasks.base import JobContext


class Submission(Future[Result]):
    """A job that runs in the background. As a Future, it supports as_completed() and asyncio.

    The job uses a snapshot of its variables and params from the time of submission.
    """

    def __init__(
        self, run: Callable[..., Result], plan: LogicalPlan, inputs: Sequence[Any], options: Options
    ) -> None:
        super().__init__()
        inherited = plan.capture_process_state(options.params)
        plan = plan._replace(inherited=inherited)
        (plan, params), changes = serialization.take_snapshot(
            (plan, options.params), inherited.scope
        )
        assert plan.inherited is not None
        plan.inherited.module_changes = changes
        options = options._replace(params=params)
        self._control = control = JobControl()
        self._backend = connect_shared_backend(plan, options, control) or SchedulerBackend(
            embedded.connect_embedded_scheduler(), plan, options._replace(queue=None), control
        )
        self._started = threading.Event()
        self._thread = threading.Thread(
            target=self._run_in_thread, args=(run, plan, inputs, options), name="mrfast job"
        )
        self._thread.start()
        try:
            self._started.wait()
        except BaseException:
            self.cancel()
            raise
        if (
            self.done()
            and not self.cancelled()
            and isinstance(error := self.exception(), UsageError)
        ):
            raise error

    def _run_in_thread(self, run: Callable[..., Result], *arguments: object) -> None:
        try:
            with closing(self._backend):
                result = run(
                    *arguments,
                    budget=self._backend.budget,
                    control=self._control,
                    make_executor=self._create_executor,
                )
        except JobCancelled:
            # Only a pending Future can be cancelled, so a Submission never enters the running
            # state.
            super().cancel()
            self.set_running_or_notify_cancel()
        except BaseException as error:
            self.set_exception(error)
        else:
            self.set_result(result)
        finally:
            self._started.set()

    def _create_executor(self, job_context: JobContext) -> Executor:
        executor = self._backend.create_executor(job_context)
        self._started.set()  # the inputs and the output have been validated
        return executor

    @property
    def progress(self) -> Progress:
        """The current task and byte counts of each phase."""
        return self._control.progress

    @property
    def counters(self) -> Counter[str]:
        """The current user counters; after success, all counters of the Result."""
        if self.done() and not self.cancelled() and self.exception() is None:
            return self.result().counters
        return self.progress.counters

    def running(self) -> bool:
        return not self.done()

    def cancel(self) -> bool:
        """Stop the job and wait for its cleanup. Return False if it succeeded or failed instead."""
        self._control.cancel()
        if not self.done():
            self._thread.join()
        return self.cancelled()

    def __repr__(self) -> str:
        state = "cancelled" if self.cancelled() else "finished" if self.done() else "running"
        return f"<mrfast.Submission {state}>"
