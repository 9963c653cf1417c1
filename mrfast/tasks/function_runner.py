"""Connects a step's functions to the native loops. This module runs in a worker process."""

import importlib
import operator
import os
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from mrfast._native import _core, _loops
from mrfast.errors import RecordError, format_short_repr
from mrfast.job.spec import Function, Step
from mrfast.system.garbage_collection import pause_gc
from mrfast.tasks.failure import add_error_context, format_key_location

if TYPE_CHECKING:
    from mrfast.compiler.compiled import CompiledFunction, JitSettings

# The functions of each role that always run in CPython.
_NEVER_COMPILED = {
    "mapper": ("batch_mapper", "mapper_init", "mapper_final", "partitioner"),
    "reducer": ("reducer_init", "reducer_final"),
}


class FunctionStatistics(NamedTuple):
    """How the calls of one user function ran. docs/report.md explains the fields."""

    call_counts: Mapping[str, int]  # keyed by execution mode, without the zero counts
    fallback_reason: str | None = None  # the reason for the first line that did not compile
    machine_code_count: int = 0  # a subset of the calls that finished without a fallback
    compilation_count: int = 0
    cache_hit_count: int = 0
    jit_failure_reason: str | None = None

    @property
    def cpython_count(self) -> int:
        """The number of calls that CPython ran from their start."""
        return self.call_counts.get("replayed", 0) + self.call_counts.get("interpreted", 0)


class FunctionRunner:
    """Runs the functions of one phase, as compiled code where possible if `use_compiler` is true.

    `scratch_bytes` is the memory for the temporaries of one native call. `input_bytes` is 0 if
    unknown. See compile_function() for `may_reorder_keys`. `create_jit_settings` imports the
    compiler, so it is called only if there is a function to compile.
    """

    def __init__(
        self,
        step: Step,
        use_compiler: bool,
        scratch_bytes: int,
        input_bytes: int = 0,
        *,
        may_reorder_keys: bool = True,
        create_jit_settings: "Callable[[], JitSettings | None]",
    ) -> None:
        self.create_jit_settings = create_jit_settings
        self.step = step
        self.use_compiler = use_compiler
        self._scratch_bytes = scratch_bytes
        self._input_bytes = input_bytes
        self._may_reorder_keys = may_reorder_keys
        self._compiled: dict[str, CompiledFunction] = {}
        self._group_counts: Counter[str] = Counter()

    def compile_once(self, name: str) -> "CompiledFunction | None":
        """Compile the function `name` unless it is already compiled.

        Call this method after the init hook, since the values that the hook sets are compiled as
        constants.
        """
        function = getattr(self.step, name)
        if self.use_compiler and function is not None and name not in self._compiled:
            self._compiled[name] = compile_function(
                self.step,
                name,
                self._scratch_bytes,
                self._input_bytes,
                self._may_reorder_keys,
                self.create_jit_settings(),
            )
        return self._compiled.get(name)

    def create_map_loop(self, output: _loops.Output) -> _loops.MapLoop:
        return _loops.MapLoop(self.step.mapper, output, self.compile_once("mapper"))

    def ignores_rows(self, columns: Mapping[str, Sequence[object]]) -> bool:
        """Whether the mapper now has no effect for any row within `columns`; see row_filter.py."""
        mapper = self._compiled.get("mapper")
        # A rejected program may have constants that the combiner or partitioner changes.
        if mapper is None or mapper.vm is None:
            return False
        from mrfast.compiler.analysis import row_filter

        return row_filter.ignores_rows(mapper.program, columns)

    def reduce_groups(
        self, name: str, groups: _core.Groups, output: _loops.Output, role: str
    ) -> int:
        """Call the function `name` for each group, and return the number of groups.

        Error messages refer to the function as `role`.
        """
        loop = _loops.ReduceLoop(getattr(self.step, name), output, self.compile_once(name))
        with add_error_context(role, lambda: format_key_location(loop.key)):
            loop.run(groups)
        self._group_counts[name] += loop.group_count
        return loop.group_count

    def store_state(self) -> None:
        """Write the state of compiled code back to its Python objects, for a final hook to read."""
        for function in self._compiled.values():
            function.store_state()

    def get_statistics(self, **map_call_counts: int) -> dict[str, FunctionStatistics]:
        """Return the statistics of each function. `map_call_counts` has the mapper's total."""
        return {
            name: _collect_statistics(self._compiled.get(name), call_count)
            for name, call_count in {**map_call_counts, **self._group_counts}.items()
            if getattr(self.step, name) is not None
        }

    def is_process_unchanged(self, role: str, statistics: Mapping[str, FunctionStatistics]) -> bool:
        """Whether the phase ran only compiled code, and that code has no persistent state."""
        if any(getattr(self.step, name) for name in _NEVER_COMPILED[role]):
            return False
        if any(function.has_persistent_state for function in self._compiled.values()):
            return False
        # A call to CPython can set the sticky flags of the decimal context.
        if "decimal" in sys.modules and any(sys.modules["decimal"].getcontext().flags.values()):
            return False
        return not any(function.cpython_count for function in statistics.values())


