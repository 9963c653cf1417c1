"""A job's function, compiled for the VM and recompiled when its guards fail."""

import os
import time
import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from mrfast import context
from mrfast._native import _core, _loops
from mrfast.compiler.analysis.dataflow import (
    creates_sets,
    find_mutated_containers,
    may_change_constants,
    may_invalidate,
)
from mrfast.compiler.codegen.assembler import Assembly
from mrfast.compiler.errors import FallbackSite, Unsupported
from mrfast.compiler.ir.builder import Operation
from mrfast.compiler.lowering.guards import Guards
from mrfast.compiler.program import Program

if TYPE_CHECKING:
    from mrfast.compiler.jit.tiering import TierController
    from mrfast.compiler.jit.trigger import JitTrigger

# A function whose guards keep failing spends at most this fraction of its time on recompilation.
MAX_RECOMPILE_TIME_FRACTION = 0.01
# This many recompilations are exempt, since early changes (such as a header flag) are often final.
UNTHROTTLED_RECOMPILE_COUNT = 2
# Copying one container item to the VM takes as long as CPython needs to map this many input bytes.
INPUT_BYTES_PER_ITEM = 32
MAX_SMALL_TABLE_ITEMS = 10_000
EXECUTION_MODES = ("native", "called_out", "replayed")
# With the value "eager", every function is compiled to machine code after its first batch.
JIT_VARIABLE = "MRFAST_JIT"
# A function is not even profiled unless the job has this many records and loop iterations left,
# which take about 10 ms in the VM.
MIN_JIT_DISPATCHES = 1 << 20
FIRST_JIT_CHECK_DISPATCHES = 1 << 12
NEVER = 1 << 63


class JitSettings:
    """Settings for the JIT.

    `get_remaining_ratio()` returns the size of the stage's unread input divided by the size of the
    input that this task has read. `cache_directory` holds code if the user's cache is unusable.
    """

    def __init__(
        self, get_remaining_ratio: Callable[[], float], cache_directory: str | None
    ) -> None:
        self.get_remaining_ratio = get_remaining_ratio
        self.cache_directory = cache_directory
        self.is_eager = os.environ.get(JIT_VARIABLE) == "eager"


class _Callbacks:
    """The Python callbacks of csrc/bindings/python_runtime.cpp."""

    def __init__(self, guards: Guards, update_tier: Callable[[], int]) -> None:
        self.update_tier = update_tier
        self.check_guards = guards.check_guards
        self.add_to_counter = context.count
        self.report_progress = _loops.report_progress


