"""A map task: splits -> mapper -> collector -> sorted runs, or a part if there is no shuffle."""

import os
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from mrfast import context
from mrfast._native import _core, _loops
from mrfast.errors import format_short_repr
from mrfast.formats.base import RowGroupFilter, Split
from mrfast.formats.input.decode_memory import set_decode_memory
from mrfast.formats.input.packed_lists import get_total_size
from mrfast.job.spec import Step
from mrfast.storage import get_file_system
from mrfast.tasks.bad_records import SKIPPED_COUNTER, RecordSkipper
from mrfast.tasks.base import (
    JobContext,
    NamedSinks,
    OutputTarget,
    ProgressCounter,
    TaskResult,
    count_spills,
    create_jit_settings,
    describe_part,
)
from mrfast.tasks.collectors import Collector, CollectorContext
from mrfast.tasks.failure import TaskError, TaskFailure, add_error_context
from mrfast.tasks.function_runner import FunctionRunner, run_hook, wrap_partitioner
from mrfast.tasks.phases import Phase, PhaseContext
from mrfast.tasks.pipeline import Shuffle

if TYPE_CHECKING:
    from mrfast.tasks.batch_mapping import BatchMapperSource


class MapTask(NamedTuple):
    step: int  # the index of the stage
    number: int
    splits: Sequence[Split]
    spill_buffer_size: int
    target: OutputTarget | None  # None if the stage has a shuffle
    input_name: str | None = None
    stage_bytes: int = 0  # the input size of all map tasks of the stage

    @property
    def phase(self) -> str:
        return "map"

    @property
    def size(self) -> int:
        return get_total_size(self.splits)

    def __str__(self) -> str:
        suffix = f" and {len(self.splits) - 1} more files" if len(self.splits) > 1 else ""
        return f"map task {self.number} ({self.splits[0] if self.splits else 'no input'}{suffix})"

    def run(self, job: JobContext, attempt_name: str, progress: ProgressCounter) -> TaskResult:
        is_local = job.local_directory is None
        context.temporary_directory = (
            job.spill_directory if is_local else job.local_directory or None
        )
        set_decode_memory(job.budget.decode_memory, job.budget.max_column_memory)
        step, phase_factory, collector_class, shuffle = job.pipelines[self.step]
        step = step.select_input(self.input_name)
        phase_context = PhaseContext(
            "mapper", self.number, attempt_name, job.spill_directory, self.splits
        )
        skipper = None
        if job.max_bad_records:
            skipper = RecordSkipper(job.max_bad_records, phase_context.spill_path)

        named_sinks = NamedSinks(job, attempt_name)
        phase = phase_factory.create_phase(step, phase_context)
        # Unless the reducer receives the keys unchanged, distinct keys may have one encoding.
        keeps_keys = not phase.encodes_keys or phase.step.reducer is not None
        runner = FunctionRunner(
            phase.step,
            job.use_compiler,
            job.budget.scratch_memory,
            self.size,
            may_reorder_keys=shuffle is not None and keeps_keys,
            create_jit_settings=partial(create_jit_settings, job, progress, self.stage_bytes),
        )
        is_arrow_restricted = type(phase) is Phase and self._preload_arrow(job, step)
        path, sink = self._open_sink(shuffle, phase, phase_context)
        collector_context = CollectorContext(
            runner,
            partial(phase_factory.create_phase, step, phase_context._replace(role="combiner")),
            job.budget,
            phase_context.spill_path,
            self.spill_buffer_size,
        )
        collector = collector_class(sink, collector_context)
        mapper_sink = phase.wrap_sink(named_sinks.wrap_sink(collector.sink))
        counters = self._run_mapper(phase, runner, collector, mapper_sink, progress, skipper)
        call_count = counters["MAP_INPUT_RECORDS"] - counters.get("ROW_GROUP_ROWS_SKIPPED", 0)
        statistics = runner.get_statistics(mapper=call_count)
        counters |= phase.finish_phase()
        collected = collector.finish_output(
            counters["MAP_OUTPUT_RECORDS"] - sum(named_sinks.pair_counts)
        )
        counters |= collected.counters

        runs = []
        if isinstance(sink, _core.SpillSink):
            runs = sink.runs
            counters |= count_spills(runs)
            counters["MAP_OUTPUT_MATERIALIZED_BYTES"] = sum(run.stored_bytes for run in runs)
            counters["REDUCE_INPUT_RECORDS"] = collected.output_count
            counters["SPILL_BUFFER_WRAPS"] = sink.wrap_count
        if skipper is not None:
            counters[SKIPPED_COUNTER] = skipper.skipped_count
        return TaskResult(
            counters,
            runs,
            part=describe_part(path, sink) if shuffle is None else None,
            skipped=skipper.skipped if skipper else None,
            function_statistics=statistics | collected.function_statistics,
            named_parts=named_sinks.describe_parts(),
            is_process_reusable=not (phase.modifies_process or is_arrow_restricted)
            and runner.is_process_unchanged("mapper", statistics),
        )

    def _preload_arrow(self, job: JobContext, step: Step) -> bool:
        """Return whether pyarrow has been imported without its support for NumPy."""
        reads_arrow_file = bool(self.splits) and self.splits[0].always_loads_arrow
        if not reads_arrow_file or step.batch_mapper or job.local_directory is not None:
            return False
        from mrfast.tasks.arrow_import import import_arrow_without_numpy

        targets = self.target, *job.named_outputs.values()
        return import_arrow_without_numpy(*step.map_functions, step.combiner, job.params, *targets)

    def _open_sink(
        self, shuffle: Shuffle | None, phase: Phase, phase_context: PhaseContext
    ) -> tuple[str, _core.Sink]:
        """Return the path and the sink of the task's part or runs."""
        if shuffle is None:
            assert self.target is not None
            path = os.path.join(self.target.directory, phase_context.attempt_name)
            return path, self.target.format.create_sink(path)
        return phase_context.spill_path, _core.SpillSink(
            os.fsencode(phase_context.spill_path),
            self.spill_buffer_size,
            shuffle.partition_count,
            phase.partitioner or wrap_partitioner(phase.step.partitioner, shuffle.partition_count),
            shuffle.has_raw_keys,
        )

    def _run_mapper(
        self,
        phase: Phase,
        runner: FunctionRunner,
        collector: Collector,
        sink: _core.Sink,
        progress: ProgressCounter,
        skipper: RecordSkipper | None,
    ) -> dict[str, int]:
        """Run the mapper with its hooks, close `sink`, and return the counters."""
        step = phase.step
        check_keys = self.target is None and not phase.encodes_keys
        output = _loops.Output(
            sink, check_keys=check_keys, check_values=check_keys and step.sort_values
        )
        context.current_task.input_file = self.splits[0].name if self.splits else None
        context.current_task.input_name = self.input_name
        run_hook(step, "mapper_init", output)
        loop = runner.create_map_loop(output)
        collector.prepare_combiner()
        batches = _create_batch_source(step, loop, skipper)
        row_filter = RowGroupFilter(runner.ignores_rows)
        bytes_read = 0
        for split in self.splits:
            if batches is not None:
                source = batches.open(split)
            elif type(phase) is Phase:  # the mapper receives the rows unchanged
                source = split.open_filtered(row_filter)
            else:
                source = phase.wrap_source(split.open())
            progress.track_source(source, bytes_read)
            _map_split(loop, split, source, skipper)
            bytes_read += split.size
        progress.set_bytes_read(bytes_read)
        runner.store_state()
        run_hook(step, "mapper_final", output)
        sink.close()
        record_count = loop.record_count if batches is None else batches.row_count
        counters = {
            "MAP_INPUT_RECORDS": record_count + row_filter.skipped_row_count,
            "MAP_OUTPUT_RECORDS": output.written_count,
            "BYTES_READ": bytes_read,
        }
        if row_filter.skipped_group_count:
            counters["ROW_GROUPS_SKIPPED"] = row_filter.skipped_group_count
            counters["ROW_GROUP_ROWS_SKIPPED"] = row_filter.skipped_row_count
        return counters


