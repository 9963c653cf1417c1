"""A collector receives a mapper's pairs, combines them, and writes to the map task's sink.

    Collector               pairs ------------------------------------------------------> sink
    DeduplicatingCollector  pairs -> filter of repeated keys ---------------------------> sink
    HashTableCollector      pairs -> key table <-> combiner ----------------------------> sink
    SortingCollector        pairs -> key table -> runs -> merge passes -> combiner phase -> sink

Every combiner runs in FunctionRunner.reduce_groups(); the collector decides when. The combiner of a
Job may run any number of times. The combiner of mrjob or Streaming must receive each value exactly
once.
"""

import os
from collections.abc import Callable
from functools import partial

from mrfast import context
from mrfast._native import _core, _loops
from mrfast.tasks import phases
from mrfast.tasks.function_runner import FunctionRunner, find_aggregate_spec, has_combiner
from mrfast.tasks.memory_budget import MemoryBudget
from mrfast.tasks.merge_driver import MergeDriver


class CollectorContext:
    def __init__(
        self,
        runner: FunctionRunner,
        create_combiner_phase: Callable[[], phases.Phase],
        budget: MemoryBudget,
        spill_path: str,
        spill_buffer_size: int,
    ) -> None:
        self.runner = runner  # the mapper phase's runner
        self.create_combiner_phase = create_combiner_phase
        self.budget = budget
        self.spill_path = spill_path
        self.spill_buffer_size = spill_buffer_size


class Collector:
    """Passes every pair to `output`. Create a collector before the mapper's init hook runs.

    The mapper writes to `sink` and closes it. `output` is closed when finish_output() has returned.
    """

    has_key_table = False
    spill_buffer_count = 1  # the map task's spill buffers, including the shuffle's buffer

    def __init__(self, output: _core.Sink, collector_context: CollectorContext) -> None:
        self.sink = output

    def prepare_combiner(self) -> None:
        """Prepare the combiner.

        Call this method after the init hook, since the values that the hook sets are compiled as
        constants.
        """

    def finish_output(self, input_count: int) -> phases.PhaseResult:
        """Write any remaining pairs to `output`.

        `input_count` is the number of pairs that the mapper wrote to `sink`.
        """
        return phases.PhaseResult(input_count, {}, {})


class DeduplicatingCollector(Collector):
    """Drops pairs whose raw key occurred recently. The stage's sink drops the other duplicates."""

    def __init__(self, output: _core.Sink, collector_context: CollectorContext) -> None:
        self.sink = _core.DuplicateFilter(output)


class HashTableCollector(Collector):
    """Groups pairs by key, and runs the combiner whenever the key table needs to free memory."""

    has_key_table = True

    def __init__(self, output: _core.Sink, collector_context: CollectorContext) -> None:
        assert isinstance(output, _core.SpillSink)
        self._runner = runner = collector_context.runner
        # The garbage collector cannot traverse the table, so `combine` must not refer to `self`.
        combine = partial(_combine_groups, runner) if has_combiner(runner.step) else None
        self._table = _core.Collector(output, collector_context.budget.table_memory, combine)
        self._aggregate_spec = find_aggregate_spec(runner.step) if runner.use_compiler else None
        self.sink = self._table

    def prepare_combiner(self) -> None:
        if self._aggregate_spec is not None:
            self._table.enable_aggregation(self._aggregate_spec)
        elif has_combiner(self._runner.step):
            self._runner.compile_once("combiner")

    def finish_output(self, input_count: int) -> phases.PhaseResult:
        if not has_combiner(self._runner.step):
            return super().finish_output(input_count)
        return _create_result(
            input_count, self._table.grouped_pair_count, self._table.combined_value_count
        )


class SortingCollector(HashTableCollector):
    """Sorts all pairs of the task, and then runs one combiner phase on them."""

    spill_buffer_count = 2

    def __init__(self, output: _core.Sink, collector_context: CollectorContext) -> None:
        self._output = output
        self._context = collector_context
        self._path = f"{collector_context.spill_path}-uncombined"
        buffer_size = collector_context.spill_buffer_size
        self._spill = _core.SpillSink(os.fsencode(self._path), buffer_size, 0, None, False)
        super().__init__(self._spill, collector_context)

    def finish_output(self, input_count: int) -> phases.PhaseResult:
        budget, buffer_size = self._context.budget, self._context.spill_buffer_size
        merge_driver = self._merge_spills()
        phase = self._context.create_combiner_phase()
        groups: _core.Groups = _core.MergedGroups(
            merge_driver.runs, b"", None, False, budget.group_window_bytes
        )
        if phase.step.sort_values:
            groups = phases.sort_values(groups, self._path, buffer_size // 2, budget)
        runner = FunctionRunner(
            phase.step,
            self._runner.use_compiler,
            budget.scratch_memory,
            create_jit_settings=self._runner.create_jit_settings,
        )
        result = phases.run_reduce_phase(phase, "combiner", groups, self._output, runner)
        merge_driver.remove_files()
        return _create_result(input_count, input_count, result.output_count)._replace(
            function_statistics=result.function_statistics
        )

    def _merge_spills(self) -> MergeDriver:
        driver = MergeDriver(self._context.budget.fan_in, worker_count=1)
        driver.add_map_output(0, self._spill.runs)
        while merges := driver.plan_merge_pass():
            for number, runs in merges:
                path = os.fsencode(f"{self._path}-{number}")
                run = _core.merge_runs(runs, path, lambda _: _loops.report_progress())
                driver.complete_merge(number, run)
        return driver


def _combine_groups(runner: FunctionRunner, groups: _core.Groups, sink: _core.Sink) -> None:
    if context.named_outputs:  # the combiner may run any number of times, so it gets no routes
        sink = _core.Router(sink, context.NAMED_OUTPUT_MARKER, {})
    runner.reduce_groups("combiner", groups, _loops.Output(sink, check_keys=True), "combiner")


def _create_result(
    input_count: int, combiner_input_count: int, combiner_output_count: int
) -> phases.PhaseResult:
    counters = {
        "COMBINE_INPUT_RECORDS": combiner_input_count,
        "COMBINE_OUTPUT_RECORDS": combiner_output_count,
    }
    output_count = input_count - combiner_input_count + combiner_output_count
    return phases.PhaseResult(output_count, counters, {})
