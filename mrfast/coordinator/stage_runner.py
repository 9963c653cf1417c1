"""Runs the maps, merges and reduces of one Stage.

If a run is lost, the maps that wrote it run again.
"""

from collections.abc import Iterator, Sequence

from mrfast import storage
from mrfast.coordinator.dag_scheduler import StageRunner
from mrfast.coordinator.map_output_tracker import MapOutputTracker
from mrfast.coordinator.split_planner import MapInput, SplitPlanner
from mrfast.coordinator.task_tracker import RunLost, TaskTracker
from mrfast.errors import JobError
from mrfast.formats.input.packed_lists import get_total_size
from mrfast.formats.pairs import PairSplit
from mrfast.options import Options
from mrfast.output.results import StepResult
from mrfast.planner import task_planning
from mrfast.planner.logical_plan import Source
from mrfast.planner.physical_plan import Stage
from mrfast.tasks import Task
from mrfast.tasks.base import TaskResult
from mrfast.tasks.map_task import MapTask
from mrfast.tasks.memory_budget import MemoryBudget
from mrfast.tasks.merge_driver import Merge
from mrfast.tasks.reduce_task import MergeTask, ReduceTask


class MapReduceRunner(StageRunner):
    """Runs the tasks of `stage`.

    `earlier_runners` are the runners of all earlier stages. Chunk files are written to
    `local_directory`.
    """

    result: StepResult  # set by finish_stage()

    def __init__(
        self,
        stage: Stage,
        earlier_runners: Sequence["MapReduceRunner"],
        tracker: TaskTracker,
        budget: MemoryBudget,
        options: Options,
        local_directory: str,
    ) -> None:
        self.step_index = len(earlier_runners)
        self._upstream_runners = {
            source.upstream: earlier_runners[source.upstream]
            for source in stage.sources
            if source.upstream is not None
        }
        self.dependencies = self.producers = list(self._upstream_runners.values())
        self.reads_job_input = any(source.upstream is None for source in stage.sources)
        if stage.is_intermediate or earlier_runners:
            self.error_prefix = f"step {self.step_index + 1}: "
        self._stage = stage
        self._tracker = tracker
        self._budget = budget
        self._split_size = options.split_size
        self._local_directory = local_directory
        self._map_outputs = MapOutputTracker(budget.fan_in, budget.worker_count)
        self._map_tasks: list[MapTask] = []
        self._submitted_bytes = 0
        self._has_more_inputs = True
        self._single_task_cause: str | None = None
        self._unfinished_count = 0  # counts submitted tasks only
        self._finished: dict[str, dict[int, tuple[Task, TaskResult]]] = {
            phase: {} for phase in ("map", "merge", "reduce")
        }

    @property
    def is_reading_stream(self) -> bool:
        return self._has_more_inputs

    @property
    def has_local_work(self) -> bool:
        return self._split_planner.has_local_work

    def start_stage(self) -> None:
        inputs = [self._resolve_source(source) for source in self._stage.sources]
        self._split_planner = SplitPlanner(
            inputs, self._stage.split_policy, self._budget, self._split_size, self._local_directory
        )
        self._map_inputs: Iterator[MapInput | None] = iter(self._split_planner)
        collector_class = self._stage.pipeline.collector
        total_size = self._budget.get_spill_buffer_size(
            self._split_planner.input_bytes, with_table=collector_class.has_key_table
        )
        self._spill_buffer_size = total_size // collector_class.spill_buffer_count

    def _resolve_source(self, source: Source) -> MapInput:
        if source.upstream is None:
            return MapInput(self._stage.input_splits[source.input_name], source.input_name)
        name = f"the output of step {source.upstream + 1}"
        parts = self._upstream_runners[source.upstream].result.parts
        return MapInput(
            [PairSplit(name, part.run) for part in parts if part.run], source.input_name
        )

    def submit_ready_tasks(self) -> bool:
        self._submit_new_maps()
        while self._has_unfinished_maps and self._tracker.has_idle_slot:
            if (merge := self._map_outputs.plan_early_merge()) is None:
                break
            self._submit_merges([merge])
        if self._has_more_inputs or self._unfinished_count:
            return True
        shuffle = self._stage.pipeline.shuffle
        if shuffle is None or self._finished["reduce"]:
            return False
        if merges := self._map_outputs.plan_merge_pass():
            self._submit_merges(merges)
        else:
            self._submit_tasks(self._create_reduce_tasks(shuffle.partition_count))
        return True

    @property
    def _has_unfinished_maps(self) -> bool:
        return len(self._finished["map"]) < len(self._map_tasks)

    def _submit_new_maps(self) -> None:
        first_number = len(self._map_tasks)
        target = self._stage.sink if self._stage.pipeline.shuffle is None else None
        for map_input in self._map_inputs:
            if map_input is None:
                break
            splits, input_name = map_input
            number = len(self._map_tasks)
            self._submitted_bytes += get_total_size(splits)
            stage_bytes = self._split_planner.input_bytes
            # The input is a stream, so assume that half of it remains.
            if self._submitted_bytes > stage_bytes:
                stage_bytes = 2 * self._submitted_bytes
            self._map_tasks.append(
                MapTask(
                    self.step_index,
                    number,
                    splits,
                    self._spill_buffer_size,
                    target,
                    input_name,
                    stage_bytes,
                )
            )
        else:
            self._has_more_inputs = False
        self._submit_maps(self._map_tasks[first_number:])

    def _submit_maps(self, tasks: Sequence[MapTask]) -> None:
        for task in tasks:
            self._map_outputs.add_pending_map(task.number)
        self._submit_tasks(tasks)

    def _submit_merges(self, merges: Sequence[Merge]) -> None:
        self._submit_tasks([MergeTask(self.step_index, number, runs) for number, runs in merges])

    def _submit_tasks(self, tasks: Sequence[Task]) -> None:
        self._unfinished_count += len(tasks)
        self._tracker.submit_tasks(tasks)

    def _create_reduce_tasks(self, partition_count: int) -> list[ReduceTask]:
        runs = self._map_outputs.runs
        if partition_count:
            ranges = task_planning.create_partition_ranges(runs, partition_count)
        else:
            total_bytes = sum(run.uncompressed_bytes for run in runs)
            range_count = task_planning.choose_range_count(total_bytes, self._budget.worker_count)
            if self._stage.pipeline.step.reducers == 1:
                range_count = 1
            self._single_task_cause = self._find_single_task_cause() if range_count > 1 else None
            ranges = task_planning.choose_key_ranges(
                runs, 1 if self._single_task_cause else range_count
            )
        runs = [run._replace(samples=()) for run in runs]
        stage_bytes = sum(keys.size for keys in ranges)
        return [
            ReduceTask(self.step_index, number, runs, keys, self._stage.sink, stage_bytes)
            for number, keys in enumerate(ranges)
        ]

    def _find_single_task_cause(self) -> str | None:
        splits = (split for task in self._map_tasks for split in task.splits)
        has_object_input = any(isinstance(split, PairSplit) for split in splits)
        return self._stage.find_single_task_cause(has_object_input)

    def handle_event(self, task: Task, event: TaskResult | RunLost) -> None:
        if isinstance(event, RunLost):
            self._rerun_lost_maps(event)
            return
        self._unfinished_count -= 1
        self._finished[task.phase][task.number] = task, event
        if isinstance(task, MapTask):
            self._split_planner.complete_task(task.number)
            self._map_outputs.add_map_output(task.number, event.runs)
        elif isinstance(task, MergeTask):
            self._map_outputs.complete_merge(task.number, event.runs[0])

    def _rerun_lost_maps(self, lost: RunLost) -> None:
        loss = self._map_outputs.drop_lost_file(lost.path)
        if consumed := self._split_planner.consumed_tasks.intersection(loss.maps):
            name = self._map_tasks[min(consumed)].splits[0].name
            raise JobError(f"{lost.reason}, and {name} was read as a stream; run the job again")

        # Finished reduces are stale too, since a nondeterministic mapper may write other pairs.
        def is_stale(task: Task) -> bool:
            if task.step != self.step_index:
                return False
            numbers = loss.maps if isinstance(task, MapTask) else loss.merges
            return isinstance(task, ReduceTask) or task.number in numbers

        self._unfinished_count -= self._tracker.cancel_tasks(is_stale, lost.reason)
        self._tracker.record_failure(self._map_tasks[loss.failed_map], lost.reason)
        for finished in self._finished.values():
            for task, result in list(finished.values()):
                if is_stale(task):
                    del finished[task.number]
                    self._tracker.discard_result(task, result, lost.reason)
        self._submit_maps([self._map_tasks[number] for number in loss.maps])

    def finish_stage(self) -> None:
        self._map_outputs.remove_files()
        maps, merges, reduces = (
            [finished[number][1] for number in sorted(finished)]
            for finished in self._finished.values()
        )
        counters = self._tracker.count_attempts(self.step_index)
        for result in (*maps, *merges, *reduces):
            counters.update(result.counters)
        counters["BYTES_WRITTEN"] = sum(result.bytes_written for result in reduces or maps)
        if reduces:
            counters["REDUCE_SHUFFLE_BYTES"] = sum(
                run.uncompressed_bytes for run in self._map_outputs.runs
            )
        if merges:
            counters["MERGE_PASSES"] = self._map_outputs.pass_count
        self.result = StepResult(counters, maps, reduces, self._single_task_cause)
        # The runner outlives its stage, so it must not retain the splits of the tasks.
        self._map_tasks, self._finished = [], {}

    def remove_intermediate_files(self) -> None:
        for part in self.result.parts if self._stage.is_intermediate else ():
            storage.remove_temporary_file(part.path)
