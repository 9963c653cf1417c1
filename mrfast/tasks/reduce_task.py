"""The tasks that read sorted runs: one merges them into a single run, one reduces a key range."""

import os
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from mrfast._native import _core, _loops
from mrfast._native.callbacks.runs import Run
from mrfast.errors import format_short_repr
from mrfast.tasks import phases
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
from mrfast.tasks.function_runner import FunctionRunner


class KeyRange(NamedTuple):
    lower: bytes = b""  # inclusive
    upper: bytes | None = None  # exclusive; None if unbounded
    size: int = 0  # an estimate, in bytes


class MergeTask(NamedTuple):
    step: int  # the index of the stage
    number: int
    runs: Sequence[Run]

    @property
    def phase(self) -> str:
        return "merge"

    @property
    def size(self) -> int:
        return sum(run.uncompressed_bytes for run in self.runs)

    def __str__(self) -> str:
        return f"merge task {self.number}"

    def run(self, job: JobContext, attempt_name: str, progress: ProgressCounter) -> TaskResult:
        def update_progress(bytes_read: int) -> None:
            progress.set_bytes_read(bytes_read)
            _loops.report_progress()

        path = os.fsencode(os.path.join(job.spill_directory, attempt_name))
        runs = [_core.merge_runs(self.runs, path, update_progress)]
        progress.set_bytes_read(self.size)
        counters = {**count_spills(runs), "MERGED_MAP_OUTPUTS": len(self.runs)}
        return TaskResult(counters, runs, is_process_reusable=True)


class ReduceTask(NamedTuple):
    step: int  # the index of the stage
    number: int
    runs: Sequence[Run]
    keys: KeyRange
    target: OutputTarget
    stage_bytes: int = 0  # the input size of all reduce tasks of the stage

    @property
    def phase(self) -> str:
        return "reduce"

    @property
    def size(self) -> int:
        return self.keys.size

    def __str__(self) -> str:
        return f"reduce task {self.number}"

    def run(self, job: JobContext, attempt_name: str, progress: ProgressCounter) -> TaskResult:
        shuffle = job.pipelines[self.step].shuffle
        assert shuffle is not None
        path = os.path.join(self.target.directory, attempt_name)
        main_sink, named_sinks = self.target.format.create_sink(path), NamedSinks(job, attempt_name)
        sink = named_sinks.wrap_sink(main_sink)
        if shuffle.has_raw_keys:
            result = self._copy_pairs(sink, progress)
        else:
            is_partitioned = shuffle.partition_count > 0
            result = self._reduce_groups(job, attempt_name, is_partitioned, sink, progress)
        return result._replace(
            part=describe_part(path, main_sink), named_parts=named_sinks.describe_parts()
        )

    def _copy_pairs(self, sink: _core.Sink, progress: ProgressCounter) -> TaskResult:
        source = _core.RawMergeSource(self.runs, self.keys.lower, self.keys.upper)
        progress.track_source(source)
        output = _loops.Output(sink)
        _loops.MapLoop(None, output).run(source)
        sink.close()
        return TaskResult({"REDUCE_OUTPUT_RECORDS": output.written_count}, is_process_reusable=True)

    def _reduce_groups(
        self,
        job: JobContext,
        attempt_name: str,
        is_partitioned: bool,
        sink: _core.Sink,
        progress: ProgressCounter,
    ) -> TaskResult:
        pipeline, budget = job.pipelines[self.step], job.budget
        phase_context = phases.PhaseContext(
            "reducer", self.number, attempt_name, job.spill_directory
        )
        phase = pipeline.phase_factory.create_phase(pipeline.step, phase_context)
        merged = _core.MergedGroups(
            self.runs, self.keys.lower, self.keys.upper, is_partitioned, budget.group_window_bytes
        )
        progress.track_source(merged)
        groups: _core.Groups = merged
        if pipeline.step.sort_values:
            memory = budget.get_spill_buffer_size(self.size, with_table=True)
            groups = phases.sort_values(merged, phase_context.spill_path, memory // 2, budget)
        runner = FunctionRunner(
            phase.step,
            job.use_compiler,
            budget.table_memory,
            self.size,
            create_jit_settings=partial(create_jit_settings, job, progress, self.stage_bytes),
        )
        result = phases.run_reduce_phase(phase, "reducer", groups, sink, runner)
        # Encoded keys are arbitrary bytes, which a report cannot show.
        heavy_keys = [] if phase.encodes_keys else merged.heavy_keys
        return TaskResult(
            {**result.counters, "REDUCE_OUTPUT_RECORDS": result.output_count},
            heavy_keys=[(format_short_repr(key), size) for key, size in heavy_keys],
            function_statistics=result.function_statistics,
            is_process_reusable=not phase.modifies_process
            and runner.is_process_unchanged("reducer", result.function_statistics),
        )