def _collect_statistics(function: "CompiledFunction | None", call_count: int) -> FunctionStatistics:
    """Return the statistics of `function`.

    `call_count` includes the calls that the VM did not receive.
    """
    counts = function.get_call_counts() if function else Counter()
    counts["interpreted"] = call_count - counts.total()
    if function is None:
        return FunctionStatistics(+counts)
    fallback_reasons = (
        f"{os.path.basename(path)}, line {line}: {reason}" if path else reason
        for path, line, reason, is_known in function.fallback_sites
        if not is_known
    )
    return FunctionStatistics(
        +counts,
        next(fallback_reasons, None),
        function.machine_code_count,
        function.compilation_count,
        function.cache_hit_count,
        function.jit_failure_reason,
    )


def compile_function(
    step: Step,
    name: str,
    memory: int,
    input_bytes: int = 0,
    may_reorder_keys: bool = True,
    jit: "JitSettings | None" = None,
) -> "CompiledFunction":
    """Compile the function `name` of `step`.

    If `may_reorder_keys` is false, a mapper keeps the order of its pairs despite a shuffle.
    """
    from mrfast.compiler.compiled import CompiledFunction

    # Calls of the combiner and the partitioner are interleaved with those of the mapper.
    map_side_functions = step.combiner if has_combiner(step) else None, step.partitioner
    # Whether only the combiner can observe the order of pairs that have different keys.
    hides_key_order = may_reorder_keys and step.has_shuffle and step.partitioner is None
    interleaved = {"mapper": [*filter(None, map_side_functions)], "reducer": []}.get(name)
    return CompiledFunction(
        getattr(step, name),
        is_reducer=name != "mapper",
        memory=memory,
        input_bytes=input_bytes,
        interleaved_functions=interleaved,
        is_shuffled=name == "mapper" and hides_key_order,
        jit=jit,
    )


def find_aggregate_spec(step: Step) -> _core.AggregateSpec | None:
    """Return the aggregate that replaces the combiner, or that precedes the reducer.

    Call this before any hook has run, while all tasks have the same state.
    """
    if not has_combiner(step) and step.reducer is None:
        return None
    from mrfast.compiler.analysis import aggregation

    if has_combiner(step):
        return aggregation.find_combiner_aggregate(step)
    return aggregation.INT_SUM if aggregation.allows_implicit_sum(step) else None


@cache
def load_compiler() -> None:
    """Import the compiler. The import takes 10 ms, so a job without functions avoids it."""
    with pause_gc():
        for name in ("compiled", "analysis.aggregation"):
            importlib.import_module(f"mrfast.compiler.{name}")


def run_hook(step: Step, name: str, output: _loops.Output, display_name: str | None = None) -> None:
    if (hook := getattr(step, name)) is not None:
        with add_error_context(display_name or name):
            output.write(hook())


def has_combiner(step: Step) -> bool:
    # The key table does not sort values, and a combiner may rely on their order.
    return step.combiner is not None and not step.sort_values


def wrap_partitioner(
    partitioner: Function | None, partition_count: int
) -> Callable[[Any], int] | None:
    """Return a function of the key that calls `partitioner` and validates the result."""
    if partitioner is None:
        return None

    def choose_partition(key: Any) -> int:
        # This code runs once per key, so the context manager is entered only on a failure.
        try:
            partition = partitioner(key, partition_count)
            if hasattr(partition, "__index__") and 0 <= partition < partition_count:
                return operator.index(partition)
            raise RecordError(
                f"the result is {format_short_repr(partition)}; expected an int from 0 to"
                f" {partition_count - 1}"
            )
        except BaseException:
            with add_error_context("partitioner", lambda: format_key_location((key,))):
                raise

    return choose_partition