def find_changed_input(task: object) -> TaskFailure | None:
    for split in task.splits if isinstance(task, MapTask) else ():
        if split.has_changed():
            return _create_changed_input_failure(split)
    return None


def _create_changed_input_failure(split: Split) -> TaskFailure:
    return TaskFailure(f"the input {split.name} changed or was removed while the job read it")


def _create_batch_source(
    step: Step, loop: _loops.MapLoop, skipper: RecordSkipper | None
) -> "BatchMapperSource | None":
    if step.batch_mapper is None:
        return None
    from mrfast.tasks.batch_mapping import BatchMapperSource

    handle_bad_record = partial(skipper.skip_record, loop) if skipper else None
    return BatchMapperSource(step.batch_mapper, handle_bad_record)


def _map_split(
    loop: _loops.MapLoop, split: Split, source: _core.Source, skipper: RecordSkipper | None
) -> None:
    context.current_task.input_file = split.name
    if skipper is not None:
        loop.skip_bad_records(
            partial(skipper.skip_record, loop, split.name, source), skipper.buffer_path
        )

    def format_location() -> str:
        record = "" if loop.record is None else f"\n  record: {format_short_repr(loop.record)}"
        # Counting the preceding lines of a remote file would download them.
        is_local = get_file_system(split.name).is_local
        get_location = source.get_location if is_local else source.get_cheap_location
        return f" at {split.name}, {get_location(loop.record_index)}".removesuffix(", ") + record

    with add_error_context("map", format_location):
        loop.run(source)
    if split.has_changed():
        raise TaskError(_create_changed_input_failure(split))