class CompiledFunction:
    """Compiles `function` to a `vm`, which is None if no record can run natively.

    `fallback_sites` lists the code that is not compiled. `memory` bounds, in bytes, the temporaries
    of one record, and separately the copies of the job's containers. `input_bytes` (0 if unknown)
    decides whether copying is amortized.

    `interleaved_functions` are all other functions of the job that run between two calls. If that
    argument is None, they are unknown, and a change to the job's state causes a fallback.
    `is_shuffled` marks a mapper whose pairs are sorted by key before any of those functions, other
    than a combiner, receives them. Without `jit`, the function stays in the VM.
    """

    def __init__(
        self,
        function: Callable[..., object],
        *,
        is_reducer: bool,
        memory: int,
        input_bytes: int = 0,
        interleaved_functions: Sequence[Callable[..., object]] | None = (),
        is_shuffled: bool = False,
        jit: JitSettings | None = None,
    ) -> None:
        self._jit = jit
        self._previous_machine_code_count = 0
        self._previous_compilation_count = 0
        self._previous_cache_hit_count = 0
        self._is_shuffled = is_shuffled
        self._interleaved_functions = interleaved_functions
        self._input_bytes = input_bytes
        self._function = function
        self._is_reducer = is_reducer
        self._memory_limit = memory
        self._previous_counts: Counter[str] = Counter()
        self._unthrottled_recompiles = UNTHROTTLED_RECOMPILE_COUNT
        self._compile_function()

    def _compile_function(self) -> None:
        start_time = time.monotonic()
        program = self.program = self._lower_function()
        if self._is_shuffled and creates_sets(program):
            from mrfast.compiler.passes.set_loops import ignores_key_order, relax_set_loop_order

            if all(map(ignores_key_order, self._interleaved_functions or ())):
                relax_set_loop_order(program.nodes)
        nodes = program.nodes
        if any(isinstance(node, Operation) and node.name.endswith("mul") for node in nodes):
            from mrfast.compiler.passes.wide_products import fuse_wide_products

            nodes = fuse_wide_products(nodes)
        assembly = self.assembly = Assembly(nodes, program.parameters)
        self.fallback_sites = list(dict.fromkeys(program.fallback_sites))
        self.vm: _core.Vm | None = None
        self._jit_trigger: JitTrigger | None = None
        self._tier_controller: TierController | None = None
        if self._is_copy_too_expensive():
            self._reject_function("the task's input is too small to amortize copying containers")
        elif self._has_interference():
            self._reject_function("the combiner or partitioner may change the mapper's constants")
        elif assembly.can_reach_end() or self.has_unset_state:
            try:
                self.vm = self._create_vm()
            except OverflowError as error:
                self._reject_function(str(error))
        elapsed = time.monotonic() - start_time
        self._next_recompile_time = start_time + elapsed / MAX_RECOMPILE_TIME_FRACTION

    def _reject_function(self, reason: str) -> None:
        self.fallback_sites.append(FallbackSite("", 0, reason))

    def _create_vm(self) -> _core.Vm:
        program, assembly, state = self.program, self.assembly, self.program.persistent_state
        # The garbage collector cannot see a cycle through the VM.
        owner = weakref.proxy(self)
        return _core.Vm(
            assembly.instructions,
            assembly.variable_count,
            assembly.constants,
            _Callbacks(program.guards, lambda: owner._update_tier()),
            len(program.guards),
            state is not None or may_change_constants(program),
            self._memory_limit,
            [] if state else assembly.find_lanes_path(),
            state,
        )

    def _update_tier(self) -> int:
        """Return the VM's dispatch count at which to call this method again."""
        jit, vm = self._jit, self.vm
        if jit is None or vm is None:
            return NEVER
        if self._tier_controller is None:
            if jit.is_eager and vm.dispatch_count == 0:
                vm.start_profiling()
                return 1
            if not jit.is_eager and (next_check := self._defer_jit(vm, jit.get_remaining_ratio())):
                return next_check
            from mrfast.compiler.jit.tiering import TierController

            self._tier_controller = TierController(
                vm, self.assembly, jit.get_remaining_ratio, jit.cache_directory, jit.is_eager
            )
        self.program.guard_decimal_context()
        return min(self._tier_controller.update_tier(), NEVER)

    @property
    def compilation_count(self) -> int:
        """How often the JIT compiled the function to machine code."""
        current_count = self._tier_controller.compilation_count if self._tier_controller else 0
        return self._previous_compilation_count + current_count

    @property
    def cache_hit_count(self) -> int:
        """How often machine code was loaded from the code cache."""
        current_count = self._tier_controller.cache_hit_count if self._tier_controller else 0
        return self._previous_cache_hit_count + current_count

    @property
    def jit_failure_reason(self) -> str | None:
        """Why the function stays in the VM although machine code is profitable."""
        return self._tier_controller.failure_reason if self._tier_controller else None

    def _defer_jit(self, vm: _core.Vm, remaining_ratio: float) -> int | None:
        """Return the dispatch count of the next check, or None if the JIT may pay off."""
        if self._jit_trigger is None:
            if vm.dispatch_count * remaining_ratio < MIN_JIT_DISPATCHES:
                return max(2 * vm.dispatch_count, FIRST_JIT_CHECK_DISPATCHES)
            from mrfast.compiler.jit.trigger import JitTrigger

            self._jit_trigger = JitTrigger(vm)
        return self._jit_trigger.get_next_check(remaining_ratio)

    @property
    def machine_code_count(self) -> int:
        """The number of records that finished in machine code."""
        current_count = self.vm.machine_code_record_count if self.vm else 0
        return self._previous_machine_code_count + current_count

    def _is_copy_too_expensive(self) -> bool:
        """Whether copying the job's containers to the VM costs more than the input amortizes."""
        state = self.program.persistent_state
        values = *self.assembly.constants, *(state.read() if state else ())
        sizes = (len(value) for value in values if isinstance(value, dict | list | set | frozenset))
        item_count = sum(sizes)
        is_small_input = 0 < self._input_bytes < item_count * INPUT_BYTES_PER_ITEM
        return item_count > MAX_SMALL_TABLE_ITEMS and is_small_input

    def _lower_function(self) -> Program:
        program = Program(self._function, is_reducer=self._is_reducer)
        if self._interleaved_functions is None or not (
            program.mutates_state or find_mutated_containers(program)
        ):
            return program
        from mrfast.compiler.passes.persistent_state import lower_with_state

        try:
            return lower_with_state(self._function, self._is_reducer, self._interleaved_functions)
        except Unsupported as error:
            program.fallback_sites.append(
                FallbackSite("", 0, f"the state stays in CPython: {error}")
            )
            return program

    def _has_interference(self) -> bool:
        """Whether an interleaved function may change a value that the program reads."""
        constants = self.assembly.constants
        return any(
            may_invalidate(other, self.program, constants)
            for other in self._interleaved_functions or ()
        )

    @property
    def has_persistent_state(self) -> bool:
        """Whether the compiled code may change the job's variables and containers."""
        return self.program.persistent_state is not None

    @property
    def has_unset_state(self) -> bool:
        """Whether the function is recompiled once its first records have set its variables."""
        state = self.program.persistent_state
        return state is not None and state.has_unset_variables

    @property
    def has_native_path(self) -> bool:
        """Whether a record can finish without a fallback, other than by skipping a loop."""
        return self.assembly.can_reach_end(skips_loops=False)

    @property
    def cpython_calls(self) -> list[FallbackSite]:
        """The calls of library functions that have no native implementation."""
        return list(dict.fromkeys(self.program.cpython_calls))

    def store_state(self) -> None:
        """Write the VM's state to the job's objects.

        Call this method before any other job code runs.
        """
        if self.vm is not None:
            self.vm.store_state()

    def recompile(self) -> bool:
        """Recompile with the current constants. Return False if recompilation is throttled."""
        if self._unthrottled_recompiles <= 0 and time.monotonic() < self._next_recompile_time:
            return False
        self._unthrottled_recompiles -= 1
        self._previous_counts = self.get_call_counts()
        self._previous_machine_code_count = self.machine_code_count
        self._previous_compilation_count = self.compilation_count
        self._previous_cache_hit_count = self.cache_hit_count
        self._compile_function()
        return True

    def get_call_counts(self) -> Counter[str]:
        """Return the number of records that the VM has received, by execution mode."""
        counts = Counter(
            dict(zip(EXECUTION_MODES, self.vm.record_counts, strict=True)) if self.vm else {}
        )
        counts.update(self._previous_counts)
        return counts
