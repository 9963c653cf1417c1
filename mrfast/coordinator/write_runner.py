"""Runs one WriteStage: infers the schema of a table output, and writes its parts."""

from collections import deque
from collections.abc import Sequence
from typing import cast

from mrfast.coordinator.dag_scheduler import StageRunner
from mrfast.coordinator.output_manifests import create_manifest, list_output_parts
from mrfast.coordinator.stage_runner import MapReduceRunner
from mrfast.coordinator.task_tracker import RunLost, TaskTracker
from mrfast.errors import JobError, UsageError
from mrfast.formats.base import Split
from mrfast.formats.pairs import PairSplit
from mrfast.formats.table.schema import infer_schema
from mrfast.formats.tables import TableOutput, TablePart
from mrfast.job.spec import MAIN_OUTPUT
from mrfast.output.results import OutputManifest
from mrfast.output.stored_layout import serialize_layout
from mrfast.planner.physical_plan import WriteStage
from mrfast.planner.task_planning import group_splits
from mrfast.tasks import Task
from mrfast.tasks.base import OutputPart, TaskResult
from mrfast.tasks.memory_budget import INTERPRETER_BYTES, MIN_TASK_MEMORY, MemoryBudget
from mrfast.tasks.write_task import WriteTask


class WriteRunner(StageRunner):
    """Runs the tasks of a WriteStage. The tasks divide the memory of all workers, so the stage
    starts after all earlier stages. With `concatenates_parts`, the parts will be committed as one
    file.

    With `concatenates_parts`, the parts will be committed as one file.
    """

    manifest: OutputManifest  # set by finish_stage()

    def __init__(
        self,
        stage: WriteStage,
        step_runners: Sequence[MapReduceRunner],
        earlier_write_runners: Sequence["WriteRunner"],
        tracker: TaskTracker,
        budget: MemoryBudget,
        *,
        concatenates_parts: bool,
    ) -> None:
        self.step_index = step_runners[-1].step_index
        self.dependencies = [*step_runners, *earlier_write_runners]
        self._stage = stage
        self._format = cast(TableOutput, stage.sink.format)
        self._step_runners = step_runners
        self._earlier_write_runners = tuple(earlier_write_runners)
        self._tracker = tracker
        self._concatenates_parts = concatenates_parts
        total_memory = budget.worker_count * (INTERPRETER_BYTES + budget.task_memory)
        overhead = INTERPRETER_BYTES + self._format.library_bytes
        max_concurrency = total_memory // (overhead + MIN_TASK_MEMORY)
        self._concurrency = max(1, min(budget.worker_count, max_concurrency))
        self._task_memory = total_memory // self._concurrency - overhead
        self._pending: deque[WriteTask] = deque()
        self._unfinished_count = 0  # counts submitted tasks only
        self._results: dict[int, TaskResult] = {}  # keyed by task number

    def start_stage(self) -> None:
        name = self._stage.output_name
        parts = list_output_parts(name, [runner.result for runner in self._step_runners])
        try:
            pair_types = (part.column_type for part in parts if part.column_type)
            self._schema = infer_schema(pair_types, self._format.columns)
        except UsageError as error:
            raise JobError(f"the {name} output cannot be written: {error}") from None
        # The tasks of all write stages have one `step`, so their numbers must be distinct.
        first_number = sum(len(runner._results) for runner in self._earlier_write_runners)
        for index, splits in enumerate(self._group_parts(parts)):
            starts_file = index == 0 or not self._concatenates_parts
            part = TablePart(self._schema, starts_file, self._task_memory)
            number, directory = first_number + index, self._stage.sink.directory
            self._pending.append(
                WriteTask(self.step_index, number, splits, directory, self._format, part)
            )

    def _group_parts(self, parts: Sequence[OutputPart]) -> Sequence[Sequence[Split]]:
        name = f"the {self._stage.output_name} output"
        splits = [PairSplit(name, part.run) for part in parts if part.run]
        if self._concatenates_parts and not self._format.is_concatenable:
            return [splits]
        if self._stage.keeps_partitions:
            return [[split] for split in splits]
        return group_splits([split for split in splits if split.size], self._concurrency, None)

    def submit_ready_tasks(self) -> bool:
        while self._pending and self._unfinished_count < self._concurrency:
            self._tracker.submit_tasks([self._pending.popleft()])
            self._unfinished_count += 1
        return self._unfinished_count > 0

    def handle_event(self, task: Task, event: TaskResult | RunLost) -> None:
        assert isinstance(event, TaskResult), "a write task reads no shuffle runs"
        self._unfinished_count -= 1
        self._results[task.number] = event

    def finish_stage(self) -> None:
        results = [self._results[number] for number in sorted(self._results)]
        parts = [result.part for result in results if result.part]
        self.manifest = create_manifest(self._format, parts, serialize_layout(self._schema))
        if self._stage.output_name == MAIN_OUTPUT:
            bytes_written = sum(result.bytes_written for result in results)
            self._step_runners[-1].result.counters["BYTES_WRITTEN"] = bytes_written

    def remove_intermediate_files(self) -> None:
        """The parts of a write stage are output files, so there is nothing to remove."""
