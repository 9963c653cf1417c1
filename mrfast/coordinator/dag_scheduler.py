"""The scheduling loop, which runs any DAG of stages.

A stage starts when its dependencies have finished, so independent branches share the slots. The
intermediate files of a stage are removed when its last consumer has finished.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from mrfast.coordinator.task_tracker import RunLost, TaskTracker
from mrfast.errors import JobError
from mrfast.tasks import Task
from mrfast.tasks.base import TaskResult


class StageRunner(ABC):
    """The state machine of one stage. No method waits for a task."""

    # The `step` of this stage's tasks; distinct among stages that can run concurrently.
    step_index: int
    error_prefix = ""
    dependencies: Sequence["StageRunner"] = ()  # the stages that must finish first
    producers: Sequence["StageRunner"] = ()  # the dependencies whose intermediate files it reads
    reads_job_input = False

    @property
    def is_reading_stream(self) -> bool:
        """Whether the coordinator has an input of this stage open, to cut it into chunks."""
        return False

    @property
    def has_local_work(self) -> bool:
        """Whether submit_ready_tasks() can make progress before any task has finished."""
        return False

    @abstractmethod
    def start_stage(self) -> None: ...

    @abstractmethod
    def submit_ready_tasks(self) -> bool:
        """Submit the ready tasks.

        Return False if the stage is complete, which means that all its tasks have finished and no
        more will follow.
        """

    @abstractmethod
    def handle_event(self, task: Task, event: TaskResult | RunLost) -> None: ...

    @abstractmethod
    def finish_stage(self) -> None: ...

    @abstractmethod
    def remove_intermediate_files(self) -> None:
        """Remove this stage's intermediate files.

        The scheduler calls this method once, when the stage and all of its consumers have finished.
        """


class DagScheduler:
    def __init__(self, stages: Sequence[StageRunner], tracker: TaskTracker) -> None:
        self._tracker = tracker
        self._unfinished = list(stages)
        self._running: dict[int, StageRunner] = {}  # keyed by `step_index`
        # A stage's files have one reference from the stage itself and one from each consumer.
        self._reference_counts = Counter(
            owner for stage in stages for owner in (stage, *stage.producers)
        )

    def run(self) -> None:
        while self._unfinished:
            for stage in self._unfinished.copy():
                with _add_error_prefix(stage.error_prefix):
                    self._advance_stage(stage)
            if self._running:
                self._dispatch_events()

    def _advance_stage(self, stage: StageRunner) -> None:
        if self._running.get(stage.step_index) is not stage:
            if not self._can_start(stage):
                return
            self._running[stage.step_index] = stage
            stage.start_stage()
        if not stage.submit_ready_tasks():
            self._finish_stage(stage)

    def _can_start(self, stage: StageRunner) -> bool:
        if any(dependency in self._unfinished for dependency in stage.dependencies):
            return False
        # The memory budget covers the buffers and the decompressor of only one open stream.
        is_stream_open = any(other.is_reading_stream for other in self._running.values())
        return not (stage.reads_job_input and is_stream_open)

    def _finish_stage(self, stage: StageRunner) -> None:
        self._tracker.publish_progress()
        stage.finish_stage()
        del self._running[stage.step_index]
        self._unfinished.remove(stage)
        for owner in (stage, *stage.producers):
            self._reference_counts[owner] -= 1
            if not self._reference_counts[owner]:
                owner.remove_intermediate_files()

    def _dispatch_events(self) -> None:
        block = not any(stage.has_local_work for stage in self._running.values())
        for task, event in self._tracker.poll_events(self._create_error_context, block=block):
            with self._create_error_context(task):
                self._running[task.step].handle_event(task, event)

    def _create_error_context(self, task: Task) -> AbstractContextManager[None]:
        return _add_error_prefix(self._running[task.step].error_prefix)


@contextmanager
def _add_error_prefix(prefix: str) -> Iterator[None]:
    try:
        yield
    except JobError as error:
        if prefix:
            error.args = (f"{prefix}{error}",)
        raise
